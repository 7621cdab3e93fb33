"""The workflows that can call each other, and what they declare about their keys."""

import logging
from collections.abc import Iterator

from msgspec import Struct

from reactor.core.errors import suggest
from reactor.workflows.errors import Finding, WorkflowError
from reactor.workflows.shapes import Node
from reactor.workflows.workflow import Workflow, in_order, validate


class Verification(Struct, frozen=True, rename="camel"):
    workflow_id: str
    valid: bool
    warnings: list[Finding]


class Registry:
    def __init__(self, *workflows: Workflow) -> None:
        self._workflows: dict[str, Workflow] = {}
        for finding in self.register(*workflows):
            logging.getLogger("reactor").warning("%s", finding.message)

    def __iter__(self) -> Iterator[Workflow]:
        return iter(self._workflows.values())

    def get(self, workflow_id: str) -> Workflow | None:
        return self._workflows.get(workflow_id)

    def register(self, *workflows: Workflow) -> list[Finding]:
        """Raises `WorkflowError`. Returns a warning for each node that invokes a workflow which is not here yet."""
        for workflow in workflows:
            if first := self.get(workflow.id):
                message = f"the id `{workflow.id}` is taken{f' by {first.file}' * bool(first.file)}. Change one."
                raise workflow.error("DUPLICATE_WORKFLOW_ID", ("id",), message)
            validate(workflow)
            self._workflows[workflow.id] = workflow
        return [
            Finding(
                "UNKNOWN_WORKFLOW", workflow.id, node.id, child, f"`{node.id}` invokes `{child}`, which is not loaded."
            )
            for workflow in workflows
            for node in workflow.nodes.values()
            if node.invokes and not self.get(child := node.invokes.workflow_id)
        ]

    def missing(self, workflow_id: str) -> str:
        return f"there is no workflow `{workflow_id}`. Load its file too. {suggest(workflow_id, self._workflows)}"

    def verify(self, workflow_id: str) -> Verification:
        """Checks the declared `inputs` and `outputs`, which a run never enforces."""
        if not (workflow := self.get(workflow_id)):
            raise WorkflowError("WORKFLOW_NOT_FOUND", workflow_id, self.missing(workflow_id))
        returned = [finding for node in workflow.nodes.values() for finding in self._never_returned(workflow, node)]
        warnings = [*_never_written(workflow), *returned]
        return Verification(workflow_id, not warnings, warnings)

    def _never_returned(self, workflow: Workflow, node: Node) -> Iterator[Finding]:
        if not node.invokes or not (child := self.get(node.invokes.workflow_id)):
            return
        declared = {output.key for end in child.nodes.values() if not child.outgoing(end.id) for output in end.outputs}
        for key in (returned.child_key for returned in node.invokes.return_map):
            if declared and key not in declared:
                message = f"`{node.id}` takes `{key}` from `{child.id}`, none of whose terminals declares it."
                yield Finding("RETURNMAP_KEY_NOT_IN_CHILD_OUTPUTS", workflow.id, node.id, key, message)


def _never_written(workflow: Workflow) -> Iterator[Finding]:
    written: set[str] = set()
    for node in (workflow.nodes[name] for name in in_order(workflow)[0]):
        for key in (needed.key for needed in node.inputs if needed.required and needed.key not in written):
            message = f"`{node.id}` requires `{key}`, which no earlier node declares as an output."
            yield Finding("MISSING_REQUIRED_INPUT", workflow.id, node.id, key, message)
        written.update(output.key for output in node.outputs)
