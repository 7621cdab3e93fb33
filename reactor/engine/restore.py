"""A world from a ledger's tables, at a cost that follows the units and not their history."""

from itertools import chain

from reactor.core.plan import Plan
from reactor.core.records import Compiled, Evidence, Receipt
from reactor.dataflow.world import Derivations, Lookback, World, stored_as
from reactor.ledger.corrections import in_force
from reactor.ledger.cursors import read_working_state
from reactor.ledger.history import History
from reactor.ledger.reader import Reader, damaged


def restore(ledger: Reader, plan: Plan, derivations: Derivations, renamed: dict[str, str] | None = None) -> World:
    """Applies each unit's last entries, and then `plan`. A plan that is only on trial says what it has `renamed`."""
    history, was = History(ledger), {new: old for old, new in (renamed or {}).items()}
    lookback = Lookback(
        lambda node, until: history.evidence(was.get(node, node), until),
        lambda node, until: history.receipts(was.get(node, node)),
    )
    world, published = World(derivations, lookback), list[Receipt]()
    with ledger.snapshot():
        truths = ledger.truths()
        for receipt, receipt_hash in ledger.heads("truth"):
            truth = truths.pop(receipt.unit, None)
            world.apply(receipt, truth and truth.whole(), stored_as(receipt_hash))
            published.append(receipt)
        for entry, entry_hash in chain(ledger.heads("receipt"), ledger.heads("tick"), ledger.heads("kept")):
            if entry_hash != world.head(entry.unit).receipt:
                world.apply(entry, None, stored_as(entry_hash))
        for last, _ in ledger.heads("evidence"):
            for seq, entry_hash, delivery in history.deliveries(last.node, after=world.head(last.unit).cursor):
                world.apply(Evidence("", seq=seq, node=last.node), delivery, stored_as(entry_hash))
        for filed in in_force(history):
            world.apply(filed.entry, filed.case, stored_as(filed.hash))
        world.working_state.load(read_working_state(ledger))
    world.apply(Compiled(renamed=renamed or {}), plan, stored_as(""))
    # Otherwise an edited truth would flow on into newly signed receipts.
    for receipt in published:
        if world.belies(receipt.unit, receipt):
            raise damaged(ledger.state, f"the stored truth of `{receipt.unit}` does not match its receipt")
    return world
