"""The SQLite file: its tables, its format version, and opening it."""

import re
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reactor.core.errors import StateError
from reactor.ledger.format import VERSION
from reactor.ledger.index import BEHIND_INDEX, DERIVED_TABLES, INDEX_TABLES
from reactor.ledger.memory_tables import REASONING_TABLES
from reactor.ledger.outbox import FORGET_ADDRESSES, OUTBOX_TABLES

FILE_NAME = "ledger.sqlite"

_FORMAT_1 = f"""
CREATE TABLE entries (
    seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, node TEXT NOT NULL, key TEXT NOT NULL, memo TEXT,
    hash TEXT NOT NULL, sig TEXT NOT NULL, body BLOB NOT NULL, data BLOB
);
CREATE INDEX entries_by_unit ON entries (node, key, seq);
CREATE INDEX entries_by_memo ON entries (memo) WHERE memo IS NOT NULL;
CREATE TABLE checkpoint (only INTEGER PRIMARY KEY CHECK (only = 1), body BLOB NOT NULL);
CREATE TABLE cursors (
    source TEXT NOT NULL, item TEXT NOT NULL, seen TEXT NOT NULL, PRIMARY KEY (source, item)
) WITHOUT ROWID;
{INDEX_TABLES}
"""
# What each format adds to the one before. A table added here starts empty in an older ledger.
_FORMAT_2: tuple[str, ...] = (
    REASONING_TABLES,
    OUTBOX_TABLES,
)
_FORMATS = (_FORMAT_1, "".join(_FORMAT_2), "")
_USUAL = ".reactor"
_OURS = re.compile(
    r"ledger\.(sqlite(-\w+)?|jsonl)|writer\.(lock|json|new)|(answers|spent-.*)\.jsonl|vectors-\w+\.bin|blobs|written"
)


def open_for_writing(state: Path) -> sqlite3.Connection:
    with suppress(OSError):  # SQLite gives the files beside it the same mode
        (state / FILE_NAME).touch(0o600, exist_ok=False)
    with explained(state):
        connection = sqlite3.connect(state / FILE_NAME, isolation_level=None)
        connection.execute("PRAGMA journal_mode = WAL")
        # FULL syncs the log at every commit. NORMAL could lose acknowledged evidence to a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        if (version := _version(connection, state)) < VERSION:
            connection.executescript(f"BEGIN; {_added_since(version)} PRAGMA user_version = {VERSION}; COMMIT;")
            if version == 2:
                connection.executescript(FORGET_ADDRESSES)
        # One large load would otherwise leave a log of its own size.
        connection.executescript("PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 64000000")
        connection.executescript(DERIVED_TABLES + BEHIND_INDEX)
        return connection


def open_for_reading(state: Path) -> sqlite3.Connection:
    """A directory with no ledger reads as an empty one, and is left as it is."""
    path = state / FILE_NAME
    with explained(state):
        if path.exists():
            address = path.resolve().as_uri() + "?mode=ro"
            connection = sqlite3.connect(address, uri=True, isolation_level=None)
            try:
                version = _version(connection, state)
            except sqlite3.OperationalError:
                # WAL mode wants to make files beside the ledger. On read-only media nothing can be writing.
                connection.close()
                if path.with_name(FILE_NAME + "-wal").exists():
                    raise
                connection = sqlite3.connect(address + "&immutable=1", uri=True, isolation_level=None)
                version = _version(connection, state)
            if version:
                connection.executescript(_added_since(version).replace("CREATE TABLE", "CREATE TEMP TABLE"))
                return connection
            connection.close()
        connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.executescript(_added_since(0))
        return connection


@contextmanager
def explained(state: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise state_error(state, error) from None


def state_error(state: Path, error: sqlite3.Error) -> StateError:
    damaged = getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"))
    remedy = "Restore it from a backup." if damaged else "Check that it is writable and that the disk has room."
    return StateError(f"Cannot use the ledger {state / FILE_NAME}: {error}. {remedy}")


def _added_since(version: int) -> str:
    return "".join(_FORMATS[version:])


def _version(connection: sqlite3.Connection, state: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        raise StateError(
            f"{state / FILE_NAME} has format {version}, and this Reactor reads up to {VERSION}. Upgrade Reactor."
        )
    return version


def keep_private(state: Path) -> None:
    """Closes Reactor's files to everyone else. It closes their folder too, unless that is also for other things."""
    with suppress(OSError):  # only their owner can, and some file systems have no modes
        if state.name == _USUAL and not (state / ".gitignore").exists():
            (state / ".gitignore").touch(0o600)
            (state / ".gitignore").write_text("*\n")  # or `git add .` would publish it
        entries = list(state.iterdir())
        ours = [path for path in entries if _OURS.fullmatch(path.name) and not path.is_symlink()]
        others = [path for path in entries if path not in ours and not path.name.startswith(".")]
        is_shared = state.name != _USUAL and (others or state.stat().st_mode & stat.S_ISVTX)
        for path in ours if is_shared else [state, *ours]:
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
