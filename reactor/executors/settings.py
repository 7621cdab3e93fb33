"""The `executor` section of `reactor.yml`. The keys are in docs/reference/workers.md."""

from importlib.util import find_spec
from typing import Annotated, Literal

from msgspec import Meta, Struct

from reactor.core.errors import ReactorError

_Name = Annotated[str, Meta(min_length=1, max_length=255)]


class Tls(Struct, frozen=True):
    """Paths of PEM files, from the project."""

    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    server_name: str | None = None


class ExecutorSettings(Struct, frozen=True):
    type: Literal["local", "temporal"] = "local"
    address: _Name = "127.0.0.1:7233"
    namespace: _Name = "default"
    task_queue: _Name = "reactor"
    tls: bool | Tls | None = None
    api_key_env: str | None = None
    blobs: str | None = None
    heartbeat_seconds: Annotated[float, Meta(ge=1, le=3600)] = 10

    @property
    def remote(self) -> bool:
        return self.type == "temporal"

    def require_installed(self) -> None:
        if not (find_spec("temporalio") and find_spec("fsspec")):
            raise ReactorError('Temporal needs the `temporal` extra. In Reactor\'s folder: pip install ".[temporal]"')
