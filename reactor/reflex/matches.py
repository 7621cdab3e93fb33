"""Which bindings hold now, of those that a change can have affected."""

from collections.abc import Iterable
from contextlib import suppress
from heapq import heappop, heappush
from itertools import product

from reactor.core.jsonvalue import Object
from reactor.dataflow.working_state import StateMap
from reactor.reflex.firing import Found
from reactor.reflex.graph import Edge, Entity, Graph, Marks, Walker
from reactor.reflex.program import (
    FOREVER,
    Binding,
    TooMuchWork,
    Trigger,
    Vertex,
    check_matches,
    every_goal,
    lookup,
    most_steps,
    passing_span,
)
from reactor.reflex.search import Search, Witness
from reactor.reflex.seeds import EVERYTHING, Seed, Seeds
from reactor.reflex.tallies import tallies_in
from reactor.reflex.transitions import Transitions

MAPS = ("changed", "fired", "cooling", "seen", "turns", "tallies")
SPENT = "spent"
_FEW = 100


class Matches:
    """Indexed so that those which a change may end are found without looking at the rest."""

    def __init__(self, held: Object) -> None:
        self.held: dict[str, Binding] = {}
        self._with: dict[tuple[str, str], set[str]] = {}
        for key, binding in held.items():
            self.put(key, binding)

    def put(self, key: str, binding: Binding) -> None:
        if key in self.held:
            self.drop(key)
        self.held[key] = binding
        for pair in binding.items():
            self._with.setdefault(pair, set()).add(key)

    def drop(self, key: str) -> None:
        for pair in self.held.pop(key).items():
            self._with[pair].remove(key)
            if not self._with[pair]:
                del self._with[pair]

    def extending(self, seed: Seed) -> Iterable[str]:
        if not seed:
            return self.held
        fewest, *others = sorted((self._with.get(pair, set()) for pair in seed), key=len)
        return fewest.intersection(*others)


class ReflexState:
    """What one reflex keeps in its working state.

    `changed` has what moved since the last evaluation, and `cooling` the time of each subject's last firing.

    `fired` has the transitions that each match has fired on, or `SPENT` if it rests only on spent ones.
    """

    def __init__(self, trigger: Trigger, working_state: dict[str, StateMap]) -> None:
        self.changed, self.fired, self.cooling, self.seen = (working_state[name] for name in MAPS[:4])
        self.transitions = Transitions((g for g in every_goal(trigger.goals) if isinstance(g, Vertex)), self.seen)
        self.deadlines = Deadlines(working_state["turns"])
        self.tallies = {own.goal.order: own for own in tallies_in(trigger.goals, set(), working_state["tallies"])}


class Matcher:
    def __init__(
        self, trigger: Trigger, types: list[str], graph: Graph, marks: Marks, matches: Matches, state: ReflexState
    ) -> None:
        self._trigger, self._types, self._graph, self._marks = trigger, types, graph, marks
        self._matches, self._state = matches, state
        self._seeds = Seeds(trigger.goals, trigger.variables)

    def rematch(self, changed: list[Entity | Edge] | None, now: int) -> tuple[set[Seed], dict[str, Found]]:
        """Starts from what `changed`, unless that is most of the graph or proves to be much work."""
        due = {tuple(self._trigger.binding(key).items()) for key in self._state.deadlines.take_due(now)}
        entities, size = {c for c in changed or () if isinstance(c, Entity)}, self._graph.size(self._types)
        if changed is not None and len(set(changed)) < max(size // 2, _FEW):
            edges = {c for c in changed if isinstance(c, Edge)}
            walker, search = self._begin(most_steps(size) // 4)
            with suppress(TooMuchWork):
                for tallies in self._state.tallies.values():
                    tallies.follow(entities, edges, walker, search.inside)
                seeds = self._seeds.affected(entities, edges, walker) | due
                return seeds, self._match(seeds, walker, search, now)
        for tallies in self._state.tallies.values():
            tallies.clear()
        return {EVERYTHING}, self._match({EVERYTHING}, *self._begin(most_steps(size)), now)

    def _begin(self, steps: int) -> tuple[Walker, Search]:
        walker = Walker(self._graph, self._types, steps)
        return walker, Search(walker, self._state.transitions, self._marks, self._state.tallies)

    def _match(self, seeds: set[Seed], walker: Walker, search: Search, now: int) -> dict[str, Found]:
        trigger, size = self._trigger, self._graph.size(self._types)
        found: dict[str, Found] = {}
        deadlines: dict[str, int] = {}
        for seed in sorted(seeds):
            for start in product(*([(name, e) for e in self._graph.named(id, self._types)] for name, id in seed)):
                for witness in search.solve(trigger.goals, Witness(dict(start), ()), spent=True):
                    walker.spend(1)
                    binding = {name: witness.bound[name].id for name in trigger.variables}
                    key, (first, last) = trigger.key(binding), self._span(witness)
                    if (due := first if now < first else last + 1) < FOREVER and max(now, first) <= last:
                        deadlines[key] = min(due, deadlines.get(key, due))
                    if first <= now <= last:
                        self._weigh(found, key, binding, witness, walker)
                        check_matches(len(found), size)
        for match in found.values():
            walker.spend(sum(len(proof.hops) for proof in match.witness.proofs) if match.witness else 0)
        for key, due in deadlines.items():
            self._state.deadlines.set(key, due)
        return found

    def _span(self, witness: Witness) -> tuple[int, int]:
        first, last = -FOREVER, FOREVER
        for name, test in self._trigger.filters:
            start, end = passing_span(test, lookup(self._graph.props(witness.bound[name]), test.path))
            first, last = max(first, start), min(last, end)
        return first, last

    def _weigh(self, found: dict[str, Found], key: str, binding: Binding, witness: Witness, walker: Walker) -> None:
        transitions, fired = witness.transitions, self._state.fired.items.get(key, [])
        live = all(transition.state != "spent" for transition in transitions)
        if not live and self._matches.held.get(key) != binding:
            return
        match = found.get(key) or found.setdefault(key, Found(binding))
        if live:
            uses = {transition.key for transition in transitions}
            match.live, match.uses = True, match.uses | uses
            if key not in self._matches.held or fired == SPENT or not uses.issubset(fired):
                match.offer(witness, walker)


class Deadlines:
    """For each binding that waits on a filter, the next instant at which time alone changes its answer."""

    def __init__(self, stored: StateMap) -> None:
        self._stored = stored
        self._heap: list[tuple[int, str]] = sorted((instant, key) for key, instant in stored.items.items())

    def set(self, key: str, instant: int) -> None:
        if self._stored.items.get(key) != instant:
            self._stored.put(key, instant)
            heappush(self._heap, (instant, key))

    def take_due(self, now: int) -> list[str]:
        due = []
        while self._heap and self._heap[0][0] <= now:
            instant, key = heappop(self._heap)
            if self._stored.items.get(key) == instant:
                self._stored.drop(key)
                due.append(key)
        return due
