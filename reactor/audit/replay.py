"""Derives every fingerprint, check and skip decision again, from the stored evidence and plans.

What a model or a Python function returned is taken from the ledger and put through the gate again.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from reactor.audit.approvals import Approvals
from reactor.audit.corrections import fault_beside, fault_in
from reactor.audit.derivations import DERIVATIONS
from reactor.audit.notes import ByUnit
from reactor.audit.verify import Start, Verified
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import brief, decode, encode, fingerprint
from reactor.core.plan import Plan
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
    Tick,
    Unit,
    renamed,
)
from reactor.core.truth import Truth, evidence_in
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.skip import Action
from reactor.dataflow.world import Lookback, Work, World, stored_as
from reactor.learning.replay import Tallies
from reactor.ledger.disk import ScratchDisk
from reactor.ledger.format import (
    Archive,
    Mismatch,
    Record,
    decode_case,
    decode_delivery,
    decode_entry,
    decode_patch,
    decode_plan,
)


class _Differs(Exception):
    pass


class Replay:
    """`observe` is shown each receipt that holds up, with the work behind it."""

    def __init__(
        self, archive: Archive, start: Start, observe: Callable[[Receipt, Work], None] = lambda receipt, work: None
    ) -> None:
        self._archive, self._start, self._observe = archive, start, observe
        self.world = World(DERIVATIONS, Lookback(self._deliveries, self._receipts), ScratchDisk())
        self._plan = ""
        self._approvals, self.tallies = Approvals(), Tallies()
        self._pins = self._find_pins()
        self._pinned: dict[tuple[int, Unit], Work] = {}
        # Of each unit before the base state, the receipt of its truth and its last one.
        self._pruned = ByUnit[tuple[Receipt | None, Receipt]]()
        self._reusable = ByUnit[tuple[str, str]]()  # by memo key alone
        self._folded: dict[Unit, str] = {}  # the gateways that have a truth in the base state, and under which name
        # For each gateway, its deliveries: the number of an entry, or itself where that is pruned.
        self._evidence: dict[Unit, list[tuple[int, Delivery | None]]] = {}

    def run(self, entries: Iterable[Verified]) -> None:
        """Raises `Mismatch` at the first entry that does not follow from those before it."""
        for entry, record in entries:
            try:
                if isinstance(entry, Compiled):
                    self._plan = entry.data
                self._approvals.follow(entry)
                if entry.seq > self._start.until:
                    self._follow(entry, record.hash, record.data or b"null")
                else:
                    self._pass_over(entry, record)
                self.tallies.follow(entry)
            except (_Differs, Rejected, msgspec.DecodeError) as error:
                raise Mismatch(str(error), entry.seq, str(entry.unit)) from None
            for unit in self._pins.get(Unit("", str(entry.seq))) or ():
                if unit.node in self.world.nodes:
                    self._pinned[entry.seq, unit] = self.world.work(unit)
        for derivation in self.world.watching:
            if gap := derivation.unrecorded():
                raise Mismatch(f"{gap} is missing at the end")

    def _pass_over(self, entry: Entry, record: Record) -> None:
        """A pruned entry cannot be derived again, but it says what the base state must hold."""
        if isinstance(entry, Compiled):
            self._pruned.rename(entry.renamed)
            if entry.renamed:
                self.world.apply(entry, Plan(()), stored_as(record.hash))
        if isinstance(entry, Corrected | Kept):  # which no prune takes
            self.world.apply(entry, record.data and decode_case(record.data), stored_as(record.hash))
        if isinstance(entry, Receipt):
            standing = entry if entry.status == "rendered" else (self._pruned.get(entry.unit) or [None])[0]
            self._pruned.put(entry.unit, (None if entry.retired else standing, entry))
        if entry.seq == self._start.until and (base := self._start.base()):
            self._begin(base)

    def _begin(self, base: Base) -> None:
        self.world.apply(Pruned(self._start.until), base, stored_as(""))
        if base.plan.hash != self._plan:
            raise Mismatch("the plan in its base state is not the one that was in force", self._start.signed_at)
        if any(correction.values is None for correction in self.world.corrections):
            raise Mismatch("it dropped the case of a correction that was in force", self._start.signed_at)
        world = self.world
        for unit in world.cache.in_turn(chain(self._pruned, (unit for unit, _ in world.heads.items()))):
            (standing, last), head = self._pruned.get(unit) or (None, None), world.head(unit)
            if bool(standing) != bool(head.truth) or (standing and world.belies(unit, standing)):
                cause = "the truth in its base state is not the one that the receipts left"
                raise Mismatch(cause, self._start.signed_at, str(unit))
            if head.failed or (standing and standing.drift):
                head.unfinished, head.drift = last if head.failed else None, standing.drift if standing else 0
                world.heads.put(unit, head)
            if head.cursor and head.truth:
                self._folded[unit] = unit.node
        for node, waiting in base.inbox.items():
            self._evidence.setdefault(Unit(node), []).extend((seq, delivery) for seq, _, delivery in waiting)

    def _follow(self, entry: Entry, entry_hash: str, data: bytes) -> None:
        for derivation in self.world.watching:
            if fault := derivation.fault(entry, data):
                raise _Differs(fault)
        if isinstance(entry, Compiled):
            self._evidence, self._folded = renamed(self._evidence, entry.renamed), renamed(self._folded, entry.renamed)
            self.world.apply(entry, decode_plan(data), stored_as(entry_hash))
        elif isinstance(entry, Evidence):
            self.world.apply(entry, decode_delivery(data), stored_as(entry_hash))
            self._evidence.setdefault(entry.unit, []).append((entry.seq, None))
        elif isinstance(entry, Corrected):
            case = None if entry.withdrawn else decode_case(data)
            if fault := fault_in(entry, case, self.world):
                raise _Differs(fault)
            self.world.apply(entry, case, stored_as(entry_hash))
        elif isinstance(entry, Tick | Kept):
            self.world.apply(entry, None, stored_as(entry_hash))
        elif isinstance(entry, Receipt):
            self._receipt(entry, entry_hash, data)

    def _receipt(self, receipt: Receipt, receipt_hash: str, data: bytes) -> None:
        world, unit = self.world, receipt.unit
        _expect("plan", receipt.plan, self._plan)
        if unit.node not in world.nodes:
            raise _Differs("the plan has no such node")
        work = world.work(unit) if receipt.pinned == receipt.seq - 1 else self._pinned.pop((receipt.pinned, unit), None)
        if work is None:
            raise _Differs(f"it cannot have read its inputs at entry {receipt.pinned}")
        _expect("contract fingerprint", receipt.contract, work.memo.contract)
        _expect("input fingerprints", receipt.inputs, work.memo.inputs)
        _expect("freshness epoch", receipt.epoch, work.memo.epoch)
        status, patch = self._outcome(receipt, work, data)
        _expect("decision", "retired" if receipt.retired else receipt.status, status)
        _expect("evidence cursor", receipt.cursor, world.cursor(work, receipt.status))
        if patch is not None and encode(patch) != data:
            raise _Differs(f"its truth is {brief(decode(data), 200)}, and replay derives {brief(patch, 200)}")
        if receipt.scope:
            _expect("scope", receipt.scope, world.scope(work))
        if patch is not None and (fault := fault_beside(receipt, work, world, patch)):
            raise _Differs(fault)
        if fault := self.tallies.fault(receipt, work, world, patch):
            raise _Differs(fault)
        fingerprints, moved = receipt.fingerprints, receipt.moved
        world.apply(receipt, patch, stored_as(receipt_hash))
        _expect("fingerprints", fingerprints, receipt.fingerprints)
        _expect("moved facets", moved, receipt.moved)
        self._check_reuse(receipt, receipt_hash, work)
        self._observe(receipt, work)

    def _outcome(self, receipt: Receipt, work: Work, data: bytes) -> tuple[str, Patch | None]:
        if work.action is not Action.RENDER:
            return {Action.SKIP: "skipped", Action.RETIRE: "retired", Action.WAIT: "to wait"}[work.action], None
        gate = self.world.gates[work.unit.node].corrected(work.corrected)
        # A gateway that folded its evidence again, before a prune took some, is taken at its word.
        refolded = gate.node.folds and receipt.seq < self._start.signed_at and Gateways.of(self.world).refolds(work)
        try:
            if work.fault or (gate.node.derived and not refolded):
                patch = self.world.derive(work)
                return "skipped" if patch is None else "rendered", patch
            if receipt.status == "rendered" and refolded:
                return "rendered", decode_patch(data)
            if receipt.status == "rendered":
                output = Truth.of((self.world.head(work.unit).truth or Truth()).whole())
                output.apply(decode_patch(data))
                return "rendered", self.world.patch(work, gate.admit(output.value(), work.context))
            if receipt.status == "suspended":
                return "suspended", None
            if receipt.data:
                gate.admit(decode(data)["output"], work.context)
                return "rendered", None
        except Rejected as error:
            if receipt.status != "failed":
                raise _Differs(f"it is {receipt.status}, and replay refuses it: {error}") from None
        return "failed", None

    def _check_reuse(self, receipt: Receipt, receipt_hash: str, work: Work) -> None:
        truth = self.world.head(receipt.unit).truth
        if truth and (receipt.memo or receipt.reuses):
            address, result = work.memo.address(receipt.key), fingerprint(truth.value())
            if not receipt.reuses:
                _expect("memo key", receipt.memo, address)
                self._reusable.put(Unit("", address), (receipt_hash, result))
            elif (earlier := self._reusable.get(Unit("", address))) or receipt.seq > self._start.signed_at:
                _expect("reused receipt and truth", (receipt.reuses, result), earlier)

    def _find_pins(self) -> ByUnit[list[Unit]]:
        """A slow render commits long after it read its inputs. This looks ahead for when it did, by entry alone."""
        pins = ByUnit[list[Unit]]()
        # What is wrong with an unreadable record is for the verifier to say, in its turn.
        with suppress(Mismatch, msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError):
            for record in self._archive.records():
                entry = decode_entry(record.body)
                if isinstance(entry, Receipt) and entry.pinned != entry.seq - 1:
                    at = Unit("", str(entry.pinned))
                    pins.put(at, [*(pins.get(at) or ()), entry.unit])
        return pins

    def _deliveries(self, node: str, until: int) -> Iterator[Delivery]:
        if (name := self._folded.get(Unit(node))) and (base := self._start.base()):
            yield from evidence_in((unit for unit in base.units if (unit.node, unit.key) == (name, "")), base.plan)
        wanted = {seq: delivery for seq, delivery in self._evidence.get(Unit(node), ()) if seq <= until}
        yield from filter(None, wanted.values())
        for seq, record in zip(range(1, until + 1), self._archive.records(), strict=False):
            if seq in wanted and wanted[seq] is None:
                yield decode_delivery(record.data or b"")

    def _receipts(self, node: str, until: int) -> list[tuple[Receipt, str]]:
        found: dict[Unit, list[tuple[Receipt, str]]] = {}
        for record in islice(self._archive.records(), until):
            if isinstance(entry := decode_entry(record.body), Compiled):
                found = renamed(found, entry.renamed)
            elif isinstance(entry, Receipt) and entry.moved:
                found.setdefault(Unit(entry.node), []).append((entry, record.hash))
        return found.get(Unit(node), [])


def _expect(what: str, recorded: object, derived: object) -> None:
    if recorded != derived:
        raise _Differs(f"it records the {what} {brief(recorded, 300)}, and replay derives {brief(derived, 300)}")
