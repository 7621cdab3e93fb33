"""Which receipt a question is about: the last that changed the truth, or the part of it that is asked for."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from reactor.core.errors import NotFoundError, UsageError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.explain.changes import Change, Event, Gap, Past, Pattern, at, differences, overlaps
from reactor.explain.walk import SHOWN, Hop
from reactor.ledger.reader import END

_STEP = re.compile(r"""\.?(?:\["([^"]*)"\]|\['([^']*)'\]|\[([^\]]+)\]|([^.\[\]]+))""")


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
