"""A session's steps on a worker, which has no ledger. They come with the order, and go back with the reply."""

import asyncio
from dataclasses import dataclass, field

from msgspec import Struct

from reactor.core.jsonvalue import Object, fingerprint
from reactor.core.records import FREE, Cost, Verdict
from reactor.core.render import Journal


class Step(Struct, frozen=True):
    name: str
    result: Object
    cost: Cost


@dataclass(frozen=True, slots=True)
class WorkerJournal:
    """`earlier` has the results that the ledger holds, and `taken` the steps that it does not yet."""

    earlier: dict[str, Object]
    taken: dict[str, Step] = field(default_factory=dict)

    async def recall(self, address: str) -> Object | None:
        return self.taken[address].result if address in self.taken else self.earlier.get(address)

    async def record(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.note(address, name, result, cost)

    def note(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.taken[address] = Step(name, result, cost)

    async def verdict(self, approval: str) -> Verdict | None:
        """Only the reconciler asks people."""
        return None


class CarriedSteps:
    """What workers have done for one render. Only a session knows its addresses, so one more step lists them."""

    def __init__(self, journal: Journal, scope: str, contract: str) -> None:
        self._journal, self._list = journal, fingerprint(["carried", scope, contract])

    async def recall(self) -> dict[str, Object]:
        found = {address: await self._journal.recall(address) for address in await self._addresses()}
        return {address: result for address, result in found.items() if result}

    async def record(self, steps: dict[str, Step]) -> None:
        """They cost nothing here: a restart finds the reply again, and that has the whole cost."""
        known = await self._addresses()
        if new := {address: step for address, step in steps.items() if address not in known}:
            new[self._list] = Step("from a worker", {"steps": [*known, *new]}, FREE)
            await asyncio.gather(*(self._journal.record(at, step.name, step.result, FREE) for at, step in new.items()))

    async def _addresses(self) -> list[str]:
        listed = await self._journal.recall(self._list)
        return listed["steps"] if listed else []
