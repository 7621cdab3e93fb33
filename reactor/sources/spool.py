"""What a source offers, kept on disk so that it may be larger than memory, and read back a part at a time.

All the versions of one item fall into one part, so each part can be held against the ledger without the others.
"""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from blake3 import blake3

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, decode, encode, normal
from reactor.core.merkle import path_of
from reactor.dataflow.fold import is_envelope, route
from reactor.dataflow.gate import Gate
from reactor.dataflow.intake import Offered

_BUCKETS = 4096
_PART_ITEMS, _PART_BYTES = 10_000, 8 << 20


def scratch_file(state: Path) -> IO[bytes]:
    """It has no name, and lies beside the ledger once it is large, since /tmp may be memory too."""
    folder = next((str(place) for place in (state, state.parent) if os.access(place, os.W_OK)), None)
    return SpooledTemporaryFile(_PART_BYTES, dir=folder)


def parts_for(items: int, size: int) -> int:
    return min(1 + max(items // _PART_ITEMS, size // _PART_BYTES), _BUCKETS)


def bucket_of(key: str) -> int:
    """One branch of the tries that fingerprint the items, so that a part leaves the other branches alone.

    Equal rows with no key of their own are numbered after a hyphen, and stay together.
    """
    return int(path_of(key.partition("-")[0] if key.startswith("#") else key)[:3], 16)


def part_of(bucket: int, parts: int) -> int:
    """Buckets that are neighbours share a part, as they share pages of the ledger."""
    return bucket * parts // _BUCKETS


def as_line(one: Offered) -> bytes:
    return encode([str(one.place), one.item, one.origin, one.cause, one.unread]) + b"\n"


def from_line(line: bytes) -> Offered:
    return Offered(*decode(line))


class Lines:
    """Lines of JSON, each about one item. They are `divisible` unless a rule or an item ties several keys together."""

    def __init__(self, gate: Gate, state: Path) -> None:
        self._gate, self._file = gate, scratch_file(state)
        self._starts: dict[int, array[int]] = defaultdict(lambda: array("Q"))
        self._count = self._size = 0
        self.divisible = gate.node.body.kind == "upsert" and gate.item_by_item and len(gate.node.collections) == 1

    def __len__(self) -> int:
        return self._count

    def __del__(self) -> None:
        self._file.close()

    @property
    def parts(self) -> int:
        return parts_for(self._count, self._size)

    def add(self, line: bytes, bucket: int) -> None:
        self._starts[bucket].append(self._size)
        self._count, self._size = self._count + 1, self._size + self._file.write(line)

    def bucket(self, item: Json) -> int:
        if not (self.divisible and isinstance(item, dict)):
            return 0
        try:
            routed = list(route(self._gate, normal(item)))
        except Rejected:
            return 0
        if len(routed) != 1 and is_envelope(self._gate, item):
            self.divisible = False
            return 0
        return bucket_of(routed[0].key)

    def lines(self, part: int = 0, of: int = 1) -> Iterator[bytes]:
        """In the order in which they came."""
        for start in sorted(start for n, starts in self._starts.items() if part_of(n, of) == part for start in starts):
            self._file.seek(start)
            yield self._file.readline()


class Spool(Lines):
    """Once it is `abandoned`, the thread that fills it ends."""

    def __init__(self, gate: Gate, state: Path) -> None:
        super().__init__(gate, state)
        self._hash, self.abandoned = blake3(), False

    def __iter__(self) -> Iterator[Offered]:
        return map(from_line, self.lines())

    def extend(self, offered: Iterable[Offered]) -> None:
        for one in offered:
            self.add(line := as_line(one), self.bucket(one.item))
            self._hash.update(line)
        if self.abandoned:
            raise CancelledError

    def digest(self) -> str:
        return self._hash.hexdigest()
