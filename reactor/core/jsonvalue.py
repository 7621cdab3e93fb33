"""Canonical JSON and its hash. The encoding is specified in docs/reference/ledger.md."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec
from blake3 import blake3

from reactor.core.errors import Rejected

Json: TypeAlias = Any
Object: TypeAlias = dict[str, Any]

MAX_DEPTH = 64
_LARGEST = 10**309
_NUMBER, _OBJECT = (int, float), (dict, Mapping)  # a dict is much quicker to tell than a Mapping

encode = msgspec.json.Encoder(order="sorted").encode
decode = msgspec.json.Decoder().decode


def digest(data: bytes) -> str:
    return blake3(data).hexdigest()


def fingerprint(value: Json) -> str:
    """The hash of a value that is already `normal`."""
    return blake3(encode(value)).hexdigest()


def text(value: Json) -> str:
    return encode(value).decode()


def as_key(value: Json) -> str:
    return value if isinstance(value, str) and value else text(value)


def brief(value: Json, limit: int = 80) -> str:
    """A value as it is quoted in a message."""
    shown = text(value)
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def same(left: Json, right: Json) -> bool:
    """Equality as JSON: Python alone would take `true` for `1`."""
    return bool(left == right) and encode(left) == encode(right)


def member_at(value: Json, path: tuple[str, ...]) -> Json:
    """None where there is none."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def copy(value: Json) -> Json:
    """A deep copy with its keys sorted, so that it iterates alike on every run."""
    return decode(encode(value))


def normal(value: object, _depth: int = 0) -> Json:
    """A copy of `value` in the one form that is hashed. Raises `Rejected` if it is not JSON."""
    if isinstance(value, str):
        return value if type(value) is str and value.isascii() else _string(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, _NUMBER):
        return _number(value)
    if _depth >= MAX_DEPTH:
        raise Rejected(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, _OBJECT):
        made = {}
        for name, member in value.items():
            is_plain = type(member) is str and member.isascii()
            made[name if type(name) is str and name.isascii() else _member_name(name)] = (
                member if is_plain else normal(member, _depth + 1)
            )
        return made
    if isinstance(value, list | tuple):
        return [normal(element, _depth + 1) for element in value]
    raise Rejected(f"a {type(value).__name__} is not JSON; use text, numbers, booleans, lists and objects")


def _member_name(name: object) -> str:
    if not isinstance(name, str):
        raise Rejected(f"the object key {name!r} is not text")
    return _string(name)


def _string(value: str) -> str:
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Rejected("it holds a lone surrogate, which is not valid Unicode") from None
    return value if type(value) is str else str.__str__(value)


def _number(value: int | float) -> int | float:
    if isinstance(value, int):
        if abs(value) >= _LARGEST:
            raise Rejected("it holds a number of more than 309 digits")
        return int(value)
    if not math.isfinite(value):
        raise Rejected(f"{value} is not a JSON number; use null")
    number = float(value)
    # By way of its shortest digits, so that 1e23 is a one and 23 zeros.
    return int(Decimal(repr(number))) if number.is_integer() else number
