"""Words that fall just short of a name or of a form are understood, or are reported."""

import pytest
from support.compiling import compiled, errors, inputs, report_of
from support.internals import find_producers_only_by_name


@pytest.fixture
def shop(project):
    till = "### Goal\nThere is one for each of `north` and `south`.\n### Maintains\n- `cash` (number)\n"
    project.write("shop-till.prose.md", till)
    project.node("shop-order", maintains=["`total` (number)", "#### lines", "#### parameters"])
    project.gateway("inbox", maintains=["#### tickets"])


def read(project, need):
    project.node("reader", requires=[need], maintains=["`v` = `1`"])
    return inputs(compiled(project, "--offline")[1]["reader"])


@pytest.mark.parametrize(
    ("need", "wired"),
    [
        ("every shop's most recent order, and the weather", ["shop-order"]),
        ("the sum of each order's `total`", ["shop-order"]),
        ("`goods`: the shop order, through its facets (`lines`)", ["shop-order.lines"]),
        ("`till-north`, `till-south` (both whole). A shop-order change moves them.", ["shop-till"]),
        ("`parameters`: the parameter table", ["shop-order.parameters"]),
        ("the `region` facet of `shop-order`, where one reads `lines` only", ["shop-order"]),
        ("every shop's reasons for an order", []),
        ("the sum of each order's `weight`", []),
        ("the sum of the billing order's `total`", []),
        ("never a shop's order", []),
        ("the shop order limit", []),
        ("`till-east`, `till-west` (both whole). A shop-order change moves them.", []),
        ("`parameters`: a parameter that the caller sets", []),
    ],
)
def test_a_producer_is_found_by_less_than_its_name(project, shop, need, wired):
    assert read(project, need) == wired


def test_the_models_earlier_pick_stands(project, shop, endpoint, monkeypatch):
    endpoint.script = lambda seen: {"answer": seen.schema["properties"]["answer"]["enum"][-1]}
    project.node("reader", requires=["every shop's order"], maintains=["`v` = `1`"])
    with monkeypatch.context() as earlier:
        find_producers_only_by_name(earlier)
        _, before = compiled(project)
    report, after = compiled(project)
    assert (inputs(before["reader"]), after, report["cost"]["calls"]) == ([], before, 0)


@pytest.mark.parametrize(
    "words", ["for context", "as background only.", "to decide who answers", "so that none is missed (see above)"]
)
def test_a_need_may_say_what_it_is_for(project, shop, words):
    assert read(project, f"`tickets` from `inbox` {words}") == ["inbox.tickets"]


@pytest.mark.parametrize(
    "words",
    [
        "for today",
        "to support",
        "so far",
        "for context, only the open ones",
        "for context when urgent",
        "to see the open ones only",
        "to fill the gaps in `shop-order`",
    ],
)
def test_words_that_may_pick_items_are_no_purpose(project, shop, words):
    project.node("reader", requires=[f"`tickets` from `inbox` {words}"], maintains=["`v` = `1`"])
    assert [found["code"] for found in errors(project)] == ["bad_need"]


def warnings(project):
    return [(found["code"], found["severity"]) for found in report_of(project, "--offline")["diagnostics"]]


def test_a_type_may_say_that_it_is_required(project):
    project.node("note", maintains=["`title` (string, required): its name"])
    report, nodes = compiled(project, "--offline")
    schema = nodes["note"]["schema"]
    assert (schema["properties"], schema["required"], report["open"]) == ({"title": {"type": "string"}}, ["title"], [])


@pytest.mark.parametrize(
    "line", ["`a` (string, at most 80 letters): x", "`a` (optional string)", "`a` (number or null) = `1`"]
)
def test_a_type_among_other_words_is_not_lost_in_silence(project, line):
    project.node("note", maintains=[line])
    assert warnings(project) == [("unknown_type", "warning")]


@pytest.mark.parametrize(("heading", "reported"), [("Settings", True), ("Continuity", True), ("Errors", False)])
def test_a_setting_outside_runtime_is_reported(project, heading, reported):
    project.write("note.prose.md", f"### Maintains\n- `a` (string)\n### {heading}\n- `model`: small\n")
    assert warnings(project) == [("unknown_section", "warning")] * reported
