"""Why a truth is as it is, cut to the size of a page."""

from contextlib import suppress

from reactor.app.questions.why import why
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.inspector.clip import clip
from reactor.ledger.history import AsOf

_HOPS, _CHANGES, _ROOM = 25, 8, 2000
_STOPPED = ("failed", "suspended")
_KEPT = ("id", "seq", "kind", "node", "label", "summary", "as_of", "cost")


def causes(then: AsOf, node: str, key: str | None) -> Object:
    """Of the last change, or of the last receipt if that failed or waits.

    There are no hops where nothing had changed yet, or where the ledger, like OpenProse's, keeps no evidence to follow.
    """
    found: Object = {"hops": [], "not_rendered": []}
    if then.ledger.checkpoint():
        last, at = then.receipt(node, key), None if then.is_now else then.at
        with suppress(NotFoundError):
            found = why(then.ledger, node, key, at=last.seq if last and last.status in _STOPPED else at)
    hops = found["hops"]
    shown = hops if len(hops) <= _HOPS else [*hops[: _HOPS - 1], hops[-1]]  # the root cause stays
    return {
        "hops": list(map(_hop, shown)),
        "more": len(hops) - len(shown),
        "notRendered": found["not_rendered"][:_HOPS],
    }


def _hop(hop: Object) -> Object:
    changes = [{name: clip(part, _ROOM) for name, part in change.items()} for change in hop["changes"][:_CHANGES]]
    more = hop["more_changes"] + len(hop["changes"]) - len(changes)
    return {name: hop.get(name) for name in _KEPT} | {"changes": changes, "moreChanges": more}
