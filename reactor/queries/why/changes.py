"""What receipts changed: single values before and after, and the patterns that pick among them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from reactor.core.jsonvalue import Json, Object, same
from reactor.core.plan import ATOMIC, Node, Path, Plan
from reactor.core.records import Compiled, Receipt, Unit
from reactor.dataflow.canonical import Canonicalizer
from reactor.ledger.history import History, items_of
from reactor.ledger.reader import END, Reader, damaged

Pattern: TypeAlias = tuple[str | None, ...]  # None stands for any key


class Gap(Enum):
    ABSENT = "absent"
    PRUNED = "pruned"


class Change(NamedTuple):
    path: Path
    before: Json
    after: Json


def equal(left: Json, right: Json) -> bool:
    return left is right if isinstance(left, Gap) or isinstance(right, Gap) else same(left, right)


def overlaps(path: Path, pattern: Pattern) -> bool:
    """Whether one lies inside the other."""
    return all(wanted in (None, name) for name, wanted in zip(path, pattern, strict=False))


def at(value: Json, path: Path) -> Json:
    for name in path:
        if isinstance(value, list) and name.isdecimal() and len(name) < 10 and int(name) < len(value):
            value = value[int(name)]
        elif value is not Gap.PRUNED:
            value = value.get(name, Gap.ABSENT) if isinstance(value, dict) else Gap.ABSENT
    return value


def differences(change: Change, pattern: Pattern = ()) -> Iterator[Change]:
    """The smallest parts of `change` that differ, inside `pattern`. A list is one value, unless it is indexed."""
    path, before, after = change
    if not overlaps(path, pattern) or (before is not Gap.PRUNED and equal(before, after)):
        return
    members = sorted({name for side in (before, after) if isinstance(side, dict) for name in side})
    if before is Gap.PRUNED:
        yield change
        return
    if len(pattern) > len(path):
        names = members if (wanted := pattern[len(path)]) is None else [wanted]
    elif members and (not path or (isinstance(before, dict) and isinstance(after, dict))):
        names = members
    else:
        yield change
        return
    for name in names:
        yield from differences(Change((*path, name), at(before, (name,)), at(after, (name,))), pattern)


def decisive(changes: Sequence[Change], after: Object, result: Callable[[Object], Json]) -> list[Change]:
    """Those of `changes` to `after` without which `result` would differ, or that alone would move it.

    If they do not add up to the result, the changes only work together, and all are kept.
    """
    before = after
    for change in changes:
        before = _put(before, change.path, change.before)
    old, new = result(before), result(after)
    kept = [
        change
        for change in changes
        if not equal(result(_put(after, change.path, change.before)), new)
        or not equal(result(_put(before, change.path, change.after)), old)
    ]
    for change in kept:
        before = _put(before, change.path, change.after)
    return kept if equal(result(before), new) else list(changes)


def _put(holder: Json, path: Path, value: Json) -> Json:
    if not path:
        return value
    members = dict(holder) if isinstance(holder, dict) else {}
    members[path[0]] = _put(members.get(path[0]), path[1:], value)
    return {name: member for name, member in members.items() if member is not Gap.ABSENT}


class Event(NamedTuple):
    """An entry. `unit` has the name that its node goes by now."""

    entry: Any
    hash: str
    unit: Unit


class Past:
    """A `History`, with its values as the contracts of the time counted them.

    A slot is the path of a whole truth, of a facet, or of one item of a collection.
    """

    def __init__(self, ledger: Reader) -> None:
        self.ledger, self.history = ledger, History(ledger)
        self._plans: dict[str, dict[str, Node]] = {}
        self._canonicalizers: dict[str, Canonicalizer] = {}

    def event(self, entry: Any, entry_hash: str) -> Event:
        return Event(entry, entry_hash, Unit(self.history.name_now(entry.node, entry.seq), entry.key))

    def entry(self, seq: int) -> Event:
        return self.event(*self.ledger.entry(seq))

    def named(self, hashes: Iterable[str], after: int, until: int) -> list[Event]:
        """The entries with these hashes, newest first. They lie just below `until`, where the search starts."""
        return [self.event(*found) for found in self.ledger.with_hashes(hashes, after, until)]

    def receipts(self, node: str, key: str | None, after: int = 0, until: int = END) -> Iterator[Event]:
        """Newest first."""
        for receipt, receipt_hash in self.history.backwards(node, key, after, until):
            yield Event(receipt, receipt_hash, Unit(node, receipt.key))

    def unfinished(self, node: str) -> Iterator[Event]:
        """The last receipt of each instance that has failed or is suspended."""
        heads = (self.ledger.head("receipt", unit) for unit, _ in self.ledger.behind(node))
        return (self.event(*head) for head in heads if head)

    def plans(self, until: int) -> Iterator[tuple[Compiled, Plan]]:
        """From the one in force at an entry, back to the first."""
        while compiled := self.ledger.compiled(until):
            yield compiled
            until = compiled[0].seq - 1

    def nodes(self, receipt: Receipt) -> dict[str, Node]:
        """The plan that a receipt was made under."""
        if receipt.plan not in self._plans:
            if not (compiled := self.ledger.compiled(receipt.seq)):
                raise damaged(self.ledger.state, f"receipt {receipt.seq} has no plan")
            self._plans[receipt.plan] = {node.name: node for node in compiled[1].nodes}
        return self._plans[receipt.plan]

    def node(self, receipt: Receipt) -> Node:
        return self.nodes(receipt)[receipt.node]

    def canonicalizer(self, node: Node) -> Canonicalizer:
        if node.fingerprint not in self._canonicalizers:
            self._canonicalizers[node.fingerprint] = Canonicalizer(node)
        return self._canonicalizers[node.fingerprint]

    def slots(self, receipt: Receipt, *, stored: bool = False) -> list[Path]:
        """Where a receipt moved its truth or, if `stored`, where it may have changed it at all."""
        if stored and receipt.status == "rendered" and (patch := self.history.patch(receipt.seq)):
            if receipt.key:
                return [()]
            return list(dict.fromkeys([*self.slots(receipt), *((facet,) for facet in patch.fields), *items_of(patch)]))
        if receipt.key and receipt.seq > self.history.horizon:
            return [()] * bool(receipt.moved)
        facets = [(facet, keys) for facet, keys in sorted(receipt.moved.items()) if facet != ATOMIC]
        found: list[Path] = [(facet, key) for facet, keys in facets for key in keys]
        return found + [(facet,) for facet, keys in facets if not keys] or [()] * bool(receipt.moved)

    def change(self, unit: Unit, node: Node | None, slot: Path, first: int, last: int) -> Change:
        """What the receipts from `first` to `last` did to a slot: as `node` counts it, or with None as stored."""
        return Change(slot, self.value(unit, node, slot, first - 1), self.value(unit, node, slot, last))

    def value(self, unit: Unit, node: Node | None, slot: Path, seq: int) -> Json:
        """As of entry `seq`. Unless it is an instance's, a collection comes without its items."""
        if seq < self.history.horizon:
            return Gap.PRUNED
        then = self.history.as_of(seq)
        if len(slot) == 2 and not unit.key:
            found = then.item(unit.node, slot[0], slot[1], Gap.ABSENT)
            truth = found if isinstance(found, Gap) else {slot[0]: {slot[1]: found}}
        elif (held := then.outline(unit)) is None:
            truth = Gap.ABSENT
        else:
            truth = (then.truths(*unit)[unit] if unit.key and held.collections else held).value()
        return at(truth if node is None or isinstance(truth, Gap) else self.canonicalizer(node).truth(truth), slot)
