"""What learning has saved and how well it agrees, and the cases behind an answer, in the shapes that `--json` gives."""

from reactor.core.jsonvalue import Object, decode
from reactor.core.plan import Node, Plan
from reactor.core.records import Corrected, Receipt, Tally
from reactor.learning.cases import Wording
from reactor.learning.tally import agreement
from reactor.ledger.format import decode_case
from reactor.ledger.lessons import last_learning
from reactor.ledger.reader import Reader


def figures(ledger: Reader, node: Node) -> Object | None:
    """Since it last started afresh. None for a node that does not learn."""
    if not (node.learn and node.spends):
        return None
    last = last_learning(ledger, node.name)
    is_current = last is not None and last.contract == node.fingerprint
    return described(last.learning.tally if last and last.learning and is_current else Tally(), node.learn)


def described(tally: Tally, target: float) -> Object:
    share, low, high = agreement(tally)
    return {
        "target": target,
        "answers": tally.answers,
        "learned": tally.learned,
        "saved": round(tally.learned / max(tally.answers, 1), 4),
        "audited": tally.audited,
        "disagreed": tally.disagreed,
        "agreement": round(share, 4),
        "interval": [round(low, 4), round(high, 4)],
        "met": share >= target,
    }


def cases_behind(ledger: Reader, receipt: Receipt, nodes: dict[str, Node]) -> Object:
    """What `why` adds to a hop. `nodes` is the plan that the receipt was made under."""

    def case(seq: int) -> Object:
        entry, data = ledger.entry(seq)[0], ledger.record(seq).data
        found = {"seq": seq, "key": entry.key, "corrected": isinstance(entry, Corrected), "text": None, "answer": None}
        if data and isinstance(entry, Corrected):
            made, node = decode_case(data), nodes[receipt.node]
            inputs = made.inputs | ({node.driver.name: made.inputs[made.each]} if node.driver and made.each else {})
            return found | {
                "text": Wording(node, Plan(tuple(nodes.values()))).text(inputs, entry.key),
                "answer": made.values,
            }
        return found | (decode(data) if data else {})

    if receipt.learning and receipt.learning.how == "learned":
        nearest = [case(seq) | {"similarity": similarity} for seq, similarity in receipt.learning.nearest]
        return {"learned": {"risk": receipt.learning.risk, "nearest": nearest}}
    return {"examples": list(map(case, receipt.examples))} if receipt.examples else {}
