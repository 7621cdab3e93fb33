"""The instances that were woken and have yet to be looked at. They are stored, so that a start need not look at all."""

from collections.abc import Iterator

from reactor.core.maps import Cache, Map
from reactor.core.records import Unit

_KEYS, _ABOUT = "keys", ""


class Woken:
    """`names` has for each keyed node a name that moves with all that could make an instance due without a wake."""

    def __init__(self, cache: Cache, names: dict[str, str]) -> None:
        self._cache = cache
        self._stored: dict[str, Map[int]] = {node: cache.index(f"woken {name}", int) for node, name in names.items()}
        # Most are looked at before the next commit, and are never written.
        self._new: dict[Unit, None] = {}

    def add(self, unit: Unit) -> None:
        if unit.key and unit.node in self._stored:
            self._new[unit] = self._cache.unsettled[self] = None

    def discard(self, unit: Unit) -> None:
        self._new.pop(unit, None)
        stored = self._stored.get(unit.node)
        if stored and (count := stored.get(_ABOUT, "count")) and stored.get(_KEYS, unit.key):
            stored.put(_KEYS, unit.key, None)
            stored.put(_ABOUT, "count", count - 1)

    def is_known(self, node: str) -> bool:
        """Whether every instance of the node that is due, and is not behind, is among them."""
        return node in self._stored and bool(self._stored[node].get(_ABOUT, "known"))

    def of(self, node: str) -> Iterator[Unit]:
        self.settle()
        return (Unit(node, key) for key in self._stored[node].keys(_KEYS))

    def start_over(self) -> None:
        """All that is due is about to be woken."""
        self._new = {}
        for stored in self._stored.values():
            if stored.get(_ABOUT, "count") != 0 or not stored.get(_ABOUT, "known"):
                stored.clear(_KEYS)
                stored.put(_ABOUT, "count", 0)
                stored.put(_ABOUT, "known", 1)

    def settle(self) -> None:
        new, self._new = self._new, {}
        for node, key in new:
            stored = self._stored[node]
            if not (count := stored.get(_ABOUT, "count") or 0) or not stored.get(_KEYS, key):
                stored.put(_KEYS, key, 1)
                stored.put(_ABOUT, "count", count + 1)
