"""All the reflexes of a plan. They are evaluated at each receipt or tick itself, so no commit passes unseen."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import brief, decode, fingerprint, same
from reactor.core.records import Compiled, Entry, Evidence, Fired, Patch, Receipt, Tick
from reactor.dataflow.world import Derivation, Work, World
from reactor.ledger.reader import Reader

if TYPE_CHECKING:
    from reactor.reflex.firing import Firing
    from reactor.reflex.watcher import Evaluation, Network


class Reflexes(Derivation):
    """What an evaluation comes to is owed a receipt at once. Its `firings` are then to be recorded."""

    _network: "Network | None"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.firings: deque[Firing] = deque()
        self._owed: dict[str, Evaluation] = {}

    def adopt(self) -> None:
        """The working state stays as it is: replay meets plans that no engine ever ran."""
        self._network = None
        self._swept, world = False, self.world
        if reflexes := [node for node in world.plan.nodes if node.body.kind == "reflex"]:
            from reactor.reflex.watcher import Network  # a project with no reflex need not load it

            self._network = Network(reflexes, world.nodes, world.inputs, world.working_state, world.lookback.receipts)

    def follow(self, entry: Entry, entry_hash: str) -> None:
        if isinstance(entry, Tick) and self._network and entry.node in self._network.watchers:
            self._owed[entry.node] = self._network.tick(entry, fingerprint(entry))
        if not isinstance(entry, Receipt):
            return
        if not self._swept:
            # What is not in this plan misses commits from here on, so it must start afresh if it returns.
            self.world.working_state.keep_only(self._network.owners if self._network else ())
            self._swept = True
        if entry.node in self._owed:
            self.firings += self.settle(entry.node).firings
        elif self._network and entry.moved:
            self._owed |= self._network.follow(entry, entry_hash)

    def owed(self) -> Iterable[str]:
        return self._owed

    def unready(self) -> Iterable[str]:
        watchers = self._network.watchers if self._network else {}
        return [name for name, watcher in watchers.items() if not watcher.readiness.current]

    def derive(self, work: Work) -> Patch | None:
        evaluation = self._owed[work.unit.node]
        if evaluation.fault:
            raise Rejected(evaluation.fault)
        return evaluation.patch

    def fault(self, entry: Entry, data: bytes) -> str | None:
        """A commit's reflex receipts and firings must follow it directly, and be just those that the rules give."""
        if isinstance(entry, Fired):
            if not self.firings:
                return "replay derives no such firing"
            (body, suppressed), recorded = self.firings.popleft(), decode(data)
            if (entry.node, entry.id, entry.suppressed) != (body["reflex"], body["id"], suppressed):
                return f"replay derives another firing: {brief(body, 300)}"
            wrong = (n for n, v in body.items() if not isinstance(recorded, dict) or not same(recorded.get(n), v))
            return next(
                (f"its `{name}` is not the {brief(body[name], 300)} that replay derives" for name in wrong), None
            )
        expected = isinstance(entry, Receipt) and entry.node in self.owed() and not self.firings
        if not expected and isinstance(entry, Compiled | Evidence | Tick | Receipt) and (gap := self.unrecorded()):
            return f"{gap} is missing before it"
        return None

    def unrecorded(self) -> str | None:
        if self.firings:
            return f"a firing of `{self.firings[0].body['reflex']}`"
        return f"a receipt of `{owed}`" if (owed := next(iter(self.owed()), None)) else None

    def settle(self, name: str) -> "Evaluation":
        return self._owed.pop(name)

    def has_entity(self, id: str) -> bool:
        return self._network is not None and any(id in held for held in self._network.graph.entities.values())


def before_reflexes(ledger: Reader, until: int) -> int:
    """The last entry up to `until` after which no reflex has anything left to record."""
    compiled = ledger.compiled(until)
    reflexes = {node.name for node in compiled[1].nodes if node.body.kind == "reflex"} if compiled else set()
    if not reflexes or ledger.end() <= until:
        return until
    for entry, *_ in ledger.entries(until=until + 1, newest_first=True):
        if isinstance(entry, Compiled | Evidence | Tick) or (isinstance(entry, Receipt) and entry.node not in reflexes):
            return entry.seq - 1
    return 0
