"""`in parts`: a reduction whose cost follows the change."""

import json
import re


def top_three(inputs):
    rows = [row for value in inputs["feed.items"].values() for row in value.get("top", [value])]
    return {"top": sorted(rows, key=lambda row: -row["score"])[:3]}


def ranked(project, count, need="`items` from `feed` in parts", **sections):
    project.gateway()
    maintains = ["`top`: `[{ id, score }]`", "`of` = `size(inputs['feed.items'])`"]
    project.node("best", requires=[need], maintains=maintains, **sections)
    return [{"id": f"i{n}", "score": n} for n in range(count)]


async def test_the_top_three_stay_right_through_deletions_at_a_small_part_of_the_cost(project, endpoint):
    items = ranked(project, 5000)
    endpoint.script = lambda seen: top_three(seen.inputs)
    async with project.open() as r:
        await r.ingest("feed", items)
    first, last = endpoint.requests[0].message, endpoint.requests[-1].message
    assert "You see one part" in first
    assert sum(json.loads(re.search(r"<covers>\n(.*)\n", last)[1]).values()) == 5000
    async with project.open() as r:
        for _ in range(4):
            endpoint.requests.clear()
            await r.ingest("feed", {"id": items.pop()["id"], "_deleted": True})
            assert r.truth("best") == {"top": items[:-4:-1], "of": len(items)}
            assert len(endpoint.requests) <= 4
            assert sum(len(seen.raw) for seen in endpoint.requests) < len(json.dumps(items)) / 10
    assert project.replays()


async def test_a_function_is_told_which_part_it_sees_and_few_items_are_one_part(project):
    items, told = ranked(project, 600, "each `items` from `feed` by `item.score < 5` in parts"), []

    def best(context):
        told.append((context.key, "covers" in context.part, context.part.get("last")))
        assert context.item == context.inputs["feed.items"]
        return top_three(context.inputs)

    async with project.open(renders={"best": best}) as r:
        await r.ingest("feed", items)
        assert r.truth("best", "false") == {"top": items[:-4:-1], "of": 595}
    assert set(told) == {("true", False, None), ("false", False, False), ("false", True, True)}


async def test_parts_that_were_paid_for_outlast_a_failure_and_a_person_approves_once(project, endpoint):
    items = ranked(project, 800, runtime=["`approval`: Publish it?"])
    endpoint.script = lambda seen: "no answer" if "i77" in seen.inputs["feed.items"] else top_three(seen.inputs)
    async with project.open() as r:
        assert (await r.ingest("feed", items)).failed == ["best"]
        endpoint.script = lambda seen: top_three(seen.inputs)
        assert (await r.trigger("best")).suspended == ["best"]
    good = [seen.raw for seen in endpoint.requests if "i77" not in seen.inputs["feed.items"]]
    assert len(set(good)) == len(good) > 3
    (waiting,) = project.cli("approvals", "--json").json["approvals"]
    project.cli("approve", waiting["id"], "--by", "editor")
    assert project.show("best")["top"] == items[:-4:-1]


async def test_waste_suggests_parts_where_a_large_collection_is_sent_whole(project, endpoint):
    items = ranked(project, 1200, "`items` from `feed`")
    endpoint.script = lambda seen: top_three(seen.inputs)
    async with project.open() as r:
        await r.ingest("feed", items)
        assert project.cli("waste", "--json").json["wholes"] == []
        await r.ingest("feed", {"id": "new", "score": 5000})
    (whole,) = project.cli("waste", "--json").json["wholes"]
    assert (whole["node"], whole["input"], whole["items"], whole["renders"]) == ("best", "feed.items", 1201, 1)


async def test_the_model_in_a_script_is_told_of_the_part_that_it_is_given(project, endpoint):
    script = '```prose\nlet best = session "Name the best."\n  context: items\nreturn { best }\n```'
    project.gateway()
    project.node("best", requires=["`items` from `feed` in parts"], maintains=["`best` (any)"], execution=script)
    async with project.open() as r:
        assert (await r.ingest("feed", [{"id": f"i{n}", "score": n} for n in range(400)])).failed == []
    *parts, last = (seen.message for seen in endpoint.requests)
    assert parts
    assert all("You see one part" in part for part in parts)
    assert sum(json.loads(re.search(r"<covers>\n(.*)\n", last)[1]).values()) == 400
    assert project.replays()
