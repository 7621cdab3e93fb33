"""The first renders that have begun and not ended. No receipt tells of them, so they stand among the cursors."""

from collections.abc import Iterable

from reactor.core.jsonvalue import decode, text
from reactor.core.records import Unit
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer

_SOURCE = "@unfinished"


def unfinished(ledger: Reader) -> list[Unit]:
    return [Unit(*decode(item)) for item in ledger.cursor(_SOURCE)]


def note_begun(ledger: Writer, unit: Unit) -> None:
    ledger.move_cursor(_SOURCE, {text(list(unit)): "begun"})


def note_ended(ledger: Writer, units: Iterable[Unit]) -> None:
    ledger.move_cursor(_SOURCE, dict.fromkeys(text(list(unit)) for unit in units))
