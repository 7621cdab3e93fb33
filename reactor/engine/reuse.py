"""What a render takes over from the one before: an answer that an edit leaves as it was, and the inputs' changes."""

import re
from dataclasses import replace

from reactor.core.errors import NotFoundError, Rejected
from reactor.core.jsonvalue import Json, Object, copy, same
from reactor.core.plan import Node, Path
from reactor.core.records import Unit
from reactor.core.render import Change, Render
from reactor.dataflow.inputs import Inputs
from reactor.dataflow.skip import MemoKey
from reactor.dataflow.world import Head, Work, World
from reactor.ledger.history import History
from reactor.ledger.reader import Reader


class Edits:
    """After an edit that a model would not see, such as to a computed field, its answer is still in the truth."""

    def __init__(self, world: World, ledger: Reader) -> None:
        self._world, self._ledger = world, ledger
        self._earlier: dict[str, Node | None] = {}

    def carried_over(self, work: Work) -> Object | None:
        """What the edited contract makes of the answer behind the standing truth, if nothing else has moved."""
        node, head = self._world.nodes[work.unit.node], self._world.head(work.unit)
        if not (head.truth and head.memo) or head.drift or work.arrivals or node.body.kind != "model":
            return None
        if head.memo._replace(contract=node.fingerprint) != work.memo or node.grant or node.memory:
            return None
        earlier = self._node_with(head.memo.contract, head.pinned)
        if not earlier or _as_told(earlier) != _as_told(node):
            return None
        try:
            return self._world.gates[node.name].admit(_answer_in(head.truth.value(), earlier), work.context)
        except Rejected:
            return None

    def _node_with(self, contract: str, seq: int) -> Node | None:
        if contract not in self._earlier:
            compiled = self._ledger.compiled(until=seq)
            nodes = compiled[1].nodes if compiled else ()
            self._earlier[contract] = next((node for node in nodes if node.fingerprint == contract), None)
        return self._earlier[contract]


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
    return node.body.kind, told, schema, collections, attested, node.gateway, node.pure, node.grant, node.memory


def _answer_in(truth: Object, node: Node) -> Object:
    """A truth without what the gate added to it."""
    answer = dict(copy(truth))
    for field in node.computed:
        facet, inner = field.path[0], field.path[1:]
        if facet in node.collections and inner:
            for item in answer.get(facet, {}).values():
                _take_out(item, inner)
        else:
            _take_out(answer, field.path)
    return answer | {facet: list(answer[facet].values()) for facet in node.collections if facet in answer}


def _take_out(value: Json, path: Path) -> None:
    """An object that held nothing else goes too."""
    if isinstance(value, dict) and path[0] in value:
        if path[1:]:
            _take_out(value[path[0]], path[1:])
        if not path[1:] or value[path[0]] == {}:
            del value[path[0]]


class Changes:
    """Remembers the inputs behind each standing truth. What it has not seen, it reads from the ledger."""

    def __init__(self, world: World, ledger: Reader) -> None:
        self._world, self._ledger = world, ledger
        self._seen: dict[Unit, tuple[MemoKey, Object]] = {}
        for unit, head in world.heads.items():
            node = world.nodes.get(unit.node)
            if node and _tracked(node) and head.memo and head.memo.inputs == world.inputs.fingerprints(unit):
                self._seen[unit] = head.memo, world.inputs.values(unit)

    def added_to(self, render: Render, work: Work) -> Render:
        """Tells a function which keys moved."""
        node, head = self._world.nodes[work.unit.node], self._world.head(work.unit)
        if node.body.kind == "model":
            return render
        before = self._before(work.unit, head) if head.memo and _tracked(node) else {}
        changes = {
            name: _change(before.get(name), value)
            for name, value in work.context.inputs.items()
            if name not in before or not same(before[name], value)
        }
        return replace(render, context=replace(render.context, changes=changes))

    def remember(self, work: Work) -> None:
        if _tracked(self._world.nodes[work.unit.node]):
            self._seen[work.unit] = work.memo, work.context.inputs

    def forget(self, unit: Unit) -> None:
        self._seen.pop(unit, None)

    def _before(self, unit: Unit, head: Head) -> Object:
        memo, inputs = self._seen.get(unit, (None, {}))
        if memo == head.memo:
            return inputs
        then = History(self._ledger).as_of(head.pinned)
        try:
            truths = {at: truth for need in then.node(unit.node).needs for at, truth in then.truths(need.node).items()}
        except NotFoundError:  # pruned
            return {}
        return Inputs(then.plan, truths).values(unit)


def _tracked(node: Node) -> bool:
    return not node.derived and not node.pure and not node.gateway and node.body.kind != "model"


def _change(before: Json, now: Json) -> Change:
    old, new = (value if isinstance(value, dict) else {} for value in (before, now))
    changed = (key for key in old.keys() & new.keys() if old[key] is not new[key] and not same(old[key], new[key]))
    return Change(
        tuple(sorted(new.keys() - old.keys())), tuple(sorted(changed)), tuple(sorted(old.keys() - new.keys()))
    )
