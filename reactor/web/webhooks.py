"""Checking who sent a webhook: Standard Webhooks, and GitHub's scheme."""

import hashlib
import hmac
from urllib.parse import unquote_to_bytes

from standardwebhooks import Webhook as StandardWebhook
from standardwebhooks import WebhookVerificationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from reactor.app.config import Webhook
from reactor.app.project import Project
from reactor.core.errors import StateError
from reactor.core.plan import Node

WEBHOOK_ORDER = ("updated_at",)  # webhooks promise no order, so this orders an item's versions by default
_DELIVERY_IDS = ("idempotency-key", "webhook-id", "svix-id", "x-github-delivery", "x-shopify-webhook-id")


def webhook_of(project: Project, node: Node) -> Webhook:
    return next((g.webhook for g in project.config.gateways if g.webhook and g.node in (node.name, node.id)), Webhook())


def require_secrets(project: Project) -> None:
    for gateway in project.config.gateways:
        if gateway.webhook and gateway.webhook.signature and gateway.webhook.secret_env:
            _secret(project, gateway.webhook)


def open_webhook(project: Project, webhook: Webhook, headers: Headers, body: bytes) -> tuple[bytes | None, str]:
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
    return None if headers.get("x-github-event") == "ping" else body, delivery_id(headers)


def delivery_id(headers: Headers) -> str:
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
