"""A `notify` table, in a real PostgreSQL and in SQLite."""

import datetime
import json
import random

import pytest
from support.postgres import PASSWORD
from support.project import eventually, until
from support.tables import AWKWARD, Sqlite, csv_rows, stored

EACH = ["each `items` from `feed`"]


@pytest.fixture(params=["postgres", "sqlite"])
def database(request, tmp_path):
    return request.getfixturevalue("postgres") if request.param == "postgres" else Sqlite(tmp_path / "shop.db")


def mirrored(project, database, node="out", **fields):
    project.gateway()
    project.node("out", requires=EACH, maintains=[f"`{n}` = `{cel}`" for n, cel in (fields or {"n": "item.n"}).items()])
    project.configure(notify={"node": node, "sql": database.url, "table": "out"})


async def delivered(project):
    def is_empty():
        with Sqlite(project.state / "ledger.sqlite").connect() as ledger:
            return not ledger.execute("select 1 from outbox where state = 'pending'").fetchone()

    await until(is_empty)


def log_writes(database):
    database.run("create table writes (what text)")
    if not isinstance(database, Sqlite):
        body = "begin insert into writes values (lower(tg_op) || ' ' || coalesce(new.key, old.key)); return null; end"
        database.run(f"create function note() returns trigger language plpgsql as $$ {body} $$")
        database.run("create trigger t after insert or update or delete on out for each row execute function note()")
        return
    for verb, row in (("insert", "new"), ("update", "new"), ("delete", "old")):
        note = f"insert into writes values ('{verb} ' || {row}.key)"
        database.run(f"create trigger on_{verb} after {verb} on out begin {note}; end")


@pytest.mark.parametrize("node", ["out", "feed"])
async def test_one_change_writes_one_row_and_a_start_writes_only_what_is_wrong(project, database, node):
    mirrored(project, database, node)
    async with project.open() as r:
        await r.ingest("feed", [{"id": f"k{n}", "n": n + 0.5} for n in range(20)])
        await delivered(project)
        log_writes(database)
        for item in ({"id": "k1", "n": 7}, {"id": "new", "n": 1}, {"id": "k2", "_deleted": True}, {"id": "k1", "n": 7}):
            await r.ingest("feed", item)
            await delivered(project)
    assert database.run("select * from writes") == [("update k1",), ("insert new",), ("delete k2",)]
    right = stored(database)
    for edit in ("update out set n = 0 where key = 'k3'", "delete from out where key = 'k4'"):
        database.run(edit)
    database.run("insert into out (key) values ('stray')")
    database.run("delete from writes")
    async with project.open():
        pass
    assert sorted(database.run("select * from writes")) == [("delete stray",), ("insert k4",), ("update k3",)]
    assert (stored(database), len(right), right["k1"]["n"]) == (right, 20, 7)


async def test_columns_follow_the_fields_and_a_persons_own_is_left_alone(project, database):
    async def after(**fields):
        mirrored(project, database, **fields)
        async with project.open() as r:
            await r.ingest("feed", [{"id": "a", "n": 7}, {"id": "b", "n": 8}])
        return repr(dict(sorted(stored(database)["a"].items())))

    assert await after(n="item.n") == "{'n': 7}"
    database.run("alter table out add column note text")
    database.run("update out set note = 'mine'")
    assert await after(n="item.n", m="[item.id]") == """{'m': '["a"]', 'n': 7, 'note': 'mine'}"""
    assert await after(n="'00' + string(item.n)") == "{'n': '007', 'note': 'mine'}"
    assert await after(n="double(item.n) / 2.0") == "{'n': 3.5, 'note': 'mine'}"


async def test_declared_types_are_the_columns_types(project, postgres):
    fields = ["`id` (string)", "`due` (date)", "`paid` (boolean)", "`sum` (number)", "`seats` (integer, optional)"]
    project.gateway(maintains=["#### items", "keyed by `id`", *fields])
    postgres.run("create schema sales")
    project.configure(notify={"node": "feed.items", "sql": postgres.url, "table": "sales.Out"})
    async with project.open() as r:
        await r.ingest("feed", {"id": "007", "due": "2026-03-01", "paid": True, "sum": 2})
    types = "select data_type from information_schema.columns where table_name = 'Out' order by ordinal_position"
    assert [kind for (kind,) in postgres.run(types)] == [
        "text",
        "text",
        "date",
        "boolean",
        "double precision",
        "bigint",
    ]
    assert postgres.run('select * from sales."Out"') == [("007", "007", datetime.date(2026, 3, 1), True, 2, None)]


