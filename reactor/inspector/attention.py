"""What a person may have to act on, and what the reflexes and the memory have to say, as things stand now."""

from reactor.app.memory import blocked, tensions
from reactor.app.project import Project
from reactor.app.reports.approvals import pending
from reactor.app.reports.firings import firings
from reactor.app.reports.outbox import outbox
from reactor.app.reports.overview import source_states
from reactor.core.jsonvalue import Object
from reactor.inspector.clip import clip
from reactor.inspector.entries import row
from reactor.ledger.history import AsOf

_SHOWN, _ROOM = 25, 8000


def attention(then: AsOf, project: Project | None) -> Object:
    """Each list has its first `rows`, and its `total`."""
    ledger, names = then.ledger, {node.name for node in then.plan.nodes}
    sources = list(source_states(ledger, project, then.plan)) if project else []
    failed = [(name, count) for name, status, count in ledger.standing() if status == "failed" and name in names]
    first = (seq for name, _ in failed for _, seq, _ in then.units(name, "failed", limit=_SHOWN))
    held = [r for r, _ in ledger.heads("receipt", "suspended") if r.node in names and not r.approval]
    stopped = [*(ledger.entry(seq)[0] for seq in first), *held[:_SHOWN]]
    waiting = outbox(ledger, _SHOWN)
    stuck = [message for message in waiting["messages"] if message["error"]]  # and not merely on its way
    return {
        "approvals": _some(pending(ledger)),
        "failures": _some([row(then, r) for r in stopped]) | {"total": sum(dict(failed).values()) + len(held)},
        "sources": _some([source for source in sources if not source["ok"]]),
        "undelivered": _some(stuck) | ({"total": waiting["pending"] + waiting["failed"]} if stuck else {}),
    }


def signals(then: AsOf) -> Object:
    ledger = then.ledger
    return {
        "firings": _some(firings(ledger, limit=_SHOWN, last=True)[::-1]),
        "blockers": _some(blocked(ledger)["blockers"]),
        "tensions": _some(tensions(ledger)),
    }


def _some(rows: list[Object]) -> Object:
    shown = [{name: clip(member, _ROOM) for name, member in found.items()} for found in rows[:_SHOWN]]
    return {"total": len(rows), "rows": shown}
