"""The nearest of a bounded number of vectors, so that a search costs no more as the ledger grows."""

from collections.abc import Hashable, Iterator
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
Vector: TypeAlias = NDArray[np.float32]  # of length 1


class Near(NamedTuple, Generic[_T]):
    similarity: float
    case: _T
    vector: Vector


class Index(Generic[_T]):
    """Past the `most` that it holds, the oldest gives way."""

    def __init__(self, most: int) -> None:
        self._most, self._rows = most, dict[Hashable, int]()
        self._held: list[tuple[Hashable, _T]] = []
        self._vectors: Vector = np.empty((0, 0), np.float32)

    def put(self, name: Hashable, case: _T, vector: Vector) -> None:
        self.drop(name)
        if len(self._held) == self._most:
            self.drop(next(iter(self._rows)))
        if not self._vectors.size:
            self._vectors = np.empty((self._most, len(vector)), np.float32)
        self._vectors[len(self._held)], self._rows[name] = vector, len(self._held)
        self._held.append((name, case))

    def drop(self, name: Hashable) -> None:
        if (row := self._rows.pop(name, None)) is not None:
            last = self._held.pop()
            if row < len(self._held):
                self._held[row], self._vectors[row], self._rows[last[0]] = last, self._vectors[len(self._held)], row

    def nearest(self, vector: Vector, count: int) -> Iterator[Near[_T]]:
        """The nearest first. They are good until the next change."""
        if not self._held:
            return iter(())
        # A product of matrices would start a thread on every core, and keep them spinning.
        similar = np.vecdot(self._vectors[: len(self._held)], vector)
        rows = np.argpartition(-similar, count)[:count] if count < len(similar) else np.arange(len(similar))
        rows = rows[np.argsort(-similar[rows], kind="stable")]
        return (Near(float(similar[row]), self._held[row][1], self._vectors[row]) for row in rows)
