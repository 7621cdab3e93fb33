"""Start-up: how a project is to be run, and the program that its engine is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from reactor.app.bodies import Bodies, PythonTools
from reactor.audit.derivations import DERIVATIONS
from reactor.bodies.python import RenderFunction
from reactor.core.clock import Clock
from reactor.core.plan import Node, Plan
from reactor.core.render import RenderBody
from reactor.engine.program import Program
from reactor.learning.setup import learning
from reactor.ledger.memory import Store
from reactor.ledger.writer import Writer
from reactor.memory.queries import related_decisions
from reactor.memory.renders import remembering
from reactor.models.client import Models
from reactor.planner.planner import Planner
from reactor.project.budgets import budget_of
from reactor.project.project import Project
from reactor.project.writing import PATIENCE, log
from reactor.reflex.discovery import declared_reflexes
from reactor.reflex.recording import record_firings
from reactor.sources.source import cadences_of
from reactor.targets.notices import Notices
from reactor.targets.rules import rules_of

if TYPE_CHECKING:
    from reactor.executors.dispatch import Dispatcher


_AT_WORKERS = 256


@dataclass(frozen=True, slots=True)
class Options:
    """A command that `stays` can wait out a debounce. `check` sees the plan before anything is written.

    Of `dear_edits`, a service and a command that only records a person's word `ask`. Others `heed` a question that
    has been asked, or else `take` the edit up.
    """

    command: str
    renders: Mapping[str, RenderFunction] = field(default_factory=dict)
    concurrency: int | None = None
    clock: Clock = field(default_factory=Clock)
    stays: bool = False
    polls: bool = False
    wait: float = PATIENCE
    progress: Callable[[str], None] = log.info
    check: Callable[[Plan], object] = lambda plan: None
    tools: PythonTools = field(default_factory=PythonTools)
    dear_edits: Literal["ask", "heed", "take"] = "heed"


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
    decisions = partial(related_decisions, Store(ledger.read))
    observers = notices, record_firings(declared_reflexes(planner.features), ledger, decisions)
    program = Program(
        plan, record, bodies, DERIVATIONS, concurrency, budget, cadences, options.stays, observers, answerers
    )
    names = {node.name: models.endpoint.model_for(node.body.model) for node in plan.nodes if node.spends}
    program = learning(replace(program, model_names=names), ledger, models.endpoint.identity, project.offline)
    return remembering(program, ledger, options.clock)
