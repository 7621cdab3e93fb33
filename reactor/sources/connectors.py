"""The types of connector, with those that are too small for a file of their own."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from reactor.bodies.python import call, describe_error
from reactor.core.errors import ReactorError, suggest
from reactor.core.jsonvalue import Json, decode, text
from reactor.project.config import ConnectorSettings
from reactor.sources.evidence import read_values
from reactor.sources.folder import Folder
from reactor.sources.imap import Imap
from reactor.sources.object_store import ObjectStore
from reactor.sources.offers import offers
from reactor.sources.poll import CURSOR, Connector, Poll, Setup
from reactor.sources.sql import Sql

_AS_JSON = "\x1e"  # starts the mark of a plugin's cursor that is not text


class Static(Connector):
    shows_all = is_local = True

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        return Poll(offers(read_values(self.setup.settings.items, self.setup.guide, "reactor.yml")))


class Web(Connector):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        url = setup.settings.url or ""
        if not url.startswith(("http://", "https://", "${")):
            raise ReactorError("`url` must start with http:// or https://.")
        if setup.is_snapshot and "{cursor}" in url:
            raise ReactorError("a `{cursor}` fetches only what is new, so it cannot be a snapshot. Drop one of them.")

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        from reactor.sources.web import Fetch  # slow, and a compile only checks the settings

        return await Fetch(self.setup).poll(marks, now)


@dataclass(frozen=True, slots=True)
class PluginPoll:
    """What a `python` connector's function is given."""

    source_id: str
    cursor: Json
    as_of: str


class Plugin(Connector):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._reference = setup.settings.function or ""
        self.code = setup.modules.fingerprint(self._reference) if setup.modules else ""
        self._function = setup.modules.function(self._reference) if setup.modules else None

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        setup, mark = self.setup, marks.get(CURSOR)
        try:
            asked = PluginPoll(setup.name, decode(mark[1:]) if mark and mark.startswith(_AS_JSON) else mark, now)
            given = await call(self._function, asked, setup.settings.timeout)  # type: ignore[arg-type]
        except (Exception, SystemExit) as error:
            return Poll(fault=f"`{self._reference}` failed: {describe_error(error)}")
        items, cursor = (given.get("items"), given.get("cursor")) if isinstance(given, dict) else (given, None)
        if not isinstance(items, list | tuple):
            return Poll(fault=f"`{self._reference}` must return a list, or an object with `items` and `cursor`.")
        offered = offers(read_values(items, setup.guide, setup.name))
        mark = _AS_JSON + text(cursor) if isinstance(cursor, int | float | list | dict) else str(cursor)
        return Poll(offered, marks={} if cursor is None else {CURSOR: mark})


def _folder(setup: Setup) -> Connector:
    if re.match(r"[\w+]+://|\$\{", setup.settings.dir or ""):
        return ObjectStore(setup)
    if setup.settings.options:
        raise ReactorError("`options` are those of an object store, and `dir` is no URL. Remove them.")
    return Folder(setup)


class ConnectorType(NamedTuple):
    """It must be given the keys that it `needs`, and may be given those that it `takes`.

    `snapshot` is the default for the key of that name, where there is no `cursor`.
    """

    connector: Callable[[Setup], Connector]
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    snapshot: bool = False


_OF_ALL = ("id_field", "snapshot")
_READING = ("select", "format", "encoding")
_FETCHING = ("headers", "timeout", "encoding")
CONNECTORS = {
    "static": ConnectorType(Static, (), ("items",)),
    "file": ConnectorType(Folder, ("dir",), _READING),
    "folder": ConnectorType(_folder, ("dir",), (*_READING, "sheet", "options"), snapshot=True),
    "http": ConnectorType(Web, ("url",), (*_READING, "sheet", "headers", "timeout", "next", "cursor")),
    "rss": ConnectorType(Web, ("url",), _FETCHING),
    "atom": ConnectorType(Web, ("url",), _FETCHING),
    "page": ConnectorType(Web, ("url", "selector"), _FETCHING, snapshot=True),
    "sql": ConnectorType(Sql, ("url", "query"), ("cursor", "password", "timeout"), snapshot=True),
    "imap": ConnectorType(Imap, ("url",), ("password", "encoding", "timeout")),
    "python": ConnectorType(Plugin, ("function",), ("timeout",)),
}


def type_of(settings: ConnectorSettings) -> ConnectorType:
    if (found := CONNECTORS.get(settings.type)) is None:
        raise ReactorError(f"there is no `{settings.type}` connector. {suggest(settings.type, CONNECTORS)}")
    own, unset = (*found.needs, *found.takes, *_OF_ALL), ConnectorSettings(settings.type)
    for key, value in msgspec.structs.asdict(settings).items():
        if key not in own and value != getattr(unset, key):
            keys = ", ".join(f"`{name}`" for name in own)
            raise ReactorError(f"a `{settings.type}` connector has no use for `{key}`. Remove it. Its keys are {keys}.")
    if missing := [key for key in found.needs if not getattr(settings, key)]:
        raise ReactorError(f"a `{settings.type}` connector needs `{missing[0]}`.")
    return found
