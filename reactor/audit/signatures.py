"""Checking signatures, which is most of a verify, on every core."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from reactor.ledger.format import Mismatch, Record, entry_message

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
