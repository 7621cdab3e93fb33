"""Ceilings on what model calls may spend, for each render, node and day."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from reactor.core.clock import Clock, stamp
from reactor.core.render import Hold, OverBudget
from reactor.ledger.reader import Reader
from reactor.ledger.spending import PROJECT, Spending

_LOOK_AGAIN = 0.1  # seconds, while another process holds what a call needs


@dataclass(frozen=True, slots=True)
class Allowance:
    """In tokens, fresh and reused together. None is no limit."""

    per_render: int | None = None
    per_day: int | None = None


@dataclass(frozen=True, slots=True)
class Budget:
    project: Allowance = Allowance()
    nodes: Mapping[str, Allowance] = field(default_factory=dict)

    def per_render(self, node: str) -> int | None:
        own = self.nodes.get(node, Allowance()).per_render
        return self.project.per_render if own is None else own

    def per_day(self, node: str) -> dict[str, int]:
        """The limits that bind a node, by whose they are."""
        allowances = {node: self.nodes.get(node, Allowance()), PROJECT: self.project}
        return {whose: allowance.per_day for whose, allowance in allowances.items() if allowance.per_day is not None}


class Purse:
    """A budget, and what has been spent and set aside today."""

    def __init__(self, budget: Budget, reading: Callable[[], AbstractContextManager[Reader]], clock: Clock) -> None:
        self.budget, self._reading, self._clock = budget, reading, clock
        self._today: Spending | None = None
        self.holds: list[tuple[Tab, Hold]] = []
        self.released = asyncio.Event()

    @property
    def tomorrow(self) -> datetime:
        return datetime.combine(self._clock.now().astimezone(UTC).date() + timedelta(days=1), time(), UTC)

    @property
    def today(self) -> Spending:
        day = stamp(self._clock.now())[:10]
        if not self._today or self._today.day != day:
            with self._reading() as ledger:
                self._today = Spending(ledger, day)
        return self._today

    def tab(self, node: str, spent: int = 0) -> "Tab | None":
        """For one render, whose earlier tries have `spent` some. None if nothing limits it."""
        per_render, per_day = self.budget.per_render(node), self.budget.per_day(node)
        return Tab(self, per_day, per_render, spent) if per_day or per_render is not None else None


class _Limit(NamedTuple):
    """`whose` is None for a render's. `holds` are the calls under way against it. Other processes hold `elsewhere`."""

    whose: str | None
    tokens: int
    spent: int
    holds: list[Hold]
    elsewhere: int = 0

    @property
    def left(self) -> int:
        return self.tokens - self.spent - self.elsewhere - sum(hold.tokens - hold.spent for hold in self.holds)


@dataclass(eq=False)
class Tab:
    """The `Funds` of one render or command. It `ran_out` if a call had to be left for another day."""

    purse: Purse
    per_day: dict[str, int]
    per_render: int | None = None
    spent: int = 0
    ran_out: bool = False

    @asynccontextmanager
    async def hold(self, least: int, wanted: int) -> AsyncIterator[Hold]:
        hold = Hold(await self._room(least, wanted), least)
        with self.purse.today.holding(hold.tokens - least) if PROJECT in self.per_day else nullcontext():
            # Counted ahead, since a call that a crash cuts short is billed too.
            day = self._count(least)
            self.purse.holds.append(held := (self, hold))
            try:
                yield hold
            finally:
                self.purse.holds = [other for other in self.purse.holds if other is not held]
                self.purse.released.set()
                self._count(hold.spent, instead_of=least, on=day)

    async def _room(self, least: int, wanted: int) -> int:
        """Waits for the calls under way, if it depends on them how much is left."""
        while True:
            limits = self._limits()
            for limit in limits:
                if least > limit.tokens:
                    raise self._over(limit, least)
            short = [limit for limit in limits if limit.left < wanted]
            if any(limit.holds for limit in short):
                self.purse.released.clear()
                await self.purse.released.wait()
            elif not any(limit.elsewhere for limit in short):
                break
            elif not self.purse.today.release_abandoned():
                await asyncio.sleep(_LOOK_AGAIN)
        for limit in limits:
            if limit.left < least:
                raise self._over(limit, least)
        return min([wanted, *(limit.left for limit in limits)])

    def _limits(self) -> list[_Limit]:
        holds, limits = self.purse.holds, []
        if self.per_render is not None:
            limits.append(_Limit(None, self.per_render, self.spent, [hold for tab, hold in holds if tab is self]))
        for whose, tokens in self.per_day.items():
            today, against = self.purse.today, [hold for tab, hold in holds if whose in tab.per_day]
            elsewhere = today.held_elsewhere if whose == PROJECT else 0
            limits.append(_Limit(whose, tokens, today.so_far()[whose], against, elsewhere))
        return limits

    def _count(self, tokens: int, instead_of: int = 0, on: str = "") -> str:
        """Returns the day that it counted them on."""
        self.spent += tokens - instead_of
        if not self.per_day:
            return ""
        today = self.purse.today
        today.add(dict.fromkeys(self.per_day, tokens - (instead_of if today.day == on else 0)))
        return today.day

    def _over(self, limit: _Limit, least: int) -> OverBudget:
        whose = "the project's" if limit.whose == PROJECT else "its"
        span = "for a render" if limit.whose is None else "a day"
        tomorrow = limit.whose is not None and least <= limit.tokens
        self.ran_out |= tomorrow
        return OverBudget(
            f"over budget: a call needs up to {least:,} tokens, and {limit.spent:,} of {whose} {limit.tokens:,} "
            f"tokens {span} are spent. "
            + ("There is room again at 00:00 UTC" if tomorrow else "Raise the limit under `budget`, or send less"),
            tomorrow=tomorrow,
        )
