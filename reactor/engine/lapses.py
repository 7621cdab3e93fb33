"""When each unit's truth next lapses. That is stored by the hour, and only the hours that have begun have alarms."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from reactor.core.clock import read_instant
from reactor.core.jsonvalue import Json, encode, fingerprint
from reactor.core.maps import Map
from reactor.core.plan import Cadence
from reactor.core.records import Unit
from reactor.dataflow.freshness import VALID_UNTIL, expiries, has_expired, next_by_cadence
from reactor.dataflow.world import World
from reactor.engine.alarms import Alarms

_SOONEST, _MARK = timedelta(seconds=1), encode(VALID_UNTIL)
# The groups of a node's map. Each hour is a group too, with the instant and the cause for each of its keys.
_HOUR_OF, _HOURS, _ABOUT = "hour of", "hours", ""


class Lapses:
    """`tick(unit, cause)` is called for each lapse. However many were missed, that is once."""

    def __init__(
        self,
        world: World,
        cadences: Mapping[str, tuple[Cadence, ...]],
        alarms: Alarms,
        tick: Callable[[Unit, str], None],
    ) -> None:
        self._world, self._cadences, self._alarms, self._tick = world, cadences, alarms, tick
        self._stored: dict[str, Map[Any]] = {
            name: world.cache.index(f"lapses {fingerprint([world.shapes[name], cadences.get(name, ())])}", Any)
            for name, node in world.nodes.items()
            if not node.gateway
        }
        self._begun: dict[str, str] = {}  # the last hour whose alarms are set

    def resume(self) -> None:
        for name, stored in self._stored.items():
            if stored.get(_ABOUT, "known"):
                for hour in stored.keys(_HOURS):
                    self._await(name, hour)
            else:
                for unit, _ in self._world.cache.in_turn(self._world.heads.of(name)):
                    self.watch(unit)
                stored.put(_ABOUT, "known", True)

    def watch(self, unit: Unit) -> None:
        """To be called when the unit has rendered or ticked."""
        if (stored := self._stored.get(unit.node)) is None:
            return
        if stored.get(_ABOUT, "any") and (was := stored.get(_HOUR_OF, unit.key)):
            self._alarms.cancel(("lapse", unit))
            stored.put(_HOUR_OF, unit.key, None)
            stored.put(was, unit.key, None)
            stored.put(_HOURS, was, (stored.get(_HOURS, was) or 1) - 1 or None)
        if first := self._next(unit):
            instant, cause = first[0].astimezone(UTC).isoformat(), first[1]
            stored.put(_ABOUT, "any", True)
            stored.put(_HOUR_OF, unit.key, hour := instant[:13])
            stored.put(hour, unit.key, (instant, cause))
            stored.put(_HOURS, hour, (stored.get(_HOURS, hour) or 0) + 1)
            if hour <= self._begun.get(unit.node, ""):
                self._set(unit, instant, cause)
            else:
                self._await(unit.node, hour)

    def may_reuse(self, unit: Unit, earlier: Json, now: datetime) -> bool:
        """An earlier result may be older than its cadence or `valid_until` allows."""
        return not self._cadences.get(unit.node) and not has_expired(earlier, now)

    def _next(self, unit: Unit) -> tuple[datetime, str] | None:
        """An instance also lapses with its item."""
        head, cadences = self._world.head(unit), self._cadences.get(unit.node, ())
        if not head.alive:
            return None
        truth = None if self._world.nodes[unit.node].watches else head.truth
        seen = [truth.value(), self._world.inputs.item(unit)] if truth else None
        ends = list(expiries(seen)) if _MARK in encode(seen) else []
        if not (cadences or ends) or not (since := read_instant(head.checked)):
            return None
        # One that had passed when the truth was written would have it render for ever.
        due = {"valid_until": min((max(end, since + _SOONEST) for end in ends if end > since), default=None)}
        due["cadence"] = next_by_cadence(cadences, since)
        return min(((instant, cause) for cause, instant in due.items() if instant), default=None)

    def _await(self, node: str, hour: str) -> None:
        self._alarms.set(("hour", node, hour), datetime.fromisoformat(f"{hour}:00Z"), partial(self._begin, node, hour))

    def _begin(self, node: str, hour: str) -> None:
        self._begun[node] = max(hour, self._begun.get(node, ""))
        for key, (instant, cause) in self._stored[node].items(hour):
            self._set(Unit(node, key), instant, cause)

    def _set(self, unit: Unit, instant: str, cause: str) -> None:
        self._alarms.set(("lapse", unit), datetime.fromisoformat(instant), partial(self._tick, unit, cause))
