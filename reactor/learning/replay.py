"""Derives each tally again from the receipts, and checks that the audits were drawn fairly. It needs no model."""

from reactor.core.jsonvalue import Object, brief
from reactor.core.plan import Node
from reactor.core.records import LEARNED, Compiled, Entry, Learning, Patch, Receipt, Tally, Unit, renamed
from reactor.dataflow.world import Work, World
from reactor.learning.cases import Labels, mark
from reactor.learning.figures import described
from reactor.learning.tally import draw, followed, least_chance


class Tallies:
    def __init__(self) -> None:
        self._last: dict[Unit, Receipt] = {}

    def follow(self, entry: Entry) -> None:
        """Of each entry, once it has been checked or where it is pruned."""
        if isinstance(entry, Compiled):
            self._last = renamed(self._last, entry.renamed)
        elif isinstance(entry, Receipt) and entry.learning:
            self._last[Unit(entry.node)] = entry

    def fault(self, receipt: Receipt, work: Work, world: World, patch: Patch | None) -> str | None:
        """Why replay must refuse a receipt that the world has yet to apply."""
        node, one = world.nodes[receipt.node], receipt.learning
        if one is None:
            is_taken_over = receipt.reuses or work.corrected or world.head(receipt.unit).truth
            return "its learned answer is in no tally" if receipt.model == LEARNED and not is_taken_over else None
        if (
            not node.learn
            or (patch is None and not (receipt.stands and one.how == "audited"))
            or not 0 < one.chance <= 1
        ):
            return "it counts towards learning, and is no answer of a node that learns"
        if (one.how == "learned") != (receipt.model == LEARNED):
            return "it says both that it was learned and that it was not"
        last = self._last.get(Unit(node.name))
        goes_on = last and last.learning and (last.contract, last.learning.course) == (receipt.contract, one.course)
        before = last.learning.tally if last and last.learning and goes_on else Tally()
        if one.how != "asked" and (fault := _unfair(one, before, node, world.scope(work), patch)):
            return fault
        if (derived := followed(before, one, node.learn)) != one.tally:
            return f"it records the tally {brief(one.tally, 300)}, and replay derives {brief(derived, 300)}"
        return None

    def figures(self, world: World) -> dict[str, Object]:
        return {
            node.name: described(last.learning.tally, node.learn)
            for (name, _), last in self._last.items()
            if last.learning and (node := world.nodes.get(name)) and node.fingerprint == last.contract
        }


def _unfair(one: Learning, before: Tally, node: Node, scope: str, patch: Patch | None) -> str | None:
    if one.chance < least_chance(before, node.learn):
        return f"its chance of an audit, {one.chance}, is under the least that was allowed"
    if (draw(one.course, scope) < one.chance) != (one.how == "audited"):
        return f"it was {one.how}, and the draw for an audit says otherwise"
    if one.how == "audited" and one.agreed != (patch is not None and one.guess == mark(Labels(node).of(patch.fields))):
        return "what it says of the audit is not what its guess and its truth give"
    return None
