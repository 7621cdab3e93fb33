"""Making a database's table equal to a node's, in one transaction that writes only the rows that differ.

Values are bound, and names are quoted. Since a row is compared before it is written, a second delivery does nothing.
"""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, OperationalError, SQLAlchemyError

from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Json, digest
from reactor.core.records import Unit
from reactor.ledger.reader import Reader
from reactor.project.config import Notify
from reactor.project.databases import cause_of, engine_for
from reactor.project.project import Project
from reactor.queries.tables import KEY, STATE, Column, Layout, Row, Table, as_text, subject
from reactor.queries.truths import plan_or_empty
from reactor.targets.target import Fault
from reactor.targets.written import Written

_T = TypeVar("_T")
_BATCH = 500
_MOST_FOLLOWED = 50_000  # changed rows. Past that, all are compared
_LONGEST_NAME, _LONGEST_KEY = 63, 2000  # bytes, which PostgreSQL's names and indexes hold
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
# SQLAlchemy would take the last two for its own placeholders, even between quotes.
_UNQUOTABLE = re.compile(r"[\x00-\x1f]|%(?=\()|(?<=__)\[")
_TEXT, _WHOLE, _REAL = "TEXT", "BIGINT", "DOUBLE PRECISION"
_TYPES = {"boolean": "BOOLEAN", "integer": _WHOLE, "long": _WHOLE, "number": _REAL, "date": "DATE"}


class _Kept(NamedTuple):
    """A column of the database, and the one of the node that it holds. With none, its field has gone."""

    name: str
    type: str
    source: Column | None


class _Known(NamedTuple):
    """How a delivery left the table, when entry `seq` was the ledger's last."""

    seq: int
    state: str
    split_gaps: set[Unit]
    layout: Layout
    columns: list[_Kept]
    found: "_Found"


class _Found(NamedTuple):
    """`mark` is the name of the primary key, which says who made the table."""

    mark: str
    types: dict[str, str]


