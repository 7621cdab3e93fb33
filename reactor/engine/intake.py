"""Storing a caller's evidence: all of it or none, and once."""

from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.errors import ConflictError, EvidenceError
from reactor.core.jsonvalue import fingerprint
from reactor.core.plan import Node
from reactor.core.records import Delivery, Unit
from reactor.engine.calls import Call
from reactor.engine.reconciler import Reconciler
from reactor.rules.intake import Offered, accept
from reactor.rules.refold import Gateways
from reactor.rules.world import World


class Sent(NamedTuple):
    """A delivery whose items `gateway` has accepted. Under one `once` key it is stored only once."""

    gateway: Node
    delivery: Delivery
    once: str = ""


def take(reconciler: Reconciler, call: Call, sent: list[Sent], source: str) -> None:
    """Raises `ReactorError` before anything is written."""
    world, ledger, passed = reconciler.world, reconciler.ledger, []
    for gateway, delivery, once in sent:
        name = _name_now(world, gateway)
        call.gateways.add(name)
        keys, mark = (
            f"@once/{gateway.identity}",
            fingerprint(Delivery(delivery.items, delivery.snapshot)) if once else "",
        )
        if earlier := once and ledger.read.seen(keys, once):
            if not earlier.endswith(mark):
                raise ConflictError(f"The key `{once}` was already used for other evidence. Use a new one.")
            call.repeats = True
            call.note_idle(Unit(name), "already received")
            continue
        gate = world.gates[name]
        if gate.node is not gateway:  # the plan has changed while the evidence was being read
            offered = [Offered(f"item {number}", item) for number, item in enumerate(delivery.items, 1)]
            delivery = accept(gate, offered, replace(delivery, items=[]))
        Gateways.of(world).require_fit(name, delivery)
        passed.append((name, delivery, keys, {once: f"{ledger.seq:016} {mark}"} if once else {}))
    for name, delivery, keys, receipt in passed:
        ledger.move_cursor(keys, receipt)
        reconciler.store(call, name, delivery, source)


def _name_now(world: World, gateway: Node) -> str:
    if world.nodes.get(gateway.name) is gateway:
        return gateway.name
    for node in world.nodes.values():
        if node.identity == gateway.identity and node.gateway:
            return node.name
    raise EvidenceError(f"`{gateway.name}` is no longer a gateway. Nothing was stored.")
