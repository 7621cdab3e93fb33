"""The state directory of OpenProse's Reactor: its receipts, its topology, and the stored versions of each truth."""

import re
import struct
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from reactor.core.files import TextError, read_bytes, read_text
from reactor.core.jsonvalue import Json
from reactor.core.plan import ATOMIC
from reactor.core.records import WakeSource
from reactor.ledger.format import Mismatch
from reactor.openprose.hashing import Spec, parse, sha256, structured, utf16

_LIMIT = 512 << 20  # JavaScript cannot hold a longer string
_MAGIC = b"OPWM1"
_T = TypeVar("_T")
_Name: TypeAlias = Annotated[str, Meta(min_length=1)]
_Count: TypeAlias = Annotated[int, Meta(ge=0)]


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


class Published(Struct):
    version: str
    fingerprints: dict[str, str]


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
