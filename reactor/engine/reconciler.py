"""What is done about each woken unit, under one plan. Only the engine's loop calls into this."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.clock import Clock
from reactor.core.errors import ConflictError, EvidenceError
from reactor.core.jsonvalue import fingerprint
from reactor.core.plan import Node
from reactor.core.records import Delivery, Evidence, Tick, Unit, Verdict, WakeSource
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.intake import Offered, accept
from reactor.dataflow.skip import Action
from reactor.dataflow.world import Work, World
from reactor.engine.agenda import Agenda
from reactor.engine.alarms import Alarms
from reactor.engine.approvals import answered_by
from reactor.engine.calls import Call, Job, Post
from reactor.engine.commit import Committer
from reactor.engine.corrections import Correcting, entries_for
from reactor.engine.lapses import Lapses
from reactor.engine.program import Program
from reactor.engine.renders import Renders
from reactor.engine.restore import resume
from reactor.ledger.writer import Writer


class Sent(NamedTuple):
    """A delivery whose items `gateway` has accepted. Under one `once` key it is stored only once."""

    gateway: Node
    delivery: Delivery
    once: str = ""


class Reconciler:
    def __init__(self, program: Program, ledger: Writer, clock: Clock, alarms: Alarms, post: Post) -> None:
        self.program, self.ledger, self._alarms = program, ledger, alarms
        self._plan_entry = program.record()
        self.world = resume(ledger, program.plan, program.derivations)
        self._agenda = Agenda(
            program.plan, self._plan_entry, self.world.woken, clock, alarms if program.debounce else None
        )
        self.committer = Committer(program.plan.hash, self.world, ledger, self._agenda, program.observers)
        self._lapses = Lapses(self.world, program.cadences, alarms, self._lapse)
        self.renders = Renders(
            program, self.world, ledger, self.committer, self._agenda, self._lapses, alarms, clock, post, self._done
        )
        self.world.cache.drop_unwanted()
        ledger.commit()
        self._arrived: deque[tuple[Unit, Call]] = deque()
        self._senders: dict[int, Call] = {}
        self._resuming: Sequence[Call] = ()

    @property
    def backlog(self) -> int:
        return len(self._agenda) + len(self._arrived)

    def resume(self, *calls: Call) -> None:
        """Wakes whatever is behind, failed or lapsed. Nothing else needs to survive a restart."""
        self._lapses.resume()
        for unit in self.world.unready():
            self._tick(unit, "register", "self", calls)
        due = self.world.due()
        self.world.woken.start_over()
        for unit in self.world.cache.in_turn(due):
            memo = self.world.head(unit).memo
            edited = not memo or memo.contract != self.world.nodes[unit.node].fingerprint
            # The receipts that once woke it are not known. Naming the plan tells `why` to look for them.
            self._agenda.wake(unit, "self" if edited else "input", [self._plan_entry], calls)
        self._resuming = calls
        for lapse in self._alarms.due():
            lapse()
        self._resuming = ()

    def deliver(self, call: Call, sent: list[Sent], source: str) -> None:
        """Stores a caller's evidence, all of it or none. Raises `ReactorError` before anything is written."""
        world, ledger, passed = self.world, self.ledger, []
        for gateway, delivery, once in sent:
            name = _name_now(world, gateway)
            call.gateways.add(name)
            keys = f"@once/{gateway.identity}"
            mark = fingerprint(Delivery(delivery.items, delivery.snapshot)) if once else ""
            if earlier := once and ledger.read.seen(keys, once):
                if not earlier.endswith(mark):
                    raise ConflictError(f"The key `{once}` was already used for other evidence. Use a new one.")
                call.repeats = True
                call.note_idle(Unit(name), "already received")
                continue
            gate = world.gates[name]
            if gate.node is not gateway:  # the plan has changed while the evidence was being read
                offered = [Offered(f"item {number}", item) for number, item in enumerate(delivery.items, 1)]
                delivery = accept(gate, offered, replace(delivery, items=[]))
            Gateways.of(world).require_fit(name, delivery)
            passed.append((name, delivery, keys, {once: f"{ledger.seq:016} {mark}"} if once else {}))
        for name, delivery, keys, receipt in passed:
            ledger.move_cursor(keys, receipt)
            self.store(call, name, delivery, source)

    def store(self, call: Call, node: str, delivery: Delivery, source: str) -> None:
        entry = Evidence(source, node=node)
        self.world.apply(entry, delivery, self.ledger.append)
        self._arrived.append((Unit(node), call))
        call.open += 1
        if self.world.nodes[node].folds:
            self._senders[entry.seq] = call

    def trigger(self, call: Call, unit: Unit, force: bool) -> None:
        """Forcing is a tick, so that the memo key moves and replay agrees."""
        if (node := self.world.nodes.get(unit.node)) and (force or node.watches):
            self._tick(unit, "force" if force else "trigger", "external", [call])
        elif node:
            self._look_again(unit, "external", [], [call])

    def decide(self, call: Call, verdict: Verdict) -> None:
        """Raises `ReactorError` unless a render is waiting for just this."""
        verdict.node, verdict.key = unit = answered_by(verdict, self.world, self.ledger.read)
        self._look_again(unit, "external", [self.ledger.append(verdict)], [call])

    def correct(self, call: Call, wanted: list[Correcting]) -> None:
        """Stores corrections, all of them or none. Raises `ReactorError` before anything is written."""
        entries = entries_for(wanted, self.world, self.ledger.read)
        for unit in {one.unit for one in wanted} - {entry.unit for entry, _ in entries}:
            call.note_idle(unit, "it is already corrected so")
        for entry, case in entries:
            entry_hash, _ = self.world.apply(entry, case, self.ledger.append)
            if self.world.inputs.wanted(entry.unit):
                self._agenda.wake(entry.unit, "external", [entry_hash], [call])
                self._agenda.hasten(entry.unit)
            else:
                call.note_idle(entry.unit, "its correction is withdrawn, and its item is gone")

    def run_pass(self) -> Iterator[None]:
        """Goes once down the graph, yielding after each unit and each delivery."""
        self._admit_evidence()
        for unit, job in self._agenda.ready(self.renders.has_room):
            yield from self._visit(unit, job)
            self.world.cache.relieve()
            yield

    def has_more(self) -> bool:
        return any(not self._agenda.holds_back(unit.node) for unit, _ in self._arrived)

    def _admit_evidence(self) -> None:
        for _ in range(len(self._arrived)):
            unit, call = self._arrived.popleft()
            if self._agenda.holds_back(unit.node):
                self._arrived.append((unit, call))
            else:
                self._agenda.wake(unit, "external", (), [call])
                call.open -= 1

    def _lapse(self, unit: Unit, cause: str) -> None:
        self._tick(unit, cause, "self", self._resuming)

    def _tick(self, unit: Unit, cause: str, source: WakeSource, calls: Sequence[Call]) -> None:
        tick, _ = self.world.apply(Tick(cause, node=unit.node, key=unit.key), None, self.ledger.append)
        if self.world.owed():
            self.committer.commit_owed(source, tick, set(calls))
        else:
            self._look_again(unit, source, [tick], calls)
        self._lapses.watch(unit)

    def _look_again(self, unit: Unit, source: WakeSource, refs: list[str], calls: Sequence[Call]) -> None:
        for target in [unit] if unit.key else self.world.inputs.units(unit.node):
            self.renders.retries.clear(target)
            self._agenda.wake(target, source, refs, calls)

    def _visit(self, unit: Unit, job: Job) -> Iterator[None]:
        work, node = self.world.work(unit), self.world.nodes[unit.node]
        self._alarms.cancel(("retry", unit))
        if work.action is Action.WAIT:
            held = node.complete and self.world.gaps.lacks(*unit)
            awaited = "evidence" if node.gateway else "its inputs to be complete" if held else "its inputs"
            for call in job.calls if job.source == "external" or held else ():
                call.note_idle(unit, f"waiting for {awaited}")
        elif work.action is Action.RETIRE:
            self._skip(work, job, "retired: its item is gone")
            self.renders.forget(unit)
        elif work.action is Action.SKIP:
            self._skip(work, job, "its inputs have not moved")
        elif work.fault or node.name not in self.program.bodies:
            yield from self._derive(work, job)
        else:
            self.renders.take(work, job)
            return
        self._done(unit, job)

    def _skip(self, work: Work, job: Job, reason: str) -> None:
        self.committer.commit(work, job, "skipped", reason=reason, cost=self.renders.bill(work.unit))

    def _derive(self, work: Work, job: Job) -> Iterator[None]:
        while True:
            # Deliveries share a wake, but each sender hears only of its own.
            sender = self._senders.pop(work.arrivals[0].seq, None) if work.arrivals else None
            receipt = self.committer.derive(work, Job("external", calls={sender}) if sender else job)
            if sender and not receipt.moved and receipt.status != "failed":
                sender.repeats = True
            if not work.arrivals or not self.world.inbox.has(work.unit.node):
                return
            yield
            work = self.world.work(work.unit)

    def _done(self, unit: Unit, job: Job) -> None:
        self._lapses.watch(unit)
        self._agenda.release(unit)
        for call in job.calls:
            call.open -= 1


def _name_now(world: World, gateway: Node) -> str:
    if world.nodes.get(gateway.name) is gateway:
        return gateway.name
    for node in world.nodes.values():
        if node.identity == gateway.identity and node.gateway:
            return node.name
    raise EvidenceError(f"`{gateway.name}` is no longer a gateway. Nothing was stored.")
