"""Budgets and provider faults. The scripted endpoint reports 100 tokens for every call."""

import threading

import pytest
from support.clock import SimulatedClock
from support.endpoint import Raw, completion
from support.project import eventually, until

LINE = ["`line` (string)"]


@pytest.fixture
def each(project):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], maintains=LINE)


@pytest.mark.parametrize(
    "budget",
    [{"tokens_per_day": 450}, {"usd_per_day": 0.0045, "rate": "$10/Mtok"}, {"nodes": {"out": {"tokens_per_day": 450}}}],
)
async def test_a_day_budget_holds_under_concurrency_and_restarts_and_resumes_by_itself(project, endpoint, each, budget):
    project.configure(endpoint, budget=budget)
    clock = SimulatedClock("2026-01-01T10:00:00Z")
    async with project.open(clock=clock) as r:
        report = await r.ingest("feed", [{"id": n} for n in range(7)])
        assert (len(endpoint.requests), len(report.suspended), report.failed) == (4, 3, [])
    status = project.cli("status").out
    assert "suspended out[" in status
    assert "400 of" in status
    async with project.open(clock=clock) as r:
        await clock.advance(hours=13)
        assert len(endpoint.requests) == 4
        await clock.advance(hours=1)
        await until(lambda: len(r.truth("out")) == 7)
    assert len(endpoint.requests) == 7
    assert project.replays()


async def test_a_render_budget_caps_the_answer_and_refuses_a_prompt_that_cannot_fit(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_render": 1000})
    async with project.open() as r:
        report = await r.ingest("feed", [{"id": "small"}, {"id": "large", "text": "word " * 2000}])
        assert (report.rendered, report.suspended) == (["feed", "out[small]"], ["out[large]"])
    (seen,) = endpoint.requests
    assert 800 < seen.body["max_tokens"] < 1000
    project.configure(endpoint)
    assert project.cli("run", "--json").named("rendered") == ["out[large]"]
    assert project.replays()


def test_a_budget_that_cannot_work_is_an_error(project, endpoint, each):
    for budget, words in [
        ({"usd_per_day": 1}, "needs a `rate`"),
        ({"usd_per_day": "inf", "rate": 3}, "budget.usd_per_day"),
        ({"nodes": {"uot": {}}}, "Did you mean `out`?"),
    ]:
        project.configure(endpoint, budget=budget)
        assert words in project.cli("run", code=1).err


async def test_retry_after_is_waited_out_without_holding_the_caller(project, endpoint, each):
    endpoint.answers(Raw(429, {"error": {"message": "slow down"}}, {"retry-after": "120"}), {"line": "ok"})
    clock = SimulatedClock()
    async with project.open(clock=clock) as r:
        assert "slow down" in (await r.ingest("feed", {"id": "a"})).dispositions[-1].reason
        assert "asked for no calls" in (await r.ingest("feed", {"id": "b"})).dispositions[-1].reason
        await clock.advance(seconds=100)
        assert len(r.ledger.all()) == 4
    assert len(endpoint.requests) == 1


async def test_a_timeout_is_retried(project, endpoint, each):
    project.configure(endpoint, model={"timeout": 1})
    over = threading.Event()
    endpoint.script = lambda seen: {"line": "ok"} if len(endpoint.requests) > 1 else over.wait(60)
    async with project.open() as r:
        assert (await r.ingest("feed", {"id": "a"})).rendered == ["feed", "out[a]"]
        assert "did not answer in time" in r.ledger.all()[1]["reason"]
    over.set()


async def test_a_provider_without_json_schema_gets_it_in_the_prompt(project, endpoint, each, tmp_path):
    project.configure(endpoint, cassettes={"dir": "tapes"})
    refusal = Raw(400, {"error": {"message": "This response_format type is unavailable now"}})
    endpoint.script = lambda seen: refusal if "response_format" in seen.body else 'Here: {"line": "ok"}'
    for options in ({}, {"offline": True, "directory": tmp_path / "again"}):
        async with project.open(**options) as r:
            for key in "ab":
                await r.ingest("feed", {"id": key})
            assert r.truth("out") == {"a": {"line": "ok"}, "b": {"line": "ok"}}
    assert ["JSON Schema" in seen.text for seen in endpoint.requests] == [False, True, True]


async def test_a_prompt_that_the_server_cut_fails_and_names_the_context_size(project, endpoint, each):
    cut = completion({"line": "about a part"})
    cut.body["usage"]["prompt_tokens"] = 2050
    endpoint.answers(cut)
    async with project.open() as r:
        report = await r.ingest("feed", {"id": "a", "text": "word " * 12000})
        assert report.failed == ["out[a]"]
        assert "only 2,050 tokens of a 60 kB prompt, so its context size" in report.dispositions[-1].reason


def test_a_node_heals_when_its_provider_does_also_across_a_restart(project, endpoint, each):
    down = Raw(500, {"error": "down"})
    endpoint.answers(down)
    with project.serving() as service:
        assert not service.post("/trigger/feed", {"id": "a"})["ok"]
        endpoint.answers({"line": "back"})
        eventually(lambda: service.get("/nodes/out/truth") == {"a": {"line": "back"}})
        endpoint.answers(down)
        service.post("/trigger/feed", {"id": "b"})
    endpoint.answers({"line": "again"})
    with project.serving() as service:
        eventually(lambda: "b" in service.get("/nodes/out/truth"))
    assert project.replays()
