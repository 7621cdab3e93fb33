"""`reactor serve`: the engines, the HTTP routes and the daemons, until a signal stops them."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace

from reactor.app.daemon import attend
from reactor.app.runtime import Runtime, running
from reactor.app.signals import cancel_on_signals
from reactor.app.startup import Options
from reactor.project.handover import TOKEN_VARIABLE
from reactor.project.project import Project
from reactor.web.application import application
from reactor.web.evidence import require_secrets
from reactor.web.listening import address_of, listen, require_token, server_for

_DRAIN, _TO_DELIVER = 30.0, 2.0


@dataclass(frozen=True, slots=True)
class Service:
    """`ready` is given the address, and each runtime with its own. It is `settled` once it has caught up."""

    host: str
    port: int
    poll_every: float
    ready: Callable[[str, dict[str, Runtime]], None]
    reloaded: Callable[[Runtime], None]
    settled: Callable[[], None]


async def serve(project: Project, options: Options, service: Service) -> None:
    token = project.environment.get(TOKEN_VARIABLE, "")
    require_token(service.host, token, "spend your tokens")
    cancel_on_signals()
    options = replace(options, dear_edits="ask")
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            members = project.members()
            for member in members:
                require_secrets(member)
            runtimes = [await stack.enter_async_context(running(member, options)) for member in members]
            await _run(runtimes, stack.enter_context(listen(service.host, service.port, "--http")), token, service)


async def _run(runtimes: list[Runtime], listener: socket.socket, token: str, service: Service) -> None:
    url = address_of(listener)
    prefixed = {f"/{runtime.project.name}" if runtimes[1:] else "": runtime for runtime in runtimes}
    closing = asyncio.Event()
    server = server_for(application(prefixed, token, closing), int(_DRAIN) + 2)
    # What is on disk is stored before any request, so that it cannot overwrite newer evidence.
    first = [await r.poll([source for source in r.sources if source.connector.is_local], resume=True) for r in runtimes]
    for prefix, runtime in prefixed.items():
        runtime.lock.announce(url + prefix)
    service.ready(url, {url + prefix: runtime for prefix, runtime in prefixed.items()})
    for call in first:
        await call.stored()
    web = asyncio.create_task(server.serve([listener]))
    settled = asyncio.gather(*(call.settled() for call in first))
    settled.add_done_callback(lambda done: None if done.cancelled() or done.exception() else service.settled())
    daemons = [asyncio.create_task(attend(runtime, service.poll_every, service.reloaded)) for runtime in runtimes]
    try:
        watched = [web, *daemons, *(runtime.engine.loop for runtime in runtimes)]
        (await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
    finally:
        server.should_exit = True
        closing.set()
        for daemon in daemons:
            daemon.cancel()
        # A second signal lands here, and cuts the drain short.
        await asyncio.gather(*(runtime.engine.stop(_DRAIN) for runtime in runtimes))
        await asyncio.gather(*(runtime.courier.drain(_TO_DELIVER) for runtime in runtimes))
        await asyncio.gather(web, *daemons, return_exceptions=True)
