"""Renders on `reactor worker` processes, through a real Temporal server."""

import asyncio
import json
import os
import shutil
import threading
from collections import Counter

import pytest
from support.endpoint import Raw, calls, metered
from support.project import Project, eventually, until
from support.scripts import fence, function
from support.temporal import free_address, temporal_server, tls_front, until_beat, worker
from support.workflows import end, flow

from reactor import ContractError

KEYLESS = {"provider": "openai", "render_model": "none"}
RENDERS = """
import os, pathlib, time

def square(ctx):
    marks = pathlib.Path(os.environ["MARKS"])
    with (marks / "started").open("a") as log:
        log.write(f"{ctx.key} {os.getpid()}\\n")
    while (marks / "hold").exists() and ctx.item["n"] >= int((marks / "hold").read_text() or 0):
        time.sleep(0.02)
    ctx.publish("n.txt", str(ctx.item["n"]))
    return {"square": ctx.item["n"] ** 2, "echo": ctx.item.get("text", "")}
"""


@pytest.fixture(scope="module")
def address():
    with temporal_server(free_address(), "--namespace", "ours") as found:
        yield found


@pytest.fixture
def marks(tmp_path, monkeypatch):
    monkeypatch.setenv("MARKS", str(tmp_path))
    (tmp_path / "started").touch()
    return tmp_path


def started(marks):
    return [line.split() for line in (marks / "started").read_text().splitlines()]


def squares(project):
    project.gateway()
    project.write("renders.py", RENDERS)
    fields = ["`square` (integer)", "`echo` (string)"]
    project.node("square", requires=["each `feed.items`"], maintains=fields, runtime=["`python`: renders:square"])
    project.node("count", requires=["`square`"], maintains=["`keys` = `size(inputs.square)`"])
    return project


def on_workers(project, address, endpoint=None, executor=None, **config):
    own = {"type": "temporal", "address": address, "task_queue": project.folder.parent.name}
    project.configure(endpoint, executor=own | (executor or {}), **config)


def test_every_key_commits_once_though_a_worker_and_then_the_reconciler_are_killed(project, address, marks, tmp_path):
    items = [{"id": f"k{n:02}", "n": n} for n in range(12)]
    on_workers(squares(project), address, executor={"heartbeat_seconds": 3})
    (marks / "hold").write_text("4")
    with project.serving() as service, worker(project.folder, "--concurrency", "12") as doomed:
        assert service.request("POST", "/trigger/feed?wait=false", items)[0] == 202
        eventually(lambda: len(started(marks)) >= 12 and len(service.get("/nodes/square/truth")) == 4)
        doomed.kill()
        with worker(project.folder, "--concurrency", "12") as heir:
            eventually(lambda: len({key for key, pid in started(marks) if pid == str(heir.pid)}) == 8)
            service.process.kill()
            service.process.wait()
            before = started(marks)
            (marks / "hold").unlink()
            assert len(project.cli("run", "--json").named("rendered")) == 8 + 1
    assert started(marks) == before
    assert {pid for _, pid in before} == {str(doomed.pid), str(heir.pid)}
    receipts = project.cli("logs", "--node", "square", "--json").json["entries"]
    assert Counter((r["key"], r["status"]) for r in receipts) == {(item["id"], "rendered"): 1 for item in items}
    assert project.replays()
    assert not project.folder.with_name("worker config").exists()

    local = squares(Project(tmp_path / "local"))
    local.ingest("feed", items)
    assert [project.show(node) for node in ("square", "count")] == [local.show(node) for node in ("square", "count")]


def test_status_says_what_is_missing_and_edits_are_taken_until_work_resumes(project, address, marks):
    def waits_for(words):
        eventually(lambda: words in (service.get("/status")["waitingFor"] or ""))

    on_workers(squares(project), nowhere := free_address())
    with project.serving() as service:
        assert service.request("POST", "/trigger/feed?wait=false", {"id": "a", "n": 3})[0] == 202
        waits_for(f"server at {nowhere}")
        assert f"waiting for the Temporal server at {nowhere}" in project.cli("status").out
        on_workers(project, address, executor={"namespace": "theirs"})
        waits_for("theirs is not found")
        on_workers(project, address)
        waits_for("`reactor worker` starts one")
        plan = service.get("/status")["plan"]
        project.write("renders.py", RENDERS.replace("** 2", "** 3"))
        eventually(lambda: service.get("/status")["plan"] != plan)
        with worker(project.folder) as process:
            eventually(lambda: service.get("/nodes/square/truth") == {"a": {"square": 27, "echo": ""}})
            assert service.get("/status")["waitingFor"] is None
            process.terminate()
            assert [json.loads(line)["status"] for line in process.stdout] == ["rendered"]
            assert process.wait() == 0


