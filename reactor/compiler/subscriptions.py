"""From an exact form to a subscription, and back."""

import re

from reactor.compiler.directory import Directory
from reactor.compiler.draft import Draft, Link
from reactor.compiler.fields import misspelt
from reactor.compiler.resolve import (
    Target,
    is_path,
    locate,
    member_named,
    sole_holder,
)
from reactor.compiler.scripts.given import label_of
from reactor.contract.markdown import CLOSE, OPEN, Block
from reactor.contract.needs import NeedForm
from reactor.contract.spelling import near_miss
from reactor.core.errors import Rejected, suggest
from reactor.core.plan import ATOMIC, Need
from reactor.rules.operators import chain, written

_FAN_IN = re.compile(rf"\b(?:all|every|fans?[- ]in)\b[^.;,{OPEN}]*{OPEN}[^{CLOSE}]*:[<{{]", re.IGNORECASE)


def subscribe(draft: Draft, block: Block, form: NeedForm, directory: Directory) -> None:
    for node, facet in form.targets:
        target = _exact(draft, block, form, node, facet, directory)
        if target and (link := link_to(draft, block, target, form)):
            draft.decide("wiring", f"subscribes to `{link.need.name}`", "stated", block.text)


def _missing(draft: Draft, block: Block, form: NeedForm, cause: str, meant: str | None, hint: str) -> None:
    """What nothing provides may come from outside the project. A slip cannot, nor can items to pick from."""
    if meant or form.each or form.clauses:
        draft.error("unsatisfied", block.line, f"{cause} " + (f"Did you mean `{meant}`?" if meant else hint))
    else:
        draft.warn("unsatisfied", block.line, f"{cause} {hint}")


def _exact(draft: Draft, block: Block, form: NeedForm, node: str, facet: str, directory: Directory) -> Target | None:
    target = locate(node, directory)
    if not facet and (target is None or target.producer is draft):
        target = sole_holder(draft, node, directory) or target
    if target is None:
        stem = node if facet or is_path(node) else node.partition(".")[0]
        meant = directory.misspelt(stem, draft) or (None if facet else near_miss(node, directory.members(draft)))
        _missing(draft, block, form, f"nothing provides `{node}`.", meant, suggest(stem, directory.by_name))
        return None
    producer = target.producer
    if producer is draft:
        draft.warn("unsatisfied", block.line, "no node subscribes to itself. It is shown its prior truth anyway.")
        return None
    facet, _, item = facet.lstrip("# ").partition(":") if facet else (target.facet, "", target.item)
    if facet in (ATOMIC, "atomic") and facet not in producer.members:
        return Target(producer, ATOMIC, item)
    if member := member_named(producer, facet):
        return Target(producer, member, item)
    if producer.upserts and any(f.loose and f.name == facet for f in producer.top.fields):
        return Target(producer)
    if producer.by_model and not producer.facets and not producer.top.fields and facet:
        # Its contract names no member, so it is the subscription that says what the model must write.
        producer.decide("schema", f"it has `{facet}`, which `{draft.name}` reads", "default", "", f"`{facet}` (type)")
        producer.read_by_others.append(facet)
        return Target(producer, facet, item)
    hint = suggest(facet, producer.members)
    meant = misspelt(facet, producer.members)
    if (producer.python or producer.fold == "latest") and facet and not meant:
        # What a function returns, or evidence holds, need not be declared.
        if producer.members:
            draft.warn("undeclared", block.line, f"`{producer.name}` declares no facet `{facet}`. {hint}")
        return Target(producer, facet, item)
    if facet and not meant and producer.top.prose and not any(part.stated or part.prose for part in producer.facets):
        # The node is named outright, and its prose offers no facet to mistake this one for.
        draft.warn("undeclared", block.line, f"`{producer.name}` has no facet `{facet}`, so all of it is read. {hint}")
        return Target(producer)
    _missing(draft, block, form, f"`{producer.name}` has no facet `{facet}`.", near_miss(facet, producer.members), hint)
    return None


def link_to(draft: Draft, block: Block, target: Target, form: NeedForm | None = None) -> Link | None:
    """None if the node has that input already. An exact form takes the place of what prose gave."""
    producer, facet, item = target
    stated = form or NeedForm()
    placeholder = bool(re.fullmatch(r"[<{].*[>}]", item))
    key = "" if placeholder else item
    if key and stated.each:
        raise Rejected("`each` reads every item, so it cannot name one. Drop `each` or the key.")
    name = producer.name + ("" if facet == ATOMIC else f".{facet}") + (f":{key}" if key else "")
    each = stated.each or (placeholder and not _FAN_IN.search(block.marked))
    link = Link(Need(name, producer.name, facet, key, each, **stated.clauses), block, bool(form or item), bool(form))
    chain(link.need)
    if earlier := next((other for other in draft.links if other.need.name == name), None):
        if form and earlier.exact and earlier.need != link.need:
            raise Rejected(
                f"`{name}` is already an input, on line {earlier.block.line}. A node reads each facet one way."
            )
        if block.pinned:  # pins give the order of the inputs
            draft.links.remove(earlier)
        elif form and not earlier.exact:
            draft.links[draft.links.index(earlier)] = link
            return link
        else:
            return None
    draft.links.append(link)
    return link


def exact_form(need: Need) -> str:
    """By the name of its input, which may leave out a collection that is all that its node has."""
    facet = need.name[len(need.node) :].removeprefix(".")
    source = f"`{ATOMIC * facet.startswith(':')}{facet}` from `{need.node}`" if facet else f"`{need.node}`"
    return ("each " if need.each else "") + source + written(need)


def pin_needs(draft: Draft) -> None:
    """Every need from the first that prose gave, so that their order stays. A script knows one by its label."""
    first = next((n for n, link in enumerate(draft.links) if not link.exact), len(draft.links))
    for link in draft.links[first:]:
        label = label_of(link.block.text) if draft.scripted and not link.exact else ""
        draft.pin("Requires", (f"`{label}`: " if label else "") + exact_form(link.need))
