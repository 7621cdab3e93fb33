"""What had changed in a render's inputs, which receipts changed it, and which of that bore on the result."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, as_key, decode
from reactor.core.plan import ATOMIC, Computed, Need, Node, Path
from reactor.core.records import Unit
from reactor.core.render import Context
from reactor.dataflow.cel import expression
from reactor.dataflow.gate import Gate
from reactor.dataflow.matching import Condition
from reactor.dataflow.operators import Row, chain, gives_many, groups, only_key, run, splits
from reactor.queries.why.changes import Change, Event, Gap, Past, at, decisive, differences, equal, overlaps

_MOST_ITEMS = 2000  # in the inputs of an expression that is evaluated again
_MOST_WORK = 20_000  # those items, times the changes that are tried on them


class Arrival(NamedTuple):
    """A changed value that a subscriber saw, and the last receipt that had a hand in it."""

    event: Event
    change: Change


def arrivals(
    past: Past, need: Need, producer: Node, key: str, events: Sequence[Event], this: Json = None
) -> Iterator[Arrival]:
    """What the producer's `events`, newest first, add up to for the subscriber's instance `key`, whose item is `this`.

    A change that was undone, or that its facet, key or operators leave out, is not among them.
    """
    touched: dict[tuple[Unit, Path], list[Event]] = {}
    for event in events:
        for slot in _slots_read(past, need, producer, key, event):
            touched.setdefault((event.unit, slot), []).append(event)
    for (unit, slot), behind in touched.items():
        net = past.change(unit, producer, slot, behind[-1].entry.seq, behind[0].entry.seq)
        for change in _seen(need, producer, key, this, unit, net):
            own = ((e, past.change(unit, producer, slot, e.entry.seq, e.entry.seq)) for e in behind)
            yield Arrival(next((e for e, made in own if any(differences(made, change.path))), behind[0]), change)


def bearing(past: Past, event: Event, results: Sequence[Change], arrived: list[Arrival]) -> list[Arrival]:
    """Those that bore on `results`. That can be told only of computed fields, by evaluating them without each."""
    receipt, nodes = event.entry, past.nodes(event.entry)
    node = nodes[receipt.node]
    fields = _computed_behind(node, results)
    if not fields or any(change.before is Gap.PRUNED for _, change in arrived):
        return arrived
    held = _inputs_held(past, event, min(_MOST_ITEMS, _MOST_WORK // max(len(arrived), 1)))
    gate = Gate(replace(node, computed=fields, checks=()))

    def compute(truths: Object) -> Json:
        inputs = _read_all(nodes, node, receipt.key, truths)
        item = inputs[node.driver.name] if node.driver else None
        try:
            truth = gate.admit({}, Context(inputs, item, receipt.key or None), validate=False)
        except Rejected:
            return Gap.ABSENT
        counted = gate.canonical.truth(truth)
        return [[] if (value := at(counted, result.path)) is Gap.ABSENT else [value] for result in results]

    if held is None or not equal(compute(held), [[] if r.after is Gap.ABSENT else [r.after] for r in results]):
        return arrived
    names = {past.history.name_now(need.node, receipt.seq): need.node for need in node.needs}
    placed = [change._replace(path=(names[e.unit.node], e.unit.key, *change.path)) for e, change in arrived]
    kept = {change.path for change in decisive(placed, held, compute)}
    return [arrival for arrival, change in zip(arrived, placed, strict=True) if change.path in kept]


def matched(past: Past, event: Event, results: Sequence[Change], arrived: list[Arrival]) -> list[Arrival]:
    """Of what the commit before a reflex's receipt moved, the entities that are in the matches or their firings."""
    sides = [side for result in results for side in result[1:] if isinstance(side, dict)]
    entities = {entity for side in sides for entity in side.values() if isinstance(entity, str)}
    later = past.ledger.entries(node=event.entry.node, key="", after=event.entry.seq, data=True)
    for *_, data in takewhile(lambda filed: filed.entry.kind == "firing", later):
        entities |= {entity["id"] for entity in decode(data)["affected_entities"]} if data else set()
    return [a for a in arrived if entities & {a.event.unit.key, *a.change.path[1:2]}] or arrived


