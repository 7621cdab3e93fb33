"""Model calls through openai-agents. Importing this takes over a second, so it is done late."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from agents import (
    Agent,
    AgentOutputSchemaBase,
    FunctionTool,
    ModelSettings,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
)
from agents.run_config import ToolExecutionConfig
from agents.tool_context import ToolContext
from openai import AsyncOpenAI

from reactor.core.errors import ModelError, Rejected
from reactor.core.jsonvalue import Json, Object, decode, normal, text
from reactor.models.exchange import Exchange
from reactor.models.prompt import BadAnswer, Prompt, Tool, TooLong, Unrecorded, words_of
from reactor.models.settings import LOCAL, Endpoint
from reactor.models.strict import is_strict

# The exchange adds the real address and key, so that neither the SDK nor a cassette can hold them.
_NOWHERE = "http://model.invalid/v1"
_DROPPED = "[This result was dropped, to fit the context.]"
_ONE_BY_ONE = RunConfig(
    tracing_disabled=True,
    tool_not_found_behavior="return_error_to_model",
    tool_execution=ToolExecutionConfig(max_function_tool_concurrency=1),
)


async def run_call(prompt: Prompt, model: str, endpoint: Endpoint, exchange: Exchange, takes_schema: bool) -> str:
    instructions, output = prompt.instructions, _Output(prompt.schema) if takes_schema else None
    # Anthropic's route may ignore the format, as its manual says it does.
    if not takes_schema or endpoint.provider == "anthropic":
        instructions += f"\n\nAnswer with JSON only, under this JSON Schema:\n{text(prompt.schema)}"
    async with _agent_for(instructions, model, endpoint, exchange, output=output) as agent:
        try:
            result = await Runner.run(agent, prompt.message, max_turns=1, run_config=RunConfig(tracing_disabled=True))
        except Exception as error:
            # A malformed answer can fail anywhere in the SDK's parsing.
            raise exchange.error or ModelError(f"the model gave no usable answer: {error}") from None
    return str(result.final_output)


class Conversation(httpx2.AsyncBaseTransport):
    """`send` gives the model's message for a request, and bounds the turns by raising.

    No request has a response schema, since many endpoints would then skip the tools.

    The history is kept here as the endpoint wrote it. The SDK's copy loses the fields that it does not know, such as
    the signatures that some models must get back.
    """

    def __init__(
        self,
        instructions: str,
        tools: Sequence[Tool],
        model: str,
        endpoint: Endpoint,
        send: Callable[[Object], Awaitable[Object]],
    ) -> None:
        self._instructions, self._model, self._endpoint, self._send = instructions, model, endpoint, send
        self._tools = [self._offered(tool) for tool in tools]
        self._history: list[Object] = [{"role": "system", "content": instructions}]
        self._calls: dict[str, Object] = {}  # as the model made them, by an id of ours, since endpoints repeat theirs
        self._fault: Exception | None = None

    @property
    def findings(self) -> list[Object]:
        """Each call so far, and its result."""
        calls = [call["function"] for call in self._calls.values()]
        results = [message["content"] for message in self._history if message["role"] == "tool"]
        return [call | {"result": result} for call, result in zip(calls, results, strict=False)]

    async def say(self, message: str) -> str:
        """The model's answer, once it calls no more tools. Raises whatever `send` or a tool does."""
        async with _agent_for(self._instructions, self._model, self._endpoint, self, tools=self._tools) as agent:
            try:
                result = await Runner.run(agent, message, max_turns=None, run_config=_ONE_BY_ONE)
            except Exception as error:
                raise self._fault or ModelError(f"the model gave no usable answer: {error}") from None
        return str(result.final_output or "")

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        asked = decode(await request.aread())
        messages = asked["messages"]
        known = max(n for n, message in enumerate(messages) if message["role"] in ("system", "assistant"))
        new = {message.get("tool_call_id"): message for message in messages[known + 1 :]}
        # Results go in the order of the calls, which the SDK does not keep for a tool that it doesn't know.
        self._history += (new[n] | {"tool_call_id": call["id"]} for n, call in self._calls.items() if n in new)
        self._history += [new[None]] if None in new else []
        said, calls = await self._noting_faults(self._reply(asked)), []
        for call in said.get("tool_calls", ()):
            self._calls[unique := f"call_{len(self._calls)}"] = call
            calls.append({"id": unique, "type": "function", "function": call["function"] | {"arguments": "{}"}})
        self._history.append(said | {"tool_calls": [*map(_acceptable, said["tool_calls"])]} if calls else said)
        message = {"role": "assistant", "content": words_of(said.get("content")), "tool_calls": calls or None}
        choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop", "message": message}
        return httpx2.Response(200, json={"id": "turn", "created": 0, "model": self._model, "choices": [choice]})

    async def _reply(self, asked: Object) -> Object:
        while True:
            try:
                said = await self._send(asked | {"messages": list(self._history)})
                break
            except (TooLong, Unrecorded):  # a cassette may hold the turn as it was sent after such a refusal
                if not self._drop_results():
                    raise
        said = {name: value for name, value in said.items() if value not in (None, [])} | {"role": "assistant"}
        if "tool_calls" in said:
            said["tool_calls"] = [_well_formed(call, n) for n, call in enumerate(said["tool_calls"], len(self._calls))]
        return {"content": None if "tool_calls" in said else ""} | said

    def _drop_results(self) -> bool:
        """The older half of them. The newest stays, or the model would only ask for it again."""
        results = [n for n, message in enumerate(self._history) if message["role"] == "tool"]
        kept = [n for n in results[:-1] if len(self._history[n]["content"]) > len(_DROPPED)]
        for n in kept[: (len(kept) + 1) // 2]:
            self._history[n] = self._history[n] | {"content": _DROPPED}
        return bool(kept)

    def _offered(self, tool: Tool) -> FunctionTool:
        async def invoke(context: ToolContext[Any], _: str) -> Any:
            return await self._noting_faults(tool.run(self._calls[context.tool_call_id]["function"]["arguments"]))

        return FunctionTool(tool.name, tool.description, tool.parameters, invoke, strict_json_schema=False)

    async def _noting_faults(self, work: Awaitable[Any]) -> Any:
        """The SDK would wrap or drop them."""
        try:
            return await work
        except Exception as error:
            self._fault = self._fault or error
            raise


class _Output(AgentOutputSchemaBase):
    """Asks for the schema, and hands back the text: judging it is the gate's job."""

    def __init__(self, schema: Object) -> None:
        self._schema = schema

    def is_plain_text(self) -> bool:
        return False

    def name(self) -> str:
        return "answer"

    def json_schema(self) -> Object:
        return self._schema

    def is_strict_json_schema(self) -> bool:
        return is_strict(self._schema)

    def validate_json(self, json_str: str) -> Any:
        return json_str


@asynccontextmanager
async def _agent_for(
    instructions: str,
    model: str,
    endpoint: Endpoint,
    transport: httpx2.AsyncBaseTransport,
    *,
    tools: Sequence[FunctionTool] = (),
    output: _Output | None = None,
) -> AsyncIterator[Agent[None]]:
    stated = endpoint.settings
    left_out = {"max_tokens", *(() if tools else ("tool_choice",))}
    tuning = {name: value for name, value in endpoint.tuning.items() if name not in left_out}
    temperature = 0 if stated.temperature is None and endpoint.provider == LOCAL else stated.temperature
    effort = {"reasoning_effort": stated.reasoning_effort} if stated.reasoning_effort else {}
    extra = endpoint.capped(({} if "reasoning" in tuning else effort) | dict(tuning.get("extra_body", {})), None)
    async with httpx2.AsyncClient(transport=transport, trust_env=False) as http:
        client = AsyncOpenAI(base_url=_NOWHERE, api_key="unused", http_client=http, max_retries=0)
        yield Agent[None](
            name="reactor",
            instructions=instructions,
            model=OpenAIChatCompletionsModel(model, client),
            model_settings=ModelSettings(**{"temperature": temperature, **tuning, "extra_body": extra or None}),
            tools=list(tools),
            output_type=output,
        )


def _well_formed(call: Json, number: int) -> Object:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadAnswer("the model gave no usable answer: a tool call names no function.")
    arguments = function.get("arguments") or {}
    function = function | {"arguments": arguments if isinstance(arguments, str) else text(arguments)}
    return {"type": "function", **call, "id": str(call.get("id") or f"call_{number}"), "function": function}


def _acceptable(call: Object) -> Object:
    """Some endpoints refuse a whole history for one call whose arguments are no JSON object."""
    with suppress(ValueError, RecursionError, Rejected):
        if isinstance(normal(decode(call["function"]["arguments"])), dict):
            return call
    return call | {"function": call["function"] | {"arguments": "{}"}}
