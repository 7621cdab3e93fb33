"""Lookups, joins, fan-outs and `only`, as a user meets them."""

import pytest

LOOKUP = "`accounts` from `crm` where `item.id == this.account`"


@pytest.fixture
def desk(project):
    project.gateway("inbox", ["#### tickets", "keyed by `id`"])
    project.gateway("crm", ["#### accounts", "keyed by `id`"])
    return project


def tickets(count, accounts):
    return [{"id": f"t{n}", "account": f"a{n % accounts}", "body": f"words {n}"} for n in range(count)]


async def test_an_edited_account_costs_only_its_own_tickets(desk, endpoint):
    desk.node("triage", requires=["each `tickets` from `inbox`", LOOKUP], maintains=["`tier` (string)"])
    endpoint.script = lambda seen: {"tier": " ".join(a["tier"] for a in seen.inputs["crm.accounts"].values())}
    async with desk.open() as r:
        await r.ingest("crm", [{"id": f"a{n}", "tier": "free"} for n in range(3)])
        await r.ingest("inbox", tickets(8, 4))
        assert r.truth("triage", "t3") == {"tier": ""}
        report = await r.ingest("crm", {"id": "a1", "tier": "gold"})
        assert (sorted(report.rendered), report.skipped) == (["crm", "triage[t1]", "triage[t5]"], [])
        assert len(endpoint.requests) == 10
        hops = (await r.why("triage[t5]"))["hops"]
        assert [hop["node"] for hop in hops][:2] == ["triage[t5]", "crm"]
        assert [(c["before"], c["after"]) for c in hops[1]["changes"]] == [("free", "gold")]
        assert [note["cause"] for note in (await r.why("triage[t0]"))["not_rendered"]] == ["filtered"]
        trial = await r.what_if("crm", [{"id": "a3", "tier": "new"}])
        assert sorted(trial["certain"]) == ["crm", "triage[t3]", "triage[t7]"]
    assert desk.replays()


async def test_what_only_hides_is_matched_on_and_wakes_nothing(desk, endpoint):
    needs = ["each `tickets` from `inbox` only `body`", LOOKUP + " only `tier`"]
    desk.node("triage", requires=needs, maintains=["`note` (string)"])
    async with desk.open() as r:
        await r.ingest("crm", [{"id": "a0", "tier": "free", "owner": "sales"}, {"id": "a1", "tier": "gold"}])
        await r.ingest("inbox", tickets(1, 1))
        assert endpoint.requests[0].inputs == {"inbox.tickets": {"body": "words 0"}, "crm.accounts": [{"tier": "free"}]}
        assert "t0" not in endpoint.requests[0].text
        assert (await r.ingest("crm", {"id": "a0", "tier": "free", "owner": "support"})).receipts == 1
        assert (await r.ingest("inbox", tickets(1, 1)[0] | {"read": True})).receipts == 1
        await r.ingest("inbox", tickets(1, 1)[0] | {"account": "a1", "read": True})
        assert endpoint.requests[1].inputs["crm.accounts"] == [{"tier": "gold"}]
        hops = (await r.why("triage[t0]", at=r.ledger.all()[-1]["seq"]))["hops"]
        assert [(c["before"], c["after"]) for c in hops[1]["changes"]] == [("a0", "a1")]


async def test_a_new_key_costs_no_call_where_only_hides_the_keys_of_a_whole_collection(desk, endpoint):
    fields = ["`note` (string)", "`ids` = `inputs['inbox.tickets'].map(id, id)`"]
    desk.node("brief", requires=["`tickets` from `inbox` only `body`"], maintains=fields)
    async with desk.open() as r:
        await r.ingest("inbox", [{"id": "a", "body": "one"}, {"id": "c", "body": "two"}])
    async with desk.open() as r:
        await r.ingest("inbox", [{"id": "b", "body": "one"}, {"id": "c", "body": "two"}], snapshot=True)
        assert (r.truth("brief")["ids"], len(endpoint.requests)) == (["b", "c"], 1)
        await r.ingest("inbox", {"id": "b", "body": "three"})
        assert len(endpoint.requests) == 2
    assert desk.replays()


