"""The questions that the page asks, by name, with those about causes and spend."""

import re
from collections.abc import Callable
from contextlib import suppress

from reactor.core.clock import Clock, stamp
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.published import pack
from reactor.core.records import LEARNED, Unit
from reactor.inspector import attention, entries, graph, review, truths
from reactor.inspector.evidence import evidence
from reactor.inspector.inspector import Inspector
from reactor.inspector.question import Clipper, Question
from reactor.inspector.table import Copying, Subject, table
from reactor.learning.figures import figures
from reactor.ledger.history import AsOf, History
from reactor.ledger.reader import BEHIND
from reactor.ledger.spending import recorded
from reactor.project.config import usd_per_token
from reactor.project.project import Project
from reactor.queries.receipts import rollup
from reactor.queries.truths import read_file
from reactor.queries.why.answer import why
from reactor.queries.why.changes import Past
from reactor.queries.why.idle import Note, not_rendered

_HOPS, _CHANGES, _CHANGE_ROOM = 25, 8, 2000
_KEPT = ("id", "seq", "kind", "node", "label", "as_of", "cost")
_APPROVAL_ID = re.compile(r"(?<=waiting for approval) [0-9a-f]{16}")


def answer(inspector: Inspector, view: str, question: Question) -> Object:
    """One that is `cut` can be asked for `whole`. While a table is `copying`, it says how many rows it has."""
    if view not in _VIEWS:
        raise NotFoundError(f"The inspector has no view `{view}`.")
    clip = Clipper(question.whole)
    with inspector.reading() as ledger:
        try:
            found = _VIEWS[view](inspector, History(ledger).as_of(question.at), question, clip)
        except Copying as copying:
            return {"copying": copying.rows}
    return found | ({"cut": True} if clip.cut else {})


def pulse(inspector: Inspector, then: AsOf) -> Object:
    signed = then.ledger.checkpoint() is not None or then.ledger.head("signer", Unit("")) is not None
    ends = {"head": then.head, "horizon": then.horizon, "pruned": bool(then.history.horizon)}
    return {"name": inspector.name, "signed": signed, "plan": then.compiled_at, "fixed": bool(inspector.verdict)} | ends


_VIEWS: dict[str, Callable[[Inspector, AsOf, Question, Clipper], Object]] = {
    "pulse": lambda i, then, q, clip: pulse(i, then),
    "shape": lambda i, then, q, clip: graph.shape(then),
    "states": lambda i, then, q, clip: graph.states(then),
    "contract": lambda i, then, q, clip: graph.contract(then.node(q.node or "")),
    "entries": lambda i, then, q, clip: entries.listed(then, q.node, q.key),
    "entry": lambda i, then, q, clip: entries.in_full(then, then.ledger.find(q.ref), clip),
    "moment": lambda i, then, q, clip: entries.moment(then),
    "frame": lambda i, then, q, clip: entries.frame(then, q.offset),
    "truth": lambda i, then, q, clip: truths.standing_truth(then, then.node(q.node or ""), q.key or "", clip),
    "lacks": lambda i, then, q, clip: truths.lacks(then, then.node(q.node or ""), q.key or ""),
    "table": lambda i, then, q, clip: table(i.sheets, then, q),
    "item": lambda i, then, q, clip: truths.item(then, Subject.of(then, q), q.item, clip),
    "queue": lambda i, then, q, clip: review.queue(i.sheets, then, q),
    "answer": lambda i, then, q, clip: review.answer_to_judge(then, then.node(q.node or ""), q.key or ""),
    "models": lambda i, then, q, clip: {"models": sorted(then.ledger.made_by(q.node or "").keys() - {LEARNED})},
    "evidence": lambda i, then, q, clip: evidence(then, q.ref, clip),
    "changes": lambda i, then, q, clip: truths.changes(then, then.node(q.node or ""), q, clip),
    "why": lambda i, then, q, clip: causes(then, then.node(q.node or "").name, q.key, clip),
    "file": lambda i, then, q, clip: pack(read_file(then.ledger, q.ref)),
    "series": lambda i, then, q, clip: i.series.of(then),
    "spend": lambda i, then, q, clip: spend(then, i.project and i.project()),
    "due": lambda i, then, q, clip: attention.due(then, i.project and i.project()),
    "attention": lambda i, then, q, clip: attention.attention(then, i.project and i.project(), q),
    "proof": lambda i, then, q, clip: i.proof(then.head),
    "waste": lambda i, then, q, clip: i.waste.latest(then.head),
}


def causes(then: AsOf, node: str, key: str | None, clip: Clipper) -> Object:
    """Of the last change, or of the last receipt if that failed or waits.

    There are no hops where nothing had changed yet, or where the ledger, like OpenProse's, keeps no evidence to follow.
    """
    hops, notes = list[Object](), list[Note]()
    if then.ledger.checkpoint():
        past, last = Past(then.ledger), then.receipt(node, key)
        changed = next((event for event in past.receipts(node, key, until=then.at) if event.entry.moved), None)
        explained = last if last and last.status in BEHIND else changed.entry if changed else None
        with suppress(NotFoundError):
            hops = why(then.ledger, node, key, at=explained.seq)["hops"] if explained else []
            notes = not_rendered(past, then, node, key, changed)
    shown = hops if clip.whole or len(hops) <= _HOPS else [*hops[: _HOPS - 1], hops[-1]]  # the root cause stays
    clip.cut |= len(shown) < len(hops)
    idle = [{"node": str(n.unit), "seq": n.seq, "reason": _APPROVAL_ID.sub("", n.reason)} for n in notes]
    return {"hops": [_hop(hop, clip) for hop in shown], "more": len(hops) - len(shown), "notRendered": idle}


def _hop(hop: Object, clip: Clipper) -> Object:
    listed = hop["changes"] if clip.whole else hop["changes"][:_CHANGES]
    clip.cut |= len(listed) < len(hop["changes"])
    changes = [{name: clip(part, _CHANGE_ROOM) for name, part in change.items()} for change in listed]
    more = hop["more_changes"] + len(hop["changes"]) - len(changes)
    said = {"summary": _APPROVAL_ID.sub("", hop["summary"]), "changes": changes, "moreChanges": more}
    return {name: hop.get(name) for name in _KEPT} | said


def spend(then: AsOf, project: Project | None) -> Object:
    """Budgets are the project's, so a ledger alone has none."""
    learning = [{"node": node.name} | found for node in then.plan.nodes if (found := figures(then.ledger, node))]
    budgets = _budgets(then, project) if project else {"budgets": None, "usdPerToken": None}
    return rollup(then.ledger) | budgets | {"learning": learning}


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
