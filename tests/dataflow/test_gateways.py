"""How evidence is folded."""

import asyncio
import json

import pytest

from reactor import EvidenceError


async def test_upsert_delete_and_snapshot(project):
    project.node("feed", "gateway")
    async with project.open() as r:
        assert r.truth("feed") is None
        await r.ingest("feed", [{"id": 1, "v": 1, "w": 1}, {"id": "b"}, {"id": "c"}])
        await r.ingest("feed", [{"id": "1", "v": 2}, {"id": "b", "_deleted": True}])
        assert r.truth("feed") == {"items": {"1": {"id": "1", "v": 2}, "c": {"id": "c"}}}
        assert (await r.ingest("feed", {"id": "c"})).skipped == ["feed"]
        await r.ingest("feed", [], snapshot=True)
        assert r.truth("feed") == {"items": {}}
    assert project.replays()


async def test_an_item_without_an_id_is_keyed_by_what_counts_in_it(project):
    project.gateway(maintains=["immaterial: `at`"])
    async with project.open() as r:
        await r.ingest("feed", [{"text": "a", "at": 1}, {"text": "b", "at": 1}, {"text": "a", "at": 2}])
        assert sorted(i["text"] for i in r.truth("feed")["items"].values()) == ["a", "a", "b"]
        assert (await r.ingest("feed", {"text": "b", "at": 3})).rendered == ["feed"]
        assert len(r.truth("feed")["items"]) == 3
        await r.ingest("feed", {"text": "a", "_deleted": True})
        assert [i["text"] for i in r.truth("feed")["items"].values()] == ["b"]


async def test_items_find_their_facet_by_key_or_by_name(project):
    project.gateway(maintains=["#### users", "keyed by `login`", "#### orders", "keyed by `number`"])
    async with project.open() as r:
        await r.ingest("feed", [{"login": "u"}, {"number": 1}])
        await r.ingest("feed", {"orders": [{"number": 2, "login": "u"}]}, snapshot=True)
        assert r.truth("feed") == {"users": {"u": {"login": "u"}}, "orders": {"2": {"number": 2, "login": "u"}}}


async def test_fold_latest_keeps_the_last_item(project):
    project.gateway(maintains=["`price` (number)", "immaterial: `at`"], runtime=["`fold`: latest"])
    project.node("double", requires=["`price` from `feed`"], maintains=['`v` = `inputs["feed.price"] * 2`'])
    async with project.open() as r:
        await r.ingest("feed", [{"price": 1}, {"price": 2.5, "at": 1}])
        assert (await r.ingest("feed", {"price": 2.5, "at": 2})).rendered == ["feed"]
        assert (r.truth("feed"), r.truth("double")) == ({"price": 2.5, "at": 2}, {"v": 5})
        with pytest.raises(EvidenceError, match="`price` is missing"):
            await r.ingest("feed", {"cost": 1})
    assert project.replays()


async def test_a_model_fold_sees_only_new_arrivals_and_its_prior_truth(project, endpoint):
    project.gateway(maintains=["`total` (integer)"], runtime=["`fold`: model"])
    endpoint.answers({"total": 1}, "not JSON", "still not", {"total": 6})
    async with project.open() as r:
        await r.ingest("feed", {"n": 1})
        assert (await r.ingest("feed", {"n": 2})).failed == ["feed"]
        await r.ingest("feed", {"n": 3})
        assert r.truth("feed") == {"total": 6}
    assert endpoint.requests[-1].inputs == {"evidence": [{"n": 2}, {"n": 3}]}
    assert '{"total":1}' in endpoint.requests[-1].message
    assert project.replays()


async def test_each_sender_hears_the_fate_of_its_own_delivery(project):
    project.gateway(maintains=["#### items", "postcondition: `item.v > 0`", "`twice` = `item.v * 2`"])
    async with project.open() as r:
        sent = r.ingest("feed", {"id": "a", "v": 0}), r.ingest("feed", {"id": "b", "v": 1})
        bad, good = await asyncio.gather(*sent, return_exceptions=True)
        assert ("`item.v > 0` is false" in str(bad), good.rendered) == (True, ["feed"])
        assert r.truth("feed") == {"items": {"b": {"id": "b", "v": 1, "twice": 2}}}
    assert project.replays()


def test_an_edited_gateway_folds_its_evidence_again(project):
    project.gateway(maintains=["#### items", "keyed by `team`", "material: `v`"])
    project.node("echo", requires=["each `items` from `feed`"], maintains=["`seen` = `item`"])
    items = [{"id": "a", "team": "x", "v": 1}, {"id": "b", "team": "x", "v": 2}]
    for item in items:
        project.ingest("feed", item)
    assert project.show("echo") == {"x": {"seen": {"team": "x", "v": 2}}}

    project.gateway(maintains=["#### items", "`missing` (string)"])
    assert "`missing` is missing" in project.cli("run", code=1).out
    assert project.show("feed") == {"items": {"x": items[1]}}

    project.gateway(maintains=["#### items", "keyed by `id`"])
    project.cli("run")
    assert project.show("echo") == {"a": {"seen": items[0]}, "b": {"seen": items[1]}}
    assert project.replays()


def test_static_items_are_delivered_once_and_do_not_undo_later_evidence(project):
    project.gateway(maintains=["#### items"])
    config = "gateways:\n- node: feed\n  connector:\n    type: static\n    id_field: code\n    items:\n"
    project.write("reactor.yml", config + "    - {code: 007, on: no}\n")
    assert project.cli("run", "--json").named("rendered") == ["feed"]
    assert project.show("feed") == {"items": {"007": {"code": "007", "on": "no"}}}
    project.ingest("feed", {"code": "007", "on": "yes"})
    assert project.cli("run", "--json").json["receipts"] == 0
    assert project.show("feed", "--key", "007")["on"] == "yes"


def test_a_folder_delivers_what_changed_and_a_bad_file_is_never_a_deletion(project):
    project.gateway()
    project.configure(gateways=[{"node": "feed", "connector": {"type": "file", "dir": "in", "snapshot": True}}])
    project.write("in/first.json", '{"v": 1}')
    project.write("in/more.json", json.dumps([{"id": "b"}, {"id": "c"}]))
    project.cli("run")
    assert sorted(project.show("feed")["items"]) == ["b", "c", "first"]
    project.write("in/more.json", '[{"id": "b"},\n oops]')
    assert "more.json:2: this is not valid JSON" in project.cli("run", code=1).err
    assert len(project.show("feed")["items"]) == 3
    (project.folder / "in/more.json").unlink()
    project.write("in/first.json", '{"v": 2}')
    project.cli("run")
    assert project.show("feed") == {"items": {"first": {"id": "first", "v": 2}}}
