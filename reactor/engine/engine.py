"""The reconcile loop.

One task changes all state. Callers and finished renders leave it mail. It reads the mail, answers its
alarms, makes one pass down the graph, syncs the ledger once, and only then answers anyone.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Concatenate, ParamSpec, TypeAlias

from reactor.core.bulk import uncollected
from reactor.core.clock import Clock
from reactor.core.errors import ReactorError, StateError
from reactor.core.records import Receipt, Unit
from reactor.dataflow.world import World
from reactor.engine.alarms import Alarms
from reactor.engine.calls import Call, Callers
from reactor.engine.program import Program
from reactor.engine.reconciler import Reconciler
from reactor.ledger.writer import Writer

_P = ParamSpec("_P")
Request: TypeAlias = Callable[Concatenate[Reconciler, Call, _P], object]

_PATIENCE = timedelta(seconds=10)  # how long a new plan waits for a Python render
_GATHER, _LONG_GATHER = 0.1, 2.0  # seconds for which a sync may be put off: while renders run, and within one pass
_SLICE = 0.25  # seconds of unbroken work, after which the loop lets other tasks run


class Engine:
    def __init__(self, program: Program, ledger: Writer, clock: Clock) -> None:
        self._ledger, self._clock = ledger, clock
        self._mail: deque[tuple[Callable[[], None], Call | None]] = deque()
        self._stirred, self._idle = asyncio.Event(), asyncio.Event()
        self._alarms = Alarms(clock, self._stirred.set)
        self._callers = Callers()
        self._reconciler = Reconciler(program, ledger, clock, self._alarms, self._post)
        self._next: tuple[Program, Call] | None = None
        self._ended: Exception | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._synced = 0.0
        self.listeners: list[Callable[[Receipt], None]] = []
        self.loop = asyncio.create_task(self._run())

    @property
    def program(self) -> Program:
        return self._reconciler.program

    @property
    def world(self) -> World:
        return self._reconciler.world

    @property
    def rendering(self) -> list[Unit]:
        return list(self._reconciler.renders.running)

    @property
    def backlog(self) -> int:
        """The units that are woken or rendering."""
        return self._reconciler.backlog + len(self._reconciler.renders.running)

    @property
    def unsettled(self) -> int:
        """The calls whose work is not yet done."""
        return len(self._callers)

    def ask(self, call: Call, action: Request[_P], *arguments: _P.args, **named: _P.kwargs) -> Call:
        """Has the loop do `action` for a caller. It may refuse with a `ReactorError` before it has written anything."""
        self._post(partial(self._answer, call, action, *arguments, **named), call)
        return call

    async def write(self, change: Callable[[Writer], object]) -> None:
        """Has the loop make a change to the ledger, and returns once it is durable.

        `change` may refuse with a `ReactorError` before it has written anything.
        """
        await self.ask(Call(), lambda reconciler, call: change(reconciler.ledger)).stored()

    def adopt(self, call: Call, program: Program) -> None:
        """Changes to another plan once the renders under way have committed. `call` is stored when it has."""
        if self._ended:
            raise self._ended
        self._callers.expect(call)
        self._next, self._reconciler.renders.paused = (program, call), True
        # Nothing starts meanwhile, so a function that hangs must not be waited for to the end.
        self._post(partial(self._reconciler.renders.abandon_functions, program.plan))
        self._alarms.set("adopt", self._clock.now() + _PATIENCE, self._lose_patience)

    def abandon(self) -> None:
        """Gives up on all the renders under way, if a new plan is waiting for them."""
        self._post(lambda: self._reconciler.renders.abandon_all() if self._next else None)

    async def stop(self, grace: float) -> None:
        """Goes on with the work in hand for `grace` seconds at most. What is left is due again at the next start."""
        try:
            if grace and not self._ended:
                self._idle.clear()
                self._stirred.set()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._idle.wait(), grace)
        finally:
            tasks = [self.loop, *(task for _, task in self._reconciler.renders.running.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._timer and not self._ended:
                self._sync(answer=False)
            self._end(None)

    def _post(self, letter: Callable[[], None], call: Call | None = None) -> None:
        if call is not None:
            if self._ended:
                raise self._ended
            self._callers.expect(call)
        self._mail.append((letter, call))
        self._stirred.set()

    def _answer(self, call: Call, action: Request[_P], *arguments: _P.args, **named: _P.kwargs) -> None:
        try:
            action(self._reconciler, call, *arguments, **named)
        except StateError:
            raise
        except ReactorError as error:
            call.refuse(error)

    async def _run(self) -> None:
        try:
            while True:
                await self._stirred.wait()
                self._stirred.clear()
                self._read_mail()
                await self._pass()
                self._sync_if_wanted(_GATHER if self._reconciler.renders.running else 0)
                self._alarms.arm()
                if self._reconciler.has_more():
                    self._stirred.set()
                elif not (self._mail or self.backlog or self.unsettled):
                    self._idle.set()
        except Exception as error:
            # After a failed write, memory is ahead of the disk: nothing more may be acknowledged.
            self._end(error)
            raise

    def _end(self, error: Exception | None) -> None:
        self._ended = self._ended or error or StateError("The reactor has stopped. Its next start goes on from here.")
        self._callers.abandon(self._ended)
        self._alarms.clear()
        self._idle.set()

    def _read_mail(self) -> None:
        while self._mail:
            letter, call = self._mail.popleft()
            letter()
            if call:
                self._callers.heard(call)
        for action in self._alarms.due():
            action()
        if self._next and not self._reconciler.renders.running:
            self._change_plan(*self._next)

    def _lose_patience(self) -> None:
        self._reconciler.renders.abandon_functions(None)
        # A render that is with the model now may come to a function later.
        self._alarms.set("adopt", self._clock.now() + _PATIENCE, self._lose_patience)

    def _change_plan(self, program: Program, call: Call) -> None:
        """As a restart, but those who wait go on waiting."""
        self._next = None
        self._callers.heard(call)
        self._sync(answer=False)
        self._alarms.clear()
        self._reconciler = Reconciler(program, self._ledger, self._clock, self._alarms, self._post)
        self._reconciler.resume(*self._callers.start_over())

    async def _pass(self) -> None:
        steps = self._reconciler.run_pass()
        while True:
            pause = time.monotonic() + _SLICE
            with uncollected():
                if not any(time.monotonic() > pause for _ in steps):
                    return
                self._sync_if_wanted(_LONG_GATHER)
            await asyncio.sleep(0)

    def _sync_if_wanted(self, patience: float) -> None:
        """What cost nothing, and what nobody waits for, can share a later sync."""
        is_due = time.monotonic() >= self._synced + patience or self._reconciler.renders.wants_sync
        if is_due or self._callers.any_to_answer() or any(self._ledger.outbox.targets()):
            self._sync()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_GATHER, self._stirred.set)

    def _sync(self, answer: bool = True) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._synced = None, time.monotonic()
        self._reconciler.renders.before_sync()
        for receipt in self._reconciler.committer.sync():
            for listener in self.listeners:
                listener(receipt)
        if answer:
            self._callers.answer(self.world.gaps.partial)
