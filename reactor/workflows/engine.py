"""Walks a workflow one node at a time. Guards limit the moves, and a decider picks one."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.workflows.blackboard import Blackboard, Writes, passes
from reactor.workflows.deciders import Advance, Complete, Decider, Decision, Suspend, Turn, by_rule
from reactor.workflows.errors import EngineError
from reactor.workflows.shapes import Edge, Node, Returned
from reactor.workflows.snapshot import from_snapshot, to_snapshot
from reactor.workflows.state import Events, Frame, Handler, Moves, Record, Status
from reactor.workflows.workflow import Registry, Workflow

_MOST_DEPTH, _MOST_MOVES = 64, 10_000


@dataclass(frozen=True, slots=True)
class Result:
    """`workflow` and `node` are where the run now stands. After a fault, `error` is what was raised."""

    status: Literal["advanced", "invoked", "popped", "suspended", "completed", "error"]
    workflow: Workflow
    node: Node
    reason: str = ""
    error: Exception | None = None


class Engine:
    """One run at a time. `max_steps` bounds the edges taken and the workflows invoked, together."""

    def __init__(
        self,
        registry: Registry,
        decider: Decider = by_rule,
        *,
        max_depth: int = _MOST_DEPTH,
        max_steps: int = _MOST_MOVES,
    ) -> None:
        self._registry, self._decider, self._max_depth, self._max_steps = registry, decider, max_depth, max_steps
        self._events, self._deciding = Events(), False
        self._run: Moves | None = None

    @property
    def status(self) -> Status | Literal["idle"]:
        return self._run.state.status if self._run else "idle"

    @property
    def workflow(self) -> Workflow:
        return self._moves.state.active.workflow

    @property
    def node(self) -> Node:
        return self._moves.state.active.node

    @property
    def blackboard(self) -> Blackboard:
        return self._moves.state.active.blackboard

    @property
    def stack(self) -> tuple[Frame, ...]:
        """The callers that wait, the nearest first."""
        return tuple(reversed(self._moves.state.callers))

    @property
    def invocations(self) -> list[Record]:
        """The execution tree, oldest first."""
        return list(self._moves.state.tree.records.values())

    def on(self, event: str, handler: Handler) -> None:
        self._events.on(event, handler)

    def init(self, workflow_id: str, blackboard: Writes = ()) -> str:
        """Starts afresh, and returns the new session's id."""
        self._require_turn()
        self._run = run = Moves.start(self._find(workflow_id), blackboard, self._events)
        self._events.deliver()
        return run.state.session_id

    async def step(self) -> Result:
        """A fault suspends the run where it stands, so that the step can be tried again."""
        state = self._live().state
        state.status, self._deciding = "running", True
        try:
            result = await self._step()
        except Exception as error:
            state.status = "suspended"
            self._events.add("engine:error", error=error, node_id=self.node.id)
            reason = f"`{self.workflow.id}` at `{self.node.id}`: {_cause(error)}"
            result = Result("suspended", self.workflow, self.node, reason, error)
        finally:
            self._deciding = False
        self._events.deliver()
        return result

    async def run(self) -> Result:
        """Steps until it is `completed` or `suspended`, or a fault gives `error`."""
        while (result := await self.step()).status not in ("completed", "suspended"):
            pass
        return replace(result, status="error") if result.error else result

    def push(
        self, workflow_id: str, *, inputs: Mapping[str, str] | None = None, returns: Mapping[str, str] | None = None
    ) -> None:
        """Starts a child from any node. `inputs` and `returns` map the key to write to the key to read."""
        moves, seen = self._live(), self.blackboard
        given = {key: seen.get(source) for key, source in (inputs or {}).items() if seen.has(source)}
        return_map = tuple(Returned(key, source) for key, source in (returns or {}).items())
        moves.push(self._child(workflow_id), return_map, given)
        self._events.deliver()

    def pop(self) -> None:
        """Returns early from any node of a child."""
        if not self._live().state.callers:
            raise EngineError("The root workflow has no caller to return to.")
        self._moves.pop()
        self._events.deliver()

    def unwind(self, depth: int, *, reinvoke: bool = False) -> None:
        """Goes back to the caller at `depth`, where 0 is the root. Nothing is returned to it."""
        state = self._live().state
        if state.status != "suspended":
            raise EngineError("Only a suspended run can be unwound.")
        if not 0 <= depth <= len(state.callers):
            raise EngineError(f"The depth must be from 0 to {len(state.callers)}, not {depth}.")
        if depth < len(state.callers):
            self._moves.unwind(depth, reinvoke)
            self._events.deliver()

    def snapshot(self) -> Object:
        return to_snapshot(self._moves.state, self._registry)

    def restore(self, snapshot: Object) -> None:
        """Raises `EngineError` if a workflow is missing, or was edited since."""
        self._require_turn()
        self._run = Moves(from_snapshot(snapshot, self._registry), self._events)

    @property
    def _moves(self) -> Moves:
        if not self._run:
            raise EngineError("No run has started. Call `init` or `restore` first.")
        return self._run

    async def _step(self) -> Result:
        moves, state, workflow, node = self._moves, self._moves.state, self.workflow, self.node
        if node.invokes and not state.returned:
            moves.push(self._child(node.invokes.workflow_id), node.invokes.return_map)
            return Result("invoked", self.workflow, self.node)
        valid = tuple(edge for edge in workflow.outgoing(node.id) if self._is_open(edge))
        answer = self._decider(Turn(workflow, node, self.blackboard, valid, self.stack))
        return self._apply(await answer if inspect.isawaitable(answer) else answer, valid)

    def _apply(self, decision: Decision, valid: tuple[Edge, ...]) -> Result:
        if not isinstance(decision, Advance | Suspend | Complete):
            raise EngineError(f"the decider must give Advance, Suspend or Complete, not {type(decision).__name__}")
        moves, state, entries = self._moves, self._moves.state, self._moves.entries(decision.writes)
        if isinstance(decision, Advance):
            if not (edge := next((edge for edge in valid if edge.id == decision.edge), None)):
                names = ", ".join(f"`{edge.id}`" for edge in valid) or "none"
                raise EngineError(f"`{decision.edge}` is not a valid edge here (valid: {names})")
            self._require_steps()
            moves.advance(edge, entries)
            return Result("advanced", self.workflow, self.node)
        if isinstance(decision, Complete) and self.workflow.outgoing(self.node.id):
            raise EngineError("it cannot complete here, since edges lead on from this node")
        moves.write(entries)
        if isinstance(decision, Suspend):
            state.status = "suspended"
            self._events.add("engine:suspend", reason=decision.reason, node_id=self.node.id)
            return Result("suspended", self.workflow, self.node, decision.reason)
        if state.callers:
            moves.pop()
            return Result("popped", self.workflow, self.node)
        state.status = "completed"
        self._events.add("engine:complete", workflow=self.workflow)
        return Result("completed", self.workflow, self.node)

    def _is_open(self, edge: Edge) -> bool:
        try:
            return not edge.guard or passes(edge.guard, self.blackboard, self.workflow.predicates)
        except Exception as error:
            raise EngineError(f"the guard of `{edge.id}` failed: {_cause(error)}") from error

    def _find(self, workflow_id: str) -> Workflow:
        if not (workflow := self._registry.get(workflow_id)):
            raise EngineError(self._registry.missing(workflow_id))
        return workflow

    def _child(self, workflow_id: str) -> Workflow:
        if len(self._moves.state.callers) >= self._max_depth:
            raise EngineError(f"workflows are nested {self._max_depth:,} deep, which is the limit")
        self._require_steps()
        return self._find(workflow_id)

    def _live(self) -> Moves:
        self._require_turn()
        if self._moves.state.status == "completed":
            raise EngineError("The run has completed. Call `init` to start another.")
        return self._moves

    def _require_turn(self) -> None:
        if self._deciding:
            raise EngineError("A step is under way. Wait for it to end.")

    def _require_steps(self) -> None:
        if self._moves.state.moves >= self._max_steps:
            raise EngineError(f"the run has taken {self._max_steps:,} steps, which is the limit")


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, ReactorError) else f"{type(error).__name__}: {error}"
