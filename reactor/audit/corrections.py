"""Checks that a correction was made on the inputs that it names, and that it set no field but its own."""

from reactor.core.jsonvalue import brief, same
from reactor.core.records import Case, Corrected, Patch, Receipt
from reactor.core.truth import Truth
from reactor.dataflow.answers import answer_in, overlaid
from reactor.dataflow.corrections import CORRECTION, applicable, but_for_correction, is_correctable, read_inputs
from reactor.dataflow.world import Work, World


def fault_in(entry: Corrected, case: Case | None, world: World) -> str | None:
    """Why replay must refuse a correction that the world has yet to apply."""
    unit, node = entry.unit, world.nodes.get(entry.node)
    if not entry.by:
        return "it does not say who made it"
    if case is None:
        held = world.corrections.by_unit.get(unit, ())
        return None if any(c.hash == entry.replaces for c in held) else "it withdraws no correction that was in force"
    if node is None or not is_correctable(node) or not world.inputs.wanted(unit):
        return "the plan has nothing there that can be corrected"
    work, head = world.work(unit, anyway=True), world.head(unit)
    if entry.inputs != read_inputs(work.memo.inputs) or not same(case.inputs, work.context.inputs):
        return "it was not made on the inputs that stood"
    earlier = world.corrections.made_on(unit, entry.inputs)
    if entry.replaces != (earlier.hash if earlier else ""):
        return "it does not replace the correction that was made on these inputs"
    if not case.values or not same(applicable(node, case.values), case.values):
        return f"its values {brief(case.values, 200)} do not fit the fields of the contract"
    is_own = head.memo and head.memo.contract == node.fingerprint and CORRECTION not in head.memo.inputs
    if case.answer is not None and head.truth and is_own and not same(case.answer, answer_in(head.truth.value(), node)):
        return "what it gives as the body's own answer is not the truth that stood"
    return None


def fault_beside(receipt: Receipt, work: Work, world: World, patch: Patch) -> str | None:
    """Where a first correction is all that has moved, the other fields must be as they stood."""
    node, head = world.nodes[receipt.node], world.head(receipt.unit)
    if not (work.corrected and head.truth and head.memo) or CORRECTION in head.memo.inputs or receipt.cost.calls:
        return None
    if receipt.checked and head.memo.contract == node.fingerprint and but_for_correction(head.memo, work.memo):
        (truth := Truth.of(head.truth.whole())).apply(patch)
        expected = overlaid(answer_in(head.truth.value(), node), work.corrected, node.schema)
        if not same(answer_in(truth.value(), node), expected):
            return "it changes a field that the correction does not set"
    return None
