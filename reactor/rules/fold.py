"""How a gateway takes evidence without a model."""

from collections.abc import Iterable, Iterator, Sequence

from reactor.core.errors import EvidenceError, Rejected
from reactor.core.jsonvalue import Json, Object, brief, normal, same
from reactor.core.records import Delivery, Patch
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.rules.gate import Gate

DELETED = "_deleted"
_SHOWN_FAULTS = 10


def accept(gate: Gate, evidence: object, snapshot: bool, places: Sequence[str] | None = None) -> Delivery:
    """One item or a list of them as a delivery. Raises `EvidenceError`, naming each bad item by its place."""
    items, faults = [], []
    for number, raw in enumerate(evidence if isinstance(evidence, list | tuple) else [evidence], 1):
        try:
            items.append(normal(raw))
            _validate(gate, items[-1])
        except Rejected as error:
            faults.append(f"{places[number - 1] if places else f'item {number}'}: {error}")
            if len(faults) == _SHOWN_FAULTS:
                break
    if gate.node.body.kind == "latest" and not items and not faults:
        faults.append("it is empty, and `fold: latest` needs an item")
    if faults:
        listed = "".join(f"\n  {fault}" for fault in faults)
        raise EvidenceError(
            f"The evidence does not fit `{gate.node.name}`:{listed}\n"
            "Nothing was stored. Correct the evidence or the contract, and send it again."
        )
    return Delivery(items, snapshot)


def fold(gate: Gate, truth: Truth, delivery: Delivery) -> Patch:
    """What one accepted delivery does to `truth`. Raises `Rejected` if a rule refuses the result."""
    node = gate.node
    if node.body.kind == "latest":
        value = _as_truth(gate, delivery.items[-1]) if delivery.items else truth.value()
    else:
        changes = _changes(gate, truth, delivery)
        if gate.item_by_item:
            return _item_patch(gate, truth, changes)
        value = {}
        for facet, changed in changes.items():
            merged = truth.collections.get(facet, {}) | changed
            value[facet] = {key: item for key, item in merged.items() if item is not None}
    prior = truth.value() if truth.fields or truth.collections else None
    return truth.patch_to(gate.admit(value, Context({}, prior=prior), validate=False), list(node.collections))


def refold(gate: Gate, truth: Truth, history: Iterable[Delivery]) -> Patch:
    """Folds all of a gateway's evidence again, as a changed contract requires."""
    rebuilt, prior, refusal, folded = Truth(), None, Rejected("it has no evidence"), False
    for delivery in history:
        try:
            patch = fold(gate, rebuilt, delivery)
        except Rejected as error:
            refusal = error
        else:
            prior = rebuilt.value() if folded and gate.reads_prior else None
            rebuilt.apply(patch)
            folded = True
    if not folded:
        raise refusal
    # Evidence that has since been replaced need not fit the new contract. What remains must.
    return truth.patch_to(gate.admit(rebuilt.value(), Context({}, prior=prior)), list(gate.node.collections))


def _validate(gate: Gate, item: Json) -> None:
    if not isinstance(item, dict):
        raise Rejected(f"it must be an object, not {brief(item)}")
    if gate.node.body.kind == "latest":
        gate.validate(_as_truth(gate, item))
    elif gate.node.body.kind == "upsert":
        for facet, member in _route(gate, item):
            if not isinstance(member, dict):
                raise Rejected(f"`{facet}` must hold objects, not {brief(member)}")
            if gate.key_of(facet, member) is None or member.get(DELETED) is not True:
                if member.keys() == {DELETED}:
                    raise Rejected(f"a deletion needs the key `{'.'.join(gate.node.collections[facet])}`")
                gate.validate_item(facet, _without_mark(member))


def _as_truth(gate: Gate, item: Object) -> Object:
    """The latest item is the truth, or the content of the one facet that is declared."""
    declared = gate.node.schema.get("properties", {})
    if len(declared) == 1 and not declared.keys() & item.keys():
        ((facet, schema),) = declared.items()
        if schema.get("type", "object") == "object" and facet not in gate.node.collections:
            return {facet: item}
    return item


def _is_envelope(gate: Gate, item: Object) -> bool:
    """Whether `item` names its facets, as in `{"tickets": [...], "users": [...]}`."""
    return bool(item) and all(name in gate.node.collections and isinstance(item[name], list) for name in item)


def _route(gate: Gate, item: Object) -> Iterator[tuple[str, Json]]:
    facets = sorted(gate.node.collections)
    if _is_envelope(gate, item):
        yield from ((facet, member) for facet in sorted(item) for member in item[facet])
    elif len(facets) == 1:
        yield facets[0], item
    else:
        keyed = [facet for facet in facets if gate.key_of(facet, item) is not None] or facets
        fitting = [facet for facet in keyed if item.get(DELETED) is True or _fits(gate, facet, item)]
        yield from ((facet, item) for facet in fitting or keyed)


def _fits(gate: Gate, facet: str, item: Object) -> bool:
    try:
        gate.validate_item(facet, item)
    except Rejected:
        return False
    return True


def _without_mark(item: Object) -> Object:
    return {name: value for name, value in item.items() if name != DELETED} if DELETED in item else item


def _changes(gate: Gate, truth: Truth, delivery: Delivery) -> dict[str, Object]:
    """Facet → key → the item, or None where it goes."""
    changes: dict[str, Object] = {facet: {} for facet in gate.node.collections}
    if delivery.snapshot:
        named = delivery.items and all(_is_envelope(gate, item) for item in delivery.items)
        for facet in {facet for item in delivery.items for facet in item} if named else changes:
            changes[facet] = dict.fromkeys(truth.collections.get(facet, ()))
    for item in delivery.items:
        for facet, member in _route(gate, item):
            if not isinstance(member, dict):
                raise Rejected(f"`{facet}` must hold objects, not {brief(member)}")
            content = _without_mark(member)
            changes[facet][gate.key_for(facet, content)] = None if member.get(DELETED) is True else content
    return changes


def _item_patch(gate: Gate, truth: Truth, changes: dict[str, Object]) -> Patch:
    put, drop = {}, {}
    for facet, changed in changes.items():
        held = truth.collections.get(facet, {})
        items = gate.admit_items(facet, {key: item for key, item in changed.items() if item is not None})
        put[facet] = {key: item for key, item in items.items() if not same(held.get(key), item)}
        if gone := sorted(key for key, item in changed.items() if item is None and key in held):
            drop[facet] = gone
    return Patch({}, put, drop)
