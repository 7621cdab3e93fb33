"""`reactor compile`: the plan, its lock and its receipt, and a report of what changed."""

from collections.abc import Callable
from contextlib import AsyncExitStack

from msgspec.structs import replace

from reactor.compiler.graph import difference
from reactor.core.clock import Clock
from reactor.core.errors import ContractError, Diagnostic
from reactor.core.jsonvalue import Json, Object
from reactor.core.records import FREE
from reactor.core.version import VERSION
from reactor.ledger.lock import Busy
from reactor.planner.planner import Planner
from reactor.project.budgets import budget_of
from reactor.project.project import Project
from reactor.project.writing import writing
from reactor.queries import status
from reactor.queries.receipts import tokens
from reactor.reflex.discovery import declared_reflexes
from reactor.targets.rules import rules_of


async def compile_project(
    project: Project,
    samples: list[tuple[str | None, list[Json]]],
    *,
    force: bool,
    check: bool,
    pin: bool = False,
    progress: Callable[[str], None],
) -> Object:
    planner, models, serving = Planner(project, force=force and not check), project.models(), None
    for node, items in samples:
        planner.sample(node, items)
    if not check:
        planner.sample_arrivals()
    await planner.draft()
    edits, left_open = [], []
    if not check:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(models.close)
            if planner.unanswered:
                models.require_ready()
            ledger = None
            try:
                taken = writing(project, "reactor compile", Clock(), progress=progress)
                ledger, _ = await stack.enter_async_context(taken)
            except Busy as busy:
                # The ledger's plan must be the one that is running. `serve` takes this one up from the lock.
                serving = busy.holder.url
            await planner.finish(models, progress)
            rules_of(project, planner.plan)
            left_open = [made for node in planner.plan.nodes for made in status.decisions(node) if made["open"]]
            edits = await planner.pin() if pin else []
            planner.write_lock()
            if ledger:
                planner.record(ledger, planner.plan)
    plan, earlier = planner.plan, planner.locked if check else planner.recorded or planner.locked
    if reflexes := declared_reflexes(planner.features):
        from reactor.commands.reflexes import unknown_entities  # a project with no reflex need not load it

        planner.diagnostics += unknown_entities(project, plan, reflexes.values())
    planner.diagnostics += _cannot_run(project, planner)
    cost = sum(planner.costs.values(), FREE)
    fresh = planner.fresh and not (cost.calls or edits) and (check or not force)
    decisions = [decision for node in plan.nodes for decision in status.decisions(node)]
    return {
        "status": "cache-hit" if fresh else "stale" if check else "compiled",
        "plan": plan.hash,
        "contract_set_fingerprint": plan.hash,
        "sdk_version": VERSION,
        "model": models.endpoint.compile_model,
        "nodes": len(plan.nodes),
        "edges": sum(len(node.needs) for node in plan.nodes),
        "entry_points": [node.name for node in plan.nodes if node.gateway],
        "acyclic": True,
        "diagnostics": planner.diagnostics,
        "cost": tokens(cost) | {"calls": cost.calls},
        "step_costs": [{"step": step, "calls": spent.calls} | tokens(spent) for step, spent in planner.costs.items()],
        "state_dir": str(project.state),
        "changes": difference(earlier, plan) if earlier and not plan.runs_as(earlier) else None,
        "waiting": [node.name for node in plan.nodes if node.unwired],
        "open": [decision for decision in decisions if decision["open"]],
        "decisions": decisions,
        "serving": serving,
    } | ({"pinned": [{"file": e.file, "diff": e.diff} for e in edits], "pinned_open": left_open} if pin else {})


def _cannot_run(project: Project, planner: Planner) -> list[Diagnostic]:
    """What a run would refuse in `reactor.yml`. The plan does not rest on it, so here it is a warning."""
    try:
        budget_of(project, planner.plan)
        if project.config.gateways:
            from reactor.sources.source import configured_sources

            configured_sources(project, planner.plan, planner.modules)
    except ContractError as error:
        return [replace(found, severity="warning") for found in error.diagnostics if found.severity == "error"]
    return []
