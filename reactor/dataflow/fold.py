"""How a gateway takes evidence without a model."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from itertools import count, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.clock import read_instant
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, fingerprint, member_at, same
from reactor.core.plan import Node, Path
from reactor.core.records import COPY, DELETED, Delivery, Patch
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.dataflow.gate import Gate
from reactor.dataflow.times import instant

_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?")


class Routed(NamedTuple):
    """An item in one collection, without its marks. If it is not `keyed`, its key is made from its content."""

    facet: str
    key: str
    item: Object
    keyed: bool
    deletes: bool


def route(gate: Gate, item: Object) -> list[Routed]:
    """Raises `Rejected`."""
    if len(collections := gate.node.collections) == 1 and DELETED not in item and not gate.node.canonicalizer:
        ((facet, path),) = collections.items()
        key = None if path[1:] else item.get(path[0])
        # Nearly every key is its own canonical form.
        if key and type(key) is str and key.isascii() and key.isprintable() and key == key.strip():
            return [Routed(facet, key, item, True, False)]
    return list(_routed(gate, item))


def _routed(gate: Gate, item: Object) -> Iterator[Routed]:
    for facet, member in _members(gate, item):
        if not isinstance(member, dict):
            raise Rejected(f"`{facet}` must hold objects, not {brief(member)}")
        content = _without(member, DELETED)
        if (stated := _stated_key(gate, facet, content)) is None:
            content = _without(content, COPY)
        key = stated or copy_key(_content_key(gate, facet, content), member.get(COPY, 1))
        yield Routed(facet, key, content, stated is not None, member.get(DELETED) is True)


def copy_key(key: str, number: Json) -> str:
    """Equal rows have one content key, which a number sets apart from the second row on."""
    return key if number == 1 else f"{key}-{number}"


def is_envelope(gate: Gate, item: Json) -> bool:
    """Whether `item` names its facets, as in `{"tickets": [...], "users": [...]}`."""
    collections = gate.node.collections
    is_of_facets = isinstance(item, dict) and bool(item) and item.keys() <= collections.keys()
    return is_of_facets and all(isinstance(members, list) for members in item.values())


def as_truth(gate: Gate, item: Object) -> Object:
    """Under `fold: latest` an item is the truth, or the content of the one facet that is declared."""
    declared = gate.node.schema.get("properties", {})
    if len(declared) == 1 and not declared.keys() & item.keys():
        ((facet, schema),) = declared.items()
        if schema.get("type", "object") == "object" and facet not in gate.node.collections:
            return {facet: item}
    return item


def _members(gate: Gate, item: Object) -> Iterator[tuple[str, Json]]:
    facets = sorted(gate.node.collections)
    if is_envelope(gate, item):
        yield from ((facet, member) for facet in sorted(item) for member in item[facet])
    elif len(facets) == 1:
        yield facets[0], item
    else:
        keyed = [facet for facet in facets if _stated_key(gate, facet, item) is not None] or facets
        fitting = [facet for facet in keyed if item.get(DELETED) is True or _fits(gate, facet, _without(item, COPY))]
        yield from ((facet, item) for facet in fitting or keyed)


def _stated_key(gate: Gate, facet: str, item: Object) -> str | None:
    """A list or an object is no key. Evidence stored under another key may have one there, and must still be placed."""
    is_unusable = gate.node.edition >= 3 and isinstance(member_at(item, gate.node.collections[facet]), dict | list)
    return None if is_unusable else gate.key_of(facet, item)


def _content_key(gate: Gate, facet: str, item: Object) -> str:
    return "#" + fingerprint(gate.canonical.item(facet, item))[:24]


def _fits(gate: Gate, facet: str, item: Object) -> bool:
    try:
        gate.validate_item(facet, item)
    except Rejected:
        return False
    return True


def _without(item: Object, mark: str) -> Object:
    return {name: value for name, value in item.items() if name != mark} if mark in item else item


def rank(version: Json) -> Decimal | datetime | None:
    """A number or a time, as what it can be compared by. Other values have no order."""
    if isinstance(version, bool) or not isinstance(version, int | float | str):
        return None
    if not isinstance(version, str) or _NUMBER.fullmatch(version):
        return Decimal(str(version))
    return read_instant(version) or read_instant(instant(version))


def is_older(version: Json, other: Json) -> bool:
    """False where the two cannot be compared, so that the later arrival wins."""
    match rank(version), rank(other):
        case Decimal() as one, Decimal() as two:
            return one < two
        case datetime() as early, datetime() as late:
            return early < late
    return False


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
        merged = {
            facet: self._truth.collections.get(facet, {}).copy() | changed for facet, changed in self.items.items()
        }
        return {facet: {k: item for k, item in items.items() if item is not None} for facet, items in merged.items()}

    def _take_latest(self) -> None:
        order, newest = order_of(self._gate.node, "", self._delivery), self._truth.fields
        for value in (as_truth(self._gate, item) for item in self._delivery.items):
            if is_older(version_of(value, order), version_of(newest, order)):
                self.older.append("")
            else:
                self.latest = newest = value

    def _upsert(self) -> None:
        gate, delivery, named = self._gate, self._delivery, defaultdict[str, set[str]](set)
        for routed in (routed for item in delivery.items for routed in route(gate, item)):
            named[routed.facet].add(routed.key)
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
            gone += [(f, key) for f in facets for key in self._truth.collections.get(f, ()) if key not in named[f]]
        for facet, key in gone:
            if key not in named[facet]:
                self.items[facet][key] = None

    def _take(self, routed: Routed) -> None:
        facet, key, item = routed[:3]
        changed = self.items[facet]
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
            held = self._truth.collections.get(facet, {})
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
