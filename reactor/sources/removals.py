"""A snapshot that would remove most of its items: asking a person, and doing as they say."""

from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from reactor.core.errors import ConflictError
from reactor.core.jsonvalue import fingerprint, text
from reactor.core.records import Ask, Delivery, Question, Unit, Verdict
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.intake import Address
from reactor.engine.approvals import check_choice, require_unanswered
from reactor.engine.calls import Call
from reactor.engine.reconciler import Reconciler
from reactor.ledger.reader import Reader
from reactor.sources.holdings import Holdings
from reactor.sources.poll import MISSING

_SHOWN_KEYS, _AT_ONCE = 100, 5000


class Missing(msgspec.Struct, frozen=True):
    """The `marks` of the items whose removal was put to a person, as `approval`."""

    approval: str = ""
    marks: list[str] = []


def missing_in(stored: str | None) -> Missing:
    return msgspec.json.decode(stored or "{}", type=Missing)


def ask(
    reconciler: Reconciler,
    source: Unit,
    was: Missing,
    missing: dict[str, list[Address]],
    held: int,
    announce: Callable[[Question, str, Ask], None],
) -> str | None:
    """Asks, unless it has asked just this or was told no. Returns what the source's cursor is to keep."""
    ledger, marks = reconciler.ledger, sorted(missing)
    answered = was.approval and ledger.read.filed("verdict", was.approval)
    if not marks:
        if was.approval and not answered:
            ledger.append(Question(node=source.node, key=source.key))
        return None
    if marks == was.marks or (answered and set(marks) <= set(was.marks)):
        return text(Missing(was.approval, marks))
    keys = sorted({key for addresses in missing.values() for _, key in addresses})
    words = (
        f"The source of `{source.node}` no longer has" if source.key == source.node else f"`{source.key}` no longer has"
    )
    words += f" {len(marks):,} of its {held:,} items. Remove them from `{source.node}`?"
    details = {"source": source.key, "count": len(marks), "keys": keys[:_SHOWN_KEYS]}
    asked = Ask(fingerprint([source, marks, ledger.seq])[:16], words, details)
    question = Question(asked.id, node=source.node, key=source.key)
    announce(question, ledger.append(question, asked), asked)
    return text(Missing(asked.id, marks))


def is_question(ledger: Reader, approval: str) -> bool:
    return ledger.filed("question", approval) is not None


def answer(reconciler: Reconciler, call: Call, verdict: Verdict) -> None:
    """Raises `ReactorError` before anything is written. After a no, the items stay and the source holds them still."""
    ledger, world = reconciler.ledger, reconciler.world
    require_unanswered(verdict.approval, ledger.read)
    check_choice(verdict, ())
    asked = (q for q, _ in ledger.read.heads("question") if q.approval == verdict.approval and q.node in world.nodes)
    cursors = (
        name for name, found in ledger.read.sources_with(MISSING) if missing_in(found).approval == verdict.approval
    )
    if not ((question := next(asked, None)) and (cursor := next(cursors, None))):
        raise ConflictError(
            f"`{verdict.approval}` is void: the source has changed since it was asked. "
            "`reactor approvals` shows what is asked now."
        )
    verdict.node, gate = question.node, world.gates[question.node]
    if not verdict.approved:
        ledger.append(verdict)
        return
    marks, ahead = missing_in(ledger.read.seen(cursor, MISSING)).marks, partial(Gateways.of(world).ahead, question.node)

    def removal(some: list[str]) -> Delivery:
        return Holdings(gate, ahead, {mark: ledger.read.seen(cursor, mark) or "" for mark in some}).removal(some)

    if gate.node.body.kind == "upsert" and gate.item_by_item:  # no rule can refuse these, and they may be many
        deliveries: Iterable[Delivery] = (removal(marks[n : n + _AT_ONCE]) for n in range(0, len(marks), _AT_ONCE))
    else:
        deliveries = [whole := Holdings(gate, ahead, ledger.read.cursor(cursor)).removal(marks)]
        Gateways.of(world).require_fit(question.node, whole)
    ledger.append(verdict)
    for delivery in deliveries:
        reconciler.store(call, question.node, delivery, question.key)
    ledger.move_cursor(cursor, dict.fromkeys([*marks, MISSING]))
