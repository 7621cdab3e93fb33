"""What a source has delivered and still holds, and so what in its next poll is news.

Each item is kept whole under its mark, which is the fingerprint of its content. Keys are worked out at each poll,
since a contract may change them.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import msgspec
from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, decode, fingerprint, member_at, text
from reactor.core.records import Delivery
from reactor.core.truth import Truth
from reactor.dataflow.declared import redeclared
from reactor.dataflow.fold import is_older, route, stands
from reactor.dataflow.gate import Gate
from reactor.dataflow.intake import Address, Offered, clash, fault_in_whole, sift

MANY = 10  # more removals than this wait for a person, if they are also more than half


@dataclass(frozen=True, slots=True)
class News:
    """`change` is that of the holdings, with None for a mark that goes. The removal of the `missing` must wait."""

    delivery: Delivery | None
    change: dict[str, str | None]
    refused: list[Offered]
    missing: dict[str, list[Address]]


def marked(offered: Iterable[Offered]) -> dict[str, Offered]:
    """In a log, a row that repeats an earlier one undoes those between them, so it has a mark of its own."""
    found, repeats = {}, Counter[str]()
    for one in offered:
        mark = fingerprint(one.item)
        found[f"{mark}#{repeats[mark]}" if repeats[mark] else mark] = one
        repeats[mark] += 1
    return found


def too_many(going: list[str], held: int, waiting: set[str]) -> list[str]:
    """The marks whose removal must wait. Those `waiting` go on so while most are missing, however many items come."""
    for marks, among in ((going, held), ([mark for mark in going if mark in waiting], len(waiting))):
        if len(marks) > max(MANY, among / 2):
            return marks
    return []


def holding(one: Offered) -> str:
    return text([one.origin, one.item])


def held(gate: Gate, value: str) -> Offered:
    """The item as the truth has it, if a type has been declared since. Format 2 kept the mark alone."""
    origin, item = decode(value) if value.startswith("[") else ("", None)
    return Offered(origin, redeclared(gate, [item])[0] if item and gate.node.body.kind == "upsert" else item, origin)


class Holdings:
    """`stored` is the source's cursor in the ledger, or a part of one.

    `ahead` gives the truth that a delivery will meet.
    """

    def __init__(self, gate: Gate, ahead: Callable[[], Truth], stored: Mapping[str, str]) -> None:
        self._gate, self._kind, self._ahead = gate, gate.node.body.kind, cache(ahead)
        self._held = {mark: value for mark, value in stored.items() if not mark.startswith("@")}

    def __len__(self) -> int:
        return len(self._held)

    def item(self, mark: str) -> Offered:
        one = held(self._gate, self._held[mark])
        if one.item and self._kind == "upsert":
            with suppress(Rejected):
                one.routed = list(route(self._gate, one.item))
        return one

    def without_successor(self, examined: list[Offered]) -> dict[str, str]:
        """Lets go of the items of which no version is shown, since only the whole poll can say that they are gone."""
        good = [one for one in examined if not one.cause]
        absent, keys = self._held.keys() - marked(good).keys(), {address for one in good for address in one.addresses}
        return {mark: self._held.pop(mark) for mark in sorted(absent) if keys.isdisjoint(self.item(mark).addresses)}

    def __contains__(self, mark: str) -> bool:
        return mark in self._held

    def news(
        self,
        examined: list[Offered],
        snapshot: bool,
        spared: Callable[[list[str]], list[str]],
        others: Mapping[str, "Holdings"],
    ) -> News:
        """Of the marks that would go, the `spared` wait. `others` are the gateway's other snapshots, by name."""
        shown = marked(one for one in examined if not one.cause)
        absent = {mark: self.item(mark) for mark in self._held if mark not in shown}
        fresh = {mark: one for mark, one in shown.items() if mark not in self._held}
        self._refuse_rivals(fresh, others)
        good = {address: one for one in shown.values() if not one.cause for address in self._identity(one)}
        gone = self._surely_gone(absent, good, [one for one in examined if one.cause])

        # What is gone from a snapshot is replaced by a new version, or removed, or missing until a person agrees.
        # An item that another source holds too is that one's to remove.
        replaced = {mark: one for mark, one in gone.items() if snapshot and good.keys() & self._identity(one)}
        shared = {mark for other in others.values() for mark in gone if mark in other}
        removed = {m: one for m, one in gone.items() if snapshot and m not in replaced and m not in shared}
        going = [mark for mark, one in removed.items() if self._would_go(one)]
        missing = {mark: removed.pop(mark).addresses for mark in spared(going)}
        gone = {mark: one for mark, one in gone.items() if mark not in missing}

        if snapshot and self._kind != "upsert":  # which is given a snapshot whole, whenever any of it changes
            kept = [one for mark, one in absent.items() if mark not in gone and one.item]
            puts = [*kept, *shown.values()] if fresh or gone else []
            delivery = self._delivery(puts, [], [], even_empty=bool(gone) and self._kind != "latest")
        else:  # where a version goes, one that stays beside it counts again
            again = {address for one in replaced.values() for address in one.addresses}
            puts = [one for mark, one in shown.items() if mark in fresh or again.intersection(one.addresses)]
            # A first snapshot with nothing in it still says that there is nothing.
            is_first = snapshot and not (puts or removed or self._ahead().collections)
            delivery = self._delivery(puts, [*removed.values()], [*replaced.values()], even_empty=is_first)
        refused = [one for one in (*examined, *removed.values()) if one.cause]
        return News(delivery, self._change(shown, gone, puts), refused, missing)

    def removal(self, marks: list[str]) -> Delivery:
        """What removes the items that were missing. A gateway that is given snapshots whole gets all the others."""
        if self._kind == "upsert":
            return Delivery([], False, [one.item for one in map(self.item, marks) if one.routed], checked=True)
        others = sorted(map(self.item, sorted(self._held.keys() - set(marks))), key=lambda one: one.origin)
        return Delivery([one.item for one in others if one.item], False, checked=True)

    def moves(self, examined: list[Offered], refused: set[Address]) -> tuple[bool, bool]:
        """Whether the source has lost a key since its last poll, and whether it has gained one beside the `refused`."""
        was, now = ({a for one in side for a in self._identity(one)} for side in (map(self.item, self._held), examined))
        return bool(was - now), bool(now - was - refused)

    def _change(
        self, shown: dict[str, Offered], gone: dict[str, Offered], puts: list[Offered]
    ) -> dict[str, str | None]:
        """An item is held until its removal or its next version is stored, and is noted anew if its file is another."""
        failed = {address for one in puts if one.cause for address in self._identity(one)}
        let_go = [mark for mark, one in gone.items() if not one.cause and not failed.intersection(self._identity(one))]
        taken = {mark: holding(one) for mark, one in shown.items() if not one.cause and not self._is_held(mark, one)}
        return {**dict.fromkeys(let_go), **taken}

    def _is_held(self, mark: str, one: Offered) -> bool:
        return self._held.get(mark, "").startswith(f"[{text(one.origin)},")

    def _identity(self, one: Offered) -> list[Address]:
        """What the versions of one item have in common."""
        if self._kind == "upsert":
            return one.addresses
        key = "" if self._kind == "latest" else member_at(one.item, ("id",))
        return [] if key is None else [("", text(key))]

    def _refuse_rivals(self, fresh: dict[str, Offered], others: Mapping[str, "Holdings"]) -> None:
        """Two snapshots that each have a key of their own would take it from each other at every edit."""
        for name, other in others.items() if fresh else ():
            theirs = {a: item for item in map(other.item, other._held) for a in item.stated}
            for one in (one for mark, one in fresh.items() if mark not in other):
                for routed in one.routed:
                    rival = theirs.get(routed[:2])
                    if rival and routed.facet not in self._gate.node.latest_by and not self._has_too(rival):
                        one.cause = clash(self._gate, routed, f"{rival.origin} in `{name}`".removeprefix(" in "))

    def _has_too(self, one: Offered) -> bool:
        return fingerprint(one.item) in self._held

    def _surely_gone(
        self, absent: dict[str, Offered], good: dict[Address, Offered], refused: list[Offered]
    ) -> dict[str, Offered]:
        """What cannot be read is never taken for a removal, and a version stays until a newer one takes its place."""
        doubted = {address for one in refused for address in one.stated}
        blind = {one.origin for one in refused if not one.stated}

        def stays(one: Offered) -> bool:
            if successors := [good[address] for address in self._identity(one) if address in good]:
                return any(self._outranks(one, successor) for successor in successors)
            folders = [one.origin[:end] for end, sign in enumerate(one.origin) if sign == "/"]
            unread = blind.intersection(["", one.origin, *folders]) or (blind and not one.origin)
            return bool(unread or doubted.intersection(one.addresses))

        return {mark: one for mark, one in absent.items() if not stays(one)}

    def _outranks(self, one: Offered, other: Offered) -> bool:
        orders = self._gate.node.latest_by
        return any(
            is_older(member_at(new.item, orders[old.facet]), member_at(old.item, orders[old.facet]))
            for old, new in zip(one.routed, other.routed, strict=False)
            if orders.get(old.facet)
        )

    def _would_go(self, one: Offered) -> bool:
        """Under `latest` no removal changes anything. Of what a model or a function folds, any may."""
        if self._kind == "upsert":
            return any(stands(self._gate, self._ahead(), routed) for routed in one.routed)
        return self._kind != "latest"

    def _delivery(
        self, puts: list[Offered], removed: list[Offered], replaced: list[Offered], even_empty: bool
    ) -> Delivery | None:
        """Leaves out, and gives a cause to, each part that a rule over the whole truth refuses."""
        removals = set(removed)

        def of(parts: list[Offered]) -> Delivery:
            items = [one for one in parts if one not in removals]
            named = {address for one in items for address in one.addresses}
            # The versions that are replaced are named too, for a contract that may one day key them otherwise.
            going = [one for one in parts if one in removals] + [r for r in replaced if named.intersection(r.addresses)]
            return Delivery([one.item for one in items], False, [one.item for one in going if one.routed], checked=True)

        parts = [one for one in (*puts, *removed) if not one.cause]
        for one, cause in sift(parts, lambda some: fault_in_whole(self._gate, self._ahead, of(some))):
            one.cause = cause
            one.place = f"the removal of `{one.routed[0].key}`" if one in removals else one.place
        delivery = of([one for one in parts if not one.cause])
        return delivery if delivery.items or delivery.withdrawn or even_empty else None


