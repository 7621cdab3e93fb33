"""`what-if`: it misses nothing that then renders, promises nothing that does not, and changes nothing."""

import json
import lzma
import random
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support.asking import ask
from support.clock import SimulatedClock
from support.graphs import output, random_event, random_graph
from support.project import ROOT, shared
from support.reflexes import BANKRUPT, Fired, business, reflex

from reactor import ContractError, EvidenceError, NotFoundError, agent_tools


def stored(project):
    """Every file but SQLite's shared memory and the empty log that a reader leaves."""
    files = [path for path in project.folder.rglob("*") if path.is_file() and not path.name.endswith("-shm")]
    return {path: path.read_bytes() for path in files if path.stat().st_size}


def assert_foretold(forecast, receipts):
    rendered = {receipt["node"] for receipt in receipts if receipt["status"] == "rendered"}
    named = {*forecast["certain"], *forecast["possible"]}
    assert {unit for unit in rendered if not {unit, unit.partition("[")[0] + "[*]"} & named} == set()
    assert set(forecast["certain"]) <= rendered
    assert set(forecast["retired"]) <= {receipt["node"] for receipt in receipts if receipt["retired"]}
    return rendered


class Mixed:
    """A random graph whose nodes are functions, CEL, or a function with a computed facet."""

    def __init__(self, project, seed, kinds):
        self.rng, self.project = random.Random(seed), project
        self.graph, self.items = random_graph(self.rng), {"g0": {}, "g1": {}}
        self.kinds = {node: self.rng.choice(kinds) for node, needs in self.graph.items() if needs}
        for node in self.graph:
            self.write(node)

    def write(self, node):
        """Each time a little otherwise."""
        rng, needs = self.rng, self.graph[node]
        if not needs:
            noise = ["immaterial: `noise`"] if rng.random() < 0.7 else []
            return self.project.gateway(node, ["#### items", "keyed by `id`", *noise])
        terms = " + ".join(self.number(need) for need in needs)
        computed = [f"`a` = `({terms} + {rng.randrange(3)}) % 3`", f"`b` = `({terms}) / {rng.randint(1, 3)} % 2`"]
        maintains = {"cel": computed, "both": [*computed[:1], "`b` (integer): any"], "function": []}[self.kinds[node]]
        maintains += ["immaterial: `noise`"] * (self.kinds[node] != "cel")
        return self.project.node(
            node, goal=f"Take {rng.random()}.", requires=[n.line for n in needs], maintains=maintains
        )

    def number(self, need):
        value = f'inputs["{need.name}"]'
        many = (not self.graph[need.node] or any(n.each for n in self.graph[need.node])) and (need.by or not need.each)
        one = "x" if need.facet in ("a", "b") else "x.a"
        return f"({value} == null ? 0 : {f'sum(values({value}).map(x, {one}))' if many else one.replace('x', value)})"

    def open(self):
        def render(node):
            async def body(ctx):
                return output(node, ctx.inputs)

            return body

        return self.project.open(
            renders={n: render(n) for n, kind in self.kinds.items() if kind != "cel"}, offline=True
        )


@pytest.mark.parametrize("seed", range(4, 12))
async def test_it_never_misses_a_node_that_then_renders(project, seed):
    exact = seed % 4 == 0
    trial = Mixed(project, seed, ["cel"] if exact else ["cel", "both", "function"])
    forecast, seen = None, 0
    for _edit in range(3):
        async with trial.open() as r:
            if forecast:
                assert_foretold(forecast, r.ledger.all()[seen:])
            for _ in range(6):
                gateway, batch, snapshot = random_event(trial.rng, trial.items)
                seen = len(r.ledger.all())
                forecast = await r.what_if(gateway, batch, snapshot=snapshot)
                supposed = await r.what_if(gateway)
                assert (await r.ingest(gateway, batch, snapshot=snapshot)).failed == []
                rendered = assert_foretold(forecast, r.ledger.all()[seen:])
                assert_foretold(
                    supposed | {"certain": [], "possible": supposed["certain"] + supposed["possible"]},
                    r.ledger.all()[seen:],
                )
                assert not exact or (set(forecast["certain"]), forecast["possible"]) == (rendered, [])
            for node in trial.rng.sample(list(trial.graph), 2):
                trial.write(node)
            forecast, seen = await r.what_if(), len(r.ledger.all())


