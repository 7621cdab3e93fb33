"""`reactor serve`: the engine, the HTTP routes and the polls, until a signal stops them."""

import asyncio
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn

from reactor.app.handover import TOKEN_VARIABLE
from reactor.app.polling import Source
from reactor.app.project import Project
from reactor.app.runtime import Options, Runtime, log, running
from reactor.core.errors import ReactorError, UsageError
from reactor.core.hosts import is_loopback
from reactor.web.routes import application

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # `serve` handles them, since the engine has to stop too


async def serve(
    project: Project, options: Options, host: str, port: int, poll_every: float, ready: Callable[[Runtime, str], None]
) -> None:
    token = project.environment.get(TOKEN_VARIABLE, "")
    if not token and not is_loopback(host):
        raise UsageError(f"Serving on {host} would let the network spend your tokens. Set {TOKEN_VARIABLE} first.")
    this = asyncio.current_task()
    assert this is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # Windows, where Ctrl-C cancels this task anyway
            asyncio.get_running_loop().add_signal_handler(number, this.cancel)
    with suppress(asyncio.CancelledError):
        async with running(project, options) as runtime:
            with _listen(host, port) as listener:
                await _run(runtime, listener, token, poll_every, ready)


async def _run(
    runtime: Runtime, listener: socket.socket, token: str, poll_every: float, ready: Callable[[Runtime, str], None]
) -> None:
    host, port = listener.getsockname()[:2]
    host = _ANY_ADDRESS.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    config = uvicorn.Config(
        application(runtime, token), log_level="warning", lifespan="off", timeout_graceful_shutdown=15
    )
    server = _Server(config)
    # The first poll is stored before any request, so that it cannot overwrite newer evidence.
    first = await runtime.poll(runtime.sources, resume=True)
    ready(runtime, url)
    await first.stored()
    web = asyncio.create_task(server.serve([listener]))
    polls = [asyncio.create_task(_keep_polling(runtime, source, poll_every)) for source in runtime.sources]
    runtime.lock.announce(url)
    try:
        ended, _ = await asyncio.wait([runtime.engine.loop, web, *polls], return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        server.should_exit = True
        for poll in polls:
            poll.cancel()
        await runtime.stop()
        await asyncio.gather(web, *polls, return_exceptions=True)


async def _keep_polling(runtime: Runtime, source: Source, default: float) -> None:
    told: list[str] = []
    while True:
        if source.faults != told:
            told = source.faults
            log.warning("%s", "\n".join(told) or f"The source `{source.name}` works again.")
        await asyncio.sleep(source.every or default)
        await (await runtime.poll([source])).stored()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise ReactorError(f"Cannot listen on {host}:{port}: {cause}. Choose another port with --http.") from None
    # Accepted sockets inherit this. Without it, each answer on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
