"""Tokens follow change: whole inputs, stable prompts, and the waste report."""

import json
import lzma
import re

from support.project import shared

ITEMS = ["`items` from `feed`"]


def tickets(count):
    return [
        {"id": f"t{n}", "v": 1, "text": "The export is slow on large accounts, and times out."} for n in range(count)
    ]


async def test_a_deletion_from_a_large_collection_lets_the_next_item_into_a_ranking(project, endpoint):
    project.gateway()
    project.node("top", requires=ITEMS, maintains=["`best` (list of string)"])

    def ranks(seen):
        deals = seen.inputs["feed.items"]
        return {"best": sorted(deals, key=lambda key: -deals[key]["v"])[:3]}

    endpoint.script = ranks
    async with project.open() as r:
        await r.ingest("feed", [ticket | {"v": n} for n, ticket in enumerate(tickets(300))])
        await r.ingest("feed", {"id": "t299", "_deleted": True})
        assert r.truth("top") == {"best": ["t298", "t297", "t296"]}
    assert project.replays()


async def test_what_instances_share_comes_first_in_their_prompts(project, endpoint):
    project.gateway()
    project.node("policy", maintains=["`rules` = `'Be brief.'`"])
    project.node("reply", requires=["each `items` from `feed`", "`policy`"], maintains=["`line` (string)"])
    async with project.open() as r:
        await r.ingest("feed", tickets(2))
    first, second = (seen.text.partition('"feed.items"')[0] for seen in endpoint.requests)
    assert first == second
    assert "Be brief." in first


async def test_waste_names_the_field_and_its_line_stops_it(project, endpoint):
    project.gateway()
    project.node("out", requires=["`feed`"], maintains=["`v` (integer)"])
    endpoint.script = lambda seen: {"v": seen.inputs["feed"]["items"]["a"]["v"] // 10}
    async with project.open() as r:
        for v, at in [(1, 1), (1, 2), (1, 3), (2, 3), (12, 3)]:
            await r.ingest("feed", {"id": "a", "v": v, "meta": {"at": at}})
    found = project.cli("waste", "--json").json
    assert (found["renders"], found["wasted"]) == (5, {"renders": 3, "tokens": 300})
    assert [(f["facet"], f["field"], f["tokens"], f["line"]) for f in found["fields"]] == [
        ("items", "meta.at", 200, "- immaterial: `meta.at`"),
        ("items", "v", 100, None),
    ]
    project.gateway(maintains=["#### items", found["fields"][0]["line"][2:]])
    project.cli("run")
    assert project.ingest("feed", {"id": "a", "v": 12, "meta": {"at": 4}}).named("rendered") == ["feed"]
    assert "meta.at" not in project.cli("waste").out


async def test_on_the_wildfire_feed_with_no_material_line_waste_points_at_updated(project):
    project.copy(shared("acceptance/wildfires"))
    gateway = project.folder / "incidents.prose.md"
    gateway.write_text(re.sub(r"- material:.*\n", "", gateway.read_text()))

    async def line(ctx):
        return {"text": {"line": "{Name} {Counties} {AcresBurned} {PercentContained}".format(**ctx.item)}}

    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as polls:
        async with project.open(renders={"fire-status": line, "statewide": lambda ctx: {"brief": ""}}) as r:
            for poll in polls:
                await r.ingest("incidents", json.loads(poll)["Incidents"], snapshot=True)
    worst = project.cli("waste", "--json").json["fields"][0]
    assert (worst["node"], worst["facet"], worst["line"]) == ("incidents", "fires", "- immaterial: `Updated`")


async def test_waste_looks_into_lists_and_follows_a_rename(project, endpoint):
    def contracts(name, *lines):
        project.node(name, "gateway", "id: feed-1\n", maintains=["`v` (integer)", *lines], runtime=["`fold`: latest"])
        project.node("out", requires=[f"`{name}`"], maintains=["`line` (string)"])

    contracts("feed")
    async with project.open() as r:
        for at in (1, 2):
            await r.ingest("feed", {"v": 1, "rows": [{"name": "a", "at": at}]})
    (project.folder / "feed.prose.md").unlink()
    contracts("source")
    project.cli("run")
    [found] = project.cli("waste", "--json").json["fields"]
    assert (found["node"], found["facet"], found["line"]) == ("source", None, "- immaterial: `rows.at`")
    contracts("source", found["line"][2:])
    project.cli("run")
    assert project.ingest("source", {"v": 1, "rows": [{"name": "a", "at": 3}]}).named("rendered") == ["source"]


async def test_waste_offers_no_line_that_would_break_a_subscriber(project, endpoint):
    project.gateway()
    project.node("big", requires=["`items` from `feed` where `item.v > 0`"], maintains=["`line` (string)"])
    project.node("one", requires=["`items:a` from `feed`"], maintains=["`line` (string)"])
    async with project.open() as r:
        for v in (1, 2):
            await r.ingest("feed", {"id": "a", "v": v, "x.y": v})
        await r.ingest("feed", {"id": "a", "_deleted": True})
    found = project.cli("waste", "--json").json["fields"]
    assert [(f["field"], f["line"]) for f in found] == [("v", None), ("x.y", None)]
    assert "keep it: big reads it by name" in project.cli("waste").out
