"""The table of a keyed node's instances or of a collection's items, from a sheet that follows the ledger."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import NamedTuple

from msgspec.structs import replace

from reactor.core.errors import NotFoundError, ReactorError
from reactor.core.jsonvalue import Json, Object, decode
from reactor.core.plan import ATOMIC, Node
from reactor.core.records import Unit
from reactor.dataflow.partial import UNFINISHED, Gaps
from reactor.inspector.fields import choices_of, declared_fields
from reactor.inspector.graph import gaps_at, rejected
from reactor.inspector.judgements import every_label, labels
from reactor.inspector.question import Clipper, Question, page_at
from reactor.ledger.format import decode_patch
from reactor.ledger.history import AsOf, History
from reactor.ledger.reader import BEHIND, Reader
from reactor.ledger.sheet import Sheet, Wanted
from reactor.project.archives import Reading
from reactor.queries.tables import Row, Table

ROWS = 50
_KEPT = 6  # sheets
_RECENT, _FAR = 1000, 20_000  # entries
_PATIENCE = 1.5  # seconds, after which the page is told how far the copying has come
_CELL, _LEAD = 240, 60  # characters
_GONE = object()


class Subject(NamedTuple):
    """Whose rows they are. With no `facet` they are the node's instances, and else the items of one unit."""

    node: Node
    key: str = ""
    facet: str = ""

    @classmethod
    def of(cls, then: AsOf, question: Question) -> "Subject":
        node, facet = then.node(question.node or ""), question.facet
        if (facet not in node.collections and node.edition >= 3) if facet else not node.keyed:
            raise NotFoundError(f"`{node.name}` has no {f'collection `{facet}`' if facet else 'instances'}.")
        return cls(node, (question.key or "") if facet and node.keyed else "", facet)


class Copying(Exception):
    """The sheet is not yet filled. It has so many `rows`, and the `first` of them can be shown meanwhile."""

    def __init__(self, rows: int, first: list[tuple[str, Object]]) -> None:
        self.rows, self.first = rows, first


