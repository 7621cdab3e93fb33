"""The one way to read a ledger's past: a node's entries over time, and where all stood as of one entry.

A node goes by the name that it has now. One that was removed, and whose name another took at entry 12, goes by
`name@12`. Truths can be read as far back as the last prune.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import count, islice
from operator import neg
from typing import Any

import msgspec
from msgspec.structs import replace

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Json, decode, text
from reactor.core.plan import Node, Plan
from reactor.core.records import Base, Compiled, Delivery, Patch, Receipt, Standing, Unit
from reactor.core.truth import Truth, evidence_in
from reactor.ledger.format import decode_delivery, decode_entry, decode_patch
from reactor.ledger.reader import BEHIND, END, STATUS, Filed, Reader, marks


class History:
    """After a rename, make a new one."""

    def __init__(self, ledger: Reader) -> None:
        self.ledger = ledger
        ledger.histories.add(self)
        self.forget()

    def forget(self) -> None:
        """Drops all that it has read and that a prune changes."""
        for name in ("horizon", "_base"):
            vars(self).pop(name, None)
        self.patch = cache(self._patch)
        self._base_truths = cache(self._read_base_truths)
        self._items: dict[str, _Items] = {}

    def as_of(self, seq: int | None = None) -> "AsOf":
        """When entry `seq` was the last, or with None as things stand."""
        return AsOf(self, seq)

    def entries(
        self,
        node: str | None,
        key: str | None,
        *kinds: str,
        after: int = 0,
        until: int = END,
        newest_first: bool = False,
        **options: Any,
    ) -> Iterator[Filed]:
        """As `Reader.entries`, under each name that the node has had. A `limit` holds for each name."""
        spans = [(None, 0, END)] if node is None else self._spans(node)
        for name, start, end in spans[:: -1 if newest_first else 1]:
            options |= {"after": max(after, start), "until": min(until, end)}
            yield from self.ledger.entries(*kinds, node=name, key=key, newest_first=newest_first, **options)

    def receipts(
        self, node: str | None = None, key: str | None = None, *, after: int = 0, limit: int = -1, last: bool = False
    ) -> list[tuple[Receipt, str]]:
        """The first or `last` receipts after entry `after`, oldest first. A node includes its instances."""
        most, key = limit if 0 <= limit < END else None, None if node is None else key
        read = self.entries(node, key, "receipt", after=after, newest_first=last, limit=most or -1)
        found = [filed[:2] for filed in islice(read, most)]
        return found[::-1] if last else found

    def backwards(self, node: str, key: str | None, after: int = 0, until: int = END) -> Iterator[tuple[Receipt, str]]:
        """Receipts from entry `until` down, read only as they are taken."""
        return (filed[:2] for filed in self.entries(node, key, "receipt", after=after, until=until, newest_first=True))

    def deliveries(self, node: str, after: int = 0, until: int = END) -> Iterator[tuple[int, str, Delivery]]:
        """Those that are still stored."""
        horizon = self.horizon
        waiting = base.inbox.get(self._name_at(node, horizon), ()) if after < horizon and (base := self._base) else ()
        yield from (arrival for arrival in waiting if after < arrival[0] <= until)
        stored = self.entries(node, "", "evidence", after=max(after, horizon), until=until, data=True)
        yield from ((entry.seq, entry_hash, decode_delivery(data or b"")) for entry, entry_hash, data in stored)

    def evidence(self, node: str, until: int) -> Iterator[Delivery]:
        """What a gateway's truth is folded from. For what was pruned, its truth as of then stands in."""
        if self._base:
            yield from evidence_in(self._base_units(node, ""), self._base.plan)
        yield from (delivery for *_, delivery in self.deliveries(node, until=until))

    def truth_of(self, unit: Unit, seq: int) -> Truth | None:
        """The truth that receipt `seq` committed, unless the unit's history does not reach it."""
        if (patch := self._patch(seq)) is None:
            return None
        return self._truths_at(seq, *unit).get(unit) if patch.put else Truth(patch.fields)

    def item_receipts(self, node: str, facet: str, key: str, until: int = END) -> Iterator[int]:
        """Those that put or dropped one item of a node that is not keyed, from entry `until` down to the last prune."""
        if node not in self._items:
            receipts = self.entries(node, "", "receipt", after=self.horizon, newest_first=True, data=True)
            self._items[node] = _Items((r.seq, data) for r, _, data in receipts if data and r.status == "rendered")
        return self._items[node].receipts(facet, key, until)

    def name_now(self, name: str, seq: int) -> str:
        """The name of the node that had `name` at an entry."""
        for entry in self._renames:
            if entry.seq > seq:
                name = entry.renamed.get(name, f"{name}@{entry.seq}" if name in entry.renamed.values() else name)
        return name

    @cached_property
    def horizon(self) -> int:
        """The last entry whose data was pruned, or 0."""
        pruned = next(self.ledger.entries("prune", node="", key="", newest_first=True), None)
        return int(pruned.entry.until) if pruned else 0

    def _name_at(self, node: str, seq: int) -> str:
        """The name that the node had at an entry, or an empty one if it was not there."""
        return next((name for name, start, end in self._spans(node) if start <= seq < end), "")

    def _spans(self, node: str) -> list[tuple[str, int, int]]:
        """Each name with the entries between which it was this node's, oldest first."""
        spans, end = [], END
        for entry in reversed(self._renames):
            earlier = next((old for old, new in entry.renamed.items() if new == node), None)
            if lost := next((new for new in entry.renamed.values() if node == f"{new}@{entry.seq}"), None):
                node, end = lost, entry.seq
            elif earlier is not None or node in entry.renamed:
                spans.append((node, entry.seq, end))
                if earlier is None:  # before this, the name was another node's
                    return spans[::-1]
                node, end = earlier, entry.seq
        return [*spans, (node, 0, end)][::-1]

    @cached_property
    def _renames(self) -> list[Compiled]:
        query = """SELECT body FROM entries WHERE node = '' AND key = '' AND kind = 'plan'
            AND instr(body, '"renamed"') ORDER BY seq"""
        return [decode_entry(body) for (body,) in self.ledger._rows(query)]

    def _patch(self, seq: int) -> Patch | None:
        data = self.ledger.record(seq).data
        return None if data is None else decode_patch(data)

    def _truths_at(self, until: int, node: str, key: str | None) -> dict[Unit, Truth]:
        self._require_kept(until)
        truths = self._read_base_truths(node, key)
        for receipt, _, data in self.entries(node, key, "receipt", after=self.horizon, until=until, data=True):
            if receipt.status == "rendered" and data and not receipt.retired:
                truths.setdefault(Unit(node, receipt.key), Truth()).apply(decode_patch(data))
            elif receipt.retired or receipt.status == "rendered":  # gone, or not stored
                truths.pop(Unit(node, receipt.key), None)
        return truths

    def _require_kept(self, seq: int) -> None:
        if seq < (horizon := self.horizon):
            raise NotFoundError(f"The truths before entry {horizon} were pruned. Look in an export from before then.")

    @cached_property
    def _base(self) -> Base | None:
        """For all but its units."""
        return pruned.base() if (pruned := self.ledger.pruned()) else None

    def _base_units(self, node: str, key: str | None) -> Iterator[Standing]:
        name = self._name_at(node, self.horizon)
        having = [f'"node":{text(name)}', *([] if key is None else [f'"key":{text(key)}'])]
        units = pruned.base().units if self.horizon and (pruned := self.ledger.pruned(having)) else ()
        return (unit for unit in units if unit.node == name and key in (None, unit.key))

    def _read_base_truths(self, node: str, key: str | None = None) -> dict[Unit, Truth]:
        """As the last prune left them."""
        truths: dict[Unit, Truth] = {}
        for unit in self._base_units(node, key):
            if unit.truth:
                truths.setdefault(Unit(node, unit.key), Truth()).apply(unit.truth)
        return truths


