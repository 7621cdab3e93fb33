"""The questions that the page asks, by name."""

from collections.abc import Callable

from msgspec import Struct

from reactor.app.reports.files import read_file
from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Object
from reactor.core.published import pack
from reactor.core.records import Unit
from reactor.inspector import entries, graph, truths
from reactor.inspector.attention import attention, signals
from reactor.inspector.causes import causes
from reactor.inspector.spend import spend
from reactor.inspector.subject import Subject
from reactor.ledger.history import AsOf, History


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


def answer(subject: Subject, view: str, query: Query) -> Object:
    if view not in _VIEWS:
        raise NotFoundError(f"The inspector has no view `{view}`.")
    with subject.reading() as ledger:
        return _VIEWS[view](subject, History(ledger).as_of(query.at), query)


def pulse(subject: Subject, then: AsOf) -> Object:
    signed = then.ledger.head("signer", Unit("")) is not None
    return {"name": subject.name, "head": then.head, "horizon": then.horizon, "signed": signed}


def _changes(subject: Subject, then: AsOf, q: Query) -> Object:
    node = then.node(q.node or "")
    return truths.changes(then, node, q.key if node.keyed else "", q.since, q.offset)


_VIEWS: dict[str, Callable[[Subject, AsOf, Query], Object]] = {
    "pulse": lambda s, m, q: pulse(s, m),
    "shape": lambda s, m, q: graph.shape(m),
    "states": lambda s, m, q: graph.states(m),
    "contract": lambda s, m, q: graph.contract(m, m.node(q.node or "")),
    "entries": lambda s, m, q: entries.listed(m, q.node, q.key),
    "entry": lambda s, m, q: entries.in_full(m, m.ledger.find(q.ref)),
    "frame": lambda s, m, q: entries.frame(m, q.offset),
    "truth": lambda s, m, q: truths.standing_truth(m, m.node(q.node or ""), q.key or ""),
    "items": lambda s, m, q: truths.items(m, m.node(q.node or ""), q.key or "", q.facet, q.search, q.offset),
    "instances": lambda s, m, q: truths.instances(m, m.node(q.node or ""), q.search, q.status, q.offset),
    "changes": _changes,
    "why": lambda s, m, q: causes(m, m.node(q.node or "").name, q.key),
    "file": lambda s, m, q: pack(read_file(m.ledger, q.ref)),
    "series": lambda s, m, q: s.series.of(m),
    "spend": lambda s, m, q: spend(m, s.project and s.project()),
    "attention": lambda s, m, q: attention(m, s.project and s.project()),
    "signals": lambda s, m, q: signals(m),
    "proof": lambda s, m, q: s.proof.latest(m.head),
    "waste": lambda s, m, q: s.waste.latest(m.head),
}
