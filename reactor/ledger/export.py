"""A ledger as one JSON Lines file: a header, a line for each record, and a checkpoint.

A line has one spelling only, so no byte can change without failing a check.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from reactor.core.errors import ReactorError
from reactor.core.files import starting, write_out
from reactor.core.jsonvalue import encode
from reactor.core.records import Checkpoint, Pruned
from reactor.ledger.format import VERSION, Archive, Mismatch, Prune, Record, decode_checkpoint, decode_entry

_HEADERS = [b'{"format":"reactor-ledger","version":%d}\n' % version for version in range(1, VERSION + 1)]
_CLOSING = b'{"checkpoint":'


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    entry: msgspec.Raw
    hash: str
    sig: str
    data: msgspec.Raw = msgspec.Raw()


_decode_line = msgspec.json.Decoder(_Line).decode


def write_export(archive: Archive, path: Path) -> Checkpoint:
    checkpoint = _closing(archive)

    def lines() -> Iterator[bytes]:
        yield _HEADERS[-1]
        yield from map(_record_line, archive.records())
        yield _checkpoint_line(checkpoint)

    write_out(path, lines(), starting(rb'\{"format":"reactor-ledger"'))
    return checkpoint


def write_checkpoint(archive: Archive, path: Path) -> Checkpoint:
    checkpoint = _closing(archive)
    write_out(path, [_checkpoint_line(checkpoint)], starting(re.escape(_CLOSING)))
    return checkpoint


def read_checkpoint(path: Path) -> Checkpoint:
    """From a checkpoint file, or from the end of an export."""
    try:
        return msgspec.json.decode(_last_line(path), type=dict[str, Checkpoint])["checkpoint"]
    except (msgspec.DecodeError, UnicodeDecodeError, KeyError):
        raise ReactorError(f"{path} holds no checkpoint. Make one with `reactor receipts checkpoint`.") from None


class Export:
    def __init__(self, path: Path) -> None:
        self.path = path

    def records(self) -> Iterator[Record]:
        lines = _lines(self.path)
        self._check_header(next(lines, b""))
        for number, line in enumerate(lines, 2):
            if line.startswith(_CLOSING):
                if next(lines, None) is not None:
                    raise Mismatch(f"line {number + 1} follows the closing checkpoint")
                return
            try:
                parts = _decode_line(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise Mismatch(f"line {number} is not a record: {error}", number - 1) from None
            record = Record(bytes(parts.entry), parts.hash, parts.sig, bytes(parts.data) or None)
            if _record_line(record) != line:
                raise Mismatch(f"line {number} is not written as it was exported", number - 1)
            yield record

    def checkpoint(self) -> Checkpoint | None:
        line = _last_line(self.path)
        if not line.startswith(_CLOSING):
            return None
        checkpoint = decode_checkpoint(line.removeprefix(_CLOSING).rstrip().removesuffix(b"}"))
        if _checkpoint_line(checkpoint) != line:
            raise Mismatch("the closing checkpoint is not written as it was exported")
        return checkpoint

    def pruned(self) -> Prune | None:
        """Unverified: the verifier will come to it."""
        if not (found := deque(self._prunes(), maxlen=1)):
            return None
        last, data = found[0]
        return Prune(last, data, lambda: (part for part in self._prunes() if part[0].until == last.until))

    def _prunes(self) -> Iterator[tuple[Pruned, bytes]]:
        for line in _lines(self.path):
            if b'"kind":"prune"' in line[:400]:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    parts = _decode_line(line)
                    entry = decode_entry(bytes(parts.entry))
                    yield from [(entry, bytes(parts.data))] if isinstance(entry, Pruned) else []

    def _check_header(self, line: bytes) -> None:
        if line in _HEADERS:
            return
        if any(header.strip() in line.replace(b"\0", b"") for header in _HEADERS):
            raise Mismatch("its encoding or line ends were converted; copy the export as a binary file")
        if other := re.fullmatch(rb'\{"format":"reactor-ledger","version":(\d+)\}\n', line):
            found = other[1].decode()
            raise Mismatch(f"it has format {found}, and this Reactor reads up to {VERSION}; upgrade Reactor")
        raise Mismatch("line 1 is not the header that `reactor receipts export` writes")


def _closing(archive: Archive) -> Checkpoint:
    if checkpoint := archive.checkpoint():
        return checkpoint
    raise ReactorError("The ledger is empty. Run `reactor run` first, or name its directory with --state-dir.")


def _record_line(record: Record) -> bytes:
    data = b',"data":' + record.data if record.data else b""
    return b'{"entry":%b,"hash":%b,"sig":%b%b}\n' % (record.body, encode(record.hash), encode(record.sig), data)


def _checkpoint_line(checkpoint: Checkpoint) -> bytes:
    return _CLOSING + encode(checkpoint) + b"}\n"


def _lines(path: Path, tail: int | None = None) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            if tail:
                file.seek(max(0, path.stat().st_size - tail))
            yield from file
    except OSError as error:
        raise ReactorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _last_line(path: Path) -> bytes:
    return [b"", *(line for line in _lines(path, tail=4096) if line.strip())][-1]
