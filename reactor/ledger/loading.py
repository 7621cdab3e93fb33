"""Building the tables afresh from records: to read an export, and to check those of a state directory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from typing import Protocol, TypeVar

from reactor.core.jsonvalue import encode
from reactor.core.records import Base, Checkpoint, Entry, Receipt, Remembered, Unit
from reactor.ledger.database import explained, open_for_writing
from reactor.ledger.format import Mismatch, Prune, Record, decode_entry, decode_patch
from reactor.ledger.index import DERIVED_TABLES, INDEX_ORDER, INDEX_TABLES, Index
from reactor.ledger.memory_tables import REASONING_ORDER, REASONING_TABLES, decode_revision, revise
from reactor.ledger.reader import Reader


class _Decoded(Protocol):
    @property
    def entry(self) -> Entry: ...

    @property
    def record(self) -> Record: ...


_D = TypeVar("_D", bound=_Decoded)


class _Tables:
    """`base` is what the last prune left, as of entry `until`."""

    def __init__(self, connection: sqlite3.Connection, until: int, base: Base | None) -> None:
        self._connection, self._until, self._base = connection, until, base
        self.index = Index(connection)

    def add(self, entry: Entry, data: bytes | None) -> None:
        is_patch = isinstance(entry, Receipt) and entry.status == "rendered"
        self.index.add(entry, decode_patch(data) if is_patch and data else None)
        if isinstance(entry, Remembered) and data:
            revise(self._connection, entry.seq, decode_revision(data))
        for unit in self._base.units if self._base and entry.seq == self._until else ():
            if unit.truth:
                self.index.store(Unit(unit.node, unit.key), unit.truth)


def load(
    folder: Path,
    records: Iterable[Record],
    checkpoint: Checkpoint | None = None,
    pruned: Prune | None = None,
) -> None:
    """Makes a state directory of an empty `folder`. Nothing is verified."""
    with explained(folder), closing(open_for_writing(folder)) as connection:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY; BEGIN")
        tables = _Tables(connection, pruned.entry.until if pruned else 0, pruned.base() if pruned else None)
        for body, entry_hash, sig, data in records:
            entry = decode_entry(body)
            row = entry.seq, entry.kind, entry.node, entry.key, entry.address or None, entry_hash, sig, body, data
            connection.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            tables.add(entry, data)
        tables.index.write()
        if checkpoint:
            connection.execute("INSERT INTO checkpoint VALUES (1, ?)", [encode(checkpoint)])
        connection.execute("COMMIT")


def check_tables(reader: Reader, entries: Iterable[_D], until: int, base: Base | None) -> Iterator[_D]:
    """Passes `entries` on, rebuilding the tables from them, and compares at the end."""
    # SQLite keeps a database with an empty name in a temporary file, so memory stays flat.
    with closing(sqlite3.connect("")) as scratch:
        scratch.executescript(INDEX_TABLES + DERIVED_TABLES + REASONING_TABLES)
        tables = _Tables(scratch, until, base)
        filed = reader._rows("SELECT seq, kind, node, key, memo FROM entries ORDER BY seq")
        for verified in entries:
            entry = verified.entry
            if next(filed) != (entry.seq, entry.kind, entry.node, entry.key, entry.address or None):
                raise Mismatch("it is filed under another number, kind or node", entry.seq, str(entry.unit))
            tables.add(entry, verified.record.data)
            yield verified
        tables.index.write()
        for table, order in (INDEX_ORDER | REASONING_ORDER).items():
            query = f"SELECT * FROM {table} ORDER BY {order}"
            for stored, derived in zip_longest(reader._rows(query), scratch.execute(query)):
                if stored != derived:
                    if table in REASONING_ORDER:
                        raise Mismatch(f"a row in `{table}` is not what the memory's entries add up to")
                    row = derived or stored
                    node = str(Unit(*row[:2])) if table == "truths" else str(row[table == "heads"])
                    what = "stored truth" if table == "truths" else f"row in `{table}`"
                    raise Mismatch(f"the {what} for `{node}` is not what the receipts add up to", node=node)
