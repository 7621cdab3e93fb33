"""What each file of a folder was read as, so that it is fetched and parsed again only when it has changed.

They lie under `readings/` in the state directory. Any may be deleted or damaged, and its file is then read again.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from blake3 import blake3

from reactor.core.jsonvalue import decode, encode, fingerprint
from reactor.dataflow.intake import Offered
from reactor.sources.spool import as_line, from_line, scratch_file

_CHUNK = 1 << 20


class Reading(NamedTuple):
    """`rules` stands for all but the file that it depends on. `version` is empty if it cannot vouch for `content`."""

    rules: str
    version: str
    content: str
    lines: IO[bytes]

    def offered(self) -> Iterator[Offered]:
        with self.lines:
            yield from map(from_line, self.lines)


class Readings:
    """Unless it `writes`, it only uses what is there."""

    def __init__(self, state: Path, source: str, writes: bool) -> None:
        self._state, self._folder, self._writes = state, state / "readings" / _named(source), writes

    def of(self, name: str) -> Reading | None:
        try:
            file = (self._folder / _named(name)).open("rb")
        except OSError:
            return None
        with suppress(OSError, ValueError, TypeError):
            rules, version, content, check = decode(file.readline(_CHUNK))
            if digest_of(file) == check:
                return Reading(rules, version, content, file)
        file.close()
        return None

    def written(self, offered: Iterable[Offered]) -> IO[bytes]:
        lines = scratch_file(self._state)
        for one in offered:
            lines.write(as_line(one))
        lines.seek(0)
        return lines

    def keep(self, name: str, reading: Reading) -> Reading:
        start, path = reading.lines.tell(), self._folder / _named(name)
        with suppress(OSError):
            for folder in (self._folder.parent, self._folder) if self._writes and not self._folder.is_dir() else ():
                folder.mkdir(0o700, exist_ok=True)
            if self._writes:
                path.unlink(missing_ok=True)  # it may be what `lines` reads from
                with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.write(encode([*reading[:3], digest_of(reading.lines)]) + b"\n")
                    file.writelines(reading.lines)
        reading.lines.seek(start)
        return reading

    def keep_only(self, names: Iterable[str]) -> None:
        with suppress(OSError):
            for gone in {entry.name for entry in os.scandir(self._folder)} - set(map(_named, names)):
                if self._writes:
                    (self._folder / gone).unlink()


def digest_of(file: IO[bytes]) -> str:
    """Of the rest of it, which is still to be read afterwards."""
    start, found = file.tell(), blake3()
    for chunk in iter(partial(file.read, _CHUNK), b""):
        found.update(chunk)
    file.seek(start)
    return found.hexdigest()


def _named(name: str) -> str:
    return fingerprint(name)[:32]