async def test_a_poll_is_priced_from_history_and_spares_the_brief_unless_a_stage_moves(project, endpoint):
    project.copy(shared("acceptance/wildfires"))
    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as file:
        polls = [json.loads(line)["Incidents"] for line in file][:25]
    briefs = set()
    async with project.open() as r:
        first = await r.what_if("incidents", polls[0], snapshot=True)
        assert first["tokens"] == {"certain": 0, "at_most": 0, "no_history": ["fire-status", "statewide"]}
        await r.ingest("incidents", polls[0], snapshot=True)
        for fires in polls[1:]:
            calls = len(endpoint.requests)
            forecast = await r.what_if("incidents", fires, snapshot=True)
            assert len(endpoint.requests) == calls
            report = await r.ingest("incidents", fires, snapshot=True)
            assert (sorted(forecast["certain"]), forecast["possible"]) == (sorted(report.rendered), [])
            assert forecast["tokens"]["certain"] == report.cost.charge
            briefs.add(("statewide" in report.rendered, report.cost.charge > 0))
    assert briefs == {(True, True), (False, True), (False, False)}


@pytest.fixture
def desk(project, endpoint):
    project.gateway()
    project.node("triage", requires=["each `items` from `feed`"], maintains=["`urgency` (string): how urgent"])
    project.node("digest", requires=["`urgency` from `triage`"], maintains=["`text` (string): a digest"])
    project.node("count", requires=["`items` from `feed`"], maintains=['`n` = `size(inputs["feed.items"])`'])
    return project


async def test_it_changes_nothing_and_reads_at_a_glance(desk, endpoint, tmp_path):
    async with desk.open() as r:
        await r.ingest("feed", [{"id": "a", "v": 1}, {"id": "b", "v": 1}])
    before, calls = stored(desk), len(endpoint.requests)
    (tmp_path / "trial.csv").write_text("id,v\na,two\n")
    lines = [" ".join(line.split()) for line in ask(desk, "what-if", "feed", tmp_path / "trial.csv").out.splitlines()]
    assert lines[0] == "If feed is given 1 item"
    assert "will render triage[a] ~100 tokens `feed.items` moves" in lines
    assert "may render digest ~100 tokens `triage.urgency` may move" in lines
    assert lines[-2:] == [
        "3 renders for certain, about 100 tokens.",
        "1 more if those move what they read, up to about 200 tokens in all.",
    ]
    edited = tmp_path / "copy.prose.md"
    edited.write_text((desk.folder / "triage.prose.md").read_text().replace("how urgent", "how dire"), "utf-16")
    found = ask(desk, "what-if", "--contract", edited, "--json").json
    assert (found["certain"], found["possible"]) == (["triage[a]", "triage[b]"], ["digest"])
    assert found["tokens"] == {"certain": 200, "at_most": 300, "no_history": []}
    assert found["metadata"] == {
        "total_descendants": 3,
        "max_depth": 2,
        "tension_count": 0,
        "has_temporal_consequences": False,
    }
    assert ask(desk, "what-if", "triage", edited, "--json").json == found
    assert "Did you mean `triage`" in ask(desk, "what-if", "triag", "--contract", edited, code=1).err
    assert "triage[a]" in ask(desk, "what-if", "feed", "--evidence", tmp_path / "trial.csv").out
    assert (stored(desk), len(endpoint.requests)) == (before, calls)


def test_before_the_first_run_it_leaves_no_state(desk):
    found = ask(desk, "what-if", "feed", "--data", '{"id": "a"}', "--json").json
    assert (sorted(found["certain"]), found["possible"]) == (["count", "digest", "feed", "triage[a]"], [])
    assert not desk.state.exists()
    assert not (desk.folder / "reactor.lock").exists()


async def test_a_node_is_taken_to_change(desk):
    async with desk.open() as r:
        await r.ingest("feed", [{"id": "a"}, {"id": "b"}])
        found = await r.what_if("feed")
        assert (found["certain"], sorted(found["possible"])) == (
            ["feed", "count"],
            ["digest", "triage[*]", "triage[a]", "triage[b]"],
        )
        found = await r.what_if("feed", key="a")
        assert (sorted(found["certain"]), found["possible"]) == (["count", "feed", "triage[a]"], ["digest"])
        found = await r.what_if("triage[b]")
        assert (found["certain"], found["tokens"]["certain"]) == (["triage[b]", "digest"], 200)
        assert [item["id"] for item in found["impact_tree"]["direct_consequences"]] == ["digest"]
        assert (await r.what_if("digest"))["metadata"]["total_descendants"] == 0
        assert await r.what_if("triage[b].urgency") == await r.what_if("triage", key="b", field="urgency")


