"""The walk from a receipt back to the evidence, edits, lapses, verdicts and corrections behind it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice

from msgspec.structs import replace

from reactor.core.errors import NotFoundError, UsageError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.plan import EDITION, Node, Path
from reactor.core.records import Evidence, Receipt, Unit
from reactor.dataflow.corrections import CORRECTION
from reactor.dataflow.matching import Condition
from reactor.dataflow.operators import chain, described, only_key
from reactor.ledger.reader import END
from reactor.queries.why.changes import Change, Event, Gap, Past, Pattern, at, differences, overlaps
from reactor.queries.why.inputs import Arrival, arrivals, bearing, matched, this_at

SHOWN = 20  # causes of a hop, and changes in each of them
_WEIGHED = 200  # changes among which those are chosen
_MOST_HOPS = 200  # past this, one cause is followed from each hop, so that every path still reaches its root
_STEP = re.compile(r"""\.?(?:\["([^"]*)"\]|\['([^']*)'\]|\[([^\]]+)\]|([^.\[\]]+))""")


@dataclass(slots=True, eq=False)
class Hop:
    """`changes` has only what bore on the hops below, and `causes` which of their changes bore on this one.

    `more` says that it has causes which are not listed.
    """

    event: Event
    depth: int = 0
    changes: dict[Path, Change] = field(default_factory=dict)
    causes: dict["Hop", list[Path]] = field(default_factory=dict)
    first: bool = False
    more: bool = False
    more_changes: bool = False


def walk(past: Past, target: Hop, max_depth: int | None) -> list[Hop]:
    """Newest first. A cause is older than all that it caused, so it is complete by the time it is visited."""
    hops, visited = {(target.event.entry.seq, target.event.unit): target}, []
    waiting = [(-target.event.entry.seq, target.event.unit)]
    while waiting:
        seq, unit = heappop(waiting)
        visited.append(hop := hops[-seq, unit])
        if not isinstance(hop.event.entry, Receipt):
            continue
        found = _causes(past, hop, SHOWN if len(hops) < _MOST_HOPS else 1)
        if hop.depth == max_depth:
            hop.more = bool(found)
            continue
        for event, changes in found:
            place = event.entry.seq, event.unit
            if place not in hops:
                hops[place] = Hop(event)
                heappush(waiting, (-event.entry.seq, event.unit))
            cause = hops[place]
            cause.depth = max(cause.depth, hop.depth + 1)
            cause.changes |= {change.path: change for change in changes[:SHOWN]}
            cause.more_changes |= bool(changes[SHOWN:])
            hop.causes.setdefault(cause, []).extend(change.path for change in changes[:SHOWN])
    return visited


def _causes(past: Past, hop: Hop, most: int) -> list[tuple[Event, list[Change]]]:
    receipt, unit, node = hop.event.entry, hop.event.unit, past.node(hop.event.entry)
    tries, settled = [receipt], None
    for earlier, *_ in past.receipts(*unit, until=receipt.seq - 1):
        if earlier.status not in ("failed", "suspended") or node.folds:
            settled = earlier
            break
        tries.append(earlier)
    standing = None if settled is None or settled.retired else settled
    hop.first = standing is None
    since = settled.pinned if settled else 0
    found: list[tuple[Event, list[Change]]] = []
    added = standing is None and tries[-1].wake.source == "self"
    if (added or (standing and standing.contract != receipt.contract)) and not receipt.retired:
        found += _edit(past, hop.event, node, since)
    if standing and receipt.epoch != standing.epoch and receipt.epoch:
        found.append((past.entry(receipt.epoch), []))
    for verdict in filter(None, (past.ledger.filed("verdict", approval) for approval in receipt.verdicts)):
        found.append((past.event(verdict.entry, verdict.hash), []))
    if not receipt.retired and receipt.inputs.get(CORRECTION) != (standing and standing.inputs.get(CORRECTION)):
        found += _correction(past, hop.event, since)
    if node.gateway:
        delivered = [e for e in past.named(receipt.wake.refs, 0, receipt.seq) if isinstance(e.entry, Evidence)]
        hop.more = len(delivered) > most
        return [(event, []) for event in delivered[:most]] + found
    arrived = list(islice(_arrivals(past, hop.event, tries, standing, since, added, found), _WEIGHED + 1))
    if node.watches:
        arrived = matched(past, hop.event, list(hop.changes.values()), arrived)
    elif standing and len(arrived) + len(found) > 1 and len(arrived) <= _WEIGHED:
        arrived = bearing(past, hop.event, list(hop.changes.values()), arrived) or ([] if found else arrived)
    if hop.first and not arrived and not found:  # an empty first truth feeds a node, though it gives it nothing
        found = [(event, []) for event in past.named(receipt.wake.refs, since, receipt.pinned)[:1]]
    behind: dict[int, tuple[Event, list[Change]]] = {}
    for event, change in arrived:
        behind.setdefault(event.entry.seq, (event, []))[1].append(change)
    hop.more = len(behind) > most or len(arrived) > _WEIGHED
    return list(behind.values())[:most] + found


