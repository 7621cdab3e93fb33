"""Contracts in loose prose. Where a model is asked, a scripted endpoint gives the answer."""

import json
import shutil

import pytest
from support.compiling import compiled, inputs, rules
from support.endpoint import Raw, example_of
from support.project import shared


@pytest.fixture
def producers(project):
    project.write("ledger.prose.md", "# Account Ledger\n### Maintains\n#### risk\n#### history\n#### owners\n")
    project.node("weather", maintains=["#### outlook", "#### ledger"])
    project.gateway("mail", maintains=["#### message:<id>"])


@pytest.mark.parametrize(
    ("need", "wired"),
    [
        ("the `risk` and `owners` facets from `ledger`", ["ledger.risk", "ledger.owners"]),
        ("`ledger: risk`", ["ledger.risk"]),
        ("`outlook`", ["weather.outlook"]),
        ("`outlook`: what the sky will do", ["weather.outlook"]),
        ("`scores`: live scores. *(Maintained by `ledger`, facet `risk`.)*", ["ledger.risk"]),
        ("everything that the **Account Ledger** knows", ["ledger"]),
        ("the `risk` facet of `ledger`, NOT `@atomic` and never `history`", ["ledger.risk"]),
        ("all of `ledger` except `history`", ["ledger.risk", "ledger.owners"]),
        ("its matching facet of `ledger` (`risk` for the risk desk, and so on)", ["ledger"]),
        ("the facets of `ledger`, such as `risk` and `owners`", ["ledger"]),
        ("one facet from `ledger`, e.g. `risk`", ["ledger"]),
        ("`ledger.risk`, `ledger.owners`, etc.", ["ledger"]),
        ("`risk`, `owners` and the rest", ["ledger"]),
        ("the `risk` facet of `ledger`, among others", ["ledger"]),
        ("`risk`: what the desk watches. Other desks read `owners`, and so on", ["ledger"]),
        ("facets of `ledger` like `risk`, but never `history`", ["ledger.risk", "ledger.owners"]),
        ("the `risk` facet of `ledger` (late fees, disputes, etc.)", ["ledger.risk"]),
        ("the `risk` facet of `ledger`, such as late fees", ["ledger.risk"]),
        ("the truth of `weather`, not `ledger` or `mail`", ["weather"]),
        ("the `ledger` facet from `weather`", ["weather.ledger"]),
        ("the weather node's outlook facet. It then feeds `ledger`.", ["weather.outlook"]),
        ("the whole truths from `ledger` and `weather` (atomic)", ["ledger", "weather"]),
        ("its own `message:<id>` facet on the `mail` gateway", ["each mail.message"]),
        ("`message:m1` from `mail`", ["mail.message:m1"]),
        ("its own prior truth", []),
        ("its own prior truth, to compare with what `weather` said", []),
        ("ledger: the accounts", ["ledger"]),
        ("weather.outlook", ["weather.outlook"]),
        ("`weather/outlook`", ["weather.outlook"]),
        ("`weather.prose.md`", ["weather"]),
        ("the latest `outlook` for the week", ["weather.outlook"]),
        ("`risk` from `ledger` and `outlook` from `weather`", ["ledger.risk", "weather.outlook"]),
        ("`risk` from `ledger`; `outlook` from `weather`", ["ledger.risk", "weather.outlook"]),
        ("`mail` for the letters, `weather` for the sky", ["mail", "weather"]),
        ("It reads `mail`. It also reads `weather`.", ["mail", "weather"]),
        ("From `ledger`:\n  - `risk`\n  - `owners`", ["ledger.risk", "ledger.owners"]),
        ("`mail`\n- Not subscribed:\n  - `weather`", ["mail"]),
        ("`mail`\n\nIt does not read:\n\n- `weather`", ["mail"]),
        ("`mail`\n- ~~`weather`~~\n<!--\n- `ledger`\n\n-->", ["mail"]),
        ("the sky from `weather`, which reads `mail`", ["weather"]),
        ("the sky from `weather` (derived from `mail`)", ["weather"]),
        ("`mail`: the letters about the sky, from `weather`", ["weather"]),
        ("letters that are not answered from `mail`", ["mail"]),
        ("post van `mail`, niet `weather`", ["mail"]),
        ("the sky from `weather`. The letters come from `mail`.", ["weather", "mail"]),
        ("the sky from `weather`. For the money, read the `risk` facet of `ledger`.", ["weather", "ledger.risk"]),
        ("the sky from `weather`. `mail` provides the letters.", ["weather", "mail"]),
        ("the sky from `weather`. `weather` gets it from `mail`.", ["weather"]),
        ("the sky from `weather`. Nothing comes from `mail`.", ["weather"]),
        ("what [the books](./ledger.prose.md) say", ["ledger"]),
        (
            "[`risk`](../money/ledger.prose.md) and [the sky](weather.prose.md#outlook)",
            ["ledger.risk", "weather.outlook"],
        ),
        ("what the [Account Ledger](#below) knows", ["ledger"]),
        ("the rules at [weather](https://example.org/weather)", []),
        ("来自weather的天气", ["weather"]),
        ("all `message:<id>` facets from `mail`", ["mail.message"]),
        ("`big`: each `message` from the `mail` gateway where `item.size > 5`, one by one", ["each mail.message"]),
    ],
)
def test_the_common_ways_of_naming_a_subscription_need_no_model(project, producers, need, wired):
    project.node("reader", requires=[need], maintains=["`v` = `1`"])
    report, nodes = compiled(project, "--offline")
    assert inputs(nodes["reader"]) == wired
    assert all(d["open"] == (d["origin"] == "guess") for d in report["decisions"] if "subscribes" in d["outcome"])


