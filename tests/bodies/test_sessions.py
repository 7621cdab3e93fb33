"""Sessions with tools. The model is a scripted endpoint; the tools, the ledger and the cassettes are real."""

import asyncio
import json
import shutil
import subprocess
import threading

import pytest
from support.endpoint import Raw, calls, completion
from support.internals import stand_in_for_the_embedded_model
from support.project import REACTOR, eventually
from support.sessions import needs_bubblewrap, rendered, worker

from reactor import ReactorError

OWN = ["query", "list_files", "read_file", "write_file", "publish_file", "delegate"]
MANY = [{"id": f"t{n:04}", "n": n, "note": "a long enough line of text"} for n in range(600)]


@pytest.fixture
def stock():
    """A Python tool that counts its calls."""

    def stock(part: str) -> dict:
        """How many of a part are in stock."""
        asked.append(part)
        return {"left": {"bolt": 417}[part]}

    asked = stock.asked = []
    return stock


def tokens(receipt):
    return sum(receipt["cost"]["tokens"].values())


@pytest.mark.parametrize("in_prose", ["", "It is as the tool says.", 'The tool gave {"left": 417}, so there it is.'])
async def test_an_endpoint_that_skips_tools_under_a_schema_still_commits_the_tools_value(
    project, endpoint, stock, in_prose
):
    def script(seen):
        if "response_format" in seen.body:
            return {"said": "417" if "417" in seen.text else "invented"}
        if not seen.results:
            return calls("stock", part="bolt")
        return in_prose or {"said": str(json.loads(seen.results[0])["left"])}

    endpoint.script = script
    worker(project)
    receipt = await rendered(project, tools={"work": [stock]})
    assert receipt["truth"] == {"said": "417"} and tokens(receipt) == 200 + 100 * bool(in_prose)
    assert not any(seen.tools and "response_format" in seen.body for seen in endpoint.requests)
    assert endpoint.requests[0].tools == ["stock", *OWN]


async def test_unknown_fields_of_a_tool_call_come_back(project, endpoint, stock):
    turn = calls("stock", part="bolt")
    message = turn.body["choices"][0]["message"]
    message["tool_calls"][0] |= {"extra_content": {"vendor": {"seal": "abc"}}, "thought": "opaque"}
    message["tool_calls"][0]["function"]["signed"] = 1
    message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": "xyz"}]
    endpoint.works(turn, turn)
    worker(project)
    await rendered(project, tools={"work": [stock]})
    result = {"role": "tool", "tool_call_id": "call_1", "content": '{"left":417}'}
    assert endpoint.requests[-1].body["messages"][2:] == [message, result] * 2


@pytest.mark.parametrize("turn", [calls("stock", part="bolt"), calls("delegate", task="more"), calls("undeclared")])
async def test_a_model_that_calls_tools_for_ever_stops_at_max_turns_and_is_charged(project, endpoint, stock, turn):
    project.configure(endpoint, model={"max_turns": 6})
    endpoint.answers(turn)
    worker(project)
    receipt = await rendered(project, tools={"work": [stock]})
    assert (receipt["status"], len(endpoint.requests), tokens(receipt)) == ("failed", 6, 600)
    assert "6 turns" in receipt["reason"] and len(stock.asked) <= 5


async def test_tokens_and_time_are_bounded_and_charged(project, endpoint, stock):
    async def hang() -> str:
        await asyncio.Event().wait()

    worker(project)
    endpoint.answers(calls("stock", part="bolt"))
    project.configure(endpoint, budget={"tokens_per_render": 100})
    assert (await rendered(project, tools={"work": [stock]}))["status"] == "suspended" and not endpoint.requests
    project.configure(endpoint, budget={"tokens_per_render": 2000})
    receipt = await rendered(project, tools={"work": [stock]})
    assert "over budget" in receipt["reason"] and 0 < tokens(receipt) == 100 * len(endpoint.requests) <= 2000
    assert endpoint.requests[-1].body["max_tokens"] < endpoint.requests[0].body["max_tokens"] < 2000
    endpoint.requests.clear()
    endpoint.answers(calls("hang"))
    project.configure(endpoint, model={"session_timeout": 2})
    receipt = await rendered(project, tools={"work": [hang]})
    assert "session_timeout" in receipt["reason"] and tokens(receipt) == 100 * len(endpoint.requests)


