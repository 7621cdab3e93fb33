"""What a node's operators make of its instances, and the chains that cannot work."""

from collections.abc import Mapping

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Link
from reactor.core.errors import Rejected
from reactor.core.plan import EDITION, Need
from reactor.dataflow.cel import expression
from reactor.dataflow.matching import Condition
from reactor.dataflow.operators import Evaluating, chain, groups, splits

MATCHES = ".matches"  # ends the name of a lookup or a join into a facet that the node reads in another way too


def checked(need: Need) -> Need:
    """The need, marked if it reads `this`. Raises `Rejected` if its operators cannot work as they are written."""
    this = any(isinstance(each, Evaluating) and "this" in each.expression.variables for each in chain(need))
    if groups(need) and not need.each:
        raise Rejected("`by` makes one instance for each group. Start the need with `each`.")
    if need.key and (this or splits(need) or need.parts):
        remedy = f'Leave out `:{need.key}`, and pick it with ``where `key == "{need.key}"` ``.'
        raise Rejected(f"this names one item, and its operators are for many. {remedy}")
    if need.parts and need.each and not groups(need):
        raise Rejected("`in parts` is for many items, and `each` gives an instance one. Drop one of them, or add `by`.")
    return replace(need, this=this)


def place_operators(draft: Draft, producers: Mapping[str, Draft]) -> None:
    """To be called once it is known which needs have `each`, here and in the producers."""
    each = [link for link in draft.links if link.need.each]
    joins = [link for link in each[1:] if link.need.this]
    for link in draft.links:
        need, producer = link.need, producers[link.need.node]
        has_items = producer.keyed and need.facet in producer.collections
        is_of_items = need.this or need.sections or need.only or need.parts or _tests_fields(need)
        link.need = replace(need, fan_out=has_items and bool(is_of_items or (each and link is each[0])))
        _report(draft, link, is_later=bool(each) and link is not each[0])
    for link in each:
        if link in joins or link is each[0]:
            link.need = replace(link.need, spare=len(joins[joins.index(link) + 1 :] if link in joins else joins))
    for link in (link for link in each[1:] if link not in joins):
        # It gives the item with the instance's own key, or with the key that the instance's is made from.
        producer, whole = producers[link.need.node], _key_parts(draft, producers)
        fans_out = producer.keyed and link.need.facet in producer.collections and _parts(link.need, producers) < whole
        need = replace(link.need, fan_out=link.need.fan_out or fans_out)
        link.need = replace(need, spare=max(whole - _parts(need, producers), 0))
        if splits(need) and _parts(need, producers) > whole:
            cause = f"a later `each` gives the item with the instance's own key, and `{need.name}` has several for it."
            remedy = "Put this need first, or leave out its operators, or match with `this` in a `where`."
            draft.warn("no_match", link.block.line, f"{cause} So it will be null. {remedy}")


def _tests_fields(need: Need) -> bool:
    """Whether a `where` is about each item of an instance's collection, and not about the whole, as `size(item)` is."""
    return bool(need.where and not need.each and expression(need.where).members_of("item"))


def _key_parts(draft: Draft, producers: Mapping[str, Draft]) -> int:
    """How many keys the key of one of its instances is made of. A collection's items have one."""
    each = [link.need for link in draft.links if link.need.each]
    return _parts(each[0], producers) + sum(need.this for need in each[1:]) if each else 1


def _parts(need: Need, producers: Mapping[str, Draft]) -> int:
    return 1 if groups(need) else _key_parts(producers[need.node], producers) + splits(need)


def _report(draft: Draft, link: Link, is_later: bool) -> None:
    need, line = link.need, link.block.line
    if need.this and not is_later:
        remedy = "Put a need with `each` above this one, such as ``each `tickets` from `inbox` ``."
        draft.error("bad_need", line, f"`this` is the item of an instance, and no need before it makes any. {remedy}")
    elif need.this and Condition(chain(need), EDITION).scans:
        remedy = "For large collections, add `==` or `in` between a field of `item` and one of `this`."
        draft.warn(
            "scans", line, f"this `where` has no index, so it scans: every item is tried for each instance. {remedy}"
        )
    if need.parts and next(other for other in draft.links if other.need.parts) is not link:
        draft.error("bad_need", line, "a node reads one input `in parts`. Reduce this one in a node of its own.")
