"""Faults that users of other reconcilers reported, each with an input of our own."""

import asyncio
import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from blake3 import blake3
from support.endpoint import Raw, completion

from reactor import EvidenceError

ITEMS = ["`items` from `feed`"]


def value_of(ctx):
    return {"v": ctx.inputs["feed.items"]["x"]["v"]}


class Held:
    """A render that waits until it is let go."""

    def __init__(self, body):
        self.body, self.seen = body, []
        self.started, self.go = asyncio.Event(), asyncio.Event()

    async def __call__(self, ctx):
        self.seen.append(ctx.inputs)
        self.started.set()
        await self.go.wait()
        return self.body(ctx)


async def test_a_misnamed_field_fails_the_render_and_is_named(project):
    project.gateway()
    project.node("total", requires=ITEMS, maintains=["`count` (integer)"])
    async with project.open(renders={"total": lambda ctx: {"cnt": 3}}) as r:
        report = await r.ingest("feed", {"id": "x"})
        assert report.failed == ["total"]
        assert "`count` is missing" in report.dispositions[-1].reason
        assert r.truth("total") is None
    assert project.replays()


async def test_a_canonicalizer_that_matches_no_field_cannot_go_unnoticed(project):
    project.gateway(maintains=["#### items", "material: `id`, `count`"])
    project.node("total", requires=ITEMS, maintains=["material: `count`"])
    async with project.open(renders={"total": lambda ctx: {"cnt": 3}}) as r:
        with pytest.raises(EvidenceError, match=r"none of the material fields \(`count`\)"):
            await r.ingest("feed", {"id": "x", "cnt": 3})
        report = await r.ingest("feed", {"id": "x", "count": 3})
        assert report.failed == ["total"]
        assert "`count`" in report.dispositions[-1].reason


def test_the_contracts_words_reach_the_model_and_an_edit_renders_that_node_alone(project, endpoint):
    def write(goal):
        maintains = ["`line` (string): MAINTAINS-MARK"]
        sections = {"execution": "EXECUTION-MARK", "invariants": ["INVARIANTS-MARK"]}
        project.node("brief", goal=goal, requires=ITEMS, maintains=maintains, **sections)

    project.gateway()
    project.node("other", requires=ITEMS, maintains=["`line` (string)"])
    project.node("below", requires=["`brief`"], maintains=["`line` (string)"])
    write("GOAL-MARK")
    project.cli("compile")
    project.ingest("feed", {"id": "x"})
    marks = ("GOAL-MARK", "MAINTAINS-MARK", "EXECUTION-MARK", "INVARIANTS-MARK")
    assert sum(all(mark in seen.text for mark in marks) for seen in endpoint.requests) == 1
    write("ANOTHER-GOAL")
    assert project.cli("run", "--json").named("rendered") == ["brief"]
    assert len(endpoint.requests) == 4
    assert "ANOTHER-GOAL" in endpoint.requests[-1].text


def test_two_producers_of_one_facet_are_two_edges_or_ambiguous(project):
    for side in ("north", "south"):
        project.node(side, "gateway", header=f"id: 01J-{side[::-1]}\n", maintains=["#### totals"])
    project.node("both", requires=["`totals` from `north`", "`totals` from `01J-htuos`"], maintains=["`n` = `1`"])
    project.cli("compile")
    edges = project.cli("topology", "--json").json["edges"]
    assert [(edge["producer"], edge["facet"]) for edge in edges] == [("north", "totals"), ("south", "totals")]
    project.node("vague", requires=["`totals`"], maintains=["`n` = `1`"])
    (found,) = project.diagnostics(code=1)
    assert (found["code"], found["node"], found["line"]) == ("ambiguous", "vague", 8)
    assert "`north`" in found["message"]
    assert "`south`" in found["message"]


def test_a_providers_refusal_is_on_the_receipt_and_a_missing_key_is_named(project, endpoint):
    project.node("brief", maintains=["`line` (string)"])
    project.configure(endpoint, model={"api_key_env": "ACME_KEY"})
    assert "ACME_KEY is not set" in project.cli("run", code=1).err
    assert not project.state.exists()
    project.write(".env", "ACME_KEY=from-the-file")
    endpoint.answers(Raw(400, {"error": {"message": "no such model"}}))
    assert "no such model" in project.cli("run", code=1).out
    (receipt,) = project.cli("logs", "--json").json["entries"]
    assert receipt["status"] == "failed"
    assert "no such model" in receipt["reason"]
    assert [seen.headers["authorization"] for seen in endpoint.requests] == ["Bearer from-the-file"]


