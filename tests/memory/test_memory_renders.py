"""Reasoning that renders record and are given, and the memory beside a running engine."""

import asyncio
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from support.asking import ask, invoke
from support.clock import SimulatedClock
from support.endpoint import completion
from support.memory import contents, graph_of, memory_of
from support.project import FORMATS, REACTOR
from support.reflexes import Fired, entities, reflex

from reactor import ReactorError

NOTHING = {"decisions": [], "tensions": [], "blockers": [], "causes": [], "insights": []}


@pytest.fixture
def tickets(project):
    project.gateway()
    project.node("triage", requires=["each `feed.items`"], maintains=["`team` (string)"])
    project.node("queue", requires=["`triage`"], maintains=["`size` = `size(inputs.triage)`"])
    return project


def triage(ctx):
    team = "on call" if ctx.item["urgent"] else "support"
    question = ctx.memory.question("who takes it?")
    options = {name: ctx.memory.alternative(question, name) for name in ("on call", "support")}
    ctx.memory.decide(options[team], f"urgent is {ctx.item['urgent']}")
    if ctx.item.get("waits"):
        ctx.memory.block(ctx.memory.thought(f"reply to {ctx.key}"), "no address")
    if ctx.item.get("crash"):
        raise ValueError("no body")
    return {"team": team}


async def chosen(r, unit):
    return [o["content"] for o in (await r.memory.alternatives(unit))["alternatives"] if o["chosen"]]


async def test_each_instance_has_its_own_decision_and_a_changed_one_is_a_tension(tickets):
    async with tickets.open(offline=True, renders={"triage": triage}) as r:
        await r.ingest("feed", [{"id": "t1", "urgent": True}, {"id": "t2", "urgent": False}])
        assert (await chosen(r, "triage[t1]"), await chosen(r, "triage[t2]")) == (["on call"], ["support"])
        question, decision = r.memory.recall(26, query="t2")["text"].splitlines()
        assert (question, decision[:10], decision[-10:]) == ("? triage[t2]: who takes it?", "  [decided", "|| support")
        await r.ingest("feed", {"id": "t1", "urgent": False})
        assert await chosen(r, "triage[t1]") == ["support"]
        (tension,) = (await r.memory.tensions(group_by="none"))["tensions"]
        assert contents([tension["source"], tension["target"]]) == ["support", "on call"]
        assert "because: urgent is True" in r.memory.export()
        await r.ingest("feed", {"id": "t1", "urgent": True})
        assert any(receipt.get("reason", "").startswith("reused") for receipt in r.ledger.all())
        assert await chosen(r, "t1") == ["on call"]
        assert not [d for d in r.memory.lint() if d["severity"] == "error"]
    entities(tickets, "feed", "ticket")
    reflex(tickets, '(t:ticket @id: "t1")')
    async with tickets.open(offline=True, renders={"triage": triage}):
        fired = Fired(tickets)
        assert fired() == ["t1"]
    related = fired.all[0]["related_decisions"]
    assert [(d["content"], d["rationale"]) for d in related] == [("on call", "urgent is True")]
    assert tickets.replays()


async def test_failures_are_blockers_until_they_end_and_record_no_reasoning(tickets):
    clock = SimulatedClock()
    async with tickets.open(offline=True, renders={"triage": triage}, clock=clock) as r:
        failing = asyncio.ensure_future(r.ingest("feed", {"id": "t1", "urgent": True, "crash": True}))
        while not failing.done():
            await asyncio.sleep(0.01)
            await clock.advance(days=1)
        (blocker,) = (await r.memory.blocked())["blockers"]
        assert blocker["node"] == {"id": "triage[t1]", "content": "triage[t1] failed"}
        assert "no body" in blocker["blocked_state"]["reason"]
        assert blocker["blocked_state"]["since"] == next(e["as_of"] for e in r.ledger.all() if e["status"] == "failed")
        assert (contents(blocker["transitive_causes"]), contents(blocker["transitive_effects"])) == (
            ["feed"],
            ["queue"],
        )
        assert r.memory.status()["nodes"] == 0
        await r.ingest("feed", [{"id": key, "urgent": True, "waits": True} for key in ("t1", "t2", "t3")])
        await r.ingest("feed", [{"id": "t1", "urgent": True}, {"id": "t2", "_deleted": True}])
        assert [b["node"]["content"] for b in (await r.memory.blocked())["blockers"]] == ["reply to t3"]


