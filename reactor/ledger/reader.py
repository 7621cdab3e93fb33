"""Reading a state directory's ledger. Safe beside its writer."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self
from weakref import WeakSet

import msgspec

from reactor.core.errors import NotFoundError, StateError
from reactor.core.jsonvalue import decode, text
from reactor.core.plan import Plan
from reactor.core.records import EXTRACTION, FREE, Checkpoint, Compiled, Cost, Entry, Pruned, Unit
from reactor.core.truth import DELETED_FROM, Truth
from reactor.ledger.database import open_for_reading, state_error
from reactor.ledger.format import (
    Prune,
    Record,
    decode_checkpoint,
    decode_entry,
    decode_patch,
    decode_plan,
)
from reactor.ledger.outbox import Backlog

END = 2**63 - 1
BEHIND = ("failed", "suspended")
# A receipt's status, as the `heads` table has it.
STATUS = """CASE WHEN json_extract(CAST(body AS TEXT), '$.retired') THEN 'retired'
    ELSE json_extract(CAST(body AS TEXT), '$.status') END"""
_RECENT = 1000  # entries


class Total(NamedTuple):
    node: str
    cause: str
    status: str
    receipts: int
    cost: Cost


class Filed(NamedTuple):
    """`data` is None once it is pruned, and where it was not asked for."""

    entry: Any
    hash: str
    data: bytes | None


class Reader:
    """Nothing outside this package holds SQL. `History` reads the past, and `memory.Store` the memory."""

    def __init__(self, state: Path, connection: sqlite3.Connection | None = None) -> None:
        self.state = state
        self._connection = connection or open_for_reading(state)
        self.histories: WeakSet[Any] = WeakSet()  # for a prune to tell

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def snapshot(self) -> Iterator[Self]:
        """Reads inside all see the same commit. One snapshot inside another is the outer one."""
        if is_outer := not self._connection.in_transaction:
            self._connection.execute("BEGIN")
        try:
            yield self
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(self.state, str(error)) from None
        finally:
            if is_outer:
                self._connection.execute("ROLLBACK")

    def _rows(self, query: str, parameters: Sequence[object] = ()) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor after its connection when left unfinished.
            for row in self._connection.execute(query, parameters):  # noqa: UP028
                yield row
        except sqlite3.Error as error:
            raise state_error(self.state, error) from None

    def records(self) -> Iterator[Record]:
        query = "SELECT CAST(body AS BLOB), hash, sig, CAST(data AS BLOB) FROM entries ORDER BY seq"
        return map(Record._make, self._rows(query))

    def record(self, seq: int) -> Record:
        return Record._make(next(self._rows("SELECT body, hash, sig, data FROM entries WHERE seq = ?", [seq])))

    def entry(self, seq: int) -> tuple[Any, str]:
        """With its hash."""
        body, entry_hash = next(self._rows("SELECT body, hash FROM entries WHERE seq = ?", [seq]))
        return decode_entry(body), entry_hash

    def entries(
        self,
        *kinds: str,
        node: str | None = None,
        key: str | None = None,
        statuses: Sequence[str] = (),
        after: int = 0,
        until: int = END,
        newest_first: bool = False,
        limit: int = -1,
        data: bool = False,
    ) -> Iterator[Filed]:
        """Read only as they are taken. `node` is the name that an entry was written under, and is indexed."""
        wanted = {"kind": kinds, STATUS: statuses, "node": _given(node), "key": _given(key)}
        where = "".join(f" AND {column} IN ({marks(values)})" for column, values in wanted.items() if values)
        order = f"ORDER BY seq {'DESC' if newest_first else 'ASC'}"
        chosen = f"FROM entries WHERE seq > ? AND seq <= ?{where} {order} LIMIT ?"
        if node is not None and key is None:  # these must be sorted, which is done before any is read
            chosen = f"FROM entries WHERE seq IN (SELECT seq {chosen}) {order}"
        parameters = [after, until, *(value for values in wanted.values() for value in values), limit]
        rows = self._rows(f"SELECT body, hash, {'CAST(data AS BLOB)' if data else 'NULL'} {chosen}", parameters)
        return (Filed(decode_entry(body), entry_hash, held) for body, entry_hash, held in rows)

    def with_hashes(self, hashes: Iterable[str], after: int = 0, until: int = END) -> list[tuple[Any, str]]:
        """Newest first. No index has hashes: the search goes down from `until`, and ends when it has them all."""
        query = """SELECT body, hash FROM entries WHERE seq > ? AND seq <= ?
            AND hash IN (SELECT value FROM json_each(?)) ORDER BY seq DESC LIMIT ?"""
        wanted = sorted(set(hashes))
        rows = self._rows(query, [after, until, text(wanted), len(wanted)])
        return [(decode_entry(body), entry_hash) for body, entry_hash in rows]

    def end(self) -> int:
        """The number of the last entry, or 0."""
        return int(self._one("SELECT max(seq) FROM entries") or 0)

    def nth(self, kind: str, index: int) -> int | None:
        """The number of an entry, counting those of its kind from 0."""
        seq: int | None = self._one("SELECT seq FROM entries WHERE kind = ? ORDER BY seq LIMIT 1 OFFSET ?", kind, index)
        return seq

    def checkpoint(self) -> Checkpoint | None:
        return next((decode_checkpoint(body) for (body,) in self._rows("SELECT body FROM checkpoint")), None)

    def heads(self, kind: str, status: str | None = None, limit: int = -1) -> Iterator[tuple[Any, str]]:
        """Each unit's last entry of one kind, with its hash, under the name that the node has now."""
        query = f"""SELECT body, hash, heads.node FROM heads JOIN entries USING (seq) WHERE heads.kind = ?1
            AND (?2 IS NULL OR status = ?2) {f"AND status IN {BEHIND}" * (status in BEHIND)} LIMIT ?3"""
        for body, entry_hash, node in self._rows(query, [kind, status, limit]):
            entry = decode_entry(body)
            entry.node = node
            yield entry, entry_hash

    def head(self, kind: str, unit: Unit) -> tuple[Any, str] | None:
        query = """SELECT body, hash FROM heads JOIN entries USING (seq)
            WHERE heads.kind = ? AND heads.node = ? AND heads.key = ?"""
        return next(((decode_entry(body), found) for body, found in self._rows(query, [kind, *unit])), None)

    def pruned(self, having: Sequence[str] = ()) -> Prune | None:
        """Parts of its base state that lack one of the texts in `having` are left unread."""
        if not (last := next(self.entries("prune", node="", key="", newest_first=True, limit=1, data=True), None)):
            return None
        query = (
            """SELECT body, CAST(data AS BLOB) FROM entries WHERE node = '' AND key = '' AND kind = 'prune'
            AND json_extract(CAST(body AS TEXT), '$.until') = ?"""
            + " AND instr(data, ?)" * len(having)
        )

        def parts() -> Iterator[tuple[Pruned, bytes]]:
            rows = self._rows(query + " ORDER BY seq", [last.entry.until, *(words.encode() for words in having)])
            return ((decode_entry(body), data) for body, data in rows)

        return Prune(last.entry, last.data or b"", parts)

    def compiled(self, until: int = END) -> tuple[Compiled, Plan] | None:
        """The plan in force at entry `until`."""
        query = """SELECT body, data FROM entries WHERE node = '' AND key = '' AND kind = 'plan' AND seq <= ?
            ORDER BY seq DESC LIMIT 1"""
        return next(((decode_entry(b), decode_plan(data)) for b, data in self._rows(query, [until])), None)

    def compiles(self) -> list[tuple[Compiled, str]]:
        return [found[:2] for found in self.entries("plan", node="", key="")]

    def ever_planned(self, body: str) -> bool:
        """Whether any plan had a body of this kind. Nothing is decoded, so it can be asked before `verify` has run."""
        query = "SELECT 1 FROM entries WHERE node = '' AND key = '' AND kind = 'plan' AND instr(data, ?) LIMIT 1"
        return bool(self._one(query, f'"kind":"{body}"'))

    def find(self, reference: str) -> Entry:
        """The entry with this number, or whose hash starts so."""
        wanted = reference.lstrip("#").lower()
        found = []
        if wanted.isascii() and wanted.isdigit() and len(wanted) < 12:
            found = list(self._rows("SELECT body FROM entries WHERE seq = ?", [int(wanted)]))
        if not found and len(wanted) >= 6:
            query = "SELECT body FROM entries WHERE substr(hash, 1, ?) = ? LIMIT 2"
            found = list(self._rows(query, [len(wanted), wanted]))
        if len(found) != 1:
            count = "More than one receipt matches" if found else "No receipt matches"
            raise NotFoundError(f"{count} `{reference}`. Give a number or a hash from `reactor receipts list`.")
        entry: Entry = decode_entry(found[0][0])
        return entry

    def filed(self, kind: str, address: str) -> Filed | None:
        """The last entry of one kind that has this address."""
        query = "SELECT body, hash, data FROM entries WHERE memo = ? AND kind = ? ORDER BY seq DESC LIMIT 1"
        return next((Filed(decode_entry(body), *rest) for body, *rest in self._rows(query, [address, kind])), None)

    def last(self, kind: str, limit: int) -> list[Any]:
        """The last entries of one kind, oldest first."""
        return [found.entry for found in self.entries(kind, newest_first=True, limit=limit)][::-1]

    def page(self, node: str, after: str, limit: int) -> list[str]:
        """The keys of a node's instances, in order."""
        query = "SELECT key FROM heads WHERE kind = 'truth' AND node = ? AND key > ? ORDER BY key LIMIT ?"
        return [key for (key,) in self._rows(query, [node, after, limit])]

    def instances(self, node: str) -> Iterator[tuple[str, int]]:
        """Each key that the node ever had, with its last receipt, newest first."""
        # Sorting costs as much as the node has instances, and the one that is wanted is usually recent.
        floor = self.end() - _RECENT
        recent = """SELECT entries.key, entries.seq FROM entries CROSS JOIN heads
            ON heads.kind = 'receipt' AND heads.node = ? AND heads.key = entries.key AND heads.seq = +entries.seq
            WHERE entries.seq > ? AND entries.key != '' ORDER BY entries.seq DESC"""
        older = "SELECT key, seq FROM heads WHERE kind = 'receipt' AND node = ? AND key != '' AND seq <= ?"
        for query in (recent, older + " ORDER BY seq DESC"):
            yield from self._rows(query, [node, floor])

    def last_rendered(self, limit: int) -> list[Unit]:
        """The instances, of any node, whose truths are newest."""
        query = "SELECT node, key FROM heads WHERE kind = 'truth' AND key != '' ORDER BY seq DESC LIMIT ?"
        return list(map(Unit._make, self._rows(query, [limit])))

    def truths(self, node: str | None = None, key: str | None = None) -> dict[Unit, Truth]:
        """The standing truths: all, a node's, or one unit's."""
        given = [value for value in (node, key) if value is not None]
        where = ["", "WHERE node = ?", "WHERE node = ? AND key = ?"][len(given)]
        truths: dict[Unit, Truth] = {}
        query = f"SELECT node, key, facet, item, value FROM truths {where} ORDER BY node, key, facet, item"
        for name, instance, facet, item, value in self._rows(query, given):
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
        seq: int | None = next(self._rows(query, [node, key]))[0]
        return seq

    def standing(self) -> Iterator[tuple[str, str, int]]:
        """How many units of each node ended in each status."""
        return self._rows("SELECT node, status, count(*) FROM heads WHERE kind = 'receipt' GROUP BY 1, 2")

    def made_by(self, node: str) -> dict[str, int]:
        """How many of a node's standing truths each model is behind. Receipts of format 2 name it in their cost."""
        query = """SELECT coalesce(nullif(status, ''), (
                SELECT json_extract(CAST(body AS TEXT), '$.cost.model') FROM entries WHERE entries.seq = heads.seq
            )) AS model, count(*) FROM heads WHERE kind = 'truth' AND node = ? GROUP BY 1 HAVING model IS NOT NULL"""
        return dict(self._rows(query, [node]))

    def made_under(self, node: str, contracts: Sequence[str]) -> int:
        """How many of a node's standing truths were made under one of these contracts."""
        query = f"""SELECT count(*) FROM heads JOIN entries USING (seq) WHERE heads.kind = 'truth' AND heads.node = ?
            AND json_extract(CAST(body AS TEXT), '$.contract') IN ({marks(contracts)})"""
        return int(self._one(query, node, *contracts))

    def behind(self, node: str | None = None) -> Iterator[tuple[Unit, str]]:
        """Each unit whose last receipt is failed or suspended."""
        where = f"status IN {BEHIND}" + " AND node = ?" * (node is not None)
        query = f"SELECT node, key, status FROM heads WHERE kind = 'receipt' AND {where}"
        return ((Unit(name, key), status) for name, key, status in self._rows(query, _given(node)))

    def totals(self, day: str | None = None) -> list[Total]:
        """Over the whole ledger, or over one day in UTC."""
        query = """SELECT node, cause, status, sum(receipts), sum(calls), sum(fresh), sum(reused), sum(unmetered)
            FROM totals WHERE ?1 IS NULL OR day = ?1 GROUP BY node, cause, status"""
        return [
            Total(n, why, how, count, Cost("", "", *cost)) for n, why, how, count, *cost in self._rows(query, [day])
        ]

    def sums(self, entries: int, seconds: int, after: int) -> Iterator[tuple[int, int, str, int, int, float]]:
        """Receipts by stretch of so many `entries`, by stretch of so many `seconds`, and by cause.

        Each row has those three, then how many receipts there are, how many failed, and their tokens.
        """
        query = """SELECT (seq - 1) / ?, coalesce(strftime('%s', json_extract(body, '$.as_of')) / ?, 0),
                json_extract(body, '$.wake.source'), count(*), sum(json_extract(body, '$.status') = 'failed'),
                total(json_extract(body, '$.cost.fresh')) + total(json_extract(body, '$.cost.reused'))
            FROM (SELECT seq, CAST(body AS TEXT) AS body FROM entries WHERE kind = 'receipt' AND seq > ?)
            GROUP BY 1, 2, 3"""
        return self._rows(query, [entries, seconds, after])

    def extracted(self, day: str) -> Cost:
        """What extraction spent on one day in UTC."""
        query = "SELECT calls, fresh, reused, unmetered FROM totals WHERE node = ? AND day = ?"
        return next((Cost("", "", *cost) for cost in self._rows(query, [EXTRACTION, day])), FREE)

    def seen(self, source: str, item: str) -> str | None:
        query = "SELECT seen FROM cursors WHERE source = ? AND item = ?"
        return next((seen for (seen,) in self._rows(query, [source, item])), None)

    def marks(self, source: str) -> dict[str, str]:
        """The part of a source's cursor that is not its holdings."""
        return dict(self._rows("SELECT item, seen FROM cursors WHERE source = ? AND item GLOB '@*'", [source]))

    def sources_with(self, mark: str) -> list[tuple[str, str]]:
        query = "SELECT source, seen FROM cursors WHERE item = ? AND source NOT GLOB '@once/*'"
        return list(self._rows(query, [mark]))

    def cursor(self, source: str) -> dict[str, str]:
        return dict(self._rows("SELECT item, seen FROM cursors WHERE source = ?", [source]))

    def cursors_under(self, prefix: str) -> Iterator[tuple[str, str, str]]:
        """Of each source whose name starts so: the rest of its name, an item, and what was seen."""
        query = "SELECT substr(source, ?), item, seen FROM cursors WHERE source GLOB ?"
        return self._rows(query, [len(prefix) + 1, prefix + "*"])

    @property
    def outbox(self) -> Backlog:
        return Backlog(self._rows)

    def _one(self, query: str, *parameters: object) -> Any:
        return next((row[0] for row in self._rows(query, parameters)), None)


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _given(value: str | None) -> tuple[str, ...]:
    return () if value is None else (value,)


def damaged(state: Path, cause: str) -> StateError:
    return StateError(
        f"The ledger in {state} is damaged: {cause}. "
        "`reactor receipts verify` names the first bad record; restore the ledger from a backup."
    )
