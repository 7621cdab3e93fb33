"""The quotes in a truth, each in its passage."""

from msgspec.structs import replace

from reactor.core.jsonvalue import Object
from reactor.core.plan import Need, Node, Plan
from reactor.core.records import Unit
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.dataflow.cel import expression
from reactor.dataflow.inputs import Inputs
from reactor.dataflow.operators import only_key
from reactor.dataflow.quotes import Passage, Quotes
from reactor.ledger.history import AsOf, History
from reactor.ledger.reader import BEHIND, Reader

_AROUND = 120  # characters on each side


def quotes(ledger: Reader, node: Node, key: str | None, at: int | None = None) -> list[Object]:
    """Of the standing truth, or the one at entry `at`. One whose source was pruned has no `start`."""
    history, unit = History(ledger), Unit(node.name, key or "" if node.keyed else "")
    then, declared = history.as_of(at), Quotes(node)
    truth = then.truths(*unit).get(unit) if declared.sources and then.at >= history.horizon else None
    if not truth or not (found := list(declared.of(truth.value()))):
        return []
    last, version = then.receipt(*unit), then.versions(*unit, 1)[0]
    # The inputs as they are now are quick to read, and are those of the truth unless it is behind.
    read = then if last and last.status not in BEHIND else history.as_of(max(version.pinned, history.horizon))
    context = _context(read, unit, declared.sources)
    return [
        {"field": quote.field, "path": list(quote.place), "quote": quote.words, "source": quote.source}
        | _placed(quote.passage(context))
        for quote in found
    ]


def _placed(passage: Passage | None) -> Object:
    if passage is None:
        return dict.fromkeys(("within", "start", "end", "before", "after", "page", "heading"))
    text, start, end = passage
    before, after = text.value[max(start - _AROUND, 0) : start], text.value[end : end + _AROUND]
    return {
        "within": list(text.within),
        "start": start,
        "end": end,
        "before": "…" + before.split(" ", 1)[-1] if start > _AROUND else before,
        "after": after.rsplit(" ", 1)[0] + "…" if end + _AROUND < len(text.value) else after,
        "page": passage.page,
        "heading": heading if isinstance(heading := text.holder.get("heading"), str) and heading else None,
    }


def _context(then: AsOf, unit: Unit, sources: set[str]) -> Context:
    """The inputs that are quoted, with what `only` hides, such as the page."""
    if not (node := next((node for node in then.plan.nodes if node.name == unit.node), None)):
        return Context({})
    roots = {expression(source).path[:2] for source in sources}
    read = (need for need in node.needs if need.each or roots & {("inputs",), ("inputs", need.name)})
    node = replace(node, needs=tuple(replace(need, only=()) for need in read))
    truths: dict[Unit, Truth] = {}
    for need in node.needs:
        alone = sum(other.node == need.node for other in node.needs) == 1
        truths |= _read(then, need, only_key(need, unit.key) if alone else None)
    inputs = Inputs.of(Plan(tuple(node if n.name == node.name else n for n in then.plan.nodes)), truths)
    return Context(inputs.values(unit), inputs.item(unit)) if inputs.wanted(unit) else Context({})


def _read(then: AsOf, need: Need, key: str | None) -> dict[Unit, Truth]:
    """Of the producer, only the instance or item with this `key`, if there is one."""
    producer = then.plan.node(need.node)
    if key is None or producer.keyed or need.facet not in producer.collections:
        return then.truths(need.node, key if producer.keyed else "")
    item = then.item(need.node, need.facet, key)
    return {Unit(need.node): Truth({}, {need.facet: {} if item is None else {key: item}})}
