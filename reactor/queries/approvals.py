"""What waits for a person, a person's answer, and what a call did."""

from contextlib import suppress
from typing import TYPE_CHECKING

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.records import Ask, Entry, Unit, Verdict
from reactor.ledger.edits import asked_edit
from reactor.ledger.format import decode_ask
from reactor.ledger.reader import Reader
from reactor.queries.receipts import tokens
from reactor.queries.truths import plan_or_empty

if TYPE_CHECKING:
    from reactor.engine.calls import Report


_LONGEST = {"approval": 200, "by": 200, "choice": 2000, "note": 10_000}


def pending(ledger: Reader) -> list[Object]:
    """Oldest first. One asked under another contract is void, and is left out."""
    contracts = {node.name: node.fingerprint for node in plan_or_empty(ledger).nodes}
    found = held_removals(ledger) + held_edit(ledger)
    for receipt, _ in ledger.heads("receipt", "suspended"):
        asked = ledger.filed("receipt", receipt.approval) if receipt.approval else None
        if asked and contracts.get(receipt.node) == receipt.contract and not ledger.filed("verdict", receipt.approval):
            ask = decode_ask(asked.data) if asked.data else Ask(receipt.approval, receipt.reason)
            found.append(_described(ask, receipt.unit, receipt))
    return sorted(found, key=lambda approval: approval["seq"])


def held_removals(ledger: Reader) -> list[Object]:
    """The questions about snapshots that no person has answered, and no later poll has voided."""
    found = []
    for question, _ in ledger.heads("question"):
        asked = ledger.filed("question", question.approval)
        if question.node and asked and asked.data and not ledger.filed("verdict", question.approval):
            found.append(_described(decode_ask(asked.data), Unit(question.node), question))
    return found


def held_edit(ledger: Reader) -> list[Object]:
    """The dear edit that waits, if one does. It goes by the node that would make the most calls."""
    if not (asked := asked_edit(ledger)) or asked.verdict:
        return []
    calls = asked.ask.details["nodes"]
    return [_described(asked.ask, Unit(max(calls, key=calls.get)), asked.question) | {"edit": True}]


def _described(ask: Ask, unit: Unit, entry: Entry) -> Object:
    asked = {"id": ask.id, "node": str(unit), "key": unit.key or None, "question": ask.question}
    return asked | {"details": ask.details, "options": list(ask.options), "seq": entry.seq, "as_of": entry.as_of}


def verdict_of(approval: str, approved: bool, by: str | None, note: str = "", choice: str = "") -> Verdict:
    """With no `by`, it is the verdict of the user who runs this process."""
    verdict = Verdict(approval, approved, by or _user(), note, choice)
    for name, limit in _LONGEST.items():
        value = getattr(verdict, name)
        if not isinstance(value, str) or len(value) > limit or value.encode(errors="replace").decode() != value:
            raise ReactorError(f"`{name}` must be text of at most {limit:,} characters.")
    return verdict


def _describe_verdict(verdict: Verdict) -> Object:
    said = {"by": verdict.by, "note": verdict.note, "choice": verdict.choice or None, "as_of": verdict.as_of}
    return {"id": verdict.approval, "node": str(verdict.unit), "approved": verdict.approved} | said


def outcome(report: "Report") -> Object:
    unlisted = [{"node": node, "disposition": status, "count": n} for (node, status), n in report.unlisted.items()]
    return {
        "ok": not report.failed,
        "dispositions": [
            {"node": d.node, "disposition": d.disposition} | ({"reason": d.reason} if d.reason else {})
            for d in report.one_by_one()
        ],
        "partial": [{"node": node} | missing for node, missing in report.missing.items()],
        "cost": tokens(report.cost),
        "receipts": report.receipts,
    } | ({"unlisted": unlisted} if unlisted else {})


def outcome_in(answer: Object, extra: str) -> Object:
    """The `outcome` in what a `serve` answered, with one `extra` member."""
    kept = ("ok", "dispositions", "unlisted", "partial", "cost", "receipts", extra)
    return {name: answer[name] for name in kept if name in answer}


def decided(verdict: Verdict, report: "Report") -> Object:
    """A render that fails because it was rejected has done as it was told."""
    faults = set(report.failed) - (set() if verdict.approved else {str(verdict.unit)})
    return outcome(report) | {"ok": not faults, "verdict": _describe_verdict(verdict)}


def answered(ledger: Reader, limit: int) -> list[Object]:
    """The last verdicts, oldest first."""
    return [_describe_verdict(verdict) for verdict in ledger.last("verdict", limit)]


def _user() -> str:
    import getpass

    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unknown"
