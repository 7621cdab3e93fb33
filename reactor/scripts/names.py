"""The names that a script knows: its node's inputs, its variables, and those inside its CEL."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from reactor.compiler.draft import Draft
from reactor.compiler.prose import folded
from reactor.contract.forms import NAME, label_of
from reactor.core.errors import Rejected
from reactor.core.plan import ATOMIC, Need
from reactor.dataflow.cel import expression
from reactor.scripts.library import Signature
from reactor.scripts.syntax import FIELD, QUOTED, dotted
from reactor.scripts.tree import Formula, Name, Record, Term, Value

_TOKEN = re.compile(
    rf"[rRbB]?(?:{QUOTED})|\d[\w.]*|[()]"
    rf"|\.\s*(?:map|filter|all|exists|exists_one|sortBy)\(\s*(?P<bound>\w+)\s*,|\.\s*\w+"
    rf"|(?P<name>{NAME})(?P<fields>(?:\.{FIELD}(?![\w(]))*)(?P<called>\s*\()?"
)
_CELS_OWN = ("true", "false", "null", "in", "math")


@dataclass(frozen=True, slots=True)
class Variable:
    """`fixed` says why it cannot be assigned. It is `given` if the script starts with it."""

    fixed: str = ""
    given: bool = False
    result_of: Signature | None = None


class Names(dict[str, Variable]):
    """Those in scope at one point of a script, as far as compile can tell."""

    @contextmanager
    def holding(self, names: list[str], what: str) -> Iterator[None]:
        """For a body with variables of its own. What it binds stays bound after it."""
        hidden = {name: self[name] for name in names if name in self}
        self.update(dict.fromkeys(names, Variable(what)))
        yield
        for name in names:
            self.pop(name, None)
        self.update(hidden)

    @contextmanager
    def apart(self, shared: bool = False) -> Iterator[None]:
        """For a body whose bindings end with it. What is `shared` between parallel rounds cannot be assigned."""
        before = dict(self)
        for name, variable in before.items() if shared else ():
            self[name] = replace(variable, fixed=variable.fixed or "shared by parallel rounds")
        yield
        self.clear()
        self.update(before)

    def bound_since(self, before: dict[str, Variable]) -> dict[str, Variable]:
        return {name: now for name, now in self.items() if before.get(name) is not now and not now.given}

    def mentioned(self, words: str) -> list[str]:
        """In `the task brief is met`, `task_brief` is mentioned."""
        spoken = f"-{folded(words)}-"
        found = [name for name in self if folded(name) and f"-{folded(name)}-" in spoken]
        # These are common words, and alone they would leave a judge with nothing to look at.
        common = all(self[name].given and re.fullmatch("key|prior|item", name) for name in found)
        return [] if common else found

    def everything(self) -> list[str]:
        """`inputs` stands for all that the script was given."""
        return [name for name, variable in self.items() if not variable.given or name == "inputs"]


def input_names(draft: Draft) -> dict[str, Term]:
    if draft.gateway:
        return {"evidence": input_named("evidence")}
    linked = {link.block.line for link in draft.links}
    # A label under Maintains that is no member names the whole truth, and a need that nothing provides is null.
    own = (label_of(b.text) for b in draft.contract.section("Maintains") if b.kind == "bullet" and b.text[:1] == "`")
    fields = {field.name for _, field in draft.fields()} | set(draft.members)
    unwired = (b for b in draft.contract.section("Requires") if b.kind != "paragraph" and b.line not in linked)
    given: dict[str, Term] = {name: Name("prior") for name in own if name and name not in fields}
    given |= {name: Value() for block in unwired if block.depth in (1, 4) and (name := label_of(block.text))}
    return given | _aliases((link.need, link.block.text) for link in draft.links)


def input_named(name: str) -> Name:
    return Name("inputs", [Value(name)])


def as_formula(words: str, known: Container[str]) -> Formula:
    """Raises `Rejected` unless `words` is CEL over the `known` names, which may hold hyphens."""
    formula, at = Formula(words), 0
    brackets: list[str] = []  # for each open one, the name that its macro binds
    while token := _TOKEN.search(words, at):
        piece, name, end = token[0], token["name"], token.end()
        if name and name not in known and "-" in name:  # a subtraction
            name = next((name[:n] for n in range(len(name) - 1, 0, -1) if name[n] == "-" and name[:n] in known), "")
            piece = name = name or token["name"].partition("-")[0]
            end = token.start() + len(name)
        if piece.endswith("(") or token["bound"]:
            brackets.append(token["bound"] or "")
        elif piece == ")":
            del brackets[-1:]
        elif name and name not in brackets and name not in _CELS_OWN:
            if name not in known:
                raise Rejected(f"nothing is called `{name}`")
            formula.names.append(dotted(piece, 0))
            piece = f"inputs.v{len(formula.names) - 1}"
        formula.cel += words[at : token.start()] + piece
        at = end
    formula.cel += words[at:]
    try:
        expression(formula.cel)
    except Rejected as error:
        unknown = re.search(r"undeclared reference to '(.*?)'", str(error))
        raise Rejected(f"there is no function `{unknown[1]}`" if unknown else "it is not valid CEL") from None
    return formula


def _aliases(needs: Iterable[tuple[Need, str]]) -> dict[str, Term]:
    """Each need goes by its node, its facet and the label of its line. A name that two would share goes to neither."""
    facets: dict[str, list[Need]] = defaultdict(list)
    labels: dict[str, list[Need]] = defaultdict(list)
    nodes: dict[str, list[Need]] = defaultdict(list)
    for need, words in needs:
        for table, name in ((facets, need.facet), (labels, label_of(words)), (nodes, need.node)):
            table[name].append(need)
    found: dict[str, Term] = {}
    for name, group in nodes.items():
        whole = next((need for need in group if need.facet == ATOMIC), None)
        found[name] = input_named(whole.name) if whole else Record({n.facet: input_named(n.name) for n in group})
    for name, group in labels.items():
        if len(group) == 1 and not (name == group[0].node and group[0].facet == ATOMIC):
            found[name] = input_named(group[0].name)
        elif name not in facets and name not in nodes:
            found[name] = Record({need.name: input_named(need.name) for need in group})
    found |= {name: input_named(group[0].name) for name, group in facets.items() if len(group) == 1}
    return {name: term for name, term in found.items() if name and name != ATOMIC}
