"""From CSV and TSV as people save them to rows, and from rows to items, by the fields that the contract declares."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object, brief
from reactor.core.records import DELETED
from reactor.dataflow.cells import (
    convert,
    custom_of,
    day_first,
    decimal_mark,
    is_blank,
    is_figure,
    is_more_than_text,
    kind_of,
)
from reactor.sources.guide import Guide, likeness
from reactor.sources.items import SIZE_LIMIT, Items, Unread
from reactor.sources.margins import Margins

_HEADER_WITHIN, _FIGURE_LENGTH = 30, 40
_PIECE_ROWS, _PIECE_SIZE = 10_000, 4 << 20
_ABOVE = "it fills every column, as an item does, and stands above the header; move it down, or delete it"
_CALCULATE = "open the workbook in a spreadsheet program, calculate all of it, and save it"
_GUARD = re.compile(r"^'(?='*\s*[-=+@\uff0b\uff0d\uff1d\uff20])")
_SEPARATORS = ",;\t|"


class Number(str):
    """A workbook's cell that holds a number, so that its point can only be a decimal one."""


class Failed(str):
    """A workbook's cell whose formula gave an error, such as #DIV/0!."""


class Uncalculated(str):
    """A workbook's cell that has a formula, and no value saved with it."""


class Row(NamedTuple):
    """`cells` ends with the last that holds anything. A row `is_total` if its own formula says so."""

    line: int
    cells: list[str]
    after_blank: bool = False
    is_total: bool = False

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


class _Column(NamedTuple):
    name: str
    schema: Object
    cells: list[str]

    @property
    def holds_figures(self) -> bool:
        filled = [cell for cell in self.cells if not is_blank(cell)]
        return bool(self.name and filled) and all(map(is_figure, filled))


def read_table(rows: Callable[[], Iterable[Row]], name: str, guide: Guide, point: bool = True) -> Iterator[Items]:
    """A piece at a time. `rows` gives them from the top, and a long table is gone through twice.

    `point`: a number such as 1.234 is a decimal, unless the table's other numbers say otherwise.
    """
    if not (top := list(islice(rows(), _HEADER_WITHIN))):
        raise TextError("it has no header row. Put the fields' names above the items.")
    header, reader = header_of(top, guide), None
    names = [guide.field_for(cell) or str(cell) for cell in header.cells]

    def below() -> Iterator[Row]:
        return (row for row in rows() if row.line > header.line and row.cells != header.cells and not row.is_total)

    is_long = not next(_pieces(below()))[1]
    customs = _customs((row.cells for row in below()), len(names)) if is_long else []
    margins = Margins(customs)
    for body, ends in _pieces(below()):
        grid = [row.cells + [""] * (len(names) - len(row.cells)) for row in body]
        doubts, found = margins.of(grid, [row.after_blank for row in body], ends), Items([])
        plain = [cells for number, cells in enumerate(grid) if number not in doubts]
        columns = [_Column(field, _schema(field, guide), [row[n] for row in plain]) for n, field in enumerate(names)]
        if reader is None:
            _require_header(header, columns, guide)
            reader = _RowReader(columns, guide, point, customs or _customs(plain, len(names)))
            found.refused.extend(Unread(f"{name}:{row.line}", _ABOVE) for row in _items_above(header, top, columns))
        _require_declared(header, columns, guide)
        for number, (row, cells) in enumerate(zip(body, grid, strict=True)):
            if number in doubts and doubts[number] is None:
                continue
            item, fault = reader.read(cells)
            if cause := doubts.get(number) or fault:
                found.refused.append(Unread(f"{name}:{row.line}", cause, item))
            else:
                found.items.append(item)
                found.places.append(f"{name}:{row.line}")
        yield found