def read_by(past: Past, event: Event, most: int, need: Need) -> Json:
    """One of a receipt's inputs, as its render saw it. `Gap.PRUNED` stands also for one past `most` items."""
    receipt, nodes = event.entry, past.nodes(event.entry)
    node = nodes[receipt.node]
    own = _held(past, nodes, [node.driver] if need.this and node.driver else [], receipt.key, receipt.pinned, most)
    if own is None:
        return Gap.PRUNED
    this = _this(nodes, node, receipt.key, own) if need.this else None
    keys = _looked_up(need, nodes[need.node], this) if need.this and not need.each else None
    parts = [need] if keys is None else [Need(need.name, need.node, need.facet, key) for key in keys]
    held = _held(past, nodes, parts, receipt.key, receipt.pinned, most if keys is None else most + 2 * len(keys))
    return Gap.PRUNED if held is None else read(need, nodes[need.node], receipt.key, held.get(need.node, {}), this)


def _looked_up(need: Need, producer: Node, this: Json) -> list[str] | None:
    """The only keys that a lookup can match, if it asks for the field that its collection is keyed by."""
    keyed_by = None if producer.keyed or splits(need) else producer.collections.get(need.facet)
    if not keyed_by or any(rule.path[: len(keyed_by)] == keyed_by for rule in producer.canonicalizer):
        return None
    condition = Condition(chain(need, producer.edition), producer.edition)
    for field, asked in zip(condition.item.equal, [*condition.this.equal, condition.this.many], strict=False):
        if asked and field.path == ("item", *keyed_by):
            with suppress(Rejected):
                found = asked({"this": this})
                values = found if asked is condition.this.many else [found]
                if isinstance(values, list) and all(type(value) in (str, int) for value in values):
                    return [as_key(value) for value in values]
    return None


def this_at(past: Past, nodes: dict[str, Node], node: Node, key: str, seq: int) -> Json:
    """The item that an instance's lookups and joins were for, as of an entry. None if that cannot be told."""
    if not (key and node.driver and any(need.this for need in node.needs)):
        return None
    held = _held(past, nodes, [node.driver], key, seq, _MOST_ITEMS)
    return None if held is None else _this(nodes, node, key, held)


def _this(nodes: dict[str, Node], node: Node, key: str, held: Object) -> Json:
    driver = node.driver
    return driver and read(replace(driver, only=()), nodes[driver.node], key, held.get(driver.node, {}))


def _read_all(nodes: dict[str, Node], node: Node, key: str, held: Object) -> Object:
    this = _this(nodes, node, key, held) if any(need.this for need in node.needs) else None
    return {need.name: read(need, nodes[need.node], key, held.get(need.node, {}), this) for need in node.needs}


def read(need: Need, producer: Node, key: str, truths: Object, this: Json = None) -> Json:
    """An input as instance `key` sees it, given the producer's canonical truths by instance."""
    facet = () if need.facet == ATOMIC else (need.facet,)
    if producer.keyed:
        items = {instance: at(truth, facet) for instance, truth in truths.items()}
    elif need.facet in producer.collections:
        items = truths.get("", {}).get(need.facet, {})
    else:
        return None if (value := at(truths, ("", *facet))) is Gap.ABSENT else value
    given = [
        Row(k, item, "")
        for k, item in items.items()
        if item is not Gap.ABSENT and (item is not None or not producer.keyed)
    ]
    pick, by_group = need.picks(key), groups(need)
    rows = run(chain(need, producer.edition), given, this)
    found = {row.key: row.value for row in rows if pick in (None, row.group if by_group else row.key)}
    return found if pick is None else found or None if gives_many(need) else found.get(pick)


