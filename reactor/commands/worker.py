"""`reactor worker`: rendering what a reconciler orders, from this machine's copy of the project.

It takes no lock, writes no ledger and never loads the signing key.
"""

import asyncio
import socket
import time
from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from reactor.app.bodies import Bodies
from reactor.core.errors import ModelError, ReactorError
from reactor.core.logs import log
from reactor.core.render import Failed, Outcome
from reactor.executors.blobs import Blobs
from reactor.executors.messages import Order
from reactor.executors.settings import ExecutorSettings
from reactor.executors.worker import Worker
from reactor.planner.planner import Planner
from reactor.project.project import Project
from reactor.project.workers import reach

_GATHER = 0.05  # seconds


class _Bench:
    """The project as this worker has it. It is read again when an order is for a contract that it does not know."""

    def __init__(self, project: Project) -> None:
        self._project, self._planner = project, Planner(project)
        self._models = {offline: project.models(offline) for offline in (False, True)}
        self._contracts: set[str] = set()
        self._loading, self._read_at, self._fault = asyncio.Lock(), 0.0, ""

    async def open(self) -> None:
        await self._load()
        try:
            if any(node.spends for node in self._planner.plan.nodes):
                self._models[False].require_ready()
        except ModelError as error:
            log.warning("Model renders will fail on this worker: %s", error)

    async def perform(self, order: Order) -> Outcome:
        if order.contract not in self._contracts:
            await self._reload()
        if order.contract not in self._contracts:
            return Failed(f"the worker on {socket.gethostname()} refused it: {self._refusal(order)}", transient=True)
        bodies = Bodies(self._project, self._models[order.offline], self._planner.modules)
        return await bodies.body_for(order.node)(order.render)

    async def close(self) -> None:
        for models in self._models.values():
            await models.close()

    async def _load(self) -> None:
        project = self._project.reloaded()
        project.config = replace(project.config, executor=ExecutorSettings())  # here, the tools must be found
        planner = Planner(project)
        await planner.draft()
        self._project, self._planner = project, planner
        self._contracts = {node.fingerprint for node in planner.plan.nodes}

    async def _reload(self) -> None:
        """Orders that arrive together share one reading."""
        asked_at = time.monotonic()
        await asyncio.sleep(_GATHER)
        async with self._loading:
            if self._read_at < asked_at:
                self._read_at, self._fault = time.monotonic(), ""
                try:
                    await self._load()
                except ReactorError as error:
                    self._fault = str(error)

    def _refusal(self, order: Order) -> str:
        if self._fault:
            return f"its copy of the project does not compile: {self._fault}"
        own = next((node for node in self._planner.plan.nodes if node.name == order.owner), None)
        if own and own.body.code != order.node.body.code and own.body.function == order.node.body.function != "":
            differs = f"its code for `{own.body.function}` differs from the plan's"
        elif own and self._planner.unanswered:
            differs = f"its reactor.lock is {'out of date' if self._planner.locked else 'missing'}"
        else:
            differs = f"its `{order.owner}` differs from the plan's" if own else f"it has no `{order.owner}`"
        return f"{differs}. Give every worker the reconciler's contracts, code and reactor.lock"


async def work(
    project: Project, concurrency: int, tell: Callable[[str], None], did: Callable[[Order, Outcome], None]
) -> None:
    server, blobs = reach(project)
    bench = _Bench(project)

    @cache
    def blobs_at(url: str) -> Blobs:
        return blobs if project.config.executor.blobs else Blobs(url, project.environment)

    async def perform(order: Order) -> Outcome:
        try:
            outcome = await bench.perform(order)
        except Exception as error:
            outcome = Failed(str(error) if isinstance(error, ReactorError) else f"{type(error).__name__}: {error}")
        did(order, outcome)
        return outcome

    try:
        await bench.open()
        await Worker(server, blobs_at, perform, concurrency, tell).work()
    finally:
        await bench.close()
