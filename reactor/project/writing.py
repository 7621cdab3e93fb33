"""Taking a project's state directory, to write to its ledger."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from reactor.core.clock import Clock
from reactor.core.logs import log as log
from reactor.ledger.keyfile import load_key
from reactor.ledger.lock import Busy, WriterLock
from reactor.ledger.writer import Writer
from reactor.project.project import Project

SERVE = "reactor serve"
PATIENCE = 600.0


@asynccontextmanager
async def writing(
    project: Project, command: str, clock: Clock, wait: float = PATIENCE, progress: Callable[[str], None] = log.info
) -> AsyncIterator[tuple[Writer, WriterLock]]:
    """Waits for another command to finish. Raises `Busy` for a `serve`, which will not."""
    lock = await _take_lock(project, command, wait, progress)
    try:
        with closing(Writer(project.state, load_key(project.state), clock)) as ledger:
            if (signer := ledger.signed_by) not in (None, ledger.public_key):
                log.warning("This ledger was signed by %s. It goes on under your key, %s.", signer, ledger.public_key)
            yield ledger, lock
    finally:
        lock.release()


async def _take_lock(project: Project, command: str, wait: float, progress: Callable[[str], None]) -> WriterLock:
    start, told = time.monotonic(), False
    while True:
        try:
            return WriterLock(project.state, command)
        except Busy as busy:
            waited = time.monotonic() - start
            serving = busy.holder.command == SERVE and (busy.holder.url or command == SERVE)
            if serving or waited >= wait:
                raise
            if waited > 2 and not told:
                progress(f"Waiting for {busy.holder.command} (process {busy.holder.pid}) to finish")
                told = True
        await asyncio.sleep(0.05)
