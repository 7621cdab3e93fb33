"""The renders that take a while. They are shown as running, and one that hangs in Python holds up no other node."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reactor.core.records import Unit

_A_WHILE = 1.0  # seconds


class Lingering:
    """`tell` is given the units whenever they have changed, and `stir` has the engine look for work."""

    def __init__(self, tell: Callable[[list[Unit]], None], stir: Callable[[], None]) -> None:
        self._tell, self._stir = tell, stir
        self._in_python: dict[Unit, Callable[[], bool]] = {}

    @contextmanager
    def watching(self, unit: Unit, in_python: Callable[[], bool]) -> Iterator[None]:
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            timer = loop.call_later(_A_WHILE, look)  # a script may come to a function later
            if unit not in self._in_python:
                self._in_python[unit] = in_python
                self._tell(list(self._in_python))
            if in_python():
                self._stir()

        loop = asyncio.get_running_loop()
        timer = loop.call_later(_A_WHILE, look)
        try:
            yield
        finally:
            timer.cancel()
            if self._in_python.pop(unit, None):
                self._tell(list(self._in_python))

    def not_counted_for(self, node: str) -> int:
        """How many renders of other nodes have given up their place under the limit of `concurrency`."""
        return sum(unit.node != node and in_python() for unit, in_python in self._in_python.items())
