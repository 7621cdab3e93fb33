"""What this machine has of the things that contracts declare, and the `sandbox` and `mcp` blocks of `reactor.yml`."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from reactor.core.errors import ReactorError, suggest
from reactor.tools.skills import Skill, load_skill

_TIMEOUT_MS = 300_000


class SandboxSettings(Struct, frozen=True):
    """OpenProse writes `mode: none` into every project, so that cannot be the way to go without a sandbox."""

    mode: str = "none"
    image: str | None = None
    network: str | bool | None = None
    read: list[str] = []
    shell_timeout_ms: int = _TIMEOUT_MS
    memory_mb: Annotated[int, Meta(ge=16, le=1 << 30)] = 4096
    file_mb: Annotated[int, Meta(ge=1, le=1 << 30)] = 1024

    @property
    def online(self) -> bool:
        return str(self.network).lower() in ("true", "host", "bridge")

    @property
    def seconds(self) -> float:
        """How long one call of a tool may take."""
        return (self.shell_timeout_ms if self.shell_timeout_ms > 0 else _TIMEOUT_MS) / 1000


class McpServer(Struct, frozen=True):
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float] = {}
    url: str = ""
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server needs either a `command` or a `url`")


@dataclass(frozen=True, slots=True)
class Host:
    """Each lookup raises `ReactorError` for what is missing. None installs, starts or contacts anything."""

    project: Path
    sandbox: SandboxSettings
    servers: Mapping[str, McpServer]
    environment: Mapping[str, str] = field(repr=False)
    has_workers: bool = False  # if so, it is they that need the tools
    _skills: dict[str, Skill] = field(default_factory=dict, repr=False)

    def program(self, name: str) -> str:
        if self.sandbox.mode == "docker":  # it is in the image
            return name
        if not (found := shutil.which(name)):
            raise ReactorError(f"`{name}` is not on PATH. Install it, or take `cli:{name}` out of Tools.")
        return os.path.abspath(found)  # noqa: PTH100

    def server(self, name: str) -> McpServer:
        if name not in self.servers:
            raise ReactorError(f"reactor.yml has no server `{name}` under `mcp`. Add it. {suggest(name, self.servers)}")
        return self.servers[name]

    def skill(self, name: str) -> Skill:
        """Read once, so that a render gets what its plan was compiled from."""
        return self._skills.get(name) or self._skills.setdefault(name, load_skill(name, self.project))

    def variable(self, declared: str) -> str:
        """`NAME?` may be unset, and is then empty."""
        name = variable_name(declared)
        if not (value := self.environment.get(name, "")) and name == declared:
            raise ReactorError(f"`{name}` is declared under Environment, and is not set. Export it, or put it in .env.")
        return value


def variable_name(declared: str) -> str:
    return declared.removesuffix("?")
