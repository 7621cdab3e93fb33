"""The functions that take the place of CEL's own, for numbers, text and time zones.

The library lets none of its functions be replaced. So each call is renamed in the parsed expression, `_+_` to `@_+_`.
Its own `string()` and `format()` cut a number to six digits, and round it in binary.
"""

import math
import operator
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any, TypeAlias

from cel_expr_python import cel

from reactor.core.celtree import Tree
from reactor.core.clock import zone
from reactor.dataflow import numbers
from reactor.dataflow.numbers import Carried, Exact, carried, exact, is_number, rounded, stored

_CLAUSE = re.compile(r"(?s)%(?:\.(\d{1,3}))?(.?)")
Form: TypeAlias = tuple[cel.Type, list[cel.Type], Callable[..., Any]]  # its result, its parameters and its code
_T = cel.Type
_NUMBERS = (_T.INT, _T.DOUBLE, _T.UINT, _T.BYTES)
_OFFSET = re.compile(r"([+-]?)(\d\d?):(\d\d)")
_OF_ONE: dict[str, Callable[[Any], Any]] = {
    "-_": operator.neg,
    "math.abs": abs,
    "math.sign": lambda number: (number > 0) - (number < 0),
    "math.round": numbers.rounded,
    "math.floor": math.floor,
    "math.ceil": math.ceil,
    "math.trunc": math.trunc,
    "math.sqrt": numbers.root,
}
_OF_TWO = {"_*_": operator.mul, "_/_": numbers.divided, "_%_": numbers.remainder, "div": numbers.quotient}
_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_EXTREMES = {"math.@min": min, "math.@max": max}
_FINITE = {"math.isFinite": True, "math.isInf": False, "math.isNaN": False}
_CALENDAR: dict[str, Callable[[datetime], int]] = {
    "getFullYear": lambda time: time.year,
    "getMonth": lambda time: time.month - 1,
    "getDate": lambda time: time.day,
    "getDayOfMonth": lambda time: time.day - 1,
    "getDayOfWeek": lambda time: time.isoweekday() % 7,
    "getDayOfYear": lambda time: time.timetuple().tm_yday - 1,
    "getHours": lambda time: time.hour,
    "getMinutes": lambda time: time.minute,
    "getSeconds": lambda time: time.second,
    "getMilliseconds": lambda time: time.microsecond // 1000,
}
_ARITHMETIC = {*_OF_ONE, *_OF_TWO, *_EXTREMES, "_+_", "_-_", "sum", "double", "min", "max"}
_REPLACED = {*_ARITHMETIC, *_ORDERINGS, *_FINITE, "int", "string", "format", "sort"} - {"min", "max"}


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


_EQUALITIES: dict[str, Callable[[Any, Any], bool]] = {
    "_==_": lambda left, right: _is_same(left, right),
    "_!=_": lambda left, right: not _is_same(left, right),
    "@in": lambda value, values: _is_among(value, values),
}


def use_own_zones(tree: Tree) -> None:
    for call in tree.walk("call"):
        if call.function in _CALENDAR and len(call.arguments) == 2:
            call.call(f"@{call.function}", call.arguments)


def use_exact_numbers(tree: Tree) -> None:
    has_times = any(call.function in ("timestamp", "duration") for call in tree.walk("call"))
    for expression in list(tree.walk("expr")):
        if expression.is_whole_in_disguise:
            expression.wrap("@double")
    # The outer ones first, while the names of the inner ones still tell what they give.
    for call in reversed(list(tree.walk("call"))):
        name, arguments = call.function, call.arguments
        if name in (*_EQUALITIES, "type"):
            reckoned = [each for each in arguments if each.function in _ARITHMETIC and each.sort == "any"]
            # `+` may make a key, and the library looks that up without a copy of the whole map.
            if name == "type" or (name == "@in" and all(each.function == "_+_" for each in reckoned)):
                for argument in reckoned:
                    argument.wrap("@stored")
            elif reckoned:
                call.call(f"@{name}", arguments)
        elif name == "sort" and has_times:  # Python can hand back no list of them
            ranks = Tree("expr", bytes(arguments[0]))
            use_exact_numbers(ranks)
            ranks.wrap("@ranks")
            call.call("@sortByAssociatedKeys", [arguments[0], ranks], member=True)
        elif name == "@sortByAssociatedKeys":
            arguments[1].wrap("@ranks")
        elif name in _REPLACED and (call.operands != "no number" or not name.endswith(("_", "string"))):
            call.call(f"@{name}", arguments)


