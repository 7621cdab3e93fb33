"""Where an item of evidence goes: to which of a gateway's collections, and under which key."""

from collections.abc import Iterator
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, fingerprint, member_at
from reactor.core.records import COPY, DELETED
from reactor.rules.gate import Gate


class Routed(NamedTuple):
    """An item in one collection, without its marks. If it is not `keyed`, its key is made from its content."""

    facet: str
    key: str
    item: Object
    keyed: bool
    deletes: bool


def route(gate: Gate, item: Object) -> Iterator[Routed]:
    """Raises `Rejected`."""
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
    return isinstance(item, dict) and bool(item) and all(n in collections and isinstance(item[n], list) for n in item)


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
