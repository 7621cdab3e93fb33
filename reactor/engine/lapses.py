"""Keeps an alarm set for the next time that each unit's truth lapses."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import partial

from reactor.core.clock import read_instant
from reactor.core.jsonvalue import Json
from reactor.core.plan import Cadence
from reactor.core.records import Unit
from reactor.engine.alarms import Alarms
from reactor.rules.freshness import expiries, has_expired, next_by_cadence
from reactor.rules.world import World

_SOONEST = timedelta(seconds=1)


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

    def watch(self, unit: Unit, item: Json) -> None:
        """To be called when the unit has rendered or ticked. An instance also lapses with its `item`."""
        head, node = self._world.head(unit), self._world.nodes.get(unit.node)
        self._alarms.cancel(("lapse", unit))
        if node is None or node.gateway or not head.alive:
            return
        cadences = self._cadences.get(unit.node, ())
        truth = None if node.watches else head.truth
        ends = list(expiries([truth.fields, truth.collections, item])) if truth else []
        if not (cadences or ends) or not (since := read_instant(head.checked)):
            return
        # One that had passed when the truth was written would have it render for ever.
        due = {"valid_until": min((max(end, since + _SOONEST) for end in ends if end > since), default=None)}
        due["cadence"] = next_by_cadence(cadences, since)
        if first := min(((instant, cause) for cause, instant in due.items() if instant), default=None):
            self._alarms.set(("lapse", unit), first[0], partial(self._tick, unit, first[1]))

    def may_reuse(self, unit: Unit, earlier: Json, now: datetime) -> bool:
        """An earlier result may be older than its cadence or `valid_until` allows."""
        return not self._cadences.get(unit.node) and not has_expired(earlier, now)
