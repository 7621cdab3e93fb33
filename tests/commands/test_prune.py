"""Dropping old evidence and truths."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from support.clock import SimulatedClock
from support.project import cli, until


@pytest.fixture
def clock():
    return SimulatedClock((datetime.now(UTC) - timedelta(days=100)).isoformat())


async def echo(ctx):
    return {"text": ctx.item["text"]}


async def test_a_pruned_ledger_verifies_replays_and_goes_on(project, clock, tmp_path):
    project.gateway()
    project.node("echo", requires=["each `items` from `feed`"])
    async with project.open(renders={"echo": echo}, clock=clock) as r:
        await r.ingest("feed", [{"id": "a", "text": "OLD-SECRET"}, {"id": "b", "text": "kept"}])
        for text in ("reused", "second"):
            await r.ingest("feed", {"id": "a", "text": text})
        await clock.advance(days=90)
        await r.ingest("feed", {"id": "a", "text": "reused"})
    project.gateway(goal="Edited, so that it folds its evidence again.")
    async with project.open(renders={"echo": echo}, clock=clock) as r:
        count = len(r.ledger.all())
    project.cli("receipts", "checkpoint", tmp_path / "kept.json")

    until = project.cli("prune", "--older-than", "30d", "--json").json["until"]
    assert not any(b"OLD-SECRET" in path.read_bytes() for path in project.state.iterdir())
    assert f"Entries 1 to {until} are pruned" in project.cli("replay", "--checkpoint", tmp_path / "kept.json").out
    assert "were pruned" in project.cli("show", "feed", "--at", "4", code=1).err
    assert project.show("echo", "--at", str(until)) == {"a": {"text": "second"}, "b": {"text": "kept"}}
    assert project.cli("prune", "--older-than", "30d", "--json").json["status"] == "unchanged"

    project.gateway(goal="Edited again.")
    async with project.open(renders={"echo": echo}) as r:
        await r.ingest("feed", {"id": "a", "text": "second"})
        assert r.truth("echo") == {"a": {"text": "second"}, "b": {"text": "kept"}}
        assert len(r.ledger.all()) == count + 3
    assert project.replays()
    project.cli("prune", "--older-than", "5d")
    project.cli("receipts", "export", tmp_path / "ledger.jsonl")
    assert project.replays()
    assert cli("replay", tmp_path / "ledger.jsonl", "--json").json["pruned"]["until"] > until

    *lines, last_receipt, prune, closing = (tmp_path / "ledger.jsonl").read_text().splitlines(keepends=True)
    for forged in (
        [last_receipt, prune.replace("kept", "fake"), closing],
        [last_receipt[: last_receipt.rindex(',"data":{')] + "}\n", prune, closing],
    ):
        (tmp_path / "forged.jsonl").write_text("".join([*lines, *forged]))
        assert "does not match its hash" in cli("receipts", "verify", tmp_path / "forged.jsonl", code=1).out


async def test_a_render_that_spans_the_cutoff_keeps_its_inputs(project, clock):
    project.gateway()
    project.node("echo", requires=["each `items` from `feed`"])

    async def slow(ctx):
        await clock.sleep_until(clock.now() + timedelta(days=90))
        return await echo(ctx)

    async with project.open(renders={"echo": slow}, clock=clock) as r:
        sending = asyncio.create_task(r.ingest("feed", {"id": "a", "text": "x"}))
        await until(r.ledger.all)
        other = asyncio.create_task(r.ingest("feed", {"id": "b", "text": "y"}))
        await clock.advance(days=91)
        await asyncio.gather(sending, other)
    assert json.loads(project.cli("prune", "--older-than", "30d", "--json").out)["until"] == 4
    assert project.replays()


async def test_a_node_that_becomes_a_gateway_after_a_prune_folds_only_evidence(project, clock):
    project.node("feed", maintains=["`v` = `1`"])
    async with project.open(clock=clock):
        pass
    project.cli("prune", "--older-than", "30d")
    project.gateway()
    project.ingest("feed", {"id": "a"})
    assert project.show("feed") == {"items": {"a": {"id": "a"}}}
    assert project.replays()
