"""`learn`, with the real embedding model and a scripted endpoint."""

import json
import shutil

import pytest
from support.endpoint import Raw
from support.forgery import signed_again
from support.learning import KIND, kind_of, messages, sort, sorter

pytestmark = pytest.mark.usefixtures("embedding_model")
LEARN = "`learn`: 80%"


def figures(r):
    return next(node["learning"] for node in r.status()["nodes"] if node["node"] == "sorter")


def receipts(r, how=None):
    own = [one for one in r.ledger.all() if one["node"].startswith("sorter[")]
    return [one for one in own if how in (None, one.get("learning", {}).get("how"))]


def learned_among(r, items):
    return {one["key"] for one in receipts(r, "learned")} & {item["id"] for item in items}


async def test_it_answers_by_itself_and_the_ledger_says_so(project, endpoint, key, tmp_path):
    sorter(project, LEARN, fields=[KIND, "`money` = `truth.kind == 'refund'`"])
    endpoint.script, items = sort, messages(140)
    async with project.open() as r:
        await r.ingest("feed", items[:25])
        assert len(endpoint.requests) == 25
        await r.ingest("feed", items[25:100])
    async with project.open() as r:
        await r.ingest("feed", items[100:])
        assert len(learned_among(r, items[100:])) > 20  # a start forgets nothing
        found, learned = figures(r), receipts(r, "learned")
        assert r.truth("sorter") == {
            item["id"]: {"kind": (kind := kind_of(item["text"])), "money": kind == "refund"} for item in items
        }
        assert (found["answers"], found["learned"]) == (140, 140 - len(endpoint.requests))
        assert found["audited"] == len(receipts(r, "audited")) > 0
        assert found["interval"][0] < found["agreement"] == 1
        assert {(one["model"], one["cost"]["calls"]) for one in learned} == {("learned", 0)}
        last = learned[-1]["key"]
        nearest = (await r.why("sorter", key=last))["hops"][0]["learned"]["nearest"]
        assert [case["answer"] for case in nearest] == [{"kind": r.truth("sorter", last)["kind"]}] * 3
        assert {case["text"] for case in nearest} <= {seen.inputs["feed.items"]["text"] for seen in endpoint.requests}
    assert f"has given {found['learned']} of 140 answers by itself" in project.cli("status").out
    assert f"like {nearest[0]['key']}: " in project.cli("why", f"sorter[{last}]").out
    assert project.cli("replay", "--json").json["learning"] == {"sorter": found}

    def forged(how, change):
        def edit(records):
            change(next(e for one in records[::-1] if (e := one["entry"]).get("learning", {}).get("how") == how))

        export = shutil.copy(honest, tmp_path / "forged.jsonl")
        signed_again(export, key, edit)
        return project.cli("replay", export, "--json", code=1).json["error"]["message"]

    project.cli("receipts", "export", honest := tmp_path / "ledger.jsonl")
    assert "replay derives" in forged("learned", lambda e: e["learning"]["tally"].update(audited=500))
    assert "under the least" in forged("learned", lambda e: e["learning"].update(chance=0.001))
    assert "draw for an audit" in forged("learned", lambda e: e["learning"].update(chance=1.0))
    assert "its guess and its truth" in forged("audited", lambda e: e["learning"].update(guess="0" * 16))
    assert "in no tally" in forged("learned", lambda e: e.pop("learning"))


async def test_it_asks_more_when_the_model_changes_its_mind_or_a_new_class_appears(project, endpoint):
    sorter(project, LEARN)
    endpoint.script, items, new = sort, messages(200), messages(12, topics=["travel"])
    async with project.open() as r:
        await r.ingest("feed", items[:80])
        await r.ingest("feed", [item | {"id": f"new {item['id']}"} for item in new])
        assert [truth["kind"] for key, truth in r.truth("sorter").items() if "new" in key] == ["travel"] * 12
        endpoint.script = lambda seen: {"kind": "travel"}
        await r.ingest("feed", items[80:])
        wrong = sum(r.truth("sorter", item["id"])["kind"] != "travel" for item in items[80:])
        assert 0 < wrong <= 0.2 * 212
        assert figures(r)["disagreed"] > 0
        assert figures(r)["interval"][0] <= 1 - wrong / 212
    assert project.replays()


