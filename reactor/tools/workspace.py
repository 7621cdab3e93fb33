"""A session's private folder. A command may have left anything in it, so no path is taken on trust."""

import asyncio
import os
import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.published import MOST_BYTES, pack, unpack
from reactor.core.secrets import Secrets

Survey: TypeAlias = dict[str, tuple[int, int, int]]
_MOST_KEPT, _MOST_KEPT_FILES = 1 << 20, 200
_PREFIX, _INNER, _LOCK = "reactor-session-", "workspace", "lock"


class Changes(NamedTuple):
    """They are not `exact` if a secret had to be taken out of them."""

    files: Object
    exact: bool


class Workspace:
    """Every method raises `ReactorError` for a path that cannot be used."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def read(self, name: str) -> bytes:
        with self._at(name) as path:
            if not path.is_file():
                raise ReactorError(f"`{name}` is not a file in the workspace.")
            if path.stat().st_size > MOST_BYTES:
                raise ReactorError(f"`{name}` is larger than {MOST_BYTES >> 20} MiB.")
            return path.read_bytes()

    def write(self, name: str, data: bytes, executable: bool = False) -> None:
        with self._at(name) as path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # it may be a pipe, which would block
            path.write_bytes(data)
            path.chmod(0o755 if executable else 0o644)

    def survey(self) -> Survey:
        """Each entry's mode, size and time of change."""
        found: Survey = {}
        for parent, folders, files in os.walk(self.root):
            for path in (Path(parent, name) for name in (*folders, *files)):
                with _explained(path.name):
                    facts = path.lstat()
                content = (0, 0) if stat.S_ISDIR(facts.st_mode) else (facts.st_size, facts.st_ctime_ns)
                found[path.relative_to(self.root).as_posix()] = facts.st_mode, *content
        return found

    def changes(self, before: Survey, secrets: Secrets) -> Changes | None:
        """What `restore` needs to redo all since `before`. None if that cannot be kept."""
        now = self.survey()
        moved = {name: facts for name, facts in now.items() if before.get(name) != facts}
        if len(moved) > _MOST_KEPT_FILES or sum(size for _, size, _ in moved.values()) > _MOST_KEPT:
            return None
        changes: Object = dict.fromkeys(before.keys() - now.keys())
        exact = True
        for name, (mode, *_) in moved.items():
            if stat.S_ISDIR(mode):
                changes[name] = {}
            elif stat.S_ISREG(mode) and mode & stat.S_IRUSR:
                clean = secrets.data(data := self.read(name))
                exact &= clean == data
                changes[name] = pack(clean) | ({"executable": True} if mode & stat.S_IXUSR else {})
            else:
                return None
        files = {secrets.text(name): entry for name, entry in changes.items()}
        return Changes(files, exact and files.keys() == changes.keys())

    def restore(self, changes: Object) -> None:
        # What is inside a folder goes before the folder, and comes after it.
        for name in sorted(changes, reverse=True):
            with self._at(name, follow=False) as path:
                if path.is_dir() and not path.is_symlink():
                    if changes[name] != {}:
                        path.rmdir()
                elif os.path.lexists(path):
                    path.unlink()
        for name, entry in sorted(changes.items()):
            if entry:
                self.write(name, unpack(entry), entry.get("executable", False))
            elif entry is not None:
                with self._at(name) as path:
                    path.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def _at(self, name: str, follow: bool = True) -> Iterator[Path]:
        with _explained(name):
            path = self.root / name.removeprefix("/workspace/")
            path = path.resolve() if follow or path.name == ".." else path.parent.resolve() / path.name
            if self.root not in path.parents:
                raise ReactorError(f"`{name}` is not inside the workspace.")
            yield path


@asynccontextmanager
async def temporary_folder() -> AsyncIterator[Path]:
    """It goes with its session, or when the next one starts if its process is killed."""
    from filelock import FileLock

    folder = TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    outer = Path(folder.name)
    with FileLock(outer / _LOCK, timeout=0):
        try:
            # Made under the lock, so that a sweep never takes a new folder for an abandoned one.
            (outer / _INNER).mkdir()
            await asyncio.to_thread(_sweep, outer)
            yield outer / _INNER
        finally:
            await asyncio.to_thread(folder.cleanup)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:  # a NUL in a name, or a loop of links
        raise ReactorError(f"`{name}`: {getattr(error, 'strerror', None) or 'it is no usable path'}.") from None


def _sweep(own: Path) -> None:
    """The system frees a lock when its process dies."""
    from filelock import FileLock

    for outer in set(own.parent.glob(f"{_PREFIX}*")) - {own}:
        with suppress(OSError):
            if outer.lstat().st_uid == own.stat().st_uid and (outer / _INNER).exists():
                with FileLock(outer / _LOCK, timeout=0):
                    shutil.rmtree(outer, ignore_errors=True)
