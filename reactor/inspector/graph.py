"""The graph: the plan's shape and contracts, and where each node stood at a moment."""

from collections import Counter, defaultdict

from reactor.app.reports.overview import decisions, outline, state_of
from reactor.core.jsonvalue import Object
from reactor.core.plan import ATOMIC, Node
from reactor.core.records import Unit
from reactor.inspector.entries import row
from reactor.inspector.layout import lay_out
from reactor.inspector.moment import Moment
from reactor.rules.partial import Gaps

WAVE_SAMPLE = 100  # the last receipts of a node from which its moved facets are gathered


def shape(moment: Moment) -> Object:
    nodes, names = moment.plan.nodes, [node.name for node in moment.plan.nodes]
    known, facets = set(names), defaultdict[tuple[str, str], list[str]](list)
    for node in nodes:
        for need in node.needs:
            if need.node in known:
                facets[need.node, node.name].append(need.facet)
    boxes, routes = lay_out(names, list(facets))
    return {
        "nodes": [outline(node) | {"place": boxes[node.name]} for node in nodes],
        "edges": [{"from": a, "to": b, "facets": facets[a, b], "route": route} for (a, b), route in routes.items()],
    }


def states(moment: Moment) -> Object:
    gaps = gaps_at(moment)
    return {
        "at": moment.at,
        "plan": moment.compiled_at,
        "entry": row(moment, moment.entry(moment.at)) if moment.at else None,
        "nodes": [_state(moment, node, gaps.missing(node.name)) for node in moment.plan.nodes],
    }


def gaps_at(moment: Moment) -> Gaps:
    if moment.at == moment.head:
        return Gaps(moment.plan, moment.ledger.behind())
    behind = "WHERE status IN ('failed', 'suspended')"
    units = ((n.name, *unit) for n in moment.plan.nodes for unit in moment.units(n.name, "key, status", behind))
    return Gaps(moment.plan, ((Unit(name, key), status) for name, key, status in units))


def contract(moment: Moment, node: Node) -> Object:
    body = node.body
    return outline(node) | {
        "words": list(node.words.items()),
        "needs": [{"node": need.node, "words": str(need)} for need in node.needs],
        "decisions": decisions(node),
        "checks": [{"words": check.words, "cel": check.cel} for check in node.checks],
        "schema": node.schema,
        "program": body.program or None,
        "pure": node.pure,
        "complete": node.complete,
        "unwired": list(node.unwired),
        "runs": body.function or body.model,
    }


def _state(moment: Moment, node: Node, missing: Object) -> Object:
    """`moved` has the facets that the last wave moved, and `woken` how many units it reached."""
    groups = list(moment.units(node.name, "status, count(*), max(seq), sum(seq >= ?)", "GROUP BY 1", moment.wave))
    found = state_of(node, Counter({status: count for status, count, *_ in groups}), missing)
    woken = sum(group[3] for group in groups)
    recent = moment.units(node.name, "seq", "WHERE seq >= ? ORDER BY seq DESC LIMIT ?", moment.wave, WAVE_SAMPLE)
    moved = {facet for (seq,) in (recent if woken else ()) for facet in moment.entry(seq).moved}
    last = row(moment, moment.entry(max(group[2] for group in groups))) if groups else None
    return found | {"last": last, "woken": woken, "moved": sorted(moved, key=lambda facet: (facet == ATOMIC, facet))}
