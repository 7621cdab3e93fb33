"""From CSV and TSV as people save them to rows, and from rows to items, by the fields that the contract declares."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object, brief
from reactor.core.records import DELETED
from reactor.dataflow.cells import (
    CURRENCY,
    amounts,
    convert,
    day_first,
    decimal_mark,
    is_blank,
    is_figure,
    is_truth_value,
    kind_of,
)
from reactor.sources.guide import Guide, likeness
from reactor.sources.items import Items, Unread

_TOTAL = (
    r"(?:grand |sub-?|sous-)?tota(?:l|ls|al|le|lt|les|ux)|sum|summ[ae]|suma|som[am]?|(?:gesamt|zwischen)summe|"
    r"(?:ins)?gesamt|razem|celkem|yhteensä|összesen|toplam|итого|всего|合計|合计|总计|總計|小計|小计|합계|average|mean"
)
_IS_TOTAL = re.compile(rf"\W*(?:{_TOTAL})\W*", re.IGNORECASE)
_SAYS_TOTAL = re.compile(rf"\b(?:{_TOTAL})\b", re.IGNORECASE)
_UNIT = re.compile(
    rf"\(.*\)|\[.*\]|(?:in )?(?:[{CURRENCY}%]|°[CF]?|USD|EUR|GBP|CHF|JPY|"
    r"[kmc]?[glm]|k?Wh?|lbs?|h|min|m?s|pcs|units|days)",
    re.IGNORECASE,
)
_LABEL_LENGTH = 40
_MAY_BE_TOTAL = "it looks like a total, and not an item; delete it or, if it is one, make it the first row"
_MAY_BE_NOTE = "it looks like a note under the table, and not an item; delete it, or the blank row above it"


_HEADER_WITHIN = 30
_ABOVE = "it fills every column, as an item does, and stands above the header; move it down, or delete it"
_SEPARATORS = ",;\t|"


class Row(NamedTuple):
    """`cells` ends with the last that holds anything."""

    line: int
    cells: list[str]
    after_blank: bool = False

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


def read_table(rows: list[Row], name: str, guide: Guide, point: bool = True) -> Items:
    """`point`: a number such as 1.234 is a decimal, unless the table's other numbers say otherwise."""
    if not rows:
        raise TextError("it has no header row. Put the fields' names above the items.")
    header = _find_header(rows[:_HEADER_WITHIN], guide)[1]
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    names = [guide.field_for(cell) or cell for cell in header.cells]
    grid = [row.cells + [""] * (len(names) - len(row.cells)) for row in body]
    doubts = _margins(grid, [row.after_blank for row in body])
    plain = [cells for number, cells in enumerate(grid) if number not in doubts]
    columns = [
        _Column(field, {"type": "boolean"} if field == DELETED else guide.fields.get(field, {}), [c[n] for c in plain])
        for n, field in enumerate(names)
    ]
    _require_header(header, columns, guide)
    _require_declared(header, columns, guide)
    reader = _RowReader(columns, guide, point)
    found = Items([], refused=[Unread(f"{name}:{row.line}", _ABOVE) for row in _items_above(header, rows, columns)])
    for number, (row, cells) in enumerate(zip(body, grid, strict=True)):
        if number in doubts and doubts[number] is None:
            continue
        item, fault = reader.read(cells)
        if cause := doubts.get(number) or fault:
            found.refused.append(Unread(f"{name}:{row.line}", cause, item))
        else:
            found.items.append(item)
            found.places.append(f"{name}:{row.line}")
    return found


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
    if missing := sorted(guide.required - set(names)):
        found = ", ".join(filter(None, header.cells))[:200]
        raise TextError(f"there is no column `{missing[0]}`. The header has: {found}.", header.line)


def _require_declared(header: Row, columns: list[_Column], guide: Guide) -> None:
    """A column with no type is text, and in text "12" + "3" is "123"."""
    for column in columns:
        if not column.schema and (expression := guide.calculated.get(likeness(column.name))):
            shown = next((cell for cell in column.cells if is_figure(cell) or is_truth_value(cell)), None)
            if shown:
                raise TextError(
                    f"`{expression}` uses the column `{column.name}`, which has no type, so {brief(shown)} would be "
                    f"text. Declare the column in the gateway's contract, as in `{column.name}` (number), "
                    "or as a date, boolean or string.",
                    header.line,
                )


class _RowReader:
    """Reads each row as the table's other rows show that it is written."""

    def __init__(self, columns: list[_Column], guide: Guide, point: bool) -> None:
        self._columns, self._guide = columns, guide
        numbers = [cell for c in columns if kind_of(c.schema) in ("number", "integer") for cell in c.cells]
        self._mark = decimal_mark(numbers, point)
        self._orders = [day_first(c.cells) if kind_of(c.schema) == "date" else None for c in columns]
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
        if cell:
            return convert(cell, schema, self._mark, days_first, required)
        return {"string": "", "array": []}.get(kind_of(schema)) if required and name != self._guide.key else None


def _put(item: Object, name: str, value: object, nested: bool) -> None:
    *above, last = name.split(".") if nested else [name]
    for step in above:
        item = item.setdefault(step, {})
        if not isinstance(item, dict):
            raise Rejected(f"`{step}` is also a column of its own")
    item[last] = value


