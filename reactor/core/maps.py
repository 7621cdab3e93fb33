"""Maps that may be larger than memory: each is kept on a disk, behind one bounded cache that they all share."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from reactor.core.jsonvalue import Json

V = TypeVar("V")
Changed: TypeAlias = dict[str, dict[str, Any]]  # group → key → the value, or None where it went

CACHE_BYTES = 96 << 20
_ROW = 500  # about what one cached value takes, apart from its text


class Backing(Protocol):
    """Where the values of one map are stored."""

    def get(self, group: str, key: str) -> Any:
        """None if there is none."""

    def scan(self, group: str) -> Iterator[tuple[str, Any]]:
        """It must bear a `save` between two of its values."""

    def keys(self, group: str) -> Iterator[str]: ...

    def save(self, changed: Changed) -> None: ...


class Map(Generic[V]):
    """Values by group and key, none of them None. A value that is changed in place must be put back.

    With no `backing` it is all in memory. One that starts `empty` asks its backing nothing until the cache overflows.
    """

    __slots__ = ("_backing", "_cache", "_changed", "_held", "_is_whole")

    def __init__(self, cache: "Cache | None" = None, backing: Backing | None = None, *, empty: bool = True) -> None:
        self._cache, self._backing, self._is_whole = cache, backing, empty
        self._held: dict[str, dict[str, V | None]] = {}
        self._changed: Changed = {}

    def get(self, group: str, key: str) -> V | None:
        held = self._held.get(group)
        if held is not None and key in held:
            return held[key]
        if self._is_whole or self._backing is None:
            return None
        changed = self._changed.get(group, ())
        value: V | None = self._changed[group][key] if key in changed else self._backing.get(group, key)
        if self._cache is not None:
            self._hold(group, key, value)
        return value

    def put(self, group: str, key: str, value: V | None) -> None:
        """None removes the key."""
        if self._backing is not None:
            changed = self._changed.get(group)
            if changed is None:
                changed = self._changed[group] = {}
                if self._cache is not None:
                    self._cache.unsaved[self] = None
            changed[key] = value
        if value is not None or not self._is_whole:
            self._hold(group, key, value)
        elif (held := self._held.get(group)) and held.pop(key, None) is not None and not held:
            del self._held[group]

    def items(self, group: str) -> Iterator[tuple[str, V]]:
        """In no set order. What is read from the disk is not kept."""
        ahead = dict((self._held if self._is_whole else self._changed).get(group, ()))
        if not self._is_whole and self._backing is not None:
            yield from (pair for pair in self._backing.scan(group) if pair[0] not in ahead)
        yield from ((key, value) for key, value in ahead.items() if value is not None)

    def keys(self, group: str) -> Iterator[str]:
        ahead = dict((self._held if self._is_whole else self._changed).get(group, ()))
        if not self._is_whole and self._backing is not None:
            yield from (key for key in self._backing.keys(group) if key not in ahead)
        yield from (key for key, value in ahead.items() if value is not None)

    def clear(self, group: str) -> None:
        for key in self.keys(group):
            self.put(group, key, None)

    def save(self) -> None:
        if self._changed and self._backing is not None:
            self._backing.save(self._changed)
            self._changed = {}

    def forget(self) -> None:
        """Empties its part of the cache. What is yet to be saved stays."""
        self._held, self._is_whole = {}, False

    def _hold(self, group: str, key: str, value: V | None) -> None:
        held = self._held.get(group)
        if held is None:
            held = self._held[group] = {}
        if self._cache is not None and key not in held:
            self._cache.size += _ROW
        held[key] = value


class Disk(Protocol):
    """Where a world is kept. One that is not `writable` is only tried on: what changes stays in memory."""

    writable: bool
    bytes_read: int

    def nodes(self) -> list[str]:
        """Those that have a head."""

    def heads(self) -> Backing:
        """By node and key."""

    def deliveries(self) -> Backing:
        """By the number of the entry."""

    def items(self, node: str, facet: str) -> Backing:
        """For a collection of a node that is not keyed."""

    def indexes(self) -> set[str]:
        """The names of those that it has."""

    def index(self, name: str, kind: Any) -> Backing:
        """Makes it if need be. `kind` is the type of its values."""

    def drop(self, name: str) -> None: ...

    def scratch(self) -> "Disk":
        """An empty one, for as long as it is held."""

    def flush(self) -> None:
        """Makes all that was saved readable."""


class Lazy(Protocol):
    def settle(self) -> None:
        """Writes to its map what it has put off."""


class Cache:
    """The maps of one world. With no `disk` nothing is ever dropped from it.

    An index is a map that follows from the truths and the plan alone. Its name says all that it depends on, so one
    that an earlier plan left under that name is still right.
    """

    def __init__(self, disk: Disk | None = None, share: float = 1) -> None:
        self.disk, self.size, self._most = disk, 0, CACHE_BYTES * share
        self.unsettled: dict[Lazy, None] = {}
        self.unsaved: dict[Map[Any], None] = {}
        self._is_tidy = False
        self._maps: list[Map[Any]] = []
        self._scratch: list[Map[Any]] = []
        self._indexes: dict[str, Map[Any]] = {}
        self._stored = disk.indexes() if disk else set()
        self._wanted: set[str] = set()

    def over(self, backing: Backing | None, *, empty: bool) -> Map[Any]:
        self._maps.append(made := Map[Any](self, backing, empty=empty))
        return made

    def scratch(self) -> Map[Any]:
        """For what can be worked out again. It is emptied at will, and goes with the plan."""
        self._scratch.append(made := Map[Any](self))
        return made

    def start_over(self) -> None:
        """Before another plan asks for its indexes."""
        self.settle()
        self._scratch, self._wanted, self._is_tidy = [], set(), False

    def has(self, name: str) -> bool:
        return name in self._stored

    def index(self, name: str, kind: Any) -> Map[Any]:
        if name not in self._indexes:
            backing = self.disk.index(name, kind) if self.disk else None
            self._indexes[name] = Map(self, backing, empty=name not in self._stored)
            self._stored.add(name)
        self._wanted.add(name)
        return self._indexes[name]

    def forget_indexes(self) -> None:
        self.start_over()
        self.drop_unwanted()

    def drop_unwanted(self) -> None:
        """Drops the indexes that nobody has asked for under this plan, which would now fall behind."""
        if self._is_tidy:
            return
        for name in self._stored - self._wanted:
            if dropped := self._indexes.pop(name, None):
                self.unsaved.pop(dropped, None)
            if self.disk:
                self.disk.drop(name)
        self._stored, self._is_tidy = set(self._wanted), True

    def settle(self) -> None:
        while self.unsettled:
            self.unsettled.popitem()[0].settle()

    def save(self) -> None:
        if self.disk and self.disk.writable:
            self.settle()
            unsaved, self.unsaved = self.unsaved, {}
            for each in unsaved:
                each.save()
            if unsaved:
                self.disk.flush()

    def relieve(self) -> None:
        """Empties the cache if it is full. To be called where no value that was changed has yet to be put back."""
        if self.disk and self.size + 3 * self.disk.bytes_read > self._most:
            self.save()
            for each in (*self._maps, *self._scratch, *self._indexes.values()):
                each.forget()
            self.size = self.disk.bytes_read = 0

    def in_turn(self, values: Iterable[V]) -> Iterator[V]:
        """For a loop over more than the cache may hold."""
        for value in values:
            yield value
            self.relieve()


class StoredItems(MutableMapping[str, Json]):
    """The items of one collection, read from the disk as they are asked for. An item may be null."""

    __slots__ = ("_boxes",)

    def __init__(self, boxes: Map[tuple[Json]]) -> None:
        self._boxes = boxes

    @classmethod
    def over(cls, items: Mapping[str, Json]) -> "StoredItems":
        """It has these `items`, and keeps its own changes from them."""
        return cls(Map(None, _Beneath(items), empty=False))

    def __getitem__(self, key: str) -> Json:
        if box := self._boxes.get("", key):
            return box[0]
        raise KeyError(key)

    def get(self, key: str, default: Json = None) -> Json:
        return box[0] if (box := self._boxes.get("", key)) else default

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._boxes.get("", key) is not None

    def __setitem__(self, key: str, item: Json) -> None:
        self._boxes.put("", key, (item,))

    def __delitem__(self, key: str) -> None:
        self._boxes.put("", key, None)

    def __iter__(self) -> Iterator[str]:
        return self._boxes.keys("")

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def items(self) -> ItemsView[str, Json]:
        return _Scanned(self)

    def copy(self) -> dict[str, Json]:
        return dict(self.items())


class _Scanned(ItemsView[str, Json]):
    """Going through them leaves none in the cache."""

    _mapping: StoredItems

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        return ((key, box[0]) for key, box in self._mapping._boxes.items(""))


class _Beneath:
    def __init__(self, items: Mapping[str, Json]) -> None:
        self._items = items

    def get(self, group: str, key: str) -> Any:
        return (self._items[key],) if key in self._items else None

    def scan(self, group: str) -> Iterator[tuple[str, Any]]:
        return ((key, (item,)) for key, item in self._items.items())

    def keys(self, group: str) -> Iterator[str]:
        return iter(self._items)

    def save(self, changed: Changed) -> None:
        """Nothing saves a map that has no cache."""
