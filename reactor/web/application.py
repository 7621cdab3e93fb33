"""The table of routes, from which both the application and its OpenAPI description are made."""

import asyncio
from collections.abc import Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Match, Route
from starlette.types import Scope

from reactor.app.runtime import Runtime
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.version import VERSION
from reactor.web.actions import Actions
from reactor.web.evidence import Deliveries, receivers, webhook_of
from reactor.web.inspector import public_paths, served_pages
from reactor.web.judging import judging_routes
from reactor.web.listening import Guard
from reactor.web.memory import memory_routes
from reactor.web.messages import FLAG, NUMBER, TEXT, Endpoint, error_response, json
from reactor.web.metrics import CONTENT_TYPE, metrics
from reactor.web.pruning import prune_route
from reactor.web.questions import question_routes
from reactor.web.reads import Reads, health_of

_REFUSALS = {
    "400": "The request is malformed, or its evidence does not fit.",
    "401": "The token or signature is missing or wrong.",
    "404": "There is no such node, key or truth.",
}
_WRITE_ANSWERS = {
    "202": "Stored, and not yet settled.",
    "409": "The idempotency key was used for other evidence, or the approval is decided or void.",
    "413": "The body is too large.",
    "429": "The queue is full.",
}


def application(runtimes: dict[str, Runtime], token: str, closing: asyncio.Event) -> Starlette:
    """`runtimes` is by prefix, which is empty where there is only one."""

    async def health(request: Request) -> Response:
        each = {runtime.project.name: health_of(runtime, request) for runtime in runtimes.values()}
        return json({"ok": all(state["ok"] for state in each.values()), "reactors": len(each), "each": each})

    def is_signed(path: str) -> bool:
        found = [(r, n) for p, r in runtimes.items() if path.startswith(p) for n in receivers(r, path[len(p) :])]
        return bool(found) and all(webhook_of(runtime.project, node).signature for runtime, node in found)

    routes = [] if "" in runtimes else [Route("/health", health)]
    routes += [_Received(prefix, runtime, is_signed) for prefix, runtime in runtimes.items()]
    routes += served_pages(runtimes)
    for prefix, runtime in runtimes.items():
        deliveries = Deliveries(runtime)
        for endpoint in _endpoints(prefix, runtime, Reads(runtime, len(runtimes), closing), deliveries):
            path = endpoint.path.replace("/trigger/{node}", "/trigger/{node:path}")
            routes.append(Route(prefix + path, endpoint.handler, methods=[endpoint.method]))
        routes.append(Route(prefix + "/{route:path}", deliveries.receive, methods=["GET", "POST"]))
    public = {"/health", *(f"{prefix}/health" for prefix in runtimes), *public_paths(list(runtimes))}
    guard = Middleware(Guard, token, public, is_signed)
    handlers = dict.fromkeys((HTTPException, ReactorError, ClientDisconnect, Exception), error_response)
    return Starlette(routes=routes, middleware=[guard], exception_handlers=handlers)


class _Received(Route):
    """A path under Receives comes before Reactor's own, since a signed one gets past the guard without a token."""

    def __init__(self, prefix: str, runtime: Runtime, is_signed: Callable[[str], bool]) -> None:
        super().__init__(prefix + "/{route:path}", Deliveries(runtime).receive, methods=["POST"])
        self._runtime, self._is_signed = runtime, is_signed

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        match, found = super().matches(scope)
        route = "/" + found["path_params"]["route"] if match is Match.FULL else ""
        nodes = receivers(self._runtime, route)
        own = any(route in (f"/trigger/{node.name}", f"/trigger/{node.id}") for node in nodes)
        return (match, found) if nodes and (not own or self._is_signed(scope["path"])) else (Match.NONE, {})


