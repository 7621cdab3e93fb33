"""From a parsed statement to goals: Motifs expanded, names resolved, and each path and transition named."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from reactor.core.errors import suggest
from reactor.core.jsonvalue import fingerprint, text
from reactor.reflex.program import Absence, Either, Goal, Link, Test, Total, Trigger, Vertex, Watch, Window
from reactor.reflex.syntax import Arrow, Compound, Expression, Fault, Place, Point, Use, Walk

_LARGEST, _DEEPEST = 200, 16
_BINDING = ("AND", "OR", "WITHIN")


class Motif(NamedTuple):
    """A part of a statement, named by the hash of its normal form. `catalogue` is the entry that it came from."""

    id: str
    kind: Literal["Graphlet", "StateWatch"]
    cx: str
    catalogue: str


@dataclass(slots=True)
class Lowered:
    """`places` is by a goal's order."""

    trigger: Trigger
    motifs: list[Motif] = field(default_factory=list)
    places: dict[int, Place] = field(default_factory=dict)
    warnings: list[Fault] = field(default_factory=list)


def lower(expression: Expression, motifs: Mapping[str, Expression | None], whole: bool = True) -> Lowered:
    """Raises `Fault`. What is not a `whole` statement is only expanded, since its names are yet to get a meaning."""
    lowering = _Lowering(motifs)
    expanded = lowering.expand(expression, (), 0)
    return lowering.run(expanded) if whole else lowering.result


