"""What every connector shares: its settings, and what a poll gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reactor.core.plan import Node
from reactor.project.config import Connector as Connector

if TYPE_CHECKING:
    from reactor.dataflow.intake import Offered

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
# What a source's cursor has beside its holdings.
FAULT, CURSOR, REFUSED, PASSED_OVER, MISSING = "@fault", "@cursor", "@refused", "@passed", "@missing"


@dataclass(slots=True)
class Poll:
    """What a source holds now, with a cause on each part that could not be read.

    With None for `offered` there is nothing to go by: the source is as it was, or has a `fault`. `marks` are kept
    for the next poll, and their names start with `@`. `again` is what it gave when asked again from the cursor
    `since`. It is `unsettled` while a file is being written.
    """

    offered: "list[Offered] | None" = None
    fault: str = ""
    passed_over: list[str] = field(default_factory=list)
    marks: dict[str, str | None] = field(default_factory=dict)
    retry_after: float = 0
    unsettled: bool = False
    since: str | None = None
    again: "list[Offered]" = field(default_factory=list)


def cursor_name(node: Node, source_id: str | None) -> str:
    return f"{node.identity}/{source_id or ''}"
