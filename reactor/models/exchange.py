"""One call's way to an answer: within a budget, from a cassette or the endpoint, and checked to be whole."""

import re
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import TypeAlias

import httpx2
import msgspec

from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Json, Object, decode
from reactor.core.records import FREE, Cost
from reactor.core.render import Funds, Hold, OverBudget
from reactor.models.cassettes import Cassettes
from reactor.models.prompt import BadAnswer, TooLong, words_of
from reactor.models.settings import Endpoint
from reactor.models.usage import Usage, cost_of, had_room, is_plainly_cut, may_be_cut, most_tokens, padded, usage_of
from reactor.models.wire import TimedOut, Wire

Scrub: TypeAlias = Callable[[str], str]
_WRITTEN = ("content", "text", "arguments", "reasoning", "reasoning_content", "refusal")
_SHORTEST_ANSWER, _FUMBLES = 32, 2

# Why an answer ended, if it did not end well. Providers spell a good end in too many ways to list those.
_CUT_OFF = re.compile("length|max_tokens|context_window")
_FUMBLED = re.compile("malformed|unexpected_tool")
_BROKE_OFF = re.compile("error|abort|cancel|insufficient")
_WITHHELD = re.compile("filter|safety|refusal|recitation|block|prohibited|spii|guardrail|sensitive")


@dataclass
class Exchange(httpx2.AsyncBaseTransport):
    """The SDK's transport for one call. It keeps the cost and the fault, which the SDK would wrap or drop.

    `scrub` is applied to all that the model wrote, before anything keeps it.
    """

    _endpoint: Endpoint
    _wire: Wire
    _cassettes: Cassettes | None
    _replay: bool
    _scrub: Scrub | None
    _funds: Funds | None
    cost: Cost = field(default=FREE, init=False)
    error: ModelError | None = field(default=None, init=False)
    _cap: int = field(default=0, init=False)  # on the last answer

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            message = await self.message(await request.aread())
        except ModelError as error:
            self.error = error
            raise
        said = {"role": "assistant", "content": words_of(message.get("content"))}
        choice = {"index": 0, "finish_reason": "stop", "message": said}
        return httpx2.Response(200, json={"id": "call", "created": 0, "model": "", "choices": [choice]})

    async def message(self, body: bytes) -> Object:
        """What the model said in answer to a request."""
        request = decode(body)
        if recorded := self._cassettes.replay(request) if self._cassettes and self._replay else None:
            return _message(await self._paid(request, body, 0, 0, recorded))
        self._wire.require_ready()
        for _ in range(_FUMBLES + 1):
            answer = await self._at_full_length(request, body)
            if not _FUMBLED.search(_ending(answer)):
                break
        await self._require_read_whole(request, len(body), answer)
        message = _message(answer)
        if self._cassettes:
            self._cassettes.record(request, answer)
        return message

    async def _at_full_length(self, request: Object, body: bytes) -> Object:
        """Under a budget an answer may take all that is left, so it is cut off only where the budget ends."""
        answer = await self._paid(request, body, _SHORTEST_ANSWER, self._wire.answer_room)
        usage = usage_of(answer) if self._funds and _CUT_OFF.search(_ending(answer)) else None
        # Else the limit was the model's own.
        if usage and 0.9 * self._cap <= usage.written and self._cap < self._wire.answer_room:
            try:  # which is refused, unless the day has turned, and says whether another day would do
                return await self._paid(request, body, 2 * self._cap, max(2 * self._cap, self._wire.answer_room))
            except OverBudget as error:
                if error.tomorrow:
                    raise
        return answer

    async def _paid(
        self, request: Object, body: bytes, least: int, room: int, recorded: Object | None = None
    ) -> Object:
        """Holds the prompt's tokens, and from `least` to `room` more for the answer."""
        provider, size = self._endpoint.provider, most_tokens(request) if self._funds else 0
        if recorded:
            size = cost_of(provider, request, recorded).charge
        async with self._funds.hold(size + least, size + room) if self._funds else nullcontext(Hold(0, 0)) as hold:
            self._cap, cost = hold.tokens - size, FREE
            if self._funds:
                body = msgspec.json.encode(self._endpoint.capped(request, self._cap))
            try:
                answer = recorded or await self._wire.post(body)
            except ModelError as error:
                cost = cost_of(provider, request, None) if isinstance(error, TimedOut) else FREE
                self.cost, hold.spent = self.cost + cost, cost.charge
                raise
            cost = cost_of(provider, request, answer)
            self.cost, hold.spent = self.cost + cost, cost.charge
        return dict(_scrubbed(answer, self._scrub)) if self._scrub else answer

    async def _require_read_whole(self, request: Object, size: int, answer: Object) -> None:
        usage = usage_of(answer)
        if usage and (is_plainly_cut(size, usage) or await self._is_cut(request, answer, usage)):
            raise ModelError(
                f"the model read only {usage.read:,} tokens of a {size // 1000:,} kB prompt, so its context size "
                "is too small for that and the answer. Raise it (for Ollama, set OLLAMA_CONTEXT_LENGTH, or `num_ctx` "
                "in the Modelfile), or have the node read less."
            )

    async def _is_cut(self, request: Object, answer: Object, usage: Usage) -> bool:
        if may_be_cut(self._endpoint.provider, answer, usage):
            probe = self._endpoint.capped(padded(request, usage), 1)
            with suppress(TooLong):  # a server that says so cuts nothing
                counted = usage_of(await self._paid(probe, msgspec.json.encode(probe), 1, 1))
                return not (counted and had_room(usage, counted))
        return False


def _ending(answer: Object) -> str:
    """OpenRouter gives the provider's own reason beside its own."""
    match answer.get("choices"):
        case [dict(choice), *_]:
            return " ".join(str(choice.get(name) or "") for name in ("finish_reason", "native_finish_reason")).lower()
    return ""


def _message(answer: Object) -> Object:
    """Raises unless the model came to the end of what it had to say."""
    ending = _ending(answer).strip()
    if _CUT_OFF.search(ending):
        raise BadAnswer("the answer was cut off at the output limit. Ask the node for less, or raise the budget.")
    if _FUMBLED.search(ending):
        raise BadAnswer(f"the model could not write its tool call: the provider says `{ending:.200}`.")
    if _BROKE_OFF.search(ending):
        raise ModelError(f"the answer broke off: the provider says `{ending:.200}`.", transient=True)
    if _WITHHELD.search(ending):
        raise BadAnswer(f"the provider withheld the answer: it says `{ending:.200}`.")
    match answer.get("choices"):
        case [{"message": dict(message)}, *_] if isinstance(message.get("tool_calls") or [], list):
            if message.get("refusal") and not message.get("tool_calls"):
                raise BadAnswer(f"the model refused: {message['refusal']!s:.400}")
            return message
    raise BadAnswer("the model gave no usable answer: it holds no message.")


def _scrubbed(value: Json, scrub: Scrub, name: str = "") -> Json:
    """Ids and signatures stay as they are, since they must go back so."""
    if isinstance(value, dict):
        return {key: _scrubbed(member, scrub, name if name == "arguments" else key) for key, member in value.items()}
    if isinstance(value, list):
        return [_scrubbed(element, scrub, name) for element in value]
    return scrub(value) if isinstance(value, str) and name in _WRITTEN else value
