"""Who may talk to the service: the holder of its token, or with none set, this machine's own programs."""

import hmac
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from reactor.app.handover import TOKEN_VARIABLE
from reactor.core.errors import UsageError
from reactor.core.hosts import is_loopback

TRUSTED = "reactor.trusted"  # in a request's scope: whether its sender may read more than the public paths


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
