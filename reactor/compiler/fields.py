"""The fields that a compiled node is known to have."""

from collections.abc import Collection

from reactor.contract.spelling import near_miss
from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node, Path

_SHORT = 4


def schema_at(node: Node, path: Path) -> Object:
    """Of a collection, that of its items. Lists on the way are transparent."""
    schema: Json = node.schema
    for depth, name in enumerate(path):
        schema = _entries(schema).get("properties", {}).get(name, {})
        schema = schema["additionalProperties"] if depth == 0 and name in node.collections else schema
    return schema if isinstance(schema, dict) else {}


def _entries(schema: Json) -> Object:
    while isinstance(schema, dict) and "items" in schema:
        schema = schema["items"]
    return schema if isinstance(schema, dict) else {}


def declared_fields(node: Node, path: Path) -> set[str]:
    computed = {f.path[len(path)] for f in node.computed if f.path[:-1][: len(path)] == path}
    return set(_entries(schema_at(node, path)).get("properties", ())) | computed


def known_fields(node: Node, path: Path) -> set[str]:
    """Those that are declared, that an exact form names, or that a sample of the evidence has."""
    named = [rule.part + rule.path for rule in node.canonicalizer]
    named += [(facet, *inside) for facet, inside in (*node.collections.items(), *node.latest_by.items())]
    holders: list[Path] = [(facet,) for facet in node.collections]
    for holder in holders or [()]:
        named += [(*holder, *name.split(".")) for name in node.sample]
    return declared_fields(node, path) | {p[len(path)] for p in named if p[:-1][: len(path)] == path and p}


def misspelt(name: str, known: Collection[str]) -> str | None:
    """Undeclared fields are legal, so `date` beside `data` is none: short words are often one letter apart."""
    meant = near_miss(name, known)
    is_word = meant and len(name) == len(meant) <= _SHORT and sorted(name.lower()) != sorted(meant.lower())
    return None if is_word else meant
