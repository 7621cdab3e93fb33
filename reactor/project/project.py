"""A project: its folder, its configuration, its environment and where its state lies."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from reactor.core.errors import ReactorError, UsageError
from reactor.core.jsonvalue import text
from reactor.core.platforms import require_posix
from reactor.core.secrets import conceal_address, conceal_header, conceal_used, conceal_variables
from reactor.ledger.locating import is_openprose
from reactor.ledger.reader import Reader
from reactor.project.config import FILE_NAMES, ConfigFile, ConnectorSettings, Member, Notify

if TYPE_CHECKING:
    from reactor.models.client import Models
    from reactor.tools.host import Host
    from reactor.tools.settings import McpServer

_NAMED = re.compile(r'(?:\$\{|_env":")(\w+)')  # a variable that the configuration names


def find_project(given: Path | None) -> Path:
    """The given folder, else this one, or `./contracts` when only that is configured."""
    if given is not None:
        return given
    here, below = (any((folder / name).exists() for name in FILE_NAMES) for folder in (Path(), Path("contracts")))
    return Path("contracts") if below and not here else Path()


class Project:
    """A relative `state` is taken from the project's folder. `member` picks an entry of `reactors`."""

    def __init__(self, folder: Path, state: Path | None = None, offline: bool = False, member: str = "") -> None:
        require_posix()
        self._given, self._member = (folder, state, offline), member
        self.name = member or "default"
        self.root = _existing(folder)  # where `config` was read
        self.folder, self.config_file = folder, ConfigFile(folder)
        self.config = self.config_file.config
        self.state = (folder / os.path.expanduser(state or self.config.state.dir)).resolve()  # noqa: PTH111
        self.offline = offline or os.environ.get("REACTOR_OFFLINE", "").lower() not in ("", "0", "false")
        self.base = folder  # where the paths in `gateways` start
        self.model_settings: object = None  # what a Python program passed
        if member:
            self._become(member)
        self._conceal_settings()
        obstacle = next(path for path in (self.state, *self.state.parents) if os.path.exists(path))  # noqa: PTH110
        if not obstacle.is_dir():
            raise UsageError(
                f"The state directory cannot be {self.state}: {obstacle} is a file. Choose another with --state-dir."
            )

    def reloaded(self) -> "Project":
        return Project(*self._given, member=self._member)

    def members(self) -> list["Project"]:
        """The projects that `serve` runs."""
        members = [Project(*self._given, member=name) for name in self._entries()]
        if len({member.state for member in members}) < len(members):
            raise self.config_file.error(("reactors",), "two of them share a `state_dir`. Give each its own.")
        return members or [self]

    def _entries(self) -> dict[str, Member]:
        entries = {entry.name or f"reactor-{n}": entry for n, entry in enumerate(self.config.reactors)}
        if len(entries) < len(self.config.reactors) or not all(re.fullmatch(r"\w[\w.-]*", name) for name in entries):
            raise self.config_file.error(("reactors",), "each needs a name of its own, in letters, digits and `-`.")
        return entries

    def _become(self, member: str) -> None:
        """A member has its own `reactor.yml` if there is one, and else this one."""
        if (entry := self._entries().get(member)) is None:
            raise ReactorError(f"`{member}` is gone from `reactors`. Restart to change which reactors run.")
        self.folder = _existing(self.root / entry.project)
        self.state = (self.root / entry.state_dir).resolve() if entry.state_dir else self.state / member
        gateways = entry.gateways or []
        if self.folder.resolve() != self.root.resolve() and any((self.folder / n).exists() for n in FILE_NAMES):
            self.config_file = ConfigFile(self.folder)
            self.root, self.config = self.folder, self.config_file.config
            if entry.gateways is None:
                self.base, gateways = self.folder, self.config.gateways
        self.config = replace(self.config, gateways=gateways)

    @property
    def notify(self) -> list[Notify]:
        stated = self.config.notify
        return stated if isinstance(stated, list) else [stated]

    @property
    def notified(self) -> list[str]:
        """The addresses under `notify`, as they are written."""
        return [entry.address for entry in self.notify]

    def _conceal_settings(self) -> None:
        called: list[ConnectorSettings | McpServer] = [g.connector for g in self.config.gateways if g.connector]
        called += self.config.mcp.values()
        for written in (*self.notified, *(service.url or "" for service in called)):
            conceal_address(written)
        for name, value in (header for service in called for header in service.headers.items()):
            conceal_header(name, value)
        self._conceal_used(os.environ)

    @cached_property
    def environment(self) -> dict[str, str]:
        """The process's variables, then those of each `.env` from the project upward."""
        files = [Path(named)] if (named := os.environ.get("REACTOR_ENV_PATH")) else []
        files += [place / ".env" for place in _own_folders(self.folder.resolve(), self._given[0].resolve())]
        found: dict[str, str] = {}
        for file in reversed(files):
            found |= _dotenv(file)
        given = {name: value for name, value in os.environ.items() if value}
        conceal_variables(found)
        self._conceal_used(found)
        return found | given

    def _conceal_used(self, variables: Mapping[str, str]) -> None:
        conceal_used({name: variables[name] for name in _NAMED.findall(text(self.config)) if name in variables})

    @cached_property
    def host(self) -> "Host":
        from reactor.tools.host import Host

        config = self.config
        return Host(self.folder.resolve(), config.sandbox, config.mcp, self.environment, config.executor.remote)

    def models(self, offline: bool = False) -> "Models":
        from reactor.models.cassettes import Cassettes
        from reactor.models.client import Models
        from reactor.models.settings import resolve_endpoint

        settings = self.config.cassettes
        cassettes = Cassettes(self.root / settings.dir, settings.mode) if settings else None
        endpoint = resolve_endpoint(self.config.model, self.root, self.environment, self.model_settings)
        return Models(endpoint, cassettes, offline or self.offline)

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        if is_openprose(self.state):
            from reactor.project.archives import read_once

            with read_once(self.state) as reader:
                yield reader
            return
        with closing(Reader(self.state)) as reader, reader.snapshot():
            yield reader


def _existing(folder: Path) -> Path:
    if not folder.is_dir():
        cause = "is a file" if folder.exists() else "does not exist"
        raise ReactorError(f"The project {folder} {cause}. Name the folder that holds the contracts.")
    return folder


def _own_folders(project: Path, named: Path) -> list[Path]:
    """The project and what holds it, up to its repository's root. Outside one, up to the working folder.

    A `.env` further up is someone else's, or for something else, and its key would send the evidence to a provider.
    """
    upward = [project, *project.parents]
    roots = [place for place in upward if (place / ".git").exists()][:1] or [Path.cwd(), named]
    return upward[: max((upward.index(root) for root in roots if root in upward), default=0) + 1]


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
