"""A session's turns and tool calls, kept so that none is paid for or done twice.

A session always runs from its start. A step is named by all that was asked before it, so the steps of an earlier try
come back for exactly as long as this one asks the same.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from reactor.core.jsonvalue import Json, Object, encode, fingerprint, normal
from reactor.core.records import FREE, Cost
from reactor.core.render import Journal, OverBudget, Render
from reactor.core.secrets import Secrets
from reactor.models.client import Answer, Models
from reactor.models.prompt import BadAnswer, Prompt, TooLong, without_recall


class Tape:
    """`seed` covers what the tools can see. `spare` stands in where a render has no journal."""

    def __init__(self, render: Render, models: Models, seed: str, spare: dict[str, Object]) -> None:
        self._journal: Journal | None = render.journal
        self._models, self._spare = models, spare
        self._scope, self._take, self._past = [render.scope, seed], 0, seed

    async def open(self) -> None:
        while await self._recall("closed"):
            self._take += 1

    async def close(self) -> None:
        """The next try starts afresh, since these steps would only lead it to the same end."""
        await self._record("closed", "session closed", {"take": self._take}, FREE)

    def place(self, asked: Json) -> str:
        """Names the step that comes next, if it asks this."""
        return fingerprint([self._past, without_recall(asked)])

    def advance(self, place: str) -> None:
        self._past = place

    async def turn(self, place: str) -> Object | None:
        return await self._recall(place)

    async def record_turn(self, place: str, result: Object, cost: Cost) -> None:
        await self._record(place, "turn", result, cost)

    async def call(self, place: str) -> Object | None:
        """A tool looks at the world, so a cassette answers for it only where no model may be called."""
        cassettes = None if self._models.live else self._models.cassettes
        return await self._recall(place) or (cassettes.replay({"step": place}) if cassettes else None)

    async def record_call(self, place: str, name: str, result: Object, exact: bool = True) -> None:
        """A result that is not `exact` will do for a cassette, after which no real command reads its files."""
        if exact:
            await self._record(place, name, result, FREE)
        if self._models.live and self._models.cassettes:
            self._models.cassettes.record({"step": place}, result)

    async def _recall(self, place: str) -> Object | None:
        address = self._address(place)
        return await self._journal.recall(address) if self._journal else self._spare.get(address)

    async def _record(self, place: str, name: str, result: Object, cost: Cost) -> None:
        if self._journal:
            await self._journal.record(self._address(place), name, result, cost)
        else:
            self._spare[self._address(place)] = result

    def _address(self, place: str) -> str:
        return fingerprint(["session", *self._scope, self._take, place])


class Turns:
    """A session's calls to the model. `cost` is this try's, but an earlier try's turns count toward the limit too."""

    def __init__(self, render: Render, models: Models, model: str, tape: Tape, secrets: Secrets) -> None:
        self._models, self._model, self._tape, self._secrets = models.within(render.funds), model, tape, secrets
        self._fresh, self._taken = render.fresh, 0
        self.cost = FREE

    @property
    def has_begun(self) -> bool:
        return self._taken > 0

    def require_another(self) -> None:
        if self._taken >= (most := self._models.endpoint.settings.max_turns):
            raise BadAnswer(f"it gave no answer in {most:,} turns, which is the limit. See `model.max_turns`.")

    async def send(self, answer: Object, request: Object) -> Object:
        """The model's message. `answer` is the schema of what the conversation is to end in."""
        size = len(encode([request["messages"], request.get("tools")])) // 4
        if (context := self._models.endpoint.context) and size > context:
            raise TooLong(f"its prompt is about {size:,} tokens, and `model.context` is {context:,}. Raise that.")
        ask = partial(self._models.turn, request, answer, fresh=self._fresh, scrub=self._secrets.text)
        return dict(await self._take(request, ask))

    async def ask(self, prompt: Prompt) -> Json:
        """One call with a response schema, and so with no tools."""
        ask = partial(self._models.ask, prompt, self._model, fresh=self._fresh, scrub=self._secrets.text)
        return await self._take(prompt.message, ask)

    async def _take(self, asked: Json, ask: Callable[[], Awaitable[Answer]]) -> Json:
        self.require_another()
        place = self._tape.place(asked)
        if not (turn := await self._tape.turn(place)):
            answer = await ask()
            self.cost += answer.cost
            if isinstance(answer.error, OverBudget) and self._taken and not answer.error.tomorrow:
                raise BadAnswer(f"at turn {self._taken + 1} it is {answer.error}.")
            if answer.error:
                raise answer.error
            await self._tape.record_turn(place, turn := {"said": normal(answer.value)}, answer.cost)
        self._tape.advance(place)
        self._taken += 1
        return turn["said"]