async def test_no_value_key_or_field_name_is_taken_for_sql(project, database):
    mirrored(project, database, "feed")
    names = ['a"; drop table out; --', "select", "50%", "%s", ":c0", "c0", "whose", "a b", "ü?", "$1", "a\\"]
    hard = ["Key", "key", "_state", "", "xmin", "case", "CASE", "%(c0)s", "x\0y", "l" * 70 + "1", "l" * 70 + "2"]
    items = [{"id": words, "text": words} for words in AWKWARD] + [{"id": "names"} | {n: n for n in names}]
    items += [{"id": "hard"} | {name: number for number, name in enumerate(hard)}]
    items += [{"id": "nul\0", "text": "a\0b"}, {"id": random.Random(1).randbytes(3000).hex(), "big": 2**70}]
    for _ in range(2):
        async with project.open() as r:
            await r.ingest("feed", items)
        rows = stored(database)
        assert len(rows) == len(items)
        assert [rows[item["id"]] for item in items[:-3]] == items[:-3]
        assert sorted(value for value in rows["hard"].values() if value != "hard") == list(range(len(hard)))
        assert {"a\ufffdb", str(2**70)} < {value for row in rows.values() for value in row.values()}


@pytest.mark.parametrize("node", ["feed", "out", "last"])
async def test_after_any_changes_and_failures_the_table_is_what_show_gives(project, database, node):
    mirrored(project, database, node, v="item.v", share="1 / item.n")
    project.node("last", requires=["each `out`"], maintains=["`v` = `item.v`"])
    chance = random.Random(node + database.url[:6])

    def item():
        key, value = chance.choice("abcd"), chance.choice([1, 2, 2.5, "007", None, [1], 2**60])
        return (
            {"id": key, "_deleted": True}
            if chance.random() < 0.25
            else {"id": key, "v": value, "n": chance.randrange(3)}
        )

    def alike(row):
        return {
            name: v if isinstance(v, str) else json.dumps(v).removesuffix(".0")
            for name, v in row.items()
            if v is not None
        }

    async with project.open() as r:
        for step in range(16):
            await r.ingest("feed", item())
            await delivered(project)
            if step % 4 == 3:
                shown = map(json.loads, project.cli("show", node, "--format", "jsonl").out.splitlines())
                wanted = {row.pop("key"): alike(row) for row in shown}
                assert {key: alike(row) for key, row in stored(database).items()} == wanted


async def test_a_row_that_is_behind_says_so_until_it_has_caught_up(project, database):
    mirrored(project, database, "last", share="4 / item.n")
    project.node("last", requires=["each `out`"], maintains=["`share` = `item.share`"])
    async with project.open() as r:

        async def after(*items):
            await r.ingest("feed", list(items))
            await delivered(project)
            return stored(database)

        assert await after({"id": "a", "n": 2}) == {"a": {"share": 2}}
        marked = {"a": {"share": 2, "_state": "partial"}, "b": {"_state": "partial"}}
        assert await after({"id": "a", "n": 0}, {"id": "b", "n": 0}) == marked
        assert await after({"id": "a", "n": 2}, {"id": "b", "_deleted": True}) == {"a": {"share": 2}}


@pytest.mark.parametrize(
    ("needs", "form"),
    [
        (["each `lines` from `orders`"], "{order}/{line}"),
        (["each `orders`", "each `items` from `parts` where `item.id in this.lines`"], "{order}/{line}"),
        (["each `items` from `parts`", "each `orders` where `this.id in item.lines`"], "{line}/{order}"),
    ],
    ids=["fan-out", "first of a join", "second of a join"],
)
async def test_rows_that_come_of_a_failed_instance_are_marked_and_so_is_their_absence(project, tmp_path, needs, form):
    def rows_of(*orders):
        return {form.format(order=order, line=line) for order in orders for line in "xy"}

    project.gateway()
    project.gateway("parts")
    lines = ["`share` = `1 / item.n`", "#### lines", "keyed by `id`", "`lines` = `[{'id': 'x'}, {'id': 'y'}]`"]
    project.node("orders", requires=["each `items` from `feed`"], maintains=lines)
    project.node("out", requires=needs, maintains=["`one` = `1`"])
    database = Sqlite(tmp_path / "shop.db")
    targets = [{"sql": database.url, "table": "out"}, {"path": "each/{key}.csv"}]
    project.configure(notify=[{"node": "out"} | target for target in targets])
    async with project.open() as r:

        async def marked_after(key, n):
            await r.ingest("feed", {"id": key, "n": n})
            await delivered(project)
            marked = {key for key, row in stored(database).items() if row.get("_state") == "partial"}
            files = [row for path in project.folder.glob("each/*") for row in csv_rows(path.read_bytes())]
            assert {row["key"] for row in files if row.get("_state")} == marked - {""}
            return marked

        await r.ingest("parts", [{"id": "x"}, {"id": "y"}])
        assert [await marked_after(key, 1) for key in ("a", "ab")] == [set(), set()]
        assert await marked_after("c", 0) == {""}
        assert await marked_after("a", 0) == {"", *rows_of("a")}
        assert await marked_after("a", 1) == {""}
        assert await marked_after("c", 1) == set()
    assert set(stored(database)) == rows_of("a", "ab", "c")


