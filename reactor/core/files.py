"""Reading text as people save it, and writing a file whole or not at all."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from reactor.core.errors import ReactorError

NAME_THE_ENCODING = "Save it as UTF-8, or set `encoding` (`--encoding` for ingest) to what it is, such as windows-1252."


class TextError(ReactorError):
    """Text that cannot be read. The caller knows its file."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


def decode_text(data: bytes, encoding: str | None = None, remedy: str = "Save it as UTF-8.") -> str:
    """By its byte-order mark, else by `encoding`, else as UTF-8, with LF line ends. Nothing is guessed."""
    try:
        decoded = data.decode() if encoding is None and data.isascii() else _decoded(data, encoding or "utf-8")
    except LookupError:
        raise TextError(
            f"`{encoding}` is not an encoding. Name one such as utf-8, windows-1252 or shift_jis."
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TextError(f"this is not {encoding or error.encoding.upper()} text. {remedy}", line) from None
    # UTF-16 with no mark is often valid UTF-8, but for a NUL beside each ASCII letter and line end.
    if "\0" in decoded.partition("\n")[0] or "\n\0" in decoded:
        raise TextError(f"it holds NUL bytes, as UTF-16 with no byte-order mark does. {remedy}")
    return decoded.replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes, encoding: str) -> str:
    import webencodings  # every command reads a file, and most are ASCII

    return str(webencodings.decode(data, encoding, errors="strict")[0])


def unfenced(text: str) -> str:
    """Without the code fence that comes along when a whole file is copied from a chat or a README."""
    opening, body = re.match(r"\s*```\w* *(?=\n)", text), text.rstrip()
    return "\n" * opening[0].count("\n") + body[opening.end() : -3] if opening and body.endswith("\n```") else text


def read_text(path: Path, limit: int) -> str:
    return decode_text(read_bytes(path, limit))


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            # A pipe has no size, so the read is bounded too.
            data = None if os.fstat(file.fileno()).st_size > limit else file.read(limit + 1)
    except OSError as error:
        raise TextError(f"cannot read it: {error.strerror}. Check the path and its permissions.") from None
    if data is None or len(data) > limit:
        raise TextError(f"it is larger than the limit of {limit >> 20} MiB. Split it.")
    return data


def write_whole(path: Path, chunks: Iterable[bytes], mode: int | None = None) -> None:
    """Replaces `path` in one step, so that a reader never meets half a file. A pipe or a device is only written to.

    With no `mode`, the file is no more widely readable than the one that it replaces.
    """
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        # `/dev/stdout` leads to a plain file when the output is redirected to one.
        if path.is_fifo() or path.is_char_device() or str(path.parent) in ("/dev", "/dev/fd"):
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "wb") as stream:
                stream.writelines(chunks)
            return
        mode = mode or (path.stat().st_mode & 0o777 if path.exists() else 0o666)
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise ReactorError(f"Cannot write {path}: {error.strerror}. Check that its folder is writable.") from None
    finally:
        if partial.exists():
            partial.unlink()


def write_out(path: Path, chunks: Iterable[bytes], is_ours: Callable[[BinaryIO], object]) -> None:
    """Writes a file that only its owner can read. If one is there, `is_ours` must say so of it."""
    require_replaceable(path, is_ours)
    write_whole(path, chunks, mode=0o600)


def require_replaceable(path: Path, is_ours: Callable[[BinaryIO], object]) -> None:
    # `/dev/stdout` leads to a plain file when the output is redirected to one, and is only appended to.
    if path.is_file() and path.stat().st_size and str(path.parent) not in ("/dev", "/dev/fd"):
        with suppress(OSError), path.open("rb") as file:
            if is_ours(file):
                return
        raise not_ours(path)


def starting(pattern: bytes) -> Callable[[BinaryIO], object]:
    return lambda file: re.match(pattern, file.read(4096))


def not_ours(path: Path) -> ReactorError:
    return ReactorError(
        f"{path} holds something else, which Reactor will not overwrite. Move it, or name another file."
    )