class SqlTable:
    """The first `catch_up` compares every row, and each later one only those that the ledger says have changed."""

    def __init__(self, project: Project, entry: Notify, address: str) -> None:
        self.project, self._entry, self._address = project, entry, address
        self.statements, self.abandoned = 0, False
        schema, _, self._name = entry.table.rpartition(".")
        self._schema = schema or None
        self._engine: sa.Engine | None = None
        self._known: _Known | None = None

    def catch_up(self) -> None:
        """Raises `Fault`."""
        try:
            self._engine = self._engine or self._opened()
            with self._engine.begin() as self._connection:
                self._take_turn()
                # Only now, so that of two deliveries the later one has the later truth.
                with self.project.reading() as ledger:
                    self._known = self._deliver(ledger)
                self._heard()
        except Fault:
            raise
        except (ReactorError, OSError) as error:
            raise Fault(str(error).rstrip("."), quick=False) from None
        except SQLAlchemyError as error:
            is_passing = isinstance(error, OperationalError) or (
                isinstance(error, DBAPIError) and error.connection_invalidated
            )
            raise Fault(cause_of(error).rstrip("."), quick=is_passing) from None

    def _opened(self) -> sa.Engine:
        engine = engine_for(self._address, self.project.root)
        if engine.name == "sqlite":
            file = engine.url.database or ":memory:"
            if file == ":memory:" or (path := Path(file).resolve()).is_relative_to(self.project.state):
                raise Fault("its database must be a file outside the state directory", quick=False)
            path.parent.mkdir(parents=True, exist_ok=True)
        sa.event.listen(engine, "before_cursor_execute", self._heard)
        return engine

    def _heard(self, *_: object) -> None:
        """A thread cannot be cancelled, so it stops at its next statement."""
        if self.abandoned:
            raise Fault("it was given up")
        self.statements += 1

    def _take_turn(self) -> None:
        """A killed process's transaction may still be ending. Readers are not held up."""
        if self._connection.dialect.name == "sqlite":
            self._connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            turn = sa.cast(int(digest(self._name.encode())[:15], 16), sa.BigInteger)
            self._connection.execute(sa.select(sa.func.set_config("lock_timeout", "10s", True)))
            self._connection.execute(sa.select(sa.func.pg_advisory_xact_lock(turn)))

    def _deliver(self, ledger: Reader) -> _Known:
        entry, known = self._entry, self._known
        named = f"{entry.node}.{entry.facet}" if entry.facet else entry.node
        table = Table(ledger, *subject(plan_or_empty(ledger), named), settled=True)
        found = self._own(f"reactor_{next(ledger.entries()).hash[:16]}_")
        if known and (known.found, known.state, known.split_gaps) == (found, table.state, table.split_gaps):
            keys = table.changed_since(known.seq, _MOST_FOLLOWED)
            if keys is not None and all(_fits(known, key, table.row(key)) for key in keys):
                self._write(known.columns, ((key, table.row(key)) for key in keys))
                return known._replace(seq=ledger.end())
        layout = table.layout
        columns = self._shaped(found, layout)
        self._write(columns, ((row.key, row) for row in table.rows()))
        self._delete_strays(table)
        return _Known(ledger.end(), table.state, table.split_gaps, layout, columns, self._own(found.mark))

    def _own(self, start: str) -> _Found:
        """The table as it is, which is made if there is none."""
        if not sa.inspect(self._connection).has_table(self._name, self._schema):
            # The last part is new each time, since a renamed table keeps the name of its index.
            mark = sa.PrimaryKeyConstraint(KEY, name=start + os.urandom(4).hex())
            key = sa.Column(KEY, sa.Text, quote=True)
            sa.Table(self._name, sa.MetaData(), key, mark, schema=self._schema).create(self._connection)
        inspector = sa.inspect(self._connection)
        name = inspector.get_pk_constraint(self._name, self._schema)["name"] or ""
        if not name.startswith(start):
            whose = "was made for another ledger" if name.startswith("reactor_") else "was not made by Reactor"
            raise Fault(f"the table {whose}, and is left as it is. Drop it, or name another `table`", quick=False)
        columns = inspector.get_columns(self._name, self._schema)
        return _Found(name, {column["name"]: _type_named(column["type"]) for column in columns})

    def _shaped(self, found: _Found, layout: Layout) -> list[_Kept]:
        """Adds the columns that are new, and changes the type of those that can no longer hold their values."""
        ours, kept = Written(self.project), []
        for name, source in _named(layout.columns, found.types):
            has = found.types.get(name)
            if wanted := _type_for(source, has):
                kept.append(_Kept(name, wanted, source))
        if layout.marked or STATE in found.types:
            kept.append(_Kept(STATE, _TEXT, None))
        for name, wanted, _ in kept:
            ours.add(f"{found.mark} {name}".encode())
            if wanted != found.types.get(name):
                self._alter(name, wanted, exists=name in found.types)
        others = [name for name in found.types if all(name != column.name for column in kept)]
        return kept + [_Kept(name, _TEXT, None) for name in others if f"{found.mark} {name}".encode() in ours]

    def _alter(self, name: str, wanted: str, exists: bool) -> None:
        """The column is left empty, and filled from the ledger, so that the database converts no value."""
        dialect = self._connection.dialect
        column = dialect.identifier_preparer.quote_identifier(name)
        changes = [f"ADD COLUMN {column} {wanted}"]
        if exists and dialect.name != "sqlite":
            changes = [f"ALTER COLUMN {column} TYPE {wanted} USING NULL"]
        elif exists and (dialect.server_version_info or ()) >= (3, 35):
            changes.insert(0, f"DROP COLUMN {column}")
        elif exists:  # it cannot drop one
            changes.insert(0, f"RENAME COLUMN {column} TO retyped_{os.urandom(4).hex()}")
        for change in changes:
            self._connection.exec_driver_sql(
                f"ALTER TABLE {dialect.identifier_preparer.format_table(self._table([]))} {change}"
            )

    def _table(self, columns: list[_Kept]) -> sa.Table:
        """Its columns go by their numbers, so that no field names a parameter."""
        names = [KEY, *(column.name for column in columns)]
        numbered = (sa.Column(name, key=f"c{n}", quote=True) for n, name in enumerate(names))  # type: ignore[var-annotated]
        return sa.Table(self._name, sa.MetaData(), *numbered, schema=self._schema)

    def _write(self, columns: list[_Kept], rows: Iterable[tuple[str, Row | None]]) -> None:
        table, run = self._table(columns), self._connection.execute
        names = table.c.keys()
        for batch in _batches(rows):
            wanted = {_stored_key(key): row and [_cell(row, column) for column in columns] for key, row in batch}
            stored = run(sa.select(table).where(table.c.c0.in_(wanted)))
            held = {key: [v.isoformat() if isinstance(v, date) else v for v in values] for key, *values in stored}
            new, changed, gone = [], [], []
            for key, cells in wanted.items():
                if cells is None:
                    gone += [key] * (key in held)
                elif key not in held:
                    new.append(dict(zip(names, [key, *cells], strict=True)))
                elif cells != held[key]:
                    changed.append(dict(zip(["whose", *names[1:]], [key, *cells], strict=True)))
            if gone:
                run(table.delete().where(table.c.c0.in_(gone)))
            if changed:
                run(table.update().where(table.c.c0 == sa.bindparam("whose")), changed)
            if new:
                run(table.insert(), new)

    def _delete_strays(self, source: Table) -> None:
        """Every row of the node is there by now, so the count says whether any other is."""
        table, run = self._table([]), self._connection.execute
        if run(sa.select(sa.func.count()).select_from(table)).scalar() == source.layout.rows:
            return
        altered = {stored for row in source.rows() if (stored := _stored_key(row.key)) != row.key}
        page = first = sa.select(table.c.c0).order_by(table.c.c0).limit(_BATCH)
        while keys := run(page).scalars().all():
            if strays := [key for key in keys if key not in altered and not source.row(key)]:
                run(table.delete().where(table.c.c0.in_(strays)))
            page = first.where(table.c.c0 > keys[-1])


