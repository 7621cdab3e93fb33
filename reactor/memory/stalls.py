"""Failures and waits as blockers. They are read from the receipts, so they end when the render does."""

from collections import defaultdict
from datetime import datetime
from functools import cache

from reactor.core.jsonvalue import Object
from reactor.core.records import Receipt
from reactor.ledger.reader import BEHIND, Reader
from reactor.memory.queries import blocker


def blocked_renders(ledger: Reader, now: datetime) -> list[Object]:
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
        blocker(_named(r), r.reason or "unknown", _since(ledger, r), now, reach(r.node, False), reach(r.node, True))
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
