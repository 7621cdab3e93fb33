"""Runs a script's statements. Only its calls cost anything, so it starts from the top at every try."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from reactor.bodies.steps import Steps
from reactor.core.jsonvalue import Json, Object, brief, fingerprint
from reactor.core.render import Choice
from reactor.scripts import tree
from reactor.scripts.tree import Join, Term
from reactor.scripts.values import (
    Returned,
    Scope,
    Thrown,
    as_count,
    as_list,
    as_text,
    bounded,
    compute,
    follow,
    past_limit,
    read,
)

_MOST_STATEMENTS = 200_000
_MOST_OPEN_ROUNDS = 100
_MOST_DEPTH = 100


class Interpreter:
    """`call` makes a call with these arguments."""

    def __init__(self, steps: Steps, call: Callable[[tree.Call, Object, Scope], Awaitable[Json]]) -> None:
        self._steps, self._call, self._done = steps, call, 0
        self.caught_any = False

    async def routine(self, body: list[Term], scope: Scope) -> Json:
        """The value of a script or a block that is called from a scope one less deep."""
        if scope.depth > _MOST_DEPTH:
            raise past_limit(f"its blocks and functions are nested more than {_MOST_DEPTH} deep")
        # A task has a stack of its own, so the depth does not depend on Python's limit.
        return await asyncio.create_task(self._value_of(body, scope))

    async def _value_of(self, body: list[Term], scope: Scope) -> Json:
        try:
            return await self._block(body, scope)
        except Returned as returned:
            return returned.value

    async def _block(self, body: list[Term], scope: Scope) -> Json:
        value = None
        for term in body or [tree.Value()]:
            self._done += 1
            if self._done > _MOST_STATEMENTS:
                raise past_limit(f"the script ran more than {_MOST_STATEMENTS:,} statements")
            if not self._done % 256:
                await asyncio.sleep(0)
            value = await self.run(term, scope)
        return value

    async def run(self, term: Term, scope: Scope) -> Json:
        match term:
            case tree.Value():
                return term.value
            case tree.Name():
                return follow(term, scope.get(term.name), [await self.run(part, scope) for part in term.path])
            case tree.Formula():
                return compute(term, [read(name, scope.get(name.name)) for name in term.names])
            case tree.Text():
                return bounded(
                    "".join([p if isinstance(p, str) else as_text(await self.run(p, scope)) for p in term.parts])
                )
            case tree.Items():
                return bounded([await self.run(item, scope) for item in term.items])
            case tree.Record():
                return bounded(await self._members(term.members, scope))
            case tree.Bind():
                return self._bind(term, await self.run(term.value, scope), scope)
            case tree.Call():
                return await self._call(term, await self._members(term.arguments, scope), scope)
            case tree.If():
                for test, body in term.branches:
                    if await self.run(test, scope):
                        return await self._block(body, scope)
                return await self._block(term.otherwise, scope)
            case tree.Return():
                raise Returned(await self.run(term.value, scope))
            case tree.Group():
                return await (self._value_of if term.used else self._block)(term.body, scope)
            case tree.Invoke():
                block = scope.script.blocks[term.block]
                given = await self._members(dict(zip(block.parameters, term.arguments, strict=True)), scope)
                inner = replace(scope, values=given, outer=scope.top, keeps=True, depth=scope.depth + 1)
                return await self.routine(block.body, inner)
            case tree.Loop():
                return await self._loop(term, scope)
            case tree.Each():
                return bounded(await self._each(term, scope))
            case tree.Parallel():
                return await self._parallel(term, scope)
            case tree.Choose(judge=tree.Call() as judge):
                chosen, options = await self.run(judge, scope), dict(term.options)
                self._steps.choices.append(Choice(term.criteria, tuple(options), chosen, "model"))
                return await self._block(options[chosen], scope)
            case tree.Try():
                return await self._try(term, scope)
            case tree.Throw():
                raise await self._thrown(term, scope)
            case tree.Approval():
                return await self._approval(await self.run(term.subject, scope), scope)
        raise AssertionError(f"compile left a {type(term).__name__} in the program")

    async def _members(self, members: dict[str, Term], scope: Scope) -> Object:
        return {name: await self.run(member, scope) for name, member in members.items()}

    def _bind(self, bind: tree.Bind, value: Json, scope: Scope) -> Json:
        for name in bind.names:
            own = follow(tree.Name(f"{{{name}}}"), value, [name]) if bind.unpacks else value
            (scope.assign if bind.how == "set" else scope.bind)(name, own)
        return value

    async def _loop(self, loop: tree.Loop, scope: Scope) -> Json:
        """With no test, `most` is a count. With one it is a bound, and the test follows the last round too."""
        most, value, rounds = loop.most and as_count(await self.run(loop.most, scope)), None, 0
        while loop.test or rounds != most:
            inner = scope.inner({loop.counter: rounds + 1} if loop.counter else {})
            unset = (not inner.holder(n) or (loop.until and inner.get(n) is None) for n in loop.reads)
            if loop.test and (rounds or not any(unset)) and bool(await self.run(loop.test, inner)) == loop.until:
                break
            if rounds == most:
                raise Thrown(f"a loop was not done after {most:,} rounds, which is its `max` and so the limit")
            if most is None and rounds == _MOST_OPEN_ROUNDS:
                raise past_limit(f"a loop with no `(max: N)` went on for more than {_MOST_OPEN_ROUNDS} rounds")
            value, rounds = await self._block(loop.body, inner), rounds + 1
        return value

    async def _each(self, each: tree.Each, scope: Scope) -> Json:
        pairs = as_list(await self.run(each.source, scope))
        if each.most and len(pairs) > (most := as_count(await self.run(each.most, scope))):
            raise Thrown(f"a loop has {len(pairs):,} items, and its `max` of {most:,} is the limit")
        if each.how == "reduce":
            total = pairs[0][0] if pairs else None
            for item, _ in pairs[1:]:
                total = await self._value_of(each.body, scope.inner(_named(each, (total, item)), keeps=True))
            return total
        if each.join:
            strands = zip(pairs, scope.strand.fork(len(pairs)), strict=True)
            scopes = [scope.inner(_named(each, pair), keeps=True, strand=strand) for pair, strand in strands]
            return value_of(
                each.join, await self._join(each.join, [partial(self._value_of, each.body, s) for s in scopes])
            )
        run, staged = (self._block, False) if each.how == "for" else (self._value_of, True)
        values = [await run(each.body, scope.inner(_named(each, pair), keeps=staged)) for pair in pairs]
        return [item for (item, _), kept in zip(pairs, values, strict=True) if kept] if each.how == "filter" else values

    async def _parallel(self, parallel: tree.Parallel, scope: Scope) -> Json:
        scopes = [scope.inner({}, keeps=True, strand=strand) for strand in scope.strand.fork(len(parallel.branches))]
        branches = [partial(self._block, [term], inner) for term, inner in zip(parallel.branches, scopes, strict=True)]
        outcomes = await self._join(parallel.join, [*branches])
        for n, outcome in outcomes.items():
            branch = parallel.branches[n]
            failed = branch.names if isinstance(outcome, Thrown) and isinstance(branch, tree.Bind) else ()
            for name, value in (scopes[n].values | dict.fromkeys(failed, _shown(outcome))).items():
                scope.bind(name, value)
        return value_of(parallel.join, outcomes)

    async def _join(self, join: tree.Join, branches: list[Callable[[], Awaitable[Json]]]) -> dict[int, Json | Thrown]:
        outcomes = await _joined(join, branches)
        self.caught_any |= len(outcomes) < len(branches) or any(isinstance(o, Thrown) for o in outcomes.values())
        return outcomes

    async def _try(self, term: tree.Try, scope: Scope) -> Json:
        """`finally` does not run for a wait, which will come this way again, or for a bound."""
        try:
            try:
                value = await self._block(term.body, scope)
            except Thrown as thrown:
                if term.catch is None:
                    raise
                self.caught_any = True
                inner = scope.inner({term.error: thrown.value} if term.error else {})
                value = await self._block(term.catch, replace(inner, caught=thrown))
        except (Thrown, Returned):
            await self._block(term.last, scope)
            raise
        await self._block(term.last, scope)
        return value

    async def _thrown(self, term: tree.Throw, scope: Scope) -> Thrown:
        value = term.value and await self.run(term.value, scope)
        if scope.caught and (term.value is None or value is scope.caught.value):
            return scope.caught
        said = value[:1000] if isinstance(value, str) else brief(value, 1000)
        return Thrown(f"the script threw: {said}", value if isinstance(value, dict) else {"message": as_text(value)})

    async def _approval(self, subject: Json, scope: Scope) -> Json:
        question, details = (subject, {}) if isinstance(subject, str) else ("Approve this?", {"subject": subject})
        verdict = await self._steps.ask(scope.strand.place(fingerprint(subject)), question, details)
        if not verdict.approved:
            raise Thrown(f"rejected by {verdict.by}" + (f": {verdict.note}" if verdict.note else ""))
        return {"by": verdict.by, "note": verdict.note}


def value_of(join: Join, outcomes: dict[int, Json | Thrown]) -> Json:
    values = [_shown(outcome) for outcome in outcomes.values()]
    return next(iter(values), None) if join.wait == "first" else values


async def _joined(join: Join, branches: Sequence[Callable[[], Awaitable[Json]]]) -> dict[int, Json | Thrown]:
    """By branch, in order: the results that count, and with `continue` the failures too."""
    racing = join.wait != "all"
    results: dict[int, Json] = {}
    failures: dict[int, Thrown] = {}
    ends: list[Exception] = []

    async def run(n: int) -> None:
        try:
            results[n] = await branches[n]()
        except Thrown as thrown:
            failures[n] = thrown
            if join.on_fail == "fail-fast" and not racing:
                ends.append(thrown)
        except Exception as error:
            ends.append(error)
        # Here and not after a wait, in which a branch that has lost could start another call.
        if ends or (racing and len(results) >= join.count):
            for task in tasks:
                task.cancel()

    tasks = [asyncio.create_task(run(n)) for n in range(len(branches))]
    await asyncio.gather(*tasks, return_exceptions=True)
    if ends:
        raise ends[0]
    if racing and len(results) < join.count and join.on_fail == "fail-fast":
        raise failures[min(failures)] if failures else Thrown(f"there are fewer than {join.count} branches to wait for")
    kept = failures if join.on_fail == "continue" and (not racing or len(results) < join.count) else {}
    return dict(sorted((results | kept).items()))


def _shown(outcome: Json | Thrown) -> Json:
    return {"error": outcome.outcome.reason} if isinstance(outcome, Thrown) else outcome


def _named(each: tree.Each, values: tuple[Json, Json]) -> Object:
    return dict(zip(each.names, values, strict=False))
