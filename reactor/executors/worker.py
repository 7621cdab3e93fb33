"""A worker's side: taking renders from the task queue."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

from msgspec.structs import replace as with_members
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker as TemporalWorker

from reactor.core.errors import ReactorError
from reactor.core.records import FREE
from reactor.core.render import Failed, Outcome
from reactor.executors.blobs import Blobs
from reactor.executors.connection import PATIENCE, PAUSE, TROUBLES, Server
from reactor.executors.messages import ACTIVITY, Order, Reply, Step, WorkerJournal, envelope_of, seal, unseal

_GRACE = timedelta(seconds=30)
_BEATS = 4  # in each heartbeat timeout


@dataclass(frozen=True, slots=True)
class Worker:
    """`blobs_at` opens the store, given where an order says it is. `tell` hears what is waited for, or nothing."""

    server: Server
    blobs_at: Callable[[str], Blobs]
    perform: Callable[[Order], Awaitable[Outcome]]
    concurrency: int
    tell: Callable[[str], None]

    async def work(self) -> None:
        """Until it is cancelled. The renders in hand then get some time to finish."""
        settings = self.server.settings
        logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # or each cancelled render prints a traceback
        worker = TemporalWorker(
            client := await self._connect(),
            task_queue=settings.task_queue,
            activities=[self._render],
            max_concurrent_activities=self.concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=settings.heartbeat_seconds / _BEATS),
            graceful_shutdown_timeout=_GRACE,
        )
        running, watching = asyncio.create_task(worker.run()), asyncio.create_task(self._watch(client))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            with suppress(TimeoutError):  # with the server gone, there is nobody to take leave of
                await asyncio.wait_for(worker.shutdown(), _GRACE.total_seconds() + PATIENCE)
            raise
        except RuntimeError as error:
            raise ReactorError(f"The worker was turned away by {self.server.trouble(error)}.") from None
        finally:
            watching.cancel()

    async def _watch(self, client: Client) -> None:
        """The SDK finds a lost server again by itself, but says nothing of it."""
        while True:
            try:
                await asyncio.wait_for(self.server.check(client), PATIENCE)
                self.tell("")
            except TROUBLES as error:
                self.tell(self.server.trouble(error))
            await asyncio.sleep(PATIENCE)

    async def _connect(self) -> Client:
        while True:
            try:
                return await self.server.connect()
            except TROUBLES as error:
                self.tell(self.server.trouble(error))
                await asyncio.sleep(PAUSE)

    @activity.defn(name=ACTIVITY)
    async def _render(self, payload: bytes) -> bytes:
        """A failure is a reply like any other: only the reconciler decides about trying again."""
        heartbeat, outcome = _Heartbeat(), None
        beating = asyncio.create_task(heartbeat.beat())
        try:
            envelope = envelope_of(payload)
            blobs = self.blobs_at(envelope.store)
            order, steps = await unseal(envelope, Order, blobs), await heartbeat.resume(blobs)
            inherited = sum((step.cost for step in steps.values()), FREE)
            if lease := order.lease:
                lease.tokens -= inherited.charge
            render = replace(order.render, funds=lease, journal=WorkerJournal(order.steps, steps))
            outcome = await self.perform(with_members(order, render=render))
            outcome = replace(outcome, cost=inherited + outcome.cost)
            return await seal(with_members(Reply.of(outcome), steps=steps, needs=lease and lease.needs), blobs)
        except ReactorError as error:
            failed = Failed(str(error), outcome.cost) if outcome else Failed(str(error), transient=True)
            return await seal(Reply.of(failed), Blobs("."))  # it is too short to need the store
        finally:
            beating.cancel()


class _Heartbeat:
    """A render's heartbeats. They carry its steps so far, for the worker that takes over if this one dies."""

    def __init__(self) -> None:
        self._details = activity.info().heartbeat_details
        self._steps: dict[str, Step] = {}
        self._carried = 0
        self._blobs: Blobs | None = None

    async def resume(self, blobs: Blobs) -> dict[str, Step]:
        """The steps that were taken before, to which the caller adds its own."""
        if self._details:
            with suppress(ReactorError):
                self._steps = (await unseal(envelope_of(self._details[0]), Reply, blobs)).steps
        self._blobs, self._carried = blobs, len(self._steps)
        return self._steps

    async def beat(self) -> None:
        pause = (activity.info().heartbeat_timeout or _GRACE).total_seconds() / _BEATS / 2
        async with asyncio.TaskGroup() as group:
            group.create_task(self._pack(pause))  # apart, since a slow store must not stop the beats
            while True:
                await asyncio.sleep(pause)
                activity.heartbeat(*self._details)

    async def _pack(self, pause: float) -> None:
        while True:
            await asyncio.sleep(pause)
            if self._blobs and len(self._steps) > self._carried:
                self._carried = len(self._steps)
                with suppress(ReactorError):
                    self._details = [await seal(Reply(steps=self._steps), self._blobs)]
