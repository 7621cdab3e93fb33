"""Under `serve`, an edit that would make many model calls waits for a person."""

from contextlib import closing

from support.judging import KIND, TICKETS, desk, triage
from support.project import eventually
from support.receiver import Receiver


def asked(service):
    eventually(lambda: service.get("/approvals")["approvals"])
    (approval,) = service.get("/approvals")["approvals"]
    return approval


def started(project, endpoint):
    desk(project, endpoint)
    project.configure(endpoint, budget={"calls_per_edit": 3, "rate": 1000})
    project.ingest("feed", TICKETS)


def test_a_dear_edit_waits_through_a_restart_and_the_old_plan_runs_meanwhile(project, endpoint):
    started(project, endpoint)
    with project.serving() as service:
        path = triage(project, kind=KIND + ", or that fails")
        approval = asked(service)
        assert approval["details"] == {"calls": 4, "tokens": 415, "usd": 0.415, "nodes": {"triage": 4}}
        assert approval["id"] in project.cli("status").out
        service.post("/trigger/feed", {"id": "t5", "text": "No page loads"})
        project.configure(endpoint, budget={"calls_per_edit": 3}, notify={"node": "alarm", "path": "alarm.json"})
        eventually((project.folder / "alarm.json").exists)
        assert service.post("/nodes/triage/eval", {"contract": path.read_text(), "sample": 2})["calls"] == 2
    project.ingest("feed", {"id": "t6", "text": "It never loads"})
    with project.serving() as service:
        assert (project.show("alarm"), len(endpoint.requests)) == ({"count": 1}, 8)
        project.cli("approve", asked(service)["id"])
        assert (project.show("alarm"), len(endpoint.requests)) == ({"count": 4}, 12)
    assert project.replays()


def test_an_edit_may_be_only_for_what_moves_from_now_on(project, endpoint):
    started(project, endpoint)
    with project.serving() as service:
        triage(project, kind=KIND + ", or that fails")
        service.post(f"/approvals/{asked(service)['id']}/approve", {"choice": "from-now-on"})
        service.post("/trigger/feed", [{"id": "t5", "text": "No page loads"}, {"id": "t4", "text": "No logo loads"}])
        service.post("/nodes/triage/correct", {"key": "t2", "values": {"summary": "twice"}})
    project.cli("run")
    assert (project.show("alarm"), len(endpoint.requests)) == ({"count": 3}, 6)
    assert project.cli("status", "--json").json["nodes"][1]["earlier"] == 3
    assert "earlier contract" in project.cli("show", "triage[t3]").err
    assert "earlier contract" not in project.cli("show", "triage[t4]").err
    project.cli("trigger", "triage[t3]", "--force")
    assert project.show("alarm") == {"count": 4}
    assert project.replays()


def test_an_edit_made_while_the_service_was_down_is_announced_and_can_be_answered_without_it(project, endpoint):
    started(project, endpoint)
    triage(project, kind=KIND + ", or that fails")
    with closing(Receiver()) as receiver:
        notify = {"node": "triage", "on": "approval", "url": receiver.url}
        project.configure(endpoint, budget={"calls_per_edit": 3}, notify=notify)
        with project.serving() as service:
            approval = asked(service)["id"]
            eventually(lambda: receiver.taken)
        assert approval.encode() in receiver.taken[0].raw
    project.cli("approve", approval, "--choice", "from-now-on")
    project.cli("prune", "--older-than", "1ms")
    project.ingest("feed", {"id": "t5", "text": "No page loads"})
    assert (project.show("alarm"), len(endpoint.requests)) == ({"count": 2}, 5)
    assert project.replays()


def test_a_rejected_edit_stays_out_and_one_that_is_undone_or_cheap_asks_nothing(project, endpoint):
    started(project, endpoint)
    with project.serving() as service:
        triage(project, kind=KIND + ",")
        void = asked(service)["id"]
        triage(project, "`long` = `size(truth.summary) > 5`")
        eventually(lambda: "long" in service.get("/nodes/triage/truth?key=t4"))
        assert service.get("/approvals")["approvals"] == []
        assert service.request("POST", f"/approvals/{void}/approve", {})[0] == 409
        triage(project, kind=KIND + ";")
        service.post(f"/approvals/{asked(service)['id']}/reject", {})
    project.cli("trigger", "alarm")
    assert len(endpoint.requests) == 4
    assert "rejected" in project.cli("status").out
    project.cli("run")
    assert len(endpoint.requests) == 8
    assert project.replays()


def test_editing_again_does_not_get_an_edit_past_its_question(project, endpoint):
    started(project, endpoint)
    triage(project, kind=KIND + ",")
    with project.serving() as service:
        void = asked(service)["id"]
    triage(project, kind=KIND + ";")
    project.cli("trigger", "alarm")
    assert "is void" in project.cli("reject", void, code=1).err
    assert (len(project.cli("approvals", "--json").json["approvals"]), len(endpoint.requests)) == (1, 4)


def test_a_correction_with_no_service_does_not_pay_for_a_dear_edit(project, endpoint):
    started(project, endpoint)
    triage(project, kind=KIND + ", or that fails")
    assert "reactor approve" in project.cli("correct", "triage[t3]", "--data", '{"kind": "outage"}').err
    assert (project.show("alarm"), len(endpoint.requests)) == ({"count": 2}, 4)
    assert project.cli("eval", "triage", "--json").json["mended"] == 1
    project.cli("run")
    assert len(endpoint.requests) == 8
    assert project.replays()