async def test_a_worker_with_other_code_refuses_until_it_is_given_the_same(project, address, marks, tmp_path):
    on_workers(squares(project), address, executor={"blobs": str(tmp_path / "blobs")})
    copy = shutil.copytree(project.folder, tmp_path / "copy")
    (copy / "renders.py").write_text(RENDERS.replace("** 2", "** 3"))
    large = "é" * 1_500_000
    with worker(copy):
        async with project.open() as r:
            report = await r.ingest("feed", {"id": "a", "n": 3, "text": large})
            assert "its code for `renders:square` differs from the plan's" in report.dispositions[1].reason
            assert started(marks) == []
            (copy / "renders.py").write_text(RENDERS)
            await until(lambda: r.truth("square", "a"))
            assert r.truth("square", "a") == {"square": 9, "echo": large}
            assert r.files("square", "a") == {"n.txt": b"3"}
    assert all(blob.stat().st_size > 2_000_000 for blob in (tmp_path / "blobs").iterdir())
    assert not (copy / ".reactor").exists()


async def test_repairs_budgets_and_cassettes_are_as_they_are_locally(project, address, endpoint, tmp_path):
    project.gateway()
    project.node("label", requires=["each `feed.items`"], maintains=["`n` (integer)", "postcondition: `truth.n > 0`"])
    endpoint.script = lambda seen: {"n": 1 if "was refused" in seen.message else 0}
    config = {"cassettes": {"dir": "tapes"}, "budget": {"tokens_per_day": 1000}}
    on_workers(project, address, endpoint, **config)
    with worker(project.folder):
        async with project.open() as r:
            first = await r.ingest("feed", {"id": "a"})
            second = await r.ingest("feed", {"id": "b", "text": "word " * 400})
        assert (first.rendered, first.cost.calls, second.suspended) == (["feed", "label[a]"], 2, ["label[b]"])
        async with project.open(directory=tmp_path / "again", offline=True) as r:
            assert "no cassette holds" in (await r.ingest("feed", {"id": "c"})).dispositions[1].reason
            assert "label[a]" in (await r.ingest("feed", {"id": "a"})).rendered
    assert len(endpoint.requests) == 2


async def test_lookups_sections_and_parts_render_on_a_worker(project, address, endpoint):
    project.gateway()
    project.gateway("crm")
    lookup = "`items` from `crm` where `item.id == this.account` only `tier`"
    project.node("read", requires=["each `feed.items` in sections of `text`", lookup], maintains=["`line` (string)"])
    project.node("all", requires=["`items` from `crm` in parts"], maintains=["`n` (integer)"])
    on_workers(project, address, endpoint)
    endpoint.script = lambda seen: (
        {"line": f"{seen.inputs['feed.items']['heading']} {seen.inputs['crm.items'][0]['tier']}"}
        if "feed.items" in seen.inputs
        else {"n": sum(row.get("n", 1) for row in seen.inputs["crm.items"].values())}
    )
    with worker(project.folder):
        async with project.open() as r:
            await r.ingest("crm", [{"id": f"a{n}", "tier": f"tier {n}", "about": "word " * 100} for n in range(40)])
            await r.ingest("feed", {"id": "d", "account": "a7", "text": "# One\n\nA.\n\n# Two\n\nB."})
            assert sorted(truth["line"] for truth in r.truth("read").values()) == ["One tier 7", "Two tier 7"]
            endpoint.requests.clear()
            await r.ingest("crm", {"id": "a0", "_deleted": True})
            assert (r.truth("all"), len(endpoint.requests)) == ({"n": 39}, 2)
    assert project.replays()


async def test_workers_keep_under_the_days_limit_and_pay_for_no_request_twice(project, address, endpoint):
    project.gateway()
    for name in ("one", "two"):
        project.node(name, requires=["each `feed.items`"], maintains=["`line` (string)"])
    on_workers(project, address, endpoint, budget={"tokens_per_day": 50_000})
    endpoint.script = lambda seen: metered(seen, {"line": "ok"}, writes=5000)
    with worker(project.folder):
        async with project.open() as r:
            assert len((await r.ingest("feed", [{"id": "a"}, {"id": "b"}])).rendered) == 5
            assert len(endpoint.requests) == 2
            assert (await r.ingest("feed", [{"id": n, "text": "word " * 2000} for n in range(8)])).suspended
    assert 40_000 < endpoint.billed <= 50_000
    assert project.replays()


async def test_a_session_on_a_worker_comes_back_for_more_of_the_budget(project, address, endpoint):
    project.gateway()
    project.node("work", requires=["`feed.items`"], maintains=["`said` (string)"])
    on_workers(project, address, endpoint, model={"context": 3000}, budget={"tokens_per_day": 200_000})
    reads = calls("read_file", path="inputs.json", offset=10**6)
    endpoint.script = lambda seen: metered(seen, reads if len(seen.results) < 5 else {"said": "all"}, writes=8000)
    with worker(project.folder):
        async with project.open() as r:
            report = await r.ingest("feed", {"id": "a", "text": "word " * 3000})
    assert (report.rendered, len(endpoint.requests), report.cost.charge) == (["feed", "work"], 6, endpoint.billed)


