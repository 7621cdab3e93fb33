"""Reflex files as people write them, their faults, and the corners of CX."""

import pytest
from support.clock import SimulatedClock
from support.reflexes import BANKRUPT, Fired, business, entities, reflex

from reactor import ContractError

HEAD = "reflex:\n  name: watch\n  trigger:\n    cx: "
ONE = "(s:supplier)"
# What follows HEAD, with ^ where the fault is.
FAULTS = [
    ("bad_cx", "(s:supplier @status: ^bankrupt)"),
    ("bad_cx", '>\n      (s:supplier)\n\n      AND (s @a: "x: y" ^AND'),
    ("bad_cx", '"(s:supplier @a: \\"x\\") ^-> (t)"'),
    ("bad_cx", "(s:supplier) -[^:r*0..2]-> ()"),
    ("bad_cx", "(s:supplier @a: ^1e999)"),
    ("bad_cx", "(s:supplier^"),
    ("bad_cx", "(" * 17 + "^" + "(" * 5000),
    ("bad_duration", '(s:supplier) WITHIN ^"2 weeks" OF (s)'),
    ("bad_duration", f"{ONE}\n  cooldown: ^30"),
    ("bad_duration", f"{ONE}\n    filter: {{s.due: {{within: ^0d}}}}"),
    ("bad_cron", f"{ONE}\n    on: ^cron(61 * * * *)"),
    ("bad_cron", f"{ONE}\n    on: ^cron(* * * * * *)"),
    ("bad_on", f"{ONE}\n    on: ^node(supplier:changed)"),
    ("bad_yaml", f"{ONE}\n ^action: 1"),
    ("bad_url", f"{ONE}\n  action:\n    url: ^file:///tmp/x"),
    ("bad_reflex", f"{ONE}\n  ^action: {{payload: {{}}}}"),
    ("bad_aggregate", f"{ONE} AND ^COUNT(s IN (s)) > 1"),
    ("bad_correlation", f'{ONE} WITHIN "1d" OF ^NOT (s @a: 1)'),
    ("unknown_key", f"{ONE}\n  ^cooldwon: 1h"),
    ("unknown_operator", f"{ONE}\n    filter:\n      s.due: {{^before: 1d}}"),
    ("unknown_motif", "[^ours]"),
    ("unbound_filter", f"{ONE} AND NOT (s) -[]- (t:company)\n    filter:\n      ^t.due: {{eq: 1}}"),
    ("motif_cycle", "a\n---\nmotif:\n  id: a\n  cx: (s:supplier) AND ^$a"),
    ("duplicate", f"{ONE}\n---\nreflex:\n  name: ^watch\n  trigger: {{cx: x}}"),
    ("duplicate", f"{ONE}\n---\nreflex:\n  name: ^suppliers\n  trigger: {{cx: (:supplier)}}"),
    ("conflicting_types", f"{ONE} AND NOT ^(s:company)"),
    ("unequal_or", f"{ONE} OR ^(c:company)"),
    ("edge_transition", f"{ONE} -[:r ^@a: 1 -> 2]-> ()"),
]


async def errors(project):
    with pytest.raises(ContractError) as raised:
        async with project.open():
            pass
    return [d for d in raised.value.diagnostics if d.severity == "error"]


@pytest.mark.parametrize(("code", "marked"), FAULTS, ids=[code for code, _ in FAULTS])
async def test_a_bad_reflex_is_an_error_with_its_line_and_column(project, code, marked):
    business(project)
    before, after = (HEAD + marked).split("^")
    (project.folder / "bad.reflex.yml").write_text(before + after + "\n")
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    (error,) = await errors(project)
    assert (error.code, error.file, error.line, error.column) == (code, "bad.reflex.yml", line, column), error
    assert f"column {column}" in str(error)


async def test_motifs_that_double_are_refused_quickly(project):
    business(project)
    doubled = [f"- motif: {{id: m{n + 1}, cx: [m{n}, m{n}]}}\n" for n in range(40)]
    project.write("all.motif.yml", "- motif: {id: m0, cx: (s:supplier)}\n" + "".join(doubled))
    assert all("more than 200" in error.message for error in await errors(project))


