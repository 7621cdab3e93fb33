"""Compile's questions to the model: each closed, checked by code, and asked once."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from reactor.compiler.draft import Draft
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, fingerprint, normal
from reactor.core.plan import Origin
from reactor.core.records import FREE, Cost
from reactor.models.client import Models, Unrecorded
from reactor.models.prompt import Prompt
from reactor.models.strict import closed
from reactor.rules.schema import Schema

_PAUSES = (0.5, 2.0)


@dataclass(frozen=True, slots=True)
class Reply:
    """With no `value`, take the default. The question is `open` if no model could be asked."""

    value: Json = None
    open: bool = False

    @property
    def origin(self) -> Origin:
        return "default" if self.value is None else "model"


class Oracle:
    """`memo` holds earlier answers. `keep` is told of each new one as soon as it is paid for."""

    def __init__(
        self,
        memo: Mapping[str, Json],
        models: Models | None = None,
        keep: Callable[[str, Json, Cost], None] = lambda question, answer, cost: None,
        progress: Callable[[str], None] = lambda message: None,
        fresh: bool = False,
    ) -> None:
        self._memo, self._models, self._keep, self._progress = dict(memo), models, keep, progress
        self._fresh = fresh
        self.costs: dict[str, Cost] = {}
        self.unanswered = 0

    async def choose(self, draft: Draft, topic: str, task: str, message: str, options: list[str]) -> Reply:
        reply = await self.ask(draft, topic, task, message, {"answer": {"type": "string", "enum": options}})
        return Reply(reply.value["answer"]) if reply.value else reply

    async def ask(self, draft: Draft, topic: str, task: str, message: str, members: Object) -> Reply:
        """`task` is the same for every question of its kind, so a provider caches it."""
        schema = closed(members)
        question = fingerprint([task, message, schema])[:32]
        if question not in self._memo:
            try:
                self._memo[question], cost = await self._call(draft, topic, Prompt(task, message, schema))
            except Unrecorded:
                self.unanswered += 1
                return Reply(open=True)
            self._keep(question, self._memo[question], cost)
        # The lock can be edited, so what it holds is checked like any answer.
        draft.answers[question] = answer = _checked(self._memo[question], schema)
        return Reply(answer)

    async def _call(self, draft: Draft, topic: str, prompt: Prompt) -> tuple[Json, Cost]:
        if self._models is None:
            raise Unrecorded("no model")
        self._progress(f"Compiling {draft.name}: {topic}")
        for pause in (*_PAUSES, None):
            answer = await self._models.ask(prompt, self._models.endpoint.compile_model, fresh=self._fresh)
            self.costs[topic] = self.costs.get(topic, FREE) + answer.cost
            if pause is None or not (answer.error and answer.error.transient):
                break
            await asyncio.sleep(max(pause, min(answer.error.retry_after, 60)))
        if answer.error and not answer.cost.calls:
            raise answer.error
        return _checked(answer.value, prompt.schema), answer.cost


def excerpt(words: str, limit: int = 900) -> str:
    """The start of some prose, so that no prompt grows with its contract."""
    return words if len(words) <= limit else words[:limit].rpartition(" ")[0] + " …"


def _checked(answer: Json, schema: Object) -> Json:
    with suppress(Rejected):
        Schema(schema).require(answer := normal(answer))
        return answer
    return None
