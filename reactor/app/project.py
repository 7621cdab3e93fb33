"""A project: its folder, its configuration, its environment and where its state lies."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from reactor.app.config import FILE_NAMES, ConfigFile
from reactor.core.errors import ReactorError, UsageError
from reactor.ledger.reader import Reader

if TYPE_CHECKING:
    from reactor.models.client import Models


def find_project(given: Path | None) -> Path:
    """The given folder, else this one, or `./contracts` when only that is configured."""
    if given is not None:
        return given
    here, below = (any((folder / name).exists() for name in FILE_NAMES) for folder in (Path(), Path("contracts")))
    return Path("contracts") if below and not here else Path()


class Project:
    """A relative `state` is taken from the project's folder."""

    def __init__(self, folder: Path, state: Path | None = None, offline: bool = False) -> None:
        if not folder.is_dir():
            cause = "is a file" if folder.exists() else "does not exist"
            raise ReactorError(f"The project {folder} {cause}. Name the folder that holds the contracts.")
        self.folder = folder
        self.config_file = ConfigFile(folder)
        self.config = self.config_file.config
        self.state = (folder / (state or Path(self.config.state.dir)).expanduser()).resolve()
        self.offline = offline or os.environ.get("REACTOR_OFFLINE", "").lower() not in ("", "0", "false")
        obstacle = next(path for path in (self.state, *self.state.parents) if os.path.exists(path))  # noqa: PTH110
        if not obstacle.is_dir():
            raise UsageError(
                f"The state directory cannot be {self.state}: {obstacle} is a file. Choose another with --state-dir."
            )

    @cached_property
    def environment(self) -> dict[str, str]:
        """The process's variables, then those of each `.env` from the project upward."""
        folder = self.folder.resolve()
        files = [Path(named)] if (named := os.environ.get("REACTOR_ENV_PATH")) else []
        files += [place / ".env" for place in (folder, *folder.parents)]
        found: dict[str, str] = {}
        for file in reversed(files):
            found |= _dotenv(file)
        return found | {name: value for name, value in os.environ.items() if value}

    def models(self) -> "Models":
        from reactor.models.cassettes import Cassettes
        from reactor.models.client import Models
        from reactor.models.settings import resolve_endpoint

        settings = self.config.cassettes
        cassettes = Cassettes(self.folder / settings.dir, settings.mode) if settings else None
        return Models(resolve_endpoint(self.config.model, self.folder, self.environment), cassettes, self.offline)

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with closing(Reader(self.state)) as reader, reader.snapshot():
            yield reader


def _dotenv(file: Path) -> dict[str, str]:
    if not os.access(file, os.R_OK) or not file.is_file():
        return {}
    from io import StringIO

    from dotenv import dotenv_values

    from reactor.core.files import TextError, read_text

    try:
        values = dotenv_values(stream=StringIO(read_text(file, 1 << 20)), interpolate=False)
    except TextError as error:
        raise ReactorError(f"{file}:{error.line}: {error}") from None
    return {name: value for name, value in values.items() if value}
