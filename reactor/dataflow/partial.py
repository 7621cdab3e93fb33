"""Which truths are partial: those that rest on a node or instance that is behind, as one that failed is.

It follows from the plan and from which units are behind, with no look at a value. An instance that is behind may pass
any `where` and fall in any group, so it counts for all who might have read it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from heapq import nsmallest
from itertools import islice
from typing import NamedTuple

from reactor.core.jsonvalue import Object
from reactor.core.plan import Need, Node, Plan
from reactor.core.records import Unit
from reactor.dataflow.operators import in_lane, only_key

MISSING = "@missing"  # in a memo key, the fingerprint of what a model was told that its inputs lack
UNFINISHED = "unfinished"  # the status of a unit whose first render is under way, or was cut short
UNWIRED = "unwired"  # of a node that cannot render, since nothing provides what it requires
_NAMED = 20


class Reach(NamedTuple):
    """How one node's units bear on another's.

    Any of them bears on `every` unit, and those with these `keys` on all. In each of its `lanes`, one bears on the
    instances whose keys lead to its own by way of those needs. The empty lane keeps a key as it is.
    """

    every: bool = False
    lanes: frozenset[tuple[Need, ...]] = frozenset()
    keys: frozenset[str] = frozenset()

    @property
    def lane(self) -> bool:
        """Whether each bears on the instance with its own key."""
        return () in self.lanes

    def origins(self, key: str) -> set[str]:
        """The keys that bear on an instance by way of its lanes."""
        return {reduce(lambda own, need: only_key(need, own) or "", lane, key) for lane in self.lanes}

    def through(self, need: Need, producer: Node) -> "Reach":
        if not self.lanes or (in_lane(need) and producer.keyed):
            return self
        if not producer.keyed or only_key(need, "any") is None:
            return Reach(every=True)
        if need.key:
            return Reach(self.every, keys=self.keys | self.origins(need.key))
        return self._replace(lanes=frozenset((need, *lane) for lane in self.lanes))

    def merged(self, other: "Reach") -> "Reach":
        return Reach(self.every or other.every, self.lanes | other.lanes, self.keys | other.keys)


_OWN = Reach(lanes=frozenset([()]))


class Gaps:
    """`behind` gives each such unit, with its status."""

    def __init__(self, plan: Plan, behind: Iterable[tuple[Unit, str]] = ()) -> None:
        self._nodes = {node.name: node for node in plan.nodes}
        self._behind: dict[str, dict[str, str]] = {}
        self._reach: dict[str, dict[str, Reach]] = {}
        self._first: dict[str, list[str]] = {}
        for unit, status in behind:
            self.note(unit, status)

    def __bool__(self) -> bool:
        return bool(self._behind)

    def note(self, unit: Unit, status: str) -> bool:
        """Takes the status of a unit's last receipt. Says whether the unit has fallen behind, or caught up."""
        is_behind = status in ("failed", "suspended", UNFINISHED, UNWIRED) and unit.node in self._nodes
        was_behind = unit.key in self._behind.get(unit.node, ())
        if is_behind:
            self._behind.setdefault(unit.node, {})[unit.key] = status
        elif was_behind:
            del self._behind[unit.node][unit.key]
            if not self._behind[unit.node]:
                del self._behind[unit.node]
        if is_behind != was_behind:
            self._first.pop(unit.node, None)
        return is_behind != was_behind

    def behind(self) -> Iterator[tuple[Unit, str]]:
        return ((Unit(node, key), status) for node, keys in self._behind.items() for key, status in keys.items())

    def below(self, origin: str) -> dict[str, Reach]:
        """How `origin` bears on each node that rests on it."""
        if origin not in self._reach:
            found = {origin: _OWN}
            for node in self._nodes.values():
                for need in (need for need in node.needs if need.node in found):
                    through = found[need.node].through(need, self._nodes[need.node])
                    found[node.name] = found.get(node.name, Reach()).merged(through)
            del found[origin]
            self._reach[origin] = found
        return self._reach[origin]

    def lacks(self, node: str, key: str | None = None) -> bool:
        """Whether an instance, or with no key any unit of the node, is partial."""
        return any(self._causes(node, key))

    def missing(self, node: str, key: str | None = None) -> Object:
        """As reports give it: the first units that it lacks, and how many there are. Empty if it lacks none."""
        causes = list(self._causes(node, key))
        units = ((Unit(origin, k), self._behind[origin][k]) for origin, keys, _ in causes for k in keys)
        named = [{"node": str(unit), "status": status} for unit, status in islice(units, _NAMED)]
        return {"missing": named, "missingCount": sum(count for *_, count in causes)} if causes else {}

    def partial(self) -> dict[str, Object]:
        """`missing`, for each node that is partial."""
        return {name: found for name in self._nodes if (found := self.missing(name))} if self else {}

    def told(self, unit: Unit, matched: Callable[[Unit, Need], set[str]]) -> Object:
        """What a model is told, by input: the `keys` that it lacks, or only that it is incomplete.

        What is behind further up is not named, so that a change in it renders nothing here. A lookup is told only of
        what it has `matched`, or one failure among the producer's instances would render all who look among them.
        """
        told: Object = {}
        for need in self._nodes[unit.node].needs:
            producer = self._nodes[need.node]
            own = only_key(need, unit.key)
            if not producer.keyed:
                own = ""
            direct = self._keys(need.node, _OWN, own) if need.node in self._behind else ([], 0)
            if not (direct[1] or self.lacks(need.node, own)):
                continue
            if need.this and own is None:
                found = matched(unit, need)
                if behind := sorted(key for key in found if key in self._behind.get(need.node, ())):
                    told[need.name] = {"keys": behind[:_NAMED], "count": len(behind)}
                elif not found or any(self.lacks(need.node, key) for key in found):
                    told[need.name] = {}
            else:
                told[need.name] = {"keys": direct[0], "count": direct[1]} if direct[1] and own is None else {}
        return told

    def _causes(self, node: str, key: str | None) -> Iterator[tuple[str, list[str], int]]:
        for origin in sorted(self._behind):
            if (reach := self.below(origin).get(node)) and (found := self._keys(origin, reach, key))[1]:
                yield origin, *found

    def _keys(self, origin: str, reach: Reach, key: str | None) -> tuple[list[str], int]:
        """The first of the origin's keys that are behind and bear on `key`, and how many do."""
        behind = self._behind[origin]
        if reach.every or (reach.lanes and key is None):
            if origin not in self._first:
                self._first[origin] = nsmallest(_NAMED, behind)
            return self._first[origin], len(behind)
        keys = sorted(k for k in reach.keys | (set() if key is None else reach.origins(key)) if k in behind)
        return keys, len(keys)