async def test_steps_of_every_kind_run_on_a_worker_and_a_draft_is_not_made_again(project, address, marks, endpoint):
    on_workers(squares(project), address, endpoint, {"blobs": "not shared"})
    with (project.folder / "square.prose.md").open("a") as contract:
        contract.write("- `approval`: Is it right?\n")
    project.node("mail", "gateway", maintains=["`said` (string)"], runtime=["`fold`: model"])
    given = {"requires": ["`items` from `feed`"], "maintains": ["`said` (string)"]}
    function(project, returns=["`said` (string)"])
    project.node("script", execution=fence('return call shout\n  text: "a"'), **given)
    project.write(
        "flow.json", json.dumps(flow("f", {"ask": {"prompt": "Say.", "outputKey": "said"}, "z": end()}, "ask>z"))
    )
    project.node("flow", runtime=["`workflow`: flow.json"], **given)
    project.node("mindful", runtime=["`memory`: true"], **given)
    with worker(project.folder) as process:
        on_workers(project, address, model=KEYLESS)
        async with project.open() as r:
            assert (await r.ingest("feed", {"id": "a", "n": 3})).suspended == ["square[a]"]
            await r.ingest("mail", {"body": "Hello"})
            assert [r.truth(node) for node in ("mail", "script", "flow", "mindful")] == [{"said": "scripted"}] * 4
            endpoint.answers({"said": "long" * 600_000}, {"said": "short"})
            report = await r.trigger("mindful", force=True)
            assert "Set `executor.blobs`" in report.dispositions[0].reason
            assert (report.cost.calls, (await r.trigger("mindful")).rendered) == (1, ["mindful"])
    async with project.open() as r:
        await r.approve(r.approvals()[0]["id"])
        assert (r.truth("square", "a")["square"], r.files("square", "a")) == (9, {"n.txt": b"3"})
    assert started(marks) == [["a", str(process.pid)]]
    assert "_reasoning" in endpoint.requests[-1].schema["properties"]


async def test_a_session_goes_on_from_its_steps_after_a_death_an_outage_and_a_refusal(
    project, address, endpoint, marks
):
    program = project.write("bin/tally", f"#!/bin/sh\necho once >> '{marks}/started'; echo 7")
    program.chmod(0o755)
    only_there = {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    project.gateway()
    fields = ["`n` (integer)", "postcondition: `truth.n == 7`"]
    project.node("work", requires=["`feed`"], maintains=fields, tools=["`cli:tally`"])
    on_workers(project, address, endpoint, {"heartbeat_seconds": 3}, sandbox={"mode": "unconfined"})
    released = threading.Event()
    answers = [calls("tally", args=[]), None, Raw(429, {}, {"retry-after": 0}), {"n": 0}, {"n": 7}]
    endpoint.script = lambda seen: answers.pop(0) or (released.wait(120) and Raw(500, {}))
    async with project.open() as r:
        with worker(project.folder, **only_there):
            settling = asyncio.create_task(r.ingest("feed", {"id": "a"}))
            await until(lambda: len(endpoint.requests) == 2)
            await until_beat(address, "work")
        with worker(project.folder, **only_there):
            await settling
        released.set()
        assert (r.truth("work"), started(marks), answers) == ({"n": 7}, [["once"]], [])
        assert sum(sum(one["cost"]["tokens"].values()) for one in r.ledger.all()) == 300
    assert project.replays()


async def test_a_namespace_is_reached_over_tls_with_a_client_certificate(project, address, marks, monkeypatch):
    async with tls_front(address, project.folder) as (front, heard):
        tls = {"ca": "tls.pem", "cert": "tls.pem", "key": "tls.key", "server_name": "temporal.test"}
        on_workers(squares(project), address, executor={"namespace": "ours"})
        with worker(project.folder):
            monkeypatch.setenv("TEMPORAL_API_KEY", "a key")
            on_workers(project, front, executor={"namespace": "ours", "tls": tls})
            async with project.open() as r:
                await r.ingest("feed", {"id": "a", "n": 3})
                assert r.truth("square", "a")["square"] == 9
    assert heard


@pytest.mark.parametrize(
    ("executor", "cause"),
    [
        ({"address": "https://temporal"}, "host and port"),
        ({"api_key_env": "NO_SUCH_KEY"}, "NO_SUCH_KEY is not set"),
        ({"tls": {"ca": "gone.pem"}}, "gone.pem: cannot read it"),
        ({"blobs": "nosuch://bucket"}, "Cannot use nosuch://bucket"),
    ],
)
async def test_wrong_settings_are_named_with_their_line(project, executor, cause):
    on_workers(squares(project), free_address(), executor=executor)
    with pytest.raises(ContractError, match=f"reactor.yml:2.*{cause}"):
        async with project.open():
            pass
