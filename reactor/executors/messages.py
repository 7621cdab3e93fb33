"""What passes between the reconciler and a worker."""

import asyncio
from dataclasses import replace
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from reactor.core.errors import ReactorError, Rejected
from reactor.core.jsonvalue import Object, normal
from reactor.core.plan import Node
from reactor.core.records import FREE, Cost
from reactor.core.render import Failed, Outcome, Render, Rendered, Suspended
from reactor.executors.blobs import Blobs
from reactor.executors.journal import Step
from reactor.executors.lease import Lease

_T = TypeVar("_T")

ACTIVITY = "reactor-render"
_FORMAT = 2
_INLINE = 1 << 20  # Temporal refuses a payload of 2 MB


class Order(Struct, frozen=True):
    """`node` is to render. It is the plan's node `owner`, whose fingerprint is `contract`, or a step of that."""

    owner: str
    contract: str
    node: Node
    render: Render
    offline: bool
    steps: dict[str, Object]
    lease: Lease | None = None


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


def _decode(data: bytes | Raw, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise ReactorError(f"a message cannot be read: {error}. Run one Reactor version throughout") from None
