"""Whether a model's answer has any part in a failed check. If not, neither a call nor a repair is worth buying."""

import re
from collections.abc import Iterator
from contextlib import suppress

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.dataflow.cel import expression

_PATH = re.compile(r"""(?<![\w.])(truth|inputs|item|prior)\b((?:\s*\.\s*\w+\b(?!\s*\()|\[["'][^"']*["']\])*)""")
_NAME = re.compile(r"""\.\s*(\w+)|\[["']([^"']*)["']\]""")
_OF_TYPES = re.compile("No matching overloads|cannot be put in order")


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


def is_hopeless(source: str, error: Rejected, node: Node, variables: Object, *, per_item: bool) -> bool:
    """Whether an expression's `error` comes from the inputs or the contract. `per_item`, the `item` is the model's."""
    answered = {"truth", "item"} if per_item else {"truth"}
    for piece in _pieces(source):
        if not any(path[0] in answered for path in _paths(piece)):
            try:
                expression(piece, node.edition)(variables)
            except Rejected as alone:
                if _cause(alone) == _cause(error):
                    return True
    declared = node.schema.get("properties", {})
    fields = [path[1] if path[0] == "truth" and path[1:] else "" for path in _paths(source) if path[0] in answered]
    if declared and any(f"no field `{name}`" in _cause(error) for name in set(fields) - declared.keys()):
        return True  # the model was not asked for it
    # Where the schema has fixed the types, no other answer has those that an operator wants.
    types = [declared.get(name, {}).get("type") for name in fields]
    fixed = all(kind in ("string", "integer", "number", "boolean") for kind in types)
    return fixed and bool(_OF_TYPES.search(_cause(error)))


def _pieces(source: str) -> Iterator[str]:
    """Parts of an expression that may fail by themselves: the whole, and each path, divisor, call and bracket."""
    yield source
    for path in _PATH.finditer(source):
        yield ("1 / " if source[: path.start()].rstrip().endswith(("/", "%")) else "") + path[0]
    opened: list[int] = []
    for mark in re.finditer(r"[\w.]*\(|\)", source):
        if mark[0] != ")":
            opened.append(mark.start())
        elif opened:
            yield source[opened.pop() : mark.end()]


def _paths(source: str) -> list[tuple[str, ...]]:
    """Each variable that an expression names, with the fields that it selects from it."""
    return [(root, *(a or b for a, b in _NAME.findall(rest))) for root, rest in _PATH.findall(source)]


def _cause(error: Rejected) -> str:
    return str(error).rpartition("` failed: ")[2]