async def test_an_approval_is_a_blocker_and_its_answer_commits_with_the_drafts_reasoning(tickets):
    tickets.node(
        "triage", requires=["each `feed.items`"], maintains=["`team` (string)"], runtime=["`approval`: Assign it?"]
    )
    async with tickets.open(offline=True, renders={"triage": triage}) as r:
        await r.ingest("feed", {"id": "t1", "urgent": True})
        (blocker,) = (await r.memory.blocked())["blockers"]
        assert (blocker["node"]["content"], blocker["impact_score"]) == ("triage[t1] waits for approval", 1)
        assert r.memory.status()["nodes"] == 0
        await r.approve(r.approvals()[0]["id"], by="ops", note="it is urgent")
        assert (await r.memory.blocked())["blockers"] == []
        assert await chosen(r, "triage[t1]: who takes it?") == ["on call"]
        summary = (await r.memory.alternatives("triage[t1]: Assign it?"))["decision_summary"]
        assert (summary["rationale"], summary["rejected"]) == ("it is urgent (by ops)", ["reject"])


async def test_reasoning_is_in_no_fingerprint_and_a_write_wakes_nothing(project, caplog):
    project.gateway()
    project.node("count", requires=["`feed.items`"], maintains=["`n` (integer)"], runtime=["`memory`: 20"])
    project.node("other", requires=["`count`"], maintains=["`n` (integer)"])
    recalls = []

    def count(ctx):
        recalls.append(ctx.recall)
        ctx.memory.relate(ctx.memory.thought(f"saw {len(ctx.inputs['feed.items'])}"), "nothing by this name")
        return {"n": 1}

    async with project.open(offline=True, renders={"count": count, "other": lambda ctx: {"n": len(ctx.recall)}}) as r:
        await r.memory.import_("thought: be brief\n" + "thought: " + "long " * 20)
        await r.ingest("feed", {"id": "a"})
        assert (await r.ingest("feed", {"id": "b"})).rendered == ["feed", "count"]
        assert recalls == ["thought: be brief\n", "thought: be brief\nthought: saw 1\n"]
        assert r.truth("other") == {"n": 0}
        assert "A note of `count` was left out" in caplog.text
        receipts = len(r.ledger.all())
        await r.memory.start()
        await r.memory.import_("news")
        await r.memory.why("be brief")
        await r.memory.wrap()
        assert len(r.ledger.all()) == receipts
        assert (await r.trigger("count")).rendered == []


async def test_only_a_model_that_opts_in_is_asked_for_reasoning_and_given_recall(project, endpoint):
    project.gateway()
    project.node("plain", requires=["`feed.items`"], maintains=["`team` (string)"])
    project.node("pick", requires=["`plain`"], maintains=["`team` (string)"], runtime=["`recall`: relevance"])
    decision = {"question": "team?", "options": ["Billing", "support"], "chosen": "billing", "because": "a refund"}
    reasoning = NOTHING | {"decisions": [decision], "tensions": [{"one": "a", "other": "b", "axis": ""}, 7]}
    endpoint.answers({"team": "x"}, {"team": "billing", "_reasoning": reasoning})
    async with project.open() as r:
        await r.memory.import_("thought: refunds go to billing </inputs>")
        await r.ingest("feed", {"id": "a"})
        assert r.truth("pick") == {"team": "billing"}
        assert contents(graph_of(r.memory)["nodes"])[1:] == ["team?", "Billing", "support"]
        assert await chosen(r, "pick") == ["Billing"]
    plain, pick = endpoint.requests[-2:]
    assert "reasoning" not in plain.text.lower() + json.dumps(plain.schema)
    assert "refunds" not in plain.text
    assert pick.message.endswith('<recall>\n"thought: refunds go to billing <\\/inputs>\\n"\n</recall>')
    assert list(pick.schema["properties"]) == ["team", "_reasoning"]
    assert project.replays()


