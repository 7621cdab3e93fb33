"""A table's cell as the value that its field declares. What could be read two ways is refused."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta

import msgspec

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, decode, normal

_TRUE, _FALSE = (
    {"true", "yes", "y", "1", "wahr", "ja", "vrai", "oui"},
    {"false", "no", "n", "0", "falsch", "nein", "faux", "non"},
)
_BLANK = {"", "n/a", "#n/a", "na", "n.a.", "nan", "null", "none", "-", "–", "—"}
CURRENCY = "$£¥\\u20a0-\\u20bf"
# The typographic minus, and the full-width forms that East Asian keyboards type.
_PLAIN = {0x2212: "-"} | {wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)}
_ADORNED = re.compile(r"[^-+.,\w]|[^\0-\x7f]|-$")
_SIMPLE = re.compile(r"-?\d+(?:\.\d\d?)?")
_FIGURE = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?%?|\d+([-/])\d+\1\d+(?:[T ]\d.*)?")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4})\b")
_DAY_AND_TIME = re.compile(r"(.{6,20}?),? (\d\d?:\d\d(?::\d\d)?) ?([AP]M)?", re.IGNORECASE)
_WORDED_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%b %d %Y")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def kind_of(schema: Object) -> str:
    kind = schema.get("type", "string")
    first = kind if isinstance(kind, str) else next((name for name in kind if name != "null"), "null")
    return "date" if schema.get("format") == "date" else first


def is_blank(cell: str) -> bool:
    """Whether it is empty, or says that there is no value."""
    return cell.lower() in _BLANK


def is_figure(cell: str) -> bool:
    """Whether it is written as a number or a date is."""
    return not cell[:1].isalpha() and bool(_FIGURE.fullmatch(_bare(cell)))


def is_truth_value(cell: str) -> bool:
    return cell.lower() in _TRUE or cell.lower() in _FALSE


def is_more_than_text(cell: str) -> bool:
    """Whether it would add up or compare wrongly as text. An ISO date is in the right order."""
    return (is_figure(cell) and not re.match(r"\d{4}-\d\d-\d\d", cell)) or is_truth_value(cell)


def amounts(cells: Sequence[str], others: Iterable[str] = ()) -> list[float | None]:
    """A column's numbers, with None for each cell that is not one. `others` stand further up or down in it."""
    figures = [cell if len(cell) < 40 and is_figure(cell) else "" for cell in cells]
    mark = decimal_mark([*figures, *filter(is_figure, others)]) or ","
    found: list[float | None] = [None] * len(cells)
    for index, figure in enumerate(figures):
        with suppress(Rejected, OverflowError):
            if figure:
                found[index] = float(figure if _SIMPLE.fullmatch(figure) else _number(figure, mark, whole=False))
    return found


def decimal_mark(numbers: Sequence[str], point: bool = True) -> str | None:
    """The mark that a file's numbers show it to use, if they agree. `point`: with no comma in any, it is a point."""
    marks = set()
    for number in (_bare(cell) for cell in numbers if not is_blank(cell)):
        if (found := re.findall(r"[.,]", number)) and not _EITHER_WAY.fullmatch(number):
            marks.add(found[-1] if found.count(found[-1]) == 1 else ".,".replace(found[-1], ""))
    if len(marks) == 1:
        return marks.pop()
    return "." if point and not any("," in number for number in numbers) else None


