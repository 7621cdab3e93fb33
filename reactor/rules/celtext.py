"""CEL's `string()` and `format()`. The library's own cut a number to six digits, and round it in binary."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Any

from reactor.rules.numbers import Exact, exact, is_number, rounded, stored

_CLAUSE = re.compile(r"(?s)%(?:\.(\d{1,3}))?(.?)")


def string(value: Any) -> str:
    if is_number(value):
        return f"{Decimal(repr(stored(value))):f}".removesuffix(".0")
    if isinstance(value, str | bytearray):
        return value if isinstance(value, str) else value.decode()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z"
    if isinstance(value, timedelta):
        return string(value.total_seconds()) + "s"
    raise ValueError(f"string() cannot take {_shown(value)[:60]}")


def formatted(template: str, values: list[Any]) -> str:
    left = values[::-1]

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        if not left:
            raise ValueError(f"format() has no value for `{clause[0]}`")
        return _clause(clause[2], int(clause[1] or 6), left.pop())

    return _CLAUSE.sub(fill, template)


def _clause(letter: str, places: int, value: Any) -> str:
    if letter == "s" or (letter == "d" and is_number(value)):
        return _shown(value)
    if letter == "f":
        return f"{Decimal(f'{rounded(exact(value) * 10**places)}e-{places}'):f}"
    if letter == "e":
        return _scientific(exact(value), places)
    if letter in ("x", "X", "o", "b") and (isinstance(value, bool) or is_number(value)):
        if (number := Fraction(value if isinstance(value, bool) else exact(value))).denominator == 1:
            return format(number.numerator, letter)
    elif letter in ("x", "X") and isinstance(value, str | bytearray):
        digits = (value.encode() if isinstance(value, str) else value).hex()
        return digits.upper() if letter == "X" else digits
    raise ValueError(f"format() cannot write {_shown(value)[:60]} as `%{letter}`")


def _scientific(number: Exact, places: int) -> str:
    near = Context(places + 1, ROUND_HALF_UP).divide(number.numerator, number.denominator)
    return f"{near.scaleb(-near.adjusted()):.{places}f}e{near.adjusted():+03}"


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_shown(name)}: {_shown(value[name])}" for name in sorted(value, key=_shown)) + "}"
    if isinstance(value, int | float | str | bytearray | datetime | timedelta):
        return string(value)
    return "null" if value is None else str(value.name()).lower()
