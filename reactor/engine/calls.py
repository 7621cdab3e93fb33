"""Following one caller's evidence through the graph, so that it learns what it set off."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from reactor.core.jsonvalue import Object
from reactor.core.records import FREE, Cost, Receipt, Unit, WakeSource

_LISTED, _RENDERED = 250_000, ("rendered", "")


@dataclass(frozen=True, slots=True)
class Disposition:
    node: str
    disposition: str
    reason: str = ""


@dataclass(slots=True)
class Report:
    """What one call did. An instance of a keyed node is named `node[key]`.

    `missing` says what each node lacks that is partial once the call has settled. Past 250,000 units, only those that
    fail or are suspended are named. `unlisted` counts the others, by node and disposition.
    """

    missing: dict[str, Object] = field(default_factory=dict)
    receipts: int = 0
    cost: Cost = FREE
    unlisted: Counter[tuple[str, str]] = field(default_factory=Counter)
    _outcomes: dict[Unit, tuple[str, str]] = field(default_factory=dict)

    @property
    def dispositions(self) -> list[Disposition]:
        return list(self.one_by_one())

    def one_by_one(self) -> Iterator[Disposition]:
        return (Disposition(str(unit), *outcome) for unit, outcome in self._outcomes.items())

    @property
    def rendered(self) -> list[str]:
        return self._named("rendered")

    @property
    def skipped(self) -> list[str]:
        return self._named("skipped")

    @property
    def removed(self) -> list[str]:
        """A gateway's items that were removed, as `gateway[key]`, and the instances that were retired."""
        return self._named("removed")

    @property
    def failed(self) -> list[str]:
        return self._named("failed")

    @property
    def suspended(self) -> list[str]:
        return self._named("suspended")

    @property
    def partial(self) -> list[str]:
        return list(self.missing)

    def __repr__(self) -> str:
        return f"Report(rendered={self.rendered}, skipped={self.skipped}, failed={self.failed})"

    def _named(self, wanted: str) -> list[str]:
        return [str(unit) for unit, (status, _) in self._outcomes.items() if status == wanted]

    def _note(self, unit: Unit, status: str, reason: str) -> None:
        if len(self._outcomes) >= _LISTED and unit not in self._outcomes and status not in ("failed", "suspended"):
            self.unlisted[unit.node, status] += 1
        # A unit that rendered and was then woken for nothing has still rendered.
        elif status != "skipped" or self._outcomes.get(unit, ("",))[0] != "rendered":
            self._outcomes[unit] = _RENDERED if (status, reason) == _RENDERED else (status, reason)


class _Signal:
    """As a future, but a waiter's cancellation, or an error that nobody reads, does no harm."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self._error: BaseException | None = None

    def set(self, error: BaseException | None = None) -> None:
        if not self._event.is_set():
            self._error = error
            self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        if self._error:
            raise self._error


class Call:
    """One caller's request. `open` counts the work that it woke and that is not yet done.

    One that `repeats` moved nothing, and is settled only when the earlier calls to its `gateways` are.
    """

    def __init__(self) -> None:
        self.report = Report()
        self.open = 0
        self.gateways: set[str] = set()
        self.repeats = False
        self._stored, self._settled = _Signal(), _Signal()

    async def stored(self) -> None:
        """Waits until what the call brought is durable."""
        await self._stored.wait()

    async def settled(self) -> Report:
        """Waits until all that it woke is committed and durable."""
        await self._settled.wait()
        return self.report

    def refuse(self, error: BaseException) -> None:
        self._stored.set(error)
        self._settled.set(error)

    def note(self, receipt: Receipt, removed: Iterable[str] = ()) -> None:
        """`removed` has the keys of the items that a gateway lost by it."""
        self.report.receipts += 1
        if receipt.cost is not FREE:
            self.report.cost += receipt.cost
        self.report._note(receipt.unit, "removed" if receipt.retired else receipt.status, receipt.reason)
        for key in removed:
            self.report._note(Unit(receipt.node, key), "removed", "")

    def note_idle(self, unit: Unit, reason: str, status: str = "skipped") -> None:
        """Tells the caller of a unit that had nothing to do, and so has no receipt."""
        self.report._note(unit, status, reason)


class Callers:
    """The calls that are yet to be answered, oldest first."""

    def __init__(self) -> None:
        self._calls: dict[Call, None] = {}
        self._heard: list[Call] = []

    def __len__(self) -> int:
        return len(self._calls)

    def expect(self, call: Call) -> None:
        self._calls[call] = None
        call.open += 1

    def heard(self, call: Call) -> None:
        self._heard.append(call)
        call.open -= 1

    def start_over(self) -> list[Call]:
        """Forgets the work that each call waits for, which is about to be woken again."""
        for call in self._calls:
            call.open = 0
        return list(self._calls)

    def any_to_answer(self) -> bool:
        return bool(self._heard) or not all(call.open or call.repeats for call in self._calls)

    def answer(self, missing: Callable[[], dict[str, Object]]) -> None:
        """To be called after a sync."""
        for call in self._heard:
            call._stored.set()
        self._heard.clear()
        busy: set[str] = set()
        for call in list(self._calls):
            if call.open:
                busy |= call.gateways
            elif not (call.repeats and busy & call.gateways):
                del self._calls[call]
                call.report.missing = missing()
                call._settled.set()

    def abandon(self, error: BaseException) -> None:
        for call in self._calls:
            call.refuse(error)


class Post(Protocol):
    """Hands the loop something to do, from outside it. `call` is stored once that is durable."""

    def __call__(self, letter: Callable[[], None], call: Call | None = None) -> None: ...


@dataclass(slots=True)
class Job:
    """Why a unit is to be looked at, and who waits for that. Wakes that arrive meanwhile merge into it."""

    source: WakeSource
    refs: dict[str, None] = field(default_factory=dict)
    calls: set[Call] = field(default_factory=set)
    is_shared: bool = False

    @property
    def cause(self) -> tuple[WakeSource, list[str]]:
        return self.source, list(self.refs)

    def joined(self, refs: Iterable[str], calls: Iterable[Call]) -> "Job":
        job = Job(self.source, dict(self.refs), set(self.calls)) if self.is_shared else self
        job.refs.update(dict.fromkeys(refs))
        for call in calls:
            if call not in job.calls:
                job.calls.add(call)
                call.open += 1
        return job
