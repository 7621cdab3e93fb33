"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import Object
from reactor.sources.cells import convert, day_first, decimal_mark, kind_of
from reactor.sources.guide import Guide

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_DELETED: Object = {"type": "boolean"}


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


def looks_like_table(source: str, guide: Guide) -> bool:
    first = source.lstrip().partition("\n")[0]
    return len(cells := re.split(f"[{_SEPARATORS}]", first)) > 1 and any(guide.field_for(cell) for cell in cells)


def read_table(source: str, guide: Guide) -> list[tuple[int, Object | Rejected]]:
    """Each row by its line: the item, or what is wrong with it."""
    csv.field_size_limit(2**31 - 1)
    declared = re.match(r'"?sep=(.)"?[,;\t]*\n', source, re.IGNORECASE)
    source = "\n" + source[declared.end() :] if declared else source
    separator = declared[1] if declared else max(_SEPARATORS, key=lambda sep: _header(source, sep, guide)[0])
    header = _header(source, separator, guide)[1]
    if header is None:
        raise TextError("it has no header row. Put the fields' names above the items.")
    if not any(map(guide.field_for, header.cells)) and any(map(_NUMBER.fullmatch, header.cells)):
        remedy = f"Put the fields' names, such as `{guide.key}`, above the items."
        raise TextError(f"this row holds numbers and names no field, so it is no header. {remedy}", header.line)
    names = [guide.field_for(cell) or cell for cell in header.cells]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise TextError(f"two columns are both `{twice[0]}`. Rename one.", header.line)
    if missing := sorted(guide.required - set(names)):
        found = ", ".join(filter(None, header.cells))[:200]
        raise TextError(f"there is no column `{missing[0]}`. The header has: {found}.", header.line)
    rows = [row for row in _rows(source, separator) if row.line > header.line and row.cells != header.cells]
    schemas = [_DELETED if name == "_deleted" else guide.fields.get(name, {}) for name in names]
    columns = [[row.cells[n] for row in rows if row.cells[n:]] for n in range(len(names))]
    numbers = [
        c for s, cells in zip(schemas, columns, strict=True) if kind_of(s) in ("number", "integer") for c in cells
    ]
    # Where commas part the cells, a number written only with a point is the plain case.
    mark = decimal_mark(numbers) or ("." if separator != ";" and not any("," in n for n in numbers) else None)
    orders = [day_first(cells) if kind_of(s) == "date" else None for s, cells in zip(schemas, columns, strict=True)]

    def item(row: _Row) -> Object | Rejected:
        if row.cells[len(names) :] or any(cell and not name for name, cell in zip(names, row.cells, strict=False)):
            return Rejected("it has a cell under no header; name the column, or quote cells that hold the separator")
        found: Object = {}
        for name, cell, schema, order in zip(names, row.cells + [""] * len(names), schemas, orders, strict=False):
            try:
                if cell:
                    _put(found, name, convert(cell, schema, mark, order), name in guide.fields)
                elif name in guide.required and name != guide.key and kind_of(schema) in ("string", "array"):
                    _put(found, name, "" if kind_of(schema) == "string" else [], nested=True)
            except Rejected as error:
                return Rejected(f"`{name}`: {error}")
        return found

    return [(row.line, item(row)) for row in rows]


def _rows(source: str, separator: str) -> Iterator[_Row]:
    """The rows that hold anything, without their empty cells at the end."""
    if '" ' in source:  # spaces after a closing quote, and not those inside a cell
        source = re.sub(rf'(?<![^{re.escape(separator)}\n])( *+"(?:[^"]++|"")*+") *', r"\1", source)
    lines = io.StringIO(source)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for raw in reader:
            cells = [re.sub(r'^="(.*)"$', r"\1", cell.strip()) for cell in raw]  # how Excel keeps `007` as text
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise TextError(f'a quote is out of place ({error}). Write a " inside a cell as "".', line) from None


def _header(source: str, separator: str, guide: Guide) -> tuple[tuple[int, int], _Row | None]:
    """How well the separator fits, and the first row with the most known fields, or else as wide as the table."""
    top: list[_Row] = []
    with suppress(TextError):  # the wrong separator, or a fault that the full reading will name
        top.extend(islice(_rows(source[: 1 << 20], separator), _HEADER_WITHIN))
    if not top:
        return (0, 0), None
    known = [sum(guide.field_for(cell) is not None for cell in row.cells if cell) for row in top]
    usual = Counter(row.width for row in top if row.width > 1).most_common(1)
    width = usual[0][0] if usual else 1
    # A header may have an empty cell, as over a data frame's index. A title has just one that is not.
    wide = (row for row in top if len(row.cells) >= width and row.width >= min(width, 2))
    header = top[known.index(max(known))] if max(known) else next(wide)
    return (max(known), header.width if len(header.cells) >= width else 0), header


def _put(item: Object, name: str, value: object, nested: bool) -> None:
    *above, last = name.split(".") if nested else [name]
    for step in above:
        item = item.setdefault(step, {})
        if not isinstance(item, dict):
            raise Rejected(f"`{step}` is also a column of its own")
    item[last] = value
