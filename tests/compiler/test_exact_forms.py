"""A line that starts as an exact form is understood to its end, or refused."""

import pytest
from support.compiling import compiled, errors, inputs, report_of

TICKETS = ["#### items", "keyed by `id`", "`body` (string)", "`data` (any, optional)", "immaterial: `seen_at`"]


def locked(project):
    return compiled(project, "--offline")[1]


def test_latest_by_is_for_its_collection_or_for_all(project):
    project.gateway(
        "a", ["latest by `at`", "#### x", "#### y", "latest by `meta.version`", "#### z", "latest by arrival"]
    )
    project.gateway("b", ["latest by `at`"], runtime=["`fold`: latest"])
    nodes = locked(project)
    assert nodes["a"]["latest_by"] == {"x": ["at"], "y": ["meta", "version"], "z": []}
    assert nodes["b"]["latest_by"] == {"": ["at"]}
    assert "latest by" not in str(nodes["a"]["words"])
    project.node("c", maintains=["`v` = `1`", "latest by `v`"])
    assert [(d["code"], d["node"]) for d in project.diagnostics(code=1)] == [("bad_form", "c")]


def test_complete_and_timeout_leave_the_fingerprint_alone(project):
    project.node("a", maintains=["`v` = `1`"])
    before = locked(project)["a"]
    project.node("a", maintains=["`v` = `1`"], runtime=["`complete`: true", "`timeout`: 90s"])
    after = locked(project)["a"]
    assert (after["complete"], after["timeout"], after["fingerprint"]) == (True, 90, before["fingerprint"])


@pytest.mark.parametrize(
    "need",
    [
        "each `items` from `inbox` where `item.open` and `item.vip`",
        "each `items` from `inbox` where item.open",
        "each `items` from `inbox` whre `item.open`",
        "each `items` from `inbox` split by heading",
        "each `items` from `inbox`, grouped by team",
        "each `items` from `inbox` (where `item.open`)",
        "each `items` from `inbox`\n  - where `item.open`",
        "each `items` in `inbox`",
        "each items from inbox that are open",
        "each pair of a ticket from `inbox` and a notice from `news`",
        "for each ticket in `inbox`, the notices",
        "`items` from `inbox` that are open",
        "`items` from `inbox` if `item.open`",
        "`items` from `inbox`, only the open ones",
        "`items` from `inbox` where `item.open` sorted by `item.at`",
        "each `items` from `inbox` — by `team`",
        "`inbox` where the status is open",
        "`inbox` grouped by `team`",
        "`items` from inbox where `open`",
        "eahc `items` from `inbox`",
        "each `items` from `inbox` — only the open ones",
        "each `items` from `inbox`, open ones only",
        "each `items` from `inbox`. Skip closed ones.",
        "each `items` from `inbox` (grouped by team)",
        "`items` from `inbox` — one for each ticket",
        "each `items` from `inbox` where `item.open` (and `item.vip`)",
        "each `items` from `inbox` where `item.open`, and is urgent",
        "`items` from `inbox`; `news`",
        "`inbox` filter `open == true`",
        "the tickets of `inbox` where `item.open`",
    ],
)
def test_a_need_that_is_nearly_a_form_is_refused_with_the_form(project, need):
    project.gateway("inbox")
    project.gateway("news")
    project.node("reader", requires=[need], maintains=["`v` = `1`"])
    (found,) = errors(project)
    assert found["code"] == "bad_need"
    assert "each `facet` from `node` where `CEL`" in found["message"]


