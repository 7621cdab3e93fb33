"""A render in steps, each done once.

A body runs from its start at every try. The steps that it has already done come back from the journal at no cost,
which is how it resumes after a crash, a failure or a wait for a person.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Json, Object, copy, fingerprint, normal
from reactor.core.published import add_file, pack, unpack
from reactor.core.records import FREE, Ask, Verdict
from reactor.core.render import Choice, Context, Failed, Outcome, Render, RenderBody, Rendered, Suspended

MOST_STEPS = 10_000
_FLIGHTS: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str], asyncio.Lock] = WeakValueDictionary()


def flight(address: str) -> asyncio.Lock:
    """Of two renders that take one step at the same time, the second waits, and then finds it in the journal."""
    return _FLIGHTS.setdefault((asyncio.get_running_loop(), address), asyncio.Lock())


class Stopped(Exception):
    """A step failed, or cannot go on yet."""

    def __init__(self, outcome: Failed | Suspended) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


class Steps:
    """Gathers what the steps of one try cost, published and chose."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._known: dict[str, Object] = {}
        self._files: dict[str, bytes] = {}
        self._verdicts: dict[str, None] = {}
        self._notes: dict[str, list[Object]] = {}
        self._taken, self._reusable, self._refused = 0, True, False
        self.cost, self.corrected = FREE, render.corrected or {}
        self.choices: list[Choice] = []

    async def run(self, steps: Callable[[], Awaitable[object]]) -> Outcome:
        """The outcome of the whole render, whose output `steps` returns."""
        try:
            output = await steps()
        except Stopped as stopped:
            if isinstance(stopped.outcome, Failed):
                return replace(stopped.outcome, cost=self.cost, stands=self._refused and not stopped.outcome.transient)
            return replace(stopped.outcome, cost=self.cost)
        except ReactorError as error:
            return Failed(str(error), self.cost, stands=self._refused)
        verdicts, choices = tuple(self._verdicts), tuple(self.choices)
        return Rendered(
            output,
            self.cost,
            reusable=self._reusable,
            files=self._files,
            verdicts=verdicts,
            choices=choices,
            stepped=True,
            notes=tuple(note for notes in self._notes.values() for note in notes),
        )

    async def once(self, name: str, identity: Json, body: RenderBody, context: Context, place: Json = None) -> Json:
        """The output of `body`, run only if no step with this `identity` has been. Raises `Stopped`.

        `identity` must cover all that can change the output. Any render may reuse the step, unless its result is not
        reusable or it has a `place`. Then it is this render's own, and runs once for each place.
        """
        self._taken += 1
        if self._taken > MOST_STEPS:
            raise Stopped(Failed(f"it took more than {MOST_STEPS:,} steps, which is the limit"))
        # Only a step that is given a partial input is told, so that the others are not paid for again.
        whole = self._render.context
        if missing := {
            name: lack for name, lack in whole.missing.items() if _holds(context.inputs, whole.inputs[name])
        }:
            identity, context = [identity, missing], replace(context, missing=missing)
        # So it is with a part, under the name that the step has for it.
        for given, value in context.inputs.items() if whole.part else ():
            if not context.part and _holds({given: value}, whole.inputs[whole.part["input"]]):
                context = replace(context, part=whole.part | {"input": given})
                identity = [identity, context.part]
        own = fingerprint(["own", self._render.scope, place, identity])
        shared = own if place is not None else fingerprint(["shared", identity])
        async with flight(shared):
            result = self._known.get(own) or await self._recall(own, shared)
            result = self._known[own] = result or await self._take(name, body, context, own, shared)
        self._reusable = self._reusable and result.get("reusable", True)
        self._verdicts.update(dict.fromkeys(result.get("verdicts", ())))
        self._notes[own] = result.get("notes", [])
        for file, packed in result.get("files", {}).items():
            add_file(self._files, file, unpack(packed))
        return copy(result["output"])

    async def ask(self, place: Json, question: str, details: Object, options: Sequence[str] = ()) -> Verdict:
        """What a person said of exactly these `details`. Raises `Stopped` until one has."""
        approval = fingerprint([self._render.scope, place, question, details, list(options)])[:16]
        journal = self._render.journal
        if not (verdict := journal and await journal.verdict(approval)):
            ask = Ask(approval, question, details, tuple(options))
            raise Stopped(Suspended(f"waiting for approval {approval}: {question}", ask=ask))
        self._verdicts[approval], self._reusable = None, False
        return verdict

    async def _recall(self, *addresses: str) -> Object | None:
        for address in dict.fromkeys(addresses):
            if self._render.journal and (result := await self._render.journal.recall(address)):
                return result
        return None

    async def _take(self, name: str, body: RenderBody, context: Context, own: str, shared: str) -> Object:
        render = self._render
        attempt, context = fingerprint([render.id, own]), replace(context, recall=render.context.recall)
        reuses = render.reuses and shared != own
        step = Render(context, render.fresh, render.funds, reuses, id=attempt, scope=own, journal=render.journal)
        outcome = await body(replace(step, in_code=render.in_code))
        self.cost += outcome.cost
        if not isinstance(outcome, Rendered):
            self._refused |= isinstance(outcome, Failed) and outcome.stands
            raise Stopped(outcome)
        result: Object = {"output": normal(outcome.output)}
        result |= {} if outcome.reusable else {"reusable": False}
        result |= {"verdicts": list(outcome.verdicts)} if outcome.verdicts else {}
        result |= {"notes": list(outcome.notes)} if outcome.notes else {}
        result |= {"files": {file: pack(data) for file, data in outcome.files.items()}} if outcome.files else {}
        if render.journal:
            # The steps inside a step have said what they cost.
            cost = FREE if outcome.stepped else outcome.cost
            await render.journal.record(shared if outcome.reusable else own, name, result, cost)
        return result


def _holds(holder: Json, value: Json, depth: int = 2) -> bool:
    members = holder.values() if isinstance(holder, dict) and depth else ()
    return any(member == value or _holds(member, value, depth - 1) for member in members)
