"""What an edit would cost."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from reactor.audit.derivations import DERIVATIONS
from reactor.core.clock import Clock, stamp
from reactor.core.plan import Plan
from reactor.core.records import Unit
from reactor.core.render import Context
from reactor.dataflow.world import World
from reactor.engine.alarms import Alarms
from reactor.engine.lapses import Lapses
from reactor.engine.restore import restore
from reactor.engine.reuse import trial_address
from reactor.ledger.reader import Reader
from reactor.queries.estimates import Estimates
from reactor.queries.forecast import Forecast, Outputs


class Bill(NamedTuple):
    """The most model calls that each node would make, and about how many tokens those take in all."""

    calls: dict[str, int]
    tokens: int


def bill_for(ledger: Reader, running: Plan, plan: Plan, models: Mapping[str, str], clock: Clock, over: int) -> Bill:
    """`models` names each node's. What is due in any case is left out, unless the whole is not `over` so many calls."""
    renamed = plan.renames(running)
    world, units = _paying(ledger, plan, renamed, clock)
    estimates = Estimates(ledger, running)

    def bill(units: set[Unit]) -> Bill:
        calls, tokens = Counter[str](), 0
        for unit in units:
            node = world.nodes[unit.node]
            seen = world.work(unit, anyway=True).context if world.inputs.wanted(unit) else Context({})
            if not ((tried := ledger.filed("trial", trial_address(node, seen, models[node.name]))) and tried.data):
                made, spent = estimates.of(node, seen)
                calls[node.name], tokens = calls[node.name] + made, tokens + spent
        return Bill(dict(calls.most_common()), tokens)

    if sum((whole := bill(units)).calls.values()) <= over:
        return whole
    due = {Unit(renamed.get(u.node, u.node), u.key) for u in _paying(ledger, running, {}, clock)[1]}
    return bill(units - due) if units & due else whole


def _paying(ledger: Reader, plan: Plan, renamed: dict[str, str], clock: Clock) -> tuple[World, set[Unit]]:
    """The units that may call a model once `plan` runs."""
    world = restore(ledger, plan, DERIVATIONS, renamed)
    lapses = Lapses(world, {}, Alarms(clock, lambda: None), lambda unit, cause: None)
    outputs = Outputs(ledger, lapses, clock, {new: old for old, new in renamed.items()})
    forecast = Forecast(world, outputs, {}, ledger.end(), stamp(clock.now()))
    forecast.resume({}, {})
    effects = forecast.run()
    return world, {e.unit for e in effects if e.outcome == "renders" and world.nodes[e.unit.node].spends}
