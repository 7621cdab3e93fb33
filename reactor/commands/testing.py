"""`reactor test`: each `kind: test` contract renders its subject once. No ledger or lock is written."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from reactor.app.bodies import Bodies
from reactor.bodies.steps import Stopped
from reactor.core.errors import NotFoundError, suggest
from reactor.core.jsonvalue import Json, Object, brief
from reactor.core.records import FREE, Cost
from reactor.core.render import Context, Funds, Render, Rendered
from reactor.planner.planner import Planner
from reactor.project.budgets import budget_of, tab_for
from reactor.project.project import Project
from reactor.queries.receipts import tokens
from reactor.scripts.cases import OUTPUT, Case, Expectation
from reactor.scripts.tree import Formula
from reactor.scripts.values import compute, read


async def run_tests(project: Project, names: Sequence[str], progress: Callable[[str], None]) -> Object:
    """`names` picks tests by their own name, their subject's or their file's."""
    planner, models = Planner(project, tests=True), project.models()
    await planner.draft()
    cases = planner.cases
    known = {name for case in cases for name in _names(case)}
    names = [Path(name).name for name in names]
    for name in set(names) - known:
        raise NotFoundError(f"There is no test `{name}`. {suggest(name, known)}")
    results, cost = [], FREE
    try:
        if cases:
            await planner.finish(models, progress)
        bodies, budget = Bodies(project, models, planner.modules), budget_of(project, planner.plan)
        for case in planner.cases:
            if not names or _names(case) & set(names):
                progress(f"Testing {case.contract.name}")
                run = _Run(bodies, partial(tab_for, project, models, budget.per_render(case.node.name)))
                results.append(await run.case(case) | {"cost": tokens(run.cost)})
                cost += run.cost
    finally:
        await models.close()
    cost, failed = sum(planner.costs.values(), cost), sum(not result["ok"] for result in results)
    counts = {"ok": not failed, "passed": len(results) - failed, "failed": failed}
    return counts | {"tests": results, "cost": tokens(cost) | {"calls": cost.calls}}


def _names(case: Case) -> set[str]:
    return {case.contract.name, case.contract.subject, Path(case.contract.file).name}


class _Run:
    def __init__(self, bodies: Bodies, funds: Callable[[], Funds | None]) -> None:
        self._bodies, self._funds = bodies, funds
        self.cost: Cost = FREE

    async def case(self, case: Case) -> Object:
        test, context = case.contract, case.context
        found = {"name": test.name, "subject": test.subject, "file": test.file, "line": test.line}
        outcome = await self._bodies.gated(case.node)(Render(context, funds=self._funds()))
        self.cost += outcome.cost
        if not isinstance(outcome, Rendered):
            return found | {"ok": False, "reason": outcome.reason, "output": None, "expectations": []}
        checked = [await self._check(expectation, outcome.output, context) for expectation in case.expectations]
        unmet = next((f"{each['words']}: {each['reason']}" for each in checked if not each["ok"]), None)
        return found | {"ok": not unmet, "reason": unmet, "output": outcome.output, "expectations": checked}

    async def _check(self, expectation: Expectation, truth: Json, context: Context) -> Object:
        test, seen = expectation.test, {"truth": truth, "inputs": context.inputs}
        try:
            if isinstance(test, Formula):
                given = {"prior": context.prior, "item": context.item, "key": context.key}
                values = dict.fromkeys(OUTPUT, truth) | given | truth | seen
                answer = compute(test, [read(name, values.get(name.name)) for name in test.names])
            else:
                outcome = await self._bodies.gated(test)(Render(Context(seen), funds=self._funds()))
                self.cost += outcome.cost
                if not isinstance(outcome, Rendered):
                    raise Stopped(outcome)
                answer = dict(outcome.output)["answer"]  # type: ignore[call-overload]
            wrong = f"it gave {brief(answer)}, where {brief(expectation.wanted)} is expected"
            reason = None if answer is expectation.wanted else wrong
        except Stopped as stopped:
            reason = stopped.outcome.reason
        said = {"words": expectation.words, "line": expectation.line, "expected": expectation.wanted}
        return said | {"by": "code" if isinstance(test, Formula) else "model", "ok": not reason, "reason": reason}