class _Lowering:
    def __init__(self, motifs: Mapping[str, Expression | None]) -> None:
        self._motifs = motifs
        self.result = Lowered(Trigger("", ()))
        self._size = 0
        self._catalogued: dict[Place, str] = {}
        self._variables: set[str] = set()

    def expand(self, expression: Expression, inside: tuple[str, ...], depth: int) -> Walk | Compound:
        self._size += 2 * len(expression.points) - 1 if isinstance(expression, Walk) else 1
        if self._size > _LARGEST or depth > _DEEPEST:
            limit = f"{_LARGEST} nodes, edges and operators, or {_DEEPEST} levels"
            raise Fault("bad_cx", expression.place, f"the statement has more than {limit}. Split it into reflexes.")
        if isinstance(expression, Compound):
            return replace(expression, operands=[self.expand(e, inside, depth + 1) for e in expression.operands])
        if isinstance(expression, Walk):
            self._catalogued[expression.place] = inside[-1] if inside else ""
            return expression
        id, place = expression.motif, expression.place
        if id not in self._motifs:
            raise Fault("unknown_motif", place, f"there is no Motif `{id}`. {suggest(id, self._motifs)}")
        if id in inside:
            loop = " → ".join([*inside[inside.index(id) :], id])
            raise Fault("motif_cycle", place, f"these Motifs use each other: {loop}. Take one of them out.")
        if (motif := self._motifs[id]) is None:
            raise Fault("", place, "")  # its own fault is reported
        return self.expand(motif, (*inside, id), depth)

    def run(self, expression: Walk | Compound) -> Lowered:
        points = list(_points(expression))
        self._variables = {p.name for p in points if p.name and not p.quoted and (p.type or p.conditions)}
        goals = tuple(self._scope(expression, {}, 0))
        variables = self._bound(expression)
        names = (point.name for point in points if point.name in variables and not point.quoted)
        self.result.trigger = Trigger(fingerprint(goals)[:16], goals, tuple(filter(None, dict.fromkeys(names))))
        self._warn_of_products(expression)
        return self.result

    def _scope(self, expression: Expression, outer: dict[str, str], window: int) -> Iterator[Goal]:
        """`outer` has the variables bound around it, with their types. Those that it binds itself are its own."""
        types = dict.fromkeys(self._bound(expression), "") | outer
        stated: dict[str, str] = {}
        for name, type, place in _typed(expression):
            if name in types and stated.setdefault(name, type) != type:
                raise Fault(
                    "conflicting_types", place, f"`{name}` cannot be both `{stated[name]}` and `{type}`. Rename one."
                )
        # A type on one side of an OR, or inside a NOT or an aggregate, narrows only that.
        types |= {name: type for name, type, _ in _typed(expression, ("AND", "WITHIN"))}
        return self._goals(expression, types, set(outer), window)

    def _goals(self, expression: Expression, types: dict[str, str], given: set[str], window: int) -> Iterator[Goal]:
        """`given` has the variables that something beside or around it binds."""
        if isinstance(expression, Walk):
            yield from self._walk(expression, types, window)
            return
        assert isinstance(expression, Compound)
        operands = expression.operands
        if expression.word == "OR":
            sets = [self._bound(operand) - given for operand in operands]
            if odd := next((n for n, names in enumerate(sets) if names != sets[0]), 0):
                message = (
                    f"`{min(sets[0] ^ sets[odd])}` is on only one side of `OR`. Each must bind the same variables."
                )
                raise Fault("unequal_or", operands[odd].place, message)
            yield Either(tuple(tuple(self._goals(operand, types, given, window)) for operand in operands))
        elif expression.word in _BINDING:
            bounds, window = [len(self.result.places)], max([window, *expression.windows])
            for operand in operands:
                if expression.windows and not _has_time(operand):
                    message = "`NOT` and aggregates have no time, so they cannot be beside `WITHIN`. Join it by `AND`."
                    raise Fault("bad_correlation", operand.place, message)
                beside = given.union(*(self._bound(other) for other in operands if other is not operand))
                yield from self._goals(operand, types, beside, window)
                bounds.append(len(self.result.places))
            yield from [Window(tuple(bounds), min(expression.windows))] if expression.windows else ()
        else:
            yield self._enclosing(expression, types, window)

    def _enclosing(self, compound: Compound, types: dict[str, str], window: int) -> Absence | Total:
        order, first = self._next(compound.place), len(self.result.motifs)
        goals = tuple(self._scope(compound.operands[0], types, window))
        motif = self.result.motifs[first].id
        if compound.test is None:
            return Absence(order, motif, goals)
        if compound.variable not in self._bound(compound.operands[0]) - types.keys():
            remedy = f"Give it a type after `IN`, as in `({compound.variable}:ticket)`, and use it nowhere outside."
            message = f"`{compound.variable}` is not a variable of this `{compound.word}` alone. {remedy}"
            raise Fault("bad_aggregate", compound.place, message)
        return Total(order, motif, goals, compound.word, compound.variable, compound.test)

    def _walk(self, walk: Walk, types: dict[str, str], window: int) -> Iterator[Goal]:
        entry = self._catalogued[walk.place]
        self.result.motifs.append(motif := _graphlet(walk, self._variables, entry))
        last = ""
        for point, arrow in zip(walk.points, [None, *walk.arrows], strict=True):
            edge_order, order = self._next(arrow.place) if arrow else 0, self._next(point.place)
            variable = point.name if point.name in self._variables and not point.quoted else None
            slot = variable or f"#{order}"
            if arrow:
                shape = arrow.points, arrow.types, arrow.tests, arrow.least, arrow.most
                yield Link(edge_order, motif.id, last, slot, *shape)
            type, watches = (point.type or "").strip("*") or types.get(slot, ""), []
            for place, before, after in point.conditions:
                if after:
                    self.result.motifs.append(watch := _state_watch(type, before, after, entry))
                    watches.append(Watch(self._next(place), watch.id, before, after, window))
            tests = tuple(condition.test for condition in point.conditions if not condition.after)
            yield Vertex(order, motif.id, slot, type, None if variable else point.name, tests, tuple(watches))
            last = slot

    def _next(self, place: Place) -> int:
        self.result.places[order := len(self.result.places)] = place
        return order

    def _bound(self, expression: Expression) -> set[str]:
        """The variables that each of its matches binds."""
        if isinstance(expression, Walk):
            return self._named(expression)
        if not isinstance(expression, Compound) or expression.word not in _BINDING:
            return set()
        first, *others = map(self._bound, expression.operands)
        return first.intersection(*others) if expression.word == "OR" else first.union(*others)

    def _named(self, expression: Expression) -> set[str]:
        return {point.name for point in _points(expression) if point.name in self._variables and not point.quoted}

    def _warn_of_products(self, expression: Expression) -> None:
        conjuncts = list(_conjuncts(expression))
        for conjunct in conjuncts[1:]:
            if not any(self._named(conjunct) & self._named(other) for other in conjuncts if other is not conjunct):
                message = "this shares no variable with the rest, so it is paired with every match of the rest."
                self.result.warnings.append(Fault("unjoined", conjunct.place, message))


