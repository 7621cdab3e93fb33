"""All that a run knows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from msgspec import Struct

from reactor.workflows.blackboard import Scope
from reactor.workflows.shapes import Node, Returned
from reactor.workflows.workflow import Workflow

# The execution tree: a record of every invocation, and of which ones were undone.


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


# All that a run knows.

Status: TypeAlias = Literal["running", "suspended", "completed"]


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
