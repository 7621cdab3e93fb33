"""A table as a file: CSV, TSV, JSON Lines or a workbook. Text stays text, and the same table gives the same bytes."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reactor.core.errors import ReactorError, UsageError, suggest
from reactor.core.jsonvalue import Json
from reactor.queries.tables import KEY, STATE, Column, Table, as_text

# A spreadsheet calculates what starts so. Text that has apostrophes before it gets one more, so a reader can undo it.
_FORMULA = re.compile(r"'*\s*[-=+@\uff0b\uff0d\uff1d\uff20]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$')
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_575, 16_384, 32_767  # a sheet's limits
_FIRST_DAY = "1900-03-01"  # spreadsheets disagree on the days before it
_WIDEST, _MEASURED = 60, 200


class Format(NamedTuple):
    """`write` raises `ReactorError` before its first chunk, if the table does not fit."""

    media: str
    write: Callable[[Table], Iterator[bytes]]


def _separated(separator: str, table: Table) -> Iterator[bytes]:
    layout = table.layout
    # Without the mark, Excel reads UTF-8 as the machine's code page.
    yield (b"" if layout.is_ascii else codecs.BOM_UTF8) + _line(separator, layout.header)
    yield from (_line(separator, layout.cells(row)) for row in table.rows())


def _line(separator: str, values: list[Json]) -> bytes:
    cells = ("'" + v if isinstance(v, str) and _FORMULA.match(v) else as_text(v) for v in values)
    quoted = ('"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell for cell in cells)
    return (separator.join(quoted) + "\n").encode()


def _jsonl(table: Table) -> Iterator[bytes]:
    columns = table.layout.columns
    for row in table.rows():
        fields = {column.name: row.fields[column.field] for column in columns if column.field in row.fields}
        yield msgspec.json.encode({KEY: row.key} | fields | ({STATE: row.state} if row.state else {})) + b"\n"


def _xlsx(table: Table) -> Iterator[bytes]:
    from tempfile import TemporaryDirectory

    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import XlsxWriterException

    layout = table.layout
    if layout.rows > _MOST_ROWS or len(layout.header) > _MOST_COLUMNS:
        raise ReactorError(
            f"`{table.name}` has {layout.rows:,} rows and {len(layout.header):,} columns, and a sheet holds "
            f"{_MOST_ROWS:,} and {_MOST_COLUMNS:,}. Write it as CSV."
        )
    try:
        with TemporaryDirectory(prefix="reactor-") as folder:
            path = Path(folder, "table.xlsx")
            with Workbook(path, {"constant_memory": True, "tmpdir": folder}) as book:
                book.set_properties({"created": datetime(2000, 1, 1)})
                _Sheet(book, table).fill()
            with path.open("rb") as file:
                yield from iter(lambda: file.read(1 << 16), b"")
    except (OSError, XlsxWriterException) as error:
        raise ReactorError(f"Cannot make a workbook of `{table.name}`: {error}. Check the room in TMPDIR.") from None


class _Sheet:
    def __init__(self, book: Any, table: Table) -> None:
        self._table = table
        self._sheet = book.add_worksheet(re.sub(r"[^\w .-]", "_", table.name)[:31])
        # With the format `@`, a cell is still text after someone has edited it.
        self._text, self._heading = (book.add_format({"num_format": "@", "bold": bold}) for bold in (False, True))
        self._date, self._time, self._whole = (
            book.add_format({"num_format": form}) for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "0")
        )

    def fill(self) -> None:
        sheet, layout = self._sheet, self._table.layout
        first = [layout.cells(row) for row in islice(self._table.rows(), _MEASURED)]
        for x, (name, *values) in enumerate(zip(layout.header, *first, strict=True)):
            sheet.set_column(x, x, min(_WIDEST, 2 + max([len(name) + 2, *(len(as_text(v)) for v in values)])))
            self._write_text(0, x, name, self._heading)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, layout.rows, len(layout.header) - 1)
        for y, row in enumerate(self._table.rows(), 1):
            self._write_text(y, 0, row.key, self._text)
            for x, column in enumerate(layout.columns, 1):
                if (value := row.fields.get(column.field)) is not None:
                    self._write(y, x, value, column)
            if row.state:
                self._write_text(y, len(layout.columns) + 1, row.state, self._heading)

    def _write(self, y: int, x: int, value: Json, column: Column) -> None:
        kind = column.kind_of(value)
        if kind == "boolean":
            self._sheet.write_boolean(y, x, value)
        elif kind in ("integer", "number"):
            self._sheet.write_number(y, x, _Exact(value), self._whole if kind == "integer" else None)
        elif kind == "date" and value >= _FIRST_DAY:
            self._sheet.write_datetime(y, x, date.fromisoformat(value), self._date)
        elif kind == "text" and column.declared == "date" and (moment := _clock_time(value)):
            self._sheet.write_datetime(y, x, moment, self._time)
        else:
            self._write_text(y, x, as_text(value), self._text)

    def _write_text(self, y: int, x: int, words: str, style: object) -> None:
        if len(units := words.encode("utf-16-le")) > 2 * _LONGEST_CELL:
            note = f"… [cut: it has {len(words):,} characters, which is more than a cell holds]"
            words = units[: 2 * (_LONGEST_CELL - len(note))].decode("utf-16-le", "ignore") + note
        if words.startswith("<r>") and words.endswith("</r>"):  # which XlsxWriter would take for its own markup
            self._sheet.write_rich_string(y, x, words[0], words[1], words[2:], style)
        else:
            self._sheet.write_string(y, x, words, style)


def _clock_time(value: str) -> datetime | None:
    """A date with a time, if a cell can hold all of it. A cell has no zone."""
    with suppress(ValueError):
        if value >= _FIRST_DAY and (moment := datetime.strptime(value, "%Y-%m-%dT%H:%M:%S")).isoformat() == value:
            return moment
    return None


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, and some need 17 to read back the same."""

    def __format__(self, form: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


FORMATS = {
    "csv": Format("text/csv; charset=utf-8", partial(_separated, ",")),
    "tsv": Format("text/tab-separated-values; charset=utf-8", partial(_separated, "\t")),
    "jsonl": Format("application/x-ndjson", _jsonl),
    "xlsx": Format("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", _xlsx),
}


def format_named(name: str) -> Format:
    if name.lower() not in FORMATS:
        raise UsageError(f"`{name}` is not a format of a table. {suggest(name, FORMATS)}")
    return FORMATS[name.lower()]