def _graphlet(walk: Walk, variables: set[str], catalogue: str) -> Motif:
    """Neither spacing, nor the order of tests, nor what variables are called is in the id."""
    names = dict.fromkeys(point.name for point in walk.points if point.name in variables and not point.quoted)
    normal = _written(walk, {name: f"v{number}" for number, name in enumerate(names) if name})
    return Motif(fingerprint(normal)[:16], "Graphlet", _written(walk, {n: n for n in names if n}), catalogue)


def _state_watch(type: str, before: Test, after: Test, catalogue: str) -> Motif:
    cx = f"(:{type or '*'} {_test(before)} -> {_value(after)})"
    return Motif(fingerprint(cx)[:16], "StateWatch", cx, catalogue)


def _written(walk: Walk, names: dict[str, str]) -> str:
    hops = (f" {_arrow(a)} {_point(p, names)}" for a, p in zip(walk.arrows, walk.points[1:], strict=True))
    return _point(walk.points[0], names) + "".join(hops)


def _point(point: Point, names: dict[str, str]) -> str:
    name = (
        ""
        if point.name is None
        else names[point.name]
        if point.name in names and not point.quoted
        else text(point.name)
    )
    tests = sorted(_test(condition.test) for condition in point.conditions if not condition.after)
    return "(" + " ".join([name + (f":{point.type}" if point.type else ""), *tests]).strip() + ")"


def _arrow(arrow: Arrow) -> str:
    hops = {0: "*", 1: ""}.get(arrow.most, f"*{arrow.least}..{arrow.most}")
    inside = " ".join([":" * bool(arrow.types) + "|".join(arrow.types) + hops, *sorted(map(_test, arrow.tests))])
    return f"{'<' * (arrow.points == 'left')}-[{inside.strip()}]-{'>' * (arrow.points == 'right')}"


def _test(test: Test) -> str:
    return f"@{'.'.join(test.path)}: {_value(test)}"


def _value(test: Test) -> str:
    if test.operator == "*":
        return "*"
    return text(test.value) if test.operator in ("=", "in") else f"{test.operator} {text(test.value)}"


def _points(expression: Expression, through: tuple[str, ...] = ()) -> Iterator[Point]:
    """In statement order. With `through`, only those under such operators."""
    if isinstance(expression, Walk):
        yield from expression.points
    elif isinstance(expression, Compound) and (not through or expression.word in through):
        for operand in expression.operands:
            yield from _points(operand, through)


def _typed(expression: Expression, through: tuple[str, ...] = ()) -> Iterator[tuple[str, str, Place]]:
    for point in _points(expression, through):
        if point.name and not point.quoted and point.type and point.type != "*":
            yield point.name, point.type, point.place


def _conjuncts(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Compound) and expression.word in ("AND", "WITHIN"):
        for operand in expression.operands:
            yield from _conjuncts(operand)
    else:
        yield expression


def _has_time(expression: Expression) -> bool:
    if not isinstance(expression, Compound):
        return not isinstance(expression, Use)
    return expression.word in _BINDING and (all if expression.word == "OR" else any)(
        map(_has_time, expression.operands)
    )
