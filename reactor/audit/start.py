"""Where replay starts: at nothing, or at the signed base state that a prune left."""

from typing import NamedTuple

import msgspec

from reactor.core.jsonvalue import digest
from reactor.core.records import Base
from reactor.ledger.format import Archive, Mismatch, decode_base


class Start(NamedTuple):
    """`base` is the state after entry `until`, as entry `signed_at` records it."""

    until: int = 0
    signed_at: int = 0
    base: Base | None = None


def find_start(archive: Archive) -> Start:
    """Read ahead of the verifier, which checks the prune's signature when it gets there."""
    try:
        if not (pruned := archive.pruned()):
            return Start()
        entry, data = pruned
        if digest(data or b"") != entry.data:
            raise Mismatch("the base state stored with it does not match its hash", entry.seq)
        return Start(entry.until, entry.seq, decode_base(data))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Mismatch(f"the record of a prune cannot be read: {error}") from None