@pytest.mark.parametrize(
    "need",
    [
        "Does not subscribe to: `mail`, `weather`",
        "`weather`: not needed here",
        "never the `risk` facet (from `ledger`)",
        "`to`: where to mail the result",
        "write it to `weather.md`",
        "`risk`: a parameter that the caller gives",
        "`risk`: the scores from the `crm` node",
    ],
)
def test_a_name_that_is_refused_or_means_something_else_is_not_wired(project, producers, need):
    project.node("reader", requires=[need], maintains=["`v` = `1`"])
    assert inputs(compiled(project, "--offline")[1]["reader"]) == []


@pytest.mark.parametrize(
    ("requires", "wired"),
    [
        ("Subscribes to `sky`.\n\n- `days`: how far ahead", "sky"),
        ("```yaml\n- from: sky\n  facet: wind\n```", "sky.wind"),
        ("- `rain` from `sky`", "sky.rain"),
        ("- `letters` from `post`", "post"),
    ],
)
def test_needs_and_facets_may_be_laid_out_in_other_ways(project, requires, wired):
    project.node("sky", maintains=["#### wind (material)", "#### `rain` — in mm"])
    project.gateway("post", maintains="The letters.")
    project.node("reader", requires=requires, maintains=["`v` = `1`"])
    assert inputs(compiled(project, "--offline")[1]["reader"]) == [wired]


@pytest.mark.parametrize(
    ("emits", "woken"),
    [("a and b", "ab"), ("`a`, `b`", "ab"), ("`items` → `b`", "b"), ("`a`, but never `b`", "a")],
)
def test_emits_is_read_like_a_need(project, emits, woken):
    project.gateway(emits=[emits])
    for name in "ab":
        project.node(name, maintains=["`v` = `1`"])
    assert "".join(name for name, node in compiled(project, "--offline")[1].items() if inputs(node)) == woken


@pytest.mark.parametrize(
    ("goal", "need", "wired"),
    [
        ("One digest per day.", "the post from `feed`", "feed"),
        ("One digest per team.", "the emails from `feed`", "feed"),
        ("Not one digest per email.", "the emails from `feed`", "feed"),
        ("A digest.", "the emails from `feed`, and its own prior truth", "feed"),
        ("One digest per email.", "each email from `feed`", "each feed"),
    ],
)
def test_one_per_makes_a_keyed_node_only_when_it_is_per_item(project, goal, need, wired):
    project.gateway()
    project.node("digest", goal=goal, requires=[need], maintains=["`v` = `1`"])
    assert inputs(compiled(project, "--offline")[1]["digest"]) == [wired]


