"""A record as it is stored, and exactly what its signature and a checkpoint's cover."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import or_
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import digest
from reactor.core.plan import Plan
from reactor.core.records import ENTRY_KINDS, Ask, Base, Case, Checkpoint, Delivery, Patch, Pruned

VERSION = 3
PRUNABLE = tuple(str(kind.__struct_config__.tag) for kind in ENTRY_KINDS if kind.prunable)

decode_entry: Callable[[bytes], Any] = msgspec.json.Decoder(reduce(or_, ENTRY_KINDS)).decode
decode_patch = msgspec.json.Decoder(Patch).decode
decode_delivery = msgspec.json.Decoder(Delivery).decode
decode_plan = msgspec.json.Decoder(Plan).decode
decode_ask = msgspec.json.Decoder(Ask).decode
decode_case = msgspec.json.Decoder(Case).decode
decode_base = msgspec.json.Decoder(Base).decode
decode_checkpoint = msgspec.json.Decoder(Checkpoint).decode


class Record(NamedTuple):
    """`body` is an entry in canonical JSON. `data` is what the entry's own `data` is the hash of."""

    body: bytes
    hash: str
    sig: str
    data: bytes | None


class Mismatch(ReactorError):
    """A ledger is not what its signer wrote, or does not follow from its evidence."""

    def __init__(self, message: str, seq: int | None = None, node: str = "") -> None:
        super().__init__(message)
        self.seq, self.node = seq, node


class Prune(NamedTuple):
    """A ledger's last prune entry, with its data.

    A large base state begins in the prune entries just before it, which have the same `until`. `parts` reads those
    and it, each with its data.
    """

    entry: Pruned
    data: bytes
    parts: Callable[[], Iterable[tuple[Pruned, bytes]]]

    def base(self) -> Base:
        """Its units can be gone through once, and are read meanwhile. A unit that comes again adds to its truth."""
        units = (unit for part in self.parts() for unit in _checked(*part).units)
        return replace(_checked(self.entry, self.data), units=units)


def _checked(entry: Pruned, data: bytes | None) -> Base:
    """The verifier checks the entry's signature when it gets there."""
    if digest(data or b"") != entry.data:
        raise Mismatch("the base state stored with it does not match its hash", entry.seq)
    try:
        return decode_base(data or b"")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Mismatch(f"the record of a prune cannot be read: {error}", entry.seq) from None


class Archive(Protocol):
    """A ledger that can be read from its start: a state directory's, or an export."""

    def records(self) -> Iterator[Record]: ...

    def checkpoint(self) -> Checkpoint | None: ...

    def pruned(self) -> Prune | None: ...


def entry_message(entry_hash: str) -> bytes:
    return f"reactor entry 1 {entry_hash}".encode()


def checkpoint_message(seq: int, head: str) -> bytes:
    return f"reactor checkpoint 1 {seq} {head}".encode()
