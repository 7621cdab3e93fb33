"""Follows one script's calls, and gathers every function, instance and question that it can reach."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from reactor.compiler.draft import Draft
from reactor.contract.markdown import is_script
from reactor.contract.parse import Contract
from reactor.core.errors import Diagnostic
from reactor.scripts import tree
from reactor.scripts.library import Instance, Library, Signature, instances_in, signature_of, slots_of
from reactor.scripts.names import Names, Variable, input_names
from reactor.scripts.parser import parse_script
from reactor.scripts.questions import ScriptQuestions
from reactor.scripts.resolve import Resolver
from reactor.scripts.syntax import BadScript, NotScript

Severity = Literal["error", "warning", "note"]
_DEEPEST = 30
_GATE = re.compile(r"(?:^|=) *gate +\S", re.MULTILINE)
_NO_FENCE = "it has no fenced `prose` block"
_TO_THE_MODEL = "{} goes to the model as instructions, and is not run as code: {}."

# Only a call that does not fit stops a compile. A script with any other fault may be pseudocode.
_ERRORS = (
    *("unknown_call", "unknown_pattern", "ambiguous"),
    *("missing_argument", "unknown_argument", "bad_argument", "unknown_output"),
)


@dataclass(slots=True, eq=False)
class Linked:
    """A contract or an instance. `uses` has the keys that its script calls, and `gives` what it is sure to return."""

    contract: Contract
    signature: Signature
    draft: Draft | None = None
    script: tree.Script | None = None
    instances: dict[str, Instance] = field(default_factory=dict)
    uses: dict[str, None] = field(default_factory=dict)
    gives: set[str] | None = None
    by_pattern: bool = False


class Linker:
    """`draft_of` reads a contract as a function."""

    def __init__(self, library: Library, draft_of: Callable[[Contract], Draft], diagnostics: list[Diagnostic]) -> None:
        self._library, self._draft_of, self._diagnostics = library, draft_of, diagnostics
        self._keys: dict[tuple[int, str], str] = {}
        self._depth = 0
        self.entries: dict[str, Linked | tree.Function] = {}

    def node(self, draft: Draft) -> Linked:
        linked = Linked(draft.contract, Signature(draft.name), draft)
        self._link(linked, draft, input_names(draft), ["prior", "item", "key"])
        return linked

    def function(self, contract: Contract) -> tuple[str, Linked]:
        if (key := self._keys.get((id(contract), ""))) and isinstance(linked := self.entries[key], Linked):
            return key, linked
        draft, declared = self._draft_of(contract), contract.section("Parameters", "Requires")
        signature = Signature(contract.name, outputs=draft.members or None)
        signature.read([] if contract.is_node else declared)
        signature.open = not signature.types
        signature.single = draft.members[0] if len(draft.members) == 1 else ""
        types = [(f.schema or {}).get("type") for f in draft.top.fields if f.name == signature.single]
        signature.flat = any(kind in ("string", "number", "integer", "boolean", "array") for kind in types)
        linked = Linked(contract, signature, draft)
        key = self._keys[id(contract), ""] = self._add(contract.name, linked)
        self._link(linked, draft, {}, list(signature.types))
        return key, linked

    def pattern(self, pattern: Contract) -> None:
        """Checks as much as can be without an instance."""
        try:
            with self._checking(pattern):
                _delegation(pattern)
        except NotScript as error:
            self._report(pattern, "note", "not_script", error.line, _TO_THE_MODEL.format("Delegation", error))

    def enter(self, user: Linked, question: tree.Function) -> str:
        key = f"{question.node.name[:-2]}#{question.node.fingerprint[:8]}"
        self.entries[key], user.uses[key] = question, None
        return key

    def reached(self, root: Linked) -> Iterator[tuple[str, Linked | tree.Function]]:
        keys = list(root.uses)
        for key in keys:
            yield key, (entry := self.entries[key])
            keys += [used for used in entry.uses if used not in keys] if isinstance(entry, Linked) else []

    def _add(self, name: str, linked: Linked) -> str:
        key = next(
            k for n in range(len(self.entries) + 1) if (k := f"{name}#{n + 1}" if n else name) not in self.entries
        )
        self.entries[key] = linked
        return key

    def _link(self, linked: Linked, draft: Draft, given: dict[str, tree.Term], names: list[str]) -> None:
        """Leaves it with no script if the model is to do the work."""
        if draft.python or (draft.gateway and not draft.by_model):
            return
        try:
            with self._checking(linked.contract):
                if script := self._script_of(linked, draft, [*given, *names]):
                    script.given = given
                    computed = {declared.name for declared in draft.top.fields if declared.cel}
                    members = [member for member in draft.members if member not in computed]
                    self._resolve(linked, script, draft.words, names, partial(self._callee, linked, linked), members)
        except NotScript as error:
            linked.uses.clear()
            message = _TO_THE_MODEL.format("Execution", error)
            if gated := any(_GATE.search(b.text) for b in filter(is_script, linked.contract.section("Execution"))):
                message += " Its `gate` will ask nobody."
            self._report(linked.contract, "warning" if gated else "note", "not_script", error.line, message)

    def _script_of(self, linked: Linked, draft: Draft, names: list[str]) -> tree.Script | None:
        execution = linked.contract.section("Execution")
        linked.instances = instances_in(linked.contract, self._library)
        if fences := list(filter(is_script, execution)):
            if not (script := parse_script(fences)).body:
                raise NotScript("it has no statement", fences[0].line)
            return script
        if linked.instances:
            linked.by_pattern = True
            return self._of_instances(linked, draft, names)
        if execution and draft.by_model:
            message = _TO_THE_MODEL.format("Execution", _NO_FENCE)
            self._report(linked.contract, "note", "plain_execution", execution[0].line, message)
        return None

    def _resolve(
        self,
        linked: Linked,
        script: tree.Script,
        words: dict[str, str],
        given: list[str],
        find: Callable[[str, int], tuple[str, Signature]],
        members: list[str],
        free: set[str] | None = None,
    ) -> None:
        names = Names(dict.fromkeys(["inputs", *given, *script.given], Variable(given=True)))
        warnings: list[tuple[int, str]] = []
        questions = ScriptQuestions(names, words, partial(self.enter, linked), lambda *found: warnings.append(found))
        resolver = Resolver(script, names, questions, find, members, free)
        resolver.run()
        self._refuse(linked.contract, resolver.faults)
        for line, message in warnings:
            self._report(linked.contract, "warning", "judged", line, message)
        known = [set(returned) for returned in resolver.returns if returned is not None]
        linked.script = script
        linked.gives = set.intersection(*known) if known and len(known) == len(resolver.returns) else None

    def _callee(self, user: Linked, host: Linked, name: str, line: int, slot: bool = False) -> tuple[str, Signature]:
        """`host` is the contract whose instances and helpers are in sight."""
        if self._depth >= _DEEPEST:
            raise BadScript(f"functions call each other more than {_DEEPEST} deep. Flatten them.", line)
        self._depth += 1
        try:
            if name in host.instances:
                key, linked = self._instance(host, host.instances[name])
            else:
                kinds: tuple[str, ...] = ("function", "responsibility") if slot else ("function",)
                kinds += ("pattern",) * self._library.has_pattern(name)
                found = self._library.find(name, kinds, host.contract, line, "unknown_call")
                if found.kind != "pattern":
                    key, linked = self.function(found)
                elif slots_of(found):
                    remedy = "Make an instance of it in a fenced `yaml` list, and call that."
                    raise BadScript(f"`{name}` is a pattern, with slots to fill. {remedy}", line, "unknown_call")
                else:
                    key, linked = self._instance(host, Instance(found.name, name, {}, {}, line, listed=False))
        finally:
            self._depth -= 1
        user.uses[key] = None
        return key, linked.signature

    def _instance(self, host: Linked, instance: Instance) -> tuple[str, Linked]:
        if (key := self._keys.get((id(host.contract), instance.name))) and isinstance(
            linked := self.entries[key], Linked
        ):
            return key, linked
        pattern = self._library.find(instance.pattern, ("pattern",), host.contract, instance.line, "unknown_pattern")
        signature, config = signature_of(instance, pattern)
        linked, free = Linked(pattern, signature), set[str]()
        key = self._keys[id(host.contract), instance.name] = self._add(instance.name, linked)
        filled = {name: self._callee(linked, host, name, instance.line, slot=True) for name in instance.fillers}

        def find(name: str, line: int) -> tuple[str, Signature]:
            if isinstance(instance.slots.get(name), list):
                message = f"the slot `{name}` holds a list. Call each, as in `for one in {name}:`."
                raise BadScript(message, line, "bad_pattern")
            return filled[instance.slots[name]] if name in instance.slots else self._callee(linked, linked, name, line)

        words = {name: "\n".join(map(str, section)) for name, section in pattern.sections.items()}
        try:
            with self._checking(pattern):
                script = _delegation(pattern)
                script.slots = {name: target for name, (target, _) in filled.items()}
                script.given = {slot: tree.Value(names) for slot, names in instance.slots.items()}
                script.given["config"] = tree.Record({name: tree.Name(name) for name in config})
                self._resolve(linked, script, words, list(signature.types), find, [], free)
        except NotScript as error:
            if host.draft:  # the model must be told what it is to do instead
                host.draft.words[f"Pattern {pattern.name}"] = "\n".join(words.values())
                for name, (target, _) in filled.items():
                    if isinstance(filler := self.entries[target], Linked) and filler.draft:
                        host.draft.words[f"Function {name}"] = "\n".join(filler.draft.words.values())
            raise NotScript(f"in {pattern.file}:{error.line}, {error}", instance.line) from None
        signature.types |= {name: {} for name in sorted(free)}
        signature.defaults = dict.fromkeys(free) | signature.defaults
        signature.always = linked.gives
        return key, linked

    def _of_instances(self, linked: Linked, draft: Draft, names: list[str]) -> tree.Script:
        """The script of a contract that only lists instances. Each is given the inputs that it has parameters for."""
        inner = {name for instance in linked.instances.values() for name in instance.fillers}
        calls: dict[str, tree.Term] = {}
        for name, instance in linked.instances.items():
            if name not in inner:
                takes = self._callee(linked, linked, name, instance.line)[1].types
                calls[name] = tree.Call(name, {n: tree.Name(n) for n in takes if n in names}, line=instance.line)
        whole = len(calls) == 1 and not calls.keys() & draft.members
        return tree.Script([tree.Return(next(iter(calls.values())) if whole else tree.Record(calls))])

    @contextmanager
    def _checking(self, contract: Contract) -> Iterator[None]:
        try:
            yield
        except BadScript as error:
            self._refuse(contract, [(error.code, error.line, str(error))])

    def _refuse(self, contract: Contract, faults: list[tuple[str, int, str]]) -> None:
        """Reports them. If none is an error, it raises `NotScript`, since the compile will go on."""
        for code, line, message in faults:
            self._report(contract, "error" if code in _ERRORS else "warning", code, line, message)
        if faults and not any(code in _ERRORS for code, _, _ in faults):
            raise NotScript("this line is wrong", faults[0][1])

    def _report(self, contract: Contract, severity: Severity, code: str, line: int, message: str) -> None:
        self._diagnostics.append(Diagnostic(code, severity, contract.name, contract.file, line, message))


def _delegation(pattern: Contract) -> tree.Script:
    script = parse_script(filter(is_script, pattern.section("Delegation") or pattern.section("Execution")))
    if not script.body:
        raise NotScript(_NO_FENCE, pattern.line)
    return script
