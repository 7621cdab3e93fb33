"""`why` and `what-if` for the commands, the routes, the Python handle and agents: of a node, or else of reasoning."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from reactor.core.clock import Clock
from reactor.core.errors import NotFoundError, ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.records import Unit
from reactor.ledger.memory import Store
from reactor.ledger.reader import Reader
from reactor.memory.memory import Memory, Write
from reactor.project.project import Project
from reactor.queries.truths import plan_or_empty
from reactor.queries.why.answer import why
from reactor.queries.why.walk import split_field

if TYPE_CHECKING:
    from reactor.planner.trials import Trial


class Questions:
    """`write` and `clock` are those of a running engine, as for `Memory`."""

    def __init__(
        self, project: Project, write: Write | None = None, clock: Clock | None = None, agent: bool = False
    ) -> None:
        self._project, self._clock, self._running = project, clock or Clock(), write is not None
        self._memory = Memory(project, write, clock, agent=agent)

    async def why(
        self,
        name: str,
        key: str | None = None,
        field: str | None = None,
        at: str | None = None,
        depth: int | None = None,
    ) -> Object:
        if (key, field, at) == (None, None, None) and self._is_reasoning(name):
            return await self._memory.why(name, depth)

        def answer() -> Object:
            with self._project.reading() as ledger:
                return why(ledger, name, key, field, None if at is None else ledger.find(at).seq, depth)

        # A value that has long stood still is sought through its node's receipts, and a service must go on meanwhile.
        with self._suggesting(name):
            return await asyncio.to_thread(answer)

    async def what_if(self, trial: "Trial") -> Object:
        from reactor.queries.what_if import what_if

        if trial.node and trial.supposes and not (trial.key or trial.facet) and self._is_reasoning(trial.node):
            return await self._memory.what_if(trial.node, trial.depth)
        with self._suggesting(trial.node) if trial.node and trial.supposes else nullcontext():
            return await what_if(self._project, trial, self._clock, self._running)

    def _is_reasoning(self, name: str) -> bool:
        """A node of the plan comes first."""
        with self._project.reading() as ledger:
            return Unit.parse(name).node not in _node_names(ledger) and bool(Store(ledger).matching(name))

    @contextmanager
    def _suggesting(self, name: str) -> Iterator[None]:
        """A name that is of neither kind gets the nearest of both."""
        try:
            yield
        except ReactorError as no_node:
            with self._project.reading() as ledger:
                names, store = _node_names(ledger), Store(ledger)
                if split_field(names, name)[0].partition("[")[0] in names or store.is_empty():
                    raise
                try:
                    store.find(name)
                except NotFoundError as no_reasoning:
                    raise NotFoundError(f"{no_node} {no_reasoning}" if names else str(no_reasoning)) from None
            raise


def _node_names(ledger: Reader) -> set[str]:
    return {node.name for node in plan_or_empty(ledger).nodes}
