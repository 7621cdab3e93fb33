"""The tallies of an aggregate's larger groups, which outlast an evaluation and follow what changed.

What stands after `IN` is itself a statement, whose variables are the member and those that name the group.
So its seeds say which members to look at again. A seed that names no member ends its groups' tallies.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from heapq import heappop, heappush
from typing import TypeAlias

from reactor.core.jsonvalue import Json, decode, text
from reactor.dataflow.working_state import StateMap
from reactor.reflex.graph import Edge, Entity, Walker
from reactor.reflex.program import (
    ABSENT,
    Absence,
    Either,
    Goal,
    Total,
    Vertex,
    every_goal,
    exact,
    inexact,
    is_number,
    lookup,
)
from reactor.reflex.seeds import Seeds

WORTH_KEEPING = 100  # steps to count a group afresh
Bound: TypeAlias = dict[str, Entity]
_Group: TypeAlias = tuple[Entity, ...]


class Tally:
    """An aggregate's `members`, each with its number or None. One can come or go without a look at the rest."""

    def __init__(self, function: str) -> None:
        self._function = function
        self._sign = {"MIN": 1, "MAX": -1}.get(function, 0)
        self.members: dict[Entity, int | float | None] = {}
        self._sum, self._numbers = Fraction(), 0
        self._heap: list[tuple[int | float, Entity]] = []  # may hold numbers that have gone

    def put(self, member: Entity, value: Json) -> None:
        self.drop(member)
        self.members[member] = value if is_number(value) else None
        if is_number(value):
            self._sum, self._numbers = self._sum + exact(value), self._numbers + 1
            if self._sign:
                heappush(self._heap, (self._sign * value, member))
        if len(self._heap) > 2 * self._numbers:
            self._heap = sorted((self._sign * n, member) for member, n in self.members.items() if n is not None)

    def drop(self, member: Entity) -> None:
        if (number := self.members.pop(member, None)) is not None:
            self._sum, self._numbers = self._sum - exact(number), self._numbers - 1

    def value(self) -> Json:
        """`ABSENT` where there is no answer."""
        if self._function in ("COUNT", "SUM"):
            return len(self.members) if self._function == "COUNT" else inexact(self._sum)
        if not self._numbers:
            return ABSENT
        if self._function == "AVG":
            return inexact(self._sum / self._numbers)
        while self.members.get(self._heap[0][1]) != self._sign * self._heap[0][0]:
            heappop(self._heap)
        return self.members[self._heap[0][1]]


class Tallies:
    """They are in the working state, since a restart must not change the steps that an evaluation takes."""

    def __init__(self, goal: Total, outer: Iterable[str], stored: StateMap) -> None:
        self.goal, self._outer, self._stored = goal, tuple(sorted(outer)), stored
        self._seeds = Seeds(goal.goals, (goal.slot, *self._outer))
        self._kept: dict[_Group, Tally] = {}
        self._with: dict[tuple[str, str], set[_Group]] = defaultdict(set)  # by variable and id
        for key, (number,) in list(stored.items.items()):
            order, group, member = decode(key)
            if order == goal.order:
                self._put(tuple(map(Entity._make, group)), member and Entity(*member), number)

    def of(self, bound: Bound) -> Tally | None:
        return self._kept.get(self._group(bound))

    def keep(self, bound: Bound, tally: Tally) -> None:
        group = self._group(bound)
        for member, number in [(None, None), *tally.members.items()]:
            self._put(group, member, number)

    def clear(self) -> None:
        for group in list(self._kept):
            self._end(group)

    def follow(
        self, entities: set[Entity], edges: set[Edge], walker: Walker, solve: Callable[[Total, Bound], Iterable[Bound]]
    ) -> None:
        slot, ids = self.goal.slot, set[str]()
        for seed in self._seeds.affected(entities, edges, walker) if self._kept else ():
            if (id := dict(seed).get(slot)) is not None:
                ids.add(id)
            else:
                for group in list(self._with.get(seed[0], ()) if seed else self._kept):
                    self._end(group)
        for id in sorted(ids) if self._kept else ():
            for group in self._with.pop((slot, id), ()):
                for member in (Entity(type, id) for type in walker.types):
                    self._kept[group].drop(member)
                    self._stored.drop(self._key(group, member))
            for member in walker.graph.named(id, walker.types):
                for group in self._kept.keys() & set(map(self._group, solve(self.goal, {slot: member}))):
                    self._put(group, member, lookup(walker.graph.props(member), self.goal.test.path))

    def _group(self, bound: Bound) -> _Group:
        return tuple(bound[name] for name in self._outer)

    def _key(self, group: _Group, member: Entity | None) -> str:
        """With no member, it says that the group is kept, even if empty."""
        return text([self.goal.order, group, member])

    def _put(self, group: _Group, member: Entity | None, value: Json) -> None:
        if group not in self._kept:
            self._kept[group] = Tally(self.goal.function)
            for name, entity in zip(self._outer, group, strict=True):
                self._with[name, entity.id].add(group)
        if member:
            self._kept[group].put(member, value)
            self._with[self.goal.slot, member.id].add(group)
        self._stored.put(self._key(group, member), [member and self._kept[group].members[member]])

    def _end(self, group: _Group) -> None:
        members = self._kept.pop(group).members
        for member in (None, *members):
            self._stored.drop(self._key(group, member))
        for name, entity in (*zip(self._outer, group, strict=True), *((self.goal.slot, m) for m in members)):
            self._with[name, entity.id].discard(group)
            if not self._with[name, entity.id]:
                del self._with[name, entity.id]


def tallies_in(goals: tuple[Goal, ...], around: set[str], stored: StateMap) -> Iterator[Tallies]:
    """The inner before the outer. There are none for an aggregate whose matches do not each name their group."""
    around = around | _always_bound(goals)
    for goal in goals:
        if isinstance(goal, Either | Absence | Total):
            for inner in goal.branches if isinstance(goal, Either) else [goal.goals]:
                yield from tallies_in(inner, around, stored)
        if isinstance(goal, Total):
            outer = around & {g.slot for g in every_goal(goal.goals) if isinstance(g, Vertex)}
            if outer <= _always_bound(goal.goals):
                yield Tallies(goal, outer, stored)


def _always_bound(goals: tuple[Goal, ...]) -> set[str]:
    slots = {goal.slot for goal in goals if isinstance(goal, Vertex)}
    return slots.union(*(set.intersection(*map(_always_bound, g.branches)) for g in goals if isinstance(g, Either)))
