"""A clock that moves only when a test moves it."""

import asyncio
from datetime import datetime, timedelta

from reactor import Clock


class SimulatedClock(Clock):
    def __init__(self, start="2026-01-01T00:00:00Z"):
        self.time = datetime.fromisoformat(start)
        self._sleepers = {}

    def now(self):
        return self.time

    async def sleep_until(self, instant):
        if instant > self.time:
            woken = asyncio.Event()
            self._sleepers[woken] = instant
            try:
                await woken.wait()
            finally:
                del self._sleepers[woken]

    async def advance(self, settle=None, **span):
        """From one sleeper to the next, so that each is woken at just the instant that it asked for."""
        end = self.time + timedelta(**span)
        while True:
            for _ in range(100):
                await asyncio.sleep(0)
            if settle:
                await settle()
            self.time = max(self.time, min([end, *self._sleepers.values()]))
            due = [woken for woken, instant in self._sleepers.items() if instant <= self.time]
            if not due:
                return
            for woken in due:
                woken.set()
