"""Which nodes the third edition of the rules may give another result: only those have it in their fingerprint.

The second edition reckoned in 64-bit integers and binary fractions, and the third reckons exactly.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from reactor.core.jsonvalue import Json

_ONCE_WRONG = {"_/_", "sum", "format", "math.sqrt"}
_ONCE_WRONG_UNLESS_WHOLE = {"_+_", "_-_", "_*_", "string"}
_ONCE_FAILED = {"_%_", "int", "sort", "@sortByAssociatedKeys", "math.round", "math.floor", "math.ceil", "math.trunc"}


def reckons(node: Json, *, folds: bool) -> bool:
    """Whether a node, given as JSON, has an expression whose value the edition may change.

    A render that once failed is tried again anyway. But a gateway that `folds` has passed over the evidence that it
    failed on, and takes it only if its fingerprint moves. A `where` or `by` does not count, as it moves the inputs.
    """
    return any(_reckons(source, folds) for source in _sources(node))


def without_editions(program: Json) -> Json:
    """A script holds its functions as nodes, and each of those has an edition and a timeout."""
    if isinstance(program, dict):
        names = program.keys() - {"edition", "timeout"} if "fingerprint" in program else program
        return {name: without_editions(program[name]) for name in names}
    return program


def _sources(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        guards = value.get("guards")
        stated = [value.get("cel"), *(guards.values() if isinstance(guards, dict) else ())]
        yield from (source for source in stated if source and isinstance(source, str))
        value = list(value.values())
    if isinstance(value, list | tuple):
        for member in value:
            yield from _sources(member)


@lru_cache(maxsize=8192)
def _reckons(source: str, folds: bool) -> bool:
    from reactor.core.celtree import Tree

    try:
        calls = list(Tree.parse(_parser(), source).walk("call"))
    except RuntimeError:  # data that only looks like an expression
        return False
    return any(
        call.function in _ONCE_WRONG
        or (call.function in _ONCE_WRONG_UNLESS_WHOLE and call.operands == "any")
        or (folds and call.function in _ONCE_FAILED)
        for call in calls
    )


@cache
def _parser() -> Any:
    from cel_expr_python import cel  # slow to import, and only compile needs it
    from cel_expr_python.ext import ext_lists, ext_math

    return cel.NewEnv(extensions=[ext_lists.ExtLists(), ext_math.ExtMath()])
