"""Why a node has not rendered: what holds it, and where the news above it stopped."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.errors import NotFoundError, suggest
from reactor.core.jsonvalue import Json
from reactor.core.plan import ATOMIC, Need, Node
from reactor.core.records import Unit
from reactor.dataflow.operators import described, in_lane, only_key, ungrouped
from reactor.ledger.history import AsOf
from reactor.ledger.reader import BEHIND, END
from reactor.queries.why.changes import Event, Gap, Past, differences
from reactor.queries.why.inputs import arrivals, this_at

_NAMED = 4  # fields or keys in one reason
_MOST_NOTES = 20


class Note(NamedTuple):
    """`cause` is one word for programs, and `seq` the entry that shows it."""

    unit: Unit
    seq: int | None
    cause: str
    reason: str


def not_rendered(past: Past, then: AsOf, name: str, key: str | None, changed: Event | None) -> list[Note]:
    """All that had happened by `then`, since the receipt that last `changed` the truth, without changing it."""
    nodes = {each.name: each for each in then.plan.nodes}
    node = nodes[name]
    last = _last(past, node, key, then)
    if last is None:
        return list(_waiting(past, nodes, node, key))
    whole = node.keyed and key is None
    notes = [] if whole and last.entry.status != "rendered" else list(_own(past, then, node, last, changed))
    if whole:
        notes += _behind(past, then, node.name)
    if last.entry.contract != node.fingerprint and not last.entry.retired:
        notes.append(Note(last.unit, None, "behind", "its contract was edited, and it renders at the next run"))
    since = min(last.entry.pinned, changed.entry.seq) if changed else last.entry.pinned
    above = _above(past, then, node, key if node.keyed else "", since, last.entry.pinned, set())
    found = dict.fromkeys([*notes, *above])
    # Of the times when nothing was new, one tells enough. What holds a node up must not be crowded out by the rest.
    latest = {note.unit: note for note in reversed(found)}
    telling = (note for note in found if note.cause != "unchanged" or latest[note.unit] is note)
    return sorted(telling, key=lambda note: note.cause not in (*BEHIND, "behind"))[:_MOST_NOTES]


def _last(past: Past, node: Node, key: str | None, then: AsOf | None = None) -> Event | None:
    if node.keyed and key is None and (then is None or then.is_now):
        return next((past.entry(seq) for _, seq in past.ledger.instances(node.name)), None)
    return next(past.receipts(node.name, key if node.keyed else "", until=then.at if then else END), None)


def _leading_to(past: Past, last: Event, after: int) -> list[Event]:
    """A unit's receipts after an entry, as far as its `last`, newest first."""
    return list(islice(past.receipts(*last.unit, after, last.entry.seq), _MOST_NOTES))


def _behind(past: Past, then: AsOf, name: str) -> Iterator[Note]:
    earlier = (past.entry(seq) for _, seq, _ in then.units(name, *BEHIND)) if not then.is_now else None
    return map(_unfinished, islice(earlier or past.unfinished(name), _NAMED))


def _own(past: Past, then: AsOf, node: Node, last: Event, changed: Event | None) -> Iterator[Note]:
    if last.entry.status in BEHIND:
        yield _unfinished(last)
    for event in _leading_to(past, last, changed.entry.seq if changed else 0):
        if (receipt := event.entry).status not in BEHIND and not receipt.retired:
            yield Note(last.unit, receipt.seq, "unread", _moved_only(event)) if receipt.moved else _unmoved(past, event)
    for mail in then.last(node.name, "", 1, "evidence") if node.gateway else ():
        if mail.seq > last.entry.cursor:
            yield Note(last.unit, mail.seq, "behind", "has evidence that it has yet to take")


def _waiting(past: Past, nodes: dict[str, Node], node: Node, key: str | None) -> Iterator[Note]:
    unit = Unit(node.name, key or "" if node.keyed else "")
    driver = node.driver
    if driver and key is not None:
        yield from _no_instance(past, nodes, unit, driver)
        return
    silent = [
        nodes[n.node] for n in ([driver] if driver else node.needs) if past.ledger.last_change(n.node, None) is None
    ]
    if node.gateway and not past.ledger.head("evidence", unit):
        yield Note(unit, None, "waiting", f"has had no evidence. Send some with `reactor ingest {node.name} FILE`")
    elif silent and len(silent) == (1 if driver else len(node.needs)):
        yield Note(unit, None, "waiting", f"waits for {_listed([p.name for p in silent], 'or')} to publish")
        for producer in list({p.name: p for p in silent}.values())[:_NAMED]:
            last = _last(past, producer, None)
            stuck = list(islice(past.unfinished(producer.name), _NAMED)) or [last] if last else []
            yield from map(_unfinished, stuck) if stuck else islice(_waiting(past, nodes, producer, None), _NAMED)
    elif driver:
        reason = f"has no instance yet: `{described(driver)}` selects no item, or its first renders have not ended"
        yield Note(unit, None, "waiting", reason)
    else:
        yield Note(unit, None, "behind", "has not had its turn. It renders at the next run, once an input is there")


