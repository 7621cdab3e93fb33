"""One reading of a source, and the connector that does it."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from reactor.core.addresses import VARIABLE
from reactor.core.errors import EvidenceError, ReactorError
from reactor.core.jsonvalue import fingerprint
from reactor.core.plan import Node
from reactor.core.version import VERSION
from reactor.project.config import ConnectorSettings
from reactor.project.project import Project
from reactor.sources.pace import Pace

if TYPE_CHECKING:
    from reactor.bodies.modules import Modules
    from reactor.dataflow.gate import Gate
    from reactor.dataflow.intake import Offered
    from reactor.sources.guide import Guide
    from reactor.sources.spool import Spool

# What a source's cursor has beside its holdings.
FAULT, CURSOR, REFUSED, PASSED_OVER, MISSING = "@fault", "@cursor", "@refused", "@passed", "@missing"
SHOWN = "@shown"  # stands for all that a poll showed, while showing it again could come to nothing


class Poll(Struct):
    """What a source holds now, with a cause on each part that could not be read.

    With None for `offered` there is nothing to go by: the source is as it was, or has a `fault`. `marks` are kept
    for the next poll, and their names start with `@`. `again` is what it gave when asked again from the cursor
    `since`. It is `unsettled` while a file is being written.
    """

    offered: "list[Offered] | Spool | None" = None
    fault: str = ""
    passed_over: list[str] = []
    marks: dict[str, str | None] = {}
    retry_after: float = 0
    unsettled: bool = False
    since: str | None = None
    again: "list[Offered] | Spool" = []


class Setup(Struct, frozen=True):
    """What a connector is made from. With no `modules`, none of the user's code is loaded and nothing is written."""

    name: str
    cursor: str
    gate: "Gate"
    settings: ConnectorSettings
    is_snapshot: bool
    guide: "Guide"
    project: Project
    modules: "Modules | None"
    stays: bool

    def expanded(self, template: str, user: str = "") -> str:
        """With each `${NAME}` from the environment. Raises `EvidenceError`, saying that `user` needs it."""
        environment, user = self.project.environment, user or f"`{self.name}`"
        if unset := [name for name in VARIABLE.findall(template) if name not in environment]:
            raise EvidenceError(f"{unset[0]} is not set, and {user} needs it. Export it, or put it in `.env`.")
        return VARIABLE.sub(lambda variable: environment[variable[1]].strip(), template)


class Connector(ABC):
    """Making one reads nothing, and raises `ReactorError` for settings that cannot work.

    One that `shows_all` never moves on from an item, and one that `is_local` costs nothing, so `what-if` may poll it
    too. Of one that `is_final`, an item is never corrected in place. `serve` polls at once when its `watched` folder
    changes. `code` is the fingerprint of the user's code that it runs. It tells `pace` how far a long poll has come.
    """

    shows_all = is_local = is_final = False
    watched: Path | None = None
    code = ""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.pace = setup, Pace()

    @abstractmethod
    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        """`marks` are those that earlier polls left."""


class Spooling(Connector):
    """One whose reading blocks, and may give more than memory holds."""

    @abstractmethod
    def read(self, spool: "Spool", marks: dict[str, str]) -> Poll:
        """On a thread of its own. It may raise `ReactorError` for a fault."""

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        import asyncio  # `status` imports this file

        from reactor.sources.spool import Spool

        spool = Spool(self.setup.gate, self.setup.project.state)
        try:
            return await asyncio.to_thread(self.read, spool, marks)
        except ReactorError as error:
            return Poll(fault=str(error))
        finally:
            spool.abandoned = True

    @cached_property
    def rules(self) -> str:
        """Stands for all but the source itself that decides what a poll comes to."""
        setup = self.setup
        return fingerprint([VERSION, setup.settings, setup.gate.node, setup.guide.for_tables])


def cursor_name(node: Node, source_id: str | None) -> str:
    return f"{node.identity}/{source_id or ''}"
