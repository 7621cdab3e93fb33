"""The grammar of CX. docs/reference/reflexes.md gives it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, TypeAlias

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, normal
from reactor.core.plan import Path
from reactor.reflex.program import Test

_AGGREGATES = "COUNT|SUM|AVG|MIN|MAX"
OPENING = rf"[($]|(?:NOT|{_AGGREGATES})\b"
_KEYWORDS = rf"(?:AND|OR|NOT|WITHIN|OF|IN|{_AGGREGATES}|true|false|null)\b"
_NAME = rf"(?!{_KEYWORDS})[A-Za-z_][A-Za-z0-9_]*"
_LABEL = rf"{_NAME}(?:-[A-Za-z0-9_]+)*"  # types, fields and Motifs are often written with hyphens
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"-?(?:0|[1-9][0-9]{0,300})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
_COMPARISON = "<=|>=|!=|<|>|="
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DEEPEST, _MOST_HOPS = 16, 1000
_SPACE = re.compile(r"\s*")


class Place(NamedTuple):
    file: str
    line: int
    column: int


class Fault(Exception):
    def __init__(self, code: str, place: Place, message: str) -> None:
        super().__init__(message)
        self.code, self.place = code, place


class Statement(NamedTuple):
    """`place` finds a character of `text` in its file."""

    text: str
    place: Callable[[int], Place]


class Condition(NamedTuple):
    """A test, or with `after` a transition."""

    place: Place
    test: Test
    after: Test | None


@dataclass(frozen=True, slots=True)
class Point:
    """A node as it is written. `type` is None where there is no colon."""

    place: Place
    name: str | None
    quoted: bool
    type: str | None
    conditions: list[Condition]


@dataclass(frozen=True, slots=True)
class Arrow:
    points: Literal["right", "left", "either"]
    types: tuple[str, ...]
    least: int
    most: int
    tests: tuple[Test, ...]
    place: Place


@dataclass(frozen=True, slots=True)
class Walk:
    place: Place
    points: list[Point]
    arrows: list[Arrow]


@dataclass(frozen=True, slots=True)
class Compound:
    """`word` is AND, OR, NOT, WITHIN or an aggregate's name. An aggregate has a `variable` and a `test`."""

    place: Place
    word: str
    operands: list["Expression"]
    windows: tuple[int, ...] = ()
    variable: str = ""
    test: Test | None = None


@dataclass(frozen=True, slots=True)
class Use:
    place: Place
    motif: str


Expression: TypeAlias = Walk | Compound | Use


def parse(statement: Statement) -> Expression:
    """Raises `Fault`."""
    parser = _Parser(statement)
    expression = parser.joined("OR", 0)
    parser.need(r"\Z", "`AND`, `OR`, `WITHIN`, an edge or the end")
    return expression


def duration(written: Json, place: Place) -> int:
    match = re.fullmatch(r"([0-9]{1,9})([smhdw])", written) if isinstance(written, str) else None
    if not match or not int(match[1]):
        remedy = "Write a whole number above zero and s, m, h, d or w, as in `14d`."
        raise Fault("bad_duration", place, f"`{written}` is not a duration. {remedy}")
    return int(match[1]) * _UNITS[match[2]]


