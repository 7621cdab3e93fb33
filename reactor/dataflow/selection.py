"""What a chain of operators selects from a collection or a keyed node, kept up to date one item at a time.

A **pick** is one thing that it gives: a row, or under `by` a group of rows. A lookup or a join selects once for each
thing that is looked for, and each of those is a **scope**. Any other need has the one scope "".
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from reactor.core.jsonvalue import Json, fingerprint
from reactor.core.keys import without_last
from reactor.core.maps import Cache
from reactor.core.merkle import EMPTY, Branch, Collections, Member, Summary
from reactor.core.plan import Need
from reactor.dataflow.operators import Evaluating, Row, chain, groups, run, splits
from reactor.dataflow.tallies import Tally
from reactor.dataflow.views import Source

_A_GROUP = Member("")


class Selection:
    """Of a need with no operators, which gives its source's items as they are and stores nothing."""

    def __init__(self, source: Source) -> None:
        self.source, self.name, self.is_built = source, fingerprint(source.name), True

    def update(self, keys: Iterable[str]) -> dict[str, bool]:
        """Takes the source's items that moved or went. Returns the picks that they are or were in, and which moved."""
        return dict.fromkeys(keys, True)

    def picks(self, scope: str = "") -> Iterator[str]:
        return self.source.keys()

    def has(self, pick: str, scope: str = "") -> bool:
        return self.source.has(pick)

    def fingerprint(self, pick: str | None, scope: str = "") -> str | None:
        """Of one pick, or with None of all."""
        if pick is None:
            return EMPTY.root if (items := self.source.items) is None else items.root()
        return row.fingerprint if (row := self.source.row(pick)) else None

    def value(self, pick: str | None, scope: str = "", *, hidden_too: bool = False) -> Json:
        if pick is None:
            return dict(self.source.items or {})
        return row.value if (row := self.source.row(pick)) else None

    def fault(self, pick: str | None, scope: str = "") -> str | None:
        return None


class StoredSelection(Selection):
    """It stores the fingerprint of each row, and makes the row's value again from its source when that is wanted.

    The total of its rows has the first of their faults, and then one term for each of the `tallies`.
    """

    def __init__(
        self, source: Source, need: Need, edition: int, cache: Cache, tallies: Sequence[Tally] = (), owner: str = ""
    ) -> None:
        self.source, self.chain, self._need, self.tallies = source, chain(need, edition), need, tallies
        self.name = fingerprint([source.name, need.clauses, edition, [tally.source for tally in tallies], owner])
        self.is_built = cache.has(f"rows {self.name}")
        self._splits, self._grouped = splits(need), groups(need)
        self._rows = Collections(cache.index(f"rows {self.name}", Branch), cache, self._add)
        # By scope and the source's key, the group and key of each row that came of it.
        self._placed = cache.index(f"placed {self.name}", list[tuple[str, str]])
        self._reshaping = [operator for operator in self.chain if not isinstance(operator, Evaluating)]
        self._values = lru_cache(maxsize=32)(self._values_from)

    def update(self, keys: Iterable[str]) -> dict[str, bool]:
        touched: dict[str, bool] = {}
        for key in keys:
            self.place(key, self.source.row(key), touched)
        return touched

    def place(self, key: str, given: Row | None, touched: dict[str, bool], scope: str = "", this: Json = None) -> None:
        """Puts what comes of one item in place of what came of it before, and adds to `touched` as `update` would."""
        rows = run(self.chain, [given], this) if given else []
        new = {(row.group if self._grouped else "", row.key): self._member(row) for row in rows}
        old = [("", key)]
        if (self._splits or self._grouped) and (old := self._placed.get(scope, key) or []) != list(new):
            self._placed.put(scope, key, list(new) or None)
        for (group, own), member in (dict.fromkeys(old) | new).items():
            was = self._rows.put(f"{scope}/{group}" if group else scope, own, member)
            if was or member:
                touched[group or own] = was != member or touched.get(group or own, False)
            if group and bool(was) != bool(member):
                self._rows.put(scope, group, _A_GROUP if member or self.summary(group, scope).size else None)

    def clear(self, scope: str) -> None:
        for key in list(self._placed.keys(scope) if self._splits or self._grouped else self._rows.keys(scope)):
            self.place(key, None, {}, scope)

    def summary(self, group: str | None, scope: str = "") -> Summary:
        """Of the rows of one group, or with None of the picks."""
        return self._rows.summary(f"{scope}/{group}" if group else scope)

    def picks(self, scope: str = "") -> Iterator[str]:
        return self._rows.keys(scope)

    def origins(self, group: str | None, scope: str) -> set[str]:
        """The keys of the source's items that gave the rows of one group, or with None the picks."""
        return {without_last(key, self._splits) for key in self.picks(f"{scope}/{group}" if group else scope)}

    def has(self, pick: str, scope: str = "") -> bool:
        return self._rows.get(scope, pick) is not None

    def fingerprint(self, pick: str | None, scope: str = "") -> str | None:
        if pick is None:
            return self.summary(None, scope).root
        if member := self._rows.get(scope, pick):
            return self.summary(pick, scope).root if self._grouped else member.fingerprint
        return None

    def value(self, pick: str | None, scope: str = "", *, hidden_too: bool = False) -> Json:
        if pick is not None and not self.has(pick, scope):
            return None
        if pick is not None and not self._grouped:
            return self._value(pick, hidden_too)
        return {key: self._value(key, hidden_too) for key in sorted(self.picks(f"{scope}/{pick}" if pick else scope))}

    def fault(self, pick: str | None, scope: str = "") -> str | None:
        found = self.summary(pick, scope) if pick is None or self._grouped else self._rows.get(scope, pick)
        return str(found.total[0][1]) if found and found.total and found.total[0] else None

    def _value(self, key: str, hidden_too: bool) -> Json:
        given = self.source.row(without_last(key, self._splits))
        if given is None or not self._reshaping:
            return given and given.value
        return self._values(given.key, given.fingerprint, hidden_too).get(key)

    def _values_from(self, key: str, version: str, hidden_too: bool) -> dict[str, Json]:
        operators = [operator for operator in self._reshaping if not (hidden_too and operator.hides)]
        return {row.key: row.value for row in run(operators, list(filter(None, [self.source.row(key)])))}

    def _member(self, row: Row) -> Member:
        if row.fault:
            # A match may fail by what `only` hides of the instance's item, and that must move something.
            return Member(
                fingerprint([row.fingerprint]) if self._need.this else row.fingerprint, [[row.key, row.fault]]
            )
        return Member(row.fingerprint, [None, *(tally.term(row) for tally in self.tallies)] if self.tallies else None)

    def _add(self, totals: list[Any]) -> Any:
        if faults := [total[0] for total in totals if total[0]]:
            return [min(faults)]
        return [None, *(tally.add([total[n] for total in totals]) for n, tally in enumerate(self.tallies, 1))]
