"""What stands among the sources' cursors, unsigned: working state, and the first renders that have not ended."""

from collections.abc import Iterable

from reactor.core.jsonvalue import Object, decode, text
from reactor.core.records import Unit
from reactor.ledger.reader import Reader

WORKING_STATE = "@shelf/"
_SOURCE = "@unfinished"


def stored_working_state(ledger: Reader) -> set[tuple[str, str, str]]:
    """Each map's name, a key, and its value as JSON."""
    return set(ledger.cursors_under(WORKING_STATE))


def read_working_state(ledger: Reader) -> dict[str, Object]:
    maps: dict[str, Object] = {}
    for name, key, value in sorted(stored_working_state(ledger)):
        maps.setdefault(name, {})[key] = decode(value)
    return maps


def unfinished(ledger: Reader) -> list[Unit]:
    """The units whose first render has begun and not ended. No receipt tells of them."""
    return [Unit(*decode(item)) for item in ledger.cursor(_SOURCE)]


def as_cursor(units: Iterable[Unit], begun: bool) -> tuple[str, dict[str, str | None]]:
    return _SOURCE, {text(list(unit)): "begun" if begun else None for unit in units}
