"""The sources of `reactor.yml`: when to poll one, and reading what it holds."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

from reactor.bodies.code import code_fingerprint
from reactor.bodies.modules import Modules
from reactor.bodies.python import call, describe_error
from reactor.contract.forms import seconds
from reactor.core.clock import stamp
from reactor.core.errors import ReactorError, suggest
from reactor.core.plan import Cadence, Node, Plan
from reactor.dataflow.freshness import next_by_cadence
from reactor.ledger.reader import Reader
from reactor.project.config import Gateway
from reactor.project.project import Project
from reactor.sources.connectors import CURSOR, REFUSED, TYPES, Poll, cursor_name
from reactor.sources.evidence import read_values
from reactor.sources.folder import Folder
from reactor.sources.guide import Guide
from reactor.sources.holdings import read_refusals
from reactor.sources.offers import offers

_QUIET = {True: 2.0, False: 1.0}  # seconds that a file must be still, under `serve` and where someone waits


@dataclass(frozen=True, slots=True)
class PluginPoll:
    """What a `python` connector's function is given."""

    source_id: str
    cursor: str | None
    as_of: str


class Source:
    """`faults` has what was wrong with its last poll, and the items that it has refused."""

    def __init__(self, project: Project, gateway: Gateway, plan: Plan, modules: Modules | None, stays: bool) -> None:
        assert gateway.connector
        node = plan.node(gateway.node)
        self.name, self.node, self.connector = gateway.source_id or node.name, node, gateway.connector
        self.cursor = cursor_name(node, gateway.source_id)
        self.faults: list[str] = []
        self._environment, self._guide = project.environment, Guide(node, plan)
        poll = f"{gateway.poll}ms" if isinstance(gateway.poll, int) else gateway.poll
        self._every = seconds(poll) if poll else None
        self._failures, self._last = 0, Poll()
        folder, function = self.connector.dir, self.connector.function
        self.folder = Folder(self.connector, project.base / folder, self._guide, _QUIET[stays]) if folder else None
        self._function = modules.function(function) if function and modules else None
        self.code = code_fingerprint(self._function) if self._function else ""

    def next_poll(self, now: datetime, default: float) -> datetime:
        """By its `poll`, else its contract's Schedule, else the default. After a failure it tries again sooner."""
        scheduled = None if self._every else next_by_cadence(self.node.cadences, now)
        due = scheduled or now + timedelta(seconds=self._every or default)
        if self._last.unsettled:
            due = min(due, now + timedelta(seconds=1))
        if self._failures and not self.connector.is_local:
            due = min(due, now + timedelta(seconds=5 * 2 ** min(self._failures - 1, 12)))
        return max(due, now + timedelta(seconds=self._last.retry_after))

    async def poll(self, ledger: Reader, now: datetime) -> Poll:
        """A cursor moves past an item that is refused, so the source is also asked again from before that item."""
        marks = ledger.marks(self.cursor)
        poll = await self._read(marks, now)
        since = next((r.since for r in read_refusals(marks.get(REFUSED)) if r.since is not None), None)
        if since is not None and not poll.fault:
            is_past = since != marks.get(CURSOR, "")
            again = await self._read({CURSOR: since} if since else {}, now) if is_past else poll
            poll.since, poll.again = None if again.fault else since, again.offered or []
        self._failures = self._failures + 1 if poll.fault else 0
        self._last = Poll(retry_after=poll.retry_after, unsettled=poll.unsettled)
        return poll

    async def _read(self, marks: dict[str, str], now: datetime) -> Poll:
        try:
            if self.connector.type == "static":
                return Poll(offers(read_values(self.connector.items, self._guide, "reactor.yml")))
            if self.folder and self.connector.is_local:
                return await asyncio.to_thread(self.folder.poll)
            if self.connector.type == "python":
                return await self._call_plugin(PluginPoll(self.name, marks.get(CURSOR), stamp(now)))
            from reactor.sources.web import Web

            return await Web(self.connector, self._guide, self._environment).poll(marks, stamp(now))
        except Exception as error:
            # Whatever a source does to a parser, the others must go on. The error's words might hold a secret.
            return Poll(fault=f"What `{self.name}` gave cannot be read ({type(error).__name__}).")

    async def _call_plugin(self, asked: PluginPoll) -> Poll:
        try:
            given = await call(self._function, asked, self.connector.timeout)  # type: ignore[arg-type]
        except (Exception, SystemExit) as error:
            return Poll(fault=f"`{self.connector.function}` failed: {describe_error(error)}")
        items, cursor = (given.get("items"), given.get("cursor")) if isinstance(given, dict) else (given, None)
        if not isinstance(items, list | tuple):
            return Poll(
                fault=f"`{self.connector.function}` must return a list, or an object with `items` and `cursor`."
            )
        offered = offers(read_values(items, self._guide, self.name))
        return Poll(offered, marks={} if cursor is None else {CURSOR: str(cursor)})


def configured_sources(project: Project, plan: Plan, modules: Modules | None, stays: bool = False) -> list[Source]:
    """Raises `ContractError` for an entry of `gateways` that cannot work. With no `modules`, no plugin is loaded."""
    sources: dict[str, Source] = {}
    for number, gateway in enumerate(project.config.gateways):
        try:
            node = _check(gateway, plan)
            if gateway.connector:
                source = Source(project, gateway, plan, modules, stays)
                if sources.setdefault(source.cursor, source) is not source:
                    raise ReactorError(f"`{node.name}` has two sources of one name. Give each its own `source_id`.")
        except ReactorError as error:
            raise project.config_file.error(("gateways", number), str(error)) from None
    return list(sources.values())


def _check(gateway: Gateway, plan: Plan) -> Node:
    node, connector, webhook = plan.node(gateway.node), gateway.connector, gateway.webhook
    if not node.gateway:
        raise ReactorError(f"`{node.name}` is not a gateway. Give its contract `kind: gateway`.")
    if webhook and not node.routes:
        raise ReactorError(f"`{node.name}` has no route for this webhook. Add `- POST /path` under Receives.")
    if webhook and (bool(webhook.signature) != bool(webhook.secret_env)):
        raise ReactorError("a signed webhook needs both `signature` and `secret_env`.")
    if connector:
        if connector.type not in TYPES:
            raise ReactorError(f"there is no `{connector.type}` connector. {suggest(connector.type, TYPES)}")
        if missing := [key for key in TYPES[connector.type] if not getattr(connector, key)]:
            raise ReactorError(f"a `{connector.type}` connector needs `{missing[0]}`.")
        if connector.url and not connector.url.startswith(("http://", "https://", "${")):
            raise ReactorError("`url` must start with http:// or https://.")
        if connector.is_snapshot and "{cursor}" in (connector.url or ""):
            raise ReactorError("a `{cursor}` fetches only what is new, so it cannot be a snapshot. Drop one of them.")
    return node


def cadences_of(project: Project, plan: Plan) -> dict[str, tuple[Cadence, ...]]:
    """A gateway's Schedule times its polls. With nothing to poll, it is its subscribers that look again."""
    polled = {gateway.node for gateway in project.config.gateways if gateway.connector}
    lent = {n.name: n.cadences for n in plan.nodes if n.gateway and not polled & {n.name, n.id}}
    return {n.name: (*n.cadences, *(c for need in n.needs for c in lent.get(need.node, ()))) for n in plan.nodes}
