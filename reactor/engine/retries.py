"""What follows a failure: another attempt after a pause, or parking."""

from typing import NamedTuple

from reactor.core.records import Unit
from reactor.dataflow.skip import MemoKey

_PAUSES = (0.25, 1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600)
_QUICK_TRIES, _QUICK_SECONDS = 2, 10


class Pause(NamedTuple):
    """Callers and subscribers wait through a `quick` one, and go on without the node in any other."""

    seconds: float
    quick: bool


class Retries:
    def __init__(self) -> None:
        self._failures: dict[Unit, tuple[MemoKey, int]] = {}
        self.bidden: set[Unit] = set()

    def after_failure(self, unit: Unit, memo: MemoKey, transient: bool, at_least: float) -> Pause | None:
        """The pause before the next attempt, or None to park. New inputs start a new count."""
        failed_on, count = self._failures.get(unit, (memo, 0))
        count = count if failed_on == memo else 0
        if not transient or count >= len(_PAUSES):
            self.settle(unit)
            return None
        self._failures[unit] = memo, count + 1
        seconds = max(_PAUSES[count], at_least)
        return Pause(seconds, count < _QUICK_TRIES and seconds <= _QUICK_SECONDS)

    def clear(self, unit: Unit) -> None:
        """A person or a tick has `bidden` the unit try again, whatever came of it before."""
        self._failures.pop(unit, None)
        self.bidden.add(unit)

    def settle(self, unit: Unit) -> None:
        self._failures.pop(unit, None)
        self.bidden.discard(unit)