async def test_wrong_calls_are_explained_to_the_model(project, endpoint, stock):
    broken = calls("read_file")
    broken.body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"path": '
    wrong = [calls("read_file", path=3), calls("stock", part="nut"), calls("stock"), calls("query", expression="(")]
    endpoint.works(broken, *wrong, calls("publish_file", path="none.md"), calls("write_file", path="\0", content=""))
    worker(project)
    assert (await rendered(project, tools={"work": [stock]}))["status"] == "rendered"
    said = endpoint.requests[-1].results
    assert len(said) == 7 and all(result.startswith("Error: ") for result in said), said
    assert "`path` must be of type string" in said[1] and "KeyError: 'nut'" in said[2]


async def test_parallel_calls_are_answered_in_order_and_go_back_as_json(project, endpoint, stock):
    twice = json.dumps(json.dumps({"part": "bolt"}))
    written = [("stock", twice), ("nope", "{}"), ("list_files", "null"), ("stock", '{"part": '), ("nope", " ")]
    written += [("read_file", '{"path": "inputs.json", "offset": null}'), ("stock", '{"part": "\\ud800"}')]
    turn = calls("stock")
    made = [{"id": f"c{n}", "function": {"name": name, "arguments": a}} for n, (name, a) in enumerate(written)]
    turn.body["choices"][0]["message"]["tool_calls"] = made
    endpoint.answers(turn, {"said": "done"})
    worker(project)
    assert (await rendered(project, tools={"work": [stock]}))["status"] == "rendered"
    asked, *answered = endpoint.requests[-1].body["messages"][2:]
    assert [message["tool_call_id"] for message in answered] == [call["id"] for call in made]
    starts = ['{"left"', "Tool 'nope'", "inputs.json", "Error: ", "Tool 'nope'", '{\n"feed', "Error: "]
    assert all(map(str.startswith, endpoint.requests[-1].results, starts))
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in asked["tool_calls"])


async def test_a_refusal_is_not_shaped_into_an_answer(project, endpoint, stock):
    refusal = completion("")
    refusal.body["choices"][0]["message"]["refusal"] = "I cannot help with that."
    endpoint.answers(refusal, {"said": "invented"})
    worker(project)
    receipt = await rendered(project, tools={"work": [stock]})
    assert "I cannot help with that." in receipt["reason"] and tokens(receipt) == 100


async def test_a_sub_session_shares_the_workspace_and_the_bill_but_not_the_history(project, endpoint, stock):
    outer = [calls("delegate", task="Write it up"), calls("publish_file", path="out/report.md"), {"said": "done"}]
    inner = [calls("write_file", path="out/report.md", content="# Stock"), completion("Written up.")]
    endpoint.script = lambda seen: (outer if "<inputs>\n" in seen.text else inner)[len(seen.results)]
    worker(project)
    receipt = await rendered(project, tools={"work": [stock]})
    assert receipt["published"] == {"out/report.md": b"# Stock"} and tokens(receipt) == 500
    assert endpoint.requests[-1].results == ["Written up.", "Published."]


async def test_a_repair_and_a_retry_repeat_no_turn_and_no_call(project, endpoint, stock):
    outage = Raw(503, {"error": "down"})
    steps = [calls("stock", part="bolt"), calls("write_file", path="a", content="b"), calls("publish_file", path="a")]
    endpoint.answers(steps[0], outage, *steps[1:], {"said": 417}, {"said": "417"})
    worker(project)
    async with project.open(tools={"work": [stock]}) as r:
        report = await r.ingest("feed", {"id": "a"})
        assert (r.truth("work"), r.files("work")) == ({"said": "417"}, {"a": b"b"})
    assert stock.asked == ["bolt"] and len(endpoint.requests) == 6 and report.cost.charge == 500
    assert "must be of type string" in endpoint.requests[-1].message
    assert project.replays()


