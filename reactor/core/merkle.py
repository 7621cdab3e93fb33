"""A keyed collection whose fingerprint costs O(log n) to update."""

from blake3 import blake3

from reactor.core.jsonvalue import Json

_LEAF_SIZE = 16


class _Trie:
    """A 16-way trie on the hex digits of key hashes. Its shape depends on its content alone."""

    __slots__ = ("branches", "hash", "leaf", "size")

    def __init__(self) -> None:
        self.leaf: dict[str, str] = {}
        self.branches: dict[str, _Trie] = {}
        self.size = 0
        self.hash: str | None = None

    def update(self, path: str, value: str | None, depth: int = 0) -> None:
        self.hash = None
        if self.branches:
            branch = self._branch(path[depth])
            self.size -= branch.size
            branch.update(path, value, depth + 1)
            self.size += branch.size
            if self.size <= _LEAF_SIZE:
                self.leaf, self.branches = self._entries(), {}
            return
        if value is None:
            self.leaf.pop(path, None)
        else:
            self.leaf[path] = value
        self.size = len(self.leaf)
        if self.size > _LEAF_SIZE:
            for held, held_value in self.leaf.items():
                self._branch(held[depth]).update(held, held_value, depth + 1)
            self.leaf = {}

    def root(self) -> str:
        if self.hash is None:
            if self.branches:
                parts = [digit + branch.root() for digit, branch in self.branches.items() if branch.size]
            else:
                parts = [path + value for path, value in self.leaf.items()]
            tag = "branch:" if self.branches else "leaf:"
            self.hash = blake3((tag + "".join(sorted(parts))).encode()).hexdigest()
        return self.hash

    def _branch(self, digit: str) -> "_Trie":
        return self.branches.get(digit) or self.branches.setdefault(digit, _Trie())

    def _entries(self) -> dict[str, str]:
        entries = dict(self.leaf)
        for branch in self.branches.values():
            entries.update(branch._entries())
        return entries


class Collection:
    """Canonical items by key, each with its fingerprint, under one Merkle root."""

    __slots__ = ("_trie", "fingerprints", "values")

    def __init__(self) -> None:
        self.values: dict[str, Json] = {}
        self.fingerprints: dict[str, str] = {}
        self._trie: _Trie | None = None  # most collections are only read by key and never need one

    def put(self, key: str, value: Json, fingerprint: str) -> bool:
        """Sets an item, and says whether that moved it."""
        if self.fingerprints.get(key) == fingerprint:
            return False
        self.values[key] = value
        self.fingerprints[key] = fingerprint
        if self._trie:
            self._trie.update(_path(key), fingerprint)
        return True

    def drop(self, key: str) -> bool:
        """Removes an item, and says whether it was there."""
        if self.fingerprints.pop(key, None) is None:
            return False
        del self.values[key]
        if self._trie:
            self._trie.update(_path(key), None)
        return True

    def root(self) -> str:
        if self._trie is None:
            self._trie = _Trie()
            for key, fingerprint in self.fingerprints.items():
                self._trie.update(_path(key), fingerprint)
        return self._trie.root()


def _path(key: str) -> str:
    return blake3(key.encode()).hexdigest()
