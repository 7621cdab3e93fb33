"""A dear edit: asking a person before it is taken up, and doing as they say."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec import to_builtins
from msgspec.structs import replace

from reactor.app.startup import Options
from reactor.bodies.modules import Modules
from reactor.core.errors import ConflictError, ReactorError
from reactor.core.jsonvalue import Object, fingerprint
from reactor.core.plan import Plan
from reactor.core.records import Ask, Kept, Question, Unit, Verdict
from reactor.dataflow.kept import EVERYTHING, FROM_NOW_ON, kept_under
from reactor.engine.approvals import check_choice, require_unanswered
from reactor.engine.calls import Call
from reactor.engine.reconciler import Reconciler
from reactor.ledger.edits import asked_edit, mark_of
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer
from reactor.models.settings import Endpoint
from reactor.planner.trials import parts_of
from reactor.project.config import usd_per_token
from reactor.project.project import Project
from reactor.project.writing import log
from reactor.queries.estimates import dollars
from reactor.targets.notices import Notices
from reactor.targets.rules import rules_of

Write = Callable[[Callable[[Writer], object]], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Edit:
    """The `project` as it is now on disk, and its `plan`."""

    project: Project
    plan: Plan
    endpoint: Endpoint
    options: Options

    async def waits(self, ledger: Reader, write: Write, notifying: Project) -> Ask | None:
        """What a person has yet to approve, if anything. It asks them if it must, by the rules of `notifying`."""
        compiled, asked = ledger.compiled(), asked_edit(ledger)
        limit, mark = self.project.config.budget.calls_per_edit, mark_of(self.plan)
        is_open = asked and not (asked.verdict and asked.verdict.approved)
        if asked and asked.question.edit == mark:
            if not is_open:
                return None
            is_dear = asked.verdict or asked.ask.details["calls"] > limit
            if is_dear and self.options.dear_edits != "take":
                return asked.ask
        # One more keystroke must not slip an edit past the person who is being asked about it.
        elif compiled and self.options.dear_edits in (("ask", "heed") if is_open else ("ask",)):
            is_edited = mark != mark_of(compiled[1])
            if is_edited and (ask := await asyncio.to_thread(self._ask, compiled[1], limit)):
                await write(lambda writer: self._put(writer, ask, compiled[1], notifying))
                log.warning("%s\nThe last plan goes on meanwhile. %s", ask.question, how_to_answer(ask))
                return ask
        if (last := ledger.head("question", Unit(""))) and last[0].approval:
            await write(lambda writer: writer.append(Question()))
        return None

    def _ask(self, running: Plan, limit: int) -> Ask | None:
        from reactor.queries.edits import bill_for

        models = {node.name: self.endpoint.model_for(node.body.model) for node in self.plan.nodes if node.spends}
        if not models:
            return None
        with self.project.reading() as ledger:
            bill, end = bill_for(ledger, running, self.plan, models, self.options.clock, limit), ledger.end()
        if (calls := sum(bill.calls.values())) <= limit:
            return None
        details: Object = {"calls": calls, "tokens": bill.tokens, "nodes": bill.calls}
        estimate = f"about {bill.tokens:,} tokens"
        if (rate := self.project.config.budget.rate) is not None:
            details["usd"] = round(bill.tokens * usd_per_token(str(rate)), 4)
            estimate += f" or {dollars(details['usd'])}"
        names = ", ".join(f"`{name}`" for name in list(bill.calls)[:3]) + " and others" * (len(bill.calls) > 3)
        question = f"An edit would make up to {calls:,} model calls for {names}, {estimate}. Take it up?"
        options = (EVERYTHING, FROM_NOW_ON) if self._edited(running) else ()
        return Ask(fingerprint([mark_of(self.plan), end])[:16], question, details, options)

    def _edited(self, running: Plan) -> dict[str, str]:
        """The new contract of each node whose truths could stay, by the name that it runs under."""
        renamed, now = self.plan.renames(running), {node.name: node for node in self.plan.nodes}
        pairs = ((old, now.get(renamed.get(old.name, old.name))) for old in running.nodes)
        return {
            old.name: new.fingerprint
            for old, new in pairs
            if new and new.fingerprint != old.fingerprint and not (new.gateway or new.watches)
        }

    def _put(self, ledger: Writer, ask: Ask, running: Plan, notifying: Project) -> None:
        question = Question(ask.id, mark_of(self.plan), mark_of(running), self._edited(running))
        entry_hash = ledger.append(question, ask)
        notices = Notices(rules_of(notifying, running), running, ledger, notifying.name)
        dearest = replace(question, node=next(iter(ask.details["nodes"])))  # whose rules are told too
        notices.announce(dearest, entry_hash, ask)


def how_to_answer(ask: Ask) -> str:
    later = f", with `--choice {FROM_NOW_ON}` to keep the truths that stand" if ask.options else ""
    return f"Answer with `reactor approve {ask.id}`{later}, or with `reactor reject {ask.id}`."


def is_about_edit(ledger: Reader, approval: str) -> bool:
    filed = ledger.filed("question", approval)
    return bool(filed and filed.entry.edit)


def answer(reconciler: Reconciler, call: Call, verdict: Verdict) -> None:
    """Raises `ReactorError` before anything is written. A plain yes is for everything."""
    ledger, world = reconciler.ledger, reconciler.world
    require_unanswered(verdict.approval, ledger.read)
    if not (asked := asked_edit(ledger.read)) or asked.ask.id != verdict.approval:
        raise ConflictError(
            f"`{verdict.approval}` is void: the contracts have changed since it was asked. "
            "`reactor approvals` shows what is asked now."
        )
    if verdict.approved and asked.ask.options:
        verdict.choice = verdict.choice or EVERYTHING
    check_choice(verdict, asked.ask.options)
    ledger.append(verdict)
    for name, contract in asked.question.contracts.items() if verdict.choice == FROM_NOW_ON else ():
        running = world.nodes[name].fingerprint
        earlier = tuple(c for c in (*kept_under(world.kept.get(Unit(name)), running), running) if c != contract)
        world.apply(Kept(contract, earlier, verdict.approval, node=name), None, ledger.append)


def require_runnable(earlier: Plan, edited: Plan, modules: Modules) -> None:
    """A plan holds its contracts, but not the Python that it calls, nor where its reflexes send their firings."""
    for body in (part for part in parts_of(to_builtins(earlier)) if part.get("kind") == "python" and "code" in part):
        if not body.get("function") or modules.fingerprint(body["function"]) != body.get("code"):
            raise ReactorError(f"the code of `{body.get('function') or 'a render'}` has changed")
    for name in {node.name for node in earlier.nodes if node.watches} - {node.name for node in edited.nodes}:
        raise ReactorError(f"the reflex `{name}` is gone")
