"""Tables as other programs read them, and values that try to be more than text."""

import csv
import io
import sqlite3
from contextlib import closing

AWKWARD = [
    *("=1+1", "+49 30 1234", "-2+3", "@SUM(A1)", "'=1+1", "{=A1}", '="007"', "\uff1d1+1", "007", "1e5", "TRUE"),
    *("2026-03-01", "http://example.org", "<r><t>x</t></r>", "_x0041_", 'say "a,b";c', "two\nlines", "Łódź 東京 🙂"),
    *("x'); drop table out; --", "100% :key %(key)s ?"),
]


def csv_rows(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def sheet_rows(data):
    from python_calamine import CalamineWorkbook

    header, *rows = CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0).to_python()
    return [dict(zip(header, row, strict=True)) for row in rows]


class Sqlite:
    """As much of `Postgres` as a test of a table needs."""

    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def connect(self):
        return closing(sqlite3.connect(self.path, isolation_level=None, timeout=60))

    def run(self, statement):
        with self.connect() as connection:
            return connection.execute(statement).fetchall()


def stored(database, table="out"):
    """Key → the cells that are not null, or None while there is no such table."""
    with database.connect() as connection:
        try:
            cursor = connection.execute(f"select * from {table}")
        except Exception as error:
            assert "no such table" in str(error) or "does not exist" in str(error)
            return None
        names = [column[0] for column in cursor.description][1:]
        return {key: {n: v for n, v in zip(names, values, strict=True) if v is not None} for key, *values in cursor}
