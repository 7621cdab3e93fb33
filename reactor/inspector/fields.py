"""What a contract declares of the fields in a row, from which the page makes its columns and controls."""

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node


def declared_fields(node: Node, facet: str = "") -> dict[str, Object]:
    """Each field's schema, in the contract's order: of a truth, or of the items in one of its collections."""
    schema, above = node.schema, (facet,) if facet else ()
    if facet:
        schema = _object(_object(_object(schema.get("properties")).get(facet)).get("additionalProperties"))
    properties = _object(schema.get("properties"))
    # A plan sorts its properties. Only `required` keeps the contract's order.
    found = {name: _object(properties.get(name)) for name in (*schema.get("required", ()), *sorted(properties))}
    for field in node.computed:
        if field.path[: len(above)] == above and (path := field.path[len(above) :]):
            found.setdefault(path[0], {} if path[1:] else field.schema or {})
    return found


def choices_of(node: Node, facet: str = "") -> dict[str, list[Json]]:
    """The closed fields, with their choices."""
    found = {}
    for field, schema in declared_fields(node, facet).items():
        if "enum" in schema:
            found[field] = [choice for choice in schema["enum"] if choice is not None]
        elif schema.get("type") in ("boolean", ["boolean", "null"]):
            found[field] = [True, False]
    return found


def _object(schema: Json) -> Object:
    """A schema may also be `true` or `false`."""
    return schema if isinstance(schema, dict) else {}
