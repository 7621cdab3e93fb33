"""Whether a reflex's memory is of today's plan, and when one that failed may try again."""

from reactor.rules.reflex.values import SECOND
from reactor.rules.working_state import StateMap

_FREE_TRIES, _PAUSE = 3, 600 * SECOND


class Standing:
    """`trigger` is the fingerprint of what it matches, and `reads` of all that shapes the graph that it sees."""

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
