"""The `sandbox` and `mcp` blocks of `reactor.yml`."""

from typing import Annotated

from msgspec import Meta, Struct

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
