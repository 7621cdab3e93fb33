"""What a change wakes, and in what order, when it meets renders that are under way."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

ITEMS = ["`items` from `feed`"]


def value_of(ctx):
    return {"v": ctx.inputs["feed.items"]["x"]["v"]}


class Held:
    """A render that waits until it is let go."""

    def __init__(self, body):
        self.body, self.seen = body, []
        self.started, self.go = asyncio.Event(), asyncio.Event()

    async def __call__(self, ctx):
        self.seen.append(ctx.inputs)
        self.started.set()
        await self.go.wait()
        return self.body(ctx)


async def test_an_uneven_diamond_renders_once_on_settled_inputs(project):
    async def slow(ctx):
        await asyncio.sleep(0.02)
        return value_of(ctx)

    project.gateway()
    project.node("b", requires=ITEMS)
    project.node("c", requires=["`b`"], maintains=['`v` = `inputs["b"].v`'])
    project.node("d", requires=[*ITEMS, "`c`"])
    seen = []
    renders = {"b": slow, "d": lambda ctx: seen.append((value_of(ctx)["v"], ctx.inputs["c"]["v"])) or {}}
    async with project.open(renders=renders) as r:
        for v in (1, 2):
            assert (await r.ingest("feed", {"id": "x", "v": v})).rendered == ["feed", "b", "c", "d"]
    assert seen == [(1, 1), (2, 2)]


async def test_a_source_that_moves_during_a_render_is_not_recorded_as_rendered(project):
    project.gateway()
    project.node("copy", requires=ITEMS)
    held = Held(value_of)
    async with project.open(renders={"copy": held}) as r:
        first = asyncio.create_task(r.ingest("feed", {"id": "x", "v": 1}))
        await held.started.wait()
        second = asyncio.create_task(r.ingest("feed", {"id": "x", "v": 2}))
        while r.truth("feed", key="x")["v"] != 2:
            await asyncio.sleep(0.01)
        held.go.set()
        await asyncio.gather(first, second)
        sent, read = ([e for e in r.ledger.all() if e["node"] == node] for node in ("feed", "copy"))
        assert [e["input_fingerprints"]["feed.items"] for e in read] == [e["fingerprints"]["items"] for e in sent]
    assert [project.show("copy", "--at", e["content_hash"][:10]) for e in read] == [{"v": 1}, {"v": 2}]
    assert project.replays()


async def test_a_new_fetch_time_wakes_nobody(project):
    project.gateway(maintains=["#### items", "immaterial: `fetched_at`"])
    project.node("copy", requires=ITEMS)
    seen = []
    async with project.open(renders={"copy": lambda ctx: seen.append(ctx.inputs["feed.items"]["x"]) or {}}) as r:
        for poll, price in enumerate([5] * 10 + [6]):
            await r.ingest("feed", {"id": "x", "price": price, "fetched_at": poll})
            assert r.truth("feed", key="x")["fetched_at"] == poll
    assert seen == [{"id": "x", "price": 5}, {"id": "x", "price": 6}]


async def test_one_edit_and_one_deletion_among_fifty_render_one_item(project):
    project.gateway()
    project.node("each", requires=["each `items` from `feed`"])
    items, seen = [{"id": f"i{n}", "v": n} for n in range(50)], []
    async with project.open(renders={"each": lambda ctx: seen.append(ctx.key) or {"v": ctx.item["v"]}}) as r:
        await r.ingest("feed", items)
        report = await r.ingest("feed", [{"id": "i0", "v": -1}, *items[1:-1]], snapshot=True)
        assert (seen[50:], report.rendered) == (["i0"], ["feed", "each[i0]"])
        assert (report.removed, report.skipped) == (["feed[i49]", "each[i49]"], [])
        assert r.truth("each", key="i49") is None
        assert len(r.truth("each")) == 49


async def test_a_hundred_events_during_a_slow_render_coalesce(project):
    project.gateway()
    project.node("first", requires=ITEMS)
    project.node("second", requires=["`first`"])
    held, seen = Held(value_of), []
    renders = {"first": held, "second": lambda ctx: seen.append(ctx.inputs) or ctx.inputs["first"]}
    async with project.open(renders=renders) as r:
        sending = [asyncio.create_task(r.ingest("feed", {"id": "x", "v": 0}))]
        await held.started.wait()
        for v in range(1, 101):
            sending.append(asyncio.create_task(r.ingest("feed", {"id": "x", "v": v})))
            await asyncio.sleep(0)
        held.go.set()
        await asyncio.gather(*sending)
        assert (len(held.seen), len(seen), r.truth("second")) == (2, 1, {"v": 100})
        assert sum(e["node"] == "feed" for e in r.ledger.all()) == 101


def test_overlapping_ingests_and_an_edit_of_the_same_length_all_propagate(project):
    project.gateway()
    project.node("total", requires=ITEMS, maintains=['`sum` = `sum(values(inputs["feed.items"]).map(i, i.price))`'])
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda key: project.ingest("feed", {"id": key, "price": 100}), "abcd"))
    assert project.show("total") == {"sum": 400}
    project.ingest("feed", {"id": "a", "price": 999})
    assert project.show("total") == {"sum": 1299}
    assert project.replays()
