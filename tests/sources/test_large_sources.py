"""What is too large to hold is read in pieces, and comes to the same as if it were read whole."""

import csv
import io
import json
import random
import sqlite3
from contextlib import closing

import pytest
from support.asking import ask
from support.evidence import command, ingest
from support.internals import in_small_pieces
from support.project import Project
from support.sources import age, connect, put

FIELDS = ["#### items", "keyed by `id`", "`amount` (number)", "`due` (date)"]


def random_file(rng):
    """Only one row, anywhere, shows how its numbers and dates are written."""
    notes = ["plain", 'two\n"lines"; é', "\n\nx", ""]
    rows = [[f"k{n}", f"{n + 1}.250", f"0{n % 9 + 1}/02/2026", rng.choice(notes)] for n in rng.sample(range(60), 40)]
    rng.choice(rows)[1:3] = "1.000,00", "31/01/2026"
    header = ["id", "amount", "due", "note"]
    if rng.random() < 0.4:
        lines = [json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) for row in rows]
        return "t.jsonl", rng.choice(["\n", "\r\n"]).join(lines).encode()
    total = ["Total", str(sum(int(row[1].replace(".", "").partition(",")[0]) for row in rows))]
    writer = csv.writer(
        text := io.StringIO(),
        delimiter=rng.choice(",;\t"),
        lineterminator=rng.choice(["\r\n", "\r"]),
        quoting=csv.QUOTE_ALL,
    )
    writer.writerows([["Report"], [], header, *rows, total])
    return "t.csv", text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_pieces_come_to_the_same_as_the_whole(project, monkeypatch, tmp_path):
    files, other = [random_file(random.Random(seed)) for seed in range(8)], Project(tmp_path / "other")
    project.gateway(maintains=FIELDS)
    other.gateway(maintains=FIELDS)
    whole = [ingest(other, *file, "--snapshot") for file in files]
    assert all(isinstance(items, dict) and len(items) == 40 for items in whole), whole
    in_small_pieces(monkeypatch)
    assert [ingest(project, *file, "--snapshot") for file in files] == whole
    assert command(project, "replay")["ok"]


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (b"k90,x,2026-01-01", 't.csv:92: `amount`: "x" is not a number'),
        (b"k0,2,2026-01-01", "so is that of a different item at t.csv:92"),
        (b"Jumla,90,", "t.csv:92: it looks like a total"),
        (b'"k90,1,2026-01-01', "t.csv:92: a quote is out of place"),
        (b"caf\xe9,1,2026-01-01", "t.csv:92: this is not UTF-8 text"),
    ],
    ids=range(5),
)
def test_one_bad_row_at_the_end_stores_nothing(project, monkeypatch, last, words):
    project.gateway(maintains=FIELDS)
    in_small_pieces(monkeypatch)
    rows = b"".join(b"k%d,1,2026-01-01\n" % n for n in range(90))
    assert words in ingest(project, "t.csv", b"id,amount,due\n" + rows + last)
    assert not project.state.exists()


def test_a_snapshot_in_pieces_removes_equal_rows_and_computed_items(project, monkeypatch):
    project.gateway(maintains=["#### items", "`n` (number)", "`twice` = `item.n * 2`"])
    in_small_pieces(monkeypatch)
    assert len(ingest(project, "t.jsonl", '{"n": 1}\n{"n": 2}\n{"n": 3}\n' * 10)) == 30
    left = ingest(project, "t.jsonl", '{"n": 1}\n' * 3, "--snapshot")
    assert list(left.values()) == [{"n": 1, "twice": 2}] * 3
    assert command(project, "replay")["ok"]


def test_a_query_in_pieces_removes_what_is_absent_and_asks_before_most_goes(project, monkeypatch):
    def run(statement):
        with closing(sqlite3.connect(project.folder / "a.db")) as database:
            database.executescript(statement)
        return command(project, "run"), {
            int(k): item["v"] for k, item in command(project, "show", "feed")["items"].items()
        }

    project.gateway()
    in_small_pieces(monkeypatch)
    connect(project, {"type": "sql", "url": "sqlite:///a.db", "query": "select * from t"})
    run("create table t (id, v); insert into t values " + ", ".join(f"({n}, 0)" for n in range(60)))
    ran, items = run("delete from t where id >= 45; update t set v = 1 where id = 3")
    assert items == {n: int(n == 3) for n in range(45)} and not ran["held"]
    ran, items = run("delete from t where id >= 5")
    assert len(items) == 45 and "no longer has 40 of its 45 items" in ran["held"][0]["question"]
    command(project, "approve", ran["held"][0]["id"])
    assert len(run("")[1]) == 5 and command(project, "replay")["ok"]


def test_a_file_past_the_limit_of_a_request_is_handed_to_serve(project):
    project.gateway()
    project.ingest("feed", {"id": "old"})
    file = project.write("big.csv", "")
    file.write_text("id,text\n" + "".join(f"k{n},{'word ' * 10_000}\n" for n in range(350)))
    with project.serving() as service:
        assert project.cli("ingest", "feed", file, "--snapshot", "--json").named("removed") == ["feed[old]"]
        assert service.request("POST", "/trigger/feed?large", b"[]", {"idempotency-key": "a"})[0] == 400
    assert sorted(command(project, "show", "feed")["items"]) == sorted(f"k{n}" for n in range(350))


def test_a_long_load_says_how_far_it_is_and_the_time_left(project, monkeypatch):
    project.gateway(maintains=FIELDS)
    in_small_pieces(monkeypatch)
    file = project.write("t.csv", "id,amount,due\n" + "".join(f"k{n},1,2026-01-01\n" for n in range(69)))
    said = ask(project, "ingest", "feed", file).err
    assert "checking t.csv: 50%, about " in said and " s left" in said


def test_a_folder_parses_only_the_file_that_changed(project, monkeypatch):
    import yaml

    def size():
        return sum(path.stat().st_size for path in project.state.glob("ledger.sqlite*"))

    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    for n in range(100):
        put(project, f"in/{n}.yml", f"text: {n} {'word ' * 400}")
    command(project, "run")
    before, parsed, make = size(), [], yaml.constructor.SafeConstructor.__init__
    monkeypatch.setattr(yaml.constructor.SafeConstructor, "__init__", lambda self: parsed.append(1) or make(self))
    assert not command(project, "run")["receipts"]
    idle = len(parsed)  # reactor.yml and the contract's head
    age(project.write("in/7.yml", "text: edited"))
    assert command(project, "run")["receipts"] == 1
    assert idle < 10 and len(parsed) == 2 * idle + 1 and size() - before < 20_000
