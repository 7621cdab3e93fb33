"""A truth as a table: from `show`, over HTTP, and in a file that `notify` keeps."""

import datetime
import io
import json
import os
import pty
import re
import subprocess
import urllib.request
import zipfile
from pathlib import Path

import pytest
from support.project import REACTOR, until
from support.tables import AWKWARD, csv_rows, sheet_rows

EACH = ["each `items` from `feed`"]
READERS = {"csv": csv_rows, "xlsx": sheet_rows, "jsonl": lambda data: [json.loads(row) for row in data.splitlines()]}


@pytest.fixture
def shares(project):
    project.gateway()
    project.node("out", requires=EACH, maintains=["`share` = `4 / item.n`", "`note` = `item.note`"])
    project.node("all", requires=["`out`"], maintains=["`keys` = `inputs.out.map(k, {'id': k})`", "`text` = `'a,=b'`"])
    return project


def files_of(project, node):
    project.configure(notify=[{"node": node, "path": f"out/t.{ending}"} for ending in READERS])
    return lambda ending: (project.folder / f"out/t.{ending}").read_bytes()


def test_show_http_and_a_file_give_the_same_table(shares):
    file = files_of(shares, "out")
    shares.ingest("feed", [{"id": "b", "n": 4, "note": {"to": ["x"]}}, {"id": "a", "n": 2, "note": None}])
    assert shares.cli("show", "out", "--format", "csv").out == 'key,share,note\na,2,\nb,1,"{""to"":[""x""]}"\n'
    assert READERS["jsonl"](file("jsonl")) == [{"key": key} | row for key, row in shares.show("out").items()]
    assert sheet_rows(file("xlsx"))[1] == {"key": "b", "share": 1, "note": '{"to":["x"]}'}
    piped = subprocess.run([*REACTOR, "show", "out", "--format", "xlsx"], cwd=shares.folder, capture_output=True)
    assert piped.stdout == file("xlsx")
    with shares.serving() as service:
        for ending in READERS:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{service.url}/nodes/out/truth?format={ending}") as response:
                assert (response.read(), response.headers.get_filename()) == (file(ending), f"out.{ending}")
        asked = ("out/truth?format=xls", "out/truth?format=csv&limit=1", "out/truth?format=csv&key=z")
        assert [service.request("GET", f"/nodes/{path}")[0] for path in asked] == [400, 400, 404]


def test_a_full_disk_is_an_error_that_says_so(shares):
    shares.ingest("feed", {"id": "a", "n": 2, "note": "x"})
    with Path("/dev/full").open("w") as full:
        command = [*REACTOR, "show", "out", "--format", "csv"]
        done = subprocess.run(command, cwd=shares.folder, stdout=full, stderr=subprocess.PIPE, text=True)
    said = "error: Cannot write all of the table: No space left on device. Send it somewhere else.\n"
    assert (done.returncode, done.stderr) == (1, said)


def test_a_collection_a_list_one_row_and_the_past_are_tables_too(shares):
    def shown(*words):
        return shares.cli("show", *words, "--format", "csv").out

    shares.ingest("feed", {"id": "a", "n": 2, "note": "x"})
    then = shares.cli("diff", "out", "--json").json["to"]
    shares.ingest("feed", {"id": "b", "n": 1, "note": "y", "key": "brass"})
    assert shown("feed") == "key,id,key_,n,note\na,a,,2,x\nb,b,brass,1,y\n"
    assert shown("all.keys") == "key,id\n1,a\n2,b\n"
    assert shown("all.text") == 'key,text\nall,"a,=b"\n'
    assert shown("out.note", "--key", "b") == "key,note\nb,y\n"
    assert shown("out", "--at", then) == "key,share,note\na,2,x\n"
    shares.gateway("two", ["#### left", "keyed by `id`", "#### right", "keyed by `code`"])
    shares.ingest("two", {"code": "c"})
    assert "`two.left` or `two.right`" in shares.cli("show", "two", "--format", "csv", code=1).err
    assert shown("two.right") == "key,code\nc,c\n"


