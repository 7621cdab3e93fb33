"""Keyed collections whose fingerprint, size and totals cost O(log n) to update.

Each is a 16-way trie on the hex digits of its keys' hashes. Its shape depends on its content alone, so all that it
sums up is the same whatever the history.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from blake3 import blake3
from msgspec import Struct

from reactor.core.maps import Cache, Map

_LEAF_SIZE = 16


class Member(Struct, array_like=True, omit_defaults=True, gc=False):
    """`total` is what it adds to that of its collection, if anything."""

    fingerprint: str
    total: Any = None


class Summary(Struct, array_like=True, omit_defaults=True, gc=False):
    size: int
    root: str
    total: Any = None


class Branch(Struct, array_like=True, omit_defaults=True, gc=False):
    """A node of a trie. It has `members` by key, or the summaries of the branches `below` by digit."""

    summary: Summary
    members: dict[str, Member] = {}
    below: dict[str, Summary] = {}


EMPTY = Summary(0, blake3(b"leaf:").hexdigest())
_Change: TypeAlias = tuple[str, str, Member | None]  # a path, its key, and what stands there now


def path_of(key: str) -> str:
    return blake3(key.encode()).hexdigest()


class Collections:
    """Any number of collections, each with a name. `add` gives the total of several totals, in any order."""

    __slots__ = ("_add", "_branches", "_cache", "_pending")

    def __init__(
        self, branches: Map[Branch], cache: Cache | None = None, add: Callable[[list[Any]], Any] | None = None
    ) -> None:
        self._branches, self._cache, self._add = branches, cache, add
        # Hashing waits until a summary is wanted, so that a burst of changes shares the work.
        self._pending: dict[str, dict[str, Member | None]] = {}

    def get(self, name: str, key: str) -> Member | None:
        if (pending := self._pending.get(name)) and key in pending:
            return pending[key]
        branch = self._branches.get(name, "")
        path, depth = path_of(key) if branch and branch.below else "", 0
        while branch and branch.below:
            depth += 1
            branch = self._branches.get(name, path[:depth]) if path[depth - 1] in branch.below else None
        return branch.members.get(key) if branch else None

    def put(self, name: str, key: str, member: Member | None) -> Member | None:
        """None removes the key. Returns what was there."""
        if (old := self.get(name, key)) != member:
            self._pending.setdefault(name, {})[key] = member
            if self._cache:
                self._cache.unsettled[self] = None
        return old

    def summary(self, name: str) -> Summary:
        if pending := self._pending.pop(name, None):
            return self._update(name, "", [(path_of(key), key, member) for key, member in pending.items()])
        return top.summary if (top := self._branches.get(name, "")) else EMPTY

    def members(self, name: str) -> Iterator[tuple[str, Member]]:
        """In no set order."""
        self.summary(name)
        return (pair for _, branch in self._branches.items(name) for pair in list(branch.members.items()))

    def keys(self, name: str) -> Iterator[str]:
        return (key for key, _ in self.members(name))

    def settle(self) -> None:
        for name in list(self._pending):
            self.summary(name)

    def _update(self, name: str, prefix: str, changes: list[_Change]) -> Summary:
        branch = self._branches.get(name, prefix) or Branch(EMPTY)
        if not branch.below:
            for _, key, member in changes:
                if member:
                    branch.members[key] = member
                else:
                    branch.members.pop(key, None)
            changes = []
            if len(branch.members) > _LEAF_SIZE:
                changes, branch.members = [(path_of(key), key, member) for key, member in branch.members.items()], {}
        by_digit: dict[str, list[_Change]] = {}
        for change in changes:
            by_digit.setdefault(change[0][len(prefix)], []).append(change)
        for digit, some in by_digit.items():
            branch.below[digit] = self._update(name, prefix + digit, some)
            if not branch.below[digit].size:
                del branch.below[digit]
        if branch.below and (size := sum([below.size for below in branch.below.values()])) > _LEAF_SIZE:
            hashed = "branch:" + "".join(sorted([digit + below.root for digit, below in branch.below.items()]))
            total = self._total(branch.below.values())
        else:
            for digit in branch.below:  # those are leaves by now
                branch.members |= (self._branches.get(name, prefix + digit) or Branch(EMPTY)).members
                self._branches.put(name, prefix + digit, None)
            branch.below, size = {}, len(branch.members)
            hashed = "leaf:" + "".join(sorted([path_of(key) + m.fingerprint for key, m in branch.members.items()]))
            total = self._total(branch.members.values())
        branch.summary = Summary(size, blake3(hashed.encode()).hexdigest(), total)
        self._branches.put(name, prefix, branch if size else None)
        return branch.summary

    def _total(self, parts: Iterable[Member | Summary]) -> Any:
        totals = [part.total for part in parts if part.total is not None] if self._add else None
        return self._add(totals) if totals and self._add else None
