"""Never stale and never wasteful, on random graphs, against a rebuild that shares no code with the engine."""

import asyncio
import json
import random
import zlib
from collections import Counter
from dataclasses import dataclass

import pytest

KEYS = [f"k{n}" for n in range(6)]


@dataclass
class Need:
    node: str
    facet: str = ""
    each: bool = False
    where: bool = False
    by: bool = False

    @property
    def name(self):
        return f"{self.node}.{self.facet}" if self.facet else self.node

    @property
    def line(self):
        source = f"`{self.facet}` from `{self.node}`" if self.facet else f"`{self.node}`"
        return "each " * self.each + source + " where `item.a != 0`" * self.where + " by `item.b`" * self.by


def random_graph(rng):
    """Name → needs. Every item and every truth has the small numbers `a` and `b`, so changes often cancel."""
    graph, keyed = {"g0": [], "g1": []}, {"g0", "g1"}
    for number in range(rng.randint(3, 8)):
        needs = []
        for producer in rng.sample(list(graph), rng.randint(1, min(3, len(graph)))):
            facet = "items" if not graph[producer] else rng.choice(["", "", "a", "b"])
            whole_items = producer in keyed and facet in ("items", "")
            each = producer in keyed and rng.random() < (0.6 if not needs else 0.3)
            by = each and whole_items and rng.random() < 0.3
            needs.append(Need(producer, facet, each, whole_items and rng.random() < 0.3, by))
        graph[f"n{number}"] = needs
        keyed |= {f"n{number}"} if any(need.each for need in needs) else set()
    return graph


def output(node, inputs):
    mixed = zlib.crc32(json.dumps([node, inputs], sort_keys=True).encode())
    return {"a": mixed % 3, "b": mixed // 3 % 2, "noise": mixed}


def rebuild(graph, items):
    """From nothing: every node's truth, and the inputs of every unit."""
    truths, inputs = {}, {}
    for node, needs in graph.items():
        if not needs:
            continue
        seen = {need.name: read(need, graph, items, truths) for need in needs}
        driver = next((need for need in needs if need.each), None)
        if driver is None:
            inputs[node] = seen
            truths[node] = output(node, seen)
            continue
        truths[node] = {}
        for key in seen[driver.name]:
            own = inputs[f"{node}[{key}]"] = {n.name: seen[n.name].get(key) if n.each else seen[n.name] for n in needs}
            truths[node][key] = output(node, own)
    return truths, inputs


def read(need, graph, items, truths):
    def material(value):
        kept = {name: member for name, member in value.items() if name != "noise"}
        return kept[need.facet] if need.facet in ("a", "b") else kept

    if graph[need.node] and not any(upstream.each for upstream in graph[need.node]):
        return material(truths[need.node])
    found = {key: material(item) for key, item in (truths if graph[need.node] else items)[need.node].items()}
    found = {key: item for key, item in found.items() if not need.where or item["a"] != 0}
    if not need.by:
        return found
    return {str(b): {k: i for k, i in found.items() if i["b"] == b} for b in {item["b"] for item in found.values()}}


def random_event(rng, items):
    """Applies a delivery to `items`, and returns it."""
    gateway, snapshot = rng.choice(["g0", "g1"]), rng.random() < 0.2
    batch = []
    items[gateway] = {} if snapshot else dict(items[gateway])
    for key in rng.sample(KEYS, rng.randint(0, 4)):
        if not snapshot and rng.random() < 0.25:
            batch.append({"id": key, "_deleted": True})
            items[gateway].pop(key, None)
        else:
            batch.append({"id": key, "a": rng.randrange(3), "b": rng.randrange(2), "noise": rng.random()})
            items[gateway][key] = batch[-1]
    return gateway, batch, snapshot


class Trial:
    def __init__(self, project, seed):
        self.rng, self.project = random.Random(seed), project
        self.graph, self.items, self.calls = random_graph(self.rng), {"g0": {}, "g1": {}}, []
        for node, needs in self.graph.items():
            if needs:
                project.node(node, requires=[need.line for need in needs], maintains=["immaterial: `noise`"])
            else:
                project.gateway(node, ["#### items", "keyed by `id`", "immaterial: `noise`"])

    def open(self):
        def render(node):
            async def body(ctx):
                self.calls.append((node if ctx.key is None else f"{node}[{ctx.key}]", ctx.inputs))
                await asyncio.sleep(self.rng.choice([0, 0, 0.001, 0.004]))
                return output(node, ctx.inputs)

            return body

        renders = {node: render(node) for node, needs in self.graph.items() if needs}
        return self.project.open(renders=renders, offline=True, concurrency=self.rng.choice([1, 3, 16]))

    def assert_fresh(self, r):
        truths, _ = rebuild(self.graph, self.items)
        assert {node: r.truth(node) for node in truths} == truths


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
