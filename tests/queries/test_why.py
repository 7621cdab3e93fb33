"""`why`: from a truth back to what moved it, and nothing else."""

import asyncio
import json
import lzma
import shutil
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
from support.asking import ask
from support.clock import SimulatedClock
from support.graphs import Trial, random_event, rebuild
from support.project import ROOT, shared, until

from reactor import NotFoundError, ReactorError


def trail(found):
    """Each hop as its node and kind, with its changes."""
    return [
        (hop["node"], hop["kind"], {c["field"]: (c.get("before"), c.get("after")) for c in hop["changes"]})
        for hop in found["hops"]
    ]


def idle(found):
    return [(note["node"], note["cause"]) for note in found["not_rendered"]]


@pytest.fixture
def shop(project):
    project.gateway(maintains=["#### items", "keyed by `id`", "immaterial: `seen`"])
    fields = ["`cost` = `item.price * item.n`", "`shelf` = `item.shelf`"]
    project.node(
        "line",
        header="id: 067NC4KG01RG50R40M30E20918\n",
        requires=["each `items` from `feed` where `item.n > 0`"],
        maintains=fields,
    )
    project.node("total", requires=["`cost` from `line`"], maintains=['`sum` = `sum(values(inputs["line.cost"]))`'])
    return project


def item(key, price=1, n=1, shelf="top", **more):
    return {"id": key, "price": price, "n": n, "shelf": shelf} | more


async def test_why_statewide_names_the_poll_the_fire_and_the_field(project, endpoint):
    project.copy(shared("acceptance/wildfires"))
    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as file:
        polls = [json.loads(line)["Incidents"] for line in file][-30:]

    def spreading(fires):
        return {f["UniqueId"]: f for f in fires if f["PercentContained"] is not None and f["PercentContained"] < 50}

    last = max(n for n in range(1, len(polls)) if len(spreading(polls[n])) != len(spreading(polls[n - 1])))
    ((key, was),) = [(k, f) for k, f in spreading(polls[last - 1]).items() if k not in spreading(polls[last])]
    now = next(fire for fire in polls[last] if fire["UniqueId"] == key)
    assert was["AcresBurned"] != now["AcresBurned"] or was["Updated"] != now["Updated"]
    async with project.open() as r:
        for fires in polls:
            await r.ingest("incidents", fires, snapshot=True)
        deliveries = [receipt["wake_refs"][0] for receipt in r.ledger.all() if receipt["node"] == "incidents"]
    calls = len(endpoint.requests)

    found = ask(project, "why", "statewide", "--json").json
    count = len(spreading(polls[last]))
    assert trail(found) == [
        ("statewide", "receipt", {"spreading": (count + 1, count)}),
        (f"fire-status[{key}]", "receipt", {"standing.stage": ("spreading", "holding")}),
        (
            "incidents",
            "receipt",
            {f"fires[{key}].PercentContained": (was["PercentContained"], now["PercentContained"])},
        ),
        ("incidents", "evidence", {}),
    ]
    assert found["root_cause"] == {"id": deliveries[last], "content": found["hops"][-1]["content"], "is_root": True}
    assert [link["depth"] for link in found["causal_chain"]] == [3, 2, 1]
    assert found["metadata"] == {"total_ancestors": 3, "max_depth": 3, "has_multiple_paths": False}
    assert [hop["cost"]["fresh"] for hop in found["hops"]] == [70, 70, 0, 0]
    assert ("incidents", "immaterial") in idle(found)
    words = ask(project, "why", "statewide").out
    assert f"PercentContained ({now['Name'].strip()}): {was['PercentContained']} → {now['PercentContained']}" in words
    assert "140 fresh tokens" in words
    assert len(endpoint.requests) == calls


async def test_what_did_not_contribute_is_left_out(shop):
    async with shop.open() as r:
        await r.ingest("feed", [item("a"), item("b"), item("c", n=0), item("d")])
        await r.ingest("feed", [item("a", 5, shelf="low", seen=1), item("b", shelf="low"), item("c", 9, 0)])
        assert trail(await r.why("total")) == [
            ("total", "receipt", {"sum": (3, 7)}),
            ("line[a]", "receipt", {"cost": (1, 5)}),
            ("feed", "receipt", {"items[a].price": (1, 5)}),
            ("feed", "evidence", {}),
        ]
        assert trail(await r.why("line", key="a", field="shelf"))[1] == (
            "feed",
            "receipt",
            {"items[a].shelf": ("top", "low")},
        )
        assert (await r.why("line[d]"))["hops"][0]["summary"] == "first rendered"

        await r.ingest("feed", item("d", 8, 0))
        assert trail(await r.why("total"))[1:3] == [
            ("line[d]", "receipt", {"cost": (1, None)}),
            ("feed", "receipt", {"items[d].n": (1, 0)}),
        ]
        assert [hop["more_causes"] for hop in (await r.why("total", depth=1))["hops"]] == [False, True]