def test_emits_alone_wires_a_subscriber_and_one_per_item_makes_it_keyed(project):
    project.gateway("mail", emits=["sorter"])
    project.node("sorter", goal="One sorter per incoming message.", maintains=["`v` = `1`"])
    project.node("table", goal="One row per message.", requires=["the results of `sorter`"], maintains=["`v` = `1`"])
    _, nodes = compiled(project, "--offline")
    assert (inputs(nodes["sorter"]), inputs(nodes["table"])) == (["each mail"], ["sorter"])


@pytest.mark.parametrize(("confirmed", "wired"), [("yes", ["rain-17"]), ("no", [])])
def test_the_model_picks_from_a_shortlist_and_must_confirm(project, endpoint, confirmed, wired):
    for n in range(40):
        project.node(f"rain-{n}", goal=f"Rainfall in district d{n:03}.", maintains=["`v` = `1`"])
    project.node("reader", requires=["how wet d017 is, by its rainfall"], maintains=["`v` = `1`"])
    endpoint.answers({"answer": "rain-17"}, {"answer": confirmed})
    _, nodes = compiled(project)
    assert inputs(nodes["reader"]) == wired
    assert len(endpoint.requests[0].schema["properties"]["answer"]["enum"]) == 5


def test_an_answer_outside_the_question_is_not_believed(project, endpoint, producers):
    project.node("reader", requires=["the forecast"], maintains=["`v` = `1`"])
    endpoint.answers({"answer": "reader"})
    report, nodes = compiled(project)
    assert inputs(nodes["reader"]) == []
    assert [found["code"] for found in report["diagnostics"]] == ["unsatisfied"]


def test_an_interrupted_compile_is_not_paid_for_twice(project, endpoint):
    project.node("note", maintains=["`a`: one thing", "`b`: another"])
    endpoint.answers({"answer": "string"}, Raw(400, {"error": "closed for the night"}), {"answer": "number"})
    assert "closed for the night" in project.cli("compile", code=1).err
    assert not (project.folder / "reactor.lock").exists()
    assert compiled(project)[1]["note"]["schema"]["properties"] == {"a": {"type": "string"}, "b": {"type": "number"}}
    assert len(endpoint.requests) == 3
    assert project.cli("receipts", "cost", "--json").json["compile"]["calls"] == 2


async def test_prose_becomes_a_schema_a_check_and_a_cadence(project, endpoint):
    maintains = """
        - `score`: how well it is going
        - postcondition: the score is at most 10

        #### jobs

        The open jobs, each with a room and an owner."""
    project.node("board", maintains=maintains, continuity=["self-driven: look again twice a day"])

    def script(seen):
        asked = seen.schema["properties"]
        if "answer" in asked:
            return {
                "answer": next(o for o in asked["answer"]["enum"] if o in ("list", "number", "score is 10 or less"))
            }
        if "unit" in asked:
            return {"unit": "hours", "count": 12}
        return {"fields": ["room", "owner", "invented"]} if "fields" in asked else {"score": 11, "jobs": []}

    endpoint.script = script
    async with project.open() as r:
        assert "`truth.score <= 10` (the score is at most 10) is false" in r.ledger.all()[0]["reason"]
    (node,) = json.loads((project.folder / "reactor.lock").read_text())["plan"]["nodes"]
    assert node["schema"]["properties"]["jobs"]["items"]["required"] == ["room", "owner"]
    assert node["cadences"] == [{"every": 43200}]
    shown = project.cli("inspect", "board").out
    assert "model    check: `truth.score <= 10` is checked by code" in shown
    assert "pin   postcondition: `truth.score <= 10`" in shown