class AsOf:
    """The ledger when entry `at` was its last. `head` is its last now, and there the tables are read."""

    def __init__(self, history: History, seq: int | None) -> None:
        self.history, self.ledger = history, history.ledger
        self.head: int = self.ledger._one("SELECT seq FROM entries WHERE kind != 'file' ORDER BY seq DESC LIMIT 1") or 0
        self.at = self.head if seq is None else min(seq, self.head)
        self.is_now = self.at == self.head

    @property
    def horizon(self) -> int:
        """The first entry as of which truths can be read."""
        return self.history.horizon or min(1, self.head)

    @cached_property
    def compiled_at(self) -> int:
        compiles = self.ledger.entries("plan", node="", key="", until=self.at, newest_first=True)
        return next((entry.seq for entry, *_ in compiles), 0)

    @cached_property
    def plan(self) -> Plan:
        compiled = self.ledger.compiled(self.at)
        nodes = compiled[1].nodes if compiled else ()
        names = {node.name: self.history.name_now(node.name, self.at) for node in nodes}
        return Plan(tuple(_renamed(node, names) for node in nodes))

    def node(self, name: str) -> Node:
        if not self.is_now and all(name not in (node.name, node.id) for node in self.plan.nodes):
            raise NotFoundError(f"The plan had no node `{name}` at entry {self.at}.")
        return self.plan.node(name)

    @cached_property
    def wave(self) -> int:
        """The entry that set off what was happening."""
        return next(self.waves(), 0)

    def waves(self) -> Iterator[int]:
        """Newest first. Where a ledger keeps no evidence, a receipt woken from outside stands for it."""
        kinds = "kind IN ('evidence', 'tick', 'plan', 'verdict', 'correction')"
        if not self.ledger._one("SELECT 1 FROM heads WHERE kind = 'evidence'"):
            kinds += " OR json_extract(CAST(body AS TEXT), '$.wake.source') = 'external'"
        query = f"SELECT seq FROM entries WHERE seq <= ? AND ({kinds}) ORDER BY seq DESC"
        return (seq for (seq,) in self.ledger._rows(query, [self.at]))

    def last(self, node: str | None, key: str | None, limit: int, *kinds: str, **options: Any) -> list[Any]:
        """The last entries, newest first."""
        key = None if node is None else key
        read = self.history.entries(node, key, *kinds, until=self.at, newest_first=True, limit=limit, **options)
        return [entry for entry, *_ in islice(read, None if limit < 0 else limit)]

    def receipt(self, node: str, key: str | None) -> Receipt | None:
        return next(iter(self.last(node, key, 1, "receipt")), None)

    def versions(self, node: str, key: str | None, limit: int) -> list[Receipt]:
        """The last receipts that set or retired a truth, newest first."""
        return self.last(node, key, limit, "receipt", statuses=("rendered", "retired"))

    def units(
        self, node: str, *statuses: str, after: int = 0, newest_first: bool = False, limit: int = -1
    ) -> Iterator[tuple[str, int, str]]:
        """Each unit's key, with the number and status of its last receipt, in the order of keys by default."""
        where = f"status IN ({marks(statuses)})" if statuses else "true"
        rest = f"WHERE {where} {'AND seq > ?' * (after > 0)} ORDER BY {'seq DESC' if newest_first else 'key'} LIMIT ?"
        return self._from_units(node, "key, seq, status", rest, [*statuses, *[after] * (after > 0), limit])

    def tally(self, node: str) -> list[tuple[str, int, int, int]]:
        """For each status: how many units ended in it, the last receipt among them, and how many the wave woke."""
        return list(self._from_units(node, "status, count(*), max(seq), sum(seq >= ?)", "GROUP BY 1", [self.wave]))

    def behind(self) -> Iterator[tuple[Unit, str]]:
        """Each unit whose last receipt is failed or suspended."""
        if self.is_now:
            return self.ledger.behind()
        return ((Unit(n.name, key), status) for n in self.plan.nodes for key, _, status in self.units(n.name, *BEHIND))

    def truths(self, node: str, key: str | None = None) -> dict[Unit, Truth]:
        return self.ledger.truths(node, key) if self.is_now else self.history._truths_at(self.at, node, key)

    def outline(self, unit: Unit) -> Truth | None:
        """A truth whose collections are left empty. Every patch holds that much whole."""
        if self.is_now:
            stored = self.ledger._one("SELECT value FROM truths WHERE node = ? AND key = ? AND facet = ''", *unit)
            return Truth.of(decode_patch(stored)) if stored else None
        version = next(iter(self.versions(*unit, 1)), None)
        if version is None or version.retired:
            return None
        if patch := self.history.patch(version.seq):
            return Truth(patch.fields, {facet: {} for facet in patch.put})
        self.history._require_kept(self.at)
        base = self.history._base_truths(*unit).get(unit)
        return base and Truth(base.fields, {facet: {} for facet in base.collections})

    def item(self, node: str, facet: str, key: str, absent: Json = None) -> Json:
        """One item of a node that is not keyed, with no truth restored whole."""
        if self.is_now:
            query = "SELECT value FROM truths WHERE node = ? AND key = '' AND facet = ? AND item = ?"
            return absent if (stored := self.ledger._one(query, node, facet, key)) is None else decode(stored)
        history = self.history
        history._require_kept(self.at)
        for patch in filter(None, map(history.patch, history.item_receipts(node, facet, key, self.at))):
            return patch.put.get(facet, {}).get(key, absent)
        base = history._base_truths(node, "").get(Unit(node))
        return base.collections.get(facet, {}).get(key, absent) if base else absent

    def items(self, unit: Unit, facet: str) -> Iterable[tuple[str, str]]:
        """A collection's keys in order, each with its item as JSON."""
        if not self.is_now:
            held = self.truths(*unit).get(unit, Truth()).collections.get(facet, {})
            return sorted((key, text(item)) for key, item in held.items())
        query = "SELECT item, CAST(value AS TEXT) FROM truths WHERE node = ? AND key = ? AND facet = ? ORDER BY item"
        return self.ledger._rows(query, [*unit, facet])

    def texts(self, node: str) -> Iterable[tuple[str, str]]:
        """Each instance's key with its truth as JSON, in one or more pieces, to search in."""
        if not self.is_now:
            return ((unit.key, text(truth.value())) for unit, truth in self.truths(node).items())
        query = """SELECT key, CASE facet WHEN '' THEN coalesce(json_extract(CAST(value AS TEXT), '$.fields'), '')
            ELSE item || CAST(value AS TEXT) END FROM truths WHERE node = ?"""
        return self.ledger._rows(query, [node])

    def _from_units(self, node: str, select: str, rest: str, parameters: Sequence[object]) -> Iterator[Any]:
        """The tables say where things stand now, so only the units that have moved since are looked up."""
        spans = self.history._spans(node)
        named = " OR ".join(["node = ? AND seq > ? AND seq <= ?"] * len(spans))
        own = f"entries WHERE ({named}) AND kind = 'receipt'"
        bounds = [part for name, start, end in spans for part in (name, start, min(end, self.at))]
        if spans[-1][2] == END:
            latest = f"""SELECT key, seq AS now, status AS ended, CASE WHEN seq <= ? THEN seq ELSE (
                SELECT max(seq) FROM {own} AND key = heads.key
            ) END AS seq FROM heads WHERE kind = 'receipt' AND node = ?"""
            bounds = [self.at, *bounds, node]
        else:  # its rows in the tables went with its name
            latest = f"SELECT key, 0 AS now, '' AS ended, max(seq) AS seq FROM {own} GROUP BY key"
        query = f"""WITH latest AS ({latest})
            SELECT {select} FROM (SELECT key, seq, CASE WHEN seq = now THEN ended ELSE (
                SELECT {STATUS} FROM entries WHERE entries.seq = latest.seq
            ) END AS status FROM latest WHERE seq IS NOT NULL) {rest}"""
        return self.ledger._rows(query, [*bounds, *parameters])


