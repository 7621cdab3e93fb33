"""Where a world is kept: in a ledger's own database, or for a replay in a temporary one.

Heads and items are read from the tables that the entries keep up. Indexes have a table of their own. They are not
signed and no part of the format: whoever finds one missing builds it again from the truths.
"""

import pickle
import sqlite3
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import msgspec

from reactor.core.jsonvalue import decode
from reactor.core.maps import Backing, Changed
from reactor.core.records import Unit
from reactor.core.truth import Truth
from reactor.core.version import VERSION
from reactor.dataflow.heads import Head
from reactor.ledger.database import explained
from reactor.ledger.format import decode_delivery, decode_entry, decode_patch
from reactor.ledger.index import DERIVED_TABLES
from reactor.ledger.reader import Reader, damaged

_LAYOUT = f"{VERSION}.1 "  # before each index's name, so that none outlives the code that wrote it
_PAGE = 256  # rows that a scan reads at once
_NODES = """WITH RECURSIVE names(node) AS (
    SELECT min(node) FROM heads WHERE kind = ?1 UNION ALL
    SELECT (SELECT min(node) FROM heads WHERE kind = ?1 AND node > names.node) FROM names WHERE node NOT NULL
) SELECT node FROM names WHERE node NOT NULL"""

_encode = msgspec.json.Encoder().encode


class _Database:
    """`bytes_read` tells the cache how much it has taken in."""

    writable = True
    state: Path
    connection: sqlite3.Connection

    def __init__(self) -> None:
        self.bytes_read = 0
        self.rows: list[tuple[int, str, str, bytes]] = []
        self.gone: list[tuple[int, str, str]] = []

    def read(self, query: str, *parameters: object) -> list[Any]:
        try:
            return self.connection.execute(query, parameters).fetchall()
        except sqlite3.Error:
            with explained(self.state):
                raise

    def pages(self, query: str, *parameters: object) -> Iterator[Any]:
        """The query ends by comparing its first column. No statement is left open, so rows may change meanwhile."""
        rows = self.read(f"{query} >= '' ORDER BY 1 LIMIT {_PAGE}", *parameters)
        yield from rows
        while len(rows) == _PAGE:
            yield from (rows := self.read(f"{query} > ? ORDER BY 1 LIMIT {_PAGE}", *parameters, rows[-1][0]))

    def decoded(self, read: Callable[[bytes], Any], stored: bytes) -> Any:
        self.bytes_read += len(stored)
        try:
            return read(stored)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
            raise damaged(self.state, str(error)) from None

    def flush(self) -> None:
        if self.rows or self.gone:
            with explained(self.state):
                put = "INSERT INTO derived VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
                self.connection.executemany(put, self.rows)
                self.connection.executemany("DELETE FROM derived WHERE map = ? AND part = ? AND key = ?", self.gone)
            self.rows, self.gone = [], []

    def scratch(self) -> "ScratchDisk":
        return ScratchDisk()

    def _empty(self, number: int) -> None:
        self.read("DELETE FROM derived WHERE map = ?", number)


class _Rows:
    """One map in the `derived` table."""

    def __init__(self, disk: _Database, number: int, write: Callable[[Any], bytes], read: Callable[[bytes], Any]):
        self._disk, self._number, self._write, self._read = disk, number, write, partial(disk.decoded, read)

    def get(self, group: str, key: str) -> Any:
        rows = self._disk.read(
            "SELECT value FROM derived WHERE map = ? AND part = ? AND key = ?", self._number, group, key
        )
        return self._read(rows[0][0]) if rows else None

    def scan(self, group: str) -> Iterator[tuple[str, Any]]:
        query = "SELECT key, value FROM derived WHERE map = ? AND part = ? AND key"
        return ((key, self._read(value)) for key, value in self._disk.pages(query, self._number, group))

    def keys(self, group: str) -> Iterator[str]:
        query = "SELECT key FROM derived WHERE map = ? AND part = ? AND key"
        return (key for (key,) in self._disk.pages(query, self._number, group))

    def save(self, changed: Changed) -> None:
        number, write = self._number, self._write
        for group, values in changed.items():
            self._disk.rows += [(number, group, key, write(v)) for key, v in values.items() if v is not None]
            self._disk.gone += [(number, group, key) for key, value in values.items() if value is None]


class _Unstored:
    """An index that a ledger lacks, and that whoever only reads cannot add to it."""

    def get(self, group: str, key: str) -> Any:
        return None

    def scan(self, group: str) -> Iterator[tuple[str, Any]]:
        return ((key, self.get(group, key)) for key in self.keys(group))

    def keys(self, group: str) -> Iterator[str]:
        return iter(())

    def save(self, changed: Changed) -> None:
        """What the subclasses read is written with the entries."""


