"""Telling a person's no from a failure. Both end a render in a failed receipt, and only one is worth trying again."""

from reactor.core.records import Receipt, Verdict
from reactor.ledger.reader import Reader


def rejection_of(receipt: Receipt, ledger: Reader) -> Verdict | None:
    """The verdict that ended this try. A render that caught its rejection, and failed later, has none."""
    if receipt.status != "failed" or "rejected by " not in receipt.reason:
        return None
    verdicts = ledger.entries("verdict", node=receipt.node, key=receipt.key, until=receipt.seq, newest_first=True)
    verdict: Verdict | None = next((filed.entry for filed in verdicts), None)
    if not verdict or verdict.approved or f"rejected by {verdict.by}" not in receipt.reason:
        return None
    asked = ledger.filed("receipt", verdict.approval)
    return verdict if asked and asked.entry.scope == receipt.scope else None
