"""What an audit must remember of each unit, in bounded memory however many there are."""

from collections.abc import Iterator
from itertools import count
from typing import Generic, TypeVar

from reactor.core.maps import Cache, Map
from reactor.core.records import Unit, renamed
from reactor.ledger.disk import ScratchDisk

V = TypeVar("V")


class ByUnit(Generic[V]):
    def __init__(self) -> None:
        self._cache = Cache(disk := ScratchDisk(), share=0.25)
        self._values: Map[V] = self._cache.over(disk.anything(), empty=True)
        self._groups: dict[str, str] = {}  # by node, so that a rename moves no value
        self._numbers = count()

    def get(self, unit: Unit) -> V | None:
        self._cache.relieve()
        return self._values.get(group, unit.key) if (group := self._groups.get(unit.node)) else None

    def put(self, unit: Unit, value: V | None) -> None:
        group = self._groups.get(unit.node) or self._groups.setdefault(unit.node, str(next(self._numbers)))
        self._values.put(group, unit.key, value)
        self._cache.relieve()

    def rename(self, names: dict[str, str]) -> None:
        groups = renamed({Unit(node): group for node, group in self._groups.items()}, names)
        self._groups = {unit.node: group for unit, group in groups.items()}

    def __iter__(self) -> Iterator[Unit]:
        return (Unit(node, key) for node, group in self._groups.items() for key in self._values.keys(group))
