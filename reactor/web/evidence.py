"""The routes that take evidence, and who may send a webhook: Standard Webhooks, and GitHub's scheme."""

import asyncio
import hashlib
import hmac
from collections.abc import Callable
from contextlib import suppress
from email.message import Message
from typing import TypeVar
from urllib.parse import unquote_to_bytes

from standardwebhooks import Webhook as StandardWebhook
from standardwebhooks import WebhookVerificationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.core.errors import StateError
from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.engine.calls import Call
from reactor.project.config import Webhook
from reactor.project.project import Project
from reactor.queries.approvals import outcome
from reactor.queries.truths import locate
from reactor.sources.evidence import format_of_media, read_evidence
from reactor.sources.guide import Guide
from reactor.sources.items import Items
from reactor.sources.loads import Load, append
from reactor.sources.pace import Pace
from reactor.sources.spool import scratch_file
from reactor.web.messages import flag, named, read_body

_WEBHOOK_ORDER = ("updated_at",)  # webhooks promise no order, so this orders an item's versions by default
_DELIVERY_IDS = ("idempotency-key", "webhook-id", "svix-id", "x-github-delivery", "x-shopify-webhook-id")
_T = TypeVar("_T")
_KEY_LIMIT, _SMALL_BODY = 255, 2048
_WEBHOOK_WAIT = 5.0  # GitHub gives up after 10 s, and does not try again


class Deliveries:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def trigger(self, request: Request) -> Response:
        """Gives a gateway one item or a list, or with no body looks at a node again. Answers once settled."""
        runtime, query, name = self._runtime, request.query_params, request.path_params["node"]
        snapshot, force, wait = flag(request, "snapshot"), flag(request, "force"), flag(request, "wait", True)
        self._require_room()
        is_large = flag(request, "large")
        body = b"" if is_large else await read_body(request)
        node, key = locate(runtime.plan, name, query.get("key"))
        call, delivered = Call(), dict[str, object]()
        if is_large:
            runtime.engine.ask(call, (await self._load(request, node, snapshot)).store, "http")
            delivered = {"dataDelivered": True}
        elif body.strip() or snapshot:
            found = await _aside(body, _read, request, body, Guide(node, runtime.plan), query.get("select"))
            # A sender may be given this address as its webhook, and then the contract lists it.
            order = _WEBHOOK_ORDER if f"/trigger/{name}" in node.routes else ()
            once = _once(_delivery_id(request.headers))
            sent = await _aside(body, runtime.checked, node.name, found, snapshot, order, once)
            runtime.send(call, [sent], "http")
            delivered = {"data": found.as_sent, "dataDelivered": True}
        if force or not delivered:
            runtime.trigger(call, node.name, key, force)
        if wait:
            return await self._settled(call, {"triggered": node.name} | delivered)
        await call.stored()
        return named(runtime, {"triggered": node.name, "stored": True}, 202)

    async def receive(self, request: Request) -> Response:
        """A route under a gateway's Receives. It answers 200 if that settles soon, and else 202."""
        runtime, route = self._runtime, "/" + request.path_params["route"]
        if not receivers(runtime, route):
            raise HTTPException(404)
        if request.method != "POST":
            raise HTTPException(405)
        self._require_room()
        body, call, accepted = await read_body(request), Call(), []
        for node in receivers(runtime, route):
            webhook = webhook_of(runtime.project, node)
            payload, once = _open_webhook(runtime.project, webhook, request.headers, body)
            if payload is None:
                return named(runtime, {"ok": True})
            found = await _aside(body, _read, request, payload, Guide(node, runtime.plan), webhook.select)
            accepted.append(await _aside(body, runtime.checked, node.name, found, False, _WEBHOOK_ORDER, _once(once)))
        await runtime.send(call, accepted, "webhook").stored()
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._settled(call, {"stored": True}), _WEBHOOK_WAIT)
        return named(runtime, {"stored": True}, 202)

    async def _load(self, request: Request, node: Node, snapshot: bool) -> Load:
        if _delivery_id(request.headers):
            raise HTTPException(400, "A `large` body takes no idempotency key. Sending the same items again is safe.")
        state, guide = self._runtime.project.state, Guide(node, self._runtime.plan)
        name, how = _reading(request, request.query_params.get("select"))
        with scratch_file(state) as copy:
            async for chunk in request.stream():
                append(copy, chunk)
            return await asyncio.to_thread(Load, copy, name, guide, how, snapshot, state, Pace())

    async def _settled(self, call: Call, heading: Object) -> Response:
        report = await call.settled()
        return named(self._runtime, heading | {"receiptsAdded": report.receipts} | outcome(report))

    def _require_room(self) -> None:
        if self._runtime.engine.unsettled >= (limit := self._runtime.project.config.queue_limit):
            cause = f"{limit:,} deliveries are waiting on renders, which is the `queue_limit`."
            raise HTTPException(429, f"{cause} Nothing was stored; send it again later.", {"retry-after": "5"})


