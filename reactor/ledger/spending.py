"""The tokens spent in a day, in a file that every process on one state directory adds to.

The ledger cannot serve: it has one writer, and it learns of a call only when its render ends.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

import msgspec

from reactor.core.errors import StateError
from reactor.ledger.reader import Reader

PROJECT = ""  # what the whole project's tokens are counted under, beside each node's
_HELD = "@held"  # and those that calls under way may yet spend


def recorded(ledger: Reader, day: str) -> Counter[str]:
    """What the ledger says of one day in UTC: its renders, extractions and compiles."""
    spent = Counter({PROJECT: sum(entry.cost.charge for entry, _ in ledger.compiles() if entry.as_of[:10] == day)})
    for total in ledger.totals(day):
        spent.update({total.node: total.cost.charge, PROJECT: total.cost.charge})
    return spent


class Spending:
    """Each line of the file adds to some counts, or takes back from them."""

    def __init__(self, ledger: Reader, day: str) -> None:
        self.day, self._file = day, ledger.state / f"spent-{day}.jsonl"
        self._spent: Counter[str] = Counter()
        self._read_to = self._held_here = 0
        for earlier in ledger.state.glob("spent-*.jsonl"):
            if earlier.name < self._file.name:
                earlier.unlink(missing_ok=True)
        # The file lacks what was spent before there was a limit.
        self.add(recorded(ledger, day) - self.so_far())

    def so_far(self) -> Counter[str]:
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            file.seek(self._read_to)
            for line in file:
                if line.endswith(b"\n"):
                    self._read_to += len(line)
                    with suppress(msgspec.DecodeError):  # torn by a power cut
                        self._spent.update(msgspec.json.decode(line, type=dict[str, int]))
        return self._spent

    @property
    def held_elsewhere(self) -> int:
        return self.so_far()[_HELD] - self._held_here

    def add(self, tokens: Mapping[str, int]) -> None:
        if any(tokens.values()):
            with self._appending() as file:
                file.write(msgspec.json.encode(dict(tokens)) + b"\n")

    @contextmanager
    def holding(self, tokens: int) -> Iterator[None]:
        """The shared lock tells other processes that this one is still there."""
        with self._appending() as file:
            _lock(file, alone=False)
            self.add({_HELD: tokens})
            self._held_here += tokens
            try:
                yield
            finally:
                self._held_here -= tokens
                self.add({_HELD: -tokens})

    def release_abandoned(self) -> bool:
        """Gives back what killed processes held. False if any call is under way."""
        with self._appending() as file:
            try:
                _lock(file, alone=True)
            except BlockingIOError:
                return False
            self.add({_HELD: -self.so_far()[_HELD]})
            return True

    def _appending(self) -> BinaryIO:
        try:
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            return open(self._file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600))
        except OSError as error:
            raise StateError(f"Cannot count the day's tokens in {self._file}: {error.strerror}.") from None


def _lock(file: BinaryIO, alone: bool) -> None:
    import fcntl  # Windows lacks it, and must get as far as being told that it is not supported

    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
