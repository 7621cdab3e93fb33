"""`eval`: scoring a node against its cases, and trying a change before it is paid for."""

import pytest
from support.endpoint import Raw
from support.judging import KIND, TICKETS, desk, sort, triage

from reactor import ReactorError

LABELS = [{"key": "t1", "kind": "outage"}, {"key": "t2", "kind": "billing"}, {"key": "t3", "kind": "outage"}]
MORE = [{"id": "t5", "text": "No page loads"}, {"id": "t6", "text": "Thanks"}]


def better(project):
    return (project.folder / "triage.prose.md").read_text().replace(KIND, KIND + ". An outage is down, or that fails")


def test_a_candidate_is_scored_beside_the_contract_and_its_answers_serve_when_it_is_adopted(project, endpoint):
    desk(project, endpoint)
    project.configure(endpoint, budget={"rate": 1000})
    project.ingest("feed", TICKETS + MORE)
    project.cli("correct", "triage", project.write("labels.csv", "key,kind\nt1,outage\nt2,billing\nt3,outage\n"))
    found = project.cli("eval", "triage", "--json", "--min", "95%", code=1).json
    assert (found["cases"], found["right"], found["tokens"], len(endpoint.requests)) == (3, 2, 0, 6)
    assert found["fields"]["kind"]["confusion"] == {"billing": {"billing": 1}, "outage": {"outage": 1, "other": 1}}

    before, candidate = project.show("triage"), project.folder.parent / "candidate.md"
    candidate.write_text(better(project))
    trial = "eval", "triage", "--contract", candidate, "--sample", "2"
    found = project.cli(*trial, "--min", "95%", "--json").json
    assert [found[name] for name in ("right", "mended", "broke", "sampled", "tokens")] == [3, 1, 0, 2, 500]
    assert found["changed"] == ("t5" in [row["key"] for row in found["rows"]])
    assert found["all"] == {"instances": 6, "calls": 1, "tokens": 100, "usd": 0.1}
    printed = project.cli(*trial).out
    assert "too few cases" in printed
    assert ["mended", "t3", "kind", "outage", "other", "outage"] in [line.split() for line in printed.splitlines()]
    assert (project.show("triage"), len(endpoint.requests)) == (before, 11)
    assert project.cli("receipts", "cost", "--json").json["bySurpriseCause"]["trial"]["calls"] == 5

    project.write("triage.prose.md", candidate.read_text())
    project.cli("run")
    assert (project.show("alarm"), len(endpoint.requests)) == ({"count": 3}, 12)
    assert project.replays()


async def test_another_model_is_tried_and_each_truth_names_its_own(project, endpoint):
    desk(project, endpoint)
    endpoint.script = lambda seen: sort(seen) | ({"kind": "other"} if seen.body["model"] == "cheap" else {})
    async with project.open() as r:
        await r.ingest("feed", TICKETS)
        await r.correct("triage", LABELS)
        assert (await r.eval("triage", model="cheap", estimate=True))["calls"] == 3
        found = await r.eval("triage", model="cheap")
        assert (found["baseline"]["right"], found["right"], found["broke"], found["calls"]) == (2, 0, 2, 3)
    project.configure(endpoint, model={"render_model": "cheap"})
    project.ingest("feed", MORE)
    models = {"scripted": 4, "cheap": 2}
    assert project.cli("status", "--json").json["nodes"][1]["models"] == models
    assert project.cli("receipts", "cost", "--json").json["models"] == {"triage": models}
    assert "cheap" in project.cli("inspect", "triage[t5]").out
    assert project.cli("inspect", "triage[t3]", "--json").json["models"] == {"scripted": 1}


async def test_a_trial_keeps_to_the_budget_and_counts_no_case_that_got_no_answer(project, endpoint):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", TICKETS)
        await r.correct("triage", LABELS)
        endpoint.script = lambda seen: Raw(400, {"error": {"message": "no such model"}})
        found = await r.eval("triage", model="absent")
        assert (found["ok"], found["cases"], found["unanswered"]) == (False, 0, 3)
        assert "no such model" in found["rows"][0]["reason"]
    project.configure(endpoint, budget={"tokens_per_day": 400})
    asked = len(endpoint.requests)
    async with project.open() as r:
        found = await r.eval("triage", contract=better(project))
    assert (found["unanswered"], len(endpoint.requests)) == (3, asked)
    assert "budget" in found["rows"][0]["reason"]


async def test_a_clear_gain_is_called_one_and_no_case_is_shown_its_answer(project, endpoint):
    desk(project, endpoint)
    triage(project, runtime=["`pure`: false"])
    async with project.open() as r:
        await r.ingest("feed", [{"id": n, "text": f"{n} loads"} for n in range(6)])
        await r.correct("triage", [{"key": n, "kind": "outage", "summary": "the answer"} for n in range(6)])
        endpoint.script = lambda seen: sort(seen) | {"summary": "the answer"}
        found = await r.eval("triage", contract=better(project).replace("name: triage\n", ""))
    assert (found["mended"], found["verdict"], found["tooFew"]) == (6, "better", False)
    assert not any("the answer" in seen.text for seen in endpoint.requests)


