"""Receipts and tokens along the ledger and over time, in a bounded number of bars."""

import threading
from collections import Counter
from datetime import datetime

from reactor.core.jsonvalue import Object
from reactor.ledger.history import AsOf

_ALONG, _OVER_TIME = 160, 72
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, *(86400 * 2**n for n in range(20)))


class Series:
    """A ledger only grows, so its new entries alone are read, until the bars have to be widened."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._widths, self._read = (0, 0), 0
        self._sums: Counter[tuple[str, int, str]] = Counter()

    def of(self, then: AsOf) -> Object:
        """A bar is its number, counted in widths, with its sums by name. A ledger with no times has no `overTime`."""
        start, end = (_second(then, seq) for seq in (1, then.head))
        entries = 2 ** (max(0, then.head - 1) // _ALONG).bit_length()
        seconds = next((width for width in _SECONDS if abs(end - start) < width * _OVER_TIME), _SECONDS[-1])
        with self._lock:
            self._catch_up(then, entries, seconds)
            over_time = {"width": seconds, "bars": self._bars("time")} if end else None
            return {"along": {"width": entries, "bars": self._bars("along")}, "overTime": over_time}

    def _catch_up(self, then: AsOf, entries: int, seconds: int) -> None:
        if self._widths != (entries, seconds) or then.head < self._read:
            self._widths, self._read, self._sums = (entries, seconds), 0, Counter()
        added = list(then.ledger.sums(entries, seconds, self._read))
        for along, when, cause, receipts, failed, tokens in added:
            for name, amount in (("receipts", receipts), ("failed", failed), (cause, int(tokens))):
                self._sums.update({("along", along, name): amount, ("time", when, name): amount})
        self._read = then.head

    def _bars(self, axis: str) -> list[tuple[int, dict[str, int]]]:
        bars: dict[int, dict[str, int]] = {}
        for (on, number, name), amount in self._sums.items():
            if on == axis and amount:
                bars.setdefault(number, {})[name] = amount
        return sorted(bars.items())


def _second(then: AsOf, seq: int) -> int:
    stamp = then.ledger.entry(seq)[0].as_of if then.head else ""
    return int(datetime.fromisoformat(stamp).timestamp()) if stamp else 0
