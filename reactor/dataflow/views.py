"""What subscribers see of the truths: canonical values, and their fingerprints."""

from collections.abc import Iterable, Iterator, Mapping

from reactor.core.errors import StateError
from reactor.core.jsonvalue import Json, Object, digest, encode, fingerprint
from reactor.core.maps import Cache, Map
from reactor.core.merkle import Branch, Collections, Member
from reactor.core.plan import ATOMIC, Node, Plan
from reactor.core.records import Patch, Unit
from reactor.core.truth import Truth
from reactor.dataflow.canonical import Canonicalizer
from reactor.dataflow.heads import Head, Heads
from reactor.dataflow.operators import Row


class Items(Mapping[str, Json]):
    """The canonical items of one collection, made from those that are `stored` as they are asked for."""

    __slots__ = ("_facet", "_view", "stored")

    def __init__(self, view: "View", facet: str) -> None:
        self._view, self._facet = view, facet
        self.stored: Mapping[str, Json] = {}

    def row(self, key: str) -> Row | None:
        view, facet = self._view, self._facet
        if (row := view.rows.get(facet, key)) is None and (member := view.members.get(facet, key)):
            row = self._made(key)
            if row is None or row.fingerprint != member.fingerprint:
                raise tampered(view.unit)
        return row

    def follow(self, keys: Iterable[str]) -> list[str]:
        """Reads these items again. Returns those that moved."""
        moved = []
        for key in keys:
            member = Member(row.fingerprint) if (row := self._made(key)) else None
            if self._view.members.put(self._facet, key, member) != member:
                moved.append(key)
        return moved

    def root(self) -> str:
        return self._view.members.summary(self._facet).root

    def __getitem__(self, key: str) -> Json:
        if row := self.row(key):
            return row.value
        raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._view.members.get(self._facet, key) is not None

    def __iter__(self) -> Iterator[str]:
        return self._view.members.keys(self._facet)

    def __len__(self) -> int:
        return self._view.members.summary(self._facet).size

    def _made(self, key: str) -> Row | None:
        view, row = self._view, None
        if (item := self.stored.get(key, self)) is not self:
            encoded = encode(value := view.canonical.item(self._facet, item))
            row = Row(key, value, digest(encoded))
            view.cache.size += 2 * len(encoded)
        view.rows.put(self._facet, key, row)
        return row


class View:
    """Of one truth. `members` has the fingerprints of its items, and `rows` those that were read lately."""

    __slots__ = ("cache", "canonical", "collections", "fields", "fingerprints", "members", "rows", "unit")

    def __init__(self, unit: Unit, canonical: Canonicalizer, cache: Cache, members: Collections, rows: Map[Row]):
        self.unit, self.canonical, self.cache, self.members, self.rows = unit, canonical, cache, members, rows
        self.fields: Object = {}
        self.collections: dict[str, Items] = {}
        self.fingerprints: dict[str, str] = {}

    def open(self, truth: Truth, node: Node) -> None:
        """Takes as collections those that `node` declares, whatever the truth was stored with."""
        fields = truth.fields
        if truth.collections.keys() - node.collections.keys():
            fields = fields | {f: items.copy() for f, items in truth.collections.items() if f not in node.collections}
        found = {facet: truth.collections.get(facet, fields.get(facet)) for facet in node.collections}
        stored = {facet: items for facet, items in found.items() if isinstance(items, Mapping)}
        self.fields = self.canonical.fields({n: v for n, v in fields.items() if n not in stored} if stored else fields)
        held = self.collections
        self.collections = {f: held[f] if f in held else Items(self, f) for f in stored if self.canonical.counts(f)}
        for facet, items in self.collections.items():
            items.stored = stored[facet]

    def follow(self, truth: Truth, node: Node, patch: Patch | None) -> dict[str, list[str]]:
        """Follows a truth that `patch` has changed, or with None anything. Returns the facets and keys that moved."""
        held, keys = self.collections, {}
        self.open(truth, node)
        for facet, items in (held | self.collections).items():
            if facet not in self.collections:
                items.stored = {}
            if patch and facet in patch.put and facet in held and facet in self.collections:
                keys[facet] = items.follow([*patch.drop.get(facet, ()), *patch.put[facet]])
            else:
                keys[facet] = items.follow({*items, *items.stored})
        before = self.fingerprints
        now = self.seal()
        return {f: sorted(keys.get(f, ())) for f in before.keys() | now.keys() if before.get(f) != now.get(f)}

    def seal(self) -> dict[str, str]:
        roots = {facet: items.root() for facet, items in self.collections.items()}
        self.fingerprints = {name: fingerprint(value) for name, value in self.fields.items()} | roots
        whole = encode(self.fields | {facet: {"@root": root} for facet, root in roots.items()})
        self.fingerprints[ATOMIC] = digest(whole)
        self.cache.size += 2 * len(whole)
        return self.fingerprints

    def value(self, facet: str) -> Json:
        """A facet as it is now. Later patches leave it as it is."""
        if facet == ATOMIC:
            return self.fields | {name: dict(items) for name, items in self.collections.items()}
        return dict(self.collections[facet]) if facet in self.collections else self.fields.get(facet)


