"""When a truth lapses: by a cadence, or by a `valid_until` in it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from reactor.core.clock import read_instant, zone
from reactor.core.jsonvalue import Json
from reactor.core.plan import Cadence

VALID_UNTIL = "valid_until"


def next_by_cadence(cadences: Iterable[Cadence], since: datetime) -> datetime | None:
    """The first instant after `since` at which one of them is due."""
    return min(filter(None, (_next(cadence, since) for cadence in cadences)), default=None)


def expiries(value: Json) -> Iterator[datetime]:
    """Every `valid_until`, at any depth."""
    if isinstance(value, dict) and (instant := read_instant(value.get(VALID_UNTIL))):
        yield instant
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(member, dict | list):
            yield from expiries(member)


def has_expired(value: Json, now: datetime) -> bool:
    return any(end <= now for end in expiries(value))


def _next(cadence: Cadence, since: datetime) -> datetime | None:
    if not cadence.cron:
        return since + timedelta(seconds=min(cadence.every, 100 * 365 * 86400))
    from cronsim import CronSim

    # In the hour that the clocks repeat, the first match may lie before `since`.
    instants = (local.astimezone(UTC) for local in CronSim(cadence.cron, since.astimezone(zone(cadence.zone))))
    return next((instant for instant in instants if instant > since), None)
