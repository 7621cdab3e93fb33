"""The reconciler's side: handing a render to the workers, and waiting for it however long that takes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from itertools import islice

from temporalio.client import ActivityFailureError, Client, PendingActivityState
from temporalio.common import ActivityIDConflictPolicy, ActivityIDReusePolicy, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError, CancelledError, TerminatedError

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import encode, fingerprint
from reactor.core.plan import Node, Plan
from reactor.core.records import FREE
from reactor.core.render import ANSWER_ROOM, Failed, Outcome, OverBudget, Render, RenderBody, Suspended
from reactor.executors.blobs import Blobs
from reactor.executors.connection import PATIENCE, PAUSE, TROUBLES, Server
from reactor.executors.messages import ACTIVITY, CarriedSteps, Lease, Order, Reply, envelope_of, seal, unseal

_MOST_WORKERS = 5  # a render that brings its worker down must not go on to all the others
_UNTAKEN = 2.0  # seconds that a render may lie in the queue before that is worth saying
_SWEEP = 3600.0
_AMPLE = ANSWER_ROOM + 1000  # tokens for an answer, and for the words around the inputs


@dataclass(slots=True, eq=False)
class _Pending:
    """A render that is out. `name` is its activity's id."""

    name: str
    contract: str
    since: float = field(default_factory=time.monotonic)
    sent: bool = False
    trouble: str = ""


