"""What passes between the reconciler and a worker."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from reactor.core.errors import ReactorError, Rejected
from reactor.core.jsonvalue import Object, fingerprint, normal
from reactor.core.plan import Node
from reactor.core.records import FREE, Cost, Verdict
from reactor.core.render import Failed, Hold, Journal, Outcome, OverBudget, Render, Rendered, Suspended
from reactor.executors.blobs import Blobs

_T = TypeVar("_T")
ACTIVITY = "reactor-render"
_FORMAT = 2
_INLINE = 1 << 20  # Temporal refuses a payload of 2 MB


@dataclass(slots=True)
class Lease:
    """The `Funds` of one order, whose calls come one at a time. The reconciler sets more aside if they are too few.

    `is_all` says that the budget has no more.
    `needs` is set to the least and the most that a call wanted, if it had to be left.
    """

    tokens: int
    is_all: bool
    needs: tuple[int, int] | None = None

    @asynccontextmanager
    async def hold(self, least: int, wanted: int) -> AsyncIterator[Hold]:
        if self.tokens < (least if self.is_all else wanted):
            self.needs = least, wanted
            raise OverBudget("it goes back for more of the budget", tomorrow=True)
        hold = Hold(min(wanted, self.tokens), least)
        try:
            yield hold
        finally:
            self.tokens -= hold.spent


class Order(Struct, frozen=True):
    """`node` is to render. It is the plan's node `owner`, whose fingerprint is `contract`, or a step of that."""

    owner: str
    contract: str
    node: Node
    render: Render
    offline: bool
    steps: dict[str, Object]
    lease: Lease | None = None


class Step(Struct, frozen=True):
    name: str
    result: Object
    cost: Cost


class Reply(Struct, frozen=True, omit_defaults=True):
    """`needs` is that of the order's lease."""

    rendered: Rendered | None = None
    failed: Failed | None = None
    suspended: Suspended | None = None
    steps: dict[str, Step] = {}
    needs: tuple[int, int] | None = None

    @classmethod
    def of(cls, outcome: Outcome) -> "Reply":
        if not isinstance(outcome, Rendered):
            outcome = replace(outcome, reason=outcome.reason.encode(errors="replace").decode())
            return cls(failed=outcome) if isinstance(outcome, Failed) else cls(suspended=outcome)
        try:
            return cls(replace(outcome, output=normal(outcome.output), stepped=False))
        except Rejected as error:
            return cls(failed=Failed(str(error), outcome.cost))

    @property
    def outcome(self) -> Outcome:
        return self.rendered or self.failed or self.suspended or Failed("a worker answered with nothing")


class Envelope(Struct, frozen=True, omit_defaults=True):
    """`store` is where the sender keeps blobs, for a worker that has no setting of its own.

    `cost` is a reply's, to be billed even if its blob cannot be read.
    """

    format: int
    store: str
    message: Raw = Raw()
    blob: str = ""
    cost: Cost = FREE


async def seal(message: Order | Reply, blobs: Blobs) -> bytes:
    data = msgspec.json.encode(message)
    if len(data) <= _INLINE:
        return msgspec.json.encode(Envelope(_FORMAT, blobs.url, Raw(data)))
    cost = message.outcome.cost if isinstance(message, Reply) else FREE
    return msgspec.json.encode(Envelope(_FORMAT, blobs.url, blob=await asyncio.to_thread(blobs.put, data), cost=cost))


def envelope_of(payload: bytes) -> Envelope:
    return _decode(payload, Envelope)


async def unseal(envelope: Envelope, kind: type[_T], blobs: Blobs) -> _T:
    if envelope.format != _FORMAT:
        raise ReactorError(f"a message has format {envelope.format}, not {_FORMAT}. Run one Reactor version throughout")
    return _decode(await asyncio.to_thread(blobs.get, envelope.blob) if envelope.blob else envelope.message, kind)


@dataclass(frozen=True, slots=True)
class WorkerJournal:
    """A worker has no ledger: the `earlier` results come with the order, and the steps `taken` go with the reply."""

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


def _decode(data: bytes | Raw, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise ReactorError(f"a message cannot be read: {error}. Run one Reactor version throughout") from None
