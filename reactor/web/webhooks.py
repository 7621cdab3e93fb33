"""Checking who sent a webhook: Standard Webhooks, and GitHub's scheme."""

import hashlib
import hmac
from urllib.parse import parse_qs

from standardwebhooks import Webhook as StandardWebhook
from standardwebhooks import WebhookVerificationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from reactor.app.config import Webhook
from reactor.app.project import Project
from reactor.core.errors import StateError
from reactor.core.plan import Node


def webhook_of(project: Project, node: Node) -> Webhook:
    return next((g.webhook for g in project.config.gateways if g.webhook and g.node in (node.name, node.id)), Webhook())


def require_secrets(project: Project) -> None:
    for gateway in project.config.gateways:
        if gateway.webhook and gateway.webhook.signature and gateway.webhook.secret_env:
            _secret(project, gateway.webhook)


def open_webhook(project: Project, webhook: Webhook, headers: Headers, body: bytes) -> tuple[bytes | None, str]:
    """The payload, or None for a ping, and the id that a redelivery would repeat. Raises for a bad signature."""
    if webhook.signature is None:
        return body, headers.get("idempotency-key") or headers.get("webhook-id", "")
    secret = _secret(project, webhook)
    if webhook.signature == "standard":
        try:
            StandardWebhook(secret).verify(body, dict(headers), json_parse=False)
        except (WebhookVerificationError, ValueError) as error:
            raise HTTPException(401, f"The signature does not verify: {str(error).lower()}.") from None
        return body, headers["webhook-id"]
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(expected.encode(), headers.get("x-hub-signature-256", "").encode()):
        raise HTTPException(401, "X-Hub-Signature-256 is missing, or is not this body's under the secret.")
    if body.startswith(b"payload="):
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    return None if headers.get("x-github-event") == "ping" else body, headers.get("x-github-delivery", "")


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
