"""A script's calls to Python and to the model: each a step of the journal, within the render's budget."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from reactor.bodies.script.errors import Thrown
from reactor.bodies.script.scope import Strand
from reactor.bodies.script.values import as_output
from reactor.bodies.steps import Steps, Stopped
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.plan import Node
from reactor.core.records import FREE, Cost
from reactor.core.render import Context, Failed, Outcome, Render, RenderBody, Rendered

GRACE_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Leaves:
    """`body_for` gives a node's body, and `gated` puts it behind the node's gate. `at_once` bounds one render."""

    body_for: Callable[[Node], RenderBody]
    gated: Callable[[Node, RenderBody], RenderBody]
    at_once: int


@dataclass(slots=True)
class _Meter:
    """What a step has cost so far, which its outcome cannot say if it is cancelled."""

    node: Node
    body_for: Callable[[Node], RenderBody]
    tries: int
    cost: Cost = FREE
    started: bool = False
    waiting: bool = False

    async def __call__(self, render: Render) -> Outcome:
        self.started = self.waiting = True
        if self.tries:  # neither a cassette nor a worker may give the failure again
            render = replace(render, fresh=True, reuses=False, id=fingerprint([render.id, self.tries]))
        outcome = await self.body_for(self.node)(render)
        self.cost, self.waiting = self.cost + outcome.cost, False
        if isinstance(outcome, Rendered) and not self.node.spends:
            return replace(outcome, output=as_output(outcome.output, self.node))
        return outcome


class Calls:
    def __init__(self, leaves: Leaves, steps: Steps) -> None:
        self._leaves, self._steps = leaves, steps
        self._room = asyncio.Semaphore(leaves.at_once)
        self._running: dict[asyncio.Task[Json], _Meter] = {}

    async def call(self, name: str, node: Node, arguments: Object, place: Strand | None, tries: int) -> Object:
        """With a `place`, no other call's result will do. A model call goes on if its caller is cancelled."""
        identity = fingerprint([node.fingerprint, arguments])
        meter = _Meter(node, self._leaves.body_for, tries)
        body, room = self._leaves.gated(node, meter), self._room
        where = place and place.place(identity)
        await room.acquire()
        step = asyncio.create_task(self._steps.once(name, identity, body, Context(arguments), where))
        self._running[step] = meter
        try:
            return dict(await (asyncio.shield(step) if node.spends else step))
        except Stopped as stopped:
            if meter.started and isinstance(stopped.outcome, Failed):
                raise Thrown(replace(stopped.outcome, reason=f"`{name}` failed: {stopped.outcome.reason}")) from None
            raise
        finally:
            if step.done():
                self._leave(step, room)
            else:
                step.add_done_callback(lambda _: self._leave(step, room))

    async def settle(self, patience: float | None) -> Cost:
        """Waits for the calls that nothing waits for now. Returns what those cost that it had to give up."""
        if self._running:
            await asyncio.wait(self._running, timeout=patience)
        meters = [meter for step, meter in self._running.items() if step.cancel()]
        if self._running:
            await asyncio.wait(self._running)
        return sum((m.cost + Cost(calls=1, unmetered=1) for m in meters if m.waiting), FREE)

    def _leave(self, step: "asyncio.Task[Json]", room: asyncio.Semaphore) -> None:
        del self._running[step]
        room.release()
        if not step.cancelled():
            step.exception()  # or asyncio would log that nobody looked
