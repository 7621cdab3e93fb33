"""The tables that say where things stand now. They follow from the entries, and `verify` rebuilds them."""

import sqlite3
from collections import defaultdict
from operator import add

from reactor.core.jsonvalue import encode
from reactor.core.records import EXTRACTION, TRIAL, Compiled, Cost, Entry, Patch, Receipt, Remembered, Tried, Unit
from reactor.core.truth import DELETED_FROM

# heads: each unit's last entry of each kind, and as kind `truth` the receipt of its standing truth, with the
# model behind it in place of a status. As kind `learning`, the last receipt of a node that has a tally.
# truths: an outline under an empty facet and item, then a row for each item of a collection, and for each
# deleted item whose version is remembered.
INDEX_TABLES = """
CREATE TABLE heads (
    kind TEXT NOT NULL, node TEXT NOT NULL, key TEXT NOT NULL, seq INTEGER NOT NULL, status TEXT NOT NULL,
    PRIMARY KEY (kind, node, key)
) WITHOUT ROWID;
CREATE TABLE truths (
    node TEXT NOT NULL, key TEXT NOT NULL, facet TEXT NOT NULL, item TEXT NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (node, key, facet, item)
);
CREATE TABLE totals (
    node TEXT NOT NULL, day TEXT NOT NULL, cause TEXT NOT NULL, status TEXT NOT NULL, receipts INTEGER NOT NULL,
    calls INTEGER NOT NULL, fresh INTEGER NOT NULL, reused INTEGER NOT NULL, unmetered INTEGER NOT NULL,
    PRIMARY KEY (node, day, cause, status)
) WITHOUT ROWID;
"""
# What only saves time, and so is no part of the format. `derived` has the world's indexes.
DERIVED_TABLES = """
CREATE TABLE IF NOT EXISTS derived_maps (map INTEGER PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS derived (
    map INTEGER NOT NULL, part TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (map, part, key)
);
"""
BEHIND_INDEX = (
    "CREATE INDEX IF NOT EXISTS behind ON heads (kind, node, key, status) WHERE status IN ('failed', 'suspended');"
)
INDEX_ORDER = {"heads": "kind, node, key", "truths": "node, key, facet, item", "totals": "node, day, cause, status"}

_TOTALS_OF = "SELECT day, cause, status, receipts, calls, fresh, reused, unmetered FROM totals WHERE node = ?"
_ADD_TOTALS = """
INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (node, day, cause, status) DO UPDATE SET
    receipts = receipts + excluded.receipts, calls = calls + excluded.calls, fresh = fresh + excluded.fresh,
    reused = reused + excluded.reused, unmetered = unmetered + excluded.unmetered
"""
_GATHERED = 5000  # rows


class Index:
    """Gathers what a run of entries changes, and writes it in one go."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._heads: dict[tuple[str, str, str], tuple[int, str]] = {}
        self._truths: dict[tuple[str, str, str, str], bytes | None] = {}
        self._totals: dict[tuple[str, str, str, str], list[int]] = defaultdict(lambda: [0] * 5)

    def add(self, entry: Entry, patch: Patch | None) -> None:
        node, key = entry.node, entry.key
        if len(self._heads) > _GATHERED:
            self.write()
        if isinstance(entry, Compiled) and entry.renamed:
            self._rename(entry.renamed)
        if isinstance(entry, Remembered) and entry.cost.calls:
            self._count((EXTRACTION, entry.as_of[:10], "external", "rendered"), 0, entry.cost)
        if isinstance(entry, Tried) and entry.cost.calls:
            self._count((node, entry.as_of[:10], TRIAL, "rendered"), 0, entry.cost)
        if not isinstance(entry, Receipt):
            self._heads[entry.kind, node, key] = entry.seq, ""
            return
        self._heads["receipt", node, key] = entry.seq, "retired" if entry.retired else entry.status
        self._count((node, entry.as_of[:10], entry.wake.source, entry.status), 1, entry.cost)
        if entry.learning:
            self._heads["learning", node, ""] = entry.seq, ""
        if entry.retired:
            self._retire(entry.unit)
        elif entry.status == "rendered":
            self._heads["truth", node, key] = entry.seq, entry.model
            if patch is not None:
                self.store(entry.unit, patch)

    def store(self, unit: Unit, patch: Patch) -> None:
        node, key = unit
        self._truths[node, key, "", ""] = encode(Patch(patch.fields, {facet: {} for facet in patch.put}))
        for facet, items in patch.put.items():
            self._truths.update(((node, key, facet, item), encode(value)) for item, value in items.items())
        for facet, versions in patch.deleted.items():
            self._truths.update(((node, key, DELETED_FROM + facet, k), encode(v)) for k, v in versions.items())
        for facet, gone in patch.drop.items():
            self._truths.update(((node, key, facet, item), None) for item in gone)
        if len(self._truths) > _GATHERED:
            self.write()

    def write(self) -> None:
        if not (self._heads or self._truths):
            return
        run = self._connection.executemany
        run("REPLACE INTO heads VALUES (?, ?, ?, ?, ?)", [(*at, *head) for at, head in self._heads.items()])
        run("REPLACE INTO truths VALUES (?, ?, ?, ?, ?)", [(*at, v) for at, v in self._truths.items() if v])
        run(
            "DELETE FROM truths WHERE node = ? AND key = ? AND facet = ? AND item = ?",
            [at for at, value in self._truths.items() if value is None],
        )
        run(_ADD_TOTALS, [(*at, *totals) for at, totals in self._totals.items()])
        for gathered in (self._heads, self._truths, self._totals):
            gathered.clear()

    def _count(self, at: tuple[str, str, str, str], receipts: int, cost: Cost) -> None:
        amounts = (receipts, cost.calls, cost.fresh, cost.reused, cost.unmetered)
        self._totals[at] = list(map(add, self._totals[at], amounts))

    def _retire(self, unit: Unit) -> None:
        self.write()
        self._connection.execute("DELETE FROM heads WHERE kind = 'truth' AND node = ? AND key = ?", unit)
        self._connection.execute("DELETE FROM truths WHERE node = ? AND key = ?", unit)

    def _rename(self, names: dict[str, str]) -> None:
        self.write()
        run = self._connection.executemany
        for table in ("heads", "truths"):
            # By way of names that no node can have, so that two may swap.
            run(f"UPDATE {table} SET node = '@' || ? WHERE node = ?", [(new, old) for old, new in names.items()])
            run(f"DELETE FROM {table} WHERE node = ?", [(new,) for new in names.values()])
            run(f"UPDATE {table} SET node = ?1 WHERE node = '@' || ?1", [(new,) for new in names.values()])
        moved = [(new, *row) for old, new in names.items() for row in self._connection.execute(_TOTALS_OF, [old])]
        run("DELETE FROM totals WHERE node = ?", [(old,) for old in names])
        run(_ADD_TOTALS, moved)
        for table in ("derived", "derived_maps"):
            self._connection.execute(f"DELETE FROM {table}")
