"""The changes that a reflex's StateWatches have seen, for as long as a match may rest on them."""

from collections.abc import Iterable
from heapq import heappop, heappush
from typing import Literal, NamedTuple

from reactor.core.jsonvalue import Json, Object, text
from reactor.dataflow.working_state import StateMap
from reactor.reflex.graph import Cause, Entity
from reactor.reflex.program import ABSENT, SECOND, Vertex, Watch, differs, instant, is_end, lookup


class Transition(NamedTuple):
    """It is `fresh` until it has been offered to an evaluation, then `open` for its window, and then `spent`.

    A spent one fires nothing. While the property still passes, it keeps a match in the truth for subscribers.
    """

    watch: int
    type: str
    id: str
    seq: int
    source: str
    at: int
    before: Json
    after: Json
    state: Literal["fresh", "open", "spent"] = "fresh"

    @property
    def entity(self) -> Entity:
        return Entity(self.type, self.id)

    @property
    def key(self) -> str:
        """The spent ones of an entity share a key, so that only the latest is kept."""
        return text([self.watch, self.type, self.id, 0 if self.state == "spent" else self.seq])


class Transitions:
    def __init__(self, vertices: Iterable[Vertex], stored: StateMap) -> None:
        self._stored = stored
        self._watches = {watch.order: (vertex, watch) for vertex in vertices for watch in vertex.watches}
        self.seen: dict[int, dict[Entity, dict[str, Transition]]] = {order: {} for order in self._watches}
        self._fresh: dict[str, Transition] = {}
        self._closing: list[tuple[int, str]] = []
        for members in list(stored.items.values()):
            self._keep(Transition(*members))

    def of(self, watch: Watch, entity: Entity) -> list[Transition]:
        return sorted(self.seen[watch.order].get(entity, {}).values(), key=lambda transition: transition.seq)

    def note(self, entity: Entity, old: Object, new: Object | None, cause: Cause) -> None:
        for vertex, watch in self._watches.values():
            before, after = lookup(old, watch.after.path), lookup(new, watch.after.path)
            if not vertex.fits(*entity) or (new is not None and not differs(before, after)):
                continue
            arrived = new is not None and is_end(watch.after, after)
            for earlier in self.of(watch, entity):
                if new is None or (earlier.state == "spent" and not arrived):
                    self._forget(earlier)
            if arrived and is_end(watch.before, before):
                old_value, new_value = (None if value is ABSENT else value for value in (before, after))
                at = instant(cause.at) or 0
                self._keep(Transition(watch.order, *entity, cause.seq, cause.hash, at, old_value, new_value))

    def expire(self, now: int, entities: dict[str, dict[str, Object]]) -> list[Entity]:
        """Before an evaluation: spends those whose window has closed. Returns their entities."""
        closed = []
        while self._closing and self._closing[0][0] < now:
            if stored := self._stored.items.get(heappop(self._closing)[1]):
                self._spend(transition := Transition(*stored), entities)
                closed.append(transition.entity)
        return closed

    def offered(self, entities: dict[str, dict[str, Object]]) -> list[Entity]:
        """After an evaluation: none is fresh any more. Returns the entities of those that are now spent."""
        spent = []
        for transition in sorted(self._fresh.values(), key=lambda transition: transition.seq):
            if self._watches[transition.watch][1].window:
                self._keep(transition._replace(state="open"))
            else:
                self._spend(transition, entities)
                spent.append(transition.entity)
        self._fresh.clear()
        return spent

    def _spend(self, transition: Transition, entities: dict[str, dict[str, Object]]) -> None:
        self._forget(transition)
        test, props = self._watches[transition.watch][1].after, entities.get(transition.type, {}).get(transition.id)
        if props is not None and is_end(test, lookup(props, test.path)):
            self._keep(transition._replace(state="spent"))

    def _keep(self, transition: Transition) -> None:
        key = transition.key
        self._stored.put(key, list(transition))
        self.seen[transition.watch].setdefault(transition.entity, {})[key] = transition
        if transition.state == "fresh":
            self._fresh[key] = transition
        elif transition.state == "open":
            heappush(self._closing, (transition.at + self._watches[transition.watch][1].window * SECOND, key))

    def _forget(self, transition: Transition) -> None:
        key, by_entity = transition.key, self.seen[transition.watch]
        self._stored.drop(key)
        self._fresh.pop(key, None)
        del by_entity[transition.entity][key]
        if not by_entity[transition.entity]:
            del by_entity[transition.entity]
