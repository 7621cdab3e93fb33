"""One attempt at a render: the body, the gate, and at most one repair."""

from dataclasses import dataclass, replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, normal
from reactor.core.plan import Node
from reactor.core.records import FREE, Ask, Cost
from reactor.core.render import Failed, Outcome, Render, RenderBody, Rendered, Repair, Suspended
from reactor.dataflow.blame import Hopeless
from reactor.dataflow.gate import Gate


@dataclass(frozen=True, slots=True)
class Admitted:
    truth: Object
    cost: Cost
    rendered: Rendered


@dataclass(frozen=True, slots=True)
class Refused:
    """`evidence` holds the output, if it is JSON and a check that replay can repeat refused it.

    It `stands` if a model was paid for an answer that will not do.
    """

    reason: str
    cost: Cost
    transient: bool = False
    retry_after: float = 0
    suspended: bool = False
    evidence: Object | None = None
    ask: Ask | None = None
    stands: bool = False


async def attempt(body: RenderBody, gate: Gate, render: Render) -> Admitted | Refused:
    cost, spends = FREE, gate.node.spends
    try:
        if spends:
            gate.require_hope(render.context)
    except Rejected as error:
        return Refused(str(error), cost)
    while True:
        result = await body(render)
        cost += result.cost
        if not isinstance(result, Rendered):
            before = f"{render.repair.reason}; then the repair failed: " if render.repair else ""
            if isinstance(result, Failed):
                return Refused(before + result.reason, cost, result.transient, result.retry_after, stands=result.stands)
            return Refused(before + result.reason, cost, suspended=True, ask=result.ask)
        output: Json = None
        # A function given the same inputs would only say the same again.
        may_repair = gate.node.body.kind == "model" and not render.repair
        try:
            output = normal(result.output)
            truth = gate.admit(output, render.context)
        except Rejected as error:
            refusal = Refused(str(error), cost, evidence=None if output is None else {"output": output}, stands=spends)
            may_repair &= not isinstance(error, Hopeless)
        else:
            if not result.fault:
                return Admitted(truth, cost, result)
            refusal = Refused(result.fault, cost, stands=spends)
        if not may_repair:
            return refusal
        render = replace(render, repair=Repair(output, refusal.reason))


def gated(node: Node, body: RenderBody | None) -> RenderBody:
    """A step's body behind its own gate, so that nothing which fails is journalled, built on or shown to a person."""

    async def run(render: Render) -> Outcome:
        if not node.spends:
            render.in_code.append(node.name)
        try:
            result = await attempt(body or _nothing, Gate(node), render)
        finally:
            if not node.spends:
                render.in_code.remove(node.name)
        if isinstance(result, Admitted):
            return replace(result.rendered, output=result.truth, cost=result.cost)
        if result.suspended:
            return Suspended(result.reason, result.cost, result.ask)
        return Failed(result.reason, result.cost, result.transient, result.retry_after, result.stands)

    return run


def attested(node: Node) -> dict[str, str]:
    """The postconditions that only a model can judge, each by the name under which it answers."""
    return {f"holds_{n}": check.words for n, check in enumerate((c for c in node.checks if not c.cel), 1)}


async def _nothing(render: Render) -> Rendered:
    """The gate computes all of a derived truth."""
    return Rendered({})
