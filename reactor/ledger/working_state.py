"""Where derived bodies' working state is stored: among the cursors, unsigned. `verify` derives it again."""

from reactor.core.jsonvalue import Object, decode
from reactor.ledger.reader import Reader

WORKING_STATE = "@shelf/"


def stored_working_state(ledger: Reader) -> set[tuple[str, str, str]]:
    """Each map's name, a key, and its value as JSON."""
    query = (
        f"SELECT substr(source, {len(WORKING_STATE) + 1}), item, seen FROM cursors WHERE source GLOB '{WORKING_STATE}*'"
    )
    return set(ledger.rows(query))


def read_working_state(ledger: Reader) -> dict[str, Object]:
    maps: dict[str, Object] = {}
    for name, key, value in sorted(stored_working_state(ledger)):
        maps.setdefault(name, {})[key] = decode(value)
    return maps