async def test_reuse_failure_and_lapses_are_foreseen(project, endpoint):
    project.gateway()
    project.node("echo", requires=["each `items` from `feed`"], maintains=["`text` (string): it"])
    project.node("half", requires=["each `items` from `feed`"], maintains=["`v` = `10 / item.v`"])
    project.node("daily", maintains=["`text` (string): news"], continuity=["every 1 day"])
    async with project.open(clock=SimulatedClock((datetime.now(UTC) - timedelta(days=2)).isoformat())) as r:
        for value in (1, 2):
            await r.ingest("feed", {"id": "a", "v": value})
        found = await r.what_if("feed", {"id": "a", "v": 1})
        assert ("echo[a]" in found["certain"], found["tokens"]["at_most"]) == (True, 0)
        assert (await r.what_if("feed", {"id": "a", "v": 0}))["failed"] == ["half[a]"]
        assert (await r.what_if("feed", {"id": "a", "v": 2}))["certain"] == []
        assert sorted((await r.what_if("feed", [], snapshot=True))["retired"]) == ["echo[a]", "half[a]"]
        seen = len(r.ledger.all())
    assert ask(project, "what-if", "--json").json["certain"] == ["daily"]
    async with project.open() as r:
        assert [receipt["node"] for receipt in r.ledger.all()[seen:]] == ["daily"]


async def test_a_bad_trial_is_refused_and_loads_no_code(desk):
    desk.write("planted.py", "raise SystemExit('loaded')")
    async with desk.open() as r:
        for asked, error, words in [
            ({"node": "fed"}, NotFoundError, "Did you mean `feed`"),
            ({"node": "triage", "key": "z"}, NotFoundError, "has no `z`"),
            ({"node": "digest", "field": "txt"}, NotFoundError, "Did you mean `text`"),
            ({"node": "digest", "evidence": {}}, EvidenceError, "not a gateway"),
            ({"node": "feed", "evidence": [7]}, EvidenceError, "must be an object"),
            ({"contracts": {"new.prose.md": "### Maintains\n\n- `x` = `1 +`"}}, ContractError, "new.prose.md:3"),
        ]:
            with pytest.raises(error, match=words):
                await r.what_if(**asked)
        coded = "### Maintains\n\n- `n` (integer): n\n\n### Runtime\n\n- `python`: planted:run\n"
        assert (await r.what_if(contracts={"new.prose.md": coded}))["certain"] == ["new"]


def test_both_questions_are_answered_beside_a_service_and_over_it(desk):
    desk.node("triage", requires=["each `items` from `feed`"], maintains=["`urgency` = `item.id`"])
    desk.node("digest", requires=["`urgency` from `triage`"], maintains=['`text` = `size(inputs["triage.urgency"])`'])
    with desk.serving() as service:
        service.post("/trigger/feed", [{"id": "a"}, {"id": "b"}])
        receipts = service.get("/receipts")
        tried = service.post("/what-if", {"node": "feed", "evidence": {"id": "c"}})
        assert sorted(tried["certain"]) == ["count", "digest", "feed", "triage[c]"]
        assert ask(desk, "what-if", "feed", "--data", '{"id": "c"}', "--json").json == tried
        assert service.get("/what-if?node=triage&key=a")["certain"] == ["triage[a]", "digest"]
        assert (
            service.get("/why?node=digest&field=text") == ask(desk, "why", "digest", "--field", "text", "--json").json
        )
        for method, path, body, status in [
            ("GET", "/why", None, 400),
            ("GET", "/why?node=digst", None, 404),
            ("GET", "/why?node=digest&depth=-1", None, 400),
            ("POST", "/what-if", {"evidence": {}}, 400),
            ("POST", "/what-if", {"nod": "feed"}, 400),
            ("POST", "/what-if", b"[" * 100_000, 400),
        ]:
            assert service.request(method, path, body)[0] == status
        assert service.get("/receipts") == receipts


