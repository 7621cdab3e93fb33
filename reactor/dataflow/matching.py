"""The matches of a lookup or a join, found by an index on each side.

A **probe** is what a `where` reads of `this`. The instances that have the same probe share its matches, as one scope of
a selection. An index only says which items to try on which probes: the `where` itself decides, so the result is that of
trying every pair.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief, fingerprint, text
from reactor.core.maps import Cache
from reactor.dataflow.cel import Expression
from reactor.dataflow.operators import Evaluating, Operator, Row, as_number, run
from reactor.dataflow.selection import StoredSelection

MOST_TRIES = 2_000_000  # pairs of a probe and an item, or ten for each of those if that is more
_ANY = "any"  # the bucket of an item that cannot be indexed, which is tried on every probe
_PROBES, _ITEMS = 0, 1


@dataclass
class _Side:
    """What a condition asks of `this`, or of the item. One side may have `many` values, of which one must be equal."""

    guards: list[Expression] = field(default_factory=list)
    equal: list[Expression] = field(default_factory=list)
    many: Expression | None = None

    def buckets(self, variables: Object) -> list[str]:
        """It can match only what shares one of these. Raises `Rejected`."""
        for guard in self.guards:
            with suppress(Rejected):
                if guard(variables) is False:
                    return []
        values = [expression(variables) for expression in self.equal]
        if self.many is None:
            return [_bucket(values)]
        if not isinstance(many := self.many(variables), list | dict):
            raise Rejected(f"`{self.many.source}` failed: `in` looks in a list or a map, not in {brief(many)}")
        return [_bucket([*values, one]) for one in many]


class Condition:
    """The first `where` of a chain that reads `this`, taken apart. `before` has the operators that precede it."""

    def __init__(self, chain: list[Operator], edition: int) -> None:
        reading = [each for each in chain if isinstance(each, Evaluating) and "this" in each.expression.variables]
        members = [each.expression.members_of("this") for each in reading]
        self.members = None if None in members else sorted({name for some in members for name in some or ()})
        self.before, whole = chain[: chain.index(reading[0])], reading[0].expression
        self.this, self.item = _Side(), _Side()
        among: list[list[Expression]] = []
        for test in whole.tests:
            if side := self._side_of(alone := Expression(whole.source, edition, test)):
                side.guards.append(alone)
            elif test.function in ("_==_", "@in"):
                pair = [Expression(whole.source, edition, operand) for operand in test.parts[0].parts]
                left, right = map(self._side_of, pair)
                if left and right and left is not right and test.function == "@in":
                    among.append(pair)
                elif left and right and left is not right:
                    left.equal.append(pair[0])
                    right.equal.append(pair[1])
        for one, many in among[:1]:
            left, right = (self.this, self.item) if self._side_of(one) is self.this else (self.item, self.this)
            left.equal.append(one)
            right.many = many

    @property
    def scans(self) -> bool:
        return not (self.this.equal or self.item.equal)

    def probe(self, this: Json) -> Json:
        if self.members is None or not isinstance(this, dict):
            return this
        return {name: this[name] for name in self.members if name in this}

    def _side_of(self, expression: Expression) -> _Side | None:
        if not expression.variables or ("this" in expression.variables and len(expression.variables) > 1):
            return None
        return self.this if "this" in expression.variables else self.item


class _Probe(Struct, array_like=True):
    """`askers` is how many have it. One with a `fault` cannot be looked for."""

    this: Any
    buckets: list[str]
    fault: str = ""
    askers: int = 0


class Matches:
    """For one need of one node. An **asker** is a pick of the node's first `each`.

    Changes are noted in the indexes first, and tried in `catch_up`, so that too many are refused before any is tried.
    """

    def __init__(self, selection: StoredSelection, edition: int, cache: Cache) -> None:
        self.selection, self.condition, name = selection, Condition(selection.chain, edition), selection.name
        self._cache, self.is_held = cache, False
        self._scopes = cache.index(f"scope of asker {name}", str)
        self._askers = cache.index(f"askers of scope {name}", bool)
        self._probes = cache.index(f"probes {name}", _Probe)
        self._buckets_of = cache.index(f"buckets of item {name}", list[str])
        self._in_bucket = [cache.index(f"{side} in bucket {name}", bool) for side in ("probes", "items")]
        self._sizes = cache.index(f"sizes {name}", list[int])
        self._counts = cache.index(f"counts {name}", int)
        self._new_scopes: dict[str, None] = {}
        self._moved_items: dict[str, set[str]] = {}  # with the buckets that each was or is in

    def count(self, what: str) -> int:
        """Of its `askers`, `probes`, `items` or `tries`."""
        return self._counts.get("", what) or 0

    @property
    def is_refused(self) -> bool:
        """Whether its matches are not kept up, since there are too many tries."""
        return bool(self.count("refused"))

    def scope_of(self, asker: str) -> str:
        return self._scopes.get("", asker) or "none"

    def askers(self, scope: str) -> Iterator[str]:
        return self._askers.keys(scope)

    def scope_for(self, this: Json) -> str:
        return fingerprint(self.condition.probe(this))[:32]

    def ask(self, asker: str, scope: str | None, this: Json) -> None:
        """With no `scope`, the asker is gone."""
        if (old := self._scopes.get("", asker)) == scope:
            return
        self._scopes.put("", asker, scope)
        self._add("askers", bool(scope) - bool(old))
        if scope:
            probe = self._probes.get("", scope) or self._open(scope, self.condition.probe(this))
            probe.askers += 1
            self._probes.put("", scope, probe)
            self._askers.put(scope, asker, True)
        if old and (left := self._probes.get("", old)):
            left.askers -= 1
            self._probes.put("", old, left if left.askers else None)
            self._askers.put(old, asker, None)
            if not left.askers:
                self._file(_PROBES, old, left.buckets, [])
                self.selection.clear(old)

    def note(self, keys: Iterable[str]) -> None:
        """Takes the producer's items that moved or went."""
        for key in keys:
            old, new = self._buckets_of.get("", key) or [], self._buckets(self.selection.source.row(key))
            if old != new:
                self._buckets_of.put("", key, new or None)
                self._file(_ITEMS, key, old, new)
            self._moved_items.setdefault(key, set()).update(old, new)

    def catch_up(self) -> dict[str, list[str]]:
        """Tries what was noted. Returns the picks that moved, by scope, apart from those of new scopes."""
        scopes, items, self._new_scopes, self._moved_items = self._new_scopes, self._moved_items, {}, {}
        was_refused = self.is_refused
        is_refused = self.is_held or self._has_too_many()
        self._add("refused", is_refused - was_refused)
        if is_refused:
            return {}
        for scope in self._probes.keys("") if was_refused else scopes:
            self._fill(scope)
        touched: dict[str, dict[str, bool]] = {}
        for key, buckets in () if was_refused else items.items():
            row = self.selection.source.row(key)
            for scope in self._sharing(_PROBES, buckets):
                if scope not in scopes and (probe := self._probes.get("", scope)):
                    self.selection.place(key, row, touched.setdefault(scope, {}), scope, probe.this)
        return {scope: moved for scope, picks in touched.items() if (moved := [p for p in picks if picks[p]])}

    def release(self) -> None:
        """Tries all that was noted while it was held, in bounded memory."""
        self.is_held = False
        if self.is_refused and not self._has_too_many():
            self._add("refused", -1)
            for scope in self._cache.in_turn(self._probes.keys("")):
                self._fill(scope)

    def _has_too_many(self) -> bool:
        return self.count("tries") > max(MOST_TRIES, 10 * (self.count("probes") + self.count("items")))

    def _open(self, scope: str, this: Json) -> _Probe:
        try:
            buckets = list(dict.fromkeys(self.condition.this.buckets({"this": this})))
            probe = _Probe(this, buckets and [*buckets, _ANY])
        except Rejected as error:
            probe = _Probe(this, [], f"for this instance's item, {error}")
        self._file(_PROBES, scope, [], probe.buckets)
        self._new_scopes[scope] = None
        return probe

    def _fill(self, scope: str) -> None:
        self.selection.clear(scope)
        if not (probe := self._probes.get("", scope)):
            return
        if probe.fault:
            self.selection.place("?", Row("?", None, scope, "?", probe.fault), {}, scope)
        for key in self._sharing(_ITEMS, probe.buckets):
            self.selection.place(key, self.selection.source.row(key), {}, scope, probe.this)

    def _buckets(self, given: Row | None) -> list[str]:
        rows, side = run(self.condition.before, [given]) if given else [], self.condition.item
        with suppress(Rejected):
            if not any(row.fault for row in rows):
                return sorted({found for row in rows for found in side.buckets({"item": row.value, "key": row.key})})
        return [_ANY]

    def _sharing(self, side: int, buckets: Iterable[str]) -> list[str]:
        return sorted({key for bucket in buckets for key in self._in_bucket[side].keys(bucket)})

    def _file(self, side: int, key: str, old: list[str], new: list[str]) -> None:
        tries, leaves = 0, set(old)
        for bucket in leaves.symmetric_difference(new):
            change, sizes = -1 if bucket in leaves else 1, self._sizes.get("", bucket) or [0, 0]
            sizes[side] += change
            tries += change * sizes[1 - side]
            self._sizes.put("", bucket, sizes if any(sizes) else None)
            self._in_bucket[side].put(bucket, key, change > 0 or None)
        self._add("tries", tries)
        self._add("items" if side == _ITEMS else "probes", bool(new) - bool(old))

    def _add(self, what: str, change: int) -> None:
        if change:
            self._counts.put("", what, self.count(what) + change)


def _bucket(values: list[Json]) -> str:
    """A number shares one with the text that spells it, so that the `where` meets them and says what is wrong."""
    spelt = text(values := list(map(as_number, values)))
    return spelt if len(spelt) <= 64 else fingerprint(values)
