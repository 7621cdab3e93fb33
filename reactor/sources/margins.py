"""The rows of a table that are written for its reader, and are not items: units, totals and notes."""

import math
import re
from itertools import zip_longest

from reactor.rules.cells import CURRENCY, amounts, is_blank, is_figure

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


def margins(rows: list[list[str]], after_blank: list[bool]) -> dict[int, str | None]:
    """By the row's index: None if it is certainly no item, or why it is in doubt."""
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
