"""The first renders that have begun and not ended. No receipt tells of them, so they stand among the cursors."""

from collections.abc import Iterable

from reactor.core.jsonvalue import decode, text
from reactor.core.records import Unit
from reactor.ledger.reader import Reader

_SOURCE = "@unfinished"


def unfinished(ledger: Reader) -> list[Unit]:
    return [Unit(*decode(item)) for item in ledger.cursor(_SOURCE)]


def as_cursor(units: Iterable[Unit], begun: bool) -> tuple[str, dict[str, str | None]]:
    return _SOURCE, {text(list(unit)): "begun" if begun else None for unit in units}
