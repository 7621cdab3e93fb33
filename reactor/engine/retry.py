"""What follows a failure: another attempt after a pause, or parking."""

from dataclasses import dataclass
from typing import NamedTuple

from reactor.core.records import Unit
from reactor.rules.skip import MemoKey


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """Pauses in seconds. Callers and subscribers wait through the `quick` ones only."""

    quick: tuple[float, ...] = (0.25, 1.0)
    patient: tuple[float, ...] = (5.0, 30.0, 120.0, 600.0, 1800.0)


class Pause(NamedTuple):
    seconds: float
    quick: bool


class Retries:
    def __init__(self, policy: RetryPolicy) -> None:
        self._pauses = [Pause(s, True) for s in policy.quick] + [Pause(s, False) for s in policy.patient]
        self._failures: dict[Unit, tuple[MemoKey, int]] = {}

    def after_failure(self, unit: Unit, memo: MemoKey, transient: bool) -> Pause | None:
        """The pause before the next attempt, or None to park. New inputs start a new count."""
        failed_on, count = self._failures.get(unit, (memo, 0))
        count = count if failed_on == memo else 0
        if not transient or count >= len(self._pauses):
            self.clear(unit)
            return None
        self._failures[unit] = memo, count + 1
        return self._pauses[count]

    def clear(self, unit: Unit) -> None:
        self._failures.pop(unit, None)