async def test_text_stays_text(project):
    project.gateway(
        maintains=["#### items", "keyed by `id`", *(f"`{n}` (date, optional)" for n in ("due", "at", "utc"))]
    )
    file, texts = files_of(project, "feed"), [*AWKWARD, " =1+1", "\t=1+1", "bell\x07"]
    figures = {
        "id": "z",
        "due": "2026-03-01",
        "at": "2026-03-01T10:30:07",
        "utc": "2026-03-01T10:30:07Z",
        "long": 10**18 + 1,
        "third": 0.1 + 0.2,
        "loss": -2,
        "vast": "🙂" * 20_000,
    }
    async with project.open() as r:
        await r.ingest("feed", [{"id": f"{n:02}", "=name": words} for n, words in enumerate(texts)] + [figures])
    *rows, last = sheet_rows(file("xlsx"))
    assert [(row["key"], row["=name"]) for row in rows] == [(f"{n:02}", words) for n, words in enumerate(texts)]
    assert [last[name] for name in ("due", "long", "third")] == [datetime.date(2026, 3, 1), str(10**18 + 1), 0.1 + 0.2]
    assert (last["at"], last["utc"]) == (datetime.datetime(2026, 3, 1, 10, 30, 7), figures["utc"])
    assert "[cut: it has 20,000 characters" in last["vast"]
    sheet = zipfile.ZipFile(io.BytesIO(file("xlsx"))).read("xl/worksheets/sheet1.xml")
    assert not re.search(rb"<f[ >]|<hyperlink", sheet)
    *rows, last = csv_rows(file("csv"))
    assert not [cell for row in rows for cell in (*row, *row.values()) if re.match(r"\s*[-=+@\uff1d]", cell)]
    assert [row["'=name"].removeprefix("'") for row in rows] == texts
    assert (last["loss"], file("csv")[:3]) == ("-2", b"\xef\xbb\xbf")


@pytest.mark.parametrize("ending", READERS)
async def test_a_row_that_is_behind_says_so_until_it_has_caught_up(shares, ending):
    shares.configure(notify=[{"node": node, "path": f"{node}.{ending}"} for node in ("out", "all")])

    async def states(*items):
        async with shares.open() as r:
            await until(lambda: (shares.folder / f"out.{ending}").exists())
            await r.ingest("feed", [item | {"note": ""} for item in items])
        tables = (READERS[ending]((shares.folder / f"{node}.{ending}").read_bytes()) for node in ("out", "all"))
        return {row["key"]: row.get("_state") or "" for rows in tables for row in rows}

    assert await states({"id": "a", "n": 1}, {"id": "b", "n": 1}) == {"a": "", "b": "", "all": ""}
    assert await states({"id": "a", "n": 0}, {"id": "c", "n": 0}) == {
        "a": "failed",
        "b": "",
        "c": "failed",
        "all": "partial",
    }
    assert await states({"id": "a", "n": 1}, {"id": "c", "_deleted": True}) == {"a": "", "b": "", "all": ""}


async def test_a_file_is_written_as_its_ending_says_unless_it_is_text_already(shares):
    paths = {"all.text": "own.csv", "out": "each/{key}.tsv", "feed": "old.CSV"}
    async with shares.open() as r:
        await r.ingest("feed", {"id": "a", "n": 2, "note": "x"})
        shares.write("old.CSV", json.dumps(r.truth("feed"), indent=2, sort_keys=True) + "\n")  # as a release wrote it
    shares.configure(notify=[{"node": node, "path": path} for node, path in paths.items()])
    shares.cli("run")
    written = [(shares.folder / path.format(key="a")).read_text() for path in paths.values()]
    assert written == ["a,=b", "key\tshare\tnote\na\t2\tx\n", "key,id,n,note\na,a,2,x\n"]


def test_in_a_terminal_a_keyed_node_is_a_table_that_fits(shares):
    def on_a_terminal(columns, *words):
        ours, theirs = pty.openpty()
        environment = os.environ | {"COLUMNS": str(columns)}
        subprocess.run(
            [*REACTOR, "show", "out", *words], cwd=shares.folder, env=environment, stdout=theirs, stderr=theirs
        )
        shown = os.read(ours, 1 << 16).decode()
        list(map(os.close, (ours, theirs)))
        return re.sub(r"\x1b\[\d+m", "", shown).splitlines()

    items = [{"id": "a", "n": 2, "note": "東京 is some way off \x1b[2J"}, {"id": "b", "n": 0}]
    shares.ingest("feed", items, code=1)
    assert on_a_terminal(34)[:4] == [
        "key  share  note            _state",
        "a        2  東京 is some",
        "            way off",
        "            \\x1b[2J",
    ]
    assert on_a_terminal(20)[0] == "a:"
    assert "> out.xlsx" in on_a_terminal(80, "--format", "xlsx")[0]
