"""A session's calls to the model, within its bounds."""

from collections.abc import Awaitable, Callable
from functools import partial

from reactor.bodies.session.tape import Tape
from reactor.core.funds import OverBudget
from reactor.core.jsonvalue import Json, Object, encode, normal
from reactor.core.records import FREE
from reactor.core.render import Render
from reactor.core.secrets import Secrets
from reactor.models.client import Answer, Models
from reactor.models.prompt import BadAnswer, Prompt, TooLong


class Turns:
    """`cost` is what this try has spent. Turns that an earlier try paid for count toward the limit on turns too."""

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
