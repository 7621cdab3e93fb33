"""The `sql` and `imap` connectors and a `folder` in an object store, each against a real server."""

import imaplib
import json
import sqlite3
import threading
from contextlib import closing

import pytest
from support.dovecot import PASSWORD
from support.evidence import command
from support.project import eventually
from support.sources import connect


def items(project):
    return command(project, "show", "feed")["items"]


def fault(project):
    return "\n".join(found["error"] for found in command(project, "run")["sourceErrors"])


def moved(project):
    """Polls, and says whether anything was stored."""
    ran = command(project, "run")
    assert ran["ok"], ran
    return bool(ran["receipts"])


def stored(project):
    return b"".join(path.read_bytes() for path in project.state.rglob("*") if path.is_file())


class Sqlite:
    url = "sqlite:///shop.db"

    def __init__(self, project):
        self.path = project.folder / "shop.db"

    def run(self, statement):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(statement).fetchall()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, project):
    found = Sqlite(project) if request.param == "sqlite" else request.getfixturevalue("postgres")
    found.run("create table orders (id integer, total numeric, note text, changed timestamp)")
    found.run("insert into orders values (1, 2.5, 'a:b', '2026-01-01 10:00:00'), (2, 4, null, '2026-01-01 10:00:00')")
    project.gateway()
    project.write(".env", f"SHOP_URL={found.url}\n")
    return found


def ask(project, query, **more):
    connect(project, {"type": "sql", "url": "${SHOP_URL}", "query": query} | more)


def test_a_query_is_a_snapshot(project, database):
    ask(project, "select id, total, note from orders where coalesce(note, '') not like '%:x';")
    assert moved(project) and not moved(project)
    assert items(project) == {"1": {"id": 1, "total": 2.5, "note": "a:b"}, "2": {"id": 2, "total": 4}}
    database.run("delete from orders where id = 2")
    assert moved(project) and list(items(project)) == ["1"]
    assert command(project, "replay")["ok"] and b"quince" not in stored(project)


@pytest.mark.parametrize("test", ["changed > :cursor", "changed > coalesce(:cursor, changed)", "(:cursor) < changed"])
def test_a_cursor_misses_no_row_with_an_equal_time(project, database, test):
    ask(project, f"select * from orders where {test}", cursor="changed")
    assert moved(project) and not moved(project)
    database.run("insert into orders values (3, 1, null, '2026-01-01 10:00:00'), (4, 1, null, '2025-01-01 10:00:00')")
    assert moved(project) and sorted(items(project)) == ["1", "2", "3"]
    database.run("update orders set total = 9, changed = '2026-01-02 10:00:00' where id = 1")
    assert moved(project) and not moved(project)
    assert {key: item["total"] for key, item in items(project).items()} == {"1": 9, "2": 4, "3": 1}


def test_a_cursor_misses_no_row_that_has_never_been_changed(project, database):
    ask(project, "select * from orders where id < 4 and orders.changed >= :cursor order by id", cursor="changed")
    assert moved(project)
    database.run("insert into orders values (3, 1, null, null), (4, 1, null, null)")
    assert moved(project) and not moved(project) and sorted(items(project)) == ["1", "2", "3"]


@pytest.mark.filterwarnings("ignore:The default datetime adapter")
def test_rows_with_no_time_do_not_pass_for_all_that_a_first_poll_brings(project):
    project.gateway()
    (shop := Sqlite(project)).run("create table t as select 1 as id, null as at union select 2, '2026-01-01'")
    query = "select * from t where at is null or date(at) > date(:cursor)"
    connect(project, {"type": "sql", "url": shop.url, "query": query, "cursor": "at"})
    assert moved(project) and sorted(items(project)) == ["1", "2"]


def test_a_limit_that_holds_a_cursor_back_is_named(project, database):
    ask(project, "select * from orders where changed > :cursor order by changed limit 1", cursor="changed")
    assert moved(project) and "cannot get past 1 rows with one `changed`. Drop the `limit`" in fault(project)


def test_a_cursor_may_be_a_row_version(project):
    project.gateway()
    (shop := Sqlite(project)).run("create table t as select 1 as id, x'00ff' as version")
    query = "select * from t where version > :cursor"
    connect(project, {"type": "sql", "url": shop.url, "query": query, "cursor": "version"})
    assert moved(project)
    shop.run("insert into t values (2, x'0100'), (3, x'0001')")
    assert moved(project) and sorted(items(project)) == ["1", "2"]


def test_a_cursor_may_reach_back_and_a_flag_may_remove(project, postgres):
    project.gateway()
    postgres.run("create table t as select 1 as id, false as gone, timestamptz '2026-01-01 10:00Z' as changed")
    query = "select id, changed, gone as _deleted from t where changed >= :cursor - interval '5 minutes'"
    connect(project, {"type": "sql", "url": postgres.url, "query": query, "cursor": "changed"})
    assert moved(project)
    postgres.run("insert into t values (2, false, '2026-01-01 09:58Z'); update t set gone = true where id = 1")
    assert moved(project) and items(project) == {"2": {"id": 2, "changed": "2026-01-01T09:58:00Z"}}


