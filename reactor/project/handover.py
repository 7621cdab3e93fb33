"""Handing a command to the `serve` that holds the state directory."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import IO
from urllib.parse import quote

import msgspec

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object, decode, encode
from reactor.core.records import Verdict
from reactor.ledger.lock import Busy, holder_of
from reactor.project.project import Project

TOKEN_VARIABLE = "REACTOR_TOKEN"


async def here_or_served(
    project: Project,
    here: Callable[[], Awaitable[Object]],
    path: str,
    body: bytes | IO[bytes],
    query: dict[str, str] | None = None,
) -> Object:
    """Does `here`, which takes the state directory's lock. If a `serve` has that, posts to its `path` instead."""
    holder = holder_of(project.state)
    if not (holder and holder.url):
        try:
            return await here()
        except Busy as busy:
            if not (holder := busy.holder).url:
                raise
    return await _hand_over(holder.url, project.environment.get(TOKEN_VARIABLE, ""), path, body, query or {})


def trigger_path(node: str) -> str:
    return f"/trigger/{quote(node, safe='')}"


def node_path(node: str, action: str) -> str:
    return f"/nodes/{quote(node, safe='')}/{action}"


def verdict_post(verdict: Verdict) -> tuple[str, bytes]:
    """The path and the body that hand a verdict over."""
    path = f"/approvals/{quote(verdict.approval, safe='')}/{'approve' if verdict.approved else 'reject'}"
    return path, encode({"by": verdict.by, "note": verdict.note, "choice": verdict.choice})


async def _hand_over(url: str, token: str, path: str, body: bytes | IO[bytes], query: dict[str, str]) -> Object:
    import httpx2  # slow, and most commands find no `serve`

    headers = {"authorization": f"Bearer {token}"} if token else {}
    content = body if isinstance(body, bytes) else _chunks(body)
    try:
        async with httpx2.AsyncClient(trust_env=False, timeout=httpx2.Timeout(None, connect=10)) as client:
            response = await client.post(url + path, params=query, content=content, headers=headers)
        answer: Object = decode(response.content)
    except (httpx2.HTTPError, msgspec.DecodeError) as error:
        raise ReactorError(
            f"The `reactor serve` at {url} did not answer ({error or type(error).__name__}). "
            "See `reactor logs` for what it stored; sending the same items again is safe."
        ) from None
    if not response.is_success:
        raise ReactorError(answer["error"])
    return {name: value for name, value in answer.items() if name != "reactor"}


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    file.seek(0)
    while chunk := file.read(1 << 20):
        yield chunk
