"""A sheet: a scratch copy of one table's rows, laid out so that SQLite can search, filter, count and sort them.

The ledger keeps a row as JSON, and indexes for every field would tax each commit for the sake of a page that is
seldom open. A sheet lives in a temporary file that has no name, and goes when it is closed.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from itertools import chain, islice
from typing import Any, NamedTuple

from reactor.core.errors import StateError
from reactor.core.jsonvalue import Json, Object, decode, encode, text
from reactor.ledger.reader import marks as places

MOST_COLUMNS = 100  # the words of further fields are still found by a search
NONE = ""  # the choice of a row that has none of those declared
_BATCH, _SORTED_BY, _MOST_VALUES = 2000, 64, 30_000
_MARKS = "mark || ' ' || label"
_DIGITS = re.compile(r"([0-9]+)")
_LENGTHS = [f"{length:02}" for length in range(100)]
_NUMBER = re.compile(r"[-+]?(?:([0-9]{1,19})|[0-9]*\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?)")
_YEAR = re.compile(r"[1-9][0-9]{3}")
_COMPARISON = re.compile(r"([<>]=?|=)\s*(\S.*)|(\S+?)\s*\.\.\s*(\S+)")
# What is sorted and counted stands apart from what is searched and shown, so that a scan of it reads few pages.
_TABLES = """
PRAGMA page_size = 32768; PRAGMA journal_mode = OFF; PRAGMA cache_size = -65536;
CREATE TABLE rows (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, rank TEXT, lot INTEGER, mark TEXT, label TEXT);
CREATE TABLE texts (id INTEGER PRIMARY KEY, rest TEXT);
CREATE TABLE held (id INTEGER PRIMARY KEY, value BLOB);
CREATE TABLE found (id INTEGER PRIMARY KEY);
"""


class Wanted(NamedTuple):
    """Rows that hold all the words of `search`, and pass each filter. A `sort` that starts with `-` descends.

    `among` has the choices that a closed field may have, and `having` the words or the comparison for another field.
    """

    search: str = ""
    among: Mapping[str, Sequence[str]] = {}
    having: Mapping[str, str] = {}
    marks: Sequence[str] = ()
    sort: str = ""


class Row(NamedTuple):
    key: str
    fields: Object
    marks: list[str]


class Counts(NamedTuple):
    """How many rows match. Those by choice and by mark leave out their own filter, so they say what a click gives."""

    total: int
    choices: dict[str, dict[str, int]]
    marks: dict[str, int]


def words_in(value: Json, name: str = "") -> str:
    """What a search can find: values, and never the names of fields. A flag that is set goes by its name."""
    if isinstance(value, str):
        return value.lower()
    if isinstance(value, dict):
        return "\n".join(words_in(member, field) for field, member in value.items())
    if isinstance(value, list):
        return "\n".join(words_in(element, name) for element in value)
    return name.lower() if value is True else "" if value is None or value is False else str(value)


def natural(words: str) -> str:
    """What text is sorted by, so that t2 stands before t10."""
    return _naturals([words])[0]


def _naturals(texts: Sequence[str]) -> list[str]:
    """They are worked on as one text, which is much quicker."""
    pieces = _DIGITS.split("\0".join([one.replace("\0", " ") for one in texts]).lower())
    numbers = [digits.lstrip("0")[:99] for digits in pieces[1::2]]
    pieces[1::2] = [_LENGTHS[len(digits)] + digits for digits in numbers]
    return "".join(pieces).split("\0")


def _number(value: Json) -> int | float | None:
    """Text that is a plain number counts as one, since a spreadsheet's undeclared columns are all text."""
    if isinstance(value, str):
        if not (found := _NUMBER.fullmatch(value)):
            return None
        return float(value) if not found[1] else whole if abs(whole := int(value)) < 2**63 else None
    if isinstance(value, (int, float)):
        return value if abs(value) < 2**63 else float(max(min(value, 10**308), -(10**308)))
    return None


