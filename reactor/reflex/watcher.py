"""One reflex at work: when it is evaluated, what then holds, and what fires.

All that it knows is in its truth and in its working state, so a restart changes neither its answers nor its work.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, decode, fingerprint, text
from reactor.core.plan import Node, Path
from reactor.core.records import Patch, Receipt, Tick, Unit
from reactor.dataflow.inputs import Inputs
from reactor.dataflow.working_state import StateMap, WorkingState
from reactor.reflex.firing import Firing, Found, firing_body
from reactor.reflex.graph import Cause, Changes, Edge, Entity, Graph, Marks
from reactor.reflex.matches import MAPS, SPENT, Matcher, Matches, ReflexState
from reactor.reflex.program import (
    FOREVER,
    MATCHES,
    SECOND,
    Binding,
    On,
    Reflex,
    Total,
    Trigger,
    Vertex,
    Window,
    check_matches,
    differs,
    every_goal,
    instant,
    lookup,
)

_FREE_TRIES, _PAUSE = 3, 600 * SECOND


class Evaluation(NamedTuple):
    """What a reflex's receipt is to say. With neither `patch` nor `fault`, nothing is new."""

    patch: Patch | None = None
    firings: tuple[Firing, ...] = ()
    fault: str = ""


class Network:
    """One graph, and the reflexes that watch it."""

    def __init__(
        self,
        reflexes: list[Node],
        nodes: dict[str, Node],
        inputs: Inputs,
        working_state: WorkingState,
        past: Callable[[str, int], Iterable[tuple[Receipt, str]]],
    ) -> None:
        self._inputs = inputs
        self.graph = graph = Graph((source for node in reflexes for source in Reflex.of(node).sources), nodes)
        for producer in graph.sources:
            for key, published in inputs.views.of(producer):
                graph.update(Unit(producer, key), published, None)
        self._marks = marks = Marks(graph, working_state, past)
        self.watchers: dict[str, Watcher] = {}
        for node in reflexes:
            held = view.value(MATCHES) if (view := inputs.views.get(Unit(node.name))) else None
            self.watchers[node.name] = Watcher(node, nodes, held or {}, graph, marks, working_state)
        self.owners = {*self.watchers, *marks.owners}

    def tick(self, tick: Tick, tick_hash: str) -> Evaluation:
        return self.watchers[tick.node].evaluate(Cause(tick.seq, tick_hash, tick.as_of), [])

    def follow(self, receipt: Receipt, receipt_hash: str) -> dict[str, Evaluation]:
        if receipt.node not in self.graph.sources:
            return {}
        changes = self.graph.update(receipt.unit, self._inputs.views.get(receipt.unit), receipt.moved)
        self._marks.follow(changes, cause := Cause(receipt.seq, receipt_hash, receipt.as_of))
        return {
            name: evaluation
            for name, watcher in self.watchers.items()
            if (evaluation := watcher.follow(changes, cause))
        }


