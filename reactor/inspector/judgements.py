"""Who is behind an answer other than its body: a person who corrected or confirmed it, or the node's own learning."""

from collections.abc import Iterable, Iterator
from itertools import chain

from reactor.core.jsonvalue import Object
from reactor.core.plan import Node
from reactor.core.records import LEARNED, Unit
from reactor.dataflow.corrections import CORRECTION
from reactor.ledger.corrections import of_unit
from reactor.ledger.history import AsOf
from reactor.queries.corrections import Filed, describe


def judgement(then: AsOf, node: Node, key: str) -> Object | None:
    """The correction that stood for a unit, or else the last that had lapsed. Its `mark` says which."""
    filings = [filing for filing in of_unit(then.history, Unit(node.name, key)) if filing.entry.seq <= then.at]
    ended = {filing.entry.replaces for filing in filings}
    in_force = [filing for filing in filings if not filing.entry.withdrawn and filing.hash not in ended]
    if not in_force or not (last := then.receipt(node.name, key)) or last.retired:
        return None
    # One that is newer than all that the unit has read was made on the inputs that it is about to read.
    standing = [f for f in in_force if f.hash == last.inputs.get(CORRECTION) or f.entry.seq > last.pinned]
    filing = (standing or in_force)[-1]
    found: Object = {"by": filing.entry.by, "note": filing.entry.note, "seq": filing.entry.seq, "values": {}}
    if filing.data:  # which a prune drops once the correction has ended
        found = describe(Filed(filing.entry, filing.case, bool(standing), not standing), node)
    return found | {"mark": "lapsed" if not standing else "confirmed" if found.get("confirmed") else "corrected"}


def is_learned(then: AsOf, node: Node, key: str) -> bool:
    return any(version.model == LEARNED for version in then.versions(node.name, key, 1))


def labels(then: AsOf, node: Node, keys: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """The marks that these instances owe to their own history."""
    for key in keys:
        judged = judgement(then, node, key)
        yield key, ([judged["mark"]] if judged else []) + [LEARNED] * is_learned(then, node, key)


def every_label(then: AsOf, node: Node) -> Iterator[tuple[str, list[str]]]:
    """Of the instances that have any. Of two for one key, the later holds."""
    corrected = [entry.key for entry, _ in then.ledger.heads("correction") if entry.node == node.name]
    if then.is_now:
        learned = (receipt for receipt, _ in then.ledger.heads("truth", LEARNED) if receipt.node == node.name)
        return chain(((receipt.key, [LEARNED]) for receipt in learned), labels(then, node, corrected))
    ever = {r.key for r, _ in then.history.backwards(node.name, None, until=then.at) if r.model == LEARNED}
    return labels(then, node, ever.union(corrected))
