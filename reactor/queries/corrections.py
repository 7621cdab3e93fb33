"""A node's corrections, and the cases that they make."""

from collections.abc import Iterator
from typing import NamedTuple

from reactor.core.jsonvalue import Object, member_at, same
from reactor.core.plan import Node, Plan
from reactor.core.records import Case, Corrected, Receipt, Unit
from reactor.dataflow.answers import fields_of
from reactor.dataflow.corrections import CORRECTION
from reactor.ledger.corrections import by_unit, ever_corrected
from reactor.ledger.history import History
from reactor.ledger.reader import Reader
from reactor.queries.truths import locate, plan_or_empty, recorded_plan

_LISTED = 20


class Filed(NamedTuple):
    """A correction in force. One that has lapsed `wants_look` if it is its unit's last, and the unit is still there."""

    entry: Corrected
    case: Case
    stands: bool
    wants_look: bool

    @property
    def unit(self) -> Unit:
        return self.entry.unit


def cases(ledger: Reader, node: str | None = None, key: str | None = None) -> Iterator[Filed]:
    """Standing or lapsed, each with its inputs, by node and key and then oldest first. Read as they are taken."""
    for unit, filings in by_unit(History(ledger), node, key):
        last: Receipt | None = head[0] if (head := ledger.head("receipt", unit)) else None
        # One that is newer than all that the unit has read was made on the inputs that it is about to read.
        unread = [filing.hash for filing in filings if not last or filing.entry.seq > last.pinned]
        standing = unread[-1] if unread else last.inputs.get(CORRECTION) if last else None
        is_open = not (last and last.retired) and all(filing.hash != standing for filing in filings)
        for filing in filings:
            yield Filed(filing.entry, filing.case, filing.hash == standing, is_open and filing is filings[-1])


def corrections(ledger: Reader, node: str | None = None, key: str | None = None) -> list[Object]:
    nodes = {found.name: found for found in plan_or_empty(ledger).nodes}
    return [describe(filed, nodes.get(filed.unit.node)) for filed in cases(ledger, node, key)]


def corrections_of(ledger: Reader, name: str | None, key: str | None) -> list[Object]:
    """For a `name` as a person writes it, or with none for all nodes."""
    if name is None:
        return corrections(ledger, None, key)
    node, key = locate(recorded_plan(ledger), name, key)
    return corrections(ledger, node.name, key)


def describe(filed: Filed, node: Node | None) -> Object:
    """`was` has the body's own values for those fields, where known. If they are the same, it is `confirmed`."""
    entry, case = filed.entry, filed.case
    fields = dict(fields_of(case.values, node.schema if node else {}))
    was = None if case.answer is None else {".".join(path): member_at(case.answer, path) for path in fields}
    return {
        "node": entry.node,
        "key": entry.key or None,
        "values": case.values,
        "by": entry.by,
        "note": entry.note,
        "state": "standing" if filed.stands and node else "lapsed",
        "wantsLook": filed.wants_look and node is not None,
        "confirmed": was is not None and same(list(was.values()), list(fields.values())),
        "was": was,
        "seq": entry.seq,
        "as_of": entry.as_of,
    }


def summary(ledger: Reader, plan: Plan) -> Object:
    """For `status`: how many units have one that stands, or only lapsed ones, and the first that want another look."""
    nodes, standing, lapsed, wanting = {node.name: node for node in plan.nodes}, 0, 0, 0
    listed: list[Object] = []
    for unit, stands in ever_corrected(ledger):
        held = list(cases(ledger, *unit)) if unit.node in nodes and not stands else []
        if unit.node in nodes and (stands or any(filed.stands for filed in held)):
            standing += 1
        elif held:
            lapsed, wanting = lapsed + 1, wanting + held[-1].wants_look
            if held[-1].wants_look and len(listed) < _LISTED:
                listed.append(describe(held[-1], nodes[unit.node]))
    return {"standing": standing, "lapsed": lapsed, "toReview": listed, "toReviewCount": wanting}