class Sheets:
    """Those that were used last. The present and the past of a table each have their own."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._lock = reading, threading.Lock()
        self._kept: dict[object, _Follower] = {}

    @contextmanager
    def of(self, then: AsOf, subject: Subject, waits: bool = False) -> Iterator[Sheet]:
        """As of `then`, and for this thread alone. Raises `Copying`, unless it `waits` for that to end."""
        name = subject.node.name, subject.node.fingerprint, *subject[1:], then.is_now, then.history.horizon
        with self._lock:
            follower = self._kept.pop(name, None)
            if follower is None or follower.is_far_from(then):
                follower = _Follower(self._reading, subject, then.at)
            self._kept = dict([*self._kept.items(), (name, follower)][-_KEPT:])
        if not follower.filled.wait(None if waits else _PATIENCE):
            raise Copying(follower.sheet.size, follower.first)
        try:
            with follower.lock:
                follower.move_to(then)
                yield follower.sheet
        except ReactorError:
            with self._lock:
                self._kept.pop(name, None)
            raise


class _Follower:
    """Fills a sheet in a thread of its own. From then on, only the rows that receipts touch are copied again."""

    def __init__(self, reading: Reading, subject: Subject, at: int) -> None:
        self._subject, self._at, self._marked_at = subject, at, -1
        self._fault: Exception | None = None
        self.sheet = Sheet(choices_of(subject.node, subject.facet))
        self.first: list[tuple[str, Object]] = []
        self.filled, self.lock = threading.Event(), threading.Lock()
        threading.Thread(target=self._fill, args=[reading], daemon=True).start()

    def is_far_from(self, then: AsOf) -> bool:
        """Whether filling another sheet is quicker than copying each row that has moved."""
        return then.is_now and self.filled.is_set() and then.at - self._at > max(_FAR, self.sheet.size // 4)

    def move_to(self, then: AsOf) -> None:
        if self._fault:
            raise self._fault if isinstance(self._fault, ReactorError) else _unreadable(self._subject)
        if then.is_now and then.at < self._marked_at:  # a later question has come first
            return
        if then.at != self._at:
            self._copy(then, *sorted((self._at, then.at)))
        if then.at != self._marked_at:
            self.sheet.mark(*marks_at(then, self._subject))
        self._at = self._marked_at = then.at

    def _copy(self, then: AsOf, after: int, until: int) -> None:
        """The rows that were touched between two entries, as they stood `then`, which is one of the two."""
        node = self._subject.node
        if self._subject.facet:
            self.sheet.put(_moved_items(then, self._subject, after, until))
            return
        between = then.history.entries(node.name, None, "receipt", "correction", after=after, until=until)
        if keys := {entry.key for entry, *_ in between} - {""}:
            self.sheet.put((key, _instance(then, node, key)) for key in keys)
            self.sheet.label(labels(then, node, keys))

    def _fill(self, reading: Reading) -> None:
        try:
            with reading() as ledger:
                then = History(ledger).as_of(self._at)
                # The present is read from the tables, and `move_to` goes back from there if it must.
                # They have nothing of a node whose name another has taken.
                if then.head - then.at <= _RECENT and "@" not in self._subject.node.name:
                    then = then.history.as_of()
                self._at = then.at
                rows = _every(then, self._subject)
                self.first = list(islice(rows, ROWS))
                self.sheet.put(chain(self.first, rows))
                self.sheet.label(() if self._subject.facet else every_label(then, self._subject.node))
        except Exception as error:  # a damaged ledger can break this in any way, and the page must say so
            self._fault = error
        finally:
            self.filled.set()


def _unreadable(subject: Subject) -> ReactorError:
    return ReactorError(f"The rows of `{subject.node.name}` cannot be read. Proof says whether the ledger is damaged.")


def _every(then: AsOf, subject: Subject) -> Iterator[tuple[str, Object]]:
    """An instance that has failed or waits is a row though it has no truth."""
    node, key, facet = subject
    if facet:
        yield from ((name, as_fields(decode(item))) for name, item in then.items(Unit(node.name, key), facet))
        return
    lacking = {key for key, *_ in then.units(node.name, *BEHIND) if key}
    if node.collections:
        held = ((unit.key, truth.value()) for unit, truth in then.truths(node.name).items())
    else:
        held = ((key, decode(fields or "{}")) for key, fields in then.texts(node.name))
    for key, fields in held:
        lacking.discard(key)
        yield from [(key, fields)] * bool(key)
    yield from ((key, {}) for key in lacking)


def _instance(then: AsOf, node: Node, key: str) -> Object | None:
    truth, last = then.truths(node.name, key), then.receipt(node.name, key)
    absent: Object | None = {} if last and last.status in BEHIND else None
    return next((held.value() for held in truth.values()), absent)


def _moved_items(then: AsOf, subject: Subject, after: int, until: int) -> Iterator[tuple[str, Object | None]]:
    node, key, facet = subject
    between = then.history.entries(node.name, key, "receipt", after=after, until=until, data=True)
    items: Object = {}
    for receipt, _, data in between:
        if receipt.status == "rendered" and data:
            patch = decode_patch(data)
            items |= patch.put.get(facet, {}) | dict.fromkeys(patch.drop.get(facet, ()), _GONE)
        elif receipt.retired:  # which says nothing of the items that it had
            items |= {name: _GONE for name, _ in then.history.as_of(receipt.seq - 1).items(receipt.unit, facet)}
    if items and then.at == after:
        items = dict.fromkeys(items, _GONE) | {
            name: decode(item) for name, item in then.items(Unit(node.name, key), facet) if name in items
        }
    yield from ((name, None if item is _GONE else as_fields(item)) for name, item in items.items())


def as_fields(item: Json) -> Object:
    return item if isinstance(item, dict) else {"value": item}


def marks_at(then: AsOf, subject: Subject) -> tuple[dict[str, list[str]], list[str]]:
    """By key, and those that every row has."""
    node, key, facet = subject
    behind = [(unit, status) for unit, status in gaps_at(then).behind() if status != UNFINISHED]
    gaps, marks = Gaps(then.plan, behind), defaultdict[str, list[str]](list)
    if facet:
        return {}, ["partial"] * gaps.lacks(node.name, key)
    refused = rejected(then, node.name)
    for unit, status in behind:
        if unit.node == node.name:
            marks[unit.key].append("rejected" if unit.key in refused else status)
    on_all = ["partial"] * gaps.lacks(node.name, "")
    for instance in () if on_all else {unit.key for unit, _ in behind}:
        if gaps.lacks(node.name, instance):
            marks[instance].append("partial")
    return marks, on_all


def table(sheets: Sheets, then: AsOf, question: Question) -> Object:
    """`size` is that of a page, and `all` how many rows there are with no filter."""
    subject, wanted = Subject.of(then, question), question.wanted
    try:
        with sheets.of(then, subject) as sheet:
            return _page(sheet, subject, wanted, question.offset)
    except Copying as copying:
        if wanted != Wanted() or question.offset or not copying.first:
            raise
        with closing(Sheet(choices_of(subject.node, subject.facet))) as sheet:
            sheet.put(copying.first)
            sheet.label(() if subject.facet else labels(then, subject.node, (key for key, _ in copying.first)))
            sheet.mark(*marks_at(then, subject))
            return {"copying": copying.rows, "first": _page(sheet, subject, wanted, 0)}


def _page(sheet: Sheet, subject: Subject, wanted: Wanted, offset: int) -> Object:
    counts = sheet.counts(wanted)
    page = page_at(counts.total, offset, ROWS)
    rows = list(sheet.rows(wanted, page["offset"], ROWS)) if counts.total else []
    columns, size = columns_of(subject, list(sheet.columns)), sheet.size
    words = f"{wanted.search} {' '.join(wanted.having.values())}".lower().split()
    shown = [
        {"key": key, "marks": marks, "fields": {f: _cell(fields[f], words) for f in columns if f in fields}}
        for key, fields, marks in rows
    ]
    choices = [[field, list(counts.choices[field].items())] for field in columns if field in counts.choices]
    return page | {"all": size, "columns": columns, "choices": choices, "marks": counts.marks, "rows": shown}


def columns_of(subject: Subject, seen: list[str]) -> list[str]:
    """Declared fields first, in the contract's order. The field that an item is keyed by is the key's column."""
    declared = list(declared_fields(subject.node, subject.facet))
    fields = [*declared, *sorted(set(seen) - set(declared))]
    return [field for field in fields if (field,) != subject.node.collections.get(subject.facet)]


def _cell(value: Json, words: list[str]) -> Json:
    """Of a long text, the part in which the first of the words stands."""
    if not isinstance(value, str):
        return Clipper()(value, _CELL)
    if len(value) <= _CELL:
        return value
    lower = value.lower()
    start = max(0, min((at for word in words if (at := lower.find(word)) >= 0), default=0) - _LEAD)
    return "…" * bool(start) + value[start : start + _CELL] + "…" * (start + _CELL < len(value))


class Chosen(Table):
    """The rows that the page's filters leave, in its order, for a download."""

    def __init__(self, sheets: Sheets, ledger: Reader, question: Question) -> None:
        then = History(ledger).as_of(question.at)
        self._sheets, self._subject, self._wanted = sheets, Subject.of(then, question), question.wanted
        node, _, facet = self._subject
        # An instance's items have the columns that they would have in a node that is not keyed.
        shaped = replace(node, needs=()) if facet else node
        super().__init__(ledger, shaped, facet or ATOMIC, at=question.at)

    def rows(self) -> Iterator[Row]:
        with self._sheets.of(self._then, self._subject, waits=True) as sheet:
            for key, fields, marks in sheet.rows(self._wanted):
                yield Row(key, fields, " ".join(marks))
