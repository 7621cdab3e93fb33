"""Checks that each verdict answers what was asked, and serves only the render that asked."""

from reactor.core.records import (
    Compiled,
    Entry,
    Kept,
    Question,
    Receipt,
    Unit,
    Verdict,
    renamed,
)
from reactor.dataflow.kept import FROM_NOW_ON
from reactor.ledger.format import Mismatch


class Approvals:
    def __init__(self) -> None:
        self._asking: dict[Unit, Receipt] = {}
        self._questions: dict[Unit, str] = {}
        self._scopes: dict[str, str] = {}
        self._keeping = ""

    def follow(self, entry: Entry) -> None:
        if isinstance(entry, Compiled):
            self._asking, self._questions = (
                renamed(self._asking, entry.renamed),
                renamed(self._questions, entry.renamed),
            )
        elif isinstance(entry, Question):
            self._questions[entry.unit] = entry.approval
        elif isinstance(entry, Verdict) and entry.approval in self._questions.values():
            self._questions = {source: asked for source, asked in self._questions.items() if asked != entry.approval}
            self._keeping = entry.approval if entry.approved and entry.choice == FROM_NOW_ON else ""
        elif isinstance(entry, Kept) and entry.approval != self._keeping:
            raise Mismatch(f"nobody chose by `{entry.approval}` to keep these truths", entry.seq, str(entry.unit))
        elif isinstance(entry, Verdict):
            asked = self._asking.pop(entry.unit, None)
            if not asked or asked.approval != entry.approval or entry.approval in self._scopes:
                raise Mismatch(f"it answers `{entry.approval}`, which was not waiting", entry.seq, str(entry.unit))
            self._scopes[entry.approval] = asked.scope
        elif isinstance(entry, Receipt):
            self._asking.pop(entry.unit, None)
            if entry.approval:
                self._asking[entry.unit] = entry
            for approval in entry.verdicts:
                if self._scopes.get(approval) != entry.scope:
                    cause = f"it rests on the approval `{approval}`, which was not given for this contract and inputs"
                    raise Mismatch(cause, entry.seq, str(entry.unit))
