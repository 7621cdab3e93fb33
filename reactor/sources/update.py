"""An update: what a poll comes to, in items delivered, items refused and the move of its cursor."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from msgspec.structs import replace

from reactor.core.jsonvalue import fingerprint, text
from reactor.core.records import Ask, Question, Unit
from reactor.core.secrets import scrub
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.intake import Offered, examine
from reactor.dataflow.world import World
from reactor.engine.calls import Call
from reactor.engine.reconciler import Reconciler
from reactor.ledger.history import History
from reactor.ledger.reader import END, Reader
from reactor.sources import removals
from reactor.sources.holdings import Holdings, News, Refusal, Window, holding, marked, read_refusals
from reactor.sources.poll import CURSOR, FAULT, MISSING, PASSED_OVER, REFUSED, Poll
from reactor.sources.source import Source

_SHOWN_FAULTS = 10
_LAST_SNAPSHOT = "@snapshot"  # format 2 kept this fingerprint of a whole snapshot, and no holdings
_VALIDATORS = ("@etag", "@last-modified")


class Update:
    """One poll of a source, held against what that source has delivered. Nothing is written until `store`."""

    def __init__(self, source: Source, poll: Poll, sources: Sequence[Source], world: World, ledger: Reader) -> None:
        self._source, self._poll, self._world, self._ledger = source, poll, world, ledger
        self._gate = world.gates[source.node.name]
        self._ahead = cache(partial(Gateways.of(world).ahead, source.node.name))
        self._stored = ledger.cursor(source.cursor)
        self._missing = removals.missing_in(self._stored.get(MISSING))
        self._seeded: dict[str, str] = {}
        self._others = {
            other.name: Holdings(self._gate, self._ahead, ledger.cursor(other.cursor))
            for other in sources
            if other.node is source.node and other is not source and other.is_snapshot
        }
        self.refusals = read_refusals(self._stored.get(REFUSED))
        self.news: News | None = None
        if not (source.connector.is_local or source.is_snapshot):
            self._weigh_window()
        elif poll.offered is not None:
            self.news = self._news(examine(self._gate, poll.offered))
            self.refusals = [Refusal(_clean(one.place), _clean(one.cause)) for one in self.news.refused]

    def store(self, reconciler: Reconciler, call: Call, announce: Callable[[Question, str, Ask], None]) -> None:
        """The cursor shares a transaction with the evidence, so that a crash can neither lose nor repeat it."""
        source, poll, news = self._source, self._poll, self.news
        source.faults = self._faults()
        marks = poll.marks | {FAULT: "\n".join(source.faults) or None}
        marks[REFUSED] = text(self.refusals) if self.refusals else None
        # An edit of the contract may mend an item, though the source is as it was.
        marks |= dict.fromkeys(_VALIDATORS if self.refusals else ())
        if news and poll.offered is not None:
            asker, held = Unit(source.node.name, source.name), len(self._holdings())
            marks[MISSING] = removals.ask(reconciler, asker, self._missing, news.missing, held, announce)
            marks |= {PASSED_OVER: text(poll.passed_over) if poll.passed_over else None, _LAST_SNAPSHOT: None}
        marks = {name: value for name, value in marks.items() if self._stored.get(name) != value}
        reconciler.ledger.move_cursor(source.cursor, {**self._seeded, **(news.change if news else {}), **marks})
        if news and news.delivery:
            call.gateways.add(source.node.name)
            reconciler.store(call, source.node.name, news.delivery, source.name)
        elif not source.faults and not (news and news.missing):
            call.note_idle(Unit(source.node.name), "its source has nothing new")

    def _faults(self) -> list[str]:
        faults = [_clean(self._poll.fault)] if self._poll.fault else []
        faults += map(str, self.refusals[:_SHOWN_FAULTS])
        if more := self.refusals[_SHOWN_FAULTS:]:
            faults.append(f"And {len(more):,} more.")
        return faults

    def _news(self, examined: list[Offered]) -> News:
        if _LAST_SNAPSHOT in self._stored:
            self._seeded = self._last_snapshot(examined)
        snapshot = self._source.is_snapshot
        return self._holdings().news(examined, snapshot, set(self._missing.marks), self._others if snapshot else {})

    def _holdings(self) -> Holdings:
        return Holdings(self._gate, self._ahead, self._stored | self._seeded)

    def _last_snapshot(self, examined: list[Offered]) -> dict[str, str]:
        """The holdings of a source that format 2 knew by one fingerprint, from the evidence that it delivered."""
        node, wanted = self._gate.node, self._stored[_LAST_SNAPSHOT]
        items = [one.item for one in examined]
        if fingerprint(items) != wanted:
            history = History(self._ledger)
            snapshots = (d.items for d in history.evidence(node.name, END) if d.snapshot)
            pruned = next(snapshots, []) if history.horizon else []
            items = next((found for found in snapshots if fingerprint(found) == wanted), pruned)
        held = marked(examine(self._gate, [Offered("", item) for item in items]))
        # Another source's snapshot may have erased them, so a gateway that can tell what is new gets them all again.
        unlike_any_shown = "-2" if node.body.kind == "upsert" else ""
        return {mark + unlike_any_shown: holding(one) for mark, one in held.items()}

    def _weigh_window(self) -> None:
        """The refusals of a source that moves on are carried over, and tried again in case the contract has changed."""
        gate, poll, epoch = self._gate, self._poll, self._world.epochs.get(Unit(self._source.node.name), 0)
        self.refusals = earlier = [refusal for refusal in self.refusals if refusal.epoch == epoch]
        if poll.offered is None and poll.since is None:
            return
        shown = examine(gate, poll.offered or [])
        again = shown if poll.again is poll.offered else examine(gate, poll.again)
        window = Window(shown, again, poll.since, self._ahead)
        known = {address for refusal in earlier if not refusal.left for address in refusal.keys}
        carried = window.outstanding(earlier, *self._holdings().moves(shown, known)) if earlier else ()
        retried = {r.offered(): r for r in carried}
        mends = window.mends(earlier)
        self.news = self._news(examine(gate, [*retried, *mends, *shown]) if retried or mends else shown)
        since = self._stored.get(CURSOR, "") if CURSOR in poll.marks or CURSOR in self._stored else None

        def refusal(one: Offered) -> Refusal:
            if one in retried:
                return replace(retried[one], cause=_clean(one.cause))
            stood, fetched = window.stood(one.stated), poll.since if one in mends else since
            return Refusal(
                _clean(one.place), _clean(one.cause), one.item, one.unread, one.stated, stood, epoch, fetched
            )

        self.refusals = [refusal(one) for one in self.news.refused]


def _clean(message: object) -> str:
    return scrub(str(message).encode(errors="replace").decode())