def receivers(runtime: Runtime, route: str) -> list[Node]:
    return [node for node in runtime.plan.nodes if route in node.routes]


def webhook_of(project: Project, node: Node) -> Webhook:
    return next((g.webhook for g in project.config.gateways if g.webhook and g.node in (node.name, node.id)), Webhook())


def require_secrets(project: Project) -> None:
    for gateway in project.config.gateways:
        if gateway.webhook and gateway.webhook.signature and gateway.webhook.secret_env:
            _secret(project, gateway.webhook)


async def _aside(body: bytes, work: Callable[..., _T], *arguments: object) -> _T:
    """A large body is read on a thread, so that other requests are answered meanwhile."""
    return work(*arguments) if len(body) < _SMALL_BODY else await asyncio.to_thread(work, *arguments)


def _read(request: Request, body: bytes, guide: Guide, select: str | None) -> Items:
    name, how = _reading(request, select)
    return read_evidence(body, name, guide, partial=True, **how)


def _reading(request: Request, select: str | None) -> tuple[str, dict[str, str | None]]:
    """What the body is called, and how it is to be read."""
    query, media = request.query_params, Message()
    media["content-type"] = content_type = request.headers.get("content-type", "")
    stated = query.get("format") or format_of_media(content_type)
    encoding = query.get("encoding") or media.get_content_charset()
    name = query.get("name", "the request's body")
    return name, {"select": select, "format": stated, "encoding": encoding, "sheet": query.get("sheet")}


def _once(key: str) -> str:
    if len(key) > _KEY_LIMIT:
        raise HTTPException(400, f"An idempotency key has at most {_KEY_LIMIT} characters.")
    return key


def _open_webhook(project: Project, webhook: Webhook, headers: Headers, body: bytes) -> tuple[bytes | None, str]:
    """The payload, or None for a ping, and the id that a redelivery would repeat. Raises for a bad signature."""
    if webhook.signature == "standard":
        try:
            StandardWebhook(_secret(project, webhook)).verify(body, dict(headers), json_parse=False)
        except (WebhookVerificationError, ValueError) as error:
            raise HTTPException(401, f"The signature does not verify: {str(error).lower()}.") from None
        return body, headers["webhook-id"]
    if webhook.signature:
        expected = "sha256=" + hmac.new(_secret(project, webhook).encode(), body, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(expected.encode(), headers.get("x-hub-signature-256", "").encode()):
            raise HTTPException(401, "X-Hub-Signature-256 is missing, or is not this body's under the secret.")
    if body.startswith(b"payload="):  # as GitHub sends a form
        body = unquote_to_bytes(body.removeprefix(b"payload=").replace(b"+", b" "))
    return None if headers.get("x-github-event") == "ping" else body, _delivery_id(headers)


def _delivery_id(headers: Headers) -> str:
    """What a redelivery would repeat, if the sender gives that."""
    return next((headers[name] for name in _DELIVERY_IDS if headers.get(name)), "")


def _secret(project: Project, webhook: Webhook) -> str:
    secret = project.environment.get(webhook.secret_env or "", "")
    if not secret:
        raise StateError(
            f"{webhook.secret_env} is not set, and a signed webhook needs it. Export it, or put it in `.env`."
        )
    if webhook.signature == "standard":
        try:
            StandardWebhook(secret)
        except Exception:  # it has no one error for a malformed secret
            raise StateError(f"{webhook.secret_env} must be `whsec_` and base64, as the sender shows it.") from None
    return secret