def functions() -> Iterator[tuple[str, list[Form]]]:
    one, two = [_T.DYN], [_T.DYN, _T.DYN]
    for name, apply in _OF_ONE.items():
        yield f"@{name}", [(_T.DYN, one, partial(_reckon, apply))]
    for name, combine in _OF_TWO.items():
        yield f"@{name}", [(_T.DYN, two, partial(_reckon, combine))]
    for name, compare in _ORDERINGS.items():
        yield f"@{name}", [(_T.BOOL, two, partial(_compare, compare))]
    for name, pick in _EXTREMES.items():
        yield f"@{name}", [(_T.DYN, parameters, partial(_extreme, pick)) for parameters in (one, two)]
    for name, answer in _FINITE.items():
        yield f"@{name}", [(_T.BOOL, [kind], partial(lambda answer, _: answer, answer)) for kind in _NUMBERS]
    for name, part in _CALENDAR.items():
        yield f"@{name}", [(_T.INT, [_T.TIMESTAMP, _T.STRING], partial(_in_zone, part))]
    time, span = _T.TIMESTAMP, _T.DURATION
    joined = [(_T.STRING,) * 3, (_T.LIST,) * 3, (span, span, span), (time, time, span), (time, span, time)]
    yield "@_+_", _additive(operator.add, joined)
    yield "@_-_", _additive(operator.sub, [(span, span, span), (time, time, span), (span, time, time)])
    yield "@sum", [(_T.DYN, [_T.LIST], numbers.total)]
    yield "@int", [(_T.DYN, one, _whole)]
    yield "@double", [(_T.DYN, one, _number)]
    yield "@string", [(_T.STRING, one, string)]
    yield "@format", [(_T.STRING, [_T.STRING, _T.LIST], formatted)]
    yield "@sort", [(_T.LIST, [_T.LIST], lambda values: sorted(values, key=_order_of(values)))]
    yield "@ranks", [(_T.LIST, [_T.LIST], _ranks)]
    # A result is compared as it would be stored, so that `truth.mean == total / count` can be true.
    for name, holds in _EQUALITIES.items():
        yield f"@{name}", [(_T.BOOL, two, holds)]
    same: list[Form] = [(kind, [kind], lambda value: value) for kind in (_T.STRING, _T.LIST, time, span)]
    yield "@stored", [*same, *((_T.DYN, [kind], _as_stored) for kind in _NUMBERS)]
    yield "timestamp", [(time, [kind], _instant) for kind in (_T.DOUBLE, _T.BYTES)]


def _reckon(apply: Callable[..., Any], *operands: Any) -> Carried:
    return carried(apply(*map(exact, operands)))


def _additive(apply: Callable[[Any, Any], Any], others: list[tuple[cel.Type, ...]]) -> list[Form]:
    forms: list[Form] = [(_T.DYN, [*pair], partial(_reckon, apply)) for pair in product(_NUMBERS, repeat=2)]
    return forms + [(result, parameters, apply) for result, *parameters in others]


def _order_of(values: list[Any]) -> Callable[[Any], Any]:
    if all(map(is_number, values)):
        return stored
    if len(set(map(type, values))) > 1 or not isinstance(values[0], str | bool | bytearray | datetime | timedelta):
        odd = next((value for value in values if is_number(value) != is_number(values[0])), values[-1])
        shown = (repr(stored(value) if is_number(value) else value)[:40] for value in (values[0], odd))
        raise ValueError("{} and {} cannot be put in order".format(*shown))
    return lambda value: value


def _compare(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    if type(left) in (int, float) and type(right) in (int, float):
        return compare(left, right)
    order = _order_of([left, right])
    return compare(order(left), order(right))


def _is_same(left: Any, right: Any) -> bool:
    if is_number(left) or is_number(right):
        return is_number(left) and is_number(right) and stored(left) == stored(right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_is_same, left, right))
    return bool(left == right)


def _is_among(value: Any, values: Any) -> bool:
    if not isinstance(values, list | dict):
        raise ValueError("`in` looks in a list or a map")
    return any(_is_same(value, each) for each in values)


def _ranks(keys: list[Any]) -> list[int]:
    order = _order_of(keys)
    ranks, ordered = [0] * len(keys), sorted((order(key), at) for at, key in enumerate(keys))
    for n, (key, at) in enumerate(ordered):
        ranks[at] = ranks[ordered[n - 1][1]] if n and key == ordered[n - 1][0] else n
    return ranks


def _extreme(pick: Callable[..., Any], *given: Any) -> Carried:
    values = given[0] if len(given) == 1 and isinstance(given[0], list) else given
    if not values:
        raise ValueError("an empty list has no least or greatest number")
    return carried(exact(pick(values, key=stored)))


def first_in_order(pick: Callable[..., Any], values: list[Any]) -> Any:
    if not values:
        raise ValueError("an empty list has no least or greatest value")
    found = pick(values, key=_order_of(values))
    return carried(exact(found)) if is_number(found) else found


def _number(value: Any) -> Carried:
    return carried(numbers.read(value) if isinstance(value, str) else exact(value))


def _whole(value: Any) -> Carried:
    if isinstance(value, datetime):
        return math.floor(value.timestamp())
    return int(value) if isinstance(value, bool) else carried(math.trunc(exact(_number(value))))


def _as_stored(value: Any) -> Carried:
    return carried(exact(stored(value))) if numbers.is_carried(value) else value


def _instant(seconds: Any) -> datetime:
    return datetime.fromtimestamp(stored(seconds), UTC)


def _in_zone(part: Callable[[datetime], int], time: datetime, name: str) -> int:
    if offset := _OFFSET.fullmatch(name):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return part(time.astimezone(timezone(-ahead if offset[1] == "-" else ahead)))
    return part(time.astimezone(zone(name or "UTC")))
