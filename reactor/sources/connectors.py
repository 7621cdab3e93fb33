"""The types of connector, with those that are too small for a file of their own."""

from dataclasses import dataclass
from typing import NamedTuple

from reactor.bodies.python import call, describe_error
from reactor.core.errors import ReactorError, suggest
from reactor.project.config import ConnectorSettings
from reactor.sources.evidence import read_values
from reactor.sources.folder import Folder
from reactor.sources.offers import offers
from reactor.sources.poll import CURSOR, Connector, Poll, Setup


class Static(Connector):
    is_local = True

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
    cursor: str | None
    as_of: str


class Plugin(Connector):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._reference = setup.settings.function or ""
        self.code = setup.modules.fingerprint(self._reference) if setup.modules else ""
        self._function = setup.modules.function(self._reference) if setup.modules else None

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        setup = self.setup
        try:
            asked = PluginPoll(setup.name, marks.get(CURSOR), now)
            given = await call(self._function, asked, setup.settings.timeout)  # type: ignore[arg-type]
        except (Exception, SystemExit) as error:
            return Poll(fault=f"`{self._reference}` failed: {describe_error(error)}")
        items, cursor = (given.get("items"), given.get("cursor")) if isinstance(given, dict) else (given, None)
        if not isinstance(items, list | tuple):
            return Poll(fault=f"`{self._reference}` must return a list, or an object with `items` and `cursor`.")
        offered = offers(read_values(items, setup.guide, setup.name))
        return Poll(offered, marks={} if cursor is None else {CURSOR: str(cursor)})


class ConnectorType(NamedTuple):
    """`needs` are the keys that it must be given. `snapshot` is the default for the key of that name."""

    connector: type[Connector]
    needs: tuple[str, ...] = ()
    snapshot: bool = False


CONNECTORS = {
    "static": ConnectorType(Static),
    "file": ConnectorType(Folder, ("dir",)),
    "folder": ConnectorType(Folder, ("dir",), snapshot=True),
    "http": ConnectorType(Web, ("url",)),
    "rss": ConnectorType(Web, ("url",)),
    "atom": ConnectorType(Web, ("url",)),
    "page": ConnectorType(Web, ("url", "selector"), snapshot=True),
    "python": ConnectorType(Plugin, ("function",)),
}


def type_of(settings: ConnectorSettings) -> ConnectorType:
    if (found := CONNECTORS.get(settings.type)) is None:
        raise ReactorError(f"there is no `{settings.type}` connector. {suggest(settings.type, CONNECTORS)}")
    if missing := [key for key in found.needs if not getattr(settings, key)]:
        raise ReactorError(f"a `{settings.type}` connector needs `{missing[0]}`.")
    return found
