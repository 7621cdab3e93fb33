"""A prune beside an engine that goes on."""

import asyncio

from support.project import eventually


def holds(project, secret):
    return any(secret in path.read_bytes() for path in project.state.glob("ledger.sqlite*"))


def test_a_prune_is_handed_to_the_service_which_also_prunes_on_a_schedule(project):
    project.gateway()
    project.node("size", requires=["each `items` from `feed`"], maintains=["`n` = `size(item.text)`"])
    with project.serving() as service:
        for text in ("FIRST-SECRET", "SECOND-SECRET"):
            service.post("/trigger/feed", {"id": "a", "text": text})
        assert service.post("/prune", {"older_than": "1d"})["status"] == "unchanged"
        assert service.request("POST", "/prune", {"older_than": "soon"})[0] == 400
        assert project.cli("prune", "--older-than", "1ms", "--json").json["status"] == "pruned"
        assert not holds(project, b"FIRST-SECRET")
        service.post("/trigger/feed", {"id": "a", "text": "third"})
        assert holds(project, b"SECOND-SECRET")
        project.configure(prune={"older_than": "1ms", "every": "1s"})
        eventually(lambda: not holds(project, b"SECOND-SECRET"))
        service.post("/trigger/feed", {"id": "b", "text": "more"})
    assert project.show("size") == {"a": {"n": 5}, "b": {"n": 4}}
    assert project.replays()
    project.configure(prune={"older_than": "a while"})
    assert "`prune.older_than`: `a while` is not a duration" in project.cli("run", code=1).err


async def test_a_prune_keeps_what_a_render_under_way_has_read(project):
    project.gateway()
    project.node("echo", requires=["each `items` from `feed`"], maintains=["#### words", "keyed by `id`"])
    began, go_on = asyncio.Event(), asyncio.Event()

    async def echo(seen):
        if seen.item["text"] == "slow":
            began.set()
            await go_on.wait()
        return {"words": [{"id": word} for word in seen.item["text"].split()]}

    async with project.open(renders={"echo": echo}) as r:
        for text in ("one", "one two", "one"):
            await r.ingest("feed", {"id": "a", "text": text})
        slow = asyncio.create_task(r.ingest("feed", {"id": "b", "text": "slow"}))
        await began.wait()
        await r.ingest("feed", {"id": "c", "text": "later"})
        await asyncio.sleep(0.01)
        assert (await r.prune("1ms"))["status"] == "pruned"
        go_on.set()
        await slow
        for text in ("one three", "one", "one three"):  # a result is reused that was made over the pruned one
            await r.ingest("feed", {"id": "a", "text": text})
        assert list(r.truth("echo", "a")["words"]) == ["one", "three"]
    assert project.replays()


async def test_prunes_in_the_midst_of_a_load_lose_nothing(project, small_cache):
    project.gateway()
    project.node("size", requires=["each `items` from `feed`"], maintains=["`n` = `size(item.text)`"])
    project.node("all", requires=["`size`"], maintains=["`n` = `sum(values(inputs.size).map(s, s.n))`"])
    async with project.open() as r:
        for length in range(1, 4):
            load = asyncio.create_task(r.ingest("feed", [{"id": n, "text": "x" * length} for n in range(150)]))
            while not load.done():
                await r.prune("1ms")
            assert r.truth("all") == {"n": 150 * length}
        assert (await r.prune("1ms"))["until"] > 300
    assert project.replays()
