"""The `budget` of reactor.yml, in tokens."""

from reactor.core.clock import Clock
from reactor.core.errors import ReactorError
from reactor.core.plan import Plan
from reactor.engine.budget import Allowance, Budget, Purse, Tab
from reactor.ledger.spending import PROJECT
from reactor.models.client import Models
from reactor.project import config
from reactor.project.project import Project


def budget_of(project: Project, plan: Plan | None = None) -> Budget:
    """In tokens. Money is changed at the budget's `rate`. With no plan, it has the project's limits alone."""
    stated = project.config.budget

    def allowance(limits: config.Spending) -> Allowance:
        return Allowance(
            least(limits.tokens_per_render, limits.usd_per_render), least(limits.tokens_per_day, limits.usd_per_day)
        )

    def least(tokens: int | None, usd: float | None) -> int | None:
        if usd is not None and stated.rate is None:
            raise ReactorError("a limit in dollars needs a `rate`, such as `$3/Mtok`.")
        price = 0 if usd is None else config.usd_per_token(str(stated.rate))
        bought = round(usd / price) if usd is not None and price else None
        return min((limit for limit in (tokens, bought) if limit is not None), default=None)

    try:
        nodes = {plan.node(name).name: allowance(own) for name, own in stated.nodes.items()} if plan else {}
        return Budget(allowance(stated), nodes)
    except ReactorError as error:
        raise project.config_file.error(("budget",), str(error)) from None


def tab_for(project: Project, models: Models, per_render: int | None = None, clock: Clock | None = None) -> Tab | None:
    """For spending outside the engine, which the project's day counts too. Cassettes alone spend nothing."""
    budget = budget_of(project)
    per_day = budget.per_day(PROJECT) if models.live else {}
    if not per_day and per_render is None:
        return None
    return Tab(Purse(budget, project.reading, clock or Clock()), per_day, per_render)
