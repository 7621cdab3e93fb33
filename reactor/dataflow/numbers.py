"""Numbers as on paper: a stored number is the decimal that it is written as, and reckoning with it is exact.

CEL has only 64-bit integers and binary fractions. While an expression runs, a number that neither can spell, such as
a third or a 20-digit id, is *carried* as bytes, which JSON never has. Each number has one form, so CEL's own equality
is right.
"""

import math
import re
from decimal import Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, TypeAlias, TypeGuard

Exact: TypeAlias = int | Fraction
Carried: TypeAlias = int | float | bytes

_MARK = b"\xff"  # which starts no text
_LARGEST, _FINEST = 10**309, 10**400
_WHOLE = 2**52  # past which a binary fraction is always whole
WIDE = Context(prec=800)  # enough to add any two stored numbers
_DECIMAL = re.compile(r"[+-]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][+-]?\d{1,3})?")


def is_number(value: Any) -> bool:
    return type(value) in (int, float) or is_carried(value)


def is_carried(value: Any) -> TypeGuard[bytes]:
    return isinstance(value, bytes | bytearray) and value.startswith(_MARK)


def exact(value: Any) -> Exact:
    """Raises `ValueError` for what is no number."""
    if type(value) is int:
        return value
    if type(value) is float:
        return Fraction(Decimal(repr(value)))
    if is_carried(value):
        return Fraction(*(int(part) for part in value[1:].split(b"/")))
    raise ValueError(f"{repr(value)[:60]} is not a number")


def carried(number: Exact) -> Carried:
    if type(number) is int and -(2**63) <= number < 2**63:
        return number
    if not -_LARGEST < number < _LARGEST:
        raise ValueError("it makes a number of more than 309 digits")
    if number.denominator > _FINEST:  # a long sum of fractions must not grow without end
        number = Fraction(round(number * _FINEST), _FINEST)
    if number.denominator == 1:
        if -(2**63) <= number < 2**63:
            return number.numerator
    elif -_WHOLE < number < _WHOLE and exact(near := float(number)) == number:
        return near
    return _MARK + b"%d/%d" % number.as_integer_ratio()


def stored(value: Any) -> int | float:
    """The nearest number that a truth can hold: any whole one, or a fraction of about 16 digits."""
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    number = exact(value)
    return float(number) if number.denominator > 1 and -_WHOLE < number < _WHOLE else round(number)


def read(written: str) -> Exact:
    if not _DECIMAL.fullmatch(written := written.strip()):
        raise ValueError(f"{written[:60]!r} is not a number")
    return Fraction(written)


def total(numbers: list[Any]) -> Carried:
    if set(map(type, numbers)) <= {int}:
        return carried(sum(numbers))
    for number in numbers:
        if not is_number(number):
            raise ValueError(f"sum() takes numbers, and was given {number!r}")
    # Decimals add several times faster than fractions do.
    decimals = reduce(WIDE.add, (Decimal(repr(n)) for n in numbers if type(n) is float), Decimal())
    return carried(sum(exact(n) for n in numbers if type(n) is not float) + Fraction(decimals))


def divided(dividend: Exact, divisor: Exact) -> Exact:
    if not divisor:
        raise ValueError("it divides by zero")
    return Fraction(dividend, divisor)


def quotient(dividend: Exact, divisor: Exact) -> Exact:
    return math.trunc(divided(dividend, divisor))


def remainder(dividend: Exact, divisor: Exact) -> Exact:
    return dividend - divisor * quotient(dividend, divisor)


def rounded(number: Exact) -> int:
    """Halves go away from zero."""
    return math.trunc(number + Fraction(1 if number > 0 else -1, 2))


def root(number: Exact) -> Exact:
    """Exact if the root is a fraction, and otherwise good to 40 digits."""
    if number < 0:
        raise ValueError("it takes the square root of a negative number")
    return Fraction(math.isqrt(number.numerator * number.denominator * 10**80), number.denominator * 10**40)
