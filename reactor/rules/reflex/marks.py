"""Where each entity and edge came from: the receipt that last changed it, and when it was created."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from reactor.core.jsonvalue import text
from reactor.core.records import Receipt
from reactor.rules.reflex.graph import Changes, Edge, Entity, Graph
from reactor.rules.working_state import StateMap, WorkingState


class Cause(NamedTuple):
    """The receipt or tick for which reflexes are evaluated. Its time is their clock."""

    seq: int
    hash: str
    at: str


class Mark(NamedTuple):
    source: str = ""
    created: str = ""


class Marks:
    def __init__(
        self, graph: Graph, working_state: WorkingState, past: Callable[[str, int], Iterable[tuple[Receipt, str]]]
    ) -> None:
        self._graph, self._past = graph, past
        self._maps = {
            type: (working_state.of(f"@{type}", "entities"), working_state.of(f"@{type}", "edges"))
            for type in graph.entities
        }
        self.owners = [f"@{type}" for type in graph.entities]

    def of(self, thing: Entity | Edge) -> Mark:
        stored, key = self._place(thing)
        return Mark(*stored.items.get(key, ()))

    def follow(self, changes: Changes, cause: Cause) -> None:
        for thing, (old, new) in (changes.entities | changes.edges).items():
            stored, key = self._place(thing)
            if new is None:
                stored.drop(key)
            elif old is None or key in stored.items:
                stored.put(key, [cause.hash, cause.at if old is None else stored.items[key][1]])

    def catch_up(self, type: str, cause: Cause) -> None:
        """Marks what came while no reflex was reading. Receipts name only items, so an edge is as old as its item."""
        entities = {id: id for id in self._graph.entities[type]}
        edges = {self._place(edge)[1]: id for id in entities for edge in self._graph.edges_from(Entity(type, id))}
        recalled: dict[str, Mark] | None = None
        for stored, wanted in zip(self._maps[type], (entities, edges), strict=True):
            for key in stored.items.keys() - wanted.keys():
                stored.drop(key)
            for key in wanted.keys() - stored.items.keys():
                recalled = self._recall(type, cause) if recalled is None else recalled
                stored.put(key, list(recalled.get(wanted[key], Mark(cause.hash))))

    def _recall(self, type: str, cause: Cause) -> dict[str, Mark]:
        moves: list[tuple[int, str, str, str]] = []
        for source in (s for sources in self._graph.sources.values() for s in sources if s.type == type):
            facet, many = self._graph.facet_of(source)
            for receipt, receipt_hash in self._past(source.node, cause.seq):
                if facet in receipt.moved:
                    ids = receipt.moved[facet] if many else [receipt.key or source.node]
                    moves += [(receipt.seq, id, receipt_hash, receipt.as_of) for id in ids]
        marks: dict[str, Mark] = {}
        for _, id, receipt_hash, at in sorted(moves):
            marks[id] = Mark(receipt_hash, marks[id].created if id in marks else at)
        return marks

    def _place(self, thing: Entity | Edge) -> tuple[StateMap, str]:
        if isinstance(thing, Entity):
            return self._maps[thing.type][0], thing.id
        return self._maps[thing.origin.type][1], text([thing.origin.id, thing.type, thing.target])
