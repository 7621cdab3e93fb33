"""Scoring answers against cases, and saying how much so few cases can tell."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from math import comb, sqrt

from reactor.core.jsonvalue import Json, Object, as_key, member_at, same, text
from reactor.core.plan import QUOTE_OF, Node, Path
from reactor.core.records import Case
from reactor.dataflow.answers import answered_fields, fields_of, is_computed, overlaid, schema_at
from reactor.dataflow.canonical import Canonicalizer

_Z, _CHANCE = 1.96, 0.05  # both for 95% confidence
_SENTENCE = 6  # words. A shorter text is taken for a name or a value
_NEAR = 0.1  # two contracts are alike if neither can be right in a greater share of cases by more than this
NO_ANSWER = "(no answer)"


@dataclass(frozen=True, slots=True)
class Result:
    """A contract's truth for one unit. With none, `reason` says why; it was `refused` if the answer would not do."""

    truth: Object | None
    reason: str = ""
    refused: bool = False

    @property
    def is_missing(self) -> bool:
        return self.truth is None and not self.refused


class Score:
    """Of one contract. Two values are the same if no subscriber could tell them apart."""

    def __init__(self, node: Node) -> None:
        self._node, self._canonical = node, Canonicalizer(node)
        self.cases = self.right = self.reworded = 0
        self._fields: dict[Path, Counter[bool]] = defaultdict(Counter)
        self._confusion: dict[Path, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))

    def asked_of(self, values: Object) -> dict[Path, Json]:
        """The values for the fields that the contract has."""
        node, declares = self._node, bool(answered_fields(self._node)) and self._node.spends
        fields = fields_of(values, node.schema)
        return {
            p: v for p, v in fields if not declares or is_computed(node, p) or schema_at(node.schema, p) is not None
        }

    def only_worded(self, case: Case) -> tuple[Path, ...]:
        """The model's own sentences, where a person let them stand beside other fields. Other words may do as well.

        What it copied from its inputs, such as an address or a title, is no sentence of its own.
        """
        asked, shown = self.asked_of(case.values), _words(case.inputs)
        found = tuple(
            path
            for path, value in asked.items()
            if isinstance(value, str)
            and len(value.split()) >= _SENTENCE
            and value == member_at(case.answer, path)
            and _words(value) not in shown
            and not {"enum", QUOTE_OF} & (schema_at(self._node.schema, path) or {}).keys()
        )
        return found if self._node.spends and len(found) < len(asked) else ()

    def add(self, values: Object, result: Result, worded: tuple[Path, ...] = ()) -> bool:
        """Whether every field of the case is right, but for those that are only `worded`."""
        wrong = self.differing(result.truth, overlaid(result.truth or {}, values, self._node.schema))
        marks: dict[Path, bool] = {}
        for path, expected in self.asked_of(values).items():
            marks[path] = result.truth is not None and not any(path[: len(w)] == w[: len(path)] for w in wrong)
            self._fields[path][marks[path]] += 1
            schema = schema_at(self._node.schema, path) or {}
            if "enum" in schema or "boolean" in schema.get("type", ()):
                given = NO_ANSWER if result.truth is None else as_key(member_at(result.truth, path))
                self._confusion[path][as_key(expected)][given] += 1
        forgiven = [path for path in worded if _may_reword(member_at(values, path), member_at(result.truth, path))]
        is_right = all(mark for path, mark in marks.items() if path not in forgiven)
        self.cases, self.right = self.cases + 1, self.right + is_right
        self.reworded += is_right and not all(marks.values())
        return is_right

    def differing(self, one: Object | None, other: Object | None) -> list[Path]:
        """An immaterial field is compared as it is."""
        sides = [one or {}, other or {}]
        counted = [self._canonical.truth(side) for side in sides]
        paths = dict.fromkeys(path for side in sides for path, _ in fields_of(side, self._node.schema))
        found = []
        for path in paths:
            values = [member_at(side, path) for side in counted]
            if not same(*([member_at(side, path) for side in sides] if values == [None, None] else values)):
                found.append(path)
        return found

    def described(self) -> Object:
        fields = {
            ".".join(path): {"cases": marks.total(), "right": marks[True]}
            | ({"confusion": _sorted(self._confusion[path])} if path in self._confusion else {})
            for path, marks in self._fields.items()
        }
        share = self.right / self.cases if self.cases else None
        bounds = interval(self.right, self.cases)
        counts = {"cases": self.cases, "right": self.right, "reworded": self.reworded}
        return counts | {"share": share, "interval": bounds, "fields": fields}


def interval(right: int, cases: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    middle, room = right + _Z**2 / 2, _Z * sqrt((right * (cases - right) / cases if cases else 0) + _Z**2 / 4)
    return max(0, round((middle - room) / (cases + _Z**2), 4)), min(1, round((middle + room) / (cases + _Z**2), 4))


def comparison(mended: int, broke: int, cases: int) -> str:
    """By the sign test: a coin must give so uneven a split less than once in twenty."""
    differ = mended + broke
    chance = 2 * sum(comb(differ, n) for n in range(min(mended, broke) + 1)) / (1 << differ)
    if chance < _CHANCE:
        return "better" if mended > broke else "worse"
    return "alike" if abs(mended - broke) + _Z * sqrt(differ + _Z**2) <= _NEAR * cases else "too few"


def _words(value: Json) -> str:
    return " ".join(re.findall(r"\w+", re.sub(r"\\.", " ", text(value)).casefold()))


def _may_reword(sentence: Json, given: Json) -> bool:
    """A sentence that is gone, or has another figure in place of one, says something else."""
    if not (isinstance(given, str) and given.strip()):
        return False
    then, now = (set(re.findall(r"\d+", side)) for side in (sentence, given))
    return then <= now or now <= then


def _sorted(confusion: dict[str, Counter[str]]) -> Object:
    return {expected: dict(given.most_common()) for expected, given in sorted(confusion.items())}