class Dispatcher:
    """`ledger` names the ledger, so that two can share a namespace. `tell` hears what is waited for, or nothing."""

    def __init__(
        self, server: Server, blobs: Blobs, offline: bool, ledger: Callable[[], str], tell: Callable[[str], None]
    ) -> None:
        self._server, self._blobs, self._offline, self._ledger, self._tell = server, blobs, offline, cache(ledger), tell
        self._queue = server.settings.task_queue
        self._connecting: asyncio.Task[Client] | None = None
        self._pending: dict[_Pending, None] = {}
        self._watching: asyncio.Task[None] | None = None
        self._waiting, self._next_sweep = "", 0.0

    def body(self, owner: Node, node: Node) -> RenderBody:
        async def send(render: Render, lease: Lease | None = None) -> Reply:
            carried = render.journal and CarriedSteps(render.journal, render.scope, node.fingerprint)
            steps = await carried.recall() if carried and node.spends else {}
            bare = replace(render, journal=None, funds=None)
            reply = await self._reply_to(Order(owner.name, owner.fingerprint, node, bare, self._offline, steps, lease))
            if carried and reply.steps:
                await carried.record(reply.steps)
            return reply

        async def remotely(render: Render) -> Outcome:
            if not (render.funds and node.spends):
                return (await send(render)).outcome
            # A token is at least a byte, so this is enough for one call.
            least, wanted, cost = 0, len(encode([node, render.context.inputs, render.context.prior])) + _AMPLE, FREE
            while True:
                try:
                    async with render.funds.hold(least, wanted) as hold:
                        reply = await send(render, Lease(hold.tokens, is_all=hold.tokens < wanted))
                        hold.spent = reply.outcome.cost.charge
                except OverBudget as error:
                    return Suspended(str(error), cost)
                cost += reply.outcome.cost
                if not reply.needs:
                    return replace(reply.outcome, cost=cost)
                least, wanted = reply.needs[0], max(reply.needs[1], 2 * wanted)
                render = replace(render, id=fingerprint([render.id, "with more tokens"]))

        return remotely

    async def give_way(self, plan: Plan, adopted: Awaitable[object], abandon: Callable[[], None]) -> None:
        """A new plan waits for the renders under way, but not for those that wait themselves: it may be their cure."""
        kept = {node.fingerprint for node in plan.nodes}
        outdated = [pending for pending in self._pending if pending.contract not in kept]
        adopting = asyncio.ensure_future(adopted)
        try:
            while not (await asyncio.wait([adopting], timeout=PAUSE))[0]:
                if self._waiting:
                    abandon()
        finally:
            adopting.cancel()
        adopting.result()
        await asyncio.gather(*(self._withdraw(pending.name) for pending in outdated if pending.sent))

    async def _withdraw(self, name: str) -> None:
        with suppress(*TROUBLES):  # it has ended, or a worker will refuse it
            async with asyncio.timeout(PATIENCE):
                await (await self._client()).get_activity_handle(name).terminate(reason="its contract was edited")

    async def _reply_to(self, order: Order) -> Reply:
        render = order.render
        identity = fingerprint([self._ledger(), self._queue, render.id, order.node.fingerprint, bool(render.repair)])
        pending = _Pending(f"{order.owner[:100]}-{identity[:40]}", order.contract)
        try:
            envelope = envelope_of(await self._watched(pending, await seal(order, self._blobs)))
        except ReactorError as error:
            return Reply.of(Failed(str(error), transient=True))
        except ActivityFailureError as error:
            if isinstance(error.cause, TerminatedError | CancelledError):
                return Reply.of(Failed(f"its Temporal activity was ended: {error.cause}", transient=True))
            return Reply.of(Failed(f"it was given to {_MOST_WORKERS} workers, and none finished it: {error.cause}"))
        try:
            return await unseal(envelope, Reply, self._blobs)
        except ReactorError as error:  # another try would be paid for, and lost the same way
            return Reply.of(Failed(str(error), envelope.cost))

    async def _watched(self, pending: _Pending, order: bytes) -> bytes:
        self._pending[pending] = None
        self._watching = self._watching or asyncio.create_task(self._watch())
        try:
            return await self._result(pending, order)
        finally:
            del self._pending[pending]
            if not self._pending and self._watching:
                self._watching.cancel()
                self._watching = None
                self._say("")

    async def _result(self, pending: _Pending, order: bytes) -> bytes:
        """Being cancelled leaves the activity running, for the next start to pick up."""
        while True:
            try:
                client = await self._client()
                await self._start(client, pending.name, order)
                pending.sent, pending.trouble = True, ""
                reply: bytes = await client.get_activity_handle(pending.name, result_type=bytes).result()
                return reply
            except TROUBLES as error:
                pending.trouble = self._server.trouble(error)
            except asyncio.CancelledError as error:
                # The SDK raises this too for a call that the server broke off.
                if not isinstance(error.__cause__, TROUBLES):
                    raise
            await asyncio.sleep(PAUSE)

    async def _start(self, client: Client, name: str, order: bytes) -> None:
        with suppress(ActivityAlreadyStartedError):
            await client.start_activity(
                ACTIVITY,
                order,
                id=name,
                task_queue=self._queue,
                start_to_close_timeout=timedelta(days=1),
                heartbeat_timeout=timedelta(seconds=self._server.settings.heartbeat_seconds),
                retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_attempts=_MOST_WORKERS),
                id_reuse_policy=ActivityIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
                id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
            )

    async def _client(self) -> Client:
        """All renders share one try at connecting."""
        connecting = self._connecting = self._connecting or asyncio.create_task(self._server.connect())
        try:
            return await asyncio.shield(connecting)
        except TROUBLES:
            self._connecting = None if self._connecting is connecting else self._connecting
            raise

    async def _watch(self) -> None:
        while True:
            if time.monotonic() > self._next_sweep:
                self._next_sweep = time.monotonic() + _SWEEP
                asyncio.get_running_loop().run_in_executor(None, self._blobs.sweep)
            await asyncio.sleep(PAUSE)
            try:
                self._say(await asyncio.wait_for(self._waiting_for(), PATIENCE))
            except TROUBLES as error:
                self._say(self._server.trouble(error))

    async def _waiting_for(self) -> str:
        """A queue is only roughly in order, so it takes the oldest few renders to speak for all."""
        oldest = list(islice(self._pending, 8))
        if oldest[0].trouble:
            return oldest[0].trouble
        client = await self._client()
        overdue = [one for one in oldest if one.sent and time.monotonic() > one.since + _UNTAKEN]
        for one in overdue:
            if (await client.get_activity_handle(one.name).describe()).run_state != PendingActivityState.SCHEDULED:
                return ""
        return f"a free worker on the task queue `{self._queue}`. `reactor worker` starts one" if overdue else ""

    def _say(self, waiting: str) -> None:
        self._waiting = waiting
        self._tell(waiting)
