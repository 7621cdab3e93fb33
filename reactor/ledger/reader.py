"""Reading a state directory's ledger. Safe beside its writer."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from reactor.core.errors import NotFoundError, StateError
from reactor.core.jsonvalue import decode
from reactor.core.plan import Plan
from reactor.core.records import EXTRACTION, FREE, Checkpoint, Compiled, Cost, Entry, Pruned, Unit
from reactor.core.truth import Truth
from reactor.ledger.database import open_for_reading, state_error
from reactor.ledger.format import (
    Record,
    decode_checkpoint,
    decode_entry,
    decode_patch,
    decode_plan,
)
from reactor.ledger.index import DELETED_FROM

END = 2**63 - 1


class Total(NamedTuple):
    node: str
    cause: str
    status: str
    receipts: int
    cost: Cost


class Filed(NamedTuple):
    """`data` is None once it is pruned."""

    entry: Any
    hash: str
    data: bytes | None


class Reader:
    def __init__(self, state: Path, connection: sqlite3.Connection | None = None) -> None:
        self.state = state
        self._connection = connection or open_for_reading(state)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def snapshot(self) -> Iterator[Self]:
        """Reads inside all see the same commit. One snapshot inside another is the outer one."""
        if self._connection.in_transaction:
            yield self
            return
        self._connection.execute("BEGIN")
        try:
            yield self
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(self.state, str(error)) from None
        finally:
            self._connection.execute("ROLLBACK")

    def rows(self, query: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor after its connection when left unfinished.
            for row in self._connection.execute(query, parameters):  # noqa: UP028
                yield row
        except sqlite3.Error as error:
            raise state_error(self.state, error) from None

    def records(self) -> Iterator[Record]:
        query = "SELECT CAST(body AS BLOB), hash, sig, CAST(data AS BLOB) FROM entries ORDER BY seq"
        return map(Record._make, self.rows(query))

    def checkpoint(self) -> Checkpoint | None:
        return next((decode_checkpoint(body) for (body,) in self.rows("SELECT body FROM checkpoint")), None)

    def heads(self, kind: str, status: str | None = None, limit: int = -1) -> Iterator[tuple[Any, str]]:
        """Each unit's last entry of one kind, with its hash, under the name that the node has now."""
        query = """SELECT body, hash, heads.node FROM heads JOIN entries USING (seq)
            WHERE heads.kind = ?1 AND (?2 IS NULL OR status = ?2) LIMIT ?3"""
        for body, entry_hash, node in self.rows(query, [kind, status, limit]):
            entry = decode_entry(body)
            entry.node = node
            yield entry, entry_hash

    def head(self, kind: str, unit: Unit) -> tuple[Any, str] | None:
        query = """SELECT body, hash FROM heads JOIN entries USING (seq)
            WHERE heads.kind = ? AND heads.node = ? AND heads.key = ?"""
        return next(((decode_entry(body), found) for body, found in self.rows(query, [kind, *unit])), None)

    def pruned(self) -> tuple[Pruned, bytes] | None:
        """The last prune, with its base state."""
        query = (
            "SELECT body, data FROM entries WHERE node = '' AND key = '' AND kind = 'prune' ORDER BY seq DESC LIMIT 1"
        )
        return next(((decode_entry(body), data) for body, data in self.rows(query)), None)

    def compiled(self, until: int = END) -> tuple[Compiled, Plan] | None:
        """The plan in force at entry `until`."""
        query = """SELECT body, data FROM entries WHERE node = '' AND key = '' AND kind = 'plan' AND seq <= ?
            ORDER BY seq DESC LIMIT 1"""
        return next(((decode_entry(b), decode_plan(data)) for b, data in self.rows(query, [until])), None)

    def compiles(self) -> list[tuple[Compiled, str]]:
        query = "SELECT body, hash FROM entries WHERE node = '' AND key = '' AND kind = 'plan' ORDER BY seq"
        return [(decode_entry(body), entry_hash) for body, entry_hash in self.rows(query)]

    def find(self, reference: str) -> Entry:
        """The entry with this number, or whose hash starts so."""
        wanted = reference.lstrip("#").lower()
        found = []
        if wanted.isascii() and wanted.isdigit() and len(wanted) < 12:
            found = list(self.rows("SELECT body FROM entries WHERE seq = ?", [int(wanted)]))
        if not found and len(wanted) >= 6:
            query = "SELECT body FROM entries WHERE substr(hash, 1, ?) = ? LIMIT 2"
            found = list(self.rows(query, [len(wanted), wanted]))
        if len(found) != 1:
            count = "More than one receipt matches" if found else "No receipt matches"
            raise NotFoundError(f"{count} `{reference}`. Give a number or a hash from `reactor receipts list`.")
        entry: Entry = decode_entry(found[0][0])
        return entry

    def filed(self, kind: str, address: str) -> Filed | None:
        """The last entry of one kind that has this address."""
        query = "SELECT body, hash, data FROM entries WHERE memo = ? AND kind = ? ORDER BY seq DESC LIMIT 1"
        return next((Filed(decode_entry(body), *rest) for body, *rest in self.rows(query, [address, kind])), None)

    def last(self, kind: str, limit: int) -> list[Any]:
        """The last entries of one kind, oldest first."""
        query = "SELECT body FROM entries WHERE kind = ? ORDER BY seq DESC LIMIT ?"
        return [decode_entry(body) for (body,) in self.rows(query, [kind, limit])][::-1]

    def page(self, node: str, after: str, limit: int) -> list[str]:
        """The keys of a node's instances, in order."""
        query = "SELECT key FROM heads WHERE kind = 'truth' AND node = ? AND key > ? ORDER BY key LIMIT ?"
        return [key for (key,) in self.rows(query, [node, after, limit])]

    def truths(self, node: str | None = None, key: str | None = None) -> dict[Unit, Truth]:
        """The standing truths: all, a node's, or one unit's."""
        given = [value for value in (node, key) if value is not None]
        where = ["", "WHERE node = ?", "WHERE node = ? AND key = ?"][len(given)]
        truths: dict[Unit, Truth] = {}
        query = f"SELECT node, key, facet, item, value FROM truths {where} ORDER BY node, key, facet, item"
        for name, instance, facet, item, value in self.rows(query, given):
            if not facet:
                outline = decode_patch(value)
                truths[Unit(name, instance)] = Truth(outline.fields, outline.put)
            elif (holder := truths.get(Unit(name, instance))) and facet in holder.collections:
                holder.collections[facet][item] = decode(value)
            elif holder and facet.startswith(DELETED_FROM):
                holder.deleted.setdefault(facet.removeprefix(DELETED_FROM), {})[item] = decode(value)
        return truths

    def last_change(self, node: str, key: str | None) -> int | None:
        """The last receipt that set or retired a truth of the node."""
        query = """SELECT max(seq) FROM heads WHERE kind IN ('truth', 'receipt') AND node = ?1
            AND (?2 IS NULL OR key = ?2) AND (kind = 'truth' OR status = 'retired')"""
        seq: int | None = next(self.rows(query, [node, key]))[0]
        return seq

    def standing(self) -> Iterator[tuple[str, str, int]]:
        """How many units of each node ended in each status."""
        return self.rows("SELECT node, status, count(*) FROM heads WHERE kind = 'receipt' GROUP BY 1, 2")

    def behind(self) -> Iterator[tuple[Unit, str]]:
        """Each unit whose last receipt is failed or suspended."""
        query = "SELECT node, key, status FROM heads WHERE kind = 'receipt' AND status IN ('failed', 'suspended')"
        return ((Unit(node, key), status) for node, key, status in self.rows(query))

    def totals(self, day: str | None = None) -> list[Total]:
        """Over the whole ledger, or over one day in UTC."""
        query = """SELECT node, cause, status, sum(receipts), sum(calls), sum(fresh), sum(reused), sum(unmetered)
            FROM totals WHERE ?1 IS NULL OR day = ?1 GROUP BY node, cause, status"""
        return [Total(n, why, how, count, Cost("", "", *cost)) for n, why, how, count, *cost in self.rows(query, [day])]

    def extracted(self, day: str) -> Cost:
        """What extraction spent on one day in UTC."""
        query = "SELECT calls, fresh, reused, unmetered FROM totals WHERE node = ? AND day = ?"
        return next((Cost("", "", *cost) for cost in self.rows(query, [EXTRACTION, day])), FREE)

    def seen(self, source: str, item: str) -> str | None:
        query = "SELECT seen FROM cursors WHERE source = ? AND item = ?"
        return next((seen for (seen,) in self.rows(query, [source, item])), None)

    def marks(self, source: str) -> dict[str, str]:
        """The part of a source's cursor that is not its holdings."""
        return dict(self.rows("SELECT item, seen FROM cursors WHERE source = ? AND item GLOB '@*'", [source]))

    def sources_with(self, mark: str) -> list[tuple[str, str]]:
        query = "SELECT source, seen FROM cursors WHERE item = ? AND source NOT GLOB '@once/*'"
        return list(self.rows(query, [mark]))

    def cursor(self, source: str) -> dict[str, str]:
        return dict(self.rows("SELECT item, seen FROM cursors WHERE source = ?", [source]))


def damaged(state: Path, cause: str) -> StateError:
    return StateError(
        f"The ledger in {state} is damaged: {cause}. "
        "`reactor receipts verify` names the first bad record; restore the ledger from a backup."
    )
