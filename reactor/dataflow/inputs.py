"""Who reads what: every unit's inputs, and the units that a published truth wakes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.merkle import Collection
from reactor.core.plan import ATOMIC, Need, Node, Plan
from reactor.core.records import Patch, Unit
from reactor.core.truth import Truth
from reactor.dataflow.canonical import Canonicalizer
from reactor.dataflow.operators import Selection, written

_ABSENT = fingerprint(None)


class View:
    """What subscribers see of one truth: canonical values and their fingerprints."""

    __slots__ = ("collections", "fields", "fingerprints")

    def __init__(self) -> None:
        self.fields: Object = {}
        self.collections: dict[str, Collection] = {}
        self.fingerprints: dict[str, str] = {}

    def apply(self, patch: Patch, canonical: Canonicalizer, *, whole: bool = False) -> dict[str, list[str]]:
        """Follows a patch, which if `whole` lists every item. Returns the facets and keys that moved."""
        self.fields = canonical.fields(patch.fields)
        held = self.collections
        self.collections = {f: held.get(f) or Collection() for f in patch.put if canonical.counts(f)}
        keys = {facet: list(held[facet].values) for facet in held.keys() - self.collections.keys()}
        for facet, collection in self.collections.items():
            gone = collection.values.keys() - patch.put[facet].keys() if whole else patch.drop.get(facet, ())
            keys[facet] = [key for key in gone if collection.drop(key)]
            for key, item in patch.put[facet].items():
                value = canonical.item(facet, item)
                if collection.put(key, value, fingerprint(value)):
                    keys[facet].append(key)
        roots = {facet: collection.root() for facet, collection in self.collections.items()}
        before, now = self.fingerprints, {name: fingerprint(value) for name, value in self.fields.items()}
        now |= roots
        now[ATOMIC] = fingerprint(self.fields | {facet: {"@root": root} for facet, root in roots.items()})
        self.fingerprints = now
        return {f: sorted(keys.get(f, ())) for f in before.keys() | now.keys() if before.get(f) != now.get(f)}

    def value(self, facet: str) -> Json:
        """A facet as it is now. Later patches leave it as it is."""
        if facet == ATOMIC:
            return self.fields | {name: dict(items.values) for name, items in self.collections.items()}
        return dict(self.collections[facet].values) if facet in self.collections else self.fields.get(facet)


@dataclass(slots=True)
class _Readers:
    """The nodes that read one facet through one chain of operators."""

    selection: Selection | None
    whole: list[str] = field(default_factory=list)
    each: list[str] = field(default_factory=list)
    of_key: dict[str, list[str]] = field(default_factory=dict)


class Inputs:
    def __init__(self, plan: Plan, truths: Mapping[Unit, Truth]) -> None:
        """It starts from the stored `truths`, which wake nobody."""
        self._nodes = {node.name: node for node in plan.nodes}
        self._canonical = {node.name: Canonicalizer(node) for node in plan.nodes}
        self._views: dict[str, dict[str, View]] = {name: {} for name in self._nodes}
        self._readers: dict[tuple[str, str], dict[str, _Readers]] = defaultdict(dict)
        self._selections: dict[Need, Selection | None] = {}
        self._subscribers: dict[str, dict[str, None]] = defaultdict(dict)
        self._drivers: dict[str, Selection] = {}
        for node in plan.nodes:
            for need in node.needs:
                self._subscribe(node, need)
        for unit, truth in truths.items():
            if unit.node in self._nodes and bool(unit.key) == self._nodes[unit.node].keyed:
                self._load(unit, as_patch(truth, self._nodes[unit.node]))

    def _subscribe(self, node: Node, need: Need) -> None:
        producer, shared = self._nodes[need.node], self._readers[need.node, need.facet]
        if (operators := written(need)) not in shared:
            has_items = producer.keyed or need.facet in producer.collections
            shared[operators] = _Readers(Selection(need, node.edition) if has_items else None)
        readers = shared[operators]
        self._selections[need] = readers.selection
        if node.watches:
            return
        self._subscribers[need.node][node.name] = None
        if need.each and readers.selection:
            self._drivers.setdefault(node.name, readers.selection)
            readers.each.append(node.name)
        elif need.key:
            readers.of_key.setdefault(need.key, []).append(node.name)
        else:
            readers.whole.append(node.name)

    def units(self, name: str) -> list[Unit]:
        """The units that the node should have now. Its first `each` decides its instances."""
        driver = self._drivers.get(name)
        return [Unit(name)] if driver is None else [Unit(name, key) for key in driver.present]

    def wanted(self, unit: Unit) -> bool:
        driver = self._drivers.get(unit.node)
        return not unit.key if driver is None else unit.key in driver.present

    def fed(self, node: Node) -> bool:
        """Whether the node has something to read, or needs nothing. No render is paid for to read no matches."""
        if node.complete and not node.keyed:
            return all(map(self._published, node.needs))
        needs = (need for need in node.needs if node.derived or not self._matches_nothing(need.node))
        return not (node.needs or node.unwired) or node.keyed or any(map(self._published, needs))

    def fingerprints(self, unit: Unit) -> dict[str, str]:
        found = {}
        for need in self._nodes[unit.node].needs:
            if selection := self._selections[need]:
                found[need.name] = selection.fingerprint(need.picks(unit.key)) or _ABSENT
            else:
                view = self._views[need.node].get("")
                found[need.name] = view.fingerprints.get(need.facet, _ABSENT) if view else _ABSENT
        return found

    def values(self, unit: Unit) -> Object:
        found = {}
        for need in self._nodes[unit.node].needs:
            if selection := self._selections[need]:
                found[need.name] = selection.value(need.picks(unit.key))
            else:
                view = self._views[need.node].get("")
                found[need.name] = view.value(need.facet) if view else None
        return found

    def item(self, unit: Unit) -> Json:
        driver = self._drivers.get(unit.node)
        return driver.value(unit.key) if driver else None

    def fault(self, unit: Unit) -> str | None:
        """Why the unit's inputs cannot be told, if an operator failed."""
        for need in self._nodes[unit.node].needs:
            if (selection := self._selections[need]) and (fault := selection.fault(need.picks(unit.key))):
                return f"input `{need.name}`, {fault}"
        return None

    def published(self, unit: Unit) -> dict[str, str]:
        view = self._views[unit.node].get(unit.key)
        return view.fingerprints if view else {}

    def views(self, name: str) -> dict[str, View]:
        """By instance."""
        return self._views[name]

    def _load(self, unit: Unit, whole: Patch) -> None:
        view = self._views[unit.node][unit.key] = View()
        for facet, keys in view.apply(whole, self._canonical[unit.node]).items():
            for readers in self._readers.get((unit.node, facet), {}).values():
                if readers.selection:
                    for item in _items(unit, view, facet, keys):
                        readers.selection.update(*item)

    def publish(
        self, unit: Unit, patch: Patch | None, *, whole: bool = False
    ) -> tuple[dict[str, list[str]], list[Unit]]:
        """Applies a patch, or with None removes the truth. Returns what moved and whom that wakes."""
        views = self._views[unit.node]
        was_silent = not views
        if patch is None:
            gone, view = views.pop(unit.key, None), View()
            moved: dict[str, list[str]] = {facet: [] for facet in gone.fingerprints} if gone else {}
        else:
            view = views.get(unit.key) or views.setdefault(unit.key, View())
            moved = view.apply(patch, self._canonical[unit.node], whole=whole)
        woken: dict[Unit, None] = {}
        for facet, keys in sorted(moved.items()):
            for readers in self._readers.get((unit.node, facet), {}).values():
                woken.update(dict.fromkeys(self._tell(readers, _items(unit, view, facet, keys))))
        if was_silent or not views:
            woken.update(dict.fromkeys(self._waiting_on(unit.node)))
        return moved, list(woken)

    def _tell(self, readers: _Readers, items: Iterable[tuple[str, Json, str | None]]) -> Iterator[Unit]:
        if readers.selection:
            keys = [moved for item in items for moved in readers.selection.update(*item)]
            if not keys:
                return
            for key in keys:
                yield from (Unit(name, key) for name in readers.each)
                for name in readers.of_key.get(key, ()):
                    yield from self.units(name)
        for name in readers.whole:
            yield from self.units(name)

    def _waiting_on(self, name: str) -> Iterator[Unit]:
        """Nodes that an empty first truth feeds, though no fingerprint of theirs moves."""
        for subscriber in self._subscribers.get(name, ()):
            if not self._views[subscriber]:
                yield from self._waiting_on(subscriber) if subscriber in self._drivers else [Unit(subscriber)]

    def _matches_nothing(self, name: str) -> bool:
        views = self._views[name].values() if self._nodes[name].watches else None
        return views is not None and not any(items.values for view in views for items in view.collections.values())

    def _published(self, need: Need) -> bool:
        if need.key and (selection := self._selections[need]):
            return need.key in selection.present
        producer = self._nodes[need.node]
        if self._views[need.node] or not producer.keyed:
            return bool(self._views[need.node])
        # A keyed node with no items to read has published an empty mapping.
        return not self._drivers[need.node].present and self._published(producer.driver or need)


def _items(unit: Unit, view: View, facet: str, keys: list[str]) -> Iterator[tuple[str, Json, str | None]]:
    """What moved, as the items of a selection. An instance whose facet is null counts as absent."""
    if unit.key:
        value = view.value(facet) if facet != ATOMIC or view.fingerprints else None
        yield unit.key, value, None if value is None else view.fingerprints[facet]
    elif (items := view.collections.get(facet)) is not None:
        yield from ((key, items.values.get(key), items.fingerprints.get(key)) for key in keys)
    else:
        yield from ((key, None, None) for key in keys)


def as_patch(truth: Truth, node: Node) -> Patch:
    """A stored truth as one patch, its collections being those that `node` declares."""
    value = truth.value()
    put = {facet: value.pop(facet) for facet in node.collections if isinstance(value.get(facet), dict)}
    return Patch(value, put)
