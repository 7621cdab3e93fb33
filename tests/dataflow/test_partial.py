"""A truth that rests on a failed or suspended instance says so, wherever it is read."""

import json
import random
import urllib.request

import pytest
from support.project import eventually
from support.receiver import Receiver

from reactor import agent_tools

LACKS_B = {"missing": [{"node": "amount[b]", "status": "failed"}], "missingCount": 1}


def totals(project, **runtime):
    """An amount of 5,000 or more fails."""
    project.gateway()
    project.node(
        "amount", requires=["each `items` from `feed`"], maintains=["`v` = `item.v`", "postcondition: `truth.v < 5000`"]
    )
    total = '`sum` = `sum(values(inputs["amount"]).map(a, a.v))`'
    project.node("total", requires=["`amount`"], maintains=[total], **runtime)
    project.node("report", requires=["`sum` from `total`"], maintains=['`line` = `string(inputs["total.sum"])`'])
    project.node("twice", requires=["each `amount`"], maintains=["`v` = `item.v * 2`"])


def states(project):
    return {node["node"]: node["state"] for node in project.cli("status", "--json").json["nodes"]}


def test_commands_say_what_is_missing_until_it_clears(project):
    totals(project)
    done = project.ingest("feed", [{"id": "a", "v": 11}, {"id": "b", "v": 5000}], code=1).json
    assert {"node": "total"} | LACKS_B in done["partial"]
    assert states(project) == {
        "feed": "ok",
        "amount": "failed",
        **dict.fromkeys(("total", "report", "twice"), "partial"),
    }
    assert "partial report: lacks `amount[b]` (failed)" in project.cli("status").out
    shown = project.cli("show", "total", "--json")
    assert (shown.json, "lacks `amount[b]`" in shown.err) == ({"sum": 11}, True)
    assert project.cli("show", "twice[a]").err == ""
    assert project.ingest("feed", {"id": "b", "_deleted": True}).json["partial"] == []
    assert set(states(project).values()) == {"ok"}
    assert project.replays()


def test_the_service_and_its_messages_say_so(project):
    totals(project)
    receiver = Receiver()
    project.configure(notify=[{"node": "total", "on": ["moves", "partial"], "url": receiver.url}])
    project.write(".env", "REACTOR_TOKEN=a-token-for-this-test")
    bearer = {"authorization": "Bearer a-token-for-this-test"}
    with project.serving() as service:
        service.request("POST", "/trigger/feed", [{"id": "a", "v": 11}, {"id": "b", "v": 5000}], bearer)
        health, open_health = service.request("GET", "/health", None, bearer)[1], service.get("/health")
        assert (health["ok"], health["failingNodes"]) == (False, ["amount"])
        assert {"node": "total"} | LACKS_B in health["partial"]
        assert ({"node": "total"} in open_health["partial"], "amount[b]" in json.dumps(open_health)) == (True, False)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(service.url + "/metrics", headers=bearer)) as response:
            assert 'reactor_partial{node="report"} 1.0' in response.read().decode()
        with opener.open(urllib.request.Request(service.url + "/nodes/total/truth", headers=bearer)) as response:
            assert response.headers["reactor-state"] == "partial"
        service.request("POST", "/trigger/feed", {"id": "b", "v": 50}, bearer)
        assert service.get("/health")["ok"]
        eventually(lambda: len(receiver.taken) == 4)
    receiver.close()
    told = [(post.body["type"], post.body["data"].get("missingCount")) for post in receiver.taken]
    assert told == [("node.partial", 1), ("node.moved", 1), ("node.complete", None), ("node.moved", None)]


async def test_a_program_and_an_agent_are_told(project):
    totals(project)
    async with project.open() as r:
        await r.ingest("feed", [{"id": "a", "v": 11}, {"id": "b", "v": 1}])
        report = await r.ingest("feed", {"id": "b", "v": 5000})
        assert (sorted(report.partial), report.missing["total"]) == (["report", "total", "twice"], LACKS_B)
        assert [r.missing(name) for name in ("report", "twice[a]", "twice[b]")] == [["amount[b]"], [], ["amount[b]"]]
        tools = {tool.name: tool.function for tool in agent_tools(r)}
        assert await tools["truth"]("total") == {"node": "total", "truth": {"sum": 12}, "state": "partial"} | LACKS_B


async def test_a_model_is_told_when_it_renders_and_again_once_nothing_is_missing(project, endpoint):
    totals(project)
    project.node("digest", requires=["`amount`"], maintains=["`text` (string)"])
    endpoint.answers(*({"text": str(n)} for n in range(4)))
    async with project.open() as r:
        await r.ingest("feed", [{"id": "a", "v": 11}, {"id": "b", "v": 5000}])
        assert '{"amount":{"count":1,"keys":["b"]}}' in endpoint.requests[0].message
    async with project.open() as r:
        assert len(endpoint.requests) == 1
        await r.ingest("feed", {"id": "b", "_deleted": True})
        assert (len(endpoint.requests), "<missing>" in endpoint.requests[1].message) == (2, False)
        assert (await r.why("digest"))["hops"]
        await r.ingest("feed", {"id": "c", "v": 5000})  # which moves nothing that it reads
        assert (len(endpoint.requests), r.missing("digest")) == (2, ["amount[c]"])
    assert project.replays()


async def test_a_node_that_must_be_complete_waits(project):
    totals(project, runtime=["`complete`: true"])
    async with project.open() as r:
        await r.ingest("feed", [{"id": "a", "v": 11}, {"id": "b", "v": 5000}])
        assert (r.truth("total"), states(project)["total"]) == (None, "waiting")
        await r.ingest("feed", {"id": "b", "_deleted": True})
        await r.ingest("feed", [{"id": "a", "v": 12}, {"id": "c", "v": 5000}])
        assert (r.truth("report"), states(project)["report"]) == ({"line": "11"}, "partial")
    project.cli("prune", "--older-than", "1ms")
    project.ingest("feed", {"id": "c", "_deleted": True})
    assert project.show("report") == {"line": "12"}
    assert project.replays()


