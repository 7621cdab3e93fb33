"""A session's connection to an MCP server. Importing this is slow, so it is done late."""

import asyncio
import logging
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO
from urllib.parse import urlsplit

import httpx2
from mcp import Client, ConnectionClosedError, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from reactor.core.addresses import is_loopback
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object, text
from reactor.core.secrets import Secrets, expand
from reactor.tools.settings import McpServer

_TO_START, _MOST_TOOLS = 60, 120

# These libraries log what a server sent and the address that it has, and either may hold a secret.
_unlogged = ContextVar("unlogged", default=False)
for _name in list(logging.root.manager.loggerDict):
    if re.match(r"mcp\.(?:client|shared)|client$|httpx2", _name):
        logging.getLogger(_name).addFilter(lambda record: not _unlogged.get())


class ServerDown(ReactorError, ConnectionError):
    """The server did not start, or went away. It may be back later."""


class Server:
    """It is started when it is first needed."""

    def __init__(
        self, name: str, settings: McpServer, project: Path, variables: Mapping[str, str], secrets: Secrets
    ) -> None:
        self._name, self._settings, self._project = name, settings, project
        self._variables, self._secrets = variables, secrets
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._settled, self._leave = asyncio.Event(), asyncio.Event()
        self._fault, self._said = "it closed the connection", ""

    async def tools(self) -> list[Object]:
        found: list[Object] = []
        client, cursor = await self._connected(), None
        try:
            async with asyncio.timeout(_TO_START):
                while len(found) <= _MOST_TOOLS:
                    page = await client.list_tools(cursor=cursor)
                    found += (
                        {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
                        for tool in page.tools
                    )
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise await self._down(_cause(error)) from None
        if len(found) > _MOST_TOOLS:
            raise ReactorError(f"`mcp:{self._name}` has over {_MOST_TOOLS} tools. Have the server offer fewer.")
        return sorted(found, key=lambda tool: str(tool["name"]))

    async def call(self, tool: str, arguments: Object, seconds: float) -> str:
        client = await self._connected()
        try:
            async with asyncio.timeout(seconds):
                result = await client.call_tool(tool, arguments)
        except TimeoutError:
            return f"Error: it gave no answer in {seconds:g} s."
        except Exception as error:
            if isinstance(error, ConnectionClosedError) or not isinstance(error, MCPError | ValueError | RuntimeError):
                raise await self._down(_cause(error)) from None
            return f"Error: {error}"
        said = "\n".join(map(_words, result.content)) or text(result.structured_content or "")
        return f"Error: {said}" if result.is_error else said

    async def close(self) -> None:
        self._leave.set()
        if self._holder:
            if not self._settled.is_set():
                self._holder.cancel()
            await asyncio.wait([self._holder])

    async def _connected(self) -> Client:
        # The client must be entered and left in one task, and each call of a tool has a task of its own.
        self._holder = self._holder or asyncio.create_task(self._hold(self._expanded()))
        try:
            async with asyncio.timeout(_TO_START):
                await self._settled.wait()
        except TimeoutError:
            raise await self._down(f"it did not answer in {_TO_START} s") from None
        if self._client is None:
            raise await self._down(self._fault)
        return self._client

    def _expanded(self) -> McpServer:
        def value(written: object) -> str:
            if stray := set(re.findall(r"\$\{(\w+)\}", str(written))) - self._variables.keys():
                raise ReactorError(f"`mcp.{self._name}` uses `{min(stray)}`. Declare it under Environment.")
            return expand(str(written), self._variables)

        stated = self._settings
        variables = {**self._variables, **{name: value(written) for name, written in stated.env.items()}}
        headers = {name: value(written) for name, written in stated.headers.items()}
        arguments = [*map(value, stated.args)]
        return McpServer(value(stated.command), [*arguments], {**variables}, value(stated.url), headers)

    async def _hold(self, settings: McpServer) -> None:
        _unlogged.set(True)
        with TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    self._client = await stack.enter_async_context(Client(await self._transport(settings, log, stack)))
                    self._settled.set()
                    await self._leave.wait()
            except Exception as error:
                self._fault = _cause(error)
            finally:
                log.seek(0)
                self._client, self._said = None, self._secrets.text(log.read(1 << 20)).strip().rpartition("\n")[2]
                self._settled.set()

    async def _transport(self, settings: McpServer, log: TextIO, stack: AsyncExitStack) -> Any:
        if settings.command:
            arguments, variables = [*map(str, settings.args)], {n: str(value) for n, value in settings.env.items()}
            launch = StdioServerParameters(command=settings.command, args=arguments, env=variables, cwd=self._project)
            return stdio_client(launch, log)
        direct, limit = is_loopback(urlsplit(settings.url).hostname or ""), httpx2.Timeout(None, connect=15)
        http = httpx2.AsyncClient(headers=settings.headers, timeout=limit, trust_env=not direct)
        return streamable_http_client(settings.url, http_client=await stack.enter_async_context(http))

    async def _down(self, cause: str) -> ServerDown:
        await self.close()
        said = f" Its last words: {self._said[:300].rstrip('.')}." if self._said else ""
        cause = self._secrets.text(cause)[:300].rstrip(".")
        return ServerDown(f"`mcp:{self._name}` failed: {cause}.{said} Check `mcp.{self._name}` in reactor.yml.")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _words(part: Any) -> str:
    words = getattr(part, "text", None) or getattr(getattr(part, "resource", None), "text", None)
    return str(words or getattr(part, "uri", None) or ("" if part.type == "text" else f"[{part.type} left out]"))
