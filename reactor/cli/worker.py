"""The command that renders for a reconciler elsewhere."""

from typing import TYPE_CHECKING, Annotated

import typer

from reactor.cli.command import FolderArgument, Shared
from reactor.cli.output import emit, say

if TYPE_CHECKING:
    from reactor.core.render import Outcome
    from reactor.executors.messages import Order


def worker(
    shared: Shared,
    folder: FolderArgument = None,
    concurrency: Annotated[int, typer.Option(min=1, max=1024, help="Renders at a time on this worker.")] = 8,
) -> None:
    """Take model, tool and Python renders from Temporal, until stopped."""
    import asyncio
    from contextlib import suppress

    from reactor.app.signals import cancel_on_signals
    from reactor.project.workers import reach

    project = shared.project(folder)
    if not project.config.executor.remote:
        raise project.config_file.error(("executor",), "a worker needs `executor: {type: temporal}`. Add that.")
    reach(project)
    from reactor.commands.worker import work

    async def until_stopped() -> None:
        cancel_on_signals()
        log = _Log(shared.json, project.config.executor.task_queue)
        with suppress(asyncio.CancelledError):
            await work(project, concurrency, log.tell, log.did)

    asyncio.run(until_stopped())


class _Log:
    def __init__(self, json: bool, queue: str) -> None:
        self._json, self._queue = json, queue
        self._told: str | None = None

    def tell(self, waiting: str) -> None:
        if waiting != self._told:
            self._told = waiting
            at_work = f"Working on the task queue `{self._queue}`. Ctrl-C stops."
            fields = {"status": "waiting", "waitingFor": waiting} if waiting else {"status": "working"}
            self._line(fields | {"taskQueue": self._queue}, f"Waiting for {waiting}." if waiting else at_work)

    def did(self, order: "Order", outcome: "Outcome") -> None:
        from reactor.core.records import Unit

        unit, status = str(Unit(order.node.name, order.render.context.key or "")), type(outcome).__name__.lower()
        reason = getattr(outcome, "reason", "")
        self._line({"status": status, "node": unit, "reason": reason}, f"{status}  {unit}  {reason}".rstrip())

    def _line(self, fields: dict[str, str], words: str) -> None:
        from contextlib import suppress

        with suppress(OSError, UnicodeError):  # whoever read the log is gone, and the renders still matter
            emit(fields, indent=0) if self._json else say(words)
