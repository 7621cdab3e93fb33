"""The units that need a body to run: reuse, the budget, the render itself, and what follows a failure."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

from reactor.bodies.attempt import Admitted, Refused, attempt
from reactor.core.clock import Clock
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node, Plan
from reactor.core.records import FREE, Cost, Receipt, Unit
from reactor.core.render import Render
from reactor.dataflow.corrections import leaves_nothing
from reactor.dataflow.freshness import has_expired
from reactor.dataflow.world import Work, World
from reactor.engine.agenda import Agenda
from reactor.engine.alarms import Alarms
from reactor.engine.approvals import is_waiting
from reactor.engine.budget import Purse, Tab
from reactor.engine.calls import Job, Post
from reactor.engine.changes import Changes
from reactor.engine.commit import Committer
from reactor.engine.journal import LedgerJournal, unbilled
from reactor.engine.lapses import Lapses
from reactor.engine.program import Program
from reactor.engine.retries import Retries
from reactor.engine.reuse import Answers, model_of
from reactor.ledger.cursors import AGAIN, FIRST, as_cursor, unfinished
from reactor.ledger.files import store_files
from reactor.ledger.history import History
from reactor.ledger.rejections import rejection_of
from reactor.ledger.writer import Writer

_A_WHILE = 1.0  # seconds


class Lingering:
    """The renders that take a while. They are shown as running, and one that hangs in Python holds up no other node.

    `tell` is given the units whenever they have changed, and `stir` has the engine look for work.
    """

    def __init__(self, tell: Callable[[list[Unit]], None], stir: Callable[[], None]) -> None:
        self._tell, self._stir = tell, stir
        self._in_python: dict[Unit, Callable[[], bool]] = {}

    @contextmanager
    def watching(self, unit: Unit, in_python: Callable[[], bool]) -> Iterator[None]:
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            timer = loop.call_later(_A_WHILE, look)  # a script may come to a function later
            if unit not in self._in_python:
                self._in_python[unit] = in_python
                self._tell(list(self._in_python))
            if in_python():
                self._stir()

        loop = asyncio.get_running_loop()
        timer = loop.call_later(_A_WHILE, look)
        try:
            yield
        finally:
            timer.cancel()
            if self._in_python.pop(unit, None):
                self._tell(list(self._in_python))

    def not_counted_for(self, node: str) -> int:
        """How many renders of other nodes have given up their place under the limit of `concurrency`."""
        return sum(unit.node != node and in_python() for unit, in_python in self._in_python.items())


@dataclass(frozen=True, slots=True)
class Flight:
    """A render under way. It read its inputs at entry `pinned`, and `earlier` tries have yet to be billed.

    It has a `tab` if it may call a model, which is renewed `tomorrow`.
    """

    work: Work
    job: Job
    render: Render
    pinned: int
    started: datetime
    earlier: Cost
    tab: Tab | None
    tomorrow: datetime

    @property
    def is_in_code(self) -> bool:
        return not self.tab or bool(self.render.in_code)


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
        self._answers = Answers(self._world, self._ledger.read)
        self._purse = Purse(self._program.budget, lambda: nullcontext(self._ledger.read), self._clock)
        self._lingering = Lingering(self._program.show_running, partial(self._post, lambda: None))
        self._noted: dict[str, Object] = {}
        self.running: dict[Unit, tuple[Flight, asyncio.Task[None]]] = {}
        self.retries = Retries()
        self.paused = False
        self.wants_sync = False  # since a model was paid, or a render is about to read what is not yet durable
        self._begun = unfinished(self._ledger.read)

    def has_room(self, node: Node) -> bool:
        if node.name not in self._program.bodies:
            return True
        running = len(self.running) - self._lingering.not_counted_for(node.name)
        return not self.paused and running < self._program.concurrency

    def before_sync(self) -> None:
        """Notes the renders that are under way, so that one which is cut short is known to be."""
        begun = {unit: AGAIN if self._world.head(unit).alive else FIRST for unit in self.running}
        news = {unit: begun.get(unit) for unit in self._begun | begun if begun.get(unit) != self._begun.get(unit)}
        self._ledger.move_cursor(*as_cursor(news))
        self._begun, self.wants_sync = begun, False

    def take(self, work: Work, job: Job) -> None:
        """Calls `done` once the unit has a receipt, or is found to have nothing to add to its last."""
        if last := is_waiting(work, self._world, self._ledger.read) or self._standing_failure(work):
            for call in job.calls:
                remedy = f" (as before; `reactor trigger {work.unit.node}` asks again)" if last.stands else ""
                call.note_idle(work.unit, last.reason + remedy, last.status)
        elif not (self._reuse(work, job) or self._take_over(work, job) or self._refuse_correction(work, job)):
            self._start(work, job)
            return
        self._done(work.unit, job)

    def forget(self, unit: Unit) -> None:
        self._changes.forget(unit)
        self.retries.settle(unit)

    def bill(self, unit: Unit) -> Cost:
        """What the steps of a render that was cut short cost. The unit's next receipt must carry them."""
        return unbilled(self._ledger.read, unit) if self._world.nodes[unit.node].spends else FREE

    def abandon_functions(self, unless_in: Plan | None) -> None:
        """Gives up on renders that are in Python, but for nodes that a plan has unchanged."""
        kept = {node.fingerprint for node in unless_in.nodes} if unless_in else set()
        for unit, (flight, task) in list(self.running.items()):
            if flight.is_in_code and self._world.nodes[unit.node].fingerprint not in kept:
                del self.running[unit]
                task.cancel()

    def abandon_all(self) -> None:
        while self.running:
            self.running.popitem()[1][1].cancel()

    def _standing_failure(self, work: Work) -> Receipt | None:
        """The unit's last receipt, if the same model failed there on just what `work` sees, or a person said no."""
        last = self._world.head(work.unit).unfinished
        if last and rejection_of(last, self._ledger.read) and last.scope == self._world.scope(work):
            return last
        if last and last.stands == self._program.models.get(work.unit.node) and last.scope == self._world.scope(work):
            return None if work.unit in self.retries.bidden else last
        return None

    def _reuse(self, work: Work, job: Job) -> bool:
        # A memo key covers the contract and the instance's key, so only its own receipts can have it.
        has_past = self._world.head(work.unit).receipt
        earlier = self._ledger.read.filed("receipt", memo) if has_past and (memo := self._memo(work)) else None
        if earlier and earlier.data:
            seq, files = earlier.entry.seq, earlier.entry.files
            truth = self._history.truth_of(work.unit, seq)
            if truth and self._lapses.may_reuse(work.unit, truth.value(), self._clock.now()):
                patch, cost = self._world.patch(work, truth.value()), self.bill(work.unit)
                commit = partial(self._committer.commit, work, job, "rendered", patch, reuses=earlier.hash, cost=cost)
                commit(reason=f"reused #{seq}", files=files, model=model_of(earlier.entry))
                return True
        return False

    def _take_over(self, work: Work, job: Job) -> bool:
        """Commits an answer that is at hand: a person's, the one from before an edit, or a trial's."""
        unit, node, now = work.unit, self._world.nodes[work.unit.node], self._clock.now()
        taken = self._answers.taken(work)
        if taken and has_expired(taken.truth, now) and not work.corrected:
            taken = None
        if not taken and node.spends and not self._is_asked_again(unit):
            taken = self._answers.tried(work, self._program.model_names[unit.node])
            taken = taken if taken and self._lapses.may_reuse(unit, taken.truth, now) else None
        if not taken:
            return False
        self._committer.commit(
            work,
            job,
            "rendered",
            self._world.patch(work, taken.truth),
            reason=taken.reason,
            memo=self._memo(work),
            cost=self.bill(unit),
            model=taken.model,
            files=taken.standing.files if taken.standing else {},
            checked=self._world.head(unit).checked if taken.standing else "",  # so as not to put off a cadence
        )
        self._remember(work)
        return True

    def _remember(self, work: Work) -> None:
        self._changes.remember(work)
        self._answers.remember(work)
        self.retries.settle(work.unit)

    def _refuse_correction(self, work: Work, job: Job) -> bool:
        """Where a person has given every field, and an edit's postcondition refuses them, no answer would pass."""
        try:
            if leaves_nothing(self._world.nodes[work.unit.node], work.corrected or {}):
                self._world.gates[work.unit.node].corrected(work.corrected).admit({}, work.context)
        except Rejected as error:
            self._committer.commit(work, job, "failed", reason=str(error), cost=self.bill(work.unit))
            return True
        return False

    def _memo(self, work: Work) -> str:
        """Where its result is filed for reuse, if it is. A truth that an edit has kept is not the new contract's."""
        node = self._world.nodes[work.unit.node]
        return work.memo.address(work.unit.key) if node.pure and work.memo.contract == node.fingerprint else ""

    def _is_asked_again(self, unit: Unit) -> bool:
        return self._world.head(unit).failed and unit in self.retries.bidden

    def _tried_for(self, work: Work) -> int:
        """The tokens that earlier tries at this render spent, unless someone has bidden it start over."""
        if not self._world.head(work.unit).failed or work.unit in self.retries.bidden:
            return 0
        scope, receipts = self._world.scope(work), (receipt for receipt, _ in self._history.backwards(*work.unit))
        return sum(r.cost.charge for r in takewhile(lambda r: r.scope == scope and not r.stands, receipts))

    def _wake_at(self, time: datetime, unit: Unit, job: Job) -> None:
        self._alarms.set(("retry", unit), time, partial(self._agenda.wake, unit, *job.cause, ()))

    def _start(self, work: Work, job: Job) -> None:
        unit, head = work.unit, self._world.head(work.unit)
        fresh = head.alive and work.memo.epoch > head.pinned
        journal = LedgerJournal(self._ledger, self._post, unit, work.memo.epoch, self._clock, self._noted)
        earlier, spends = self.bill(unit), self._world.nodes[unit.node].spends
        tab = self._purse.tab(unit.node, earlier.charge + self._tried_for(work)) if spends else None
        # An earlier answer may be older than a cadence allows, or the very one that someone wants asked again.
        reuses = not self._program.cadences.get(unit.node) and not self._is_asked_again(unit)
        attempt_id = self._world.attempt(work)
        scope = self._world.scope(work) if head.failed else attempt_id
        work.context.changes.update(self._changes.of(work))
        render = Render(
            work.context, fresh, tab, reuses, id=attempt_id, scope=scope, journal=journal, corrected=work.corrected
        )
        now = self._clock.now()
        flight = Flight(work, job, render, self._ledger.seq, now, earlier, tab, self._purse.tomorrow if tab else now)
        self.wants_sync |= bool(self._committer.unsynced_nodes - {unit.node})
        self.running[unit] = flight, asyncio.create_task(self._run(flight))

    async def _run(self, flight: Flight) -> None:
        """The only part that is off the engine's loop. It changes nothing, and posts its result there."""
        unit, render = flight.work.unit, flight.render
        try:
            with self._lingering.watching(unit, lambda: flight.is_in_code):
                gate = self._world.gates[unit.node].corrected(flight.work.corrected)
                result = await attempt(self._program.bodies[unit.node], gate, render)
        except Exception as error:
            result = Refused(f"{type(error).__name__}: {error}", FREE)
        self._post(partial(self._finish, flight, result))

    def _finish(self, flight: Flight, result: Admitted | Refused) -> None:
        work, job, unit = flight.work, flight.job, flight.work.unit
        if not self.running.pop(unit, None):  # abandoned
            return
        self.wants_sync |= flight.tab is not None
        self._agenda.overtook(unit, flight.started)
        commit = partial(self._committer.commit, work, job, pinned=flight.pinned, cost=flight.earlier + result.cost)
        if isinstance(result, Admitted):
            rendered = result.rendered
            commit(
                "rendered",
                self._world.patch(work, result.truth),
                rendered=rendered,
                memo=self._memo(work) if rendered.reusable else "",
                model=result.cost.model or self._program.model_names.get(unit.node, ""),
                scope=self._world.scope(work) if rendered.verdicts else "",
                verdicts=rendered.verdicts,
                files=store_files(self._ledger, rendered.files),
            )
            self._remember(work)
        else:
            if flight.tab and flight.tab.ran_out and result.suspended and not result.ask:
                self._wake_at(flight.tomorrow, unit, job)
            pause = self.retries.after_failure(unit, work.memo, result.transient, result.retry_after)
            commit(
                "suspended" if result.suspended else "failed",
                result.ask or result.evidence,
                reason=result.reason,
                scope=self._world.scope(work),
                approval=result.ask.id if result.ask else "",
                stands=self._program.models.get(unit.node, "") if result.stands else "",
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
