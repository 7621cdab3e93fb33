"""What today's reflexes would have fired, had they been there from the start. It writes and sends nothing."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from reactor.core.clock import read_instant, stamp
from reactor.core.jsonvalue import Object
from reactor.core.plan import Plan
from reactor.core.records import Base, Pruned, Receipt, Tick
from reactor.dataflow.freshness import next_by_cadence
from reactor.dataflow.world import Lookback, World, stored_as
from reactor.ledger.format import decode_patch
from reactor.ledger.history import History
from reactor.ledger.reader import Reader
from reactor.reflex.body import Reflexes
from reactor.reflex.recording import Decisions, with_decisions


class DryRun:
    """After a prune it starts from the base state, as of entry `start`."""

    def __init__(self, ledger: Reader, plan: Plan, decisions: Decisions) -> None:
        self._ledger, self._decisions, history = ledger, decisions, History(ledger)
        self._name_now = history.name_now
        self._reflexes = {node.name: node for node in plan.nodes if node.body.kind == "reflex"}
        lookback = Lookback(history.evidence, lambda n, until: (r for r in history.receipts(n) if r[0].seq <= until))
        self._world, pruned = World({"reflex": Reflexes}, lookback), ledger.pruned()
        self.start, self.commits = pruned.entry.until if pruned else 0, 0
        self.firings: list[Object] = []
        self.failures: dict[str, str] = {}
        units = pruned.base().units if pruned else []
        units = [replace(unit, node=self._name_now(unit.node, self.start)) for unit in units]
        self._world.apply(Pruned(self.start), Base(plan, units, [], {}), stored_as(""))
        self._ticks: dict[str, datetime | None] = {}

    def run(self, now: datetime) -> None:
        world = self._world
        for first, *_ in self._ledger.entries(after=self.start - 1, limit=1):
            self._ticks = dict.fromkeys(self._reflexes, read_instant(first.as_of))
        seq = self.start
        for receipt, receipt_hash, data in self._commits():
            self._tick_until(read_instant(receipt.as_of) or now, seq)
            world.apply(receipt, None if receipt.retired else decode_patch(data), stored_as(receipt_hash))
            self._settle()
            seq, self.commits = receipt.seq, self.commits + 1
        self._tick_until(now, seq)

    def _commits(self) -> Iterator[tuple[Receipt, str, bytes]]:
        read = {need.node for node in self._reflexes.values() for need in node.needs}
        for receipt, receipt_hash, data in self._ledger.entries("receipt", after=self.start, data=True):
            receipt.node = self._name_now(receipt.node, receipt.seq)
            changes = receipt.node in read and (receipt.retired or receipt.status == "rendered")
            if changes and bool(receipt.key) == self._world.nodes[receipt.node].keyed:
                yield receipt, receipt_hash, data or b""

    def _tick_until(self, until: datetime, seq: int) -> None:
        while due := min(((at, name) for name, at in self._ticks.items() if at and at <= until), default=None):
            at, name = due
            self._world.apply(Tick("dry-run", seq=seq, as_of=stamp(at), node=name), None, stored_as(""))
            self._settle()
            self._ticks[name] = next_by_cadence(self._reflexes[name].cadences, at)

    def _settle(self) -> None:
        reflexes = Reflexes.of(self._world)
        for unit in self._world.owed():
            evaluation = reflexes.settle(unit.node)
            self.failures |= {unit.node: evaluation.fault} if evaluation.fault else {}
            for body, suppressed in evaluation.firings:
                self.firings.append(with_decisions(body, self._world, self._decisions) | {"suppressed": suppressed})