def _renamed(node: Node, names: dict[str, str]) -> Node:
    needs = tuple(replace(need, node=names.get(need.node, need.node)) for need in node.needs)
    return replace(node, name=names[node.name], needs=needs)


class _Keys(msgspec.Struct):
    """A patch, with its values left unread."""

    put: dict[str, dict[str, msgspec.Raw]] = {}
    drop: dict[str, list[str]] = {}


_decode_keys = msgspec.json.Decoder(_Keys).decode


class _Items:
    """Which receipts put or dropped each item. An index would tax every commit, and nothing would vouch for it.

    `patches` are one node's, newest first. They are read once for all items, and no further back than needed.
    """

    def __init__(self, patches: Iterator[tuple[int, bytes]]) -> None:
        self._unread = patches
        self._seqs: dict[tuple[str, str], list[int]] = defaultdict(list)

    def receipts(self, facet: str, key: str, until: int) -> Iterator[int]:
        """From entry `until` down."""
        seqs = self._seqs[facet, key]
        for place in count(bisect_left(seqs, -until, key=neg)):
            while place == len(seqs):
                if (patch := next(self._unread, None)) is None:
                    return
                for item in items_of(_decode_keys(patch[1])):
                    self._seqs[item].append(patch[0])
            if seqs[place] <= until:
                yield seqs[place]


def items_of(patch: Patch | _Keys) -> Iterator[tuple[str, str]]:
    return ((facet, item) for changed in (patch.put, patch.drop) for facet in changed for item in changed[facet])
