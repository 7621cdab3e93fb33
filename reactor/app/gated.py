"""A step's body behind its own gate, so that nothing which fails is journalled, built on or shown to a person."""

from dataclasses import replace

from reactor.core.plan import Node
from reactor.core.render import Failed, Outcome, Render, RenderBody, Rendered, Suspended
from reactor.engine.attempt import Admitted, attempt
from reactor.rules.gate import Gate


def gated(node: Node, body: RenderBody | None) -> RenderBody:
    """Its output is the admitted truth. A model gets its one repair."""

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


async def _nothing(render: Render) -> Rendered:
    """The gate computes all of a derived truth."""
    return Rendered({})
