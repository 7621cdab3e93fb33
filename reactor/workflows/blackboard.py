"""The blackboard, and the guards that test it. It is one append-only list for each invocation, read nearest first."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeAlias

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, normal, same
from reactor.workflows.errors import EngineError
from reactor.workflows.shapes import Custom, Equals, Exists, Guard, NotExists, Shape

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


Predicate: TypeAlias = Callable[[Blackboard], bool]


def passes(guard: Guard, blackboard: Blackboard, predicates: Mapping[str, Predicate]) -> bool:
    if isinstance(guard, Custom):
        # A coroutine is truthy, and would open the edge whatever it was going to say.
        if not isinstance(verdict := predicates[guard.name](blackboard), bool):
            raise TypeError(f"`{guard.name}` gave a {type(verdict).__name__}, not True or False")
        return verdict
    if isinstance(guard, Exists | NotExists):
        return blackboard.has(guard.key) == isinstance(guard, Exists)
    equal = blackboard.has(guard.key) and same(blackboard.get(guard.key), guard.value)
    return equal == isinstance(guard, Equals)


def cel_predicate(source: str) -> Predicate:
    """Raises `Rejected` unless `source` is valid CEL. Both `truth` and `inputs` are the whole blackboard."""
    from reactor.dataflow.cel import expression  # few workflows need it, and it is slow to import

    compiled = expression(source)

    def holds(blackboard: Blackboard) -> bool:
        values = blackboard.values()
        variables = values | {"truth": values, "inputs": values}
        try:
            return compiled.holds(variables)
        except Rejected as error:
            absent = sorted(compiled.reads - variables.keys())
            raise Rejected(f"`{source}` reads `{absent[0]}`, which is not set" if absent else str(error)) from None

    return holds
