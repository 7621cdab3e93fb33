"""A reflex's matches, indexed so that those which a change may end are found without looking at the rest."""

from collections.abc import Iterable
from heapq import heappop, heappush

from reactor.core.jsonvalue import Object
from reactor.rules.reflex.program import Binding
from reactor.rules.reflex.seeds import Seed
from reactor.rules.working_state import StateMap


class Matches:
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


class Turns:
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
