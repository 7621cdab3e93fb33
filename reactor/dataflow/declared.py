"""Items that carry types of their own, as JSON does, given the types that the contract declares.

Only a value that does not fit its type is converted, and it is converted as a table's cell would be.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import TypeAlias

from reactor.core.errors import Rejected
from reactor.core.jsontext import Written
from reactor.core.jsonvalue import MAX_DEPTH, Json, Object, normal
from reactor.core.plan import Path
from reactor.core.records import DELETED
from reactor.dataflow.cells import convert, custom_of, day_first, decimal_mark, kind_of
from reactor.dataflow.fold import is_envelope
from reactor.dataflow.gate import Gate

_Cell: TypeAlias = Callable[[str, Object, Path, bool], Json]
_ABSENT = object()


def redeclared(gate: Gate, items: Sequence[Json]) -> list[Json]:
    """Stored items, with the types that have been declared since. What does not convert stays as it is."""
    # How their table parted its cells is not stored, so nothing says that `1.234` is a decimal.
    converter = Converter(gate, items, point=False)

    def converted(facet: str | None, item: Json) -> Json:
        return converter.item(facet, item)[0] if isinstance(item, dict) else item

    return [
        {facet: [converted(facet, member) for member in members] for facet, members in item.items()}
        if is_envelope(gate, item)
        else converted(None, item)
        for item in items
    ]


class Converter:
    """For the `values` of one delivery. `point`: `1.234` is a decimal, unless their other numbers say otherwise."""

    def __init__(self, gate: Gate, values: Iterable[object], point: bool = True) -> None:
        self._gate, self._node, self._values, self._point = gate, gate.node, values, point
        own = [gate.node.schema["properties"][facet]["additionalProperties"] for facet in gate.node.collections]
        self._declares_nothing = gate.node.body.kind == "upsert" and all(s in ({}, {"type": "object"}) for s in own)

    @cached_property
    def _customs(self) -> tuple[str | None, dict[Path, bool | None]]:
        """The decimal mark, and for each date whether its day comes first, as all the values show them."""
        texts: dict[tuple[str, Path], dict[object, str]] = defaultdict(dict)

        def note(text: str, schema: Object, at: Path, required: bool) -> None:
            texts[kind_of(schema), at][custom_of(text)] = text

        for value in (value for value in self._values if isinstance(value, dict)):
            for facet, members in value.items() if is_envelope(self._gate, value) else [(None, [value])]:
                for member in (member for member in members if isinstance(member, dict)):
                    for schema in self._schemas(facet, member).values():
                        self._walk(member, schema, (), note)
        numbers = [t for (kind, _), found in texts.items() if kind in ("number", "integer") for t in found.values()]
        orders = {at: day_first(dates.values()) for (kind, at), dates in texts.items() if kind == "date"}
        return decimal_mark(numbers, self._point), orders

    def _schemas(self, facet: str | None, item: Object) -> dict[str, Object]:
        """By facet, each schema that `item` may be meant for."""
        node, declared = self._node, self._node.schema.get("properties", {})
        if node.body.kind == "latest":
            is_the_facet = len(declared) == 1 and not declared.keys() & item.keys() and not node.collections
            return declared if is_the_facet else {"": node.schema}
        facets = [facet] if facet else [f for f, key in node.collections.items() if key[0] in item]
        return {name: declared[name]["additionalProperties"] for name in sorted(facets or node.collections)}

    def item(self, facet: str | None, item: Object) -> tuple[Object, str | None]:
        """The item as far as it converts, and the first thing that does not."""
        faults: list[str] = []

        def cell(text: str, schema: Object, at: Path, required: bool) -> Json:
            mark, orders = self._customs
            try:
                value = convert(normal(text), schema, mark, orders.get(at), required)
            except Rejected as error:
                faults.append(f"`{'.'.join(at)}`: {error}")
                return text
            return _ABSENT if value is None else value

        if self._declares_nothing and DELETED not in item:
            return item, None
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
