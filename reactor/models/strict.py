"""Response schemas in the subset that providers enforce: closed objects with every field required."""

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import QUOTE_OF, Path

_STRICT_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items", "enum", "anyOf", "description"),
    *("$defs", "$ref", "format", "pattern", "minimum", "maximum", "minItems", "maxItems"),
}


def closed(properties: Object) -> Object:
    """An object with just these members, in this order."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def response_schema(schema: Json) -> Json:
    """`schema` with its objects closed. An optional field becomes one that may be null."""
    if not isinstance(schema, dict):
        return schema
    converted = {name: schema[name] for name in sorted(schema) if name != QUOTE_OF}
    if "items" in schema:
        converted["items"] = response_schema(schema["items"])
    if "anyOf" in schema:
        converted["anyOf"] = [response_schema(option) for option in schema["anyOf"]]
    if "$defs" in schema:
        converted["$defs"] = {name: response_schema(part) for name, part in sorted(schema["$defs"].items())}
    if (declared := schema.get("properties")) and not isinstance(schema.get("additionalProperties"), dict):
        # A model writes fields in schema order. `required` is the one place that keeps the author's.
        required = [name for name in schema.get("required", ()) if name in declared]
        members = {name: response_schema(declared[name]) for name in required}
        members |= {name: nullable(response_schema(declared[name])) for name in sorted(declared.keys() - required)}
        converted |= closed(members) | {"type": schema.get("type", "object")}
    return converted


def nullable(schema: Json) -> Json:
    if not isinstance(schema, dict) or not schema or "null" in schema.get("type", ()):
        return schema
    if isinstance(schema.get("type"), str):
        choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
        return schema | {"type": [schema["type"], "null"]} | choices
    return {"anyOf": [schema, {"type": "null"}]}


def is_strict(schema: Json) -> bool:
    if (
        not isinstance(schema, dict)
        or schema.keys() - _STRICT_KEYWORDS
        or not schema.keys() & {"type", "anyOf", "$ref"}
    ):
        return False
    kinds = schema.get("type", ())
    if ("object" in kinds and schema.get("additionalProperties") is not False) or (
        "array" in kinds and "items" not in schema
    ):
        return False
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    return all(map(is_strict, [*parts, *([schema["items"]] if "items" in schema else [])]))


def without_absent(value: Json, schema: Json) -> Json:
    """Undoes `response_schema` on an answer: a null for an optional field means that it is absent."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [without_absent(element, schema.get("items")) for element in value]
    if not isinstance(value, dict):
        return value
    declared, required = schema.get("properties", {}), schema.get("required", ())
    return {
        name: without_absent(member, declared.get(name))
        for name, member in value.items()
        if member is not None or name in required or name not in declared
    }


def strays(value: Json, schema: Json, root: Json = None) -> list[Path]:
    """The fields of an answer that `response_schema` left no place for, unless its author allowed more."""
    if not isinstance(schema, dict) or not isinstance(value, dict | list):
        return []
    root = root or schema
    if name := str(schema.get("$ref", "")).partition("#/$defs/")[2]:
        return strays(value, root.get("$defs", {}).get(name, {}) | {"$ref": ""}, root)
    if options := [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]:
        return min((strays(value, option, root) for option in options), key=len)
    if isinstance(value, list) or "items" in schema:  # a collection may come by key, as the prior truth has it
        elements = value if isinstance(value, list) else value.values()
        return [path for element in elements for path in strays(element, schema.get("items"), root)]
    declared, others = schema.get("properties", {}), schema.get("additionalProperties")
    found: list[Path] = []
    for name, member in value.items():
        if declared and name not in declared and others is None and "patternProperties" not in schema:
            found.append((name,))
        found += [(name, *path) for path in strays(member, declared.get(name, others), root)]
    return found
