"""One model session through openai-agents. Importing this takes over a second, so it is done late."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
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
from openai import AsyncOpenAI

from reactor.core.errors import ModelError
from reactor.core.jsonvalue import Object, text
from reactor.models.exchange import Exchange
from reactor.models.prompt import Prompt
from reactor.models.settings import LOCAL, Endpoint
from reactor.models.strict import is_strict

# The exchange adds the real address and key, so that neither the SDK nor a cassette can hold them.
_NOWHERE = "http://model.invalid/v1"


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


async def run_session(prompt: Prompt, model: str, endpoint: Endpoint, exchange: Exchange, takes_schema: bool) -> str:
    instructions, output = prompt.instructions, _Output(prompt.schema) if takes_schema else None
    # Anthropic's route may ignore the format, as its manual says it does.
    if not takes_schema or endpoint.provider == "anthropic":
        instructions += f"\n\nAnswer with JSON only, under this JSON Schema:\n{text(prompt.schema)}"
    async with agent_for(instructions, model, endpoint, exchange, output=output) as agent:
        try:
            result = await Runner.run(agent, prompt.message, max_turns=1, run_config=RunConfig(tracing_disabled=True))
        except Exception as error:
            # A malformed answer can fail anywhere in the SDK's parsing.
            raise exchange.error or ModelError(f"the model gave no usable answer: {error}") from None
    return str(result.final_output)


@asynccontextmanager
async def agent_for(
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
