"""A stored truth, with its collections held apart so that one edit touches one item."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from reactor.core.jsonvalue import Json, Object, copy, member_at, same
from reactor.core.maps import StoredItems
from reactor.core.plan import Node, Path, Plan
from reactor.core.records import COPY, DELETED, Delivery, Patch, Standing

Items: TypeAlias = Object | StoredItems
DELETED_FROM = "@deleted/"  # before a facet's name, where the versions of its deleted items are stored
_PIECE = 100  # items


class Truth:
    """`deleted` is no part of its value: it is what a gateway remembers of deleted items, to pass over older ones."""

    __slots__ = ("collections", "deleted", "fields")

    def __init__(self, fields: Object | None = None, collections: Mapping[str, Items] | None = None) -> None:
        self.fields = fields or {}
        self.collections = dict(collections or {})
        self.deleted: dict[str, Items] = {}

    @classmethod
    def of(cls, whole: Patch) -> "Truth":
        truth = cls()
        truth.apply(whole)
        return truth

    def draft(self) -> "Truth":
        """A copy to apply patches to, which takes no room for the items that they leave alone."""
        draft = Truth(self.fields, {facet: StoredItems.over(items) for facet, items in self.collections.items()})
        draft.deleted = {facet: StoredItems.over(versions) for facet, versions in self.deleted.items()}
        return draft

    def as_delivery(self, gateway: Node | None) -> Delivery:
        """Evidence that `gateway` would fold into this truth. What it computed was never evidence."""
        value = copy(self.value())
        for path in [field.path for field in gateway.computed] if gateway and gateway.edition >= 3 else []:
            is_of_items = path[0] in self.collections and len(path) > 1
            for holder in value[path[0]].values() if is_of_items else [value]:
                if isinstance(above := member_at(holder, path[is_of_items:-1]), dict):
                    above.pop(path[-1], None)
        listed = {facet: _as_evidence(value.pop(facet, {})) for facet in self.collections}
        if self.fields or len(listed) != 1:
            return Delivery([listed or value], snapshot=True)
        return Delivery(next(iter(listed.values())), snapshot=True)

    def apply(self, patch: Patch) -> None:
        self.fields = patch.fields
        self.collections = {facet: self.collections.get(facet, {}) for facet in patch.put}
        for facet, items in self.collections.items():
            items.update(patch.put[facet])
            for key in patch.drop.get(facet, ()):
                items.pop(key, None)
        for facet, versions in patch.deleted.items():
            self.deleted.setdefault(facet, {}).update(versions)

    def changed_by(self, patch: Patch) -> bool:
        return (
            any(patch.put.values())
            or any(patch.drop.values())
            or bool(patch.deleted)
            or patch.put.keys() != self.collections.keys()
            or not same(patch.fields, self.fields)
        )

    def patch_to(self, value: Object, collections: list[str]) -> Patch:
        """The least patch that turns this truth into `value`."""
        put: dict[str, Object] = {}
        held = {facet: items.copy() for facet, items in self.collections.items()}
        drop = {facet: sorted(items) for facet, items in held.items()}
        for facet in collections:
            if facet in value:
                old, new = held.get(facet, {}), value[facet]
                put[facet] = {k: item for k, item in new.items() if k not in old or not same(old[k], item)}
                drop[facet] = sorted(old.keys() - new.keys())
        drop = {facet: keys for facet, keys in drop.items() if keys}
        return Patch({name: member for name, member in value.items() if name not in put}, put, drop)

    def newly_deleted(self, deleted: Mapping[str, Items]) -> dict[str, Object]:
        known = self.deleted
        news = {f: {k: v for k, v in found.items() if known.get(f, {}).get(k) != v} for f, found in deleted.items()}
        return {facet: versions for facet, versions in news.items() if versions}

    def whole(self) -> Patch:
        """The patch that makes this truth from nothing."""
        deleted = {facet: versions.copy() for facet, versions in self.deleted.items() if versions}
        return Patch(self.fields, {facet: items.copy() for facet, items in self.collections.items()}, {}, deleted)

    def in_pieces(self) -> Iterator[Patch]:
        """Patches that make this truth from nothing, each of a few items."""
        outline: dict[str, Object] = {facet: {} for facet in self.collections}
        last = {facet: dict[str, Json]() for facet in outline}
        for facet, items in self.collections.items():
            for key, item in items.items():
                if len(last[facet]) == _PIECE:
                    yield Patch({}, outline | {facet: last[facet]})
                    last[facet] = {}
                last[facet][key] = item
        yield Patch(self.fields, last, {}, {facet: held.copy() for facet, held in self.deleted.items() if held})

    def value(self) -> Json:
        """The whole truth. Later patches leave it as it is."""
        return self.fields | {facet: items.copy() for facet, items in self.collections.items()}


def evidence_in(pieces: Iterable[Standing], plan: Plan) -> Iterator[Delivery]:
    """What stands in for the evidence that a prune took from a gateway: its truth, and what it knew to be deleted."""
    truth, name = Truth(), ""
    for unit in pieces:
        if unit.truth and unit.cursor:  # with no cursor, the truth is from before the node was a gateway
            truth.apply(unit.truth)
            name = unit.node
    if name:
        yield truth.as_delivery(gateway := next((node for node in plan.nodes if node.name == name), None))
        for facet, versions in truth.deleted.items():
            if gateway and facet in gateway.collections:
                at, order = gateway.collections[facet], gateway.latest_by.get(facet) or ("@version",)
                gone = [_put(_put({DELETED: True}, at, key), order, version) for key, version in versions.items()]
                yield Delivery([{facet: gone}], snapshot=False, order=order)


def _put(item: Object, path: Path, value: Json) -> Object:
    return item | {path[0]: _put(item.get(path[0], {}), path[1:], value) if path[1:] else value}


def _as_evidence(items: Object) -> list[Json]:
    """An item that is keyed by its content has its number in its key, if it is one of several equal rows."""
    numbers = {key: re.fullmatch(r"#[0-9a-f]{24}-(\d+)", key) for key in sorted(items)}
    return [items[key] | {COPY: int(number[1])} if number else items[key] for key, number in numbers.items()]
