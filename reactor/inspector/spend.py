"""What was spent, and how that stands against the budgets."""

from reactor.app.project import Project
from reactor.app.reports.receipts import rollup, usd_per_token
from reactor.core.clock import Clock, stamp
from reactor.core.jsonvalue import Object
from reactor.ledger.history import AsOf
from reactor.ledger.spending import recorded


def spend(then: AsOf, project: Project | None) -> Object:
    """Budgets are the project's, so a ledger alone has none."""
    return rollup(then.ledger) | (_budgets(then, project) if project else {"budgets": None, "usdPerToken": None})


def _budgets(then: AsOf, project: Project) -> Object:
    from reactor.app.budgets import budget_of  # brings in the engine, which a lone ledger does without

    budget, rate = budget_of(project, then.plan), project.config.budget.rate
    today = recorded(then.ledger, stamp(Clock().now())[:10])
    limits = [
        {"node": node, "perDay": allowance.per_day, "perRender": allowance.per_render, "today": today[node or ""]}
        for node, allowance in [(None, budget.project), *budget.nodes.items()]
        if (allowance.per_day, allowance.per_render) != (None, None)
    ]
    return {"budgets": limits, "usdPerToken": None if rate is None else usd_per_token(str(rate))}
