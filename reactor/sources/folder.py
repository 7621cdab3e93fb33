"""The `file` and `folder` connectors."""

import asyncio
import fcntl
import re
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, read_bytes
from reactor.dataflow.intake import Offered
from reactor.sources.evidence import FORMATS, SIZE_LIMIT, read_evidence
from reactor.sources.items import Items
from reactor.sources.offers import names_items, offers
from reactor.sources.poll import Connector, Poll, Setup

_QUIET = {True: 2.0, False: 1.0}  # seconds that a file must be still, under `serve` and where someone waits
_PATIENCE = 5.0  # seconds that a poll waits for files to be still
_STALLED = 30.0  # after which a file that stays open for writing, such as a log, is read as it is
_TICK = 2.0  # a second write within the file system's tick would leave the same times
_LITTER = re.compile(r"(?i)(\.|~\$).*|thumbs\.db|desktop\.ini|.*(~|\.tmp|\.part|\.crdownload)")


class _Version(NamedTuple):
    inode: int
    size: int
    modified: float
    changed: float

    @classmethod
    def of(cls, path: Path) -> "_Version":
        stat = path.stat()
        return cls(stat.st_ino, stat.st_size, stat.st_mtime, stat.st_ctime)


class Folder(Connector):
    """`file` reads the JSON at the top of the folder. `folder` reads every format, at any depth."""

    is_local = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.watched = self._path = setup.project.base / (setup.settings.dir or "")
        self._settings, self._guide, self._quiet = setup.settings, setup.guide, _QUIET[setup.stays]
        self._read: dict[Path, tuple[_Version, Items]] = {}
        self._seen: dict[Path, tuple[_Version, float]] = {}

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        return await asyncio.to_thread(self._once_still)

    def _once_still(self) -> Poll:
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                entries = dict(self._walk(self._path, ()))
            except OSError as error:
                return Poll(fault=f"Cannot read the folder {self._path}: {error.strerror}. Check `dir` in reactor.yml.")
            watched = {p: v for p, v in entries.items() if isinstance(v, _Version) and (self._reads(p) or p.is_dir())}
            # A folder counts too: some programs save a file by removing it first.
            moving = self._moving(watched)
            if not moving or time.monotonic() > deadline:
                return self._poll(entries, moving)
            time.sleep(self._quiet / 8)

    def _poll(self, entries: dict[Path, _Version | str], moving: set[Path]) -> Poll:
        self._read = {path: self._read[path] for path in entries if path in self._read}
        offered: list[Offered] = []
        poll = Poll(offered)
        for path, version in sorted(entries.items()):
            name = path.relative_to(self._path).as_posix().encode(errors="replace").decode()
            try:
                if isinstance(version, str):
                    raise TextError(version)
                if path.is_dir():
                    poll.passed_over += [name] if path != self._path and self._settings.type == "file" else []
                elif not self._reads(path):
                    poll.passed_over.append(name)
                elif path not in moving and (found := self._items(path, name, version)):
                    offered += offers(found, name, name)
                else:
                    poll.unsettled = True
                    raise TextError("it is still being written. It is read once it is still.")
            except (TextError, OSError) as error:
                offered.append(Offered(name, None, name, str(error), unread=True))
            except EvidenceError as error:
                offered.append(Offered("", None, name, str(error).replace(" Nothing was stored.", ""), unread=True))
        return poll

    def _walk(self, folder: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, _Version | str]]:
        """Each file and folder with its version, or with why it cannot be read. Links are followed."""
        yield folder, _Version.of(folder)
        above = (*above, folder.resolve())
        for path in (path for path in folder.iterdir() if not _LITTER.fullmatch(path.name)):
            try:
                if not path.is_dir() or self._settings.type == "file":
                    yield path, _Version.of(path)
                elif path.resolve() in above:
                    yield path, "it is a link to a folder that it is in. Remove the link."
                else:
                    yield from self._walk(path, above)
            except OSError as error:
                yield path, f"cannot read it: {error.strerror}. Check its permissions, or where it links to."

    def _reads(self, path: Path) -> bool:
        kind = FORMATS.get(path.suffix[1:].lower())
        return (kind == "json" or bool(kind and self._settings.type == "folder")) and path.is_file()

    def _moving(self, versions: dict[Path, _Version]) -> set[Path]:
        """How long a file has been still is told by its time, or by watching it where that time is ahead of ours."""
        now, seen = time.time(), self._seen
        self._seen = {p: seen[p] if seen.get(p, (None,))[0] == v else (v, now) for p, v in versions.items()}
        still = {path: now - min(version.modified, since) for path, (version, since) in self._seen.items()}
        return {p for p, age in still.items() if age < self._quiet or (age < _STALLED and _has_writer(p))}

    def _items(self, path: Path, name: str, version: _Version) -> Items | None:
        """None if it changed while it was read."""
        if path in self._read and self._read[path][0] == version:
            return self._read[path][1]
        settings, key, data = self._settings, self._guide.key, read_bytes(path, SIZE_LIMIT)
        if _Version.of(path) != version:
            return None
        how = {"select": settings.select, "format": settings.format, "encoding": settings.encoding}
        found = read_evidence(data, name, self._guide, partial=True, **how)
        if found.single and found.items and "." not in key and not names_items(found.items[0], self._guide):
            found = replace(found, items=[found.items[0] | {key: Path(name).with_suffix("").as_posix()}])
        if time.time() - version.changed > _TICK:
            self._read[path] = version, found
        return found


def _has_writer(path: Path) -> bool:
    """Linux grants no read lease on a file that is open for writing. Where there are no leases, only times tell."""
    if hasattr(fcntl, "F_SETLEASE"):
        with suppress(OSError), path.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default for a broken lease would end this process
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
    return False