def _no_instance(past: Past, nodes: dict[str, Node], unit: Unit, driver: Need) -> Iterator[Note]:
    producer = nodes[driver.node]
    source, slot = (
        (Unit(driver.node, unit.key), ()) if producer.keyed else (Unit(driver.node), (driver.facet, unit.key))
    )
    joins = [need for need in nodes[unit.node].needs if need.each and need.this]
    if joins and this_at(past, nodes, nodes[unit.node], unit.key, END) is not None and "/" in unit.key:
        yield Note(unit, None, "filtered", f"has no instance: `{described(joins[0])}` makes no such pair")
    elif in_lane(driver) and past.value(source, None, slot, END) is not Gap.ABSENT:
        cause = (
            f"`{described(driver)}` does not select its item" if driver.clauses else "its item has not reached it yet"
        )
        yield Note(unit, None, "filtered" if driver.clauses else "behind", f"has no instance: {cause}")
    elif producer.keyed and in_lane(driver):
        try:
            last = _last(past, producer, unit.key)
            above = [_unfinished(last)] if last else list(_waiting(past, nodes, producer, unit.key))
        except NotFoundError:
            above = []
        if not above:
            raise _no_key(past, unit)
        yield Note(unit, None, "waiting", f"has no instance, since `{source}` has no truth")
        yield from above
    else:
        raise _no_key(past, unit)


def _no_key(past: Past, unit: Unit) -> NotFoundError:
    known = past.ledger.page(unit.node, "", 1000)
    return NotFoundError(f"`{unit.node}` never had an instance `{unit.key}`. {suggest(unit.key, known)}")


def _above(
    past: Past, then: AsOf, node: Node, key: str | None, since: int, read: int, seen: set[tuple[str, str | None]]
) -> Iterator[Note]:
    """Each producer's receipts after entry `since`, and why they went no further. A None `key` is any instance.

    What reached the node by entry `read` has had its answer in the node's own receipts.
    """
    nodes = {each.name: each for each in then.plan.nodes}
    for need in node.needs:
        producer = nodes[need.node]
        wanted = None if need.each and key is None else only_key(need, key or "")
        instance = wanted if producer.keyed else ""
        last, this = _last(past, producer, instance, then), need.this and this_at(past, nodes, node, key or "", then.at)
        if instance is None:
            yield from _behind(past, then, need.node)
        if last and last.entry.status in BEHIND:
            yield _unfinished(last)
        for event in _leading_to(past, last, since) if last else ():
            if (receipt := event.entry).status in BEHIND:
                continue
            if receipt.moved and node.watches:
                yield Note(event.unit, receipt.seq, "filtered", f"{_moved_only(event)}, which changes no match")
            elif receipt.seq > read or not any(arrivals(past, _as_read(need, key), producer, key or "", [event], this)):
                yield _stopped(past, Unit(node.name, key or ""), need, producer, event, this)
        if (need.node, instance) not in seen and len(seen) < 1000:
            seen.add((need.node, instance))
            yield from _above(past, then, producer, instance, since, max(read, last.entry.pinned if last else 0), seen)


def _as_read(need: Need, key: str | None) -> Need:
    """Asked about all of its instances, a keyed node reads what any of them would."""
    return need if key or not (need.each or need.this) else ungrouped(need)


def _stopped(past: Past, reader: Unit, need: Need, producer: Node, last: Event, this: Json) -> Note:
    receipt = last.entry
    if not receipt.moved:
        return _unmoved(past, last)
    asked = _as_read(need, reader.key)
    if arrival := next(arrivals(past, asked, producer, reader.key, [last], this), None):
        # Of a keyed node as a whole, or of values that are pruned, it cannot be told that a render is due.
        standing = past.ledger.head("truth", reader)
        if standing and arrival.change.before is not Gap.PRUNED:
            return Note(
                last.unit, receipt.seq, "behind", f"moved what `{reader}` reads, which has yet to have its turn"
            )
        return Note(last.unit, receipt.seq, "unread", f"{_moved_only(last)}, and `{reader}` has not rendered on that")
    if any(arrivals(past, replace(asked.bare(), each=in_lane(asked)), producer, reader.key, [last])):
        said = f"{_moved_only(last)}, which `{described(need)}` leaves out of `{reader}`"
        if producer.keyed and not need.only:  # it is the instance that is left out, and none of its fields
            said = f"moved, but is not among what `{described(need)}` gives `{reader}`"
        return Note(last.unit, receipt.seq, "filtered", said)
    return Note(last.unit, receipt.seq, "unread", f"{_moved_only(last)}, which `{reader}` does not read")


def _unfinished(event: Event) -> Note:
    receipt = event.entry
    cause = "retired" if receipt.retired else receipt.status
    return Note(event.unit, receipt.seq, cause, receipt.reason if receipt.retired else f"{cause}: {receipt.reason}")


def _unmoved(past: Past, event: Event) -> Note:
    receipt = event.entry
    if receipt.status == "skipped":
        return Note(event.unit, receipt.seq, "unchanged", f"skipped: {receipt.reason}")
    made = (
        past.change(event.unit, None, slot, receipt.seq, receipt.seq) for slot in past.slots(receipt, stored=True)[:20]
    )
    held = past.node(receipt).collections
    paths = [change.path for each in made for change in differences(each)]
    if fields := sorted({".".join(path[2:] if path[2:] and path[0] in held else path) for path in paths}):
        return Note(event.unit, receipt.seq, "immaterial", f"changed only what does not count: {_listed(fields)}")
    return Note(event.unit, receipt.seq, "unchanged", "rendered, and nothing that counts moved")


def _moved_only(event: Event) -> str:
    moved = [(facet, keys) for facet, keys in sorted(event.entry.moved.items()) if facet != ATOMIC]
    names = [name for facet, keys in moved for name in ([f"{facet}[{key}]" for key in keys] or [facet])]
    return f"moved only {_listed(names)}" if names else "published an empty truth"


def _listed(names: list[str], joint: str = "and") -> str:
    shown = [f"`{name}`" for name in dict.fromkeys(names)]
    if len(shown) > _NAMED:
        shown[_NAMED - 1 :] = [f"{len(shown) - _NAMED + 1:,} more"]
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
