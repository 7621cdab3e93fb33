"""One attempt to post a message. Its address may be a secret, so no words from the network are passed on."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from http.client import responses

import httpx2
from standardwebhooks import Webhook

from reactor.core.addresses import VARIABLE, is_loopback, url_fault
from reactor.core.clock import retry_after
from reactor.core.version import VERSION
from reactor.ledger.outbox import Queued
from reactor.targets.target import Fault

SECRET_VARIABLE = "REACTOR_WEBHOOK_SECRET"
_TIMEOUT, _MOST_READ = 15.0, 64 << 10
_BUSY = (408, 429, 502, 503, 504)

# The HTTP library logs each address, for a program that has turned logging on.
_posting = ContextVar("posting", default=False)
logging.getLogger("httpx2").addFilter(lambda record: not _posting.get())


class Poster:
    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}

    async def post(self, message: Queued, environment: Mapping[str, str]) -> None:
        """Raises `Fault` unless the receiver has it."""
        url, headers = _address(message.target, environment), _headers(message, environment)
        _posting.set(True)
        try:
            response = await self._send(url, headers, message.body)
        except (TimeoutError, httpx2.TimeoutException):
            raise Fault(f"it did not answer within {_TIMEOUT:g} s", quick=False) from None
        except httpx2.HTTPError as error:
            raise Fault(_cause(error)) from None
        if response.is_success:
            return
        status = response.status_code
        answer = f"it answered {status} {responses.get(status, '')}".strip()
        if status in _BUSY or status >= 500:
            wait = retry_after(response.headers.get("retry-after", ""))
            raise Fault(answer, wait=wait, its_own=status not in _BUSY and not wait)
        raise Fault(answer + (", and a redirect is never followed" if response.is_redirect else ""), final=True)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def _send(self, url: httpx2.URL, headers: dict[str, str], body: bytes) -> httpx2.Response:
        proxied = not is_loopback(url.host)
        if proxied not in self._clients:
            # With no limit on connections, receivers that hang cannot use them up.
            limits = httpx2.Limits(max_connections=None)
            self._clients[proxied] = httpx2.AsyncClient(trust_env=proxied, timeout=None, limits=limits)
        client = self._clients[proxied]
        async with asyncio.timeout(_TIMEOUT):
            response = await client.send(httpx2.Request("POST", url, headers=headers, content=body), stream=True)
        try:
            # The status is the answer. The body is read only so that the connection can be used again.
            with suppress(TimeoutError, httpx2.HTTPError):
                async with asyncio.timeout(1):
                    async for _ in response.aiter_raw():
                        if response.num_bytes_downloaded > _MOST_READ:
                            break
        finally:
            await response.aclose()
        return response


def _address(written: str, environment: Mapping[str, str]) -> httpx2.URL:
    filled = VARIABLE.sub(lambda variable: _required(variable[1], environment), written)
    with suppress(httpx2.InvalidURL, ValueError):
        if not url_fault(filled) and (url := httpx2.URL(filled)).host:
            return url
    raise Fault("with its variables filled in, it is not an `http://` or `https://` address", quick=False)


def _headers(message: Queued, environment: Mapping[str, str]) -> dict[str, str]:
    """Signed anew for each attempt, by the time of the world, since receivers refuse an old signature."""
    now, name = datetime.now(UTC), message.secret_env or SECRET_VARIABLE
    headers = {
        "content-type": "application/json",
        "user-agent": f"reactor/{VERSION}",
        "idempotency-key": message.id,
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now.timestamp())),
    }
    if message.secret_env or name in environment:
        secrets = _required(name, environment).split()
        try:
            headers["webhook-signature"] = " ".join(Webhook(s).sign(message.id, now, message.body) for s in secrets)
        except Exception:  # it has no one error for a malformed secret
            raise Fault(f"{name} must be `whsec_` and base64", quick=False) from None
    return headers


def _required(name: str, environment: Mapping[str, str]) -> str:
    if not (value := environment.get(name, "").strip()):
        raise Fault(f"{name} is not set. Export it, or put it in `.env`", quick=False)
    return value


def _cause(error: BaseException) -> str:
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ssl.SSLError):
            return "its certificate is not trusted" if isinstance(inner, ssl.SSLCertVerificationError) else "TLS failed"
        if isinstance(inner, socket.gaierror):
            return "its host was not found"
        inner = inner.__cause__ or inner.__context__
    return "it cannot be reached" if isinstance(error, httpx2.ConnectError) else "the connection broke"