def _margins(rows: list[list[str]], after_blank: list[bool]) -> dict[int, str | None]:
    """The rows that are written for a table's reader: units, totals and notes.

    By the row's index: None if it is certainly no item, or why it is in doubt.
    """
    found: dict[int, str | None] = {0: None} if _are_units(rows) else {}
    start, end = len(found), len(rows)
    # Notes are the last rows, each of one cell, where a blank row sets them apart from rows that are all wider.
    while end > start and _width(rows[end - 1]) == 1 and not any(map(is_figure, rows[end - 1])):
        end -= 1
    set_apart = start < end < len(rows) and after_blank[end] and not after_blank[end - 1]
    if not (set_apart and all(_width(row) > 1 for row in rows[start:end])):
        end = len(rows)
    found |= dict.fromkeys(range(end, len(rows)), _MAY_BE_NOTE)
    return found | {start + index: doubt for index, doubt in _totals(rows[start:end]).items()}


def _are_units(rows: list[list[str]]) -> bool:
    """Whether the first row holds only units, each over a column of figures."""
    units = {n: cell for n, cell in enumerate(rows[0]) if not is_blank(cell)} if rows else {}
    if not units or not all(_UNIT.fullmatch(cell) and not is_figure(cell) for cell in units.values()):
        return False
    below = ([row[n] for row in rows[1:] if row[n:] and not is_blank(row[n])] for n in units)
    return all(cells and all(map(is_figure, cells)) for cells in below)


def _totals(rows: list[list[str]]) -> dict[int, str | None]:
    """A total is certain only if it both says so and adds up. A firm may be called Total, and 3 may follow 1 and 2."""
    labelled = {n for n, row in enumerate(rows) if any(len(c) < _LABEL_LENGTH and _SAYS_TOTAL.search(c) for c in row)}
    if len(rows) < 2 or not (labelled or "" in rows[-1]):
        return {}
    columns = list(zip_longest(*rows, fillvalue=""))
    items = [n for n in range(len(rows)) if n not in labelled]
    always_filled = [column for column in columns if all(column[n] for n in items if n < len(rows) - 1)]
    serial = tuple(map(str, range(1, len(rows) + 1)))
    figures = zip(*(amounts(column) if column != serial else [None] * len(rows) for column in columns), strict=True)
    found: dict[int, str | None] = {}
    whole, section, above = [0.0] * len(columns), [0.0] * len(columns), 0
    for n, (row, numbers) in enumerate(zip(rows, figures, strict=True)):
        if above and (n in labelled or n == len(rows) - 1):
            sums = [
                bool(number) and any(math.isclose(number, total[column]) for total in (whole, section))
                for column, number in enumerate(numbers)
                if number is not None
            ]
            gaps, last = any(not column[n] for column in always_filled), not items or n >= items[-1]
            words = [cell for cell in row if cell and not is_figure(cell)]
            only_total = len(words) == 1 and _IS_TOTAL.fullmatch(words[0])
            if only_total and any(sums) and (gaps or (last and above > 1)):
                found[n] = None
            elif (
                (last and _IS_TOTAL.fullmatch(next(filter(None, row))) and (gaps or (only_total and sums)))
                or (n in labelled and any(sums) and (only_total or gaps or (last and above > 1)))
                or (gaps and sums and all(sums) and above > (2 if row[0] else 1))
            ):
                found[n] = _MAY_BE_TOTAL
        if n in found:
            section = [0.0] * len(columns)
        else:
            above += 1
            for column, number in enumerate(numbers):
                whole[column] += number or 0
                section[column] += number or 0
    return found


def _width(row: list[str]) -> int:
    return sum(map(bool, row))


def looks_like_table(source: str, guide: Guide) -> bool:
    first = source.lstrip().partition("\n")[0]
    return len(cells := re.split(f"[{_SEPARATORS}]", first)) > 1 and any(guide.field_for(cell) for cell in cells)


def split_rows(source: str, guide: Guide) -> tuple[list[Row], str]:
    """The rows, and their separator: the one that a `sep=` line states, or else the one that gives the best header."""
    csv.field_size_limit(2**31 - 1)
    stated = re.match(r'(\n*)"?sep=(.)"?[,;\t]*(?=\n)', source, re.IGNORECASE)
    source = stated[1] + source[stated.end() :] if stated else source
    separator = stated[2] if stated else max(_SEPARATORS, key=lambda separator: _fit(source, separator, guide))
    return list(_rows(source, separator)), separator


def _fit(source: str, separator: str, guide: Guide) -> tuple[int, int]:
    top: list[Row] = []
    with suppress(TextError):  # the wrong separator, or a fault that the full reading will name
        top.extend(islice(_rows(source[: 1 << 20], separator), _HEADER_WITHIN))
    return _find_header(top, guide)[0] if top else (0, 0)


def _rows(source: str, separator: str) -> Iterator[Row]:
    """The rows that hold anything, without their empty cells at the end."""
    if '" ' in source:  # spaces after a closing quote, and not those inside a cell
        source = re.sub(rf'(?<![^{re.escape(separator)}\n])( *+"(?:[^"]++|"")*+") *', r"\1", source)
    reader = csv.reader(io.StringIO(source), delimiter=separator, skipinitialspace=True, strict=True)
    line, after_blank = 1, False
    try:
        for raw in reader:
            cells = [re.sub(r'^="(.*)"$', r"\1", cell.strip()) for cell in raw]  # how Excel keeps `007` as text
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells, after_blank)
            line, after_blank = reader.line_num + 1, not cells
    except csv.Error as error:
        raise TextError(f'a quote is out of place ({error}). Write a " inside a cell as "".', line) from None