async def test_a_change_that_was_undone_before_the_render_is_no_cause(project):
    project.gateway()
    project.node("slow", requires=["`items` from `feed`"])
    gate = asyncio.Event()

    async def slow(ctx):
        await gate.wait()
        return {"all": sorted(entry["v"] for entry in ctx.inputs["feed.items"].values())}

    async with project.open(renders={"slow": slow}) as r:
        sending = [asyncio.create_task(r.ingest("feed", [{"id": "a", "v": 1}, {"id": "b", "v": 1}]))]
        for number, (key, value) in enumerate([("a", 2), ("b", 3), ("a", 1), ("b", 4)], 1):
            await until(lambda n=number: len(r.ledger.all()) == n)
            sending.append(asyncio.create_task(r.ingest("feed", {"id": key, "v": value})))
        await until(lambda: len(r.ledger.all()) == 5)
        assert idle(await r.why("slow")) == [("slow", "behind")]
        gate.set()
        await asyncio.gather(*sending)
        assert [changes for *_, changes in trail(await r.why("slow"))] == [
            {"all": ([1, 1], [1, 4])},
            {"items[b].v": (1, 4)},
            {},
        ]


async def test_a_crash_between_a_change_and_its_render_loses_no_cause(project):
    project.gateway()
    project.node("late", requires=["`items` from `feed`"])
    hang = []

    async def late(ctx):
        while hang:
            await asyncio.sleep(1)
        return {"n": len(ctx.inputs["feed.items"])}

    with pytest.raises(InterruptedError):
        async with project.open(renders={"late": late}) as r:
            await r.ingest("feed", {"id": "a"})
            hang.append(True)
            sending = asyncio.create_task(r.ingest("feed", {"id": "b"}))
            await until(lambda: len(r.ledger.all()) == 3)
            sending.cancel()
            raise InterruptedError
    hang.clear()
    async with project.open(renders={"late": late}) as r:
        assert trail(await r.why("late"))[:2] == [
            ("late", "receipt", {"n": (1, 2)}),
            ("feed", "receipt", {"items[b]": (None, {"id": "b"})}),
        ]


async def test_a_node_with_no_truth_names_each_instance_that_holds_it_up(shop):
    async with shop.open() as r:
        await r.ingest("feed", [item("a", "dear"), item("b", "dear")])
        assert sorted(idle(await r.why("total"))) == [
            ("line[a]", "failed"),
            ("line[b]", "failed"),
            ("total", "waiting"),
        ]


async def test_a_hop_says_which_alternative_its_render_decided_on(project):
    project.gateway()
    project.node("pick", requires=["`items` from `feed`"])

    def pick(ctx):
        size, question = len(ctx.inputs["feed.items"]), ctx.memory.question("which van?")
        vans = [ctx.memory.alternative(question, name) for name in ("small", "large")]
        ctx.memory.decide(vans[size > 2], "it fits")
        return {"size": size}

    async def decided(**at):
        hop = (await r.why("pick", **at))["hops"][0]
        return {note["content"]: note["decided"] for note in hop["reasoning"] if "decided" in note}

    async with project.open(renders={"pick": pick}) as r:
        for key, van in [("a", "small"), ("b", "small"), ("c", "large")]:
            await r.ingest("feed", {"id": key})
            assert await decided() == {van: "it fits"}
        first = next(receipt["seq"] for receipt in r.ledger.all() if receipt["node"] == "pick")
        assert await decided(at=str(first)) == {"small": "it fits"}
    assert "decided: large — it fits" in project.cli("why", "pick").out


