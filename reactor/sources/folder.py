"""The `file` and `folder` connectors, for a folder on this machine."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from reactor.core.files import TextError
from reactor.sources.files import LITTER, Files, Listed, Moving
from reactor.sources.poll import Poll, Setup
from reactor.sources.spool import Spool

_QUIET = {True: 2.0, False: 1.0}  # seconds that a file must be still, under `serve` and where someone waits
_PATIENCE = 5.0  # seconds that a poll waits for files to be still
_STALLED = 30.0  # after which a file that stays open for writing, such as a log, is read as it is


class _Version(NamedTuple):
    kind: int
    inode: int
    size: int
    modified: float
    changed: float

    @classmethod
    def of(cls, found: os.stat_result) -> "_Version":
        return cls(stat.S_IFMT(found.st_mode), found.st_ino, found.st_size, found.st_mtime, found.st_ctime)

    def vouching(self, now: float) -> str:
        """Empty while a second write could still fall in the file system's tick, and leave the same times."""
        tick = 2.0 if self.changed.is_integer() else 0.1
        return repr(tuple(self)) if now - self.changed > tick else ""


class Folder(Files):
    is_local = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.watched = self._path = setup.project.base / (setup.settings.dir or "")
        self._quiet = _QUIET[setup.stays]
        self._seen: dict[str, tuple[_Version, float]] = {}
        self._paths: dict[str, str] = {}

    def read(self, spool: Spool, marks: dict[str, str]) -> Poll:
        deadline = time.monotonic() + _PATIENCE
        while True:
            now = time.time()
            try:
                entries = dict(self._walk("", _Version.of(self._path.stat()), ()))
            except OSError as error:
                return Poll(fault=f"Cannot read the folder {self._path}: {error.strerror}. Check `dir` in reactor.yml.")
            # A folder counts too: some programs save a file by removing it first.
            moving = self._moving({p: v for p, v in entries.items() if isinstance(v, _Version) and self._counts(p, v)})
            if not moving or time.monotonic() > deadline:
                break
            time.sleep(self._quiet / 8)
        files, passed_over = [], []
        for path, version in entries.items():
            name = path.encode(errors="replace").decode()
            self._paths |= {name: path} if name != path else {}
            if isinstance(version, str):
                files.append(Listed(name, fault=TextError(version)))
            elif version.kind == stat.S_IFDIR:
                passed_over += [name] if path and self._settings.type == "file" else []
            elif self._counts(path, version):
                files.append(Listed(name, version.vouching(now), version.size, Moving() if path in moving else None))
            else:
                passed_over.append(name)
        return self.polled(files, passed_over, spool, marks)

    @contextmanager
    def opened(self, file: Listed) -> Iterator[IO[bytes]]:
        path = self._paths.get(file.name, file.name)
        try:
            with (self._path / path).open("rb") as opened:
                yield opened
            if _Version.of((self._path / path).stat()) != self._seen[path][0]:
                raise Moving
        except OSError as error:
            raise TextError(f"cannot read it: {error.strerror}. Check the path and its permissions.") from None

    def _walk(self, folder: str, version: _Version, above: tuple[Path, ...]) -> Iterator[tuple[str, _Version | str]]:
        """Each file and folder with its version, or with why it cannot be read. Links are followed."""
        yield folder, version
        above = (*above, (self._path / folder).resolve())
        for entry in [entry for entry in os.scandir(self._path / folder) if not LITTER.fullmatch(entry.name)]:
            path = f"{folder}/{entry.name}" if folder else entry.name
            try:
                found = _Version.of(entry.stat())
                if found.kind != stat.S_IFDIR or self._settings.type == "file":
                    yield path, found
                elif Path(entry).resolve() in above:
                    yield path, "it is a link to a folder that it is in. Remove the link."
                else:
                    yield from self._walk(path, found, above)
            except OSError as error:
                yield path, f"cannot read it: {error.strerror}. Check its permissions, or where it links to."

    def _counts(self, path: str, version: _Version) -> bool:
        return version.kind == stat.S_IFDIR or (version.kind == stat.S_IFREG and self.reads(path))

    def _moving(self, versions: dict[str, _Version]) -> set[str]:
        """How long a file has been still is told by its time, or by watching it where that time is ahead of ours."""
        now, seen = time.time(), self._seen
        self._seen = {p: seen[p] if seen.get(p, (None,))[0] == v else (v, now) for p, v in versions.items()}
        still = {path: now - min(version.modified, since) for path, (version, since) in self._seen.items()}
        return {
            p for p, age in still.items() if age < self._quiet or (age < _STALLED and _has_writer(f"{self._path}/{p}"))
        }


def _has_writer(path: str) -> bool:
    """Linux grants no read lease on a file that is open for writing. Where there are no leases, only times tell."""
    if hasattr(fcntl, "F_SETLEASE"):
        with suppress(OSError), Path(path).open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default for a broken lease would end this process
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False
