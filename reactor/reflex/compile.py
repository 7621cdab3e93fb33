"""Reflexes as nodes: each subscribes to the truths that hold its entities, and keeps its matches for others."""

from collections.abc import Iterable, Iterator, Mapping

import networkx as nx
from msgspec.structs import replace

from reactor.compiler.draft import Draft, Link, Part
from reactor.compiler.feature import Compile, Feature
from reactor.compiler.graph import graph_of
from reactor.compiler.maintains import trigger_forms
from reactor.compiler.reads import is_set_aside
from reactor.contract.forms import as_path
from reactor.contract.markdown import Block
from reactor.contract.parse import INTRO, Contract
from reactor.core.errors import Rejected, suggest
from reactor.core.plan import ATOMIC, Body, Need, Node, Path, Rule
from reactor.reflex import program
from reactor.reflex.catalogue import Catalogue, Declared, located
from reactor.reflex.program import (
    MATCHES,
    TIMED,
    Absence,
    Either,
    EntitySource,
    On,
    Total,
    Vertex,
    every_goal,
)
from reactor.reflex.syntax import Fault, Place


class ReflexNodes(Feature):
    def __init__(self, compile: Compile, catalogue: Catalogue) -> None:
        super().__init__(compile)
        self.catalogue, self._diagnostics = catalogue, compile.diagnostics
        self._own: list[Contract] = []
        self._sources: dict[EntitySource, tuple[Draft, int]] = {}

    def contracts(self) -> list[Contract]:
        """A blank contract for each reflex, so that it can be found and ordered like any node."""
        self._diagnostics += self.catalogue.diagnostics
        taken = {contract.name: contract for contract in self.compile.contracts if contract.is_node}
        for name, declared in self.catalogue.reflexes.items():
            if first := taken.get(name):
                message = f"the name `{name}` is already used in {first.file}:{first.line}. Change one."
                self._diagnostics.append(located(Fault("duplicate", declared.place, message), "error", name))
            else:
                self._own.append(Contract(declared.place.file, declared.place.line, name))
        return self._own

    def before_wiring(self, drafts: list[Draft]) -> None:
        self._sources = {source: (draft, line) for draft in drafts for source, line in _entity_sources(draft)}
        for draft, declared in self._reflexes(drafts):
            _shape(draft, declared)
            self._read(draft, declared, set(self._named_types(declared)))

    def after_wiring(self, drafts: list[Draft]) -> None:
        graph = graph_of(drafts)
        for draft, declared in self._reflexes(drafts):
            types = self._without_loops(declared, graph)
            # What the statement does not name cannot make a loop: it is only left out of the reflex's sight.
            below = nx.descendants(graph, draft.name)
            types |= _unnamed_types(declared, self._sources) - {s.type for s in self._sources if s.node in below}
            self._read(draft, declared, types)
            graph.add_edges_from((link.need.node, draft.name) for link in draft.links)

    async def finish(self, drafts: Mapping[str, Draft], nodes: Mapping[str, Node]) -> None:
        for source, (draft, line) in self._sources.items():
            for type, path in source.edges:
                if not _is_material(nodes[source.node], source, path):
                    message = f"`{'.'.join(path)}` is not material, so there will be no `{type}` edges. Make it so."
                    draft.warn("immaterial", line, message)
        for contract in self._own:
            declared = self.catalogue.reflexes[contract.name]
            warnings = self._idle_parts(declared, nodes)
            self._diagnostics += [located(warning, "warning", declared.name) for warning in warnings]

    def _reflexes(self, drafts: list[Draft]) -> list[tuple[Draft, Declared]]:
        return [(d, self.catalogue.reflexes[d.name]) for d in drafts if any(d.contract is c for c in self._own)]

    def _read(self, draft: Draft, declared: Declared, types: set[str]) -> None:
        sources = tuple(source for source in self._sources if source.type in types)
        draft.python = Body("reflex", program=replace(declared.reflex, sources=sources).program())
        needs = (Need(f"{s.node}.{s.facet}" if s.facet else s.node, s.node, s.facet or ATOMIC) for s in sources)
        draft.links = [Link(need, Block("bullet", declared.place.line, "", "")) for need in dict.fromkeys(needs)]

    def _named_types(self, declared: Declared) -> dict[str, Place]:
        """The types that the reflex cannot do without, each with a place that asks for it."""
        on, named = declared.reflex.on, dict[str, Place]()
        for goal in every_goal(declared.reflex.trigger.goals):
            if isinstance(goal, Vertex) and (goal.type or not goal.slot.startswith("#")):
                types = [goal.type] if goal.type else [source.type for source in self._sources]
                named = dict.fromkeys(types, declared.lowered.places[goal.order]) | named
            elif isinstance(goal, program.Link):
                types = [origins[0] for edge in goal.types if len(origins := self._origins(edge)) == 1]
                named = dict.fromkeys(types, declared.lowered.places[goal.order]) | named
        waking = [] if not on.type else [on.type] if on.kind == "node" else self._origins(on.type)
        return dict.fromkeys(waking, declared.on_place) | named

    def _origins(self, edge: str) -> list[str]:
        return sorted({source.type for source in self._sources if edge in dict(source.edges)})

    def _without_loops(self, declared: Declared, graph: "nx.DiGraph[str]") -> set[str]:
        named, name = self._named_types(declared), declared.name
        for source in self._sources:
            if source.type in named and nx.has_path(graph, name, source.node):
                route = " → ".join([*nx.shortest_path(graph, name, source.node), name])
                remedy = f"The reflex reads `{source.type}`, which `{source.node}` keeps: take away that or its need."
                fault = Fault("cycle", named.pop(source.type), f"these nodes feed each other: {route}. {remedy}")
                self._diagnostics.append(located(fault, "error", name))
                graph.remove_edge(source.node, name)
        return set(named)

    def _idle_parts(self, declared: Declared, nodes: Mapping[str, Node]) -> Iterator[Fault]:
        """Types, edges and properties that no truth can supply."""
        trigger, on, places = declared.reflex.trigger, declared.reflex.on, declared.lowered.places
        known = {"node": {s.type for s in self._sources}, "edge": {t for s in self._sources for t, _ in s.edges}}
        wanted = [(on.kind, on.type, declared.on_place)]
        for goal in every_goal(trigger.goals):
            if isinstance(goal, program.Link):
                wanted += [("edge", type, places[goal.order]) for type in goal.types]
            elif isinstance(goal, Vertex):
                wanted.append(("node", goal.type, places[goal.order]))
                sources = [source for source in self._sources if source.type == goal.type]
                filters = [test for name, test in trigger.filters if name == goal.slot]
                for path in dict.fromkeys(t.path for t in (*goal.tests, *(w.after for w in goal.watches), *filters)):
                    if sources and not any(_is_material(nodes[s.node], s, path) for s in sources):
                        message = f"`{'.'.join(path)}` is not material in `{sources[0].node}`, so no reflex sees it."
                        yield Fault("immaterial", places[goal.order], message)
        for (kind, type), place in {(kind, type): place for kind, type, place in reversed(wanted)}.items():
            if type and type not in known[kind]:
                form = f"entity: `{type}`" if kind == "node" else f"edge `{type}`: `field`"
                yield Fault("unknown_type", place, f"no contract says ``{form} ``. {suggest(type, known[kind])}")


