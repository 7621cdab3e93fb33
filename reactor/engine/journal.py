"""The steps of a render, kept as entries of the ledger."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from reactor.core.clock import Clock
from reactor.core.jsonvalue import Object, decode
from reactor.core.records import FREE, Cost, Stepped, Unit, Verdict
from reactor.dataflow.freshness import expiries
from reactor.engine.calls import Call, Post
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer


@dataclass(frozen=True, slots=True)
class LedgerJournal:
    """No step from before the unit's freshness `epoch` is recalled, nor one whose `valid_until` has since passed.

    `noted` has the steps, of any render, that are on their way to the ledger.
    """

    ledger: Writer
    post: Post
    unit: Unit
    epoch: int
    clock: Clock
    noted: dict[str, Object]

    async def recall(self, address: str) -> Object | None:
        if address in self.noted:
            return self.noted[address]
        found = self.ledger.read.filed("step", address)
        if not (found and found.data and found.entry.seq > self.epoch):
            return None
        result: Object = decode(found.data)
        taken, now = datetime.fromisoformat(found.entry.as_of), self.clock.now()
        return None if any(taken < end <= now for end in expiries(result)) else result

    async def record(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.post(partial(self._append, address, name, result, cost), call := Call())
        await call.stored()

    def note(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.noted[address] = result
        self.post(partial(self._append, address, name, result, cost))

    async def verdict(self, approval: str) -> Verdict | None:
        found = self.ledger.read.filed("verdict", approval)
        return found.entry if found else None

    def _append(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.ledger.append(Stepped(name, address, cost, node=self.unit.node, key=self.unit.key), result)
        self.noted.pop(address, None)


def unbilled(ledger: Reader, unit: Unit) -> Cost:
    """What the steps since the unit's last receipt cost. A crash or an edit kept their render from saying so."""
    cost = FREE
    for entry, *_ in ledger.entries("receipt", "step", node=unit.node, key=unit.key, newest_first=True):
        if entry.kind == "receipt":
            break
        cost += entry.cost
    return cost
