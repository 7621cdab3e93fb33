"""One writer for a state directory. The system frees the lock when its holder dies."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from reactor.core.errors import StateError
from reactor.ledger.database import keep_private

if TYPE_CHECKING:
    from filelock import BaseFileLock

_NOTE = "writer.json"


class Holder(msgspec.Struct, frozen=True):
    """Who writes. `url` is where a `serve` listens, once it does. `waiting` is what its renders wait for.

    `running` has the node and key of each render that has been under way for a while.
    """

    pid: int = 0
    command: str = "another process"
    url: str = ""
    waiting: str = ""
    running: list[tuple[str, str]] = []


class Busy(StateError):
    def __init__(self, state: Path, holder: Holder) -> None:
        where = f", listening on {holder.url}" if holder.url else ""
        super().__init__(
            f"{state} is in use by {holder.command} (process {holder.pid}{where}). "
            "Stop it first, or use another --state-dir."
        )
        self.holder = holder


class WriterLock:
    def __init__(self, state: Path, command: str) -> None:
        """Takes the lock, or raises `Busy`."""
        self._note, self.holder = state / _NOTE, Holder(os.getpid(), command)
        self._lock = _lock(state)
        if (state / "receipts.json").exists():
            raise StateError(f"{state} holds the TypeScript Reactor's state. Choose another with --state-dir.")
        try:
            state.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        except TimeoutError:
            raise Busy(state, _noted(state) or Holder()) from None
        except OSError as error:
            raise StateError(
                f"Cannot write to the state directory {state}: {error.strerror}. "
                "Make it writable, or choose another with --state-dir."
            ) from None
        keep_private(state)
        self.announce("")

    def announce(self, url: str) -> None:
        self._write(replace(self.holder, url=url))

    def wait_for(self, waiting: str) -> None:
        self._show(replace(self.holder, waiting=waiting))

    def show_running(self, units: Sequence[tuple[str, str]]) -> None:
        self._show(replace(self.holder, running=list(units)))

    def release(self) -> None:
        with suppress(OSError):
            self._note.unlink()
        self._lock.release()

    def _show(self, holder: Holder) -> None:
        if holder != self.holder and self._lock.is_locked:
            with suppress(StateError):  # it is only for `status` to show
                self._write(holder)

    def _write(self, holder: Holder) -> None:
        """In one step, and with no sync: the note means nothing once its writer has ended."""
        self.holder, draft = holder, self._note.with_suffix(".new")
        try:
            draft.touch(0o600)
            draft.write_bytes(msgspec.json.encode(holder))
            draft.replace(self._note)
        except OSError as error:
            raise StateError(f"Cannot write {self._note}: {error.strerror}. Check that the disk has room.") from None


def holder_of(state: Path) -> Holder | None:
    """Who writes now. A killed writer leaves its note behind, but not its lock."""
    if holder := _noted(state):
        try:
            with _lock(state):
                return None
        except OSError:
            return holder
    return None


def _lock(state: Path) -> "BaseFileLock":
    from filelock import FileLock  # it brings asyncio, which `status` can mostly do without

    return FileLock(state / "writer.lock", mode=0o600, blocking=False, thread_local=False)


def _noted(state: Path) -> Holder | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((state / _NOTE).read_bytes(), type=Holder)
    return None
