"""The state directory of OpenProse's Reactor: its receipts, topology and truths, and how it hashes them."""

import hashlib
import json
import math
import re
import struct
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from reactor.core.files import TextError, read_bytes, read_text
from reactor.core.jsonvalue import Json
from reactor.core.plan import ATOMIC
from reactor.core.records import WakeSource
from reactor.ledger.format import Mismatch

# Its hash and its canonical JSON, which are JavaScript's: every number is a double, and text is UTF-16.

HASH = re.compile(r"sha256:[0-9a-f]{64}")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_EXACT = 2**53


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


# Its compiled canonicalizer. A receipt names no version, so only this can tell which one a fingerprint is of.

_SPACE = re.compile("[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]+")
_DROPPED = object()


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


def _round(number: float) -> float:
    """Halves go up."""
    below = math.floor(number) if math.isfinite(number) else number
    return float(below + (number - below >= 0.5))


# The files of its state directory: receipts, the topology, and the stored versions of each truth.

_LIMIT = 512 << 20  # JavaScript cannot hold a longer string
_MAGIC = b"OPWM1"
_T = TypeVar("_T")
_Name: TypeAlias = Annotated[str, Meta(min_length=1)]
_Count: TypeAlias = Annotated[int, Meta(ge=0)]


class Tokens(Struct):
    fresh: _Count
    reused: _Count


class _Cost(Struct):
    provider: str
    model: str
    tokens: Tokens
    surprise_cause: WakeSource


class _Wake(Struct, forbid_unknown_fields=True):
    source: WakeSource
    refs: tuple[str, ...]


class _Sig(Struct, forbid_unknown_fields=True):
    scheme: Literal["none"]
    null_reason: str


class Written(Struct, forbid_unknown_fields=True):
    """A receipt."""

    schema: Literal["openprose.receipt"]
    hash_algorithm: Literal["sha256"]
    node: _Name
    contract_fingerprint: _Name
    wake: _Wake
    input_fingerprints: list[_Name]
    fingerprints: dict[str, _Name]
    semantic_diff: dict[str, Any]
    prev: str | None
    status: Literal["rendered", "skipped", "failed"]
    cost: _Cost
    sig: _Sig
    content_hash: str


class _Node(Struct):
    node: _Name
    contract_fingerprint: str = ""
    wake_source: str = "input"


class Edge(Struct, frozen=True):
    subscriber: _Name
    producer: _Name
    facet: str = ATOMIC


class Topology(Struct):
    nodes: list[_Node] = []
    edges: list[Edge] = []


class Published(Struct):
    version: str
    fingerprints: dict[str, str]


class State:
    """`path` is the directory, or its receipts alone. What cannot be read raises `Mismatch`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.has_versions = (path / "world-models").is_dir()

    def receipts(self) -> list[Json]:
        """As they are written, since that is what their hashes cover."""
        return _read(self.path / "receipts.json" if self.path.is_dir() else self.path, list[Any])

    def topology(self) -> Topology:
        file = self.path / "compile" / "topology.json"
        written = _read(file, dict[str, Any]) if file.exists() else {}
        return _convert(written.get("topology", written), Topology, file.name)

    def manifest(self) -> dict[str, Any]:
        """Only for show, so a bad one is as good as none."""
        with suppress(Mismatch):
            return _read(self.path / "compile" / "manifest.json", dict[str, Any])
        return {}

    def stored(self) -> dict[str, "Versions"]:
        """By node."""
        found = {}
        for folder in sorted((self.path / "world-models").glob("*/")):
            with suppress(ValueError):  # not a node's
                node = bytes.fromhex(folder.name).decode()
                safe = re.sub(r"[^A-Za-z0-9._-]", lambda sign: _escaped(sign[0]), node)
                found[node] = Versions(folder, self.path / "compile" / "nodes" / safe / "canonicalizer-spec.json")
        return found


class Versions:
    """One node's. A version is a set of files, packed into a blob that is named by its hash."""

    def __init__(self, folder: Path, spec: Path) -> None:
        self._folder, self._spec = folder, spec
        self.names = sorted(blob.stem.replace("_", ":") for blob in folder.glob("versions/sha256_*.bin"))

    @cached_property
    def published(self) -> Published | None:
        file = self._folder / "published.json"
        return _read(file, Published) if file.exists() else None

    @cached_property
    def spec(self) -> Spec | None:
        with suppress(Mismatch):
            return _read(self._spec, Spec)
        return None

    def files(self, version: str) -> dict[str, bytes]:
        name = version.replace(":", "_") + ".bin"
        try:
            blob = read_bytes(self._folder / "versions" / name, _LIMIT)
        except TextError as error:
            raise Mismatch(f"the blob {name}: {str(error).rstrip('.')}") from None
        if sha256(blob) != version:
            raise Mismatch(f"the blob {name} does not match its hash")
        try:
            return _unpacked(blob)
        except (struct.error, ValueError):
            raise Mismatch(f"the blob {name} is not a set of files") from None

    def of(self, receipt: Written) -> list[str]:
        """The versions that have the receipt's fingerprint. They differ in nothing that is material."""
        return self._by_fingerprint.get(receipt.fingerprints.get(ATOMIC, ""), [])

    @cached_property
    def _by_fingerprint(self) -> dict[str, list[str]]:
        found = {version: [version] for version in self.names}
        for version in self.names:
            with suppress(Mismatch, RecursionError):
                if self.spec:
                    found.setdefault(self.spec.atomic(structured(self.files(version))), []).append(version)
        return found


def shaped(receipt: Json, name: str = "it") -> Written:
    return _convert(receipt, Written, name)


def _escaped(sign: str) -> str:
    return "".join(f"_{unit:x}" for (unit,) in struct.iter_unpack(">H", utf16(sign)))


def _read(file: Path, shape: type[_T]) -> _T:
    try:
        return _convert(parse(read_text(file, _LIMIT)), shape, file.name)
    except TextError as error:
        raise Mismatch(f"{file.name}: {str(error).rstrip('.')}") from None
    except (ValueError, RecursionError) as error:
        raise Mismatch(f"{file.name} is not JSON: {error}") from None


def _convert(value: Json, shape: type[_T], name: str) -> _T:
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise Mismatch(f"{name} is not as the TypeScript Reactor writes it: {error}") from None


def _unpacked(blob: bytes) -> dict[str, bytes]:
    magic, count = struct.unpack_from("<5sI", blob)
    at, parts = len(_MAGIC) + 4, []
    for _ in range(2 * count):
        start = at + 4
        at = start + struct.unpack_from("<I", blob, at)[0]
        parts.append(blob[start:at])
    if magic != _MAGIC or at != len(blob):
        raise ValueError
    return {name.decode(): content for name, content in zip(parts[::2], parts[1::2], strict=True)}
