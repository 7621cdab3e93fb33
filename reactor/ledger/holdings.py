"""A source's holdings, for one that has more of them than memory does."""

from collections.abc import Iterator

from reactor.ledger.reader import Reader

_OF_SOURCE = "FROM cursors WHERE source = ? AND item NOT GLOB '@*'"


def holdings_of(ledger: Reader, source: str) -> Iterator[tuple[str, str]]:
    return ledger._rows(f"SELECT item, seen {_OF_SOURCE}", [source])


def size_of_holdings(ledger: Reader, source: str) -> tuple[int, int]:
    """In items, and in characters."""
    items, size = next(ledger._rows(f"SELECT count(*), total(length(seen)) {_OF_SOURCE}", [source]))
    return items, int(size)
