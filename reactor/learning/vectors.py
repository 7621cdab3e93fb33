"""The vectors of a node's cases, kept in a file so that a start need not embed them again. Any may be lost."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from reactor.core.jsonvalue import fingerprint
from reactor.learning.cases import KEPT
from reactor.learning.embedding import MODEL, REVISION, WIDTH
from reactor.learning.index import Vector
from reactor.ledger.lessons import VECTORS

_ROW = np.dtype([("text", "S32"), ("vector", "<f4", WIDTH)])


class Vectors:
    """The first texts that it is asked for are all that are in use. It is asked for later ones as they come."""

    def __init__(self, state: Path, owner: list[str]) -> None:
        self._file, self._is_read = state / VECTORS.replace("*", fingerprint([REVISION, owner])[:16]), False

    def of(self, texts: list[str]) -> list[Vector]:
        if not texts:
            return []
        stored, is_tidy = ({}, True) if self._is_read else self._read(len(texts))
        self._is_read, names = True, [fingerprint(text)[:32].encode() for text in texts]
        found = {n: stored[n] if n in stored else MODEL.embed(text) for n, text in zip(names, texts, strict=True)}
        rows = np.array([row for row in found.items() if not (is_tidy and row[0] in stored)], _ROW)
        with suppress(OSError), open(self._file, "ab" if is_tidy else "wb", opener=_privately) as file:
            file.write(rows.tobytes())
        return [found[name] for name in names]

    def _read(self, wanted: int) -> tuple[dict[bytes, Vector], bool]:
        """The latest, and whether the file is fit to be added to: not torn, and not mostly of texts long gone."""
        try:
            count, torn = divmod(self._file.stat().st_size, _ROW.itemsize)
            skipped = max(0, count - 2 * KEPT)
            rows = np.fromfile(self._file, _ROW, count - skipped, offset=skipped * _ROW.itemsize)
        except OSError:
            return {}, False
        with np.errstate(all="ignore"):
            rows = rows[abs(np.vecdot(rows["vector"], rows["vector"]) - 1) < 1e-3]
        return dict(zip(rows["text"].tolist(), rows["vector"], strict=True)), not torn and count < 2 * wanted


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
