"""Time, as a value that can be replaced, and time zones."""

from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo

_LONGEST_NAP = 300.0


class Clock:
    """Override both methods to simulate time."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep_until(self, instant: datetime) -> None:
        import asyncio  # which the commands that only read can do without

        # The event loop's own clock stands still while the machine is suspended, so look up now and then.
        while (remaining := (instant - self.now()).total_seconds()) > 0:
            await asyncio.sleep(min(remaining, _LONGEST_NAP))


def stamp(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def read_instant(written: object) -> datetime | None:
    """An ISO 8601 date or time, taken as UTC if it names no zone."""
    try:
        instant = datetime.fromisoformat(written.strip()) if isinstance(written, str) else None
        return instant and instant.replace(tzinfo=instant.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def retry_after(header: str) -> float:
    """An HTTP Retry-After, which is seconds or a date, as seconds of at most a day."""
    from email.utils import parsedate_to_datetime

    try:
        seconds = (
            float(header)
            if header[:1].isdigit()
            else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError):
        return 0
    return min(max(seconds, 0), 86400)


@cache
def zone_names() -> frozenset[str]:
    from importlib.resources import files

    return frozenset(files("tzdata").joinpath("zones").read_text().split())


@cache
def zone(name: str) -> "ZoneInfo":
    """From the `tzdata` package alone, since a machine's own copy may be older, or missing. Raises `ValueError`."""
    from importlib.resources import files
    from zoneinfo import ZoneInfo

    if name not in zone_names():
        raise ValueError(f"`{name}` is not a time zone; name one such as Europe/Paris")
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file, name)
