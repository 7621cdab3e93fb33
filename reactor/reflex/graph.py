"""The entities and edges in the committed truths. They are read from views, so only what is material is here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from reactor.core.jsonvalue import Json, Object, as_key, text
from reactor.core.plan import ATOMIC, Node, Path
from reactor.core.records import Receipt, Unit
from reactor.dataflow.views import View
from reactor.dataflow.working_state import StateMap, WorkingState
from reactor.reflex.program import EntitySource, Link, TooMuchWork, differs, is_number, passes_all

_NONE: Object = {}
_Edges: TypeAlias = dict[str, dict[str, Object]]  # type → target → properties
# A walk as a linked list, newest hop first, so that long ones share their beginnings.
Trail: TypeAlias = "tuple[Hop, Trail] | None"


class Entity(NamedTuple):
    """Two collections may well use one key, so the type is part of the name."""

    type: str
    id: str


class Edge(NamedTuple):
    """It leads to whatever entities have the id `target`, now or later."""

    origin: Entity
    type: str
    target: str


@dataclass(slots=True)
class Changes:
    """What one commit did: the properties before and after, with None where there was or is no such thing."""

    entities: dict[Entity, tuple[Object | None, Object | None]] = field(default_factory=dict)
    edges: dict[Edge, tuple[Object | None, Object | None]] = field(default_factory=dict)


class Graph:
    def __init__(self, sources: Iterable[EntitySource], nodes: dict[str, Node]) -> None:
        self._nodes = nodes
        self.sources: dict[str, list[EntitySource]] = defaultdict(list)
        self.entities: dict[str, dict[str, Object]] = {}
        self.outgoing: dict[Entity, _Edges] = {}
        self.incoming: dict[str, dict[str, dict[Entity, Object]]] = {}
        self._edges_from: Counter[str] = Counter()
        self._fields: dict[str, dict[tuple[str, Path], None]] = defaultdict(dict)
        self._given: dict[tuple[EntitySource, str], set[str]] = defaultdict(set)
        self._parts: dict[Entity, dict[tuple[int, str, str], Object]] = {}
        self._height = {name: height for height, name in enumerate(nodes)}
        for source in dict.fromkeys(sources):
            self.sources[source.node].append(source)
            self.entities.setdefault(source.type, {})
            self._fields[source.type] |= dict.fromkeys(source.edges)

    def props(self, entity: Entity) -> Object | None:
        return self.entities[entity.type].get(entity.id)

    def size(self, types: Iterable[str]) -> int:
        """The entities of these types, and their edges."""
        return sum(len(self.entities[type]) + self._edges_from[type] for type in types)

    def named(self, id: str, types: Iterable[str]) -> list[Entity]:
        return [Entity(type, id) for type in types if id in self.entities[type]]

    def edges_to(self, id: str, types: Container[str]) -> Iterator[Edge]:
        """Those from entities of these types."""
        for type, origins in self.incoming.get(id, _NONE).items():
            yield from (Edge(origin, type, id) for origin in origins if origin.type in types)

    def edges_from(self, entity: Entity) -> Iterator[Edge]:
        for type, targets in self.outgoing.get(entity, _NONE).items():
            yield from (Edge(entity, type, target) for target in targets)

    def update(self, unit: Unit, view: View | None, moved: dict[str, list[str]] | None) -> Changes:
        """Reads again what `moved` in a unit's truth, or with None all of it."""
        changes, touched = Changes(), {}
        for source in self.sources[unit.node]:
            facet, many = self.facet_of(source)
            if moved is not None and facet not in moved:
                continue
            items, given = self._items(unit, view, facet, many), self._given[source, unit.key]
            for id in moved[facet] if many and view and moved else given | set(items):
                entity, place = Entity(source.type, id), (self._height[unit.node], source.facet, unit.key)
                parts = touched[entity] = self._parts.setdefault(entity, {})
                if isinstance(item := items.get(id), dict):
                    parts[place] = item
                    given.add(id)
                else:
                    parts.pop(place, None)
                    given.discard(id)
            if not given:
                del self._given[source, unit.key]
        for entity, parts in touched.items():
            if not parts:
                del self._parts[entity]
            self._set(entity, _merged(parts), changes)
        return changes

    def facet_of(self, source: EntitySource) -> tuple[str, bool]:
        """The facet to read, and whether it is a collection. A node that is one collection stands for it."""
        node = self._nodes[source.node]
        lone = len(node.collections) == 1 and not node.keyed
        facet = source.facet or (next(iter(node.collections)) if lone else ATOMIC)
        return facet, facet in node.collections

    @staticmethod
    def _items(unit: Unit, view: View | None, facet: str, many: bool) -> Mapping[str, Json]:
        if view is None or (many and facet not in view.collections):
            return _NONE
        return view.collections[facet] if many else {unit.key or unit.node: view.value(facet)}

    def _set(self, entity: Entity, new: Object | None, changes: Changes) -> None:
        old = self.props(entity)
        if not differs(old, new):
            return
        changes.entities[entity] = old, new
        if new is None:
            del self.entities[entity.type][entity.id]
        else:
            self.entities[entity.type][entity.id] = new
        before = self.outgoing.pop(entity, _NONE)
        after: _Edges = {}
        for type, path in self._fields[entity.type] if new else ():
            after.setdefault(type, {}).update(_targets(new, path))
        if after:
            self.outgoing[entity] = after
        for type in before.keys() | after.keys():
            was, now = before.get(type, _NONE), after.get(type, _NONE)
            for target in was.keys() | now.keys():
                if differs(was.get(target), now.get(target)):
                    changes.edges[edge := Edge(entity, type, target)] = was.get(target), now.get(target)
                    self._link(edge, now.get(target))

    def _link(self, edge: Edge, props: Object | None) -> None:
        by_type = self.incoming.setdefault(edge.target, {})
        origins = by_type.setdefault(edge.type, {})
        self._edges_from[edge.origin.type] += (props is not None) - (edge.origin in origins)
        if props is not None:
            origins[edge.origin] = props
            return
        del origins[edge.origin]
        if not origins:
            del by_type[edge.type]
        if not by_type:
            del self.incoming[edge.target]


