"""Reading truths from a ledger: now, at a receipt and between two, with their files and what they lack."""

from collections.abc import Iterator

from reactor.core.errors import NotFoundError, ReactorError, suggest
from reactor.core.jsonvalue import Json, Object, decode, digest, same
from reactor.core.plan import Node, Plan
from reactor.core.published import unpack
from reactor.core.records import Receipt, Unit
from reactor.dataflow.partial import UNFINISHED, UNWIRED, Gaps
from reactor.ledger.cursors import FIRST, unfinished
from reactor.ledger.history import History
from reactor.ledger.lock import holder_of
from reactor.ledger.reader import Reader, damaged

_ABSENT = object()


class NoTruth(NotFoundError):
    """The node exists, and has no such truth."""


def plan_or_empty(ledger: Reader) -> Plan:
    return compiled[1] if (compiled := ledger.compiled()) else Plan(())


def recorded_plan(ledger: Reader) -> Plan:
    compiled = ledger.compiled()
    if compiled is None:
        raise ReactorError(
            f"Nothing is compiled in {ledger.state}. Run `reactor compile`, or give --project or --state-dir."
        )
    return compiled[1]


def locate(plan: Plan, name: str, key: str | None) -> tuple[Node, str | None]:
    """`name` may also be written `node[key]`."""
    unit = Unit.parse(name)
    return plan.node(unit.node), key if key is not None else unit.key or None


def truth(ledger: Reader, node: Node, key: str | None = None, at: int | None = None) -> Json:
    """A keyed node gives key → truth. `key` picks an instance, or an item of a node's one collection."""
    instance = key if node.keyed else ""
    found = ledger.truths(node.name, instance) if at is None else History(ledger).as_of(at).truths(node.name, instance)
    if node.keyed and key is None:
        return {unit.key: held.value() for unit, held in found.items() if unit.key}
    unit = Unit(node.name, instance or "")
    if unit not in found:
        raise NoTruth(
            f"`{unit}` has no truth{' yet' if at is None else ' at that receipt'}. {_why(ledger, node, unit, at)}"
        )
    if key is None or node.keyed:
        return found[unit].value()
    collections = list(found[unit].collections.values())
    if len(collections) != 1:
        raise NotFoundError(f"`{node.name}` is not keyed, so it has no `{key}`. Leave out the key.")
    if key not in collections[0]:
        raise NoTruth(f"`{node.name}` has no item `{key}`. {suggest(key, list(collections[0])[:1000])}")
    return collections[0][key]


def difference(ledger: Reader, node: Node, key: str | None, before: int | None, after: int | None) -> Object:
    """Between two entries. By default, what the last change of the truth was, in all the instances that it moved."""
    instance = key if node.keyed else ""
    after = ledger.last_change(node.name, instance) if after is None else after
    if after is None:
        raise NoTruth(f"`{Unit(node.name, instance or '')}` has no truth yet, so there is nothing to compare.")
    if before is None:
        before = _set_off_at(ledger, after) if node.keyed and key is None else after - 1
    old, new = (History(ledger).as_of(seq).truths(node.name, instance) for seq in (before, after))
    from reactor.dataflow.canonical import Canonicalizer

    canonical, changes = Canonicalizer(node), []
    for unit in sorted(old.keys() | new.keys()):
        stored: list[Object] = [side[unit].value() if unit in side else {} for side in (old, new)]
        for facet in node.collections:
            _drop_same_items(*(value.get(facet) for value in stored))
        counted = [canonical.truth(value) for value in stored]
        for path, was, now in _changes((), *stored):
            change: Object = {"path": [unit.key, *path] if unit.key and key is None else list(path)}
            change |= {name: value for name, value in (("before", was), ("after", now)) if value is not _ABSENT}
            was, now = (_at(value, path) for value in counted)
            if key is None or node.keyed or path[1:2] == (key,):
                changes.append(change | {"material": was is not now and not same(was, now)})
    return {"node": str(Unit(node.name, key or "")), "from": before, "to": after, "changes": changes}


