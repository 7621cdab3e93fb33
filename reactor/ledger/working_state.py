"""Where derived bodies' working state is stored: among the cursors, unsigned. `verify` derives it again."""

from reactor.core.jsonvalue import Object, decode
from reactor.ledger.reader import Reader

WORKING_STATE = "@shelf/"


def stored_working_state(ledger: Reader) -> set[tuple[str, str, str]]:
    """Each map's name, a key, and its value as JSON."""
    return set(ledger.cursors_under(WORKING_STATE))


def read_working_state(ledger: Reader) -> dict[str, Object]:
    maps: dict[str, Object] = {}
    for name, key, value in sorted(stored_working_state(ledger)):
        maps.setdefault(name, {})[key] = decode(value)
    return maps
