"""Which model answers, and where."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from reactor.core.errors import ModelError, ReactorError, suggest
from reactor.core.jsonvalue import fingerprint

LOCAL, _LOCAL_CONTEXT, LOCAL_ANSWER = "local", 8192, 1500
# The members of an openai-agents `ModelSettings` that go in the body of a chat completion.
_TUNABLE = (
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "max_tokens", "reasoning", "verbosity"),
    *("tool_choice", "parallel_tool_calls", "metadata", "store", "prompt_cache_retention", "extra_body"),
)


class ModelSettings(Struct, frozen=True):
    """The `model` block of `reactor.yml`."""

    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    render_model: str | None = None
    compile_model: str | None = None
    temperature: float | None = None
    reasoning_effort: str | None = None
    max_turns: int = 200
    session_timeout: Annotated[float, Meta(gt=0)] = 1800
    json_schema: bool | None = None
    timeout: float | None = None
    gguf: str | None = None
    context: Annotated[int, Meta(ge=0)] | None = None


class CassetteSettings(Struct, frozen=True):
    dir: str = "cassettes"
    mode: Literal["replay", "record", "auto"] = "auto"


class _Provider(NamedTuple):
    base_url: str
    key_variable: str
    model: str


# In the order in which a key in the environment picks one.
_PROVIDERS = {
    "openrouter": _Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "google/gemini-3.5-flash"),
    "openai": _Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-5.6-luna"),
    "anthropic": _Provider("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-haiku-4-5"),
    "google": _Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-3.5-flash"
    ),
    "ollama": _Provider("http://127.0.0.1:11434/v1", "", ""),
    LOCAL: _Provider("", "", "SmolLM3-3B"),
}


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`tuning` has the members of an openai-agents `ModelSettings` that a Python program set."""

    provider: str
    base_url: str
    key_variable: str
    render_model: str
    compile_model: str
    settings: ModelSettings
    gguf: Path | None = None
    key: str = field(default="", repr=False)
    tuning: Mapping[str, Any] = field(default_factory=dict)

    @property
    def context(self) -> int | None:
        """In tokens, where it is known."""
        return _LOCAL_CONTEXT if self.settings.context is None and self.provider == LOCAL else self.settings.context

    def is_too_long(self, size: int) -> bool:
        """`size` is a guess. The embedded model counts for itself and refuses at no cost, so in doubt it is asked."""
        return size > (self.context or size) * (2 if self.provider == LOCAL else 1)

    def capped(self, request: dict[str, Any], tokens: int | None) -> dict[str, Any]:
        """`request`, asking for no more than `tokens` or than it already does."""
        # OpenAI's reasoning models refuse `max_tokens`, and other providers may not know the newer name.
        name = "max_completion_tokens" if self.provider == "openai" else "max_tokens"
        caps = [cap for cap in (tokens, self.tuning.get("max_tokens"), request.get(name)) if cap]
        return request | {name: min(caps)} if caps else request

    @property
    def identity(self) -> str:
        """Covers all but a model's name that can change its answer to a request."""
        stated = self.settings
        manner = [stated.temperature, stated.reasoning_effort, stated.json_schema, repr(sorted(self.tuning.items()))]
        return fingerprint([self.provider, self.base_url, *manner])

    def model_for(self, named: str) -> str:
        """A contract's model name is for a provider's catalogue. The embedded model has no other."""
        return named if named and self.provider != LOCAL else self.render_model

    def require_ready(self) -> None:
        """Raises if a call to a provider could not be made. Nothing is sent."""
        if self.key_variable and not self.key:
            raise ModelError(
                f"{self.key_variable} is not set, and the provider `{self.provider}` needs it. Export it, put it "
                "in a `.env` file, or set `model: {provider: local}` in reactor.yml to use the embedded model."
            )
        if not self.key.isascii() or not self.key.isprintable():
            raise ModelError(f"{self.key_variable} holds characters that no key has. Copy the key again.")
        if not self.render_model:
            raise ModelError(
                f"The provider `{self.provider}` has no default model. Set `model.render_model` in reactor.yml."
            )


def resolve_endpoint(
    settings: ModelSettings, project: Path, environment: Mapping[str, str] = os.environ, tuning: object = None
) -> Endpoint:
    name = (settings.provider or _implied_provider(settings, environment)).lower()
    if name not in _PROVIDERS and not settings.base_url:
        raise ModelError(
            f"The provider `{name}` is not known, so it needs `model.base_url`. {suggest(name, _PROVIDERS)}"
        )
    provider = _PROVIDERS.get(name, _Provider("", "", ""))
    base_url = (settings.base_url or provider.base_url).rstrip("/")
    if settings.base_url and not _is_web_address(base_url):
        raise ModelError("`model.base_url` must be an http:// or https:// address, such as https://example.org/v1.")
    variable = settings.api_key_env or provider.key_variable
    gguf = project / Path(settings.gguf).expanduser() if settings.gguf else None
    render = settings.render_model or settings.compile_model or provider.model
    compile_ = settings.compile_model or render
    if name == LOCAL:
        render = compile_ = gguf.stem if gguf else provider.model
    key = environment.get(variable, "").strip()
    tuned = {} if tuning is None else _tuning_of(tuning)
    return Endpoint(name, base_url, variable, render, compile_, settings, gguf, key, tuned)


def _implied_provider(settings: ModelSettings, environment: Mapping[str, str]) -> str:
    if settings.gguf:
        return LOCAL
    # An address of the user's own must not be sent a key that happens to be in the environment.
    if settings.base_url:
        return "custom"
    if settings.api_key_env:
        return next((n for n, p in _PROVIDERS.items() if p.key_variable == settings.api_key_env), "openrouter")
    return next((name for name, p in _PROVIDERS.items() if environment.get(p.key_variable)), LOCAL)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _tuning_of(given: object) -> dict[str, Any]:
    """What is set in a `ModelSettings`, or in a mapping of its members. Raises `ReactorError`."""
    import agents  # which takes over a second

    if isinstance(given, agents.ModelSettings):
        given = vars(given)
    if not isinstance(given, Mapping):
        raise ReactorError(f"`model_settings` must be a mapping or a ModelSettings, not {type(given).__name__}.")
    stated = {name: value for name, value in given.items() if value is not None}
    if unknown := next((name for name in stated if name not in _TUNABLE), None):
        raise ReactorError(f"`model_settings` cannot set `{unknown}`. {suggest(str(unknown), _TUNABLE)}")
    try:
        checked = agents.ModelSettings(**stated)
    except (TypeError, ValueError) as error:
        raise ReactorError(f"`model_settings` is wrong: {' '.join(str(error).split())[:300]}") from None
    return {name: getattr(checked, name) for name in stated}
