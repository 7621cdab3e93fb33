"""The rows that are written for a table's reader, and are no items: units, totals and notes."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import zip_longest

from reactor.dataflow.cells import CURRENCY, amounts, is_blank, is_figure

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
_FAIR_ODDS, _LONG_ODDS, _SAMPLE = 6, 1000, 100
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
    if len(rows) < 2:
        return {}
    columns = list(zip_longest(*rows, fillvalue=""))
    items = [n for n in range(len(rows)) if n not in labelled]
    always_filled = [column for column in columns if all(column[n] for n in items if n < len(rows) - 1)]
    serial = tuple(map(str, range(1, len(rows) + 1)))
    figures = list(zip(*(amounts(c) if c != serial else [None] * len(rows) for c in columns), strict=True))
    found: dict[int, str | None] = {}
    whole, section, above = [0.0] * len(columns), [0.0] * len(columns), 0
    summed: list[int] = []
    start = 0  # of the section, in `summed`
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
        for totals, first in ((whole, 0), (section, start)) if n not in found else ():
            adding = [c for c, number in enumerate(numbers) if number and math.isclose(number, totals[c])]
            if adding and above - first > 1:
                terms = summed[first:]
                if _is_no_chance(rows, n, terms, [[figures[t][c] or 0 for t in (*terms, n)] for c in adding], numbers):
                    found[n] = _MAY_BE_TOTAL
        if n in found:
            section, start = [0.0] * len(columns), above
        else:
            above += 1
            summed.append(n)
            for column, number in enumerate(numbers):
                whole[column] += number or 0
                section[column] += number or 0
    return found


def _is_no_chance(
    rows: list[list[str]], at: int, terms: list[int], sums: list[list[float]], numbers: Sequence[float | None]
) -> bool:
    """Whether a row that adds up the rows `terms` does so too well for chance, whatever it is called.

    Each of `sums` is a column's terms, and then their sum. Chance hits that about once in as many tries as the sum has
    steps: 30 after 10 and 20 has three, and 30.5 after 10.5 and 20 has 61.
    """
    label = next((n for n, cell in enumerate(rows[at]) if cell and not is_figure(cell)), None)
    odds = math.prod(_steps(column) for column in set(map(tuple, sums)))
    if label is None or odds == 1:
        return False
    is_last, all_add_up = at == len(rows) - 1, len(sums) == sum(map(bool, numbers))
    forms = {_form(rows[n][label] if rows[n][label:] else "") for n in terms[-_SAMPLE:]}
    if all("9" in form or len(form) == 1 for form in forms):  # the others have a code there, such as A-17
        own = _form(rows[at][label])
        return not ("9" in own or own in forms) and (is_last or all_add_up)
    return odds >= (_LONG_ODDS if not (is_last and all_add_up) else _FAIR_ODDS if len(terms) == 2 else 0)


def _steps(column: tuple[float, ...]) -> int:
    """1 where it only repeats a term, as after a payment and its refund."""
    *terms, total = (round(Fraction(number) * 10_000) for number in column)
    return 1 if total in terms else max(abs(total) // (math.gcd(*terms) or 1), 1)


def _form(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[A-Za-z]", "a", cell))


def _width(row: list[str]) -> int:
    return sum(map(bool, row))