@pytest.mark.parametrize(
    ("section", "line", "shown"),
    [
        ("maintains", "`v` = size(inputs)", "`field` = `CEL`"),
        ("maintains", "`v` = `1` + `2`", "`field` = `CEL`"),
        ("maintains", "keyed by `a` and `b`", "keyed by `field`"),
        ("maintains", "`a` (string), `b` (number)", "`field` (type)"),
        ("maintains", "immaterial: `a` `b`", "immaterial: `a`, `b`"),
        ("continuity", "self-drivn: every 6h", "`self-driven`"),
        ("maintains", "keyed by sku", "keyed by `field`"),
        ("maintains", "keyd by `a`", "`keyed by`"),
        ("maintains", "latest by updated_at", "latest by `field`"),
        ("maintains", "imaterial: `a`", "`immaterial:`"),
        ("maintains", "immaterial `a`", "`immaterial:`"),
        ("maintains", "unordered: tags", "unordered: `a`, `b`"),
        ("maintains", "`a` to the nearest ten", "to the nearest 0.5"),
        ("maintains", "`a` (string, optinal)", "`optional`"),
        ("maintains", "postcondition: `truth.a > 0` and `truth.b > 0`", "postcondition: `CEL`"),
        ("maintains", "postcondition: truth.a > 0", "postcondition: `CEL`"),
        ("continuity", "self-driven: every 6", "every 6h"),
        ("continuity", "self-driven: every 6h30m", "every 6h"),
        ("continuity", "self-driven: every 6h on weekdays", "every 6h"),
        ("continuity", "self-driven: cron `0 9 * * *` in Paris time", "Europe/Paris"),
        ("runtime", "`debounce`: 1m 30s", "`debounce`: value"),
        ("runtime", "`pure` = true", "`pure`: value"),
        ("runtime", "`modle`: small", "`model`"),
    ],
)
def test_any_other_line_that_is_nearly_a_form_is_refused_with_the_form(project, section, line, shown):
    project.node("note", **{section: [line]})
    (found,) = errors(project)
    assert found["line"] == 8
    assert shown in found["message"]


@pytest.mark.parametrize(
    ("sections", "meant"),
    [
        ({"requires": ["`inbx`"]}, "`inbox`"),
        ({"requires": ["each `items` from `inbx`"]}, "`inbox`"),
        ({"requires": ["`inbx.items`"]}, "`inbox`"),
        ({"requires": ["`itmes` from `inbox`"]}, "`items`"),
        ({"requires": ["the open tickets from `inobx`"]}, "`inbox`"),
        ({"requires": ["`inbx`: the tickets"]}, "`inbox`"),
        ({"requires": ["the tickets from inbx"]}, "`inbox`"),
        ({"sources": ["the tickets in `inbox`"], "maintains": ["`v` (string)"]}, "`### Requires`"),
        ({"require": ["`inbox`"]}, "`### Requires`"),
        ({"inputs": ["the tickets"]}, "`### Requires`"),
        ({"given": ["each `items` from `inbox`"]}, "`### Requires`"),
        ({"goal": "A digest.\n\n**Requires**\n\n- the tickets"}, "`### Requires`"),
        ({"maintain": ["`v` (string)"]}, "`### Maintains`"),
        ({"requires": ["`inbox`"], "fields": ["`v` (string)"]}, "`### Maintains`"),
        ({"continuty": ["every 6h"]}, "`### Continuity`"),
        ({"kind": "gatway"}, "`gateway`"),
        ({"kind": "gateway", "maintains": ["`seen_at` (string)", "immaterial: `seen_t`"]}, "`seen_at`"),
        ({"kind": "gateway", "maintains": ["`order_no` (string)", "keyed by `orderno`"]}, "`order_no`"),
    ],
)
def test_a_near_miss_of_a_name_is_an_error_with_the_nearest(project, sections, meant):
    project.gateway("inbox")
    project.node("reader", **sections)
    (found,) = errors(project)
    assert f"Did you mean {meant}?" in found["message"]


def test_a_contract_with_no_sections_is_refused_and_a_file_that_holds_others_is_not(project):
    project.write("all.prose.md", "# Everything\n\n## one\n\n### Maintains\n\n- `v` = `1`\n")
    assert list(locked(project)) == ["one"]
    project.write("digest.prose.md", "Summarise the inbox.\n")
    assert [found["code"] for found in errors(project)] == ["no_sections"]


@pytest.mark.parametrize("name", ["urgent.md", "urgent.prose.md.txt", "urgent-prose.md", "urgent.porse.md"])
def test_a_contract_under_another_file_name_is_named(project, name):
    project.gateway()
    project.write("README.md", "# Notes\n\n```\n### Maintains\n```\n\n### Goal\n\nTo explain.\n")
    assert report_of(project, "--offline")["diagnostics"] == []
    project.write(name, "### Requires\n\n- `feed`\n\n### Maintains\n\n- `v` = `1`\n")
    (found,) = errors(project)
    assert found["file"] == name
    assert "Did you mean `urgent.prose.md`?" in found["message"]


