"""The `sql` connector: each row of a query is an item. It only reads, and holds a few rows at a time."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from reactor.core.errors import EvidenceError, ReactorError
from reactor.core.jsonvalue import decode, fingerprint, text
from reactor.project.databases import cause_of, database_url, engine_for
from reactor.sources.json_yaml import as_declared
from reactor.sources.offers import offers
from reactor.sources.poll import CURSOR, SHOWN, Poll, Setup, Spooling
from reactor.sources.spool import Spool

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

_BATCH = 1000
_PLACE = re.compile(r"(?<!:):cursor\b")
_AFTER = re.compile(r"(?<![-<=>@])>(?=\s*(?:[\w.]*\(\s*)*:cursor\b)")
_BEFORE = re.compile(r"(?i)(:cursor(?:::\w+|\s+as\s+\w+)?[\s)]*<)(?![=>@<])")
_PLAIN_TEST = re.compile(
    r"""(?ix) \b(where|and) \s+ (([\w."`]+) \s* >= \s* :cursor (?: \s*-\s* (?: interval \s* '[^']*' | \d+ ))?)
    (?= \s* (?: $ | \) | (?:and|or|group|order|limit|union)\b ))"""
)
_LIMIT = re.compile(r"(?i)\blimit\s+(\d+)\s*$")
# A first poll cannot know the cursor's type, so it tries the least number, time and text in turn.
_LEAST = (-(2**62), datetime(1753, 1, 1), "")
_TYPES: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "bytes": bytes.fromhex,  # a row version
}
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"),
}


class Sql(Spooling):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        query, self._column = (setup.settings.query or "").strip().rstrip(";"), setup.settings.cursor
        if bool(self._column) != bool(_PLACE.search(query)):
            raise ReactorError(
                "`cursor` and `:cursor` go together, as in `cursor: changed` and `… where changed >= :cursor`."
            )
        if self._column and setup.is_snapshot:
            raise ReactorError("a `cursor` fetches only what changed, so it cannot be a snapshot. Drop one of them.")
        self.shows_all = not self._column
        # `>` would miss a row that comes later with the same value. A row that is fetched twice is delivered once.
        query = _BEFORE.sub(r"\1=", _AFTER.sub(">=", query))
        query = _PLAIN_TEST.sub(r"\1 (\2 or \3 is null)", query)  # as of a row that has never been changed
        self._query = "(:cursor)".join(part.replace(":", r"\:") for part in _PLACE.split(query))

    def read(self, spool: Spool, marks: dict[str, str]) -> Poll:
        from sqlalchemy.exc import SQLAlchemyError

        engine, place = self._engine()
        # A cursor is a place in one query of one database, and says nothing of another.
        asked = fingerprint([engine.url.render_as_string(), self._query, self._column])[:16]
        was_asked, kind, written = decode(marks.get(CURSOR) or '["", "", ""]')
        cursor = before = _TYPES.get(kind, str)(written) if was_asked == asked else None
        try:
            cursor = self._fetch(engine, cursor, spool) if cursor is not None else self._fetch_all(engine, spool)
        except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            return Poll(fault=f"Cannot query {place}: {cause_of(error)}.")
        if self._column and cursor == before and (most := _LIMIT.search(self._query)) and len(spool) >= int(most[1]):
            return Poll(fault=f"The cursor cannot get past {most[1]} rows with one `{self._column}`. Drop the `limit`.")
        shown = fingerprint([self.rules, spool.digest()])
        written = cursor.hex() if isinstance(cursor, bytes) else str(cursor)
        moved = {} if cursor is None else {CURSOR: text([asked, type(cursor).__name__, written])}
        if marks.get(SHOWN) == shown:
            return Poll(marks={**moved})
        return Poll(spool, marks={SHOWN: shown, **moved})

    def _engine(self) -> tuple["Engine", str]:
        """With what messages call it."""
        settings, base = self.setup.settings, self.setup.project.base
        url = database_url(self.setup.expanded(settings.url or ""), base)
        url = url.set(password=self.setup.expanded(settings.password)) if settings.password else url
        place = f"the database of `{self.setup.name}`"
        if url.drivername in ("sqlite", "sqlite+pysqlite") and (url.database or "").startswith("/"):
            # Opened otherwise, a file that is not there would be made.
            url = url.set(database=f"file:{quote(url.database or '')}").update_query_dict({"mode": "ro", "uri": "true"})
        return engine_for(url, base, settings.timeout), place

    def _fetch_all(self, engine: "Engine", spool: Spool) -> Any:
        from sqlalchemy.exc import DataError, ProgrammingError

        errors = []
        for least in (tries := _LEAST if self._column else _LEAST[:1]):
            before = len(spool)
            try:
                if (greatest := self._fetch(engine, None, spool, least)) is not None:
                    return greatest
            except (DataError, ProgrammingError) as error:
                errors.append(error)
                if len(spool) > before or len(errors) == len(tries):
                    raise errors[-1] from None
        return None

    def _fetch(self, engine: "Engine", cursor: Any, spool: Spool, least: object = None) -> Any:
        """Returns the cursor as the rows leave it. The transaction is never committed."""
        has_nulls = bool(len(spool))  # an earlier try brought the rows that have no value to compare, and no other
        with engine.connect() as connection:
            for names, found in self._batches(connection, least if cursor is None else cursor):
                at = self._column_in(names) if self._column else 0
                rows = [row for row in found if row[at] is not None] if has_nulls else found
                items = [{n: _value(v) for n, v in zip(names, row, strict=True) if v is not None} for row in rows]
                places = [f"row {len(spool) + n}" for n in range(1, len(rows) + 1)]
                spool.extend(offers(as_declared(items, places, self.setup.guide.gate)))
                self.pace(f"reading `{self.setup.name}`", len(spool))
                if self._column:
                    values = [value for value in (cursor, *(row[at] for row in rows)) if value is not None]
                    try:
                        cursor = max(values, default=None)
                    except TypeError:
                        raise EvidenceError(
                            f"The values of the cursor `{self._column}` are of several types, and have no order. "
                            "Cast them to one in the query."
                        ) from None
        return cursor

    def _batches(self, connection: "Connection", cursor: object) -> Iterator[tuple[list[str], Sequence[Any]]]:
        import sqlalchemy

        if statement := _READ_ONLY.get(connection.dialect.name):
            connection.exec_driver_sql(statement)
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql(f"SET LOCAL statement_timeout = {round(self.setup.settings.timeout * 1000)}")
        given = {"cursor": cursor} if self._column else {}
        result = connection.execute(sqlalchemy.text(self._query), given, execution_options={"yield_per": _BATCH})
        names = [self.setup.guide.field_for(name) or name for name in result.keys()]  # noqa: SIM118
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise EvidenceError(f"Two columns of the query are both `{twice[0]}`. Rename one with `as`.")
        if self._column:
            self._column_in(names)
        yield from ((names, rows) for rows in result.partitions(_BATCH))

    def _column_in(self, names: list[str]) -> int:
        wanted = self.setup.guide.field_for(self._column or "") or self._column or ""
        with suppress(ValueError):
            return [name.casefold() for name in names].index(wanted.casefold())
        raise EvidenceError(f"The query has no column `{self._column}` for its cursor. It has: {', '.join(names)}.")


def _value(value: object) -> object:
    """As JSON. A decimal that a JSON number would round is given as text, with all its digits."""
    match value:
        case str() | int() | float() | None:
            return value
        case Decimal() if value.is_finite():
            return (
                int(value)
                if value == int(value)
                else float(value)
                if Decimal(repr(float(value))) == value
                else f"{value:f}"
            )
        case Decimal():
            return float(value)
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes() | memoryview():
            return base64.b64encode(value).decode()
        case list() | tuple():
            return list(map(_value, value))
        case dict():
            return value
    return str(value)
