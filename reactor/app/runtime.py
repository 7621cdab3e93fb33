"""A running project: its engine, its sources, and taking up an edit."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from reactor.app import corrections, edits, pruning, trials
from reactor.app.startup import Options, program_for
from reactor.core.errors import Diagnostic, NotFoundError, ReactorError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node, Path, Plan
from reactor.core.records import Ask, Question, Unit, Verdict
from reactor.engine.calls import Call, Report
from reactor.engine.engine import Engine
from reactor.engine.program import Program
from reactor.engine.reconciler import Reconciler, Sent
from reactor.learning.setup import require_ready
from reactor.ledger.lock import WriterLock
from reactor.ledger.writer import Writer
from reactor.models.client import Models
from reactor.planner.planner import Planner, with_renders
from reactor.project.budgets import budget_of
from reactor.project.project import Project
from reactor.project.workers import dispatcher, reach
from reactor.project.writing import log, writing
from reactor.queries.approvals import outcome
from reactor.sources import removals
from reactor.sources.columns import require_declared
from reactor.sources.guide import Guide
from reactor.sources.items import Items
from reactor.sources.offers import delivery_for, given
from reactor.sources.poll import Poll
from reactor.sources.source import Source, configured_sources
from reactor.sources.update import Update
from reactor.targets.courier import Courier
from reactor.targets.notices import Notices
from reactor.targets.rules import rules_of
from reactor.targets.target import Mirror

if TYPE_CHECKING:
    from reactor.executors.dispatch import Dispatcher

_GRACE = 10.0


@asynccontextmanager
async def running(project: Project, options: Options) -> AsyncIterator["Runtime"]:
    """The engine is up inside, and idle until it is told to `resume`."""
    async with AsyncExitStack() as stack:
        build = _Build(project, options, project.models())
        stack.push_async_callback(build.models.close)
        await build.draft()
        taken = writing(project, options.command, options.clock, options.wait, options.progress)
        ledger, lock = await stack.enter_async_context(taken)
        await build.finish()
        await build.hold_back(ledger)
        runtime = Runtime(build, options, ledger, lock)
        grace = 0.0
        try:
            await runtime.catch_up()
            yield runtime
            grace = _GRACE
        finally:
            await runtime.close(grace)


class Runtime:
    def __init__(self, build: "_Build", options: Options, ledger: Writer, lock: WriterLock) -> None:
        self._build, self.options, self.ledger, self.lock = build, options, ledger, lock
        self.engine = Engine(build.program(ledger, lock), ledger, options.clock)
        self.courier = Courier(build.project, ledger.outbox, options.clock)
        self.reload_error: str | None = None
        self.workflow_files = build.planner.watched
        self.took_up_edit = asyncio.Event()
        self._reloading, self._pruning = asyncio.Lock(), asyncio.Lock()
        self._answering: set[asyncio.Task[None]] = set()

    @property
    def project(self) -> Project:
        return self._build.project

    @property
    def plan(self) -> Plan:
        return self.engine.program.plan

    @property
    def sources(self) -> list[Source]:
        return self._build.sources

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """That plain language goes to the model is for `compile` to say, and not at every run."""
        return [found for found in self._build.planner.diagnostics if found.code != "plain_execution"]

    def node(self, name: str) -> Node:
        return self.engine.world.nodes.get(name) or self.plan.node(name)

    def checked(self, name: str, found: Items, snapshot: bool = False, order: Path = (), once: str = "") -> Sent:
        """Evidence whose items a gateway accepts. It changes nothing, so any thread may ask."""
        gate = self.engine.world.gates[self.node(name).name]
        return Sent(gate.node, delivery_for(gate, found, snapshot, order), once)

    def send(self, call: Call, sent: list[Sent], source: str) -> Call:
        return self.engine.ask(call, Reconciler.deliver, sent, source)

    def ingest(self, call: Call, name: str, evidence: object, source: str, snapshot: bool) -> Call:
        """One item or a list, as a program passes them."""
        return self.send(call, [self.checked(name, given(evidence, Guide(self.node(name))), snapshot)], source)

    def correct(self, request: corrections.Request) -> tuple[Call, Callable[[Report], Object]]:
        """The call, and what makes the caller's answer of its report."""
        wanted, computed = request.read(self.plan)
        said = {"withdrawn" if request.undo else "corrected": len(wanted), "passedOver": computed}
        return self.engine.ask(Call(), Reconciler.correct, wanted), lambda report: outcome(report) | said

    async def evaluate(self, request: trials.Request) -> Object:
        options = replace(self.options, progress=lambda words: None)
        return await trials.Trials(self.project, self._build.models, options, self.ledger.read, self.engine.write).run(
            request
        )

    async def prune(self, age: float) -> Object:
        """It stops short of the inputs of the renders that are under way."""
        pins: list[int] = []

        def note_pins(reconciler: Reconciler, call: Call) -> None:
            pins.extend([self.ledger.seq, *(flight.pinned for flight, _ in reconciler.renders.running.values())])

        async with self._pruning:
            await self.engine.ask(Call(), note_pins).stored()
            now = self.options.clock.now()
            return await pruning.prune(self.project, self.ledger, self.engine.write, now, age, min(pins))

    def decide(self, call: Call, verdict: Verdict) -> Call:
        if edits.is_about_edit(self.ledger.read, verdict.approval):
            self._answering.add(task := asyncio.create_task(self._answer_edit(call, verdict)))
            task.add_done_callback(self._answering.discard)
            return call
        answer = removals.answer if removals.is_question(self.ledger.read, verdict.approval) else Reconciler.decide
        return self.engine.ask(call, answer, verdict)

    def trigger(self, call: Call, name: str, key: str | None, force: bool) -> Call:
        named = Unit.parse(name)
        unit = Unit(self.node(named.node).name, key or named.key)
        if unit.key and not self.engine.world.inputs.wanted(unit):
            known = [other.key for other in islice(self.engine.world.inputs.units(unit.node), 1000) if other.key]
            raise NotFoundError(f"`{unit.node}` has no instance `{unit.key}`. {suggest(unit.key, known)}")
        return self.engine.ask(call, Reconciler.trigger, unit, force)

    def resume(self, call: Call) -> Call:
        return self.engine.ask(call, Reconciler.resume)

    async def poll(self, sources: list[Source], *, resume: bool = False) -> Call:
        """Reads every source, and only then delivers, so that nothing renders on a part of the news."""
        now, build = self.options.clock.now(), self._build
        polls = await asyncio.gather(*(source.poll(self.ledger.read, now) for source in sources))
        call = self.resume(Call()) if resume else Call()
        return self.engine.ask(call, build.store_polls, dict(zip(sources, polls, strict=True)))

    async def reload(self) -> bool:
        """Takes up the project's files as they are now, and says if they had changed. If this raises, nothing has."""
        async with self._reloading:
            return await self._take_up(Call())

    async def _answer_edit(self, call: Call, verdict: Verdict) -> None:
        try:
            async with self._reloading:
                await self.engine.ask(Call(), edits.answer, verdict).stored()
                if not (verdict.approved and await self._take_up(call)):
                    self.engine.ask(call, lambda reconciler, call: None)
        except Exception as error:
            call.refuse(error)

    async def _take_up(self, change: Call) -> bool:
        old, project = self._build, self.project.reloaded()
        if project.state != old.project.state:
            raise ReactorError("The state directory cannot change while it is served. Restart to move it.")
        same_settings = (project.config, project.environment) == (old.project.config, old.project.environment)
        models = project.models()
        if (models.endpoint, project.config.cassettes) == (old.models.endpoint, old.project.config.cassettes):
            models = old.models  # a running embedded model is worth keeping
        try:
            build = _Build(project, self.options, models)
            await build.draft()
            await build.finish()
            self.workflow_files = build.planner.watched
            same_code = [s.connector.code for s in build.sources] == [s.connector.code for s in old.sources]
            if ask := await build.edit.waits(self.ledger.read, self.engine.write, old.project):
                if same_settings:
                    return False
                build.go_on_with(old.plan, ask)  # a lower budget must not wait with it
            if build.plan == old.plan and same_settings and same_code:
                return False
            self.engine.adopt(change, build.program(self.ledger, self.lock))
            if old.workers:
                await old.workers.give_way(build.plan, change.stored(), self.engine.abandon)
            await change.stored()
            self._build, models = build, old.models
            self.took_up_edit.set()
            await self.catch_up()
            return True
        finally:
            if models is not self._build.models:
                await models.close()

    async def catch_up(self) -> None:
        """Sends what is left in the outbox, and puts each mirror right: its rule may be new, or its file lost."""
        self.courier.hasten(self.project)
        rules = rules_of(self.project, self.plan)
        if messages := [rule.target.message(rule, None) for rule in rules if isinstance(rule.target, Mirror)]:
            await self.engine.write(lambda ledger: list(map(ledger.outbox.enqueue, messages)))

    async def close(self, grace: float) -> None:
        try:
            if grace:
                await asyncio.gather(*self._answering)
            await self.engine.stop(grace)
            if grace:
                await self.courier.finish()
        finally:
            await self.courier.close()
            await self._build.models.close()


