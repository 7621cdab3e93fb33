"""How a render's inputs differ from those of its prior truth."""

from dataclasses import replace

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Json, Object, same
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.core.render import Change, Render
from reactor.ledger.history import History
from reactor.ledger.reader import Reader
from reactor.rules.inputs import Inputs
from reactor.rules.skip import MemoKey
from reactor.rules.world import Head, Work, World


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
