"""What every connector shares. A poll gives what a source holds now, and the cursor tells what of it is news."""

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


def news(items: list[Json], seen: dict[str, str], snapshot: bool) -> tuple[list[Json] | None, dict[str, str | None]]:
    """The items to deliver, or None if there is no news, and the cursor's change."""
    known = {mark for mark in seen if not mark.startswith("@")}
    if snapshot:
        now = fingerprint(items)
        return (None, {}) if seen.get(_WHOLE) == now else (items, dict.fromkeys(known) | {_WHOLE: now})
    held = {fingerprint(item): item for item in items}
    change: dict[str, str | None] = dict.fromkeys((known | (seen.keys() & {_WHOLE})) - held.keys())
    change |= dict.fromkeys(held.keys() - known, "seen")
    return [item for mark, item in held.items() if mark not in known] or None, change
