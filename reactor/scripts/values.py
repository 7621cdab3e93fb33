"""A running script's values and variables, and the ways in which it leaves a statement early."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from reactor.bodies.steps import Stopped
from reactor.core.errors import Rejected, suggest
from reactor.core.jsonvalue import Json, Object, brief, encode, text
from reactor.core.plan import Grant, Node
from reactor.core.render import Failed
from reactor.dataflow.cel import expression
from reactor.scripts.syntax import written
from reactor.scripts.tree import Formula, Name, Script, Value

_LARGEST = 16 << 20


class Thrown(Stopped):
    """A failure that the script may catch. Any other `Stopped`, such as a bound or a wait, passes every `catch`."""

    def __init__(self, failure: Failed | str, value: Json = None) -> None:
        super().__init__(Failed(failure) if isinstance(failure, str) else failure)
        self.value = {"message": self.outcome.reason} if value is None else value


@dataclass(frozen=True, slots=True)
class Strand:
    """Statements that run one after another. Its `path` is the same on every try, however the others interleave."""

    path: tuple[int, ...] = ()
    _seen: Counter[str] = field(default_factory=Counter)

    def place(self, what: str) -> list[int]:
        """Tells this occurrence of `what` from every other in the render."""
        self._seen[what] += 1
        return [*self.path, self._seen[what]]

    def fork(self, count: int) -> list["Strand"]:
        place = self.place("fork")
        return [Strand((*place, n)) for n in range(count)]


@dataclass(frozen=True, slots=True)
class Scope:
    """A `let` binds in the nearest scope that has the name or that `keeps` its bindings.

    `grant` and `model` pass from a contract to all that it calls. `caught` is what a bare `throw` throws.
    """

    script: Script
    values: Object
    outer: "Scope | None" = None
    keeps: bool = True
    strand: Strand = field(default_factory=Strand)
    depth: int = 0
    grant: Grant | None = None
    model: str = ""
    caught: Thrown | None = None

    def inner(self, values: Object, keeps: bool = False, strand: Strand | None = None) -> "Scope":
        return replace(self, values=values, outer=self, keeps=keeps, strand=strand or self.strand)

    @property
    def top(self) -> "Scope":
        return self.outer.top if self.outer else self

    def holder(self, name: str) -> "Scope | None":
        return self if name in self.values else self.outer and self.outer.holder(name)

    def get(self, name: str) -> Json:
        """A name that only a branch not taken would have bound is null."""
        holder = self.holder(name)
        return holder.values[name] if holder else None

    def bind(self, name: str, value: Json) -> None:
        if self.keeps or name in self.values or not self.outer:
            self.values[name] = value
        else:
            self.outer.bind(name, value)

    def assign(self, name: str, value: Json) -> None:
        (self.holder(name) or self).bind(name, value)


class Returned(Exception):
    def __init__(self, value: Json) -> None:
        self.value = value


def past_limit(what: str) -> Stopped:
    return Stopped(Failed(f"{what}, which is the limit"))


def follow(name: Name, value: Json, path: list[Json]) -> Json:
    if name.loose and not (isinstance(value, dict) and path[0] in value):
        path = path[1:]
    for part in path:
        if _has(value, part):
            value = value[part]
        elif part == "length" and isinstance(value, list | dict | str):
            value = len(value)
        else:
            hint = f". {suggest(str(part), value)}" if isinstance(value, dict) and value else ""
            hint = ". A collection goes by key, and `values(…)` lists it" if hint and type(part) is int else hint
            raise Thrown(f"`{written(name)}` cannot be read: {brief(value)} has no {brief(part)}{hint}")
    return value


def read(name: Name, value: Json) -> Json | Thrown:
    """A name in a formula, whose path is all constant. It gives its failure, which counts only if CEL gets to it."""
    try:
        return follow(name, value, [part.value for part in name.path if isinstance(part, Value)])
    except Thrown as thrown:
        return thrown


def compute(formula: Formula, found: list[Json | Thrown]) -> Json:
    """A name that cannot be read is left out, so that `has`, `&&` and `?` work on it as on a missing field."""
    inputs = {f"v{n}": value for n, value in enumerate(found) if not isinstance(value, Thrown)}
    try:
        return bounded(expression(formula.cel)({"inputs": inputs}))
    except Rejected as error:
        cause = str(error).replace(formula.cel, formula.words, 1)
        missing = re.search(r"there is no field `v(\d+)`", cause)
        unread = dict(enumerate(found)).get(int(missing[1])) if missing else None
        raise unread if isinstance(unread, Thrown) else Thrown(cause) from None


def bounded(value: Json) -> Json:
    if len(encode(value)) > _LARGEST:
        raise past_limit(f"the script made a value of more than {_LARGEST >> 20} MiB")
    return value


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else text(value)


def as_list(value: Json) -> list[tuple[Json, Json]]:
    """Each item with its index. A collection gives its items in key order, each with its key."""
    if isinstance(value, dict):
        return [(value[key], key) for key in sorted(value)]
    if not isinstance(value, list):
        raise Thrown(f"only a list or a collection has items, not {brief(value)}")
    return [(item, index) for index, item in enumerate(value)]


def as_count(value: Json) -> int:
    if type(value) is not int or value < 0:
        raise Thrown(f"a loop's count must be a whole number, not {brief(value)}")
    return value


def as_output(value: Json, node: Node) -> Json:
    """Where a contract has at most one output, a bare value is that output."""
    names = list(node.schema.get("properties", ()))
    if value is None:
        return {}
    return value if names[1:] or isinstance(value, dict) else {names[0] if names else "text": value}


def as_result(output: Object, node: Node) -> Json:
    """What a call gives: one output directly, and several as an object in which an absent one is null."""
    names = node.facets or (["text"] if output.keys() == {"text"} else [])
    return output.get(names[0]) if len(names) == 1 else dict.fromkeys(names) | output


def _has(value: Json, part: Json) -> bool:
    if isinstance(value, list):
        return type(part) is int and -len(value) <= part < len(value)
    return isinstance(value, dict) and isinstance(part, str) and part in value
