"""CSV and TSV as spreadsheets save them: from text to the rows of a table."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from reactor.core.files import TextError
from reactor.sources.guide import Guide
from reactor.sources.tables import HEADER_WITHIN, Row, find_header

_SEPARATORS = ",;\t|"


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
        top.extend(islice(_rows(source[: 1 << 20], separator), HEADER_WITHIN))
    return find_header(top, guide)[0] if top else (0, 0)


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
