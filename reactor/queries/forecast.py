"""What would render: a copy of the engine's world, stepped by the engine's rules and never stored.

Whatever the rules alone give is derived, so it is exact. What a model or a function would return is not known, so its
truth is in doubt, and whoever reads a part that is in doubt may possibly render.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import count, islice
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from reactor.core.clock import Clock
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object
from reactor.core.plan import ATOMIC, Need, Node
from reactor.core.records import Delivery, Entry, Evidence, Patch, Receipt, Status, Tick, Unit, Wake
from reactor.core.render import Context
from reactor.dataflow.cel import expression
from reactor.dataflow.freshness import has_expired
from reactor.dataflow.gate import Gate
from reactor.dataflow.operators import in_lane, only_key
from reactor.dataflow.skip import Action, MemoKey
from reactor.dataflow.world import Work, World
from reactor.engine.lapses import Lapses
from reactor.engine.reuse import Edits
from reactor.ledger.history import History
from reactor.ledger.reader import Reader

_SAMPLE = 20  # instances, and receipts of each, that an estimate is taken from
ANY = "\0"  # as a key: an item or an instance that cannot be named yet
Outcome: TypeAlias = Literal["renders", "reuses", "retires", "fails"]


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


def _reach(
    node: Node, need: Need, producer: Node, doubts: dict[str, Doubt], keys: Callable[[], Iterable[str]]
) -> dict[str | None, Doubt]:
    """The instances of `node` for which the producer's `doubts` leave `need` in doubt. None stands for all."""
    doubts = {key: doubt for key, doubt in doubts.items() if need.facet not in doubt.known}
    drives = need is node.driver
    # Of a keyed producer, ANY is a new instance. Of another, it is any item.
    if in_lane(need) and (ANY not in doubts or (producer.keyed and drives)):
        return dict(doubts.items())
    if need.each and not need.this and ANY not in doubts and only_key(need, ANY) is not None:
        # Of the instances that were made from it, or paired with it, any may go, and more may come.
        made: dict[str | None, Doubt] = {
            key: Doubt(doubts[own].depth, False) for key in keys() if (own := only_key(need, key)) in doubts
        }
        return made | ({ANY: Doubt(min(d.depth for d in doubts.values()), False)} if drives and doubts else {})
    if need.key:
        doubts = {key: doubt for key, doubt in doubts.items() if key in (need.key, ANY)}
    if not doubts:
        return {}
    key, doubt = min(doubts.items(), key=lambda found: (not found[1].surely_moves(need), found[1].depth))
    if need.each or (need.key and key == ANY):
        doubt = Doubt(doubt.depth, stays=False)
    return {None: doubt, ANY: doubt} if drives or (need.each and need.this) else {None: doubt}


class Cause(NamedTuple):
    depth: int
    reason: str


class Effect(NamedTuple):
    unit: Unit
    outcome: Outcome
    certain: bool
    cause: Cause


