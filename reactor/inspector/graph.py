"""The graph: the plan's shape and contracts, where each node stood as of an entry, and the layout."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, TypeAlias

from reactor.core.jsonvalue import Object
from reactor.core.plan import ATOMIC, Need, Node
from reactor.dataflow.corrections import is_correctable
from reactor.dataflow.operators import described
from reactor.dataflow.partial import Gaps
from reactor.inspector.entries import row
from reactor.inspector.fields import declared_fields
from reactor.ledger.history import AsOf
from reactor.ledger.rejections import rejection_of
from reactor.queries.status import decisions, outline, state_of
from reactor.queries.truths import gaps_in

WAVE_SAMPLE = 100  # the last receipts of a node from which its moved facets are gathered
Place: TypeAlias = tuple[int, float]  # a layer, and how far across the flow, in boxes. The page turns it to fit.
Edge: TypeAlias = tuple[str, str]
_Stop: TypeAlias = str | tuple[str, int]  # a box, or the lane in which a box's edges pass a layer

_SWEEPS = 4
_LANE = 0.25


def shape(then: AsOf) -> Object:
    nodes, names = then.plan.nodes, [node.name for node in then.plan.nodes]
    known, reads = set(names), defaultdict[Edge, list[Need]](list)
    for node in nodes:
        for need in node.needs:
            if need.node in known:
                reads[need.node, node.name].append(need)
    boxes, routes = lay_out(names, list(reads))
    return {
        "nodes": [_outline(node) | {"place": boxes[node.name]} for node in nodes],
        "edges": [
            {"from": a, "to": b, "facets": [need.facet for need in reads[a, b]], "route": route}
            | {"roles": [role for need in reads[a, b] for role in roles(need)]}
            | {"words": [described(need) for need in reads[a, b]]}
            for (a, b), route in routes.items()
        ],
    }


def roles(need: Need) -> list[str]:
    """What its operators make of a need, in the manual's words. One that only selects has none."""
    matched = "join" if need.each else "lookup"
    has = {matched: need.this, "fan-out": need.fan_out, "sections": need.sections, "groups": need.by}
    return [role for role, argument in (has | {"in parts": need.parts}).items() if argument]


def _outline(node: Node) -> Object:
    return outline(node) | {"collections": sorted(node.collections), "correctable": is_correctable(node)}


def states(then: AsOf) -> Object:
    gaps, asking = gaps_at(then), asking_at(then)
    return {
        "at": then.at,
        "plan": then.compiled_at,
        "nodes": [_state(then, node, gaps.missing(node.name), node.name in asking) for node in then.plan.nodes],
    }


def gaps_at(then: AsOf) -> Gaps:
    """As `status` has them now. Of the past, only what receipts show."""
    return gaps_in(then.ledger, then.plan) if then.is_now else Gaps(then.plan, then.behind())


def rejected(then: AsOf, node: str) -> set[str]:
    """The keys of the units whose last receipt is a person's no."""
    if then.is_now:
        keys = {v.key for v, _ in then.ledger.heads("verdict") if v.node == node and not v.approved}
    else:
        keys = {v.key for v in then.last(node, None, -1, "verdict") if not v.approved}
    return {key for key in keys if (last := then.receipt(node, key)) and rejection_of(last, then.ledger)}


def asking_at(then: AsOf) -> set[str]:
    """The gateways that held a removal back until a person agreed."""
    found = set()
    for head, _ in then.ledger.heads("question"):
        for question in then.last(head.node, head.key, 1, "question"):
            verdict = then.ledger.filed("verdict", question.approval)
            found |= {head.node} if question.approval and not (verdict and verdict.entry.seq <= then.at) else set()
    return found


def contract(node: Node) -> Object:
    body = node.body
    return _outline(node) | {
        "words": list(node.words.items()),
        "needs": [{"node": need.node, "words": described(need)} for need in node.needs],
        "decisions": decisions(node),
        "checks": [{"words": check.words, "cel": check.cel} for check in node.checks],
        "schema": node.schema,
        "fields": list(declared_fields(node)),
        "program": body.program or None,
        "pure": node.pure,
        "complete": node.complete,
        "unwired": list(node.unwired),
        "runs": body.function or body.model,
    }


def shown_state(node: Node, ended: Counter[str], missing: Object, rejections: int, asking: bool) -> Object:
    """As `status` has it, but that a rejection is a decision and no failure."""
    found = state_of(node, ended + Counter(suspended=int(asking)), missing)
    if rejections and rejections == ended["failed"]:
        found["state"] = "suspended" if ended["suspended"] else "rejected"
    return found | ({"failed": ended["failed"] - rejections, "rejected": rejections} if node.keyed else {})


