"""The part of scripts in a compile: each node that has one gets its program."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace as copy_of
from typing import cast

import msgspec
from msgspec.structs import replace

from reactor.compiler.draft import Draft, Part
from reactor.compiler.drafting import read_draft
from reactor.compiler.feature import Compile, Feature
from reactor.compiler.postconditions import settle_checks
from reactor.compiler.schemas import shape_facets, type_fields
from reactor.compiler.shapes import place_rules
from reactor.contract.markdown import is_script
from reactor.contract.parse import Contract
from reactor.core.errors import Diagnostic
from reactor.core.plan import Body, Node
from reactor.core.render import Context
from reactor.scripts import questions
from reactor.scripts.cases import Case, context_for, expectations_of, fixtures_of
from reactor.scripts.library import Library, Signature, instances_in
from reactor.scripts.linker import Linked, Linker
from reactor.scripts.syntax import BadScript, NotScript
from reactor.scripts.tree import Call, Function, Program, Record, Script, Term, Value

_SUBJECTS = ("function", "responsibility", "gateway")
_FOR_NODES = re.compile(
    r"(workflow(?=: *\S+\.json)|approval(?=$|:(?! *(?:false|no|none|never|not required)\.?$))"
    r"|(?:learn|examples)(?=: *\d))"
)


class Scripts(Feature):
    """It also compiles the tests, whose subject may be a function. They are its `cases`."""

    def __init__(self, compile: Compile) -> None:
        super().__init__(compile)
        self._diagnostics, self._questions = compile.diagnostics, compile.questions
        self._drafts: dict[int, Draft] = {}
        self._nodes: dict[Draft, Node] = {}
        self._linked: dict[Draft, tuple[Linker, Linked]] = {}
        self.cases: list[Case] = []

    def after_reading(self, drafts: list[Draft]) -> None:
        """Keeps compile from guessing at the shape of what a script will return."""
        self._library = Library(self.compile.contracts)
        for draft in drafts:
            with suppress(BadScript):  # which is reported when it is linked
                fenced = any(map(is_script, draft.contract.section("Execution")))
                draft.scripted = fenced or bool(instances_in(draft.contract, self._library))

    async def before_checks(self, drafts: list[Draft]) -> None:
        """Links each script. A function that no node calls is checked all the same."""
        for draft in drafts:
            linked = (linker := self._linker()).node(draft)
            if linked.script:
                self._linked[draft] = linker, linked
            elif draft.scripted:
                draft.scripted = False
                await self._shape(draft)
        for contract in self.compile.contracts:
            if contract.kind == "function" and id(contract) not in self._drafts:
                self._linker().function(contract)
            elif contract.kind == "pattern":
                self._linker().pattern(contract)

    async def node(self, draft: Draft, node: Node) -> Node:
        if draft not in self._linked:
            return node
        linker, root = self._linked[draft]
        node, answers, decisions = self._finished(node, root, linker), dict(node.answers), list(node.decisions)
        functions: dict[str, Function] = {}
        models: dict[str, str] = {}
        for key, entry in linker.reached(root):
            function = await self._function(entry, linker) if isinstance(entry, Linked) else entry
            inner = function.node
            answers |= inner.answers
            decisions += [replace(d, outcome=f"in `{key}`, {d.outcome}") for d in inner.decisions if d.pin]
            models |= {key: inner.body.model} if inner.body.model else {}
            bare = replace(inner, body=replace(inner.body, model=""), answers={}, decisions=())
            functions[key] = replace(function, node=bare)
        assert root.script
        program = msgspec.json.decode(msgspec.json.encode(Program(1, root.script, functions)))
        asks = any(function.node.spends for function in functions.values())
        body = Body("script", model=draft.model, program=program, asks_model=asks, models=models)
        return replace(node, body=body, answers=answers, decisions=tuple(decisions)).sealed()

    async def finish(self, drafts: Mapping[str, Draft], nodes: Mapping[str, Node]) -> None:
        for test in (c for c in self.compile.contracts if c.kind == "test" and self.compile.tests):
            try:
                if not test.subject:
                    raise BadScript("a test needs `subject: NAME` in its front matter.", test.line, "bad_test")
                subject = self._library.find(test.subject, _SUBJECTS, test, test.line, "unknown_subject")
                fixtures = fixtures_of(test)
                if subject.is_node:
                    node, context = nodes[subject.name], context_for(drafts[subject.name], nodes, fixtures)
                    outputs = node.facets
                    if node.folds:
                        raise BadScript("this gateway only stores. Test a node that reads it.", test.line, "bad_test")
                else:
                    context = Context({name: value for name, (value, _) in fixtures.items()})
                    node, outputs = await self._caller(test, subject, context)
                self.cases.append(Case(test, node, context, list(expectations_of(test, outputs))))
            except (BadScript, NotScript) as error:
                code = error.code if isinstance(error, BadScript) else "unknown_subject"
                self._diagnostics.append(Diagnostic(code, "error", test.name, test.file, error.line, str(error)))

    async def _caller(self, test: Contract, subject: Contract, context: Context) -> tuple[Node, list[str]]:
        """A node that calls a function with a test's fixtures, and the function's outputs."""
        key, callee = (linker := self._linker()).function(subject)
        arguments: dict[str, Term] = {name: Value(value) for name, value in context.inputs.items()}
        for code, message in callee.signature.faults(arguments):
            raise BadScript(message, next((block.line for block in test.section("Fixtures")), test.line), code)
        call, single = Call(key, arguments), callee.signature.single
        draft = Draft(test, self._diagnostics, {"": Part("", test.line)})
        script = Script([Record({single: call}) if single else call])
        self._linked[draft] = linker, Linked(test, Signature(test.name), draft, script, uses={key: None})
        return await self.node(draft, self.compile.assemble(draft, test)), callee.signature.outputs or []

    def _linker(self) -> Linker:
        return Linker(self._library, self._draft_of, self._diagnostics)

    def _draft_of(self, contract: Contract) -> Draft:
        """A function is read as a node that maintains what it returns. Its faults count once something calls it."""
        if id(contract) not in self._drafts:
            sections = {"Maintains" if name == "Returns" else name: body for name, body in contract.sections.items()}
            as_node = copy_of(contract, sections=sections, id="", marks={})
            draft = self._drafts[id(contract)] = read_draft(as_node, [], self.compile.python)
            draft.pinned = contract.pinned
            place_rules(draft)
            draft.words["Function"] = contract.name
            for block in contract.section("Runtime"):
                if setting := _FOR_NODES.match(block.plain.lower()):
                    draft.error("bad_runtime", block.line, f"a function takes no `{setting[1]}`. Put it on the node.")
        return self._drafts[id(contract)]

    async def _shape(self, draft: Draft) -> None:
        await shape_facets(draft, self._questions)
        await type_fields(draft, self._questions)

    async def _function(self, linked: Linked, linker: Linker) -> Function:
        signature, draft = linked.signature, linked.draft
        if draft is None:
            node = Node(signature.name, Body("script"), {}, {})
        else:
            if draft not in self._nodes:
                draft.scripted = bool(linked.script)
                await self._shape(draft)
                await settle_checks(draft, self._questions)
                self._nodes[draft] = self.compile.assemble(draft, linked.contract)
                self.compile.inner.append(draft)
                self._diagnostics += draft.diagnostics
            node = self._finished(self._nodes[draft], linked, linker) if linked.script else self._nodes[draft]
        # No node can have this name, so a render that Python gives to a node is never taken for a function's.
        node = replace(node, name=f"{signature.name}()", pure=False).sealed()
        impure = bool(draft and draft.pure is False)
        return Function(node, signature.schema, signature.defaults, linked.script, impure)

    def _finished(self, node: Node, linked: Linked, linker: Linker) -> Node:
        """Adds the questions that follow a script, and drops its text, so that a comment moves nothing."""
        assert linked.script and linked.draft
        draft, words = linked.draft, {name: text for name, text in node.words.items() if name != "Execution"}
        node = replace(node, words=words, body=Body("script", model=draft.model))
        missing = [
            name for name in node.schema.get("required", ()) if linked.gives is not None and name not in linked.gives
        ]
        exact = {f.path[0] for f in draft.top.fields if not f.loose and not f.outlined} | {
            p.name for p in draft.facets if p.stated
        }
        exact |= set((draft.top.schema or {}).get("properties", ()))
        line = next((block.line for block in draft.contract.section("Execution") if is_script(block)), draft.top.line)
        place = linked.contract.name, linked.contract.file, line
        if left := [name for name in missing if linked.by_pattern or name not in exact]:
            linked.script.completes = linker.enter(linked, questions.completion(node, left))
            message = f"the script does not return {_listed(left)}, so a last step has the model write from its result."
            self._diagnostics.append(Diagnostic("completed", "note", *place, message))
        if lacking := [name for name in missing if name not in left]:
            message = f"the script may return no {_listed(lacking)}, and its render would then fail."
            self._diagnostics.append(Diagnostic("missing_output", "warning", *place, message))
        if attestation := questions.attestation(node):
            linked.script.attests = linker.enter(linked, attestation)
        return node


def compiled_cases(features: Mapping[str, Feature]) -> list[Case]:
    return cast(Scripts, features["script"]).cases


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
