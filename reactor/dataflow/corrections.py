"""Corrections: which one stands for a unit, and the values that it sets.

A standing correction is part of the unit's memo key. So making one, withdrawing one, and inputs that move or return
all lead to a render by the one skip decision.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.core.records import Case, Corrected, Unit, renamed
from reactor.dataflow.answers import answered_fields, fields_of, is_computed, nested, schema_at
from reactor.dataflow.partial import MISSING
from reactor.dataflow.schema import Schema
from reactor.dataflow.skip import MemoKey

CORRECTION = "@correction"  # in a memo key, the hash of the correction that stands


@dataclass(slots=True)
class Correction:
    """`values` is None where a prune has dropped them, which it does only after a withdrawal or a replacement."""

    hash: str
    inputs: dict[str, str]
    values: Object | None
    _under: tuple[str, Object] = ("", {})

    def values_under(self, node: Node) -> Object:
        if self._under[0] != node.fingerprint:
            self._under = node.fingerprint, applicable(node, self.values or {})
        return self._under[1]


class Corrections:
    """Each unit's, oldest first: one for each set of inputs on which it was corrected."""

    def __init__(self) -> None:
        self.by_unit: dict[Unit, list[Correction]] = {}

    def __iter__(self) -> Iterator[Correction]:
        return chain.from_iterable(self.by_unit.values())

    def follow(self, entry: Corrected, case: Case | None, entry_hash: str) -> None:
        kept = [earlier for earlier in self.by_unit.pop(entry.unit, ()) if earlier.hash != entry.replaces]
        if not entry.withdrawn:
            kept.append(Correction(entry_hash, entry.inputs, case.values if case else None))
        if kept:
            self.by_unit[entry.unit] = kept

    def rename(self, names: dict[str, str]) -> None:
        self.by_unit = renamed(self.by_unit, names)

    def made_on(self, unit: Unit, inputs: dict[str, str]) -> Correction | None:
        """The last one that was made on these inputs, whether or not the contract still has room for it."""
        return next((c for c in reversed(self.by_unit.get(unit, ())) if still_stand(c.inputs, inputs)), None)

    def standing(self, node: Node, unit: Unit, inputs: dict[str, str]) -> Correction | None:
        found = self.made_on(unit, inputs) if unit in self.by_unit and is_correctable(node) else None
        return found if found and found.values_under(node) else None

    def marked(self, node: Node, unit: Unit, inputs: dict[str, str]) -> dict[str, str]:
        """The inputs of a memo key, with the correction that stands on them."""
        found = self.standing(node, unit, inputs)
        return inputs | {CORRECTION: found.hash} if found else inputs

    def values(self, node: Node, unit: Unit, memo: MemoKey) -> Object:
        found = self.standing(node, unit, memo.inputs)
        return found.values_under(node) if found else {}


def is_correctable(node: Node) -> bool:
    return not (node.derived or node.gateway)


def read_inputs(inputs: dict[str, str]) -> dict[str, str]:
    """Those of a memo key that are the fingerprints of needs."""
    return {name: found for name, found in inputs.items() if name not in (CORRECTION, MISSING)}


def still_stand(then: dict[str, str], now: dict[str, str]) -> bool:
    """An edit may add a need, drop one, or give one another name. It may not put another in its place."""
    now = read_inputs(now)
    kept = then.keys() & now.keys()
    gone, new = (Counter(found for name, found in side.items() if name not in kept) for side in (then, now))
    return all(then[name] == now[name] for name in kept) and (gone <= new or (bool(kept or new) and new <= gone))


def applicable(node: Node, values: Object) -> Object:
    """The values for the fields that the body still gives, or none at all if one no longer fits its field."""
    declares, shared = bool(answered_fields(node)), {"$defs": node.schema["$defs"]} if "$defs" in node.schema else {}
    kept = []
    for path, value in fields_of(values, node.schema):
        schema = schema_at(node.schema, path)
        if is_computed(node, path) or (schema is None and declares and node.spends):
            continue
        try:
            if schema and value is not None:
                Schema(schema | shared, node.edition).require(value)
        except Rejected:
            return {}
        kept.append((path, value))
    return nested(kept)


def leaves_nothing(node: Node, values: Object) -> bool:
    """Whether the values are all that a model would be asked for."""
    if not (values and node.spends):
        return False
    given = [path for path, _ in fields_of(values, node.schema)]
    asked = answered_fields(node) or [("text",)]
    return all(any(path[: len(g)] == g for g in given) for path in asked)


def but_for_correction(before: MemoKey, now: MemoKey) -> bool:
    """Whether nothing else has moved. An input that has fallen behind is no reason to ask a model again."""
    ignored = (CORRECTION,) if MISSING in before.inputs else (CORRECTION, MISSING)
    was, is_now = (m._replace(inputs={n: f for n, f in m.inputs.items() if n not in ignored}) for m in (before, now))
    return was == is_now
