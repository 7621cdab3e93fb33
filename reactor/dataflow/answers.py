"""An answer, which is a truth without what the gate computes, and the fields that it is made of."""

from collections.abc import Iterable, Iterator

from reactor.core.jsonvalue import Json, Object, copy, member_at
from reactor.core.plan import Node, Path


def answer_in(truth: Object, node: Node) -> Object:
    answer = dict(copy(truth))
    for field in node.computed:
        facet, inner = field.path[0], field.path[1:]
        if facet in node.collections and inner:
            for item in answer.get(facet, {}).values():
                _take_out(item, inner)
        else:
            _take_out(answer, field.path)
    return answer


def fields_of(values: Object, schema: Object, at: Path = ()) -> Iterator[tuple[Path, Json]]:
    """An object is taken apart where the schema names its members. A list or a collection is one field."""
    for name, value in values.items():
        inner = _members(schema).get(name, {})
        if value and isinstance(value, dict) and _members(inner):
            yield from fields_of(value, inner, (*at, name))
        else:
            yield (*at, name), value


def answered_fields(node: Node) -> list[Path]:
    """The declared fields that the node's body gives."""

    def below(schema: Json, at: Path) -> Iterator[Path]:
        for name, inner in _members(schema).items():
            yield from below(inner, (*at, name)) if _members(inner) else [(*at, name)]

    return [path for path in below(node.schema, ()) if not is_computed(node, path)]


def is_computed(node: Node, path: Path) -> bool:
    return any(path[: len(field.path)] == field.path for field in node.computed)


def schema_at(schema: Object, path: Path) -> Object | None:
    """None for a field that is not declared."""
    for name in path:
        if (inner := _members(schema).get(name)) is None:
            return None
        schema = inner if isinstance(inner, dict) else {}
    return schema


def is_required(schema: Object, path: Path) -> bool:
    return path[-1] in (schema_at(schema, path[:-1]) or {}).get("required", ())


def nested(fields: Iterable[tuple[Path, Json]]) -> Object:
    """Undoes `fields_of`. Of two values for one field, the later holds."""
    values: Object = {}
    for path, value in fields:
        _holder(values, path)[path[-1]] = copy(value)
    return values


def overlaid(answer: Object, values: Object, schema: Object) -> Object:
    """`answer` with these values in their fields. A null takes out a field that is optional."""
    answer = dict(copy(answer))
    for path, value in fields_of(values, schema):
        if value is not None or is_required(schema, path):
            _holder(answer, path)[path[-1]] = copy(value)
        elif isinstance(holder := member_at(answer, path[:-1]), dict):
            holder.pop(path[-1], None)
    return answer


def _members(schema: Json) -> Object:
    members: Object = schema.get("properties", {}) if isinstance(schema, dict) else {}
    return members


def _holder(value: Object, path: Path) -> Object:
    for name in path[:-1]:
        if not isinstance(value.get(name), dict):
            value[name] = {}
        value = value[name]
    return value


def _take_out(value: Json, path: Path) -> None:
    """An object that held nothing else goes too."""
    if isinstance(value, dict) and path[0] in value:
        if path[1:]:
            _take_out(value[path[0]], path[1:])
        if not path[1:] or value[path[0]] == {}:
            del value[path[0]]
