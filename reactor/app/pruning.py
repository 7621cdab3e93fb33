"""A prune: dropping old evidence and truths, and leaving a signed base state in their place."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from itertools import islice, takewhile
from threading import Event
from typing import NamedTuple

from reactor.audit.replay import Replay
from reactor.audit.verify import Verifier, find_start
from reactor.contract.forms import seconds
from reactor.core.clock import stamp
from reactor.core.errors import ReactorError, StateError
from reactor.core.jsonvalue import Object
from reactor.core.records import Base
from reactor.ledger.database import FILE_NAME
from reactor.ledger.files import keep_files
from reactor.ledger.format import Mismatch
from reactor.ledger.history import History
from reactor.ledger.reader import Reader, damaged
from reactor.ledger.writer import Writer
from reactor.project.project import Project
from reactor.reflex.body import before_reflexes

Write = Callable[[Callable[[Writer], object]], Awaitable[None]]


class _Cut(NamedTuple):
    """The state as of entry `until`, with the hashes of the corrections that were in force then."""

    until: int
    base: Base
    cases: list[str]

    def make(self, ledger: Writer) -> None:
        """Between two passes of an engine, when no query is open. A disk that is too full for it must not stop that."""
        keep_files(ledger, self.until)
        ledger.prune(self.until, self.base, self.cases)
        ledger.commit()
        try:
            ledger.compact()
        except StateError as error:
            raise ReactorError(f"The prune is recorded, but its bytes are still in the file. {error}") from None


def check_schedule(project: Project) -> None:
    for name in ("older_than", "every") if project.config.prune else ():
        try:
            seconds(getattr(project.config.prune, name))
        except ReactorError as error:
            raise project.config_file.error(("prune", name), str(error)) from None


async def prune(project: Project, ledger: Writer, write: Write, now: datetime, age: float, latest: int) -> Object:
    """Goes no further than entry `latest`. An engine that does the `write` goes on while the cut is sought."""
    file, cancelled = project.state / FILE_NAME, Event()
    before, cutoff = file.stat().st_size, stamp(now - timedelta(seconds=min(age, 3e9)))

    def find() -> _Cut | None:
        try:
            with project.reading() as snapshot:
                return _find_cut(snapshot, cutoff, latest, cancelled)
        except Mismatch as error:
            raise damaged(project.state, f"entry {error.seq}: {error}") from None

    try:
        cut = await asyncio.to_thread(find)
    finally:
        cancelled.set()
    if cut:
        await write(cut.make)
    found = {"status": "pruned" if cut else "unchanged", "until": History(ledger.read).horizon}
    return found | {"bytesBefore": before, "bytesAfter": file.stat().st_size}


def _find_cut(ledger: Reader, cutoff: str, latest: int, cancelled: Event) -> _Cut | None:
    """The base state comes from a replay, so nothing is dropped from a ledger that does not hold up."""
    start = find_start(ledger)
    newer = (entry.seq for entry, *_ in ledger.entries(after=start.until, until=latest) if entry.as_of >= cutoff)
    until = before_reflexes(ledger, next(newer, latest + 1) - 1)
    # Replay must see the inputs of every render that it is to check.
    for receipt, *_ in ledger.entries("receipt", after=start.until, newest_first=True):
        if receipt.seq <= until:
            break
        until = min(until, receipt.pinned)
    stored = ledger.entries("evidence", "receipt", "trial", after=start.until, until=until, data=True)
    if not any(filed.data for filed in stored):
        return None
    replay, entries = Replay(ledger, start), islice(Verifier(pruned=start.until).read(ledger), until)
    replay.run(takewhile(lambda _: not cancelled.is_set(), entries))
    return None if cancelled.is_set() else _Cut(until, replay.world.base(), [c.hash for c in replay.world.corrections])
