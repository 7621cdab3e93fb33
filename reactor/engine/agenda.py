"""Which woken units may start: those with nothing unsettled above them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush

from reactor.core.clock import Clock
from reactor.core.plan import Node, Plan
from reactor.core.records import Unit, WakeSource
from reactor.dataflow.operators import in_lane
from reactor.dataflow.woken import Woken
from reactor.engine.alarms import Alarms
from reactor.engine.calls import Call, Job

_PATIENCE = timedelta(seconds=30)  # how long a stream of evidence may keep a woken node from its turn
_MOST_REFS = 1000  # past that a receipt names the plan, which tells `why` to look for the rest
_LONGEST_DEBOUNCE = 10  # times the node's own


class _Place:
    """A node's place in the graph, and its work. Sets of nodes are bit masks by height."""

    def __init__(self, node: Node, height: int, places: dict[str, "_Place"]) -> None:
        self.node, self.height, self.bit = node, height, 1 << height
        self.above = 0
        # An instance waits for all of `awaits`, but in its `lanes` only for the instance with its own key.
        self.awaits = 0
        self.lanes: set[_Place] = set()
        for need in node.needs:
            producer = places[need.node]
            self.above |= producer.above | producer.bit
            if in_lane(need) and producer.node.keyed:
                self.awaits |= producer.awaits
                self.lanes |= producer.lanes | {producer}
            else:
                self.awaits |= producer.above | producer.bit
        self.woken: OrderedDict[str, Job] = OrderedDict()
        self.held: set[str] = set()
        self.since = datetime.min.replace(tzinfo=UTC)
        self.settling = False

    def settle(self) -> None:
        self.settling = False


class Agenda:
    """With no `alarms`, no node is debounced."""

    def __init__(self, plan: Plan, plan_entry: str, woken: Woken, clock: Clock, alarms: Alarms | None) -> None:
        self._places: dict[str, _Place] = {}
        for height, node in enumerate(plan.nodes):
            self._places[node.name] = _Place(node, height, self._places)
        self._by_height = list(self._places.values())
        self._woken, self._clock, self._alarms = woken, clock, alarms
        self._plan_entry, self._shared = plan_entry, Job("self")
        self._busy = 0
        self._waiting: set[_Place] = set()
        self._starved: set[_Place] = set()
        self._pass: list[int] = []

    def __len__(self) -> int:
        return sum(len(place.woken) for place in self._waiting)

    def wake(self, unit: Unit, source: WakeSource, refs: Iterable[str], calls: Iterable[Call]) -> None:
        place = self._places[unit.node]
        if place not in self._waiting:
            self._waiting.add(place)
            self._busy |= place.bit
            place.since = self._clock.now()
            heappush(self._pass, place.height)
        if place.node.debounce and source == "input" and self._alarms:
            quiet = timedelta(seconds=place.node.debounce)
            place.settling = True
            until = min(self._clock.now() + quiet, place.since + _LONGEST_DEBOUNCE * quiet)
            self._alarms.set(("debounce", unit.node), until, place.settle)
        self._woken.add(unit)
        if job := place.woken.get(unit.key):
            place.woken[unit.key] = job.joined(refs if len(job.refs) < _MOST_REFS else [self._plan_entry], calls)
            return
        # One receipt may wake a million instances.
        if (job := Job(source, dict.fromkeys(refs), set(calls), is_shared=True)) != self._shared:
            self._shared = job
        place.woken[unit.key] = self._shared
        for call in job.calls:
            call.open += 1

    def hasten(self, unit: Unit) -> None:
        """Puts a woken unit before its node's others."""
        self._places[unit.node].woken.move_to_end(unit.key, last=False)

    def ready(self, has_room: Callable[[Node], bool]) -> Iterator[tuple[Unit, Job]]:
        """One pass from the top, taking in what it wakes. Each unit is held until it is released."""
        self._pass = sorted(place.height for place in self._waiting)
        while self._pass:
            place = self._by_height[heappop(self._pass)]
            if not place.awaits & self._busy and not place.settling:
                yield from self._take(place, has_room)

    def release(self, unit: Unit) -> None:
        place = self._places[unit.node]
        place.held.discard(unit.key)
        if unit.key not in place.woken:
            self._woken.discard(unit)
        if not place.held and not place.woken:
            self._busy &= ~place.bit

    def overtook(self, unit: Unit, started: datetime) -> None:
        """Notes a finished render, so that a steady stream of them cannot hold a subscriber back for ever."""
        bit, long_ago = self._places[unit.node].bit, self._clock.now() - _PATIENCE
        self._starved |= {p for p in self._waiting if p.above & bit and p.since < min(started, long_ago)}

    def holds_back(self, gateway: str) -> bool:
        """Whether new evidence must wait in the inbox until a starved node below has had its turn."""
        bit = self._places[gateway].bit
        return any(place.above & bit for place in self._starved)

    def _take(self, place: _Place, has_room: Callable[[Node], bool]) -> Iterator[tuple[Unit, Job]]:
        blocked = 0
        while len(place.woken) > blocked and has_room(place.node):
            key = next(iter(place.woken))
            if key in place.held or any(key in lane.held or key in lane.woken for lane in place.lanes):
                place.woken.move_to_end(key)
                blocked += 1
            else:
                place.held.add(key)
                yield Unit(place.node.name, key), place.woken.pop(key)
        if not place.woken:
            self._waiting.discard(place)
            self._starved.discard(place)