@pytest.mark.parametrize(
    ("prose", "wanted"),
    [
        (
            "- immaterial: delivery ids and receipt times",
            [("immaterial", "delivery_id"), ("immaterial", "received_at")],
        ),
        ("The order of `tags` is immaterial.", [("unordered", "tags")]),
        ("`received_at` is immaterial because `tags` covers it.", [("immaterial", "received_at")]),
        ("Only `tags` counts, the rest is immaterial.", []),
        ("Duplicates in `tags` are immaterial.", []),
        ("Immaterial: the time at which `tags` was set", []),
        ("`tags` isn't immaterial.", []),
        ("The same tags again are no news.", []),
        ("- material: `tags`; also `due_at`", []),
        ("- immaterial: `tags` (order only)", [("unordered", "tags")]),
        ("Ignore everything except the tags.", []),
        ("`received_at` is not immaterial.", []),
        ("Material: the tags.\n\n- immaterial: who added the tags", []),
        ("`received_at` is immaterial — `tags` is what counts.", [("immaterial", "received_at")]),
    ],
)
def test_even_a_model_that_would_drop_everything_drops_only_what_is_spelt_out(project, endpoint, prose, wanted):
    project.gateway(maintains=prose)
    item = {"id": 1, "tags": [], "delivery_id": 1, "delivery_address": "", "received_at": "", "due_at": ""}
    endpoint.answers({"answer": "ignore"})
    _, nodes = compiled(project, "--sample", str(project.write("sample.json", json.dumps(item))))
    assert [(rule["kind"], *rule["path"]) for rule in nodes["feed"].get("canonicalizer", [])] == wanted
    project.cli("compile", "--check")


def test_stored_arrivals_serve_as_a_sample(project, endpoint):
    project.gateway(maintains="The parcels. The scanner is just noise.")
    endpoint.answers({"answer": "ignore"})
    project.ingest("feed", {"id": 1, "scanner": "private value"})
    assert compiled(project)[1]["feed"]["canonicalizer"][0]["path"] == ["scanner"]
    assert "private value" not in (project.folder / "reactor.lock").read_text() + endpoint.requests[0].text


def test_every_openprose_set_loads_and_is_wired_without_a_model(project):
    sets = shared("data/contracts")
    labels = json.loads((sets / "wiring.json").read_text())
    for source in sorted(sets.glob("*/")):
        shutil.rmtree(project.folder)
        project.folder.mkdir()
        project.copy(source)
        if source.name in ("auto-pocock", "declared-skills", "declared-tools"):  # they need things installed
            continue
        _, nodes = compiled(project, "--offline")
        for name, node in nodes.items() if source.name in labels else ():
            wanted = labels[source.name].get(name, [])
            assert {need["node"] for need in node.get("needs", [])} == {w.partition("#")[0] for w in wanted}
            assert {w.replace("#", ".") for w in wanted if "#" in w} <= set(inputs(node))


def test_the_support_router_runs_as_written_and_a_second_email_is_one_triage(project, endpoint):
    project.copy(shared("data/contracts/support-inbox-router"))
    endpoint.script = lambda seen: example_of(seen.schema)
    project.ingest("support-inbox", {"id": "b1", "subject": "Crash"})
    rendered = project.ingest("support-inbox", {"id": "f1", "subject": "Idea"}).named("rendered")
    assert rendered[:2] == ["support-inbox", "triage[f1]"]
    assert "triage[b1]" not in rendered
    assert project.replays()


@pytest.mark.parametrize(
    ("name", "need"),
    [("订单", "来自订单的最新数据"), ("注文", "注文の一覧"), ("склад", "данные для склада"), ("주문", "주문의 목록")],
)
def test_a_name_in_another_script_is_found_among_its_words(project, name, need):
    project.gateway(name)
    project.gateway("other")
    project.node("reader", requires=[need], maintains=["`v` = `1`"])
    assert inputs(compiled(project, "--offline")[1]["reader"]) == [name]