class Refusal(msgspec.Struct, frozen=True, omit_defaults=True):
    """`item` is kept where the source may not show it again, unless it was `unread` and is only a part of itself.

    `stood` is the fingerprint of what its `keys` held when it was refused, and `epoch` its gateway's. `since` is the
    cursor from which it was fetched. It is `left` once the source has moved on from it.
    """

    place: str
    cause: str
    item: Json = None
    unread: bool = False
    keys: list[Address] = []
    stood: str = ""
    epoch: int = 0
    since: str | None = None
    left: bool = False

    def offered(self) -> Offered:
        """To be examined again. What was unread keeps its cause, since only a part of it is here."""
        return Offered(self.place, self.item, cause=self.cause if self.unread else "", unread=self.unread)

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


def read_refusals(stored: str | None) -> list[Refusal]:
    return msgspec.json.decode(stored or "[]", type=list[Refusal])


@dataclass(frozen=True, slots=True)
class Window:
    """What one poll shows of a source that moves on. `again` is what it showed when asked again from `since`.

    A folder or a snapshot shows all that it has at each poll, so what is refused is what the last poll refused. A feed,
    or a source with a cursor, moves on from an item, and its refusal must outlast that.
    """

    shown: list[Offered]
    again: list[Offered]
    since: str | None
    ahead: Callable[[], Truth]

    def stood(self, keys: list[Address]) -> str:
        return fingerprint([self.ahead().collections.get(facet, {}).get(key) for facet, key in keys]) if keys else ""

    def mends(self, refusals: list[Refusal]) -> list[Offered]:
        """The items of `again` that may be refused ones. The others were delivered, and may since be outdated."""
        shown = {address for one in self.shown for address in one.stated}
        contents = {fingerprint(one.item) for one in self.shown}
        wanted = {address for refusal in refusals for address in refusal.keys} - shown
        nameless = any(not refusal.keys for refusal in refusals)

        def is_new(one: Offered) -> bool:
            held = self.ahead().collections
            known = any(key in held.get(facet, ()) or (facet, key) in shown for facet, key in one.addresses)
            return not known and bool(one.routed or one.cause) and fingerprint(one.item) not in contents

        return [one for one in self.again if wanted.intersection(one.stated) or (nameless and is_new(one))]

    def outstanding(self, refusals: list[Refusal], lost: bool, gained: bool) -> Iterator[Refusal]:
        """Those that the poll neither shows again nor shows to be mended, and that no other evidence has replaced.

        A source that has `lost` nothing else has taken the item back, unless it had a key and others were `gained`.
        """
        everything = [*self.shown, *self.again]
        keys = {address for one in everything for address in one.stated}
        contents = {fingerprint(one.item) for one in everything if one.cause}

        def is_taken_back(refusal: Refusal) -> bool:
            if refusal.since is not None:  # it was looked for where it stood, and may have come with a key
                return refusal.since == self.since and bool(self.again) and not refusal.keys
            has_moved_on = refusal.left or lost or bool(refusal.keys and gained)
            return bool(self.shown) and not has_moved_on

        def is_superseded(refusal: Refusal) -> bool:
            """The poll has the item again, whose fate is decided anew, or other evidence has stored it."""
            if refusal.keys:
                return bool(keys.intersection(refusal.keys)) or self.stood(refusal.keys) != refusal.stood
            return refusal.item is not None and fingerprint(refusal.item) in contents

        for refusal in refusals:
            if not (is_taken_back(refusal) or is_superseded(refusal)):
                yield replace(refusal, left=True, since=None if refusal.since == self.since else refusal.since)
