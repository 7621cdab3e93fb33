"""The rows of a table that are written for its reader, and are not items: units, totals and notes."""

import math
import re
from itertools import zip_longest

from reactor.sources.cells import CURRENCY, amounts, is_blank, is_figure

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
_MAY_BE_TOTAL = "it looks like a total of the rows above, and not an item; delete it or, if it is an item, move it up"
_MAY_BE_NOTE = "it looks like a note under the table, and not an item; delete it, or the blank row above it"


def margins(rows: list[list[str]], after_blank: list[bool]) -> dict[int, str | None]:
    """By the row's index: None if it is certainly no item, or why it is in doubt."""
    found: dict[int, str | None] = {0: None} if _are_units(rows) else {}
    start, end = len(found), len(rows)
    # Notes are the last rows, each of one cell, where a blank row sets them apart from rows that are all wider.
    while end > start and _width(rows[end - 1]) == 1 and not any(map(is_figure, rows[end - 1])):
        end -= 1
    if not (start < end < len(rows) and after_blank[end] and all(_width(row) > 1 for row in rows[start:end])):
        end = len(rows)
    found |= dict.fromkeys(range(end, len(rows)), _MAY_BE_NOTE)
    return found | {start + index: doubt for index, doubt in _totals(rows[start:end]).items()}


def _are_units(rows: list[list[str]]) -> bool:
    """Whether the first row holds only units, each over a column of figures."""
    return len(rows) > 1 and all(
        _UNIT.fullmatch(cell)
        and not is_figure(cell)
        and any(below := [row[n] for row in rows[1:] if row[n:] and not is_blank(row[n])])
        and all(map(is_figure, below))
        for n, cell in enumerate(rows[0])
        if cell
    )


def _totals(rows: list[list[str]]) -> dict[int, str | None]:
    """A total is certain only if it both says so and adds up. A firm may be called Total, and 3 may follow 1 and 2."""
    labelled = {n for n, row in enumerate(rows) if any(len(c) < _LABEL_LENGTH and _SAYS_TOTAL.search(c) for c in row)}
    if len(rows) < 2 or not (labelled or "" in rows[-1]):
        return {}
    columns = list(zip_longest(*rows, fillvalue=""))
    figures = list(zip(*map(amounts, columns), strict=True))
    # A total leaves empty some column that every item fills.
    others = [row for n, row in enumerate(rows[:-1]) if n not in labelled]
    always = [n for n in range(len(columns)) if others and all(row[n:] and row[n] for row in others)]
    last_item = max((n for n in range(len(rows)) if n not in labelled), default=-1)
    found: dict[int, str | None] = {}
    whole, section, count = [0.0] * len(columns), [0.0] * len(columns), 0
    for n, (row, numbers) in enumerate(zip(rows, figures, strict=True)):
        if count and (n in labelled or n == len(rows) - 1):
            words = [cell for cell, number in zip(row, numbers, strict=False) if cell and number is None]
            sums = [
                bool(number) and any(math.isclose(number, above[column]) for above in (whole, section))
                for column, number in enumerate(numbers)
                if number is not None
            ]
            gaps = any(not row[column:] or not row[column] for column in always)
            called_total = bool(_IS_TOTAL.fullmatch(next(filter(None, row))))
            if called_total and any(sums) and len(words) == 1:
                found[n] = None
            elif (
                (called_total and n > last_item and (gaps or (sums and len(words) == 1)))
                or (n in labelled and any(sums) and (gaps or (count > 1 and n > last_item)))
                or (gaps and count > 1 and sums and all(sums))
            ):
                found[n] = _MAY_BE_TOTAL
        if n in found:
            section = [0.0] * len(columns)
        else:
            count += 1
            for column, number in enumerate(numbers):
                whole[column] += number or 0
                section[column] += number or 0
    return found


def _width(row: list[str]) -> int:
    return sum(map(bool, row))
