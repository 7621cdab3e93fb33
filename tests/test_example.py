"""The example project, from its cassettes, and Reactor as it is installed."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support.project import ROOT, Project, cli


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_CACHE_DIR", str(tmp_path / "cache"))
    for folder in ("contracts", "cassettes"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return Project(tmp_path / "contracts")


def test_the_example_is_served_from_its_cassettes_without_starting_the_model(example, tmp_path):
    with example.serving() as service:
        service.post("/trigger/digest")
        assert service.get("/status")["failures"] == []
        assert sorted(service.get("/nodes/triage/truth")) == ["t1", "t2", "t3", "t4", "t5"]
        assert service.get("/nodes/escalations/truth")["count"] >= 1
        assert service.get("/nodes/digest/truth")["briefing"]
    assert not (tmp_path / "cache").exists()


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
    paths = [str(tmp_path / "site"), sysconfig.get_path("purelib")]
    start = f"import sys; sys.path += {paths}; from reactor.cli import main; print(main.__file__); main.main()"
    for command in ("init", "run", "replay"):
        arguments = [sys.executable, "-S", "-c", start, command, "--project", "job"]
        done = subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True, text=True)
        assert Path(done.stdout.splitlines()[0]).is_relative_to(tmp_path / "site")
