"""The gateways that code folds: one delivery at a time, or all of them again after the contract has changed."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, brief, encode, same
from reactor.core.maps import Cache, Disk
from reactor.core.records import Delivery, Patch, Unit
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.dataflow.declared import redeclared
from reactor.dataflow.fold import Changes, Routed, fold, route, stands
from reactor.dataflow.gate import Gate
from reactor.dataflow.heads import Heads
from reactor.dataflow.inbox import Arrival
from reactor.dataflow.intake import clashes, fault_in_whole, refusal
from reactor.dataflow.world import Derivation, Work


class Gateways(Derivation):
    def adopt(self) -> None:
        self._ahead: dict[str, tuple[int, Truth]] = {}

    def derive(self, work: Work) -> Patch | None:
        gate, head = self.world.gates[work.unit.node], self.world.head(work.unit)
        truth = head.truth or Truth()
        if not self.refolds(work):
            patch = fold(gate, truth, work.arrivals[0].delivery)
            return patch if head.truth is None or truth.changed_by(patch) else None
        rebuilt = self._rebuilt(work.unit, work.arrivals)
        if rebuilt.faults:
            raise Rejected(min(rebuilt.faults.items())[1])
        # Evidence that has since been replaced need not fit the new contract. What remains must.
        if _is_by_item(gate):
            patch = self._patch_by_item(gate, truth, rebuilt.truth)
        else:
            patch = self.world.patch(work, gate.admit(rebuilt.truth.value(), Context({}, prior=rebuilt.prior)))
        return replace(patch, deleted=truth.newly_deleted(rebuilt.truth.deleted))

    def _patch_by_item(self, gate: Gate, truth: Truth, rebuilt: Truth) -> Patch:
        """As `Truth.patch_to`, with only what differs in memory."""
        put: dict[str, Object] = {facet: {} for facet in rebuilt.collections}
        for piece in self.world.cache.in_turn(rebuilt.in_pieces()):
            for facet, items in gate.admit(piece.put, Context({})).items():
                held = truth.collections.get(facet, {})
                put[facet] |= {key: item for key, item in items.items() if not same(held.get(key), item)}
        drop = {
            f: sorted(set(held).difference(rebuilt.collections.get(f, ()))) for f, held in truth.collections.items()
        }
        return Patch({}, put, {facet: keys for facet, keys in drop.items() if keys})

    def account(self, work: Work, patch: Patch | None) -> str:
        gate, said = self.world.gates[work.unit.node], []
        if gone := sum(map(len, patch.drop.values())) if patch else 0:
            said.append(f"removed {gone:,} item{'s' * (gone > 1)}")
        if work.arrivals and (gate.node.latest_by or work.arrivals[0].delivery.order):
            older = Changes(gate, self.world.head(work.unit).truth or Truth(), work.arrivals[0].delivery).older
            keys = ", ".join(f"`{key}`" for key in older[:5] if key) + ", …" * bool(older[5:])
            said += [f"passed over an older version{f' of {keys}' if keys else ''}"] * bool(older)
        return "; ".join(said) or super().account(work, patch)

    def refolds(self, work: Work) -> bool:
        """Whether a gateway must start again from its first evidence, since its contract or epoch moved."""
        head = self.world.head(work.unit)
        return head.memo != work.memo and bool(head.receipt or not work.arrivals)

    def ahead(self, gateway: str) -> Truth:
        """The truth that new evidence will meet, once the gateway has folded all that is stored. Don't change it."""
        unit, gate = Unit(gateway), self.world.gates[gateway]
        head, inbox = self.world.head(unit), self.world.inbox
        truth = head.truth or Truth()
        if head.receipt and head.memo != self.world.work(unit).memo:
            return self._rebuilt(unit, inbox.of(gateway)).truth
        if not inbox.has(gateway):
            return truth
        # A burst of deliveries is folded ahead once, and not once for each that follows.
        folded, earlier = self._ahead.get(gateway, (0, truth))
        truth = earlier if folded > head.cursor else truth.draft()
        for arrival in inbox.of(gateway, after=folded):
            with suppress(Rejected):
                truth.apply(fold(gate, truth, arrival.delivery))
            self._ahead[gateway] = arrival.seq, truth
        return truth

    def require_fit(self, gateway: str, delivery: Delivery) -> None:
        """Raises `EvidenceError` if the gateway would refuse to fold a delivery whose items it has accepted."""
        if fault := fault_in_whole(self.world.gates[gateway], lambda: self.ahead(gateway), delivery):
            raise refusal(self.world.gates[gateway], [fault])

    def _rebuilt(self, unit: Unit, arrivals: Iterable[Arrival]) -> "Rebuilt":
        head = self.world.head(unit)
        history = chain(self.world.lookback.evidence(unit.node, head.cursor), (new.delivery for new in arrivals))
        return Rebuilt(self.world.gates[unit.node], head.truth or Truth(), history, self.world.cache.disk)


