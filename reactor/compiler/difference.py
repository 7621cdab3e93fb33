"""What changed between two plans, and what that will re-render."""

import networkx as nx

from reactor.core.jsonvalue import Object, encode
from reactor.core.plan import Node, Plan

_ASPECTS = {
    "words": ("words",),
    "wiring": ("needs",),
    "schema": ("schema", "collections"),
    "materiality": ("canonicalizer",),
    "order of versions": ("latest_by",),
    "computed fields": ("computed",),
    "checks": ("checks",),
    "cadence": ("cadences",),
    "body": ("body", "pure", "gateway"),
    "tools": ("grant",),
    "id": ("id",),
}


def difference(old: Plan, new: Plan) -> Object:
    """`rerender` will render. `downstream` will only if what it reads then moves."""
    names = new.renames(old)
    before, after = {names.get(n.name, n.name): n for n in old.nodes}, {node.name: node for node in new.nodes}
    rerender = [n for n, node in after.items() if n not in before or before[n].fingerprint != node.fingerprint]
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(after)
    graph.add_edges_from((need.node, node.name) for node in new.nodes for need in node.needs)
    reached = {name for layer in nx.bfs_layers(graph, rerender) for name in layer} - set(rerender)
    return {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "renamed": names,
        "changed": {name: aspects(before[name], after[name]) for name in rerender if name in before},
        "rerender": rerender,
        "downstream": [name for name in after if name in reached],
    }


def aspects(old: Node, new: Node) -> list[str]:
    return [
        aspect
        for aspect, members in _ASPECTS.items()
        if any(encode(getattr(old, member)) != encode(getattr(new, member)) for member in members)
    ] or ["the rules of this release"]
