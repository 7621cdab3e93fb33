"""A running project: the writer's lock, the plan, the ledger, the engine and the sources."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from reactor.app.planner import Planner, with_renders
from reactor.app.polling import Source, configured_sources, deliver_news, read_source
from reactor.app.project import Project
from reactor.bodies.model import ModelBody
from reactor.bodies.python import PythonBody, RenderFunction
from reactor.core.clock import Clock
from reactor.core.errors import Diagnostic, EvidenceError, NotFoundError, ReactorError, suggest
from reactor.core.plan import Node, Plan
from reactor.core.records import Delivery, Unit
from reactor.core.render import RenderBody
from reactor.engine.calls import Call
from reactor.engine.engine import Engine, Limits
from reactor.ledger.keyfile import load_key
from reactor.ledger.lock import Busy, WriterLock
from reactor.ledger.writer import Writer
from reactor.models.client import Models
from reactor.rules.fold import accept
from reactor.rules.gate import Gate

SERVE = "reactor serve"
_LOCK_WAIT = 600.0
_GRACE = 10.0

log = logging.getLogger("reactor")


@dataclass(frozen=True, slots=True)
class Options:
    """`check` sees the plan before anything is written, and may refuse the whole start."""

    command: str
    renders: Mapping[str, RenderFunction] = field(default_factory=dict)
    concurrency: int | None = None
    polls: bool = False
    wait: float = _LOCK_WAIT
    progress: Callable[[str], None] = log.info
    check: Callable[[Plan], object] = lambda plan: None


@dataclass(slots=True)
class Runtime:
    project: Project
    plan: Plan
    plan_entry: str
    diagnostics: list[Diagnostic]
    engine: Engine
    lock: WriterLock
    sources: list[Source]

    def resume(self, call: Call) -> Call:
        self.engine.resume(call, self.plan_entry)
        return call

    async def poll(self, sources: list[Source], *, resume: bool = False) -> Call:
        """Reads every source, and only then delivers, so that nothing renders on a part of the news."""
        gates = self.engine.world.gates
        found = [await read_source(source, self.project, gates[source.node.name]) for source in sources]
        call = self.resume(Call()) if resume else Call()
        for source, items in zip(sources, found, strict=True):
            deliver_news(source, items, self.engine, call)
        return call

    def ingest(self, call: Call, name: str, evidence: object, snapshot: bool, source: str) -> Call:
        node = self._node(name)
        self.engine.deliver(
            call, node.name, delivery_for(self.engine.world.gates[node.name], evidence, snapshot), source
        )
        return call

    def trigger(self, call: Call, name: str, key: str | None, force: bool) -> Call:
        named = Unit.parse(name)
        unit = Unit(self._node(named.node).name, key or named.key)
        if unit.key and not self.engine.world.inputs.wanted(unit):
            known = [other.key for other in self.engine.world.inputs.units(unit.node)[:1000] if other.key]
            raise NotFoundError(f"`{unit.node}` has no instance `{unit.key}`. {suggest(unit.key, known)}")
        self.engine.trigger(call, unit, force)
        return call

    async def stop(self) -> None:
        await self.engine.stop(_GRACE)

    def _node(self, name: str) -> Node:
        return self.engine.world.nodes.get(name) or self.plan.node(name)


def delivery_for(gate: Gate, evidence: object, snapshot: bool) -> Delivery:
    if not gate.node.gateway:
        producers = ", ".join(dict.fromkeys(f"`{need.node}`" for need in gate.node.needs))
        remedy = f"It reads {producers}; send the evidence upstream." if producers else "Make it `kind: gateway`."
        raise EvidenceError(f"`{gate.node.name}` is not a gateway, so it takes no evidence. {remedy}")
    return accept(gate, evidence, snapshot)


@asynccontextmanager
async def running(project: Project, options: Options) -> AsyncIterator[Runtime]:
    """The engine is up inside, and idle until it is told to `resume`."""
    async with AsyncExitStack() as stack:
        planner, models = Planner(project), project.models()
        stack.push_async_callback(models.close)
        await planner.draft()
        plan = with_renders(planner.plan, options.renders)
        if any(node.body.kind == "model" for node in plan.nodes):
            models.require_ready()
        if options.polls:
            configured_sources(project, plan)
        if not (planner.unanswered and models.may_answer):
            options.check(plan)
        lock = await take_lock(project, options)
        stack.callback(lock.release)
        ledger = open_ledger(project)
        stack.callback(ledger.close)
        if planner.unanswered and models.may_answer:
            await planner.finish(models, options.progress)
            plan = with_renders(planner.plan, options.renders)
            options.check(plan)
        try:
            planner.write_lock()
        except ReactorError as error:
            log.warning("%s The plan is kept in the ledger only.", error)
        plan_entry = planner.record(ledger, plan)
        limits = Limits(options.concurrency or project.config.concurrency)
        engine = Engine(plan, ledger, _bodies(plan, planner, models, options.renders), limits, Clock())
        stack.push_async_callback(engine.stop, _GRACE)
        sources = configured_sources(project, plan) if options.polls else []
        yield Runtime(project, plan, plan_entry, planner.diagnostics, engine, lock, sources)


async def take_lock(project: Project, options: Options) -> WriterLock:
    """Waits for another command to finish. Raises `Busy` for a `serve`, which will not."""
    start, told = time.monotonic(), False
    while True:
        try:
            return WriterLock(project.state, options.command)
        except Busy as busy:
            waited = time.monotonic() - start
            serving = busy.holder.command == SERVE and (busy.holder.url or options.command == SERVE)
            if serving or waited >= options.wait:
                raise
            if waited > 2 and not told:
                options.progress(f"Waiting for {busy.holder.command} (process {busy.holder.pid}) to finish")
                told = True
        await asyncio.sleep(0.05)


def open_ledger(project: Project) -> Writer:
    ledger = Writer(project.state, load_key(project.state), Clock())
    if ledger.signed_by not in (None, ledger.public_key):
        log.warning("This ledger was signed by %s. It goes on under your key, %s.", ledger.signed_by, ledger.public_key)
    return ledger


def _bodies(
    plan: Plan, planner: Planner, models: Models, renders: Mapping[str, RenderFunction]
) -> dict[str, RenderBody]:
    functions = {plan.node(name).name: function for name, function in renders.items()}
    bodies: dict[str, RenderBody] = {}
    for node in plan.nodes:
        if node.body.kind == "python":
            bodies[node.name] = PythonBody(functions.get(node.name) or planner.modules.function(node.body.function))
        elif node.body.kind == "model":
            bodies[node.name] = ModelBody(node, models)
    return bodies