async def test_an_uneven_diamond_renders_once_on_settled_inputs(project):
    async def slow(ctx):
        await asyncio.sleep(0.02)
        return value_of(ctx)

    project.gateway()
    project.node("b", requires=ITEMS)
    project.node("c", requires=["`b`"], maintains=['`v` = `inputs["b"].v`'])
    project.node("d", requires=[*ITEMS, "`c`"])
    seen = []
    renders = {"b": slow, "d": lambda ctx: seen.append((value_of(ctx)["v"], ctx.inputs["c"]["v"])) or {}}
    async with project.open(renders=renders) as r:
        for v in (1, 2):
            assert (await r.ingest("feed", {"id": "x", "v": v})).rendered == ["feed", "b", "c", "d"]
    assert seen == [(1, 1), (2, 2)]


async def test_a_source_that_moves_during_a_render_is_not_recorded_as_rendered(project):
    project.gateway()
    project.node("copy", requires=ITEMS)
    held = Held(value_of)
    async with project.open(renders={"copy": held}) as r:
        first = asyncio.create_task(r.ingest("feed", {"id": "x", "v": 1}))
        await held.started.wait()
        second = asyncio.create_task(r.ingest("feed", {"id": "x", "v": 2}))
        while r.truth("feed", key="x")["v"] != 2:
            await asyncio.sleep(0.01)
        held.go.set()
        await asyncio.gather(first, second)
        sent, read = ([e for e in r.ledger.all() if e["node"] == node] for node in ("feed", "copy"))
        assert [e["input_fingerprints"]["feed.items"] for e in read] == [e["fingerprints"]["items"] for e in sent]
    assert [project.show("copy", "--at", e["content_hash"][:10]) for e in read] == [{"v": 1}, {"v": 2}]
    assert project.replays()


async def test_renders_from_one_factory_are_told_apart(project):
    def make(factor):
        return lambda ctx: {"v": ctx.item["v"] * factor}

    project.gateway()
    for name in ("left", "right"):
        project.node(name, requires=["each `items` from `feed`"])
    async with project.open(renders={"left": make(2), "right": make(3)}) as r:
        await r.ingest("feed", {"id": "x", "v": 10})
        assert (r.truth("left", key="x"), r.truth("right", key="x")) == ({"v": 20}, {"v": 30})
        count = len(r.ledger.all())
    async with project.open(renders={"left": make(3), "right": make(3)}) as r:
        assert r.truth("left", key="x") == {"v": 30}
        assert [e["node"] for e in r.ledger.all()[count:]] == ["left[x]"]


async def test_a_new_fetch_time_wakes_nobody(project):
    project.gateway(maintains=["#### items", "immaterial: `fetched_at`"])
    project.node("copy", requires=ITEMS)
    seen = []
    async with project.open(renders={"copy": lambda ctx: seen.append(ctx.inputs["feed.items"]["x"]) or {}}) as r:
        for poll, price in enumerate([5] * 10 + [6]):
            await r.ingest("feed", {"id": "x", "price": price, "fetched_at": poll})
            assert r.truth("feed", key="x")["fetched_at"] == poll
    assert seen == [{"id": "x", "price": 5}, {"id": "x", "price": 6}]


async def test_one_edit_and_one_deletion_among_fifty_render_one_item(project):
    project.gateway()
    project.node("each", requires=["each `items` from `feed`"])
    items, seen = [{"id": f"i{n}", "v": n} for n in range(50)], []
    async with project.open(renders={"each": lambda ctx: seen.append(ctx.key) or {"v": ctx.item["v"]}}) as r:
        await r.ingest("feed", items)
        report = await r.ingest("feed", [{"id": "i0", "v": -1}, *items[1:-1]], snapshot=True)
        assert (seen[50:], report.rendered) == (["i0"], ["feed", "each[i0]"])
        assert (report.removed, report.skipped) == (["feed[i49]", "each[i49]"], [])
        assert r.truth("each", key="i49") is None
        assert len(r.truth("each")) == 49


