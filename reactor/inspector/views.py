"""The questions that the page asks, by name, with those about causes, spend and what needs attention."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from reactor.core.clock import Clock, stamp
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.published import pack
from reactor.core.records import Unit
from reactor.inspector import entries, graph, truths
from reactor.inspector.entries import clip, row
from reactor.inspector.inspector import Inspector
from reactor.ledger.history import AsOf, History
from reactor.ledger.memory import Store
from reactor.ledger.spending import recorded
from reactor.memory.queries import blocked, tensions
from reactor.project.config import usd_per_token
from reactor.project.project import Project
from reactor.queries.approvals import pending
from reactor.queries.outbox import outbox
from reactor.queries.receipts import rollup
from reactor.queries.status import source_states
from reactor.queries.truths import read_file
from reactor.queries.why.answer import why
from reactor.reflex.history import firings

_HOPS, _CHANGES, _CHANGE_ROOM = 25, 8, 2000
_STOPPED = ("failed", "suspended")
_KEPT = ("id", "seq", "kind", "node", "label", "summary", "as_of", "cost")
_SHOWN, _ROOM = 25, 8000


class Query(Struct, frozen=True):
    """`ref` is the hash or number of an entry, or the hash of a file. `since` is the entry to compare with."""

    at: int | None = None
    node: str | None = None
    key: str | None = None
    facet: str = ""
    search: str = ""
    status: str = ""
    offset: int = 0
    since: int | None = None
    ref: str = ""


def answer(inspector: Inspector, view: str, query: Query) -> Object:
    if view not in _VIEWS:
        raise NotFoundError(f"The inspector has no view `{view}`.")
    with inspector.reading() as ledger:
        return _VIEWS[view](inspector, History(ledger).as_of(query.at), query)


def pulse(inspector: Inspector, then: AsOf) -> Object:
    signed = then.ledger.head("signer", Unit("")) is not None
    return {"name": inspector.name, "head": then.head, "horizon": then.horizon, "signed": signed}


def _changes(inspector: Inspector, then: AsOf, q: Query) -> Object:
    node = then.node(q.node or "")
    return truths.changes(then, node, q.key if node.keyed else "", q.since, q.offset)


_VIEWS: dict[str, Callable[[Inspector, AsOf, Query], Object]] = {
    "pulse": lambda i, then, q: pulse(i, then),
    "shape": lambda i, then, q: graph.shape(then),
    "states": lambda i, then, q: graph.states(then),
    "contract": lambda i, then, q: graph.contract(then.node(q.node or "")),
    "entries": lambda i, then, q: entries.listed(then, q.node, q.key),
    "entry": lambda i, then, q: entries.in_full(then, then.ledger.find(q.ref)),
    "frame": lambda i, then, q: entries.frame(then, q.offset),
    "truth": lambda i, then, q: truths.standing_truth(then, then.node(q.node or ""), q.key or ""),
    "items": lambda i, then, q: truths.items(then, then.node(q.node or ""), q.key or "", q.facet, q.search, q.offset),
    "instances": lambda i, then, q: truths.instances(then, then.node(q.node or ""), q.search, q.status, q.offset),
    "changes": _changes,
    "why": lambda i, then, q: causes(then, then.node(q.node or "").name, q.key),
    "file": lambda i, then, q: pack(read_file(then.ledger, q.ref)),
    "series": lambda i, then, q: i.series.of(then),
    "spend": lambda i, then, q: spend(then, i.project and i.project()),
    "attention": lambda i, then, q: attention(then, i.project and i.project()),
    "signals": lambda i, then, q: signals(then),
    "proof": lambda i, then, q: i.proof.latest(then.head),
    "waste": lambda i, then, q: i.waste.latest(then.head),
}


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
    changes = [
        {name: clip(part, _CHANGE_ROOM) for name, part in change.items()} for change in hop["changes"][:_CHANGES]
    ]
    more = hop["more_changes"] + len(hop["changes"]) - len(changes)
    return {name: hop.get(name) for name in _KEPT} | {"changes": changes, "moreChanges": more}


def spend(then: AsOf, project: Project | None) -> Object:
    """Budgets are the project's, so a ledger alone has none."""
    return rollup(then.ledger) | (_budgets(then, project) if project else {"budgets": None, "usdPerToken": None})


def _budgets(then: AsOf, project: Project) -> Object:
    from reactor.project.budgets import budget_of  # brings in the engine, which a lone ledger does without

    budget, rate = budget_of(project, then.plan), project.config.budget.rate
    today = recorded(then.ledger, stamp(Clock().now())[:10])
    limits = [
        {"node": node, "perDay": allowance.per_day, "perRender": allowance.per_render, "today": today[node or ""]}
        for node, allowance in [(None, budget.project), *budget.nodes.items()]
        if (allowance.per_day, allowance.per_render) != (None, None)
    ]
    return {"budgets": limits, "usdPerToken": None if rate is None else usd_per_token(str(rate))}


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
    store = Store(then.ledger)
    return {
        "firings": _some(firings(then.ledger, limit=_SHOWN, last=True)[::-1]),
        "blockers": _some(blocked(store, Clock().now())["blockers"]),
        "tensions": _some(tensions(store, group_by="none")["tensions"]),
    }


def _some(rows: list[Object]) -> Object:
    shown = [{name: clip(member, _ROOM) for name, member in found.items()} for found in rows[:_SHOWN]]
    return {"total": len(rows), "rows": shown}
