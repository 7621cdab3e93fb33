"""What the outbox holds, in the shapes that `--json` and HTTP give."""

from collections.abc import Sequence

from reactor.core.addresses import receiver
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.ledger.outbox import Queued
from reactor.ledger.reader import Reader

_SHOWN = 1000


def outbox(ledger: Reader, limit: int = _SHOWN) -> Object:
    """The counts, and the oldest messages that are not delivered."""
    messages = list(map(_described, ledger.outbox.oldest(limit)))
    return ledger.outbox.counts("pending", "failed", "delivered") | {"messages": messages}


def chosen(ledger: Reader, ids: Sequence[str]) -> list[int]:
    """The undelivered messages whose ids start so, or with no ids all of them."""
    if not ids:
        return ledger.outbox.undelivered()
    seqs = []
    for start in ids:
        found = ledger.outbox.undelivered(start)
        if len(found) != 1 or not start:
            count = "More than one" if found and start else "No"
            raise NotFoundError(f"{count} undelivered message matches `{start}`. Give an id from `reactor outbox`.")
        seqs.append(found[0])
    return list(dict.fromkeys(seqs))


def shown_target(message: Queued) -> str:
    return receiver(message.target) if message.kind == "webhook" else message.target


def _described(message: Queued) -> Object:
    named = {name: getattr(message, name) for name in ("id", "origin", "kind", "state", "queued", "attempts")}
    return named | {"to": shown_target(message), "due": message.due or None, "error": message.error or None}
