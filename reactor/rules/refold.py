"""Folding all of a gateway's evidence again, under a contract that has changed since it came."""

from collections.abc import Iterable

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, brief
from reactor.core.records import Delivery, Patch
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.rules.declared import redeclared
from reactor.rules.fold import Changes, fold, stands
from reactor.rules.gate import Gate
from reactor.rules.intake import clashes
from reactor.rules.routing import Routed, route


def refold(gate: Gate, truth: Truth, history: Iterable[Delivery]) -> Patch:
    """Raises `Rejected`, naming an item that remains and does not fit."""
    rebuilt = Rebuilt(gate, truth, history)
    if rebuilt.faults:
        raise Rejected(min(rebuilt.faults.items())[1])
    # Evidence that has since been replaced need not fit the new contract. What remains must.
    value = gate.admit(rebuilt.truth.value(), Context({}, prior=rebuilt.prior))
    patch = truth.patch_to(value, list(gate.node.collections))
    return replace(patch, deleted=truth.newly_deleted(rebuilt.truth.deleted))


def _redeclared(gate: Gate, delivery: Delivery) -> Delivery:
    both, split = redeclared(gate, [*delivery.items, *delivery.withdrawn]), len(delivery.items)
    return replace(delivery, items=both[:split], withdrawn=both[split:])


class Rebuilt:
    """A gateway's evidence, folded from its start under the contract as it is now, whether it fits or not.

    `faults` has, by facet and key, why an item that remains cannot be told from others.
    """

    def __init__(self, gate: Gate, standing: Truth, history: Iterable[Delivery]) -> None:
        self._gate, self._standing = gate, standing
        self.truth, self.faults = Truth(), dict[tuple[str, str], str]()
        self.prior: Object | None = None
        folded, refusal = False, "it has no evidence"
        for stored in history:
            delivery = _redeclared(gate, stored) if gate.node.edition >= 3 else stored
            try:
                patch = fold(gate, self.truth, delivery)
            except Rejected as error:
                refusal = str(error)
                if (unfit := self._unfit(delivery)) is None:
                    continue
                patch = unfit
            self.prior = self.truth.value() if folded and gate.reads_prior else None
            self.truth.apply(patch)
            self._check_keys(delivery)
            folded = True
        self.faults = {at: fault for at, fault in self.faults.items() if at[1] in self.truth.collections.get(at[0], ())}
        if not folded:
            self.faults["", ""] = refusal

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
