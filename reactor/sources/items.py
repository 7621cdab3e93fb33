"""What reading evidence gives: the items, and what could not be read."""

from collections.abc import Iterable

from msgspec import Struct

from reactor.core.errors import EvidenceError
from reactor.core.jsonvalue import Json, Object
from reactor.dataflow.intake import Where

SIZE_LIMIT = 64 << 20  # of a file, a response or a mail
_SHOWN_FAULTS = 10


class Unread(Struct, frozen=True):
    """A row, line or item that is refused. `item` is what could be read of it, with its key if it has one."""

    place: str
    cause: str
    item: Object | None = None

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}"


class Items(Struct, frozen=True):
    """`places` says where each item stood, as in `orders.csv:7`. `single`: it was one bare item."""

    items: list[Json]
    places: list[Where] = []
    single: bool = False
    refused: list[Unread] = []
    are_normal: bool = False  # and copies, so that intake need not make them so again

    @property
    def as_sent(self) -> Json:
        return self.items[0] if self.single else self.items

    @classmethod
    def joined(cls, parts: "Iterable[Items]") -> "Items":
        found = cls([])
        for part in parts:
            found.items.extend(part.items)
            found.places.extend(part.places)
            found.refused.extend(part.refused)
        return found

    def whole(self) -> "Items":
        """For a caller who gets all or nothing."""
        if not self.refused:
            return self
        more = [f"and {len(self.refused) - _SHOWN_FAULTS:,} more"] if self.refused[_SHOWN_FAULTS:] else []
        raise EvidenceError("\n".join([*map(str, self.refused[:_SHOWN_FAULTS]), *more, "Nothing was stored."]))