def _shape(draft: Draft, declared: Declared) -> None:
    line = declared.place.line
    matches = Part(MATCHES, line, schema={"type": "object"}, key=("id",), rules=[(Rule("exact", (MATCHES,), ()), line)])
    draft.parts, draft.cadences = {"": Part("", line), MATCHES: matches}, list(declared.cadences)
    draft.contract.sections[INTRO] = [Block("paragraph", line, declared.description, declared.description)]


def _unnamed_types(declared: Declared, sources: Iterable[EntitySource]) -> set[str]:
    """The types that could still be part of a match, or bring on an evaluation that makes a difference."""
    trigger, on = declared.reflex.trigger, declared.reflex.on
    goals = list(every_goal(trigger.goals))
    loose = any(isinstance(g, Vertex) and not g.type for g in goals)
    loose = loose or any(isinstance(g, program.Link) and g.most != 1 for g in goals)
    # Any commit shows that time has passed, and takes a transition off offer.
    enclosed = every_goal(tuple(g for g in goals if isinstance(g, Absence | Either | Total)))
    timed = any(t.operator in TIMED for _, t in trigger.filters) or any(
        isinstance(g, Vertex) and g.watches for g in enclosed
    )
    if loose or (timed and on.kind != "cron" and not on.type):
        return {source.type for source in sources}
    # An edge updates the entity that it leads to.
    by_edge = on.kind == "node" and on.qualifier in ("", "updated") and on != On()
    return {source.type for source in sources if source.edges and by_edge}


def _is_material(node: Node, source: EntitySource, path: Path) -> bool:
    facet = source.facet or next(iter(() if node.keyed else node.collections), "")
    return not is_set_aside(node, (facet, *path) if facet else path)


def _entity_sources(draft: Draft) -> Iterator[tuple[EntitySource, int]]:
    """The `entity` and `edge` forms, each with its line. They go into reflexes, and leave their own node as it is.

    An edge belongs to the entities of its own facet, or else to those above the facets.
    """
    forms = list(trigger_forms(draft))
    entities = [(facet, names[0], line) for facet, names, line in forms if not names[1:]]
    edges: dict[str, list[tuple[str, Path]]] = {facet: [] for facet, *_ in entities}
    for facet, (type, *field), line in forms:
        try:
            if field and facet in edges:
                edges[facet].append((type, as_path(field[0])))
            elif field and "" in edges:
                edges[""].append((type, (facet,) * (facet not in draft.collections) + as_path(field[0])))
            elif field:
                draft.warn("no_entity", line, "an edge starts at an entity. Add ``entity: `type` `` beside it.")
        except Rejected as error:
            draft.error("bad_form", line, str(error))
    for facet, type, line in entities:
        listed = facet and facet not in draft.collections and (draft.parts[facet].schema or {}).get("type") == "array"
        if listed or (not facet and draft.collections[1:]):
            draft.error("bad_form", line, "`entity` belongs under the `####` heading of a facet that is `keyed by`.")
        yield EntitySource(type, draft.name, facet, tuple(edges[facet])), line
