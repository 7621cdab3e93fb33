"""All that a run knows, and the moves that change it, with their events."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias
from uuid import uuid4

from msgspec import Struct

from reactor.core.errors import suggest
from reactor.workflows.blackboard import PUSHED, SEEDED, Entry, Scope, Source, Writes, batch
from reactor.workflows.errors import EngineError
from reactor.workflows.shapes import Edge, Node, Returned
from reactor.workflows.workflow import Workflow

Status: TypeAlias = Literal["running", "suspended", "completed"]
_EVERY = "*"
_NAMES = (
    *("node:enter", "node:exit", "edge:traverse", "blackboard:write", "workflow:push", "workflow:pop", "stack:unwind"),
    *("execution:record", "execution:invalidate", "engine:suspend", "engine:complete", "engine:error", _EVERY),
)


class Record(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    invocation_id: str
    parent_invocation_id: str | None = None
    parent_workflow_id: str
    parent_node_id: str
    child_workflow_id: str
    return_map: tuple[Returned, ...] = ()
    status: Literal["active", "completed", "invalidated"]
    child_invocation_ids: list[str]

    @property
    def site(self) -> tuple[str | None, str, str]:
        """It names the caller's invocation too, or a recursive call would invalidate its own live ancestors."""
        return self.parent_invocation_id, self.parent_workflow_id, self.parent_node_id