def _correction(past: Past, event: Event, since: int) -> list[tuple[Event, list[Change]]]:
    """The one that has come to stand, or else a withdrawal after entry `since`. One that has lapsed is no cause."""
    mark = event.entry.inputs.get(CORRECTION)
    for entry, entry_hash, _ in past.history.entries(*event.unit, "correction", until=event.entry.seq):
        if entry_hash == mark or (not mark and entry.withdrawn and entry.seq > since):
            return [(past.event(entry, entry_hash), [])]
    return []


def _arrivals(
    past: Past,
    event: Event,
    tries: list[Receipt],
    standing: Receipt | None,
    since: int,
    added: bool,
    edits: list[tuple[Event, list[Change]]],
) -> Iterator[Arrival]:
    """An input that moved with no receipt behind it did so by an edit of its producer, which goes into `edits`."""
    receipt, nodes, key = event.entry, past.nodes(event.entry), event.unit.key
    needs, driver = nodes[receipt.node].needs, nodes[receipt.node].driver
    if receipt.retired:
        needs = tuple(need for need in needs if need.each and (need.this or need is driver))
    elif standing:
        needs = tuple(need for need in needs if standing.inputs.get(need.name) != receipt.inputs.get(need.name))
    if not needs:
        return
    if driver and driver.only and any(need.this for need in needs):  # what it hides may have chosen the matches
        matched_on = Condition(chain(next(need for need in needs if need.this)), EDITION).members
        shown = replace(driver, only=(*driver.only, *matched_on) if matched_on else ())
        needs = (shown, *(need for need in needs if need is not driver))
    this = this_at(past, nodes, nodes[receipt.node], key, receipt.pinned)
    refs = {ref for tried in tries for ref in tried.wake.refs}
    woken_by = past.named(refs, since, receipt.pinned)
    # A start wakes what is behind in the name of the plan, since the wakes of a crashed process are lost.
    told = (
        added
        or nodes[receipt.node].watches
        or (refs and sum(isinstance(e.entry, Receipt) for e in woken_by) == len(refs))
    )
    for need in needs:
        producer, name = nodes[need.node], past.history.name_now(need.node, receipt.seq)
        if told:
            events = [e for e in woken_by if e.unit.node == name and isinstance(e.entry, Receipt)]
        else:
            events = list(past.receipts(name, only_key(need, key) if producer.keyed else "", since, receipt.pinned))
        # With its own item gone, a pair is retired whatever became of the other.
        events = [] if need.this and receipt.retired and this is None else events
        explained = False
        for arrival in arrivals(past, need, producer, key, events, this):
            explained = True
            yield arrival
        if standing and not explained and standing.plan != receipt.plan:
            edits += _edit(past, event, producer, since)
    if receipt.retired and not edits and standing and standing.contract != receipt.contract:
        edits += _edit(past, event, nodes[receipt.node], since)


