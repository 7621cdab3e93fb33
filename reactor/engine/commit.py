"""Turning a finished step into a receipt, a truth and wakes, all in one transaction."""

from reactor.core.jsonvalue import Object
from reactor.core.records import FREE, Cost, Patch, Receipt, Status, Wake
from reactor.engine.agenda import Agenda
from reactor.engine.calls import Job
from reactor.ledger.writer import Writer
from reactor.rules.skip import Action
from reactor.rules.world import Step, World

_REASON_LIMIT = 2000


class Committer:
    def __init__(self, plan: str, world: World, ledger: Writer, agenda: Agenda) -> None:
        self._plan, self._world, self._ledger, self._agenda = plan, world, ledger, agenda
        self._unsynced: list[Receipt] = []

    def commit(
        self,
        step: Step,
        job: Job,
        status: Status,
        data: Patch | Object | None = None,
        *,
        pinned: int | None = None,
        reason: str = "",
        cost: Cost = FREE,
        memo: str = "",
        reuses: str = "",
        drift: int = 0,
    ) -> Receipt:
        """`pinned` is the entry at which `step` was read, if that was not just now."""
        world, unit, retired = self._world, step.unit, step.action is Action.RETIRE
        patch = data if isinstance(data, Patch) else None
        moved, woken = world.publish(unit, patch) if patch is not None or retired else ({}, [])
        arrived = tuple(arrival.hash for arrival in step.arrivals)
        receipt = Receipt(
            node=unit.node,
            key=unit.key,
            status=status,
            plan=self._plan,
            contract=step.memo.contract,
            wake=Wake("external", arrived) if arrived else Wake(job.source, tuple(job.refs)),
            pinned=self._ledger.seq if pinned is None else pinned,
            prev=world.head(unit).receipt,
            inputs=step.memo.inputs,
            epoch=step.memo.epoch,
            cursor=world.cursor(step, status),
            fingerprints=world.inputs.published(unit),
            moved=moved,
            retired=retired,
            memo=memo,
            reuses=reuses,
            drift=drift,
            reason=reason[:_REASON_LIMIT].encode(errors="replace").decode(),
            cost=cost,
        )
        receipt_hash = self._ledger.append(receipt, data)
        world.follow(receipt, receipt_hash)
        for call in job.calls:
            call.note(receipt)
        for subscriber in woken:
            self._agenda.wake(subscriber, "input", [receipt_hash], job.calls)
        self._unsynced.append(receipt)
        return receipt

    def sync(self) -> list[Receipt]:
        """Makes all that was committed durable, and returns those receipts."""
        self._ledger.commit()
        receipts, self._unsynced = self._unsynced, []
        return receipts
