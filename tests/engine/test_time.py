"""Cadences, `valid_until`, debounce and backoff, on a simulated clock."""

import asyncio
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.clock import SimulatedClock
from support.project import until

ITEMS = ["`items` from `feed`"]


def times(r, node, source="self"):
    found = (e for e in r.ledger.all() if e["node"] == node and source in (None, e["wake_source"]))
    return [datetime.fromisoformat(e["as_of"]) for e in found]


async def test_ninety_days_make_exactly_the_rechecks_due(project):
    one = ["`v` = `1`"]
    project.node("often", maintains=one, continuity=["self-driven: every 6h"])
    project.node("weekdays", maintains=one, continuity=["self-driven: cron `0 9 * * 1-5` Europe/Paris"])
    project.node("never", maintains=one)
    project.node("below", requires=["`often`", "`weekdays`"], maintains=one)
    project.node("weekly")
    clock = SimulatedClock("2026-02-01T00:00:00Z")
    start, paris = clock.now(), ZoneInfo("Europe/Paris")

    async def weekly(ctx):
        return {"valid_until": (clock.now() + timedelta(days=7)).isoformat()}

    async with project.open(renders={"weekly": weekly}, clock=clock) as r:
        await clock.advance(days=90)
        days = [date(2026, 2, 1) + timedelta(days=n) for n in range(90)]  # the clocks go forward on 29 March
        assert times(r, "often") == [start + timedelta(hours=6 * n) for n in range(361)]
        assert times(r, "weekdays")[1:] == [datetime.combine(d, time(9), paris) for d in days if d.weekday() < 5]
        assert times(r, "weekly") == [start + timedelta(days=7 * n) for n in range(13)]
        assert len(times(r, "never", None)) == len(times(r, "below", None)) == 1
    assert project.replays()


@pytest.mark.parametrize("start", ["2026-03-27T12:00:00Z", "2026-10-23T12:00:00Z"])
async def test_an_hour_that_is_skipped_or_repeated_runs_once(project, start):
    project.node("night", maintains=["`v` = `1`"], schedule=["cron `30 2 * * *` Europe/Paris"])
    clock = SimulatedClock(start)
    async with project.open(clock=clock) as r:
        await clock.advance(days=4)
        assert len({instant.date() for instant in times(r, "night")[1:]}) == len(times(r, "night")[1:]) == 4


async def test_missed_ticks_collapse_and_a_render_restarts_the_interval(project):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], continuity=["self-driven: every 1d"])
    clock, calls = SimulatedClock(), []

    async def out(ctx):
        calls.append(ctx.key)
        return {}

    async with project.open(renders={"out": out}, clock=clock) as r:
        await r.ingest("feed", [{"id": "a"}, {"id": "b"}])
        await clock.advance(hours=20)
        await r.ingest("feed", {"id": "b", "v": 2})
        await clock.advance(hours=20)
        assert calls == ["a", "b", "b", "a"]
    await clock.advance(days=30)
    for _ in range(2):
        async with project.open(renders={"out": out}, clock=clock):
            assert sorted(calls[4:]) == ["a", "b"]
    assert project.replays()


async def test_an_item_lapses_once_and_a_past_date_never_loops(project):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], maintains=["`v` = `1`"])
    clock = SimulatedClock()
    async with project.open(clock=clock) as r:
        await r.ingest(
            "feed", [{"id": "soon", "valid_until": "2026-01-03"}, {"id": "past", "valid_until": "2020-01-01"}]
        )
        await clock.advance(days=10)
        assert (times(r, "out[soon]"), times(r, "out[past]")) == ([datetime.fromisoformat("2026-01-03T00:00Z")], [])


async def test_a_schedule_with_nothing_to_poll_has_subscribers_look_again(project):
    project.gateway(schedule=["every 1d"])
    project.node("out", requires=ITEMS, maintains=["`v` = `1`"])
    clock = SimulatedClock()
    async with project.open(clock=clock) as r:
        await r.ingest("feed", [])
        await clock.advance(days=3)
        assert len(times(r, "out")) == 3


async def test_a_burst_settles_before_a_debounced_node_renders_but_not_for_ever(project):
    project.gateway()
    project.node("out", requires=ITEMS, maintains=['`n` = `size(inputs["feed.items"])`'], runtime=["`debounce`: 30s"])
    clock, sending = SimulatedClock(), []
    start = clock.now()
    async with project.open(clock=clock) as r:
        for gaps in ([10, 10, 100], [20] * 16 + [100]):
            for gap in gaps:
                sending.append(asyncio.create_task(r.ingest("feed", {"id": len(sending)})))
                await clock.advance(seconds=gap)
        await asyncio.gather(*sending)
        assert [(instant - start).seconds for instant in times(r, "out", "input")] == [50, 420, 470]


async def test_retries_back_off_and_end(project):
    project.node("out")
    clock = SimulatedClock()
    start = clock.now()

    async def out(ctx):
        raise OSError("down")

    opening = project.open(renders={"out": out}, clock=clock)
    entering = asyncio.create_task(opening.__aenter__())
    while not entering.done():
        await clock.advance(seconds=0.25)
    await clock.advance(days=30)
    tries = times(entering.result(), "out")
    await opening.__aexit__(None, None, None)
    assert len(tries) == 12
    assert timedelta(hours=17) < tries[-1] - start < timedelta(hours=18)


async def test_a_steady_stream_cannot_starve_a_subscriber(project):
    project.gateway()
    project.node("slow", requires=ITEMS)
    project.node(
        "last", requires=["`slow`", *ITEMS], maintains=['`agree` = `inputs.slow.n == size(inputs["feed.items"])`']
    )
    clock, sending = SimulatedClock(), []

    async def slow(ctx):
        await clock.sleep_until(clock.now() + timedelta(seconds=10))
        return {"n": len(ctx.inputs["feed.items"])}

    async with project.open(renders={"slow": slow}, clock=clock) as r:
        for n in range(40):
            sending.append(asyncio.create_task(r.ingest("feed", {"id": n})))
            await clock.advance(seconds=3)
        seen = [r.truth("last"), len(times(r, "last", "input"))]
        await clock.advance(seconds=60)
        await until(lambda: all(task.done() for task in sending))
        assert seen[0] == {"agree": True}
        assert 1 <= seen[1] <= 3
    assert project.replays()