def day_first(cells: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day first, if one of them shows it."""
    dates = [match for cell in cells if (match := _NUMERIC_DATE.match(cell))]
    shown = {int(m[1]) > 12 for m in dates if int(m[1]) > 12 or int(m[3]) > 12}
    return shown.pop() if len(shown) == 1 else None


def custom_of(cell: str) -> object:
    """All that a cell can tell `decimal_mark` and `day_first`, for whom one cell of each custom is therefore enough."""
    if not cell or cell.isdigit() or _SIMPLE.fullmatch(cell):
        return "." in cell
    return decimal_mark([cell], point=False), "," in cell, day_first([cell])


def convert(cell: str, schema: Object, mark: str | None, days_first: bool | None, required: bool = True) -> Json:
    """None if a field that is not text may have no value, and the cell says that it has none."""
    kind = kind_of(schema)
    if not required and is_blank(cell) and (kind in ("number", "integer", "boolean", "date") or not cell):
        return None
    if kind in ("number", "integer"):
        return _number(cell, mark, whole=kind == "integer")
    if kind == "boolean":
        if not is_truth_value(cell):
            raise Rejected(f"{brief(cell)} is not true or false")
        return cell.lower() in _TRUE
    if kind == "date":
        return _date(cell, days_first)
    if kind in ("array", "object") and cell.startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return decode(cell)
    if kind == "array":
        parts = (part.strip() for part in re.split(r"[;|\n]" if re.search(r"[;|\n]", cell) else ",", cell))
        inner = schema.get("items")
        return [convert(part, inner if isinstance(inner, dict) else {}, mark, days_first) for part in parts if part]
    choices = [choice for choice in schema.get("enum", ()) if str(choice).casefold() == cell.casefold()]
    return choices[0] if len(choices) == 1 else cell


def _bare(cell: str) -> str:
    """Without currency signs and the spaces or apostrophes that group digits, and with a plain minus."""
    if not _ADORNED.search(cell):
        return cell
    bare = re.sub(rf"^([-+(]?)\s*[{CURRENCY}]\s*|\s?[{CURRENCY}]$", r"\1", cell.translate(_PLAIN)).rstrip()
    bare = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", bare)
    if bare.startswith("(") and bare.endswith(")"):
        return "-" + bare[1:-1]
    return "-" + bare[:-1] if bare.endswith("-") and bare[-2:-1].isdigit() else bare


def _number(cell: str, mark: str | None, whole: bool) -> Json:
    number = _bare(cell)
    if _EITHER_WAY.fullmatch(number):
        mark = ".,".replace(number[-4], "") if mark is None and whole and not number.endswith("000") else mark
        if mark is None:
            readings = f"{number.replace(',', '.')} or {re.sub('[.,]', '', number)}"
            raise Rejected(f"{brief(cell)} could be {readings}; write it with no thousands separator")
    else:
        mark = decimal_mark([number]) or "."
    group = re.escape(".,".replace(mark, ""))
    if not re.fullmatch(
        rf"[-+]?(?:\d{{1,3}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d{{0,300}})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", number
    ):
        raise Rejected(f"{brief(cell)} is not a number")
    plain = re.sub(group, "", number).replace(",", ".")
    try:
        return normal(int(plain) if re.fullmatch(r"[-+]?\d+", plain) else float(plain))
    except ValueError:
        raise Rejected(f"{brief(cell)} is not a number") from None


def _date(cell: str, days_first: bool | None) -> str:
    with suppress(ValueError):
        instant = datetime.fromisoformat(cell)
        # A spreadsheet writes a date as its midnight.
        is_day = instant.tzinfo is None and instant.time() == datetime.min.time()
        return instant.date().isoformat() if is_day else cell
    if match := _DAY_AND_TIME.fullmatch(cell):
        form = ("%I" if match[3] else "%H") + ":%M:%S"[: 3 * match[2].count(":")] + ("%p" if match[3] else "")
        with suppress(ValueError):
            time = datetime.strptime(match[2] + (match[3] or ""), form).time()
            return _date(f"{_date(match[1], days_first)}T{time}", None)
    if re.fullmatch(r"[1-9]\d{4}(?:[.,]\d+)?", cell):
        # Excel counts days from 1900, or from 1904 if the workbook says so. What it exports does not say.
        readings = " or ".join(str(zero + timedelta(int(cell[:5]))) for zero in (date(1899, 12, 30), date(1904, 1, 1)))
        raise Rejected(f"{brief(cell)} is a spreadsheet's serial number for {readings}; format the column as dates")
    for form in _WORDED_DATES:
        with suppress(ValueError):
            return datetime.strptime(cell, form).date().isoformat()
    if match := _NUMERIC_DATE.fullmatch(cell):
        first, second = int(match[1]), int(match[3])
        if days_first is None and match[2] != "." and first != second and max(first, second) <= 12:
            raise Rejected(f"{brief(cell)} could have the day or the month first; write dates as 2026-01-31")
        day, month = (first, second) if first > 12 or (days_first is not False and second <= 12) else (second, first)
        with suppress(ValueError):
            return date(int(match[4]), month, day).isoformat()
    raise Rejected(f"{brief(cell)} is not a date; write it as 2026-01-31")
