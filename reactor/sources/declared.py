"""Values that came as JSON, YAML or Python, as the items that a gateway's contract declares."""

from collections.abc import Sequence
from contextlib import suppress

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, normal
from reactor.rules.declared import Converter
from reactor.rules.gate import Gate
from reactor.rules.intake import Where
from reactor.rules.routing import is_envelope
from reactor.sources.items import Items, Unread


def as_declared(values: Sequence[object], places: Sequence[Where], gate: Gate | None) -> Items:
    """With no `gate`, nothing is converted."""
    converter, found = gate and Converter(gate, values), Items([])
    for value, place in zip(values, places, strict=True):
        item, fault = value, None
        try:
            if gate and converter and isinstance(value, dict):
                if is_envelope(gate, value):
                    item = _good_members(converter, value, place, found.refused)
                else:
                    item, fault = converter.item(None, value)
            if not fault:
                found.items.append(normal(item))
                found.places.append(place)
        except Rejected as error:
            fault = str(error)
        if fault:
            found.refused.append(Unread(str(place), fault, _storable(item)))
    return found


def _good_members(converter: Converter, envelope: Object, place: Where, refused: list[Unread]) -> Object:
    """The envelope with only those. The others are added to `refused`."""
    kept: Object = {facet: [] for facet in envelope}
    for facet, members in envelope.items():
        for number, member in enumerate(members, 1):
            item, fault = converter.item(facet, member) if isinstance(member, dict) else (member, None)
            if fault:
                refused.append(Unread(f"{place}, `{facet}` item {number}", fault, {facet: [_storable(item)]}))
            else:
                kept[facet].append(item)
    return kept


def _storable(item: object) -> Object | None:
    """The members of an item that are JSON."""
    members: Object = {}
    for name, member in item.items() if isinstance(item, dict) else ():
        with suppress(Rejected):
            members |= normal({name: member})
    return members or None