class Hop(NamedTuple):
    """One edge of a walk, with the entities at its left and right in the statement."""

    left: Entity
    right: Entity
    edge: Edge


class Walker:
    """Follows edges for one evaluation, within a limit. It goes in sorted order, so any process spends the same."""

    def __init__(self, graph: Graph, types: list[str], limit: int) -> None:
        self.graph, self.types = graph, types
        self.steps, self._limit = 0, limit
        self._reached: dict[tuple[int, Entity, bool], dict[Entity, Trail]] = {}

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._limit:
            raise TooMuchWork(self._limit)

    def degree(self, link: Link, entity: Entity, rightward: bool) -> int:
        return sum(len(ends) for _, ends, _ in self._ends(link, entity, rightward))

    def hops(self, link: Link, entity: Entity, rightward: bool, to: Entity | None = None) -> list[tuple[Entity, Hop]]:
        """Single edges from `entity`, each with the entity at its other end, by id."""
        found = []
        for type, ends, outgoing in self._ends(link, entity, rightward):
            candidates: Iterable[str | Entity] = ends if to is None else [to.id if outgoing else to]
            for end in candidates:
                if (props := ends.get(end)) is None or (link.tests and not passes_all(link.tests, props)):
                    continue
                if isinstance(end, str):
                    others = self.graph.named(end, self.types) if to is None else [to]
                    found += [(other, Edge(entity, type, end)) for other in others]
                elif end.type in self.types:
                    found.append((end, Edge(end, type, entity.id)))
        self.spend(1 + len(found))
        found.sort(key=lambda pair: (pair[0].id, pair))
        return [(other, Hop(entity, other, edge) if rightward else Hop(other, entity, edge)) for other, edge in found]

    def reach(self, link: Link, start: Entity, rightward: bool) -> dict[Entity, Trail]:
        """The shortest qualifying walk to each entity. Of equals, the one whose ids from the left are least."""
        if (known := self._reached.get((link.order, start, rightward))) is not None:
            return known
        reached = self._reached[link.order, start, rightward] = {}
        layer: dict[Entity, Trail] = {start: None}
        count = 0
        while layer and (count := count + 1) <= (link.most or count):
            following: dict[Entity, Trail] = {}
            # Going right, the layer is in the order of its walks already.
            for entity in layer if rightward else sorted(layer, key=lambda entity: entity[::-1]):
                for other, hop in self.hops(link, entity, rightward):
                    if other not in reached and other not in following:
                        following[other] = hop, layer[entity]
            if count >= link.least:
                reached |= following
            layer = following
        return reached

    def _ends(
        self, link: Link, entity: Entity, rightward: bool
    ) -> Iterator[tuple[str, dict[str | Entity, Object], bool]]:
        for outgoing in (True, False):
            if link.points == "either" or ((link.points == "right") == rightward) == outgoing:
                held: Object = (
                    self.graph.outgoing.get(entity) if outgoing else self.graph.incoming.get(entity.id)
                ) or _NONE
                yield from ((type, held[type], outgoing) for type in link.types or held if type in held)


def unwound(trail: Trail, rightward: bool) -> list[Hop]:
    """A walk's hops from left to right."""
    hops = []
    while trail:
        hop, trail = trail
        hops.append(hop)
    return hops[::-1] if rightward else hops


class Cause(NamedTuple):
    """The receipt or tick for which reflexes are evaluated. Its time is their clock."""

    seq: int
    hash: str
    at: str


class Mark(NamedTuple):
    source: str = ""
    created: str = ""


class Marks:
    """Where each entity and edge came from: the receipt that last changed it, and when it was created."""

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


def _merged(parts: dict[tuple[int, str, str], Object]) -> Object | None:
    """An entity that several nodes describe has the fields of all. Further down the plan wins."""
    if len(parts) < 2:
        return next(iter(parts.values()), None)
    return {name: value for place in sorted(parts) for name, value in parts[place].items()}


def _targets(value: Json, path: Path) -> Iterator[tuple[str, Object]]:
    """Lists are transparent. An object with an `id` gives the edge its properties."""
    if isinstance(value, list):
        for element in value:
            yield from _targets(element, path)
    elif path:
        if isinstance(value, dict):
            yield from _targets(value.get(path[0]), path[1:])
    else:
        id, props = (value.get("id"), value) if isinstance(value, dict) else (value, _NONE)
        if is_number(id) or (id and isinstance(id, str)):
            yield as_key(id), props
