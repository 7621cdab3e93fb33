"""Commands, flags, exit codes and what people read."""

import json
import os
import subprocess
import sys

import pytest
from support.project import REACTOR, cli


@pytest.fixture
def started(project):
    cli("init", project.folder)
    return project


def test_a_new_project_runs_at_once_and_reads_well(started):
    assert cli("run", cwd=started.folder).out.endswith("2 rendered; no tokens.\n")
    started.ingest("inbox", {"id": "m1", "body": "[red]New\x1b[2J", "received_at": "now"})
    assert "  - [red]New\\x1b[2J\n" in started.cli("show", "digest").out
    changes = started.cli("diff", "inbox", "--json").json["changes"]
    assert [(c["path"][-1], c["material"]) for c in changes] == [("body", True), ("received_at", False)]
    assert "items.m1.received_at  (immaterial)" in started.cli("diff", "inbox").out
    assert started.cli("diff", "digest", "--from", "2", "--to", "5", "--json").json["changes"][0]["after"] == 2
    assert "moved items[m1]" in started.cli("receipts", "--node", "inbox").out
    assert "4 receipts, no tokens" in started.cli("status").out
    assert "The chain verifies." in started.cli("trace", "digest").out
    assert 'n0 -->|"items"| n1' in started.cli("topology", "--mermaid").out
    assert cli("init", started.folder, "--json", code=1).json["status"] == "exists"


def test_json_has_the_keys_that_openprose_programs_read(started):
    for command, keys in {
        "compile": "status contract_set_fingerprint sdk_version model nodes edges entry_points acyclic diagnostics "
        "cost step_costs state_dir",
        "run": "status ok dispositions cost receipts",
        'trigger inbox --data {"id":"x","body":"y"}': "status dispositions cost receipts data",
        "status": "stateDir compiled compile run",
        "topology": "nodes edges entry_points acyclic",
        "inspect digest --strict": "node known wake_source contract_fingerprint maintains subscribesTo "
        "publishedFingerprints lastReceipt receipts cost chain",
        "logs --node nobody": "receipts entries",
        "trace": "traces",
        "receipts verify": "nodes ok receipts cost",
        "receipts cost --rate 500000tpd": "total byNode bySurpriseCause dispositions receipts rate dollars",
        "doctor": "node sdk provider apiKeyEnv liveKeyPresent liveDeps offlineForced sandbox skill stateDir ir "
        "healthyForOffline healthyForLive",
        "telemetry enable": "enabled reason endpoint",
    }.items():
        assert set(keys.split()) <= cli("--json", *command.split(), "--project", started.folder).json.keys(), command


def test_cost_is_priced(project, endpoint):
    project.node("brief", maintains=["`line` (string)"])
    project.cli("run")
    dollars = project.cli("receipts", "cost", "--rate", "$3/Mtok", "--json").json["dollars"]
    assert dollars == pytest.approx({"fresh": 70 * 3e-6, "reused": 30 * 3e-6, "total": 100 * 3e-6})
    assert "is not a rate" in project.cli("receipts", "cost", "--rate", "cheap", code=1).err


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "words"),
    [
        (["ingest", "inbx", "-"], "[]", 1, "Did you mean `inbox`?"),
        (["ingest", "digest", "-"], "[]", 1, "is not a gateway"),
        (["ingest", "inbox", "-"], '{"id": "a",\n "body": }', 1, "standard input:2: this is not valid JSON"),
        (["ingest", "inbox", "-"], '{"id": "a", "body": "x"}\n{"id"', 1, "standard input:2:"),
        (["ingest", "inbox", "-"], '[{"id": "a", "body": "x"}, 7]', 1, "item 2: it must be an object"),
        (["ingest", "inbox", "-", "--snapshot"], " ", 1, "it is empty"),
        (["ingest", "inbox", "-"], "[" * 5000 + "]" * 5000, 1, "nested more than 64"),
        (["ingest", "inbox", "-", "--select", "$.rows"], '{"items": []}', 1, "finds nothing"),
        (["ingest", "inbox", "-", "--select", "$["], "{}", 1, "is not a JSONPath"),
        (["ingest", "inbox", "missing.json"], "", 1, "No such file"),
        (["trigger", "inbox", "--data", "{oops"], "", 1, "not valid JSON"),
        (["show", "digest"], "", 1, "Nothing is compiled"),
        (["replay"], "", 1, "the ledger is empty"),
        (["run", "--state-dir", "reactor.yml/state"], "", 2, "is a file"),
        (["run", "--state-dir", "/proc/state"], "", 1, "Cannot write to the state directory"),
        (["serve", "--host", "0.0.0.0"], "", 2, "Set REACTOR_TOKEN"),
        (["receipts", "nonsense"], "", 2, "No such command"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_names_its_cause_and_changes_nothing(started, arguments, stdin, code, words):
    before = sorted(started.folder.iterdir())
    assert words in started.cli(*arguments, stdin=stdin, code=code).text
    assert sorted(started.folder.iterdir()) == before


def test_the_typescript_reactors_state_is_left_alone(started):
    started.write(".reactor/receipts.json", "[]")
    assert "TypeScript Reactor" in started.cli("run", code=1).err
    assert os.listdir(started.state) == ["receipts.json"]  # noqa: PTH208


def test_select_and_json_lines(started):
    pages = "\n".join(json.dumps({"page": [{"id": name, "body": "x"}]}) for name in "ab")
    started.cli("ingest", "inbox", started.write("pages.jsonl", pages), "--select", "$.page", "--snapshot")
    assert started.show("digest")["count"] == 2


def test_a_contracts_folder_is_found_from_above_and_its_nodes_complete(tmp_path):
    cli("init", tmp_path / "contracts")
    cli("run", cwd=tmp_path)
    words = {"_REACTOR_COMPLETE": "complete_bash", "COMP_WORDS": "reactor show di", "COMP_CWORD": "2"}
    done = subprocess.run(REACTOR, env=os.environ | words, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["digest"]


def test_reading_loads_none_of_the_heavy_packages(started):
    started.cli("run")
    for command in (["--help"], ["status"], ["show", "digest"]):
        arguments = [sys.executable, "-X", "importtime", "-m", "reactor", *command]
        done = subprocess.run(arguments, cwd=started.folder, capture_output=True, text=True, check=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"agents", "networkx", "jsonschema", "cryptography", "cel_expr_python", "starlette"}
        assert not imported & {"logging", "json", "webencodings", "hashlib", "sqlalchemy", "xlsxwriter", "rich"}
        assert "asyncio" not in imported and ("msgspec" not in imported or command != ["--help"])


def test_a_huge_count_means_all(project):
    project.gateway()
    project.ingest("feed", {"id": "a"})
    assert "feed" in project.cli("logs", "--last", "9" * 30).out