def _set_off_at(ledger: Reader, seq: int) -> int:
    """The evidence, edit, tick or correction that led to a receipt. Other evidence may have come while it waited."""
    history, entry = History(ledger), ledger.entry(seq)[0]
    wakers = ledger.with_hashes(entry.wake.refs, history.horizon, seq) if isinstance(entry, Receipt) else []
    return max(history.as_of(wakers[0][0].seq if wakers else seq).wave, history.horizon)


def published(ledger: Reader, node: Node, key: str | None, at: int | None = None) -> dict[str, str]:
    """Name → hash, for the standing truth or the one at entry `at`."""
    if node.keyed and key is None:
        raise NotFoundError(f"`{node.name}` is keyed, and each instance has its own files. Give a key.")
    unit = Unit(node.name, key if node.keyed and key else "")
    if at is None:
        standing = ledger.head("truth", unit)
        return dict(standing[0].files) if standing else {}
    return next((version.files for version in History(ledger).as_of(at).versions(*unit, 1)), {})


def named_file(ledger: Reader, node: Node, key: str | None, name: str, at: int | None = None) -> bytes:
    files = published(ledger, node, key, at)
    if name not in files:
        hint = suggest(name, files) if files else "Its truth came with none."
        raise NotFoundError(f"`{Unit(node.name, key or '')}` has published no file `{name}`. {hint}")
    return read_file(ledger, files[name])


def read_file(ledger: Reader, content: str) -> bytes:
    stored = ledger.filed("file", content)
    if not (stored and stored.data):
        raise NotFoundError("That file was pruned. Look in an export from before then.")
    if digest(data := unpack(decode(stored.data))) != content:
        raise damaged(ledger.state, f"the file in entry {stored.entry.seq} does not match its hash")
    return data


def gaps_in(ledger: Reader, plan: Plan) -> Gaps:
    """Beside the units that a receipt says are behind, it counts those that have none to say so."""
    unwired = ((Unit(node.name), UNWIRED) for node in plan.nodes if node.unwired)
    # A truth that is being made again is behind only once nothing is left to finish that.
    begun = (unit for unit, which in unfinished(ledger).items() if which == FIRST or not holder_of(ledger.state))
    return Gaps(plan, [*unwired, *((unit, UNFINISHED) for unit in begun), *ledger.behind()])


def lacking(missing: Object) -> str:
    """What `Gaps.missing` gives, in words."""
    named = [f"`{unit['node']}` ({unit['status']})" for unit in missing["missing"][:5]]
    more: int = missing["missingCount"] - len(named)
    return "lacks " + ", ".join(named) + f" and {more:,} more" * (more > 0)


def _drop_same_items(was: Json, now: Json) -> None:
    """So that a large collection is not canonicalized for the sake of one item."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in [key for key, item in was.items() if key in now and same(item, now[key])]:
            del was[key], now[key]


def _why(ledger: Reader, node: Node, unit: Unit, at: int | None) -> str:
    last = ledger.head("receipt", unit)
    if at is not None:
        return "Pick a later one from `reactor receipts list`."
    if last and last[0].reason:
        return f"Its last receipt says: {last[0].reason}"
    if unit.key:
        return suggest(unit.key, ledger.page(node.name, "", 1000))
    if node.gateway:
        return f"Send it evidence with `reactor ingest {node.name} FILE`."
    return "It renders once its inputs are published; see `reactor status`."


def _changes(path: tuple[str, ...], was: Json, now: Json) -> Iterator[tuple[tuple[str, ...], Json, Json]]:
    if isinstance(was, dict) and isinstance(now, dict):
        for name in sorted(was.keys() | now.keys()):
            yield from _changes((*path, name), was.get(name, _ABSENT), now.get(name, _ABSENT))
    elif not same(was, now):
        yield path, was, now


def _at(value: Json, path: tuple[str, ...]) -> Json:
    for name in path:
        value = value.get(name, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
