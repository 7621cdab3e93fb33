"""Who reads what: every unit's inputs, and the units that a published truth wakes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.maps import Cache
from reactor.core.plan import Need, Node, Plan
from reactor.core.records import Patch, Unit
from reactor.core.truth import Truth
from reactor.dataflow.heads import Head, Heads
from reactor.dataflow.instances import Instances
from reactor.dataflow.matching import Matches
from reactor.dataflow.selection import Selection, StoredSelection
from reactor.dataflow.tallies import Tallied, Tally, tallied
from reactor.dataflow.views import Source, View, Views

_ABSENT = fingerprint(None)
REFUSED = "?"  # the instance that says why a join has none
_AT_ONCE = 1000  # items that an index takes while it is built


@dataclass(slots=True)
class _Readers:
    """Those that read one facet: each selection with the needs that share it, and each lookup or join."""

    whole: list[str] = field(default_factory=list)
    selections: dict[Selection, list[tuple[str, Need]]] = field(default_factory=dict)
    matching: list[tuple[str, Need]] = field(default_factory=list)


class Inputs:
    def __init__(self, plan: Plan, heads: Heads, cache: Cache) -> None:
        """It builds the indexes that `cache` lacks from the stored truths, which wakes nobody."""
        self._heads, self._cache, self.views = heads, cache, Views(plan, heads, cache)
        self._nodes = self.views.nodes
        self._readers: dict[tuple[str, str], _Readers] = defaultdict(_Readers)
        self._subscribers: dict[str, dict[str, None]] = defaultdict(dict)
        self._shared: dict[str, Selection] = {}
        self._selections: dict[str, dict[str, Selection]] = defaultdict(dict)  # by node and input
        self._instances: dict[str, Instances] = {}
        self.tallied: dict[str, Tallied] = {n.name: found for n in plan.nodes if (found := tallied(n, self._nodes))}
        for node in plan.nodes:
            self._subscribe(node)

    @classmethod
    def of(cls, plan: Plan, truths: Mapping[Unit, Truth]) -> "Inputs":
        """Of these truths alone, in memory."""
        heads = Heads(cache := Cache())
        for unit, truth in truths.items():
            heads.put(unit, Head(truth=truth))
        return cls(plan, heads, cache)

    def name_of(self, node: Node) -> str:
        """Moves with all that decides the node's inputs, but for the truths."""
        selections = [selection.name for selection in self._selections[node.name].values()]
        return fingerprint([node.needs, selections, [self.views.name_of(need.node) for need in node.needs]])

    def units(self, name: str) -> Iterator[Unit]:
        """The units that the node should have now. While a join is refused, those that it has stay, and fail."""
        if (instances := self._instances.get(name)) is None:
            return iter([Unit(name)])
        if instances.refusal:
            return iter(dict.fromkeys([Unit(name, REFUSED), *(Unit(name, key) for key, _ in self.views.of(name))]))
        return (Unit(name, key) for key in instances)

    def wanted(self, unit: Unit) -> bool:
        if (instances := self._instances.get(unit.node)) is None:
            return not unit.key
        if instances.matches and instances.refusal:
            return unit.key == REFUSED or self.views.get(unit) is not None
        return unit.key in instances

    def fed(self, node: Node) -> bool:
        """Whether the node has something to read, or needs nothing. No render is paid for to read no matches."""
        published = partial(self._published, node)
        if node.complete and not node.keyed:
            return all(map(published, node.needs))
        needs = (need for need in node.needs if node.derived or not self._matches_nothing(need.node))
        return not (node.needs or node.unwired) or node.keyed or any(map(published, needs))

    def fingerprints(self, unit: Unit) -> dict[str, str]:
        if self._refusal(unit.node):
            return {}
        found, selections = {}, self._selections[unit.node]
        for need in self._nodes[unit.node].needs:
            if selection := selections.get(need.name):
                found[need.name] = selection.fingerprint(need.picks(unit.key), self._scope(need, unit)) or _ABSENT
            else:
                found[need.name] = self.published(Unit(need.node)).get(need.facet, _ABSENT)
        return found

    def values(self, unit: Unit) -> Object:
        """An input that is only tallied is null."""
        needs, refused = self._nodes[unit.node].needs, self._refusal(unit.node)
        return {need.name: None if refused else self._value(need, unit) for need in needs}

    def totals(self, unit: Unit) -> tuple[Object, dict[str, str]]:
        """The result of each of a unit's tallies, or else its fault."""
        results, faults = {}, {}
        for name, tally in self.tallied[unit.node].tallies.items():
            selection, need = self._selections[unit.node][tally.need.name], tally.need
            assert isinstance(selection, StoredSelection)
            summary = selection.summary(need.picks(unit.key), self._scope(need, unit))
            try:
                results[name] = tally.result(summary, 1 + [t.source for t in selection.tallies].index(tally.source))
            except Rejected as error:
                faults[name] = str(error)
        return results, faults

    def item(self, unit: Unit) -> Json:
        driver = self._nodes[unit.node].driver if unit.node in self._instances else None
        return self._value(driver, unit) if driver else None

    def matched(self, unit: Unit, need: Need) -> set[str]:
        """The keys of the producer's items that a lookup has found, or that are in the group of a join."""
        selection = self._instances[unit.node].matches[need].selection
        return selection.origins(need.picks(unit.key), self._scope(need, unit))

    def fault(self, unit: Unit) -> str | None:
        """Why the unit's inputs cannot be told, if an operator failed."""
        if refusal := self._refusal(unit.node):
            return refusal
        selections = self._selections[unit.node]
        for need in self._nodes[unit.node].needs:
            if (selection := need.name in selections and selections[need.name]) and (
                fault := selection.fault(need.picks(unit.key), self._scope(need, unit))
            ):
                return f"input `{need.name}`, {fault}"
        return None

    def published(self, unit: Unit) -> dict[str, str]:
        view = self.views.get(unit)
        return view.fingerprints if view else {}

    def publish(
        self, unit: Unit, view: View | None, truth: Truth | None, patch: Patch | None
    ) -> tuple[dict[str, list[str]], list[Unit]]:
        """As `Views.follow`. Returns what moved, and whom that wakes."""
        was_silent = not self.views.any(unit.node)
        moved = self.views.follow(unit, view, truth, patch)
        # A render that began before its join was refused must say so too.
        woken = {unit: None} if truth and unit.key and self._refusal(unit.node) else {}
        for facet, keys in sorted(moved.items()):
            if readers := self._readers.get((unit.node, facet)):
                woken.update(dict.fromkeys(self._tell(readers, [unit.key] if unit.key else keys)))
        if was_silent or not self.views.any(unit.node):
            woken.update(dict.fromkeys(self._waiting_on(unit.node)))
        return moved, list(woken)

    def _subscribe(self, node: Node) -> None:
        tallies = list(found.tallies.values()) if (found := self.tallied.get(node.name)) else []
        matches: dict[Need, Matches] = {}
        for need in dict.fromkeys([*node.needs, *(tally.need for tally in tallies)]):
            producer, readers = self._nodes[need.node], self._readers[need.node, need.facet]
            wakes = [(node.name, need)] * (need in node.needs and not node.watches)
            self._subscribers[need.node].update({name: None for name, _ in wakes})
            if not (producer.keyed or need.facet in producer.collections):
                readers.whole += [name for name, _ in wakes]
                continue
            selection = self._select(node, need, [tally for tally in tallies if tally.need == need])
            self._selections[node.name][need.name] = selection
            if need.this and isinstance(selection, StoredSelection):
                matches[need] = Matches(selection, node.edition, self._cache)
                readers.matching += wakes
            else:
                readers.selections.setdefault(selection, []).extend(wakes)
        if node.driver and node.driver.name in self._selections[node.name] and not node.watches:
            driver = self._selections[node.name][node.driver.name]
            instances = self._instances[node.name] = Instances(node, driver, matches, self._cache)
            if not instances.is_built:
                with instances.counting_first():
                    for need, found_for in matches.items():
                        self._build(found_for.selection.source.keys(), partial(instances.follow_matches, need))
                    self._build(driver.picks(), lambda picks: instances.follow_driver(dict.fromkeys(picks, True)))

    def _select(self, node: Node, need: Need, tallies: Sequence[Tally]) -> Selection:
        """Needs with the same chain share one, but for lookups and joins."""
        source = Source(self.views, need.node, need.facet)
        is_stored = bool(need.clauses or tallies) or (source.keyed and not (need.each or need.key))
        # The matches follow the node's first `each`, and are built with all its other lookups and joins.
        owner = fingerprint([node.name, need.name, self._shape_of(node)]) if need.this else ""
        made = (
            StoredSelection(source, need, node.edition, self._cache, tallies, owner) if is_stored else Selection(source)
        )
        if not (made.is_built or need.this):
            self._build(source.keys(), made.update)
        return self._shared.setdefault(made.name, made)

    def _shape_of(self, node: Node) -> object:
        tallies = [tally.source for tally in found.tallies.values()] if (found := self.tallied.get(node.name)) else []
        return [node.needs, node.edition, tallies, [self.views.name_of(need.node) for need in node.needs]]

    def _build(self, keys: Iterator[str], take: Callable[[list[str]], object]) -> None:
        while some := list(islice(keys, _AT_ONCE)):
            take(some)
            self._cache.relieve()

    def _tell(self, readers: _Readers, keys: list[str]) -> Iterator[Unit]:
        for name in readers.whole:
            yield from self.units(name)
        touched = {selection: selection.update(keys) for selection in readers.selections}
        for name, need in readers.matching:
            yield from self._unless_refused(name, partial(self._instances[name].follow_matches, need, keys))
        for selection, needs in readers.selections.items():
            moved = [pick for pick, has_moved in touched[selection].items() if has_moved]
            for name, need in needs:
                instances = self._instances.get(name) if need.each else None
                if instances and need is self._nodes[name].driver:
                    yield from self._unless_refused(name, partial(instances.follow_driver, touched[selection]))
                elif instances:
                    yield from (Unit(name, key) for key in instances.under(need, moved))
                elif need.key in moved or (moved and not need.key):
                    yield from self.units(name)

    def _unless_refused(self, name: str, change: Callable[[], Iterable[str]]) -> Iterator[Unit]:
        was_refused, woken = bool(self._refusal(name)), change()
        if was_refused != bool(self._refusal(name)):
            yield from (unit for unit, head in self._heads.of(name) if head.alive)
            yield from self.units(name)
        elif not was_refused:
            yield from (Unit(name, key) for key in woken)

    def _refusal(self, name: str) -> str | None:
        instances = self._instances.get(name)
        return instances.refusal if instances and instances.matches else None

    def _scope(self, need: Need, unit: Unit) -> str:
        if not need.this:
            return ""
        instances = self._instances[unit.node]
        return instances.matches[need].scope_of(instances.pick_of(unit.key))

    def _value(self, need: Need, unit: Unit) -> Json:
        if (found := self.tallied.get(unit.node)) and need.name not in found.reads:
            return None
        if selection := self._selections[unit.node].get(need.name):
            return selection.value(need.picks(unit.key), self._scope(need, unit))
        return view.value(need.facet) if (view := self.views.get(Unit(need.node))) else None

    def _waiting_on(self, name: str) -> Iterator[Unit]:
        """Nodes that an empty first truth feeds, though no fingerprint of theirs moves."""
        for subscriber in self._subscribers.get(name, ()):
            if not self.views.any(subscriber):
                yield from self._waiting_on(subscriber) if subscriber in self._instances else [Unit(subscriber)]

    def _matches_nothing(self, name: str) -> bool:
        view = self.views.get(Unit(name))
        return self._nodes[name].watches and not (view and any(view.collections.values()))

    def _published(self, node: Node, need: Need) -> bool:
        if need.key and (selection := self._selections[node.name].get(need.name)):
            return selection.has(need.key)
        producer = self._nodes[need.node]
        if self.views.any(need.node) or not producer.driver:
            return self.views.any(need.node)
        # A keyed node with no items to read has published an empty mapping.
        return next(self.units(need.node), None) is None and self._published(producer, producer.driver)
