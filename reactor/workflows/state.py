"""All that a run knows."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from msgspec import Struct

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, normal
from reactor.workflows.errors import EngineError
from reactor.workflows.workflow import Node, Returned, Shape, Workflow

# The state of a run: one append-only list for each invocation, read from the nearest outward.

SEEDED, PUSHED = "__init__", "__push__"

Writes: TypeAlias = Mapping[str, Json] | Iterable[tuple[str, Json]]


class Source(Shape, frozen=True):
    workflow_id: str
    node_id: str
    stack_depth: int


class Entry(Shape, frozen=True):
    key: str
    value: Json
    source: Source
    timestamp: int


def batch(writes: Writes, source: Source) -> list[Entry]:
    """Raises `EngineError` unless all of it is JSON, so that a snapshot can always be taken."""
    now, entries = time.time_ns() // 1_000_000, []
    for key, value in writes.items() if isinstance(writes, Mapping) else writes:
        try:
            entries += [Entry(name, kept, source, now) for name, kept in normal({key: value}).items()]
        except Rejected as error:
            raise EngineError(f"cannot write {key!r}: {error}") from None
    return entries


class Blackboard:
    """One scope, and through it those of its callers. `get` and `values` give copies."""

    def __init__(self, parent: "Blackboard | None" = None) -> None:
        self._parent = parent
        self._entries: list[Entry] = []
        self._newest: dict[str, Entry] = {}

    def has(self, key: str) -> bool:
        return any(key in scope._newest for scope in self._chain())

    def get(self, key: str, default: Json = None) -> Json:
        return next((normal(s._newest[key].value) for s in self._chain() if key in s._newest), default)

    def get_all(self, key: str) -> list[Entry]:
        return [entry for entry in self.entries() if entry.key == key]

    def entries(self) -> list[Entry]:
        """The nearest scope first, and the oldest first within each."""
        return [entry for scope in self._chain() for entry in scope._entries]

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for scope in self._chain() for key in scope._newest))

    def values(self) -> Object:
        """Each key with the value that `get` gives."""
        return {key: self.get(key) for key in self.keys()}

    def local(self) -> list[Entry]:
        return self._entries[:]

    def cursor(self) -> int:
        return len(self._entries)

    def entries_from(self, cursor: int) -> tuple[list[Entry], int]:
        """What this scope has gained since `cursor`, and the cursor to ask with next."""
        return self._entries[max(cursor, 0) :], len(self._entries)

    def _chain(self) -> Iterator["Blackboard"]:
        scope: Blackboard | None = self
        while scope:
            yield scope
            scope = scope._parent


class Scope(Blackboard):
    """A blackboard as the engine holds it."""

    def append(self, entries: list[Entry]) -> None:
        self._entries += entries
        self._newest.update((entry.key, entry) for entry in entries)

    def own(self, key: str) -> Entry | None:
        return self._newest.get(key)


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