class Views:
    """Under one plan. A truth that was made while its node was keyed otherwise has none."""

    def __init__(self, plan: Plan, heads: Heads, cache: Cache) -> None:
        self.nodes = {node.name: node for node in plan.nodes}
        self._heads, self._cache = heads, cache
        self._canonical = {node.name: Canonicalizer(node) for node in plan.nodes}
        self._of_instances: Map[View] = cache.scratch()
        self._of_nodes: dict[str, View] = {}
        self._members: dict[str, Collections] = {}
        self._counts: dict[str, Map[int]] = {}
        for node in plan.nodes:
            if node.keyed:
                self._count_instances(node)
            else:
                self._open(node)

    def name_of(self, name: str) -> str:
        """Moves with all that decides what the node's subscribers see of its truths."""
        node = self.nodes[name]
        return fingerprint([name, node.keyed, node.canonicalizer, node.collections])

    def get(self, unit: Unit) -> View | None:
        if not unit.key:
            return self._of_nodes.get(unit.node)
        view = self._of_instances.get(*unit)
        if view is None and (head := self._heads.get(unit)) and head.truth and self.nodes[unit.node].keyed:
            view = self._new(unit)
            view.follow(head.truth, self.nodes[unit.node], None)
            self._check(view, head)
        return view

    def of(self, name: str) -> Iterator[tuple[str, View]]:
        """By instance. It costs as much as the node is large."""
        units = (unit for unit, head in self._heads.of(name) if head.truth) if self.nodes[name].keyed else [Unit(name)]
        return ((unit.key, view) for unit in units if (view := self.get(unit)))

    def any(self, name: str) -> bool:
        """Whether the node has published anything that still stands."""
        return bool(self._counts[name].get("", "")) if name in self._counts else name in self._of_nodes

    def follow(self, unit: Unit, view: View | None, truth: Truth | None, patch: Patch | None) -> dict[str, list[str]]:
        """`view` was the unit's before its truth changed, or went. Returns the facets and keys that moved."""
        node = self.nodes[unit.node]
        if bool(unit.key) != node.keyed:
            return {}
        if unit.key and (change := (truth is not None) - (view is not None)):
            self._counts[unit.node].put("", "", (self._counts[unit.node].get("", "") or 0) + change)
        if truth is not None:
            return (view or self._new(unit)).follow(truth, node, patch)
        self._of_instances.put(unit.node, unit.key, None)
        return {facet: [] for facet in view.fingerprints} if view else {}

    def _new(self, unit: Unit) -> View:
        canonical, cache = self._canonical[unit.node], self._cache
        if unit.key:
            has_items = bool(self.nodes[unit.node].collections)
            view = View(unit, canonical, cache, *((Collections(Map()), Map[Row]()) if has_items else _NO_ITEMS))
            self._of_instances.put(unit.node, unit.key, view)
        else:
            view = self._of_nodes[unit.node] = View(unit, canonical, cache, self._members[unit.node], cache.scratch())
        return view

    def _open(self, node: Node) -> None:
        name = f"items {self.name_of(node.name)}"
        is_built = self._cache.has(name)
        branches = self._cache.index(name, Branch) if node.collections else Map()
        self._members[node.name] = Collections(branches, self._cache)
        if (head := self._heads.get(Unit(node.name))) and head.truth:
            view = self._new(Unit(node.name))
            view.open(head.truth, node)
            for items in () if is_built else view.collections.values():
                for key in self._cache.in_turn(items.stored):
                    items.follow([key])
            view.seal()
            self._check(view, head)

    def _check(self, view: View, head: Head) -> None:
        """Or an edited truth would flow on into newly signed receipts. Only under its own contract can that be told."""
        is_own = head.memo is not None and head.memo.contract == self.nodes[view.unit.node].fingerprint
        if head.vouched is not None and is_own and head.vouched != view.fingerprints:
            raise tampered(view.unit)

    def _count_instances(self, node: Node) -> None:
        is_built = self._cache.has(name := f"instances {node.name}")
        counts = self._counts[node.name] = self._cache.index(name, int)
        if not is_built:
            counts.put(
                "", "", sum(bool(u.key and head.truth) for u, head in self._cache.in_turn(self._heads.of(node.name)))
            )


_NO_ITEMS = Collections(Map()), Map[Row]()


class Source:
    """The items that a chain starts from: those of a collection, or one facet of each instance of a keyed node.

    An instance whose facet is null counts as absent.
    """

    def __init__(self, views: Views, node: str, facet: str) -> None:
        self._views, self._node, self._facet = views, node, facet
        self.keyed, self.name = views.nodes[node].keyed, [views.name_of(node), facet]
        self._last: Row | None = None  # each item of a fan-out asks for its whole collection

    @property
    def items(self) -> Items | None:
        view = self._views.get(Unit(self._node))
        return view.collections.get(self._facet) if view else None

    def row(self, key: str) -> Row | None:
        if not self.keyed:
            return None if (items := self.items) is None else items.row(key)
        view = self._views.get(Unit(self._node, key)) if key else None
        if view is None or (version := view.fingerprints.get(self._facet)) is None:
            return None
        if not (self._last and self._last.key == key and self._last.fingerprint == version):
            self._last = None if (value := view.value(self._facet)) is None else Row(key, value, version)
        return self._last

    def has(self, key: str) -> bool:
        return self.row(key) is not None if self.keyed else (items := self.items) is not None and key in items

    def keys(self) -> Iterator[str]:
        if not self.keyed:
            return iter(self.items or ())
        return (key for key, _ in self._views.of(self._node) if self.row(key))


def tampered(unit: Unit) -> StateError:
    return StateError(
        f"The ledger is damaged: the stored truth of `{unit}` does not match its receipt. "
        "`reactor receipts verify` names the first bad record; restore the ledger from a backup."
    )
