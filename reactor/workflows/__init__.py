"""Guarded workflows in the Reflex format. `__all__` is the whole public surface; see docs/reference/workflows.md."""

from reactor.workflows.blackboard import Blackboard
from reactor.workflows.deciders import Advance, Complete, Suspend, Turn, by_rule
from reactor.workflows.engine import Engine, Result
from reactor.workflows.errors import EngineError, WorkflowError
from reactor.workflows.state import Event
from reactor.workflows.workflow import Registry, Workflow

__all__ = [
    "Advance",
    "Blackboard",
    "Complete",
    "Engine",
    "EngineError",
    "Event",
    "Registry",
    "Result",
    "Suspend",
    "Turn",
    "Workflow",
    "WorkflowError",
    "by_rule",
]