async def test_it_says_why_a_node_did_not_render(shop):
    async with shop.open() as r:
        assert idle(await r.why("total")) == [("total", "waiting"), ("line", "waiting"), ("feed", "waiting")]
        await r.ingest("feed", [item("a"), item("b"), item("c", n=0)])
        assert idle(await r.why("total")) == []
        assert idle(await r.why("line[c]")) == [("line[c]", "filtered")]
        for evidence, expected, words in [
            (item("a"), ("feed", "unchanged"), "nothing new"),
            (item("a", seen=2), ("feed", "immaterial"), "`seen`"),
            (item("c", 7, 0), ("feed", "filtered"), "item.n > 0"),
            (item("a", shelf="low"), ("line[a]", "unread"), "moved only `shelf`"),
            (item("a", "dear"), ("line[a]", "failed"), "item.price * item.n"),
        ]:
            await r.ingest("feed", evidence)
            found = await r.why("total")
            assert (idle(found)[0], found["hops"][0]["summary"]) == (expected, "first rendered")
            assert words in found["not_rendered"][0]["reason"]
        earlier = [("feed", "filtered"), ("feed", "immaterial")]
        assert idle(found) == [("line[a]", "failed"), ("line[a]", "unread"), *earlier]
        assert idle(await r.why("total", at=found["not_rendered"][2]["seq"])) == earlier
        assert idle(await r.why("line[b]")) == [*[("feed", "unread")] * 3, ("feed", "immaterial")]
        await r.ingest("feed", item("e", "dear"))
        assert [(hop["node"], hop.get("status")) for hop in (await r.why("line[e]"))["hops"]] == [
            ("line[e]", "failed"),
            ("feed", "rendered"),
            ("feed", None),
        ]


async def test_edits_and_ticks_are_roots_and_a_rename_breaks_no_chain(shop):
    async with shop.open() as r:
        await r.ingest("feed", item("a"))
        await r.ingest("feed", item("a", 2))
    (shop.folder / "line.prose.md").rename(row := shop.folder / "row.prose.md")
    row.write_text(row.read_text().replace("name: line", "name: row"))
    total = {"requires": ["`cost` from `row`"], "maintains": ['`sum` = `sum(values(inputs["row.cost"]))`']}
    shop.node("total", **total)
    async with shop.open() as r:
        found = await r.why("total")
        assert [node for node, *_ in trail(found)] == ["total", "row[a]", "feed", "feed"]
        assert found["hops"][1]["summary"] == "rendered as `line`"
    row.write_text(row.read_text().replace("item.price * item.n", "item.price * 10"))
    async with shop.open() as r:
        assert trail(await r.why("total"))[1:] == [
            ("row[a]", "receipt", {"cost": (2, 20)}),
            ("row", "edit", {"computed.cost": ("item.price * item.n", "item.price * 10")}),
        ]
    shop.node("dice", maintains=["`n` (integer): a roll"])
    rolls = iter(range(9))
    async with shop.open(renders={"dice": lambda ctx: {"n": next(rolls)}}) as r:
        assert (await r.why("dice"))["hops"][1]["summary"] == "its contract was added"
        await r.trigger("dice", force=True)
        assert trail(await r.why("dice")) == [("dice", "receipt", {"n": (0, 1)}), ("dice", "tick", {})]


async def test_after_a_prune_the_chain_stands_and_only_old_values_are_gone(shop):
    async with shop.open(clock=SimulatedClock((datetime.now(UTC) - timedelta(days=100)).isoformat())) as r:
        await r.ingest("feed", [item("a"), item("b")])
        await r.ingest("feed", item("a", 4321))
    shop.cli("prune", "--older-than", "30d")
    async with shop.open() as r:
        found = await r.why("total")
        assert [(node, list(changes)) for node, _, changes in trail(found)] == [
            ("total", ["sum"]),
            ("line[a]", ["cost"]),
            ("feed", ["items[a]"]),
            ("feed", []),
        ]
        assert all(change["pruned"] for hop in found["hops"] for change in hop["changes"])
        assert (await r.why("feed", key="a"))["hops"][0]["seq"] == found["hops"][2]["seq"]
        await r.ingest("feed", item("b", 3))
        assert [changes for *_, changes in trail(await r.why("total"))] == [
            {"sum": (4322, 4324)},
            {"cost": (1, 3)},
            {"items[b].price": (1, 3)},
            {},
        ]


async def test_keys_and_fields_are_found_or_get_the_nearest(shop):
    async with shop.open() as r:
        await r.ingest("feed", [item("a.b"), item("c")])
        await r.ingest("feed", item("a.b", 2))
        await r.ingest("feed", item("c", n=3, seen="now"))
        price = {"items[a.b].price": (1, 2)}
        for field in ("items[a.b].price", "price", "$.items.price", "items[*].price", "/items/a.b/price"):
            assert trail(await r.why("feed", field=field))[0][2] == price
        assert trail(await r.why("feed", key="a.b"))[0][2] == trail(await r.why("feed.items.price"))[0][2] == price
        assert trail(await r.why("feed", field="seen"))[0][2] == {"items[c].seen": (None, "now")}
        early = (await r.why("total"))["hops"][0]["seq"] - 1
        assert trail(await r.why("total", at=early))[0][2] == {"sum": (2, 3)}
        for asked, words in [
            ({"node": "totl"}, "Did you mean `total`"),
            ({"node": "line", "key": "a.c"}, "Did you mean `a.b`"),
            ({"node": "feed", "key": "a.c"}, "Did you mean `a.b`"),
            ({"node": "feed", "field": "prize"}, "Did you mean `price`"),
            ({"node": "total", "key": "a"}, "not keyed"),
            ({"node": "total", "at": 999}, "No receipt"),
        ]:
            with pytest.raises(NotFoundError, match=words):
                await r.why(**asked)
        with pytest.raises(ReactorError, match="not a field path"):
            await r.why("total", field="a[")


