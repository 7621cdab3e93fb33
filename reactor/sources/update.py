"""An update: what a poll comes to, in items delivered, items refused and the move of its cursor."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.jsonvalue import decode, encode, fingerprint, text
from reactor.core.records import Ask, Question, Unit
from reactor.core.secrets import scrub
from reactor.dataflow.gateways import Gateways
from reactor.dataflow.intake import Address, Offered, examine
from reactor.dataflow.world import World
from reactor.engine.calls import Call
from reactor.engine.reconciler import Reconciler
from reactor.ledger.history import History
from reactor.ledger.holdings import holdings_of, size_of_holdings
from reactor.ledger.reader import END, Reader
from reactor.sources import removals
from reactor.sources.holdings import Holdings, News, Refusal, Window, held, holding, marked, read_refusals, too_many
from reactor.sources.poll import CURSOR, FAULT, MISSING, PASSED_OVER, REFUSED, SHOWN, Poll
from reactor.sources.source import Source
from reactor.sources.spool import Lines, Spool, bucket_of, from_line, part_of, parts_for

_SHOWN_FAULTS = 10
_LAST_SNAPSHOT = "@snapshot"  # format 2 kept this fingerprint of a whole snapshot, and no holdings
_VALIDATORS = ("@etag", "@last-modified")


class _Part(NamedTuple):
    """Of one poll, all that has to do with some of the keys. `others` are the gateway's other snapshots, by name."""

    offered: list[Offered]
    again: list[Offered]
    refusals: list[Refusal]
    holdings: Holdings
    others: dict[str, Holdings]
    is_whole: bool = True


