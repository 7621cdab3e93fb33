"""The one check of evidence, which decides before anything is stored whether each item is taken or refused."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from reactor.core.errors import EvidenceError, Rejected
from reactor.core.jsonvalue import Json, brief, member_at, normal, same
from reactor.core.records import COPY, Delivery
from reactor.core.truth import Truth
from reactor.dataflow.fold import (
    Routed,
    as_truth,
    copy_key,
    fold,
    is_envelope,
    is_older,
    order_of,
    rank,
    route,
    version_of,
)
from reactor.dataflow.gate import Gate

_T = TypeVar("_T")
_SHOWN_FAULTS = 10
_PLAIN = Delivery([], False)

Address: TypeAlias = tuple[str, str]  # a facet and a key
Where: TypeAlias = object  # its `str` says where an item stood, which may be slow to find and is seldom asked


@dataclass(slots=True, eq=False)
class Offered:
    """An item on its way in. `place` is where it stood, and `origin` its file. With a `cause`, it is refused.

    One that is `unread` was refused by its reader, and `item` is as much as could be made of it. One that
    `is_normal` is already a copy in the form that is hashed.
    """

    place: Where
    item: Json
    origin: str = ""
    cause: str = ""
    unread: bool = False
    is_normal: bool = False
    routed: list[Routed] = field(default_factory=list)

    @property
    def addresses(self) -> list[Address]:
        return [(routed.facet, routed.key) for routed in self.routed]

    @property
    def stated(self) -> list[Address]:
        """The addresses that it has by a key of its own, and not by its content."""
        return [(routed.facet, routed.key) for routed in self.routed if routed.keyed]

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


def examine(gate: Gate, offered: Iterable[Offered], how: Delivery = _PLAIN) -> list[Offered]:
    """Refuses the items that are wrong in themselves or beside each other. `how` they come is an empty delivery."""
    found: list[Offered] = []
    for one in offered:
        found += _unpacked(gate, one) if gate.node.body.kind == "upsert" and is_envelope(gate, one.item) else [one]
    rows: Counter[Address] = Counter()
    for one in found:
        try:
            _examine(gate, one)
        except Rejected as error:
            one.cause = one.cause or str(error)
        if not one.cause and one.routed and not (one.routed[0].keyed or one.routed[0].deletes):
            rows.update(one.addresses[:1])
            if (number := rows[one.addresses[0]]) > 1:
                _number(gate, one, number)
    # One that is refused still has its key, and may be the very item that its rival would replace.
    owners = [one for one in found for routed in one.routed if routed.keyed]
    routed = [routed for one in found for routed in one.routed if routed.keyed]
    for rivals in clashes(gate, routed, how):
        for number in rivals:
            other = owners[rivals[0] if number != rivals[0] else rivals[1]]
            owners[number].cause = owners[number].cause or clash(gate, routed[number], other.place)
    return found


def accept(gate: Gate, offered: Sequence[Offered], how: Delivery) -> Delivery:
    """For a caller who gets all or nothing. Raises `EvidenceError`, naming each bad item by its place."""
    found = examine(gate, offered, how)
    faults = [str(one) for one in found if one.cause]
    if gate.node.body.kind == "latest" and not found:
        faults.append("it is empty, and `fold: latest` needs an item")
    if faults:
        raise refusal(gate, faults)
    return replace(how, items=[one.item for one in found], checked=True)


def fault_in_whole(gate: Gate, ahead: Callable[[], Truth], delivery: Delivery) -> str:
    """What the rules that read more than one item have against a delivery. `ahead` is the truth that it will meet."""
    if gate.node.body.kind == "latest" or (gate.node.body.kind == "upsert" and not gate.item_by_item):
        try:
            fold(gate, ahead(), delivery)
        except Rejected as error:
            return str(error)
    return ""


def sift(parts: Sequence[_T], fault: Callable[[list[_T]], str]) -> Iterator[tuple[_T, str]]:
    """The parts to leave out, each with why, so that the others pass together. It halves what fails."""
    taken: list[_T] = []
    untried = [list(parts)] if parts else []
    while untried:
        run = untried.pop()
        if not (cause := fault(taken + run)):
            taken += run
        elif len(run) == 1:
            yield run[0], cause
        else:
            untried += [run[len(run) // 2 :], run[: len(run) // 2]]


def refusal(gate: Gate, faults: list[str]) -> EvidenceError:
    more = [f"and {len(faults) - _SHOWN_FAULTS:,} more"] if faults[_SHOWN_FAULTS:] else []
    listed = "".join(f"\n  {fault}" for fault in faults[:_SHOWN_FAULTS] + more)
    return EvidenceError(
        f"The evidence does not fit `{gate.node.name}`:{listed}\n"
        "Nothing was stored. Correct the evidence or the contract, and send it again."
    )


def clash(gate: Gate, routed: Routed, other: Where) -> str:
    name = ".".join(gate.node.collections[routed.facet])
    return (
        f"its key `{name}` is {brief(routed.key)}, and so is that of a different item at {other}. Give each its own "
        "key, or if they are versions of one item, write latest by `FIELD` in the contract"
    )


def clashes(gate: Gate, routed: list[Routed], delivery: Delivery) -> list[list[int]]:
    """The groups of items in one delivery that share a key, differ, and have nothing to put them in order."""
    if len({one.key for one in routed}) == len(routed):
        return []
    runs: dict[tuple[str, str], list[int]] = {}
    groups = []
    for number, one in enumerate(routed):
        if one.deletes:
            runs.pop(one[:2], None)
        else:
            (run := runs.setdefault(one[:2], [])).append(number)
            groups += [run] if len(run) == 2 else []

    def rivals(run: list[int]) -> list[int]:
        facet = routed[run[0]].facet
        if gate.node.latest_by.get(facet) == ():
            return []
        order = order_of(gate.node, facet, delivery)
        versions = {n: member_at(routed[n].item, order) if order else None for n in run}
        newest = versions[run[0]]
        for version in versions.values():
            newest = version if is_older(newest, version) else newest
        tied = [n for n in run if not is_older(versions[n], newest)]
        first, *others = (gate.canonical.item(facet, routed[n].item) for n in tied)
        return [] if all(same(first, other) for other in others) else tied

    return [tied for run in groups if (tied := rivals(run))]


def _unpacked(gate: Gate, one: Offered) -> Iterator[Offered]:
    """Each item of an envelope in an envelope of its own, so that each has its own fate."""
    rest = one.origin, one.cause, one.unread
    for facet, members in one.item.items():
        for number, member in enumerate(members, 1):
            place = one.place if one.unread else f"{one.place}, `{facet}` item {number}"
            yield Offered(place, {facet: [member]}, *rest)
        if not members:  # which still tells a snapshot that the facet is empty
            yield Offered(one.place, {facet: []}, *rest)


def _examine(gate: Gate, one: Offered) -> None:
    node, raw, one.item = gate.node, one.item, None
    one.item = item = raw if one.is_normal else normal(raw)
    if not isinstance(item, dict):
        raise Rejected(f"it must be an object, not {brief(item)}")
    if node.body.kind == "latest":
        gate.validate(value := as_truth(gate, item))
        _require_version(node.latest_by.get("", ()), version_of(value, node.latest_by.get("", ())))
    elif node.body.kind == "upsert":
        one.routed = route(gate, item)
        for facet, key, content, keyed, deletes in one.routed:
            if not keyed:
                gate.key_of(facet, content)  # which refuses a list or an object in its place
            if not keyed and (facet in node.declared_keys or (deletes and not content)):
                raise Rejected(f"it lacks its key `{'.'.join(node.collections[facet])}`. It has {brief(content, 200)}")
            if not (deletes and keyed):
                gate.validate_item(facet, content)
            if not deletes:
                if order := node.latest_by.get(facet):
                    _require_version(order, member_at(content, order))
                if gate.item_by_item and (node.computed or node.checks):
                    gate.admit_items(facet, {key: content})


def _require_version(order: tuple[str, ...], version: Json) -> None:
    if order and rank(version) is None:
        found = "is missing" if version is None else f"is {brief(version)}"
        raise Rejected(f"`{'.'.join(order)}` orders its versions, and {found}. Give a number or an ISO time")


def _number(gate: Gate, one: Offered, number: int) -> None:
    if is_envelope(gate, one.item):
        one.item = {facet: [members[0] | {COPY: number}] for facet, members in one.item.items()}
    else:
        one.item = one.item | {COPY: number}
    one.routed = [routed._replace(key=copy_key(routed.key, number)) for routed in one.routed]
