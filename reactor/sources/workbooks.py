"""From a workbook to items: which sheet holds them, and what its merged cells mean. The rest is a table's."""

from collections import Counter

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError
from reactor.sources.guide import Guide
from reactor.sources.items import Items
from reactor.sources.packed import FileError, reading
from reactor.sources.sheets import Grid, Sheet, ods_sheets, xls_sheets, xlsx_sheets
from reactor.sources.tables import Row, header_of, read_table

_READERS = {"xlsx": xlsx_sheets, "xls": xls_sheets, "ods": ods_sheets}
_EVERY = "*"  # which no sheet may be called


def workbook_items(data: bytes, kind: str, name: str, guide: Guide, sheet: str | None) -> Items:
    """`kind` is what `packed_kind` found it to be."""
    with reading("a workbook"):
        sheets = _READERS[kind](data)
        tables = _chosen(sheets, guide, sheet)
    return Items.joined(
        _table(rows, f"{name}[{title}]" if sheets[1:] else name, guide) for title, rows in tables.items()
    )


def _table(rows: list[Row], place: str, guide: Guide) -> Items:
    try:
        return Items.joined(read_table(lambda: rows, place, guide))
    except TextError as error:
        raise EvidenceError(f"{place}:{error.line}: {error} Nothing was stored.") from None


def _chosen(sheets: list[Sheet], guide: Guide, wanted: str | None) -> dict[str, list[Row]]:
    """Unless one is `wanted`, it is the only one that shows anything, or the only one that names a field."""
    if wanted and wanted != _EVERY:
        named = [sheet for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
        if not named:
            raise FileError(f"it has no sheet `{wanted}`. It has {_listed([sheet.name for sheet in sheets])}.")
        return {named[0].name: _rows(named[0].read(), guide)}
    shown = {sheet.name: rows for sheet in sheets if not sheet.is_hidden and (rows := _rows(sheet.read(), guide))}
    if not shown:
        raise FileError("it is empty. Put the fields' names in a row, and the items under them.")
    fitting = {title: rows for title, rows in shown.items() if any(map(guide.field_for, header_of(rows, guide).cells))}
    if len(tables := fitting or shown) > 1 and wanted != _EVERY:
        raise FileError(
            f"the items could be on any of the sheets {_listed(list(tables))}. "
            f"Set `sheet` (`--sheet` for ingest) to one of them, or to `{_EVERY}` for all."
        )
    return tables


def _listed(titles: list[str]) -> str:
    return ", ".join(f"`{title}`" for title in titles[:20]) + ", …" * bool(titles[20:])


def _rows(grid: Grid, guide: Guide) -> list[Row]:
    """A cell that is merged downwards is a cell of each of its rows. One that is merged across stays in the first."""
    for top, left, bottom, _ in grid.merges:
        if cell := _at(grid, top, left):
            for number in (number for number in range(top + 1, bottom + 1) if number in grid.rows):
                grid.put(number, left, cell)
    rows = [Row(n, cells, n - 1 not in grid.rows and n > 1, grid.is_total(n)) for n, cells in sorted(grid.rows.items())]
    return _with_one_header(rows, grid, guide) if rows else rows


def _with_one_header(rows: list[Row], grid: Grid, guide: Guide) -> list[Row]:
    """A header may take several rows, as where `Plan` and `Actual` stand under `March`, and `ID` beside them all."""
    line = header_of(rows, guide).line
    tall = [merge for merge in grid.merges if merge.top <= line <= merge.bottom and merge.top < merge.bottom]
    if not tall:
        return rows
    top, bottom = min(merge.top for merge in tall), max(merge.bottom for merge in tall)
    lines = [row.line for row in rows if top <= row.line <= bottom]
    across = [merge for merge in grid.merges if top <= merge.top <= bottom]

    def words(column: int) -> list[str]:
        lefts = {merge.top: merge.left for merge in across if merge.left <= column <= merge.right}
        return list(dict.fromkeys(filter(None, (_at(grid, n, lefts.get(n, column)) for n in lines)))) or [""]

    stacks = [words(column) for column in range(max(len(grid.rows[n]) for n in lines))]
    uses = Counter(stack[-1] for stack in stacks)
    names = [s[-1] if uses[s[-1]] == 1 and not guide.knows(" ".join(s)) else " ".join(s) for s in stacks]
    return [row._replace(cells=names) if row.line == lines[0] else row for row in rows if row.line not in lines[1:]]


def _at(grid: Grid, row: int, column: int) -> str:
    return next(iter(grid.rows.get(row, [])[column:]), "")
