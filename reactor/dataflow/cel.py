"""CEL over JSON values, made to give the same answer in every process."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math, ext_strings

from reactor.core.celtree import Tree
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, encode, member_at, normal
from reactor.core.plan import EDITION
from reactor.dataflow import functions, loops, numbers

VARIABLES = ("truth", "prior", "inputs", "item", "key", "this")

_TOKEN = re.compile(
    r"""(?sx) [rR](?:\"{3}.*?\"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')
    | \"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3} | "(?:\\.|[^\\"])*" | '(?:\\.|[^\\'])*'
    | \.?\s*\w+\s*\(? | \S"""
)
# The checker knows less than the evaluator: these fail its typing, and evaluate well.
_HARMLESS = re.compile(r"overload for '(_\?_:_'|.*null_type)")
_OVERLOAD = re.compile(r"overload for '(.*?)' applied to '(.*)'")
_NUMBERS = {"int", "uint", "double", "dyn", "error"}  # the last is what an earlier fault left
_OF_LISTS = re.compile(r"_[=!]=_|@in|math\.@|@?sort")
_OF_NUMBERS = re.compile(rf"-?_|math\.|lists\.|{_OF_LISTS.pattern}")
_WITH_INDEXES = ("_[_]", "slice", "substring", "charAt", "indexOf", "lastIndexOf", "split", "replace")
# The library cuts text at U+0000 and refuses integers past 64 bits.
_AWKWARD = re.compile(rb"\\u0000|[:,\[]-?\d{19}")
_NUL_STAND_IN = "\uffff"


class Expression:
    """`reads` has the variables that its text names. `uses` has those that it takes, with the member that it picks.

    If it only picks a field, as `item.id` does, `path` has the variable and the names.
    """

    def __init__(self, source: str, edition: int = EDITION, part: Tree | None = None) -> None:
        """Raises `Rejected` if `source` is not valid. Edition 2 reckons as the library does, and is for replay.

        With a `part` of its `tree`, that alone is evaluated.
        """
        self.source, self._inward = source, _inward if edition > 2 else _inward_rounded
        try:
            _environment().compile(source)
        except (RuntimeError, TypeError) as error:
            faults = re.findall(r"<input>:\d+:-?\d+: (.*)", str(error)) or [str(error).splitlines()[0]]
            if fault := next((f for f in faults if not _is_harmless(f)), None):
                fault = fault.replace(" (in container '')", f"; CEL sees {', '.join(VARIABLES[:-1])}")
                raise Rejected(f"`{source}` is not valid CEL: {fault}") from None
        self.reads = frozenset(token[0].strip() for token in _TOKEN.finditer(source)).intersection(VARIABLES)
        parsed = Tree.parse(_environment(), "".join(_in_key_order(source)))
        self.tree = part or parsed.top
        self.uses = frozenset(use for use in self.tree.uses() if use[0] in VARIABLES)
        self.variables = frozenset(name for name, _ in self.uses)
        self.path = self.tree.path
        tree = parsed.around(self.tree)
        if edition > 2:
            functions.use_exact_numbers(tree)
        functions.use_own_zones(tree)
        self._parsed = tree if edition > 2 and any(tree.walk("loop")) else None
        tree = loops.in_linear_time(tree.around(tree.top)) if self._parsed else tree
        self._program = _environment().deserialize(bytes(tree))

    def __call__(self, variables: Object) -> Json:
        if self.path and self._inward is _inward and (value := member_at(variables, self.path)) is not None:
            return normal(_storable(value))  # a total may be carried
        value = self.exactly(variables)
        try:
            return normal(_convert(value, _storable))
        except Rejected as error:
            raise Rejected(f"`{self.source}` gave a value that cannot be stored: {error}") from None

    def exactly(self, variables: Object) -> Any:
        """Its value before it is made JSON, when a number may still be carried."""
        data = {name: variables.get(name) for name in self.variables}
        awkward = _AWKWARD.search(encode(data))
        data = _convert(data, self._inward) if awkward else data
        try:
            result = self._program.eval(data=data)
            value, failed = result.plain_value(), result.type() == cel.Type.ERROR
        except RuntimeError as error:
            value, failed = str(error), True
        if failed and self._parsed and loops.OUT_OF_ITERATIONS in str(value):
            try:
                value, failed = loops.InStretches(_environment(), self._parsed)(data), False
            except loops.Failed as error:
                value = error
            except loops.TooLong:
                remedy = "match the items with a lookup, group them with `by`, or use Python"
                value = f"it takes more than ten million iterations; {remedy}"
        if failed:
            raise Rejected(f"`{self.source}` failed: {_explain(str(value))}")
        return _convert(value, _outward) if awkward else value

    @property
    def tests(self) -> list[Tree]:
        """Those that `&&` joins."""
        return _joined(self.tree)

    def members_of(self, variable: str) -> set[str] | None:
        """Those that it picks from a variable, or None if it takes that whole."""
        picked = [member for name, member in self.uses if name == variable]
        return None if None in picked else set(filter(None, picked))

    def holds(self, variables: Object) -> bool:
        value = self(variables)
        if not isinstance(value, bool):
            raise Rejected(f"`{self.source}` gave {brief(value)}, not true or false")
        return value


expression = lru_cache(maxsize=8192)(Expression)


def without_text(source: str) -> str:
    """The source at the same length, with nothing in its strings that could be taken for code."""
    return _TOKEN.sub(
        lambda token: f'"{"~" * (len(token[0]) - 2)}"' if token[0][1:][-1:] in ("'", '"') else token[0], source
    )


def _joined(tree: Tree) -> list[Tree]:
    return [test for side in tree.parts[0].parts for test in _joined(side)] if tree.function == "_&&_" else [tree]


def _is_harmless(fault: str) -> bool:
    """Whether a number is whole cannot be told from the text: `6 / 2` can be an index, and `2` can be rounded."""
    if overload := _OVERLOAD.search(fault):
        name, kinds = overload[1], set(re.findall(r"\w+", overload[2]))
        if kinds <= (_NUMBERS | {"list"} if _OF_LISTS.match(name) else _NUMBERS) and _OF_NUMBERS.match(name):
            return True
        if name in _WITH_INDEXES and "double" in kinds:
            return True
    return bool(_HARMLESS.search(fault))


def _in_key_order(source: str) -> Iterator[str]:
    """The source, with `map` and `filter` made to walk a map's keys sorted and not in hash order."""
    calls, closed, done = [], "", 0
    for token in _TOKEN.finditer(source):
        word = "".join(token[0].split())
        if word in (".map(", ".filter(") and closed not in ("values(", ".map(", ".filter("):
            yield source[done : token.start()] + ".inKeyOrder()"
            done = token.start()
        if word.endswith("("):
            calls.append(word)
        closed = calls.pop() if word == ")" and calls else ""
    yield source[done:]


def _convert(value: Any, scalar: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {scalar(name): _convert(member, scalar) for name, member in value.items()}
    if isinstance(value, list):
        return [_convert(element, scalar) for element in value]
    return scalar(value)


def _inward(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\0", _NUL_STAND_IN)
    return numbers.carried(value) if type(value) is int else value


def _inward_rounded(value: Any) -> Any:
    if type(value) is int:
        return value if -(2**63) <= value < 2**64 else float(value)
    return _inward(value)


def _outward(value: Any) -> Any:
    return value.replace(_NUL_STAND_IN, "\0") if isinstance(value, str) else value


def _storable(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return numbers.stored(value) if numbers.is_carried(value) else value


def _explain(message: str) -> str:
    if missing := re.search(r'Key not found in map : "(.*)"', message):
        return f"there is no field `{missing[1]}` (if it may be absent, test with has(); an immaterial one always is)"
    if "SELECT to non-message" in message:
        return "it picks a field of a value that has none, such as an input that is null since no item has its key"
    if loops.OUT_OF_ITERATIONS in message:  # in edition 2
        return "it took more than CEL's 10,000 iterations; group the items with `by`, or use Python"
    return re.sub(r"^[A-Z_]+: |(?<=found : )@", "", message.splitlines()[0])


def _binary_sum(terms: list[Any]) -> int | float:
    for term in terms:
        if type(term) not in (int, float):
            raise ValueError(f"sum() takes numbers, and was given {term!r}")
    return sum(terms) if all(isinstance(term, int) for term in terms) else math.fsum(terms)


@cache
def _environment() -> cel.Env:
    t = cel.Type
    mixed = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}
    added: dict[str, list[functions.Form]] = {
        "values": [(t.LIST, [t.MAP], lambda items: [items[key] for key in sorted(items)])],
        "inKeyOrder": [(t.LIST, [t.MAP], sorted), (t.LIST, [t.LIST], list)],
        **dict(functions.functions()),
        # As they are written, for the checker and for edition 2.
        "div": [(t.INT, [t.DYN, t.DYN], numbers.quotient)],
        "sum": [(t.DYN, [t.LIST], _binary_sum)],
        "min": [(t.DYN, [t.LIST], partial(functions.first_in_order, min))],
        "max": [(t.DYN, [t.LIST], partial(functions.first_in_order, max))],
        **{n: [(t.DOUBLE, [t.DOUBLE, t.INT], f), (t.DOUBLE, [t.INT, t.DOUBLE], f)] for n, f in mixed.items()},
    }
    declared = [
        cel.FunctionDecl(
            name, [cel.Overload(f"{name}#{n}", r, p, name == "inKeyOrder", f) for n, (r, p, f) in enumerate(forms)]
        )
        for name, forms in added.items()
    ]
    own = cel.CelExtension("reactor", declared)
    extensions = [ext_strings.ExtStrings(), ext_math.ExtMath(), ext_lists.ExtLists(), own]
    return cel.NewEnv(variables=dict.fromkeys(VARIABLES, t.DYN), extensions=extensions)