class _Heads(_Unstored):
    """A node that is not keyed comes without its items."""

    def __init__(self, disk: _Database) -> None:
        self._disk = disk

    def get(self, group: str, key: str) -> Head | None:
        disk, head = self._disk, Head()
        query = """SELECT heads.kind, body, hash FROM heads JOIN entries USING (seq)
            WHERE heads.kind IN ('truth', 'receipt', 'tick') AND heads.node = ? AND heads.key = ?"""
        last = {kind: (body, entry_hash) for kind, body, entry_hash in disk.read(query, group, key)}
        for kind in (kind for kind in ("truth", "receipt", "tick") if kind in last and last[kind][1] != head.receipt):
            entry = disk.decoded(decode_entry, last[kind][0])
            entry.node = group
            if kind == "tick":
                head.tick(entry)
            else:
                head.follow(entry, last[kind][1])
            if kind == "truth":
                head.truth, head.vouched = self._truth(Unit(group, key)), entry.fingerprints
        return head if last else None

    def keys(self, group: str) -> Iterator[str]:
        query = "SELECT key FROM heads WHERE kind = 'receipt' AND node = ? AND key"
        return (key for (key,) in self._disk.pages(query, group) if key)

    def _truth(self, unit: Unit) -> Truth:
        disk = self._disk
        query = "SELECT facet, item, value FROM truths WHERE node = ? AND key = ?"
        rows = disk.read(query + (" ORDER BY facet" if unit.key else " AND facet = ''"), *unit)
        if not rows or rows[0][0]:
            raise damaged(disk.state, f"the stored truth of `{unit}` is missing")
        truth = Truth.of(disk.decoded(decode_patch, rows[0][2]))
        for facet, item, value in rows[1:]:
            if facet in truth.collections:
                truth.collections[facet][item] = disk.decoded(decode, value)
        return truth


class _Items(_Unstored):
    def __init__(self, disk: _Database, node: str, facet: str) -> None:
        self._disk, self._at = disk, (node, facet)

    def get(self, group: str, key: str) -> Any:
        query = "SELECT value FROM truths WHERE node = ? AND key = '' AND facet = ? AND item = ?"
        return (self._disk.decoded(decode, rows[0][0]),) if (rows := self._disk.read(query, *self._at, key)) else None

    def scan(self, group: str) -> Iterator[tuple[str, Any]]:
        query = "SELECT item, value FROM truths WHERE node = ? AND key = '' AND facet = ? AND item"
        return ((key, (self._disk.decoded(decode, value),)) for key, value in self._disk.pages(query, *self._at))

    def keys(self, group: str) -> Iterator[str]:
        query = "SELECT item FROM truths WHERE node = ? AND key = '' AND facet = ? AND item"
        return (key for (key,) in self._disk.pages(query, *self._at))


class _Deliveries(_Unstored):
    def __init__(self, disk: _Database, ledger: Reader) -> None:
        self._disk, self._ledger = disk, ledger

    def get(self, group: str, key: str) -> Any:
        if stored := self._ledger.record(int(key)).data:
            return self._disk.decoded(decode_delivery, stored)
        waiting = pruned.base().inbox.values() if (pruned := self._ledger.pruned()) else ()
        return next((delivery for some in waiting for seq, _, delivery in some if seq == int(key)), None)


class LedgerDisk(_Database):
    """A writer passes `prepare`, which opens its transaction and brings its tables up to date."""

    def __init__(self, ledger: Reader, prepare: Callable[[], None] | None = None) -> None:
        super().__init__()
        self._ledger, self.state, self.connection = ledger, ledger.state, ledger._connection
        self.writable, self._prepare = prepare is not None, prepare or (lambda: None)
        has_table = self.read("SELECT 1 FROM sqlite_schema WHERE name = 'derived_maps'")
        self._numbers: dict[str, int] = dict(self.read("SELECT name, map FROM derived_maps") if has_table else ())

    def nodes(self) -> list[str]:
        return [name for kind in ("receipt", "tick") for (name,) in self.read(_NODES, kind)]

    def heads(self) -> Backing:
        return _Heads(self)

    def deliveries(self) -> Backing:
        return _Deliveries(self, self._ledger)

    def items(self, node: str, facet: str) -> Backing:
        return _Items(self, node, facet)

    def indexes(self) -> set[str]:
        return {name.removeprefix(_LAYOUT) for name in self._numbers}

    def index(self, name: str, kind: Any) -> Backing:
        if (name := _LAYOUT + name) not in self._numbers:
            if not self.writable:
                return _Unstored()
            self._prepare()
            self._numbers[name] = self.read("INSERT INTO derived_maps (name) VALUES (?) RETURNING map", name)[0][0]
        return _Rows(self, self._numbers[name], _encode, _decoder(kind))

    def drop(self, name: str) -> None:
        number = self._numbers.pop(_LAYOUT + name, None) or self._numbers.pop(name, None)
        if number and self.writable:
            self._prepare()
            self._empty(number)
            self.read("DELETE FROM derived_maps WHERE map = ?", number)

    def flush(self) -> None:
        self._prepare()
        super().flush()


class ScratchDisk(_Database):
    """A temporary file, which is made only once something is saved. No other process can open it."""

    def __init__(self) -> None:
        super().__init__()
        self.state, self._made = Path(gettempdir()), 0
        self._numbers: dict[str, int] = {}

    @cached_property
    def connection(self) -> sqlite3.Connection:  # type: ignore[override]
        connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)  # any thread may collect it
        connection.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; {DERIVED_TABLES} BEGIN")
        return connection

    def __del__(self) -> None:
        if "connection" in vars(self):
            self.connection.close()

    def nodes(self) -> list[str]:
        return []

    def heads(self) -> Backing:
        return self.anything()

    def items(self, node: str, facet: str) -> Backing:
        return self.anything()

    def deliveries(self) -> Backing:
        return self.anything()

    def anything(self) -> Backing:
        self._made += 1
        return _Rows(self, self._made, pickle.dumps, pickle.loads)

    def indexes(self) -> set[str]:
        return set()

    def index(self, name: str, kind: Any) -> Backing:
        self._made = self._numbers[name] = self._made + 1
        return _Rows(self, self._made, _encode, _decoder(kind))

    def drop(self, name: str) -> None:
        if "connection" in vars(self):
            self._empty(self._numbers.pop(name))


@cache
def _decoder(kind: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode
