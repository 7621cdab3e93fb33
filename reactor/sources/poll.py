"""One reading of a source, and the connector that does it."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from reactor.core.plan import Node
from reactor.project.config import ConnectorSettings
from reactor.project.project import Project

if TYPE_CHECKING:
    from reactor.bodies.modules import Modules
    from reactor.dataflow.intake import Offered
    from reactor.sources.guide import Guide

# What a source's cursor has beside its holdings.
FAULT, CURSOR, REFUSED, PASSED_OVER, MISSING = "@fault", "@cursor", "@refused", "@passed", "@missing"


class Poll(Struct):
    """What a source holds now, with a cause on each part that could not be read.

    With None for `offered` there is nothing to go by: the source is as it was, or has a `fault`. `marks` are kept
    for the next poll, and their names start with `@`. `again` is what it gave when asked again from the cursor
    `since`. It is `unsettled` while a file is being written.
    """

    offered: "list[Offered] | None" = None
    fault: str = ""
    passed_over: list[str] = []
    marks: dict[str, str | None] = {}
    retry_after: float = 0
    unsettled: bool = False
    since: str | None = None
    again: "list[Offered]" = []


class Setup(Struct, frozen=True):
    """What a connector is made from. With no `modules`, none of the user's code is loaded."""

    name: str
    settings: ConnectorSettings
    is_snapshot: bool
    guide: "Guide"
    project: Project
    modules: "Modules | None"
    stays: bool


class Connector(ABC):
    """Making one reads nothing, and raises `ReactorError` for settings that cannot work.

    One that `is_local` shows all that it has at each poll, at no cost, so `what-if` may poll it too. `serve` polls at
    once when its `watched` folder changes. `code` is the fingerprint of the user's code that it runs.
    """

    is_local = False
    watched: Path | None = None
    code = ""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        """`marks` are those that earlier polls left."""


def cursor_name(node: Node, source_id: str | None) -> str:
    return f"{node.identity}/{source_id or ''}"
