"""Published files, each stored once under the hash of its bytes."""

from collections.abc import Mapping
from itertools import chain

from reactor.core.jsonvalue import decode, digest
from reactor.core.published import pack
from reactor.core.records import File
from reactor.ledger.format import decode_entry
from reactor.ledger.writer import Writer


def store_files(ledger: Writer, files: Mapping[str, bytes]) -> dict[str, str]:
    """Returns name → hash."""
    hashes = {name: digest(content) for name, content in files.items()}
    for name, content in hashes.items():
        if not ((stored := ledger.read.filed("file", content)) and stored.data):
            ledger.append(File(content), pack(files[name]))
    return hashes


def keep_files(ledger: Writer, until: int) -> None:
    """Stores again what a prune up to `until` would drop, and a standing truth or a later receipt names."""
    query = """SELECT body FROM entries WHERE seq > ? AND kind = 'receipt' AND instr(body, '"files"')"""
    later = (decode_entry(body) for (body,) in ledger.read._rows(query, [until]))
    standing = (receipt for receipt, _ in ledger.read.heads("truth"))
    for content in sorted({content for receipt in chain(standing, later) for content in receipt.files.values()}):
        if (stored := ledger.read.filed("file", content)) and stored.data and stored.entry.seq <= until:
            ledger.append(File(content), decode(stored.data))
