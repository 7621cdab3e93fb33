"""Single values out of a ledger's past, with no truth restored whole."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reactor.core.jsonvalue import Json
from reactor.core.plan import ATOMIC, Node, Path, Plan
from reactor.core.records import Compiled, Receipt, Unit
from reactor.explain.changes import Change, Gap, at
from reactor.ledger.history import History, items_of
from reactor.ledger.reader import END, Reader, damaged
from reactor.rules.canonical import Canonicalizer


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
