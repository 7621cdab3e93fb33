"""What providers and servers are documented or reported to do, as the scripted endpoint plays it."""

import json

import pytest
from support.clock import SimulatedClock
from support.endpoint import Raw, calls, completion

LINE = {"line": "ok"}


@pytest.fixture(autouse=True)
def each(project):
    project.gateway()
    project.node("out", requires=["each `items` from `feed`"], maintains=["`line` (string)"])


def look() -> str:
    """Looks."""
    return "word " * 1500


def refusal(message, status=400, **members):
    return Raw(status, {"error": {"message": message} | members})


async def outcome(project, evidence=None, **options):
    async with project.open(clock=SimulatedClock(), **options) as r:
        await r.ingest("feed", evidence or {"id": "a"})
        return r.ledger.all()[-1] | {"truth": r.truth("out").get("a")}


@pytest.mark.parametrize(
    ("finish", "requests"),
    [("content_filter", 1), ("function_call_filter: MALFORMED_FUNCTION_CALL", 3), ("stop", 1), ("SAFETY", 1)],
)
async def test_a_tool_turn_that_ends_in_nothing_is_never_replaced_by_a_guess(project, endpoint, finish, requests):
    endpoint.script = lambda seen: completion("", finish=finish) if seen.tools else LINE
    found = await outcome(project, tools={"out": [look]})
    assert (found["status"], found["truth"], len(endpoint.requests)) == ("failed", None, requests)


@pytest.mark.parametrize("finish", ["MALFORMED_FUNCTION_CALL", "abort", "error"])
async def test_an_answer_that_broke_off_is_asked_for_again(project, endpoint, finish):
    endpoint.answers(completion({"line": "part"}, finish=finish), LINE)
    async with project.open() as r:
        await r.ingest("feed", {"id": "a"})
        assert r.truth("out", "a") == LINE


def needs_no_reasoning(seen):
    if not seen.tools:
        return {"ok": True}
    if seen.body.get("reasoning_effort") != "none":
        return refusal("Function tools with reasoning_effort are not supported. Set reasoning_effort to 'none'.")
    return LINE if seen.results else calls(seen.tools[0])


async def test_tools_work_for_a_model_that_takes_them_only_with_no_reasoning(project, endpoint):
    endpoint.script = needs_no_reasoning
    assert (await outcome(project, tools={"out": [look]}))["truth"] == LINE
    assert [seen.body.get("reasoning_effort") for seen in endpoint.requests] == [None, "none", "none"]


def test_doctor_tries_a_session(project, endpoint):
    endpoint.script = needs_no_reasoning
    assert project.cli("doctor", "--live", "--json").json["live"]["tools"] == {"ok": True, "called": True}
    endpoint.script = lambda seen: refusal("tool choice requires a flag") if seen.tools else {"ok": True}
    assert "requires a flag" in project.cli("doctor", "--live").out
    project.node("out", maintains=["`line` (string)"], tools=["`cli:cat`"])
    assert "requires a flag" in project.cli("doctor", "--live", code=1).out


async def test_reasoning_that_only_the_total_shows_is_counted(project, endpoint):
    endpoint.answers(answer := completion(LINE))
    answer.body["usage"] = {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 126}
    assert (await outcome(project))["cost"]["fresh"] == 126


@pytest.mark.parametrize(
    "limited",
    [
        Raw(429, [{"error": {"message": "Quota.", "details": [{"@type": "RetryInfo", "retryDelay": "41s"}]}}]),
        refusal("Rate limit reached. Please try again in 1m2.5s.", 429),
    ],
)
async def test_a_delay_in_the_body_holds_back_every_call(project, endpoint, limited):
    endpoint.answers(limited)
    async with project.open(clock=SimulatedClock(), concurrency=1) as r:
        assert len((await r.ingest("feed", [{"id": n} for n in range(5)])).failed) == 5
    assert len(endpoint.requests) == 1


async def test_an_empty_account_is_not_retried(project, endpoint):
    endpoint.answers(refusal("You exceeded your current quota.", 429, code="insufficient_quota"))
    async with project.open() as r:
        assert "Add credit" in (await r.ingest("feed", {"id": "a"})).dispositions[-1].reason
    assert len(endpoint.requests) == 1


DRAFT, FINAL = 'Perhaps {"line": "draft"}', json.dumps(LINE)


