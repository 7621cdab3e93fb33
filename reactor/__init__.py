"""Reactor keeps model-derived facts true over time.

`__all__` is the whole public surface; see docs/reference/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from reactor.core.version import VERSION

if TYPE_CHECKING:
    from reactor.app.handle import Reactor, reactor
    from reactor.core.clock import Clock
    from reactor.core.errors import ContractError, EvidenceError, ModelError, NotFoundError, ReactorError, StateError
    from reactor.core.render import Change, Context
    from reactor.engine.calls import Report
    from reactor.mcp.tool import Tool
    from reactor.mcp.toolbox import agent_tools

__all__ = [
    "Change",
    "Clock",
    "Context",
    "ContractError",
    "EvidenceError",
    "ModelError",
    "NotFoundError",
    "Reactor",
    "ReactorError",
    "Report",
    "StateError",
    "Tool",
    "agent_tools",
    "reactor",
]
__version__ = VERSION

_HOMES = {"Change": "core.render", "Clock": "core.clock", "Context": "core.render", "Report": "engine.calls"}
_HOMES |= {"Tool": "mcp.tool", "agent_tools": "mcp.toolbox"}


def __getattr__(name: str) -> object:
    """Imports on first use, so that `reactor status` does not pay for the engine."""
    if name not in __all__:
        raise AttributeError(f"module 'reactor' has no attribute {name!r}")
    home = _HOMES.get(name, "core.errors" if name.endswith("Error") else "app.handle")
    return getattr(import_module(f"reactor.{home}"), name)
