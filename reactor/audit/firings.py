"""A commit's reflex receipts and firings follow it directly, and are just those that the rules give."""

from reactor.core.jsonvalue import brief, decode, same
from reactor.core.records import Compiled, Entry, Evidence, Fired, Receipt, Tick
from reactor.ledger.reader import Reader
from reactor.rules.reflex.reflexes import Reflexes


def firing_fault(reflexes: Reflexes, entry: Entry, data: bytes) -> str | None:
    """To be shown each entry before the world follows it."""
    if isinstance(entry, Fired):
        if not reflexes.firings:
            return "replay derives no such firing"
        derived, recorded = reflexes.firings.popleft(), decode(data)
        if (entry.node, entry.id, entry.suppressed) != (derived.body["reflex"], derived.body["id"], derived.suppressed):
            return f"replay derives another firing: {brief(derived.body, 300)}"
        wrong = (n for n, v in derived.body.items() if not isinstance(recorded, dict) or not same(recorded.get(n), v))
        return next(
            (f"its `{name}` is not the {brief(derived.body[name], 300)} that replay derives" for name in wrong), None
        )
    expected = isinstance(entry, Receipt) and entry.node in reflexes.owed() and not reflexes.firings
    if not expected and isinstance(entry, Compiled | Evidence | Tick | Receipt) and (gap := unrecorded(reflexes)):
        return f"{gap} is missing before it"
    return None


def unrecorded(reflexes: Reflexes) -> str | None:
    if reflexes.firings:
        return f"a firing of `{reflexes.firings[0].body['reflex']}`"
    return f"a receipt of `{owed}`" if (owed := next(iter(reflexes.owed()), None)) else None


def before_reflexes(ledger: Reader, until: int) -> int:
    """The last entry up to `until` after which no reflex has anything left to record."""
    compiled = ledger.compiled(until)
    reflexes = {node.name for node in compiled[1].nodes if node.body.kind == "reflex"} if compiled else set()
    if not reflexes or ledger.end() <= until:
        return until
    for entry, *_ in ledger.entries(until=until + 1, newest_first=True):
        if isinstance(entry, Compiled | Evidence | Tick) or (isinstance(entry, Receipt) and entry.node not in reflexes):
            return entry.seq - 1
    return 0
