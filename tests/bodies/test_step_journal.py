"""What steps cost beside budgets, kills, edits and each other. Model calls go to the scripted endpoint."""

import json
import threading

import pytest
from support.clock import SimulatedClock
from support.endpoint import spends_all
from support.project import eventually, until
from support.workflows import flow

TICKET = {"id": "t", "body": "Help"}
SORT = {"prompt": "Sort it.", "outputKey": "kind"}
WRITE = {"prompt": "Reply.", "inputKey": "kind", "outputKey": "text"}


def steps(project, *specs, runtime=()):
    """The node `reply` takes these steps in turn."""
    nodes = {str(n): spec for n, spec in enumerate(specs)}
    project.write("w.json", json.dumps(flow("w", nodes, *(f"{n}>{n + 1}" for n in range(len(specs) - 1)))))
    project.gateway()
    runtime = ["`workflow`: w.json", *runtime]
    project.node("reply", requires=["each `feed.items`"], maintains=["`text` (string)"], runtime=runtime)


def billed(r):
    return [(each["status"], each["cost"]["calls"]) for each in r.ledger.all() if each["node"].startswith("reply")]


async def test_an_approved_draft_commits_though_the_budget_is_spent(project, endpoint):
    project.configure(endpoint, budget={"tokens_per_day": 1000})
    endpoint.script = spends_all
    steps(project, {"draft": True}, {"suspend": "Good?"})
    async with project.open() as r:
        await r.ingest("feed", TICKET)
        assert (await r.approve(r.approvals()[0]["id"])).rendered == ["reply[t]"]


async def test_a_model_step_after_an_approval_waits_for_the_next_day_and_keeps_the_verdict(project, endpoint):
    project.configure(endpoint, budget={"tokens_per_day": 1000})
    endpoint.script = spends_all
    steps(project, SORT, {"suspend": "Good?"}, WRITE)
    async with project.open(clock=(clock := SimulatedClock())) as r:
        await r.ingest("feed", TICKET)
        [waits] = (await r.approve(r.approvals()[0]["id"])).dispositions
        assert ("00:00 UTC" in waits.reason, len(endpoint.requests)) == (True, 1)
        await clock.advance(days=1)
        await until(lambda: r.truth("reply", "t"))
        assert billed(r) == [("suspended", 1), ("suspended", 0), ("rendered", 1)]
    assert project.replays()


async def test_a_draft_that_lapses_while_it_waits_is_written_and_asked_again(project, endpoint):
    project.node("offer", maintains=["`text` (string)", "`valid_until` (string)"], runtime=["`approval`: Send it?"])
    endpoint.answers({"text": "old", "valid_until": "2026-01-02"}, {"text": "new", "valid_until": "2026-01-09"})
    async with project.open(clock=(clock := SimulatedClock())) as r:
        await clock.advance(days=3)
        assert (await r.approve(r.approvals()[0]["id"])).suspended == ["offer"]
        await r.approve(r.approvals()[0]["id"])
        assert (r.truth("offer")["text"], len(endpoint.requests)) == ("new", 2)


async def test_instances_that_take_the_same_step_at_once_pay_for_it_once(project, endpoint):
    steps(project, {"writes": [{"key": "kind", "value": "bug"}]}, WRITE)
    async with project.open(concurrency=4) as r:
        await r.ingest("feed", [{"id": name} for name in "abcd"])
        assert (len(r.truth("reply")), len(endpoint.requests)) == (4, 1)


@pytest.mark.parametrize(("budget", "receipt"), [({}, ("rendered", 2)), ({"tokens_per_day": 50}, ("suspended", 1))])
async def test_a_step_that_ended_before_a_kill_is_paid_for_and_billed_once(project, endpoint, budget, receipt):
    steps(project, SORT, WRITE)
    killed = threading.Event()
    endpoint.answers({"kind": "bug"}, {"text": "Sorry"})
    with project.serving() as service:
        service.post("/trigger/feed", {"id": "first"})
        endpoint.script = lambda seen: {"kind": "wish"} if "Sort" in seen.text else killed.wait() and {"text": "Yes"}
        service.request("POST", "/trigger/feed?wait=false", TICKET)
        eventually(lambda: len(endpoint.requests) == 4)
        service.process.kill()
    killed.set()
    project.configure(endpoint, budget=budget)
    async with project.open() as r:
        assert billed(r) == [("rendered", 2), receipt]
    assert sum("Sort" in seen.text for seen in endpoint.requests) == 2


def test_an_edit_ends_a_function_that_hangs_after_a_model_step(project, endpoint):
    steps(project, SORT, {"draft": True}, runtime=["`python`: work:render"])
    mark = project.folder.with_name("hanging")
    project.write("work.py", f"import time\ndef render(ctx):\n    open({str(mark)!r}, 'w')\n    time.sleep(3600)\n")
    with project.serving() as service:
        service.request("POST", "/trigger/feed?wait=false", TICKET)
        eventually(mark.exists)
        project.write("work.py", "def render(ctx):\n    return {'text': 'Done'}\n")
        eventually(lambda: service.request("GET", "/nodes/reply/truth")[1] == {"t": {"text": "Done"}})
    [receipt] = project.cli("logs", "--node", "reply", "--json").json["entries"]
    assert (receipt["cost"]["calls"], len(endpoint.requests)) == (1, 1)
