"""`size`, `sum`, `min` and `max` over `map` and `filter` of an input, kept up from each change.

Each item gives one term, and the terms are added up along the trie that fingerprints the input. A computed node is
then shown the total in place of the items, so its render costs the same however many there are.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, brief
from reactor.core.merkle import Summary
from reactor.core.plan import ATOMIC, Need, Node
from reactor.dataflow import numbers
from reactor.dataflow.cel import expression, without_text
from reactor.dataflow.operators import Row, gives_many

_INPUT = r"""inputs\s*\[\s*(?P<quoted>"[^"]*"|'[^']*')\s*\]|inputs\s*\.\s*(?P<named>\w+)|item\b"""
_START = re.compile(
    r"(?<![\w.])(?:(?P<kind>size|sum|min|max|math\.least|math\.greatest)\s*\(\s*)?(?P<values>values\s*\(\s*)?"
    rf"(?P<input>(?:{_INPUT})(?:\s*\.\s*(?P<facet>\w+)\b(?!\s*\())?)(?(values)\s*\))"
)
_STAGE = re.compile(r"\s*\.\s*(map|filter)\s*\(\s*(\w+)\s*,")
_CLOSES, _SIZE = re.compile(r"\s*\)"), re.compile(r"\s*\.\s*size\s*\(\s*\)")
_OF_A_FIELD = re.compile(r"values\(this\)\s*\.\s*map\(\s*(\w+)\s*,\s*\1\.(\w+)\s*\)")
_KINDS = {"math.least": "min", "math.greatest": "max"}


@dataclass(frozen=True, slots=True)
class Tally:
    """`terms` gives a list of one term or none, where `this` maps one key to its item.

    A term or a total is None for nothing, a number, a decimal or a fraction as text, a list of one text or truth value,
    or a mapping with the first fault.
    """

    need: Need
    kind: str
    terms: str
    written: str

    @property
    def source(self) -> str:
        return f"{self.kind}({self.terms})"

    def term(self, row: Row) -> Json:
        if self.source in ("size(this)", "size(values(this))"):
            return 1
        plain = _OF_A_FIELD.fullmatch(self.terms) if self.kind != "size" and isinstance(row.value, dict) else None
        try:
            if plain and plain[2] in row.value:
                return self._term_of(row.value[plain[2]])
            found = expression(self.terms).exactly({"this": {row.key: row.value}})
            return (1 if self.kind == "size" else self._term_of(found[0])) if found else None
        except Rejected as error:
            return {"key": row.key, "fault": f"item {brief(row.key)}: {str(error).rpartition('` failed: ')[2]}"}

    def add(self, terms: list[Json]) -> Json:
        terms = [term for term in terms if term is not None]
        kinds = set(map(type, terms))
        if dict in kinds:
            return min((term for term in terms if isinstance(term, dict)), key=lambda term: term["key"])
        if list in kinds and (len(kinds) > 1 or len({type(term[0]) for term in terms}) > 1):
            return {"key": "", "fault": "values of different types, such as text and numbers, cannot be put in order"}
        if self.kind in ("min", "max"):
            pick: Callable[..., Json] = min if self.kind == "min" else max
            return pick(terms, key=_exact if str in kinds else None, default=None)
        if kinds <= {int}:
            return sum(terms)
        texts = list(map(str, terms))
        if "/" in "".join(texts):
            return _as_text(sum(map(_exact, terms)))
        return str(reduce(numbers.WIDE.add, map(Decimal, texts)))

    def result(self, summary: Summary, place: int) -> Any:
        """As CEL is to see it. `place` is its own in the summary's total. Raises `Rejected`."""
        total = summary.total[place] if summary.total else None
        if isinstance(total, dict):
            raise Rejected(total["fault"])
        if total is None and self.kind in ("min", "max"):
            raise Rejected("an empty list has no least or greatest value")
        try:
            return total[0] if isinstance(total, list) else numbers.carried(_exact(total or 0))
        except ValueError as error:
            raise Rejected(str(error)) from None

    def _term_of(self, value: Any) -> Json:
        if type(value) is int or (type(value) is float and abs(value) < 2**53):
            return value
        if numbers.is_number(value):
            return _as_text(numbers.exact(value))
        if isinstance(value, str | bool) and self.kind != "sum":
            return [value]
        raise Rejected(f"{self.kind}() takes numbers{' or text' * (self.kind != 'sum')}, and was given {value!r:.60}")


def _as_text(number: numbers.Exact) -> str:
    return "{:x}/{:x}".format(*number.as_integer_ratio())


def _exact(term: float | str) -> Fraction:
    above, is_ratio, below = str(term).partition("/")
    return Fraction(int(above, 16), int(below, 16)) if is_ratio else Fraction(Decimal(above))


class Tallied(NamedTuple):
    """A computed `node` whose CEL reads each of its `tallies` as an input. It still `reads` those inputs whole."""

    node: Node
    tallies: dict[str, Tally]
    reads: set[str]

    def as_written(self, message: str, faults: dict[str, str]) -> str:
        """A message about its CEL, in the contract's words. `faults` has why a tally has no result."""
        for name, tally in self.tallies.items():
            message = message.replace(f'inputs["{name}"]', tally.written)
            if name in faults and (lacking := message.find(f"there is no field `{name}`")) >= 0:
                message = message[:lacking] + faults[name]
        return message


def tallied(node: Node, nodes: dict[str, Node]) -> Tallied | None:
    """None unless the node is computed, and has something to tally."""
    if node.body.kind != "computed" or node.edition < 3:
        return None
    tallies: dict[str, Tally] = {}

    def rewritten(source: str, facet: str) -> str:
        # In a collection, `item` may be one of its own.
        driver, rest, done, found = None if facet in node.collections else node.driver, "", 0, dict(tallies)
        free = {"item", "inputs"}  # a loop around a tally may bind one, or a name that CEL has too, such as `type`
        for start, end, tally in _tallies_in(source, node, nodes, driver):
            name = next((name for name, other in found.items() if other == tally), f"@{len(found)}")
            rest, done, found[name] = f'{rest}{source[done:start]}inputs["{name}"]', end, tally
            free.update(used for used, _ in expression(tally.terms).tree.uses())
        rest += source[done:]
        if not done or any(loop.binds & free for loop in expression(rest).tree.walk("loop")):
            return source
        tallies.update(found)
        return rest

    computed = tuple(replace(f, cel=rewritten(f.cel, f.path[0] if f.path[1:] else "")) for f in node.computed)
    checks = tuple(replace(check, cel=rewritten(check.cel, check.facet)) for check in node.checks if check.cel)
    if not tallies:
        return None
    checks = tuple(replace(c, words=c.cel) if c.words == was.cel else c for c, was in zip(checks, node.checks))  # noqa: B905
    reads: set[str] = set()
    for found in map(expression, [*(field.cel for field in computed), *(check.cel for check in checks)]):
        if (picked := found.members_of("inputs")) is None:  # it would see the totals among its inputs
            return None
        reads |= picked | ({node.driver.name} if node.driver and "item" in found.variables else set())
    return Tallied(replace(node, computed=computed, checks=checks), tallies, reads)


def _tallies_in(
    source: str, node: Node, nodes: dict[str, Node], driver: Need | None
) -> Iterator[tuple[int, int, Tally]]:
    """Each with where it starts and ends."""
    plain, done = without_text(source), 0
    while start := _START.search(plain, done):
        done = start.end()
        name = source[slice(*start.span("quoted"))][1:-1] if start["quoted"] else start["named"]
        need = next((need for need in node.needs if need.name == name), None) if name else driver
        if not (need := need and _with_items(need, nodes[need.node], start["facet"])):
            continue
        terms, end = _stages(source, plain, start)
        if size := _SIZE.match(plain, end):
            kind, first, end = "size", start.start("values" if start["values"] else "input"), size.end()
        elif start["kind"] and (closes := _CLOSES.match(plain, end)) and (terms != "this" or start["kind"] == "size"):
            kind, first, end = _KINDS.get(start["kind"], start["kind"]), start.start(), closes.end()
        else:
            continue
        has_times = kind in ("min", "max") and re.search("timestamp|duration", terms)
        if not has_times and _reads_its_item_alone(terms):
            done = end
            yield first, end, Tally(need, kind, terms, source[first:end])


def _with_items(need: Need, producer: Node, facet: str | None) -> Need | None:
    """A need for just the items that are tallied, if there are any. One that is made here has a name of its own."""
    if facet is None:
        return need if gives_many(need) and (producer.keyed or need.facet in producer.collections) else None
    is_whole = need.facet == ATOMIC and not producer.keyed and facet in producer.collections
    return replace(need, name=f"@{need.name}.{facet}", facet=facet) if is_whole else None


def _stages(source: str, plain: str, start: re.Match[str]) -> tuple[str, int]:
    """The `map` and `filter` calls that follow an input, as an expression over `this`, and where they end."""
    terms, end, over_keys = "values(this)" if start["values"] else "this", start.end(), not start["values"]
    while stage := _STAGE.match(plain, end):
        depth, close = 1, stage.end()
        while depth:
            depth, close = depth + (plain[close] == "(") - (plain[close] == ")"), close + 1
        body, key = source[stage.end() : close], stage[2]
        if over_keys and not re.search(rf"\(\s*{key}\s*,", body):
            own_item = re.escape(source[slice(*start.span("input"))]) + rf"\s*\[\s*{key}\s*\]"
            body = re.sub(rf"(?<![\w.]){own_item}", f"this[{key}]", body)
        terms, end, over_keys = terms + source[end : stage.end()] + body, close, over_keys and stage[1] == "filter"
    return terms, end


def _reads_its_item_alone(terms: str) -> bool:
    try:
        return expression(terms).variables == {"this"}
    except Rejected:  # it reads the variable of a loop around it
        return False
