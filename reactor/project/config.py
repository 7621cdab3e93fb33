"""`reactor.yml`. The keys are in docs/reference/configuration.md."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from reactor.core.errors import ContractError, Diagnostic, ReactorError, suggest
from reactor.core.files import TextError, read_text
from reactor.core.jsonvalue import Json
from reactor.core.yamltext import line_of, load_yaml
from reactor.executors.settings import ExecutorSettings
from reactor.models.settings import CassetteSettings, ModelSettings
from reactor.tools.settings import McpServer, SandboxSettings

FILE_NAMES = ("reactor.yml", "reactor.yaml")


class State(Struct, frozen=True):
    dir: str = ".reactor"


class ConnectorSettings(Struct, frozen=True):
    """A gateway's `connector`. The keys are in docs/reference/sources.md."""

    type: str
    id_field: str | None = None
    snapshot: bool | None = None
    select: str | None = None
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    items: list[Json] = []
    dir: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    next: str | None = None
    cursor: str | None = None
    selector: str | None = None
    timeout: float = 30
    function: str | None = None
    query: str | None = None
    password: str | None = None
    options: dict[str, Json] = {}


class Webhook(Struct, frozen=True):
    signature: Literal["standard", "github"] | None = None
    secret_env: str | None = None
    select: str | None = None


class Gateway(Struct, frozen=True):
    node: str
    source_id: str | None = None
    poll: str | int | None = None
    connector: ConnectorSettings | None = None
    webhook: Webhook | None = None


class Notify(Struct, frozen=True):
    """An entry of `notify`. The keys are in docs/reference/notify.md."""

    node: str = ""
    facet: str = ""
    on: list[str] | str = []
    url: str = ""
    slack: str = ""
    path: str = ""
    file: str = ""
    sql: str = ""
    table: str = ""
    secret_env: str = ""

    @property
    def address(self) -> str:
        """What may hold a secret, and so is never stored or shown whole."""
        return self.url or self.slack or self.sql


class Member(Struct, frozen=True):
    """An entry of `reactors`."""

    name: str | None = None
    project: str = "."
    state_dir: str | None = None
    gateways: list[Gateway] | None = None


class Spending(Struct, frozen=True):
    tokens_per_render: Annotated[int, Meta(ge=0)] | None = None
    tokens_per_day: Annotated[int, Meta(ge=0)] | None = None
    usd_per_render: Annotated[float, Meta(ge=0, le=1e12)] | None = None
    usd_per_day: Annotated[float, Meta(ge=0, le=1e12)] | None = None


class Budget(Spending, frozen=True):
    rate: str | float | None = None
    calls_per_edit: Annotated[int, Meta(ge=0)] = 200
    nodes: dict[str, Spending] = {}


class Pruning(Struct, frozen=True):
    """What `serve` drops by itself, and how often."""

    older_than: str
    every: str = "1d"


class Telemetry(Struct, frozen=True):
    enabled: bool = False
    endpoint: str | None = None


class Config(Struct, frozen=True):
    """`telemetry` is read so that an OpenProse project loads."""

    state: State = State()
    model: ModelSettings = ModelSettings()
    cassettes: CassetteSettings | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1024)] | None = None
    executor: ExecutorSettings = ExecutorSettings()
    queue_limit: Annotated[int, Meta(ge=1)] = 1000
    budget: Budget = Budget()
    prune: Pruning | None = None
    gateways: list[Gateway] = []
    notify: list[Notify] | Notify = []
    sandbox: SandboxSettings = SandboxSettings()
    mcp: dict[str, McpServer] = {}
    telemetry: Telemetry = Telemetry()
    reactors: list[Member] = []


class ConfigFile:
    def __init__(self, project: Path) -> None:
        """Raises `ContractError` if the file is there and wrong."""
        self.name = next((name for name in FILE_NAMES if (project / name).exists()), FILE_NAMES[0])
        self._source = ""
        try:
            self._source = read_text(project / self.name, 16 << 20) if (project / self.name).exists() else ""
            written = load_yaml(self._source) or {}
        except TextError as error:
            raise ContractError([Diagnostic("config", "error", None, self.name, error.line, str(error))]) from None
        self.warnings: list[Diagnostic] = []
        try:
            self.config = msgspec.convert(self._known(written, Config, ()), Config, strict=False)
        except msgspec.ValidationError as error:
            cause, _, where = str(error).partition(" - at `$")
            path = tuple(int(step) if step.isdigit() else step for step in re.findall(r"\w+", where))
            raise self.error(path, f"{cause[0].lower()}{cause[1:]}. See docs/reference/configuration.md.") from None
        for name in ("connectors.js", "connectors.cjs"):
            if (project / name).exists():
                self.warn(("gateways",), f"{name} is not run. Write it in Python, as a `type: python` connector.")

    def error(self, path: tuple[str | int, ...], message: str) -> ContractError:
        return ContractError([*self.warnings, self._diagnostic("error", path, message)])

    def warn(self, path: tuple[str | int, ...], message: str) -> None:
        self.warnings.append(self._diagnostic("warning", path, message))

    def _diagnostic(self, severity: Any, path: tuple[str | int, ...], message: str) -> Diagnostic:
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        return Diagnostic(
            "config", severity, None, self.name, line_of(self._source, path), f"`{name or self.name}`: {message}"
        )

    def _known(self, value: Json, shape: type[Struct], path: tuple[str | int, ...]) -> Json:
        """`value` without its empty keys, warning of each that `shape` does not have."""
        if not isinstance(value, dict):
            return value
        fields = {field.name: field.type for field in msgspec.structs.fields(shape)}
        kept: dict[str, Json] = {}
        for name, member in value.items():
            inner = next(_structs(fields.get(name)), None)
            if name not in fields:
                self.warn((*path, name), f"this key is not known, and has no effect. {suggest(name, fields)}")
            elif inner and isinstance(member, dict) and getattr(fields[name], "__origin__", None) is dict:
                kept[name] = {key: self._known(entry, inner, (*path, name, key)) for key, entry in member.items()}
            elif inner and isinstance(member, list):
                kept[name] = [self._known(element, inner, (*path, name, n)) for n, element in enumerate(member)]
            elif member is not None:
                kept[name] = self._known(member, inner, (*path, name)) if inner else member
        return kept


def usd_per_token(rate: str) -> float:
    """`3` and `$3/Mtok` are dollars for a million tokens. `500000tpd` is tokens for a dollar."""
    match = re.fullmatch(r"\$?(\d{0,12}\.?\d{1,12})(?:/mtok|(tpd|tokens-per-dollar))?", rate.replace(" ", "").lower())
    if not match or (match[2] and not float(match[1])):
        forms = "dollars for a million tokens, as `3` or `$3/Mtok`, or `500000tpd`"
        raise ReactorError(f"`{rate}` is not a rate. Write {forms}.")
    return 1 / float(match[1]) if match[2] else float(match[1]) / 1e6


def _structs(annotation: Any) -> Iterator[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
    for argument in getattr(annotation, "__args__", ()):
        yield from _structs(argument)
