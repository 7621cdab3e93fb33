"""A budget on a worker, which has no purse. The reconciler sets tokens aside, and more if they turn out too few."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from reactor.core.funds import Hold, OverBudget


@dataclass(slots=True)
class Lease:
    """The `Funds` of one order, whose calls come one at a time. `is_all` says that the budget has no more.

    `needs` is set to the least and the most that a call wanted, if it had to be left.
    """

    tokens: int
    is_all: bool
    needs: tuple[int, int] | None = None

    @asynccontextmanager
    async def hold(self, least: int, wanted: int) -> AsyncIterator[Hold]:
        if self.tokens < (least if self.is_all else wanted):
            self.needs = least, wanted
            raise OverBudget("it goes back for more of the budget", tomorrow=True)
        hold = Hold(min(wanted, self.tokens), least)
        try:
            yield hold
        finally:
            self.tokens -= hold.spent
