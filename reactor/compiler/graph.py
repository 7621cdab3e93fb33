"""The graph of subscriptions: its order, and its cycles."""

import networkx as nx

from reactor.compiler.draft import Draft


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
