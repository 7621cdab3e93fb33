"""What a source's polls have refused, kept until it is mended.

A folder or a snapshot shows all that it has at each poll, so what is refused is what the last poll refused. A feed,
or a source with a cursor, moves on from an item, and its refusal must outlast that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from reactor.core.jsonvalue import Json, fingerprint
from reactor.core.truth import Truth
from reactor.rules.intake import Address, Offered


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
    """What one poll shows of a source that moves on. `again` is what it showed when asked again from `since`."""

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
