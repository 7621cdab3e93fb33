"""What an edit would cost."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from reactor.audit.derivations import DERIVATIONS
from reactor.core.clock import Clock, stamp
from reactor.core.jsonvalue import text
from reactor.core.plan import Node, Plan
from reactor.core.records import Unit
from reactor.core.render import Context
from reactor.dataflow.world import World
from reactor.engine.alarms import Alarms
from reactor.engine.lapses import Lapses
from reactor.engine.restore import restore
from reactor.engine.reuse import trial_address
from reactor.ledger.reader import Reader
from reactor.queries.forecast import Forecast, Outputs

_SHORT_ANSWER = 100  # tokens


class Bill(NamedTuple):
    """The most model calls that each node would make, and about how many tokens those take in all."""

    calls: dict[str, int]
    tokens: int


def bill_for(ledger: Reader, running: Plan, plan: Plan, models: Mapping[str, str], clock: Clock, over: int) -> Bill:
    """`models` names each node's. What is due in any case is left out, unless the whole is not `over` so many calls."""
    renamed = plan.renames(running)
    world, outputs, units = _paying(ledger, plan, renamed, clock)
    each = {node.name: _calls_per_render(ledger, node) for node in plan.nodes if node.spends}
    if sum(each[unit.node] for unit in units) > over:
        units -= {Unit(renamed.get(u.node, u.node), u.key) for u in _paying(ledger, running, {}, clock)[2]}
    calls, tokens = Counter[str](), 0
    for unit in units:
        node = world.nodes[unit.node]
        seen = world.work(unit, anyway=True).context if world.inputs.wanted(unit) else Context({})
        if not ((tried := ledger.filed("trial", trial_address(node, seen, models[node.name]))) and tried.data):
            calls[node.name] += each[node.name]
            tokens += outputs.tokens(node.name) or guessed_tokens(node, seen)
    return Bill(dict(calls.most_common()), tokens)


def tokens_per_render(ledger: Reader, node: str) -> int | None:
    """The mean of its calls so far, if it has made any."""
    paid = [total.cost for total in ledger.totals() if total.node == node and total.cost.calls]
    return round(sum(cost.charge for cost in paid) / sum(cost.calls for cost in paid)) if paid else None


def guessed_tokens(node: Node, context: Context) -> int:
    """For a node that has yet to be paid for: a token for each four bytes that it is sent, and a short answer."""
    return len(text([node.words, node.schema, context.inputs]).encode()) // 4 + _SHORT_ANSWER


def _paying(ledger: Reader, plan: Plan, renamed: dict[str, str], clock: Clock) -> tuple[World, Outputs, set[Unit]]:
    """The units that may call a model once `plan` runs."""
    world = restore(ledger, plan, DERIVATIONS, renamed)
    lapses = Lapses(world, {}, Alarms(clock, lambda: None), lambda unit, cause: None)
    outputs = Outputs(ledger, lapses, clock, {new: old for old, new in renamed.items()})
    forecast = Forecast(world, outputs, {}, ledger.end(), stamp(clock.now()))
    forecast.resume({}, {})
    effects = forecast.run()
    return world, outputs, {e.unit for e in effects if e.outcome == "renders" and world.nodes[e.unit.node].spends}


def _calls_per_render(ledger: Reader, node: Node) -> int:
    """A script or a session makes several."""
    totals = [total for total in ledger.totals() if total.node == node.name and total.status == "rendered"]
    renders = sum(total.receipts for total in totals)
    return max(1, round(sum(total.cost.calls for total in totals if total.receipts) / renders)) if renders else 1
