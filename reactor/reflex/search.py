"""Matching goals against the graph. Each step takes the goal with the fewest candidates under what is bound."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from reactor.core.jsonvalue import Json
from reactor.reflex.graph import Entity, Hop, Marks, Trail, Walker, unwound
from reactor.reflex.program import (
    FOREVER,
    SECOND,
    Absence,
    Either,
    Goal,
    Link,
    Total,
    Vertex,
    Watch,
    Window,
    every_goal,
    instant,
    lookup,
    passes,
    passes_all,
)
from reactor.reflex.tallies import WORTH_KEEPING, Bound, Tallies, Tally
from reactor.reflex.transitions import Transition, Transitions


class Proof(NamedTuple):
    """What met one goal: an entity, a transition, a trail and its direction, an aggregate's value, or nothing."""

    order: int
    goal: Vertex | Watch | Link | Absence | Total
    found: Json

    @property
    def hops(self) -> list[Hop]:
        return unwound(*self.found) if isinstance(self.goal, Link) else []


class Witness(NamedTuple):
    bound: Bound
    proofs: tuple[Proof, ...]

    @property
    def transitions(self) -> list[Transition]:
        return [proof.found for proof in self.proofs if isinstance(proof.goal, Watch)]


class Search:
    """Lasts for one evaluation."""

    def __init__(self, walker: Walker, transitions: Transitions, marks: Marks, tallies: dict[int, Tallies]) -> None:
        self._walker, self._graph, self._transitions, self._marks = walker, walker.graph, transitions, marks
        self._tallies = tallies
        self._slots: dict[int, list[str]] = {}
        self._inner: dict[tuple[int | Entity | None, ...], Json] = {}

    def solve(self, goals: tuple[Goal, ...], so_far: Witness, spent: bool) -> Iterator[Witness]:
        """Every way to extend `so_far`. With `spent`, transitions that are count too."""
        if not goals:
            yield so_far
            return
        self._walker.spend(1)
        best, least = 0, FOREVER
        for index, goal in enumerate(goals if goals[1:] else ()):
            if (cost := self._cost(goal, so_far.bound)) < least:
                best, least = index, cost
                if not cost:
                    break
        goal, rest = goals[best], goals[:best] + goals[best + 1 :]
        if isinstance(goal, Either):
            for branch in goal.branches:
                yield from self.solve(branch + rest, so_far, spent)
            return
        for bound, proofs in self._meet(goal, so_far, spent):
            yield from self.solve(rest, Witness(bound, so_far.proofs + proofs), spent)

    def inside(self, goal: Absence | Total, bound: Bound) -> Iterator[Bound]:
        return (match.bound for match in self.solve(goal.goals, Witness(bound, ()), spent=False))

    def _cost(self, goal: Goal, bound: Bound) -> int:
        """Goals that bind nothing come last, so that a variable which is then unbound is local to them."""
        if isinstance(goal, Vertex):
            if goal.slot in bound or goal.id is not None:
                return goal.slot not in bound
            if goal.watches:
                return len(self._transitions.seen[goal.watches[0].order])
            return sum(len(self._graph.entities[type]) for type in self._types(goal))
        if isinstance(goal, Link):
            degrees = [self._degree(goal, bound, rightward) for rightward in (True, False)]
            return 0 if goal.most == 1 and max(degrees) < FOREVER else min(degrees)
        if isinstance(goal, Either):
            return min(sum(min(self._cost(g, bound) for g in branch) + 1 for branch in goal.branches), FOREVER - 1)
        return FOREVER

    def _degree(self, link: Link, bound: Bound, rightward: bool) -> int:
        start = bound.get(link.left if rightward else link.right)
        return FOREVER if start is None else self._walker.degree(link, start, rightward)

    def _types(self, vertex: Vertex) -> list[str]:
        return [type for type in self._walker.types if vertex.type in ("", type)]

    def _meet(
        self, goal: Vertex | Link | Absence | Total | Window, so_far: Witness, spent: bool
    ) -> Iterable[tuple[Bound, tuple[Proof, ...]]]:
        if isinstance(goal, Vertex):
            return self._entities(goal, so_far.bound, spent)
        if isinstance(goal, Link):
            return self._walks(goal, so_far.bound)
        if isinstance(goal, Window):
            return [(so_far.bound, ())] if self._fits(goal, so_far.proofs) else []
        found = self._answer(goal, so_far.bound)
        holds = passes(goal.test, found) if isinstance(goal, Total) else found is None
        return [(so_far.bound, (Proof(goal.order, goal, found),))] if holds else []

    def _entities(self, vertex: Vertex, bound: Bound, spent: bool) -> Iterator[tuple[Bound, tuple[Proof, ...]]]:
        if vertex.slot in bound:
            candidates = [bound[vertex.slot]]
        elif vertex.id is not None:
            candidates = self._graph.named(vertex.id, self._walker.types)
        elif vertex.watches:
            candidates = sorted(
                e for e in self._transitions.seen[vertex.watches[0].order] if e.type in self._walker.types
            )
        else:
            candidates = [Entity(type, id) for type in self._types(vertex) for id in sorted(self._graph.entities[type])]
        self._walker.spend(len(candidates))
        for entity in candidates:
            props = self._graph.props(entity)
            if props is not None and vertex.fits(*entity) and passes_all(vertex.tests, props):
                seen = (
                    [Proof(w.order, w, t) for t in self._transitions.of(w, entity) if spent or t.state != "spent"]
                    for w in vertex.watches
                )
                for proofs in product(*seen):
                    yield bound | {vertex.slot: entity}, (Proof(vertex.order, vertex, entity), *proofs)

    def _walks(self, link: Link, bound: Bound) -> Iterator[tuple[Bound, tuple[Proof, ...]]]:
        rightward = self._degree(link, bound, True) <= self._degree(link, bound, False)
        near, far = (link.left, link.right) if rightward else (link.right, link.left)
        end = bound.get(far)
        trails: Iterable[tuple[Entity, Trail]]
        if link.most == 1:
            trails = [(other, (hop, None)) for other, hop in self._walker.hops(link, bound[near], rightward, end)]
        else:
            reached = self._walker.reach(link, bound[near], rightward)
            trails = reached.items() if end is None else [(end, reached[end])] if end in reached else []
        for other, trail in trails:
            yield bound | {far: other}, (Proof(link.order, link, (trail, rightward)),)

    def _answer(self, goal: Absence | Total, bound: Bound) -> Json:
        """An aggregate's value, or a match of what is to be absent. Bindings that agree on its variables share it."""
        if goal.order not in self._slots:
            self._slots[goal.order] = [g.slot for g in every_goal(goal.goals) if isinstance(g, Vertex)]
        key = (goal.order, *map(bound.get, self._slots[goal.order]))
        if key not in self._inner:
            self._inner[key] = (
                self._tally(goal, bound).value() if isinstance(goal, Total) else next(self.inside(goal, bound), None)
            )
        return self._inner[key]

    def _tally(self, goal: Total, bound: Bound) -> Tally:
        tallies, start = self._tallies.get(goal.order), self._walker.steps
        if tallies and (kept := tallies.of(bound)):
            return kept
        tally = Tally(goal.function)
        for member in {match[goal.slot] for match in self.inside(goal, bound)}:
            tally.put(member, lookup(self._graph.props(member), goal.test.path))
        if tallies and self._walker.steps - start > WORTH_KEEPING:
            tallies.keep(bound, tally)
        return tally

    def _fits(self, window: Window, proofs: tuple[Proof, ...]) -> bool:
        times = []
        for start, end in pairwise(window.bounds):
            operand = sorted((proof for proof in proofs if start <= proof.order < end), key=lambda proof: proof.order)
            if (time := self._time(operand)) is None:
                return False
            times.append(time)
        return max(times) - min(times) <= window.seconds * SECOND

    def _time(self, proofs: list[Proof]) -> int | None:
        if changed := [proof.found.at for proof in proofs if isinstance(proof.goal, Watch)]:
            return int(max(changed))
        last: Entity = [proof.found for proof in proofs if isinstance(proof.goal, Vertex)][-1]
        if (stated := instant(lookup(self._graph.props(last), ("at",)))) is not None:
            return stated
        created = [self._marks.of(hop.edge).created for proof in proofs for hop in proof.hops]
        return instant(max(created, default=self._marks.of(last).created))
