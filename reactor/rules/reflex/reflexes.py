"""All the reflexes of a plan. They are evaluated at each receipt or tick itself, so no commit passes unseen."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import fingerprint
from reactor.core.records import Entry, Patch, Receipt, Tick
from reactor.rules.world import Derivation, Work, World

if TYPE_CHECKING:
    from reactor.rules.reflex.firing import Firing
    from reactor.rules.reflex.network import Network
    from reactor.rules.reflex.watcher import Outcome


class Reflexes(Derivation):
    """What an evaluation comes to is owed a receipt at once. Its `firings` are then to be recorded."""

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self.firings: deque[Firing] = deque()
        self._owed: dict[str, Outcome] = {}

    def adopt(self) -> None:
        """The working state stays as it is: replay meets plans that no engine ever ran."""
        self._network: Network | None = None
        self._swept, world = False, self.world
        if reflexes := [node for node in world.plan.nodes if node.body.kind == "reflex"]:
            from reactor.rules.reflex import network  # a project with no reflex need not load it

            self._network = network.Network(
                reflexes, world.nodes, world.inputs, world.working_state, world.lookback.receipts
            )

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
        return [name for name, watcher in watchers.items() if not watcher.standing.current]

    def derive(self, work: Work) -> Patch | None:
        outcome = self._owed[work.unit.node]
        if outcome.fault:
            raise Rejected(outcome.fault)
        return outcome.patch

    def settle(self, name: str) -> "Outcome":
        return self._owed.pop(name)

    def has_entity(self, id: str) -> bool:
        return self._network is not None and any(id in held for held in self._network.graph.entities.values())
