"""Checks hashes, links, signatures and stored data, one record at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from reactor.audit.notes import ByUnit
from reactor.core.jsonvalue import digest
from reactor.core.records import (
    FREE,
    Base,
    Checkpoint,
    Compiled,
    Corrected,
    Cost,
    Entry,
    Receipt,
    Signer,
)
from reactor.ledger.format import (
    PRUNABLE,
    Archive,
    Mismatch,
    Record,
    checkpoint_message,
    decode_entry,
    entry_message,
)

_SIGNATURE = re.compile(r"[0-9a-f]{128}")
_BATCH_RECORDS, _BATCH_BYTES = 512, 4 << 20
_THREADS = min(os.cpu_count() or 1, 4)


def is_valid(key: Ed25519PublicKey | None, signature: object, message: bytes) -> bool:
    if key is None or not isinstance(signature, str) or not _SIGNATURE.fullmatch(signature):
        return False
    try:
        key.verify(bytes.fromhex(signature), message)
    except InvalidSignature:
        return False
    return True


def checked_ahead(
    records: Iterable[Record], current_key: Callable[[], Ed25519PublicKey | None]
) -> Iterator[tuple[Record, Ed25519PublicKey | None]]:
    """Each record with a key that is known to have signed it, or with None if that is yet to be checked."""
    with ThreadPoolExecutor(_THREADS) as pool:
        for batch in _batches(records):
            key, share = current_key(), -(-len(batch) // _THREADS)
            shares = (batch[start : start + share] for start in range(0, len(batch), share))
            yield from list(chain.from_iterable(pool.map(partial(_signers, key), shares)))


def _signers(key: Ed25519PublicKey | None, records: list[Record]) -> list[tuple[Record, Ed25519PublicKey | None]]:
    return [(record, key if is_valid(key, record.sig, entry_message(record.hash)) else None) for record in records]


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    try:
        for record in records:
            batch.append(record)
            size += len(record.data or b"")
            if len(batch) == _BATCH_RECORDS or size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    except Mismatch:
        # A record before the unreadable one may be the first that is bad.
        yield from filter(None, [batch])
        raise
    yield from filter(None, [batch])


class Verified(NamedTuple):
    entry: Entry
    record: Record


@dataclass(slots=True)
class Chain:
    """A node's receipts, its instances' included."""

    receipts: int = 0
    head: str = ""
    cost: Cost = FREE


@dataclass(slots=True)
class Verifier:
    """With `trusted` keys, no other may have signed. The ledger must reach the `kept` checkpoint.

    Up to entry `pruned`, no evidence or truth may be left.
    """

    trusted: Sequence[str] = ()
    kept: Checkpoint | None = None
    pruned: int = 0
    seq: int = 0
    head: str = ""
    signers: list[str] = field(default_factory=list)
    chains: dict[str, Chain] = field(default_factory=dict)
    _key: Ed25519PublicKey | None = None
    _last: ByUnit[str] = field(default_factory=ByUnit)

    def read(self, archive: Archive) -> Iterator[Verified]:
        """Yields each record once it has passed. Raises `Mismatch` at the first that does not."""
        for record, signer in checked_ahead(archive.records(), lambda: self._key):
            yield Verified(self._check(record, signer), record)
        try:
            closing = archive.checkpoint()
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Mismatch(f"the closing checkpoint cannot be read: {error}") from None
        if not self.seq:
            raise Mismatch("the ledger is empty")
        if closing is None:
            raise Mismatch(f"no checkpoint closes the ledger: it was cut off after entry {self.seq}")
        if (closing.seq, closing.head) != (self.seq, self.head):
            raise Mismatch(f"it ends at entry {self.seq}, which is not the entry {closing.seq} of its checkpoint")
        if not self._signed(closing):
            raise Mismatch("the closing checkpoint is not signed by the ledger's key")
        if self.kept and self.kept.seq > self.seq:
            raise Mismatch(f"it ends at entry {self.seq}, and the checkpoint shows that it once had {self.kept.seq}")

    def _check(self, record: Record, signer: Ed25519PublicKey | None) -> Entry:
        seq = self.seq + 1
        try:
            entry: Entry = decode_entry(record.body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError) as error:
            raise Mismatch(f"it cannot be read: {error}", seq) from None
        if fault := self._fault(entry, record, signer):
            raise Mismatch(fault, seq, str(entry.unit))
        self.seq, self.head = seq, record.hash
        if isinstance(entry, Compiled) and entry.renamed:
            self._last.rename(entry.renamed)
        if isinstance(entry, Receipt):
            self._last.put(entry.unit, record.hash)
            chain = self.chains.get(entry.node) or self.chains.setdefault(entry.node, Chain())
            chain.receipts, chain.head = chain.receipts + 1, record.hash
            if entry.cost.calls:
                chain.cost += entry.cost
        return entry

    def _fault(self, entry: Entry, record: Record, signer: Ed25519PublicKey | None) -> str | None:
        if digest(record.body) != record.hash:
            return "its content does not match its hash"
        if (entry.seq, entry.link) != (self.seq + 1, self.head):
            return "it does not follow the entry before it: an entry was changed, removed or moved"
        if isinstance(entry, Signer):
            if self.trusted and entry.public_key not in self.trusted:
                return f"it is signed by {entry.public_key}, which is not a trusted key"
            try:
                self._key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(entry.public_key))
            except ValueError:
                return "its public key is malformed"
            self.signers.append(entry.public_key)
        known = signer is not None and signer is self._key
        if not known and not is_valid(self._key, record.sig, entry_message(record.hash)):
            return "its signature is not valid"
        # Replay checks that a correction which has lost its case had ended.
        dropped = entry.kind in PRUNABLE or (isinstance(entry, Corrected) and record.data is None)
        expected = "" if entry.seq <= self.pruned and dropped else entry.data
        if expected != ("" if record.data is None else digest(record.data)):
            stored = {"receipt": "truth"}.get(entry.kind, entry.kind)
            return f"the {stored} stored with it does not match its hash"
        if isinstance(entry, Receipt) and entry.prev != (self._last.get(entry.unit) or ""):
            return "it does not follow the node's previous receipt"
        if self.kept and self.kept.seq == entry.seq and not (self.kept.head == record.hash and self._signed(self.kept)):
            return "it is not the entry that the checkpoint was signed for"
        return None

    def _signed(self, checkpoint: Checkpoint) -> bool:
        message = checkpoint_message(checkpoint.seq, checkpoint.head)
        return checkpoint.public_key == self.signers[-1] and is_valid(self._key, checkpoint.sig, message)


class Start(NamedTuple):
    """Where replay starts: at nothing, or at the signed base state that a prune left.

    Its `base` is the state after entry `until`, as entry `signed_at` records it."""

    until: int = 0
    signed_at: int = 0
    base: Callable[[], Base | None] = lambda: None


def find_start(archive: Archive) -> Start:
    """Read ahead of the verifier, which checks the prune's signature when it gets there."""
    try:
        if not (pruned := archive.pruned()):
            return Start()
        return Start(pruned.entry.until, pruned.entry.seq, pruned.base)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Mismatch(f"the record of a prune cannot be read: {error}") from None
