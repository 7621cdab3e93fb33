"""The `file` and `folder` connectors."""

import os
import time
from pathlib import Path

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, read_bytes
from reactor.sources.connectors import Connector, Poll
from reactor.sources.evidence import FORMATS, SIZE_LIMIT, Items, read_evidence
from reactor.sources.guide import Guide

_SETTLED_NS = 2_000_000_000


class Folder:
    """`file` reads the JSON at the top of the folder. `folder` reads every format, at any depth."""

    def __init__(self, connector: Connector, path: Path, guide: Guide) -> None:
        self._connector, self.path, self._guide = connector, path, guide
        self._read: dict[Path, tuple[object, Items]] = {}

    def poll(self) -> Poll:
        try:
            paths = sorted(self._files())
        except OSError as error:
            return Poll(
                faults=[f"Cannot read the folder {error.filename}: {error.strerror}. Check `dir` in reactor.yml."]
            )
        self._read = {path: self._read[path] for path in paths if path in self._read}
        batches, faults = [], []
        for path in paths:
            name = path.relative_to(self.path).as_posix().encode(errors="replace").decode()
            try:
                batches.append(self._items(path, name))
            except (TextError, OSError) as error:
                faults.append(f"{name}: {error}")
            except EvidenceError as error:
                faults.append(str(error))
        return Poll(batches, faults)

    def _files(self) -> list[Path]:
        def fail(error: OSError) -> None:
            raise error

        deep, found = self._connector.type == "folder", []
        for folder, folders, files in os.walk(self.path, onerror=fail):
            folders[:] = [name for name in folders if deep and not name.startswith(".")]
            for path in (Path(folder, name) for name in files if not name.startswith((".", "~$"))):
                kind = FORMATS.get(path.suffix[1:].lower())
                found += [path] if kind == "json" or (deep and kind) else []
        return found

    def _items(self, path: Path, name: str) -> Items:
        stat = path.stat()
        version = stat.st_ino, stat.st_ctime_ns, stat.st_size
        if path in self._read and self._read[path][0] == version:
            return self._read[path][1]
        connector, key = self._connector, self._guide.key
        found = read_evidence(
            read_bytes(path, SIZE_LIMIT), name, self._guide, select=connector.select, format=connector.format
        )
        items = found.items
        if found.single and "." not in key and items[0].get(key) in (None, ""):
            items = [items[0] | {key: Path(name).with_suffix("").as_posix()}]
        found = Items(items, found.places or [f"{name}, item {n + 1}" for n in range(len(items))])
        # A second write within the file system's tick would leave the same times.
        if time.time_ns() - stat.st_ctime_ns > _SETTLED_NS:
            self._read[path] = version, found
        return found
