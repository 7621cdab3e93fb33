"""One call's way to an answer: a cassette or the endpoint. The only code that holds the key."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from urllib.parse import urlsplit

import httpx2
import msgspec

from reactor.core.errors import ModelError
from reactor.core.hosts import is_loopback
from reactor.core.jsonvalue import Json, Object, decode, text
from reactor.core.records import FREE, Cost
from reactor.models.cassettes import Cassettes
from reactor.models.settings import LOCAL, Endpoint

_TRANSIENT = {408, 409, 425, 429}


class Wire:
    """The connection to the configured endpoint. `locate` gives its address and key, starting it if need be."""

    def __init__(self, endpoint: Endpoint, locate: Callable[[], Awaitable[tuple[str, str]]]) -> None:
        self._endpoint, self._locate = endpoint, locate
        self._client: httpx2.AsyncClient | None = None
        # The embedded model has one slot. Waiting here keeps the queue out of each call's timeout.
        self._turn = asyncio.Lock() if endpoint.provider == LOCAL else nullcontext()

    async def post(self, body: bytes) -> Object:
        async with self._turn:
            return await self._post(body)

    async def _post(self, body: bytes) -> Object:
        base_url, key = await self._locate()
        provider, address = self._endpoint.provider, urlsplit(base_url)
        place = "the embedded model" if provider == LOCAL else f"{provider} at {address.netloc.rpartition('@')[2]}"
        limit = self._endpoint.settings.timeout or (1800 if provider == LOCAL else 300)
        self._client = self._client or httpx2.AsyncClient(trust_env=not is_loopback(address.hostname or ""))
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        try:
            response = await self._client.post(
                f"{base_url}/chat/completions", content=body, headers=headers, timeout=httpx2.Timeout(limit, connect=15)
            )
        except httpx2.TimeoutException:
            raise ModelError(
                f"{place} did not answer in time. `model.timeout` sets the limit.", transient=True
            ) from None
        except httpx2.HTTPError as error:
            cause = _redact(str(error) or type(error).__name__, key)
            raise ModelError(f"Cannot reach {place}: {cause}. Check `model.base_url`.", transient=True) from None
        # Providers quote the key in their errors. A short one is a placeholder, and may be an ordinary word.
        failed = not response.is_success
        content = _redact(response.text, key) if failed or len(key) >= 16 else response.text
        try:
            answer = decode(content)
        except (msgspec.DecodeError, RecursionError):
            answer = content
        if not failed and isinstance(answer, dict) and isinstance(answer.get("choices"), list) and answer["choices"]:
            return answer
        raise self._refusal(place, response.status_code, answer, key)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    def _refusal(self, place: str, status: int, answer: Json, key: str) -> ModelError:
        answer = answer[0] if isinstance(answer, list) and answer else answer  # Google wraps errors in a list
        error = answer.get("error", answer) if isinstance(answer, dict) else answer
        words = error.get("message", error) if isinstance(error, dict) else error
        if status == 200:
            # OpenRouter reports an upstream fault inside a 200.
            code = str(error.get("code") if isinstance(error, dict) else "")
            status = int(code) if code.isdecimal() and len(code) == 3 else 502
        quoted = " ".join(_redact(words if isinstance(words, str) else text(words), key).split())[:400].rstrip(".")
        remedy = ""
        if status in (401, 403):
            remedy = f" Check {self._endpoint.key_variable or '`model.api_key_env`'}."
        elif "context" in quoted and self._endpoint.provider == LOCAL:
            remedy = " Raise `model.context`, or have the node read less."
        elif status in (400, 404):
            remedy = " Check the `model` block of reactor.yml."
        return ModelError(
            f"{place} answered {status}: {quoted}.{remedy}", transient=status in _TRANSIENT or status >= 500
        )


class Exchange(httpx2.AsyncBaseTransport):
    """The SDK's transport for one call. It keeps the cost and the fault, which the SDK would wrap or drop."""

    def __init__(self, endpoint: Endpoint, wire: Wire, cassettes: Cassettes | None, replay: bool) -> None:
        self._endpoint, self._wire, self._cassettes, self._replay = endpoint, wire, cassettes, replay
        self.cost = FREE
        self.error: ModelError | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return httpx2.Response(200, json=await self._answer(await request.aread()))
        except ModelError as error:
            self.error = error
            raise

    async def _answer(self, body: bytes) -> Object:
        request = decode(body)
        recorded = self._cassettes.replay(request) if self._cassettes and self._replay else None
        answer = recorded or await self._wire.post(body)
        self.cost += _metered(self._endpoint.provider, request["model"], answer.get("usage"))
        if any(isinstance(c, dict) and c.get("finish_reason") == "length" for c in answer.get("choices") or ()):
            raise ModelError("the answer was cut off at the model's output limit. Ask the node for less.")
        if self._cassettes and not recorded:
            self._cassettes.record(request, answer)
        return answer


def _metered(provider: str, model: str, usage: Json) -> Cost:
    def count(holder: Json, name: str) -> int | None:
        value = holder.get(name) if isinstance(holder, dict) else None
        return value if isinstance(value, int) and 0 <= value < 2**40 else None

    read, written = count(usage, "prompt_tokens"), count(usage, "completion_tokens") or 0
    if read is None:
        return Cost(provider, model, calls=1, unmetered=1)
    cached = min(read, count(usage.get("prompt_tokens_details"), "cached_tokens") or 0)
    return Cost(provider, model, calls=1, fresh=read - cached + written, reused=cached)


def _redact(words: str, key: str) -> str:
    return words.replace(key, "[key]") if len(key) >= 4 else words
