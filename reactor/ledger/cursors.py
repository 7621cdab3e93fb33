"""What stands among the sources' cursors, unsigned: working state, and the renders that have not ended."""

from collections.abc import Mapping

from reactor.core.jsonvalue import Object, decode, text
from reactor.core.records import Unit
from reactor.ledger.reader import Reader

WORKING_STATE = "@shelf/"
FIRST, AGAIN = "begun", "again"
_SOURCE = "@unfinished"


def stored_working_state(ledger: Reader) -> set[tuple[str, str, str]]:
    """Each map's name, a key, and its value as JSON."""
    return set(ledger.cursors_under(WORKING_STATE))


def read_working_state(ledger: Reader) -> dict[str, Object]:
    maps: dict[str, Object] = {}
    for name, key, value in sorted(stored_working_state(ledger)):
        maps.setdefault(name, {})[key] = decode(value)
    return maps


def unfinished(ledger: Reader) -> dict[Unit, str]:
    """The units whose render has begun and not ended, and whether it is their `FIRST`. No receipt tells of them."""
    return {Unit(*decode(item)): which for item, which in ledger.cursor(_SOURCE).items()}


def as_cursor(units: Mapping[Unit, str | None]) -> tuple[str, dict[str, str | None]]:
    return _SOURCE, {text(list(unit)): which for unit, which in units.items()}
