"""What lies behind one receipt's answer: what its render read, what it was asked, and what its inputs lacked."""

from collections.abc import Iterator

from msgspec.structs import replace

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.maps import Map
from reactor.core.merkle import Collections, Member
from reactor.core.plan import Need, Node
from reactor.core.records import Question, Receipt, Unit
from reactor.core.render import Context
from reactor.dataflow.operators import key_levels, written
from reactor.dataflow.partial import Gaps
from reactor.dataflow.quotes import Quotes
from reactor.inspector.graph import roles
from reactor.inspector.question import Clipper
from reactor.learning.figures import cases_behind
from reactor.ledger.format import decode_ask
from reactor.ledger.history import AsOf
from reactor.ledger.reader import BEHIND
from reactor.queries.why.changes import Gap, Past
from reactor.queries.why.inputs import read_by

_ROOM = 100_000
_ROOM_PER_QUOTED = 16  # for each character before a quote, so that no text is cut short of it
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
    found |= {"words": list(node.words.items()), "body": node.body.kind, "contract": entry.contract}
    found |= {"model": entry.model or entry.cost.model} | clip(cases_behind(then.ledger, entry, nodes), _ROOM)
    found |= _lacked(then.history.as_of(entry.pinned), Unit(then.history.name_now(entry.node, entry.seq), entry.key))
    if entry.pinned < then.history.horizon and node.needs:
        return found | {"inputs": [], "absent": "pruned"}
    most = _ALL_ITEMS if clip.whole else _MOST_ITEMS
    read = {need.name: _input(past, then, entry, need, most) for need in node.needs}
    clip.cut |= any(value is Gap.PRUNED for value in read.values())
    given = {name: value for name, value in read.items() if value is not Gap.PRUNED}
    quotes = list(_quotes(then, entry, node, given, found["details"]))
    room = _ROOM + _ROOM_PER_QUOTED * max((quote["start"] for quote in quotes), default=0)
    inputs = [
        {"name": need.name, "node": then.history.name_now(need.node, entry.seq), "each": need.each}
        | {"how": written(need).strip(), "roles": roles(need), "keyed": key_levels(need, nodes[need.node]) > 0}
        | ({"large": True} if read[need.name] is Gap.PRUNED else {"value": clip(read[need.name], room)})
        for need in sorted(node.needs, key=lambda need: not need.each)
    ]
    return found | {"inputs": inputs, "quotes": quotes}


def _input(past: Past, then: AsOf, receipt: Receipt, need: Need, most: int) -> Json:
    """The present is far quicker to read than the past, and serves if it has the fingerprint that the render saw."""
    event = past.entry(receipt.seq)
    now = read_by(past, event._replace(entry=replace(receipt, pinned=then.head)), most, need)
    if now is not Gap.PRUNED and receipt.inputs.get(need.name, "") in _fingerprints(now):
        return now
    return read_by(past, event, most, need)


def _fingerprints(value: Json) -> Iterator[str]:
    """As one item, and as a mapping of items."""
    yield fingerprint(value)
    if isinstance(value, dict):
        items = Collections(Map())
        for key, item in value.items():
            items.put("", key, Member(fingerprint(item)))
        yield items.summary("").root


def _quotes(then: AsOf, receipt: Receipt, node: Node, inputs: Object, details: Object) -> Iterator[Object]:
    """Those in its truth, or in the draft that it asks about. `start` counts as JavaScript does, in UTF-16."""
    if not (declared := Quotes(node)).sources:
        return
    unit = Unit(then.history.name_now(receipt.node, receipt.seq), receipt.key)
    truth = then.history.truth_of(unit, receipt.seq) if receipt.status == "rendered" else None
    context = Context(inputs, inputs.get(node.driver.name) if node.driver else None)
    for answer in [truth.value()] if truth else [details, *details.values()]:
        for quote in declared.of(answer):
            if passage := quote.passage(context):
                before = passage.text.value[: passage.start].encode("utf-16-le", "surrogatepass")
                yield {"field": quote.field, "words": passage.words, "start": len(before) // 2}


def _lacked(then: AsOf, unit: Unit) -> Object:
    """Only the nodes above it are looked at, and of those only the ones that have ever been behind."""
    gaps, ever = Gaps(then.plan), {total.node for total in then.ledger.totals() if total.status in BEHIND}
    for name in (node.name for node in then.plan.nodes if node.name in ever and unit.node in gaps.below(node.name)):
        for key, _, status in then.units(name, *BEHIND):
            gaps.note(Unit(name, key), status)
    return gaps.missing(*unit)
