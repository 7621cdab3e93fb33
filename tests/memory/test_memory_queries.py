"""The five queries, the tiers and recall."""

import json
import random

import networkx
import pytest
from support.clock import SimulatedClock
from support.memory import contents, graph_of, memory_of
from support.project import Project

from reactor import NotFoundError, ReactorError, agent_tools

HOSTING = """
? where to host
  || rented rack
    -> fixed bill
    ><[cost vs toil] night shifts
  || managed service
    ><[control vs toil] lock-in
[decided(rationale: "no pager", on: "2025-12-01")] managed service

outage
  <- full disk
    <- no log rotation
[blocked(reason: "no staging", since: "2025-12-29")] fix -> deploy => announce
deploy ><[cost vs toil] announce
[blocked(since: "2025-12-01")] hire
"""


def bare(answer):
    """Without the ids, which are hashes."""
    if isinstance(answer, dict):
        return (
            answer["content"]
            if answer.keys() == {"id", "content"}
            else {k: bare(v) for k, v in answer.items() if k != "id"}
        )
    return [bare(member) for member in answer] if isinstance(answer, list) else answer


async def test_the_shapes_of_the_answers(project):
    async with memory_of(project, SimulatedClock()) as memory:
        await memory.import_(HOSTING)
        assert bare(await memory.why("outage")) == {
            "target": "outage",
            "causal_chain": [
                {"depth": 2, "content": "no log rotation", "relationship_type": "derives_from"},
                {"depth": 1, "content": "full disk", "relationship_type": "derives_from"},
            ],
            "root_cause": {"content": "no log rotation", "is_root": True},
            "metadata": {"total_ancestors": 2, "max_depth": 2, "has_multiple_paths": False},
        }
        assert (await memory.why("outage", 1))["root_cause"]["content"] == "full disk"
        assert bare(await memory.what_if("fix")) == {
            "source": "fix",
            "impact_tree": {
                "direct_consequences": [
                    {"content": "deploy", "relationship": "causes", "depth": 1, "has_tension": True}
                ],
                "indirect_consequences": [
                    {"content": "announce", "relationship": "temporal", "depth": 2, "tension_axis": "cost vs toil"}
                ],
            },
            "tensions_in_impact_zone": [{"axis": "cost vs toil", "source": "deploy", "target": "announce"}],
            "metadata": {"total_descendants": 2, "max_depth": 2, "tension_count": 1, "has_temporal_consequences": True},
        }
        assert bare(await memory.tensions("control vs toil")) == {
            "tensions_by_axis": {"control vs toil": [{"source": "managed service", "target": "lock-in"}]},
            "metadata": {
                "total_tensions": 1,
                "unique_axes": ["control vs toil"],
                "most_common_axis": "control vs toil",
            },
        }
        assert len((await memory.tensions(group_by="node"))["tensions_by_node"]) == 3
        assert (await memory.tensions(group_by="none"))["metadata"]["most_common_axis"] == "cost vs toil"
        blocked = bare(await memory.blocked())
        assert blocked["blockers"][0] == {
            "node": "fix",
            "blocked_state": {"reason": "no staging", "since": "2025-12-29", "days_blocked": 3},
            "transitive_causes": [],
            "transitive_effects": ["deploy", "announce"],
            "impact_score": 2,
        }
        assert blocked["blockers"][1]["blocked_state"]["reason"] == "unknown"
        totals = {
            "total_blockers": 2,
            "high_priority_count": 2,
            "average_days_blocked": 17,
            "oldest_blocker": {"days": 31},
        }
        assert blocked["metadata"] == totals
        assert (await memory.blocked("2025-12-29"))["metadata"]["total_blockers"] == 1
        compared = bare(await memory.alternatives("where to host"))
        assert compared["alternatives"][1] == {
            "content": "managed service",
            "chosen": True,
            "rationale": "no pager",
            "decided_on": "2025-12-01",
            "tensions": [{"axis": "control vs toil", "source": "managed service", "target": "lock-in"}],
        }
        assert compared["decision_summary"] == {
            "chosen": "managed service",
            "rationale": "no pager",
            "rejected": ["rented rack"],
            "key_factors": ["control vs toil"],
        }


