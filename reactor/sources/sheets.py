"""The cells of a workbook's sheets, from .xlsx, .xls and .ods alike, each as the text that stands for its value."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree

from reactor.sources.packed import FileError, locked
from reactor.sources.tables import Failed, Number, Uncalculated

_CELL_LIMIT = 10_000_000
_SUM = re.compile(r"(?i)(?:of:)?=?(?:SUM\(|SUBTOTAL\(\d+[,;])\[?\.?\$?([A-Z]+)\$?\d+:\.?\$?\1\$?(\d+)\]?\)")
_TABLE_SUM = re.compile(r"(?i)=?SUBTOTAL\(\d+,\w*\[[^@#].*\]\)")  # the total row of one of Excel's tables


class Merge(NamedTuple):
    """Rows count from 1, as a spreadsheet shows them, and columns from 0. Both ends are inside."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Grid:
    """`rows` has those that hold anything, by number. `sums` have a formula that adds up its own column."""

    rows: dict[int, list[str]] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)
    sums: set[int] = field(default_factory=set)
    with_typed_numbers: set[int] = field(default_factory=set)
    width: int = 0

    def is_total(self, row: int) -> bool:
        """An item may have such a formula too, as a balance that is carried forward, but it has figures of its own."""
        return row in self.sums and row not in self.with_typed_numbers

    def put(self, row: int, column: int, cell: str, formula: str = "") -> None:
        if formula and _adds_up_above(formula, row, column):
            self.sums.add(row)
        elif not formula and isinstance(cell, Number):
            self.with_typed_numbers.add(row)
        if cell:
            cells, self.width = self.rows.setdefault(row, []), max(self.width, column + 1)
            self.require_room(0, 0)
            cells += [""] * (column + 1 - len(cells))
            cells[column] = cell

    def require_room(self, more_rows: int, width: int) -> None:
        if (len(self.rows) + more_rows) * max(self.width, width) > _CELL_LIMIT:
            raise FileError(f"a sheet has more than the limit of {_CELL_LIMIT:,} cells. Split it.")


class Sheet(NamedTuple):
    name: str
    is_hidden: bool
    read: Callable[[], Grid]


def xlsx_sheets(data: bytes) -> list[Sheet]:
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # of all that it would lose in writing the file back
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
    # A program that writes formulas and calculates none leaves this mark, and a 0 or nothing for each value.
    is_stale = re.search(rb'fullCalcOnLoad="(1|true)"', zipfile.ZipFile(io.BytesIO(data)).read("xl/workbook.xml"))
    return [
        Sheet(sheet.title, sheet.sheet_state != "visible", partial(_xlsx_grid, book, sheet, bool(is_stale)))
        for sheet in book.worksheets
    ]


def _xlsx_grid(book: Any, sheet: Any, is_stale: bool) -> Grid:
    """By openpyxl's parser, since its rows give a formula or its value and not both, and no merged cells."""
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.utils.escape import unescape
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    grid, forms = Grid(), dict[int, str]()

    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: ElementTree.Element) -> None:
            found, formula = super().parse_cell(element), element.find(FORMULA_TAG)
            value, style = found["value"], found["style_id"] or 0
            if style not in forms:
                forms[style] = ReadOnlyCell(sheet, **found).number_format if style else ""
            if found["data_type"] == "e":
                cell: str = Failed(value or "")
            elif formula is not None and found["data_type"] == "n" and (value is None or (is_stale and value == 0)):
                cell = Uncalculated(f"={formula.text or ''}")
            else:
                if isinstance(value, str) and "_x" in value:  # an emoji may be escaped in two halves
                    value = unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
                cell = _cell(value, forms[style])
            grid.put(found["row"], found["column"] - 1, cell, "" if formula is None else formula.text or "=")

    with sheet._get_source() as source:
        dates = {"epoch": book.epoch, "date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        parser = Parser(source, sheet._shared_strings, data_only=True, **dates)
        for _ in parser.parse():
            parser.row_dimensions.clear()
    merged = parser.merged_cells.mergeCell if parser.merged_cells else ()
    grid.merges = [Merge(m.min_row, m.min_col - 1, m.max_row, m.max_col - 1) for m in merged]
    return grid


def xls_sheets(data: bytes) -> list[Sheet]:
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        raise locked() if "encrypted" in str(error) else error from None

    def cell(found: Any) -> str:
        written = book.format_map.get(book.xf_list[found.xf_index].format_key)
        form = (written and written.format_str) or ""
        if found.ctype == xlrd.XL_CELL_ERROR:
            return Failed(xlrd.error_text_from_code[found.value])
        if found.ctype == xlrd.XL_CELL_DATE and (found.value < 1 or form.lower().startswith("[h")):
            return _cell(timedelta(found.value))
        if found.ctype == xlrd.XL_CELL_DATE:
            return _cell(xlrd.xldate_as_datetime(found.value, book.datemode))
        return _cell(bool(found.value) if found.ctype == xlrd.XL_CELL_BOOLEAN else found.value, form)

    def read(sheet: Any) -> Grid:
        grid = Grid(merges=[Merge(top + 1, left, end, beyond - 1) for top, end, left, beyond in sheet.merged_cells])
        for row in range(sheet.nrows):
            for column, found in enumerate(sheet.row(row)):
                grid.put(row + 1, column, cell(found))
        return grid

    return [Sheet(sheet.name, bool(sheet.visibility), partial(read, sheet)) for sheet in book.sheets()]


_OFFICE, _TABLE, _TEXT, _STYLE = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text", "style")
)
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


