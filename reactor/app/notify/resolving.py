"""A person's word on undelivered messages: try them again, or drop them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Literal, TypeAlias

from reactor.app.notify.courier import Courier
from reactor.app.project import Project
from reactor.app.reports.outbox import chosen, outbox
from reactor.app.startup import Options, open_ledger, take_lock
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.ledger.database import FILE_NAME
from reactor.ledger.writer import Writer

Action: TypeAlias = Literal["retry", "drop"]


async def resolve(action: Action, ids: Sequence[str], ledger: Writer, courier: Courier, wait: float | None) -> Object:
    """With no `ids`, it is about all of them. `ok` says that none of those is left."""
    seqs = chosen(ledger.read, ids)
    if action == "drop":
        ledger.outbox.drop(seqs)
    else:
        ledger.outbox.retry(seqs)
        courier.hasten()
        await courier.drain(wait)
    left = set(seqs).intersection(ledger.read.outbox.undelivered())
    return {"ok": not left, "retried" if action == "retry" else "dropped": len(seqs)} | outbox(ledger.read)


async def resolve_alone(action: Action, ids: Sequence[str], project: Project, options: Options) -> Object:
    """With no engine, so nothing is compiled or rendered."""
    if not (project.state / FILE_NAME).exists():
        raise ReactorError(f"There is no ledger in {project.state}. Give --project or --state-dir.")
    async with AsyncExitStack() as stack:
        stack.callback((await take_lock(project, options)).release)
        ledger = open_ledger(project, options.clock)
        stack.callback(ledger.close)
        courier = Courier(project, ledger.outbox, options.clock)
        stack.push_async_callback(courier.close)
        return await resolve(action, ids, ledger, courier, None)
