"""`eval`: a node's answers scored against its cases, and a candidate's put beside them. No truth moves."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from heapq import nsmallest

from msgspec import structs

from reactor.app.bodies import Bodies
from reactor.app.startup import Options
from reactor.audit.derivations import DERIVATIONS
from reactor.bodies.attempt import Admitted, attempt
from reactor.core.errors import ReactorError, Rejected, UsageError
from reactor.core.jsonvalue import Object, decode, fingerprint
from reactor.core.plan import Node, Path, Plan
from reactor.core.records import FREE, Case, Cost, Stepped, Tried, Unit, Verdict
from reactor.core.render import Context, Render, RenderBody
from reactor.core.secrets import scrub
from reactor.dataflow.answers import answer_in
from reactor.dataflow.corrections import is_correctable, leaves_nothing
from reactor.dataflow.gate import Gate
from reactor.dataflow.operators import cut_down
from reactor.dataflow.world import World
from reactor.engine.budget import Purse
from reactor.engine.restore import restore
from reactor.engine.reuse import model_of, trial_address
from reactor.learning.hindsight import hindsight
from reactor.learning.setup import with_examples
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer
from reactor.memory.renders import Recalling
from reactor.models.client import Models
from reactor.planner.trials import Candidate, candidate_for
from reactor.project.budgets import budget_of
from reactor.project.config import usd_per_token
from reactor.project.project import Project
from reactor.queries.corrections import cases
from reactor.queries.estimates import Estimates
from reactor.queries.scores import Result, Score, comparison
from reactor.queries.truths import recorded_plan
from reactor.workflows.program import unattended

Write = Callable[[Callable[[Writer], object]], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Request:
    """`contract` is the text of a `file` that takes the place of the node's. An `estimate` calls no model.

    The share of cases that are right must be the `least` or more. With `learn`, it only tells what that would save.
    """

    node: str
    contract: str | None = None
    model: str | None = None
    sample: int = 0
    least: float | None = None
    estimate: bool = False
    file: str = "the candidate"
    learn: float | None = None


@dataclass(slots=True)
class _Question:
    """One unit, put to one contract. `seen` is all that its body is shown."""

    node: Node
    unit: Unit
    seen: Context
    epoch: int
    result: Result | None = None


@dataclass(slots=True)
class _Row:
    """A case, or with no `expected` an instance of the sample. The two questions are one where nothing is on trial."""

    before: _Question
    after: _Question
    expected: Object | None = None
    stands: bool = True
    worded: tuple[Path, ...] = ()


@dataclass(frozen=True, slots=True)
class _Journal:
    """A trial's steps are stored with its answer, which carries their cost. `noted` has those of all its renders."""

    ledger: Reader
    epoch: int
    noted: dict[str, Object]
    own: list[tuple[str, str]] = field(default_factory=list)

    async def recall(self, address: str) -> Object | None:
        if address in self.noted:
            return self.noted[address]
        found = self.ledger.filed("step", address)
        return decode(found.data) if found and found.data and found.entry.seq > self.epoch else None

    async def record(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.note(address, name, result, cost)

    def note(self, address: str, name: str, result: Object, cost: Cost) -> None:
        self.noted[address] = result
        self.own.append((address, name))

    async def verdict(self, approval: str) -> Verdict | None:
        return None


class Trials:
    """`ledger` is the writer's own reader, and `write` makes a change to it durable."""

    def __init__(self, project: Project, models: Models, options: Options, ledger: Reader, write: Write) -> None:
        self._project, self._models, self._options, self._ledger, self._write = project, models, options, ledger, write
        self._noted: dict[str, Object] = {}
        self._paid: list[tuple[Node, Cost]] = []

    async def run(self, request: Request) -> Object:
        with self._project.reading() as ledger:
            estimates = Estimates(ledger, running := recorded_plan(ledger))
        node = running.node(request.node)
        _require_sense(request, node)
        if request.learn is not None:
            return await asyncio.to_thread(hindsight, self._project, running, node, request.learn, DERIVATIONS)
        asking = None if request.estimate else self._models
        texts = {} if request.contract is None else {request.file: request.contract}
        candidate = await candidate_for(self._project, node, texts, asking, self._options.progress)
        plan = self._as_run(candidate, request.model)
        tried = plan.node(candidate.name)
        # Restoring a large world takes a while, and a service must go on meanwhile.
        rows, due, unusable = await asyncio.to_thread(self._gather, running, plan, node, tried, request.sample)
        open_ = list({id(q): q for row in rows for q in (row.before, row.after) if q.result is None}.values())
        found: Object = {"node": node.name, "model": self._model(tried) or None}
        if request.estimate:
            counts = {"cases": sum(row.expected is not None for row in rows)}
            found |= counts | {"sampled": len(rows) - counts["cases"], "estimate": True}
            each = [estimates.of(question.node, question.seen) for question in open_]
            found |= self._priced(sum(calls for calls, _ in each), sum(tokens for _, tokens in each))
        else:
            await self._ask_all(open_, candidate, plan)
            cost = sum((cost for _, cost in self._paid), candidate.cost)
            found |= _compared(rows, node, unattended(tried), request.least) | self._priced(cost.calls, cost.charge)
        serving = (row.after for row in rows if row.expected is None or (row.stands and tried.pure))
        answered = {question.unit.key for question in serving if question.result and question.result.truth}
        left = due.instances - len(due.covered | answered)
        calls, tokens = self._mean_paid(tried) or estimates.of(tried, due.example)
        compared = (tried.fingerprint, self._model(tried)) != (node.fingerprint, self._model(node))
        whole = {"instances": due.instances} | self._priced(round(left * calls), round(left * tokens))
        return found | {"compared": compared, "unusable": unusable, "all": whole}

    def _as_run(self, candidate: Candidate, model: str | None) -> Plan:
        plan = self._options.tools.added_to(candidate.plan, candidate.declared)
        node = plan.node(candidate.name)
        if not is_correctable(node):
            raise ReactorError(f"No model or function renders `{node.name}` under the candidate. `what-if` shows that.")
        if model is None:
            return plan
        if node.body.kind != "model":
            raise UsageError(f"`{node.name}` is no plain model node. Name the model in a copy of its contract instead.")
        if self._models.endpoint.model_for(model) != model:
            raise UsageError("The embedded model has no others beside it. Name a provider under `model` first.")
        node = structs.replace(node, body=structs.replace(node.body, model=model))
        return Plan(tuple(node if other.name == node.name else other for other in plan.nodes))

    def _model(self, node: Node) -> str:
        return self._models.endpoint.model_for(unattended(node).body.model) if node.spends else ""

    def _gather(
        self, running: Plan, plan: Plan, node: Node, tried: Node, sample: int
    ) -> tuple[list[_Row], "_Due", int]:
        """The rows, with each answer that is known, and how many cases the candidate has no inputs or fields for."""
        with self._project.reading() as ledger:
            world = restore(ledger, plan, DERIVATIONS, plan.renames(running))
            rows, unusable, corrected, score = list[_Row](), 0, set[str](), Score(tried)
            is_same = (tried.fingerprint, self._model(tried)) == (node.fingerprint, self._model(node))
            for filed in cases(ledger, node.name):
                unit = Unit(tried.name, filed.unit.key)
                now = world.work(unit, anyway=True) if world.inputs.wanted(unit) else None
                epoch, current = (now.memo.epoch, now.context.inputs) if now else (0, {})
                then = _as_seen(filed.case, node, unit.key, current)
                # A case is never shown its own answer, which its prior truth would be.
                seen = replace(now.context, prior=None) if now and filed.stands else None
                seen = seen or _as_seen(filed.case, tried, unit.key, current)
                if not (then and seen and score.asked_of(filed.case.values)):
                    unusable += 1
                    continue
                after = self._known(ledger, _Question(tried, filed.unit, seen, epoch), filed.case)
                before = after if is_same else self._known(ledger, _Question(node, filed.unit, then, epoch), filed.case)
                stands = filed.stands and now is not None
                rows.append(_Row(before, after, filed.case.values, stands, score.only_worded(filed.case)))
                corrected |= {unit.key} if filed.stands else set()
            rows += [self._sampled(ledger, world, node, unit) for unit in _sample(world, tried, sample, corrected)]
            return rows, _Due.of(world, tried), unusable

    def _sampled(self, ledger: Reader, world: World, node: Node, unit: Unit) -> _Row:
        work, tried, truth = world.work(unit, anyway=True), world.nodes[unit.node], world.head(unit).truth
        recorded = Unit(node.name, unit.key)
        before = _Question(node, recorded, work.context, work.memo.epoch, Result(truth.value() if truth else None))
        standing = ledger.head("truth", recorded)
        is_its_own = standing and (standing[0].contract, standing[0].inputs) == (tried.fingerprint, work.memo.inputs)
        if standing and is_its_own and model_of(standing[0]) == self._model(tried):
            return _Row(before, before)
        return _Row(before, self._known(ledger, _Question(tried, recorded, work.context, work.memo.epoch)))

    def _known(self, ledger: Reader, question: _Question, case: Case | None = None) -> _Question:
        """With its result, if the case or an earlier trial has this contract's and this model's answer."""
        node, model = question.node, self._model(question.node)
        if node.examples:  # its request moves with the other cases, so only the journal can tell if it was paid for
            return question
        answer = case.answer if case and (case.contract, case.model) == (node.fingerprint, model) else None
        if answer is None:
            found = ledger.filed("trial", trial_address(node, question.seen, model))
            answer = decode(found.data)["answer"] if found and found.data else None
        try:
            if answer is not None:
                question.result = Result(Gate(unattended(node)).admit(answer, question.seen))
        except Rejected:
            pass  # a check that reads the prior truth, which a case is not shown
        return question

    async def _ask_all(self, questions: list[_Question], candidate: Candidate, plan: Plan) -> None:
        options, clock = self._options, self._options.clock
        functions = {plan.node(name).name: function for name, function in options.renders.items()}
        bodies = Bodies(
            self._project, self._models, candidate.modules, functions, None, options.tools, options.concurrency
        )
        purse = Purse(budget_of(self._project, plan), self._project.reading, clock)
        made: dict[int, tuple[RenderBody, Gate]] = {}
        for node, name in {id(q.node): (q.node, q.unit.node) for q in questions}.values():
            body = bodies.paying_once(drafter := unattended(node))
            body = with_examples(body, node, name, plan, self._ledger, self._project.offline)
            body = Recalling(body, node, node.memory, self._ledger, clock) if node.memory else body
            made[id(node)] = body, Gate(drafter)
        waiting = iter(questions)

        async def work() -> None:
            for question in waiting:
                await self._ask(question, *made[id(question.node)], purse, candidate.name)
                if len(questions) > 1:
                    options.progress(f"{len(self._paid):,} of {len(questions):,} answered")

        workers = [asyncio.create_task(work()) for _ in range(min(bodies.at_once, len(questions)))]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()

    async def _ask(self, question: _Question, body: RenderBody, gate: Gate, purse: Purse, name: str) -> None:
        node, unit, model = question.node, question.unit, self._model(question.node)
        journal, address = (
            _Journal(self._ledger, question.epoch, self._noted),
            trial_address(node, question.seen, model),
        )
        tab = purse.tab(name) if node.spends else None
        scope = fingerprint([address, self._ledger.end()])
        render = Render(question.seen, funds=tab, reuses=True, id=scope, scope=scope, journal=journal)
        result = await attempt(body, gate, render)
        self._paid.append((node, result.cost))
        answer: Object | None = None
        if isinstance(result, Admitted):
            question.result, rendered = Result(result.truth), result.rendered
            # Taking it over must lose nothing that a render would have left, and pass by no person.
            is_whole = rendered.reusable and not (rendered.files or rendered.notes or rendered.choices or node.memory)
            is_whole &= gate.node is node and not node.examples
            answer = {"answer": answer_in(result.truth, gate.node)} if is_whole else None
        else:
            refused = result.stands or not (result.transient or result.suspended or node.spends)
            question.result = Result(None, scrub(result.reason), refused)

        def store(ledger: Writer) -> None:
            for step, step_name in journal.own:
                ledger.append(Stepped(step_name, step, FREE, node=unit.node, key=unit.key), self._noted[step])
            memo = address if answer else ""
            ledger.append(Tried(node.fingerprint, model, memo, result.cost, node=unit.node, key=unit.key), answer)

        if node.spends and (result.cost.calls or journal.own or answer):
            await self._write(store)

    def _mean_paid(self, node: Node) -> tuple[float, float] | None:
        """The calls and the tokens of one render in this trial."""
        paid = [cost for tried, cost in self._paid if tried is node and cost.calls]
        whole = sum(paid, FREE)
        return (whole.calls / len(paid), whole.charge / len(paid)) if paid else None

    def _priced(self, calls: int, tokens: int) -> Object:
        rate = self._project.config.budget.rate
        return {"calls": calls, "tokens": tokens, "usd": None if rate is None else tokens * usd_per_token(str(rate))}


@dataclass(frozen=True, slots=True)
class _Due:
    """The candidate's instances. A person has given every field of those that are `covered`."""

    instances: int
    covered: set[str]
    example: Context

    @classmethod
    def of(cls, world: World, node: Node) -> "_Due":
        corrected = (unit for unit in world.corrections.by_unit if unit.node == node.name and world.inputs.wanted(unit))
        covered = {u.key for u in corrected if leaves_nothing(node, world.work(u, anyway=True).corrected or {})}
        first = next(units := world.inputs.units(node.name), None)
        example = world.work(first, anyway=True).context if first else Context({})
        return cls(bool(first) + sum(1 for _ in units), covered, example)


def _sample(world: World, node: Node, size: int, but: set[str]) -> list[Unit]:
    """Instances with a truth. By their keys' hashes, so that a second trial takes the same ones."""
    found, looked_at = list[Unit](), size
    while len(found) < size:
        others = (unit for unit in world.inputs.units(node.name) if unit.key not in but)
        first = nsmallest(looked_at, others, key=lambda unit: fingerprint(unit.key))
        found = [unit for unit in first if world.head(unit).truth][:size]
        if len(first) < looked_at:
            break
        looked_at *= 8
    return found


def _require_sense(request: Request, node: Node) -> None:
    if not is_correctable(node):
        raise ReactorError(f"No model or function answers for `{node.name}`, so there is nothing to score.")
    if isinstance(request.sample, bool) or not isinstance(request.sample, int) or request.sample < 0:
        raise UsageError(f"The sample must be a number of instances, 0 or more, not {request.sample!r}.")
    if request.least is not None and not 0 <= request.least <= 1:
        raise UsageError(f"The least share that is right must be from 0 to 1, as 0.95 is for 95%, not {request.least}.")
    if request.learn is not None and request != Request(request.node, file=request.file, learn=request.learn):
        raise UsageError("`learn` goes by the answers in the ledger, so it takes no other option of a trial.")
    if request.model is not None and not request.model.strip():
        raise UsageError("Give the model's name, or leave it out.")


def _as_seen(case: Case, node: Node, key: str, current: Object) -> Context | None:
    """A case's inputs under the names that `node` has for them. What the case lacks is taken as it is now."""
    names, driver = [need.name for need in node.needs], node.driver
    stored = dict(case.inputs)
    if driver and case.each in stored and case.each not in names:
        stored[driver.name] = stored.pop(case.each)
    gone, new = [name for name in stored if name not in names], [name for name in names if name not in stored]
    if len(gone) == len(new) == 1 and gone[0].partition(".")[2] == new[0].partition(".")[2]:  # a producer's new name
        stored[new[0]] = stored[gone[0]]
    inputs = current | stored
    if any(name not in inputs for name in names):
        return None
    inputs = {need.name: cut_down(inputs[need.name], need) for need in node.needs}
    return Context(inputs, inputs[driver.name] if driver else None, key or None)


def _compared(rows: list[_Row], node: Node, tried: Node, least: float | None) -> Object:
    baseline, score = Score(node), Score(tried)
    listed = [_judged(row, baseline, score) for row in rows]
    outcomes = Counter(row["outcome"] for row in listed)
    found: Object = score.described()
    found |= {name: outcomes[name] for name in ("mended", "broke", "changed", "unanswered")}
    is_met = least is None or (bool(score.cases) and score.right >= least * score.cases - 1e-9)
    low, high = found["interval"]
    is_trial = any(row.before is not row.after for row in rows if row.expected is not None)
    verdict = comparison(outcomes["mended"], outcomes["broke"], score.cases) if is_trial else None
    return found | {
        "ok": is_met and not outcomes["unanswered"],
        "sampled": outcomes["changed"] + outcomes["same"],
        "min": least,
        "verdict": verdict,
        "tooFew": verdict == "too few"
        or (low < least < high if least is not None else not verdict and high - low > 0.2),
        "baseline": baseline.described() if is_trial else None,
        "rows": listed,
    }


def _judged(row: _Row, baseline: Score, score: Score) -> Object:
    before, after = (question.result or Result(None) for question in (row.before, row.after))
    if before.is_missing or after.is_missing:
        outcome = "unanswered"
    elif row.expected is None:
        outcome = "changed" if after.truth is None or score.differing(before.truth, after.truth) else "same"
    else:
        was, is_now = baseline.add(row.expected, before, row.worded), score.add(row.expected, after, row.worded)
        outcome = ("right" if was else "mended") if is_now else ("broke" if was else "wrong")
    return {
        "key": row.after.unit.key or None,
        "kind": "sample" if row.expected is None else "case",
        "state": None if row.expected is None else "standing" if row.stands else "lapsed",
        "outcome": outcome,
        "expected": row.expected,
        "before": before.truth,
        "after": after.truth,
        "differs": [".".join(path) for path in score.differing(before.truth, after.truth)],
        "reason": after.reason or before.reason or None,
    }