async def test_reasoning_is_joined_to_its_receipt_and_answers_for_itself(project):
    project.gateway()
    project.node("pick", requires=["`items` from `feed`"])

    def pick(ctx):
        fast, cheap = ctx.memory.thought("the fast one wins"), ctx.memory.thought("the cheap one lasts")
        ctx.memory.tension(fast, cheap, "speed vs cost")
        ctx.memory.relate(fast, ctx.memory.thought("we pay more"))
        return {"n": len(ctx.inputs["feed.items"])}

    async with project.open(renders={"pick": pick}) as r:
        await r.ingest("feed", {"id": "a"})
        assert "the fast one wins" in [note["content"] for note in (await r.why("pick"))["hops"][0]["reasoning"]]
        found = await r.what_if("feed")
        assert [tension["axis"] for tension in found["tensions_in_impact_zone"]] == ["speed vs cost"]
        assert found["impact_tree"]["direct_consequences"][0]["has_tension"]
        assert (await r.why("we pay more"))["root_cause"]["content"] == "the fast one wins"
        with pytest.raises(NotFoundError, match=r"no node `pay more`.*we pay more"):
            await r.why("pay more")
    assert "because the fast one wins" in ask(project, "why", "we pay more").out
    assert "-> we pay more" in ask(project, "what-if", "the fast one wins").out


async def test_a_reflex_is_foreseen_and_explained(project):
    business(project)
    reflex(project, BANKRUPT)
    project.node("alert", requires=["each `matches` from `watch`"], maintains=["`who` = `item.s`"])
    fired = Fired(project)
    async with project.open() as r:
        await r.ingest("companies", {"id": "us", "suppliers": ["acme"]})
        await r.ingest("suppliers", [{"id": name, "status": "active"} for name in ("acme", "other")])
        assert "changes no match" in (await r.why("watch"))["not_rendered"][-1]["reason"]
        assert (await r.what_if("suppliers"))["possible"] == ["watch", "alert[*]"]
        news = [{"id": name, "status": "bankrupt"} for name in ("acme", "other")]
        assert (await r.what_if("suppliers", news[1]))["certain"] == ["suppliers"]
        found = await r.what_if("suppliers", news)
        assert (found["firings"], fired()) == ([{"reflex": "watch", "bindings": {"s": "acme"}}], [])
        assert found["certain"] == (await r.ingest("suppliers", news)).rendered == ["suppliers", "watch", "alert[acme]"]
        assert [[change["field"] for change in hop["changes"]] for hop in (await r.why("alert"))["hops"]] == [
            ["who"],
            ["matches[acme]"],
            ["items[acme].status"],
            [],
        ]


async def test_an_approval_is_a_cause_and_holds_a_node_until_then(project):
    project.gateway()
    project.node("reply", requires=["each `feed.items`"], runtime=["`approval`: Send it?"])
    async with project.open(renders={"reply": lambda ctx: {"text": ctx.item["body"]}}) as r:
        await r.ingest("feed", {"id": "a", "body": "Help"})
        assert [note["cause"] for note in (await r.why("reply[a]"))["not_rendered"]] == ["suspended"]
        waiting = await r.what_if()
        assert (waiting["changes"], waiting["certain"], waiting["possible"]) == (None, [], ["reply[a]"])
        assert "it waits for approval" in json.dumps(waiting)
        tools = {tool.name: tool.function for tool in agent_tools(r, allow=["approve"])}
        assert (await tools["approve"]((await tools["approvals"]())["approvals"][0]["id"], "fine"))["ok"]
        hops = (await r.why("reply"))["hops"]
        assert [hop["kind"] for hop in hops] == ["receipt", "verdict", "receipt", "evidence"]
        assert hops[1]["summary"] == "approved by agent (fine)"


async def test_a_question_that_only_the_model_can_settle_leaves_its_node_in_doubt(project):
    shutil.copytree(ROOT / "contracts", project.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".reactor"))
    shutil.copytree(ROOT / "cassettes", project.folder.with_name("cassettes"))
    async with project.open(offline=True) as r:
        await r.ingest("inbox", json.loads((project.folder / "tickets/made-up.json").read_text()))
        edited = (project.folder / "triage.prose.md").read_text().replace("### Goal", "### Goal\n\nBe brief.")
        found = await r.what_if(contracts={"triage.prose.md": edited})
    assert found["certain"] == [f"triage[t{n}]" for n in range(1, 6)]
    assert (sorted(found["possible"]), found["open"]) == (["digest", "escalations"], ["digest"])
