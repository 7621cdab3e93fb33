"""What the page asks of a running project, beside the routes that programs use too."""

import asyncio

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from reactor.app.runtime import Runtime
from reactor.core.jsonvalue import Object
from reactor.core.records import Unit
from reactor.dataflow.fold import route
from reactor.dataflow.gate import Gate
from reactor.ledger.history import History
from reactor.ledger.sheet import natural
from reactor.sources.evidence import read_evidence
from reactor.sources.guide import Guide
from reactor.web.messages import json, read_body

_NAMED = 12


def page_actions(runtime: Runtime, prefix: str) -> list[Route]:
    async def removals(request: Request) -> Response:
        """What the body would remove if it were sent as a snapshot. It is checked as it would be, and not stored."""
        query, body = request.query_params, await read_body(request)
        name, how = query.get("name", "the evidence"), {o: query.get(o) for o in ("format", "sheet", "encoding")}
        return json(await asyncio.to_thread(_removals, runtime, request.path_params["node"], body, name, how))

    async def poll(request: Request) -> Response:
        """Reads a gateway's sources now."""
        name = runtime.node(request.path_params["node"]).name
        sources = [source for source in runtime.sources if source.node.name == name]
        await (await runtime.poll(sources)).stored()
        return json({"ok": not any(source.faults for source in sources)})

    return [
        Route(f"{prefix}/inspector/removals/{{node:path}}", removals, methods=["POST"]),
        Route(f"{prefix}/inspector/poll/{{node:path}}", poll, methods=["POST"]),
    ]


def _removals(runtime: Runtime, gateway: str, body: bytes, name: str, how: Object) -> Object:
    node = runtime.node(gateway)
    found = read_evidence(body, name, Guide(node, runtime.plan), partial=True, **how)
    items = runtime.checked(node.name, found, snapshot=True).delivery.items
    if node.body.kind != "upsert":  # what its body makes of a snapshot cannot be told beforehand
        return {"sent": len(items), "removed": None}
    gate = Gate(node)
    kept = {(routed.facet, routed.key) for item in items for routed in route(gate, item) if not routed.deletes}
    held, gone, first = 0, 0, list[str]()
    with runtime.project.reading() as ledger:
        now = History(ledger).as_of()
        for facet in node.collections:
            for key, _ in now.items(Unit(node.name), facet):
                held, gone = held + 1, gone + ((facet, key) not in kept)
                first += [key] * ((facet, key) not in kept and len(first) < _NAMED)
    return {"sent": len(items), "held": held, "removed": gone, "keys": sorted(first, key=natural)}
