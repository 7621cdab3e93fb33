"""Time zones, from the `tzdata` package alone. A machine's own copy may be older, or missing."""

from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo


@cache
def zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text().split())


@cache
def zone(name: str) -> ZoneInfo:
    """Raises `ValueError`."""
    if name not in zone_names():
        raise ValueError(f"`{name}` is not a time zone; name one such as Europe/Paris")
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        return ZoneInfo.from_file(file, name)
