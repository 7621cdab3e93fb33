"""How a gateway takes evidence without a model."""

from itertools import count, takewhile

from msgspec.structs import replace

from reactor.core.jsonvalue import Json, Object, member_at, same
from reactor.core.plan import Node, Path
from reactor.core.records import Delivery, Patch
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.rules.gate import Gate
from reactor.rules.routing import Routed, as_truth, copy_key, is_envelope, route
from reactor.rules.versions import is_older, rank


def order_of(node: Node, facet: str, delivery: Delivery) -> Path:
    """The field that orders versions, or none if arrival does."""
    return node.latest_by.get(facet, delivery.order)


def version_of(value: Object, order: Path) -> Json:
    """A truth that is one facet's content has its version inside that facet."""
    found = member_at(value, order) if order else None
    return member_at(next(iter(value.values())), order) if order and found is None and len(value) == 1 else found


def stands(gate: Gate, truth: Truth, routed: Routed) -> bool:
    """Whether `truth` has this very version of the item, apart from the fields that are computed."""
    held = truth.collections.get(routed.facet, {}).get(routed.key)
    computed = {field.path[1] for field in gate.node.computed if field.path[0] == routed.facet and field.path[1:]}
    sides = [
        {name: value for name, value in item.items() if name not in computed} for item in (held or {}, routed.item)
    ]
    return held is not None and same(*sides)


class Changes:
    """What one delivery does to a truth, before any field is computed or any postcondition is checked.

    `items` is facet → key → the item, or None where it goes. `older` has the keys of the versions passed over.
    """

    def __init__(self, gate: Gate, truth: Truth, delivery: Delivery) -> None:
        self._gate, self._truth, self._delivery = gate, truth, delivery
        self.items: dict[str, Object] = {facet: {} for facet in gate.node.collections}
        self.deleted: dict[str, Object] = {}
        self.older: list[str] = []
        self.latest: Object | None = None
        if gate.node.body.kind == "latest":
            self._take_latest()
        else:
            self._upsert()

    def value(self) -> Object:
        """The whole truth that they leave."""
        if self._gate.node.body.kind == "latest":
            return self._truth.value() if self.latest is None else self.latest
        merged = {facet: self._truth.collections.get(facet, {}) | changed for facet, changed in self.items.items()}
        return {facet: {k: item for k, item in items.items() if item is not None} for facet, items in merged.items()}

    def _take_latest(self) -> None:
        order, newest = order_of(self._gate.node, "", self._delivery), self._truth.fields
        for value in (as_truth(self._gate, item) for item in self._delivery.items):
            if is_older(version_of(value, order), version_of(newest, order)):
                self.older.append("")
            else:
                self.latest = newest = value

    def _upsert(self) -> None:
        gate, delivery, named = self._gate, self._delivery, set[tuple[str, str]]()
        for routed in (routed for item in delivery.items for routed in route(gate, item)):
            named.add((routed.facet, routed.key))
            self._take(routed)
        gone = [
            (routed.facet, routed.key)
            for item in delivery.withdrawn
            for routed in route(gate, item)
            if stands(gate, self._truth, routed)
        ]
        if delivery.snapshot:
            enveloped = delivery.items and all(is_envelope(gate, item) for item in delivery.items)
            facets = {facet for item in delivery.items for facet in item} if enveloped else self.items
            gone += [(facet, key) for facet in facets for key in self._truth.collections.get(facet, ())]
        for facet, key in gone:
            if (facet, key) not in named:
                self.items[facet][key] = None

    def _take(self, routed: Routed) -> None:
        facet, key, item = routed[:3]
        changed, held = self.items[facet], self._truth.collections.get(facet, {})
        if order := order_of(self._gate.node, facet, self._delivery):
            version, known = member_at(item, order), self._version(facet, key, order)
            if is_older(version, known):
                self.older.append(key)
                return
            # So that an update which arrives late does not bring the item back.
            if routed.deletes and rank(version := known if version is None else version) is not None:
                self.deleted.setdefault(facet, {})[key] = version
        changed[key] = None if routed.deletes else item
        if routed.deletes and not routed.keyed:
            copies = (copy_key(key, number) for number in count(2))
            changed.update(dict.fromkeys(takewhile(lambda copy: copy in held or copy in changed, copies)))

    def _version(self, facet: str, key: str, order: Path) -> Json:
        item = self.items[facet].get(key, self._truth.collections.get(facet, {}).get(key))
        if item is not None:
            return member_at(item, order)
        return self.deleted.get(facet, {}).get(key, self._truth.deleted.get(facet, {}).get(key))


def fold(gate: Gate, truth: Truth, delivery: Delivery) -> Patch:
    """What one delivery does to `truth`. Raises `Rejected` if a rule refuses the result."""
    changes = Changes(gate, truth, delivery)
    if gate.node.body.kind == "upsert" and gate.item_by_item:
        patch = _item_patch(gate, truth, changes.items)
    else:
        prior = truth.value() if truth.fields or truth.collections else None
        value = gate.admit(changes.value(), Context({}, prior=prior), validate=False)
        patch = truth.patch_to(value, list(gate.node.collections))
    return replace(patch, deleted=truth.newly_deleted(changes.deleted)) if changes.deleted else patch


def _item_patch(gate: Gate, truth: Truth, changes: dict[str, Object]) -> Patch:
    put, drop = {}, {}
    for facet, changed in changes.items():
        held = truth.collections.get(facet, {})
        items = gate.admit_items(facet, {key: item for key, item in changed.items() if item is not None})
        put[facet] = {key: item for key, item in items.items() if not same(held.get(key), item)}
        if gone := sorted(key for key, item in changed.items() if item is None and key in held):
            drop[facet] = gone
    return Patch({}, put, drop)
