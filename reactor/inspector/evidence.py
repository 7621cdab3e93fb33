"""What lies behind one receipt's answer: what its render read, what it was asked, and what its inputs lacked."""

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.records import Question, Receipt, Unit
from reactor.dataflow.operators import key_levels, written
from reactor.dataflow.partial import Gaps
from reactor.inspector.graph import roles
from reactor.inspector.question import Clipper
from reactor.ledger.format import decode_ask
from reactor.ledger.history import AsOf
from reactor.ledger.reader import BEHIND
from reactor.queries.why.changes import Past
from reactor.queries.why.inputs import read_by

_ROOM = 100_000
_MOST_ITEMS, _ALL_ITEMS = 20_000, 2_000_000


def evidence(then: AsOf, ref: str, clip: Clipper) -> Object:
    """With no `inputs`, it says why they are `absent`. `details` is what a person is asked to judge."""
    entry, past = then.ledger.find(ref), Past(then.ledger)
    if not isinstance(entry, Receipt | Question):
        raise NotFoundError(f"Entry {entry.seq} is not a receipt.")
    asked = then.ledger.filed(entry.kind, entry.approval) if entry.approval else None
    found: Object = {
        "seq": entry.seq,
        "details": clip(decode_ask(asked.data).details, _ROOM) if asked and asked.data else {},
    }
    if isinstance(entry, Question) or not then.ledger.checkpoint():
        return found | {"inputs": [], "words": []}
    nodes, node = past.nodes(entry), past.node(entry)
    found |= {"words": list(node.words.items()), "body": node.body.kind, "model": entry.cost.model}
    found |= _lacked(then.history.as_of(entry.pinned), Unit(then.history.name_now(entry.node, entry.seq), entry.key))
    if entry.pinned < then.history.horizon and node.needs:
        return found | {"inputs": [], "absent": "pruned"}
    if (read := read_by(past, past.entry(entry.seq), _ALL_ITEMS if clip.whole else _MOST_ITEMS)) is None:
        clip.cut = True
        return found | {"inputs": [], "absent": "large"}
    inputs = [
        {"name": need.name, "node": then.history.name_now(need.node, entry.seq), "each": need.each}
        | {"how": written(need).strip(), "roles": roles(need), "keyed": key_levels(need, nodes[need.node]) > 0}
        | {"value": clip(read[need.name], _ROOM)}
        for need in sorted(node.needs, key=lambda need: not need.each)
    ]
    return found | {"inputs": inputs}


def _lacked(then: AsOf, unit: Unit) -> Object:
    """Only the nodes above it are looked at, and of those only the ones that have ever been behind."""
    gaps, ever = Gaps(then.plan), {total.node for total in then.ledger.totals() if total.status in BEHIND}
    for name in (node.name for node in then.plan.nodes if node.name in ever and unit.node in gaps.below(node.name)):
        for key, _, status in then.units(name, *BEHIND):
            gaps.note(Unit(name, key), status)
    return gaps.missing(*unit)
