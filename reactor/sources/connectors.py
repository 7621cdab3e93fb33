"""What every connector shares. A poll gives what a source holds now, and the cursor tells what of it is news."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec import Struct

from reactor.core.jsonvalue import Json, fingerprint
from reactor.core.plan import Node

if TYPE_CHECKING:
    from reactor.sources.evidence import Items

# For each type, the keys that it needs.
TYPES = {
    "static": (),
    "file": ("dir",),
    "folder": ("dir",),
    "http": ("url",),
    "rss": ("url",),
    "atom": ("url",),
    "page": ("url", "selector"),
    "python": ("function",),
}
FAULT, CURSOR = "@fault", "@cursor"
_WHOLE = "@snapshot"


class Connector(Struct, frozen=True):
    """A `connector` block of `reactor.yml`."""

    type: str
    id_field: str | None = None
    snapshot: bool | None = None
    select: str | None = None
    format: str | None = None
    items: list[Json] = []
    dir: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    next: str | None = None
    cursor: str | None = None
    selector: str | None = None
    timeout: float = 30
    function: str | None = None

    @property
    def is_snapshot(self) -> bool:
        return self.type in ("folder", "page") if self.snapshot is None else self.snapshot


@dataclass(slots=True)
class Poll:
    """A batch is taken or refused whole. With None for `batches`, the source is known to be as it was.

    `marks` are kept for the next poll if all of this one is taken. Their names start with `@`.
    """

    batches: "list[Items] | None" = None
    faults: list[str] = field(default_factory=list)
    marks: dict[str, str | None] = field(default_factory=dict)
    retry_after: float = 0


def cursor_name(node: Node, source_id: str | None) -> str:
    return f"{node.identity}/{source_id or ''}"


def news(
    items: list[Json], seen: dict[str, str], snapshot: bool, partial: bool, key_of: Callable[[Json], str | None]
) -> tuple[list[Json] | None, dict[str, str | None]]:
    """The items to deliver, or None if there is no news, and the cursor's change. A `partial` poll had faults."""
    known = {mark for mark in seen if not mark.startswith("@")}
    if snapshot:
        # One with a part missing would delete what that part held.
        now = fingerprint(items)
        return (None, {}) if partial or seen.get(_WHOLE) == now else (items, dict.fromkeys(known) | {_WHOLE: now})
    held: dict[str, Json] = {}
    repeats: Counter[str] = Counter()
    for item in items:
        # In a log, a row that repeats an earlier one undoes those between them.
        mark = fingerprint(item)
        held[f"{mark}#{repeats[mark]}" if repeats[mark] else mark] = item
        repeats[mark] += 1
    fresh = {mark: key_of(item) for mark, item in held.items() if mark not in known}
    gone = (known | (seen.keys() & {_WHOLE})) - held.keys()
    if partial:  # what could not be read is not gone, unless another version has taken its place
        replaced = set(fresh.values())
        gone = {mark for mark in gone if seen[mark] in replaced}
    return [held[mark] for mark in fresh] or None, dict.fromkeys(gone) | {m: key or "seen" for m, key in fresh.items()}
