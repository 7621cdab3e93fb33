"""Writing to a path that a user names. Reactor replaces only a file of its own making."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from reactor.core.errors import ReactorError
from reactor.core.files import write_whole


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
