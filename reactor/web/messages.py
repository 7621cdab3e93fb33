"""What all routes share: reading a request within its limits, and writing an answer."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from reactor.core.errors import ConflictError, NotFoundError, ReactorError, StateError
from reactor.core.jsonvalue import Json, Object, encode
from reactor.core.secrets import scrub

if TYPE_CHECKING:
    from reactor.app.runtime import Runtime

BODY_LIMIT = 16 << 20
TEXT, FLAG, NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "integer", "minimum": 0}
_Shape = TypeVar("_Shape")
_STATUS = {NotFoundError: 404, ConflictError: 409, StateError: 503}


class Endpoint(NamedTuple):
    """`query` has the schema of each parameter. The handler's docstring describes it."""

    method: str
    path: str
    handler: Callable[[Request], Awaitable[Response]]
    query: Object
    media: str = "application/json"


async def read_body(request: Request) -> bytes:
    refusal = HTTPException(413, f"The body is larger than the limit of {BODY_LIMIT >> 20} MiB. Send it in parts.")
    if int(request.headers.get("content-length", 0)) > BODY_LIMIT:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_LIMIT:
            raise refusal
    return bytes(body)


async def read_json(request: Request, shape: type[_Shape], members: str) -> _Shape:
    try:
        return msgspec.json.decode((await read_body(request)).strip() or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise HTTPException(400, f"The body must be JSON with {members}: {error}.") from None


def flag(request: Request, name: str, default: bool = False) -> bool:
    value = request.query_params.get(name, str(default)).lower()
    if value not in ("true", "1", "", "false", "0"):
        raise HTTPException(400, f"`{name}` must be true or false.")
    return value not in ("false", "0")


def number(written: str, name: str) -> int:
    if not (written.isascii() and written.isdigit() and len(written) < 18):
        raise HTTPException(400, f"`{name}` must be a whole number.")
    return int(written)


def json(value: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(
        encode(value) + b"\n", status, {"x-content-type-options": "nosniff"} | (headers or {}), "application/json"
    )


def download(name: str, content: bytes) -> Response:
    """A page that a render wrote must not run with this service's origin."""
    disposition = f"attachment; filename*=UTF-8''{quote(name.rpartition('/')[2], safe='')}"
    headers = {"content-disposition": disposition, "x-content-type-options": "nosniff"}
    return Response(content, 200, headers, "application/octet-stream")


def named(runtime: "Runtime", value: Object, status: int = 200) -> Response:
    return json({"reactor": runtime.project.name} | value, status)


async def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hint = ". `GET /openapi.json` lists the routes." if error.status_code in (404, 405) else ""
        return json({"error": error.detail + hint}, error.status_code, dict(error.headers or {}))
    if isinstance(error, ReactorError | ClientDisconnect):
        return json(
            {"error": scrub(str(error))}, next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 400)
        )
    return json({"error": f"Internal error: {type(error).__name__}. The service's log has the details."}, 500)