def _slots_read(past: Past, need: Need, producer: Node, key: str, event: Event) -> list[Path]:
    wanted = only_key(need, key)
    if need.facet not in event.entry.moved:
        return []
    if producer.keyed:
        return [() if need.facet == ATOMIC else (need.facet,)] * (wanted in (None, event.unit.key))
    pattern = () if need.facet == ATOMIC else (need.facet, wanted)
    return [slot for slot in past.slots(event.entry) if overlaps(slot, pattern)]


def _seen(need: Need, producer: Node, key: str, this: Json, unit: Unit, net: Change) -> list[Change]:
    changes = list(differences(net))
    if net.before is Gap.PRUNED or not need.clauses or not (unit.key or net.path[1:]) or (need.this and this is None):
        return changes

    def seen(truth: Json) -> Json:
        return read(need, producer, key, {unit.key: truth}, this) or None

    before, after = (_nested(net.path, value) for value in (net.before, net.after))
    if equal(seen(before), seen(after)):
        return []
    # Of an item that it no longer selects, only what took it out matters.
    left = seen(after) is None and net.after is not Gap.ABSENT
    if left:
        return decisive(changes, after, lambda truth: seen(truth) is None)
    return decisive(changes, after, seen) if (need.only or need.fan_out) and Gap.ABSENT not in net[1:] else changes


def _nested(path: Path, value: Json) -> Json:
    if value is Gap.ABSENT and path:
        return {}
    return {path[0]: _nested(path[1:], value)} if path else value


def _computed_behind(node: Node, results: Sequence[Change]) -> tuple[Computed, ...]:
    """The fields that give all of `results` from the inputs alone, if there are such."""
    if node.body.kind == "computed":
        fields, hidden = node.computed, {"prior"}
    else:
        fields = tuple(f for f in node.computed if any(r.path[: len(f.path)] == f.path for r in results))
        hidden = {"prior", "truth"}
        if not all(any(r.path[: len(f.path)] == f.path for f in fields) for r in results):
            return ()
    return () if not results or any(expression(field.cel).reads & hidden for field in fields) else fields


def _inputs_held(past: Past, event: Event, most: int) -> Object | None:
    """Producer → instance → canonical truth, as far as a render read them. None past `most` items, or if pruned."""
    receipt, nodes = event.entry, past.nodes(event.entry)
    return _held(past, nodes, nodes[receipt.node].needs, receipt.key, receipt.pinned, most)


def _held(past: Past, nodes: dict[str, Node], needs: Sequence[Need], own: str, seq: int, most: int) -> Object | None:
    held: Object = {}
    for need in needs:
        producer, name = nodes[need.node], past.history.name_now(need.node, seq)
        places = list(islice(_places(past, need, producer, name, own, seq), most + 1))
        if (most := most - len(places)) < 0:
            return None
        for key, slot in dict.fromkeys(places):
            value = past.value(Unit(name, key), producer, slot, seq)
            if value is Gap.PRUNED:
                return None
            if value is not Gap.ABSENT:
                _merge(held, _nested((need.node, key, *slot), value))
    return held


def _places(past: Past, need: Need, producer: Node, name: str, own: str, seq: int) -> Iterator[tuple[str, Path]]:
    """Every instance and slot that a subscription may have read, and some that it did not."""
    wanted = only_key(need, own)
    if producer.keyed:
        yield from [(wanted, ())] if wanted else ((key, ()) for key, _ in past.ledger.instances(name))
        return
    yield "", ()
    for facet in producer.collections if need.facet == ATOMIC else producer.collections.keys() & {need.facet}:
        if wanted:
            yield "", (facet, wanted)
            continue
        yield from (("", (facet, item)) for item, _ in past.history.as_of().items(Unit(name), facet))
        for later in past.receipts(name, "", after=seq):
            yield from (("", (facet, item)) for item in later.entry.moved.get(facet, ()))


def _merge(into: Object, more: Object) -> None:
    for name, value in more.items():
        if isinstance(into.get(name), dict) and isinstance(value, dict):
            _merge(into[name], value)
        else:
            into[name] = value