@pytest.mark.parametrize("trouble", ["fails once", "is refused"])
async def test_an_audit_counts_though_its_call(project, endpoint, trouble):
    sorter(project, LEARN, fields=[KIND, *["postcondition: `truth.kind != 'travel'`"] * (trouble == "is refused")])
    endpoint.script, items, tried = sort, messages(130), set()

    def changed(seen):
        if trouble == "fails once" and seen.message not in tried:
            tried.add(seen.message)
            return Raw(400, {"error": {"message": "no"}})
        return {"kind": "travel"}

    async with project.open() as r:
        await r.ingest("feed", items[:80])
        endpoint.script = changed
        for item in items[80:]:
            await r.ingest("feed", item)
            if trouble == "fails once":
                await r.trigger("sorter", key=item["id"])
        assert len(learned_among(r, items[80:])) <= 0.2 * 130
        assert figures(r)["disagreed"] > 0
    assert project.replays()


async def test_hindsight_counts_a_repeated_request_once(project, endpoint):
    sorter(project, requires=["each `items` from `feed` only `text`"])
    endpoint.script = sort
    async with project.open() as r:
        await r.ingest("feed", [item | {"id": f"{n}{item['id']}"} for n in range(10) for item in messages(4)])
        found = await r.eval("sorter", learn=0.6)
    assert (found["answers"], found["learned"], found["leftOut"]["repeated"]) == (len(endpoint.requests), 0, 36)


async def test_the_key_teaches_nothing(project, endpoint):
    sorter(project, LEARN)
    endpoint.script = lambda seen: {"kind": seen.inputs["feed.items"]["id"].split()[0]}
    async with project.open() as r:
        await r.ingest("feed", [{"id": f"{('card', 'login')[n % 2]} {n}", "text": f"Note {n}"} for n in range(8)])
    project.cli("receipts", "export", export := project.folder / "ledger.jsonl")
    records = map(json.loads, export.read_text().splitlines())
    texts = [one["data"]["text"] for one in records if one.get("entry", {}).get("kind") == "lesson"]
    assert sorted(texts) == [f"Note {n}" for n in range(8)]


async def test_corrections_outrank_the_model_until_they_are_withdrawn(project, endpoint):
    sorter(project, "`learn`: 60%")
    endpoint.script, items = sort, messages(70)
    async with project.open() as r:
        await r.ingest("feed", items)
        first = items[0]

        async def learned_of_copies(name):
            copies = [first | {"id": f"{name}{n}"} for n in range(6)]
            await r.ingest("feed", copies)
            return {r.truth("sorter", key)["kind"] for key in learned_among(r, copies)}

        await r.correct("sorter", {"kind": "travel"}, key=first["id"])
        assert await learned_of_copies("a") == {"travel"}
        await r.correct("sorter", key=first["id"], undo=True)
        assert await learned_of_copies("b") == {kind_of(first["text"])}
        # A learned answer is not the model's, so a trial asks for that.
        await r.correct("sorter", {"kind": "travel"}, key=receipts(r, "learned")[0]["key"])
        assert (await r.eval("sorter"))["calls"] == 1
    assert project.replays()


