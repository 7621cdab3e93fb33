"""What can be told of a render without running it, and whose inputs the rest leaves in doubt."""

from dataclasses import dataclass
from functools import cache
from itertools import islice

from msgspec.structs import replace

from reactor.core.clock import Clock
from reactor.core.jsonvalue import Object
from reactor.core.plan import ATOMIC, Need, Node
from reactor.core.records import Unit
from reactor.core.render import Context
from reactor.engine.edits import Edits
from reactor.engine.lapses import Lapses
from reactor.ledger.history import History
from reactor.ledger.reader import Reader
from reactor.rules.cel import expression
from reactor.rules.freshness import has_expired
from reactor.rules.gate import Gate
from reactor.rules.operators import in_lane, rekeys
from reactor.rules.world import Work, World

_SAMPLE = 20  # instances, and receipts of each, that an estimate is taken from
ANY = "\0"  # as a key: an item or an instance that cannot be named yet


class Outputs:
    """`was` gives the name in the ledger of a node that the trial renames."""

    def __init__(self, ledger: Reader, lapses: Lapses, clock: Clock, was: dict[str, str]) -> None:
        self._ledger, self._history, self._lapses, self._clock, self._was = ledger, History(ledger), lapses, clock, was
        self._gates: dict[str, Gate] = {}
        self._edits: Edits | None = None
        self.tokens = cache(self._tokens)

    def reusable(self, work: Work) -> Object | None:
        """The earlier result that a pure node would take again."""
        earlier = self._ledger.filed("receipt", work.memo.address(work.unit.key))
        unit = Unit(self._was.get(work.unit.node, work.unit.node), work.unit.key)
        truth = self._history.truth_of(unit, earlier.entry.seq) if earlier and earlier.data else None
        value: Object | None = truth.value() if truth else None
        return value if truth and self._lapses.may_reuse(work.unit, value, self._clock.now()) else None

    def carried_over(self, work: Work, world: World) -> Object | None:
        """What an edit that the model would not see makes of its standing answer."""
        self._edits = self._edits or Edits(world, self._ledger)
        truth = self._edits.carried_over(work)
        return None if has_expired(truth, self._clock.now()) else truth

    def computed(self, node: Node, context: Context) -> Object:
        """The facets that CEL gives from the inputs alone, whatever the body returns. Raises `Rejected`."""
        if node.name not in self._gates:
            # A model answers under the node's schema. A function may add members beside the computed ones.
            declared = node.schema.get("properties", {})
            doubted = {
                field.path[0]
                for field in node.computed
                if "truth" in expression(field.cel).reads
                or (field.path[1:] and (node.body.kind != "model" or field.path[0] in declared))
            }
            fields = tuple(field for field in node.computed if field.path[0] not in doubted)
            self._gates[node.name] = Gate(replace(node, computed=fields, checks=()))
        gate = self._gates[node.name]
        return gate.admit({}, context, validate=False) if gate.node.computed else {}

    def _tokens(self, node: str) -> int | None:
        """The mean of the node's latest renders that called a model, if it has had any."""
        name = self._was.get(node, node)
        keys = self._ledger.page(name, "", _SAMPLE) or [""]
        recent = (receipt for key in keys for receipt, _ in islice(self._history.backwards(name, key), _SAMPLE))
        if charges := [
            receipt.cost.charge for receipt in recent if receipt.status == "rendered" and receipt.cost.calls
        ]:
            return round(sum(charges) / len(charges))
        paid = [total.cost for total in self._ledger.totals() if total.node == name and total.cost.calls]
        return round(sum(cost.charge for cost in paid) / sum(cost.calls for cost in paid)) if paid else None


@dataclass(frozen=True, slots=True)
class Doubt:
    """Of an instance, or of a node's item. It `stays` if it is sure to be there afterwards.

    `known` facets are in no doubt, and those in `moves` are taken to move.
    """

    depth: int
    stays: bool
    known: frozenset[str] = frozenset()
    moves: frozenset[str] = frozenset()

    def surely_moves(self, need: Need) -> bool:
        return need.facet in self.moves and not need.clauses

    def keeps_instance(self, driver: Need, producer: Node) -> bool:
        """Whether the instance that reads it through `driver` is sure to be there afterwards."""
        required = (ATOMIC, *producer.schema.get("required", ()))
        return self.stays and not driver.clauses and driver.facet in required


def reach(node: Node, need: Need, producer: Node, doubts: dict[str, Doubt]) -> dict[str | None, Doubt]:
    """The instances of `node` for which the producer's `doubts` leave `need` in doubt. None stands for all."""
    doubts = {key: doubt for key, doubt in doubts.items() if need.facet not in doubt.known}
    drives = need is node.driver
    # Of a keyed producer, ANY is a new instance. Of another, it is any item.
    if in_lane(need) and (ANY not in doubts or (producer.keyed and drives)):
        return dict(doubts.items())
    if need.key and not rekeys(need):
        doubts = {key: doubt for key, doubt in doubts.items() if key in (need.key, ANY)}
    if not doubts:
        return {}
    key, doubt = min(doubts.items(), key=lambda found: (not found[1].surely_moves(need), found[1].depth))
    if need.each or (need.key and key == ANY):
        doubt = Doubt(doubt.depth, stays=False)
    return {None: doubt, ANY: doubt} if drives else {None: doubt}
