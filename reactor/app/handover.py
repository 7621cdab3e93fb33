"""Handing a command to the `serve` that holds the state directory."""

from urllib.parse import quote

import httpx2
import msgspec

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object, decode

TOKEN_VARIABLE = "REACTOR_TOKEN"


async def hand_over(url: str, token: str, node: str, body: bytes, query: dict[str, str]) -> Object:
    headers = {"authorization": f"Bearer {token}"} if token else {}
    address = f"{url}/trigger/{quote(node, safe='')}"
    try:
        async with httpx2.AsyncClient(trust_env=False, timeout=httpx2.Timeout(None, connect=10)) as client:
            response = await client.post(address, params=query, content=body, headers=headers)
        answer: Object = decode(response.content)
    except (httpx2.HTTPError, msgspec.DecodeError) as error:
        raise ReactorError(
            f"The `reactor serve` at {url} did not answer ({error or type(error).__name__}). "
            "See `reactor logs` for what it stored; sending the same items again is safe."
        ) from None
    if not response.is_success:
        raise ReactorError(answer["error"])
    return {name: answer[name] for name in ("ok", "dispositions", "cost", "receipts", "data") if name in answer}
