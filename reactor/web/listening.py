"""Taking a port and serving on it, and who may talk to it: the token's holder or, with none, this machine."""

import hmac
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from reactor.core.addresses import is_loopback
from reactor.core.errors import ReactorError, UsageError
from reactor.project.handover import TOKEN_VARIABLE

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
TRUSTED = "reactor.trusted"  # in a request's scope: whether its sender may read more than the public paths


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # its caller handles them, since more than the server has to stop


def server_for(app: ASGIApp, drain: int) -> uvicorn.Server:
    return _Server(uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=drain))


def listen(host: str, port: int, option: str) -> socket.socket:
    """`option` is the flag that names the port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise ReactorError(f"Cannot listen on {host}:{port}: {cause}. Choose another port with {option}.") from None
    # Accepted sockets inherit this. Without it, each answer on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _ANY_ADDRESS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def require_token(host: str, token: str, danger: str) -> None:
    if not token and not is_loopback(host):
        raise UsageError(f"Serving on {host} would let the network {danger}. Set {TOKEN_VARIABLE} first.")


class Guard:
    """`public` paths can be read with no token. Where `is_signed`, the route checks its sender itself."""

    def __init__(self, app: ASGIApp, token: str, public: set[str], is_signed: Callable[[str], bool]) -> None:
        self._app, self._token, self._public, self._is_signed = app, token, public, is_signed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers, path, posted = Headers(scope=scope), scope["path"], scope["method"] == "POST"
        if posted and self._is_signed(path):
            return None
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            # A header is read as Latin-1, and may have been sent as that or as UTF-8.
            right = any(hmac.compare_digest(given.encode(way), self._token.encode()) for way in ("utf-8", "latin-1"))
            scope[TRUSTED] = scheme.lower() == "bearer" and right
            if (path in self._public and not posted) or scope[TRUSTED]:
                return None
            error = {"error": "This service needs `Authorization: Bearer` with its REACTOR_TOKEN."}
            return JSONResponse(error, 401, {"www-authenticate": "Bearer"})
        scope[TRUSTED] = True
        # Any web page can make a browser post here, or point its own name at 127.0.0.1.
        host = headers.get("host", "")
        if not _is_local(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
            return JSONResponse({"error": "A foreign Host or Origin is refused. Set REACTOR_TOKEN to serve them."}, 403)
        return None


def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
