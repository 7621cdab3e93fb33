"""What passes between the engine and a decider, and the decider that does what a node's `spec` says."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from msgspec import Struct

from reactor.core.jsonvalue import Json
from reactor.workflows.blackboard import Blackboard, Writes
from reactor.workflows.errors import EngineError
from reactor.workflows.shapes import Edge, Node, shaped
from reactor.workflows.state import Frame
from reactor.workflows.workflow import Workflow


@dataclass(frozen=True, slots=True)
class Turn:
    """`stack` has the callers that wait, the nearest first."""

    workflow: Workflow
    node: Node
    blackboard: Blackboard
    valid_edges: tuple[Edge, ...]
    stack: tuple[Frame, ...]


@dataclass(frozen=True, slots=True)
class Advance:
    edge: str
    writes: Writes = ()


@dataclass(frozen=True, slots=True)
class Suspend:
    reason: str
    writes: Writes = ()


@dataclass(frozen=True, slots=True)
class Complete:
    writes: Writes = ()


Decision: TypeAlias = Advance | Suspend | Complete
Decider: TypeAlias = Callable[[Turn], Decision | Awaitable[Decision]]


class _Write(Struct, frozen=True):
    key: str
    value: Json


class Rule(Struct, frozen=True, rename="camel"):
    suspend: str | None = None
    complete: bool = False
    edge: str | list[str] | None = None
    writes: tuple[_Write, ...] = ()

    @property
    def written(self) -> list[tuple[str, Json]]:
        return [(write.key, write.value) for write in self.writes]

    @property
    def preferred(self) -> list[str]:
        return [self.edge] if isinstance(self.edge, str) else self.edge or []

    def among(self, edges: Sequence[Edge]) -> list[Edge]:
        """Those that it leaves to choose from: the first that it names, or all if it names none."""
        if self.edge is None:
            return list(edges)
        return [edge for name in self.preferred for edge in edges if edge.id == name][:1]


def by_rule(turn: Turn) -> Decision:
    rule = shaped(turn.node.spec, Rule, ("spec",))
    if rule.suspend is not None:
        return Suspend(rule.suspend)
    if rule.complete:
        return Complete(rule.written)
    return Advance(only(rule.among(turn.valid_edges), turn).id, rule.written)


def only(edges: Sequence[Edge], turn: Turn) -> Edge:
    """Raises `EngineError` unless there is exactly one."""
    if len(edges) == 1:
        return edges[0]
    if edges:
        names = ", ".join(f"`{edge.id}`" for edge in edges)
        raise EngineError(f"more than one edge is valid ({names}). Guard them, or name one as `spec.edge`")
    if not turn.workflow.outgoing(turn.node.id):
        raise EngineError('there is no valid edge, since this node is a terminal. Give its spec `"complete": true`')
    if turn.valid_edges:
        raise EngineError(f"its spec leaves no valid edge (valid: {', '.join(f'`{e.id}`' for e in turn.valid_edges)})")
    raise EngineError("there is no valid edge: every guard failed. Guards run before the node's own writes")
