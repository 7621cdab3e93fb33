"""Reading a ledger in whichever form it is kept."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import msgspec

from reactor.core.errors import ReactorError
from reactor.ledger.database import open_for_reading
from reactor.ledger.export import Export
from reactor.ledger.format import Mismatch
from reactor.ledger.loading import load
from reactor.ledger.locating import is_openprose, require_ledger
from reactor.ledger.reader import Reader

# As `Project.reading`: each call gives a reader of its own, for use in one thread.
Reading: TypeAlias = Callable[[], AbstractContextManager[Reader]]


@contextmanager
def opened(target: Path) -> Iterator[Reading]:
    """A state directory, an export, or the TypeScript Reactor's state. It is not verified: `audit` does that.

    Our own state directory is read live. Anything else is copied into a scratch database, once.
    """
    path = require_ledger(target)
    if path.is_dir() and not is_openprose(path):
        yield partial(_reading, path, path)
        return
    with TemporaryDirectory(prefix="reactor-") as scratch:
        try:
            _copy(path, Path(scratch))
        except (Mismatch, msgspec.DecodeError, UnicodeError, RecursionError, OverflowError) as error:
            raise ReactorError(f"Cannot read {path}: {error}. `reactor receipts verify` says more.") from None
        yield partial(_reading, path, Path(scratch))


@contextmanager
def read_once(target: Path) -> Iterator[Reader]:
    with opened(target) as reading, reading() as reader:
        yield reader


def _copy(path: Path, scratch: Path) -> None:
    if is_openprose(path):
        from reactor.openprose.records import records
        from reactor.openprose.state import State

        load(scratch, records(State(path)))
    else:
        export = Export(path)
        load(scratch, export.records(), export.checkpoint(), export.pruned())


@contextmanager
def _reading(path: Path, database: Path) -> Iterator[Reader]:
    with closing(Reader(path, open_for_reading(database))) as reader, reader.snapshot():
        yield reader
