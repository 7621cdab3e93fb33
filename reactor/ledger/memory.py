"""Reading the reasoning memory's tables. A lookup by id, content, neighbour or subject goes by an index."""

import re
from collections.abc import Container, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from reactor.core.errors import NotFoundError, ReactorError
from reactor.core.jsonvalue import Json, Object, brief, decode
from reactor.ledger.memory_tables import (
    LASTING,
    TIERS,
    Tier,
    Usage,
    decode_usage,
)
from reactor.ledger.reader import Reader, marks

_PREFIX = re.compile(r"[0-9a-f]{6,}")
_COMPARED = 300
_BY_TIER = "tier DESC, frequency DESC, touched DESC, pos"
_ORDERS = {"recency": "touched DESC, pos", "frequency": "frequency DESC, touched DESC, pos"}


class Row(NamedTuple):
    pos: int
    id: str
    type: str
    content: str
    owner: str
    archived: bool

    @property
    def ref(self) -> Object:
        return {"id": self.id, "content": self.content}

    def __str__(self) -> str:
        return f"{self.id[:12]} {brief(self.content, 60)}"


class Edge(NamedTuple):
    """From cause to effect, whichever way it was written."""

    pos: int
    type: str
    source: str
    target: str
    axis: str


class Held(NamedTuple):
    """A state, with the entry that set it and the render that owns it."""

    seq: int
    owner: str
    state: Object