async def test_a_name_that_matches_nothing_or_too_much_gets_candidates(project):
    async with memory_of(project) as memory:
        await memory.import_(HOSTING)
        outage = (await memory.why("outage"))["target"]["id"]
        assert (await memory.why(outage[:8]))["target"]["id"] == outage
        for near in ("outgae", "x" + outage[1:]):
            with pytest.raises(NotFoundError, match=f"Nearest: {outage[:12]}"):
                await memory.why(near)
        with pytest.raises(ReactorError, match="2 nodes match"):
            await memory.why("managed service")
        with pytest.raises(ReactorError, match="is not a question"):
            await memory.alternatives(outage)


async def test_walks_list_each_node_once_and_agree_with_networkx(tmp_path):
    for seed in range(16):
        chance = random.Random(seed)
        async with memory_of(Project(tmp_path / f"{seed}")) as memory:
            pairs = [chance.sample(range(12), 2) for _ in range(20)]
            graph = networkx.DiGraph([[f"n{n}" for n in (pair if seed % 2 else sorted(pair))] for pair in pairs])
            await memory.import_("\n".join(f"{a} -> {b}" for a, b in graph.edges))
            for node in graph:
                why, impact = await memory.why(node), (await memory.what_if(node))["impact_tree"]
                found = [(i["content"], i["depth"]) for items in impact.values() for i in items]
                assert sorted([(node, 0), *found]) == sorted(networkx.shortest_path_length(graph, node).items())
                above = networkx.ancestors(graph, node)
                assert why["metadata"]["total_ancestors"] == len(above)
                assert networkx.is_simple_path(graph, chain := [*contents(why["causal_chain"]), node])
                assert chain[0] == why["root_cause"]["content"]
                if not seed % 2:
                    assert why["metadata"]["max_depth"] == networkx.dag_longest_path_length(
                        graph.subgraph({node, *above})
                    )


async def test_a_long_ladder_is_walked_without_recursion_or_a_visit_per_path(project):
    async with memory_of(project) as memory:
        await memory.import_("\n".join(f"s{n} -> {side}{n} -> s{n + 1}" for n in range(700) for side in "lr"))
        assert (await memory.why("s700"))["metadata"] == {
            "total_ancestors": 2100,
            "max_depth": 1400,
            "has_multiple_paths": True,
        }


async def test_a_decision_against_an_earlier_one_is_a_tension_and_both_are_kept(project):
    async with memory_of(project) as memory:
        async with memory.notes() as notes:
            question = notes.question("queue?")
            first, second = notes.alternative(question, "a table"), notes.alternative(question, "a broker")
            notes.decide(second, "fast")
        async with memory.notes() as notes:
            notes.decide("a table", "one thing less to run")
        compared = await memory.alternatives(question)
        assert [option["rationale"] for option in compared["alternatives"]] == ["one thing less to run", "fast"]
        assert compared["decision_summary"]["chosen"] == "a table"
        assert bare(await memory.tensions())["tensions_by_axis"] == {
            "earlier vs later decision": [{"source": "a table", "target": "a broker"}]
        }
        async with memory.notes() as notes:
            notes.clear(first, "decided")
        assert (await memory.alternatives(question))["decision_summary"]["chosen"] == "a broker"


@pytest.mark.parametrize(
    ("note", "said"),
    [
        ({"op": "relate", "source": "kept", "target": "missing"}, "no reasoning node"),
        ({"op": "relate", "source": "kept", "target": "kept", "type": "tension"}, "needs an axis"),
        ({"op": "add", "content": "x", "type": "alternative", "question": "kept"}, "Only a question"),
        ({"op": "add", "content": " "}, "malformed"),
        ({"op": "add", "content": "x", "type": "idea"}, "malformed"),
        ({"op": "mark", "node": "kept", "state": "decided"}, "needs its `rationale`"),
        ({"op": "mark", "node": "kept", "state": "blocked", "fields": {"reason": "r", "since": "soon"}}, "a date"),
    ],
)
async def test_one_bad_note_stores_none(project, note, said):
    async with memory_of(project) as memory:
        with pytest.raises(ReactorError, match=said):
            await memory.record([{"op": "add", "content": "kept"}, note])
        assert memory.status()["nodes"] == 0