def test_a_node_that_needs_only_what_is_outside_waits_and_says_so(project, endpoint):
    project.node("prices", requires=["`data/prices.csv`"], maintains=["`note` (string)"])
    project.cli("run")
    assert endpoint.requests == []
    checked = project.cli("compile", "--check")
    assert "nothing provides `data/prices.csv`" in checked.err
    assert "Waiting, with nothing to read: prices." in checked.out
    assert project.cli("status", "--json").json["nodes"][0]["state"] == "waiting"


@pytest.mark.parametrize("more", [[], ["`n` (integer)"], ["`twice` = `item.n * 2`"]])
def test_a_computed_field_with_its_facets_name_is_the_collection(project, more):
    project.gateway()
    pairs = '`pairs` = `values(inputs["feed.items"]).map(i, {"name": i.id, "n": i.n})`'
    project.node("pairs", requires=["`items` from `feed`"], maintains=["#### pairs", "keyed by `name`", pairs, *more])
    project.ingest("feed", {"id": "a", "n": 2}, "--offline")
    assert project.show("pairs") == {"pairs": {"a": {"name": "a", "n": 2} | ({"twice": 4} if "=" in str(more) else {})}}


@pytest.mark.parametrize(
    ("need", "line", "code"),
    [
        ("each `items` from `inbox`", "`v` = `has(item.seen_at)`", "immaterial"),
        ("each `items` from `inbox`", '`v` = `"seen_at" in item`', "immaterial"),
        ("each `items` from `inbox` where `has(item.seen_at)`", "`v` = `1`", "immaterial"),
        ("each `items` from `inbox` by `item.seen_at`", "`v` = `1`", "immaterial"),
        ("each `items` from `inbox` by `item.body`", "`v` = `values(item).map(t, t.seen_at)`", "immaterial"),
        ("`inbox`", "`v` = `values(inputs.inbox.items).filter(t, true).exists(t, t['seen_at'] > 1)`", "immaterial"),
        ("each `items` from `inbox`", "`v` = `size(item.bdy)`", "unknown_field"),
        ("each `items` from `inbox` where `item.Body != ''`", "`v` = `1`", "unknown_field"),
        (
            "`items` from `inbox`",
            "`v` = `inputs['inbox.items'].map(k, inputs['inbox.items'][k].boyd)`",
            "unknown_field",
        ),
        ("`items` from `inbox`", "`v` = `size(inputs['inbox.item'])`", "unknown_field"),
        ("`items` from `inbox`", "`v` = `size(inputs.inbox)`", "unknown_field"),
        ("`items` from `inbox`", "`v` = `size(inputs.items)`", "unknown_field"),
        ("`inbox`", "`v` = `size(inputs['inbox.items'])`", "unknown_field"),
        ("`inbox`", "postcondition: `truth.cuont > 0`", "unknown_field"),
        ("each `items` from `inbox`", "`v` = `[item.date, item.subject, has(item.body), item.data.seen_at]`", None),
        (
            "`items` from `inbox`",
            "`v` = `[inputs['inbox.items'].seen_at.body, [{'bdy': 1}].map(item, item.bdy)]`",
            None,
        ),
    ],
)
def test_cel_that_reads_what_it_can_never_find_is_refused(project, need, line, code):
    project.gateway("inbox", TICKETS)
    project.node("reader", requires=[need], maintains=["`count` = `1`", line])
    assert [found["code"] for found in errors(project)] == [code] * bool(code)


def test_a_node_reads_what_it_sets_aside_itself(project):
    project.gateway("inbox", [*TICKETS, "`seen` = `has(item.seen_at)`"])
    project.node("reader", requires=["each `items` from `inbox`"], maintains=["`v` = `item.seen`"])
    assert inputs(locked(project)["reader"]) == ["each inbox.items"]


