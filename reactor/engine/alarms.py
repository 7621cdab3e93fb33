"""Everything that the engine waits for by the clock, behind one sleep."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from heapq import heapify, heappop, heappush
from itertools import count
from typing import NamedTuple

from reactor.core.clock import Clock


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