class Sheet:
    """`choices` has the closed fields, each with its choices in order. One thread at a time may use it."""

    def __init__(self, choices: Mapping[str, Sequence[Json]]) -> None:
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._database.executescript(_TABLES)
        self._places = {field: {encode(c): n for n, c in enumerate(some)} for field, some in choices.items()}
        self.choices = {field: [c if isinstance(c, str) else text(c) for c in cs] for field, cs in choices.items()}
        self.columns: dict[str, int] = {}
        self.size = self._last_id = 0
        self._marks: Mapping[str, str] = {}
        self._on_all: list[str] = []
        self._searched: object = None
        self._tallied: tuple[object, list[Any]] = None, []
        for field in islice(choices, MOST_COLUMNS):
            self._add_column(field)

    def put(self, rows: Iterable[tuple[str, Object | None]]) -> None:
        """Takes each key once. With None for its fields, the row goes."""
        unread, was_empty = iter(rows), not self.size
        with self._writing():
            while batch := list(islice(unread, _BATCH)):
                if not was_empty:
                    self._remove([key for key, _ in batch])
                if kept := {key: fields for key, fields in batch if fields is not None}:
                    self._insert(list(kept), list(kept.values()))
                self._searched, self._tallied = None, (None, [])

    def mark(self, marks: Mapping[str, Sequence[str]], on_all: Sequence[str] = ()) -> None:
        """Replaces the rows' marks, such as `failed`."""
        now = {key: " ".join(given) for key, given in marks.items()}
        moved = [(now.get(k, ""), k) for k in now.keys() | self._marks.keys() if now.get(k) != self._marks.get(k)]
        self._marks, self._on_all = now, list(on_all)
        if moved:
            with self._writing():
                self._database.executemany("UPDATE rows SET mark = ? WHERE key = ?", moved)
            self._tallied = None, []

    def label(self, labels: Iterable[tuple[str, Sequence[str]]]) -> None:
        """Gives rows the marks that they keep until they are put again, such as `corrected`."""
        with self._writing():
            self._database.executemany("UPDATE rows SET label = ? WHERE key = ?", ((" ".join(m), k) for k, m in labels))
        self._tallied = None, []

    def counts(self, wanted: Wanted) -> Counts:
        closed = [field for field in self.columns if field in self.choices]
        found = self._search(wanted)
        columns = ", ".join(["mark", "label", *(f"c{self.columns[field]}" for field in closed)])
        if self._tallied[0] != (asked := (found, found and self._searched)):
            self._index(columns)
            query = f"SELECT count(*), {columns} FROM rows WHERE {found or 'true'} GROUP BY {columns}"
            self._tallied = asked, self._run(query)
        total, choices, marks = 0, {field: Counter[str]() for field in closed}, Counter[str]()
        for count, state, label, *numbers in self._tallied[1]:
            mark = f"{state} {label}"
            chosen = {f: NONE if n is None else self.choices[f][n] for f, n in zip(closed, numbers, strict=True)}
            unmet = {f for f, choice in chosen.items() if wanted.among.get(f) and choice not in wanted.among[f]}
            is_marked = self._is_marked(mark, wanted)
            total += count * (is_marked and not unmet)
            marks.update(dict.fromkeys(self._marks_of(mark), count * (not unmet)))
            for field, choice in chosen.items():
                choices[field][choice] += count * (is_marked and unmet <= {field})
        listed = {f: {c: choices[f][c] for c in [*self.choices[f], *[NONE] * (NONE in choices[f])]} for f in closed}
        return Counts(total, listed, dict(marks))

    def rows(self, wanted: Wanted, offset: int = 0, limit: int = -1) -> Iterator[Row]:
        field, direction = wanted.sort.removeprefix("-"), "DESC" if wanted.sort.startswith("-") else "ASC"
        by = [f"c{self.columns[field]}"] if field in self.columns else []
        self._index(", ".join([*by, "rank", "key"]))
        order = ", ".join([*(f"{c} {direction} NULLS LAST" for c in by), f"rank {direction}", f"key {direction}"])
        query = f"SELECT id FROM rows WHERE {self._where(wanted)} ORDER BY {order} LIMIT {limit} OFFSET {offset}"
        with self._explained():
            cursor = self._database.execute(query)
            while batch := cursor.fetchmany(_BATCH):
                yield from self._read([row_id for (row_id,) in batch])

    def shuffled(self) -> Iterator[tuple[str, list[str]]]:
        """Each key with its marks, in an order that is as good as random, and that no other row can change."""
        self._index("lot")
        with self._explained():
            for key, mark in self._database.execute(f"SELECT key, {_MARKS} FROM rows ORDER BY lot"):
                yield key, self._marks_of(mark)

    def close(self) -> None:
        self._database.close()

    def _insert(self, keys: list[str], batch: list[Object]) -> None:
        """It goes a column at a time, so that little is done in Python for each cell."""
        if unseen := set().union(*batch) - self.columns.keys():
            for fields in batch:
                if not unseen.isdisjoint(fields):
                    self._add_columns(fields)
        ids = range(self._last_id + 1, self._last_id + 1 + len(keys))
        lots = [int.from_bytes(blake2b(key.encode(), digest_size=6).digest()) for key in keys]
        rows = [ids, keys, _naturals(keys), lots, [self._marks.get(key, "") for key in keys], [""] * len(keys)]
        rest = [key.lower() for key in keys]
        if len(self.columns) >= MOST_COLUMNS:
            others = ({f: v for f, v in fields.items() if f not in self.columns} for fields in batch)
            rest = [f"{key}\n{words_in(more)}" for key, more in zip(rest, others, strict=True)]
        texts = [ids, rest]
        for field in self.columns:
            values = [fields.get(field) for fields in batch]
            words = [v.lower() if isinstance(v, str) else words_in(v, field) for v in values]
            texts.append(words)
            rows.append(self._ranks(field, values, words))
        self._append("rows", rows)
        self._append("texts", texts)
        self._append("held", [ids, list(map(encode, batch))])
        self._last_id += len(keys)
        self.size += len(keys)

    def _append(self, table: str, columns: Sequence[Sequence[object]]) -> None:
        """Many rows to a statement, since each one has to wait for the interpreter's lock again."""
        cells = chain.from_iterable(zip(*columns, strict=True))
        while some := list(islice(cells, _MOST_VALUES // len(columns) * len(columns))):
            listed = ", ".join([f"({places(columns)})"] * (len(some) // len(columns)))
            self._database.execute(f"INSERT INTO {table} VALUES {listed}", some)

    def _remove(self, keys: list[str]) -> None:
        ids = [row_id for (row_id,) in self._run(f"SELECT id FROM rows WHERE key IN ({places(keys)})", *keys)]
        self.size -= len(ids)
        for table in ("rows", "texts", "held"):
            self._run(f"DELETE FROM {table} WHERE id IN ({places(ids)})", *ids)

    def _add_columns(self, fields: Object) -> None:
        for field, value in fields.items():
            if field not in self.columns and value is not None and len(self.columns) < MOST_COLUMNS:
                if isinstance(value, bool):
                    self.choices[field], self._places[field] = ["true", "false"], {b"true": 0, b"false": 1}
                self._add_column(field)

    def _add_column(self, field: str) -> None:
        """Columns go by number, so that no name of a user's is written into SQL."""
        number = self.columns[field] = len(self.columns)
        self._run(f"ALTER TABLE rows ADD COLUMN c{number}")
        self._run(f"ALTER TABLE texts ADD COLUMN t{number} TEXT DEFAULT ''")

    def _ranks(self, field: str, values: list[Json], words: list[str]) -> list[Any]:
        """What each cell is sorted and compared by. For a choice, that is its place among those declared."""
        if field in self._places:
            return list(map(self._places[field].get, map(encode, values)))
        numbers = list(map(_number, values))
        others = iter(_naturals([said[:_SORTED_BY] for said, n in zip(words, numbers, strict=True) if n is None]))
        return [next(others) or None if n is None else n for n in numbers]

    def _search(self, wanted: Wanted) -> str:
        """Notes the rows that hold the words and pass the comparisons, and gives the condition that picks them."""
        having = {field: said.strip() for field, said in wanted.having.items() if field in self.columns}
        words = wanted.search.lower().split()
        if not words and not any(having.values()):
            return ""
        if self._searched != (words, having):
            every = ["rest", *(f"t{number}" for number in self.columns.values())]
            tests: list[tuple[str, Sequence[object]]] = [_holding(every, word) for word in words]
            for field, said in having.items():
                tests += _passing(self.columns[field], said)
            where, values = " AND ".join(f"({test})" for test, _ in tests), [v for _, some in tests for v in some]
            self._searched = None
            self._run("DELETE FROM found")
            self._run(f"INSERT INTO found SELECT id FROM texts WHERE {where}", *values)
            self._searched = words, having
        return "id IN found"

    def _where(self, wanted: Wanted) -> str:
        tests = [self._search(wanted) or "true"]
        for field, listed in wanted.among.items():
            if listed and field in self.choices and field in self.columns:
                numbers = [n for n, choice in enumerate(self.choices[field]) if choice in listed] + [-1] * (
                    NONE in listed
                )
                tests.append(f"coalesce(c{self.columns[field]}, -1) IN ({', '.join(map(str, numbers))})")
        if not self._is_marked("", wanted):
            words = [mark for mark in wanted.marks if mark.isascii() and mark.isalpha()]  # as Reactor's own all are
            held = [f"instr(' ' || {_MARKS} || ' ', ' {word} ')" for word in words]
            tests.append(f"({' OR '.join(held) or 'false'})")
        return " AND ".join(tests)

    def _marks_of(self, mark: str) -> list[str]:
        return list(dict.fromkeys([*mark.split(), *self._on_all]))

    def _is_marked(self, mark: str, wanted: Wanted) -> bool:
        return not wanted.marks or any(one in wanted.marks for one in self._marks_of(mark))

    def _read(self, ids: list[int]) -> Iterator[Row]:
        query = f"SELECT id, key, value, {_MARKS} FROM rows JOIN held USING (id) WHERE id IN ({places(ids)})"
        found = {n: Row(key, decode(value), self._marks_of(mark)) for n, key, value, mark in self._run(query, *ids)}
        return (found[row_id] for row_id in ids)

    def _index(self, columns: str) -> None:
        """Made when it is first of use, and kept up from then on."""
        self._run(f"CREATE INDEX IF NOT EXISTS by_{columns.replace(', ', '_')} ON rows ({columns})")

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._explained():
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._explained():
            self._database.execute("BEGIN")
            try:
                yield
            finally:
                self._database.commit()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StateError(f"Cannot lay out the table: {error}. Check the room in TMPDIR.") from None


def _holding(columns: Sequence[str], word: str) -> tuple[str, Sequence[object]]:
    return " OR ".join(f"instr({column}, ?)" for column in columns), [word] * len(columns)


def _passing(number: int, said: str) -> list[tuple[str, Sequence[object]]]:
    """`>5`, `=open` and `2026-01..2026-03` compare. Anything else is words that the cell must hold."""
    if not (found := _COMPARISON.fullmatch(said)):
        return [_holding([f"t{number}"], word) for word in said.lower().split()]
    if found[1] == "=" and _number(found[2]) is None:
        return [(f"t{number} = ?", [found[2].lower()])]
    bounds = [(found[1], found[2])] if found[1] else [(">=", found[3]), ("<=", found[4])]
    cell, tests, values = f"c{number}", [], list[object]()
    for sign, bound in bounds:
        # Text is compared as far as the bound goes, so a month covers its days. A number is compared with numbers,
        # and if it is a year, with dates too.
        amount, ranked = _number(bound), natural(bound)
        is_year = sign != "=" and _YEAR.fullmatch(bound)
        comparable = "true" if amount is None else f"{cell} GLOB '04????-*'" if is_year else "false"
        as_text = f"{comparable} AND substr({cell}, 1, {len(ranked)}) {sign} ?"
        tests.append(f"CASE typeof({cell}) WHEN 'text' THEN {as_text} ELSE {cell} {sign} ? END")
        values += [ranked, amount]
    return [(f"id IN (SELECT id FROM rows WHERE {' AND '.join(tests)})", values)]