async def test_a_match_that_cannot_be_told_fails_its_reader_by_name(desk):
    desk.node(
        "triage", requires=["each `tickets` from `inbox`", LOOKUP], maintains=["`n` = `size(inputs['crm.accounts'])`"]
    )
    guarded = "`accounts` from `crm` where `has(this.account) && item.id == this.account`"
    desk.node(
        "lenient", requires=["each `tickets` from `inbox`", guarded], maintains=["`n` = `size(inputs['crm.accounts'])`"]
    )
    async with desk.open() as r:
        await r.ingest("crm", {"id": "a0"})
        report = await r.ingest("inbox", [*tickets(1, 1), {"id": "lost"}])
        (failed,) = [d for d in report.dispositions if d.disposition == "failed"]
        assert failed.node == "triage[lost]"
        assert "no field `account`" in failed.reason
        assert r.truth("lenient") == {"t0": {"n": 1}, "lost": {"n": 0}}
        await r.ingest("inbox", {"id": "lost", "account": "a0"})
        assert r.truth("triage", "lost") == {"n": 1}
    assert desk.replays()


@pytest.mark.parametrize(
    ("where", "size", "count"),
    [("item.kind == this.kind", 400, "160,000 instances"), ("item.id != this.id", 1500, "2,250,000 pairs")],
)
async def test_a_join_past_its_limit_is_refused_with_its_count_and_recovers(desk, endpoint, where, size, count):
    join = f"each `accounts` from `crm` where `{where}`"
    desk.node("pairs", requires=["each `tickets` from `inbox`", join], maintains=["`note` (string)"])
    async with desk.open() as r:
        await r.ingest("inbox", {"id": "t0", "kind": 1})
        await r.ingest("crm", {"id": "a0", "kind": 1})
    for node, letter in (("inbox", "t"), ("crm", "a")):
        desk.write(f"{node}.json", str([{"id": f"{letter}{n}", "kind": 1} for n in range(size)]).replace("'", '"'))
    desk.node("pairs", requires=["each `tickets` from `inbox` where `false`"], maintains=["`note` (string)"])
    for node in ("inbox", "crm"):
        desk.cli("ingest", node, desk.folder / f"{node}.json")
    desk.node("pairs", requires=["each `tickets` from `inbox`", join], maintains=["`note` (string)"])
    assert count in desk.cli("run", code=1).text
    assert len(endpoint.requests) == 1
    async with desk.open() as r:
        await r.ingest("crm", [{"id": f"a{n}", "_deleted": True} for n in range(size)])
        await r.ingest("inbox", [{"id": f"t{n}", "_deleted": True} for n in range(2, size)])
        await r.ingest("crm", {"id": "a0", "kind": 1})
        assert sorted(r.truth("pairs")) == ["t0/a0", "t1/a0"]
        report = await r.ingest("crm", [{"id": f"a{n}", "kind": 1} for n in range(1, 3)])
        assert len(report.rendered) == 5
    assert desk.cli("replay", "--json").json["unsettled"] == []


async def test_the_pairs_that_stand_fail_while_their_join_is_refused(desk):
    join = "each `accounts` from `crm` where `item.kind == this.kind`"
    desk.node("pairs", requires=["each `tickets` from `inbox`", join], maintains=["`ticket` = `item.id`"])
    async with desk.open() as r:
        await r.ingest("inbox", [{"id": f"t{n}", "kind": min(n, 1)} for n in range(401)])
        await r.ingest("crm", {"id": "a0", "kind": 0})
        many = [{"id": f"b{n}", "kind": 1} for n in range(400)]
        assert sorted((await r.ingest("crm", many)).failed) == ["pairs[?]", "pairs[t0/a0]"]
        report = await r.ingest("crm", [{"id": row["id"], "_deleted": True} for row in many])
        assert (report.failed, report.skipped, report.partial) == ([], ["pairs[t0/a0]"], [])
    assert desk.replays()


