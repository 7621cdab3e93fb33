"""Long loops. The CEL library allows one evaluation 10,000 iterations, and copies a list to add each element to it.

An expression that runs out is taken apart. Each loop runs over one stretch of its range at a time, and its result then
stands in its place. The value is that which one evaluation without the limit would give.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from typing import Any, NamedTuple

from cel_expr_python import cel

from reactor.core.celtree import Tree
from reactor.core.jsonvalue import Object

OUT_OF_ITERATIONS = "Iteration budget"
_STRETCH, _SHORT = 9000, 32  # elements, at most
_UNUSED = "#unused"  # the element of a loop that only binds a name
_MOST_EVALUATIONS, _TRIAL = 8000, 200  # which is ten million iterations or more, however they nest


def in_linear_time(tree: Tree) -> Tree:
    """Has each `map` and `filter` build short lists, and join them. Or 9,000 elements would take a gigabyte."""
    call, name, number = Tree.calling, Tree.name, Tree.constant
    for holder in list(tree.walk("expr")):
        loop = holder.parts[0]
        if loop.kind == "loop" and loop.parts[1].parts[0].kind == "list" and loop.variables[0] != _UNUSED:
            size, first = call("size", [name("@all")]), call("_*_", [name("@nth"), number(_SHORT)])
            last = call("_+_", [first, number(_SHORT)])
            some = call("slice", [name("@all"), first, call("_?_:_", [call("_<_", [last, size]), last, size])], True)
            step = call("_+_", [name("@lists"), Tree.listing([Tree.loop(*loop.variables, [some, *loop.parts[1:]])])])
            each = call("lists.range", [call("_/_", [call("_+_", [size, number(_SHORT - 1)]), number(_SHORT)])])
            lists = Tree.loop("@nth", "@lists", [each, Tree.listing([]), number(True), step, name("@lists")])
            holder.fields = _binding("@all", loop.parts[0], call("flatten", [lists], True)).fields
    return tree


def _binding(name: str, value: Tree, expression: Tree) -> Tree:
    return Tree.loop(_UNUSED, name, [Tree.listing([]), value, Tree.constant(False), Tree.name(name), expression])


class Failed(Exception):
    """With the library's words."""


class TooLong(Exception):
    pass


class _OutOfIterations(Exception):
    pass


class _Scope(NamedTuple):
    """The variables, and those of the loops around an expression, each with an expression for its value."""

    data: Object
    bound: tuple[tuple[str, Tree], ...] = ()