@pytest.mark.parametrize("query", ["delete from orders returning *", "select 1 as id; commit; delete from orders"])
def test_a_query_cannot_write(project, database, query):
    ask(project, query)
    assert "Cannot query the database of `feed`" in fault(project)
    assert database.run("select count(*) from orders") == [(2,)]


def test_postgresqls_types_become_json(project, postgres):
    project.gateway()
    values = (
        "'a' as id, 12345678901234567890.123 as exact, timestamptz '2026-01-01 10:00+02' as at, array[1, 2] as list"
    )
    query = f"""select {values}, '{{"k": [true]}}'::jsonb as doc, interval '1 hour' as span, date '2026-02-03' as day"""
    connect(project, {"type": "sql", "url": postgres.url, "query": query})
    assert moved(project)
    assert items(project)["a"] == {
        "id": "a",
        "exact": "12345678901234567890.123",
        "at": "2026-01-01T08:00:00Z",
        "list": [1, 2],
        "doc": {"k": [True]},
        "span": 3600,
        "day": "2026-02-03",
    }


def test_a_database_that_dies_in_mid_query_removes_nothing(project, postgres):
    project.gateway()
    postgres.run("create table t as select n as id, 0.0 as pause from generate_series(1, 1500) n")
    connect(project, {"type": "sql", "url": postgres.url, "query": "select id, pg_sleep(pause) is null as x from t"})
    assert moved(project)
    postgres.run("update t set pause = 25 where id = 1500")

    def kill():
        eventually(lambda: postgres.run("select 1 from pg_stat_activity where wait_event = 'PgSleep'"))
        postgres.kill()

    (killer := threading.Thread(target=kill)).start()
    assert "Cannot query" in fault(project) and len(items(project)) == 1500
    killer.join()
    postgres.start()
    postgres.run("delete from t where id = 1500")
    assert moved(project) and len(items(project)) == 1499


@pytest.mark.parametrize(
    ("connector", "words"),
    [
        ({"url": "sqlite:///none.db"}, "unable to open database file"),
        ({"url": "mysql://desk@127.0.0.1:1/shop"}, "Run: pip install pymysql"),
        ({"url": "postgresql://desk:p@ss@127.0.0.1:1/shop"}, "must have `%40` for each `@`"),
        ({"url": "${NO_URL}"}, "NO_URL is not set"),
        ({"url": "sqlite://", "query": "select 1 as id, 2 as id"}, "Two columns of the query are both `id`"),
        ({"url": "sqlite://", "cursor": "changed"}, "`cursor` and `:cursor` go together"),
        ({"url": "sqlite://", "selector": "li"}, "a `sql` connector has no use for `selector`"),
    ],
    ids=range(7),
)
def test_a_query_that_cannot_work_says_why(project, connector, words):
    project.gateway()
    connect(project, {"type": "sql", "query": "select 1 as id"} | connector)
    assert words in json.dumps(command(project, "run"))
    assert not (project.folder / "none.db").exists()


def mail(name, text="Hello"):
    return f"Message-ID: <{name}@example.org>\r\nFrom: a@example.org\r\nSubject: {name}\r\n\r\n{text}\r\n".encode()


def subjects(project):
    return sorted(item["subject"] for item in items(project).values())


def read_mail(project, url, **more):
    project.gateway()
    project.write(".env", f"MAIL_PASSWORD='{PASSWORD}'\n")
    connect(project, {"type": "imap", "url": url, "password": "${MAIL_PASSWORD}"} | more)


def expunge(dovecot, numbers):
    with dovecot.session() as client:
        client.select()
        client.store(numbers, "+FLAGS", r"\Deleted")
        client.expunge()


def test_no_part_of_a_password_is_taken_for_the_host(project):
    read_mail(project, "imap://desk:p@127.0.0.1:1/word@127.0.0.1:1/INBOX")
    assert "Give it as `password` instead" in json.dumps(command(project, "run"))


def test_a_mailbox_is_followed_and_left_as_it_was(project, dovecot):
    read_mail(project, f"{dovecot.url}/INBOX")
    dovecot.deliver(mail("one"), mail("two"))
    assert moved(project) and not moved(project)
    with dovecot.session() as client:
        client.select(readonly=True)
        assert client.search(None, "UNSEEN RECENT UNDELETED")[1] == [b"1 2"]
    expunge(dovecot, "1")
    dovecot.deliver(mail("three"))
    dovecot.kill()
    assert "Cannot read the mail at 127.0.0.1" in fault(project)
    dovecot.start()
    assert moved(project) and subjects(project) == ["one", "three", "two"]
    assert command(project, "replay")["ok"] and b"campagne" not in stored(project)


