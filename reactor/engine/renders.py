"""The units that need a body to run: reuse, the budget, the render itself, and what follows a failure."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from reactor.core.clock import Clock
from reactor.core.plan import Node, Plan
from reactor.core.records import FREE, Cost, Unit
from reactor.core.render import Render
from reactor.engine.agenda import Agenda
from reactor.engine.alarms import Alarms
from reactor.engine.approvals import is_waiting, last_asked
from reactor.engine.attempt import Admitted, Refused, attempt
from reactor.engine.budget import Purse, Tab
from reactor.engine.calls import Job, Post
from reactor.engine.changes import Changes
from reactor.engine.commit import Committer
from reactor.engine.journal import LedgerJournal, unbilled
from reactor.engine.lapses import Lapses
from reactor.engine.program import Program
from reactor.engine.retry import Retries
from reactor.ledger.files import store_files
from reactor.ledger.history import History
from reactor.ledger.writer import Writer
from reactor.rules.world import Step, World


@dataclass
class Renders:
    """While `paused`, none starts."""

    _program: Program
    _world: World
    _ledger: Writer
    _committer: Committer
    _agenda: Agenda
    _lapses: Lapses
    _alarms: Alarms
    _clock: Clock
    _post: Post
    _done: Callable[[Unit, Job], None]

    def __post_init__(self) -> None:
        self._changes, self._history = Changes(self._world, self._ledger.read), History(self._ledger.read)
        self._purse = Purse(self._program.budget, self._ledger.read, self._clock)
        self._in_code: dict[Unit, list[str]] = {}
        self.running: dict[Unit, asyncio.Task[None]] = {}
        self.retries = Retries()
        self.paused = False

    def has_room(self, node: Node) -> bool:
        if node.name not in self._program.bodies:
            return True
        full = self.paused or len(self.running) >= self._program.concurrency
        return not full and not (node.spends and self._purse.must_wait(node.name))

    def take(self, step: Step, job: Job) -> None:
        """Calls `done` once the unit has a receipt, or is found to be still waiting for a person."""
        if waiting := is_waiting(step, self._world, self._ledger.read):
            for call in job.calls:
                call.note_idle(step.unit, waiting.reason, "suspended")
        elif not (self._world.nodes[step.unit.node].pure and self._reuse(step, job)) and not self._suspend(step, job):
            self._start(step, job)
            return
        self._done(step.unit, job)

    def forget(self, unit: Unit) -> None:
        self._changes.forget(unit)
        self.retries.clear(unit)

    def bill(self, unit: Unit) -> Cost:
        """Charges the steps of a render that was cut short. The unit's next receipt must carry them."""
        if not self._world.nodes[unit.node].spends:
            return FREE
        self._purse.settle(unit, cost := unbilled(self._ledger.read, unit), call_by_call=True)
        return cost

    def abandon_functions(self, unless_in: Plan | None) -> None:
        """Gives up on renders that are in Python, which has no timeout, but for nodes that a plan has unchanged."""
        kept = {node.fingerprint for node in unless_in.nodes} if unless_in else set()
        for unit in list(self.running):
            node = self._world.nodes[unit.node]
            if (not node.spends or self._in_code[unit]) and node.fingerprint not in kept:
                self.running.pop(unit).cancel()

    def abandon_all(self) -> None:
        while self.running:
            self.running.popitem()[1].cancel()

    def _reuse(self, step: Step, job: Job) -> bool:
        earlier = self._ledger.read.filed("receipt", step.memo.address(step.unit.key))
        if earlier and earlier.data:
            seq, files = earlier.entry.seq, earlier.entry.files
            truth = self._history.truth_of(step.unit, seq)
            if truth and self._lapses.may_reuse(step.unit, truth.value(), self._clock.now()):
                patch, cost = self._world.patch(step, truth.value()), self.bill(step.unit)
                self._committer.commit(
                    step, job, "rendered", patch, reuses=earlier.hash, reason=f"reused #{seq}", files=files, cost=cost
                )
                return True
        return False

    def _suspend(self, step: Step, job: Job) -> bool:
        """A render that was just answered may have nothing left to pay for, so it may try with no tokens."""
        if last_asked(step, self._world) or not (reason := self._over_budget(step.unit)):
            return False
        cost = self.bill(step.unit)
        self._committer.commit(step, job, "suspended", reason=reason, scope=self._world.scope(step), cost=cost)
        self._wake_at(self._purse.tomorrow, step.unit, job)
        return True

    def _over_budget(self, unit: Unit) -> str | None:
        return self._purse.exhausted(unit.node) if self._world.nodes[unit.node].spends else None

    def _wake_at(self, time: datetime, unit: Unit, job: Job) -> None:
        self._alarms.set(("retry", unit), time, partial(self._agenda.wake, unit, *job.cause, ()))

    def _start(self, step: Step, job: Job) -> None:
        unit, pinned, started, head = step.unit, self._ledger.seq, self._clock.now(), self._world.head(step.unit)
        fresh = head.alive and step.memo.epoch > head.pinned
        tab, over_budget = Tab(self._purse, unit), self._over_budget(unit)
        journal = LedgerJournal(self._ledger, self._post, unit, step.memo.epoch, tab, self._clock)
        allowance, earlier = 0 if over_budget else self._purse.per_render(unit.node), self.bill(unit)
        attempt_id, scope, tomorrow = self._world.attempt(step), self._world.scope(step), self._purse.tomorrow
        render = Render(step.context, fresh, allowance, id=attempt_id, scope=scope, journal=journal)
        render = self._changes.added_to(render, step)
        if self._world.nodes[unit.node].spends:
            self._purse.reserve(unit)

        def finish(result: Admitted | Refused) -> None:
            if not self.running.pop(unit, None):  # abandoned
                return
            del self._in_code[unit]
            self._purse.settle(unit, result.cost, call_by_call=tab.used)
            self._agenda.overtook(unit, started)
            if (over_budget or tab.ran_out) and isinstance(result, Refused) and result.suspended and not result.ask:
                result = replace(result, reason=over_budget or result.reason)
                self._wake_at(tomorrow, unit, job)
            cost = earlier + result.cost
            self._finish(step, job, result, partial(self._committer.commit, step, job, pinned=pinned, cost=cost))

        async def run() -> None:
            try:
                result = await attempt(self._program.bodies[unit.node], self._world.gates[unit.node], render)
            except Exception as error:
                result = Refused(f"{type(error).__name__}: {error}", FREE)
            self._post(partial(finish, result))

        self.running[unit], self._in_code[unit] = asyncio.create_task(run()), render.in_code

    def _finish(self, step: Step, job: Job, result: Admitted | Refused, commit: Callable[..., object]) -> None:
        unit = step.unit
        if isinstance(result, Admitted):
            rendered = result.rendered
            commit(
                "rendered",
                self._world.patch(step, result.truth),
                rendered=rendered,
                memo=step.memo.address(unit.key) if self._world.nodes[unit.node].pure and rendered.reusable else "",
                scope=self._world.scope(step) if rendered.verdicts else "",
                verdicts=rendered.verdicts,
                files=store_files(self._ledger, rendered.files),
            )
            self._changes.remember(step)
            self.retries.clear(unit)
        else:
            pause = self.retries.after_failure(unit, step.memo, result.transient, result.retry_after)
            commit(
                "suspended" if result.suspended else "failed",
                result.ask or result.evidence,
                reason=result.reason,
                scope=self._world.scope(step),
                approval=result.ask.id if result.ask else "",
                retrying=bool(pause and pause.quick),
            )
            if pause:
                again = self._clock.now() + timedelta(seconds=pause.seconds)
                if pause.quick:
                    self._alarms.set(("retry", unit), again, partial(self._again, unit, job))
                    return
                self._wake_at(again, unit, job)
        self._done(unit, job)

    def _again(self, unit: Unit, job: Job) -> None:
        self._agenda.wake(unit, *job.cause, job.calls)
        self._done(unit, job)