class Watcher:
    def __init__(
        self, node: Node, nodes: dict[str, Node], held: Object, graph: Graph, marks: Marks, working_state: WorkingState
    ) -> None:
        self._node, self._graph, self._marks = node, graph, marks
        self._reflex = reflex = Reflex.of(node)
        self._trigger = reflex.trigger
        self._types = sorted({source.type for source in reflex.sources})
        self._read, self._matches = _properties_read(reflex.trigger), Matches(held)
        # An edit to a producer can change the graph with no commit.
        reads = fingerprint([node.fingerprint, *(nodes[need.node].fingerprint for need in node.needs)])
        self.readiness = Readiness(working_state.of(node.name, "standing"), fingerprint(reflex.trigger), reads)
        self._maps = {name: working_state.of(node.name, name) for name in MAPS}
        if self.readiness.registered:
            self._open_maps()

    def follow(self, changes: Changes, cause: Cause) -> Evaluation | None:
        """After a commit. None if there is nothing to record."""
        entities = {entity: both for entity, both in changes.entities.items() if entity.type in self._types}
        if not entities:
            return None
        self._register()
        edges = {edge: both for edge, both in changes.edges.items() if edge.origin.type in self._types}
        changed: list[Entity | Edge] = list(edges)
        for entity, (old, new) in entities.items():
            if old is not None:
                self._state.transitions.note(entity, old, new, cause)
            if old is None or new is None:
                changed += [entity, *self._graph.edges_to(entity.id, self._types)]
            elif any(differs(lookup(old, path), lookup(new, path)) for path in self._read):
                changed.append(entity)
        called_for = _calls_for(self._reflex.on, Changes(entities, edges), self._graph, self._types)
        grew = all(old is None for old, _ in entities.values())
        if called_for and self.readiness.may_try(instant(cause.at) or 0, self._size, grew):
            evaluation = self.evaluate(cause, changed)
            return evaluation if evaluation.patch or evaluation.fault else None
        self._put_off(changed)
        return None

    def evaluate(self, cause: Cause, changed: list[Entity | Edge]) -> Evaluation:
        self._register()
        now, whole = instant(cause.at) or 0, not self.readiness.current
        changed = changed + self._state.transitions.expire(now, self._graph.entities)
        changed += [
            Edge(Entity(*n[0]), *n[1:]) if n[2:] else Entity(*n) for n in map(decode, self._state.changed.items)
        ]
        self._state.changed.clear()
        for type in self._types if whole else ():
            self._marks.catch_up(type, cause)
        try:
            seeds, found = self._matcher.rematch(None if whole else changed, now)
            gone = {key for seed in seeds for key in self._matches.extending(seed)} - found.keys()
            put = {key: match.binding for key, match in found.items() if self._matches.held.get(key) != match.binding}
            added = sum(key not in self._matches.held for key in put)
            check_matches(len(self._matches.held) - len(gone) + added, self._size)
        except Rejected as error:
            self.readiness.failed(now, self._size)
            return Evaluation(fault=str(error))
        firings = tuple(self._fire(match, cause, now) for _, match in sorted(found.items()) if match.witness)
        self._remember(found, put, gone)
        self._put_off(list(self._state.transitions.offered(self._graph.entities)))
        self.readiness.succeeded()
        patch = Patch({}, {MATCHES: put}, {MATCHES: sorted(gone)} if gone else {})
        return Evaluation(patch if put or gone or firings or whole else None, firings)

    @property
    def _size(self) -> int:
        return self._graph.size(self._types)

    def _register(self) -> None:
        """A new or rewritten trigger starts with no working state."""
        if not self.readiness.registered:
            for stored in self._maps.values():
                stored.clear()
            self.readiness.register()
            self._open_maps()
            for key in self._matches.held:
                self._state.fired.put(key, SPENT)

    def _open_maps(self) -> None:
        self._state = ReflexState(self._trigger, self._maps)
        self._matcher = Matcher(self._trigger, self._types, self._graph, self._marks, self._matches, self._state)

    def _put_off(self, changed: list[Entity | Edge]) -> None:
        for thing in changed:
            self._state.changed.put(text(thing), True)

    def _fire(self, match: Found, cause: Cause, now: int) -> Firing:
        assert match.witness
        subject, cooldown = next(iter(match.binding.values()), self._node.name), self._reflex.cooldown * SECOND
        suppressed = bool(cooldown) and now - self._state.cooling.items.get(subject, -FOREVER) < cooldown
        if cooldown and not suppressed:
            self._state.cooling.put(subject, now)
        return Firing(
            firing_body(self._node, match.binding, match.witness, cause, self._graph, self._marks), suppressed
        )

    def _remember(self, found: dict[str, Found], put: dict[str, Binding], gone: set[str]) -> None:
        for key in gone:
            self._matches.drop(key)
            self._state.fired.drop(key)
        for key, binding in put.items():
            self._matches.put(key, binding)
        for key, match in found.items():
            earlier = self._state.fired.items.get(key, SPENT)
            uses = match.uses.union(() if earlier == SPENT else filter(self._state.seen.items.__contains__, earlier))
            if uses or not match.live:
                self._state.fired.put(key, sorted(uses) if match.live else SPENT)
            else:
                self._state.fired.drop(key)


class Readiness:
    """Whether a reflex's working state is of today's plan, and when one that failed may try again.

    `trigger` is the fingerprint of what it matches, and `reads` of all that shapes the graph that it sees.
    """

    def __init__(self, stored: StateMap, trigger: str, reads: str) -> None:
        self._stored, self._trigger, self._reads = stored, trigger, reads

    @property
    def registered(self) -> bool:
        return self._stored.items.get("trigger") == self._trigger

    @property
    def current(self) -> bool:
        """Whether it is enough to match what changed."""
        return self.registered and self._stored.items.get("reads") == self._reads

    def may_try(self, now: int, size: int, grew: bool) -> bool:
        """A failure costs a whole limit's worth of work, which a stream of commits must not pay each time.

        `size` counts the entities and edges, and a commit that only `grew` them is unlikely to help.
        """
        if not (failures := self._stored.items.get("failures")):
            return True
        tries, last, size_then = failures
        return bool((tries <= _FREE_TRIES and not grew) or size <= size_then // 2 or now - last >= _PAUSE)

    def register(self) -> None:
        self._stored.clear()
        self._stored.put("trigger", self._trigger)

    def succeeded(self) -> None:
        self._stored.put("reads", self._reads)
        self._stored.drop("failures")

    def failed(self, now: int, size: int) -> None:
        self._stored.drop("reads")
        self._stored.put("failures", [self._stored.items.get("failures", [0])[0] + 1, now, size])


def _calls_for(on: On, changes: Changes, graph: Graph, types: list[str]) -> bool:
    return any(
        kind == on.kind and on.type in ("", type) and on.qualifier in ("", qualifier)
        for kind, type, qualifier in _events(changes, graph, types)
    )


def _properties_read(trigger: Trigger) -> set[Path]:
    paths = {test.path for _, test in trigger.filters}
    for goal in every_goal(trigger.goals):
        if isinstance(goal, Vertex):
            paths.update(test.path for test in (*goal.tests, *(watch.after for watch in goal.watches)))
        elif isinstance(goal, Total) and goal.test.path:
            paths.add(goal.test.path)
        elif isinstance(goal, Window):
            paths.add(("at",))
    return paths


def _events(changes: Changes, graph: Graph, types: list[str]) -> Iterator[tuple[str, str, str]]:
    for entity, both in changes.entities.items():
        yield "node", entity.type, _qualifier(*both)
    for edge, both in changes.edges.items():
        yield "edge", edge.type, _qualifier(*both)
        for target in graph.named(edge.target, types) if None in both else ():
            if changes.entities.get(target, ({}, {}))[0] is not None:
                yield "node", target.type, "updated"


def _qualifier(old: Object | None, new: Object | None) -> str:
    return "created" if old is None else "deleted" if new is None else "updated"
