"""What it takes to write to a state directory: its lock, its ledger, and a program for the engine."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from reactor.app.bodies import Bodies, PythonTools
from reactor.audit.derivations import DERIVATIONS
from reactor.bodies.python import RenderFunction
from reactor.core.clock import Clock
from reactor.core.plan import Cadence, Node, Plan
from reactor.core.render import RenderBody
from reactor.engine.commit import Commit
from reactor.engine.program import Program
from reactor.ledger.keyfile import load_key
from reactor.ledger.lock import Busy, WriterLock
from reactor.ledger.writer import Writer
from reactor.memory.renders import Recalling, record
from reactor.models.client import Models
from reactor.planner.planner import Planner
from reactor.project.budgets import budget_of
from reactor.project.project import Project
from reactor.reflex.discovery import declared_reflexes
from reactor.reflex.recording import record_firings
from reactor.targets.notices import Notices
from reactor.targets.rules import rules_of

if TYPE_CHECKING:
    from reactor.executors.dispatch import Dispatcher

# Joining the engine to the reasoning memory.


def remembering(program: Program, ledger: Writer, clock: Clock) -> Program:
    """`program` with each commit recording its reasoning, and recall for the nodes that ask for it."""

    def observe(commit: Commit) -> None:
        record(ledger, commit.world.nodes[commit.receipt.node], commit.receipt, commit.hash, commit.rendered)

    recalling = {
        node.name: Recalling(program.bodies[node.name], node, node.memory, ledger.read, clock)
        for node in program.plan.nodes
        if node.memory and node.name in program.bodies
    }
    return replace(program, bodies={**program.bodies, **recalling}, observers=(observe, *program.observers))


# What it takes to write to a state directory: its lock, its ledger, and a program for the engine.

SERVE = "reactor serve"
_AT_WORKERS = 256

log = logging.getLogger("reactor")


@dataclass(frozen=True, slots=True)
class Options:
    """A command that `stays` can wait out a debounce. `check` sees the plan before anything is written."""

    command: str
    renders: Mapping[str, RenderFunction] = field(default_factory=dict)
    concurrency: int | None = None
    clock: Clock = field(default_factory=Clock)
    stays: bool = False
    polls: bool = False
    wait: float = 600.0
    progress: Callable[[str], None] = log.info
    check: Callable[[Plan], object] = lambda plan: None
    tools: PythonTools = field(default_factory=PythonTools)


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


def open_ledger(project: Project, clock: Clock) -> Writer:
    ledger = Writer(project.state, load_key(project.state), clock)
    if ledger.signed_by not in (None, ledger.public_key):
        log.warning("This ledger was signed by %s. It goes on under your key, %s.", ledger.signed_by, ledger.public_key)
    return ledger


def program_for(
    project: Project,
    plan: Plan,
    planner: Planner,
    models: Models,
    ledger: Writer,
    workers: "Dispatcher | None",
    options: Options,
) -> Program:
    functions = {plan.node(name).name: function for name, function in options.renders.items()}
    here = Bodies(project, models, planner.modules, functions, tools=options.tools, concurrency=options.concurrency)
    # No worker has the functions and tools that a Python program passed.
    portable = {node.fingerprint for node in planner.plan.nodes}

    def body_for(node: Node) -> RenderBody:
        elsewhere = partial(workers.body, node) if workers and node.fingerprint in portable else None
        return replace(here, elsewhere=elsewhere).paying_once(node)

    bodies = {node.name: body_for(node) for node in plan.nodes if not node.derived}
    concurrency = (options.concurrency or project.config.concurrency or _AT_WORKERS) if workers else here.at_once
    record = partial(planner.record, ledger, plan)
    budget, cadences = budget_of(project, plan), cadences_of(project, plan)
    answerers = {node.name: here.answerer(node, budget) for node in plan.nodes if node.spends}
    notices = Notices(rules_of(project, plan, writing=True), plan, ledger, project.name)
    observers = notices, record_firings(declared_reflexes(planner.features), ledger)
    program = Program(
        plan, record, bodies, DERIVATIONS, concurrency, budget, cadences, options.stays, observers, answerers
    )
    return remembering(program, ledger, options.clock)


def cadences_of(project: Project, plan: Plan) -> dict[str, tuple[Cadence, ...]]:
    """A gateway's Schedule times its polls. With nothing to poll, it is its subscribers that look again."""
    polled = {gateway.node for gateway in project.config.gateways if gateway.connector}
    lent = {n.name: n.cadences for n in plan.nodes if n.gateway and not polled & {n.name, n.id}}
    return {n.name: (*n.cadences, *(c for need in n.needs for c in lent.get(need.node, ()))) for n in plan.nodes}


# Stopping a command that stays.


def cancel_on_signals() -> None:
    """Ctrl-C and SIGTERM will cancel the current task."""
    this = asyncio.current_task()
    assert this is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(RuntimeError):  # Windows, where Ctrl-C cancels the main task anyway
            asyncio.get_running_loop().add_signal_handler(number, this.cancel)
