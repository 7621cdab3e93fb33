"""The instances of a keyed node: one for each pick of its first `each`, paired with the matches of each join.

Pairs are not stored. They follow from the picks and their matches, so they can be counted before any is made.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache as remembered
from functools import reduce
from itertools import product
from math import prod

from reactor.core.jsonvalue import fingerprint
from reactor.core.keys import joined, without_last
from reactor.core.maps import Cache
from reactor.core.plan import Need, Node
from reactor.dataflow.matching import MOST_TRIES, Matches
from reactor.dataflow.selection import Selection

MOST_PAIRS = 100_000  # or ten for each item on the two sides, if that is more
_State = tuple[list[dict[str, str | None]], list[str | None]]  # the fingerprints of each join's picks, and of lookups


class Instances:
    """Each method that takes a change returns the keys of the instances that it wakes."""

    def __init__(self, node: Node, driver: Selection, matches: dict[Need, Matches], cache: Cache) -> None:
        self.driver, self.matches = driver, matches
        self._joins = {need: found for need, found in matches.items() if need.each}
        self._lookups = [found for need, found in matches.items() if not need.each]
        # A later `each` may be for what a pick was split from, as an order is for each of its lines.
        self._above = sorted({need.spare - len(self._joins) for need in node.needs if need.spare > len(self._joins)})
        self.name = fingerprint([node.name, driver.name, [m.selection.name for m in matches.values()], self._above])
        self.is_built = cache.has(f"pairs {self.name}") or not (matches or self._above)
        self._pairs = cache.index(f"pairs {self.name}", int)  # by pick, and in all
        self._under = cache.index(f"picks under {self.name}", bool)

    def __iter__(self) -> Iterator[str]:
        return (key for pick in self.driver.picks() for key in self._made_of(pick))

    def __contains__(self, key: str) -> bool:
        pick = self.pick_of(key)
        return (
            key.count("/") >= len(self._joins)
            and self.driver.has(pick)
            and all(m.selection.has(need.picks(key) or "", m.scope_of(pick)) for need, m in self._joins.items())
        )

    def pick_of(self, key: str) -> str:
        return without_last(key, len(self._joins))

    @property
    def refusal(self) -> str | None:
        """Why no instance may render, if a join or a lookup is past its limit."""
        remedy = "Narrow it with `==` between a field of `item` and one of `this`."
        for need, found in self.matches.items():
            if found.is_refused:
                tries = f"{found.count('tries'):,} pairs, and the limit is {MOST_TRIES:,}"
                return f"the `where` of `{need.name}` would have to try {tries}. {remedy}"
        if self._joins and (pairs := self._pairs.get("all", "") or 0) > MOST_PAIRS:
            sides = [max(found.count("askers"), found.count("items")) for found in self._joins.values()]
            if pairs > 10 * sum(sides):
                return f"the join would make {pairs:,} instances, and the limit is {MOST_PAIRS:,}. {remedy}"
        return None

    def under(self, need: Need, picks: Iterable[str]) -> Iterator[str]:
        """Takes the picks that moved of a later `each` that is no join."""
        if not need.spare:
            yield from picks
            return
        for pick in () if self.refusal else picks:
            above = need.spare - len(self._joins)
            for own in self._under.keys(f"{above}/{pick}") if above > 0 else [without_last(pick, -above)]:
                yield from (key for key in self._made_of(own) if need.picks(key) == pick)

    @contextmanager
    def counting_first(self) -> Iterator[None]:
        """While it is built. No pair is tried until all are counted, so that too many are refused quickly."""
        for found in self.matches.values():
            found.is_held = True
        yield
        for found in self.matches.values():
            found.release()
        self._recount((), was_refused=True)

    def follow_driver(self, touched: dict[str, bool]) -> Iterable[str]:
        """Takes the picks that were touched, and whether each moved in what its instances are shown."""
        for above in self._above:
            for pick in touched:
                self._under.put(f"{above}/{without_last(pick, above)}", pick, self.driver.has(pick) or None)
        if not self.matches:
            return [pick for pick, moved in touched.items() if moved]
        was_refused, state = self._any_refused(), remembered(self._state)
        asked = {pick: self._asking(pick) for pick in touched}
        changed = [p for p, (scopes, _) in asked.items() if scopes != self._scopes(p) or (touched[p] and self._joins)]
        before = {pick: state(self._scopes(pick)) for pick in changed if self._joins or not touched[pick]}
        for pick in changed:
            scopes, this = asked[pick]
            for found, scope in zip(self.matches.values(), scopes, strict=True):
                found.ask(pick, None if scope == "none" else scope, this)
        for found in self.matches.values():
            found.catch_up()
        self._recount(changed, was_refused)
        return self._differing(touched, before)

    def follow_matches(self, need: Need, keys: Iterable[str]) -> Iterable[str]:
        """Takes the items that moved of what a lookup or a join reads."""
        found, was_refused = self.matches[need], self._any_refused()
        found.note(keys)
        moved = found.catch_up()
        self._recount((pick for scope in moved for pick in found.askers(scope)) if need.each else (), was_refused)
        return (
            key
            for scope, picks in moved.items()
            for asker in found.askers(scope)
            for key in self._made_of(asker, {need: picks})
        )

    def _made_of(self, pick: str, given: dict[Need, list[str]] | None = None) -> Iterator[str]:
        """The instances of one pick. `given` has picks that are to stand for those of a join."""
        sides = [(given or {}).get(n) or sorted(m.selection.picks(m.scope_of(pick))) for n, m in self._joins.items()]
        return (reduce(joined, others, pick) for others in product(*sides))

    def _asking(self, pick: str) -> tuple[tuple[str, ...], object]:
        if not self.driver.has(pick):
            return ("none",) * len(self.matches), None
        this = self.driver.value(pick, hidden_too=True)
        return tuple(found.scope_for(this) for found in self.matches.values()), this

    def _scopes(self, pick: str) -> tuple[str, ...]:
        return tuple(found.scope_of(pick) for found in self.matches.values())

    def _state(self, scopes: tuple[str, ...]) -> _State:
        own = [(need, m.selection, scope) for (need, m), scope in zip(self.matches.items(), scopes, strict=True)]
        joins = [{p: s.fingerprint(p, scope) for p in sorted(s.picks(scope))} for need, s, scope in own if need.each]
        return joins, [selection.fingerprint(None, scope) for need, selection, scope in own if not need.each]

    def _differing(self, touched: dict[str, bool], before: dict[str, _State]) -> Iterator[str]:
        state = remembered(self._state)
        for pick, moved in touched.items():
            if pick not in before:
                yield from [pick] * moved
                continue
            old, new = _by_instance(pick, before[pick]), _by_instance(pick, state(self._scopes(pick)))
            yield from (key for key in old | new if moved or old.get(key) != new.get(key))

    def _any_refused(self) -> bool:
        return any(found.is_refused for found in self.matches.values())

    def _recount(self, picks: Iterable[str], was_refused: bool) -> None:
        """Matches that are refused are not kept up, so all are counted again when that ends."""
        if not self._joins or self._any_refused():
            return
        total = 0 if was_refused else self._pairs.get("all", "") or 0
        if was_refused:
            self._pairs.clear("")
        for pick in self.driver.picks() if was_refused else picks:
            pairs = prod(m.selection.summary(None, m.scope_of(pick)).size for m in self._joins.values())
            total += pairs - (self._pairs.get("", pick) or 0)
            self._pairs.put("", pick, pairs or None)
        self._pairs.put("all", "", total)


def _by_instance(pick: str, state: _State) -> dict[str, object]:
    joins, lookups = state
    pairs = product(*(side.items() for side in joins))
    return {reduce(joined, (key for key, _ in others), pick): (others, lookups) for others in pairs}
