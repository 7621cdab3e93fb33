"""The world: the state that a ledger adds up to.

`World.apply` is the one way in which it changes. The engine, a restart, replay, `waste` and `what-if` all go through
it, so they cannot disagree about a rule.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self, TypeAlias

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, encode, fingerprint
from reactor.core.maps import Cache, Disk, Map
from reactor.core.plan import BODY_KINDS, Node, Plan
from reactor.core.records import (
    Base,
    Compiled,
    Corrected,
    Delivery,
    Entry,
    Evidence,
    Kept,
    Patch,
    Pruned,
    Receipt,
    Standing,
    Tick,
    Unit,
    renamed,
)
from reactor.core.render import Context
from reactor.core.truth import Truth
from reactor.dataflow.corrections import Corrections
from reactor.dataflow.gate import Gate
from reactor.dataflow.heads import Head, Heads
from reactor.dataflow.inbox import Arrival, Inbox
from reactor.dataflow.inputs import Inputs
from reactor.dataflow.kept import under_earlier
from reactor.dataflow.partial import MISSING, Gaps
from reactor.dataflow.skip import Action, MemoKey, decide
from reactor.dataflow.woken import Woken
from reactor.dataflow.working_state import WorkingState

ARRIVALS = "evidence"


@dataclass(frozen=True, slots=True)
class Work:
    """What a unit is due to do, with all that it may see, as of one moment.

    `fault` says why its inputs cannot be told, and `untallied` why a tally has no result. A person has `corrected`
    some values.
    """

    unit: Unit
    action: Action
    memo: MemoKey
    context: Context
    arrivals: tuple[Arrival, ...] = ()
    fault: str | None = None
    corrected: Object | None = None
    untallied: dict[str, str] = field(default_factory=dict)


_NOTHING = Context({})
_UNBORN = Head()


class Lookback(NamedTuple):
    """What a body may read of the entries up to one: a gateway's deliveries, and a node's receipts and hashes."""

    evidence: Callable[[str, int], Iterable[Delivery]]
    receipts: Callable[[str, int], Iterable[tuple[Receipt, str]]]


class Derivation:
    """The code that derives the truths of all the nodes with one kind of body. This one computes their fields."""

    def __init__(self, world: "World") -> None:
        self.world = world

    @classmethod
    def of(cls, world: "World") -> Self:
        return next(found for found in world.derivations.values() if isinstance(found, cls))

    def adopt(self) -> None:
        """The world has taken a new plan."""

    def follow(self, entry: Entry, entry_hash: str) -> None:
        """The world has applied a receipt or a tick."""

    def owed(self) -> Iterable[str]:
        """The nodes that watch, and whose receipts must come next in the ledger."""
        return ()

    def unready(self) -> Iterable[str]:
        """The nodes that watch, and are new, edited or failed. A tick brings each up to date."""
        return ()

    def derive(self, work: Work) -> Patch | None:
        """None means that nothing is new. Raises `Rejected`."""
        gate = self.world.tallying.get(work.unit.node)
        try:
            return self.world.patch(work, (gate or self.world.gates[work.unit.node]).admit({}, work.context))
        except Rejected as error:
            if gate is None:
                raise
            raise Rejected(self.world.inputs.tallied[work.unit.node].as_written(str(error), work.untallied)) from None

    def account(self, work: Work, patch: Patch | None) -> str:
        """What the receipt is to say, beside what moved."""
        return "" if patch else "nothing new"

    def fault(self, entry: Entry, data: bytes) -> str | None:
        """Why replay must refuse an entry that the world has yet to apply. Asked of bodies that watch."""
        return None

    def unrecorded(self) -> str | None:
        """What has been derived, and the ledger still lacks. Asked of bodies that watch."""
        return None


Derivations: TypeAlias = Mapping[str, type[Derivation]]  # by the kind of body
# Numbers an entry and gives its hash: by appending it to a ledger, or because one has it already.
Store: TypeAlias = Callable[[Any, Any], str]


def stored_as(entry_hash: str) -> Store:
    return lambda entry, data: entry_hash


class World:
    def __init__(self, derivations: Derivations, lookback: Lookback, disk: Disk | None = None) -> None:
        """It has the heads that `disk` has, and no plan. With no disk it is all in memory."""
        self.lookback, self.working_state = lookback, WorkingState()
        self.cache = Cache(disk)
        self.heads = Heads(self.cache)
        self.corrections, self.kept = Corrections(), dict[Unit, Kept]()
        self.inbox = Inbox(self.cache)
        made = {kind: kind(self) for kind in derivations.values()}
        self.derivations = {name: made[kind] for name, kind in derivations.items()}
        self.watching = [made[kind] for name, kind in derivations.items() if BODY_KINDS[name].watches]
        self._adopt(Plan(()))

    def apply(self, entry: Entry, data: Any, store: Store) -> tuple[str, list[Unit]]:
        """Takes the next entry, with its data. Returns its hash, and the units that it wakes.

        A receipt is given its `moved` and `fingerprints` here, before it is stored.
        """
        woken = self._publish(entry, data) if isinstance(entry, Receipt) else []
        entry_hash = store(entry, data)
        match entry:
            case Receipt():
                woken += self._follow(entry, entry_hash)
            case Evidence():
                self.inbox.add(entry.node, Arrival(entry.seq, entry_hash, data))
            case Tick():
                self._own(entry.unit).tick(entry)
                self.woken.add(entry.unit)
            case Corrected():
                self.corrections.follow(entry, data, entry_hash)
            case Kept():
                self.kept[entry.unit] = entry
            case Compiled():
                self._rename(entry.renamed)
                self._adopt(data)
            case Pruned():
                self._start_from(data)
        for derivation in self.watching:
            derivation.follow(entry, entry_hash)
        self.cache.relieve()
        return entry_hash, woken

    def base(self) -> Base:
        """All that `apply` needs of a prune to come to this world. Its units are read as they are gone through."""
        units = (
            Standing(*unit, h.receipt, h.alive, h.failed, h.cursor, h.memo, h.pinned, piece)
            for unit, h in self.heads.items()
            if h.receipt
            for piece in (h.truth.in_pieces() if h.truth else [None])
        )
        inbox = {node: list[tuple[int, str, Delivery]](self.inbox.of(node)) for node in self.inbox.nodes()}
        epochs = [(*unit, head.epoch) for unit, head in self.heads.items() if head.epoch]
        return replace(Base(self.plan, [], epochs, inbox, self.working_state.dump()), units=units)

    def owed(self) -> list[Unit]:
        return [Unit(name) for derivation in self.watching for name in derivation.owed()]

    def unready(self) -> list[Unit]:
        return [Unit(name) for derivation in self.watching for name in derivation.unready()]

    def head(self, unit: Unit) -> Head:
        return self.heads.get(unit) or _UNBORN

    def belies(self, unit: Unit, receipt: Receipt) -> bool:
        """Whether the unit's truth is not that of `receipt`. Only under the same contract can that be told."""
        node = self.nodes.get(unit.node)
        unchanged = node is not None and node.fingerprint == receipt.contract
        return unchanged and self.inputs.published(unit) != receipt.fingerprints

    def due(self) -> list[Unit]:
        """The units that are behind, or whose last attempt failed."""
        maybe = (self.cache.in_turn(self._maybe_due(node)) for node in self.nodes.values())
        return [unit for units in maybe for unit in sorted(set(filter(self._is_due, units)))]

    def _maybe_due(self, node: Node) -> Iterator[Unit]:
        yield Unit(node.name)
        if self.woken.is_known(node.name):
            yield from self.woken.of(node.name)
            yield from (Unit(node.name, key) for key in self._marks.keys(f"behind {node.name}"))
        else:
            yield from self.inputs.units(node.name) if node.keyed else ()
            yield from (
                unit for unit in self.cache.in_turn(self.heads.units(node.name)) if not self.inputs.wanted(unit)
            )

    def _is_due(self, unit: Unit) -> bool:
        action = self._decide(unit)[0]
        return action in (Action.RENDER, Action.RETIRE) or (action is Action.SKIP and self.head(unit).failed)

    def work(self, unit: Unit, anyway: bool = False) -> Work:
        """With `anyway`, it has what the unit would see even if it is not due to render."""
        action, memo = self._decide(unit)
        if action is not Action.RENDER and not anyway:
            return Work(unit, action, memo, _NOTHING)
        node, truth = self.nodes[unit.node], self.head(unit).truth
        waiting = self.inbox.of(unit.node)
        if node.watches:
            return Work(unit, action, memo, _NOTHING)
        if node.folds:
            # One delivery at a time, so that each has its own receipt.
            return Work(unit, action, memo, _NOTHING, tuple(islice(waiting, 1)))
        arrivals = tuple(waiting) if node.gateway else ()
        inputs, fault = self.inputs.values(unit), self.inputs.fault(unit)
        totals, untallied = self.inputs.totals(unit) if unit.node in self.tallying and not fault else ({}, {})
        inputs |= totals
        if node.gateway:
            inputs[ARRIVALS] = [item for arrival in arrivals for item in arrival.delivery.items]
        item = inputs[driver.name] if (driver := node.driver) else None
        prior = truth.value() if truth and not node.pure else None
        missing = self.gaps.told(unit, self.inputs.matched) if MISSING in memo.inputs else {}
        context = Context(inputs, item, unit.key or None, prior, missing=missing)
        corrected = self.corrections.values(node, unit, memo)
        return Work(unit, action, memo, context, arrivals, fault, corrected, untallied)

    def derive(self, work: Work) -> Patch | None:
        """Runs a body that is code alone. None means that nothing is new. Raises `Rejected`."""
        if work.fault:
            raise Rejected(work.fault)
        return self.derivation(work.unit).derive(work)

    def derivation(self, unit: Unit) -> Derivation:
        return self.derivations[self.nodes[unit.node].body.kind]

    def patch(self, work: Work, value: Object) -> Patch:
        """The patch that makes an admitted value the unit's truth."""
        truth = self.head(work.unit).truth or Truth()
        return truth.patch_to(value, list(self.nodes[work.unit.node].collections))

    def cursor(self, work: Work, status: str) -> int:
        """The last evidence taken. A model or function that failed is shown the same arrivals again."""
        taken = work.arrivals and (status == "rendered" or self.nodes[work.unit.node].folds)
        return work.arrivals[-1].seq if taken else self.head(work.unit).cursor

    def attempt(self, work: Work) -> str:
        """Names the next try at `work`. Only a receipt, or a change in what it would see, gives it another name."""
        unit, arrived = work.unit, [arrival.hash for arrival in work.arrivals]
        return fingerprint([self.nodes[unit.node].identity, unit.key, work.memo, arrived, self.head(unit).receipt])

    def scope(self, work: Work) -> str:
        """Names the first of the tries in a row that saw what `work` sees."""
        if (last := self.head(work.unit).unfinished) and last.scope:
            same_evidence = not work.arrivals or last.wake.refs == tuple(arrival.hash for arrival in work.arrivals)
            if same_evidence and MemoKey(last.contract, last.inputs, last.epoch) == work.memo:
                return last.scope
        return self.attempt(work)

    def _adopt(self, plan: Plan) -> None:
        """Reads every stored truth anew, under the canonicalizers and wiring of `plan`."""
        self.plan = plan
        self.nodes: dict[str, Node] = {node.name: node for node in plan.nodes}
        self.gates = {node.name: Gate(node) for node in plan.nodes}
        self.cache.start_over()
        self.inputs = Inputs(plan, self.heads, self.cache)
        self.tallying = {name: Gate(found.node) for name, found in self.inputs.tallied.items()}
        # Each node's name for all that decides whether its units are due, but for what wakes them.
        self.shapes: dict[str, str] = {}
        for node in plan.nodes:
            above, kept = [self.shapes[need.node] for need in node.needs], self.kept.get(Unit(node.name))
            self.shapes[node.name] = fingerprint([node, self.inputs.name_of(node), above, kept and kept.seq])
        self.woken = Woken(self.cache, {node.name: self.shapes[node.name] for node in plan.nodes if node.keyed})
        # By node, the keys of the units that are `behind`, and of those that were `told` what they lacked.
        is_built = self.cache.has("marks")
        self._marks: Map[str] = self.cache.index("marks", str)
        for unit, head in () if is_built else self.cache.in_turn(self.heads.items()):
            self._mark(unit, head, _UNBORN.marks)
        behind = ((Unit(n, key), status) for n in self.nodes for key, status in self._marks.items(f"behind {n}"))
        self.gaps = Gaps(plan, behind)
        for derivation in dict.fromkeys(self.derivations.values()):
            derivation.adopt()

    def _rename(self, names: dict[str, str]) -> None:
        if names:
            self.heads.rename(names)
            self.cache.forget_indexes()
            self.kept = renamed(self.kept, names)
            self.corrections.rename(names)
            self.inbox.rename(names)

    def _start_from(self, base: Base) -> None:
        self.cache.forget_indexes()
        for u in self.cache.in_turn(base.units):
            unit, memo = Unit(u.node, u.key), MemoKey(*u.memo) if u.memo else None
            head = self.heads.get(unit) or Head(u.receipt, u.alive, u.failed, u.cursor, None, memo, u.pinned)
            self.heads.put(unit, head)
            if u.truth:
                head.truth = head.truth or Truth()
                self.cache.size += 3 * len(encode(u))
                self.heads.make_room(unit, head.truth, list(u.truth.put))
                head.truth.apply(u.truth)
        for node, key, seq in base.epochs:
            self._own(Unit(node, key)).epoch = seq
        for node, waiting in base.inbox.items():
            for arrival in waiting:
                self.inbox.add(node, Arrival(*arrival))
        self.working_state.load(base.working_state)
        self._adopt(base.plan)

    def _publish(self, receipt: Receipt, data: object) -> list[Unit]:
        """A node that the plan lacks keeps its truth, for a plan that has it."""
        unit, node = receipt.unit, self.nodes.get(receipt.node)
        self.cache.drop_unwanted()
        head, patch, reshaped = self._own(unit), data if isinstance(data, Patch) else None, False
        view = self.inputs.views.get(unit) if node else None
        if patch is not None:
            head.truth, head.vouched = head.truth or Truth(), None
            if reshaped := head.truth.collections.keys() != patch.put.keys():
                self.heads.make_room(unit, head.truth, list(patch.put))
            head.truth.apply(patch)
        elif receipt.retired:
            head.truth = None
        if node is None:
            return []
        moves = patch is not None or receipt.retired
        receipt.moved, woken = (
            self.inputs.publish(unit, view, head.truth, None if reshaped else patch) if moves else ({}, [])
        )
        receipt.fingerprints = self.inputs.published(unit)
        return woken

    def _follow(self, receipt: Receipt, receipt_hash: str) -> list[Unit]:
        """Returns whom it wakes by falling behind or catching up."""
        unit = receipt.unit
        head = self._own(unit)
        marks = head.marks
        head.follow(receipt, receipt_hash)
        self._mark(unit, head, marks)
        self.inbox.take(unit.node, receipt.cursor)
        return list(self._concerned(unit)) if self.gaps.note(unit, receipt.status) else []

    def _mark(self, unit: Unit, head: Head, before: tuple[str, str]) -> None:
        if (marks := head.marks) != before:
            for name, mark in zip(("behind", "told"), marks, strict=True):
                self._marks.put(f"{name} {unit.node}", unit.key, mark or None)

    def _concerned(self, origin: Unit) -> Iterator[Unit]:
        """Those below that wait to be complete, and those whose model was told what it lacked."""
        for name, reach in self.gaps.below(origin.node).items():
            waits = self.nodes[name].complete
            units: Iterable[Unit]
            among = self.inputs.units(name) if waits else (Unit(name, key) for key in self._marks.keys(f"told {name}"))
            if reach.every or origin.key in reach.keys:
                units = among
            elif reach.lanes == {()}:
                units = [Unit(name, origin.key)] if waits or self._marks.get(f"told {name}", origin.key) else []
            else:
                units = (unit for unit in among if origin.key in reach.origins(unit.key))
            yield from (unit for unit in units if self._decide(unit)[0] is Action.RENDER)

    def _own(self, unit: Unit) -> Head:
        """The unit's head, to be changed."""
        self.heads.put(unit, head := self.heads.get(unit) or Head())
        return head

    def _decide(self, unit: Unit) -> tuple[Action, MemoKey]:
        node, head, wanted = self.nodes[unit.node], self.head(unit), self.inputs.wanted(unit)
        epoch = max(head.epoch, self.heads.epoch_of(unit.node))
        inputs = self.corrections.marked(node, unit, self.inputs.fingerprints(unit)) if wanted else {}
        memo = MemoKey(node.fingerprint, inputs, epoch)
        memo = under_earlier(self.kept.get(Unit(unit.node)), memo, head.memo) if self.kept else memo
        if node.watches:
            return Action.RENDER if wanted and unit.node in self.derivation(unit).owed() else Action.WAIT, memo
        lacks = bool(self.gaps) and wanted and self.gaps.lacks(*unit)
        # Falling behind above costs no call. A model is told when it renders anyway, and again if that changes.
        is_told = lacks and node.spends and node.edition >= 3 and memo != head.memo
        if is_told and (told := self.gaps.told(unit, self.inputs.matched)):
            memo.inputs[MISSING] = fingerprint(told)
        mail = node.gateway and self.inbox.has(unit.node)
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
