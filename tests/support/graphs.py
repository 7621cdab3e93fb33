"""Random graphs and events, and a rebuild from nothing that shares no code with the engine."""

import asyncio
import json
import random
import zlib
from dataclasses import dataclass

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
