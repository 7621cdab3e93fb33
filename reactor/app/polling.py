"""The sources of `reactor.yml`: polling one, and delivering what is new in it."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta

from reactor.app.config import Gateway
from reactor.app.project import Project
from reactor.bodies.code import code_fingerprint
from reactor.bodies.python import Modules, call, describe_error
from reactor.contract.forms import seconds
from reactor.core.clock import stamp
from reactor.core.errors import EvidenceError, ReactorError, suggest
from reactor.core.jsonvalue import Json, fingerprint
from reactor.core.plan import Node, Plan
from reactor.core.records import Delivery, Unit
from reactor.engine.calls import Call
from reactor.engine.engine import Engine
from reactor.rules.fold import accept
from reactor.rules.freshness import next_by_cadence
from reactor.rules.gate import Gate
from reactor.sources.connectors import CURSOR, FAULT, TYPES, Connector, Poll, cursor_name, news
from reactor.sources.evidence import Items
from reactor.sources.folder import Folder
from reactor.sources.guide import Guide

_SHOWN_FAULTS = 10


@dataclass(frozen=True, slots=True)
class PluginPoll:
    """What a `python` connector's function is given."""

    source_id: str
    cursor: str | None
    as_of: str


class Source:
    def __init__(self, project: Project, gateway: Gateway, connector: Connector, node: Node, modules: Modules) -> None:
        self.name, self.node, self.connector = gateway.source_id or node.name, node, connector
        self.cursor = cursor_name(node, gateway.source_id)
        self.faults: list[str] = []
        self._environment, self._gate, self._guide = project.environment, Gate(node), Guide(node)
        poll = f"{gateway.poll}ms" if isinstance(gateway.poll, int) else gateway.poll
        self._every = seconds(poll) if poll else None
        self._failures, self._not_before = 0, 0.0
        self.folder = Folder(connector, project.base / connector.dir, self._guide) if connector.dir else None
        self._function = modules.function(connector.function) if connector.function else None
        self.code = code_fingerprint(self._function) if self._function else ""

    @property
    def is_local(self) -> bool:
        return self.connector.type in ("static", "file", "folder")

    def next_poll(self, now: datetime, default: float) -> datetime:
        """By its `poll`, else its contract's Schedule, else the default. After a failure it tries again sooner."""
        scheduled = None if self._every else next_by_cadence(self.node.cadences, now)
        due = scheduled or now + timedelta(seconds=self._every or default)
        if self._failures and not self.is_local:
            due = min(due, now + timedelta(seconds=5 * 2 ** min(self._failures - 1, 12)))
        return max(due, now + timedelta(seconds=self._not_before))

    async def poll(self, seen: dict[str, str], now: datetime) -> Poll:
        try:
            return await self._read(seen, now)
        except Exception as error:
            # Whatever a source does to a parser, the others must go on. The error's words might hold a secret.
            return Poll(faults=[f"What `{self.name}` gave cannot be read ({type(error).__name__})."])

    async def _read(self, seen: dict[str, str], now: datetime) -> Poll:
        if self.connector.type == "static":
            return Poll([Items([item], [f"static item {n}"]) for n, item in enumerate(self.connector.items, 1)])
        if self.folder and self.is_local:
            return await asyncio.to_thread(self.folder.poll)
        if self.connector.type == "python":
            return await self._call_plugin(PluginPoll(self.name, seen.get(CURSOR), stamp(now)))
        from reactor.sources.web import Web

        return await Web(self.connector, self._guide, self._environment).poll(seen, stamp(now))

    def deliver(self, poll: Poll, engine: Engine, call: Call) -> None:
        seen, snapshot, faults = engine.cursor(self.cursor), self.connector.is_snapshot, list(poll.faults)
        items = [item for batch in poll.batches or () for item in self._accepted(batch, faults)]
        fresh, change = (None, {}) if poll.batches is None else news(items, seen, snapshot, bool(faults), self._key_of)
        more = [f"And {len(faults) - _SHOWN_FAULTS:,} more."] if faults[_SHOWN_FAULTS:] else []
        self.faults = [fault.encode(errors="replace").decode() for fault in faults[:_SHOWN_FAULTS]] + more
        self._failures, self._not_before = self._failures + 1 if faults else 0, poll.retry_after
        # The cursor must not pass what could not be read.
        marks = ({} if faults else poll.marks) | {FAULT: "\n".join(self.faults) or None}
        # This shares a transaction with the evidence, so that a crash can neither lose nor repeat it.
        engine.move_cursor(call, self.cursor, change | {m: value for m, value in marks.items() if seen.get(m) != value})
        if fresh is not None:
            engine.deliver(call, self.node, Delivery(fresh, snapshot), self.name)
        elif not faults:
            call.note_idle(Unit(self.node.name), "its source has nothing new")

    def _key_of(self, item: Json) -> str | None:
        """What the versions of one item have in common."""
        if self.node.body.kind == "latest":
            return "latest"
        for name in self._guide.key.split("."):
            item = item.get(name) if isinstance(item, dict) else None
        return None if item is None else fingerprint(item)

    def _accepted(self, batch: Items, faults: list[str]) -> list[Json]:
        try:
            return accept(self._gate, batch.items, False, batch.places).items if batch.items else []
        except EvidenceError as error:
            faults.append(str(error))
            return []

    async def _call_plugin(self, asked: PluginPoll) -> Poll:
        try:
            given = await asyncio.wait_for(call(self._function, asked), self.connector.timeout)  # type: ignore[arg-type]
        except (Exception, SystemExit) as error:
            return Poll(faults=[f"`{self.connector.function}` failed: {describe_error(error)}"])
        items, cursor = (given.get("items"), given.get("cursor")) if isinstance(given, dict) else (given, None)
        if not isinstance(items, list | tuple):
            return Poll(
                faults=[f"`{self.connector.function}` must return a list, or an object with `items` and `cursor`."]
            )
        batches = [Items([item], [f"{self.name}, item {n}"]) for n, item in enumerate(items, 1)]
        return Poll(batches, marks={} if cursor is None else {CURSOR: str(cursor)})


def configured_sources(project: Project, plan: Plan, modules: Modules) -> list[Source]:
    """Raises `ContractError` for an entry of `gateways` that cannot work."""
    sources: dict[str, Source] = {}
    for number, gateway in enumerate(project.config.gateways):
        try:
            node = _check(gateway, plan)
            if gateway.connector:
                source = Source(project, gateway, gateway.connector, node, modules)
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
