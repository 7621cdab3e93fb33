"""A run as JSON, and back."""

from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from reactor.core.clock import stamp
from reactor.core.jsonvalue import Json, Object, decode
from reactor.workflows.blackboard import Entry, Scope
from reactor.workflows.errors import EngineError
from reactor.workflows.shapes import Misshapen, Returned, shaped
from reactor.workflows.state import Frame, Record, State, Status, Tree
from reactor.workflows.workflow import Registry

_VERSION = "2"


class _Frame(Struct, omit_defaults=True, rename="camel"):
    workflow_id: str
    current_node_id: str
    return_map: tuple[Returned, ...]
    blackboard: list[Entry]
    invocation_id: str | None = None


class _Tree(Struct):
    records: dict[str, Record] | list[Record]


class _Snapshot(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    """`fingerprints` and `moves` are additions to the format, so a snapshot may lack them."""

    version: Json = None
    created_at: Json = None
    session_id: str
    status: Status
    current_workflow_id: str
    current_node_id: str
    current_blackboard: list[Entry]
    stack: list[_Frame]
    skip_invocation: bool
    workflow_ids: list[str]
    execution_tree: _Tree | None = None
    current_invocation_id: str | None = None
    fingerprints: dict[str, str] = {}
    moves: int = 0


def to_snapshot(state: State, registry: Registry) -> Object:
    snapshot = _Snapshot(
        version=_VERSION,
        created_at=stamp(datetime.now(UTC)),
        session_id=state.session_id,
        status=state.status,
        current_workflow_id=state.active.workflow.id,
        current_node_id=state.active.node.id,
        current_blackboard=state.active.blackboard.local(),
        stack=[
            _Frame(frame.workflow.id, frame.node.id, frame.return_map, frame.blackboard.local(), frame.invocation_id)
            for frame in reversed(state.callers)
        ],
        skip_invocation=state.returned,
        workflow_ids=[workflow.id for workflow in registry],
        execution_tree=_Tree(state.tree.records),
        current_invocation_id=state.active.invocation_id,
        fingerprints={workflow.id: workflow.fingerprint for workflow in registry},
        moves=state.moves,
    )
    written: Object = decode(msgspec.json.encode(snapshot))
    return written


def from_snapshot(written: Json, registry: Registry) -> State:
    try:
        saved = shaped(written, _Snapshot)
    except Misshapen as error:
        raise EngineError(f"This is not a snapshot: {error}") from None
    for name in saved.workflow_ids:
        if not (workflow := registry.get(name)):
            raise EngineError(f"The snapshot cannot be restored: {registry.missing(name)}")
        if saved.fingerprints.get(name, workflow.fingerprint) != workflow.fingerprint:
            raise EngineError(f"`{name}` was edited after the snapshot was taken. Undo the edit, or start a new run.")
    records = saved.execution_tree.records if saved.execution_tree else []
    tree = Tree(records.values() if isinstance(records, dict) else records)
    innermost_first = [
        _Frame(saved.current_workflow_id, saved.current_node_id, (), saved.current_blackboard),
        *saved.stack,
    ]
    # The tree says who called whom, and holds even where the frames carry no ids.
    invocations = [saved.current_invocation_id]
    for _ in saved.stack:
        invocations.append(tree.parent_of(invocations[-1]))
    frames: list[Frame] = []
    for frame in reversed(innermost_first):
        workflow = registry.get(frame.workflow_id)
        if not workflow or frame.current_node_id not in workflow.nodes:
            raise EngineError(
                f"The snapshot stands at `{frame.current_node_id}` of `{frame.workflow_id}`, which is gone."
            )
        scope = Scope(frames[-1].blackboard if frames else None)
        scope.append(frame.blackboard)
        frames.append(
            Frame(workflow, workflow.nodes[frame.current_node_id], scope, invocations.pop(), frame.return_map)
        )
    return State(saved.session_id, frames[-1], saved.status, frames[:-1], saved.skip_invocation, tree, saved.moves)