def _fits(known: _Known, key: str, row: Row | None) -> bool:
    """Whether the columns stay as they are. One may cease to be mixed when a row that showed it to be changes."""
    if any(key in c.source.kinds.values() for c in known.columns if c.source and _is_mixed(c.source)):
        return False
    if row is None:
        return True
    if row.state and STATE not in known.found.types:
        return False
    return known.layout.holds(row)


def _is_mixed(column: Column) -> bool:
    return len(column.kinds) > 1 and _type_for(column, None) == _TEXT


def _type_for(column: Column, has: str | None) -> str | None:
    """The type that holds each of its values exactly. None while nothing shows what it will hold."""
    kinds = set(column.kinds)
    if not kinds:
        return has or (column.declared and _TYPES.get(column.declared, _TEXT))
    if kinds == {"integer", "number"} or (kinds == {"integer"} and (has == _REAL or column.declared == "number")):
        return _REAL
    types = {_TYPES.get(kind, _TEXT) for kind in kinds}
    return types.pop() if len(types) == 1 else _TEXT


def _type_named(reflected: object) -> str:
    """SQLite's `DOUBLE PRECISION` comes back as `REAL`."""
    return _REAL if isinstance(reflected, sa.Float) else type(reflected).__name__


def _named(columns: list[Column], existing: Iterable[str]) -> Iterator[tuple[str, Column]]:
    """A name that a database cannot hold, or cannot tell from another, is cut and ends in a hash of its field."""
    taken = {name.lower(): name for name in (*existing, KEY, STATE)} | dict.fromkeys(_SYSTEM_COLUMNS, "")
    for column in columns:
        name = _UNQUOTABLE.sub("_", column.name)
        if name != column.name or len(name.encode()) > _LONGEST_NAME or taken.setdefault(name.lower(), name) != name:
            name = _shortened(name, column.field, _LONGEST_NAME, 8)
        yield name, column


def _stored_key(key: str) -> str:
    is_storable = "\0" not in key and len(key.encode()) <= _LONGEST_KEY
    return key if is_storable else _shortened(key.replace("\0", "\ufffd"), key, _LONGEST_KEY, 32)


def _shortened(words: str, whole: str, room: int, digits: int) -> str:
    return f"{words.encode()[: room - digits - 1].decode(errors='ignore')}_{digest(whole.encode())[:digits]}"


def _cell(row: Row, column: _Kept) -> Json:
    if column.name == STATE:
        return row.state or None
    if column.source is None or (value := row.fields.get(column.source.field)) is None:
        return None
    # PostgreSQL's text cannot hold a NUL.
    return as_text(value).replace("\0", "\ufffd") if column.type == _TEXT else value


def _batches(things: Iterable[_T]) -> Iterator[list[_T]]:
    rest = iter(things)
    return iter(lambda: list(islice(rest, _BATCH)), [])
