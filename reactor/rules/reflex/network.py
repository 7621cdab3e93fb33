"""One graph, and the reflexes that watch it."""

from collections.abc import Callable, Iterable

from reactor.core.plan import Node
from reactor.core.records import Receipt, Tick, Unit
from reactor.rules.inputs import Inputs
from reactor.rules.reflex.graph import Graph
from reactor.rules.reflex.marks import Cause, Marks
from reactor.rules.reflex.program import MATCHES, Reflex
from reactor.rules.reflex.watcher import Outcome, Watcher
from reactor.rules.working_state import WorkingState


class Network:
    def __init__(
        self,
        reflexes: list[Node],
        nodes: dict[str, Node],
        inputs: Inputs,
        working_state: WorkingState,
        past: Callable[[str, int], Iterable[tuple[Receipt, str]]],
    ) -> None:
        self._inputs = inputs
        self.graph = graph = Graph((source for node in reflexes for source in Reflex.of(node).sources), nodes)
        for producer in graph.sources:
            for key, published in inputs.views(producer).items():
                graph.update(Unit(producer, key), published, None)
        self._marks = marks = Marks(graph, working_state, past)
        self.watchers: dict[str, Watcher] = {}
        for node in reflexes:
            held = view.value(MATCHES) if (view := inputs.views(node.name).get("")) else None
            self.watchers[node.name] = Watcher(node, nodes, held or {}, graph, marks, working_state)
        self.owners = {*self.watchers, *marks.owners}

    def tick(self, tick: Tick, tick_hash: str) -> Outcome:
        return self.watchers[tick.node].evaluate(Cause(tick.seq, tick_hash, tick.as_of), [])

    def follow(self, receipt: Receipt, receipt_hash: str) -> dict[str, Outcome]:
        if receipt.node not in self.graph.sources:
            return {}
        changes = self.graph.update(receipt.unit, self._inputs.views(receipt.node).get(receipt.key), receipt.moved)
        self._marks.follow(changes, cause := Cause(receipt.seq, receipt_hash, receipt.as_of))
        return {name: outcome for name, watcher in self.watchers.items() if (outcome := watcher.follow(changes, cause))}
