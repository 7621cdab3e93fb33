"""A table on standard output: as a file's bytes, or in columns that fit the terminal."""

import shutil
import sys
from itertools import chain, islice, zip_longest

from reactor.cli.output import Piece, badge, printable, say
from reactor.core.errors import ReactorError, UsageError
from reactor.core.jsonvalue import Json
from reactor.queries.table_files import format_named
from reactor.queries.tables import Table, as_text

_MEASURED = 1000  # rows
_NARROWEST = 12  # a column whose text is wrapped
_GAP = "  "
_NUMBERS = {"integer", "long", "huge", "number"}


def write_table(table: Table, ending: str) -> None:
    form = format_named(ending)
    if ending.lower() == "xlsx" and sys.stdout.isatty():
        raise UsageError(f"A workbook is not text. Send it to a file, with `> {table.name}.xlsx`.")
    if sys.stdout.isatty():
        for chunk in form.write(table):
            say(chunk.decode("utf-8-sig").removesuffix("\n"))
        return
    try:
        sys.stdout.buffer.writelines(form.write(table))
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # its reader has had enough, which is no error to report
        raise
    except OSError as error:
        raise ReactorError(f"Cannot write all of the table: {error.strerror}. Send it somewhere else.") from None


def print_grid(table: Table) -> bool:
    """Long text is wrapped, and none is cut. Prints nothing, and says so, if there is no room for the columns."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    layout, console = table.layout, Console()
    header = [_shown(name) for name in layout.header]
    rows = ([_shown(value) for value in layout.cells(row)] for row in table.rows())
    first = list(islice(rows, _MEASURED))
    wanted = [
        max(cell_len(line) for cell in cells for line in cell.split("\n")) for cells in zip(header, *first, strict=True)
    ]
    widths = _fitted(wanted, shutil.get_terminal_size().columns - len(_GAP) * (len(header) - 1))
    if not (first and widths):
        return False
    numeric = {n for n, c in enumerate(layout.columns, 1) if c.kinds and c.kinds.keys() <= _NUMBERS}

    def wrapped(cell: str, width: int) -> list[str]:
        if cell_len(cell) <= width and "\n" not in cell:
            return [cell]
        return [line.plain.rstrip() for line in Text(cell).wrap(console, width)]

    for cells in chain([header], first, rows):
        styles = ["dim"] * len(cells) if cells is header else ["cyan", *[""] * len(layout.columns), badge(cells[-1])[1]]
        for line in zip_longest(*map(wrapped, cells, widths), fillvalue=""):
            pieces: list[Piece] = []
            for n, (part, width, style) in enumerate(zip(line, widths, styles, strict=False)):
                room = " " * (width - cell_len(part))
                pieces += [room, (part, style), _GAP] if n in numeric else [(part, style), room, _GAP]
            while pieces and (isinstance(pieces[-1], str) or not pieces[-1][0]):
                pieces.pop()
            say(*pieces)
    return True


def _shown(value: Json) -> str:
    is_words = isinstance(value, list) and all(isinstance(part, str) and "," not in part for part in value)
    return printable(", ".join(value) if is_words else as_text(value)).expandtabs(4)


def _fitted(wanted: list[int], room: int) -> list[int] | None:
    """The widest columns give way first."""
    for widest in range(max(room, _NARROWEST), _NARROWEST - 1, -1):
        if sum(widths := [min(width, widest) for width in wanted]) <= room:
            return widths
    return None
