"""A reflex as the plan holds it, in `Body.program`.

A statement is a conjunction of goals over slots. A slot is a variable's name, or `#n` for a node that has none.
`order` is a goal's place in the statement, and `motif` the Graphlet or StateWatch that it is part of.
"""

import operator
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from reactor.core.clock import read_instant
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, normal, same
from reactor.core.plan import Node, Path

MATCHES = "matches"
_NO_VARIABLES = "all"
Binding: TypeAlias = dict[str, str]
ABSENT: Json = object()
SECOND = 1_000_000  # instants are whole microseconds
FOREVER = 1 << 62
TIMED = ("within", "older_than")
_EPOCH = datetime.fromtimestamp(0, UTC)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# An evaluation holds up the engine, so the limits follow the `size`, which counts the entities and edges that a reflex
# reads: failing costs about what reading the graph did. They count and do not time, so replay meets them at one place.
_MATCHES, _STEPS, _STEPS_FOR_EACH = 10_000, 150_000, 25


class _Frozen(Struct, frozen=True, omit_defaults=True):
    pass


class Test(_Frozen, frozen=True):
    """`operator` is a comparison, `*`, `in`, or with `value` in seconds `within` or `older_than`."""

    path: Path
    operator: str
    value: Json = None


class Watch(_Frozen, frozen=True):
    """A transition test. In a correlation, what it saw stays available for `window` seconds."""

    order: int
    motif: str
    before: Test
    after: Test
    window: int = 0


class _Goal(_Frozen, frozen=True, tag_field="goal"):
    pass


class Vertex(_Goal, frozen=True, tag="node"):
    order: int
    motif: str
    slot: str
    type: str = ""
    id: str | None = None
    tests: tuple[Test, ...] = ()
    watches: tuple[Watch, ...] = ()

    def fits(self, type: str, id: str) -> bool:
        return self.type in ("", type) and self.id in (None, id)


class Link(_Goal, frozen=True, tag="edge"):
    """From `least` to `most` hops, where 0 is no limit."""

    order: int
    motif: str
    left: str
    right: str
    points: Literal["right", "left", "either"]
    types: tuple[str, ...] = ()
    tests: tuple[Test, ...] = ()
    least: int = 1
    most: int = 1


class Either(_Goal, frozen=True, tag="or"):
    branches: tuple[tuple["Goal", ...], ...]


class Absence(_Goal, frozen=True, tag="not"):
    order: int
    motif: str
    goals: tuple["Goal", ...]


class Total(_Goal, frozen=True, tag="aggregate"):
    """`test` has the property to add up, and the comparison of the result."""

    order: int
    motif: str
    goals: tuple["Goal", ...]
    function: str
    slot: str
    test: Test


class Window(_Goal, frozen=True, tag="within"):
    """Each operand is the goals from one of the `bounds` up to the next."""

    bounds: tuple[int, ...]
    seconds: int


Goal: TypeAlias = Vertex | Link | Either | Absence | Total | Window


class EntitySource(_Frozen, frozen=True):
    """Where entities of a type are kept: in a facet, or with none in the whole truth. `edges` has type and field."""

    type: str
    node: str
    facet: str
    edges: tuple[tuple[str, Path], ...] = ()


class On(_Frozen, frozen=True):
    kind: Literal["node", "edge", "cron"] = "node"
    type: str = ""
    qualifier: str = ""


class Trigger(_Frozen, frozen=True):
    """`variables` are those that identify a match, in the statement's order."""

    motif: str
    goals: tuple[Goal, ...]
    variables: tuple[str, ...] = ()
    filters: tuple[tuple[str, Test], ...] = ()

    def key(self, binding: Binding) -> str:
        """A lone variable's match has its entity's key, so that an `each` can read both."""
        ids = [binding[name] for name in self.variables]
        if len(ids) < 2:
            return ids[0] if ids else _NO_VARIABLES
        return ",".join(id.replace("%", "%25").replace(",", "%2C") for id in ids)

    def binding(self, key: str) -> Binding:
        if len(self.variables) < 2:
            return dict.fromkeys(self.variables, key)
        ids = (id.replace("%2C", ",").replace("%25", "%") for id in key.split(","))
        return dict(zip(self.variables, ids, strict=False))  # an edit may have left a key of other variables