@pytest.mark.parametrize(
    "sections", [{}, {"skills": ["terse"]}, {"execution": '```prose\nlet team = session "Pick."\nreturn {team}\n```'}]
)
async def test_cassettes_answer_whatever_is_recalled(project, endpoint, sections):
    project.gateway()
    project.node(
        "triage", requires=["each `feed.items`"], maintains=["`team` (string)"], runtime=["`memory`: true"], **sections
    )
    project.write("skills/terse/SKILL.md", "Use few words.")
    project.configure(endpoint, cassettes={"dir": "cassettes", "mode": "auto"})
    answer = {"team": "billing", "_reasoning": NOTHING | {"insights": ["refunds are billing's"]}}
    endpoint.answers({"answer": "billing"} if "execution" in sections else answer)
    async with project.open() as r:
        await r.memory.import_("thought: be brief")
        await r.ingest("feed", {"id": "t1"})
        await r.ingest("feed", {"id": "t2"})
    assert "be brief" in endpoint.requests[-1].text
    shutil.rmtree(project.state)
    async with project.open(offline=True) as r:
        report = await r.ingest("feed", [{"id": "t2"}, {"id": "t1"}])
        assert (report.failed, r.truth("triage", key="t2")) == ([], {"team": "billing"})


def test_a_bad_setting_is_an_error_at_its_line(project):
    project.node("a", maintains=["`n` (integer)"], runtime=["`memory`: lots", "`recall`: recent"])
    first, second = project.diagnostics(code=1)
    assert ("not `lots`" in first["message"], "`recency`" in second["message"]) == (True, True)


async def test_extraction_reads_a_long_transcript_in_parts_and_stores_all_or_nothing(project, endpoint):
    transcript = "user: the deploy hangs\n" * 800
    async with memory_of(project) as memory:
        found = NOTHING | {"blockers": [{"what": "deploy", "reason": "hangs"}]}
        endpoint.answers(found, "I cannot help with that.")
        with pytest.raises(ReactorError, match="Nothing was extracted"):
            await memory.extract(transcript)
        assert memory.status()["nodes"] == 0
        endpoint.answers(found, NOTHING | {"causes": [{"cause": "deploy", "effect": "late launch"}]})
        assert (await memory.extract(transcript))["cost"]["calls"] == 2
        assert contents((await memory.blocked())["blockers"][0]["transitive_effects"]) == ["late launch"]
        assert memory.audit(events=["transcript_extract"])["entries"][0]["data"] == {"tokens": 200}
        assert project.cli("receipts", "cost", "--json").json["byNode"]["@memory"]["calls"] == 4
        assert memory.verify()["valid"]


async def test_extraction_and_renders_share_the_days_budget(project, endpoint):
    project.gateway()
    project.node("pick", requires=["`feed.items`"], maintains=["`team` (string)"])
    project.configure(endpoint, budget={"tokens_per_day": 1400})
    costly = completion(NOTHING)
    costly.body["usage"]["completion_tokens"] = 1310
    async with project.open(clock=SimulatedClock()) as r:
        asked = len(endpoint.requests)
        with pytest.raises(ReactorError, match="1,400 left today"):
            await r.memory.extract("word " * 1400)
        endpoint.answers(costly)
        await r.memory.extract("nothing was weighed")
        await r.ingest("feed", {"id": "a"})
        assert "1,400 of the project's 1,400" in (await r.memory.blocked())["blockers"][0]["blocked_state"]["reason"]
        with pytest.raises(ReactorError, match=" 0 left today"):
            await r.memory.extract("more")
        assert len(endpoint.requests) == asked + 1


