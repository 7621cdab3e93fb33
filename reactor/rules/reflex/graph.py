"""The entities and edges in the committed truths. They are read from views, so only what is material is here."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from reactor.core.jsonvalue import Json, Object, as_key
from reactor.core.plan import ATOMIC, Node, Path
from reactor.core.records import Unit
from reactor.rules.reflex.program import Source
from reactor.rules.reflex.values import differs, is_number
from reactor.rules.view import View

_NONE: Object = {}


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


_Edges: TypeAlias = dict[str, dict[str, Object]]  # type → target → properties


class Graph:
    def __init__(self, sources: Iterable[Source], nodes: dict[str, Node]) -> None:
        self._nodes = nodes
        self.sources: dict[str, list[Source]] = defaultdict(list)
        self.entities: dict[str, dict[str, Object]] = {}
        self.outgoing: dict[Entity, _Edges] = {}
        self.incoming: dict[str, dict[str, dict[Entity, Object]]] = {}
        self._edges_from: Counter[str] = Counter()
        self._fields: dict[str, dict[tuple[str, Path], None]] = defaultdict(dict)
        self._given: dict[tuple[Source, str], set[str]] = defaultdict(set)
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
            for id in moved[facet] if many and view and moved else given | items.keys():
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

    def facet_of(self, source: Source) -> tuple[str, bool]:
        """The facet to read, and whether it is a collection. A node that is one collection stands for it."""
        node = self._nodes[source.node]
        lone = len(node.collections) == 1 and not node.keyed
        facet = source.facet or (next(iter(node.collections)) if lone else ATOMIC)
        return facet, facet in node.collections

    @staticmethod
    def _items(unit: Unit, view: View | None, facet: str, many: bool) -> Object:
        if view is None or (many and facet not in view.collections):
            return _NONE
        return view.collections[facet].values if many else {unit.key or unit.node: view.value(facet)}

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
