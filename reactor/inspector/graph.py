"""The graph: the plan's shape and contracts, and where each node stood as of an entry."""

from collections import Counter, defaultdict

from reactor.app.reports.overview import decisions, outline, state_of
from reactor.core.jsonvalue import Object
from reactor.core.plan import ATOMIC, Node
from reactor.inspector.entries import row
from reactor.inspector.layout import lay_out
from reactor.ledger.history import AsOf
from reactor.rules.partial import Gaps

WAVE_SAMPLE = 100  # the last receipts of a node from which its moved facets are gathered


def shape(then: AsOf) -> Object:
    nodes, names = then.plan.nodes, [node.name for node in then.plan.nodes]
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


def states(then: AsOf) -> Object:
    gaps = Gaps(then.plan, then.behind())
    return {
        "at": then.at,
        "plan": then.compiled_at,
        "entry": row(then, then.ledger.entry(then.at)[0]) if then.at else None,
        "nodes": [_state(then, node, gaps.missing(node.name)) for node in then.plan.nodes],
    }


def contract(then: AsOf, node: Node) -> Object:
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


def _state(then: AsOf, node: Node, missing: Object) -> Object:
    """`moved` has the facets that the last wave moved, and `woken` how many units it reached."""
    groups = then.tally(node.name)
    found = state_of(node, Counter({status: count for status, count, *_ in groups}), missing)
    woken = sum(group[3] for group in groups)
    recent = then.units(node.name, after=then.wave - 1, newest_first=True, limit=WAVE_SAMPLE)
    moved = {facet for _, seq, _ in (recent if woken else ()) for facet in then.ledger.entry(seq)[0].moved}
    last = row(then, then.ledger.entry(max(group[2] for group in groups))[0]) if groups else None
    return found | {"last": last, "woken": woken, "moved": sorted(moved, key=lambda facet: (facet == ATOMIC, facet))}