@pytest.mark.parametrize(
    ("schedule", "cadence"),
    [
        (["`0 */4 * * *` — a slow tick. Another node checks hourly."], {"cron": "0 */4 * * *", "zone": "UTC"}),
        (["`*/10 * * * *`"], {"cron": "*/10 * * * *", "zone": "UTC"}),
        (["`0 9 * * MON` (America/Chicago)"], {"cron": "0 9 * * MON", "zone": "America/Chicago"}),
        (["`cron`: 0 9 * * 1", "`timezone`: Asia/Tokyo"], {"cron": "0 9 * * 1", "zone": "Asia/Tokyo"}),
        (["*/10 * * * *"], {"cron": "*/10 * * * *", "zone": "UTC"}),
        ("```\n0 9 * * *\n```", {"cron": "0 9 * * *", "zone": "UTC"}),
        (["every 1.5h"], {"every": 5400}),
    ],
)
def test_a_schedule_is_the_one_that_is_written(project, schedule, cadence):
    project.gateway(schedule=schedule)
    report, nodes = compiled(project, "--offline")
    assert nodes["feed"]["cadences"] == [cadence]
    assert [d["origin"] for d in report["decisions"] if d["topic"] == "cadence"] == ["stated"]


@pytest.mark.parametrize(
    "maintains",
    [
        ["`shelf`: `{ count, checked_at }` — the latest state of the shelf", "**Immaterial** (left out): `checked_at`"],
        "#### shelf\n\nThe current state of the shelf.",
    ],
)
def test_a_gateway_of_one_state_ends_at_the_last_one(project, maintains):
    project.gateway(maintains=maintains)
    for count in (1, 2, 1):
        assert project.ingest("feed", {"count": count}, "--offline").named("rendered") == ["feed"]
    assert project.show("feed") == {"shelf": {"count": 1}}


@pytest.mark.parametrize("line", ["`order`: `{ id, total }`", "`orders`: `{ sku, total }`", "`log`: `[{ at, text }]`"])
def test_a_shape_of_items_leaves_a_gateway_its_collection(project, line):
    project.gateway(maintains=[line])
    assert compiled(project, "--offline")[1]["feed"]["collections"] == {"items": ["id"]}


@pytest.mark.parametrize(
    ("maintains", "aside"),
    [
        (["`report`: the report", "Immaterial: `report.at`, and the order in which rows were read"], "report.at"),
        (["`report`: `{ a, b, at }`", "Immaterial: `at`, and any other clock"], "report.at"),
        (["`report`: `{ a, rows: [{ b, at }] }`", "immaterial: `at`"], "report.rows.at"),
        ("The truth is `{ a, b, at }`.\n\nImmaterial (left out): `at`.", "at"),
        ("#### report\n\n`{ a, b, at }`. Immaterial: `at`.", "report.at"),
        (["#### rows", "keyed by `id`; immaterial: `at`", "`at` (string)", "`a` (string)"], "rows.at"),
    ],
)
def test_the_field_that_is_listed_as_immaterial_is_the_one_set_aside(project, maintains, aside):
    project.node("note", maintains=maintains)
    assert rules(compiled(project, "--offline")[1]["note"]) == {("immaterial", aside)}


@pytest.mark.parametrize(
    "maintains",
    [
        "- `brief`: `{ title, body }`\n\n**Type**\n\n- `title`: one line\n- `body` (string)",
        "- `brief`: for the morning\n\n`brief` has:\n\n- `title`: one line\n- `body`: the rest",
        "- `brief`: for the morning\n  - `title` (string)\n  - `body` (string)",
        "- `brief` (object)\n  - `title`: one line\n  - `body`: the rest",
    ],
)
def test_bullets_that_describe_members_declare_members(project, maintains):
    project.node("note", maintains=maintains)
    schema = compiled(project, "--offline")[1]["note"]["schema"]
    assert schema["required"] == ["brief"]
    assert schema["properties"]["brief"]["required"] == ["title", "body"]


def test_every_cron_line_of_a_sentence_is_kept(project):
    project.gateway(schedule=["`30 8 * * 1-5` and `30 13 * * 1-5` in `America/Chicago`."])
    cadences = compiled(project, "--offline")[1]["feed"]["cadences"]
    assert cadences == [{"cron": f"30 {hour} * * 1-5", "zone": "America/Chicago"} for hour in (8, 13)]
