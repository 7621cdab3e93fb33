"""Never stale and never wasteful, on random graphs, against a rebuild that shares no code with the engine."""

import asyncio
import json
import random
from collections import Counter

import pytest
from support.graphs import Trial, random_event, rebuild


@pytest.mark.parametrize("seed", range(25))
async def test_each_event_renders_exactly_the_units_whose_inputs_moved(project, seed):
    trial, before, results = Trial(project, seed), None, set()
    for _restart in range(3):
        async with trial.open() as r:
            if before is None:
                await asyncio.gather(r.ingest("g0", []), r.ingest("g1", []))
                before = rebuild(trial.graph, trial.items)[1]
                assert dict(trial.calls) == before
                trial.calls.clear()
            assert trial.calls == []
            for _ in range(8):
                gateway, batch, snapshot = random_event(trial.rng, trial.items)
                await r.ingest(gateway, batch, snapshot=snapshot)
                trial.assert_fresh(r)
                now = rebuild(trial.graph, trial.items)[1]
                moved = {
                    unit: json.dumps(seen, sort_keys=True) for unit, seen in now.items() if before.get(unit) != seen
                }
                # An instance is pure, so inputs that it has rendered before cost nothing.
                due = [unit for unit, seen in moved.items() if "[" not in unit or (unit, seen) not in results]
                assert Counter(unit for unit, _ in trial.calls) == Counter(due)
                results |= set(moved.items())
                before = now
                trial.calls.clear()
    assert project.replays()


@pytest.mark.parametrize("seed", range(100, 125))
async def test_overlapping_events_never_show_a_render_a_mix_of_old_and_new(project, seed):
    trial = Trial(project, seed)
    async with trial.open() as r:
        await asyncio.gather(r.ingest("g0", []), r.ingest("g1", []))
        moments, sending = [rebuild(trial.graph, trial.items)[1]], []
        for _ in range(30):
            gateway, batch, snapshot = random_event(trial.rng, trial.items)
            moments.append(rebuild(trial.graph, trial.items)[1])
            sending.append(asyncio.create_task(r.ingest(gateway, batch, snapshot=snapshot)))
            await asyncio.sleep(trial.rng.choice([0, 0, 0.001, 0.005]))
        await asyncio.gather(*sending)
        trial.assert_fresh(r)
    last = {}
    for unit, inputs in trial.calls:
        assert any(moment.get(unit) == inputs for moment in moments), f"{unit} saw inputs that never stood together"
        assert last.get(unit) != inputs, f"{unit} rendered twice on the same inputs"
        last[unit] = inputs
    assert project.cli("replay", "--json").json["unsettled"] == []


@pytest.mark.parametrize("seed", range(5))
async def test_a_collection_fingerprint_depends_on_its_content_and_not_its_history(project, tmp_path, seed):
    rng, held = random.Random(seed), {}
    project.gateway()
    async with project.open() as r:
        for _ in range(12):
            batch = [{"id": key, "v": rng.randrange(3)} for key in rng.sample(range(400), rng.choice([1, 20, 300]))]
            batch += [{"id": key, "_deleted": True} for key in rng.sample(list(held), rng.randint(0, len(held)))]
            await r.ingest("feed", batch)
            held = {key: item for key, item in (held | {i["id"]: i for i in batch}).items() if "v" in item}
        winding = r.ledger.all()[-1]["fingerprints"]
    async with project.open(directory=tmp_path / "direct") as r:
        await r.ingest("feed", list(held.values()))
        assert r.ledger.all()[-1]["fingerprints"] == winding
        await r.ingest("feed", {"id": 401})
        assert r.ledger.all()[-1]["fingerprints"]["items"] != winding["items"]
