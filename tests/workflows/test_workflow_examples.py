"""The examples with approvals, from cassettes of the embedded model."""

import shutil
import signal

from support.project import ROOT, Project, eventually


def example(name, tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_OFFLINE", "1")
    shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns(".reactor"))
    project = Project(tmp_path / name)
    assert project.cli("compile", "--check", "--json").json["status"] == "cache-hit"
    return project


def test_a_draft_survives_a_kill_while_it_waits_and_commits_without_being_paid_for_again(tmp_path, monkeypatch):
    project = example("reply", tmp_path, monkeypatch)
    with project.serving(afresh=True) as service:
        eventually(lambda: service.get("/approvals")["approvals"])
        [waiting] = service.get("/approvals")["approvals"]
        assert "March invoice" in waiting["details"]["text"]
        assert service.request("GET", "/nodes/reply/truth?key=t1")[0] == 404
        service.process.send_signal(signal.SIGKILL)
    assert service.process.returncode == -signal.SIGKILL
    shutil.rmtree(project.folder / "cassettes")  # from here on, a call would fail
    with project.serving() as service:
        assert service.get("/approvals")["approvals"] == [waiting]
        project.cli("approve", waiting["id"], "--by", "support")
        assert service.get("/nodes/reply/truth") == {"t1": {"text": waiting["details"]["text"]}}
    receipts = project.cli("logs", "--node", "reply", "--json").json["entries"]
    assert [(r["status"], r["cost"]["calls"]) for r in receipts] == [("suspended", 1), ("rendered", 0)]
    assert project.replays()


async def test_claims_are_settled_by_a_guard_the_model_and_a_person(tmp_path, monkeypatch):
    project = example("refund", tmp_path, monkeypatch)
    assert project.cli("run", "--json").named("suspended") == ["refund[c3]"]
    async with project.open() as r:
        await r.reject(r.approvals()[0]["id"], by="support", note="It was found")
        outcomes = {key: truth["outcome"] for key, truth in r.truth("refund").items()}
    assert outcomes == {"c1": "paid", "c2": "declined", "c3": "declined"}
    for key, chosen, why in [("c2", "no-refund", "(by model)"), ("c3", "reject", "It was found (by support)")]:
        question = f"refund[{key}]" + ": Pay this refund?" * (key == "c3")
        summary = project.cli("alternatives", question, "--json").json["decision_summary"]
        assert (summary["chosen"], summary["rationale"].endswith(why)) == (chosen, True)
    assert project.replays()
