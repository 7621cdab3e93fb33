"""What was spent, and how that stands against the budgets."""

from reactor.app.project import Project
from reactor.app.reports.receipts import rollup, usd_per_token
from reactor.core.clock import Clock, stamp
from reactor.core.jsonvalue import Object
from reactor.inspector.moment import Moment
from reactor.ledger.spending import recorded


def spend(moment: Moment, project: Project | None) -> Object:
    """Budgets are the project's, so a ledger alone has none."""
    return rollup(moment.ledger) | (_budgets(moment, project) if project else {"budgets": None, "usdPerToken": None})


def _budgets(moment: Moment, project: Project) -> Object:
    from reactor.app.budgets import budget_of  # brings in the engine, which a lone ledger does without

    budget, rate = budget_of(project, moment.plan), project.config.budget.rate
    today = recorded(moment.ledger, stamp(Clock().now())[:10])
    limits = [
        {"node": node, "perDay": allowance.per_day, "perRender": allowance.per_render, "today": today[node or ""]}
        for node, allowance in [(None, budget.project), *budget.nodes.items()]
        if (allowance.per_day, allowance.per_render) != (None, None)
    ]
    return {"budgets": limits, "usdPerToken": None if rate is None else usd_per_token(str(rate))}