def _is_by_item(gate: Gate) -> bool:
    return gate.node.body.kind == "upsert" and gate.item_by_item


def _redeclared(gate: Gate, delivery: Delivery) -> Delivery:
    both, split = redeclared(gate, [*delivery.items, *delivery.withdrawn]), len(delivery.items)
    return replace(delivery, items=both[:split], withdrawn=both[split:])


class Rebuilt:
    """A gateway's evidence, folded from its start under the contract as it is now, whether it fits or not.

    `faults` has, by facet and key, why an item that remains cannot be told from others.
    """

    def __init__(self, gate: Gate, standing: Truth, history: Iterable[Delivery], disk: Disk | None) -> None:
        self._gate, self._standing = gate, standing
        self.truth, self.faults = Truth(), dict[tuple[str, str], str]()
        self.prior: Object | None = None
        folded, cause = False, "it has no evidence"
        cache = Cache(disk and disk.scratch(), share=0.5)
        if _is_by_item(gate):
            Heads(cache).make_room(Unit(gate.node.name), self.truth, list(gate.node.collections))
        for stored in cache.in_turn(history):
            cache.size += 3 * len(encode(stored))
            delivery = _redeclared(gate, stored) if gate.node.edition >= 3 else stored
            try:
                patch = fold(gate, self.truth, delivery)
            except Rejected as error:
                cause = str(error)
                if (unfit := self._unfit(delivery)) is None:
                    continue
                patch = unfit
            self.prior = self.truth.value() if folded and gate.reads_prior else None
            self.truth.apply(patch)
            self._check_keys(delivery)
            folded = True
        self.faults = {at: fault for at, fault in self.faults.items() if at[1] in self.truth.collections.get(at[0], ())}
        if not folded:
            self.faults["", ""] = cause

    def _unfit(self, delivery: Delivery) -> Patch | None:
        """What to keep of a delivery that the contract refuses. All that was acknowledged as stored must stay."""
        gate = self._gate
        if gate.node.edition < 3 or not (delivery.checked or gate.node.body.kind == "upsert"):
            return None
        changes = Changes(gate, self.truth, delivery)
        if not delivery.checked:  # it may have been refused at the time, for the sake of one item
            for facet, changed in changes.items.items():
                changes.items[facet] = {k: item for k, item in changed.items() if self._was_good(facet, k, item)}
        value = changes.value()
        # Under `fold: latest` a collection may have been sent as a list.
        patch = self.truth.patch_to(value, [f for f in gate.node.collections if isinstance(value.get(f), dict)])
        return replace(patch, deleted=changes.deleted)

    def _was_good(self, facet: str, key: str, item: Object | None) -> bool:
        if item is None:
            return key not in self._standing.collections.get(facet, ())
        if stands(self._gate, self._standing, Routed(facet, key, item, True, False)):
            return True
        try:
            return self._gate.item_by_item and bool(self._gate.admit_items(facet, {key: item}))
        except Rejected:
            return False

    def _check_keys(self, delivery: Delivery) -> None:
        """Its keys were checked when it came, but those of an edited contract may be missing, or shared."""
        gate = self._gate
        if delivery.checked and gate.node.body.kind == "upsert":
            routed = [found for item in delivery.items for found in route(gate, item)]
            shared = {routed[number][:2] for numbers in clashes(gate, routed, delivery) for number in numbers}
            for facet, key, item, keyed, _ in routed:
                self.faults.pop((facet, key), None)
                name = ".".join(gate.node.collections[facet])
                if not keyed and facet in gate.node.declared_keys:
                    self.faults[facet, key] = f"the stored item {brief(item)} lacks the key `{name}`"
                elif (facet, key) in shared:
                    self.faults[facet, key] = f"different stored items have {brief(key)} as their key `{name}`"