def test_a_mail_server_that_dies_in_mid_poll_loses_no_mail(project, dovecot, monkeypatch):
    def dying(client, *words):
        answer = fetch(client, *words)
        dovecot.kill()
        return answer

    read_mail(project, dovecot.url)
    dovecot.deliver(mail("one"), mail("two"), mail("three"))
    fetch = imaplib.IMAP4.uid
    with monkeypatch.context() as patch:
        patch.setattr("reactor.sources.imap._BATCH", 1)
        patch.setattr(imaplib.IMAP4, "uid", dying)
        assert "Cannot read the mail at 127.0.0.1" in fault(project)
    dovecot.start()
    assert moved(project) and subjects(project) == ["one", "three", "two"]


def test_a_mailbox_that_is_made_anew_is_read_from_its_start(project, dovecot):
    read_mail(project, f"{dovecot.url}/Entwürfe")
    dovecot.deliver(mail("one"), mail("two"), mailbox="Entw&APw-rfe")
    assert moved(project)
    with dovecot.session() as client:
        client.delete("Entw&APw-rfe")
    assert "Cannot open the mailbox `Entwürfe`" in fault(project)
    dovecot.deliver(mail("three"), mailbox="Entw&APw-rfe")
    assert moved(project) and subjects(project) == ["one", "three", "two"]


def test_a_mailbox_as_a_snapshot_loses_what_is_deleted(project, dovecot):
    read_mail(project, dovecot.url, snapshot=True)
    dovecot.deliver(mail("one"), mail("two"))
    assert moved(project)
    expunge(dovecot, "1")
    assert moved(project) and subjects(project) == ["two"]


def test_a_bad_mail_is_named_and_holds_up_no_other(project, dovecot):
    read_mail(project, dovecot.url)
    dovecot.deliver(mail("bad").replace(b"Hello", b"caf\xe9"), mail("good"))
    assert "INBOX, UID 1: this is not UTF-8 text" in fault(project) and subjects(project) == ["good"]
    read_mail(project, dovecot.url, encoding="windows-1252")
    assert moved(project) and items(project)["bad@example.org"]["text"] == "café"


@pytest.mark.parametrize("by", ["TLS", "STARTTLS"])
def test_a_mail_server_is_trusted_by_its_certificate(project, dovecot, monkeypatch, by):
    monkeypatch.setattr("reactor.sources.imap.is_loopback", lambda host: False)
    url = f"imaps://{dovecot.user}@127.0.0.1:{dovecot.tls_port}/INBOX" if by == "TLS" else dovecot.url
    dovecot.deliver(mail("one"))
    read_mail(project, url)
    assert "certificate verify failed" in fault(project)
    monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.folder / "tls.pem"))
    assert moved(project) and subjects(project) == ["one"]
    read_mail(project, url, password="another")
    assert "refused to sign" in fault(project)


def test_an_object_store_is_asked_only_for_what_changed(project, s3, monkeypatch):
    from s3fs import S3FileSystem

    fetched, fetch = [], S3FileSystem._cat_file

    async def noting(store, path, *more, **named):
        fetched.append(path.rpartition("/")[2])
        if fetched[-1] == "last.md":
            s3.kill()
        return await fetch(store, path, *more, **named)

    def keys_are(variables):
        project.write(".env", "".join(f"{name}={value}\n" for name, value in variables.items()))

    monkeypatch.setattr(S3FileSystem, "_cat_file", noting)
    project.gateway()
    keys_are(s3.variables)
    connect(project, {"type": "folder", "dir": s3.url})
    for name, data in {"a.md": b"One", "2026/b é[1].md": b"Two", "c.md": b"Three", "logo.png": b"x"}.items():
        s3.put(name, data)
    assert command(project, "run")["sources"][0]["passedOver"] == ["logo.png"]
    assert sorted(fetched) == ["a.md", "b é[1].md", "c.md"]
    s3.put("a.md", b"Uno")
    s3.remove("c.md")
    assert moved(project) and not moved(project) and fetched[3:] == ["a.md"]
    held = {"a": {"id": "a", "text": "Uno"}, "2026/b é[1]": {"id": "2026/b é[1]", "text": "Two"}}
    assert items(project) == held
    keys_are(s3.variables | {"AWS_SECRET_ACCESS_KEY": "another"})
    assert "Cannot read the folder of `feed`" in fault(project)
    keys_are(s3.variables)
    connect(project, {"type": "folder", "dir": "s3://no-such-bucket/current"})
    assert "it is not there" in fault(project)
    connect(project, {"type": "folder", "dir": s3.url})
    s3.put("last.md", b"Four")
    assert "Cannot read the folder of `feed`" in fault(project) and fetched[-1] == "last.md"
    assert items(project) == held and b"damson" not in stored(project)
