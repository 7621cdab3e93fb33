"""What Reactor writes is its owner's alone, and what it did not write it leaves alone."""

import os
import shutil
import subprocess
import sys

import pytest
from support.project import FORMATS, Project

from reactor import ReactorError, agent_tools


@pytest.fixture(autouse=True)
def open_handed():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(*paths):
    return [path.name for path in paths if path.stat().st_mode & 0o077]


def test_new_state_and_exports_are_their_owners_alone(project):
    project.gateway()
    with project.serving() as service:
        service.post("/trigger/feed", {"id": "a"})
        assert open_to_others(project.state, *project.state.iterdir()) == []
    project.cli("receipts", "export", export := project.folder / "all.jsonl")
    project.cli("devtools", "--html", page := project.folder / "all.html")
    project.cli("memory", "export", memory := project.folder / "memory.json")
    assert open_to_others(export, page, memory) == []
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    assert b".reactor" not in subprocess.check_output(["git", "status", "--short"], cwd=project.folder)


@pytest.mark.parametrize("has_other_things", [False, True])
def test_the_state_of_an_earlier_release_is_closed_by_its_next_writer(project, has_other_things):
    shutil.copytree(FORMATS / "v2-numbers", project.folder, dirs_exist_ok=True)
    (state := project.folder / "state").chmod(0o755)
    (state / "ledger.sqlite").chmod(0o644)
    if has_other_things:
        project.write("state/notes.txt", "mine")
    project.cli("run", "--state-dir", "state", "--offline")
    assert open_to_others(state, *state.iterdir()) == (["state", "notes.txt"] if has_other_things else [])


@pytest.mark.parametrize(
    ("repository", "working", "provider"),
    [("", "a/b", "openai"), ("a", "", "local"), (None, "a", "local"), (None, "", "openai"), (None, "apart", "local")],
)
def test_dotenv_is_looked_for_within_the_repository_or_the_working_folder(tmp_path, repository, working, provider):
    project = Project(tmp_path / "a" / "b")
    project.gateway()
    (tmp_path / "apart").mkdir()
    (tmp_path / ".env").write_text("OPENAI_API_KEY=not-a-real-key\n")
    if repository is not None:
        (tmp_path / repository / ".git").mkdir()
    assert project.cli("doctor", "--json", "--offline", cwd=tmp_path / working).json["provider"] == provider


@pytest.mark.parametrize(
    "command",
    [
        ("receipts", "export"),
        ("receipts", "checkpoint"),
        ("devtools", "--html"),
        ("memory", "export"),
        ("workflow", "run", "one.json", "--save"),
    ],
)
def test_a_command_replaces_only_what_it_wrote(project, command):
    project.gateway()
    project.write(
        "one.json", '{"id": "one", "entry": "a", "nodes": {"a": {"id": "a", "spec": {"complete": true}}}, "edges": []}'
    )
    thesis = project.write("thesis.txt", "Chapter 1")
    for n in "ab":
        project.ingest("feed", {"id": n})
        project.cli("memory", "import", project.write("new.fs", f"thought: idea {n}"))
        project.cli(*command, "out.txt", cwd=project.folder)
    assert "thesis.txt" in project.cli(*command, thesis, code=1, cwd=project.folder).text
    assert thesis.read_text() == "Chapter 1"


def test_notify_refuses_a_file_of_the_users_and_takes_up_one_that_holds_the_truth(project):
    project.gateway()
    project.node("note", requires=["`feed`"], maintains=["`text` = `inputs.feed.items.a.text`"])
    project.ingest("feed", {"id": "a", "text": "one"})
    notes = project.write("notes.md", "mine")
    project.configure(notify={"node": "note.text", "path": "notes.md"})
    assert "notes.md" in project.ingest("feed", {"id": "a", "text": "two"}, code=1).text
    assert notes.read_text() == "mine"

    notes.write_text("one")  # as an earlier release left it
    project.ingest("feed", {"id": "a", "text": "two"})
    assert notes.read_text() == "two"


def test_a_key_neither_replaces_nor_removes_a_file_of_the_users(project):
    project.gateway()
    project.node("each", requires=["each `items` from `feed`"], maintains=["`text` = `key`"])
    project.configure(notify={"node": "each.text", "path": "out/{key}.md"})
    own = project.write("out/README.md", "mine")
    assert "README.md" in project.ingest("feed", [{"id": "README"}, {"id": "a"}]).err
    assert own.with_name("a.md").read_text() == "a"
    project.ingest("feed", [{"id": "b"}], "--snapshot")
    assert {path.name: path.read_text() for path in own.parent.iterdir()} == {"README.md": "mine", "b.md": "b"}


def test_an_agent_is_told_which_tools_can_take_data_away(project):
    hints = {tool.name: tool.definition["annotations"] for tool in agent_tools(project.folder, allow=["spend"])}
    assert all(hints[name]["destructiveHint"] for name in ("ingest", "trigger", "remove_state", "session_wrap"))
    assert hints["add_node"] == {"readOnlyHint": False, "destructiveHint": False}


def test_windows_is_refused_with_a_way_round(project, monkeypatch):
    with pytest.raises(ReactorError, match="WSL"), monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        agent_tools(project.folder)
