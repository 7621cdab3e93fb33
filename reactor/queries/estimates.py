"""About what a render would cost, from what its node has cost so far."""

from reactor.bodies.parts import steps_for
from reactor.core.jsonvalue import text
from reactor.core.plan import Node, Plan
from reactor.core.records import FREE
from reactor.core.render import Context
from reactor.ledger.reader import Reader

_SHORT_ANSWER = 100  # tokens


class Estimates:
    """For the nodes of a plan that may take the place of the `running` one."""

    def __init__(self, ledger: Reader, running: Plan) -> None:
        self._running = {node.identity: node for node in running.nodes}
        self._totals = [total for total in ledger.totals() if total.receipts and total.status == "rendered"]

    def of(self, node: Node, seen: Context) -> tuple[int, int]:
        """The calls and the tokens. A script or a session makes several calls, and a reduction one for each part."""
        if not node.spends:
            return 0, 0
        steps, was = steps_for(node, seen), self._running.get(node.identity)
        totals = [total for total in self._totals if was and total.node == was.name]
        paid, renders = sum((total.cost for total in totals), FREE), sum(total.receipts for total in totals)
        if not (was and paid.calls):
            return steps, _sent(node, seen, steps) + steps * _SHORT_ANSWER
        calls = steps if any(need.parts for need in node.needs) else max(1, round(paid.calls / renders))
        grown = _sent(node, seen, steps) - _sent(was, seen, steps)
        return calls, round(calls * paid.charge / paid.calls) + max(grown, 0)


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"


def _sent(node: Node, seen: Context, steps: int) -> int:
    """A token for each four bytes."""
    told, read = [node.words, node.schema], [seen.inputs.get(need.name) for need in node.needs]
    return (steps * len(text(told).encode()) + len(text(read).encode())) // 4
