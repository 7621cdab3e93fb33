"""The state that the ledger adds up to. The engine and replay each keep one, by the same steps."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, fingerprint
from reactor.core.plan import Node, Plan
from reactor.core.records import Delivery, Patch, Receipt, Tick, Unit, renamed
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.rules.fold import Changes, fold
from reactor.rules.gate import Gate
from reactor.rules.inputs import Inputs
from reactor.rules.intake import fault_in_whole, refusal
from reactor.rules.partial import MISSING, Gaps
from reactor.rules.reflex.reflexes import Past, Reflexes
from reactor.rules.refold import Rebuilt, refold
from reactor.rules.skip import Action, MemoKey, decide

ARRIVALS = "evidence"


@dataclass(slots=True)
class Head:
    """Where one unit stands. `memo` and `pinned` are those of its truth, not of its last receipt.

    `checked` is when it last rendered or ticked, or else when it first tried. `unfinished` is its last receipt, if
    that failed or is suspended.
    """

    receipt: str = ""
    alive: bool = False
    failed: bool = False
    cursor: int = 0
    truth: Truth | None = None
    memo: MemoKey | None = None
    pinned: int = 0
    checked: str = ""
    drift: int = 0
    unfinished: Receipt | None = None

    @property
    def behind(self) -> str:
        return self.unfinished.status if self.unfinished else "failed" if self.failed else ""

    @property
    def waits_for_person(self) -> bool:
        return bool(self.unfinished and self.unfinished.approval)

    @property
    def was_told(self) -> bool:
        """Whether a model made its truth, or its last try, knowing that an input was partial."""
        return any(last and MISSING in last.inputs for last in (self.memo, self.unfinished))

    def follow(self, receipt: Receipt, receipt_hash: str) -> None:
        self.receipt, self.cursor = receipt_hash, receipt.cursor
        self.alive, self.failed = not receipt.retired, receipt.status in ("failed", "suspended")
        self.unfinished = receipt if self.failed else None
        if receipt.status == "rendered" or not self.checked:
            self.checked = receipt.checked or receipt.as_of
        if receipt.status == "rendered":
            self.memo, self.pinned = MemoKey(receipt.contract, receipt.inputs, receipt.epoch), receipt.pinned
            self.drift = receipt.drift
        elif receipt.retired:
            self.memo, self.checked = None, ""


class Arrival(NamedTuple):
    seq: int
    hash: str
    delivery: Delivery


@dataclass(frozen=True, slots=True)
class Step:
    """What a unit is due to do, with all that it may see, as of one moment."""

    unit: Unit
    action: Action
    memo: MemoKey
    context: Context
    arrivals: tuple[Arrival, ...] = ()
    fault: str | None = None


_NOTHING = Context({})
_UNBORN = Head()


class World:
    """`history(node, seq)` gives a gateway's deliveries up to entry `seq`, and `past` a node's receipts."""

    def __init__(self, history: Callable[[str, int], Iterable[Delivery]], past: Past = lambda node, until: ()) -> None:
        self._history = history
        self.reflexes = Reflexes(past)
        self.heads: dict[Unit, Head] = {}
        self.epochs: dict[Unit, int] = {}
        self.inbox: dict[str, deque[Arrival]] = defaultdict(deque)
        self.adopt(Plan(()))

    def adopt(self, plan: Plan) -> None:
        """Reads every stored truth anew, under the canonicalizers and wiring of `plan`."""
        self.plan = plan
        self.nodes: dict[str, Node] = {node.name: node for node in plan.nodes}
        self.gates = {node.name: Gate(node) for node in plan.nodes}
        self.inputs = Inputs(plan)
        self.gaps = Gaps(plan, ((unit, head.behind) for unit, head in self.heads.items() if head.failed))
        self._told: dict[str, set[str]] = defaultdict(set)
        self._ahead: dict[str, tuple[int, Truth]] = {}
        for unit, head in self.heads.items():
            node = self.nodes.get(unit.node)
            if head.was_told:
                self._told[unit.node].add(unit.key)
            if node and head.truth and bool(unit.key) == node.keyed:
                self.inputs.load(unit, _whole(head.truth, node))
        self.reflexes.adopt(self.nodes, self.inputs)

    def rename(self, names: dict[str, str]) -> None:
        """To be followed by `adopt`."""
        self.heads, self.epochs = renamed(self.heads, names), renamed(self.epochs, names)
        waiting = renamed({Unit(node): arrivals for node, arrivals in self.inbox.items()}, names)
        self.inbox = defaultdict(deque, {unit.node: arrivals for unit, arrivals in waiting.items()})

    def tick(self, tick: Tick) -> None:
        self.epochs[tick.unit] = tick.seq
        if head := self.heads.get(tick.unit):
            head.checked = max(head.checked, tick.as_of)
        self.reflexes.tick(tick)

    def head(self, unit: Unit) -> Head:
        return self.heads.get(unit, _UNBORN)

    def belies(self, unit: Unit, receipt: Receipt) -> bool:
        """Whether the unit's truth is not that of `receipt`. Only under the same contract can that be told."""
        node = self.nodes.get(unit.node)
        unchanged = node is not None and node.fingerprint == receipt.contract
        return unchanged and self.inputs.published(unit) != receipt.fingerprints

    def due(self) -> list[Unit]:
        """The units that are behind, or whose last attempt failed."""
        units = [unit for name in self.nodes for unit in self.inputs.units(name)]
        units += [unit for unit, head in self.heads.items() if head.alive and unit.node in self.nodes]
        actions = {unit: self._decide(unit)[0] for unit in dict.fromkeys(units)}
        return [
            unit
            for unit, action in actions.items()
            if action in (Action.RENDER, Action.RETIRE) or (action is Action.SKIP and self.head(unit).failed)
        ]

    def step(self, unit: Unit) -> Step:
        action, memo = self._decide(unit)
        if action is not Action.RENDER:
            return Step(unit, action, memo, _NOTHING)
        node, truth = self.nodes[unit.node], self.head(unit).truth
        waiting = self.inbox.get(unit.node, ())
        if unit.node in self.reflexes:
            return Step(unit, action, memo, _NOTHING)
        if node.folds:
            # One delivery at a time, so that each has its own receipt.
            return Step(unit, action, memo, _NOTHING, (waiting[0],) if waiting else ())
        arrivals = tuple(waiting) if node.gateway else ()
        inputs = self.inputs.values(unit)
        if node.gateway:
            inputs[ARRIVALS] = [item for arrival in arrivals for item in arrival.delivery.items]
        item = next((inputs[need.name] for need in node.needs if need.each), None)
        prior, missing = truth.value() if truth and not node.pure else None, MISSING in memo.inputs
        context = Context(inputs, item, unit.key or None, prior, missing=self.gaps.told(unit) if missing else {})
        return Step(unit, action, memo, context, arrivals, self.inputs.fault(unit))

    def derive(self, step: Step) -> Patch | None:
        """Runs a body that is code alone. None means that nothing is new. Raises `Rejected`."""
        gate, head = self.gates[step.unit.node], self.head(step.unit)
        if step.fault:
            raise Rejected(step.fault)
        if step.unit.node in self.reflexes:
            return self.reflexes.derive(step.unit.node)
        if not gate.node.folds:
            return self.patch(step, gate.admit({}, step.context))
        truth = head.truth or Truth()
        if self.refolds(step):
            return refold(gate, truth, self._history(step.unit.node, self.cursor(step, "rendered")))
        patch = fold(gate, truth, step.arrivals[0].delivery)
        return patch if head.truth is None or truth.changed_by(patch) else None

    def ahead(self, gateway: str) -> Truth:
        """The truth that new evidence will meet, once the gateway has folded all that is stored. Don't change it."""
        unit, gate = Unit(gateway), self.gates[gateway]
        head, waiting = self.head(unit), self.inbox.get(gateway)
        truth = head.truth or Truth()
        if head.receipt and head.memo != self._decide(unit)[1]:
            return Rebuilt(gate, truth, self._history(gateway, waiting[-1].seq if waiting else head.cursor)).truth
        if not waiting:
            return truth
        # A burst of deliveries is folded ahead once, and not once for each that follows.
        folded, earlier = self._ahead.get(gateway, (0, truth))
        truth = earlier if folded >= waiting[0].seq else Truth.of(truth.whole())
        for arrival in waiting:
            with suppress(Rejected):
                if arrival.seq > folded:
                    truth.apply(fold(gate, truth, arrival.delivery))
        self._ahead[gateway] = waiting[-1].seq, truth
        return truth

    def require_fit(self, gateway: str, delivery: Delivery) -> None:
        """Raises `EvidenceError` if the gateway would refuse to fold a delivery whose items it has accepted."""
        if fault := fault_in_whole(self.gates[gateway], lambda: self.ahead(gateway), delivery):
            raise refusal(self.gates[gateway], [fault])

    def passed_over(self, step: Step) -> list[str]:
        """The keys of which a gateway's next delivery has a version older than the one that it knows."""
        node = self.nodes[step.unit.node]
        if not (node.folds and step.arrivals and (node.latest_by or step.arrivals[0].delivery.order)):
            return []
        return Changes(self.gates[node.name], self.head(step.unit).truth or Truth(), step.arrivals[0].delivery).older

    def refolds(self, step: Step) -> bool:
        """Whether a gateway must start again from its first evidence, since its contract or epoch moved."""
        head = self.head(step.unit)
        return head.memo != step.memo and bool(head.receipt or not step.arrivals)

    def patch(self, step: Step, value: Object) -> Patch:
        """The patch that makes an admitted value the unit's truth."""
        truth = self.head(step.unit).truth or Truth()
        return truth.patch_to(value, list(self.nodes[step.unit.node].collections))

    def cursor(self, step: Step, status: str) -> int:
        """The last evidence taken. A model or function that failed is shown the same arrivals again."""
        taken = step.arrivals and (status == "rendered" or self.nodes[step.unit.node].folds)
        return step.arrivals[-1].seq if taken else self.head(step.unit).cursor

    def attempt(self, step: Step) -> str:
        """Names the next try at `step`. Only a receipt, or a change in what it would see, gives it another name."""
        unit, arrived = step.unit, [arrival.hash for arrival in step.arrivals]
        return fingerprint([self.nodes[unit.node].identity, unit.key, step.memo, arrived, self.head(unit).receipt])

    def scope(self, step: Step) -> str:
        """Names the first of the tries in a row that saw what `step` sees."""
        if (last := self.head(step.unit).unfinished) and last.scope:
            same_evidence = not step.arrivals or last.wake.refs == tuple(arrival.hash for arrival in step.arrivals)
            if same_evidence and MemoKey(last.contract, last.inputs, last.epoch) == step.memo:
                return last.scope
        return self.attempt(step)

    def publish(self, unit: Unit, patch: Patch | None) -> tuple[dict[str, list[str]], list[Unit]]:
        """Stores a truth, or with None retires it. Returns what moved and whom that wakes."""
        head, node = self._own(unit), self.nodes[unit.node]
        if patch is None:
            head.truth = None
            return self.inputs.publish(unit, None)
        head.truth = head.truth or Truth()
        reshaped = head.truth.collections.keys() != patch.put.keys()
        head.truth.apply(patch)
        return self.inputs.publish(unit, _whole(head.truth, node) if reshaped else patch, whole=reshaped)

    def follow(self, receipt: Receipt, receipt_hash: str) -> list[Unit]:
        """Returns whom it wakes by falling behind or catching up."""
        (head := self._own(receipt.unit)).follow(receipt, receipt_hash)
        if head.was_told:
            self._told[receipt.node].add(receipt.key)
        elif receipt.node in self._told:
            self._told[receipt.node].discard(receipt.key)
        waiting = self.inbox.get(receipt.node)
        while waiting and waiting[0].seq <= receipt.cursor:
            waiting.popleft()
        self.reflexes.follow(receipt, receipt_hash)
        return list(self._concerned(receipt.unit)) if self.gaps.note(receipt.unit, receipt.status) else []

    def _concerned(self, origin: Unit) -> Iterator[Unit]:
        """Those below that wait to be complete, and those whose model was told what it lacked."""
        for name, reach in self.gaps.below(origin.node).items():
            waits = self.nodes[name].complete
            if reach.every or origin.key in reach.keys:
                units = self.inputs.units(name) if waits else [Unit(name, k) for k in sorted(self._told.get(name, ()))]
            else:
                units = [Unit(name, origin.key)] if waits or origin.key in self._told.get(name, ()) else []
            yield from (unit for unit in units if self._decide(unit)[0] is Action.RENDER)

    def _own(self, unit: Unit) -> Head:
        return self.heads.get(unit) or self.heads.setdefault(unit, Head())

    def _decide(self, unit: Unit) -> tuple[Action, MemoKey]:
        node, head, wanted = self.nodes[unit.node], self.head(unit), self.inputs.wanted(unit)
        epoch = max(self.epochs.get(unit, 0), self.epochs.get(Unit(unit.node), 0)) if self.epochs else 0
        memo = MemoKey(node.fingerprint, self.inputs.fingerprints(unit) if wanted else {}, epoch)
        if unit.node in self.reflexes:
            return Action.RENDER if wanted and self.reflexes.owes(unit.node) else Action.WAIT, memo
        lacks = bool(self.gaps) and wanted and self.gaps.lacks(*unit)
        # Falling behind above costs no call. A model is told when it renders anyway, and again if that changes.
        if lacks and node.spends and node.edition >= 3 and memo != head.memo:
            memo.inputs[MISSING] = fingerprint(self.gaps.told(unit))
        mail = node.gateway and bool(self.inbox.get(unit.node))
        if node.gateway:
            # A node that has only now become a gateway has a truth, and no evidence to fold.
            fed = mail or head.cursor > 0
            standing = head.memo if fed else None
        else:
            # A model that was sent only the changes to its inputs may have left a wrong truth.
            standing = None if node.unwired or (head.drift and node.edition >= 3) else head.memo
            fed = not node.unwired and (head.memo is not None or self.inputs.fed(node))
        held = lacks and node.complete
        return decide(memo, standing, wanted=wanted, alive=head.alive, fed=fed, mail=mail, held=held), memo


def _whole(truth: Truth, node: Node) -> Patch:
    """A stored truth as one patch, its collections being those that `node` declares."""
    value = truth.value()
    put = {facet: value.pop(facet) for facet in node.collections if isinstance(value.get(facet), dict)}
    return Patch(value, put)
