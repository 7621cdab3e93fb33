"""What this machine has of the things that contracts declare."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from reactor.core.errors import ReactorError, suggest
from reactor.tools.settings import McpServer, SandboxSettings
from reactor.tools.skills import Skill, load_skill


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
