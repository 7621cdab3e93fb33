"""What needs a person's attention, and what the reflexes and the memory have to say, as one list of matters."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from reactor.core.clock import Clock
from reactor.core.jsonvalue import Object, fingerprint
from reactor.core.records import Unit
from reactor.dataflow.partial import UNFINISHED, Gaps
from reactor.inspector.entries import row
from reactor.inspector.graph import gaps_at, rejected
from reactor.inspector.question import Clipper, Question, page_of
from reactor.ledger.history import AsOf
from reactor.ledger.memory import Store
from reactor.ledger.sheet import natural, words_in
from reactor.memory.queries import blocked, tensions
from reactor.project.project import Project
from reactor.queries.approvals import pending
from reactor.queries.corrections import cases
from reactor.queries.outbox import outbox
from reactor.queries.status import source_states
from reactor.reflex.history import firings

DUE = ("approval", "failed", "budget", "source", "undelivered")  # the kinds that the tab's title counts
_SIGNALS = ("firing", "blocker", "tension")
_ROOM, _MOST_FIRINGS, _SAMPLED = 8000, 1000, 25
_SEARCHED_ONLY = ("details",)  # a card asks for these when it is shown


class Matter(NamedTuple):
    """Its `name` stays the same for as long as it lasts. It is described only if it is shown or searched."""

    kind: str
    name: str
    describe: Callable[[], Object]

    @property
    def id(self) -> str:
        return f"{self.kind} {self.name}"

    def described(self) -> Object:
        return self.describe() | {"id": self.id, "kind": self.kind}


def due(then: AsOf, project: Project | None) -> Object:
    """How many things a person has to act on. It is asked often, so messages are counted and not read."""
    waiting = outbox(then.ledger, _SAMPLED)
    stuck = waiting["pending"] + waiting["failed"] if any(m["error"] for m in waiting["messages"]) else 0
    return {"due": stuck + sum(matter.kind in DUE for matter in _of_the_graph(then, project))}


def attention(then: AsOf, project: Project | None, question: Question) -> Object:
    """A page of one `kind`, or of all but the signals. `ended` says what became of those that the page has `held`."""
    matters = list(every_matter(then, project))
    lasting, words = {matter.id for matter in matters}, question.wanted.search.lower().split()
    if words:
        matters = [matter for matter in matters if _holds(matter.describe(), words)]
    listed = [m for m in matters if (m.kind == question.kind if question.kind else m.kind not in _SIGNALS)]
    page = page_of(listed, question.offset)
    return page | {
        "rows": [shown(matter) for matter in page["rows"]],
        "kinds": Counter(matter.kind for matter in matters),
        "ended": {name: _ending(then, name) for name in question.held if name not in lasting},
    }


def shown(matter: Matter) -> Object:
    found, clip = matter.described(), Clipper(whole=matter.kind in ("source", "approval"))
    return {name: clip(member, _ROOM) for name, member in found.items() if name not in _SEARCHED_ONLY}


def every_matter(then: AsOf, project: Project | None) -> Iterator[Matter]:
    yield from _of_the_graph(then, project)
    messages = outbox(then.ledger, -1)["messages"]
    if any(message["error"] for message in messages):  # and not merely on their way
        yield from (_given("undelivered", m["id"], m | {"message": m["id"]}) for m in messages)
    lapsed = Counter(filed.unit.node for filed in cases(then.ledger) if filed.wants_look)
    for node in (node.name for node in then.plan.nodes if node.name in lapsed):
        yield _given("lapsed", node, {"node": node, "count": lapsed[node]})
    store = Store(then.ledger)
    yield from (_given("firing", str(f["seq"]), f) for f in firings(then.ledger, limit=_MOST_FIRINGS, last=True)[::-1])
    stopped = {str(unit) for unit, _ in then.behind()}  # which have cards of their own
    blockers = (b for b in blocked(store, Clock().now())["blockers"] if b["node"]["id"] not in stopped)
    yield from (_given("blocker", blocker["node"]["id"], blocker) for blocker in blockers)
    yield from (_given("tension", fingerprint(t), t) for t in tensions(store, group_by="none")["tensions"])


def _of_the_graph(then: AsOf, project: Project | None) -> Iterator[Matter]:
    ledger, asking = then.ledger, pending(then.ledger)
    yield from (_given("approval", asked["id"], asked | {"approval": asked["id"]}) for asked in asking)
    for source in source_states(ledger, project, then.plan) if project else ():
        if not source["ok"]:
            yield _given("source", f"{source['node']}/{source['source']}", source)
    behind = [(unit, status) for unit, status in gaps_at(then).behind() if status != UNFINISHED]
    refused = {Unit(name, key) for name in {unit.node for unit, _ in behind} for key in rejected(then, name)}
    asked_of = {asked["node"] for asked in asking}
    stopped: dict[str, list[Unit]] = {"failed": [], "budget": [], "rejected": []}
    for unit, status in behind:
        if status == "failed":
            stopped["rejected" if unit in refused else status].append(unit)
        elif status == "suspended" and str(unit) not in asked_of and not _last(then, unit)["asks"]:
            stopped["budget"].append(unit)
    for kind, units in stopped.items():
        yield from (Matter(kind, str(u), partial(_last, then, u)) for u in sorted(units, key=lambda u: natural(str(u))))
    for name, missing in Gaps(then.plan, behind).partial().items():
        lacked = [
            one | ({"status": "rejected"} if Unit.parse(one["node"]) in refused else {}) for one in missing["missing"]
        ]
        yield _given("partial", name, missing | {"node": name, "missing": lacked, "waits": then.node(name).complete})


def _given(kind: str, name: str, description: Object) -> Matter:
    return Matter(kind, name, lambda: description)


def _last(then: AsOf, unit: Unit) -> Object:
    receipt = then.receipt(*unit)
    return row(then, receipt) | {"asks": bool(receipt.approval)} if receipt else {"asks": False}


def _holds(description: Object, words: list[str]) -> bool:
    found = words_in({name: part for name, part in description.items() if name not in ("id", "approval", "message")})
    return all(word in found for word in words)


def _ending(then: AsOf, matter: str) -> Object:
    """An approval has a verdict, or is void. Of a unit, its last receipt tells."""
    kind, _, name = matter.partition(" ")
    if kind == "approval" and (filed := then.ledger.filed("verdict", name)):
        verdict = filed.entry
        said = {"approved": verdict.approved, "by": verdict.by, "note": verdict.note, "choice": verdict.choice}
        return {"verdict": said | {"time": verdict.as_of}}
    if kind == "approval" and (asked := then.ledger.filed("receipt", name)):
        node = then.history.name_now(asked.entry.node, asked.entry.seq)
        is_same = any((n.name, n.fingerprint) == (node, asked.entry.contract) for n in then.plan.nodes)
        last = then.receipt(node, asked.entry.key)
        return {"void": "contract" if not is_same else "removed" if last and last.retired else "inputs"}
    if kind == "approval":
        return {"void": "question"}
    return {"last": _last(then, Unit.parse(name))} if kind in ("failed", "budget", "rejected") else {}