class Update:
    """One poll of a source, held against what that source has delivered. Nothing is written until `store`."""

    def __init__(self, source: Source, poll: Poll, sources: Sequence[Source], world: World, ledger: Reader) -> None:
        self._source, self._poll, self._world, self._ledger = source, poll, world, ledger
        self._gate = world.gates[source.node.name]
        self._ahead = cache(partial(Gateways.of(world).ahead, source.node.name))
        self._stored = ledger.marks(source.cursor)
        self._missing = removals.missing_in(self._stored.get(MISSING))
        self._others = [s for s in sources if s.node is source.node and s is not source and s.is_snapshot]
        self._shows_all = source.connector.shows_all or source.is_snapshot
        self._seeded: dict[str, str] = {}
        self._refusals, self._total = read_refusals(self._stored.get(REFUSED)), 0

    @property
    def news(self) -> News:
        """As one delivery, for a caller who stores nothing."""
        deliveries = [news.delivery for news in self._weighed() if news.delivery]
        items, withdrawn = ([one for d in deliveries for one in getattr(d, side)] for side in ("items", "withdrawn"))
        return News(replace(deliveries[0], items=items, withdrawn=withdrawn) if deliveries else None, {}, [], {})

    def store(self, reconciler: Reconciler, call: Call, announce: Callable[[Question, str, Ask], None]) -> None:
        """The cursor shares a transaction with the evidence, so that a crash can neither lose nor repeat it."""
        source, poll, missing, is_idle = self._source, self._poll, dict[str, list[Address]](), True
        for news in self._weighed():
            reconciler.ledger.move_cursor(source.cursor, self._seeded | news.change)
            missing |= news.missing
            if news.delivery:
                call.gateways.add(source.node.name)
                reconciler.store(call, source.node.name, news.delivery, source.name)
                is_idle = False
        source.faults = self._faults()
        marks = poll.marks | {FAULT: "\n".join(source.faults) or None}
        marks[REFUSED] = text(self._refusals) if self._refusals else None
        # An edit of the contract may mend an item, though the source is as it was. So may other evidence.
        marks |= dict.fromkeys(_VALIDATORS if self._refusals else ())
        if missing or (self._refusals and (self._others or not (self._shows_all and self._gate.item_by_item))):
            marks[SHOWN] = None
        if poll.offered is not None:
            asker = Unit(source.node.name, source.name)
            marks[MISSING] = removals.ask(reconciler, asker, self._missing, missing, self._total, announce)
            marks |= {PASSED_OVER: text(poll.passed_over) if poll.passed_over else None, _LAST_SNAPSHOT: None}
        reconciler.ledger.move_cursor(source.cursor, {n: v for n, v in marks.items() if self._stored.get(n) != v})
        if is_idle and not (source.faults or missing):
            call.note_idle(Unit(source.node.name), "its source has nothing new")

    def _faults(self) -> list[str]:
        faults = [_clean(self._poll.fault)] if self._poll.fault else []
        faults += map(str, self._refusals[:_SHOWN_FAULTS])
        if more := self._refusals[_SHOWN_FAULTS:]:
            faults.append(f"And {len(more):,} more.")
        return faults

    def _weighed(self) -> Iterator[News]:
        """The news of each part. Once all are taken, `_refusals` are those that stand."""
        poll, epoch = self._poll, self._world.head(Unit(self._source.node.name)).epoch
        if not self._shows_all:
            self._refusals = [refusal for refusal in self._refusals if refusal.epoch == epoch]
        if poll.offered is None and (self._shows_all or poll.since is None):
            return
        earlier, self._refusals = self._refusals, []
        if self._shows_all:
            yield from self._weigh_all()
        else:
            yield from (self._weigh_window(part, earlier, epoch) for part in self._parts(earlier))

    def _parts(self, refusals: list[Refusal]) -> Iterator[_Part]:
        """A poll that is small, or that its connector holds in memory, is one part."""
        gate, poll, state = self._gate, self._poll, self._ledger.state
        names = [self._source.cursor, *(other.cursor for other in self._others if self._source.is_snapshot)]

        def made_of(offered: list[Offered], again: list[Offered], cursors: list[dict[str, str]]) -> _Part:
            own, *others = (Holdings(gate, self._ahead, marks) for marks in cursors)
            self._total = self._total or len(own)
            return _Part(offered, again, refusals, own, {s.name: h for s, h in zip(self._others, others, strict=False)})

        spools = [found for found in (poll.offered, poll.again) if isinstance(found, Spool)]
        count = max(found.parts for found in spools) if spools else 1
        if spools and all(found.divisible for found in spools) and _LAST_SNAPSHOT not in self._stored:
            sizes = [size_of_holdings(self._ledger, name) for name in names]
            count = max(count, *(parts_for(*size) for size in sizes))
            spooled = [self._spooled(name, state) for name in names] if count > 1 else []
            if spooled and all(lines.divisible for lines in spooled):
                self._total = len(spooled[0])
                self._ahead()  # as it is before the first part is stored
                for n in self._world.cache.in_turn(range(count)):
                    self._source.connector.pace(f"storing `{self._source.name}`", n, count)
                    offered, again = (_offered_in(side, n, count) for side in (poll.offered, poll.again))
                    cursors = [dict(map(decode, lines.lines(n, count))) for lines in spooled]
                    own = [r for r in refusals if part_of(spools[0].bucket(r.item), count) == n]
                    yield made_of(offered, again, cursors)._replace(refusals=own, is_whole=False)
                return
        offered = list(poll.offered or ())
        again = offered if poll.again is poll.offered else list(poll.again)
        yield made_of(offered, again, [self._ledger.cursor(name) for name in names])

    def _spooled(self, cursor: str, state: Path) -> Lines:
        lines = Lines(self._gate, state)
        for mark, value in holdings_of(self._ledger, cursor):
            lines.add(encode([mark, value]) + b"\n", lines.bucket(held(self._gate, value).item))
        return lines

    def _weigh_all(self) -> Iterator[News]:
        """What is gone from a snapshot comes last, since that rests on what any part refuses, and on how much goes."""
        refused, gone = list[Offered](), Lines(self._gate, self._ledger.state)
        for part in self._parts([]):
            examined = examine(self._gate, part.offered)
            if self._source.is_snapshot and not part.is_whole:
                for mark, value in part.holdings.without_successor(examined).items():
                    is_shared = any(mark in other for other in part.others.values())
                    gone.add(encode([mark, value, is_shared]) + b"\n", bucket_of(mark))
            yield (news := self._news(part, examined))
            refused += news.refused
        if gone:  # once to count them, and once to remove those that need not wait
            going = [mark for news in self._removals(gone, refused, lambda marks: marks) for mark in news.missing]
            spared = set(self._spared(going))
            # In a gateway that takes items one by one, no rule can refuse a removal.
            yield from self._removals(gone, refused, lambda marks: [mark for mark in marks if mark in spared])
        self._refusals = [Refusal(_clean(one.place), _clean(one.cause)) for one in refused]

    def _removals(
        self, gone: Lines, refused: list[Offered], spared: Callable[[list[str]], list[str]]
    ) -> Iterator[News]:
        for part in self._world.cache.in_turn(range(gone.parts)):
            rows = list(map(decode, gone.lines(part, gone.parts)))
            own = Holdings(self._gate, self._ahead, {mark: value for mark, value, _ in rows})
            shared = Holdings(self._gate, self._ahead, {mark: value for mark, value, is_shared in rows if is_shared})
            yield own.news(refused, True, spared, {"": shared})

    def _spared(self, going: list[str]) -> list[str]:
        return too_many(going, self._total, set(self._missing.marks)) if going else []

    def _news(self, part: _Part, examined: list[Offered]) -> News:
        holdings = part.holdings
        if _LAST_SNAPSHOT in self._stored:
            self._seeded = self._last_snapshot(examined)
            holdings = Holdings(self._gate, self._ahead, self._ledger.cursor(self._source.cursor) | self._seeded)
            self._total = len(holdings)
        return holdings.news(examined, self._source.is_snapshot, self._spared, part.others)

    def _last_snapshot(self, examined: list[Offered]) -> dict[str, str]:
        """The holdings of a source that format 2 knew by one fingerprint, from the evidence that it delivered."""
        node, wanted = self._gate.node, self._stored[_LAST_SNAPSHOT]
        items = [one.item for one in examined]
        if fingerprint(items) != wanted:
            history = History(self._ledger)
            snapshots = (d.items for d in history.evidence(node.name, END) if d.snapshot)
            pruned = next(snapshots, []) if history.horizon else []
            items = next((found for found in snapshots if fingerprint(found) == wanted), pruned)
        found = marked(examine(self._gate, [Offered("", item) for item in items]))
        # Another source's snapshot may have erased them, so a gateway that can tell what is new gets them all again.
        unlike_any_shown = "-2" if node.body.kind == "upsert" else ""
        return {mark + unlike_any_shown: holding(one) for mark, one in found.items()}

    def _weigh_window(self, part: _Part, earlier: list[Refusal], epoch: int) -> News:
        """The refusals of a source that moves on are carried over, and tried again in case the contract has changed."""
        gate, poll = self._gate, self._poll
        shown = examine(gate, part.offered)
        again = shown if part.again is part.offered else examine(gate, part.again)
        window = Window(shown, again, poll.since, self._ahead)
        known = {address for refusal in earlier if not refusal.left for address in refusal.keys}
        carried = window.outstanding(part.refusals, *part.holdings.moves(shown, known)) if part.refusals else ()
        retried = {r.offered(): r for r in carried}
        mends = window.mends(earlier) if again else []
        news = self._news(part, examine(gate, [*retried, *mends, *shown]) if retried or mends else shown)
        since = self._stored.get(CURSOR, "") if CURSOR in poll.marks or CURSOR in self._stored else None

        def refusal(one: Offered) -> Refusal:
            if one in retried:
                return replace(retried[one], cause=_clean(one.cause))
            stood, fetched = window.stood(one.stated), poll.since if one in mends else since
            return Refusal(
                _clean(one.place), _clean(one.cause), one.item, one.unread, one.stated, stood, epoch, fetched
            )

        self._refusals += map(refusal, news.refused)
        return news


def _offered_in(offered: object, part: int, count: int) -> list[Offered]:
    return list(map(from_line, offered.lines(part, count))) if isinstance(offered, Spool) else []


def _clean(message: object) -> str:
    return scrub(str(message).encode(errors="replace").decode())