async def test_a_trial_that_makes_no_sense_is_refused_before_any_call(project, endpoint):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", TICKETS[0])
        for node, options, cause in [
            ("alarm", {}, "nothing to score"),
            ("triage", {"sample": -1}, "0 or more"),
            ("triage", {"min": 95}, "from 0 to 1"),
            ("triage", {"contract": better(project).replace("name: triage", "name: other")}, "no contract for"),
            ("triage", {"contract": better(project).replace("(string)", "(strnig)")}, "not a type"),
            ("triage", {"contract": better(project) + "\n### Runtime\n- `python`: os:getcwd\n"}, "may not add"),
        ]:
            with pytest.raises(ReactorError, match=cause):
                await r.eval(node, **options)
        assert not (await r.eval("triage", min=0.5))["ok"]
    assert len(endpoint.requests) == 1


async def test_a_reduction_in_parts_is_corrected_and_tried_and_its_parts_are_paid_for_once(
    project, endpoint, small_cache
):
    project.gateway()
    path = project.node(
        "gist", requires=["`items` from `feed` in parts"], maintains=["`gist` (string)", "`n` (integer)"]
    )
    async with project.open() as r:
        await r.ingest("feed", [{"id": n, "text": f"{n} " * 400} for n in range(30)])
        await r.correct("gist", {"n": 30})
        calls, candidate = len(endpoint.requests), path.read_text().replace("(string)", "(string): in brief")
        assert (await r.eval("gist", contract=candidate, estimate=True))["calls"] == calls > 2
        found = await r.eval("gist", contract=candidate)
        assert (found["cases"], found["right"], found["calls"]) == (1, 0, calls)
    path.write_text(candidate)
    async with project.open() as r:
        # The last call is shown the prior truth, which the case was not.
        assert (r.truth("gist"), len(endpoint.requests)) == ({"gist": "scripted", "n": 30}, 2 * calls + 1)
    assert project.replays()


def test_diff_of_a_keyed_node_covers_all_that_its_last_change_moved(project, endpoint):
    desk(project, endpoint)
    project.ingest("feed", TICKETS + MORE)
    project.write("triage.prose.md", better(project))
    project.cli("run")
    changed = [change["path"] for change in project.cli("diff", "triage", "--json").json["changes"]]
    assert changed == [["t3", "kind"], ["t3", "urgent"], ["t5", "kind"], ["t5", "urgent"]]


async def test_a_sentence_that_was_only_confirmed_may_be_worded_otherwise(project, endpoint):
    desk(project, endpoint)
    sentence = {"kind": "other", "summary": "The customer has something to say."}
    endpoint.answers(sentence)
    async with project.open() as r:
        await r.ingest("feed", TICKETS[:3])
        own = {"key": "t2", "kind": "other", "summary": "A person wrote this one for it."}
        await r.correct("triage", [sentence | {"key": "t1"}, own, {"key": "t3", "summary": sentence["summary"]}])
        endpoint.answers(sentence | {"summary": "There is something that they say."})
        found = await r.eval("triage", model="another")
    assert [row["outcome"] for row in found["rows"]] == ["right", "wrong", "broke"]
    assert (found["reworded"], found["fields"]["summary"]) == (1, {"cases": 3, "right": 0})


@pytest.mark.parametrize(
    ("confirmed", "given"),
    [
        ("12 High Street, Little Town, Kent", "12 High Street, Great Town, Kent"),
        ("The customer is owed 40 pounds by us.", "The customer is owed 400 pounds by us."),
        ("The customer has something to say.", ""),
    ],
)
async def test_copied_words_another_figure_or_no_words_are_no_rewording(project, endpoint, confirmed, given):
    desk(project, endpoint)
    endpoint.answers({"kind": "other", "summary": confirmed}, {"kind": "other", "summary": given})
    async with project.open() as r:
        await r.ingest("feed", {"id": "t1", "text": "Send it to 12 High Street\nLittle Town\nKent."})
        await r.correct("triage", {"kind": "other", "summary": confirmed}, key="t1")
        found = await r.eval("triage", model="another", min=0.95)
    assert (found["right"], found["broke"], found["ok"]) == (0, 1, False)


async def test_with_enough_cases_a_candidate_that_does_as_well_is_called_alike(project, endpoint):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", [{"id": n, "text": "down"} for n in range(40)])
        for cases, verdict in ((10, "too few"), (40, "alike")):
            await r.correct("triage", [{"key": n, "kind": "outage"} for n in range(cases)])
            found = await r.eval("triage", model="cheap")
            assert (found["right"], found["verdict"], found["tooFew"]) == (cases, verdict, cases == 10)
    assert "are alike" in project.cli("eval", "triage", "--model", "cheap").out


async def test_an_old_case_is_sent_without_what_only_now_leaves_out(project, endpoint):
    project.gateway()
    project.node("triage", requires=["each `items` from `feed`"], maintains=[KIND])
    async with project.open() as r:
        await r.ingest("feed", {"id": "t1", "text": "No page loads", "iban": "DE02"})
        await r.correct("triage", {"kind": "outage"}, key="t1")
    project.node("triage", requires=["each `items` from `feed` only `text`"], maintains=[KIND])
    del endpoint.requests[:]
    async with project.open() as r:
        assert (await r.eval("triage"))["cases"] == 1
    assert endpoint.requests
    assert all(seen.inputs == {"feed.items": {"text": "No page loads"}} for seen in endpoint.requests)
