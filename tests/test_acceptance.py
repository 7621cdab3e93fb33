"""The reference projects, unchanged."""

import json
import lzma
from collections import Counter
from unicodedata import normalize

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


def commits(name):
    with lzma.open(shared(f"data/{name}.jsonl.xz"), "rt") as file:
        return [json.loads(line)["items"] for line in file]


async def test_half_a_year_of_advisories_costs_one_call_for_each_pair(project, endpoint):
    project.copy(shared("acceptance/advisories"))
    pins, advisories = json.loads(shared("data/inventory.json").read_text()), {}
    assert project.diagnostics() == []
    async with project.open() as r:
        await r.ingest("inventory", pins)
        for items in commits("advisories-2023h2"):
            assert (await r.ingest("osv", items)).failed == []
            advisories |= {item["id"]: item for item in items}
        standing = [a for a in advisories.values() if not a.get("_deleted")]
        pairs = {
            (p["id"], a["id"])
            for p in pins
            for a in standing
            if a["package"] == p["package"] and p["version"] in a["versions"]
        }
        assert {(truth["pin"], truth["advisory"]) for truth in r.truth("exposure").values()} == pairs
        assert sum(truth["open"] for truth in r.truth("services").values()) == len(pairs) == 541
    assert len(endpoint.requests) == 696
    assert project.replays()


async def test_two_years_of_policy_edits_lose_no_word_and_send_little(project, endpoint):
    project.copy(shared("acceptance/policies"))
    documents, sizes = {}, []
    async with project.open() as r:
        for items in commits("policies-2024-2025"):
            endpoint.requests.clear()
            assert (await r.ingest("library", items)).failed == []
            documents |= {item["id"]: item.get("text", "") for item in items}
            sent = sum(len(seen.raw) for seen in endpoint.requests)
            sizes.append((sent, sum(len(item.get("text", "").encode()) for item in items)))
        read = Counter(
            (truth["document"], word) for truth in r.truth("reading").values() for word in truth["words"].split()
        )
    assert read == Counter((name, word) for name, text in documents.items() for word in normalize("NFC", text).split())
    (first, whole), (edits, edited) = sizes[0], map(sum, zip(*sizes[1:], strict=True))
    assert first <= 2 * whole
    assert edits <= edited / 2
    assert project.replays()
