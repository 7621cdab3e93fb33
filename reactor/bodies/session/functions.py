"""A tool that a Python program passed: a plain function, or a `FunctionTool` of openai-agents."""

import asyncio
from typing import Any

from reactor.bodies.code import code_fingerprint
from reactor.core.errors import ReactorError, Rejected
from reactor.core.jsonvalue import Object, fingerprint, normal, text
from reactor.core.secrets import scrub

_CHECKS_OF_THE_SDK = ("needs_approval", "tool_input_guardrails", "tool_output_guardrails")


class Function:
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
