"""Workflows as a node's body in the plan, and what their `spec` says once a model or a person may decide."""

from collections.abc import Iterator

from msgspec.structs import replace

from reactor.contract.forms import type_schema
from reactor.core.errors import suggest
from reactor.core.jsontext import Place
from reactor.core.jsonvalue import Object
from reactor.core.plan import Body
from reactor.core.plan import Node as PlanNode
from reactor.workflows.deciders import Rule
from reactor.workflows.shapes import Edge, Misshapen, Node, shaped
from reactor.workflows.workflow import Workflow

VERDICT = "@verdict"
_APPROVAL = "@approval"


def with_workflows(node: PlanNode, workflows: list[Workflow]) -> PlanNode:
    """`node`, run by the first of `workflows`. The body that it had is what a `draft` step runs."""
    specs = [spec_of(vertex) for workflow in workflows for vertex in workflow.nodes.values()]
    program: Object = {"workflows": [workflow.definition() for workflow in workflows]}
    asks_model = any(spec.prompt is not None for spec in specs)
    if any(spec.draft for spec in specs):
        program["draft"] = {"kind": node.body.kind, "program": node.body.program, "asks_model": node.body.asks_model}
        asks_model = asks_model or node.spends
    return replace(node, body=replace(node.body, kind="workflow", program=program, asks_model=asks_model)).sealed()


def workflows_of(body: Body) -> list[Workflow]:
    return [Workflow(definition) for definition in body.program["workflows"]]


def drafter_of(node: PlanNode) -> PlanNode | None:
    """The node as it would be without its workflow, if that has a `draft` step."""
    own = node.body.program.get("draft") if node.body.kind == "workflow" else None
    return replace(node, body=replace(node.body, **own)).sealed() if own else None


def unattended(node: PlanNode) -> PlanNode:
    """What a test renders, having nobody to ask: the draft of a node that only needs approval."""
    drafter = drafter_of(node)
    return drafter if drafter and node.body.program["workflows"][0]["id"] == _APPROVAL else node


def approval(question: str) -> Workflow:
    """Draft, then a person approves."""
    nodes = {
        "draft": {"id": "draft", "spec": {"draft": True}},
        "review": {"id": "review", "spec": {"suspend": question}},
    }
    edge = {"id": "drafted", "from": "draft", "to": "review", "event": "NEXT"}
    return Workflow({"id": _APPROVAL, "entry": "draft", "nodes": nodes, "edges": [edge]})


class Spec(Rule, frozen=True):
    """`draft` runs the contract's own body, `prompt` asks the model, and `suspend` asks a person."""

    draft: bool = False
    prompt: str | None = None
    input_key: str | None = None
    output_key: str | None = None
    types: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)

    def reads(self, node: Node) -> list[str]:
        return [*([self.input_key] if self.input_key else []), *(needed.key for needed in node.inputs)]

    def answers(self, node: Node) -> dict[str, str]:
        """The keys that the model is to write, each with its description."""
        given = {key for key, _ in self.written}
        declared = {output.key: output.description for output in node.outputs if output.key not in given}
        return ({self.output_key: ""} if self.output_key else {}) | declared


def spec_of(node: Node) -> Spec:
    """Raises `Misshapen`."""
    return shaped(node.spec, Spec, ("nodes", node.id, "spec"))


def keys_written(node: Node) -> set[str]:
    """All that the node may write, but for the fields of a draft."""
    spec = spec_of(node)
    returned = [each.parent_key for each in node.invokes.return_map] if node.invokes else []
    return {*(key for key, _ in spec.written), *spec.answers(node), *returned}


def is_refusal(edge: Edge) -> bool:
    return edge.event.upper() in ("REJECT", "REJECTED")


def faults(workflow: Workflow, node: Node) -> Iterator[tuple[Place, str]]:
    """What would fail whenever the node is reached, or be passed over in silence."""
    try:
        spec, edges, place = spec_of(node), workflow.outgoing(node.id), ("nodes", node.id, "spec")
    except Misshapen as error:
        yield error.place, str(error)
        return
    if spec.draft + (spec.prompt is not None) + (spec.suspend is not None) > 1:
        yield place, f"`{node.id}` has more than one of `draft`, `prompt` and `suspend`. Give each a node of its own."
    known = [edge.id for edge in edges]
    for name in spec.preferred:
        if name not in known:
            yield (*place, "edge"), f"no edge `{name}` leads from `{node.id}`. {suggest(name, known)}"
    if spec.complete and edges:
        yield (
            (*place, "complete"),
            f"`{node.id}` cannot complete, since edges lead on from it. Remove one or the other.",
        )
    if spec.prompt is not None and not spec.answers(node) and len(edges) < 2:
        yield (*place, "prompt"), f"the answer to `{node.id}` goes nowhere. Name a key for it as `outputKey`."
    if spec.suspend is not None and edges and all(map(is_refusal, edges)):
        yield place, f"`{node.id}` has no edge to follow when it is approved. Add one, to a node that completes."
    for key, written in spec.types.items():
        if key not in spec.answers(node):
            yield (*place, "types", key), f"`{node.id}` has no output `{key}`. {suggest(key, spec.answers(node))}"
        elif type_schema(written) is None:
            remedy = "Use string, number, integer, boolean, date, `one of a, b` or `list of T`."
            yield (*place, "types", key), f"`{written}` is not a type. {remedy}"
