"""One model session through openai-agents. Importing this takes over a second, so it is done late."""

from typing import Any

import httpx2
from agents import (
    Agent,
    AgentOutputSchemaBase,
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
    settings, instructions = endpoint.settings, prompt.instructions
    if not takes_schema:
        instructions += f"\n\nAnswer with JSON only, under this JSON Schema:\n{text(prompt.schema)}"
    temperature = 0 if settings.temperature is None and endpoint.provider == LOCAL else settings.temperature
    # OpenAI's reasoning models refuse `max_tokens`, and other providers may not know the newer name.
    cap = "max_completion_tokens" if endpoint.provider == "openai" else "max_tokens"
    extra = {n: v for n, v in {"reasoning_effort": settings.reasoning_effort, cap: prompt.max_tokens}.items() if v}
    async with httpx2.AsyncClient(transport=exchange, trust_env=False) as http:
        client = AsyncOpenAI(base_url=_NOWHERE, api_key="unused", http_client=http, max_retries=0)
        agent = Agent[None](
            name="reactor",
            instructions=instructions,
            model=OpenAIChatCompletionsModel(model, client),
            model_settings=ModelSettings(temperature=temperature, extra_body=extra or None),
            output_type=_Output(prompt.schema) if takes_schema else None,
        )
        try:
            result = await Runner.run(agent, prompt.message, max_turns=1, run_config=RunConfig(tracing_disabled=True))
        except Exception as error:
            # A malformed answer can fail anywhere in the SDK's parsing.
            raise exchange.error or ModelError(f"the model gave no usable answer: {error}") from None
    return str(result.final_output)