def test_a_table_that_it_did_not_make_is_never_written(project, database):
    mirrored(project, database)
    theirs = ["create table out (key text primary key, n bigint)", "insert into out values ('mine', 1)"]
    for _ in range(2):  # the second time, it stands where Reactor's stood
        list(map(database.run, theirs))
        assert "was not made by Reactor" in project.ingest("feed", {"id": "a", "n": 2}).err
        assert stored(database) == {"mine": {"n": 1}}
        database.run("drop table out")
        project.cli("outbox", "retry")
        assert stored(database) == {"a": {"n": 2}}
        assert "another ledger" in project.ingest("feed", {"id": "z", "n": 3}, "--state-dir", "other").err
        assert stored(database) == {"a": {"n": 2}}
        database.run("drop table out")


@pytest.mark.parametrize("killed", ["reactor", "server"])
def test_a_kill_in_mid_delivery_leaves_the_table_whole_and_it_ends_equal(project, postgres, killed):
    mirrored(project, postgres)
    waits = "select 1 from pg_stat_activity where wait_event_type = 'Lock' and query like 'UPDATE%%'"
    with project.serving() as service:
        service.post("/trigger/feed", [{"id": key, "n": 1} for key in "abcd"])
        eventually(lambda: len(stored(postgres) or ()) == 4)
        before, blocker = stored(postgres), postgres.connect()
        # The delivery deletes `a`, and then waits at the row that is locked.
        blocker.execute("select * from out where key = 'c' for update")
        service.post("/trigger/feed", [{"id": "a", "_deleted": True}, *({"id": key, "n": 2} for key in "bce")])
        eventually(lambda: postgres.run(waits, ()))
        if killed == "reactor":
            service.process.kill()
            blocker.close()
            assert stored(postgres) == before
        else:
            postgres.kill()
            blocker.close()
            service.post("/trigger/feed", {"id": "f", "n": 3})
            eventually(lambda: service.get("/outbox")["messages"][0]["error"])
            assert service.get("/outbox")["pending"] == 1
            postgres.start()
            eventually(lambda: not service.get("/outbox")["pending"])
    if killed == "reactor":
        project.cli("run")
    assert stored(postgres) == project.show("out") != before


def test_a_kill_at_any_moment_leaves_a_sqlite_table_that_ends_equal(project, tmp_path):
    mirrored(project, database := Sqlite(tmp_path / "shop.db"), "feed")
    journal = database.path.with_name("shop.db-journal")
    with project.serving() as service, database.connect() as reader:
        service.post("/trigger/feed", [{"id": key, "n": 1} for key in "abc"])
        eventually(lambda: len(stored(database) or ()) == 3)
        reader.execute("begin")
        reader.execute("select * from out").fetchall()  # which keeps the delivery from its commit
        service.post("/trigger/feed", [{"id": "a", "_deleted": True}, {"id": "b", "n": "two", "more": 1}])
        eventually(journal.exists)
        service.process.kill()
    assert stored(database) == {key: {"id": key, "n": 1} for key in "abc"}
    project.cli("run")
    assert stored(database) == {"b": {"id": "b", "n": "two", "more": 1}, "c": {"id": "c", "n": "1"}}


@pytest.mark.parametrize("address", ["written", "variable"])
def test_a_password_is_in_no_message_and_no_file_of_the_state(project, postgres, address):
    def use(url):
        project.write(".env", f"WAREHOUSE={url}" if address == "variable" else "")
        project.configure(
            notify={"node": "out", "sql": url if address == "written" else "${WAREHOUSE}", "table": "out"}
        )

    mirrored(project, postgres)
    use(postgres.url.replace(PASSWORD, "sloe/" + PASSWORD) + "?sslmode=" + PASSWORD)
    said = project.ingest("feed", {"id": "a", "n": 1}).text + project.cli("outbox").text
    assert "table out was not delivered" in said
    use(postgres.url)
    said += project.cli("run").text
    assert stored(postgres) == {"a": {"n": 1}}
    kept = b"".join(path.read_bytes() for path in project.state.rglob("*") if path.is_file()).decode("latin-1")
    assert PASSWORD not in said + kept


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"sql": "sqlite:///a.db"}, "as in `table: out`"),
        ({"sql": "mysql://app:hunter@db/shop", "table": "t"}, "PostgreSQL and SQLite"),
        ({"sql": "sqlite:///a.db", "table": "t; drop"}, "`schema.name`"),
        ({"sql": "sqlite:///a.db", "table": "t", "on": "fails"}, "no other event"),
        ({"path": "t.csv", "table": "t"}, "which database"),
        ({"path": "t.ods"}, "does not write `.ods`"),
        ({"path": "t.csv.gz"}, "does not write `.gz`"),
        ({"path": "t.db"}, "`sql: sqlite:///t.db` and `table: out`"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_at_its_line(project, entry, words):
    mirrored(project, Sqlite("a.db"))
    project.configure(notify={"node": "out"} | entry)
    said = project.cli("compile", code=1).text
    assert (words in said, "reactor.yml:" in said, "hunter" in said) == (True, True, False)


def test_the_ledger_is_no_place_for_a_table(project):
    mirrored(project, Sqlite(".reactor/ledger.sqlite"))
    assert "outside the state directory" in project.ingest("feed", {"id": "a", "n": 1}).err
    assert stored(Sqlite(project.state / "ledger.sqlite")) is None
