"""Keyed nodes, reuse, concurrency, failure and Python renders."""

import asyncio
import threading

import pytest
from support.project import until

from reactor import Change, NotFoundError, StateError

ITEMS, EACH = ["`items` from `feed`"], ["each `items` from `feed`"]


async def test_an_instance_comes_and_goes_with_its_filter_and_is_reused(project):
    project.gateway()
    project.node("hot", requires=["each `items` from `feed` where `item.v > 5`"])
    calls = []
    async with project.open(renders={"hot": lambda ctx: calls.append((ctx.item["v"], ctx.prior)) or ctx.item}) as r:
        for v, held in [(9, ["x"]), (1, []), (9, ["x"]), (8, ["x"]), (9, ["x"])]:
            await r.ingest("feed", {"id": "x", "v": v})
            assert list(r.truth("hot")) == held
        assert calls == [(9, None), (8, None)]
        assert r.truth("hot", key="x")["v"] == 9
        await r.trigger("hot", force=True)
        assert (await r.trigger("hot[x]")).skipped == ["hot[x]"]
        assert calls == [(9, None), (8, None), (9, None)]
        with pytest.raises(NotFoundError, match="no instance `y`"):
            await r.trigger("hot", key="y")
    assert project.replays()


async def test_an_impure_instance_is_shown_its_prior_truth(project):
    project.gateway()
    rule = "`times` = `prior == null ? 1 : prior.times + 1`"
    project.node("seen", requires=EACH, maintains=[rule], runtime=["`pure`: false"])
    async with project.open() as r:
        for v in (1, 2, 1):
            await r.ingest("feed", {"id": "x", "v": v})
        assert r.truth("seen") == {"x": {"times": 3}}


@pytest.mark.parametrize("need", ["each `items` from `feed` by `item.v`", "`items` from `feed` where `item.v > 0`"])
async def test_an_item_that_breaks_a_filter_fails_its_reader_and_is_not_dropped(project, need):
    project.gateway()
    project.node("out", requires=[need], maintains=['`n` = `size(inputs["feed.items"])`'])
    async with project.open() as r:
        report = await r.ingest("feed", [{"id": "a", "v": 1}, {"id": "b"}])
        assert len(report.failed) == 1
        assert 'item "b"' in report.dispositions[-1].reason
        await r.ingest("feed", {"id": "b", "v": 1})
        assert r.truth("out") in ({"n": 2}, {"1": {"n": 2}})
    assert project.cli("status", "--json").json["failures"] == []
    assert project.replays()


async def test_one_item_of_a_collection(project):
    project.gateway()
    project.node("watch", requires=["`items:b` from `feed`"], maintains=['`v` = `inputs["feed.items:b"].v`'])
    async with project.open() as r:
        assert (await r.ingest("feed", {"id": "a", "v": 1})).rendered == ["feed"]
        assert (await r.ingest("feed", {"id": "b", "v": 2})).rendered == ["feed", "watch"]
        assert (await r.ingest("feed", {"id": "a", "v": 3})).rendered == ["feed"]


async def test_a_node_waits_until_something_that_it_reads_is_published(project):
    project.gateway()
    project.gateway("other")
    project.node("each", requires=EACH, maintains=["`v` = `1`"])
    project.node("both", requires=["`each`", "`other`"], maintains=["`seen` = `inputs`"])
    project.node("alone", maintains=["`v` = `1`"])
    async with project.open() as r:
        assert [e["node"] for e in r.ledger.all()] == ["alone"]
        await r.ingest("feed", [])
        assert r.truth("both") == {"seen": {"each": {}, "other": None}}


async def test_renders_run_side_by_side_up_to_the_limit(project):
    project.gateway()
    project.node("slow", requires=EACH)
    meeting, running, most = threading.Barrier(4, timeout=60), set(), []

    def slow(ctx):
        running.add(ctx.key)
        most.append(len(running))
        meeting.wait()
        running.remove(ctx.key)
        return {}

    async with project.open(renders={"slow": slow}, concurrency=4) as r:
        assert len((await r.ingest("feed", [{"id": n} for n in range(12)])).rendered) == 13
    assert max(most) == 4


