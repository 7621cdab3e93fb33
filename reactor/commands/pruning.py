"""`reactor prune`: dropping old evidence and truths, and leaving a signed base state in their place."""

from datetime import timedelta
from itertools import islice

from reactor.app.startup import Options
from reactor.audit.replay import Replay
from reactor.audit.verify import Verifier, find_start
from reactor.core.clock import stamp
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.ledger.database import FILE_NAME
from reactor.ledger.files import keep_files
from reactor.ledger.format import Mismatch
from reactor.ledger.reader import Reader, damaged
from reactor.project.project import Project
from reactor.project.writing import writing
from reactor.reflex.body import before_reflexes


async def prune(project: Project, age: float, options: Options) -> Object:
    """The base state comes from a replay, so nothing is dropped from a ledger that does not hold up."""
    file = project.state / FILE_NAME
    if not file.exists():
        raise ReactorError(f"There is no ledger in {project.state}. Give --project or --state-dir.")
    async with writing(project, options.command, options.clock, options.wait, options.progress) as (ledger, _):
        before = file.stat().st_size
        try:
            start = find_start(ledger.read)
            replay = Replay(ledger.read, start)
            until = _last_before(ledger.read, stamp(options.clock.now() - timedelta(seconds=min(age, 3e9))))
            until = before_reflexes(ledger.read, until)
            # Replay must see the inputs of every render that it is to check.
            for receipt, *_ in ledger.read.entries("receipt", after=start.until, newest_first=True):
                if receipt.seq <= until:
                    break
                until = min(until, receipt.pinned)
            if until <= start.until or not _holds_data(ledger.read, start.until, until):
                return {"status": "unchanged", "until": start.until, "bytesBefore": before, "bytesAfter": before}
            replay.run(islice(Verifier(pruned=start.until).read(ledger.read), until))
        except Mismatch as error:
            raise damaged(project.state, f"entry {error.seq}: {error}") from None
        keep_files(ledger, until)
        ledger.prune(until, replay.world.base(), (c.hash for c in replay.world.corrections))
        return {"status": "pruned", "until": until, "bytesBefore": before, "bytesAfter": file.stat().st_size}


def _last_before(ledger: Reader, cutoff: str) -> int:
    return next((entry.seq - 1 for entry, *_ in ledger.entries() if entry.as_of >= cutoff), ledger.end())


def _holds_data(ledger: Reader, after: int, until: int) -> bool:
    stored = ledger.entries("evidence", "receipt", "trial", after=after, until=until, data=True)
    return any(filed.data for filed in stored)
