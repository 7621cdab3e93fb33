"""What is yet to be told. A message is stored in the transaction of its cause, and sent once that is durable.

The outbox is not signed or exported: it says what happened to the news, and proves nothing.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, NamedTuple, TypeAlias

from reactor.core.clock import Clock, stamp
from reactor.core.jsonvalue import Object, encode, text

# A message that is delivered or dropped keeps its row, and loses its body.
OUTBOX_TABLES = """
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, origin TEXT NOT NULL, kind TEXT NOT NULL,
    target TEXT NOT NULL, secret_env TEXT NOT NULL, queued TEXT NOT NULL, state TEXT NOT NULL DEFAULT 'pending',
    attempts INTEGER NOT NULL DEFAULT 0, failing_since TEXT NOT NULL DEFAULT '', due TEXT NOT NULL DEFAULT '',
    error TEXT NOT NULL DEFAULT '', body BLOB
);
CREATE INDEX outbox_by_state ON outbox (state, target, seq);
"""
# Format 2 kept each address whole, with any token that was written in it.
FORGET_ADDRESSES = """
PRAGMA secure_delete = ON;
UPDATE outbox SET target = '' WHERE kind = 'webhook' AND state IN ('delivered', 'dropped');
"""
_UNDELIVERED = "FROM outbox WHERE state IN ('pending', 'failed')"

Kind: TypeAlias = Literal["webhook", "file", "table"]
State: TypeAlias = Literal["pending", "failed", "delivered", "dropped"]


class Message(NamedTuple):
    """`id` is the idempotency key, in letters, digits, `_` and `-`. `origin` tells people what sent it.

    `target` is a path, a table, or an address in the form that `core.addresses.as_stored` gives. A webhook's `body`
    is posted as it is. Any other only names what to write, which is read when its turn comes.
    """

    id: str
    origin: str
    target: str
    body: Object
    secret_env: str = ""
    kind: Kind = "webhook"


class Queued(NamedTuple):
    """A row of the outbox."""

    seq: int
    id: str
    origin: str
    kind: Kind
    target: str
    secret_env: str
    queued: str
    state: State
    attempts: int
    failing_since: str
    due: str
    error: str
    body: bytes


class Backlog:
    """What the outbox holds. A message is undelivered while it is `pending`, or has `failed` and waits for a person."""

    def __init__(self, rows: Callable[[str, Sequence[object]], Iterator[Any]]) -> None:
        self._rows = rows

    def counts(self, *states: State) -> dict[str, int]:
        query = "SELECT count(*) FROM outbox WHERE state = ?"
        return {state: next(self._rows(query, [state]))[0] for state in states}

    def oldest(self, limit: int) -> list[Queued]:
        """Of those that are undelivered."""
        query = f"SELECT * FROM outbox WHERE seq IN (SELECT seq {_UNDELIVERED} ORDER BY seq LIMIT ?) ORDER BY seq"
        return list(map(Queued._make, self._rows(query, [limit])))

    def undelivered(self, start: str = "") -> list[int]:
        """The numbers of those whose ids start so."""
        query = f"SELECT seq {_UNDELIVERED} AND (?2 = '' OR substr(id, 1, ?1) = ?2)"
        return [seq for (seq,) in self._rows(query, [len(start), start])]


class Outbox:
    """On the writer's connection. `stirred` is told the target of each new message."""

    def __init__(
        self, connection: sqlite3.Connection, clock: Clock, explained: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._connection, self._clock, self._explained = connection, clock, explained
        self.stirred: Callable[[str], None] = lambda target: None

    def enqueue(self, message: Message) -> None:
        """Joins the open transaction. A webhook's id is taken once; any other replaces the write that waits."""
        query = f"""INSERT OR {"IGNORE" if message.kind == "webhook" else "REPLACE"}
            INTO outbox (id, origin, target, body, secret_env, kind, queued) VALUES (?, ?, ?, ?, ?, ?, ?)"""
        if self.durable:
            self._run("BEGIN IMMEDIATE")
        self._run(query, [*message[:3], encode(message.body), *message[4:], stamp(self._clock.now())])
        self.stirred(message.target)

    @property
    def durable(self) -> bool:
        """Whether all that can be read here is committed."""
        return not self._connection.in_transaction

    def targets(self) -> Iterator[str]:
        """Those with a message pending, each found by one seek however many wait."""
        target = ""
        query = "SELECT target FROM outbox WHERE state = 'pending' AND target > ? ORDER BY target LIMIT 1"
        while found := self._run(query, [target]):
            yield (target := found[0][0])

    def next_for(self, target: str) -> Queued | None:
        """The oldest message that is due, or else the one that will be first."""
        query = "SELECT * FROM outbox WHERE state = 'pending' AND target = ? "
        found = self._run(query + "AND due <= ? ORDER BY seq LIMIT 1", [target, stamp(self._clock.now())])
        return next(map(Queued._make, found or self._run(query + "ORDER BY due LIMIT 1", [target])), None)

    def note(self, tried: Queued) -> None:
        """Stores how an attempt went, unless the message was dropped or replaced meanwhile."""
        query = """UPDATE outbox SET state = ?1, attempts = ?, failing_since = ?, due = ?, error = ?,
            body = CASE ?1 WHEN 'delivered' THEN NULL ELSE body END WHERE seq = ? AND state = 'pending'"""
        with self._unsynced():
            self._run(query, [tried.state, tried.attempts, tried.failing_since, tried.due, tried.error, tried.seq])

    def hasten(self) -> None:
        """Makes all that is pending due."""
        self._run("UPDATE outbox SET due = '' WHERE state = 'pending' AND due != ''")

    def retry(self, seqs: Sequence[int]) -> None:
        self._change("state = 'pending', failing_since = '', due = ''", seqs)

    def drop(self, seqs: Sequence[int]) -> None:
        self._change("state = 'dropped', due = '', body = NULL", seqs)

    def _change(self, change: str, seqs: Sequence[int]) -> None:
        self._run(f"UPDATE outbox SET {change} WHERE seq IN (SELECT value FROM json_each(?))", [text(seqs)])

    @contextmanager
    def _unsynced(self) -> Iterator[None]:
        """A note lost to a power cut only sends its message again, so it is not worth a sync."""
        if not self.durable:
            yield
            return
        self._run("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self._run("PRAGMA synchronous = FULL")

    def _run(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._explained():
            return self._connection.execute(query, parameters).fetchall()