def test_a_pattern_with_no_slots_is_called_like_a_function(project):
    delegation = "```prose\nreturn { said: word }\n```"
    project.node("retry-loop", "pattern", parameters=["`word`", "`tries` (default: 3)"], delegation=delegation)
    script = '```prose\nlet result = call retry-loop\n  word: "yes"\n  tries: 2\nreturn result\n```'
    project.node("note", maintains=["`said` (string)"], execution=script)
    project.cli("run", "--offline")
    assert project.show("note") == {"said": "yes"}


def test_a_trigger_route_feeds_its_gateway_unless_it_is_another_nodes(project):
    project.gateway("desk", receives=["POST /trigger/desk-actions"])
    with project.serving() as service:
        service.post("/trigger/desk-actions", {"id": "a"})
        assert list(service.get("/nodes/desk/truth")["items"]) == ["a"]
    project.gateway("desk-actions")
    assert [found["code"] for found in errors(project)] == ["bad_route"]


def test_a_filter_in_prose_is_said_to_filter_nothing(project):
    project.gateway("inbox")
    project.node("reader", requires=["the tickets of `inbox` that are open"], maintains=["`v` = `1`"])
    (found,) = report_of(project, "--offline")["diagnostics"]
    assert found["code"] == "unfiltered"


def test_a_blank_contract_waits(project, endpoint):
    project.write("later.prose.md", "")
    assert report_of(project, "--pin")["pinned"] == []
    project.cli("run")
    assert (endpoint.requests, report_of(project, "--check")["waiting"]) == ([], ["later"])


@pytest.mark.parametrize(
    "need",
    [
        "`items` from `inbox` — the only source of work",
        "`items` from `inbox` (read only)",
        "`items` from `inbox`: only this facet wakes it",
        "`items` from `inbox` → the work to do",
        "each `items` from `inbox` where `item.open`: only the open ones",
    ],
)
def test_a_remark_that_only_describes_a_need_is_accepted(project, need):
    project.gateway("inbox")
    project.node("reader", requires=[need], maintains=["`v` = `1`"])
    assert errors(project) == []


@pytest.mark.parametrize(
    "line", ["`m` = `truth.n` - 2", "keyed by `id` (and `n`)", "postcondition: `truth.n > 0`; `truth.n < 5`"]
)
def test_more_of_a_form_is_not_taken_for_a_remark(project, line):
    project.node("a", maintains=["#### rows", "`n` (number)", line])
    assert [found["code"] for found in errors(project)] == ["bad_form"]


def timed(project, section, line):
    project.write("a.prose.md", f"### Maintains\n- `v` = `1`\n### {section}\n- {line}\n")


@pytest.mark.parametrize(
    ("line", "cadences"),
    [
        ("input-driven; also self-driven: every 6h", [21600]),
        ("input-driven, and at least daily", [86400]),
        ("input-driven: the daily report wakes it", []),
        ("self-driven: 6h", [21600]),
        ("cron `0 9 * * *`; cron `0 17 * * *`", ["0 9 * * *", "0 17 * * *"]),
    ],
)
def test_every_cadence_on_a_line_is_kept(project, line, cadences):
    timed(project, "Continuity", line)
    assert [one.get("cron") or one["every"] for one in locked(project)["a"].get("cadences", [])] == cadences


@pytest.mark.parametrize(
    ("section", "line", "found"),
    [
        ("Schedule", "`0 0 9 * * *`", [("error", "bad_cadence")]),
        ("Schedule", "`0 9 * * *` (Paris time)", [("warning", "near_form")]),
        ("Cadence", "every 6h", [("error", "unknown_section")]),
        ("Goal", "self-driven: every 6h", [("error", "unknown_section")]),
        ("Rules", "immaterial: `v`", [("warning", "unknown_section")]),
        ("Exits", "stop when the queue is empty", []),
    ],
)
def test_a_form_that_would_do_nothing_is_reported(project, section, line, found):
    timed(project, section, line)
    assert [(one["severity"], one["code"]) for one in report_of(project, "--offline")["diagnostics"]] == found


def test_facets_may_stand_under_a_heading_of_their_own(project):
    project.write("plan.prose.md", "### Maintains\n- `notes` (string)\n### Facets\n#### accepted\nWhat passed.\n")
    project.node("reader", requires=["`accepted` from `plan`"], maintains=["`v` = `1`"])
    assert inputs(locked(project)["reader"]) == ["plan.accepted"]
