"""Whether a model's answer has any part in a failed check. If not, neither a call nor a repair is worth buying."""

import re
from contextlib import suppress

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node
from reactor.rules.cel import expression

_PATH = re.compile(r"""(?<![\w.])(truth|inputs|item|prior)\b((?:\s*\.\s*\w+\b(?!\s*\()|\[["'][^"']*["']\])*)""")
_NAME = re.compile(r"""\.\s*(\w+)|\[["']([^"']*)["']\]""")


class Hopeless(Rejected):
    """No other answer would pass."""


def reads_only(source: str, facets: Object) -> bool:
    """Whether an expression reads nothing of the truth but these facets."""
    return all(path[1:2] and path[1] in facets for path in _paths(source) if path[0] == "truth")


def is_false_anyway(source: str, given: Object, edition: int) -> bool:
    """With null for the truth, whatever looks into it is an error. CEL's `&&` is false beside one all the same."""
    if ("truth",) not in _paths(source):
        with suppress(Rejected):
            return expression(source, edition)(given | {"truth": None}) is False
    return False


def is_hopeless(source: str, error: str, node: Node, variables: Object, *, per_item: bool) -> bool:
    """Whether an expression's `error` comes from the inputs or the contract. `per_item`, the `item` is the model's."""
    paths, declared = _paths(source), node.schema.get("properties", {})
    answered = [path for path in paths if path[0] == "truth" or (per_item and path[0] == "item")]
    if not answered:
        return True
    for path in paths:
        absent = _first_absent(variables, path)
        if absent is not None and f"`{path[absent]}`" in error.partition(" failed: ")[2]:
            # A field that the model was not asked for is as absent from any other answer.
            unasked = path[0] == "truth" and absent == 1 and declared and path[1] not in declared
            return path not in answered or bool(unasked)
    # The schema has fixed the types of these, so no other answer has the types that an operator wants.
    types = [declared.get(path[1], {}).get("type") if path[0] == "truth" and path[1:] else None for path in answered]
    return "overload" in error and all(kind in ("string", "integer", "number", "boolean") for kind in types)


def _paths(source: str) -> list[tuple[str, ...]]:
    """Each variable that an expression names, with the fields that it selects from it."""
    return [(root, *(a or b for a, b in _NAME.findall(rest))) for root, rest in _PATH.findall(source)]


def _first_absent(value: Json, path: tuple[str, ...]) -> int | None:
    for depth, name in enumerate(path):
        if not isinstance(value, dict) or name not in value:
            return depth
        value = value[name]
    return None
