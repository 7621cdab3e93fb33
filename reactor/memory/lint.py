"""FlowScript's lint rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeAlias

import msgspec
import networkx

from reactor.core.errors import Diagnostic
from reactor.core.jsonvalue import Object, brief
from reactor.core.notes import STATE_FIELDS
from reactor.ledger.memory_tables import owner_of
from reactor.memory.graph import Graph

_DEEPEST, _LONGEST = 5, 10

_Findings: TypeAlias = Iterator[tuple[str, Object, str]]


def lint(graph: Graph) -> list[Object]:
    """As diagnostics, whose `node` is a reasoning node."""
    found = []
    for rule in (_axes, _states, _orphans, _causes, _undecided, _nesting):
        for code, record, message in rule(graph):
            origin = record.get("provenance", {})
            place = origin.get("source_file", ""), origin.get("line_number", 0)
            node = record.get("node_id") or record.get("source") or record["id"]
            found.append(Diagnostic(code, "error" if code[0] == "E" else "warning", node, *place, message))
    return list(msgspec.to_builtins(sorted(found, key=lambda d: (d.file, d.line, d.code))))


def _axes(graph: Graph) -> _Findings:
    for relationship in graph.relationships:
        if relationship["type"] == "tension" and not relationship.get("axis_label"):
            yield "E001", relationship, "this tension has no axis. Name it, as in `><[cost vs speed]`."


def _states(graph: Graph) -> _Findings:
    held = Counter[str]()
    for state in graph.states:
        kind, node = state["type"], state["node_id"]
        if lacking := [f"`{name}`" for name in STATE_FIELDS.get(kind, ()) if not state.get("fields", {}).get(name)]:
            yield "W001" if kind == "parking" else "E002", state, f"`{kind}` lacks its {' and '.join(lacking)}."
        held[node] += 1
        if held[node] == 2:
            yield "E003", state, f"{_quoted(graph, node)} has more than one state. Keep the one that holds."


def _orphans(graph: Graph) -> _Findings:
    connected = {relationship[end] for relationship in graph.relationships for end in ("source", "target")}
    for name, node in graph.nodes.items():
        if members := _members(node):
            connected |= {name, *members}
    for name, node in graph.nodes.items():
        if name not in connected and node["type"] not in ("action", "completion"):
            yield "E004", node, f"{_quoted(graph, name)} is connected to nothing. Relate it, or nest it."


def _causes(graph: Graph) -> _Findings:
    edges = {(r["source"], r["target"]): r for r in graph.relationships if r["type"] == "causes"}
    causal = networkx.DiGraph([pair for pair, relationship in edges.items() if not relationship.get("feedback")])
    knots = networkx.condensation(causal)
    length: dict[int, int] = {}
    for knot in reversed(list(networkx.topological_sort(knots))):
        members = knots.nodes[knot]["members"]
        length[knot] = len(members) + max((length[later] for later in knots.successors(knot)), default=0)
        first = min(members)
        if len(members) > 1 or causal.has_edge(first, first):
            cycle = networkx.find_cycle(causal.subgraph(members), first)
            path = " -> ".join(_quoted(graph, edge[0]) for edge in [*cycle[:6], cycle[0]])
            yield "E005", edges[cycle[0][:2]], f"these cause each other: {path}. Use `<->` for feedback."
        elif length[knot] > _LONGEST and not knots.in_degree(knot):
            yield "W003", graph.nodes[first], f"a chain of {length[knot]:,} causes starts here. Break it up."


def _undecided(graph: Graph) -> _Findings:
    def likeness(name: str) -> tuple[str, str]:
        return graph.nodes[name]["content"], owner_of(graph.nodes[name])

    decided = {likeness(state["node_id"]) for state in graph.states if state["type"] == "decided"}
    parked = {state["node_id"] for state in graph.states if state["type"] == "parking"}
    options = defaultdict(list)
    for relationship in graph.relationships:
        if relationship["type"] == "alternative":
            options[relationship["source"]].append(likeness(relationship["target"]))
    for question, offered in options.items():
        if question not in parked and decided.isdisjoint(offered):
            yield "E006", graph.nodes[question], f"{_quoted(graph, question)} is open. Decide it, or park it."


def _nesting(graph: Graph) -> _Findings:
    members = {name: [m for m in _members(node) if m in graph.nodes] for name, node in graph.nodes.items()}
    nested = {member for inside in members.values() for member in inside}
    seen = set(level := [name for name in graph.nodes if name not in nested])
    for _ in range(_DEEPEST + 1):
        level = list(dict.fromkeys(member for name in level for member in members[name] if member not in seen))
        seen.update(level)
    for name in level:
        if graph.nodes[name]["content"]:
            yield "W002", graph.nodes[name], f"this is nested more than {_DEEPEST} deep. Start it at the margin."


def _members(node: Object) -> list[str]:
    return [*node.get("children", ()), *(str(member.get("id")) for member in node.get("ext", {}).get("children", ()))]


def _quoted(graph: Graph, node: str) -> str:
    return brief(graph.nodes[node]["content"], 50)
