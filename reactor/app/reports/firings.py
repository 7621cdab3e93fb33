"""Reading firings from a ledger."""

from functools import partial

from reactor.core.jsonvalue import Object, decode
from reactor.core.records import Fired
from reactor.ledger.reader import END, Reader


def firings(
    ledger: Reader, reflex: str | None = None, *, after: int = 0, before: int = END, limit: int = -1, last: bool = False
) -> list[Object]:
    """The first or `last` firings between two entries, oldest first."""
    # Through the index, a reflex at a time: firings may be few among millions of entries.
    names = [reflex] if reflex else [entry.node for entry, _ in ledger.heads("firing")]
    each = partial(ledger.entries, "firing", key="", after=after, until=before - 1, newest_first=last, limit=limit)
    found = sorted((filed for name in names for filed in each(node=name, data=True)), key=lambda f: f.entry.seq)
    found = found if limit < 0 else found[max(len(found) - limit, 0) :] if last else found[:limit]
    return [describe_firing(entry, data) for entry, _, data in found]


def describe_firing(entry: Fired, data: bytes | None) -> Object:
    """What was sent, or what is left of it after a prune."""
    sent: Object = decode(data) if data else {"id": entry.id, "reflex": entry.node, "fired_at": entry.as_of}
    return sent | {"seq": entry.seq, "suppressed": entry.suppressed, "pruned": not data}
