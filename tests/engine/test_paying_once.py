"""No request is paid for twice, and no repair is bought that cannot help. Calls go to the scripted endpoint."""

import json

import pytest
from support.clock import SimulatedClock
from support.endpoint import Raw, completion
from support.endpoint import calls as tool_call
from support.scripts import function, scripted
from support.workflows import flow

EACH, ALL = ["each `items` from `feed`"], ["`items` from `feed`"]
LINE, SHORT = "`line` (string)", "postcondition: `size(truth.line) <= 5`"


def out(project, *maintains, name="out", requires=EACH, **sections):
    project.gateway()
    project.node(name, requires=requires, maintains=maintains, **sections)


def items(count, **fields):
    return [{"id": f"k{n}", "n": n} | fields for n in range(count)]


@pytest.mark.parametrize("requires", [EACH, ALL])
def test_an_edit_that_the_model_would_not_see_costs_nothing(project, endpoint, requires):
    out(project, LINE, "`old.mark` = `1`", requires=requires)
    project.ingest("feed", items(3))
    paid = len(endpoint.requests)
    out(project, LINE, "`length` = `size(truth.line)`", requires=requires)
    assert project.cli("what-if", "--json").json["tokens"]["at_most"] == 0
    assert project.cli("run", "--json").named("rendered")
    assert project.show("out", *["--key", "k1"] * (requires is EACH)) == {"line": "scripted", "length": 8}
    assert len(endpoint.requests) == paid
    out(project, LINE, "`length` = `size(truth.line)`", requires=requires, goal="Be kind.")
    project.cli("run")
    assert len(endpoint.requests) == 2 * paid
    assert project.replays()


def test_an_earlier_answer_is_reused_across_edits_and_restarts_until_it_is_forced(project, endpoint):
    endpoint.script = lambda seen: {"line": f"call {len(endpoint.requests)}"}
    out(project, LINE)
    for n in (1, 2):
        project.ingest("feed", {"id": "a", "n": n})
    out(project, LINE, "`n` = `item.n`")
    project.ingest("feed", {"id": "a", "n": 1})
    assert project.show("out") == {"a": {"line": "call 1", "n": 1}}
    project.cli("trigger", "out", "--force")
    assert project.show("out") == {"a": {"line": "call 3", "n": 1}}
    assert project.replays()


@pytest.mark.parametrize("body", ["script", "approval"])
def test_a_computed_field_in_a_function_or_a_draft_costs_nothing(project, endpoint, body):
    for more in ([], ["`n` = `1`"]):
        if body == "script":
            function(project, returns=[LINE, "`other` (string)", *more])
            scripted(project, 'let got = call shout\n  text: "a"\nreturn got.line', name="out")
        else:
            out(project, LINE, *more, runtime=["`approval`: Send it?"])
        report = project.cli("run", "--json") if more else project.ingest("feed", items(1))
        assert report.named("rendered" if body == "script" else "suspended")[-1].startswith("out")
    assert len(endpoint.requests) == 1
    assert project.replays()


async def test_identical_requests_under_way_at_once_are_one_call(project, endpoint):
    for name in ("one", "two", "three"):
        out(project, LINE, name=name)
    async with project.open() as r:
        report = await r.ingest("feed", items(2))
    assert (len(report.rendered), len(endpoint.requests), report.cost.calls) == (7, 2, 2)
    assert project.replays()


@pytest.mark.parametrize("requires", [EACH, ALL])
def test_a_new_postcondition_is_paid_for_only_where_it_fails(project, endpoint, requires):
    endpoint.answers({"line": "rather long"}, {"line": "short"})
    for checks, calls in [([], 1), (["postcondition: `size(truth.line) < 50`"], 1), ([SHORT], 2)]:
        out(project, LINE, *checks, requires=requires)
        project.ingest("feed", items(1))
        assert len(endpoint.requests) == calls
    assert project.replays()


async def test_an_edit_under_a_cadence_costs_nothing_and_does_not_put_off_the_tick(project, endpoint):
    clock = SimulatedClock()
    out(project, LINE, continuity=["every `1h`"])
    async with project.open(clock=clock) as r:
        await r.ingest("feed", {"id": "a"})
    out(project, LINE, "`length` = `size(truth.line)`", continuity=["every `1h`"])
    for minutes, calls in [(50, 1), (20, 2)]:
        await clock.advance(minutes=minutes)
        async with project.open(clock=clock) as r:
            assert (r.truth("out[a]")["length"], len(endpoint.requests)) == (8, calls)
    assert project.replays()


async def test_a_node_with_a_cadence_takes_no_old_answer(project, endpoint):
    out(project, LINE, continuity=["every `1h`"])
    async with project.open(clock=SimulatedClock()) as r:
        for n in (1, 2, 1):
            await r.ingest("feed", {"id": "a", "n": n})
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize("requires", [EACH, ALL])
async def test_an_answer_is_not_bought_again_when_its_repair_meets_an_outage(project, endpoint, requires):
    out(project, LINE, SHORT, requires=requires)
    endpoint.answers({"line": "far too long"}, Raw(503, {"error": "down"}), {"line": "ok"})
    async with project.open() as r:
        assert len((await r.ingest("feed", {"id": "a"})).rendered) == 2
    assert ["refused" in seen.message for seen in endpoint.requests] == [False, True, True]


