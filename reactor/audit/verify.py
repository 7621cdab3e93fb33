"""Checks hashes, links, signatures and stored data, one record at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from reactor.audit.signatures import checked_ahead, is_valid
from reactor.core.jsonvalue import digest
from reactor.core.records import FREE, Checkpoint, Compiled, Cost, Entry, Receipt, Signer, Unit, renamed
from reactor.ledger.format import PRUNABLE, Archive, Mismatch, Record, checkpoint_message, decode_entry, entry_message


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
    _last: dict[Unit, str] = field(default_factory=dict)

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
            self._last = renamed(self._last, entry.renamed)
        if isinstance(entry, Receipt):
            self._last[entry.unit] = record.hash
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
        expected = "" if entry.seq <= self.pruned and entry.kind in PRUNABLE else entry.data
        if expected != ("" if record.data is None else digest(record.data)):
            stored = {"receipt": "truth"}.get(entry.kind, entry.kind)
            return f"the {stored} stored with it does not match its hash"
        if isinstance(entry, Receipt) and entry.prev != self._last.get(entry.unit, ""):
            return "it does not follow the node's previous receipt"
        if self.kept and self.kept.seq == entry.seq and not (self.kept.head == record.hash and self._signed(self.kept)):
            return "it is not the entry that the checkpoint was signed for"
        return None

    def _signed(self, checkpoint: Checkpoint) -> bool:
        message = checkpoint_message(checkpoint.seq, checkpoint.head)
        return checkpoint.public_key == self.signers[-1] and is_valid(self._key, checkpoint.sig, message)
