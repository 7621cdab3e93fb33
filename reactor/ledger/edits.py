"""Reading the question about a dear edit from a ledger."""

from typing import NamedTuple

from reactor.core.jsonvalue import fingerprint
from reactor.core.plan import Plan
from reactor.core.records import Ask, Question, Unit, Verdict
from reactor.ledger.format import decode_ask
from reactor.ledger.reader import Reader


class AskedEdit(NamedTuple):
    question: Question
    ask: Ask
    verdict: Verdict | None


def mark_of(plan: Plan) -> str:
    """Moves with every edit that can lead to a render."""
    return fingerprint([(node.name, node.fingerprint) for node in plan.nodes])


def asked_edit(ledger: Reader) -> AskedEdit | None:
    """The last question about an edit, unless it is void or another plan has been taken up since."""
    last = ledger.head("question", Unit(""))
    filed = ledger.filed("question", last[0].approval) if last and last[0].approval else None
    if not (filed and filed.data and (compiled := ledger.compiled())) or mark_of(compiled[1]) != filed.entry.running:
        return None
    verdict = ledger.filed("verdict", filed.entry.approval)
    return AskedEdit(filed.entry, decode_ask(filed.data), verdict.entry if verdict else None)
