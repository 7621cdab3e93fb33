"""The sources of `reactor.yml`: when to poll one, and reading what it holds."""

from datetime import datetime, timedelta

from reactor.bodies.modules import Modules
from reactor.contract.forms import seconds
from reactor.core.clock import stamp
from reactor.core.errors import ReactorError
from reactor.core.plan import Cadence, Node, Plan
from reactor.dataflow.freshness import next_by_cadence
from reactor.dataflow.gate import Gate
from reactor.ledger.reader import Reader
from reactor.project.config import Gateway
from reactor.project.project import Project
from reactor.sources.connectors import type_of
from reactor.sources.guide import Guide
from reactor.sources.holdings import read_refusals
from reactor.sources.poll import CURSOR, REFUSED, Poll, Setup, cursor_name


class Source:
    """`faults` has what was wrong with its last poll, and the items that it has refused."""

    def __init__(self, project: Project, gateway: Gateway, plan: Plan, modules: Modules | None, stays: bool) -> None:
        assert gateway.connector
        node, settings, kind = plan.node(gateway.node), gateway.connector, type_of(gateway.connector)
        self.name, self.node, self.cursor = gateway.source_id or node.name, node, cursor_name(node, gateway.source_id)
        self.is_snapshot = kind.snapshot and not settings.cursor if settings.snapshot is None else settings.snapshot
        guide = Guide(node, plan)
        gate = guide.gate or Gate(node)
        setup = Setup(self.name, self.cursor, gate, settings, self.is_snapshot, guide, project, modules, stays)
        self.connector = kind.connector(setup)
        self.faults: list[str] = []
        poll = f"{gateway.poll}ms" if isinstance(gateway.poll, int) else gateway.poll
        self._every = seconds(poll) if poll else None
        self._failures, self._last = 0, Poll()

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
        if since is not None and not (poll.fault or self.connector.is_final):
            is_past = since != marks.get(CURSOR, "")
            again = await self._read({CURSOR: since} if since else {}, now) if is_past else poll
            poll.since, poll.again = None if again.fault else since, [] if again.offered is None else again.offered
        self._failures = self._failures + 1 if poll.fault else 0
        self._last = Poll(retry_after=poll.retry_after, unsettled=poll.unsettled)
        return poll

    async def _read(self, marks: dict[str, str], now: datetime) -> Poll:
        try:
            return await self.connector.poll(marks, stamp(now))
        except Exception as error:
            # Whatever a source does to a parser, the others must go on. The error's words might hold a secret.
            return Poll(fault=f"What `{self.name}` gave cannot be read ({type(error).__name__}).")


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


def cadences_of(project: Project, plan: Plan) -> dict[str, tuple[Cadence, ...]]:
    """A gateway's Schedule times its polls. With nothing to poll, it is its subscribers that look again."""
    polled = {gateway.node for gateway in project.config.gateways if gateway.connector}
    lent = {n.name: n.cadences for n in plan.nodes if n.gateway and not polled & {n.name, n.id}}
    return {n.name: (*n.cadences, *(c for need in n.needs for c in lent.get(need.node, ()))) for n in plan.nodes}


def _check(gateway: Gateway, plan: Plan) -> Node:
    node, webhook = plan.node(gateway.node), gateway.webhook
    if not node.gateway:
        raise ReactorError(f"`{node.name}` is not a gateway. Give its contract `kind: gateway`.")
    if webhook and not node.routes:
        raise ReactorError(f"`{node.name}` has no route for this webhook. Add `- POST /path` under Receives.")
    if webhook and (bool(webhook.signature) != bool(webhook.secret_env)):
        raise ReactorError("a signed webhook needs both `signature` and `secret_env`.")
    return node
