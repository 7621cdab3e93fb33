"""What a truth lacks, as read from a ledger."""

from reactor.core.jsonvalue import Object
from reactor.core.plan import Plan
from reactor.core.records import Unit
from reactor.dataflow.partial import UNFINISHED, UNWIRED, Gaps
from reactor.ledger.cursors import unfinished
from reactor.ledger.reader import Reader


def gaps_in(ledger: Reader, plan: Plan) -> Gaps:
    """Beside the units that a receipt says are behind, it counts those that have none to say so."""
    unwired = ((Unit(node.name), UNWIRED) for node in plan.nodes if node.unwired)
    return Gaps(plan, [*unwired, *((unit, UNFINISHED) for unit in unfinished(ledger)), *ledger.behind()])


def lacking(missing: Object) -> str:
    """What `Gaps.missing` gives, in words."""
    named = [f"`{unit['node']}` ({unit['status']})" for unit in missing["missing"][:5]]
    more: int = missing["missingCount"] - len(named)
    return "lacks " + ", ".join(named) + f" and {more:,} more" * (more > 0)