def _endpoints(prefix: str, runtime: Runtime, reads: Reads, deliveries: Deliveries) -> list[Endpoint]:
    async def measures(request: Request) -> Response:
        """Prometheus metrics."""
        return Response(metrics(runtime), media_type=CONTENT_TYPE)

    async def description(request: Request) -> Response:
        """This description."""
        received = [
            Endpoint("POST", route, deliveries.receive, {}) for node in runtime.plan.nodes for route in node.routes
        ]
        return json(_openapi(prefix, runtime, [*endpoints, *received]))

    sent: Object = dict.fromkeys(("wait", "snapshot", "force", "large"), FLAG)
    sent |= dict.fromkeys(("key", "select", "format", "encoding", "sheet", "name"), TEXT)
    paged: Object = {"after": TEXT, "limit": NUMBER}
    actions = Actions(runtime)
    endpoints = [
        Endpoint("GET", "/health", reads.health, {}),
        Endpoint("GET", "/status", reads.status, {}),
        Endpoint("GET", "/cost", reads.cost, {}),
        Endpoint("GET", "/topology", reads.topology, {}),
        Endpoint("GET", "/receipts", reads.receipts, {"node": TEXT, "after": NUMBER, "limit": NUMBER}),
        Endpoint("GET", "/firings", reads.firings, {"reflex": TEXT, "after": NUMBER, "limit": NUMBER}),
        Endpoint("GET", "/nodes/{node}", reads.node, {"key": TEXT}),
        Endpoint("GET", "/nodes/{node}/truth", reads.truth, {"key": TEXT, "at": TEXT, "format": TEXT} | paged),
        Endpoint("GET", "/nodes/{node}/files", reads.files, {"key": TEXT, "at": TEXT, "name": TEXT}),
        Endpoint("GET", "/approvals", actions.waiting, {}),
        Endpoint("POST", "/approvals/{id}/approve", actions.approve, {"wait": FLAG}),
        Endpoint("POST", "/approvals/{id}/reject", actions.reject, {"wait": FLAG}),
        *judging_routes(runtime),
        prune_route(runtime),
        *question_routes(runtime),
        *memory_routes(runtime),
        Endpoint("GET", "/outbox", actions.undelivered, {}),
        Endpoint("POST", "/outbox/retry", actions.retry, {"id": TEXT, "wait": FLAG}),
        Endpoint("POST", "/outbox/drop", actions.drop, {"id": TEXT, "all": FLAG}),
        Endpoint("GET", "/events", reads.events, {"after": NUMBER}, "text/event-stream"),
        Endpoint("GET", "/metrics", measures, {}, "text/plain"),
        Endpoint("GET", "/openapi.json", description, {}),
        Endpoint("POST", "/trigger/{node}", deliveries.trigger, sent),
    ]
    return endpoints


def _openapi(prefix: str, runtime: Runtime, endpoints: list[Endpoint]) -> Object:
    names = {"type": "string", "enum": [node.name for node in runtime.plan.nodes]}
    paths: Object = {}
    for method, path, handler, query, media in endpoints:
        parameters = [{"name": name, "in": "query", "schema": schema} for name, schema in query.items()]
        parameters += [{"name": "node", "in": "path", "required": True, "schema": names}] * ("{node}" in path)
        parameters += [{"name": "id", "in": "path", "required": True, "schema": TEXT}] * ("{id}" in path)
        answers = _REFUSALS | (_WRITE_ANSWERS if method == "POST" else {})
        responses: Object = {status: {"description": words} for status, words in answers.items()}
        responses["200"] = {"description": "Done.", "content": {media: {}}}
        operation: Object = {"summary": handler.__doc__ or "", "parameters": parameters, "responses": responses}
        if method == "POST" and handler.__name__ not in ("trigger", "receive"):
            operation["requestBody"] = {"content": {"application/json": {"schema": {"type": "object"}}}}
        elif method == "POST":
            parameters.append({"name": "Idempotency-Key", "in": "header", "schema": TEXT})
            items = {"schema": {"type": ["object", "array"], "items": {"type": "object"}}}
            operation["requestBody"] = {"content": {"application/json": items, "text/csv": {}, "application/yaml": {}}}
        paths[path] = {method.lower(): operation}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Reactor", "version": VERSION},
        "servers": [{"url": prefix or "/"}],
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"token": []}],
        "paths": paths,
    }
