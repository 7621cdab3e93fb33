"""A workflow, loaded, checked and saved, and the registry of those that can invoke each other."""

import json
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from os import PathLike
from pathlib import Path

import msgspec
from msgspec import Struct

from reactor.core.errors import Rejected, suggest
from reactor.core.files import TextError, read_text
from reactor.core.jsontext import Lines, Place, read_json
from reactor.core.jsonvalue import Json, Object, decode, fingerprint, normal
from reactor.core.logs import log
from reactor.workflows.blackboard import Predicate, cel_predicate
from reactor.workflows.errors import UNKNOWN, Finding, WorkflowError
from reactor.workflows.shapes import Custom, Edge, Misshapen, Node, Outline, parts

FILE_LIMIT = 4 << 20


class Workflow:
    """`definition` is JSON text, or what it decodes to. `guards` has the predicates that custom guards name."""

    def __init__(self, definition: str | Object, guards: Mapping[str, Predicate] | None = None, file: str = "") -> None:
        self.file, self._lines = file, Lines(definition if isinstance(definition, str) else "")
        try:
            outline, self.nodes = parts(read_json(definition) if isinstance(definition, str) else normal(definition))
        except (TextError, Misshapen, Rejected) as error:
            line = self.line(error.place) if isinstance(error, Misshapen) else getattr(error, "line", 1)
            raise WorkflowError("SCHEMA_VIOLATION", UNKNOWN, str(error), None, file, line) from None
        self.id, self.entry, self.edges, self.metadata = outline.id, outline.entry, outline.edges, outline.metadata
        self.predicates: dict[str, Predicate] = {}
        self._outgoing: dict[str, list[Edge]] = {}
        for n, edge in enumerate(self.edges):
            self._outgoing.setdefault(edge.source, []).append(edge)
            if isinstance(edge.guard, Custom):
                self.predicates[edge.guard.name] = self._resolve(edge.guard.name, n, guards or {})

    @classmethod
    def load(cls, path: str | PathLike[str], guards: Mapping[str, Predicate] | None = None) -> "Workflow":
        try:
            return cls(read_text(Path(path), FILE_LIMIT), guards, str(path))
        except TextError as error:
            raise WorkflowError("SCHEMA_VIOLATION", UNKNOWN, str(error), None, str(path), error.line) from None

    def __repr__(self) -> str:
        return f"<Workflow {self.id}>"

    def outgoing(self, node_id: str) -> tuple[Edge, ...]:
        """In the file's order. A terminal has none."""
        return tuple(self._outgoing.get(node_id, ()))

    def after(self, node_id: str) -> list[Node]:
        """The nodes that can be reached from this one."""
        found: dict[str, Node] = {}
        waiting = [node_id]
        while waiting:
            targets = {edge.target for edge in self.outgoing(waiting.pop()) if edge.target not in found}
            found |= {target: self.nodes[target] for target in targets}
            waiting += targets
        return list(found.values())

    def definition(self) -> Object:
        whole = Outline(self.id, self.entry, self.nodes, self.edges, self.metadata)
        definition: Object = decode(msgspec.json.encode(whole))
        return definition

    def dumps(self) -> str:
        return json.dumps(self.definition(), indent=2, ensure_ascii=False)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.definition())

    def line(self, place: Place) -> int:
        return self._lines.of(place)

    def error(self, code: str, place: Place, message: str, **details: Json) -> WorkflowError:
        return WorkflowError(code, self.id, message, details, self.file, self.line(place))

    def _resolve(self, name: str, edge: int, given: Mapping[str, Predicate]) -> Predicate:
        stated = self.metadata.get("guards")
        stated = {n: cel for n, cel in stated.items() if isinstance(cel, str)} if isinstance(stated, dict) else {}
        details = {"edgeId": self.edges[edge].id, "guardName": name}
        if name not in given and name not in stated:
            message = (
                f"there is no guard `{name}`. Give its CEL under `metadata.guards`. {suggest(name, stated | {**given})}"
            )
            raise self.error("UNKNOWN_GUARD_REFERENCE", ("edges", edge, "guard", "name"), message, **details)
        try:
            return given.get(name) or cel_predicate(stated[name])
        except Rejected as error:
            raise self.error("SCHEMA_VIOLATION", ("metadata", "guards", name), f"{error}.", **details) from None


