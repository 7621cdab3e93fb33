"""From a receipt to the messages that the rules ask for, stored in its transaction."""

from collections import defaultdict
from collections.abc import Sequence

from reactor.core.jsonvalue import Json, Object, encode, fingerprint
from reactor.core.plan import ATOMIC, Plan
from reactor.core.records import Ask, Entry, Question, Receipt, Unit
from reactor.core.truth import Truth
from reactor.dataflow.partial import Gaps
from reactor.engine.commit import Commit
from reactor.ledger.format import decode_ask
from reactor.ledger.outbox import Message
from reactor.ledger.reader import BEHIND
from reactor.ledger.writer import Writer
from reactor.targets.target import Mirror, Receiver, Rule

_TYPES = {
    "moves": "node.moved",
    "fails": "node.failed",
    "over_budget": "node.over_budget",
    "approval": "approval.requested",
    "partial": "node.partial",
    "complete": "node.complete",
}
_MOST_KEYS, _MOST_BYTES = 1000, 256 << 10


class Notices:
    """An observer of the engine's commits."""

    def __init__(self, rules: Sequence[Rule], plan: Plan, ledger: Writer, reactor: str) -> None:
        self._ledger, self._reactor = ledger, reactor
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            self._rules[rule.node.name if rule.node else ""].append(rule)
        self._of_partial = [rule for rule in rules if "partial" in rule.events]
        self._partial = set(Gaps(plan, ledger.read.behind()).partial()) if self._of_partial else set()
        self._retrying: set[Unit] = set()
        self._of_state = [rule for rule in rules if isinstance(rule.target, Mirror) and rule.target.shows_state(rule)]
        self._behind = dict(ledger.read.behind()) if self._of_state else {}

    def __call__(self, commit: Commit) -> None:
        receipt = commit.receipt
        for rule in (*self._rules.get(receipt.node, ()), *self._rules.get("", ())):
            if isinstance(rule.target, Mirror):
                if receipt.status == "rendered" or receipt.retired:
                    self._ledger.outbox.enqueue(rule.target.message(rule, receipt.key))
            elif (event := _event(commit, rule.facet)) in rule.events:
                self._ledger.outbox.enqueue(self._about(rule, event, commit))
        if self._of_partial:
            self._follow_gaps(commit)
        if self._of_state:
            self._mark_rows(commit)

    def _mark_rows(self, commit: Commit) -> None:
        """Has each table written again that rests on a unit which has just fallen behind, or caught up."""
        receipt = commit.receipt
        was = self._behind.pop(receipt.unit, None)
        if receipt.status in BEHIND:
            self._behind[receipt.unit] = receipt.status
        if commit.retrying or not (was or receipt.status in BEHIND):
            return
        for rule in self._of_state:
            assert rule.node and isinstance(rule.target, Mirror)
            reach = commit.world.gaps.below(receipt.node).get(rule.node.name)
            if reach or rule.node.name == receipt.node:
                only_its_own = not reach or not (reach.every or reach.keys or any(reach.lanes))
                self._ledger.outbox.enqueue(rule.target.message(rule, receipt.key if only_its_own else None))

    def _follow_gaps(self, commit: Commit) -> None:
        """Tells of each node that has become partial, or whole again. A failure is no news while it is retried."""
        receipt = commit.receipt
        (self._retrying.add if commit.retrying else self._retrying.discard)(receipt.unit)
        if self._retrying:
            return
        partial = commit.world.gaps.partial()
        for name in sorted(self._partial ^ partial.keys()):
            event, data = (
                "partial" if name in partial else "complete",
                {"node": name, "key": None} | partial.get(name, {}),
            )
            for rule in (rule for rule in self._of_partial if not rule.node or rule.node.name == name):
                self._ledger.outbox.enqueue(self._message(rule, event, [commit.hash, name], receipt, commit.hash, data))
        self._partial = set(partial)

    def announce(self, question: Question, entry_hash: str, ask: Ask) -> None:
        """Tells of an approval that no render asked for."""
        for rule in (*self._rules.get(question.node, ()), *self._rules.get("", ())):
            if "approval" in rule.events:
                data = {"key": None, "approval": _asked(ask)}
                self._ledger.outbox.enqueue(self._message(rule, "approval", ask.id, question, entry_hash, data))

    def _about(self, rule: Rule, event: str, commit: Commit) -> Message:
        receipt = commit.receipt
        data: Object = {"key": receipt.key or None}
        if event == "moves":
            data |= _moved(receipt, commit.world.head(receipt.unit).truth or Truth(), rule.facet)
            data |= {"state": "partial"} | missing if (missing := commit.world.gaps.missing(*receipt.unit)) else {}
        elif event == "approval":
            asked = self._ledger.read.filed("receipt", receipt.approval)
            assert asked and asked.data
            data["approval"] = _asked(decode_ask(asked.data))
        else:
            data["reason"] = receipt.reason
        return self._message(rule, event, self._occasion(event, commit, rule.facet), receipt, commit.hash, data)

    def _message(self, rule: Rule, event: str, occasion: Json, entry: Entry, entry_hash: str, data: Object) -> Message:
        assert isinstance(rule.target, Receiver)
        identity = fingerprint([rule.written.address, bool(rule.written.slack), event, occasion])[:32]
        data = {"reactor": self._reactor, "node": entry.node, "receipt": {"seq": entry.seq, "hash": entry_hash}} | data
        return rule.target.message(
            rule, {"id": identity, "type": _TYPES[event], "timestamp": entry.as_of, "data": data}
        )

    def _occasion(self, event: str, commit: Commit, facet: str) -> Json:
        """What a message is about. The outbox takes each once, so that a restart or a retry repeats no news."""
        receipt = commit.receipt
        if event == "moves":
            return [commit.hash, facet]
        if event == "approval":
            return receipt.approval
        # The first entry tells this ledger's messages from those of another, or of one that was started again.
        ledger = next(self._ledger.read.entries()).hash
        if event == "over_budget":
            return [ledger, receipt.node, receipt.as_of[:10]]
        tries = self._ledger.read.entries("receipt", node=receipt.node, key=receipt.key, newest_first=True)
        return [ledger, receipt.unit, next(([r.seq] for r, *_ in tries if r.status != "failed"), None)]