WATCH_THE_NETWORK = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("NETWORK", arguments[1][:2] if event == "socket.connect" else arguments[:2], file=sys.stderr)
sys.addaudithook(watch)
from reactor.cli.main import main
main()
"""


def test_only_the_configured_endpoint_is_called_and_the_key_is_kept_nowhere(project, endpoint, monkeypatch):
    key = "sk-secret-0123456789abcdef"
    monkeypatch.setenv("ACME_KEY", key)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-would-upload-traces")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    project.configure(endpoint, model={"api_key_env": "ACME_KEY"}, cassettes={"dir": "tapes"})
    project.node("good", maintains=["`line` (string)"])
    project.node("bad", goal="REFUSE", maintains=["`line` (string)"])
    refusal = Raw(401, {"error": {"message": f"Incorrect API key: {key}"}})
    endpoint.script = lambda seen: refusal if "REFUSE" in seen.text else {"line": f"echo {key}"}
    command = [sys.executable, "-c", WATCH_THE_NETWORK, "run", str(project.folder)]
    done = subprocess.run(command, capture_output=True, text=True)
    reached = {line for line in done.stderr.splitlines() if line.startswith("NETWORK")}
    assert reached
    assert all("127.0.0.1" in line and endpoint.url.split(":")[2][:-3] in line for line in reached)
    assert "Incorrect API key" in done.stdout
    assert all(seen.headers["authorization"] == f"Bearer {key}" for seen in endpoint.requests)
    assert not any("org-private" in str(seen.headers) for seen in endpoint.requests)
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert any(path.parent.name == "tapes" for path in files)
    assert not any(key.encode() in path.read_bytes() for path in files)
    assert key not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "maintains",
    [
        ["`open_count` (integer)", "postcondition: `truth.open_count >= 0`"],
        ["`open_count` (integer): never negative"],
        ["`open_count` (integer)", "postcondition: the open count is never negative"],
    ],
)
async def test_a_negative_count_never_commits(project, endpoint, maintains):
    project.gateway()
    project.node("tally", requires=ITEMS, maintains=maintains)
    endpoint.answers({"open_count": 1}, {"open_count": -5})
    async with project.open() as r:
        await r.ingest("feed", {"id": "x"})
        assert (await r.ingest("feed", {"id": "y"})).failed == ["tally"]
        assert r.truth("tally") == {"open_count": 1}
    assert len(endpoint.requests) == 3
    assert project.replays()


async def test_a_hundred_events_during_a_slow_render_coalesce(project):
    project.gateway()
    project.node("first", requires=ITEMS)
    project.node("second", requires=["`first`"])
    held, seen = Held(value_of), []
    renders = {"first": held, "second": lambda ctx: seen.append(ctx.inputs) or ctx.inputs["first"]}
    async with project.open(renders=renders) as r:
        sending = [asyncio.create_task(r.ingest("feed", {"id": "x", "v": 0}))]
        await held.started.wait()
        for v in range(1, 101):
            sending.append(asyncio.create_task(r.ingest("feed", {"id": "x", "v": v})))
            await asyncio.sleep(0)
        held.go.set()
        await asyncio.gather(*sending)
        assert (len(held.seen), len(seen), r.truth("second")) == (2, 1, {"v": 100})
        assert sum(e["node"] == "feed" for e in r.ledger.all()) == 101


def test_overlapping_ingests_and_an_edit_of_the_same_length_all_propagate(project):
    project.gateway()
    project.node("total", requires=ITEMS, maintains=['`sum` = `sum(values(inputs["feed.items"]).map(i, i.price))`'])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda key: project.ingest("feed", {"id": key, "price": 100}), "abcd"))
    assert project.show("total") == {"sum": 400}
    project.ingest("feed", {"id": "a", "price": 999})
    assert project.show("total") == {"sum": 1299}
    assert project.replays()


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


async def test_an_error_inside_a_200_is_retried_unless_it_is_final(project, endpoint):
    project.gateway()
    project.node("brief", requires=ITEMS, maintains=["`line` (string)"])
    busy, denied = (Raw(200, {"choices": None, "error": {"code": c, "message": f"says {c}"}}) for c in (429, 401))
    endpoint.answers(busy, busy, {"line": "at last"}, denied)
    async with project.open() as r:
        assert (await r.ingest("feed", {"id": "x"})).rendered == ["feed", "brief"]
        assert [e["status"] for e in r.ledger.all()[1:]] == ["failed", "failed", "rendered"]
        assert "says 401" in (await r.ingest("feed", {"id": "y"})).dispositions[-1].reason
    assert len(endpoint.requests) == 4


def test_a_cut_off_answer_is_charged_and_missing_usage_is_not_zero(project, endpoint):
    project.node("brief", maintains=["`line` (string)"])
    endpoint.answers(completion('{"line": "half', finish="length"), completion({"line": "whole"}, usage=False))
    assert project.cli("run", "--json", code=1).json["cost"] == {"fresh": 70, "reused": 30}
    assert "`reactor trigger brief` asks again" in project.cli("run", code=1).out
    project.cli("trigger", "brief")
    assert "no usage for 1 call" in project.cli("receipts", "cost").out
    assert json.dumps(project.show("brief")) == '{"line": "whole"}'