async def test_a_fan_out_follows_each_line_and_a_failed_order_leaves_the_others_whole(project):
    project.gateway("shop")
    lines = ["#### lines", "keyed by `sku`", "`lines` = `item.lines`"]
    project.node("orders", requires=["each `items` from `shop`"], maintains=["`buyer` = `item.buyer`", *lines])
    needs = ["each `lines` from `orders` where `item.qty > 0`", "each `buyer` from `orders`"]
    project.node("picks", requires=needs, maintains=["`pick` = `item.sku + ' for ' + inputs['orders.buyer']`"])

    def order(id, *skus, buyer="cafe"):
        return {"id": id, "buyer": buyer, "lines": [{"sku": sku, "qty": 1} for sku in skus]}

    async with project.open() as r:
        await r.ingest("shop", [order("a", "b/c", "d"), order("a/b", "c")])
        assert sorted(r.truth("picks")) == ["a/b%2Fc", "a/b/c", "a/d"]
        report = await r.ingest("shop", order("a", "d", "e"))
        assert (report.rendered[2:], report.removed) == (["picks[a/e]"], ["picks[a/b%2Fc]"])
        report = await r.ingest("shop", order("a", "d", "e", buyer="bakery"))
        assert sorted(report.rendered[2:]) == ["picks[a/d]", "picks[a/e]"]
        assert r.truth("picks", "a/d") == {"pick": "d for bakery"}
        await r.ingest("shop", {"id": "a/b"})
    assert "partial" in project.cli("show", "picks", "--key", "a/b/c").text
    assert "partial" not in project.cli("show", "picks", "--key", "a/d").text
    assert project.replays()


@pytest.mark.parametrize(
    ("needs", "field", "words"),
    [
        ([LOOKUP], "1", "no need before it makes any"),
        (["each `tickets` from `inbox` in parts"], "1", "`in parts` is for many items"),
        (["`tickets` from `inbox` in parts", "`accounts` from `crm` in parts"], "1", "one input `in parts`"),
        (["each `tickets` from `inbox` only `body`"], "item.id", "`only` leaves `id` out"),
        (["each `tickets` from `inbox` only `bdoy`"], "1", "Did you mean `body`"),
        (["each `tickets` from `inbox` in sections of `bdoy`"], "1", "Did you mean `body`"),
        (["each `tickets` from `inbox`", LOOKUP.replace("item.id", "item.number")], "1", "never equal"),
        (["each `tickets` from `inbox`", LOOKUP.replace("this.account", "this.acount")], "1", "Did you mean `account`"),
        (["each `tickets` from `inbox`"], "this.body", "Here, write `item`"),
        (["`tickets:t1` from `inbox` in sections of `body`"], "1", "names one item"),
    ],
)
def test_a_chain_that_cannot_work_is_refused_with_the_form_to_write(project, needs, field, words):
    project.gateway("inbox", ["#### tickets", "keyed by `id`", "`body` (string)", "`account` (string)"])
    project.gateway("crm", ["#### accounts", "keyed by `id`", "`number` (integer)"])
    project.node("reader", requires=needs, maintains=[f"`n` = `{field}`"])
    assert words in " ".join(found["message"] for found in project.diagnostics(code=1))


@pytest.mark.parametrize(
    ("needs", "form"),
    [
        (["each `tickets` from `inbox`, with its account"], LOOKUP),
        (["For each ticket in `inbox`, with its account."], LOOKUP),
        (["each `tickets` from `inbox`", "The account of this ticket, from `crm`."], LOOKUP),
        (["each `tickets` from `inbox`", "`accounts` from `crm`: the ticket's account"], LOOKUP),
        (["each `tickets` from `inbox`", "`accounts` from `crm`: one result for each pair"], "this.field"),
        (["each `tickets` from `inbox`: section by section"], "each `tickets` from `inbox` in sections of"),
        (["`tickets` from `inbox`: read them in batches"], "`tickets` from `inbox` in parts"),
        (["each `tickets` from `inbox`, with its subject"], None),
        (["each `tickets` from `inbox`", LOOKUP + ": the ticket's account"], None),
    ],
)
def test_prose_that_asks_for_an_operator_is_shown_its_form(desk, needs, form):
    desk.node("reader", requires=needs, maintains=["`n` = `1`"])
    said = [found["message"] for found in desk.diagnostics(code=int(needs[0].startswith("For")))]
    assert any(form in message for message in said) if form else said == []