def _pieces(rows: Iterator[Row]) -> Iterator[tuple[list[Row], bool]]:
    """Each with whether it is the last, which is never short, so that totals and notes have rows to be told from."""
    piece, size = list[Row](), 0
    for row in rows:
        piece.append(row)
        size += sum(map(len, row.cells))
        if len(piece) > 2 * _PIECE_ROWS or (size > 2 * _PIECE_SIZE and len(piece) > 3):
            yield piece[: len(piece) // 2], False
            piece, size = piece[len(piece) // 2 :], size // 2
    yield piece, True


def _customs(rows: Iterable[list[str]], width: int) -> list[list[str]]:
    """For each column, one cell for each way in which it writes a number or a date."""
    shown = [dict[object, str]() for _ in range(width)]
    for cells in rows:
        for found, cell in zip(shown, cells, strict=False):
            if len(cell) < _FIGURE_LENGTH and not (cell[:1].isalpha() or isinstance(cell, Number)):
                found[custom_of(cell)] = cell
    return [list(found.values()) for found in shown]


def _schema(name: str, guide: Guide) -> Object:
    """An object whose members are declared may have a column for each, or one that holds its JSON."""
    is_object = any(field.startswith(f"{name}.") for field in guide.fields)
    return {"type": "boolean"} if name == DELETED else guide.fields.get(name, {"type": "object"} if is_object else {})


def header_of(rows: list[Row], guide: Guide) -> Row:
    return _find_header(rows[:_HEADER_WITHIN], guide)[1]


def _find_header(top: list[Row], guide: Guide) -> tuple[tuple[int, int], Row]:
    """How good a header it is, and the first row with the most known fields, or else as wide as the table."""
    known = [sum(guide.field_for(cell) is not None for cell in row.cells if cell) for row in top]
    usual = Counter(row.width for row in top if row.width > 1).most_common(1)
    width = usual[0][0] if usual else 1
    # A header may have an empty cell, as over a data frame's index. A title has just one that is not.
    wide = (row for row in top if len(row.cells) >= width and row.width >= min(width, 2))
    header = top[known.index(max(known))] if max(known) else next(wide)
    return (max(known), header.width if len(header.cells) >= width else 0), header


def _items_above(header: Row, rows: list[Row], columns: list[_Column]) -> list[Row]:
    """A title is narrower than its table, is set apart by a blank row or a `#`, or has a word over figures."""
    start = end = rows.index(header)
    while start and not rows[start].after_blank:
        start -= 1
    return [
        row
        for row in rows[start:end]
        if row.width >= header.width > 1
        and not row.cells[0].startswith("#")
        and all(is_figure(cell) or not column.holds_figures for column, cell in zip(columns, row.cells, strict=False))
    ]


def _require_header(header: Row, columns: list[_Column], guide: Guide) -> None:
    """A row is known for the header by a name that the contracts use, or by a word that stands over figures."""
    if not any(map(guide.knows, header.cells)):
        if any(map(is_figure, header.cells)):
            remedy = f"Put the fields' names, such as `{guide.key}`, above the items."
            raise TextError(f"this row holds numbers and names no field, so it is no header. {remedy}", header.line)
        if guide.node and not any(column.holds_figures for column in columns):
            first = next(filter(None, header.cells))[:80]
            raise TextError(
                "this row names no field of the contract, so it could be the header or the first item. "
                f"Put a header above it or, if it is one, declare a column in the contract, as in `{first}` (string).",
                header.line,
            )
    names = [column.name for column in columns]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise TextError(f"two columns are both `{twice[0]}`. Rename one.", header.line)
    if missing := sorted(name for name in guide.required - set(names) if name.partition(".")[0] not in names):
        found = ", ".join(filter(None, header.cells))[:200]
        raise TextError(f"there is no column `{missing[0]}`. The header has: {found}.", header.line)


def _require_declared(header: Row, columns: list[_Column], guide: Guide) -> None:
    """A column with no type is text, and in text "12" + "3" is "123"."""
    for column in columns:
        if not column.schema and (expression := guide.calculated.get(likeness(column.name))):
            shown = next(filter(is_more_than_text, column.cells), None)
            if shown:
                raise TextError(
                    f"`{expression}` uses the column `{column.name}`, which has no type, so {brief(str(shown))} would "
                    f"be text. Declare the column in the gateway's contract, as in `{column.name}` (number), "
                    "or as a date, boolean or string.",
                    header.line,
                )


class _RowReader:
    """Reads each row as the table's other rows show that it is written."""

    def __init__(self, columns: list[_Column], guide: Guide, point: bool, customs: list[list[str]]) -> None:
        self._columns, self._guide = columns, guide
        shown = [(kind_of(column.schema), cells) for column, cells in zip(columns, customs, strict=True)]
        self._mark = decimal_mark([c for kind, cells in shown if kind in ("number", "integer") for c in cells], point)
        self._orders = [day_first(cells) if kind == "date" else None for kind, cells in shown]
        # A data frame numbers its rows in a first column with no name.
        first = columns[0].cells
        self._numbered = any(first == [str(n) for n in range(start, start + len(first))] for start in (0, 1))

    def read(self, cells: list[str]) -> tuple[Object, str | None]:
        """What can be read of a row, and the first thing that is wrong with it."""
        named = [bool(column.name) or (n == 0 and self._numbered) for n, column in enumerate(self._columns)]
        faults = {}
        if cells[len(named) :] or any(cell and not name for name, cell in zip(named, cells, strict=False)):
            faults[""] = "it has a cell under no header; name the column, or quote cells that hold the separator"
            cells = cells[:1]  # any other may have slipped into the wrong column
        item: Object = {}
        for (name, schema, _), cell, order in zip(self._columns, cells, self._orders, strict=False):
            try:
                if name and (value := self._value(name, schema, cell, order)) is not None:
                    _put(item, name, value, nested=name in self._guide.fields)
            except Rejected as error:
                faults[name] = f"`{name}`: {error}"
        # Of a removal only the key counts.
        counted = (fault for name, fault in faults.items() if not item.get(DELETED) or name in ("", self._guide.key))
        return item, next(counted, None)

    def _value(self, name: str, schema: Object, cell: str, days_first: bool | None) -> Json:
        required = name in self._guide.required
        if isinstance(cell, Uncalculated):
            raise Rejected(f"the formula {brief(str(cell))} has no value yet; {_CALCULATE}")
        if isinstance(cell, Failed) and name in self._guide.fields:
            if required or name == self._guide.key or not is_blank(cell):
                raise Rejected(f"its formula gives {cell}; mend it in the workbook")
            return None
        if cell:
            return convert(str(cell), schema, "." if isinstance(cell, Number) else self._mark, days_first, required)
        return {"string": "", "array": []}.get(kind_of(schema)) if required and name != self._guide.key else None


def _put(item: Object, name: str, value: object, nested: bool) -> None:
    *above, last = name.split(".") if nested else [name]
    for step in above:
        item = item.setdefault(step, {})
        if not isinstance(item, dict):
            raise Rejected(f"`{step}` is also a column of its own")
    item[last] = value


def looks_like_table(source: str, guide: Guide) -> bool:
    first = source.lstrip().partition("\n")[0]
    return len(cells := re.split(f"[{_SEPARATORS}]", first)) > 1 and any(guide.field_for(cell) for cell in cells)


def text_table(blocks: Callable[[], Iterator[str]], name: str, guide: Guide) -> Iterator[Items]:
    """`blocks` gives the text in whole lines. A `sep=` line states the separator, or else it gives the best header."""
    csv.field_size_limit(2**31 - 1)
    first = next(blocks())
    stated = re.match(r'(\n*)"?sep=(.)"?[,;\t]*(?=\n)', first, re.IGNORECASE)
    first = stated[1] + first[stated.end() :] if stated else first
    separator = stated[2] if stated else max(_SEPARATORS, key=partial(_fit, first, guide))

    def rows() -> Iterator[Row]:
        is_guarded = None  # as `show` writes a table, with a `'` before what could pass for a formula
        for row in _rows(chain([first], islice(blocks(), 1, None)), separator):
            is_guarded = row.cells[0] == "key" if is_guarded is None else is_guarded
            yield row._replace(cells=[_GUARD.sub("", cell) for cell in row.cells]) if is_guarded else row

    # Semicolons part the cells where commas are decimal marks.
    return read_table(rows, name, guide, point=separator != ";")


def _fit(source: str, guide: Guide, separator: str) -> tuple[int, int]:
    top: list[Row] = []
    with suppress(TextError):  # the wrong separator, or a fault that the full reading will name
        top.extend(islice(_rows([source[: 1 << 20]], separator), _HEADER_WITHIN))
    return _find_header(top, guide)[0] if top else (0, 0)


def _rows(blocks: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that hold anything, without their empty cells at the end. A quoted cell may go on in the next block."""
    spaced = re.compile(rf'(?<![^{re.escape(separator)}\n])( *+"(?:[^"]++|"")*+") *')  # after a closing quote
    line, after_blank, rest, cause = 1, False, "", ""
    for block in blocks:
        source, start, rest = rest + block, line, ""
        tidy = io.StringIO(spaced.sub(r"\1", source) if '" ' in source else source)
        reader = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for raw in reader:
                cells = [_as_text(cell.strip()) for cell in raw]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield Row(line, cells, after_blank)
                line, after_blank = start + reader.line_num, not cells
        except csv.Error as error:
            rest, cause = source.split("\n", line - start)[-1], str(error)
            if "end of data" not in cause or len(rest) > SIZE_LIMIT:
                break
    if rest:
        raise TextError(f'a quote is out of place ({cause}). Write a " inside a cell as "".', line)


def _as_text(cell: str) -> str:
    """Excel keeps `007` as text by writing `="007"`."""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') and len(cell) > 2 else cell
