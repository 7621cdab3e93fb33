"""The rows that are written for a table's reader, and are no items: units, totals and notes."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import NamedTuple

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
_FAIR_ODDS, _LONG_ODDS, _SAMPLE, _TERMS = 6, 1000, 100, 10_000
_MAY_BE_TOTAL = "it looks like a total, and not an item; delete it or, if it is one, make it the first row"
_MAY_BE_NOTE = "it looks like a note under the table, and not an item; delete it, or the blank row above it"


class _Term(NamedTuple):
    cells: list[str]
    numbers: Sequence[float | None]


class _Sum:
    """Of some rows, by column, with the last of those rows."""

    def __init__(self) -> None:
        self.totals, self.terms = defaultdict[int, float](float), deque[_Term](maxlen=_TERMS)

    def add(self, term: _Term) -> None:
        self.terms.append(term)
        for column, number in enumerate(term.numbers):
            if number:
                self.totals[column] += number

    def met_by(self, term: _Term) -> list[int]:
        """The columns in which a row has their sum."""
        return [n for n, number in enumerate(term.numbers) if number and math.isclose(number, self.totals[n])]


class Margins:
    """Of one table, whose rows may come a piece at a time. `customs` then shows how each whole column is written."""

    def __init__(self, customs: Sequence[Sequence[str]]) -> None:
        self._customs = dict(enumerate(customs))
        self._whole, self._section, self._seen = _Sum(), _Sum(), 0

    def of(self, rows: list[list[str]], after_blank: list[bool], ends: bool) -> dict[int, str | None]:
        """By the row's index: None if it is certainly no item, or why it is in doubt. The last piece `ends` it."""
        found: dict[int, str | None] = {0: None} if not self._seen and _are_units(rows) else {}
        start, end = len(found), len(rows)
        # Notes are the last rows, each of one cell, where a blank row sets them apart from rows that are all wider.
        while ends and end > start and _width(rows[end - 1]) == 1 and not any(map(is_figure, rows[end - 1])):
            end -= 1
        set_apart = start < end < len(rows) and after_blank[end] and not after_blank[end - 1]
        if not (set_apart and all(_width(row) > 1 for row in rows[start:end])):
            end = len(rows)
        found |= dict.fromkeys(range(end, len(rows)), _MAY_BE_NOTE)
        return found | {start + index: doubt for index, doubt in self._totals(rows[start:end], ends).items()}

    def _totals(self, rows: list[list[str]], ends: bool) -> dict[int, str | None]:
        """One is certain only if it both says so and adds up. A firm may be called Total, and 3 may follow 1 and 2."""
        labelled = {
            n for n, row in enumerate(rows) if any(len(c) < _LABEL_LENGTH and _SAYS_TOTAL.search(c) for c in row)
        }
        columns = list(zip_longest(*rows, fillvalue=""))
        items, final = [n for n in range(len(rows)) if n not in labelled], len(rows) - ends
        always_filled = [column for column in columns if all(column[n] for n in items if n < final)]
        serial = tuple(str(self._seen + n + 1) for n in range(len(rows)))
        by_column = (
            amounts(c, self._customs.get(n, ())) if c != serial else [None] * len(c) for n, c in enumerate(columns)
        )
        figures = zip(*by_column, strict=True)
        found: dict[int, str | None] = {}
        for n, term in enumerate(map(_Term, rows, figures)):
            row, above = term.cells, len(self._whole.terms)
            met = {adding: adding.met_by(term) for adding in (self._whole, self._section)}
            if above and (n in labelled or n == final):
                sums = [any(c in cs for cs in met.values()) for c, v in enumerate(term.numbers) if v is not None]
                gaps, last = any(not column[n] for column in always_filled), ends and (not items or n >= items[-1])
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
            if n not in found and any(cs and _is_no_chance(term, s.terms, cs, n == final) for s, cs in met.items()):
                found[n] = _MAY_BE_TOTAL
            if n in found:
                self._section = _Sum()
            else:
                self._whole.add(term)
                self._section.add(term)
        self._seen += len(rows)
        return found


def _are_units(rows: list[list[str]]) -> bool:
    """Whether the first row holds only units, each over a column of figures."""
    units = {n: cell for n, cell in enumerate(rows[0]) if not is_blank(cell)} if rows else {}
    if not units or not all(_UNIT.fullmatch(cell) and not is_figure(cell) for cell in units.values()):
        return False
    below = ([row[n] for row in rows[1:] if row[n:] and not is_blank(row[n])] for n in units)
    return all(cells and all(map(is_figure, cells)) for cells in below)


def _is_no_chance(row: _Term, terms: deque[_Term], columns: list[int], is_last: bool) -> bool:
    """Whether a row that adds up `terms` in some `columns` does so too well for chance, whatever it is called.

    Chance hits a sum about once in as many tries as it has steps: 30 after 10 and 20 has three, and 30.5 after 10.5
    and 20 has 61.
    """
    label = next((n for n, cell in enumerate(row.cells) if cell and not is_figure(cell)), None)
    if label is None or len(terms) < 2:
        return False
    sums = {tuple(sum(filter(None, term.numbers[c : c + 1])) for term in (*terms, row)) for c in columns}
    if (odds := math.prod(map(_steps, sums))) == 1:
        return False
    all_add_up = len(columns) == sum(map(bool, row.numbers))
    forms = {_form("".join(term.cells[label : label + 1])) for term in list(terms)[-_SAMPLE:]}
    if all("9" in form or len(form) == 1 for form in forms):  # the others have a code there, such as A-17
        own = _form(row.cells[label])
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
