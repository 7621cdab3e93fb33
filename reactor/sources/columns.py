"""An edit that would calculate with stored text, in which "12" + "3" is "123"."""

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import brief
from reactor.core.plan import Plan
from reactor.dataflow.cells import is_more_than_text
from reactor.ledger.reader import Reader
from reactor.sources.guide import Guide, likeness


def require_declared(plan: Plan, ledger: Reader) -> None:
    """A table is checked as it is read. This checks what is stored against the expressions that have come since."""
    if not (compiled := ledger.compiled()) or (old := compiled[1]) == plan:
        return
    earlier = {node.identity: node for node in old.nodes}
    for node in plan.nodes:
        if not (node.folds and (was := earlier.get(node.identity))):
            continue
        guide = Guide(node, plan)
        typed = {likeness(path.rpartition(".")[2]) for path, schema in guide.fields.items() if schema}
        checked = typed | (Guide(was, old).calculated.keys() if was.edition >= 3 else set())
        if not (unchecked := {name: cel for name, cel in guide.calculated.items() if name not in checked}):
            continue
        for truth in ledger.truths(was.name).values():
            # Under `fold: latest` the row is the truth, or its one facet.
            items = (item for found in truth.collections.values() for item in found.values())
            rows = (row for row in (truth.fields, *truth.fields.values(), *items) if isinstance(row, dict))
            for name, value in (cell for row in rows for cell in row.items() if isinstance(cell[1], str)):
                if (expression := unchecked.get(likeness(name))) and is_more_than_text(value):
                    raise ReactorError(
                        f"`{expression}` uses the column `{name}`, which has no type, and `{node.name}` holds "
                        f"{brief(value)} in it as text. Declare the column in the gateway's contract, as in "
                        f"`{name}` (number), or as a date, boolean or string. What is stored is then converted."
                    )
