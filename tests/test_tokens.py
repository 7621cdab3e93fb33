"""Tokens follow change: large inputs as their changes, stable prompts, and the waste report."""

import json
import lzma
import re

from support.project import shared

ITEMS = ["`items` from `feed`"]


def tickets(count):
    return [
        {"id": f"t{n}", "v": 1, "text": "The export is slow on large accounts, and times out."} for n in range(count)
    ]


def fenced(seen, tag):
    match = re.search(f"<{tag}>\n(.*)\n</{tag}>", seen.message)
    return match and json.loads(match[1])


def adder(seen):
    """Keeps a total from whatever it is sent."""
    if (changes := fenced(seen, "changes")) is None:
        return {"total": sum(item["v"] for item in seen.inputs["feed"]["items"].values())}
    signs = {"added": 1, "now": 1, "removed": -1, "was": -1}
    moved = sum(sign * change[name]["v"] for change in changes for name, sign in signs.items() if name in change)
    return {"total": fenced(seen, "prior")["total"] + moved}


async def test_a_large_input_is_sent_as_its_changes_and_rebuilt_now_and_then(project, endpoint):
    project.gateway()
    project.node("sum", requires=["`feed`"], maintains=["`total` (integer)"])
    endpoint.script = adder
    async with project.open() as r:
        await r.ingest("feed", tickets(300))
        await r.ingest("feed", [{"id": "t0", "_deleted": True}, {"id": "t1", "v": 5}, {"id": "new", "v": 10}])
        assert r.truth("sum") == {"total": 313}
    for restart in range(3):
        async with project.open() as r:
            for n in range(9):
                await r.ingest("feed", {"id": f"more-{restart}-{n}", "v": 1})
    async with project.open() as r:
        await r.trigger("sum", force=True)
        await r.ingest("feed", [ticket | {"v": 2} for ticket in tickets(300)])
        assert r.truth("sum") == {"total": 600 + 10 + 27}
    whole = [n for n, seen in enumerate(endpoint.requests) if fenced(seen, "changes") is None]
    assert whole == [0, 26, 29, 30]
    assert fenced(endpoint.requests[26], "prior") is None
    assert project.replays()


async def test_one_edit_among_five_thousand_costs_what_one_among_fifty_does(project, endpoint, tmp_path):
    project.gateway()
    project.node("brief", requires=ITEMS, maintains=["`summary` (string)"])
    for count in (50, 5000):
        async with project.open(directory=tmp_path / str(count)) as r:
            await r.ingest("feed", tickets(count))
            await r.ingest("feed", {"id": "t7", "text": "Fixed."})
    _, few, everything, many = endpoint.requests
    assert len(many.raw) == len(few.raw)
    assert len(everything.inputs["feed.items"]) == 5000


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


async def test_a_change_outside_the_collection_sends_everything(project, endpoint):
    project.gateway()
    project.gateway("policy", maintains=["`least` (integer)"], runtime=["`fold`: latest"])
    project.node("brief", requires=[*ITEMS, "`policy`"], maintains=["`summary` (string)"])
    async with project.open() as r:
        await r.ingest("policy", {"least": 1})
        await r.ingest("feed", tickets(300))
        await r.ingest("feed", {"id": "t7", "v": 2})
        await r.ingest("policy", {"least": 2})
    edit, rule = endpoint.requests[-2:]
    assert (edit.inputs, len(fenced(edit, "changes"))) == ({"policy": {"least": 1}}, 1)
    assert len(rule.inputs["feed.items"]) == 300


async def test_a_changed_item_is_sent_whole_and_a_repair_is_sent_everything(project, endpoint):
    project.gateway()
    project.node("sum", requires=ITEMS, maintains=["`total` (integer)", "postcondition: `truth.total > 0`"])
    endpoint.answers({"total": 1}, {"total": 0}, {"total": 2})
    items = [{"id": f"t{n}", "v": n, "open": True, "text": "Slow. " * 200} for n in range(30)]
    async with project.open() as r:
        await r.ingest("feed", items)
        await r.ingest("feed", items[7] | {"open": False})
    _, edit, repair = endpoint.requests
    assert fenced(edit, "changes")[0]["now"]["v"] == 7
    assert len(repair.inputs["feed.items"]) == 30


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