class Reflex(_Frozen, frozen=True):
    """`action` is only a fingerprint: an address may be a secret, and plans are exported."""

    trigger: Trigger
    sources: tuple[EntitySource, ...] = ()
    on: On = On()
    cooldown: int = 0
    action: str = ""
    payload: Object | None = None

    @classmethod
    def of(cls, node: Node) -> "Reflex":
        return msgspec.convert(node.body.program, cls)

    def program(self) -> Object:
        program: Object = normal(msgspec.to_builtins(self))
        return program


def every_goal(goals: tuple[Goal, ...]) -> Iterator[Goal]:
    for goal in goals:
        yield goal
        if isinstance(goal, Either):
            for branch in goal.branches:
                yield from every_goal(branch)
        elif isinstance(goal, Absence | Total):
            yield from every_goal(goal.goals)


def lookup(value: Json, path: Path) -> Json:
    for name in path:
        value = value.get(name, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def differs(old: Json, new: Json) -> bool:
    return old is not new and not same(old, new)


def passes(test: Test, value: Json) -> bool:
    if value is ABSENT:
        return False
    if compare := _ORDERINGS.get(test.operator):
        alike = isinstance(value, str) if isinstance(test.value, str) else is_number(value) and is_number(test.value)
        return alike and bool(compare(value, test.value))
    if test.operator == "in":
        return any(same(value, member) for member in test.value)
    return test.operator == "*" or same(value, test.value) == (test.operator == "=")


def passes_all(tests: Iterable[Test], props: Json) -> bool:
    return all(passes(test, lookup(props, test.path)) for test in tests)


def is_end(test: Test, value: Json) -> bool:
    """Whether a transition may start or end at `value`. Here `*` takes in a missing one."""
    return test.operator == "*" or passes(test, value)


def passing_span(test: Test, value: Json) -> tuple[int, int]:
    """The first and last instants at which a filter passes. If it never does, the first is the later."""
    if test.operator not in TIMED:
        return (-FOREVER, FOREVER) if passes(test, value) else (FOREVER, -FOREVER)
    if (then := instant(value)) is None:
        return FOREVER, -FOREVER
    span = test.value * SECOND
    return (then + span + 1, FOREVER) if test.operator == "older_than" else (then - max(span, 0), then - min(span, 0))


def instant(written: Json) -> int | None:
    read = read_instant(written)
    return None if read is None else (read - _EPOCH) // timedelta(microseconds=1)


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def difference(before: Json, after: Json) -> int | float | None:
    return inexact(exact(after) - exact(before)) if is_number(before) and is_number(after) else None


def exact(number: int | float) -> Fraction:
    """In decimal, so that 0.1 + 0.2 is 0.3 and the order of a sum does not matter."""
    return Fraction(number if isinstance(number, int) else Decimal(repr(number)))


def inexact(number: Fraction) -> int | float:
    return int(number) if number.denominator == 1 or abs(number) > 2**53 else float(number)


class TooMuchWork(Rejected):
    def __init__(self, limit: int) -> None:
        super().__init__(
            f"its pattern takes more than the limit of {limit:,} steps to match. "
            "Join its parts on a variable, add types or tests, or bound its `*`."
        )


def most_steps(size: int) -> int:
    return _STEPS + _STEPS_FOR_EACH * size


def check_matches(matches: int, size: int) -> None:
    if matches > _MATCHES + size:
        raise Rejected(
            f"its pattern has more than the limit of {_MATCHES + size:,} matches. "
            "Join its parts on a variable, add tests, or name fewer of its nodes."
        )