def test_a_fixture_is_cut_down_by_only_as_the_input_would_be(desk):
    needs = ["each `tickets` from `inbox` only `body`", LOOKUP + " only `tier`"]
    desk.node("triage", requires=needs, maintains=["`seen` = `size(item) + size(inputs['crm.accounts'].a0)`"])
    fixtures = ['`item`: `{"id": "t0", "body": "hello"}`', '`crm.accounts`: `[{"id": "a0", "tier": "free"}]`']
    desk.node("check", "test", "subject: triage\n", fixtures=fixtures, expects=["`truth.seen == 2`"])
    assert "1 test passed" in desk.cli("test").text


def test_compile_says_that_a_match_with_no_index_scans(desk):
    needs = ["each `tickets` from `inbox`", "`accounts` from `crm` where `this.body.contains(item.id)`"]
    desk.node("triage", requires=needs, maintains=["`n` = `1`"])
    assert [(found["code"], found["severity"]) for found in desk.diagnostics()] == [("scans", "warning")]


ORDERS = [{"id": "o1", "lines": [{"sku": "bolt", "qty": 2}, {"sku": "nut", "qty": 1}]}]


async def test_a_where_picks_among_the_lines_of_all_orders_if_it_tests_a_field(project):
    project.gateway()
    lines = ["#### lines", "keyed by `sku`", "`lines` = `item.lines`"]
    project.node("orders", requires=["each `items` from `feed`"], maintains=lines)
    for name, where in (("lines", "item.qty > 1"), ("whole", "size(item) > 1")):
        keys = "`keys` = `inputs['orders.lines'].map(k, k)`"
        project.node(f"some-{name}", requires=[f"`lines` from `orders` where `{where}`"], maintains=[keys])
    async with project.open() as r:
        await r.ingest("feed", ORDERS)
        assert (r.truth("some-lines"), r.truth("some-whole")) == ({"keys": ["o1/bolt"]}, {"keys": ["o1"]})
    project.node("none", requires=["each `orders`", "each `lines` from `orders` only `qty`"], maintains=["`v` = `1`"])
    assert [found["code"] for found in project.diagnostics()] == ["no_match"]


@pytest.mark.parametrize(("goal", "codes"), [("The tickets.", ["unfiltered"]), ("The open tickets.", [])])
def test_an_adjective_in_prose_is_said_to_filter_nothing(project, goal, codes):
    project.gateway("inbox", goal=goal)
    project.node("reader", requires=["the open tickets of `inbox`"], maintains=["`v` = `1`"])
    assert [found["code"] for found in project.diagnostics()] == codes


@pytest.mark.parametrize(
    "maintains",
    [
        ["#### lines", "keyed by `sku`", "`qty` (integer)", "`lines` = `item.lines`"],
        ["#### lines", "keyed by `sku`", "`lines` = `item.lines.filter(l, key != '')`", "`qty` (integer): how many"],
        ["`lines` = `item.lines`", "#### lines", "keyed by `sku`", "`qty` (integer)"],
    ],
)
async def test_the_fields_of_a_computed_collection_are_checked_and_ask_no_model(project, endpoint, maintains):
    project.gateway()
    project.node("orders", requires=["each `items` from `feed`"], maintains=maintains)
    project.node("line", requires=["each `lines` from `orders`"], maintains=["`qty` = `item.qty`"])
    async with project.open() as r:
        report = await r.ingest("feed", [*ORDERS, {"id": "o2", "lines": [{"sku": "bolt", "qty": "many"}]}])
        assert report.failed == ["orders[o2]"]
        assert r.truth("line") == {"o1/bolt": {"qty": 2}, "o1/nut": {"qty": 1}}
    assert endpoint.requests == []


@pytest.mark.parametrize(("guard", "codes"), [("", ["optional_match"]), ("has(item.email) && ", [])])
def test_compile_says_that_a_match_on_an_optional_field_may_fail(desk, guard, codes):
    desk.gateway("crm", ["#### accounts", "keyed by `id`", "`email` (string, optional)"])
    needs = ["each `tickets` from `inbox`", f"`accounts` from `crm` where `{guard}item.email == this.sender`"]
    desk.node("triage", requires=needs, maintains=["`n` = `1`"])
    assert [found["code"] for found in desk.diagnostics()] == codes
