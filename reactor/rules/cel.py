"""CEL over JSON values, made to give the same answer in every process."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math, ext_strings

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, encode, normal
from reactor.core.plan import EDITION

VARIABLES = ("truth", "prior", "inputs", "item", "key")

_TOKEN = re.compile(
    r"""(?sx) [rR](?:\"{3}.*?\"{3}|'{3}.*?'{3}|"[^"]*"|'[^']*')
    | \"{3}(?:\\.|[^\\])*?\"{3} | '{3}(?:\\.|[^\\])*?'{3} | "(?:\\.|[^\\"])*" | '(?:\\.|[^\\'])*'
    | \.?\s*\w+\s*\(? | \S"""
)
# The checker knows less than the evaluator: these fail its typing, and evaluate well.
_HARMLESS = re.compile(r"overload for '(_\?_:_'|_[<>=!]=?_' applied to '\(((int|uint|double)(, )?)+\)|.*null_type)")
# The library cuts text at U+0000 and refuses integers past 64 bits.
_AWKWARD = re.compile(rb"\\u0000|[:,\[]-?\d{19}")
_NUL_STAND_IN = "\uffff"


class Expression:
    def __init__(self, source: str, edition: int = EDITION) -> None:
        """Raises `Rejected` if `source` is not valid."""
        self.source = source
        try:
            _environment().compile(source)
        except (RuntimeError, TypeError) as error:
            faults = re.findall(r"<input>:\d+:-?\d+: (.*)", str(error)) or [str(error).splitlines()[0]]
            if fault := next((f for f in faults if not _HARMLESS.search(f)), None):
                fault = fault.replace(" (in container '')", f"; CEL sees {', '.join(VARIABLES)}")
                raise Rejected(f"`{source}` is not valid CEL: {fault}") from None
        self.reads = frozenset(token[0].strip() for token in _TOKEN.finditer(source)).intersection(VARIABLES)
        self._program = _environment().compile("".join(_in_key_order(source)), disable_check=True)

    def __call__(self, variables: Object) -> Json:
        data = {name: variables.get(name) for name in self.reads}
        awkward = _AWKWARD.search(encode(data))
        try:
            result = self._program.eval(data=_convert(data, _inward) if awkward else data)
            value, failed = result.plain_value(), result.type() == cel.Type.ERROR
        except RuntimeError as error:
            value, failed = str(error), True
        if failed:
            raise Rejected(f"`{self.source}` failed: {_explain(str(value))}")
        try:
            return normal(_convert(value, _outward if awkward else _instant))
        except Rejected as error:
            raise Rejected(f"`{self.source}` gave a value that cannot be stored: {error}") from None

    def holds(self, variables: Object) -> bool:
        value = self(variables)
        if not isinstance(value, bool):
            raise Rejected(f"`{self.source}` gave {brief(value)}, not true or false")
        return value


expression = lru_cache(maxsize=8192)(Expression)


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
    return float(value) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _outward(value: Any) -> Any:
    return value.replace(_NUL_STAND_IN, "\0") if isinstance(value, str) else _instant(value)


def _instant(value: Any) -> Any:
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value


def _explain(message: str) -> str:
    if missing := re.search(r'Key not found in map : "(.*)"', message):
        return f"there is no field `{missing[1]}` (an expression sees material fields only; test with has())"
    if "Iteration budget" in message:
        return "it took more than CEL's 10,000 iterations; group the items with `by`, or use Python"
    return re.sub(r"^[A-Z_]+: ", "", message.splitlines()[0])


def _sum(numbers: list[Any]) -> int | float:
    for number in numbers:
        if isinstance(number, bool) or not isinstance(number, int | float):
            raise ValueError(f"sum() takes numbers, and was given {number!r}")
    # `sum` of floats differs between Python versions; `fsum` is exact.
    return sum(numbers) if all(isinstance(number, int) for number in numbers) else math.fsum(numbers)


@cache
def _environment() -> cel.Env:
    t = cel.Type

    def function(name: str, result: cel.Type, *forms: tuple[list[cel.Type], Callable[..., Any]]) -> Any:
        member = name == "inKeyOrder"
        overloads = [cel.Overload(f"{name}{n}", result, p, member, impl) for n, (p, impl) in enumerate(forms)]
        return cel.FunctionDecl(name, overloads)

    arithmetic = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    functions = [
        function("values", t.LIST, ([t.MAP], lambda items: [items[key] for key in sorted(items)])),
        function("sum", t.DYN, ([t.LIST], _sum)),
        function("inKeyOrder", t.LIST, ([t.MAP], sorted), ([t.LIST], list)),
        *(
            function(f"_{sign}_", t.DOUBLE, ([t.DOUBLE, t.INT], apply), ([t.INT, t.DOUBLE], apply))
            for sign, apply in arithmetic.items()
        ),
    ]
    return cel.NewEnv(
        variables=dict.fromkeys(VARIABLES, t.DYN),
        extensions=[
            ext_strings.ExtStrings(),
            ext_math.ExtMath(),
            ext_lists.ExtLists(),
            cel.CelExtension("reactor", functions),
        ],
    )
