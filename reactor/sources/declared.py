"""Items that carry types of their own, as JSON does, given the types that the contract declares.

Only a value that does not fit its type is converted, and it is converted as a table's cell would be.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TypeAlias

from reactor.core.errors import Rejected
from reactor.core.jsontext import Written
from reactor.core.jsonvalue import MAX_DEPTH, Json, Object, normal
from reactor.core.plan import Node, Path
from reactor.rules.gate import Gate
from reactor.sources.cells import convert, day_first, decimal_mark, kind_of
from reactor.sources.guide import DELETED, Guide
from reactor.sources.items import Items, Unread

_Cell: TypeAlias = Callable[[str, Object, Path, bool], Json]
_ABSENT = object()


def as_declared(values: Sequence[object], places: Sequence[str], guide: Guide) -> Items:
    node = guide.node
    converter = _Converter(node, values) if node and node.folds else None
    found = Items([])
    for value, place in zip(values, places, strict=True):
        try:
            item, unread = converter.read(value, place) if converter and isinstance(value, dict) else (value, [])
            found.refused.extend(unread)
            if item is not _ABSENT:
                found.items.append(normal(item))
                found.places.append(place)
        except Rejected as error:
            found.refused.append(Unread(place, str(error), _storable(value)))
    return found


class _Converter:
    def __init__(self, node: Node, values: Sequence[object]) -> None:
        self._node, self._gate = node, Gate(node)
        # As in a table, `1.234` and `01/02/2026` are read as the other items show.
        texts: dict[tuple[str, Path], list[str]] = defaultdict(list)

        def note(text: str, schema: Object, at: Path, required: bool) -> None:
            texts[kind_of(schema), at].append(text)

        for value in values:
            for facet, member in self._members(value) if isinstance(value, dict) else ():
                for schema in self._schemas(facet, member).values():
                    self._walk(member, schema, (), note)
        self._mark = decimal_mark([t for (kind, _), ts in texts.items() if kind in ("number", "integer") for t in ts])
        self._orders = {at: day_first(dates) for (kind, at), dates in texts.items() if kind == "date"}

    def read(self, value: Object, place: str) -> tuple[Json, list[Unread]]:
        """An envelope keeps its good members."""
        if not self._is_envelope(value):
            item, fault = self._item(None, value)
            return (_ABSENT, [Unread(place, fault, _storable(item))]) if fault else (item, [])
        kept: Object = {facet: [] for facet in value}
        unread = []
        for facet, members in value.items():
            for number, member in enumerate(members, 1):
                item, fault = self._item(facet, member) if isinstance(member, dict) else (member, None)
                if fault:
                    unread.append(Unread(f"{place}, `{facet}` item {number}", fault, {facet: [_storable(item)]}))
                else:
                    kept[facet].append(item)
        return kept, unread

    def _is_envelope(self, value: Object) -> bool:
        return bool(value) and all(name in self._node.collections and isinstance(value[name], list) for name in value)

    def _members(self, value: Object) -> Iterator[tuple[str | None, Object]]:
        if self._is_envelope(value):
            yield from ((facet, member) for facet in value for member in value[facet] if isinstance(member, dict))
        else:
            yield None, value

    def _schemas(self, facet: str | None, item: Object) -> dict[str, Object]:
        """By facet, each schema that `item` may be meant for."""
        node, declared = self._node, self._node.schema.get("properties", {})
        if node.body.kind == "latest":
            is_the_facet = len(declared) == 1 and not declared.keys() & item.keys() and not node.collections
            return declared if is_the_facet else {"": node.schema}
        facets = [facet] if facet else [f for f, key in node.collections.items() if key[0] in item]
        return {name: declared[name]["additionalProperties"] for name in sorted(facets or node.collections)}

    def _item(self, facet: str | None, item: Object) -> tuple[Object, str | None]:
        """The item as far as it converts, and the first thing that does not."""
        faults: list[str] = []

        def cell(text: str, schema: Object, at: Path, required: bool) -> Json:
            try:
                value = convert(normal(text), schema, self._mark, self._orders.get(at), required)
            except Rejected as error:
                faults.append(f"`{'.'.join(at)}`: {error}")
                return text
            return _ABSENT if value is None else value

        if DELETED in item and self._node.body.kind == "upsert" and item[DELETED] not in (None, ""):
            item = item | {DELETED: cell(str(item[DELETED]).strip(), {"type": "boolean"}, (DELETED,), True)}
            if faults:
                return item, faults[0]
        removal, schemas = item.get(DELETED) is True, self._schemas(facet, item)
        several = len(schemas) > 1
        if several and (removal or any(self._fits(name, item) for name in schemas)):
            return item, None
        readings = []
        for name, schema in schemas.items():
            faults.clear()
            converted = self._walk(item, schema, (), cell)
            # Of a removal only the key counts.
            if removal or (not faults and (not several or self._fits(name, converted))):
                return converted, None
            readings.append((converted, next(iter(faults), None)))
        return readings[0] if readings else (item, None)

    def _fits(self, facet: str, item: Object) -> bool:
        with suppress(Rejected):
            self._gate.validate_item(facet, normal(item))
            return True
        return False

    def _walk(self, value: Json, schema: Json, at: Path, cell: _Cell, required: bool = True, depth: int = 0) -> Json:
        """`value`, with what `cell` gives in place of each scalar that does not fit."""
        if depth > MAX_DEPTH or not (schema := self._resolved(schema)):
            return value
        if isinstance(value, dict):
            declared, needed = schema.get("properties", {}), schema.get("required", ())
            others = None if "patternProperties" in schema else schema.get("additionalProperties")
            members = {
                name: self._walk(member, declared.get(name, others), (*at, str(name)), cell, name in needed, depth + 1)
                for name, member in value.items()
            }
            return {name: member for name, member in members.items() if member is not _ABSENT}
        if isinstance(value, list | tuple):
            inner = None if "prefixItems" in schema else schema.get("items")
            if self._node.body.kind == "latest" and len(at) == 1 and at[0] in self._node.collections:
                inner = schema.get("additionalProperties")  # a collection may be sent as a list
            return [self._walk(element, inner, at, cell, True, depth + 1) for element in value]
        text = _misfit(value, schema)
        return value if text is None else cell(text, schema, at, required)

    def _resolved(self, schema: Json) -> Object:
        """Past a `$ref`, and past the `anyOf` that only makes a field optional."""
        for _ in range(MAX_DEPTH):
            if not isinstance(schema, dict):
                break
            if "$ref" in schema:
                schema = self._node.schema.get("$defs", {}).get(schema["$ref"].removeprefix("#/$defs/"))
            elif len(choices := [s for s in schema.get("anyOf", ()) if s != {"type": "null"}]) == 1:
                schema = choices[0]
            else:
                return schema
        return {}


def _misfit(value: Json, schema: Object) -> str | None:
    """A scalar as a cell would hold it, if it does not fit `schema` and may once it is converted."""
    types = [stated] if isinstance(stated := schema.get("type", []), str) else stated
    kind = kind_of(schema)
    if isinstance(value, str):
        fits = (not types or "string" in types) and value in schema.get("enum", [value])
        return None if fits and (kind != "date" or _is_iso(value)) else value.strip()
    if isinstance(value, bool) or not types or {"number", "integer"} & set(types):
        return None
    if kind in ("string", "boolean", "date") and isinstance(value, Written):
        return value.text
    return str(normal(value)) if kind in ("string", "boolean", "date") and isinstance(value, int) else None


def _is_iso(text: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text))
    return False


def _storable(item: object) -> Object | None:
    """The members of an item that are JSON."""
    members: Object = {}
    for name, member in item.items() if isinstance(item, dict) else ():
        with suppress(Rejected):
            members |= normal({name: member})
    return members or None