def _edit(past: Past, event: Event, node: Node, since: int) -> list[tuple[Event, list[Change]]]:
    """The compile after entry `since` that gave `node` its contract, with what it changed."""
    seq, was = 0, None
    for compiled, plan in past.plans(event.entry.seq):
        was = next((other for other in plan.nodes if other.identity == node.identity), None)
        if was is None or was.fingerprint != node.fingerprint:
            break
        seq, was = compiled.seq, None
    if seq <= since:
        return []
    unit = event.unit._replace(node=past.history.name_now(node.name, event.entry.seq), key="")
    changes = differences(Change((), _contract_of(was), _contract_of(node))) if was else [Change((), Gap.ABSENT, {})]
    return [(past.entry(seq)._replace(unit=unit), list(changes))]


def _contract_of(node: Node) -> Object:
    """What a contract's fingerprint covers, much as its author wrote it."""
    return {
        **{section: words for section, words in node.words.items() if section != "Requires"},
        "Requires": list(map(described, node.needs)),
        "computed": {".".join(field.path): field.cel for field in node.computed},
        "materiality": [
            f"{rule.kind}: {'.'.join(rule.part + rule.path)} {rule.step or ''}".strip() for rule in node.canonicalizer
        ],
        "checks": [check.cel or check.words for check in node.checks],
        "keys": {facet: ".".join(path) for facet, path in node.collections.items()},
        "schema": node.schema,
        "cadence": [
            f"{cadence.cron} {cadence.zone}".strip() or f"every {cadence.every} s" for cadence in node.cadences
        ],
        "body": {"kind": node.body.kind, "function": node.body.function, "code": node.body.code[:12]}
        | node.body.program,
        "pure": node.pure,
    }


def split_field(nodes: Collection[str], name: str, field: str | None = None) -> tuple[str, str | None]:
    """A field may follow its node's name, as an input is named: `node.facet`, or `node[key].a.b`."""
    if field is None and Unit.parse(name).node not in nodes:
        for dot in reversed([found.start() for found in re.finditer(r"\.", name[:1000])]):
            if Unit.parse(name[:dot]).node in nodes:
                return name[:dot], name[dot + 1 :]
    return name, field


def field_path(written: str) -> tuple[str, ...]:
    """`a.b`, with a name that holds a dot in brackets: `fires[a.b].Name`. A JSON Pointer will do too."""
    if written.startswith("/"):
        return tuple(step.replace("~1", "/").replace("~0", "~") for step in written[1:].split("/"))
    bare = re.sub(r"^\$(?=[.\[])", "", written)
    steps = list(_STEP.finditer(bare))
    if not steps or "".join(step[0] for step in steps) != bare:
        raise UsageError(f"`{written}` is not a field path. Write it as `a.b`, or `items[KEY].b`.")
    return tuple(step[step.lastindex or 0] for step in steps)


def patterns_for(past: Past, node: Node, key: str | None, field: str | None) -> list[Pattern]:
    """As in a contract, a path may leave out the collection and the key that stand above its field."""
    path, item = field_path(field) if field else (), None if node.keyed else key
    if item is not None and not node.collections:
        raise NotFoundError(f"`{node.name}` is not keyed, so it has no `{key}`. Leave out the key.")
    facets = [path[0]] if path and path[0] in node.collections else list(node.collections)
    inner = path[1:] if path[:1] == tuple(facets) else path
    if inner != path and inner[:1] == ("*",):
        inner = inner[1:]
        if item is None:
            return [(path[0], None, *inner)]
    if item is not None:
        return [(facet, item, *inner[inner[:1] == (item,) :]) for facet in facets]
    if not inner or (inner == path and (path[0] in node.facets or not facets)):
        return [path]
    inside: list[Pattern] = [(facet, None, *inner) for facet in facets]
    if node.keyed:
        return [path, *inside]
    stands = past.value(Unit(node.name), None, path[: 1 + (inner != path)], END) is not Gap.ABSENT
    stood = stands or (inner != path and any(past.history.item_receipts(node.name, path[0], path[1])))
    return [path] if stood else inside


