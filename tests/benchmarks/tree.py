"""The tree workload: N readings, N leaves, a rollup for each ten, and one root. Each function is one fresh process."""

import asyncio
import operator
import random
import re
import shutil
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, TypedDict

from support.project import Project, shared

from reactor import reactor

CHANGES = 200


def readings(n):
    return [{"id": f"r{i}", "value": i, "group": f"g{i // 10}"} for i in range(n)]


def tree(folder, root=True):
    project = Project(folder)
    project.copy(shared("acceptance/tree"))
    if not root:
        (folder / "root.prose.md").unlink()
    return project


def peak_memory(status):
    """Not `ru_maxrss`, which a process inherits from its parent."""
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


def entry_bytes(project):
    with closing(sqlite3.connect(project.state / "ledger.sqlite")) as ledger:
        size = "length(body) + length(hash) + length(sig) + coalesce(length(data), 0)"
        return ledger.execute(f"SELECT sum({size}) FROM entries").fetchone()[0]


async def changes(r, items, count=CHANGES):
    """The median time of one changed reading, synced. Returns it with the items as they then stand."""
    rng, times = random.Random(1), []
    for _ in range(count):
        item = rng.choice(items)
        item["value"] += 1
        start = time.perf_counter()
        report = await r.ingest("source", item)
        times.append(time.perf_counter() - start)
        assert len(report.rendered) >= 2
    return statistics.median(times)


def on_reactor(folder, n, root):
    import jsonschema  # noqa: F401 (as with LangGraph, importing is not timed)

    project, items = tree(folder, root), readings(n)

    async def run():
        start = time.perf_counter()
        async with reactor(folder, offline=True) as r:
            await r.ingest("source", items)
            cold, before = time.perf_counter() - start, entry_bytes(project)
            one = await changes(r, items)
            assert not root or r.truth("root") == {"v": sum(item["value"] for item in items)}
        return {"cold": cold, "one": one, "bytes": (entry_bytes(project) - before) / CHANGES}

    return asyncio.run(run()) | {"memory": peak_memory(Path("/proc/self/status").read_text())}


def on_langgraph(folder, n):
    """With its SQLite checkpointer, and a node cache in memory keyed on just what each node reads."""
    from langgraph.cache.memory import InMemoryCache
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import CachePolicy

    class State(TypedDict):
        readings: Annotated[dict, operator.or_]
        leaves: Annotated[dict, operator.or_]
        rollups: Annotated[dict, operator.or_]
        root: int

    def add(name, read, write):
        graph.add_node(name, lambda s: write(read(s)), cache_policy=CachePolicy(key_func=lambda s: repr(read(s))))

    folder.mkdir()
    values, groups = (
        {f"r{i}": i for i in range(n)},
        {f"g{g}": [f"r{g * 10 + i}" for i in range(10)] for g in range(n // 10)},
    )
    start, graph = time.perf_counter(), StateGraph(State)
    for key in values:
        add(key, lambda s, key=key: s["readings"][key], lambda v, key=key: {"leaves": {key: v}})
        graph.add_edge(START, key)
    for group, keys in groups.items():
        add(group, lambda s, keys=keys: [s["leaves"][k] for k in keys], lambda vs, g=group: {"rollups": {g: sum(vs)}})
        graph.add_edge(keys, group)
    add("top", lambda s: sorted(s["rollups"].items()), lambda pairs: {"root": sum(v for _, v in pairs)})
    graph.add_edge(list(groups), "top")
    with SqliteSaver.from_conn_string(str(folder / "checkpoints.sqlite")) as saver:
        app, config = graph.compile(checkpointer=saver, cache=InMemoryCache()), {"configurable": {"thread_id": "1"}}
        app.invoke({"readings": values}, config, durability="sync")
        cold, times = time.perf_counter() - start, []
        for key in list(values)[:5]:
            values[key] += 1
            start = time.perf_counter()
            state = app.invoke({"readings": {key: values[key]}}, config, durability="sync")
            times.append(time.perf_counter() - start)
            assert state["root"] == sum(values.values())
    return {"cold": cold, "one": statistics.median(times)}


def separate_files(folder, n):
    """A contract for each leaf and each rollup."""
    project, items = Project(folder), readings(n)
    shutil.copyfile(shared("acceptance/tree/source.prose.md"), folder / "source.prose.md")
    for i in range(n):
        value = f'`v` = `inputs["source.readings:r{i}"].value`'
        project.node(f"leaf-{i}", requires=[f"`readings:r{i}` from `source`"], maintains=[value])
    total = ["`v` = `sum(values(inputs).map(part, part.v))`"]
    for g in range(n // 10):
        project.node(f"rollup-{g}", requires=[f"`leaf-{g * 10 + i}`" for i in range(10)], maintains=total)
    project.node("root", requires=[f"`rollup-{g}`" for g in range(n // 10)], maintains=total)

    async def run():
        start = time.perf_counter()
        async with reactor(folder, offline=True) as r:
            compiled = time.perf_counter() - start
            await r.ingest("source", items)
            one = await changes(r, items)
            assert r.truth("root") == {"v": sum(item["value"] for item in items)}
        return {"compile": compiled, "one": one}

    return asyncio.run(run())


def restart(folder, n=0):
    """Opening a state that is settled, and then with `n`, a change."""

    async def run():
        start = time.perf_counter()
        async with reactor(folder, offline=True) as r:
            opened = time.perf_counter() - start
            if not n:
                return {"restart": opened}
            return {"restart": opened, "one": await changes(r, list(r.truth("source")["readings"].values()))}

    return asyncio.run(run())


def grow(folder, n, receipts):
    """Changes every reading, over and over, until the ledger has so many receipts."""
    tree(folder)
    items = readings(n)

    async def run():
        written = 0
        async with reactor(folder, offline=True) as r:
            while written < receipts:
                for item in items:
                    item["value"] += 1
                written += (await r.ingest("source", items)).receipts
        return {"receipts": written}

    return asyncio.run(run())


def parallel(folder):
    """64 renders of 50 ms, 32 at a time."""
    project = Project(folder)
    project.gateway()
    project.node("slow", requires=["each `items` from `feed`"])

    async def slow(ctx):
        await asyncio.sleep(0.05)
        return ctx.item

    async def run():
        times = []
        async with reactor(folder, renders={"slow": slow}, concurrency=32) as r:
            for round_ in range(7):
                start = time.perf_counter()
                await r.ingest("feed", [{"id": i, "round": round_} for i in range(64)])
                times.append(time.perf_counter() - start)
        return {"time": statistics.median(times)}

    return asyncio.run(run())