async def test_use_promotes_once_a_session_and_neglect_archives_all_but_the_proven(project):
    project.gateway()
    async with project.open(clock=(clock := SimulatedClock())) as r:
        memory, agent = r.memory, {tool.name: tool.function for tool in agent_tools(r)}
        await memory.import_('used -> also\n[blocked(reason: "r", since: "2026-01-01")] idle <- used\nidle ><[x] other')

        def usage():
            return {m["content"]: (m["frequency"], m["tier"]) for m in memory.search("")["matches"]}

        await memory.why("also")
        assert usage()["used"] == (1, "current")
        tiers = []
        for _ in range(4):
            await agent["query_why"]("also")
            await agent["query_why"]("also")
            tiers.append(usage()["used"])
            await memory.wrap()
        assert tiers == [(2, "developing"), (3, "proven"), (4, "proven"), (5, "foundation")]
        await clock.advance(days=4)
        assert memory.status()["garden"] == {"growing": 0, "resting": 4, "dormant": 0}
        await clock.advance(days=4)
        before = graph_of(memory)
        assert memory.recall()["text"] == "used\n  -> also\n"
        assert contents((await memory.wrap())["archived"]) == ["idle", "other"]
        assert ((await memory.blocked())["blockers"], (await memory.tensions())["tensions_by_axis"]) == ([], {})
        assert json.loads(memory.export("graph", archive=True))["states"] == before["states"]
        with pytest.raises(NotFoundError, match="reactor memory restore"):
            await memory.why("idle")
        await memory.restore("idle", "other")
        assert graph_of(memory) == before
        started = await memory.start()
        assert (started["blockers"]["metadata"]["total_blockers"], usage()["idle"]) == (1, (3, "proven"))
        events = [entry["event"] for entry in memory.audit(node_id=before["states"][0]["node_id"])["entries"]]
        assert [e for e in events if "create" not in e] == [
            "state_change",
            "prune",
            "graduation",
            "restore",
            "graduation",
        ]
        assert memory.verify()["valid"]


async def test_recall_takes_the_proven_first_then_follows_its_strategy_within_any_budget(project):
    uses = {"proven one": (3, "proven", 1), "developed": (2, "developing", 27), "often used": (9, "current", 26)}
    uses |= {"just now": (1, "current", 31), "disk space": (1, "current", 28), "asleep": (20, "developing", 2)}
    nodes = [{"id": name, "type": "statement", "content": name} for name in uses]
    temporal = {
        name: {"createdAt": "2025-12-01", "lastTouched": f"2025-12-{day:02}", "frequency": frequency, "tier": tier}
        for name, (frequency, tier, day) in uses.items()
    }
    file = {"flowscript_memory": "1.0.0", "ir": {"version": "1.0.0", "nodes": nodes}, "temporal": temporal}
    async with memory_of(project, SimulatedClock()) as memory:
        await memory.import_(json.dumps(file), "m.json")
        seconds = {
            "tier-priority": "developed",
            "recency": "just now",
            "frequency": "often used",
            "relevance": "disk space",
        }
        for strategy, second in seconds.items():
            assert memory.recall(6, strategy, "Disk is full")["nodes"] == ["proven one", second]
            assert "asleep" not in memory.recall(100, strategy, "asleep")["text"]
        await memory.import_(HOSTING)
        sizes = [len(memory.recall(budget)["text"]) for budget in range(0, 200, 3)]
        assert all(size <= 12 * n for n, size in enumerate(sizes))
        assert sizes[-1] == len(memory.export()) - len("asleep\n")
