"""Exports, checkpoints, keys and replay."""

import json
import os
import random
import shutil
import stat
import subprocess
import sys

import pytest
from support.asking import ask, audit, invoke, prune, recording
from support.clock import SimulatedClock
from support.forgery import signed_again
from support.project import FORMATS, cli


@pytest.fixture
def export(project, endpoint, key, tmp_path):
    project.gateway()
    rules = ["`n` (integer)", '`size` = `size(inputs["feed.items"])`', "postcondition: `truth.n > 0`"]
    project.node("out", requires=["`items` from `feed`"], maintains=rules)
    project.ingest("feed", {"id": "a"})
    project.cli("receipts", "export", tmp_path / "ledger.jsonl")
    return tmp_path / "ledger.jsonl"


def test_every_byte_of_an_export_is_covered(export):
    good, rng = export.read_bytes(), random.Random(1)
    # All the punctuation around the records, and a sample of what lies inside them.
    ends = [n for n, byte in enumerate(good) if byte == 10]
    places = {n for end in ends for n in range(end - 2, min(end + 12, len(good)))} | {
        *rng.sample(range(len(good)), 120)
    }
    places.discard(ends[0] - 2)  # the format's number, which may become that of another that is read
    damaged = [good[:n] + bytes([good[n] ^ rng.choice([1, 32])]) + good[n + 1 :] for n in sorted(places)]
    damaged += [good[:n] + b" " + good[n:] for n in [0, *ends, *(end + 2 for end in ends)]]
    damaged += [good[: end + 1] for end in ends[:-1]] + [good[:-1], good + b"\n", good + good, b""]
    for number, content in enumerate(damaged):
        export.write_bytes(content)
        verdict = audit(export, replay=False)
        assert "signers" in verdict, (number, verdict)
        assert not verdict["ok"], number
    export.write_bytes(good)
    assert audit(export, replay=False)["ok"]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda r: r[-1]["data"]["fields"].update(size=7), "replay derives"),
        (lambda r: r[-1]["data"]["fields"].update(n=0), "the postcondition `truth.n > 0` is false"),
        (lambda r: r[-1]["data"]["fields"].update(n=2), "records the fingerprints"),
        (
            lambda r: r[-1]["entry"].update(status="skipped") or (r[-1].pop("data") and r[-1]["entry"].pop("data")),
            "decision",
        ),
        (lambda r: r[-1]["entry"]["inputs"].update({"feed.items": "0" * 64}), "input fingerprints"),
        (lambda r: r[2]["data"]["items"][0].update(id="b"), "entry 4 (feed)"),
    ],
)
def test_replay_catches_a_lie_that_is_properly_signed(export, key, edit, complaint):
    signed_again(export, key, edit)
    cli("receipts", "verify", export)
    assert complaint in cli("replay", export, code=1).out


def test_trust_exposes_another_key_and_a_checkpoint_exposes_a_cut_tail(project, export, key, tmp_path):
    (signer,) = cli("replay", export, "--json").json["signers"]
    shutil.copytree(project.state, tmp_path / "earlier")
    project.ingest("feed", {"id": "b"})
    project.cli("receipts", "checkpoint", tmp_path / "kept.json")
    project.cli("replay", "--trust", signer, "--checkpoint", tmp_path / "kept.json")
    project.cli("receipts", "verify", "--checkpoint", export)
    for cut in (export, tmp_path / "earlier"):
        assert "once had 8" in cli("replay", cut, "--checkpoint", tmp_path / "kept.json", code=1).out
    key.unlink()
    assert "goes on under your key" in project.ingest("feed", {"id": "c"}).err
    assert len(project.cli("replay", "--json").json["signers"]) == 2
    assert "not a trusted key" in project.cli("receipts", "verify", "--trust", signer, code=1).out


def test_the_private_key_is_private_and_proof_needs_neither_it_nor_the_sdk(project, export, key):
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    secret = key.read_bytes().splitlines()[1]
    assert not any(secret in path.read_bytes() for path in project.state.iterdir())
    key.unlink()
    project.cli("receipts", "export", export)
    for command in (["replay", project.state], ["replay", export], ["receipts", "verify", export]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "reactor", *command], capture_output=True, text=True
        )
        imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
        assert done.returncode == 0
        assert "cryptography" in imported
        assert not imported & {"agents", "openai", "httpx2", "networkx"}
    assert not key.exists()


