"""What a render takes over: an answer that was already given."""

import re
from contextlib import suppress
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, decode, fingerprint
from reactor.core.maps import Map
from reactor.core.plan import Node
from reactor.core.records import LEARNED, Receipt, Unit
from reactor.core.render import Context
from reactor.dataflow.answers import answer_in, fields_of
from reactor.dataflow.corrections import CORRECTION, but_for_correction, leaves_nothing
from reactor.dataflow.operators import gives_many, hides_keys
from reactor.dataflow.skip import MemoKey
from reactor.dataflow.world import Work, World
from reactor.ledger.corrections import with_hash
from reactor.ledger.history import History
from reactor.ledger.reader import Reader


class Given(NamedTuple):
    """An answer, and the model that gave it, if one did."""

    answer: Object
    model: str = ""


class Taken(NamedTuple):
    """A truth that needs no call. With `standing`, it comes of the standing truth, and keeps its files and its age."""

    truth: Object
    reason: str
    model: str
    standing: Receipt | None = None


def trial_address(node: Node, context: Context, model: str) -> str:
    """Where a trial files its answer. It covers all that the model was shown."""
    return fingerprint(["trial", node.fingerprint, model, context.key, context.inputs, context.prior, context.missing])


def model_of(receipt: Receipt) -> str:
    """Receipts of format 2 name it only in their cost."""
    return receipt.model or receipt.cost.model