def ods_sheets(data: bytes) -> list[Sheet]:
    """Read from its XML, since the libraries for it give an empty cell for an error and know of no merged ones."""
    grids, hidden, grid, row = dict[tuple[str, bool], Grid](), set[str | None](), Grid(), 1
    with zipfile.ZipFile(io.BytesIO(data)).open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{_STYLE}style" and element.find(f"*[@{_TABLE}display='false']") is not None:
                hidden.add(element.get(f"{_STYLE}name"))
            elif element.tag == f"{_TABLE}table-row":
                row += _ods_row(element, grid, row)
                element.clear()
            elif element.tag == f"{_TABLE}table":
                grids[element.get(f"{_TABLE}name", ""), element.get(f"{_TABLE}style-name") in hidden] = grid
                grid, row = Grid(), 1
    return [Sheet(*about, partial(grids.__getitem__, about)) for about in grids]


def _ods_row(row: ElementTree.Element, grid: Grid, number: int) -> int:
    """Returns how many rows it stands for."""

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    height, column = count(row, "rows-repeated"), 0
    for element in row:
        width = count(element, "columns-repeated")
        if element.tag == f"{_TABLE}table-cell" and (cell := _ods_cell(element)):
            grid.require_room(height - 1, column + width)
            for at in ((number + down, column + across) for down in range(height) for across in range(width)):
                grid.put(*at, cell, element.get(f"{_TABLE}formula", ""))
            if (spans := (count(element, "rows-spanned"), count(element, "columns-spanned"))) != (1, 1):
                grid.merges.append(Merge(number, column, number + spans[0] - 1, column + spans[1] - 1))
        column += width
    return height


def _ods_cell(element: ElementTree.Element) -> str:
    shown = "\n".join("".join(_ods_text(paragraph)) for paragraph in element.iterfind(f"{_TEXT}p"))
    kind = element.get(f"{_OFFICE}value-type")
    if element.get(f"{_CALC}value-type") == "error":
        return Failed(shown)
    if kind in ("float", "percentage", "currency"):
        padding = re.sub(r"\d", "0", shown) if re.fullmatch(r"0[-\d ]+", shown) else ""
        return _cell(float(element.attrib[f"{_OFFICE}value"]), padding)
    if kind == "date":
        return _cell(datetime.fromisoformat(element.attrib[f"{_OFFICE}date-value"]))
    if kind == "time" and (span := re.fullmatch(r"PT(\d+)H(\d+)M([\d.]+)S", element.attrib[f"{_OFFICE}time-value"])):
        return _cell(timedelta(hours=int(span[1]), minutes=int(span[2]), seconds=float(span[3])))
    if kind == "boolean":
        return element.attrib[f"{_OFFICE}boolean-value"]
    is_uncalculated = not kind and element.get(f"{_TABLE}formula") and not len(element)
    return Uncalculated(element.attrib[f"{_TABLE}formula"].removeprefix("of:")) if is_uncalculated else _cell(shown)


def _ods_text(element: ElementTree.Element) -> Iterator[str]:
    spaces = " " * min(int(element.get(f"{_TEXT}c", 1)), 1000)
    yield {f"{_TEXT}s": spaces, f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    for child in element:
        yield from _ods_text(child)
        yield child.tail or ""


def _cell(value: object, form: str = "") -> str:
    """`form` is its number format, which counts only where it adds zeros in front, as to a postcode."""
    match value:
        case bool():
            return str(value).lower()
        case int() | float() if value == int(value) and (isinstance(value, int) or abs(value) <= 2**53):
            return Number(str(int(value)).zfill(form.count("0") if not form.strip('0-\\" ') else 0))
        case int() | float():  # a spreadsheet shows 15 digits, and some save no more
            return Number(f"{Decimal(f'{value:.15g}'):f}")
        case datetime():
            return (value + timedelta(seconds=0.5)).isoformat(timespec="seconds").removesuffix("T00:00:00")
        case time():
            return _cell(datetime.combine(date.min, value) - datetime.min)
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def _adds_up_above(formula: str, row: int, column: int) -> bool:
    if not (summed := _SUM.fullmatch(formula)):
        return bool(_TABLE_SUM.fullmatch(formula))
    letters = (26**n * (ord(letter) - ord("@")) for n, letter in enumerate(reversed(summed[1].upper())))
    return sum(letters) == column + 1 and int(summed[2]) < row
