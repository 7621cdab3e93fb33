"""The ledger that is looked at, and what is kept of it from one question to the next."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from reactor.audit.audit import audit
from reactor.audit.waste import waste
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.inspector.table import Sheets
from reactor.ledger.database import FILE_NAME
from reactor.ledger.history import AsOf, History
from reactor.ledger.reader import Reader
from reactor.project.archives import Reading
from reactor.project.project import Project

_CYCLE = 20  # times as long as the last pass took, so that an open page keeps one running a twentieth of the time
_TRUSTED_FOR = 60.0  # seconds, since a ledger can be damaged without growing
_ALONG, _OVER_TIME = 160, 72
_SECONDS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, *(86400 * 2**n for n in range(20)))


class Inspector:
    """`project` gives the project whose ledger it is, where that is known.

    With no `verdict` on its chain, `path` is a state directory, which is verified again whenever its files change.
    """

    def __init__(
        self,
        path: Path,
        name: str,
        reading: Reading,
        project: Callable[[], Project] | None = None,
        verdict: Object | None = None,
    ) -> None:
        self.path, self.name, self.reading, self.project, self.verdict = path, name, reading, project, verdict
        self.series, self.sheets = Series(), Sheets(reading)
        self._proof, self.waste = Background(self._verify, self._stamp), Background(self._waste)

    def proof(self, head: int, wait: bool = False) -> Object:
        if self.verdict:
            return {
                "result": self.verdict,
                "through": min(head, self.verdict["entries"]) if self.verdict["ok"] else head,
            }
        return self._proof.now(head) if wait else self._proof.latest(head)

    def _verify(self) -> Object:
        return audit(self.path, replay=False) | {"ledger": self.name}

    def _stamp(self) -> object:
        """It changes with any write to the database. Readers touch its other files, and leave an empty log."""
        found = []
        for name in (FILE_NAME, FILE_NAME + "-wal"):
            with suppress(OSError):
                status = (self.path / name).stat()
                found += [(status.st_ino, status.st_size, status.st_mtime_ns)] * bool(status.st_size)
        return found

    def _waste(self) -> Object:
        with self.reading() as ledger:
            return waste(ledger) if ledger.checkpoint() else _idle_renders(ledger)


def _idle_renders(ledger: Reader) -> Object:
    """OpenProse's ledgers keep no evidence, so they show what moved nothing, and not which field was to blame."""
    paid = [r for r, _ in History(ledger).receipts() if r.status == "rendered" and r.cost.charge]
    idle = [receipt.cost.charge for receipt in paid if not receipt.moved]
    return {"renders": len(paid), "wasted": {"renders": len(idle), "tokens": sum(idle)}, "fields": []}


class Background:
    """A result is withdrawn when the `stamp` of what it read has changed, though the ledger has not grown."""

    def __init__(self, work: Callable[[], Object], stamp: Callable[[], object] = lambda: None) -> None:
        self._work, self._idle = work, threading.Lock()
        self._stamp, self._stamped = stamp, stamp()
        self._found: Object = {"through": None}
        self._rested = 0.0

    def latest(self, head: int) -> Object:
        """The last result, which covers the entries `through` one. If it is `behind`, ask again later."""
        found = self._found
        if head <= (found["through"] or 0) and self._stamp() != self._stamped:
            found = self._found = {"through": None}
        behind = found["through"] != head or time.monotonic() > self._rested + _TRUSTED_FOR
        if behind and time.monotonic() >= self._rested and self._idle.acquire(blocking=False):
            threading.Thread(target=self._pass, args=[head], daemon=True).start()
        return found | {"behind": behind}

    def now(self, head: int) -> Object:
        try:
            return {"result": self._work(), "through": head}
        except ReactorError as error:
            return {"fault": str(error), "through": head}

    def _pass(self, head: int) -> None:
        started, stamp = time.monotonic(), self._stamp()
        try:
            found = self.now(head)
        except Exception as error:  # a damaged ledger can break a pass in any way, and the page must say so
            found = {"fault": f"The ledger cannot be read: {type(error).__name__}: {error}.", "through": head}
        self._stamped, self._found = stamp, found
        self._rested = started + (time.monotonic() - started) * _CYCLE
        self._idle.release()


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
