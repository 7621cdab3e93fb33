"""The tools that a contract declares, as a session calls them. They act on the world, so each call is taped."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reactor.bodies.code import code_fingerprint
from reactor.bodies.session.tape import Tape
from reactor.bodies.session.workspace import TEXT, WorkspaceTools, taking, tool
from reactor.core.errors import ReactorError, Rejected
from reactor.core.jsonvalue import Object, copy, fingerprint, normal, text
from reactor.core.loading import load
from reactor.core.plan import Grant
from reactor.core.secrets import Secrets, expand, scrub
from reactor.models.prompt import Tool
from reactor.tools.host import Host, variable_name
from reactor.tools.process import MOST_OUTPUT
from reactor.tools.sandbox import Sandbox

if TYPE_CHECKING:
    from reactor.tools.servers import Server


_CHECKS_OF_THE_SDK = ("needs_approval", "tool_input_guardrails", "tool_output_guardrails")
_ARGS = {"type": "array", "items": TEXT, "description": "The arguments that follow the program's name."}
_COMMAND = taking({}, {"args": _ARGS, "stdin": TEXT})
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_LONGEST_NAME = 60  # providers take 64 characters


class Function:
    """A tool that a Python program passed: a plain function, or a `FunctionTool` of openai-agents."""

    def __init__(self, given: Any) -> None:
        """Raises `ReactorError` if `given` cannot be a tool."""
        from agents import FunctionTool, function_tool

        if not ((made := isinstance(given, FunctionTool)) or callable(given)):
            raise ReactorError(f"A tool must be a function or a FunctionTool, not {type(given).__name__}.")
        try:
            self._tool = given if made else function_tool(given, strict_mode=False, failure_error_function=None)
        except Exception as error:
            raise ReactorError(f"{given!r:.80} cannot be a tool: {error}. Pass a function with type hints.") from None
        self.name: str = self._tool.name
        self.description: str = self._tool.description
        self.parameters: Object = self._tool.params_json_schema
        if self._tool.is_enabled is not True or any(getattr(self._tool, check) for check in _CHECKS_OF_THE_SDK):
            raise ReactorError(
                f"The tool `{self.name}` has an approval, a guardrail or `is_enabled`, which Reactor would not apply. "
                "Put the check in the function."
            )
        code = code_fingerprint(getattr(given, "__wrapped__", given.on_invoke_tool) if made else given)
        self.fingerprint = fingerprint([self.description, normal(self.parameters), code])

    async def call(self, arguments: Object, seconds: float) -> str:
        from agents.tool_context import ToolContext

        written = text(arguments)
        context: Any = ToolContext(None, tool_name=self.name, tool_call_id="call", tool_arguments=written)
        try:
            async with asyncio.timeout(seconds) as limit:
                result = await self._tool.on_invoke_tool(context, written)
        except (Exception, SystemExit) as error:
            cause = f"it gave no answer in {seconds:g} s." if limit.expired() else f"{type(error).__name__}: {error}"
            return scrub(f"Error: {cause}")
        try:
            return result if isinstance(result, str) else text(normal(result))
        except Rejected:
            return str(result)


class Toolbox:
    """What one node's sessions share. `functions` is by fingerprint. Commands cannot see the `private` folders."""

    def __init__(self, grant: Grant, host: Host, private: Iterable[Path], functions: Mapping[str, Function]) -> None:
        self.grant, self.host, self.functions = grant, host, functions
        self.sandbox = Sandbox(host, declared(grant, "cli"), private)


