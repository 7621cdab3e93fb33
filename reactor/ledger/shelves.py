"""Where the reflexes' shelves are stored: among the cursors, unsigned. `verify` derives them again."""

from collections.abc import Iterator

from reactor.core.jsonvalue import Object, decode, text
from reactor.ledger.reader import Reader

_PREFIX = "@shelf/"


def shelf_rows(ledger: Reader) -> Iterator[tuple[str, str, str]]:
    """Each shelf's name, a key, and its value as JSON."""
    return ledger.cursors_under(_PREFIX)


def read_shelves(ledger: Reader) -> dict[str, Object]:
    shelves: dict[str, Object] = {}
    for name, key, value in shelf_rows(ledger):
        shelves.setdefault(name, {})[key] = decode(value)
    return shelves


def as_cursors(changed: dict[str, Object]) -> Iterator[tuple[str, dict[str, str | None]]]:
    for name, items in changed.items():
        yield _PREFIX + name, {key: None if value is None else text(value) for key, value in items.items()}
