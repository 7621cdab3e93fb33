"""Polling the connectors of `reactor.yml`, and delivering what is new."""

import asyncio
from dataclasses import dataclass, field

from reactor.app.project import Project
from reactor.contract.forms import seconds
from reactor.core.errors import EvidenceError, NotFoundError, Rejected, suggest
from reactor.core.jsonvalue import Json
from reactor.core.plan import Node, Plan
from reactor.core.records import Delivery, Unit
from reactor.engine.calls import Call
from reactor.engine.engine import Engine
from reactor.rules.fold import accept
from reactor.rules.gate import Gate
from reactor.sources.connectors import TYPES, Batch, Connector, fetch, news


@dataclass(slots=True)
class Source:
    """`every` is in seconds. `faults` are those of its last poll."""

    name: str
    node: Node
    connector: Connector
    every: float | None
    faults: list[str] = field(default_factory=list)

    @property
    def cursor(self) -> str:
        return f"{self.node.name}/{self.name}"


def configured_sources(project: Project, plan: Plan) -> list[Source]:
    """Raises `ContractError` for an entry of `gateways` that cannot be polled."""
    file, sources = project.config_file, dict[str, Source]()
    for number, gateway in enumerate(project.config.gateways):
        at, connector = ("gateways", number), gateway.connector
        try:
            node = plan.node(gateway.node)
            poll = f"{gateway.poll}ms" if isinstance(gateway.poll, int) else gateway.poll
            every = seconds(poll) if poll else None
        except (NotFoundError, Rejected) as error:
            raise file.error((*at, "poll" if isinstance(error, Rejected) else "node"), str(error)) from None
        if not node.gateway:
            raise file.error((*at, "node"), f"`{node.name}` is not a gateway. Give its contract `kind: gateway`.")
        if connector is None:
            continue
        if connector.type not in TYPES:
            raise file.error(
                (*at, "connector", "type"),
                f"there is no `{connector.type}` connector. {suggest(connector.type, TYPES)}",
            )
        if connector.type == "file" and not connector.dir:
            raise file.error((*at, "connector"), "a `file` connector needs `dir`, the folder to read.")
        source = Source(gateway.source_id or node.name, node, connector, every)
        if sources.setdefault(source.cursor, source) is not source:
            raise file.error(at, f"`{node.name}` has two sources of one name. Give each its own `source_id`.")
    return list(sources.values())


async def read_source(source: Source, project: Project, gate: Gate) -> list[Json] | None:
    """The items that the gateway accepts, or None if this poll counts for nothing. Sets `source.faults`."""
    key = ".".join(next(iter(source.node.collections.values()), (".",)))
    batches, faults = await asyncio.to_thread(fetch, source.connector, project.folder, key)
    items = [item for batch in batches for item in _accepted(gate, batch, faults)]
    source.faults = faults
    # A snapshot with a part missing would delete what that part held.
    return None if faults and (source.connector.snapshot or not items) else items


def deliver_news(source: Source, items: list[Json] | None, engine: Engine, call: Call) -> None:
    snapshot = source.connector.snapshot
    fresh, seen = ([], {}) if items is None else news(items, engine.cursor(source.cursor), snapshot)
    # This shares a transaction with the evidence, so that a crash can neither lose nor repeat it.
    engine.move_cursor(call, source.cursor, seen)
    if fresh or (snapshot and seen):
        engine.deliver(call, source.node.name, Delivery(fresh, snapshot), source.name)
    elif not source.faults:
        call.note_idle(Unit(source.node.name), "its source has nothing new")


def _accepted(gate: Gate, batch: Batch, faults: list[str]) -> list[Json]:
    try:
        return accept(gate, batch.items, snapshot=False).items
    except EvidenceError as error:
        faults.append(f"{batch.name}: {error}")
        return []
