"""`what-if`, in the shape that `--json`, HTTP, Python and MCP give: FlowScript's, with the renders and their cost."""

import asyncio
from dataclasses import replace
from itertools import chain, islice

from reactor.audit.derivations import DERIVATIONS
from reactor.compiler.graph import difference
from reactor.core.clock import Clock, stamp
from reactor.core.errors import NotFoundError, UsageError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node, Plan
from reactor.core.records import Unit
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.world import World
from reactor.engine.alarms import Alarms
from reactor.engine.lapses import Lapses
from reactor.engine.restore import restore
from reactor.ledger.lock import holder_of
from reactor.ledger.memory import Store
from reactor.ledger.reader import Reader
from reactor.memory.queries import tensions_about
from reactor.planner.trials import Trial, edited_plan
from reactor.project.project import Project
from reactor.queries.forecast import ANY, Effect, Forecast, Outputs
from reactor.queries.truths import locate, plan_or_empty, recorded_plan
from reactor.queries.why.walk import field_path, split_field
from reactor.reflex.body import Reflexes
from reactor.sources.guide import Guide
from reactor.sources.offers import delivery_for
from reactor.sources.poll import Poll
from reactor.sources.source import Source, cadences_of, configured_sources
from reactor.sources.update import Update


async def what_if(project: Project, trial: Trial, clock: Clock, running: bool) -> Object:
    """Evidence meets the plan that would take it: that of whoever is running, or else the contracts as they are now."""
    if trial.node is None and (trial.evidence or trial.key or trial.facet):
        raise UsageError("Name the node that the evidence, the key or the field is for.")
    if trial.snapshot and trial.evidence is None:
        raise UsageError("A snapshot needs evidence. Give some, or `[]` for none.")
    if trial.depth is not None and trial.depth < 0:
        raise UsageError(f"The depth must be 0 or more, not {trial.depth}.")
    plan, unsure = None, dict[str, bool]()
    if trial.contracts or trial.node is None or not (trial.supposes or running or holder_of(project.state)):
        plan, unsure = await edited_plan(project, trial.contracts)
    # A run would poll. What lies on this machine can be looked at, and no other source is called.
    sources = configured_sources(project, plan, None) if plan and trial.node is None else []
    with project.reading() as ledger:
        polls = {source: await source.poll(ledger, clock.now()) for source in sources if source.connector.is_local}

    def answer() -> Object:
        with project.reading() as ledger:
            found = _answer(project, ledger, trial, plan, unsure, polls, clock)
        return found | {"not_polled": [s.name for s in sources if s not in polls or polls[s].fault]}

    # A large change takes a while to follow, and a service must go on meanwhile.
    return await asyncio.to_thread(answer)


def _answer(
    project: Project,
    ledger: Reader,
    trial: Trial,
    plan: Plan | None,
    unsure: dict[str, bool],
    polls: dict[Source, Poll],
    clock: Clock,
) -> Object:
    recorded = plan_or_empty(ledger)
    plan = plan or recorded_plan(ledger)
    was = {new: old for old, new in plan.renames(recorded).items()}
    world, alarms = restore(ledger, plan, DERIVATIONS, plan.renames(recorded)), Alarms(clock, lambda: None)
    lapsed: dict[Unit, str] = {}
    lapses = Lapses(world, cadences_of(project, plan), alarms, lapsed.__setitem__)
    outputs, changes = Outputs(ledger, lapses, clock, was), difference(recorded, plan) if plan != recorded else None
    forecast = Forecast(world, outputs, unsure, _last_entry(ledger), stamp(clock.now()))
    if not trial.supposes:
        lapses.resume()
        for lapse in alarms.due():
            lapse()
        edits = dict.fromkeys(changes["rerender"] if changes else (), "its contract is edited")
        edits |= {name: "compile may decide otherwise" for name, edited in unsure.items() if not edited}
        forecast.resume(lapsed, edits | dict.fromkeys(changes["added"] if changes else (), "its contract is new"))
    for polled, poll in polls.items():
        if (news := Update(polled, poll, list(polls), world, ledger).news) and news.delivery:
            forecast.deliver(polled.node.name, news.delivery)
    source = {"id": plan.hash, "content": "the contracts are taken up as edited" if changes else "it runs now"}
    if trial.node is not None:
        name, facet = split_field(world.nodes, trial.node, trial.facet)
        node, key = locate(plan, name, trial.key)
        if trial.evidence or trial.supposes:
            source = _put(world, forecast, replace(trial, facet=facet), node, key)
    effects = [effect for effect in forecast.run() if trial.depth is None or effect.cause.depth <= trial.depth]
    return _shaped(ledger, world, outputs, effects) | {"source": source, "changes": changes, "open": list(unsure)}


