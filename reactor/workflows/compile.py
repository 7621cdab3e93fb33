"""The `workflow` and `approval` settings: reading the files, and refusing what could not run."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from reactor.compiler.draft import Draft
from reactor.compiler.feature import Compile, Feature
from reactor.contract.forms import setting_form
from reactor.contract.markdown import Block, is_script
from reactor.core.errors import Diagnostic, suggest
from reactor.core.files import TextError, read_text
from reactor.core.jsontext import read_json
from reactor.core.plan import Body
from reactor.core.plan import Node as PlanNode
from reactor.workflows.errors import WorkflowError
from reactor.workflows.program import VERDICT, approval, faults, keys_written, spec_of, with_workflows
from reactor.workflows.shapes import Custom, Node
from reactor.workflows.workflow import FILE_LIMIT, Registry, Workflow

_MOST_NEIGHBOURS = 500
_NO, _YES = ("false", "no", "none", "never", "not required"), ("", "true", "yes", "required", "always")


class Workflows(Feature):
    def __init__(self, compile: Compile) -> None:
        super().__init__(compile)
        self._project = compile.folder.resolve()

    def after_reading(self, drafts: list[Draft]) -> None:
        self._workflows = {draft.name: self._read(draft) for draft in drafts}

    async def node(self, draft: Draft, node: PlanNode) -> PlanNode:
        """`node`, run by its workflows. Only now is it known what seeds them, and so which guards read nothing."""
        if not (workflows := self._workflows[draft.name]):
            return node
        vertices = [vertex for workflow in workflows for vertex in workflow.nodes.values()]
        drafts = any(spec_of(vertex).draft for vertex in vertices)
        known = {"item", "key", "prior", VERDICT, *(need.name for need in node.needs), *(node.facets * drafts)}
        known = known.union(*map(keys_written, vertices))
        # With no declared fields, a draft may write any.
        for workflow in workflows if node.facets or not drafts else ():
            for n, edge in enumerate(workflow.edges):
                if edge.guard and not isinstance(edge.guard, Custom) and (key := edge.guard.key) not in known:
                    inside = "A key is not a path: for a field of a value, use a `custom` guard."
                    hint = inside if key.startswith(tuple(f"{name}." for name in known)) else suggest(key, known)
                    message = f"the guard of `{edge.id}` reads `{key}`, which is no input, and no node writes. {hint}"
                    line = workflow.line(("edges", n, "guard", "key"))
                    self._report(draft, "warning", "unknown_key", workflow.file, line, message)
        return with_workflows(node, workflows)

    def _read(self, draft: Draft) -> list[Workflow]:
        """The node's workflow, then those that it invokes. There are none if it has none, or they have a fault."""
        runtime = draft.contract.section("Runtime")
        named = [(form[1], b) for b in runtime if (form := setting_form(b.marked)) and form[0] == "workflow"]
        asked = [block for block in runtime if _question(draft, block)]
        if not (blocks := [*asked, *(block for _, block in named)]):
            return []
        if draft.gateway:
            draft.error(
                "bad_runtime", blocks[0].line, "a gateway runs no workflow. Put it on a node that reads this one."
            )
        elif asked and blocks[1:]:
            draft.error("bad_runtime", asked[0].line, "`approval` is a whole workflow. Keep it or the other, not both.")
        elif asked:
            return [approval(_question(draft, asked[0]))]
        else:
            return self._checked(draft, named)
        return []

    def _checked(self, draft: Draft, named: list[tuple[str, Block]]) -> list[Workflow]:
        before, registry = _errors(draft), Registry()
        try:
            for name, block in named:
                if path := self._locate(draft, name, block):
                    registry.register(self._load(path))
            self._add_children(draft, registry)
        except WorkflowError as error:
            self._report(draft, "error", error.code, error.file, error.line, error.message)
        for workflow in registry:
            for node in workflow.nodes.values():
                for place, message in faults(workflow, node):
                    self._report(draft, "error", "bad_spec", workflow.file, workflow.line(place), message)
        if _errors(draft) > before:
            return []
        self._advise(draft, registry)
        if not any(spec_of(node).draft for workflow in registry for node in workflow.nodes.values()):
            if draft.python or any(map(is_script, draft.contract.section("Execution"))):
                message = 'no node of this workflow runs the contract’s own code. Give one the spec `{"draft": true}`.'
                draft.error("bad_runtime", named[0][1].line, message)
            # As for a function, nothing is guessed about what it writes, and no model attests it.
            draft.python = Body("workflow", model=draft.model)
        return list(registry)

    def _locate(self, draft: Draft, name: str, block: Block) -> Path | None:
        for folder in ((self._project / draft.contract.file).parent, self._project):
            if os.path.isfile(path := folder / name.replace("\\", "/")):  # noqa: PTH113 (which raises on a long name)
                return path
        draft.error("bad_runtime", block.line, f"there is no file `{name}`. Put the workflow beside the contract.")
        return None

    def _load(self, path: Path) -> Workflow:
        self.compile.watched |= {Path(os.path.normpath(path)), path.resolve()}
        return Workflow.load(os.path.normpath(path))

    def _add_children(self, draft: Draft, registry: Registry) -> None:
        waiting = list(registry)
        for workflow in waiting:
            for node in sorted(workflow.nodes.values(), key=lambda node: node.id):
                if not node.invokes or registry.get(child := node.invokes.workflow_id):
                    continue
                for path in _files_of(child, Path(workflow.file).parent):
                    waiting.append(self._load(path))
                    registry.register(waiting[-1])
                if not registry.get(child):
                    remedy = "Put its file beside this one, or add a `workflow` line for it to the contract."
                    message = f"`{node.id}` invokes `{child}`, and no workflow has that id. {remedy}"
                    raise workflow.error("UNKNOWN_WORKFLOW", ("nodes", node.id, "invokes", "workflowId"), message)

    def _advise(self, draft: Draft, registry: Registry) -> None:
        for workflow in registry:
            # `verify` knows nothing of what the inputs seed, so only its word on return maps holds here.
            found = [
                (w.code, w.node_id, w.message) for w in registry.verify(workflow.id).warnings if "RETURN" in w.code
            ]
            found += [
                ("dead_end", node.id, f'a run that reaches `{node.id}` fails. Give its spec `"complete": true`.')
                for node in workflow.nodes.values()
                if not workflow.outgoing(node.id) and not _completes(node)
            ]
            for code, node_id, message in found:
                self._report(draft, "warning", code, workflow.file, workflow.line(("nodes", node_id)), message)

    def _report(
        self, draft: Draft, severity: Literal["error", "warning"], code: str, file: str, line: int, message: str
    ) -> None:
        place = Path(file).relative_to(self._project).as_posix() if Path(file).is_relative_to(self._project) else file
        draft.diagnostics.append(Diagnostic(code.lower(), severity, draft.name, place, line, message))