class Forecast:
    """`seq` is the ledger's last entry.

    `unsure` has the nodes that a model may yet compile otherwise, and for each whether it is edited in any case.
    """

    def __init__(self, world: World, outputs: Outputs, unsure: dict[str, bool], seq: int, now: str) -> None:
        self._world, self._outputs, self._unsure = world, outputs, unsure
        self._seqs, self._now = count(seq + 1), now
        self._behind: set[Unit] = set()
        self._woken: dict[str, dict[str, Cause]] = defaultdict(dict)
        self._doubts: dict[str, dict[str, Doubt]] = defaultdict(dict)
        self._effects: dict[Unit, Effect] = {}

    def resume(self, lapsed: dict[Unit, str], edits: dict[str, str]) -> None:
        """Wakes what a start would. `edits` says of a node what has happened to its contract."""
        for unit, why in (lapsed | dict.fromkeys(self._world.unready(), "register")).items():
            self._world.apply(Tick(why, node=unit.node, key=unit.key), None, self._store)
            self._drain(Cause(1, edits.get(unit.node, "it is evaluated again")))
        self._behind = set(self._world.due())
        for unit in sorted(self._behind):
            behind = f"its {lapsed[unit]} has come due" if unit in lapsed else "it is already behind"
            self.wake(unit, Cause(1, edits.get(unit.node, behind)))

    def deliver(self, gateway: str, delivery: Delivery) -> None:
        self._world.apply(Evidence("trial", node=gateway), delivery, self._store)
        self.wake(Unit(gateway), Cause(0, "it takes the evidence"))

    def wake(self, unit: Unit, cause: Cause) -> None:
        woken = self._woken[unit.node]
        if unit.key not in woken or cause.depth < woken[unit.key].depth:
            woken[unit.key] = cause

    def suppose(self, node: Node, key: str | None, facet: str | None) -> None:
        """That a truth moves: in one instance or item, in one facet, or in a way that is left open."""
        self._behind = set(self._world.due())
        only = facet or (node.facets[0] if len(node.facets) == 1 else ATOMIC)
        known = frozenset(node.facets) - {facet} if facet else frozenset()
        units = [Unit(node.name, key)] if key and node.keyed else self._world.inputs.units(node.name)
        for unit in units:
            doubt = Doubt(0, node.keyed or key is not None, known, frozenset({ATOMIC, only}))
            self._doubts[node.name][unit.key or key or ANY] = doubt
            self._effects[unit] = Effect(unit, "renders", True, Cause(0, "it is supposed to change"))

    def run(self) -> list[Effect]:
        for node in self._world.plan.nodes:
            nodes, inputs = self._world.nodes, self._world.inputs
            keys = partial(self._keys, node)
            reached = {
                n: _reach(node, n, nodes[n.node], self._doubts[n.node], keys)
                for n in node.needs
                if self._doubts[n.node]
            }
            for need, doubts in reached.items():
                for key, doubt in doubts.items():
                    cause = Cause(
                        doubt.depth + 1, f"`{need.name}` {'moves' if doubt.surely_moves(need) else 'may move'}"
                    )
                    for unit in inputs.units(node.name) if key is None else [Unit(node.name, key)]:
                        self.wake(unit, cause)
            for key, cause in list(self._woken[node.name].items()):
                doubted = {need: d for need, doubts in reached.items() if (d := doubts.get(key) or doubts.get(None))}
                self._visit(node, Unit(node.name, key), cause, doubted)
        return list(self._effects.values())

    def _keys(self, node: Node) -> Iterable[str]:
        return (unit.key for unit in self._world.inputs.units(node.name))

    def _visit(self, node: Node, unit: Unit, cause: Cause, doubted: dict[Need, Doubt]) -> None:
        work, driver, wanted = self._world.work(unit), node.driver, self._world.inputs.wanted(unit)
        stays = self._unsure.get(node.name, True)
        if driver and driver in doubted:
            stays = stays and wanted and doubted[driver].keeps_instance(driver, self._world.nodes[driver.node])
        if unit.key == ANY or not stays or any(need.each and need.this for need in doubted):
            self._doubt(unit, cause, certain=False, stays=False)
        elif work.action is Action.RETIRE:
            self._commit(work, None, "retires", cause)
        elif doubted and wanted:
            self._doubt(unit, cause, certain=not node.watches and self._renders_anyhow(work, doubted))
        elif work.action is Action.RENDER and node.derived:
            self._derive(work, cause)
        elif work.action is Action.RENDER:
            self._render(node, work, cause)

    def _renders_anyhow(self, work: Work, doubted: dict[Need, Doubt]) -> bool:
        """Whether its memo key moves whatever becomes of the doubts."""
        if any(doubt.surely_moves(need) for need, doubt in doubted.items()):
            return True
        standing = self._world.head(work.unit).memo
        if work.action is not Action.RENDER or standing is None:
            return work.action is Action.RENDER
        # What is in doubt was left as it stood, so a doubted input that moved did so in some other part.
        settled = work.unit not in self._behind
        unsure = {n.name for n in doubted if n.clauses or not settled or self._world.nodes[n.node].watches}
        now, before = (
            memo._replace(inputs={name: found for name, found in memo.inputs.items() if name not in unsure})
            for memo in (work.memo, standing)
        )
        return now != before

    def _derive(self, work: Work, cause: Cause) -> None:
        while True:
            try:
                patch = self._world.derive(work)
            except Rejected as error:
                self._fail(work, cause, str(error))
            else:
                if patch is None:
                    self._follow(work, "skipped")
                else:
                    self._commit(work, patch, "renders", cause)
            if not work.arrivals or not self._world.inbox.has(work.unit.node):
                break
            work = self._world.work(work.unit)
        if work.unit.node in self._unsure:
            self._doubts[work.unit.node][work.unit.key or ANY] = Doubt(cause.depth, stays=bool(work.unit.key))

    def _render(self, node: Node, work: Work, cause: Cause) -> None:
        if work.fault:
            self._fail(work, cause, work.fault)
        elif node.pure and (earlier := self._outputs.reusable(work)) is not None:
            self._commit(work, self._world.patch(work, earlier), "reuses", cause)
        elif node.name not in self._unsure and (kept := self._outputs.carried_over(work, self._world)) is not None:
            self._commit(work, self._world.patch(work, kept), "reuses", cause)
        elif self._tried(work):
            last = self._world.head(work.unit).unfinished
            retried_by = "a trigger or another model" if last and last.stands else "a start or a trigger"
            again = f"its last try on these inputs did not finish; {retried_by} tries again"
            reason = "it waits for approval" if last and last.approval else again
            self._doubt(work.unit, cause._replace(reason=reason), certain=False)
        else:
            known = {} if node.name in self._unsure else self._computed(node, work.context)
            self._doubt(work.unit, cause, certain=True, known=known)

    def _tried(self, work: Work) -> bool:
        last = self._world.head(work.unit).unfinished
        fresh_mail = any(arrival.seq > last.seq for arrival in work.arrivals) if last else False
        return last is not None and not fresh_mail and MemoKey(last.contract, last.inputs, last.epoch) == work.memo

    def _computed(self, node: Node, context: Context) -> Object:
        try:
            return self._outputs.computed(node, context)
        except Rejected:
            return {}

    def _doubt(
        self, unit: Unit, cause: Cause, *, certain: bool, stays: bool = True, known: Object | None = None
    ) -> None:
        """A render that is certain is published with what is `known` of it, and the rest as it stood."""
        head = self._world.head(unit)
        if certain and (known or head.truth is None) and self._world.inputs.wanted(unit):
            work = self._world.work(unit)
            stood = head.truth.value() if head.truth else {}
            # No reflex is shown a truth that is partly a guess.
            self._commit(work, self._world.patch(work, stood | (known or {})), "renders", cause, watched=False)
        if certain or unit not in self._effects:
            self._effects[unit] = Effect(unit, "renders", certain, cause)
        stays = stays and bool(unit.key) and (certain or head.truth is not None)
        self._doubts[unit.node][unit.key or ANY] = Doubt(cause.depth, stays, frozenset(known or ()))

    def _fail(self, work: Work, cause: Cause, reason: str) -> None:
        if work.arrivals or not self._tried(work):
            self._effects.setdefault(work.unit, Effect(work.unit, "fails", True, cause._replace(reason=reason)))
        for unit in self._follow(work, "failed"):
            self.wake(unit, Cause(cause.depth + 1, f"`{work.unit}` falls behind"))

    def _commit(self, work: Work, patch: Patch | None, outcome: Outcome, cause: Cause, watched: bool = True) -> None:
        self._effects[work.unit] = Effect(work.unit, outcome, True, cause)
        for unit in self._follow(work, "skipped" if patch is None else "rendered", patch, watched):
            names = [need.name for need in self._world.nodes[unit.node].needs if need.node == work.unit.node]
            self.wake(unit, Cause(cause.depth + 1, f"`{names[0] if len(names) == 1 else work.unit.node}` moves"))
        if not self._world.nodes[work.unit.node].watches:
            self._drain(Cause(cause.depth + 1, f"`{work.unit.node}` moves its matches"))

    def _drain(self, cause: Cause) -> None:
        """A reflex is evaluated at the commit itself."""
        for unit in self._world.owed():
            self._derive(self._world.work(unit), cause)

    def _follow(self, work: Work, status: Status, patch: Patch | None = None, watched: bool = True) -> list[Unit]:
        """Applies the receipt that `work` would leave. Returns whom that wakes."""
        (contract, inputs, epoch), (node, key) = work.memo, work.unit
        receipt = Receipt(
            node=node, key=key, status=status, plan="", contract=contract, wake=Wake("input", ()), pinned=0
        )
        receipt.inputs, receipt.epoch, receipt.cursor = inputs, epoch, self._world.cursor(work, status)
        receipt.retired = work.action is Action.RETIRE

        def store(entry: Receipt, data: object) -> str:
            entry.moved = entry.moved if watched else {}
            entry_hash = self._store(entry, data)
            entry.pinned = entry.seq - 1
            return entry_hash

        return self._world.apply(receipt, patch, store)[1]

    def _store(self, entry: Entry, data: object) -> str:
        entry.seq, entry.as_of = next(self._seqs), self._now
        return f"trial {entry.seq}"