def _last_entry(ledger: Reader) -> int:
    return checkpoint.seq if (checkpoint := ledger.checkpoint()) else 0


def _put(world: World, forecast: Forecast, trial: Trial, node: Node, key: str | None) -> Object:
    """Puts the trial to its node, and says what it is."""
    if trial.evidence:
        delivery = delivery_for(world.gates[node.name], trial.evidence(Guide(node, world.plan)), trial.snapshot)
        Gateways.of(world).require_fit(node.name, delivery)
        forecast.deliver(node.name, delivery)
        count = f"{len(delivery.items):,} item{'s' * (len(delivery.items) != 1)}"
        return {"id": node.name, "content": f"{node.name} is given {'a snapshot of ' * trial.snapshot}{count}"}
    facet = field_path(trial.facet)[0] if trial.facet else None
    truth = world.head(Unit(node.name, key or "" if node.keyed else "")).truth
    facets = {*node.facets, *(truth.fields | truth.collections if truth else ())}
    if facet and facets and facet not in facets:
        raise NotFoundError(f"`{node.name}` has no facet `{facet}`. {suggest(facet, facets)}")
    held = list(truth.collections.values()) if truth and not node.keyed else []
    if key is not None and not (world.inputs.wanted(Unit(node.name, key)) or any(key in items for items in held)):
        known = chain((unit.key for unit in world.inputs.units(node.name) if unit.key), *held)
        raise NotFoundError(f"`{node.name}` has no `{key}`. {suggest(key, islice(known, 1000))}")
    forecast.suppose(node, key, facet)
    unit = str(Unit(node.name, key or ""))
    return {"id": unit, "content": f"{unit}{f'.{facet}' if facet else ''} changes"}


def _shaped(ledger: Reader, world: World, outputs: Outputs, effects: list[Effect]) -> Object:
    items: list[Object] = []
    for unit, outcome, certain, (depth, reason) in effects:
        name = str(unit._replace(key="*") if unit.key == ANY else unit)
        pays = outcome == "renders" and world.nodes[unit.node].spends
        items.append(
            {"id": name, "content": f"{name} {outcome if certain else 'may render'}: {reason}", "node": unit.node}
            | {"relationship": "causes", "depth": depth, "outcome": outcome, "certain": certain, "reason": reason}
            | {"tokens": outputs.tokens(unit.node) if pays else 0}
        )
    renders = [item for item in items if item["outcome"] in ("renders", "reuses")]
    certain_tokens, all_tokens = (sum(i["tokens"] or 0 for i in renders if i["certain"] or all_) for all_ in (0, 1))
    zone = tensions_about(Store(ledger), [item["id"].removesuffix("[*]") for item in items])
    below = [item for item in items if item["depth"]]
    return {
        "impact_tree": {
            "direct_consequences": [
                item | {"has_tension": bool(zone and tensions_about(Store(ledger), [item["id"]]))}
                for item in below
                if item["depth"] == 1
            ],
            "indirect_consequences": [item for item in below if item["depth"] > 1],
        },
        "tensions_in_impact_zone": zone,
        "metadata": {
            "total_descendants": len(below),
            "max_depth": max((item["depth"] for item in below), default=0),
            "tension_count": len(zone),
            "has_temporal_consequences": False,
        },
        "at_source": [item for item in items if not item["depth"]],
        "certain": [item["id"] for item in renders if item["certain"]],
        "possible": [item["id"] for item in renders if not item["certain"]],
        "retired": [item["id"] for item in items if item["outcome"] == "retires"],
        "failed": [item["id"] for item in items if item["outcome"] == "fails"],
        "firings": [
            {name: body[name] for name in ("reflex", "bindings")}
            for body, suppressed in Reflexes.of(world).firings
            if not suppressed
        ],
        "tokens": {
            "certain": certain_tokens,
            "at_most": all_tokens,
            "no_history": list(dict.fromkeys(item["node"] for item in renders if item["tokens"] is None)),
        },
    }