class Tree:
    """The execution tree: a record of every invocation, and of which ones were undone."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records = {record.invocation_id: record for record in records}
        self._last_at = {r.site: r.invocation_id for r in self.records.values() if r.status != "invalidated"}

    def add(self, record: Record) -> list[str]:
        """Returns the ids of the earlier calls that it supersedes."""
        superseded = self.invalidate(self._last_at.get(record.site))
        self.records[record.invocation_id], self._last_at[record.site] = record, record.invocation_id
        if parent := self.records.get(record.parent_invocation_id or ""):
            parent.child_invocation_ids.append(record.invocation_id)
        return superseded

    def complete(self, invocation_id: str | None) -> None:
        if (record := self.records.get(invocation_id or "")) and record.status == "active":
            record.status = "completed"

    def invalidate(self, invocation_id: str | None) -> list[str]:
        """Marks a record and its descendants, and returns the ids of those that were not marked yet."""
        marked, waiting = [], [invocation_id or ""]
        while waiting:
            if (record := self.records.get(waiting.pop())) and record.status != "invalidated":
                record.status = "invalidated"
                marked.append(record.invocation_id)
                waiting += reversed(record.child_invocation_ids)
        return marked

    def parent_of(self, invocation_id: str | None) -> str | None:
        record = self.records.get(invocation_id or "")
        return record.parent_invocation_id if record else None


@dataclass(frozen=True, slots=True)
class Frame:
    """Where one invocation stands. The root has no `invocation_id`. A caller has the `return_map` that it waits on."""

    workflow: Workflow
    node: Node
    blackboard: Scope
    invocation_id: str | None = None
    return_map: tuple[Returned, ...] = ()


@dataclass(slots=True)
class State:
    """`callers` has the root first. `returned` holds from a child's return until its caller's node is left."""

    session_id: str
    active: Frame
    status: Status = "running"
    callers: list[Frame] = field(default_factory=list)
    returned: bool = False
    tree: Tree = field(default_factory=Tree)
    moves: int = 0


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    data: dict[str, Any]


Handler: TypeAlias = Callable[[Event], object]


class Events:
    """Handlers hear of a move once it is whole, so one that raises, or takes a snapshot, never meets half of it."""

    def __init__(self) -> None:
        self._handlers: list[tuple[str, Handler]] = []
        self._waiting: deque[Event] = deque()

    def on(self, name: str, handler: Handler) -> None:
        if name not in _NAMES:
            raise EngineError(f"There is no event `{name}`. {suggest(name, _NAMES)}")
        self._handlers.append((name, handler))

    def add(self, name: str, **data: object) -> None:
        self._waiting.append(Event(name, data))

    def deliver(self) -> None:
        while self._waiting:
            event = self._waiting.popleft()
            for name, handler in self._handlers[:]:
                if name in (event.name, _EVERY):
                    handler(event)


@dataclass(frozen=True, slots=True)
class Moves:
    """A move that raises has changed nothing."""

    state: State
    events: Events

    @classmethod
    def start(cls, workflow: Workflow, seeds: Writes, events: Events) -> "Moves":
        moves = cls(State(str(uuid4()), Frame(workflow, workflow.nodes[workflow.entry], Scope())), events)
        moves.write(batch(seeds, Source(workflow.id, SEEDED, 0)))
        moves._enter()
        return moves

    def entries(self, writes: Writes) -> list[Entry]:
        """`writes`, as made by the active node."""
        active = self.state.active
        return batch(writes, Source(active.workflow.id, active.node.id, len(self.state.callers)))

    def write(self, entries: list[Entry]) -> None:
        if entries:
            self.state.active.blackboard.append(entries)
            self.events.add("blackboard:write", entries=entries, workflow=self.state.active.workflow)

    def advance(self, edge: Edge, entries: list[Entry]) -> None:
        state, workflow = self.state, self.state.active.workflow
        self.events.add("node:exit", node=state.active.node, workflow=workflow)
        self.events.add("edge:traverse", edge=edge, workflow=workflow)
        self.write(entries)
        state.active, state.returned = replace(state.active, node=workflow.nodes[edge.target]), False
        state.moves += 1
        self._enter()

    def push(self, child: Workflow, return_map: tuple[Returned, ...], given: Writes = ()) -> None:
        state, caller = self.state, replace(self.state.active, return_map=return_map)
        entries = batch(given, Source(child.id, PUSHED, len(state.callers) + 1))
        record = Record(
            invocation_id=str(uuid4()),
            parent_invocation_id=caller.invocation_id,
            parent_workflow_id=caller.workflow.id,
            parent_node_id=caller.node.id,
            child_workflow_id=child.id,
            return_map=return_map,
            status="active",
            child_invocation_ids=[],
        )
        self._invalidated(state.tree.add(record))
        self.events.add("execution:record", record=record)
        state.callers.append(caller)
        state.active = Frame(child, child.nodes[child.entry], Scope(caller.blackboard), record.invocation_id)
        state.returned, state.moves = False, state.moves + 1
        self.events.add("workflow:push", frame=caller, workflow=child)
        self.write(entries)
        self._enter()

    def pop(self) -> None:
        state = self.state
        child, caller = state.active, state.callers.pop()
        state.active, state.returned = replace(caller, return_map=()), True
        for returned in caller.return_map:
            if entry := child.blackboard.own(returned.child_key):
                self.write(self.entries({returned.parent_key: entry.value}))
        state.tree.complete(child.invocation_id)
        self.events.add("workflow:pop", frame=caller, workflow=caller.workflow)
        self._enter()

    def unwind(self, depth: int, reinvoke: bool) -> None:
        state = self.state
        restored, *dropped = [*state.callers[depth:], state.active]
        del state.callers[depth:]
        state.active, state.returned = replace(restored, return_map=()), not reinvoke
        self._invalidated(state.tree.invalidate(dropped[0].invocation_id))
        self.events.add(
            "stack:unwind",
            discarded_frames=dropped[::-1],
            target_depth=depth,
            restored_workflow=restored.workflow,
            restored_node=restored.node,
            reinvoke=reinvoke,
        )

    def _enter(self) -> None:
        self.events.add("node:enter", node=self.state.active.node, workflow=self.state.active.workflow)

    def _invalidated(self, ids: list[str]) -> None:
        if ids:
            self.events.add("execution:invalidate", invalidated_ids=ids)
