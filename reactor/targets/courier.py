"""Delivering what the outbox holds. Each receiver has a task of its own, and is sent one message at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from reactor.core.addresses import WITHHELD, as_stored
from reactor.core.clock import Clock, read_instant
from reactor.core.errors import ReactorError, StateError
from reactor.core.jsonvalue import Object
from reactor.core.logs import log
from reactor.ledger.database import FILE_NAME
from reactor.ledger.outbox import Outbox, Queued
from reactor.ledger.writer import Writer
from reactor.project.project import Project
from reactor.project.writing import writing
from reactor.queries.outbox import chosen, outbox, shown_target
from reactor.reflex.discovery import addresses
from reactor.targets.rules import TARGETS
from reactor.targets.target import Fault, is_quick

_ROUND, _WORTH_ANOTHER = 30.0, 30  # seconds, and messages delivered in them
Action: TypeAlias = Literal["retry", "drop"]


class Courier:
    """Its owner holds the state directory's lock."""

    def __init__(self, project: Project, outbox: Outbox, clock: Clock) -> None:
        self._project, self._outbox, self._clock = project, outbox, clock
        self._lanes: dict[str, _Lane] = {}
        self._senders = {target.kind: target() for target in reversed(TARGETS.values())}
        self._delivered = 0
        self._addresses = {as_stored(written): written for written in project.notified}
        outbox.stirred = lambda target: self._lane(target).wake()

    def hasten(self, project: Project | None = None) -> None:
        """Tries all that is pending now, with the environment of `project` if that is new."""
        self._project = project or self._project
        self._addresses |= {as_stored(written): written for written in self._project.notified}
        self._outbox.hasten()
        for target in self._outbox.targets():
            self._lane(target).hasten()

    async def drain(self, seconds: float | None) -> None:
        """Returns once each receiver has had all that is due or needs a long pause, or else after `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while busy := next((lane for lane in self._lanes.values() if not lane.idle.is_set()), None):
                    await busy.idle.wait()

    async def finish(self) -> None:
        """As `drain`, for a command that ends: a long queue is worth waiting for, and a slow receiver is not."""
        while True:
            before = self._delivered
            await self.drain(_ROUND)
            if self._delivered - before < _WORTH_ANOTHER:
                return

    async def close(self) -> None:
        """A message that is on its way stays pending."""
        self._outbox.stirred = lambda target: None
        tasks = [lane.task for lane in self._lanes.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for sender in self._senders.values():
            await sender.close()

    def _lane(self, target: str) -> "_Lane":
        if target not in self._lanes:
            self._lanes[target] = _Lane(target, self._outbox, self._clock, self._send)
        return self._lanes[target]

    async def _send(self, message: Queued) -> None:
        address = self._address(message.target) if message.kind == "webhook" else message.target
        await self._senders[message.kind].send(message._replace(target=address), self._project)
        self._delivered += 1

    def _address(self, stored: str) -> str:
        """As the project writes it."""
        if WITHHELD not in stored:
            return stored
        if stored not in self._addresses:
            self._addresses |= {as_stored(url): url for url in addresses(self._project.folder)}
        if stored not in self._addresses:
            raise Fault("the project no longer has its address. Put that back, or drop the message", quick=False)
        return self._addresses[stored]


class _Lane:
    """Messages go in order, but one that a working receiver keeps failing on lets the others pass."""

    def __init__(self, target: str, outbox: Outbox, clock: Clock, send: Callable[[Queued], Awaitable[None]]) -> None:
        self._target, self._outbox, self._clock, self._send = target, outbox, clock, send
        self._news, self.idle = asyncio.Event(), asyncio.Event()
        self._resting: datetime | None = None
        self._failures, self._told = 0, ""
        self.task = asyncio.create_task(self._run())

    def wake(self) -> None:
        self.idle.clear()
        self._news.set()

    def hasten(self) -> None:
        self._resting = None
        self.wake()

    async def _run(self) -> None:
        while True:
            # Nothing is told before it is durable.
            while not self._outbox.durable:
                await asyncio.sleep(0.01)
            self._news.clear()
            try:
                message = self._outbox.next_for(self._target)
                until = max(filter(None, [self._resting, read_instant(message.due)]), default=None) if message else None
                if message and (until is None or until <= self._clock.now()):
                    await self._attempt(message._replace(attempts=message.attempts + 1))
                    continue
            except StateError as error:
                log.warning("The outbox is held up. %s", error)
                until = self._clock.now() + timedelta(minutes=1)
            await self._rest(until)

    async def _rest(self, until: datetime | None) -> None:
        async def ring(instant: datetime) -> None:
            await self._clock.sleep_until(instant)
            self.wake()

        alarm = asyncio.create_task(ring(until)) if until else None
        if not self._news.is_set():
            self.idle.set()
        try:
            await self._news.wait()
        finally:
            if alarm:
                alarm.cancel()

    async def _attempt(self, message: Queued) -> None:
        try:
            await self._send(message)
        except Exception as error:
            # Whatever goes wrong, the lane must go on. The error's words might hold a secret.
            unforeseen = Fault(f"sending it raised {type(error).__name__}", quick=False)
            await self._failed(message, error if isinstance(error, Fault) else unforeseen)
        else:
            self._failures, self._told = 0, ""
            self._outbox.note(message._replace(state="delivered", failing_since="", due="", error=""))

    async def _failed(self, message: Queued, fault: Fault) -> None:
        self._failures = 0 if fault.final else self._failures + 1
        pause = fault.pause(max(self._failures, message.attempts))
        message = fault.befall(message, self._clock.now(), pause)
        self._outbox.note(message)
        if message.state == "pending" and is_quick(pause):
            await asyncio.sleep(pause)
            return
        # A message that has had its own quick tries stands aside. If the next fails too, it is the receiver.
        if not (fault.its_own and not is_quick(fault.pause(message.attempts))):
            self._resting = read_instant(message.due)
        then = "It is kept for `reactor outbox retry`" if message.state == "failed" else "It will be tried again"
        if (told := f"A message for {shown_target(message)} was not delivered: {fault}. {then}.") != self._told:
            self._told = told
            log.warning("%s", told)


async def resolve(action: Action, ids: Sequence[str], ledger: Writer, courier: Courier, wait: float | None) -> Object:
    """With no `ids`, it is about all of them. `ok` says that none of those is left."""
    seqs = chosen(ledger.read, ids)
    if action == "drop":
        ledger.outbox.drop(seqs)
    else:
        ledger.outbox.retry(seqs)
        courier.hasten()
        await courier.drain(wait)
    left = set(seqs).intersection(ledger.read.outbox.undelivered())
    return {"ok": not left, "retried" if action == "retry" else "dropped": len(seqs)} | outbox(ledger.read)


async def resolve_alone(
    action: Action, ids: Sequence[str], project: Project, progress: Callable[[str], None]
) -> Object:
    """With no engine, so nothing is compiled or rendered."""
    if not (project.state / FILE_NAME).exists():
        raise ReactorError(f"There is no ledger in {project.state}. Give --project or --state-dir.")
    async with writing(project, "reactor outbox", clock := Clock(), progress=progress) as (ledger, _):
        courier = Courier(project, ledger.outbox, clock)
        try:
            return await resolve(action, ids, ledger, courier, None)
        finally:
            await courier.close()
