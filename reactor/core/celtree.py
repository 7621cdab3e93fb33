"""A CEL expression as a tree that can be read and changed.

The library parses, and shows its tree only as a serialized `cel.expr.ParsedExpr`. The numbers here are the field
numbers of that message, from cel/expr/syntax.proto.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from cel_expr_python import cel

Sort: TypeAlias = Literal["whole", "no number", "any"]
_Field: TypeAlias = tuple[int, int, "Tree | bytes"]

# For each message, the fields that lead on to expressions.
_NESTED = {
    "any": {2: "parsed"},
    "parsed": {2: "expr"},
    "expr": {3: "constant", 4: "name", 5: "select", 6: "call", 7: "list", 8: "map", 9: "loop"},
    "select": {1: "expr"},
    "call": {1: "expr", 3: "expr"},
    "list": {1: "expr"},
    "map": {2: "entry"},
    "entry": {3: "expr", 4: "expr"},
    "loop": dict.fromkeys((2, 4, 5, 6, 7), "expr"),
}
_VARINT, _DOUBLE, _BYTES = 0, 1, 2

_WHOLE = {"size", "int", "indexOf", "lastIndexOf", "getFullYear", "getMonth", "getDate", "getDayOfMonth"}
_WHOLE |= {"getDayOfWeek", "getDayOfYear", "getHours", "getMinutes", "getSeconds", "getMilliseconds", "div"}
_NO_NUMBER = {"string", "timestamp", "duration", "bytes", "format", "join", "split", "replace", "substring", "trim"}
_NO_NUMBER |= {"lowerAscii", "upperAscii", "charAt", "values", "sort", "distinct", "flatten", "reverse", "slice"}


class Tree:
    """One message. `fields` has the number, wire type and value of each field, in order."""

    def __init__(self, kind: str, data: bytes = b"") -> None:
        self.kind, nested, at = kind, _NESTED.get(kind, {}), 0
        self.fields: list[_Field] = []
        while at < len(data):
            tag, at = _read_varint(data, at)
            number, wire = divmod(tag, 8)
            if wire == _BYTES:
                size, at = _read_varint(data, at)
            else:
                size = _read_varint(data, at)[1] - at if wire == _VARINT else 8
            value, at = data[at : at + size], at + size
            self.fields.append((number, wire, Tree(nested[number], value) if number in nested else value))

    @classmethod
    def parse(cls, environment: cel.Env, source: str) -> "Tree":
        return cls("any", environment.compile(source, disable_check=True).serialize())

    @classmethod
    def name(cls, name: str) -> "Tree":
        """This, and the five that follow, make an expression."""
        return cls._of(4, [(1, _BYTES, name.encode())])

    @classmethod
    def constant(cls, value: bool | int | str) -> "Tree":
        if isinstance(value, str):
            return cls._of(3, [(6, _BYTES, value.encode())])
        return cls._of(3, [(2 if isinstance(value, bool) else 3, _VARINT, _varint(value))])

    @classmethod
    def calling(cls, function: str, arguments: Sequence["Tree"], member: bool = False) -> "Tree":
        (made := cls._of(6, [])).parts[0].call(function, arguments, member)
        return made

    @classmethod
    def listing(cls, elements: Sequence["Tree"]) -> "Tree":
        return cls._of(7, [(1, _BYTES, element) for element in elements])

    @classmethod
    def mapping(cls, members: Sequence[tuple["Tree", "Tree"]]) -> "Tree":
        entries = [cls("entry") for _ in members]
        for entry, (key, value) in zip(entries, members, strict=True):
            entry.fields = [(3, _BYTES, key), (4, _BYTES, value)]
        return cls._of(8, [(2, _BYTES, entry) for entry in entries])

    @classmethod
    def loop(cls, element: str, accumulator: str, parts: Sequence["Tree"]) -> "Tree":
        """Its `parts` are its range, its start, whether it goes on, its step and its result."""
        names: list[_Field] = [(1, _BYTES, element.encode()), (3, _BYTES, accumulator.encode())]
        return cls._of(9, names + [(number, _BYTES, part) for number, part in zip((2, 4, 5, 6, 7), parts, strict=True)])

    @classmethod
    def _of(cls, number: int, fields: list[_Field]) -> "Tree":
        made, form = cls("expr"), cls(_NESTED["expr"][number])
        made.fields, form.fields = [(number, _BYTES, form)], fields
        return made

    def __bytes__(self) -> bytes:
        encoded = bytearray()
        for number, wire, value in self.fields:
            data = bytes(value)
            encoded += _varint(number * 8 + wire) + (_varint(len(data)) if wire == _BYTES else b"") + data
        return bytes(encoded)

    @property
    def parts(self) -> list["Tree"]:
        """Of a call, its target and its arguments."""
        return [value for *_, value in self.fields if isinstance(value, Tree)]

    def walk(self, kind: str) -> Iterator["Tree"]:
        """Every message of this kind, the inner ones first."""
        for part in self.parts:
            yield from part.walk(kind)
        if self.kind == kind:
            yield self

    @property
    def top(self) -> "Tree":
        """Of what was parsed, the whole expression."""
        return self.parts[0].parts[0]

    def around(self, expression: "Tree") -> "Tree":
        """A copy of what was parsed, with one part of it in place of the whole."""
        copy = Tree(self.kind, bytes(self))
        copy.top.fields = Tree("expr", bytes(expression)).fields
        return copy

    def uses(self, bound: frozenset[str] = frozenset()) -> Iterator[tuple[str, str | None]]:
        """Each variable that this reads and no loop binds, with the member that it picks, or None for all of it."""
        if self.kind == "name":
            yield from [(name, None)] if (name := self._raw(1).decode()) not in bound else []
        elif (picked := self._picked()) and self.parts[0].parts[0].kind == "name":
            yield from ((name, picked) for name, _ in self.parts[0].uses(bound))
        else:
            inside = bound | self.binds
            for n, part in enumerate(self.parts):  # a loop's range and its start stand outside it
                yield from part.uses(inside if n > 1 else bound)

    @property
    def path(self) -> tuple[str, ...]:
        """Of an expression that only picks a member of a variable, the variable and the names. Otherwise empty."""
        if (form := self.parts[0]).kind == "name":
            return (form._raw(1).decode(),)
        is_has = form.kind == "select" and form._raw(3)
        above = form.parts[0].path if form._picked() and not is_has else ()
        return (*above, form._picked()) if above else ()

    @property
    def binds(self) -> set[str]:
        """The variables of a loop."""
        return {self._raw(number).decode() for number in (1, 3, 8)} if self.kind == "loop" else set()

    @property
    def variables(self) -> tuple[str, str]:
        """Of a loop, the names of its element and of its accumulator."""
        return self._raw(1).decode(), self._raw(3).decode()

    def _picked(self) -> str:
        if self.kind == "select":
            return self._raw(2).decode()
        index = self.parts[1].parts[0] if self.kind == "call" and self.function == "_[_]" else self
        return index._raw(6).decode() if index.kind == "constant" and index is not self else ""

    @property
    def function(self) -> str:
        """The name that a call calls, with its namespace. Any other expression has none."""
        if self.kind == "expr":
            return self.parts[0].function
        name = self._raw(2).decode() if self.kind == "call" else ""
        return f"math.{name}" if name and self._is_in_math() else name

    @property
    def arguments(self) -> list["Tree"]:
        return self.parts[self._is_in_math() :]

    def call(self, function: str, arguments: Sequence["Tree"], member: bool = False) -> None:
        """Makes this call one of `function`. The first argument of a `member` is its target."""
        self.fields = [(1 if member and not n else 3, _BYTES, argument) for n, argument in enumerate(arguments)]
        self.fields.append((2, _BYTES, function.encode()))

    def wrap(self, function: str) -> None:
        """Makes this expression the argument of `function`."""
        inner, call = Tree("expr"), Tree("call")
        inner.fields, self.fields = self.fields, [(6, _BYTES, call)]
        call.call(function, [inner])

    @property
    def is_whole_in_disguise(self) -> bool:
        """Whether this expression is a literal such as `2.0` or `2u`."""
        form = self.parts[0]
        if form.kind != "constant":
            return False
        return bool(form._raw(4) or (form._raw(5) and struct.unpack("<d", form._raw(5))[0].is_integer()))

    @property
    def sort(self) -> Sort:
        """What this expression gives, as far as its text alone tells."""
        form, function = self.parts[0], self.function
        if form.kind == "constant":
            return "whole" if form._raw(3) else "any" if form._raw(4) or form._raw(5) else "no number"
        if form.kind in ("list", "map", "loop") or function in _NO_NUMBER:
            return "no number"
        if function in ("_+_", "_-_", "_*_", "_%_", "-_"):
            return form.operands
        if function == "_?_:_":
            sorts = {branch.sort for branch in form.parts[1:]}
            return sorts.pop() if len(sorts) == 1 else "any"
        return "whole" if function in _WHOLE else "any"

    @property
    def operands(self) -> Sort:
        """What this call works on. The counter of `exists_one` is whole."""
        sorts = {"whole" if part.parts[0]._is_named(b"@result") else part.sort for part in self.arguments}
        return "no number" if "no number" in sorts else "whole" if sorts == {"whole"} else "any"

    def _is_in_math(self) -> bool:
        target = next((value for number, _, value in self.fields if number == 1), None)
        return isinstance(target, Tree) and target.parts[0]._is_named(b"math")

    def _is_named(self, name: bytes) -> bool:
        return self.kind == "name" and self._raw(1) == name

    def _raw(self, wanted: int) -> bytes:
        return next((bytes(value) for number, _, value in self.fields if number == wanted), b"")


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