async def test_a_slow_instance_holds_up_only_what_depends_on_it(project):
    project.gateway()
    project.node("first", requires=EACH)
    project.node("second", requires=["each `first`"], maintains=["`v` = `1`"])
    project.node("all", requires=["`second`"], maintains=["`n` = `size(inputs.second)`"])
    project.node("beside", requires=ITEMS, maintains=['`n` = `size(inputs["feed.items"])`'])
    go = asyncio.Event()

    async def first(ctx):
        if ctx.key == "slow":
            await go.wait()
        return {}

    async with project.open(renders={"first": first}) as r:
        sending = asyncio.create_task(r.ingest("feed", [{"id": "slow"}, {"id": "quick"}]))
        await until(lambda: r.truth("second", key="quick"))
        repeat = asyncio.create_task(r.ingest("feed", {"id": "slow"}))
        await until(lambda: r.ledger.all()[-1]["status"] == "skipped")
        assert (r.truth("beside"), r.truth("all"), repeat.done()) == ({"n": 2}, None, False)
        go.set()
        await repeat
        assert r.truth("all") == {"n": 2}
        assert (await sending).rendered.count("all") == 1


async def test_a_failure_is_retried_then_parked_and_subscribers_keep_the_last_good_truth(project):
    project.gateway()
    project.node("flaky", requires=ITEMS)
    project.node("reader", requires=["`flaky`", *ITEMS], maintains=["`seen` = `inputs.flaky.v`"])
    calls, broken = [], threading.Event()

    def flaky(ctx):
        calls.append(ctx.inputs["feed.items"]["x"]["v"])
        if broken.is_set():
            raise ValueError("out of order")
        return {"v": calls[-1]}

    async with project.open(renders={"flaky": flaky}) as r:
        await r.ingest("feed", {"id": "x", "v": 1})
        broken.set()
        report = await r.ingest("feed", {"id": "x", "v": 2})
        assert (calls, report.failed, r.truth("reader")) == ([1, 2, 2, 2], ["flaky"], {"seen": 1})
        assert "ValueError: out of order (at test_reconcile.py:" in report.dispositions[1].reason
    assert project.cli("status", "--json").json["failures"][0]["node"] == "flaky"
    broken.clear()
    async with project.open(renders={"flaky": flaky}) as r:
        assert r.truth("reader") == {"seen": 2}
    assert project.replays()


async def test_changes_are_those_since_the_prior_truth_even_across_a_failure_and_a_restart(project):
    project.gateway()
    project.node("log", requires=ITEMS, maintains=["`ok` (boolean)"])
    seen, broken = [], threading.Event()

    def log(ctx):
        seen.append(ctx.changes)
        ctx.inputs["feed.items"].clear()
        return {} if broken.is_set() else {"ok": True}

    async with project.open(renders={"log": log}) as r:
        await r.ingest("feed", [{"id": "a"}, {"id": "b"}])
        broken.set()
        await r.ingest("feed", [{"id": "a", "v": 1}, {"id": "b", "_deleted": True}])
    broken.clear()
    async with project.open(renders={"log": log}) as r:
        await r.ingest("feed", {"id": "c"})
    since = Change(changed=("a",), removed=("b",))
    assert [changes["feed.items"] for changes in seen] == [Change(("a", "b")), since, since, Change(("c",))]


def test_a_function_named_by_the_contract_renders_again_only_when_its_code_changes(project):
    project.node("made", runtime=["`python`: renders:make"])
    project.write("renders.py", "def make(ctx):\n    return {'v': 1}\n")
    project.cli("run")
    project.write("renders.py", '# A comment.\n\ndef make( ctx ):\n    return {"v": 1}\n')
    assert project.cli("run", "--json").named("rendered") == []
    project.write("renders.py", "def make(ctx):\n    return {'v': 2}\n")
    project.cli("run")
    assert project.show("made") == {"v": 2}


async def test_a_function_replaces_computed_fields_that_are_the_whole_body(project):
    project.node("out", maintains=["`v` = `1`"])
    async with project.open(renders={"out": lambda ctx: {"v": 2}}) as r:
        assert r.truth("out") == {"v": 2}


def test_nodes_can_be_added_removed_and_made_keyed(project):
    project.gateway()
    project.ingest("feed", [{"id": "a"}, {"id": "b"}])
    path = project.node("out", requires=ITEMS, maintains=["`v` = `1`"])
    assert project.cli("run", "--json").named("rendered") == ["out"]
    project.node("out", requires=EACH, maintains=["`v` = `key`"])
    project.cli("run")
    assert project.show("out") == {"a": {"v": "a"}, "b": {"v": "b"}}
    written = path.read_text()
    path.unlink()
    project.ingest("feed", {"id": "a", "_deleted": True})
    path.write_text(written)
    assert project.cli("run", "--json").named("rendered") == []
    assert project.show("out") == {"b": {"v": "b"}}
    assert project.replays()


async def test_a_second_handle_is_refused_and_a_closed_one_says_so(project):
    project.gateway()
    async with project.open() as r:
        with pytest.raises(StateError, match="in use by a Python program"):
            await project.open().__aenter__()
    with pytest.raises(StateError, match="has stopped"):
        await r.ingest("feed", [])
