"""How OpenProse's Reactor hashes. Its JSON is JavaScript's: every number is a double, and text is UTF-16."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import NoReturn

from msgspec import Struct

from reactor.core.jsonvalue import Json

HASH = re.compile(r"sha256:[0-9a-f]{64}")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_EXACT = 2**53
_SPACE = re.compile("[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+")
_DROPPED = object()


def sha256(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def parse(source: str) -> Json:
    """As `JSON.parse`, so a string may hold half a surrogate pair. Raises `ValueError` or `RecursionError`."""
    return json.loads(source, parse_int=_double, parse_float=_double, parse_constant=_refuse)


def token(value: Json) -> str:
    return sha256(canonical(value).encode())


def canonical(value: Json) -> str:
    if isinstance(value, str):
        return _LONE_SURROGATE.sub(lambda half: f"\\u{ord(half[0]):x}", json.dumps(value, ensure_ascii=False))
    if isinstance(value, dict):
        return "{" + ",".join(f"{canonical(name)}:{canonical(value[name])}" for name in sorted(value, key=utf16)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return _number(value) if isinstance(value, float) else json.dumps(value)


def utf16(text: str) -> bytes:
    """The order in which JavaScript sorts strings."""
    return text.encode("utf-16-be", "surrogatepass")


def well_formed(text: str) -> str:
    return _LONE_SURROGATE.sub("\ufffd", text)


class _Text(Struct, frozen=True):
    collapse_whitespace: bool = True
    case_insensitive: bool = False


class _Number(Struct, frozen=True):
    quantum: float | None = None


class _Rule(Struct, frozen=True):
    path: str
    material: bool
    text: _Text | None = None
    number: _Number | None = None
    collection: str | None = None


class Spec(Struct, frozen=True):
    """A compiled canonicalizer. A receipt names no version, so only this can tell which one a fingerprint is of."""

    default_material: bool
    fields: list[_Rule] = []

    def atomic(self, value: Json) -> str:
        """The fingerprint of a whole truth."""
        kept = self._kept(value, "")
        return token(None if kept is _DROPPED else kept)

    def _kept(self, value: Json, path: str) -> Json:
        governing = (rule for rule in self.fields if rule.path == path or path.startswith(rule.path + "."))
        rule = max(governing, key=lambda rule: len(rule.path), default=None) or _Rule(path, self.default_material)
        if not rule.material:
            return _DROPPED
        if isinstance(value, dict):
            members = {name: self._kept(inner, f"{path}.{name}" if path else name) for name, inner in value.items()}
            members = {name: inner for name, inner in members.items() if inner is not _DROPPED}
            return members if members or any(r.material and r.path == path for r in self.fields) else _DROPPED
        if isinstance(value, list):
            elements = [kept for element in value if (kept := self._kept(element, path)) is not _DROPPED]
            return sorted(elements, key=lambda e: utf16(canonical(e))) if rule.collection == "set" else elements
        if isinstance(value, str):
            style, value = rule.text or _Text(), unicodedata.normalize("NFC", value)
            value = _SPACE.sub(" ", value).strip(" ") if style.collapse_whitespace else value
            return value.lower() if style.case_insensitive else value
        if type(value) in (int, float) and rule.number and (quantum := rule.number.quantum):
            return _round(value / quantum) * quantum
        return value


def structured(files: Mapping[str, bytes]) -> Json:
    """What the one file that counts holds. With none, or one that is not JSON, that is nothing."""
    names = sorted((name for name in files if name.endswith(".json")), key=lambda n: (n[:6] != "state/", utf16(n)))
    try:
        return parse(files[names[0]].decode(errors="replace")) if names else {}
    except (ValueError, RecursionError):
        return {}


def _double(written: str) -> int | float:
    number = float(written)
    if abs(number) == float("inf"):
        _refuse(written[:20])
    return int(number) if number.is_integer() and abs(number) <= _EXACT else number


def _refuse(written: str) -> NoReturn:
    raise ValueError(f"{written} is not a finite number")


def _number(value: float) -> str:
    digits = Decimal(repr(value + 0.0)).normalize()  # adding zero drops the sign of a negative zero
    return format(digits, "f" if not value or 1e-6 <= abs(value) < 1e21 else "e")


def _round(number: float) -> float:
    """Halves go up."""
    below = math.floor(number) if math.isfinite(number) else number
    return float(below + (number - below >= 0.5))
