"""The graph of subscriptions: its order, its cycles, and what differs between two plans."""

import networkx as nx

from reactor.compiler.draft import Draft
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


def graph_of(drafts: list[Draft]) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(draft.name for draft in drafts)
    graph.add_edges_from((link.need.node, draft.name) for draft in drafts for link in draft.links)
    return graph


def in_order(drafts: list[Draft]) -> list[Draft]:
    """Producers first, ties by name. Each cycle is reported, and its nodes then stand in any order."""
    graph, by_name = graph_of(drafts), {draft.name: draft for draft in drafts}
    for knot in [knot for knot in nx.strongly_connected_components(graph) if len(knot) > 1]:
        inside = graph.subgraph(knot)
        path = [edge[0] for edge in nx.find_cycle(inside, source=min(knot))]
        last = by_name[path[-1]]
        closing = next(link for link in by_name[path[0]].links if link.need.node == last.name)
        route = " → ".join([*path, path[0]])
        remedy = "Remove one of these needs; a node is always shown its own prior truth."
        by_name[path[0]].error("cycle", closing.block.line, f"these nodes feed each other: {route}. {remedy}")
        graph.remove_edges_from(list(inside.edges))
    return [by_name[name] for name in nx.lexicographical_topological_sort(graph)]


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