class InStretches:
    """One evaluation of what was `parsed`."""

    def __init__(self, environment: cel.Env, parsed: Tree) -> None:
        self._environment, self._parsed = environment, parsed
        self._names, self._evaluations = (f"@{number}" for number in count()), 0

    def __call__(self, data: Object) -> Any:
        """Raises `Failed` or `TooLong`."""
        return self._apart(self._parsed.top, _Scope(data))

    def _value(self, expression: Tree, scope: _Scope) -> Any:
        try:
            return self._whole(expression, scope, self._environment.Activation(scope.data))
        except _OutOfIterations:
            return self._apart(expression, scope)

    def _apart(self, expression: Tree, scope: _Scope) -> Any:
        if expression.parts[0].kind == "loop":
            return self._loop(expression.parts[0], scope)
        expression, data, faults = Tree("expr", bytes(expression)), dict(scope.data), {}
        for holder in list(_outermost_loops(expression)):
            try:
                holder.fields = self._spelt(self._loop(holder.parts[0], scope), data).fields
            except Failed as fault:  # which is none if `&&` or `?:` passes over it
                faults[name := next(self._names)] = fault
                holder.fields = Tree.name(name).fields
        try:
            return self._whole(expression, scope, self._environment.Activation(data))
        except Failed as error:
            raise next((fault for name, fault in faults.items() if f'"{name}"' in str(error)), error) from None

    def _loop(self, loop: Tree, scope: _Scope) -> Any:
        """The macros make four kinds: one starts from a list, one from a count, and two from true or false."""
        over, start, _, _, result = loop.parts
        elements, total = self._value(over, scope), self._value(start, scope)
        if not isinstance(elements, list | dict):
            raise Failed(f"a loop takes a list or a map, and was given {elements!r:.60}")
        fault = None
        for found in self._stretches(loop, elements if isinstance(elements, list) else _in_order(elements), scope):
            if not isinstance(total, bool):
                if isinstance(found, Failed):
                    raise found
                total += found
            elif isinstance(found, Failed):
                fault = fault or found
            elif found != total:
                total, fault = found, None
                break
        if fault:
            raise fault
        return self._value(result, self._with(scope, loop.variables[1], total))

    def _stretches(self, loop: Tree, elements: list[Any], scope: _Scope) -> Iterator[Any]:
        """What each leaves in the accumulator, or how it failed."""
        (_, start, goes_on, step, _), (element, accumulator) = loop.parts, loop.variables
        data = dict(scope.data)
        whole, activation = self._spelt(elements, data), self._environment.Activation(data)
        done, size, began, in_a_row = 0, _STRETCH, self._evaluations, 0
        while done < len(elements):
            until = min(done + size, len(elements))
            stretch = Tree.calling("slice", [whole, Tree.constant(done), Tree.constant(until)], member=True)
            try:
                try:
                    part = Tree.loop(element, accumulator, [stretch, start, goes_on, step, Tree.name(accumulator)])
                    yield self._whole(part, scope, activation)
                except _OutOfIterations:
                    if until - done > 1:
                        size, in_a_row = (until - done) // 2, 0
                        continue
                    inner = self._with(scope, element, elements[done])
                    yield self._apart(step, inner._replace(bound=(*inner.bound, (accumulator, start))))
            except Failed as fault:
                yield fault
            done, in_a_row, spent = until, in_a_row + 1, self._evaluations - began
            size = min(2 * size, _STRETCH) if in_a_row % 8 == 0 else size
            if spent > _TRIAL and spent / done * len(elements) > 10 * _MOST_EVALUATIONS:
                raise TooLong

    def _whole(self, expression: Tree, scope: _Scope, activation: cel.Activation) -> Any:
        self._evaluations += 1
        if self._evaluations > _MOST_EVALUATIONS:
            raise TooLong
        for name, value in reversed(scope.bound):
            expression = _binding(name, value, expression)
        try:
            program = self._environment.deserialize(bytes(in_linear_time(self._parsed.around(expression))))
            result = program.eval(activation)
            value = result.plain_value()
        except RuntimeError as error:
            raise (_OutOfIterations if OUT_OF_ITERATIONS in str(error) else Failed)(str(error)) from None
        if result.type() == cel.Type.ERROR:
            raise Failed(str(value))
        return value

    def _with(self, scope: _Scope, name: str, value: Any) -> _Scope:
        data = dict(scope.data)
        return _Scope(data, (*scope.bound, (name, self._spelt(value, data))))

    def _spelt(self, value: Any, data: Object) -> Tree:
        """An expression for a value, which it adds to `data`. The library takes no times, so those are written out."""
        if isinstance(value, datetime):
            return Tree.calling("timestamp", [Tree.constant(value.isoformat())])
        if isinstance(value, timedelta):
            return Tree.calling("duration", [Tree.constant(f"{value // timedelta(microseconds=1)}us")])
        if not _has_times(value):
            data[name := next(self._names)] = value
            return Tree.name(name)
        if isinstance(value, list):
            return Tree.listing([self._spelt(element, data) for element in value])
        return Tree.mapping([(self._spelt(key, data), self._spelt(member, data)) for key, member in value.items()])


def _outermost_loops(tree: Tree) -> Iterator[Tree]:
    """The expressions that hold them."""
    for part in tree.parts:
        yield from [tree] if part.kind == "loop" else _outermost_loops(part)


def _in_order(items: dict[Any, Any]) -> list[Any]:
    return sorted(items, key=lambda key: (type(key).__name__, key))


def _has_times(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_times, value.values() if isinstance(value, dict) else value))
    return isinstance(value, datetime | timedelta)
