"""Which keys of its inputs moved since a function's prior truth, as `Context.changes` tells it."""

from typing import TypeAlias

from reactor.core.errors import NotFoundError
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.core.maps import Map
from reactor.core.plan import Node
from reactor.core.records import Unit
from reactor.core.render import Change
from reactor.dataflow.heads import Head
from reactor.dataflow.inputs import Inputs
from reactor.dataflow.world import Work, World
from reactor.ledger.history import History
from reactor.ledger.reader import Reader

# For each input, the hash of each member if it is an object, and else its own.
_Hashes: TypeAlias = dict[str, dict[str, str] | str]
_Seen: TypeAlias = tuple[str, _Hashes]  # with the hash of the memo key


class Changes:
    """Keeps hashes of the inputs behind each standing truth. What it has not seen, it reads from the ledger."""

    def __init__(self, world: World, ledger: Reader) -> None:
        self._world, self._ledger = world, ledger
        self._seen: dict[str, Map[_Seen]] = {}
        for node in filter(_is_tracked, world.nodes.values()):
            is_built = world.cache.has(name := f"seen by {node.name}")
            seen = self._seen[node.name] = world.cache.index(name, _Seen)
            for unit, head in () if is_built else world.cache.in_turn(world.heads.of(node.name)):
                if head.memo and world.inputs.wanted(unit) and head.memo.inputs == world.inputs.fingerprints(unit):
                    seen.put("", unit.key, (fingerprint(head.memo), _hashes(world.inputs.values(unit))))

    def of(self, work: Work) -> dict[str, Change]:
        node, head = self._world.nodes[work.unit.node], self._world.head(work.unit)
        if node.body.kind == "model":
            return {}
        if head.memo and node.name in self._seen:
            before, now = self._before(work.unit, head), _hashes(work.context.inputs)
            return {name: _change(before.get(name), now[name]) for name in now if before.get(name) != now[name]}
        return {n: Change(tuple(sorted(v)) if isinstance(v, dict) else ()) for n, v in work.context.inputs.items()}

    def remember(self, work: Work) -> None:
        if seen := self._seen.get(work.unit.node):
            seen.put("", work.unit.key, (fingerprint(work.memo), _hashes(work.context.inputs)))

    def forget(self, unit: Unit) -> None:
        if seen := self._seen.get(unit.node):
            seen.put("", unit.key, None)

    def _before(self, unit: Unit, head: Head) -> _Hashes:
        if (seen := self._seen[unit.node].get("", unit.key)) and seen[0] == fingerprint(head.memo):
            return seen[1]
        then = History(self._ledger).as_of(head.pinned)
        try:
            truths = {at: truth for need in then.node(unit.node).needs for at, truth in then.truths(need.node).items()}
        except NotFoundError:  # pruned
            return {}
        return _hashes(Inputs.of(then.plan, truths).values(unit))


def _is_tracked(node: Node) -> bool:
    return not node.derived and not node.pure and not node.gateway and node.body.kind != "model"


def _hashes(inputs: Object) -> _Hashes:
    return {
        name: {key: fingerprint(m)[:24] for key, m in value.items()} if isinstance(value, dict) else fingerprint(value)
        for name, value in inputs.items()
    }


def _change(before: Json, now: Json) -> Change:
    old, new = (value if isinstance(value, dict) else {} for value in (before, now))
    changed = (key for key in old.keys() & new.keys() if old[key] != new[key])
    return Change(
        tuple(sorted(new.keys() - old.keys())), tuple(sorted(changed)), tuple(sorted(old.keys() - new.keys()))
    )