async def test_no_guess_passes_by_the_gate_a_tick_or_a_model_that_is_down(project, endpoint):
    sorter(
        project, "`learn`: 60%", fields=[KIND, "postcondition: `!item.text.contains('VIP') || truth.kind == 'travel'`"]
    )
    endpoint.script = lambda seen: {"kind": "travel"} if "VIP" in seen.message else sort(seen)
    items = messages(150)
    async with project.open() as r:
        await r.ingest("feed", items[:70])
        await r.ingest("feed", special := [item | {"text": item["text"] + " VIP"} for item in items[70:74]])
        assert [r.truth("sorter", item["id"]) for item in special] == [{"kind": "travel"}] * 4
        assert not any("<refused>" in seen.message for seen in endpoint.requests)
        await r.trigger("sorter", key=receipts(r, "learned")[0]["key"], force=True)
        assert receipts(r)[-1]["model"] == "scripted"
        endpoint.answers(Raw(400, {"error": {"message": "no"}}))
        await r.ingest("feed", items[74:110])
        await r.ingest("feed", items[110:120])
        assert not learned_among(r, items[110:120])


async def test_what_starts_it_afresh(project, endpoint):
    project.node("rules", "gateway", maintains=["`tone` (string)"], runtime=["`fold`: latest"])
    needs = ["each `items` from `feed`", "`rules`"]
    sorter(project, requires=needs)
    endpoint.script, items = sort, messages(130)
    async with project.open() as r:
        await r.ingest("rules", {"tone": "kind"})
        await r.ingest("feed", items[:60])
    told = project.cli("eval", "sorter", "--learn", "60%", "--json").json
    assert (told["answers"], told["wrong"], len(endpoint.requests)) == (60, 0, 60)
    assert f"would have saved {told['learned']} of 60 calls" in project.cli("eval", "sorter", "--learn", "60").out
    assert told["learned"] > 0

    sorter(project, "`learn`: 60%", requires=needs)
    async with project.open() as r:
        await r.ingest("feed", items[60:])
        assert len(endpoint.requests) == 130 - figures(r)["learned"]  # taking it up asked nothing again
        why = [await r.why("sorter", key=one["key"]) for one in receipts(r, "learned")]
        taught_by = {case["key"] for found in why for case in found["hops"][0]["learned"]["nearest"]}
        assert taught_by & {item["id"] for item in items[:60]}
        await r.ingest("feed", items[70:100], snapshot=True)
        learned, before = len(learned_among(r, items[70:100])), len(endpoint.requests)
    sorter(project, requires=needs)
    project.cli("run")
    assert len(endpoint.requests) - before == learned > 0  # without the promise, the model answers for itself

    sorter(project, "`learn`: 60%", requires=needs)
    async with project.open() as r:
        await r.ingest("feed", items[:5])
        await r.ingest("rules", {"tone": "curt"})
        assert figures(r)["answers"] == 35
    project.configure(endpoint, model={"render_model": "another"})
    async with project.open() as r:
        await r.ingest("feed", items[5:8])
        assert figures(r)["answers"] == 3
    assert project.replays()


async def test_a_prune_takes_the_lessons_and_a_torn_file_of_vectors_does_no_harm(project, endpoint):
    sorter(project, "`learn`: 60%")
    endpoint.script, items = sort, messages(100)
    async with project.open() as r:
        await r.ingest("feed", items[:60])
    (file,) = project.state.glob("vectors-*")
    assert file.stat().st_mode & 0o077 == 0
    file.write_bytes(bytes(2000) + file.read_bytes()[2000:-100])
    async with project.open() as r:
        await r.ingest("feed", items[60:80])
        assert learned_among(r, items[60:80])
        await r.prune("0.001s")
        assert not file.exists()
        await r.ingest("feed", items[80:])
        assert not learned_among(r, items[80:])
        assert figures(r)["answers"] == 100
        assert all(r.truth("sorter", item["id"]) == {"kind": kind_of(item["text"])} for item in items)
    assert project.replays()


def test_without_the_embedding_model_it_says_what_to_do(project, endpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    sorter(project, LEARN)
    found = project.ingest("feed", messages(2), code=1)
    assert "Could not load the embedding model" in found.text
    assert not endpoint.requests
