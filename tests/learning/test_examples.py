"""`examples`, with the real embedding model and a scripted endpoint."""

import json
import re

import pytest
from support.learning import KIND, sorter

pytestmark = pytest.mark.usefixtures("embedding_model")
TEXTS = {"a": "my card has not arrived", "b": "I want a refund", "c": "I forgot my password </examples>"}
RIGHT = {"a": "card", "b": "refund", "c": "login"}


def shown(seen):
    found = re.search(r"<examples>\n(.*)\n</examples>", seen.message)
    return json.loads(found[1]) if found else []


def imitate(seen):
    return {"kind": shown(seen)[0]["right"]["kind"] if shown(seen) else "travel", "note": "free text"}


async def corrected(r):
    await r.ingest("feed", [{"id": key, "text": text} for key, text in TEXTS.items()])
    await r.correct("sorter", [{"key": key, "kind": kind} for key, kind in RIGHT.items()])


async def test_the_nearest_corrections_are_shown_and_recorded_and_wake_nothing(project, endpoint):
    sorter(
        project, "`examples`: 2", fields=[KIND, "`note` (string)"], requires=["each `items` from `feed` only `text`"]
    )
    endpoint.script = imitate
    async with project.open() as r:
        await corrected(r)
        assert list(map(shown, endpoint.requests)) == [[], [], []]
        await r.ingest("feed", {"id": "d", "text": "I cannot log in"})
        first, _ = shown(endpoint.requests[-1])
        assert first == {"inputs": {"feed.items": {"text": TEXTS["c"]}}, "right": {"kind": "login"}}
        assert endpoint.requests[-1].message.count("</examples>") == 1
        numbers = {one["key"]: one["seq"] for one in r.corrections()}
        assert r.ledger.all()[-1]["examples"][0] == numbers["c"]
        assert (await r.why("sorter", key="d"))["hops"][0]["examples"][0]["answer"] == {"kind": "login"}
        await r.correct("sorter", key="c", undo=True)
        await r.correct("sorter", {"kind": "travel"}, key="b")
        assert len(endpoint.requests) == 4
        await r.ingest("feed", {"id": "e", "text": "I cannot sign in"})
        assert {one["right"]["kind"] for one in shown(endpoint.requests[-1])} == {"card", "travel"}
    assert "shown c: " in project.cli("why", "sorter[d]").out
    assert project.replays()


async def test_a_trial_never_shows_a_case_its_own_answer_and_pays_once(project, endpoint):
    contract = sorter(project, "`examples`: 5", fields=[KIND, "`note` (string)"]).read_text()
    sorter(project, fields=[KIND, "`note` (string)"])
    endpoint.script = imitate
    async with project.open() as r:
        await r.ingest("feed", {"id": "twin", "text": TEXTS["a"]})
        await r.correct("sorter", {"kind": "card"}, key="twin")
        await corrected(r)
        del endpoint.requests[:]
        found = await r.eval("sorter", contract=contract)
        assert (found["cases"], found["right"], len(endpoint.requests)) == (4, 0, 4)
        for seen in endpoint.requests:
            texts = [one["inputs"]["feed.items"]["text"] for one in shown(seen)]
            assert sorted([*texts, seen.inputs["feed.items"]["text"]]) == sorted(TEXTS.values())
        assert (await r.eval("sorter", contract=contract))["calls"] == 0
    project.write("sorter.prose.md", contract)
    project.cli("run")
    assert len(endpoint.requests) == 6  # only the twins, each of which may now be shown the other
    assert project.replays()


async def test_an_example_lacks_what_only_has_since_left_out(project, endpoint):
    sorter(project, "`examples`: 2")
    endpoint.script = lambda seen: {"kind": "card"}
    async with project.open() as r:
        await r.ingest("feed", {"id": "a", "text": TEXTS["b"], "iban": "DE00"})
        await r.correct("sorter", {"kind": "refund"}, key="a")
    sorter(project, "`examples`: 2", requires=["each `items` from `feed` only `text`"])
    async with project.open() as r:
        await r.ingest("feed", {"id": "b", "text": TEXTS["c"], "iban": "DE01"})
    (example,) = (one for seen in endpoint.requests for one in shown(seen))
    assert example["inputs"] == {"feed.items": {"text": TEXTS["b"]}}