@pytest.mark.parametrize(("requires", "calls"), [(EACH, 4), (ALL, 2)])
def test_a_refusal_stands_until_something_changes_and_waste_shows_it(project, endpoint, requires, calls):
    out(project, LINE, SHORT, requires=requires)
    project.ingest("feed", items(2), code=1)
    assert project.cli("run", "--json", code=1).named("failed")
    assert len(endpoint.requests) == calls
    found = project.cli("waste", "--json").json
    assert [(row["node"], row["calls"]) for row in found["refused"]] == [("out", calls)]
    assert found["wasted"]["tokens"] == 100 * calls
    assert "size(truth.line) <= 5" in project.cli("waste").out
    project.cli("trigger", "out", code=1)
    assert len(endpoint.requests) == 2 * calls
    project.configure(endpoint, model={"render_model": "another"})
    project.cli("run", code=1)
    assert len(endpoint.requests) == 3 * calls
    project.ingest("feed", {"id": "k0", "n": 9}, code=1)
    assert len(endpoint.requests) == 3 * calls + 2
    assert project.replays()


@pytest.mark.parametrize("body", ["cut off", "script", "workflow"])
async def test_every_answer_that_will_not_do_is_bought_once(project, endpoint, body):
    endpoint.answers(completion("{", finish="length") if body == "cut off" else "no JSON")
    if body == "script":
        function(project)
        scripted(project, 'try:\n  call shout\n    text: "a"\ncatch:\n  throw "it gave up"', name="out")
    else:
        project.write("w.json", json.dumps(flow("w", {"a": {"prompt": "Reply.", "outputKey": "line"}})))
        out(project, LINE, **{"runtime": ["`workflow`: w.json"]} if body == "workflow" else {})
    async with project.open() as r:
        assert (await r.ingest("feed", {"id": "a"})).failed
    paid = len(endpoint.requests)
    async with project.open() as r:
        assert len(endpoint.requests) == paid > 0
        await r.trigger("out")
    assert len(endpoint.requests) == 2 * paid


def test_a_refused_key_is_tried_again_at_the_next_start(project, endpoint):
    out(project, LINE, SHORT, requires=ALL)
    endpoint.answers({"line": "far too long"}, Raw(401, {"error": "bad key"}), {"line": "ok"})
    project.ingest("feed", items(1), code=1)
    assert project.cli("run", "--json").named("rendered") == ["out"]


@pytest.mark.parametrize(("status", "requests", "truth"), [(401, 3, {"line": "ok"}), (400, 2, None)])
async def test_a_restart_never_pays_for_a_failed_sessions_turns_again(project, endpoint, status, requests, truth):
    def look() -> str:
        """Looks."""
        return "nothing"

    out(project, LINE, requires=ALL)
    endpoint.answers(tool_call("look"), Raw(status, {"error": "no"}), {"line": "ok"})
    async with project.open(tools={"out": [look]}) as r:
        await r.ingest("feed", items(1))
    async with project.open(tools={"out": [look]}) as r:
        assert (len(endpoint.requests), r.truth("out")) == (requests, truth)


@pytest.mark.parametrize(
    ("line", "calls"),
    [
        ("`size` = `size(item.bdy)`", 0),
        ("postcondition: `item.n > 5`", 0),
        ("postcondition: `size(truth.line) > 0 && item.n > 5`", 0),
        ("`n` = `item.n`\n- postcondition: `truth.n > 5`", 0),
        ("`both` = `truth.line + item.bdy`", 1),
        ("postcondition: `truth.line > item.n`", 1),
        ("postcondition: `size(truth.line) < double(item.id)`", 1),
        ("`share` = `size(truth.line) / item.none`", 1),
        ("postcondition: `double(truth.line) < item.n`", 2),
        ("`share` = `item.n / (size(truth.line) - 8)`", 2),
        ("postcondition: `size(truth.line) < item.n`", 2),
        ('`team` = `{"bug": "engineering"}[truth.line]`', 2),
        ("postcondition: `truth.aside != ''`", 2),
    ],
)
async def test_only_a_fault_of_the_models_is_paid_for_and_repaired(project, endpoint, line, calls):
    out(project, LINE, "`aside` (string, optional)", line)
    endpoint.answers({"line": "scripted", "aside": None})
    async with project.open() as r:
        assert (await r.ingest("feed", {"id": "a", "n": 1, "none": 0})).failed == ["out[a]"]
        assert len(endpoint.requests) == calls
    assert project.replays()


@pytest.mark.parametrize(
    "stray",
    [{"room:": "hall", "rows": []}, {"rows": [{"id": "a", "nmae": "x"}]}, {"rows": {"a": {"id": "a", "nmae": "x"}}}],
)
async def test_a_stray_field_gets_a_repair(project, endpoint, stray):
    rows = ["#### rows", "keyed by `id`", "`id` (string)", "`name` (string, optional)"]
    out(project, "`room` (string, optional)", "`count` = `size(truth.rows)`", *rows)
    endpoint.answers(stray, {"room": "hall", "rows": [], "count": 7})
    async with project.open() as r:
        await r.ingest("feed", {"id": "a"})
        assert r.truth("out", "a") == {"room": "hall", "rows": {}, "count": 0}
    assert "a field that was not asked for" in endpoint.requests[1].message
