"""`reactor devtools`: the inspector alone, over a ledger that it only reads."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from reactor.app.signals import cancel_on_signals
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.inspector.inspector import Inspector
from reactor.inspector.summary import snapshot, version_of
from reactor.web.inspector import Page, public_paths
from reactor.web.listening import Guard, address_of, listen, require_token, server_for
from reactor.web.messages import error_response, json


async def serve_ledger(inspector: Inspector, host: str, port: int, token: str, ready: Callable[[str], None]) -> None:
    require_token(host, token, "read your evidence")
    cancel_on_signals()
    stopping = asyncio.Event()
    with suppress(asyncio.CancelledError), listen(host, port, "--port") as listener:
        server = server_for(_application(inspector, token, stopping), drain=2)
        web = asyncio.create_task(server.serve([listener]))
        ready(address_of(listener))
        try:
            await asyncio.shield(web)
        finally:
            server.should_exit = True
            stopping.set()
            await web


def _application(inspector: Inspector, token: str, stopping: asyncio.Event) -> Starlette:
    """With the routes of OpenProse's viewer, for programs written against it."""

    def state(request: Request) -> Response:
        return json(snapshot(inspector))

    def version(request: Request) -> Response:
        name, wanted = request.path_params["node"], request.query_params.get("version")
        if not (name and wanted):
            raise HTTPException(400, "Name a node and a version, as in /api/node/NODE?version=HASH.")
        return json(version_of(inspector, name, wanted))

    async def events(request: Request) -> Response:
        async def silence() -> AsyncIterator[Object]:
            yield {"comment": "connected"}
            await stopping.wait()

        return EventSourceResponse(silence())

    routes = [Route("/api/state", state), Route("/api/snapshot", state), Route("/events", events)]
    routes += [Route("/api/node/{node:path}", version), *Page(inspector).routes()]
    guard = Middleware(Guard, token, public_paths([""]), lambda path: False)
    handlers = dict.fromkeys((HTTPException, ReactorError, ClientDisconnect, Exception), error_response)
    return Starlette(routes=routes, middleware=[guard], exception_handlers=handlers)