def _asked(ask: Ask) -> Object:
    details = ask.details if len(encode(ask.details)) <= _MOST_BYTES else None
    return {"id": ask.id, "question": ask.question, "details": details, "options": list(ask.options)}


def _event(commit: Commit, facet: str) -> str:
    receipt = commit.receipt
    if receipt.status == "failed":
        return "" if commit.retrying else "fails"
    if receipt.status == "suspended":
        return "approval" if receipt.approval else "over_budget"
    if commit.world.nodes[receipt.node].watches and not any(receipt.moved.values()):
        return ""  # a reflex's first truth, with no match in it
    return "moves" if facet in receipt.moved else ""


def _moved(receipt: Receipt, truth: Truth, watched: str) -> Object:
    """The new value of each facet that moved. Of a collection it has only the items that did, null if gone."""
    moved = {f: keys for f, keys in sorted(receipt.moved.items()) if f != ATOMIC and watched in (ATOMIC, f)}
    changes: Object = {}
    truncated, room = any(keys[_MOST_KEYS:] for keys in moved.values()), _MOST_BYTES
    moved = {facet: keys[:_MOST_KEYS] for facet, keys in moved.items()}
    for facet, keys in moved.items():
        items = truth.collections.get(facet)
        value = truth.fields.get(facet) if items is None else {key: items.get(key) for key in keys}
        if (size := len(encode(value))) <= room:
            changes[facet], room = value, room - size
        else:
            truncated = True
    return {"moved": moved, "changes": changes, "retired": receipt.retired, "truncated": truncated}
