"""Where each unit stands."""

from collections.abc import Iterator
from dataclasses import dataclass

from reactor.core.maps import Cache, Map, StoredItems
from reactor.core.records import Receipt, Tick, Unit
from reactor.core.truth import DELETED_FROM, Truth
from reactor.dataflow.partial import MISSING
from reactor.dataflow.skip import MemoKey


@dataclass(slots=True)
class Head:
    """Where one unit stands. `memo` and `pinned` are those of its truth, not of its last receipt.

    `checked` is when it last rendered or ticked, or else when it first tried. `unfinished` is its last receipt, if
    that failed or is suspended. `epoch` is its last tick. A truth that was read from a ledger comes with the
    fingerprints that its receipt `vouched` for.
    """

    receipt: str = ""
    alive: bool = False
    failed: bool = False
    cursor: int = 0
    truth: Truth | None = None
    memo: MemoKey | None = None
    pinned: int = 0
    checked: str = ""
    drift: int = 0
    unfinished: Receipt | None = None
    epoch: int = 0
    vouched: dict[str, str] | None = None

    @property
    def waits_for_person(self) -> bool:
        return bool(self.unfinished and self.unfinished.approval)

    @property
    def marks(self) -> tuple[str, str]:
        """Its status if it is behind, and `told` if a model made its truth or last try knowing of a partial input."""
        memo, last = self.memo, self.unfinished
        was_told = (memo and MISSING in memo.inputs) or (last and MISSING in last.inputs)
        return last.status if last else "failed" if self.failed else "", "told" if was_told else ""

    def tick(self, tick: Tick) -> None:
        self.epoch = tick.seq
        if self.receipt:
            self.checked = max(self.checked, tick.as_of)

    def follow(self, receipt: Receipt, receipt_hash: str) -> None:
        self.receipt, self.cursor = receipt_hash, receipt.cursor
        self.alive, self.failed = not receipt.retired, receipt.status in ("failed", "suspended")
        self.unfinished = receipt if self.failed else None
        if receipt.status == "rendered" or not self.checked:
            self.checked = receipt.checked or receipt.as_of
        if receipt.status == "rendered":
            self.memo, self.pinned = MemoKey(receipt.contract, receipt.inputs, receipt.epoch), receipt.pinned
            self.drift = receipt.drift
        elif receipt.retired:
            self.memo, self.checked = None, ""


class Heads:
    """Those of instances are read as they are needed, and must be put back when they change.

    A node that is not keyed has its head in memory, and its items on the disk.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._of_nodes: dict[str, Head] = {}
        self.names = set(cache.disk.nodes() if cache.disk else ())
        stored = cache.disk.heads() if cache.disk else None
        self._of_instances: Map[Head] = cache.over(stored, empty=not self.names)
        for name in self.names:
            if stored and (head := stored.get(name, "")):
                self._of_nodes[name] = head
                if head.truth:
                    facets, head.truth.collections = list(head.truth.collections), {}
                    self.make_room(Unit(name), head.truth, facets, empty=False)

    def get(self, unit: Unit) -> Head | None:
        return self._of_instances.get(*unit) if unit.key else self._of_nodes.get(unit.node)

    def put(self, unit: Unit, head: Head | None) -> None:
        self.names.add(unit.node)
        if unit.key:
            self._of_instances.put(unit.node, unit.key, head)
        elif head:
            self._of_nodes[unit.node] = head
        else:
            self._of_nodes.pop(unit.node, None)

    def of(self, node: str) -> Iterator[tuple[Unit, Head]]:
        """Every unit that a node has had. It costs as much as the node is large."""
        yield from [(Unit(node), self._of_nodes[node])] if node in self._of_nodes else []
        yield from ((Unit(node, key), head) for key, head in self._of_instances.items(node))

    def units(self, node: str) -> Iterator[Unit]:
        """The instances that a node has had."""
        return (Unit(node, key) for key in self._of_instances.keys(node))

    def epoch_of(self, node: str) -> int:
        """The last tick of the node as a whole."""
        return head.epoch if (head := self._of_nodes.get(node)) else 0

    def items(self) -> Iterator[tuple[Unit, Head]]:
        return (pair for node in sorted(self.names) for pair in self.of(node))

    def make_room(self, unit: Unit, truth: Truth, facets: list[str], empty: bool = True) -> None:
        """Gives a truth a place on the disk for each of these collections that it lacks."""
        if not unit.key and (disk := self._cache.disk):
            for facet in (facet for facet in facets if facet not in truth.collections):
                truth.collections[facet] = StoredItems(self._cache.over(disk.items(unit.node, facet), empty=empty))
                if facet not in truth.deleted:
                    versions = self._cache.over(disk.items(unit.node, DELETED_FROM + facet), empty=False)
                    truth.deleted[facet] = StoredItems(versions)

    def rename(self, names: dict[str, str]) -> None:
        """What a new name had before, from a node long removed, is dropped."""
        # By way of names that no node can have, so that two may swap.
        for old, new in names.items():
            self._move(old, f"@{new}")
        for new in names.values():
            self._move(new, None)
            self._move(f"@{new}", new)

    def _move(self, old: str, new: str | None) -> None:
        for unit, head in self._cache.in_turn(self.of(old)):
            self.put(unit, None)
            if new:
                self.put(unit._replace(node=new), head)
        self.names.discard(old)
