"""Budgets and provider faults. The scripted endpoint reports 100 tokens for a call, unless it is `metered`."""

import json
import random
import threading

import pytest
from support.clock import SimulatedClock
from support.endpoint import Raw, calls, completion, example_of, metered, spends_all
from support.project import eventually, until
from support.scripts import function, scripted
from support.workflows import flow

LINE = ["`line` (string)"]


@pytest.fixture
def each(project):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], maintains=LINE)


@pytest.mark.parametrize(
    "budget",
    [{"tokens_per_day": 650}, {"usd_per_day": 0.0065, "rate": "$10/Mtok"}, {"nodes": {"out": {"tokens_per_day": 650}}}],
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
    assert 600 < seen.body["max_tokens"] < 1000
    project.configure(endpoint)
    assert project.cli("run", "--json").named("rendered") == ["out[large]"]
    assert project.replays()


async def test_each_call_is_reserved_by_its_own_size(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_day": 5000})
    endpoint.script = lambda seen: metered(seen, {"line": "ok"})
    async with project.open() as r:
        await r.ingest("feed", {"id": "small"})
        report = await r.ingest("feed", [{"id": n, "text": "word " * 40_000} for n in range(12)] + [{"id": "last"}])
    assert (len(report.suspended), report.rendered, len(endpoint.requests)) == (12, ["feed", "out[last]"], 2)


@pytest.mark.parametrize("body", ["repair", "session", "script", "workflow"])
@pytest.mark.parametrize("seed", range(2))
async def test_no_mix_of_prompts_and_answers_passes_the_days_limit(project, endpoint, body, seed):
    rng, items = random.Random(seed), ["each `items` from `feed`"]
    project.gateway()
    if body == "repair":
        project.node("out", requires=items, maintains=[*LINE, "postcondition: `truth.line == 'never'`"])
    elif body == "session":
        project.node("out", requires=items, maintains=LINE)
    elif body == "script":
        function(project)
        scripted(project, 'let all = parallel for t in values(inputs["feed.items"]):\n  call shout\n    text: t.text')
    else:
        nodes = {"a": {"prompt": "Sort it.", "outputKey": "kind"}, "b": {"prompt": "Reply.", "outputKey": "line"}}
        project.write("w.json", json.dumps(flow("w", nodes, "a>b")))
        project.node("out", requires=items, maintains=LINE, runtime=["`workflow`: w.json"])

    def answer(seen):
        said = calls("look") if seen.tools else example_of(seen.schema)
        return metered(seen, said, writes=rng.choice([5, 50, 2000, 9000]))

    def look() -> str:
        """Looks."""
        return "word " * 500

    project.configure(endpoint, budget={"tokens_per_day": 40_000})
    endpoint.script, options = answer, {"tools": {"out": [look]}} if body == "session" else {}
    evidence = [{"id": n, "text": f"{n} " + "word " * rng.choice([1, 300, 3000])} for n in range(40)]
    for _ in range(2):
        async with project.open(**options) as r:
            await r.ingest("feed", evidence)
    assert 25_000 < endpoint.billed <= 40_000
    assert project.replays()


@pytest.mark.parametrize("limit", [{"tokens_per_day": 300_000}, {"tokens_per_render": 300_000}])
@pytest.mark.parametrize("body", ["model", "script"])
async def test_a_long_answer_is_bought_once(project, endpoint, limit, body):
    project.gateway()
    if body == "model":
        project.node("out", requires=["each `items` from `feed`"], maintains=LINE)
    else:
        function(project)
        scripted(project, 'let all = parallel for t in values(inputs["feed.items"]):\n  call shout\n    text: t.text')
    project.configure(endpoint, budget=limit)
    lengths = {"tiny": 10, "long": 9000, "longer": 40_000, "vast": 100_000}
    endpoint.script = lambda s: metered(
        s, example_of(s.schema), next((n for w, n in lengths.items() if f"<{w}>" in s.text), 1)
    )
    async with project.open() as r:
        await r.ingest("feed", [{"id": word, "text": f"<{word}>"} for word in lengths])
    assert sorted(n for seen in endpoint.requests if (n := seen.usage["completion_tokens"]) > 1) == [*lengths.values()]


@pytest.mark.parametrize(
    ("limit", "refusal", "refusals"),
    [
        (1_000_000, (400, "max_tokens is too large. This model supports at most 16384 completion tokens."), 1),
        (1_000_000, (429, "Request too large on tokens per min (TPM): Limit 30000. Try again in 1ms."), 1),
        (60_000, (429, "Request too large on tokens per min (TPM): Limit 16384. Try again in 1ms."), 4),
        (60_000, (400, "max_tokens is too large. This model supports at most 16384 completion tokens."), 4),
    ],
)
async def test_a_cap_that_the_endpoint_refuses_costs_no_length(project, endpoint, each, limit, refusal, refusals):
    project.configure(endpoint, budget={"tokens_per_day": limit})
    refused = Raw(refusal[0], {"error": {"message": refusal[1]}})
    endpoint.script = lambda s: refused if s.body.get("max_tokens", 0) > 16384 else metered(s, {"line": "ok"}, 16_000)
    async with project.open() as r:
        for key in "ab":
            assert f"out[{key}]" in (await r.ingest("feed", {"id": key})).rendered
    assert [seen.usage["completion_tokens"] for seen in endpoint.requests if seen.usage] == [16_000, 16_000]
    assert len(endpoint.requests) == 2 + refusals


async def test_an_answer_may_take_all_of_a_renders_limit(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_render": 20_000})
    endpoint.script = lambda seen: metered(seen, example_of(seen.schema), writes=15_000)
    async with project.open() as r:
        assert ((await r.ingest("feed", {"id": "a"})).failed, len(endpoint.requests)) == ([], 1)


async def test_a_call_with_no_usage_counts_by_its_size(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_day": 50_000})
    endpoint.answers(completion({"line": "ok"}, usage=False))
    async with project.open() as r:
        await r.ingest("feed", [{"id": n, "text": "word " * 10_000} for n in range(12)])
    assert 0 < sum(len(seen.raw) // 4 for seen in endpoint.requests) <= 50_000


def test_a_call_that_a_kill_cut_short_counts(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_day": 5000})
    killed = threading.Event()
    endpoint.script = lambda seen: killed.wait(60) and {"line": "late"}
    with project.serving() as service:
        service.request("POST", "/trigger/feed?wait=false", {"id": "a", "text": "word " * 2000})
        eventually(lambda: endpoint.requests)
        service.process.kill()
    killed.set()
    assert (project.cli("run", "--json").named("suspended"), len(endpoint.requests)) == (["out[a]"], 1)
    # What was set aside for its answer is free again.
    assert "out[b]" in project.ingest("feed", {"id": "b"}).named("rendered")


def test_commands_that_write_no_ledger_draw_on_the_day_too(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_day": 1000})
    endpoint.script = spends_all
    file = project.write("w.json", json.dumps(flow("w", {"a": {"prompt": "Sort it.", "outputKey": "kind"}})))
    project.cli("workflow", "run", file, "--model")
    assert "over budget" in project.cli("workflow", "run", file, "--model", code=1).text
    assert "over budget" in project.cli("doctor", "--live", code=1).text
    assert project.ingest("feed", {"id": "a"}).named("suspended") == ["out[a]"]
    assert len(endpoint.requests) == 1


def test_a_command_beside_the_service_waits_to_see_what_its_calls_leave(project, endpoint, each):
    project.configure(endpoint, budget={"tokens_per_day": 3000})
    second = threading.Event()

    def answer(seen):
        second.set() if len(endpoint.requests) > 1 else second.wait(4)
        return spends_all(seen)

    endpoint.script = answer
    with project.serving() as service:
        service.request("POST", "/trigger/feed?wait=false", {"id": "a"})
        eventually(lambda: endpoint.requests)
        assert "over budget" in project.cli("doctor", "--live").text
    assert 0 < endpoint.billed <= 3000


def test_compiles_count(project, endpoint):
    project.configure(endpoint, budget={"tokens_per_day": 2000})
    endpoint.script = spends_all
    project.gateway()
    project.node("out", requires=["`feed`"], maintains="#### briefing\nA short note on the queue.")
    project.cli("compile")
    assert (project.ingest("feed", {"id": "a"}).named("suspended"), len(endpoint.requests)) == (["out"], 1)
    assert "over budget" in project.cli("compile", "--force", code=1).err
    assert endpoint.billed <= 2000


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
