"""The evidence that gateways have yet to take. A large load waits on the disk."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from reactor.core.jsonvalue import encode
from reactor.core.maps import Cache, Map
from reactor.core.records import Delivery, Unit, renamed


class Arrival(NamedTuple):
    seq: int
    hash: str
    delivery: Delivery


class Inbox:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._waiting: dict[str, deque[tuple[int, str]]] = defaultdict(deque)
        self._deliveries: Map[Delivery] = cache.over(cache.disk.deliveries() if cache.disk else None, empty=True)

    def add(self, node: str, arrival: Arrival) -> None:
        if self._waiting[node]:  # the first is as good as taken
            self._cache.size += 4 * len(encode(arrival.delivery))
        self._waiting[node].append(arrival[:2])
        self._deliveries.put("", str(arrival.seq), arrival.delivery)

    def has(self, node: str) -> bool:
        return bool(self._waiting.get(node))

    def count(self) -> int:
        """The deliveries that wait, for all the gateways."""
        return sum(map(len, self._waiting.values()))

    def of(self, node: str, after: int = 0) -> Iterator[Arrival]:
        """Oldest first, each read as it is taken."""
        for seq, entry_hash in self._waiting.get(node, ()):
            if seq > after and (delivery := self._deliveries.get("", str(seq))):
                yield Arrival(seq, entry_hash, delivery)

    def nodes(self) -> list[str]:
        return list(filter(self.has, self._waiting))

    def take(self, node: str, until: int) -> None:
        waiting = self._waiting.get(node)
        while waiting and waiting[0][0] <= until:
            self._deliveries.put("", str(waiting.popleft()[0]), None)

    def rename(self, names: dict[str, str]) -> None:
        waiting = renamed({Unit(node): arrivals for node, arrivals in self._waiting.items()}, names)
        self._waiting = defaultdict(deque, {unit.node: arrivals for unit, arrivals in waiting.items()})
