"""Checks a script's names and calls, and leaves it in the form that is run."""

import re
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from textwrap import shorten
from typing import TypeVar

from reactor.core.errors import Rejected, suggest
from reactor.scripts import tree
from reactor.scripts.library import Signature
from reactor.scripts.names import Names, Variable, as_formula
from reactor.scripts.questions import ScriptQuestions
from reactor.scripts.syntax import BadScript, NotScript
from reactor.scripts.tree import Call, Name, Term, Value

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
    questions: ScriptQuestions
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
                return self._loosened(self.questions.condition(term)[0])
            case tree.Text():
                return tree.Text([part if isinstance(part, str) else self._known(part) for part in term.parts])
            case tree.Items():
                term.items = self._all(term.items)
            case tree.Record():
                return tree.Record({name: self._term(member) for name, member in term.members.items()})
            case Call():
                return self._call(self._with_arguments(term))
            case tree.Session():
                return self._with_arguments(self.questions.session(term.call, self.script.agents, term.yes_or_no))
            case tree.Approval():
                term.subject = self._term(term.subject)
            case tree.Bind():
                self._bind(term)
            case tree.If():
                term.branches = [(self._term(test), self._body(body)) for test, body in term.branches]
                term.otherwise = self._body(term.otherwise)
            case tree.Choose():
                term.judge = self.questions.choice(term)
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

    def _with_arguments(self, call: Call) -> Call:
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
                test, loop.reads = self.questions.condition(loop.test, self.names.bound_since(before))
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
