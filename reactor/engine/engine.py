"""The reconcile loop.

One task changes all state. Callers, finished renders and timers leave it mail; it reads the mail,
makes one pass down the graph, syncs the ledger once, and only then answers anyone.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from reactor.core.clock import Clock
from reactor.core.errors import Rejected, StateError
from reactor.core.plan import Node, Plan
from reactor.core.records import FREE, Delivery, Evidence, Tick, Unit
from reactor.core.render import Render, RenderBody
from reactor.engine.agenda import Agenda
from reactor.engine.attempt import Admitted, Refused, attempt
from reactor.engine.calls import Call, Callers, Job
from reactor.engine.changes import Changes
from reactor.engine.commit import Committer
from reactor.engine.restore import restore
from reactor.engine.retry import Retries, RetryPolicy
from reactor.ledger.writer import Writer
from reactor.rules.skip import Action
from reactor.rules.world import Arrival, Step

_SLICE = 0.25  # seconds of unbroken work, after which the loop lets other tasks run


@dataclass(frozen=True, slots=True)
class Limits:
    """`patience` is how long a stream of evidence may keep a woken node from its turn, in seconds."""

    concurrency: int = 8
    retry: RetryPolicy = field(default_factory=RetryPolicy)
    patience: float = 30.0


class Engine:
    """`plan` is the last one in the ledger. `bodies` has the Python and model nodes; the rest run here."""

    def __init__(
        self, plan: Plan, ledger: Writer, bodies: Mapping[str, RenderBody], limits: Limits, clock: Clock
    ) -> None:
        self._ledger, self._bodies, self._limits, self._clock = ledger, bodies, limits, clock
        self.world = restore(ledger.read, plan)
        self._agenda = Agenda(plan, limits.patience, self._now)
        self._committer = Committer(plan.hash, self.world, ledger, self._agenda)
        self._changes = Changes(self.world, ledger.read)
        self._retries = Retries(limits.retry)
        self.listeners = self._committer.listeners
        self._mail: deque[tuple[Callable[[], None], Call | None]] = deque()
        self._stirred = asyncio.Event()
        self._callers = Callers()
        self._senders: dict[int, Call] = {}
        self._held_back: deque[tuple[Unit, Call]] = deque()
        self.rendering: dict[Unit, asyncio.Task[None]] = {}
        self._timers: dict[Unit, asyncio.Task[None]] = {}
        self._stopping = False
        self._ended: Exception | None = None
        self.loop = asyncio.create_task(self._run())

    @property
    def backlog(self) -> int:
        return len(self._agenda) + len(self.rendering) + len(self._held_back)

    def resume(self, call: Call, plan_entry: str) -> None:
        """Wakes whatever is behind or failed. Nothing else needs to survive a restart."""

        def wake_due() -> None:
            for unit in self.world.due():
                memo = self.world.head(unit).memo
                if memo and memo.contract == self.world.nodes[unit.node].fingerprint:
                    self._agenda.wake(unit, "input", (), [call])
                else:
                    self._agenda.wake(unit, "self", [plan_entry], [call])

        self._post(wake_due, call)

    def cursor(self, source: str) -> dict[str, str]:
        return self._ledger.read.cursor(source)

    def move_cursor(self, call: Call, source: str, seen: dict[str, str | None]) -> None:
        self._post(partial(self._ledger.move_cursor, source, seen), call)

    def deliver(self, call: Call, node: str, delivery: Delivery, source: str) -> None:
        """Stores evidence that the gateway has accepted."""

        def store() -> None:
            entry = Evidence(source, node=node)
            entry_hash = self._ledger.append(entry, delivery)
            self.world.inbox[node].append(Arrival(entry.seq, entry_hash, delivery))
            self._held_back.append((Unit(node), call))
            call.open += 1
            call.gateways.add(node)
            if self.world.nodes[node].folds:
                self._senders[entry.seq] = call

        self._post(store, call)

    def trigger(self, call: Call, unit: Unit, force: bool) -> None:
        """Looks at a node again. Forcing it is a tick, so the memo key moves and replay agrees."""

        def wake() -> None:
            refs = []
            if force:
                tick = Tick("force", node=unit.node, key=unit.key)
                refs.append(self._ledger.append(tick))
                self.world.epochs[unit] = tick.seq
            for target in [unit] if unit.key else self.world.inputs.units(unit.node):
                self._retries.clear(target)
                self._agenda.wake(target, "external", refs, [call])

        self._post(wake, call)

    async def stop(self, grace: float) -> None:
        """Lets running renders finish for `grace` seconds. What is left is due again at the next start."""
        self._stopping = True
        if self.rendering and not self.loop.done():
            await asyncio.wait(self.rendering.values(), timeout=grace)
        for task in [*self.rendering.values(), *self._timers.values()]:
            task.cancel()
        await asyncio.gather(*self.rendering.values(), *self._timers.values(), return_exceptions=True)
        if not self.loop.done():
            last = Call()
            self._post(lambda: None, last)
            with suppress(StateError):
                await last.stored()
        self.loop.cancel()
        await asyncio.gather(self.loop, return_exceptions=True)

    def _now(self) -> float:
        return self._clock.now().timestamp()

    def _post(self, letter: Callable[[], None], call: Call | None = None) -> None:
        if call is not None:
            if self._ended:
                raise self._ended
            self._callers.expect(call)
        self._mail.append((letter, call))
        self._stirred.set()

    async def _run(self) -> None:
        try:
            while True:
                await self._stirred.wait()
                self._stirred.clear()
                while self._mail:
                    letter, call = self._mail.popleft()
                    letter()
                    if call:
                        self._callers.heard(call)
                await self._pass()
                self._sync()
        except Exception as error:
            # After a failed write, memory is ahead of the disk: nothing more may be acknowledged.
            self._ended = error
            raise
        finally:
            self._ended = self._ended or StateError("The reactor has stopped. Its next start goes on from here.")
            self._callers.abandon(self._ended)

    async def _pass(self) -> None:
        self._admit_evidence()
        pause = time.monotonic() + _SLICE
        for unit, job in self._agenda.ready(self._has_room):
            self._visit(unit, job)
            if time.monotonic() > pause:
                self._sync()
                await asyncio.sleep(0)
                pause = time.monotonic() + _SLICE
        if any(not self._agenda.holds_back(unit.node) for unit, _ in self._held_back):
            self._stirred.set()

    def _admit_evidence(self) -> None:
        for _ in range(len(self._held_back)):
            unit, call = self._held_back.popleft()
            if self._agenda.holds_back(unit.node):
                self._held_back.append((unit, call))
            else:
                self._agenda.wake(unit, "external", (), [call])
                call.open -= 1

    def _sync(self) -> None:
        self._committer.sync()
        self._callers.answer()

    def _has_room(self, node: Node) -> bool:
        if node.name not in self._bodies:
            return True
        return not self._stopping and len(self.rendering) < self._limits.concurrency

    def _visit(self, unit: Unit, job: Job) -> None:
        step, node = self.world.step(unit), self.world.nodes[unit.node]
        if timer := self._timers.pop(unit, None):
            timer.cancel()
        if step.action is Action.WAIT:
            for call in job.calls if job.source == "external" else ():
                call.note_idle(unit, "waiting for evidence" if node.gateway else "waiting for its inputs")
        elif step.action is Action.RETIRE:
            self._committer.commit(step, job, "skipped", reason="retired: its item is gone")
            self._changes.forget(unit)
            self._retries.clear(unit)
        elif step.action is Action.SKIP:
            self._committer.commit(step, job, "skipped", reason="its inputs have not moved")
        elif step.fault or node.name not in self._bodies:
            self._derive(step, job)
        elif not (node.pure and self._reuse(step, job)):
            self._start(step, job)
            return
        self._done(unit, job)

    def _derive(self, step: Step, job: Job) -> None:
        while True:
            # Deliveries share a wake, but each sender hears only of its own.
            sender = self._senders.pop(step.arrivals[0].seq, None) if step.arrivals else None
            commit = partial(self._committer.commit, step, Job("external", calls={sender}) if sender else job)
            try:
                patch = self.world.derive(step)
            except Rejected as error:
                commit("failed", reason=str(error))
            else:
                receipt = commit("skipped", reason="nothing new") if patch is None else commit("rendered", patch)
                if sender and not receipt.moved:
                    self._callers.repeats(sender, step.unit.node)
            if not step.arrivals or not self.world.inbox[step.unit.node]:
                return
            step = self.world.step(step.unit)

    def _reuse(self, step: Step, job: Job) -> bool:
        if earlier := self._ledger.read.reusable(step.memo.address(step.unit.key)):
            seq, receipt_hash = earlier
            patch = self.world.patch(step, self._ledger.read.truth_of(step.unit, seq).value())
            self._committer.commit(step, job, "rendered", patch, reuses=receipt_hash, reason=f"reused #{seq}")
        return earlier is not None

    def _start(self, step: Step, job: Job) -> None:
        unit, pinned, started = step.unit, self._ledger.seq, self._now()
        head = self.world.head(unit)
        fresh = head.alive and step.memo.epoch > head.pinned
        render = Render(replace(step.context, changes=self._changes.since_prior(step)), fresh)

        async def run() -> None:
            try:
                result = await attempt(self._bodies[unit.node], self.world.gates[unit.node], render)
            except Exception as error:
                result = Refused(f"{type(error).__name__}: {error}", FREE)
            self._post(partial(self._finish, step, job, pinned, started, result))

        self.rendering[unit] = asyncio.create_task(run())

    def _finish(self, step: Step, job: Job, pinned: int, started: float, result: Admitted | Refused) -> None:
        unit, commit = step.unit, partial(self._committer.commit, step, job, pinned=pinned, cost=result.cost)
        del self.rendering[unit]
        self._agenda.overtook(unit, started)
        if isinstance(result, Admitted):
            memo = step.memo.address(unit.key) if self.world.nodes[unit.node].pure else ""
            commit("rendered", self.world.patch(step, result.truth), memo=memo)
            self._changes.remember(step)
            self._retries.clear(unit)
            self._done(unit, job)
            return
        commit("failed", result.evidence, reason=result.reason)
        pause = self._retries.after_failure(unit, step.memo, result.transient)
        if pause and pause.quick:
            self._after(unit, pause.seconds, partial(self._again, unit, job))
            return
        self._done(unit, job)
        if pause:
            self._after(unit, pause.seconds, partial(self._agenda.wake, unit, job.source, job.refs, ()))

    def _again(self, unit: Unit, job: Job) -> None:
        self._agenda.wake(unit, job.source, job.refs, job.calls)
        self._done(unit, job)

    def _after(self, unit: Unit, seconds: float, letter: Callable[[], None]) -> None:
        async def wait() -> None:
            await self._clock.sleep(seconds)
            self._post(letter)

        self._timers[unit] = asyncio.create_task(wait())

    def _done(self, unit: Unit, job: Job) -> None:
        self._agenda.release(unit)
        for call in job.calls:
            call.open -= 1
