"""Checks a script's names and calls, and leaves it in the form that is run."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from textwrap import shorten
from typing import TypeVar

from reactor.compiler.prose import folded
from reactor.contract.forms import NAME
from reactor.core.errors import Rejected, suggest
from reactor.core.jsonvalue import text
from reactor.dataflow.cel import expression
from reactor.scripts import questions, tree
from reactor.scripts.library import Signature
from reactor.scripts.parser import FIELD, QUOTED, BadScript, NotScript, dotted, setting, template, written
from reactor.scripts.tree import Call, Formula, Function, Name, Term, Text, Value

# CEL inside a script, where names may hold hyphens and are the script's own.

_TOKEN = re.compile(
    rf"[rRbB]?(?:{QUOTED})|\d[\w.]*|[()]"
    rf"|\.\s*(?:map|filter|all|exists|exists_one|sortBy)\(\s*(?P<bound>\w+)\s*,|\.\s*\w+"
    rf"|(?P<name>{NAME})(?P<fields>(?:\.{FIELD}(?![\w(]))*)(?P<called>\s*\()?"
)
_CELS_OWN = ("true", "false", "null", "in", "math")


def as_formula(words: str, known: Container[str]) -> Formula:
    """Raises `Rejected` unless `words` is CEL over the `known` names."""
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


# The names in scope at one point of a script, as far as compile can tell.


@dataclass(frozen=True, slots=True)
class Variable:
    """`fixed` says why it cannot be assigned. It is `given` if the script starts with it."""

    fixed: str = ""
    given: bool = False
    result_of: Signature | None = None


class Names(dict[str, Variable]):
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


# The parts of a script that only a model can do, each made into a call.

_CONDUCT = ("Invariants", "Strategies", "Shape")
_LOOKS_LIKE_CODE = re.compile(r"[=!<>]=|&&|\|\||\s[<>]\s")


class Asking:
    """`enter` puts a question in the program and gives its key. `words` are those of the script's contract."""

    def __init__(
        self,
        names: Names,
        words: Mapping[str, str],
        enter: Callable[[Function], str],
        warn: Callable[[int, str], None],
    ) -> None:
        self._names, self._enter, self._warn = names, enter, warn
        self._conduct = {name: words[name] for name in _CONDUCT if name in words}

    def condition(self, condition: tree.Condition, also: Iterable[str] = ()) -> tuple[tree.Formula | Call, list[str]]:
        """It, and the names that it reads. A model that judges it is shown `also` too."""
        try:
            formula = as_formula(condition.words, self._names)
        except Rejected as error:
            if _LOOKS_LIKE_CODE.search(condition.words):
                self._warn(condition.line, f"the model judges `{condition.words}`, because {error}.")
            call = self._about(questions.verdict_on(condition.words), condition.words)
            reads = list(call.arguments)
            call.arguments |= _by_name(also)
            return call, reads
        return formula, [name.name for name in formula.names]

    def choice(self, choice: tree.Choose) -> Call:
        labels = list(dict.fromkeys(label for label, _ in choice.options))
        if len(labels) < max(len(choice.options), 1):
            raise BadScript("a `choice` needs options, each with a label of its own.", choice.line)
        return self._about(questions.choice_of(choice.criteria, labels), choice.criteria)

    def session(self, call: Call, agents: Mapping[str, dict[str, Term]], yes_or_no: bool) -> Call:
        """Its arguments are still to be resolved."""
        if call.target and call.target not in agents:
            raise BadScript(f"there is no agent `{call.target}`. {suggest(call.target, agents)}", call.line)
        agent, own = agents.get(call.target, {}), dict(call.arguments)
        if beyond := agent.keys() & {"persist", "skills"}:
            raise NotScript(f"an agent here has no `{min(beyond)}`", call.line)
        prompts = [_as_text(p, call.line) for p in (agent.get("prompt"), own.pop("prompt", None)) if p is not None]
        if not prompts:
            raise BadScript("this session has no prompt. Give it or its agent a `prompt:`.", call.line)
        prompt = Text([part for n, each in enumerate(prompts) for part in (*["\n\n"][:n], *each.parts)])
        filled = any(isinstance(part, Name) for part in prompt.parts)
        model, context = setting(own.pop("model", agent.get("model"))), own.pop("context", agent.get("context"))
        if context is not None:
            own |= _context(context)
        elif not filled and not own:
            own = _by_name(self._names.everything())
        words = self._conduct | {"Goal": template(prompt)}
        words |= {"Shape": text(setting(agent["shape"]))} if "shape" in agent else {}
        name = " ".join(filter(None, ["session", call.target, str(model or "")]))
        key = self._enter(questions.session(name, words, str(model or ""), filled, yes_or_no))
        return Call(key, own | ({questions.FILLED: prompt} if filled else {}), call.retry, call.backoff)

    def _about(self, question: Function, words: str) -> Call:
        return Call(self._enter(question), _by_name(self._names.mentioned(words) or self._names.everything()))


