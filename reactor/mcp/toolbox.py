"""Which tools an agent gets."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from reactor.app.handle import Reactor
from reactor.core.errors import UsageError, suggest
from reactor.mcp.acting import Acting
from reactor.mcp.reading import Reading
from reactor.mcp.remembering import Remembering
from reactor.mcp.tool import Tool
from reactor.memory.memory import Memory
from reactor.project.project import Project
from reactor.queries.questions import Questions

if TYPE_CHECKING:
    from reactor.app.runtime import Runtime

# The tools that are off unless allowed.
GUARDED = {"spend": ("ingest", "trigger", "extract_memory"), "approve": ("approve", "reject")}

_READ = ("query_", "search_", "get_", "save_", "verify_")
# Any other tool that writes may replace or remove something, and says so.
_ONLY_ADDS = ("add_node", "add_alternative", "relate_nodes", "session_start", "extract_memory")


def agent_tools(
    project: Reactor | str | PathLike[str] = ".",
    *,
    directory: str | PathLike[str] | None = None,
    allow: Collection[str] = (),
) -> list[Tool]:
    """The tools of `reactor mcp`, for an open handle or a project's folder. `allow` may have `spend` and `approve`."""
    if isinstance(project, Reactor):
        return toolbox(project._runtime.project, allow, project._runtime)
    return toolbox(Project(Path(project).resolve(), None if directory is None else Path(directory).resolve()), allow)


def toolbox(project: Project, allow: Collection[str], runtime: "Runtime | None" = None) -> list[Tool]:
    allowed = {allow} if isinstance(allow, str) else set(allow)
    if unknown := allowed - GUARDED.keys():
        raise UsageError(f"`{min(unknown)}` is nothing that can be allowed. {suggest(min(unknown), GUARDED)}")
    write, clock = (runtime.engine.write, runtime.options.clock) if runtime else (None, None)
    memory = Memory(project, write, clock, agent=True)
    questions, acting = Questions(project, write, clock, agent=True), Acting(project, memory, runtime)
    reading, remembering = Reading(project, questions), Remembering(memory, questions)
    return [
        *(Tool(getattr(reading, name), reads=True) for name in _public(Reading)),
        *(_tool(remembering, name) for name in _public(Remembering)),
        *(_tool(acting, name) for kind in GUARDED if kind in allowed for name in GUARDED[kind]),
    ]


def _tool(holder: object, name: str) -> Tool:
    return Tool(getattr(holder, name), reads=name.startswith(_READ), only_adds=name in _ONLY_ADDS)


def _public(holder: type) -> list[str]:
    return [name for name in vars(holder) if not name.startswith("_")]