async def test_a_wide_change_is_cut_short_and_says_so(shop):
    async with shop.open() as r:
        await r.ingest("feed", [item(f"k{n}") for n in range(300)])
        found = await r.why("total")
        assert (len(found["hops"][0]["causes"]), found["hops"][0]["more_causes"]) == (20, True)
        assert found["hops"][-1]["kind"] == "evidence"
        assert (await r.why("feed"))["hops"][0]["more_changes"]


async def test_the_work_follows_the_answer_and_not_the_ledger_or_the_instances(shop, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 10)
        return connection

    async def work(r, instances):
        await r.ingest("feed", [item(f"k{n}") for n in range(instances)])
        for price in (2, 3):
            await r.ingest("feed", item("k0", price))
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            steps.clear()
            assert [len((await r.why(node))["hops"]) for node in ("total", "line")] == [4, 3]
        return len(steps)

    async with shop.open() as r:
        few = await work(r, 10)
        assert 0 < await work(r, 500) < 1.3 * few


async def test_a_failed_instance_is_named_though_others_have_rendered_since(shop):
    async with shop.open() as r:
        await r.ingest("feed", [item("a"), item("b")])
        await r.ingest("feed", item("a", "dear"))
        await r.ingest("feed", item("b", 2))
        assert idle(await r.why("total")) == idle(await r.why("line")) == [("line[a]", "failed")]


async def test_a_ledger_of_the_first_format_is_explained_as_it_is(project):
    source = ROOT / "tests/formats/v1"
    project.state.mkdir()
    shutil.copyfile(source / "state/ledger.sqlite", project.state / "ledger.sqlite")
    assert ask(project, "why", "digest", "--json").json["hops"][-1]["kind"] == "evidence"
    (change,) = ask(project, "why", "inbox", "--key", "t6", "--json").json["hops"][0]["changes"]
    assert (change["field"], change["before"][:11], change["after"]) == (
        "tickets[t6].body",
        "The invoice",
        "Corrected.",
    )


@pytest.mark.parametrize("seed", range(200, 204))
async def test_every_hop_is_a_change_that_its_reader_saw(project, seed):
    """Against the rebuild: a chain ends at this delivery, and passes only through units whose inputs moved."""
    trial = Trial(project, seed)
    async with trial.open() as r:
        await asyncio.gather(r.ingest("g0", []), r.ingest("g1", []))
        for _ in range(8):
            old_truths, old_inputs = rebuild(trial.graph, trial.items)
            old_items, start = dict(trial.items), r.ledger.all()[-1]["seq"]
            gateway, batch, snapshot = random_event(trial.rng, trial.items)
            await r.ingest(gateway, batch, snapshot=snapshot)
            truths, inputs = rebuild(trial.graph, trial.items)
            before, after = (
                old_truths | {g: {"items": i} for g, i in old_items.items()},
                truths | {g: {"items": i} for g, i in trial.items.items()},
            )
            for receipt in [each for each in r.ledger.all() if each["seq"] > start and each["moved"]]:
                hops = (await r.why(receipt["node"]))["hops"]
                assert hops[0]["seq"] == receipt["seq"]
                assert [(hop["kind"], hop["seq"]) for hop in hops if not hop["causes"]] == [("evidence", start + 1)]
                for hop in hops[:-1]:
                    assert hop["node"] == gateway or old_inputs.get(hop["node"]) != inputs.get(hop["node"])
                    for change in hop["changes"]:
                        path = [*hop["node"].rstrip("]").split("["), *change["path"]]
                        assert [change.get("before"), change.get("after")] == [
                            material(before, path),
                            material(after, path),
                        ]


def material(value, path):
    for name in path:
        value = (value or {}).get(name)
    return {name: member for name, member in value.items() if name != "noise"} if isinstance(value, dict) else value
