"""Turning finished work into a receipt, a truth and wakes, all in one transaction."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, text
from reactor.core.records import Ask, Patch, Receipt, Status, Unit, Wake, WakeSource
from reactor.core.render import Rendered
from reactor.core.secrets import scrub
from reactor.dataflow.skip import Action
from reactor.dataflow.world import Work, World
from reactor.engine.agenda import Agenda
from reactor.engine.calls import Call, Job
from reactor.ledger.writer import Writer

_REASON_LIMIT = 2000


class Commit(NamedTuple):
    """A receipt that `world` has just followed. `rendered` is what the body returned, if one ran and was admitted.

    `retrying` marks a failure that is about to be tried again.
    """

    world: World
    work: Work
    receipt: Receipt
    hash: str
    patch: Patch | None
    rendered: Rendered | None
    retrying: bool = False


# What an observer writes to the ledger lands in the transaction of the receipt.
Observer: TypeAlias = Callable[[Commit], None]


class Annotator(ABC):
    """An observer that also has a say in the receipt of a body's answer."""

    @abstractmethod
    def members(self, unit: Unit, truth: Object | None) -> Object:
        """`truth` has the plain facets, or is None if a model's answer would not do. The receipt follows at once."""

    @abstractmethod
    def __call__(self, commit: Commit) -> None: ...


class Committer:
    def __init__(self, plan: str, world: World, ledger: Writer, agenda: Agenda, observers: Sequence[Observer]) -> None:
        self._plan, self._world, self._ledger, self._agenda, self._observers = plan, world, ledger, agenda, observers
        self._annotators = [observer for observer in observers if isinstance(observer, Annotator)]
        self._unsynced: list[Receipt] = []
        self.unsynced_nodes: set[str] = set()

    def commit(
        self,
        work: Work,
        job: Job,
        status: Status,
        data: Patch | Ask | Object | None = None,
        *,
        pinned: int | None = None,
        reason: str = "",
        rendered: Rendered | None = None,
        retrying: bool = False,
        **members: Any,
    ) -> Receipt:
        """`pinned` is the entry at which `work` was read, if that was not just now. `members` go in the receipt."""
        world, unit, retired = self._world, work.unit, work.action is Action.RETIRE
        if status in ("failed", "suspended"):
            reason = scrub(reason)
            # A refused output is kept so that replay can refuse it again, which is not worth a secret.
            data = None if isinstance(data, dict) and scrub(output := text(data)) != output else data
        patch = data if isinstance(data, Patch) else None
        if (rendered and patch) or members.get("stands"):
            for annotator in self._annotators:
                members |= annotator.members(unit, patch.fields if patch else None)
            reason = members.pop("reason", reason)
        arrived = tuple(arrival.hash for arrival in work.arrivals)
        receipt = Receipt(
            node=unit.node,
            key=unit.key,
            status=status,
            plan=self._plan,
            contract=work.memo.contract,
            wake=Wake("external", arrived) if arrived else Wake(job.source, tuple(job.refs)),
            pinned=self._ledger.seq if pinned is None else pinned,
            prev=world.head(unit).receipt,
            inputs=work.memo.inputs,
            epoch=work.memo.epoch,
            cursor=world.cursor(work, status),
            retired=retired,
            reason=reason[:_REASON_LIMIT].encode(errors="replace").decode(),
            **members,
        )
        receipt_hash, woken = world.apply(receipt, data, self._ledger.append)
        self._ledger.keep(world.working_state.take_unsaved())
        for observe in self._observers:
            observe(Commit(world, work, receipt, receipt_hash, patch, rendered, retrying))
        dropped = patch.drop.values() if patch and world.nodes[unit.node].gateway else ()
        for call in job.calls:
            call.note(receipt, chain.from_iterable(dropped))
        for subscriber in woken:
            self._agenda.wake(subscriber, "input", [receipt_hash], job.calls)
        self._unsynced.append(receipt)
        self.unsynced_nodes.add(unit.node)
        if not world.nodes[unit.node].watches:
            self.commit_owed("input", receipt_hash, job.calls)
        return receipt

    def derive(self, work: Work, job: Job) -> Receipt:
        """Runs a body that is code alone, and commits what comes of it."""
        try:
            patch = self._world.derive(work)
        except Rejected as error:
            return self.commit(work, job, "failed", reason=str(error))
        reason = self._world.derivation(work.unit).account(work, patch)
        return self.commit(work, job, "rendered" if patch else "skipped", patch, reason=reason)

    def commit_owed(self, source: WakeSource, cause: str, calls: set[Call]) -> None:
        """What the nodes that watch made of an entry goes in its transaction, so a crash cannot part them."""
        for unit in self._world.owed():
            self.derive(self._world.work(unit), Job(source, {cause: None}, calls))

    def sync(self) -> list[Receipt]:
        """Makes all that was committed durable, and returns those receipts."""
        self._ledger.commit()
        receipts, self._unsynced, self.unsynced_nodes = self._unsynced, [], set()
        return receipts