def test_an_export_to_a_pipe_goes_through_it_and_leaves_it_a_pipe(project, export, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as end:
        project.cli("receipts", "export", pipe)
        assert end.read() == export.read_bytes()
    assert pipe.is_fifo()


def test_a_damaged_ledger_is_not_written_to(project, export):
    ledger = project.state / "ledger.sqlite"
    ledger.write_bytes(ledger.read_bytes().replace(b'"n":1', b'"n":9'))
    assert "does not match its receipt" in project.ingest("feed", {"id": "b"}, code=1).json["message"]
    ledger.write_bytes(b"not a database" * 400)
    for command in ("run", "status", "replay"):
        assert "Restore it from a backup" in project.cli(command, code=1).err


@pytest.mark.parametrize("kept", sorted(FORMATS.glob("v[0-9]")), ids=lambda path: path.name)
def test_what_each_format_version_stored_still_opens_whole(kept, tmp_path):
    project = shutil.copytree(kept, tmp_path / "kept")
    waiting = cli("--project", project, "approvals", "--json").json["approvals"]
    assert cli("replay", project / "ledger.jsonl", "--json").json["unsettled"] == [asked["node"] for asked in waiting]
    before = cli("replay", project / "state", "--json").json["receipts"]
    assert cli("compile", project, "--check", "--json").json["status"] == "cache-hit"
    assert cli("run", project, "--offline", "--json").named("rendered") == []
    assert cli("replay", project / "state", "--json").json["receipts"] == before
    # From the lock and the cassettes alone.
    cli("run", project, "--offline", "--state-dir", "fresh")
    shown = [cli("--project", project, "show", "digest", "--state-dir", s, "--json").json for s in ("state", "fresh")]
    assert shown[0] == shown[1]
    for asked in waiting:
        assert cli("--project", project, "approve", asked["id"], "--json").named("rendered") == [asked["node"]]


def test_stored_joins_sections_totals_corrections_and_trials_still_open_whole(tmp_path):
    project = shutil.copytree(FORMATS / "v3-operators", tmp_path / "kept")
    assert [cli("replay", project / kept, "--json").json["unsettled"] for kept in ("ledger.jsonl", "state")] == [[], []]
    assert cli("run", project, "--offline", "--json").named("rendered") == []
    assert cli("--project", project, "eval", "triage", "--offline", "--json").json["cases"] == 4
    account = '{"number": "007", "company": "Example Bakery", "yearly_value": 100}'
    moved = cli("--project", project, "ingest", "crm", "-", "--offline", "--json", stdin=account).named("rendered")
    assert {"duty[t4]", "parts[terms/2026/Scope/007]", "total"} < set(moved)
    assert cli("replay", project / "state", "--json").json["unsettled"] == []


def test_a_prune_cannot_slip_in_another_truth(project, tmp_path, monkeypatch):
    key, export = tmp_path / "key.pem", tmp_path / "pruned.jsonl"
    monkeypatch.setenv("REACTOR_SIGNING_KEY", str(key))
    project.gateway()
    project.ingest("feed", {"id": "a", "v": 1})
    project.cli("prune", "--older-than", "1ms")
    project.cli("receipts", "export", export)
    signed_again(export, key, lambda records: None)
    cli("replay", export)
    signed_again(export, key, lambda records: records[-1]["data"]["units"][0]["truth"]["put"]["items"]["a"].update(v=2))
    assert "base state" in cli("replay", export, code=1).out


async def test_one_bad_signature_deep_in_a_long_ledger_is_found(project, tmp_path):
    project.gateway()
    project.node("each", requires=["each `items` from `feed`"], maintains=["`v` = `1`"])
    async with project.open() as r:
        await r.ingest("feed", [{"id": n} for n in range(1200)])
    project.cli("receipts", "export", tmp_path / "ledger.jsonl")
    lines = (tmp_path / "ledger.jsonl").read_text().splitlines(keepends=True)
    lines[900] = lines[900].replace(json.loads(lines[900])["sig"], json.loads(lines[901])["sig"])
    lines[910] = "not a record\n"
    (tmp_path / "ledger.jsonl").write_text("".join(lines))
    error = cli("receipts", "verify", tmp_path / "ledger.jsonl", "--json", code=1).json["error"]
    assert (error["seq"], error["message"]) == (900, "its signature is not valid")


@pytest.mark.parametrize("pruned", [False, True])
def test_an_export_reads_as_the_state_that_it_came_from(project, tmp_path, pruned):
    def read(ledger):
        page, status = recording(ledger, tmp_path / "page.html"), invoke("status", ledger, "--json").json
        assert any("patch" in entry for entry in page["entries"])
        logs = invoke("logs", ledger, "--json").json["entries"]
        return page["entries"], page["states"], page["answers"]["spend"], status["nodes"], logs

    old = shutil.copytree(FORMATS / "v1", project.folder, dirs_exist_ok=True)
    if pruned:
        assert prune(project, "1s", SimulatedClock("2100-01-01T00:00:00Z")) == "pruned"
        ask(project, "receipts", "export", old / "ledger.jsonl")
    assert read(old / "ledger.jsonl") == read(old / "state")
