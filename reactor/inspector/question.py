"""A question from the page, and the clipping that keeps its answer small."""

from collections.abc import Sequence
from itertools import islice

from msgspec import Struct

from reactor.core.jsonvalue import Json, Object, encode
from reactor.ledger.sheet import Wanted

PAGE = 25
_MEMBERS, _LEAST_TEXT = 50, 200


class Question(Struct, frozen=True):
    """`ref` is the hash or number of an entry, or the hash of a file. `since` is the entry to compare with.

    `item` is a row of a collection. `held` names what the page still shows or has passed over, and `whole` asks that
    nothing be clipped.
    """

    at: int | None = None
    node: str | None = None
    key: str | None = None
    facet: str = ""
    item: str = ""
    kind: str = ""
    offset: int = 0
    since: int | None = None
    ref: str = ""
    whole: bool = False
    held: Sequence[str] = ()
    wanted: Wanted = Wanted()


class Clipper:
    """Notes whether it has `cut` anything, so that the page can offer the whole."""

    def __init__(self, whole: bool = False) -> None:
        self.whole, self.cut = whole, False

    def __call__(self, value: Json, room: int) -> Json:
        """`value` in about `room` bytes. A `…` stands for what is left out, and says how much."""
        if self.whole or len(encode(value)) <= room:
            return value
        if isinstance(value, str) and len(value) > (kept := max(room, _LEAST_TEXT)):
            self.cut = True
            return f"{value[:kept]}… {len(value) - kept:,} more characters"
        if not isinstance(value, dict | list):
            return value
        shown: list[tuple[Json, Json]] = []
        for name, member in islice(value.items() if isinstance(value, dict) else enumerate(value), _MEMBERS):
            if room <= 0:
                break
            # Half is held back, so that one large member does not hide those after it.
            shown.append((name, self(member, room // 2 if len(shown) + 1 < len(value) else room)))
            room -= len(encode(shown[-1]))
        rest = f"{len(value) - len(shown):,} more" if len(shown) < len(value) else None
        self.cut |= bool(rest)
        if isinstance(value, dict):
            return dict(shown) | ({"…": rest} if rest else {})
        return [member for _, member in shown] + ([f"… {rest}"] if rest else [])


def page_at(total: int, offset: int, size: int = PAGE) -> Object:
    """Past the end, it is the last page."""
    return {"total": total, "offset": min(offset, max(0, total - 1) // size * size), "size": size}


def page_of(found: Sequence[Json], offset: int) -> Object:
    page = page_at(len(found), offset)
    return page | {"rows": found[page["offset"] :][:PAGE]}