@pytest.mark.parametrize("tools", [{}, {"out": [look]}])
@pytest.mark.parametrize(
    "message",
    [
        {"content": [{"type": "thinking", "thinking": [{"text": DRAFT}]}, {"type": "text", "text": FINAL}]},
        {"content": [{"type": "reasoning", "text": DRAFT}, {"type": "text", "text": FINAL}]},
        {"content": FINAL, "reasoning_content": DRAFT},
        {"content": f"<thought>{DRAFT}</thought>{FINAL}"},
        {"content": f"{DRAFT}\n</think>\n{FINAL}"},
        {"content": f"[THINK]{DRAFT}[/THINK]{FINAL}"},
    ],
)
async def test_the_text_is_the_answer_however_the_reasoning_comes(project, endpoint, message, tools):
    endpoint.answers(answer := completion(""))
    answer.body["choices"][0]["message"] |= message
    assert ((await outcome(project, tools=tools))["truth"], len(endpoint.requests)) == (LINE, 1)


async def test_a_draft_in_thoughts_that_never_end_is_no_answer(project, endpoint):
    endpoint.answers(f"<think>{DRAFT}", {"line": "a </think> b"})
    assert (await outcome(project))["truth"] == {"line": "a </think> b"}


@pytest.mark.parametrize(
    "overflow",
    [
        refusal("This model's maximum prompt length is 131072 but the request contains 136973 tokens."),
        refusal("The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        refusal("request (9000 tokens) exceeds the available context size (8192 tokens)"),
        refusal("Bad request.", code="context_length_exceeded"),
        Raw(500, {"error": "the input length exceeds the context length"}),
    ],
)
async def test_an_overflow_in_any_words_has_the_inputs_read_by_reference(project, endpoint, overflow):
    endpoint.script = lambda seen: LINE if seen.tools else overflow
    assert (await outcome(project, {"id": "a", "text": "word " * 1000}))["truth"] == LINE


async def test_a_cap_goes_by_the_name_that_the_endpoint_knows(project, endpoint):
    project.configure(endpoint, budget={"tokens_per_render": 2000})
    unsupported = refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    endpoint.script = lambda seen: unsupported if "max_tokens" in seen.body else LINE
    async with project.open() as r:
        for key in "ab":
            assert f"out[{key}]" in (await r.ingest("feed", {"id": key})).rendered
    assert [0 < seen.body.get("max_completion_tokens", 0) < 2000 for seen in endpoint.requests] == [False, True, True]


async def test_a_cap_that_a_small_context_has_no_room_for_is_lowered(project, endpoint):
    project.configure(endpoint, budget={"tokens_per_day": 100_000})
    words = "This model's maximum context length is 4096 tokens. However, you requested more (8192 in the completion)."
    endpoint.script = lambda seen: refusal(words) if seen.body["max_tokens"] > 3900 else LINE
    assert (await outcome(project))["truth"] == LINE


async def test_openrouter_is_told_not_to_compress_a_prompt(project, endpoint, monkeypatch):
    monkeypatch.setenv("OPENROUTER_API_KEY", "x")
    project.configure(endpoint, model={"provider": "openrouter"})
    await outcome(project)
    assert endpoint.requests[0].body["plugins"] == [{"id": "context-compression", "enabled": False}]


def ollama(window, keeps, answer):
    """A word is a token. Old messages are dropped first, and a prompt that is still too long is cut to `keeps`."""

    def script(seen):
        system, *sizes = [len((message["content"] or "").split()) for message in seen.body["messages"]]
        while len(sizes) > 1 and system + sum(sizes) > window:
            del sizes[0]
        read, response = system + sum(sizes), answer(seen)
        response.body["usage"] = {"prompt_tokens": keeps if read > window else read, "completion_tokens": 5}
        response.body["system_fingerprint"] = "fp_ollama"
        return response

    return script


@pytest.mark.parametrize("keeps", [3000, 1502])
@pytest.mark.parametrize(("spare", "status"), [(5, "rendered"), (2, "failed"), (-1, "failed"), (-2000, "failed")])
async def test_a_prompt_that_ollama_cuts_by_a_single_token_does_not_commit(project, endpoint, keeps, spare, status):
    endpoint.script = ollama(3000, keeps, lambda seen: completion(LINE))
    await outcome(project, {"id": "a", "text": ""})
    frame = len(endpoint.requests[0].text.split())
    found = await outcome(project, {"id": "a", "text": "w " * (3000 - frame - spare)})
    assert (found["status"], "num_ctx" in found.get("reason", "")) == (status, status == "failed")


@pytest.mark.parametrize(("window", "status"), [(9000, "rendered"), (3000, "failed")])
async def test_a_session_whose_first_message_ollama_drops_does_not_commit(project, endpoint, window, status):
    endpoint.script = ollama(window, window, lambda seen: completion(LINE) if seen.results else calls("look"))
    found = await outcome(project, {"id": "a", "text": "w " * 2000}, tools={"out": [look]})
    assert found["status"] == status
