"""How far long work has come, and the time that is left."""

import time
from collections.abc import Callable

_EVERY = 2.0  # seconds between two lines, and before the first


class Pace:
    """Work in stages, of which each is timed by itself. It may be told of one on any thread."""

    def __init__(self, say: Callable[[str], None] = lambda words: None) -> None:
        self._say, self._said = say, time.monotonic()
        self._stage = ""
        self._start: tuple[float, int] | None = None

    def __call__(self, stage: str, done: int, total: int | None = None) -> None:
        """With no `total`, `done` counts items."""
        if stage != self._stage:
            self._stage, self._start = stage, None
        left = self.time_left(done, total) if total else ""
        if time.monotonic() - self._said >= _EVERY:
            self._said = time.monotonic()
            self._say(f"{stage}: {done / total:.0%}{left}" if total else f"{stage}: {done:,} items")

    def time_left(self, done: int, total: int) -> str:
        """Words to add, by the rate since it was first asked. They are empty until there is a rate."""
        since, before = self._start = self._start or (time.monotonic(), done)
        if not before < done < total:
            return ""
        seconds = (time.monotonic() - since) * (total - done) / (done - before)
        unit, name = (1, "s") if seconds < 100 else (60, "min") if seconds < 6000 else (3600, "h")
        return f", about {max(round(seconds / unit), 1):,} {name} left"