class _Build:
    """A project as it is now on disk, compiled. Nothing is written until `finish`."""

    def __init__(self, project: Project, options: Options, models: Models) -> None:
        self.project, self.models, self._options = project, models, options
        self.planner = Planner(project)
        self.plan = Plan(())
        self.sources: list[Source] = []
        self.workers: Dispatcher | None = None

    async def draft(self) -> None:
        await self.planner.draft()
        self._check(final=not self.planner.has_questions_for(self.models))

    async def finish(self) -> None:
        if self.planner.has_questions_for(self.models):
            await self.planner.finish(self.models, self._options.progress)
            self._check(final=True)
        try:
            self.planner.write_lock()
        except ReactorError as error:
            log.warning("%s The plan is kept in the ledger only.", error)

    @property
    def edit(self) -> edits.Edit:
        return edits.Edit(self.project, self.plan, self.models.endpoint, self._options)

    async def hold_back(self, ledger: Writer) -> None:
        """At a start, goes on with the plan in the ledger if the edit on disk waits for a person."""
        compiled = ledger.read.compiled()
        if compiled and (ask := await self.edit.waits(ledger.read, ledger.change, self.project)):
            self.go_on_with(compiled[1], ask)

    def go_on_with(self, earlier: Plan, ask: Ask) -> None:
        try:
            edits.require_runnable(earlier, self.plan, self.planner.modules)
            self._check(final=True, plan=earlier)
        except ReactorError as error:
            raise ReactorError(
                f"{ask.question}\nThe last plan cannot go on meanwhile: {str(error).rstrip('.')}. "
                "Take the edit up with `reactor run`, or undo it."
            ) from None

    def program(self, ledger: Writer, lock: WriterLock) -> Program:
        require_declared(self.plan, ledger.read)
        if self.project.config.executor.remote:
            self.workers = dispatcher(self.project, ledger.read, lock.wait_for)
        program = program_for(self.project, self.plan, self.planner, self.models, ledger, self.workers, self._options)
        return replace(program, show_running=lock.show_running)

    def store_polls(self, reconciler: Reconciler, call: Call, polls: dict[Source, Poll]) -> None:
        def announce(question: Question, entry_hash: str, ask: Ask) -> None:
            notices = Notices(rules_of(self.project, self.plan), self.plan, reconciler.ledger, self.project.name)
            notices.announce(question, entry_hash, ask)

        if reconciler.program.plan is self.plan:  # after an edit, the sources of the new plan poll again
            for source, poll in polls.items():
                update = Update(source, poll, self.sources, reconciler.world, reconciler.ledger.read)
                update.store(reconciler, call, announce)

    def _check(self, final: bool, plan: Plan | None = None) -> None:
        plan = with_renders(plan or self.planner.plan, self._options.renders)
        self.plan = self._options.tools.added_to(plan, self.planner.declared)
        if self.project.config.executor.remote:
            reach(self.project)
        elif any(node.spends for node in self.plan.nodes):
            self.models.require_ready()
        require_ready(self.plan)
        budget_of(self.project, self.plan)
        pruning.check_schedule(self.project)
        if self._options.polls:
            self.sources = configured_sources(self.project, self.plan, self.planner.modules, self._options.stays)
        if final:
            rules_of(self.project, self.plan)
            self._options.check(self.plan)
