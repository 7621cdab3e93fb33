"""The five queries, in FlowScript's result shapes. Each reads only the nodes and edges around its answer."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from datetime import datetime
from functools import cache

from reactor.core.clock import read_instant
from reactor.core.errors import ReactorError, UsageError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.records import Receipt
from reactor.ledger.memory import Edge, Held, Row, Store
from reactor.ledger.memory_tables import decode_revision
from reactor.ledger.reader import BEHIND, Reader

_GROUPINGS = ("axis", "node", "none")
_URGENT_AFTER = 7


class _Walk:
    """All that leads to a node, or follows from it, within `limit` steps. `depth` is the fewest steps."""

    def __init__(self, store: Store, start: str, backward: bool, limit: int | None = None) -> None:
        if limit is not None and limit < 0:
            raise UsageError(f"A depth is 0 or more, not {limit}.")
        self.depth = {start: 0}
        self.by: dict[str, Edge] = {}
        self.steps: dict[str, list[tuple[str, Edge]]] = defaultdict(list)
        waiting = deque([start])
        while waiting and self.depth[node := waiting.popleft()] != limit:
            if backward:
                self.steps[node] = [(edge.source, edge) for edge in store.entering(node, "causes", "derives_from")]
            else:
                self.steps[node] = [(edge.target, edge) for edge in store.leaving(node, "causes", "temporal")]
            for other, edge in self.steps[node]:
                if other not in self.depth:
                    self.depth[other], self.by[other] = self.depth[node] + 1, edge
                    waiting.append(other)
        self.found, self._finished = self._depth_first(start)

    def longest(self) -> dict[str, int]:
        """The most steps to each node, leaving out those that close a cycle."""
        rank = {node: n for n, node in enumerate(reversed(self._finished))}
        depth = dict.fromkeys(rank, 0)
        for node in rank:
            for other, _ in self.steps[node]:
                if rank[other] > rank[node]:
                    depth[other] = max(depth[other], depth[node] + 1)
        return depth

    def _depth_first(self, start: str) -> tuple[list[str], list[str]]:
        met, finished, stack = {start: None}, [], [(start, iter(self.steps[start]))]
        while stack:
            if (other := next((other for other, _ in stack[-1][1] if other not in met), None)) is None:
                finished.append(stack.pop()[0])
            else:
                met[other] = None
                stack.append((other, iter(self.steps[other])))
        return list(met)[1:], finished


def why(store: Store, reference: str, max_depth: int | None = None) -> Object:
    target = store.find(reference)
    walk = _Walk(store, target.id, True, max_depth)
    depth = walk.longest()
    if max_depth is not None and max(depth.values()) > max_depth:
        depth = walk.depth
    onward: dict[str, Edge] = {}
    for edge in sorted(edge for steps in walk.steps.values() for _, edge in steps):
        if depth[edge.target] < depth[edge.source]:
            onward.setdefault(edge.source, edge)
    root = node = max(walk.found, key=depth.__getitem__, default=target.id)
    chain = []
    while node != target.id:
        chain.append(onward[node])
        node = onward[node].target
    return {
        "target": target.ref,
        "causal_chain": [
            {"depth": len(chain) - n, **store.ref(edge.source), "relationship_type": edge.type}
            for n, edge in enumerate(chain)
        ],
        "root_cause": store.ref(root) | {"is_root": True},
        "metadata": {
            "total_ancestors": len(walk.found),
            "max_depth": depth[root],
            "has_multiple_paths": len({parent for parent, _ in walk.steps[target.id]} - {target.id}) > 1,
        },
    }


def what_if(store: Store, reference: str, max_depth: int | None = None) -> Object:
    source = store.find(reference)
    walk = _Walk(store, source.id, False, max_depth)
    leaving = {node: store.leaving(node, "tension") for node in walk.depth}
    zone = sorted(edge for edges in leaving.values() for edge in edges if edge.target in walk.depth)
    direct, indirect = [], []
    for node in walk.found:
        item = store.ref(node) | {"relationship": walk.by[node].type, "depth": walk.depth[node]}
        tension = min(leaving[node] + store.entering(node, "tension"), default=None)
        if walk.depth[node] == 1:
            direct.append(item | {"has_tension": tension is not None})
        else:
            indirect.append(item | ({"tension_axis": tension.axis} if tension else {}))
    return {
        "source": source.ref,
        "impact_tree": {"direct_consequences": direct, "indirect_consequences": indirect},
        "tensions_in_impact_zone": [_tension(store, edge) for edge in zone],
        "metadata": {
            "total_descendants": len(walk.found),
            "max_depth": max(walk.depth.values()),
            "tension_count": len(zone),
            "has_temporal_consequences": any(e.type == "temporal" for s in walk.steps.values() for _, e in s),
        },
    }


def tensions(store: Store, axis: str | None = None, group_by: str = "axis") -> Object:
    if group_by not in _GROUPINGS:
        raise UsageError(f"Tensions are not grouped by `{group_by}`. {suggest(group_by, _GROUPINGS)}")
    edges = store.tensions(axis)
    groups: dict[str, list[Object]] = defaultdict(list)
    for edge in edges:
        found = _tension(store, edge)
        groups[found.pop("axis") if group_by == "axis" else edge.source if group_by == "node" else ""].append(found)
    axes = Counter(edge.axis for edge in edges)
    listed: Object = {"tensions": groups[""]} if group_by == "none" else {f"tensions_by_{group_by}": dict(groups)}
    commonest = max(axes, key=axes.__getitem__, default=None)
    return listed | {
        "metadata": {"total_tensions": len(edges), "unique_axes": list(axes), "most_common_axis": commonest}
    }


def tensions_about(store: Store, subjects: Iterable[str]) -> list[Object]:
    """Those with an end that is about one of the `subjects`. A node stands for its instances too."""
    nodes = {node for subject in set(subjects) for node in store.about_any_instance(subject)}
    edges = {edge for node in nodes for edge in store.leaving(node, "tension") + store.entering(node, "tension")}
    return [_tension(store, edge) for edge in sorted(edges)]


def blocked(store: Store, now: datetime, since: str | None = None) -> Object:
    """The blocked nodes of the graph, with the renders that failed or wait."""
    if (earliest := read_instant(since)) is None and since:
        raise UsageError(f"`{since}` is not a date. Write it as 2026-01-31.")
    found = _blocked_renders(store.ledger, now)
    for _, _, state in store.blocked():
        if (node := store.get(state["node_id"])) and not node.archived:
            causes, effects = (list(map(store.ref, _Walk(store, node.id, back).found)) for back in (True, False))
            fields = state.get("fields", {})
            began = fields.get("since") or state.get("provenance", {}).get("timestamp", "")
            found.append(_blocker(node.ref, fields.get("reason") or "unknown", began, now, causes, effects))
    if earliest:
        found = [b for b in found if (read_instant(b["blocked_state"]["since"]) or now) >= earliest]
    found.sort(key=lambda b: (-b["impact_score"], -_days(b)))
    oldest = max(found, key=_days, default=None)
    return {
        "blockers": found,
        "metadata": {
            "total_blockers": len(found),
            "high_priority_count": sum(b["impact_score"] > 0 or _days(b) > _URGENT_AFTER for b in found),
            "average_days_blocked": (20 * sum(map(_days, found)) // len(found) + 1) // 2 / 10 if found else 0,
            "oldest_blocker": oldest and {"id": oldest["node"]["id"], "days": _days(oldest)},
        },
    }


def _blocker(
    node: Object, reason: str, since: str, now: datetime, causes: list[Object], effects: list[Object]
) -> Object:
    state = {"reason": reason, "since": since, "days_blocked": max((now - (read_instant(since) or now)).days, 0)}
    reach = {"transitive_causes": causes, "transitive_effects": effects, "impact_score": len(effects)}
    return {"node": node, "blocked_state": state} | reach


def alternatives(store: Store, reference: str) -> Object:
    """`reference` may also be the node or instance that asked the question."""
    question, options = _question(store, reference), list[Object]()
    winner: Object = {}
    latest = 0
    for edge in store.leaving(question.id, "alternative"):
        option = store.ref(edge.target)
        decided = decision_on(store, edge.target)
        option["chosen"] = decided is not None
        if decided:
            fields = decided.state.get("fields", {})
            said = {"rationale": fields.get("rationale"), "decided_on": fields.get("on")}
            option |= {name: value for name, value in said.items() if value}
            if decided.seq >= latest:
                winner, latest = option, decided.seq
        if against := store.leaving(edge.target, "tension"):
            option["tensions"] = [_tension(store, tension) for tension in against]
        options.append(option)
    summary = {
        "chosen": winner.get("content"),
        "rationale": winner.get("rationale"),
        "rejected": [option["content"] for option in options if not option["chosen"]],
        "key_factors": list(dict.fromkeys(tension["axis"] for tension in winner.get("tensions", ()))),
    }
    return {"format": "comparison", "question": question.ref, "alternatives": options, "decision_summary": summary}


def decision_on(store: Store, node: str) -> Held | None:
    """The last decision on the node, or on one with its content and owner."""
    return next(reversed(store.decisions(node)), None)


def related_decisions(store: Store, subjects: Iterable[str]) -> list[Object]:
    """The decided nodes that are about a subject, answer a question about it, or touch a node that names it.

    A subject is an item's key, a node, or `node[key]`.
    """
    near: set[str] = set()
    for subject in set(subjects):
        for row in store.about(subject):
            near |= {row.id, *(edge.target for edge in store.leaving(row.id, "alternative"))}
        for row in store.naming(subject):
            touching = store.leaving(row.id) + store.entering(row.id)
            near |= {row.id, *(end for edge in touching for end in (edge.source, edge.target))}
    rows = sorted(row for row in map(store.get, near) if row and not row.archived)
    decided = {row.content + row.owner: (row, held) for row in rows if (held := decision_on(store, row.id))}
    return [row.ref | {"rationale": held.state.get("fields", {}).get("rationale")} for row, held in decided.values()]


def recorded_with(ledger: Reader, receipt_hash: str) -> list[Object]:
    """The nodes that a render noted when it committed. One that it decided on has the rationale as `decided`."""
    store, found = Store(ledger), ledger.filed("memory", receipt_hash)
    if not found or not found.data:
        return []
    revision = decode_revision(found.data)
    rows = sorted(filter(None, map(store.get, revision.usage)))
    # A decision that was only repeated is in no later revision.
    repeated = [held.state for row in rows for held in store.states(row.id) if held.seq < found.entry.seq]
    decided = {
        state["node_id"]: {"decided": state.get("fields", {}).get("rationale", "")}
        for state in (*repeated, *revision.states)
        if state["type"] == "decided"
    }
    return [row.ref | {"type": row.type} | decided.get(row.id, {}) for row in rows]


def _question(store: Store, reference: str) -> Row:
    asked = [row for row in store.matching(reference) or store.about(reference) if row.type == "question"]
    if len(live := [row for row in asked if not row.archived]) > 1:
        listed = "; ".join(map(str, live[:8]))
        raise ReactorError(f"{len(live):,} questions match `{reference}`. Give the id of one: {listed}.")
    found = live[0] if live else store.find(asked[0].id if asked else reference, hint="question")
    if found.type != "question":
        raise ReactorError(f"{found} is not a question: its type is {found.type}.")
    return found


def _tension(store: Store, edge: Edge) -> Object:
    return {"axis": edge.axis, "source": store.ref(edge.source), "target": store.ref(edge.target)}


def _days(blocker: Object) -> int:
    return int(blocker["blocked_state"]["days_blocked"])


def _blocked_renders(ledger: Reader, now: datetime) -> list[Object]:
    """Failures and waits as blockers. They are read from the receipts, so they end when the render does.

    A blocker's id is its node or instance. Its causes are the nodes upstream, and its effects those downstream.
    """
    receipts = sorted((r for status in BEHIND for r, _ in ledger.heads("receipt", status)), key=lambda r: r.seq)
    if not receipts or not (compiled := ledger.compiled()):
        return []
    order = {node.name: n for n, node in enumerate(compiled[1].nodes)}
    neighbours: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for node in compiled[1].nodes:
        for need in node.needs:
            neighbours[node.name, False].add(need.node)
            neighbours[need.node, True].add(node.name)

    @cache
    def reach(name: str, downstream: bool) -> list[Object]:
        found, edge = set[str](), {name}
        while edge := {other for near in edge for other in neighbours[near, downstream]} - found:
            found |= edge
        return [{"id": other, "content": other} for other in sorted(found, key=order.__getitem__)]

    return [
        _blocker(_named(r), r.reason or "unknown", _since(ledger, r), now, reach(r.node, False), reach(r.node, True))
        for r in receipts
        if r.node in order
    ]


def _named(receipt: Receipt) -> Object:
    how = "waits for approval" if receipt.approval else "failed" if receipt.status == "failed" else "is suspended"
    return {"id": str(receipt.unit), "content": f"{receipt.unit} {how}"}


def _since(ledger: Reader, last: Receipt) -> str:
    """When the first of the tries in a row stalled."""
    since = last.as_of
    for receipt, *_ in ledger.entries("receipt", node=last.node, key=last.key, newest_first=True):
        if receipt.status not in BEHIND:
            break
        since = receipt.as_of
    return since