class _Parser:
    def __init__(self, statement: Statement) -> None:
        self._text, self._place, self._at = statement.text, statement.place, 0

    def joined(self, word: str, depth: int) -> Expression:
        place, operands = self._here(), list[Expression]()
        while not operands or self._take(rf"{word}\b"):
            operands.append(self.joined("AND", depth) if word == "OR" else self._correlation(depth))
        return Compound(place, word, operands) if operands[1:] else operands[0]

    def need(self, pattern: str, wanted: str) -> str:
        taken = self._take(pattern)
        return self._expected(wanted) if taken is None else taken

    def _correlation(self, depth: int) -> Expression:
        place, operands, windows = self._here(), [self._unary(depth)], []
        while self._take(r"WITHIN\b"):
            at = self._here()
            windows.append(duration(self._value(self.need(_STRING, 'a duration in quotes, as in `"14d"`'), at), at))
            self.need(r"OF\b", "`OF`")
            operands.append(self._unary(depth))
        return Compound(place, "WITHIN", operands, tuple(windows)) if windows else operands[0]

    def _unary(self, depth: int) -> Expression:
        place = self._here()
        if depth > _DEEPEST:
            raise Fault("bad_cx", place, f"this is nested more than {_DEEPEST} deep. Flatten it.")
        if self._take(r"NOT\b"):
            return Compound(place, "NOT", [self._unary(depth + 1)])
        if function := self._take(rf"(?:{_AGGREGATES})\b"):
            return self._aggregate(place, function, depth + 1)
        if self._take(r"\$"):
            return Use(place, self.need(_LABEL, "a Motif's id"))
        if self._take(rf"\((?=\s*(?:{OPENING}))"):
            group = self.joined("OR", depth + 1)
            self.need(r"\)", "`)`")
            return group
        points, arrows = [self._point()], []
        while opening := self._take(r"<?-\["):
            arrows.append(self._arrow(opening))
            points.append(self._point())
        return Walk(place, points, arrows)

    def _aggregate(self, place: Place, function: str, depth: int) -> Compound:
        self.need(r"\(", "`(`")
        variable, path = self.need(_NAME, "a variable"), tuple[str, ...]()
        if function != "COUNT":
            self.need(r"\.", f"`.` and a property, as in `{function}({variable}.amount IN …)`")
            path = self._property()
        self.need(r"IN\b", "`IN`")
        operand = self.joined("OR", depth)
        self.need(r"\)", "`)`")
        operator, at = self.need(_COMPARISON, "a comparison, as in `>= 3`"), self._here()
        test = Test(path, operator, self._value(self.need(_NUMBER, "a number"), at))
        return Compound(place, function, [operand], variable=variable, test=test)

    def _point(self) -> Point:
        place = self._here()
        self.need(r"\(", "a node, as in `(s:supplier)`")
        quoted = self._take(_STRING)
        name = self._value(quoted, place) if quoted else self._take(_NAME)
        type = self.need(rf"{_LABEL}|\*", "a type or `*`") if self._take(":") else None
        conditions = self._conditions()
        hint = ' (an id with other signs is quoted, as in `("acme-1")`)' if type is None and not conditions else ""
        self.need(r"\)", f'`)` or a test such as `@status: "open"`{hint}')
        return Point(place, name, bool(quoted), type, conditions)

    def _arrow(self, opening: str) -> Arrow:
        place, types, least, most = self._here(), list[str](), 1, 1
        while self._take(r"\|" if types else ":"):
            types.append(self.need(_LABEL, "an edge's type"))
        if self._take(r"\*"):
            least, most = 1, 0
            if first := self._take("[0-9]{1,9}"):
                least = int(first)
                most = int(self.need("[0-9]{1,9}", "the most hops")) if self._take(r"\.\.") else least
                if not 1 <= least <= most <= _MOST_HOPS:
                    remedy = f"Write `*`, `*n` or `*m..n`, with 1 ≤ m ≤ n ≤ {_MOST_HOPS}."
                    raise Fault("bad_cx", place, f"no walk has that many hops. {remedy}")
        conditions = self._conditions()
        if transition := next((condition for condition in conditions if condition.after), None):
            raise Fault("edge_transition", transition.place, "an edge has no transitions. Test one of its nodes.")
        leftward = opening == "<-["
        closing = self.need(r"\]-(?!>)" if leftward else r"\]->?", "`]-`" if leftward else "`]->` or `]-`")
        tests, kinds = tuple(condition.test for condition in conditions), tuple(sorted(set(types)))
        return Arrow(
            "left" if leftward else "right" if closing == "]->" else "either", kinds, least, most, tests, place
        )

    def _conditions(self) -> list[Condition]:
        conditions = []
        while (place := self._here()) and self._take("@"):
            path = self._property()
            self.need(":", "`:`")
            test = self._test(path)
            conditions.append(Condition(place, test, self._test(path) if self._take("->") else None))
        return conditions

    def _property(self) -> Path:
        path = [self.need(_LABEL, "a property")]
        while self._take(r"\."):
            path.append(self.need(_LABEL, "a property"))
        return tuple(path)

    def _test(self, path: Path) -> Test:
        if self._take(r"\*"):
            return Test(path, "*")
        if not self._take(r"\["):
            return Test(path, self._take(_COMPARISON) or "=", self._literal())
        members = [self._literal()]
        while self._take(","):
            members.append(self._literal())
        self.need(r"\]", "`,` or `]`")
        return Test(path, "in", members)

    def _literal(self) -> Json:
        place, wanted = self._here(), "a value: text in double quotes, a number, `true`, `false` or `null`"
        return self._value(self.need(rf"{_STRING}|{_NUMBER}|(?:true|false|null)\b", wanted), place)

    @staticmethod
    def _value(written: str, place: Place) -> Json:
        try:
            return normal(json.loads(written))
        except (ValueError, Rejected):
            raise Fault("bad_cx", place, f"`{written[:40]}` is not a JSON string or number.") from None

    def _here(self) -> Place:
        return self._place(self._skip())

    def _skip(self) -> int:
        self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
        return self._at

    def _take(self, pattern: str) -> str | None:
        if not (match := re.compile(pattern).match(self._text, self._skip())):
            return None
        self._at = match.end()
        return match[0]

    def _expected(self, wanted: str) -> NoReturn:
        rest = self._text[self._at :].split(maxsplit=1)
        raise Fault("bad_cx", self._here(), f"expected {wanted}, not {f'`{rest[0][:24]}`' if rest else 'the end'}.")
