"""Compile's questions to the model: each closed, checked by code, and asked once."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from reactor.compiler.draft import Draft
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, fingerprint, normal
from reactor.core.plan import Node, Origin, Topic
from reactor.core.records import FREE, Cost
from reactor.dataflow.schema import Schema
from reactor.models.client import Models
from reactor.models.prompt import BadAnswer, Prompt, Unrecorded
from reactor.models.strict import closed

_PAUSES = (0.5, 2.0)


@dataclass(frozen=True, slots=True)
class Reply:
    """With no `value`, take the default. The question is `open` if no model could be asked."""

    value: Json = None
    open: bool = False

    @property
    def origin(self) -> Origin:
        return "default" if self.value is None else "model"


@dataclass(frozen=True, slots=True)
class Question:
    """A closed question, of which one answer `agrees` with what code has guessed."""

    task: str
    message: str
    options: tuple[str, ...] = ("yes", "no")
    agrees: str = "yes"


@dataclass(frozen=True, slots=True)
class Guess:
    """What code makes of some `words` in English."""

    topic: Topic
    outcome: str
    words: str
    pin: str = ""


@dataclass(frozen=True, slots=True)
class Confirmation:
    """A guess is `held` if an earlier plan rests on it, and `unasked` if no model gave an answer."""

    word: Literal["confirmed", "held", "denied", "unasked"]

    @property
    def stands(self) -> bool:
        return self.word in ("confirmed", "held")

    def record(self, draft: Draft, guess: Guess) -> None:
        origin: Origin = "model" if self.word == "confirmed" else "guess"
        outcome = guess.outcome + (", though the model reads it otherwise" if self.word == "denied" else "")
        draft.decide(guess.topic, outcome, origin, guess.words, guess.pin, open=not self.stands)


def one_for_all(name: str) -> str:
    return f"one truth over all of `{name}`"


def held_guesses(nodes: Iterable[Node]) -> Iterator[tuple[str, str, str]]:
    """The node, outcome and words of each guess that these nodes rest on, and that is not open."""
    for node in nodes:
        for decision in node.decisions:
            # The second edition called a guess `stated`, and did not record that it kept one truth for all items.
            if not decision.open and (decision.origin == "guess" or (node.edition == 2 and decision.pin)):
                yield node.identity, decision.outcome, decision.words
                if node.edition == 2 and decision.topic == "wiring":
                    yield from ((node.identity, one_for_all(need.name), decision.words) for need in node.needs)


class Questions:
    """`memo` holds earlier answers. `keep` is told of each new one as soon as it is paid for.

    A compile can go on without a model for its `unconfirmed` guesses, but wants one for its `unanswered` questions.
    """

    def __init__(
        self,
        memo: Mapping[str, Json],
        models: Models | None = None,
        keep: Callable[[str, Json, Cost], None] = lambda question, answer, cost: None,
        progress: Callable[[str], None] = lambda message: None,
        fresh: bool = False,
        held: Iterable[tuple[str, str, str]] = (),
    ) -> None:
        self._memo, self._models, self._keep, self._progress = dict(memo), models, keep, progress
        self._fresh, self._held = fresh, set(held)
        self.costs: dict[str, Cost] = {}
        self.unanswered = self.unconfirmed = 0

    async def confirm(self, draft: Draft, guess: Guess, question: Question) -> Confirmation:
        if (draft.contract.id or draft.name, guess.outcome, guess.words) in self._held:
            return Confirmation("held")
        reply = await self.choose(draft, guess.topic, question.task, question.message, list(question.options))
        self.unanswered, self.unconfirmed = self.unanswered - reply.open, self.unconfirmed + reply.open
        return Confirmation(
            "unasked" if reply.value is None else "confirmed" if reply.value == question.agrees else "denied"
        )

    def has_chosen(self, task: str, message: str, options: list[str]) -> bool:
        return _digest(task, message, closed(_one_of(options))) in self._memo

    async def choose(self, draft: Draft, topic: str, task: str, message: str, options: list[str]) -> Reply:
        reply = await self.ask(draft, topic, task, message, _one_of(options))
        return Reply(reply.value["answer"]) if reply.value else reply

    async def ask(self, draft: Draft, topic: str, task: str, message: str, members: Object) -> Reply:
        """`task` is the same for every question of its kind, so a provider caches it."""
        schema = closed(members)
        question = _digest(task, message, schema)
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
        if answer.error and not isinstance(answer.error, BadAnswer):
            raise answer.error
        return _checked(answer.value, prompt.schema), answer.cost


def excerpt(words: str, limit: int = 900) -> str:
    """The start of some prose, so that no prompt grows with its contract."""
    return words if len(words) <= limit else words[:limit].rpartition(" ")[0] + " …"


def _one_of(options: list[str]) -> Object:
    return {"answer": {"type": "string", "enum": options}}


def _digest(task: str, message: str, schema: Object) -> str:
    return fingerprint([task, message, schema])[:32]


def _checked(answer: Json, schema: Object) -> Json:
    with suppress(Rejected):
        Schema(schema).require(answer := normal(answer))
        return answer
    return None
