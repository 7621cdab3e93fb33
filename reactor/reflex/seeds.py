"""From what changed to the bindings that it can have affected.

Each slot has a route to a variable, along edges that a match through that slot must have too. Whatever a commit
does to a match, one of its changes is nearest to the variable, and the route from there is intact. So walking the
routes from every change, in the graph as it is now, finds a part of every binding that came or went.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from reactor.reflex.graph import Edge, Entity, Walker
from reactor.reflex.program import Absence, Either, Goal, Link, Total, Vertex

Seed: TypeAlias = tuple[tuple[str, str], ...]  # variables and their ids

EVERYTHING: Seed = ()


class _Route(NamedTuple):
    """`legs` pairs each link with whether it is followed rightward."""

    legs: tuple[tuple[Link, bool], ...]
    variable: str


class Seeds:
    def __init__(self, goals: tuple[Goal, ...], variables: tuple[str, ...]) -> None:
        self._vertices: list[tuple[Vertex, _Route | None]] = []
        self._links: list[tuple[Link, dict[str, _Route]]] = []
        self._plan(goals, [], variables)

    def _plan(self, goals: tuple[Goal, ...], around: list[Link], variables: tuple[str, ...]) -> None:
        links = around + [goal for goal in goals if isinstance(goal, Link)]
        routes = {name: _Route((), name) for name in variables}
        for slot in (queue := list(routes)):
            for link in links:
                for near, far, rightward in ((link.right, link.left, True), (link.left, link.right, False)):
                    if near == slot and far not in routes:
                        routes[far] = _Route(((link, rightward), *routes[slot].legs), routes[slot].variable)
                        queue.append(far)
        for goal in goals:
            if isinstance(goal, Vertex):
                self._vertices.append((goal, routes.get(goal.slot)))
            elif isinstance(goal, Link):
                self._links.append((goal, routes))
            elif isinstance(goal, Either | Absence | Total):
                for inner in goal.branches if isinstance(goal, Either) else [goal.goals]:
                    self._plan(inner, links, variables)

    def affected(self, entities: set[Entity], edges: set[Edge], walker: Walker) -> set[Seed]:
        seeds: set[Seed] = set()
        for vertex, route in self._vertices:
            seeds.update(_follow(route, {entity.id for entity in entities if vertex.fits(*entity)}, walker))
        for link, routes in self._links:
            ends = set(_ends(link, edges))
            left, right = routes.get(link.left), routes.get(link.right)
            if left and right and not (left.legs or right.legs) and link.most == 1 and link.left != link.right:
                seeds.update(((link.left, one), (link.right, other)) for one, other in ends)
                continue
            rightward = bool(left and right and len(right.legs) < len(left.legs))
            ids = {pair[rightward] for pair in ends}
            if link.most != 1:
                ids |= _beyond(link, ids, rightward, walker)
            seeds.update(_follow(right if rightward else left, ids, walker))
        return {EVERYTHING} if EVERYTHING in seeds else seeds


def _ends(link: Link, edges: Iterable[Edge]) -> Iterator[tuple[str, str]]:
    """The ids at the left and right of each edge that the link could use."""
    for edge in edges:
        if not link.types or edge.type in link.types:
            if link.points != "left":
                yield edge.origin.id, edge.target
            if link.points != "right":
                yield edge.target, edge.origin.id


def _follow(route: _Route | None, ids: set[str], walker: Walker) -> list[Seed]:
    if route is None:
        return [EVERYTHING] if ids else []
    for link, rightward in route.legs:
        ids = _beyond(link, ids, rightward, walker)
    return [((route.variable, id),) for id in ids]


def _beyond(link: Link, ids: set[str], rightward: bool, walker: Walker) -> set[str]:
    """All that is from one to `most` hops away."""
    layer = {entity for id in ids for entity in walker.graph.named(id, walker.types)}
    reached: set[Entity] = set()
    count = 0
    while layer and (count := count + 1) <= (link.most or count):
        layer = {other for entity in layer for other, _ in walker.hops(link, entity, rightward)} - reached
        reached |= layer
    return {entity.id for entity in reached}