class Store:
    def __init__(self, ledger: Reader) -> None:
        self.ledger = ledger

    def get(self, node: str) -> Row | None:
        return next(self._nodes("id = ?", node), None)

    def ref(self, node: str) -> Object:
        return {"id": node, "content": self.ledger._one("SELECT content FROM memory_nodes WHERE id = ?", node)}

    def record(self, node: str) -> Object:
        record: Object = decode(self.ledger._one("SELECT body FROM memory_nodes WHERE id = ?", node))
        return record

    def usage(self, node: str) -> Usage:
        return decode_usage(self.ledger._one("SELECT usage FROM memory_nodes WHERE id = ?", node))

    def setting(self, name: str) -> Json:
        return decode(self.ledger._one("SELECT value FROM memory_settings WHERE name = ?", name) or b"null")

    def is_empty(self) -> bool:
        return not any(self._nodes("true"))

    def live(self, type: str | None = None) -> Iterator[Row]:
        """The nodes that have content and are not archived, in stored order."""
        return self._nodes("NOT archived AND content != '' AND (?1 IS NULL OR type = ?1) ORDER BY pos", type)

    def ranked(self, strategy: str, dormant_before: str) -> tuple[Iterator[Row], Iterator[Row]]:
        """The lasting nodes, and the others that are not dormant, each in the order of a strategy of recall."""
        order = _ORDERS.get(strategy, _BY_TIER)
        # `+` keeps SQLite on the index that has the order, so that it reads no further than the budget.
        awake = "touched >= ?" if strategy == "recency" else "+touched >= ?"
        return (
            self._nodes(f"NOT archived AND {LASTING} = 1 ORDER BY {order}"),
            self._nodes(f"NOT archived AND {LASTING} = 0 AND {awake} ORDER BY {order}", dormant_before),
        )

    def dormant(self, before: str) -> list[Row]:
        return sorted(self._nodes(f"NOT archived AND {LASTING} = 0 AND touched < ?", before))

    def census(self, resting_before: str, dormant_before: str) -> Iterator[tuple[Tier, int, int]]:
        """How many live nodes there are by tier, and by how many of the two times have passed since their last use."""
        query = """SELECT tier, (touched < ?) + (touched < ?), count(*) FROM memory_nodes
            WHERE NOT archived GROUP BY 1, 2"""
        rows = self.ledger._rows(query, [resting_before, dormant_before])
        return ((TIERS[tier], times, count) for tier, times, count in rows)

    def records(self, archived: bool, also: Container[str]) -> Iterator[tuple[str, Object, Usage]]:
        """The live nodes or the archived ones, and `also` those with these ids, whole and in stored order."""
        rows = self.ledger._rows("SELECT id, archived, body, usage FROM memory_nodes ORDER BY pos")
        return ((n, decode(body), decode_usage(use)) for n, away, body, use in rows if away == archived or n in also)

    def leaving(self, node: str, *types: str) -> list[Edge]:
        """Of these types, or with none of any."""
        return self._edges("source = ?" + f" AND type IN ({marks(types)})" * bool(types), node, *types)

    def entering(self, node: str, *types: str) -> list[Edge]:
        return self._edges("target = ?" + f" AND type IN ({marks(types)})" * bool(types), node, *types)

    def tensions(self, axis: str | None = None) -> list[Edge]:
        return self._edges("type = 'tension' AND axis = ?", axis) if axis else self._edges("type = 'tension'")

    def has_edge(self, edge: str, type: str, source: str, target: str, axis: str) -> bool:
        """One with this id, or one that says the same."""
        query = "SELECT 1 FROM memory_edges WHERE id = ? OR (type = ? AND source = ? AND target = ? AND axis = ?)"
        return bool(self.ledger._one(query, edge, type, source, target, axis))

    def relationships(self, archived: bool) -> list[Object]:
        """Whole, in stored order. One is archived while either of its ends is."""
        rows = self.ledger._rows("SELECT body FROM memory_edges WHERE hidden = ? ORDER BY pos", [archived])
        return [decode(body) for (body,) in rows]

    def relationships_from(self, node: str, targets: Container[str]) -> list[Object]:
        rows = self.ledger._rows("SELECT target, body FROM memory_edges WHERE source = ? ORDER BY pos", [node])
        return [decode(body) for target, body in rows if target in targets]

    def states(self, node: str | None = None) -> list[Held]:
        return self._states("true") if node is None else self._states("node = ?", node)

    def blocked(self, owner: str | None = None) -> list[Held]:
        if owner is None:
            return self._states("type = 'blocked'")
        return self._states("type = 'blocked' AND owner = ?", owner)

    def decisions(self, node: str) -> list[Held]:
        """On the node, or on a live one with its content and owner."""
        twins = """SELECT twin.id FROM memory_nodes AS own JOIN memory_nodes AS twin USING (content, owner)
            WHERE own.id = ? AND NOT twin.archived"""
        return self._states(f"type = 'decided' AND node IN ({twins})", node)

    def subjects(self) -> Iterator[tuple[str, str]]:
        """Each subject with each node that is about it."""
        return self.ledger._rows("SELECT subject, node FROM memory_subjects")

    def is_about(self, node: str, subject: str) -> bool:
        return bool(self.ledger._one("SELECT 1 FROM memory_subjects WHERE subject = ? AND node = ?", subject, node))

    def about_any_instance(self, subject: str) -> set[str]:
        """The ids of the nodes that are about a subject, or about `subject[key]` for any key."""
        query = "SELECT node FROM memory_subjects WHERE subject = ?1 OR (subject > ?1 || '[' AND subject < ?1 || '\\')"
        return {node for (node,) in self.ledger._rows(query, [subject])}

    def naming(self, subject: str) -> Iterator[Row]:
        """The nodes whose content is the subject, and which no render owns."""
        return self._nodes("content = ? AND owner = ''", subject)

    def about(self, subject: str) -> list[Row]:
        return sorted(self._nodes("id IN (SELECT node FROM memory_subjects WHERE subject = ?)", subject))

    def matching(self, reference: str) -> list[Row]:
        """The nodes with this id, this content, or an id that starts so."""
        found = list(self._nodes("id = ?", reference)) or sorted(self._nodes("content = ?", reference))
        if not found and _PREFIX.fullmatch(start := reference.lower()):
            found = sorted(self._nodes("id >= ? AND id < ?", start, start + "g"))
        return found

    def find(self, reference: str, *, archived: bool = False, hint: str = "") -> Row:
        """The one live node that `reference` means, or with `archived` the one in the archive. `hint` is a type."""
        found = self.matching(reference)
        if not found:
            raise NotFoundError(
                f"There is no reasoning node {brief(reference)}. {self._nearest(reference, archived, hint)}"
            )
        wanted = [row for row in found if row.archived == archived]
        if not wanted:
            remedy = f"is in the archive. `reactor memory restore {found[0].id[:12]}` brings it back"
            raise NotFoundError(f"{found[0]} {'is not in the archive' if archived else remedy}.")
        if len(wanted) > 1:
            listed = "; ".join(f"{row} ({row.type})" for row in wanted[:5])
            raise ReactorError(f"{len(wanted):,} nodes match {brief(reference)}. Give the id of one: {listed}.")
        return wanted[0]

    def _nearest(self, reference: str, archived: bool, hint: str) -> str:
        rows = list(self._nodes("archived = ?1 AND ?2 IN ('', type)", archived, hint))
        wanted = reference.casefold()[:200]
        if not rows:
            return f"The {'archive' if archived else 'memory'} has no {hint or 'node'}s."
        words = wanted.split()
        rows.sort(key=lambda row: -sum(word in row.content.casefold() for word in words))
        near = [row for row in rows[:3] if words and all(word in row.content.casefold() for word in words)]
        spelt = {row.content.casefold()[:200]: row for row in rows[:_COMPARED]}
        if re.fullmatch(r"[0-9a-z]{6,}", wanted) and re.search(r"\d", wanted):
            rows.sort(key=lambda row: -sum(a == b for a, b in zip(row.id, wanted, strict=False)))
            spelt = {row.id[: len(wanted)]: row for row in rows[:3]}
        near = near or [spelt[name] for name in get_close_matches(wanted, spelt, 3, 0.6)] or rows[:3]
        return f"Nearest: {'; '.join(map(str, near))}."

    def _nodes(self, where: str, *parameters: object) -> Iterator[Row]:
        query = f"SELECT pos, id, type, content, owner, archived FROM memory_nodes WHERE {where}"
        return map(Row._make, self.ledger._rows(query, parameters))

    def _edges(self, where: str, *parameters: object) -> list[Edge]:
        """In stored order. Sorting here keeps SQLite from scanning the table to save itself a sort."""
        query = f"SELECT pos, type, source, target, axis FROM memory_edges WHERE NOT hidden AND {where}"
        return sorted(map(Edge._make, self.ledger._rows(query, parameters)))

    def _states(self, where: str, *parameters: object) -> list[Held]:
        query = f"SELECT pos, seq, owner, body FROM memory_states WHERE {where}"
        return [Held(seq, owner, decode(body)) for _, seq, owner, body in sorted(self.ledger._rows(query, parameters))]
