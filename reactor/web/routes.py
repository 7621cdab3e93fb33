"""The HTTP routes. docs/http.md describes them."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from reactor.app import overview
from reactor.app.outcome import outcome
from reactor.app.receipts import described, rollup
from reactor.app.runtime import Runtime
from reactor.app.truths import locate, truth
from reactor.core.errors import NotFoundError, ReactorError, StateError
from reactor.core.jsonvalue import Json, Object, encode
from reactor.engine.calls import Call
from reactor.sources.evidence import read_evidence
from reactor.web.guard import Guard

NAME = "default"
BODY_LIMIT = 16 << 20
PAGE = 1000


def application(runtime: Runtime, token: str) -> Starlette:
    api = _Api(runtime)
    routes = [
        Route("/", api.index),
        Route("/health", api.health),
        Route("/status", api.status),
        Route("/cost", api.cost),
        Route("/topology", api.topology),
        Route("/receipts", api.receipts),
        Route("/nodes/{node}", api.node),
        Route("/nodes/{node}/truth", api.truth),
        Route("/trigger/{node:path}", api.trigger, methods=["POST"]),
    ]
    handlers = dict.fromkeys((HTTPException, ReactorError, ClientDisconnect, Exception), _error)
    return Starlette(routes=routes, middleware=[Middleware(Guard, token)], exception_handlers=handlers)


class _Api:
    """Reads go to the ledger and not to the engine, so they see only what is durable."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._reading = runtime, runtime.project.reading

    async def index(self, request: Request) -> Response:
        nodes = self._runtime.plan.nodes
        truths = [f"GET /nodes/{node.name}/truth" for node in nodes]
        gateways = [f"POST /trigger/{node.name}" for node in nodes if node.gateway]
        return _named({"routes": ["GET /health", "GET /status", "GET /receipts", *truths, *gateways]})

    async def health(self, request: Request) -> Response:
        failing = [source.name for source in self._runtime.sources if source.faults]
        return _named({"ok": not failing, "reactors": 1, "failingSources": failing})

    async def status(self, request: Request) -> Response:
        runtime = self._runtime
        with self._reading() as ledger:
            found = overview.status(ledger)
        return _named(
            {
                "nodes": len(runtime.plan.nodes),
                "queueDepth": runtime.engine.backlog,
                "rendering": [str(unit) for unit in runtime.engine.rendering],
                "cost": found["run"],
                "states": found["nodes"],
                "failures": found["failures"],
                "sources": [{"source": s.name, "node": s.node.name, "errors": s.faults} for s in runtime.sources],
            }
        )

    async def cost(self, request: Request) -> Response:
        with self._reading() as ledger:
            return _named(rollup(ledger))

    async def topology(self, request: Request) -> Response:
        plan = self._runtime.plan
        return _named(overview.topology(plan) | {"nodes": [node.name for node in plan.nodes]})

    async def receipts(self, request: Request) -> Response:
        name, key = request.query_params.get("node"), None
        if name is not None:
            node, key = locate(self._runtime.plan, name, None)
            name = node.name
        limit = max(1, min(_number(request, "limit", PAGE), PAGE))
        with self._reading() as ledger:
            found = described(ledger.receipts(name, key, after=_number(request, "after", 0), limit=limit + 1))
        return _named({"receipts": found[:limit], "next": found[limit - 1]["seq"] if len(found) > limit else None})

    async def node(self, request: Request) -> Response:
        node, key = locate(self._runtime.plan, request.path_params["node"], request.query_params.get("key"))
        with self._reading() as ledger:
            return _named(overview.inspection(ledger, node, key))

    async def truth(self, request: Request) -> Response:
        node, key = locate(self._runtime.plan, request.path_params["node"], request.query_params.get("key"))
        with self._reading() as ledger:
            at = ledger.find(request.query_params["at"]).seq if "at" in request.query_params else None
            return _json(truth(ledger, node, key, at))

    async def trigger(self, request: Request) -> Response:
        name, key = request.path_params["node"], request.query_params.get("key")
        snapshot, force, wait = _flag(request, "snapshot"), _flag(request, "force"), _flag(request, "wait", True)
        node, _ = locate(self._runtime.plan, name, key)
        body, call, delivered = await _body(request), Call(), dict[str, Json]()
        if body.strip() or snapshot:
            items = read_evidence(body, "the request's body", request.query_params.get("select"))
            self._runtime.ingest(call, node.name, items, snapshot, "http")
            delivered = {
                "data": items if len(items) != 1 or body.lstrip()[:1] == b"[" else items[0],
                "dataDelivered": True,
            }
        if force or not delivered:
            self._runtime.trigger(call, name, key, force)
        if not wait:
            await call.stored()
            return _named({"triggered": node.name, "stored": True}, 202)
        report = await call.settled()
        return _named({"triggered": node.name, "receiptsAdded": report.receipts} | outcome(report) | delivered)


async def _body(request: Request) -> bytes:
    refusal = HTTPException(413, f"The body is larger than the limit of {BODY_LIMIT >> 20} MiB. Send it in parts.")
    if int(request.headers.get("content-length", 0)) > BODY_LIMIT:
        raise refusal
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > BODY_LIMIT:
            raise refusal
    return bytes(body)


def _flag(request: Request, name: str, default: bool = False) -> bool:
    value = request.query_params.get(name, str(default)).lower()
    if value not in ("true", "1", "", "false", "0"):
        raise HTTPException(400, f"`{name}` must be true or false.")
    return value not in ("false", "0")


def _number(request: Request, name: str, default: int) -> int:
    value = request.query_params.get(name, str(default))
    if not (value.isascii() and value.isdigit() and len(value) < 18):
        raise HTTPException(400, f"`{name}` must be a whole number.")
    return int(value)


def _json(value: Json, status: int = 200) -> Response:
    return Response(encode(value) + b"\n", status, {"x-content-type-options": "nosniff"}, "application/json")


def _named(value: Object, status: int = 200) -> Response:
    return _json({"reactor": NAME} | value, status)


async def _error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hint = ". `GET /` lists the routes." if error.status_code in (404, 405) else ""
        return _json({"error": error.detail + hint}, error.status_code)
    if isinstance(error, ReactorError | ClientDisconnect):
        status = 404 if isinstance(error, NotFoundError) else 503 if isinstance(error, StateError) else 400
        return _json({"error": str(error)}, status)
    return _json({"error": f"Internal error: {type(error).__name__}. The service's log has the details."}, 500)
