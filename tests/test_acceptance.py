"""The two reference projects, unchanged."""

import json
import lzma

from support.project import shared

MATERIAL = ("Name", "Counties", "AcresBurned", "PercentContained", "Active")


async def test_a_month_of_wildfire_polls_costs_the_least_possible(project, endpoint, tmp_path):
    project.copy(shared("acceptance/wildfires"))
    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as file:
        polls = [json.loads(line)["Incidents"] for line in file]
    assert project.cli("compile", "--json").json["diagnostics"] == []
    assert endpoint.requests == []

    def script(seen):
        if "brief" in seen.schema["properties"]:
            return {"brief": f"{len(seen.inputs['fire-status.standing'])} fires"}
        fire = seen.inputs["incidents.fires"]
        assert set(fire) == {"UniqueId", *MATERIAL}
        return {"text": {"line": f"{fire['Name']}: {fire['AcresBurned']}"}}

    endpoint.script = script
    async with project.open() as r:
        for fires in polls:
            assert (await r.ingest("incidents", fires, snapshot=True)).failed == []
            lines = {key: truth["text"]["line"] for key, truth in r.truth("fire-status").items()}
            assert lines == {f["UniqueId"]: f"{f['Name'].strip()}: {f['AcresBurned']}" for f in fires}
            spreading = sum(f["PercentContained"] is not None and f["PercentContained"] < 50 for f in fires)
            assert r.truth("statewide") == {"brief": f"{len(fires)} fires", "spreading": spreading}

    briefs = sum("brief" in seen.schema["properties"] for seen in endpoint.requests)
    assert (len(polls), sum(map(len, polls))) == (357, 6046)
    assert (len(endpoint.requests) - briefs, briefs) == (320, 76)
    assert sum(len(seen.raw) for seen in endpoint.requests) / len(endpoint.requests) <= 2500
    project.cli("receipts", "export", tmp_path / "ledger.jsonl")
    assert project.replays()
    assert project.cli("replay", tmp_path / "ledger.jsonl", "--json").json["unsettled"] == []


async def test_one_reading_renders_one_path_through_the_tree(project):
    project.copy(shared("acceptance/tree"))
    readings = [{"id": f"r{n}", "value": n, "group": f"g{n // 10}"} for n in range(200)]
    async with project.open(offline=True) as r:
        assert len((await r.ingest("source", readings)).rendered) == 1 + 200 + 20 + 1
        changed = await r.ingest("source", {"id": "r15", "value": 15.5, "group": "g1"})
        assert changed.rendered == ["source", "leaf[r15]", "rollup[g1]", "root"]
        assert r.truth("root") == {"v": sum(range(200)) + 0.5}
        moved = await r.ingest("source", {"id": "r15", "value": 15.5, "group": "g2"})
        assert moved.rendered == ["source", "leaf[r15]", "rollup[g1]", "rollup[g2]", "root"]
    assert project.replays()
