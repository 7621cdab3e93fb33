"""Reading corrections and their cases from a ledger."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from reactor.core.records import Case, Corrected, Unit
from reactor.ledger.format import decode_case
from reactor.ledger.history import History
from reactor.ledger.reader import Reader


class Filing(NamedTuple):
    """`entry` has the name that its node has now. `data` is None for a withdrawal, and once it is pruned."""

    entry: Corrected
    hash: str
    data: bytes | None

    @property
    def case(self) -> Case:
        return decode_case(self.data or b"")


def of_unit(history: History, unit: Unit) -> Iterator[Filing]:
    """All its corrections and withdrawals, oldest first."""
    for entry, entry_hash, data in history.entries(*unit, "correction", data=True):
        entry.node = unit.node
        yield Filing(entry, entry_hash, data)


def in_force(history: History, node: str | None = None, key: str | None = None) -> Iterator[Filing]:
    """Those that nobody has withdrawn or replaced, standing or lapsed, by node and key."""
    query = "SELECT node, key FROM heads WHERE kind = 'correction'"
    given = {column: value for column, value in (("node", node), ("key", key)) if value is not None}
    query += "".join(f" AND {column} = ?" for column in given) + " ORDER BY node, key"
    for row in history.ledger._rows(query, list(given.values())):
        filed = list(of_unit(history, Unit(*row)))
        ended = {filing.entry.replaces for filing in filed}
        yield from (filing for filing in filed if not filing.entry.withdrawn and filing.hash not in ended)


def by_unit(history: History, node: str | None = None, key: str | None = None) -> Iterator[tuple[Unit, list[Filing]]]:
    return ((unit, list(own)) for unit, own in groupby(in_force(history, node, key), lambda found: found.entry.unit))


def with_hash(history: History, unit: Unit, entry_hash: str) -> Filing | None:
    return next((filing for filing in of_unit(history, unit) if filing.hash == entry_hash), None)


def ever_corrected(ledger: Reader) -> Iterator[tuple[Unit, bool]]:
    """Each such unit, and whether its last receipt names a correction, with none made or withdrawn since."""
    query = """SELECT c.node, c.key, json_extract(CAST(body AS TEXT), '$.inputs."@correction"') IS NOT NULL
            AND c.seq <= json_extract(CAST(body AS TEXT), '$.pinned')
        FROM heads AS c LEFT JOIN heads AS r ON r.kind = 'receipt' AND r.node = c.node AND r.key = c.key
        LEFT JOIN entries ON entries.seq = r.seq WHERE c.kind = 'correction' ORDER BY c.node, c.key"""
    return ((Unit(node, key), bool(stands)) for node, key, stands in ledger._rows(query))
