"""A table's cell as the value that its field declares. What could be read two ways is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime

import msgspec

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, decode, normal

_TRUE, _FALSE = (
    {"true", "yes", "y", "1", "wahr", "ja", "vrai", "oui"},
    {"false", "no", "n", "0", "falsch", "nein", "faux", "non"},
)
_NUMERIC_DATE = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4})")
_WORDED_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%b %d %Y")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def kind_of(schema: Object) -> str:
    kind = schema.get("type", "string")
    return "date" if schema.get("format") == "date" else kind if isinstance(kind, str) else kind[0]


def decimal_mark(numbers: Iterable[str]) -> str | None:
    """The mark that a file's numbers show it to use, if they agree."""
    marks = set()
    for number in map(_bare, numbers):
        if (found := re.findall(r"[.,]", number)) and not _EITHER_WAY.fullmatch(number):
            marks.add(found[-1] if found.count(found[-1]) == 1 else ".,".replace(found[-1], ""))
    return marks.pop() if len(marks) == 1 else None


def day_first(cells: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day first, if one of them shows it."""
    dates = [match for cell in cells if (match := _NUMERIC_DATE.fullmatch(cell))]
    shown = {int(m[1]) > 12 for m in dates if int(m[1]) > 12 or int(m[3]) > 12}
    return shown.pop() if len(shown) == 1 else None


def convert(cell: str, schema: Object, mark: str | None, days_first: bool | None) -> Json:
    kind = kind_of(schema)
    if kind in ("number", "integer"):
        return _number(cell, mark, whole=kind == "integer")
    if kind == "boolean":
        if cell.lower() not in _TRUE | _FALSE:
            raise Rejected(f"{brief(cell)} is not true or false")
        return cell.lower() in _TRUE
    if kind == "date":
        return _date(cell, days_first)
    if kind in ("array", "object") and cell[0] in "[{":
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
    bare = re.sub(r"^([-+(]?)\s*[$€£¥]\s*|\s*[$€£¥]$", r"\1", cell.replace("\u2212", "-"))
    bare = re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", bare)
    return "-" + bare[1:-1] if bare.startswith("(") and bare.endswith(")") else bare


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
