"""A world over a ledger's tables. It reads each node's head, and the rest only as it is needed."""

from reactor.core.plan import Plan
from reactor.core.records import Compiled, Evidence
from reactor.dataflow.world import Derivations, Lookback, World, stored_as
from reactor.ledger.corrections import in_force
from reactor.ledger.cursors import read_working_state
from reactor.ledger.disk import LedgerDisk
from reactor.ledger.history import History
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer


def restore(ledger: Reader, plan: Plan, derivations: Derivations, renamed: dict[str, str] | None = None) -> World:
    """A world to try things on, for as long as one snapshot of `ledger` lasts. `plan` says what it has `renamed`."""
    return _over(LedgerDisk(ledger), ledger, plan, derivations, renamed or {})


def resume(ledger: Writer, plan: Plan, derivations: Derivations) -> World:
    """The engine's world, whose indexes are saved with each commit."""
    ledger.prepare()
    world = _over(LedgerDisk(ledger.read, ledger.prepare), ledger.read, plan, derivations, {})
    ledger.before_commit = world.cache.save
    return world


def _over(disk: LedgerDisk, ledger: Reader, plan: Plan, derivations: Derivations, renamed: dict[str, str]) -> World:
    history, was = History(ledger), {new: old for old, new in renamed.items()}
    lookback = Lookback(
        lambda node, until: history.evidence(was.get(node, node), until),
        lambda node, until: history.receipts(was.get(node, node)),
    )
    with ledger.snapshot():
        world = World(derivations, lookback, disk)
        for entry, entry_hash in ledger.heads("kept"):
            world.apply(entry, None, stored_as(entry_hash))
        for last, _ in ledger.heads("evidence"):
            for seq, entry_hash, delivery in history.deliveries(last.node, after=world.head(last.unit).cursor):
                world.apply(Evidence("", seq=seq, node=last.node), delivery, stored_as(entry_hash))
        for filed in in_force(history):
            world.apply(filed.entry, filed.case, stored_as(filed.hash))
        world.working_state.load(read_working_state(ledger))
        world.apply(Compiled(renamed=renamed), plan, stored_as(""))
    return world
