"""The connection to the configured endpoint. The only code that sends the key."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from urllib.parse import urlsplit

import httpx2
import msgspec

from reactor.core.addresses import is_loopback
from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Object, decode
from reactor.core.render import ANSWER_ROOM
from reactor.models.refusals import Refusal, Rewording
from reactor.models.settings import LOCAL, LOCAL_ANSWER, Endpoint

_WORTH_WAITING = 10


class TimedOut(ModelError):
    """The request was sent, and may be billed."""


@dataclass
class _Refused(Exception):
    refusal: Refusal
    error: ModelError


class Wire:
    """`require_ready` raises if no call can be made. `locate` gives the address and key, starting a server if need be.

    `answer_room` is the cap that a budget puts on an answer, if that much is left.
    """

    def __init__(
        self, endpoint: Endpoint, require_ready: Callable[[], None], locate: Callable[[], Awaitable[tuple[str, str]]]
    ) -> None:
        self._endpoint, self.require_ready, self._locate = endpoint, require_ready, locate
        self._client: httpx2.AsyncClient | None = None
        self._quiet_until = 0.0
        # The embedded model has one slot. Waiting here keeps the queue out of each call's timeout.
        self._turn = asyncio.Lock() if endpoint.provider == LOCAL else nullcontext()
        known: list[Rewording] = [_uncompressed] if endpoint.provider == "openrouter" else []
        self._learned = defaultdict[str, list[Rewording]](known.copy)  # by model
        self.answer_room = LOCAL_ANSWER if endpoint.provider == LOCAL else ANSWER_ROOM

    async def post(self, body: bytes) -> Object:
        """A refusal costs nothing, so one that says how else to put the request is simply obeyed."""
        asked = decode(body)
        learned, tried = self._learned[asked["model"]], set()
        request = reduce(lambda request, reword: reword(request), learned, asked)
        async with self._turn:
            while True:
                try:
                    return await self._post(body if request == asked else msgspec.json.encode(request))
                except _Refused as refused:
                    if (reword := refused.refusal.rewording(request)) and reword not in tried:
                        tried.add(reword)
                        learned[:] = [*(other for other in learned if other is not reword), reword]
                        request = reword(request)
                    elif not reword and (lower := refused.refusal.with_lower_cap(request)):
                        request = lower
                    else:
                        raise refused.error from None

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _post(self, body: bytes) -> Object:
        base_url, key = await self._locate()
        provider, address = self._endpoint.provider, urlsplit(base_url)
        place = "the embedded model" if provider == LOCAL else f"{provider} at {address.netloc.rpartition('@')[2]}"
        await self._wait_for_quiet(place)
        limit = self._endpoint.settings.timeout or (1800 if provider == LOCAL else 300)
        self._client = self._client or httpx2.AsyncClient(trust_env=not is_loopback(address.hostname or ""))
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        try:
            response = await self._client.post(
                f"{base_url}/chat/completions", content=body, headers=headers, timeout=httpx2.Timeout(limit, connect=15)
            )
        except httpx2.ReadTimeout:
            raise TimedOut(f"{place} did not answer in time. `model.timeout` sets the limit.", transient=True) from None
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
        choices = answer.get("choices") if isinstance(answer, dict) and not failed else None
        if choices and isinstance(choices, list):
            if not (isinstance(choices[0], dict) and choices[0].get("error")):
                return dict(answer)
            answer = choices[0]
        refusal = Refusal.read(response.status_code, answer)
        refusal = replace(refusal, words=_redact(refusal.words, key))
        fault = refusal.error(place, self._endpoint)
        if fault.transient:
            fault.retry_after = refusal.pause(response.headers)
            self._quiet_until = max(self._quiet_until, time.monotonic() + fault.retry_after)
        raise _Refused(refusal, fault)

    async def _wait_for_quiet(self, place: str) -> None:
        """One request to wait speaks for every render."""
        while (pause := self._quiet_until - time.monotonic()) > 0:
            if pause > _WORTH_WAITING:
                raise ModelError(
                    f"{place} asked for no calls for {pause:.0f} s more.", transient=True, retry_after=pause
                )
            await asyncio.sleep(pause)


def _uncompressed(request: Object) -> Object:
    """Unless it is told not to, OpenRouter cuts the middle out of a prompt that a small model has no room for."""
    return {"plugins": [{"id": "context-compression", "enabled": False}]} | request


def _redact(words: str, key: str) -> str:
    return words.replace(key, "[key]") if len(key) >= 4 else words
