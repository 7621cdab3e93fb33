"""An edit to the state directory is found and placed."""

import sqlite3
from contextlib import closing

import pytest
from blake3 import blake3


def rehash(database):
    seq, body = database.execute("SELECT seq, body FROM entries WHERE kind = 'receipt'").fetchone()
    forged = body.replace(b'"external"', b'"self"')
    database.execute("UPDATE entries SET body = ?, hash = ? WHERE seq = ?", [forged, blake3(forged).hexdigest(), seq])


def editing(table, column):
    edit = f"""UPDATE {table} SET {column} = CAST(replace({column}, '"price":100', '"price":999') AS BLOB)"""
    return lambda database: database.execute(edit + (" WHERE kind = 'receipt'" if table == "entries" else ""))


@pytest.mark.parametrize(
    ("tamper", "complaint"),
    [
        (rehash, "entry 4 (feed): its signature is not valid"),
        (lambda database: database.execute("DELETE FROM entries WHERE seq > 4"), "it ends at entry 4"),
        (editing("entries", "data"), "entry 4 (feed): the truth stored with it"),
        (editing("truths", "value"), "the stored truth for `feed`"),
        (lambda database: database.execute("UPDATE totals SET fresh = 7"), "row in `totals`"),
    ],
)
def test_tampering_is_caught(project, tamper, complaint):
    project.gateway()
    for key in "ab":
        project.ingest("feed", {"id": key, "price": 100})
    with closing(sqlite3.connect(project.state / "ledger.sqlite")) as database, database:
        tamper(database)
    assert complaint in project.cli("receipts", "verify", code=1).out
    assert complaint in project.cli("replay", code=1).out