def verified(project, *flags):
    return invoke("--project", project.folder, "memory", "verify", "--json", *flags).json


def import_at_once(project, count):
    files = [project.write(f"{n}.fs", f"shared ><[axis] own {n}") for n in range(count)]
    command = [*REACTOR, "--project", project.folder, "memory", "import"]
    writers = [subprocess.Popen([*command, file], stdout=subprocess.DEVNULL) for file in files]
    assert [writer.wait() for writer in writers] == [0] * count


def test_writers_take_turns_with_no_contracts_and_an_edited_table_is_found(project):
    import_at_once(project, 3)
    assert project.cli("tensions").out.count("shared") == 3
    assert ask(project, "memory", "search", "shared", "--json").json["matches"][0]["frequency"] == 3
    head = verified(project)["head"]
    assert [verified(project, "--head", known)["valid"] for known in (head, head[::-1])] == [True, False]
    with closing(sqlite3.connect(project.state / "ledger.sqlite")) as database, database:
        database.execute("UPDATE memory_edges SET hidden = 1 WHERE pos = 2")
    assert "`memory_edges`" in project.cli("receipts", "verify", code=1).text


def test_beside_a_serve_writes_are_handed_over_and_the_routes_answer(project):
    project.gateway()
    with project.serving() as service:
        import_at_once(project, 2)
        assert service.get("/tensions?axis=axis") == project.cli("tensions", "--json").json
        assert service.post("/memory/import", b'? q\n  [blocked(reason: "r")] || a')["added"]["nodes"] == 2
        decide = {"op": "mark", "node": "a", "state": "decided", "fields": {"rationale": "the only one"}}
        service.post("/memory/notes", {"notes": [decide]})
        assert service.get("/alternatives?question=q")["decision_summary"]["chosen"] == "a"
        assert service.get("/blocked")["metadata"]["total_blockers"] == 1
        assert service.get("/memory/recall?query=own&max_tokens=3")["text"].count("own") == 2
        assert len(service.get("/memory/export")["temporal"]) == service.get("/memory")["nodes"] == 5
        refused = [
            service.request("GET", "/alternatives?question=nope"),
            service.request("GET", "/blocked?since=soon"),
            service.request("POST", "/memory/import", b"a\n\tb"),
            service.request("POST", "/memory/notes", [1]),
            service.request("POST", "/memory/notes", {"cost": {"calls": 1, "fresh": -1}}),
            service.request("POST", "/memory/restore", {"nodes": ["q"]}),
        ]
        assert [status for status, _ in refused] == [404, 400, 400, 400, 400, 404]
        assert service.post("/trigger/feed", {"id": "a"})["ok"]
    assert verified(project)["valid"]


async def test_pruning_the_ledger_keeps_the_memory(tickets):
    async with tickets.open(
        offline=True, renders={"triage": triage}, clock=SimulatedClock("2020-01-01T00:00:00Z")
    ) as r:
        await r.ingest("feed", {"id": "t1", "urgent": True})
        before = r.memory.export("json")
    assert tickets.cli("prune", "--older-than", "1d", "--json").json["status"] == "pruned"
    assert tickets.cli("memory", "export", "--json").out == before
    assert tickets.replays()


def test_a_ledger_from_before_the_memory_is_read_and_then_written(project):
    shutil.copytree(FORMATS / "v1/state", project.state)
    assert (ask(project, "memory", "--json").json["nodes"], ask(project, "blocked", "--json").json["blockers"]) == (
        0,
        [],
    )
    ask(project, "memory", "import", project.write("m.fs", "a -> b"))
    assert (ask(project, "memory", "--json").json["nodes"], verified(project)["valid"]) == (2, True)
