"""Calls and request bytes, counted at a scripted endpoint."""

import asyncio
import json
import lzma
import random
import re
import urllib.request
from contextlib import closing

from support.endpoint import ScriptedEndpoint
from support.project import Project, shared

MATERIAL = ("UniqueId", "Name", "Counties", "AcresBurned", "PercentContained", "Active")


def traffic(endpoint):
    counted = {"calls": len(endpoint.requests), "bytes": sum(len(seen.raw) for seen in endpoint.requests)}
    endpoint.requests.clear()
    return counted


def wildfires(folder):
    """The baselines send the very requests that Reactor would, so only the choice of when to call differs."""
    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as file:
        polls = [json.loads(line)["Incidents"] for line in file]
    project, opener = Project(folder), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    project.copy(shared("acceptance/wildfires"))
    standings, payloads = [], [json.dumps(fires) for fires in polls]

    async def run():
        async with project.open() as r:
            for fires in polls:
                await r.ingest("incidents", fires, snapshot=True)
                standings.append({key: truth["standing"] for key, truth in r.truth("fire-status").items()})

    def send(template, inputs):
        fence = f"<inputs>\n{json.dumps(inputs, separators=(',', ':'))}\n</inputs>"
        message = {"role": "user", "content": re.sub(r"<inputs>\n.*\n</inputs>", lambda _: fence, template.message)}
        body = json.dumps(template.body | {"messages": [template.body["messages"][0], message]}, separators=(",", ":"))
        opener.open(endpoint.url + "/chat/completions", body.encode()).close()

    def baseline(key):
        """A call is made unless `key(poll, its own raw input)` has been seen."""
        cache = set()
        for poll, fires in enumerate(polls):
            calls = [(line, fire, {"incidents.fires": {name: fire[name] for name in MATERIAL}}) for fire in fires]
            calls.append((brief, standings[poll], {"fire-status.standing": standings[poll]}))
            for template, raw, inputs in calls:
                if (seen := key(poll, json.dumps(raw))) not in cache:
                    cache.add(seen)
                    send(template, inputs)
        return traffic(endpoint)

    with closing(ScriptedEndpoint()) as endpoint:
        project.configure(endpoint)
        asyncio.run(run())
        line, brief = (
            [s for s in endpoint.requests if field in s.schema["properties"]][-1] for field in ("text", "brief")
        )
        return {
            "Reactor": traffic(endpoint),
            "a cache for each raw item": baseline(lambda poll, raw: raw),
            "a cache on the whole payload": baseline(lambda poll, raw: (payloads[poll], raw)),
            "everything on each poll": baseline(lambda poll, raw: (poll, raw)),
        }


def sweep(folder, size=100, rounds=5):
    """Snapshots in which every item has a new fetch time, and some share of them a new value."""
    project, rng, results = Project(folder), random.Random(1), {}
    project.gateway(maintains=["#### items", "immaterial: `fetched_at`"])
    project.node("note", requires=["each `items` from `feed`"], maintains=["`line` (string)"])
    items = [{"id": n, "v": 0} for n in range(size)]

    async def run():
        async with project.open() as r:
            await r.ingest("feed", items)
            traffic(endpoint)
            for percent in (0, 1, 10, 50, 100):
                for _ in range(rounds):
                    for item in rng.sample(items, size * percent // 100):
                        item["v"] += 1
                    await r.ingest("feed", [item | {"fetched_at": rng.random()} for item in items], snapshot=True)
                results[percent] = {"calls": traffic(endpoint)["calls"], "least": rounds * size * percent // 100}

    with closing(ScriptedEndpoint()) as endpoint:
        project.configure(endpoint)
        asyncio.run(run())
    return results