@pytest.mark.parametrize(
    "written",
    [
        f"{BANKRUPT}  # which: ours",
        BANKRUPT.replace("-> (", "->\n      ("),
        f"\n      {BANKRUPT}",
        f"'{BANKRUPT}'",
        f"\n      - (s:supplier @id: *)\n      - {BANKRUPT}",
        f"|-\n      {BANKRUPT}",
        f'NOT (s @note: "no: # 1") AND {BANKRUPT}',
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\n"), ("utf-16", "\r\n")])
async def test_a_file_loads_as_people_write_and_save_it(project, written, encoding, newline):
    business(project)
    source = f"{HEAD}{written}\n    on: node(supplier:updated)\n"
    (project.folder / "Watch.Reflex.YAML").write_text(source, encoding=encoding, newline=newline)
    async with project.open() as r:
        await r.ingest("companies", {"id": "us", "suppliers": ["a", "b"]})
        await r.ingest("suppliers", [{"id": "a"}, {"id": "b"}])
        await r.ingest("suppliers", {"id": "a", "status": "bankrupt"})
    assert Fired(project)() == ["a"]


async def test_a_loop_through_a_reflex_is_an_error_and_a_type_that_it_does_not_name_makes_none(project):
    business(project)
    project.node("memo", requires=["each `watch`"], maintains=["entity: `memo`", "`about` = `item.s`"])
    reflex(project, BANKRUPT)
    async with project.open():
        pass
    reflex(project, "(s:supplier) AND NOT (:memo)")
    (error,) = await errors(project)
    assert (error.code, "watch → memo → watch" in error.message) == ("cycle", True)


def test_what_can_never_match_is_warned_of(project):
    entities(project, "suppliers", "supplier", "immaterial: `seen`, `owner`", "edge `of`: `owner`")
    reflex(project, "(s:supplier @seen: 1) -[:off]-> (:suplier) AND (t:supplier) -[]- (nobody)")
    codes = sorted(d["code"] for d in project.diagnostics())
    assert codes == [*["immaterial"] * 2, "unjoined", "unknown_entity", *["unknown_type"] * 2]


THINGS = [
    {"id": 1, "n": 1, "to": [2, 3], "tag": "a,b"},
    {"id": 2, "n": True, "to": [{"id": 4, "weight": 5}]},
    {"id": 3, "n": "1", "to": 4},
    {"id": 4, "n": 0.1, "to": [1, "gone"], "deep": {"x": None}},
    {"id": "a,b", "n": 0.2, "to": 4},
]


async def test_the_corners_of_matching(project):
    expected = {
        "(t:thing @n: 1)": ["1"],
        "(t:thing @n: > 0.1)": ["1", "a,b"],
        '(t:thing @n: >= "0")': ["3"],
        "(t:thing @deep.x: != 1)": ["4"],
        "(t:thing @tag: *)": ["1"],
        "(t:* @n: [true, 0.2])": ["2", "a,b"],
        "(t:thing) -[:to @weight: > 1]-> (u:thing)": ["2 4"],
        '(t:thing) -[:to]-> ("gone")': [],
        '(t:thing) <-[:to]- (u:thing @id: "a,b")': ["4 a,b"],
        '("1") -[:to*2]-> (t:thing)': ["4"],
        '("1") -[:to*]-> (t:thing)': ["1", "2", "3", "4"],
        '(t:thing) -[:to*3]-> ("1")': ["1"],
        '(t:other) AND (t) -[:at]-> (:thing @n: "1")': ["1"],
        "SUM(t.n IN (t:thing @n: < 1)) = 0.3": [""],
        "AVG(t.n IN (t:thing)) < 0.5 AND MAX(t.n IN (t:thing)) = 1": [""],
        "MIN(t.tag IN (t:thing)) != 0": [],
        "COUNT(t IN (t:thing @n: 9)) = 0 AND (:other)": [""],
    }
    entities(project, "things", "thing", "edge `to`: `to`")
    project.gateway("others", ["entity: `other`, edge `at`: `place.thing` (see `things`)"])
    for number, cx in enumerate(expected):
        reflex(project, cx, f"r{number}")
    async with project.open() as r:
        await r.ingest("things", THINGS)
        await r.ingest("others", {"id": 1, "place": [{"thing": 3}]})
    (fired := Fired(project))()
    by_reflex = [[f for f in fired.all if f["reflex"] == f"r{number}"] for number in range(len(expected))]
    found = {cx: [" ".join(f["bindings"].values()) for f in own] for cx, own in zip(expected, by_reflex, strict=True)}
    assert found == expected
    for firing, walk in ((by_reflex[10][0], "1241"), (by_reflex[11][0], "1241")):
        hops = [item["edge"] for item in firing["reasoning_chain"] if item["kind"] == "edge"]
        assert hops[0]["from"] + "".join(hop["to"] for hop in hops) == walk


async def test_a_keyed_node_adds_its_fields_to_an_entity_and_a_chain_must_fit_every_window(project):
    entities(project, "tickets", "ticket")
    project.node("triage", requires=["each `tickets.items`"], maintains=["entity: `ticket`", "`loud` = `item.n > 1`"])
    steps = ["(t:ticket @loud: false -> true)", '"3h" OF (t @a: * -> 1)', '"5h" OF (t @b: * -> 1)']
    reflex(project, " WITHIN ".join(steps))
    clock, fired, ticket = SimulatedClock(), Fired(project), {"n": 0}
    async with project.open(clock=clock) as r:
        await r.ingest("tickets", [ticket | {"id": id} for id in "xy"])
        for change in ({"n": 2}, {"a": 1}):
            ticket |= change
            await r.ingest("tickets", [ticket | {"id": id} for id in "xy"])
        for id in "xy":
            await clock.advance(hours=2)
            await r.ingest("tickets", ticket | {"id": id, "b": 1})
    assert fired() == ["x"]