async def test_a_session_that_failed_for_good_starts_afresh(project, endpoint, stock):
    endpoint.works(calls("stock", part="bolt"), then=lambda results: {"said": 1})
    worker(project)
    async with project.open(tools={"work": [stock]}) as r:
        assert (await r.ingest("feed", {"id": "a"})).failed == ["work"]
        endpoint.works(calls("stock", part="bolt"))
        assert (await r.trigger("work")).rendered == ["work"]
        await r.trigger("work", force=True)
    assert len(stock.asked) == 3


@needs_bubblewrap
def test_a_killed_session_goes_on_with_its_workspace_and_pays_once(project, endpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    make = "mkdir -p d/e; echo 'echo $0' > d/run; chmod +x d/run; "
    make += "head -c 9 /dev/urandom | base64 | tee d/n; rm inputs.json"
    turns = [calls("sh", args=["-c", make]), calls("sh", args=["-c", "cat d/n; d/run; ls . d"])]
    killed = threading.Event()
    endpoint.script = lambda seen: turns[0] if not seen.results else killed.wait() and turns[1]
    project.node("work", maintains=["`said` (string)"], tools=["cli:sh"])
    with subprocess.Popen([*REACTOR, "run", project.folder]) as process:
        eventually(lambda: len(endpoint.requests) == 2)
        process.kill()
    killed.set()
    assert len(list(tmp_path.glob("reactor-session-*"))) == 1
    endpoint.works(*turns)
    report = project.cli("run", "--json").json
    drawn = endpoint.requests[1].results[0]
    assert project.show("work")["said"] == f"{drawn}d/run\n.:\nd\n\nd:\ne\nn\nrun\n"
    assert len(endpoint.requests) == 4 and sum(report["cost"].values()) == 300
    assert not list(tmp_path.glob("reactor-session-*"))


async def test_cassettes_replay_a_session_with_no_endpoint_tool_or_secret(project, endpoint, stock, monkeypatch):
    monkeypatch.setenv("TOKEN", "only-when-recording")
    project.configure(endpoint, cassettes={"dir": "tapes"})
    endpoint.works(calls("stock", part="bolt"), calls("stock", part="nut"))
    worker(project, environment=["TOKEN"])
    first = await rendered(project, tools={"work": [stock]})
    shutil.rmtree(project.state)
    await rendered(project, tools={"work": [stock]})
    assert (len(endpoint.requests), len(stock.asked)) == (3, 4), "online, the tools look at the world again"
    shutil.rmtree(project.state)
    monkeypatch.delenv("TOKEN")
    assert "`TOKEN` is declared" in (await rendered(project, tools={"work": [stock]}))["reason"]
    again = await rendered(project, tools={"work": [stock]}, offline=True)
    assert (again["truth"], tokens(again)) == (first["truth"], 300)
    assert (len(endpoint.requests), len(stock.asked)) == (3, 4)


@pytest.mark.parametrize("used", [False, True])
async def test_a_pure_result_is_reused_only_if_no_tool_had_a_part(project, endpoint, stock, used):
    endpoint.works(*[calls("stock", part="bolt")] * used, then=lambda results: {"said": "x"})
    worker(project, requires=["each `items` from `feed`"])
    async with project.open(tools={"work": [stock]}) as r:
        for n in (1, 2, 1):
            await r.ingest("feed", {"id": "a", "n": n})
    assert len(endpoint.requests) == (6 if used else 2)


@pytest.mark.parametrize("stated", [False, True])
async def test_inputs_that_do_not_fit_the_context_are_read_by_reference(project, endpoint, stated):
    turns = [calls("read_file", path="inputs.json", offset=n * 5000) for n in range(5)]
    turns.append(calls("query", expression="sum(values(inputs['feed.items']).map(x, x.n))"))
    endpoint.works(*turns)
    working, limit = endpoint.script, 24_000 if stated else 35_000
    refusal = Raw(400, {"error": {"message": "This model's maximum context length is exceeded."}})
    endpoint.script = lambda seen: refusal if len(seen.raw) > limit else working(seen)
    project.configure(endpoint, model={"context": 5000} if stated else {}, cassettes={"dir": "tapes"})
    worker(project)
    assert (await rendered(project, MANY))["truth"] == {"said": "179700"}
    assert "598 more" in endpoint.requests[-1].text and "dropped" in endpoint.requests[-1].results[0]
    assert all(len(seen.raw) <= limit for seen in endpoint.requests) == stated
    shutil.rmtree(project.state)
    assert (await rendered(project, MANY, offline=True))["truth"] == {"said": "179700"}


async def test_a_recorded_call_answers_for_inputs_that_seem_not_to_fit(project, endpoint):
    worker(project)
    for model in ({}, {"context": 5000}):
        shutil.rmtree(project.state, ignore_errors=True)
        project.configure(endpoint, model=model, cassettes={"dir": "tapes"})
        assert (await rendered(project, MANY))["status"] == "rendered" and len(endpoint.requests) == 1


async def test_an_answer_that_read_none_of_such_inputs_is_refused(project, endpoint):
    project.configure(endpoint, model={"context": 5000})
    endpoint.answers({"said": "a guess"})
    worker(project)
    assert "without reading" in (await rendered(project, MANY))["reason"]


async def test_the_prior_truth_and_a_skills_files_are_in_the_workspace(project, endpoint):
    project.write("skills/house/style/notes/tone.md", "Be brief.")
    (project.folder / "skills/house/style/SKILL.md").write_text("Read notes/tone.md.\r\n", "utf-16")
    worker(project, skills=["house:style"])
    endpoint.works(calls("read_file", path="skills/house/style/notes/tone.md"))
    await rendered(project)
    assert "Read notes/tone.md." in endpoint.requests[0].text and endpoint.requests[0].tools == OWN
    endpoint.works(calls("read_file", path="prior.json"))
    assert json.loads((await rendered(project, {"id": "b"}))["truth"]["said"]) == {"said": "Be brief."}


async def test_python_passes_the_sdks_own_tools_and_settings(project, endpoint):
    from agents import ModelSettings, function_tool

    def doubling(times):
        async def double(n: int) -> int:
            return n * times

        return {"work": [function_tool(double)]}

    endpoint.works(calls("double", n=4))
    worker(project)
    settings = ModelSettings(temperature=0.3, max_tokens=99, tool_choice="required", extra_body={"seed": 5})
    assert (await rendered(project, tools=doubling(2), model_settings=settings))["truth"] == {"said": "8"}
    for seen, choice in zip(endpoint.requests, ["required", None], strict=True):
        assert [seen.body.get(n) for n in ("temperature", "max_tokens", "seed", "tool_choice")] == [0.3, 99, 5, choice]
    await rendered(project, tools=doubling(2))
    assert len(endpoint.requests) == 2
    assert (await rendered(project, tools=doubling(3)))["truth"] == {"said": "12"}
    for options, words in [
        ({"tools": {"wrok": [len]}}, "cannot be a tool|Did you mean `work`"),
        ({"tools": {"feed": doubling(2)["work"]}}, "No model renders `feed`"),
        ({"tools": doubling(2)["work"]}, "is by node"),
        ({"tools": {"work": ["jq"]}}, "not str"),
        ({"tools": {"work": [function_tool(lambda: 1, name_override="a", needs_approval=True)]}}, "would not apply"),
        ({"model_settings": {"temprature": 1}}, "Did you mean `temperature`"),
        ({"model_settings": {"temperature": "hot"}}, "is wrong"),
    ]:
        with pytest.raises(ReactorError, match=words):
            await rendered(project, **options)


async def test_the_embedded_model_is_given_each_turn_as_a_choice(project, endpoint, stock, monkeypatch):
    stand_in_for_the_embedded_model(monkeypatch, endpoint)
    project.configure(model={"provider": "local"})
    turns = [{"tool": "stock", "arguments": {"part": "bolt"}}, {"tool": "answer", "arguments": {"said": "417"}}]
    endpoint.answers(*turns)
    worker(project)
    assert (await rendered(project, tools={"work": [stock]}))["truth"] == {"said": "417"}
    last = endpoint.requests[-1]
    assert [option["properties"]["tool"]["const"] for option in last.schema["anyOf"]] == ["stock", *OWN, "answer"]
    assert json.loads(last.body["messages"][2]["content"]) == turns[0] and "417" in last.message and not last.tools