def _as_text(prompt: Term, line: int) -> Text:
    if isinstance(prompt, Value) and isinstance(prompt.value, str):
        return Text([prompt.value])
    if isinstance(prompt, Name):
        return Text([prompt])
    if not isinstance(prompt, Text):
        raise BadScript("a prompt is text in quotes, or a name.", line)
    return prompt


def _by_name(names: Iterable[str]) -> dict[str, Term]:
    return {name: Name(name) for name in names}


def _context(context: Term) -> dict[str, Term]:
    if isinstance(context, tree.Record):
        return context.members
    items = context.items if isinstance(context, tree.Items) else [context]
    named: dict[str, Term] = {written(item): item for item in items if isinstance(item, Name)}
    return named if len(named) == len(items) else {"context": context}


# Checks a script's names and calls, and leaves it in the form that is run.

# How OpenProse's own examples read an input or the prior truth.
_READS = re.compile(r'(?:read_world_model|input|read_subscription)\(\s*"([^"]+)"\s*(?:,\s*"([^"]+)"\s*)?\)')
_JUMPS = ("break", "continue")
_T = TypeVar("_T", bound=Term)


@dataclass(slots=True)
class Resolver:
    """`find` gives a call's key and signature. `members` are what the script should return.

    A name that nothing binds is added to `free`, if there is one, as a pattern's parameters need not be declared.
    """

    script: tree.Script
    names: Names
    asking: Asking
    find: Callable[[str, int], tuple[str, Signature]]
    members: list[str]
    free: set[str] | None = None
    faults: list[tuple[str, int, str]] = field(default_factory=list)
    returns: list[Iterable[str] | None] = field(default_factory=list)
    _results: dict[int, Signature] = field(default_factory=dict)
    _inside: list[str] = field(default_factory=list)

    def run(self) -> None:
        script = self.script
        script.body = self._body(script.body)
        if not any(isinstance(term, tree.Return) for term in script.body) and not self.returns and script.body:
            bound = [name for name in self.members if name in self.names and not self.names[name].given]
            if bound:
                script.body.append(self._returned(tree.Record({name: Name(name) for name in bound})))
            else:
                script.body[-1] = self._returned(script.body[-1])
        for block in script.blocks.values():
            with self.names.apart(), self.names.holding(block.parameters, "a parameter"):
                block.body = self._within("value", block.body)
        script.agents = {}

    def _all(self, terms: Iterable[Term]) -> list[Term]:
        return [self._term(term) for term in terms]

    def _body(self, statements: list[Term]) -> list[Term]:
        resolved = []
        for term in statements:
            lone = term.name if isinstance(term, Name) and not term.path else ""
            if lone and not get_close_matches(lone, self.names) and (self.free is None or lone in _JUMPS):
                raise NotScript(f"`{lone}` is neither a statement nor a name", term.line)
            resolved.append(self._term(term))
        return resolved

    def _within(self, what: str, terms: list[Term]) -> list[Term]:
        self._inside.append(what)
        resolved = self._body(terms)
        self._inside.pop()
        return resolved

    def _term(self, term: Term) -> Term:
        try:
            resolved = self._resolve(term)
        except BadScript as error:
            self.faults.append((error.code, error.line, str(error)))
            return Value()
        resolved.line = 0
        return resolved

    def _resolve(self, term: Term) -> Term:
        match term:
            case Name():
                return self._name(term)
            case tree.Formula():
                return self._formula(term.words, term.line)
            case tree.Condition():
                return self._loosened(self.asking.condition(term)[0])
            case tree.Text():
                return tree.Text([part if isinstance(part, str) else self._known(part) for part in term.parts])
            case tree.Items():
                term.items = self._all(term.items)
            case tree.Record():
                return tree.Record({name: self._term(member) for name, member in term.members.items()})
            case Call():
                return self._call(self._given(term))
            case tree.Session():
                return self._given(self.asking.session(term.call, self.script.agents, term.yes_or_no))
            case tree.Approval():
                term.subject = self._term(term.subject)
            case tree.Bind():
                self._bind(term)
            case tree.If():
                term.branches = [(self._term(test), self._body(body)) for test, body in term.branches]
                term.otherwise = self._body(term.otherwise)
            case tree.Choose():
                term.judge = self.asking.choice(term)
                term.options = [(label, self._body(body)) for label, body in term.options]
            case tree.Loop():
                self._loop(term)
            case tree.Each():
                self._each(term)
            case tree.Parallel():
                self._parallel(term)
            case tree.Try():
                self._try(term)
            case tree.Throw():
                if term.value is None and "catch" not in self._inside:
                    raise BadScript("outside `catch`, `throw` needs a value.", term.line)
                term.value = term.value and self._term(term.value)
            case tree.Group():
                term.body = self._within("value" if term.used else "", term.body)
            case tree.Invoke():
                self._invoke(term)
            case tree.Return():
                value = self._term(term.value)
                return tree.Return(value) if "value" in self._inside else self._returned(value)
        return term

    def _name(self, name: Name) -> Term:
        first = name.name.partition("-")[0]
        if name.name not in self.names and first != name.name and first in self.names and not name.path:
            with suppress(NotScript):  # a subtraction
                return self._formula(name.name, name.line)
        return self._known(name)

    def _known(self, name: Name) -> Name:
        if name.name not in self.names and self.free is not None:
            self.free.add(name.name)
            self.names[name.name] = Variable(given=True)
        elif name.name not in self.names:
            hint = suggest(name.name, self.names)
            self.faults.append(("unknown_name", name.line, f"nothing is called `{name.name}` here. {hint}"))
        path, result = self._all(name.path), self.names.get(name.name, Variable()).result_of
        first = path[0].value if path and isinstance(path[0], Value) else None
        return Name(name.name, path, loose=bool(result and result.single and result.single == first))

    def _formula(self, words: str, line: int) -> Term:
        if reads := _READS.fullmatch(words):
            name = "prior" if reads[1] == "self" else reads[2] or reads[1]
            return self._known(Name(name, line=line))
        try:
            return self._loosened(as_formula(words, self.names))
        except Rejected as error:
            shown = shorten(words, 60, placeholder=" …")
            raise NotScript(f"`{shown}` is not ProseScript, and {error}", line) from None

    def _loosened(self, term: _T) -> _T:
        if isinstance(term, tree.Formula):
            term.names = [self._known(name) for name in term.names]
        return term

    def _given(self, call: Call) -> Call:
        call.arguments = {name: self._term(value) for name, value in call.arguments.items()}
        return call

    def _call(self, call: Call) -> Call:
        variable = self.names.get(call.target)
        if self.script.slots and variable and not variable.given:
            call.indirect = True
            return call
        key, signature = self.find(call.target, call.line)
        if self.free is not None and not signature.open:  # a pattern offers each slot more than it may take
            call.arguments = {name: value for name, value in call.arguments.items() if name in signature.types}
        self.faults += [(code, call.line, message) for code, message in signature.faults(call.arguments)]
        call.target, self._results[id(call)] = key, signature
        return call

    def _result_of(self, term: Term) -> Signature | None:
        if isinstance(term, Name) and not term.path and term.name in self.names:
            return self.names[term.name].result_of
        return self._results.get(id(term)) if isinstance(term, Call) else None

    def _bind(self, bind: tree.Bind) -> None:
        bind.value = self._term(bind.value)
        result = self._result_of(bind.value)
        if bind.how == "set" and bind.names[0] not in self.names:
            bind.how = "let"
        if bind.unpacks and result and [result.single] == bind.names:
            bind.unpacks = False
        for name in bind.names:
            earlier = self.names.get(name)
            if earlier and earlier.fixed and (bind.how == "set" or earlier.fixed == "a constant"):
                message = f"`{name}` is {earlier.fixed}, so it cannot be assigned. Bind another name."
                self.faults.append(("bad_script", bind.line, message))
            elif bind.unpacks and result and result.lacks(name):
                message = f"`{result.name}` returns no `{name}`. {suggest(name, result.outputs or [])}"
                self.faults.append(("unknown_output", bind.line, message))
            self.names[name] = Variable("a constant" * (bind.how == "const"), False, None if bind.unpacks else result)

    def _returned(self, value: Term) -> tree.Return:
        result = self._result_of(value)
        if result and result.single and (result.single in self.members or len(self.members) == 1):
            value = tree.Record({result.single if result.single in self.members else self.members[0]: value})
        several = (result.always or result.outputs) if result and not result.single else None
        self.returns.append(list(value.members) if isinstance(value, tree.Record) else several)
        return tree.Return(value)

    def _loop(self, loop: tree.Loop) -> None:
        loop.most = loop.most and self._term(loop.most)
        with self.names.holding([loop.counter] if loop.counter else [], "a counter"):
            before = dict(self.names)
            loop.body = self._body(loop.body)
            if isinstance(loop.test, tree.Condition):
                test, loop.reads = self.asking.condition(loop.test, self.names.bound_since(before))
                loop.test = self._loosened(test)

    def _each(self, each: tree.Each) -> None:
        each.source, each.most = self._term(each.source), each.most and self._term(each.most)
        own = each.how != "for" or each.join
        if each.how == "filter" and each.body and isinstance(each.body[-1], tree.Session):
            each.body[-1].yes_or_no = True
        with self.names.apart(bool(each.join)) if own else nullcontext(), self.names.holding(each.names, "an item"):
            each.body = self._within("value" if own else "", each.body)

    def _parallel(self, parallel: tree.Parallel) -> None:
        if parallel.join.count > len(parallel.branches):
            raise BadScript(f"there are fewer than {parallel.join.count} branches to wait for.", parallel.line)
        bound: dict[str, Variable] = {}
        for n, branch in enumerate(parallel.branches):
            line, before = branch.line, dict(self.names)
            with self.names.apart():
                parallel.branches[n] = self._term(branch)
                own = self.names.bound_since(before)
            if parallel.join.wait == "all" and isinstance(branch, tree.Bind) and (twice := own.keys() & bound.keys()):
                self.faults.append(("bad_script", line, f"two branches bind `{min(twice)}`. Rename one."))
            bound |= own
        self.names.update(bound)

    def _try(self, term: tree.Try) -> None:
        if term.catch is None and not term.last:
            raise BadScript("`try` needs a `catch` or a `finally`.", term.line)
        term.body = self._body(term.body)
        with self.names.holding([term.error] if term.error else [], "an error"):
            term.catch = term.catch and self._within("catch", term.catch)
        term.last = self._body(term.last)

    def _invoke(self, invoke: tree.Invoke) -> None:
        invoke.arguments, block = self._all(invoke.arguments), self.script.blocks.get(invoke.block)
        if block is None:
            message = f"there is no block `{invoke.block}`. {suggest(invoke.block, self.script.blocks)}"
            self.faults.append(("unknown_call", invoke.line, message))
        elif len(block.parameters) != len(invoke.arguments):
            message = f"`{invoke.block}` takes ({', '.join(block.parameters)}), and is given {len(invoke.arguments)}."
            self.faults.append(("missing_argument", invoke.line, message))
