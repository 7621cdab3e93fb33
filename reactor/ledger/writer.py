"""Appending to the ledger. Entries gather in one transaction, which `commit` makes durable."""

import sqlite3
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from reactor.core.clock import Clock, stamp
from reactor.core.jsonvalue import Object, digest, encode, text
from reactor.core.plan import Plan
from reactor.core.records import Base, Checkpoint, Entry, Patch, Pruned, Signer, Standing, Unit
from reactor.ledger.cursors import WORKING_STATE
from reactor.ledger.database import explained, open_for_writing, state_error
from reactor.ledger.format import PRUNABLE, checkpoint_message, entry_message
from reactor.ledger.index import Index
from reactor.ledger.lessons import VECTORS
from reactor.ledger.memory_tables import Revision, revise
from reactor.ledger.outbox import Outbox
from reactor.ledger.reader import Reader, damaged

_PART_BYTES = 1 << 20  # of a base state, in one entry


class Writer:
    """The caller holds the state directory's lock. `read` also sees what is not yet committed."""

    def __init__(self, state: Path, key: Ed25519PrivateKey, clock: Clock) -> None:
        self._key, self._clock = key, clock
        self._connection = open_for_writing(state)
        self._index = Index(self._connection)
        self.read = Reader(state, self._connection)
        self.outbox = Outbox(self._connection, clock, lambda: explained(state))
        self.public_key = key.public_key().public_bytes_raw().hex()
        self.before_commit: Callable[[], None] = lambda: None
        self.seq: int = 0
        self._head: str = ""
        try:
            last = self.read._rows("SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1")
            self.seq, self._head = next(last, (0, ""))
            signer, checkpoint = self.read.head("signer", Unit("")), self.read.checkpoint()
            # Signing on from a cut-off tail would make it look whole.
            if (self.seq, self._head) != ((checkpoint.seq, checkpoint.head) if checkpoint else (0, "")):
                raise damaged(state, "it does not end at its checkpoint")
        except BaseException as error:
            self.close()
            raise damaged(state, str(error)) if isinstance(error, msgspec.DecodeError) else error from None
        self._closed_at = self.seq
        self.signed_by: str | None = signer[0].public_key if signer else None

    def append(self, entry: Entry, data: object = None) -> str:
        """Numbers, links, signs and stores `entry`. Returns its hash."""
        if self.signed_by != self.public_key:
            self.signed_by = self.public_key
            self.append(Signer(self.public_key))
        payload = None if data is None else encode(data)
        entry.seq, entry.link = self.seq + 1, self._head
        entry.as_of = stamp(self._clock.now())
        entry.data = digest(payload) if payload else ""
        body = encode(entry)
        entry_hash = digest(body)
        signature = self._key.sign(entry_message(entry_hash)).hex()
        row = entry.seq, entry.kind, entry.node, entry.key, entry.address or None, entry_hash, signature, body, payload
        try:
            self._begin()
            self._connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            self._index.add(entry, data if isinstance(data, Patch) else None)
            if isinstance(data, Revision):
                revise(self._connection, entry.seq, data)
        except sqlite3.Error as error:
            raise state_error(self.read.state, error) from None
        self.seq, self._head = entry.seq, entry_hash
        return entry_hash

    def move_cursor(self, source: str, seen: Mapping[str, str | None]) -> None:
        """Notes what a source has delivered, in the transaction of that evidence. None forgets an item."""
        if not seen:
            return
        with explained(self.read.state):
            self._begin()
            run = self._connection.executemany
            run("REPLACE INTO cursors VALUES (?, ?, ?)", [(source, item, v) for item, v in seen.items() if v])
            run(
                "DELETE FROM cursors WHERE source = ? AND item = ?",
                [(source, item) for item, value in seen.items() if not value],
            )

    def keep(self, changed: Mapping[str, Object]) -> None:
        """Stores what has changed in the working state. None forgets a key."""
        for name, items in changed.items():
            self.move_cursor(WORKING_STATE + name, {k: None if v is None else text(v) for k, v in items.items()})

    def prepare(self) -> None:
        """Opens the transaction, and brings the tables up to the entries that it has."""
        with explained(self.read.state):
            self._begin()
            self._index.write()

    def commit(self) -> None:
        self.before_commit()
        if not self._connection.in_transaction:
            return
        with explained(self.read.state):
            self._index.write()
            if self.seq != self._closed_at:  # so that an export can be closed without the private key
                signature = self._key.sign(checkpoint_message(self.seq, self._head)).hex()
                checkpoint = encode(Checkpoint(self.seq, self._head, self.public_key, signature))
                self._connection.execute("REPLACE INTO checkpoint VALUES (1, ?)", [checkpoint])
            self._connection.execute("COMMIT")
        self._closed_at = self.seq

    async def change(self, change: Callable[["Writer"], object]) -> None:
        """As `Engine.write`, where no engine runs."""
        change(self)
        self.commit()

    def prune(self, until: int, base: Base, cases: Iterable[str]) -> None:
        """Drops the evidence and truths up to an entry, in the transaction of the signed record that says so.

        `cases` has the hashes of the corrections that were in force then, which keep their data.
        """
        part: list[Standing] = []
        size = 0
        for unit in base.units:
            if size > _PART_BYTES:
                self.append(Pruned(until), Base(Plan(()), part, [], {}))
                part, size = [], 0
            part.append(unit)
            size += len(encode(unit))
        self.append(Pruned(until), replace(base, units=part))
        with explained(self.read.state):
            run = self._connection.execute
            run(f"UPDATE entries SET data = NULL WHERE seq <= ? AND data IS NOT NULL AND kind IN {PRUNABLE}", [until])
            ended = "kind = 'correction' AND hash NOT IN (SELECT value FROM json_each(?))"
            run(f"UPDATE entries SET data = NULL WHERE seq <= ? AND {ended}", [until, text(list(cases))])
            run("DELETE FROM cursors WHERE source GLOB '@once/*' AND seen < ?", [f"{until:016}"])
        for history in self.read.histories:
            history.forget()
        for file in self.read.state.glob(VECTORS):
            file.unlink(missing_ok=True)

    def compact(self) -> None:
        """After a prune has been committed. Until then its bytes lie in free pages and in the log."""
        with explained(self.read.state):
            self._connection.execute("VACUUM")
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Whatever was not committed is dropped."""
        self._connection.close()

    def _begin(self) -> None:
        if not self._connection.in_transaction:
            self._connection.execute("BEGIN IMMEDIATE")
