"""What reflexes have done, as read from a ledger: their firings, and their history as rows."""

from collections.abc import Container, Iterator
from functools import partial
from heapq import merge

from reactor.core.jsonvalue import Object, decode
from reactor.core.plan import Plan
from reactor.core.records import Fired, Receipt
from reactor.ledger.format import decode_patch, decode_plan
from reactor.ledger.reader import END, Reader
from reactor.reflex.program import MATCHES, Reflex, Trigger


def firings(
    ledger: Reader, reflex: str | None = None, *, after: int = 0, before: int = END, limit: int = -1, last: bool = False
) -> list[Object]:
    """The first or `last` firings between two entries, oldest first."""
    # Through the index, a reflex at a time: firings may be few among millions of entries.
    names = [reflex] if reflex else [entry.node for entry, _ in ledger.heads("firing")]
    each = partial(ledger.entries, "firing", key="", after=after, until=before - 1, newest_first=last, limit=limit)
    found = sorted((filed for name in names for filed in each(node=name, data=True)), key=lambda f: f.entry.seq)
    found = found if limit < 0 else found[max(len(found) - limit, 0) :] if last else found[:limit]
    return [_describe_firing(entry, data) for entry, _, data in found]


class Locus:
    """The history as rows: matches bound and unbound, transitions witnessed, firings and failures.

    Each call of `rows` goes on from the last. With no `names`, it is every reflex's.
    """

    def __init__(self, after: int, names: Container[str]) -> None:
        self._after, self._names = after, names
        self._triggers: dict[str, Trigger] | None = None

    def rows(self, ledger: Reader) -> Iterator[Object]:
        if self._triggers is None:
            self._triggers = self._of(compiled[1]) if (compiled := ledger.compiled(self._after)) else {}
        end = ledger.end()
        for compiled, _, data in ledger.entries("plan", node="", key="", after=self._after, until=end, data=True):
            yield from self._until(compiled.seq, ledger, self._triggers)
            self._triggers = self._of(decode_plan(data or b""))
        yield from self._until(end, ledger, self._triggers)

    def _until(self, until: int, ledger: Reader, triggers: dict[str, Trigger]) -> Iterator[Object]:
        own = partial(ledger.entries, "receipt", "firing", key="", after=self._after, until=until, data=True)
        for entry, _, data in merge(*(own(node=name) for name in triggers), key=lambda filed: filed.entry.seq):
            self._after = entry.seq
            rows = _fired(entry, data) if isinstance(entry, Fired) else _moved(entry, data, triggers[entry.node])
            yield from ({"seq": entry.seq, "reflex": entry.node} | row for row in rows)
        self._after = max(self._after, until)

    def _of(self, plan: Plan) -> dict[str, Trigger]:
        chosen = (n for n in plan.nodes if n.body.kind == "reflex" and (not self._names or n.name in self._names))
        return {node.name: Reflex.of(node).trigger for node in chosen}


def _describe_firing(entry: Fired, data: bytes | None) -> Object:
    """What was sent, or what is left of it after a prune."""
    sent: Object = decode(data) if data else {"id": entry.id, "reflex": entry.node, "fired_at": entry.as_of}
    return sent | {"seq": entry.seq, "suppressed": entry.suppressed, "pruned": not data}


def _moved(receipt: Receipt, data: bytes | None, trigger: Trigger) -> Iterator[Object]:
    row = {"motif": trigger.motif, "at": receipt.as_of, "commit": receipt.wake.refs[0]}
    if receipt.status == "failed":
        yield row | {"event": "failed", "bindings": {}, "reason": receipt.reason}
    elif data:
        patch = decode_patch(data)
        for key in patch.drop.get(MATCHES, ()):
            yield row | {"event": "unbound", "bindings": trigger.binding(key)}
        for binding in patch.put[MATCHES].values():
            yield row | {"event": "bound", "bindings": binding}


def _fired(entry: Fired, data: bytes | None) -> Iterator[Object]:
    firing = _describe_firing(entry, data)
    row = {"bindings": firing.get("bindings", {}), "at": firing["fired_at"]}
    for item in firing.get("reasoning_chain", ()):
        if item["kind"] == "transition":
            change = {name: item[name] for name in ("motif", "entity", "property", "from")}
            yield row | change | {"event": "transition", "to": item["value"], "commit": item["source"]}
    yield firing | row | {"event": "suppressed" if entry.suppressed else "fired"}