def _state(then: AsOf, node: Node, missing: Object, asking: bool) -> Object:
    """`moved` has the facets that the last wave moved, and `woken` how many units it reached."""
    groups = then.tally(node.name)
    ended = Counter({status: count for status, count, *_ in groups})
    found = shown_state(node, ended, missing, len(rejected(then, node.name)) if ended["failed"] else 0, asking)
    woken = sum(group[3] for group in groups)
    recent = then.units(node.name, after=then.wave - 1, newest_first=True, limit=WAVE_SAMPLE)
    moved = {facet for _, seq, _ in (recent if woken else ()) for facet in then.ledger.entry(seq)[0].moved}
    last = row(then, then.ledger.entry(max(group[2] for group in groups))[0]) if groups else None
    return found | {"last": last, "woken": woken, "moved": sorted(moved, key=lambda facet: (facet == ATOMIC, facet))}


class Layout(NamedTuple):
    boxes: dict[str, Place]
    routes: dict[Edge, list[Place]]


def lay_out(names: Sequence[str], edges: Sequence[Edge]) -> Layout:
    """`names` is in dependency order. An edge against that order is drawn, and has no say in the layout."""
    rank = {name: number for number, name in enumerate(names)}
    forward = sorted((edge for edge in edges if rank[edge[0]] < rank[edge[1]]), key=lambda edge: rank[edge[1]])
    depth = _depths(names, forward)
    paths: dict[Edge, list[_Stop]] = {
        (a, b): [a, *((a, layer) for layer in range(depth[a] + 1, depth[b])), b] for a, b in edges
    }
    layer_of: dict[_Stop, int] = {name: depth[name] for name in names}
    before: dict[_Stop, list[_Stop]] = defaultdict(list)
    after: dict[_Stop, list[_Stop]] = defaultdict(list)
    for above, below in dict.fromkeys(step for edge in forward for step in pairwise(paths[edge])):
        layer_of[below] = layer_of[above] + 1
        before[below].append(above)
        after[above].append(below)
    layers: list[list[_Stop]] = [[] for _ in range(max(depth.values(), default=-1) + 1)]
    for stop, layer in layer_of.items():
        layers[layer].append(stop)
    across: dict[_Stop, float] = {stop: number for layer in layers for number, stop in enumerate(layer)}
    for sweep, neighbours in [(layers, before), (layers[::-1], after)] * _SWEEPS + [(layers, before)]:
        for stops in sweep:
            _settle(stops, across, {s: fmean(across[n] for n in neighbours.get(s) or [s]) for s in stops})
    edge_of_page = min(across.values(), default=0)
    places = {stop: (layer, round(across[stop] - edge_of_page, 3)) for stop, layer in layer_of.items()}
    routes = {edge: [places[stop] for stop in path if stop in places] for edge, path in paths.items()}
    return Layout({name: places[name] for name in names}, routes)


def _depths(names: Sequence[str], forward: list[Edge]) -> dict[str, int]:
    """A box stands just after its last producer. One with no producer stands just before its first subscriber."""
    depth = dict.fromkeys(names, 0)
    for producer, subscriber in forward:
        depth[subscriber] = max(depth[subscriber], depth[producer] + 1)
    latest: dict[str, int] = {}
    for producer, subscriber in forward:
        if not depth[producer]:
            latest[producer] = min(latest.get(producer, len(names)), depth[subscriber] - 1)
    return depth | latest


def _settle(stops: list[_Stop], across: dict[_Stop, float], wanted: dict[_Stop, float]) -> None:
    """Puts each as near to where it is wanted as it can be without overlap, by pooling the neighbours that collide."""
    stops.sort(key=lambda stop: wanted[stop])
    offsets, filled = [], 0.0
    pools: list[tuple[float, int]] = []
    for stop in stops:
        width = 1 if isinstance(stop, str) else _LANE
        offsets.append(filled + width / 2)
        filled += width
        total, size = wanted[stop] - offsets[-1], 1
        while pools and pools[-1][0] / pools[-1][1] > total / size:
            total, size = total + pools[-1][0], size + pools.pop()[1]
        pools.append((total, size))
    shifts = (total / size for total, size in pools for _ in range(size))
    across.update((stop, offset + shift) for stop, offset, shift in zip(stops, offsets, shifts, strict=True))
