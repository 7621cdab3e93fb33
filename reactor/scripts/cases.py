"""A `kind: test` contract as a case to run: a node, what it is given, and what must then be true."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from reactor.compiler.draft import Draft
from reactor.contract.markdown import Block
from reactor.contract.parse import Contract
from reactor.core.errors import Rejected, suggest
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object, brief
from reactor.core.plan import ATOMIC, Need, Node
from reactor.core.render import Context
from reactor.core.yamltext import load_yaml
from reactor.dataflow.gate import Gate
from reactor.dataflow.operators import cut_down, key_levels
from reactor.scripts.library import literal
from reactor.scripts.names import as_formula, input_named, input_names
from reactor.scripts.questions import verdict_on
from reactor.scripts.syntax import BadScript
from reactor.scripts.tree import Formula, Name, Record, Term, Value

_FIXTURE = re.compile(r"(?:`([^`]+)`|([\w.-]+)) ?(?::|=| [—–-]) ?(.*)")
_EXACT = re.compile(r"(?:postcondition: ?)?`([^`]+)`\.?", re.IGNORECASE)
OUTPUT = ("truth", "result", "output")
Fixtures = dict[str, tuple[Json, int]]


@dataclass(frozen=True, slots=True)
class Expectation:
    """`test` is CEL, or the question that a model is asked. It must give `wanted`."""

    words: str
    line: int
    wanted: bool
    test: Formula | Node


@dataclass(frozen=True, slots=True)
class Case:
    contract: Contract
    node: Node
    context: Context
    expectations: list[Expectation]


def fixtures_of(test: Contract) -> Fixtures:
    """Each with its line. A fence is the value of the empty bullet above it, or else a mapping of fixtures."""
    found: Fixtures = {}
    waiting = ""
    for block in test.section("Fixtures"):
        if block.kind == "fence":
            try:
                value = load_yaml(block.text) if block.info in ("yaml", "yml", "json") else block.text.rstrip("\n")
            except TextError as error:
                raise BadScript(str(error), block.line + error.line, "bad_test") from None
            if not isinstance(named := {waiting: value} if waiting else value, dict):
                raise BadScript("this must be a `yaml` mapping from name to value.", block.line, "bad_test")
            found |= {name: (given, block.line) for name, given in named.items()}
            waiting = ""
        elif block.kind == "bullet":
            if block.depth > 1 or not (fixture := _FIXTURE.fullmatch(block.text)):
                remedy = "Write ``- `name`: value``, or a fenced `yaml` mapping."
                raise BadScript(f"this is not a fixture. {remedy}", block.line, "bad_test")
            name, code = fixture[1] or fixture[2], re.fullmatch("`([^`]*)`", fixture[3])
            found[name] = literal(code[1] if code else fixture[3]), block.line
            waiting = "" if fixture[3] else name
    return found


def expectations_of(test: Contract, outputs: list[str]) -> Iterator[Expectation]:
    for section, wanted in (("Expects", True), ("Expects not", False)):
        blocks = [block for block in test.section(section) if block.kind in ("bullet", "paragraph")]
        for block in [block for block in blocks if block.kind == "bullet"] or blocks:
            yield Expectation(block.text, block.line, wanted, _check(block, outputs))


def _check(claim: Block, outputs: list[str]) -> Formula | Node:
    """A claim that is one code span must be CEL. Any other may be."""
    exact = _EXACT.fullmatch(claim.text)
    words = exact[1] if exact else claim.text.replace("`", "").removesuffix(".")
    try:
        return as_formula(words, [*OUTPUT, "inputs", "prior", "item", "key", *outputs])
    except Rejected as error:
        if not exact:
            return verdict_on(f"in `truth`, {claim.text}").node
        message = f"`{words}` cannot be checked: {error}. The output is `truth`."
        raise BadScript(message, claim.line, "bad_test") from None


def context_for(draft: Draft, nodes: Mapping[str, Node], fixtures: Fixtures) -> Context:
    """A fixture goes by any name that a script could use for the input, and is made canonical as the input would be."""
    node, given = nodes[draft.name], dict[str, Json]()
    names: dict[str, Term] = {need.name: input_named(need.name) for need in node.needs} | input_names(draft)
    names |= {name: Name(name) for name in ("prior", "key") if name not in names}
    driver = node.driver
    names |= {"item": input_named(driver.name)} if driver else {}
    for name, (value, line) in fixtures.items():
        if name not in names:
            raise BadScript(f"`{node.name}` has no input `{name}`. {suggest(name, names)}", line, "bad_test")
        try:
            for target, part in _spread(names[name], value):
                need = next((need for need in node.needs if need.name == target), None)
                given[target] = cut_down(_as_seen(part, need, nodes[need.node]), need) if need else part
        except Rejected as error:
            raise BadScript(f"`{name}` cannot be that input: {error}.", line, "bad_test") from None
    inputs = {
        need.name: given.get(need.name, {} if key_levels(need, nodes[need.node]) else None) for need in node.needs
    }
    inputs |= {"evidence": given.get("evidence", [])} if node.gateway else {}
    item, key = inputs[driver.name] if driver else None, given.get("key")
    if driver and key is None:
        source = nodes[driver.node]
        key = Gate(source).key_for(driver.facet, item) if driver.facet in source.collections else "test"
    return Context(inputs, item, None if key is None else str(key), given.get("prior"))


def _spread(target: Term, value: Json) -> Iterator[tuple[str, Json]]:
    if isinstance(target, Record):
        if not isinstance(value, dict):
            raise Rejected(f"it must be a mapping with {', '.join(target.members)}, not {brief(value)}")
        for name in target.members.keys() & value.keys():
            yield from _spread(target.members[name], value[name])
    elif isinstance(target, Name):
        yield next((part.value for part in target.path if isinstance(part, Value)), target.name), value


def _as_seen(value: Json, need: Need, producer: Node) -> Json:
    if producer.keyed or value is None:
        return value
    gate = Gate(producer)
    if need.facet in producer.collections and not key_levels(need, producer):
        return gate.canonical.item(need.facet, value)
    # Where a truth is one collection, a list stands for it.
    lone = next(iter(producer.facets), "") if len(producer.facets) == 1 and not isinstance(value, dict) else ""
    truth: Object = {need.facet: value} if need.facet != ATOMIC else {lone: value} if lone else value
    if not isinstance(truth, dict):
        return value
    for facet in producer.collections.keys() & truth.keys():
        if isinstance(truth[facet], list):
            truth[facet] = {gate.key_for(facet, item): item for item in truth[facet]}
        elif not isinstance(truth[facet], dict):
            raise Rejected(f"`{facet}` is a list of items, not {brief(truth[facet])}")
    canonical = gate.canonical.truth(truth)
    return canonical if need.facet == ATOMIC else canonical.get(need.facet)
