"""Working state: what derived bodies remember beside their truths. Replay derives its own."""

from collections.abc import Container

from reactor.core.jsonvalue import Json, Object


class StateMap:
    """Values by key, none of them None. `unsaved` has the keys that changed since it was last stored."""

    __slots__ = ("items", "unsaved")

    def __init__(self, items: Object) -> None:
        self.items = items
        self.unsaved: set[str] = set()

    def put(self, key: str, value: Json) -> None:
        if self.items.get(key) != value:
            self.items[key] = value
            self.unsaved.add(key)

    def drop(self, key: str) -> None:
        if self.items.pop(key, None) is not None:
            self.unsaved.add(key)

    def clear(self) -> None:
        self.unsaved.update(self.items)
        self.items.clear()


class WorkingState:
    """Maps, each named `owner/purpose`."""

    def __init__(self) -> None:
        self._held: dict[str, StateMap] = {}

    def load(self, stored: dict[str, Object]) -> None:
        self._held = {name: StateMap(dict(items)) for name, items in stored.items()}

    def dump(self) -> dict[str, Object]:
        return {name: kept.items for name, kept in self._held.items() if kept.items}

    def of(self, owner: str, purpose: str) -> StateMap:
        return self._held.setdefault(f"{owner}/{purpose}", StateMap({}))

    def keep_only(self, owners: Container[str]) -> None:
        for name, kept in self._held.items():
            if name.rpartition("/")[0] not in owners:
                kept.clear()

    def take_unsaved(self) -> dict[str, Object]:
        """What changed since the last call, with None for what went."""
        changed = {n: {key: s.items.get(key) for key in s.unsaved} for n, s in self._held.items() if s.unsaved}
        for name in changed:
            self._held[name].unsaved = set()
        return changed
