"""Everything that the engine waits for by the clock, behind one sleep."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import count
from typing import NamedTuple

from reactor.core.clock import Clock, read_instant
from reactor.core.jsonvalue import Json
from reactor.core.plan import Cadence
from reactor.core.records import Unit
from reactor.dataflow.freshness import expiries, has_expired, next_by_cadence
from reactor.dataflow.world import World

_SOONEST = timedelta(seconds=1)


class _Alarm(NamedTuple):
    instant: datetime
    order: int
    name: Hashable
    action: Callable[[], None]


class Alarms:
    """`ring` is called when one is due. Setting a name again replaces its alarm."""

    def __init__(self, clock: Clock, ring: Callable[[], None]) -> None:
        self._clock, self._ring = clock, ring
        self._heap: list[_Alarm] = []
        self._live: dict[Hashable, _Alarm] = {}
        self._order = count()
        self._sleeper: tuple[datetime, asyncio.Task[None]] | None = None

    def set(self, name: Hashable, instant: datetime, action: Callable[[], None]) -> None:
        self._live[name] = alarm = _Alarm(instant, next(self._order), name, action)
        heappush(self._heap, alarm)
        if len(self._heap) > 2 * len(self._live) + 64:
            self._heap = list(self._live.values())
            heapify(self._heap)

    def cancel(self, name: Hashable) -> None:
        self._live.pop(name, None)

    def due(self) -> Iterator[Callable[[], None]]:
        now = self._clock.now()
        while (first := self._first()) and first.instant <= now:
            del self._live[first.name]
            yield first.action

    def arm(self) -> None:
        """Sleeps until the first alarm, if it is not doing so already."""
        first = self._first()
        if self._sleeper and (first is None or first.instant != self._sleeper[0] or self._sleeper[1].done()):
            self._sleeper[1].cancel()
            self._sleeper = None
        if first and not self._sleeper:
            self._sleeper = first.instant, asyncio.create_task(self._sleep(first.instant))

    def clear(self) -> None:
        self._live.clear()
        self.arm()

    def _first(self) -> _Alarm | None:
        while self._heap and self._live.get(self._heap[0].name) is not self._heap[0]:
            heappop(self._heap)
        return self._heap[0] if self._heap else None

    async def _sleep(self, instant: datetime) -> None:
        await self._clock.sleep_until(instant)
        self._ring()


class Lapses:
    """Keeps an alarm set for the next time that each unit's truth lapses.

    `tick(unit, cause)` is called for each lapse. However many were missed, that is once.
    """

    def __init__(
        self,
        world: World,
        cadences: Mapping[str, tuple[Cadence, ...]],
        alarms: Alarms,
        tick: Callable[[Unit, str], None],
    ) -> None:
        self._world, self._cadences, self._alarms, self._tick = world, cadences, alarms, tick

    def watch(self, unit: Unit, item: Json) -> None:
        """To be called when the unit has rendered or ticked. An instance also lapses with its `item`."""
        head, node = self._world.head(unit), self._world.nodes.get(unit.node)
        self._alarms.cancel(("lapse", unit))
        if node is None or node.gateway or not head.alive:
            return
        cadences = self._cadences.get(unit.node, ())
        truth = None if node.watches else head.truth
        ends = list(expiries([truth.fields, truth.collections, item])) if truth else []
        if not (cadences or ends) or not (since := read_instant(head.checked)):
            return
        # One that had passed when the truth was written would have it render for ever.
        due = {"valid_until": min((max(end, since + _SOONEST) for end in ends if end > since), default=None)}
        due["cadence"] = next_by_cadence(cadences, since)
        if first := min(((instant, cause) for cause, instant in due.items() if instant), default=None):
            self._alarms.set(("lapse", unit), first[0], partial(self._tick, unit, first[1]))

    def may_reuse(self, unit: Unit, earlier: Json, now: datetime) -> bool:
        """An earlier result may be older than its cadence or `valid_until` allows."""
        return not self._cadences.get(unit.node) and not has_expired(earlier, now)