class Verification(Struct, frozen=True, rename="camel"):
    workflow_id: str
    valid: bool
    warnings: list[Finding]


class Registry:
    def __init__(self, *workflows: Workflow) -> None:
        self._workflows: dict[str, Workflow] = {}
        for finding in self.register(*workflows):
            log.warning("%s", finding.message)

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
            _validate(workflow)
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


def _validate(workflow: Workflow) -> None:
    """Raises `WorkflowError` unless it can be walked to an end. Faults are looked for in the format's order."""
    nodes, error = workflow.nodes, workflow.error
    if not nodes:
        raise error("EMPTY_WORKFLOW", ("nodes",), f"`{workflow.id}` has no nodes. Add one.")
    if (entry := workflow.entry) not in nodes:
        message = f"the entry `{entry}` is not a node. {suggest(entry, nodes)}"
        raise error("INVALID_ENTRY_NODE", ("entry",), message, entry=entry)
    for key, node in nodes.items():
        if key != node.id:
            message = f"the node under `{key}` has the id `{node.id}`. Make them the same."
            raise error("NODE_ID_MISMATCH", ("nodes", key, "id"), message, key=key, nodeId=node.id)
    for n, edge in enumerate(workflow.edges):
        for side, end in (("from", edge.source), ("to", edge.target)):
            if end not in nodes:
                message = f"the edge `{edge.id}` leads {side} `{end}`, which is not a node. {suggest(end, nodes)}"
                raise error("INVALID_EDGE", ("edges", n, side), message, edgeId=edge.id, field=side, nodeId=end)
    _require_acyclic(workflow)
    first: dict[str, int] = {}
    for n, edge in enumerate(workflow.edges):
        if first.setdefault(edge.id, n) != n:
            message = f"two edges have the id `{edge.id}`. Change one."
            raise error("DUPLICATE_EDGE_ID", ("edges", n, "id"), message, edgeId=edge.id)


def _in_order(workflow: Workflow) -> tuple[list[str], list[str]]:
    """The nodes that a topological sort can place, and a cycle if it cannot place them all."""
    sorter = TopologicalSorter[str](dict.fromkeys(workflow.nodes, ()))
    for edge in workflow.edges:
        sorter.add(edge.target, edge.source)
    order: list[str] = []
    cycle: list[str] = []
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = error.args[1]
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return order, cycle


def _require_acyclic(workflow: Workflow) -> None:
    order, cycle = _in_order(workflow)
    if not cycle:
        return
    links = set(pairwise(cycle))
    place = ("edges", max(n for n, edge in enumerate(workflow.edges) if (edge.source, edge.target) in links))
    path = " → ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]])
    message = f"`{workflow.id}` has a cycle: {path}. To repeat, have a node invoke a workflow, which may be its own."
    if all(workflow.outgoing(node) for node in workflow.nodes):
        raise workflow.error("NO_TERMINAL_NODES", place, f"no node is an end, since {message}")
    placed = set(order)
    raise workflow.error("CYCLE_DETECTED", place, message, nodesInCycle=[n for n in workflow.nodes if n not in placed])


def _never_written(workflow: Workflow) -> Iterator[Finding]:
    written: set[str] = set()
    for node in (workflow.nodes[name] for name in _in_order(workflow)[0]):
        for key in (needed.key for needed in node.inputs if needed.required and needed.key not in written):
            message = f"`{node.id}` requires `{key}`, which no earlier node declares as an output."
            yield Finding("MISSING_REQUIRED_INPUT", workflow.id, node.id, key, message)
        written.update(output.key for output in node.outputs)