class GrantedTools:
    """One session's. What it starts ends with `stack`."""

    def __init__(
        self, toolbox: Toolbox, own: WorkspaceTools, tape: Tape, secrets: Secrets, stack: AsyncExitStack
    ) -> None:
        self._grant, self._toolbox, self._host = toolbox.grant, toolbox, toolbox.host
        self._own, self._tape, self._secrets, self._stack = own, tape, secrets, stack
        self._servers: dict[str, Server] = {}

    async def require_ready(self) -> None:
        """Raises `ReactorError` now for what would stop a call later, when tokens have been spent."""
        self._variables()
        if declared(self._grant, "cli"):
            await self._toolbox.sandbox.require_ready()

    async def tools(self, taken: set[str]) -> list[Tool]:
        """Under names that providers accept, and that are not `taken`."""
        found = []
        for name in declared(self._grant, "cli"):
            how = 'For a shell command line, give ["-c", "the line"].' if name in _SHELLS else "No shell reads `args`."
            about = f"Run the command `{name}` in the workspace. {how}"
            found.append(tool(name, about, self._taped(f"cli:{name}", partial(self._command, name)), _COMMAND))
        for name in declared(self._grant, "mcp"):
            for entry in await self._listing(name):
                run = self._taped(f"mcp:{name} {entry['name']}", partial(self._ask_server, name, entry["name"]))
                found.append(tool(f"{name}__{entry['name']}", entry["description"], run, entry["parameters"], False))
        for name in declared(self._grant, "python"):
            function = self._toolbox.functions[self._grant.tools[f"python:{name}"]]
            run = self._taped(f"python:{name}", partial(function.call, seconds=self._host.sandbox.seconds))
            found.append(tool(name, function.description, run, function.parameters, False))
        return [replace(one, name=_unique(one.name, taken)) for one in found]

    def _taped(self, name: str, run: Callable[[Object], Awaitable[str]]) -> Callable[[Object], Awaitable[str]]:
        workspace = self._own.workspace

        async def call(arguments: Object) -> str:
            self._tape.advance(place := self._tape.place([name, arguments]))
            if step := await self._tape.call(place):
                await asyncio.to_thread(workspace.restore, step["files"])
                return self._own.shown(step["result"])
            before = await asyncio.to_thread(workspace.survey)
            result = self._secrets.text(await run(arguments))[:MOST_OUTPUT]
            # A call whose files cannot be put back has to be made again.
            if changes := await asyncio.to_thread(workspace.changes, before, self._secrets):
                step = {"tool": name, "arguments": self._secrets.json(arguments), "result": result}
                await self._tape.record_call(place, name, step | {"files": changes.files}, changes.exact)
            return self._own.shown(result)

        return call

    async def _command(self, program: str, arguments: Object) -> str:
        variables = self._variables()
        # A shell expands them itself, and would take a value's quotes for code.
        words = [word if program in _SHELLS else expand(word, variables) for word in arguments.get("args", ())]
        stdin, root = arguments.get("stdin", "").encode(), self._own.workspace.root
        ended = await self._toolbox.sandbox.run(program, words, stdin, root, variables)
        out, err = (self._secrets.data(data) for data in (ended.out, ended.err))
        if ended.stopped:  # perhaps inside a secret
            out, err = (data[: max(len(data) - self._secrets.longest, 0)] for data in (out, err))
        status = f"[stopped: {ended.stopped}]" if ended.stopped else f"[exit code {ended.code}]" if ended.code else ""
        parts = [status.encode(), err and b"[stderr]\n" + err + b"\n[stdout]" * bool(out), out]
        return b"\n".join(filter(None, parts)).decode(errors="replace")

    async def _listing(self, name: str) -> list[Object]:
        self._tape.advance(place := self._tape.place(["mcp", name]))
        if not (step := await self._tape.call(place)):
            step = {"tools": self._secrets.json(await (await self._server(name)).tools())}
            await self._tape.record_call(place, f"mcp:{name}", step)
        # In one order, whether they come from the server or from the tape.
        return list(copy(step["tools"]))

    async def _ask_server(self, name: str, remote: str, arguments: Object) -> str:
        return await (await self._server(name)).call(remote, arguments, self._host.sandbox.seconds)

    async def _server(self, name: str) -> "Server":
        if name not in self._servers:
            await load("reactor.tools.servers")
            from reactor.tools.servers import Server

            host = self._host
            self._servers[name] = Server(name, host.server(name), host.project, self._variables(), self._secrets)
            self._stack.push_async_callback(self._servers[name].close)
        return self._servers[name]

    def _variables(self) -> dict[str, str]:
        return {variable_name(name): self._host.variable(name) for name in self._grant.environment}


def declared(grant: Grant, kind: str) -> list[str]:
    return sorted(name.partition(":")[2] for name in grant.tools if name.startswith(f"{kind}:"))


def _unique(name: str, taken: set[str]) -> str:
    stem = name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME]
    number = 1
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    taken.add(name)
    return name
