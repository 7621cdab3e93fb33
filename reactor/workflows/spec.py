"""What a node's `spec` says once a model or a person may decide, and the faults in one that show before a run."""

from collections.abc import Iterator

from reactor.contract.forms import type_schema
from reactor.core.errors import suggest
from reactor.core.jsontext import Place
from reactor.workflows.deciders import Rule
from reactor.workflows.shapes import Edge, Misshapen, Node, shaped
from reactor.workflows.workflow import Workflow

VERDICT = "@verdict"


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
