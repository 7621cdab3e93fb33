"""The example project, from its cassettes, and Reactor as it is installed."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.project import ROOT, Project, cli, eventually


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_CACHE_DIR", str(tmp_path / "cache"))
    for folder in ("contracts", "cassettes"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return Project(tmp_path / "contracts")


def named(briefing):
    return re.findall(r"\bt\d+\b", briefing)


def test_the_readmes_walk_through_is_right_and_starts_no_model(example, tmp_path):
    route, ticket = re.search(r"curl localhost:4555(\S+) --data '(.*)'", (ROOT / "README.md").read_text()).groups()
    with example.serving() as service:
        eventually(lambda: service.request("GET", "/nodes/digest/truth")[0] == 200)
        assert named(service.get("/nodes/digest/truth")["briefing"]) == ["t1", "t4"]
        assert service.post(route, ticket.encode())["ok"]
        assert service.get("/status")["failures"] == []
        triage = service.get("/nodes/triage/truth")
        assert {key: (one["kind"], one["team"], one["urgent"]) for key, one in triage.items()} == {
            "t1": ("outage", "engineering", True),
            "t2": ("payment problem", "billing", False),
            "t3": ("feature idea", "product", False),
            "t4": ("data leak", "security", True),
            "t5": ("question", "support", False),
            "t7": ("outage", "engineering", True),
        }
        assert service.get("/nodes/escalations/truth")["count"] == 3
        digest = example.show("digest")
        assert named(digest["briefing"]) == digest["urgent"] == ["t1", "t4", "t7"]
    assert example.replays()
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("briefing", ["t1: nobody can sign in.", "t10 and t4.", "t1-b, t4", "t1, not4"])
async def test_a_briefing_that_leaves_out_an_urgent_ticket_is_refused(example, briefing):
    def forgetful(ctx):
        return {"briefing": briefing}

    async with example.open(offline=True, renders={"digest": forgetful}) as r:
        await r.ingest("inbox", json.loads((example.folder / "tickets/made-up.json").read_text()))
    (failure,) = example.cli("status", "--json").json["failures"]
    assert failure["node"] == "digest"
    assert "postcondition" in str(failure)


def test_the_cassettes_also_compile_the_example_to_its_lock(example):
    locked = (example.folder / "reactor.lock").read_text()
    (example.folder / "reactor.lock").unlink()
    assert example.cli("compile", "--offline", "--json").json["cost"]["calls"] > 0
    assert (example.folder / "reactor.lock").read_text() == locked


def test_the_exported_ledger_replays():
    assert cli("replay", ROOT / "state/ledger.jsonl", "--json").json["unsettled"] == []


def test_a_wheel_runs_a_project_away_from_the_checkout(tmp_path):
    """With this environment's dependencies, so that no index is needed. `.ci/install-check` uses none of them."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    # Without `site`, the checkout's own editable install is out of sight.
    paths = [str(tmp_path / "site"), *(path for path in sys.path if path.endswith("-packages"))]
    start = f"import sys; sys.path += {paths}; import reactor, runpy; print(reactor.__file__); "
    start += "runpy.run_module('reactor', run_name='__main__')"
    for command in ("init --example renewals", "run --offline", "replay"):
        arguments = [sys.executable, "-S", "-c", start, *command.split(), "--project", "job"]
        done = subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True, text=True)
        assert Path(done.stdout.splitlines()[0]).is_relative_to(tmp_path / "site")
    assert Project(tmp_path / "job").show("risk")["007"]["risk"] == "high"