class Answers:
    """The answers that a unit which is due has no need to ask for."""

    def __init__(self, world: World, ledger: Reader) -> None:
        self._world, self._ledger, self._history = world, ledger, History(ledger)
        self._earlier: dict[str, Node | None] = {}
        # Where `only` keeps keys from a model: for each truth, the hashes of its memo key and of what was shown.
        self._shown: dict[str, Map[tuple[str, str]]] = {
            node.name: world.cache.index(f"shown to {node.name}", tuple[str, str])
            for node in world.nodes.values()
            if node.body.kind == "model" and _keyless(node)
        }

    def remember(self, work: Work) -> None:
        """To be called when `work` has made its truth."""
        if shown := self._shown.get(work.unit.node):
            shown.put("", work.unit.key, (fingerprint(work.memo), self._as_shown(work)))

    def taken(self, work: Work) -> Taken | None:
        """The truth that follows a correction, or an edit that a model would not see, such as to a computed field."""
        head, node = self._world.head(work.unit), self._world.nodes[work.unit.node]
        mark, was = work.memo.inputs.get(CORRECTION), head.memo.inputs.get(CORRECTION) if head.memo else None
        reason = self._account(work, mark) if mark != was else "the edit leaves the model's answer as it was"
        given = self.to_correct(work) if mark != was else self._before_edit(work)
        if given is None and mark is was is None and self._was_shown(work):
            given, reason = self._in_truth(work.unit), "only keys moved, and the model is not shown them"
        is_standing = head.memo is not None and (mark == was or but_for_correction(head.memo, work.memo))
        if given is None and leaves_nothing(node, work.corrected or {}):
            given, reason, is_standing = Given({}), self._account(work, mark), False
        if given is None or (truth := self._admitted(work, given.answer)) is None:
            return None
        return Taken(truth, reason, given.model, self._standing(work.unit) if is_standing else None)

    def carried_over(self, work: Work) -> Object | None:
        return taken.truth if (taken := self.taken(work)) else None

    def tried(self, work: Work, model: str) -> Taken | None:
        """A trial's answer serves once. After a tick, it serves only in place of another model's."""
        node, head = self._world.nodes[work.unit.node], self._world.head(work.unit)
        found = self._ledger.filed("trial", trial_address(node, work.context, model))
        if not (found and found.data) or found.entry.seq <= head.pinned:
            return None
        standing = self._standing(work.unit) if found.entry.seq <= work.memo.epoch else None
        if standing and model_of(standing) == model:
            return None
        truth = self._admitted(work, decode(found.data)["answer"])
        return None if truth is None else Taken(truth, f"the answer of trial #{found.entry.seq}", model)

    def own(self, work: Work) -> Given | None:
        """What the body itself answered to just what `work` sees, whatever a person has made of it."""
        head = self._world.head(work.unit)
        if not (head.truth and head.memo and but_for_correction(head.memo, work.memo)):
            return None
        if CORRECTION not in head.memo.inputs:
            return self._in_truth(work.unit)
        filed = with_hash(self._history, work.unit, head.memo.inputs[CORRECTION])
        case = filed.case if filed and filed.data else None
        if case and case.answer is not None and (case.contract, case.epoch) == (work.memo.contract, work.memo.epoch):
            return Given(case.answer, case.model)
        return None

    def to_correct(self, work: Work) -> Given | None:
        """The answer that has the fields which a correction leaves alone. It may be one that the gate refused."""
        head, last = self._world.head(work.unit), self._world.head(work.unit).unfinished
        if own := self.own(work):
            return own
        if head.truth and head.memo and but_for_correction(head.memo, work.memo):
            filed = with_hash(self._history, work.unit, head.memo.inputs[CORRECTION])
            schema = self._world.nodes[work.unit.node].schema
            were = dict(fields_of(filed.case.values, schema)) if filed and filed.data else None
            if were and were.keys() <= dict(fields_of(work.corrected or {}, schema)).keys():
                return self._in_truth(work.unit)
        tried_on = MemoKey(last.contract, last.inputs, last.epoch) if last and last.status == "failed" else None
        if last and tried_on and but_for_correction(tried_on, work.memo):
            refused = decode(self._ledger.record(last.seq).data or b"{}").get("output")
            return Given(refused, model_of(last)) if isinstance(refused, dict) else None
        return None

    def _before_edit(self, work: Work) -> Given | None:
        node, head = self._world.nodes[work.unit.node], self._world.head(work.unit)
        if not (head.truth and head.memo) or head.drift or work.arrivals or node.body.kind != "model":
            return None
        if head.memo._replace(contract=node.fingerprint) != work.memo or node.grant or node.memory:
            return None
        earlier = self._node_with(head.memo.contract, head.pinned)
        if not earlier or _as_told(earlier) != _as_told(node):
            return None
        given = self._in_truth(work.unit)
        if given.model == LEARNED and not 0 < node.learn <= earlier.learn:  # it was given under a looser promise
            return None
        return given._replace(answer=_as_listed(given.answer, earlier))

    def _was_shown(self, work: Work) -> bool:
        shown, head = self._shown.get(work.unit.node), self._world.head(work.unit)
        earlier = shown.get("", work.unit.key) if shown and head.truth else None
        return earlier is not None and earlier == (fingerprint(head.memo), self._as_shown(work))

    def _as_shown(self, work: Work) -> str:
        items = {name: work.context.inputs[name] or {} for name in _keyless(self._world.nodes[work.unit.node])}
        listed = {name: fingerprint([some[key] for key in sorted(some)]) for name, some in items.items()}
        return fingerprint(work.memo._replace(inputs=work.memo.inputs | listed))

    def _in_truth(self, unit: Unit) -> Given:
        node, head, standing = self._world.nodes[unit.node], self._world.head(unit), self._standing(unit)
        assert head.truth and head.memo
        if head.memo.contract != node.fingerprint:
            node = self._node_with(head.memo.contract, head.pinned) or node
        return Given(answer_in(head.truth.value(), node), model_of(standing) if standing else "")

    def _standing(self, unit: Unit) -> Receipt | None:
        rendered = self._history.entries(*unit, "receipt", statuses=("rendered",), newest_first=True, limit=1)
        return next((receipt for receipt, *_ in rendered), None) if self._world.head(unit).truth else None

    def _admitted(self, work: Work, answer: Object) -> Object | None:
        with suppress(Rejected):
            return self._world.gates[work.unit.node].corrected(work.corrected).admit(answer, work.context)
        return None

    def _account(self, work: Work, mark: str | None) -> str:
        filed = with_hash(self._history, work.unit, mark) if mark else None
        return filed.entry.gist if filed else "its correction was withdrawn"

    def _node_with(self, contract: str, seq: int) -> Node | None:
        if contract not in self._earlier:
            compiled = self._ledger.compiled(until=seq)
            nodes = compiled[1].nodes if compiled else ()
            self._earlier[contract] = next((node for node in nodes if node.fingerprint == contract), None)
        return self._earlier[contract]


def _keyless(node: Node) -> list[str]:
    return [need.name for need in node.needs if hides_keys(need) and gives_many(need)]


def _as_told(node: Node) -> object:
    """All of a contract that reaches its model, but for the postconditions that the gate can check by itself."""
    computed = {field.path[0] for field in node.computed if len(field.path) == 1}
    asked = {name: schema for name, schema in node.schema.get("properties", {}).items() if name not in computed}
    collections = {name: key for name, key in node.collections.items() if name in asked}
    attested = [check.words for check in node.checks if not check.cel]
    schema = node.schema | {"properties": asked}
    stated = "|".join(re.escape(f"`{check.cel}`") for check in node.checks if check.cel) or "(?!)"
    lines = ((section, line) for section, words in sorted(node.words.items()) for line in words.splitlines())
    told = [(section, line) for section, line in lines if not re.fullmatch(rf"\W*(\w+:)?\W*({stated})\W*", line)]
    given = node.grant, node.memory, node.examples
    return node.body.kind, told, schema, collections, attested, node.gateway, node.pure, given


def _as_listed(answer: Object, node: Node) -> Object:
    """As a model gives it, so that its items are keyed anew."""
    return answer | {facet: list(answer[facet].values()) for facet in node.collections if facet in answer}


Edits = Answers