async def test_instances_that_waited_to_be_complete_render_once_they_need_not(project):
    totals(project)
    for complete, truths in (("true", {}), ("false", {"a": {"of": 1}, "b": {"of": 1}})):
        needs, runtime = ["each `items` from `feed`", "`amount`"], [f"`complete`: {complete}"]
        project.node("share", requires=needs, maintains=["`of` = `size(inputs.amount)`"], runtime=runtime)
        async with project.open() as r:
            await r.ingest("feed", [{"id": "a", "v": 11}, {"id": "b", "v": 5000}])
            assert r.truth("share") == truths


async def test_a_failure_among_what_is_looked_up_costs_only_those_who_may_have_matched_it(project, endpoint):
    totals(project)
    project.gateway("inbox")
    needs = ["each `items` from `inbox`", "`amount` where `key == this.of`"]
    project.node("note", requires=needs, maintains=["`text` (string)"])

    async def told_after(gateway, *items):
        endpoint.requests.clear()
        await r.ingest(gateway, list(items))
        return {seen.inputs["inbox.items"]["of"]: seen.message.partition("<missing>")[2] for seen in endpoint.requests}

    async with project.open() as r:
        await r.ingest("feed", [{"id": "good", "v": 1}, {"id": "stale", "v": 1}, {"id": "absent", "v": 5000}])
        await r.ingest("feed", {"id": "stale", "v": 5000})
        told = await told_after("inbox", *({"id": of, "of": of} for of in ("good", "stale", "absent")))
        assert (told["good"], '["stale"]' in told["stale"], '"amount"' in told["absent"]) == ("", True, True)
        assert await told_after("feed", {"id": "other", "v": 5000}) == {}
        assert await told_after("feed", {"id": "stale", "v": 1}) == {"stale": ""}
        assert await told_after("feed", {"id": "absent", "v": 1}, {"id": "other", "v": 1}) == {"absent": ""}
    assert project.cli("replay", "--json").json["unsettled"] == []


def test_an_instance_that_has_never_rendered_is_missing_while_it_runs_and_after_a_kill(project):
    totals(project)
    slow = "import time\n\ndef amount(c):\n    time.sleep(600 * (c.item['v'] > 100))\n    return {'v': c.item['v']}\n"
    project.write("slow.py", slow)
    project.node(
        "amount", requires=["each `items` from `feed`"], maintains=["`v` (number)"], runtime=["`python`: `slow:amount`"]
    )
    project.ingest("feed", {"id": "a", "v": 11})
    with project.serving() as service:
        service.request("POST", "/trigger/feed?wait=false", {"id": "b", "v": 5000})
        eventually(lambda: {"node": "total"} in [{"node": p["node"]} for p in service.get("/health")["partial"]])
        assert (service.get("/health")["ok"], states(project)["amount"]) == (True, "running")
        service.process.kill()
    assert [states(project)[node] for node in ("amount", "total", "report")] == ["waiting", "partial", "partial"]
    assert "lacks `amount[b]` (unfinished)" in project.cli("show", "total").err
    project.write("slow.py", slow.replace("600", "0"))
    project.cli("run")
    assert (set(states(project).values()), project.show("total")) == ({"ok"}, {"sum": 5011})

    project.write("slow.py", slow.replace("> 100", "> 6000"))
    project.cli("run")
    with project.serving() as service:
        service.request("POST", "/trigger/feed?wait=false", {"id": "b", "v": 7000})
        eventually(lambda: states(project)["amount"] == "running")
        assert states(project)["total"] == "ok"
        service.process.kill()
    assert "lacks `amount[b]` (unfinished)" in project.cli("show", "total").err


def test_a_node_that_nothing_provides_for_is_missing(project):
    project.gateway()
    project.node("sky", requires=["the weather on Mars"], maintains=["`n` = `1`"])
    project.node("both", requires=["`items` from `feed`", "`sky`"], maintains=["`n` = `size(inputs)`"])
    project.ingest("feed", {"id": "a"}, "--offline")
    assert states(project) == {"feed": "ok", "sky": "waiting", "both": "partial"}


async def test_a_node_that_must_be_complete_waits_for_each_input_to_be_published(project):
    for name in ("a", "b"):
        project.gateway(name)
    project.node(
        "both", requires=["`a`", "`b`"], maintains=["`n` = `size(inputs.b.items)`"], runtime=["`complete`: true"]
    )
    async with project.open() as r:
        assert (await r.ingest("a", {"id": 1})).failed == []
        assert (await r.ingest("b", {"id": 1})).rendered == ["b", "both"]


@pytest.mark.parametrize("seed", range(4))
async def test_a_truth_is_what_a_rebuild_gives_or_says_that_it_is_partial(project, seed):
    rng, held = random.Random(seed), {}
    totals(project, runtime=[f"`complete`: {str(seed % 2 == 0).lower()}"])
    async with project.open() as r:
        for _ in range(40):
            key, v = rng.choice("abc"), rng.choice([None, 1, 2, 3, 5000])
            await r.ingest("feed", {"id": key, "v": v} if v else {"id": key, "_deleted": True})
            held = {k: value for k, value in (held | {key: v}).items() if value}
            assert r.missing("report") == [f"amount[{k}]" for k in sorted(held) if held[k] == 5000]
            if 5000 not in held.values():
                assert r.truth("report") == {"line": str(sum(held.values()))}
    assert project.replays()