def last_change(past: Past, node: Node, key: str | None, patterns: list[Pattern], until: int) -> Hop | None:
    """A field that is immaterial is followed as it is stored."""
    stored = not any(_counts(past, node, pattern) for pattern in patterns)
    keys = [(key or "" if node.keyed else "", until)] if key or not node.keyed else past.ledger.instances(node.name)
    best: Hop | None = None
    for instance, last in keys:
        floor = best.event.entry.seq if best else 0
        if last <= floor:
            break
        events = _candidates(past, Unit(node.name, instance), patterns, floor, until)
        best = next((hop for event in events if (hop := hop_of(past, event, patterns, stored)).changes), best)
    return best


def hop_of(past: Past, event: Event, patterns: list[Pattern], stored: bool = False) -> Hop:
    changes = list(islice(_own_changes(past, event, patterns, stored), SHOWN + 1))
    return Hop(event, changes={change.path: change for change in changes[:SHOWN]}, more_changes=bool(changes[SHOWN:]))


def no_such_part(past: Past, node: Node, key: str | None, field: str | None) -> NotFoundError:
    instance = (key or next((k for k, _ in past.ledger.instances(node.name)), "")) if node.keyed else ""
    truth = past.ledger.truths(node.name, instance).get(Unit(node.name, instance))
    held = truth.collections if truth else {}
    if key is not None and not node.keyed and not any(key in items for items in held.values()):
        keys = [item for items in held.values() for item in islice(items, 1000)]
        return NotFoundError(f"`{node.name}` has no item `{key}`. {suggest(key, keys)}")
    samples = [(facet, item) for facet, items in held.items() for item in islice(items.values(), 20)]
    known = {
        path for facet, value in [*(truth.fields.items() if truth else ()), *samples] for path in _paths(facet, value)
    }
    known |= {path.partition(".")[2] for path in known if path.partition(".")[0] in held} - {""}
    return NotFoundError(f"`{node.name}` never had a field `{field}`. {suggest(field or '', known)}")


def _candidates(past: Past, unit: Unit, patterns: list[Pattern], after: int, until: int) -> Iterator[Event]:
    """Newest first. For one item, only the receipts that stored it."""
    facet, item = (*patterns[0], None, None)[:2]
    if len(patterns) == 1 and facet and item and not unit.key and _is_collection(past, unit, facet):
        yield from map(past.entry, past.history.item_receipts(unit.node, facet, item, until))
        until = min(until, past.history.horizon)
    yield from past.receipts(*unit, after, until)


def _is_collection(past: Past, unit: Unit, facet: str) -> bool:
    last = next(past.receipts(*unit), None)
    return last is not None and facet in past.node(last.entry).collections


def _own_changes(past: Past, event: Event, patterns: list[Pattern], stored: bool) -> Iterator[Change]:
    receipt = event.entry
    for slot in past.slots(receipt, stored=stored):
        if wanted := [pattern for pattern in patterns if overlaps(slot, pattern)]:
            made = past.change(event.unit, None if stored else past.node(receipt), slot, receipt.seq, receipt.seq)
            yield from (change for pattern in wanted for change in differences(made, pattern))


def _counts(past: Past, node: Node, pattern: Pattern) -> bool:
    path = tuple(name or "" for name in pattern)
    probe: Object = {}
    # A list is transparent to the rules, so an index in the path says nothing.
    path = path[:2] + tuple(name for name in path[2:] if not name.isdecimal())
    for name in reversed(path):
        probe = {name: probe}
    return at(past.canonicalizer(node).truth(probe), path) is not Gap.ABSENT


def _paths(name: str, value: object) -> Iterator[str]:
    yield name
    for member, inner in value.items() if isinstance(value, dict) else ():
        yield from _paths(f"{name}.{member}", inner)