def _question(draft: Draft, block: Block) -> str:
    """What an `approval` setting asks. It is all the rest of the line, where other settings take one word."""
    if not (setting := re.fullmatch(r"\W*approval\W*?(?::(.*))?", block.plain, re.IGNORECASE | re.DOTALL)):
        return ""
    word = (written := (setting[1] or "").strip().strip('`"“”')).lower().rstrip(".")
    return "" if word in _NO else f"Commit this as `{draft.name}`?" if word in _YES else written


def _files_of(workflow_id: str, folder: Path) -> list[Path]:
    """The file that is named for it, or else those in `folder` that have its id."""
    neighbours, found = sorted(path for path in folder.glob("*.json") if path.is_file()), []
    if named := [path for path in neighbours if path.stem == workflow_id]:
        return named
    for path in neighbours[:_MOST_NEIGHBOURS]:
        with suppress(TextError):
            found += [path] * _may_have_id(read_text(path, FILE_LIMIT), workflow_id)
    return found


def _may_have_id(source: str, workflow_id: str) -> bool:
    """Broken JSON that names the id counts, so that its own fault is reported."""
    try:
        held = read_json(source) if '"entry"' in source else None
    except TextError:
        return bool(re.search(rf'"id"\s*:\s*"{re.escape(workflow_id)}"', source))
    return isinstance(held, dict) and held.get("id") == workflow_id


def _completes(node: Node) -> bool:
    spec = spec_of(node)
    return spec.complete or spec.draft or spec.prompt is not None or spec.suspend is not None


def _errors(draft: Draft) -> int:
    return sum(diagnostic.severity == "error" for diagnostic in draft.diagnostics)
