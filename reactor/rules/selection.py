"""The items that a subscription selects from a collection or a keyed node, kept up to date one by one."""

from collections.abc import KeysView

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, brief
from reactor.core.merkle import Collection
from reactor.core.plan import EDITION, Need
from reactor.rules.cel import expression
from reactor.rules.gate import as_key


class Selection:
    """Applies one `where` and `by`. Subscriptions that say the same share one.

    An item on which either expression fails is never dropped in silence: it goes into `faults`,
    which fails whoever would have read it. Its group is unknown, so under `by` it gets its own.
    """

    def __init__(self, need: Need, edition: int = EDITION) -> None:
        self._where = expression(need.where, edition) if need.where else None
        self._by = expression(need.by, edition) if need.by else None
        self._group_of: dict[str, str] = {}
        self._groups: dict[str, Collection] = {}
        self._members = Collection()
        self.faults: dict[str, str] = {}

    def update(self, key: str, value: Json, fingerprint: str | None) -> list[str]:
        """Takes a moved item, or with no fingerprint a removed one. Returns the keys that this moves."""
        place, fault = None, ""
        if fingerprint:
            try:
                place = self._place(key, value)
            except Rejected as error:
                place, fault = f"?{key}" if self._by else key, f"item {brief(key)}: {error}"
        old = self._group_of.pop(key, None) if self._by else key if key in self._members.values else None
        if old is not None:
            self.faults.pop(old, None)
            if old != place:
                self._holder(old).drop(key)
                if self._by and not self._groups[old].values:
                    del self._groups[old]
        if place is not None and fingerprint:
            self._holder(place).put(key, value, fingerprint)
            if self._by:
                self._group_of[key] = place
            if fault:
                self.faults[place] = fault
        return [moved for moved in dict.fromkeys([old, place]) if moved is not None]

    @property
    def present(self) -> KeysView[str]:
        return (self._groups if self._by else self._members.values).keys()

    def fingerprint(self, key: str | None) -> str | None:
        """Of one item or group, or with no key of all the items."""
        if key is None:
            return self._members.root()
        if self._by:
            return self._groups[key].root() if key in self._groups else None
        return self._members.fingerprints.get(key)

    def value(self, key: str | None) -> Json:
        if key is None:
            return dict(self._members.values)
        if self._by:
            return dict(self._groups[key].values) if key in self._groups else None
        return self._members.values.get(key)

    def fault(self, key: str | None) -> str | None:
        if key is None:
            return self.faults[min(self.faults)] if self.faults else None
        return self.faults.get(key)

    def _place(self, key: str, value: Json) -> str | None:
        variables = {"item": value, "key": key}
        if self._where and not self._where.holds(variables):
            return None
        return as_key(self._by(variables)) if self._by else key

    def _holder(self, place: str) -> Collection:
        if not self._by:
            return self._members
        return self._groups.get(place) or self._groups.setdefault(place, Collection())
