"""`reactor test`."""

import re

import pytest
from support.asking import ask
from support.project import ROOT, cli
from support.scripts import fence, function, scripted, shout


def case(project, name, subject, unwanted=(), **sections):
    path = project.node(name, "test", f"subject: {subject}\n", **sections)
    path.write_text(path.read_text() + "\n### Expects Not\n" + "".join(f"- {line}\n" for line in unwanted))


def results(project, *names):
    return {test["name"]: test for test in ask(project, "test", *names, "--json", code=1).json["tests"]}


def test_the_examples_tests_pass_from_its_cassettes():
    found = cli("test", ROOT / "contracts", "--offline", "--json").json
    assert found["passed"] and not found["failed"]


def test_the_manuals_example_runs_as_a_windows_editor_would_save_it(project):
    example = re.search(r"````markdown\n(.*?)````", (ROOT / "docs/reference/scripts.md").read_text(), re.DOTALL)[1]
    (project.folder / "reviews.prose.md").write_bytes(example.replace("\n", "\r\n").encode("utf-16"))
    assert project.ingest("inbox", {"id": "r1", "text": "Fast and quiet"}).named("rendered") == ["inbox", "reviews"]
    assert project.show("reviews") == {"lengths": [3]}
    assert project.cli("test", "--json").json["passed"] == 1


def test_tests_are_recorded_once_then_run_offline_and_an_edit_fails_them(project, endpoint):
    project.configure(endpoint, cassettes={"dir": "cassettes", "mode": "auto"})
    function(project)
    expects = ['`result.loud` == "HELLO THERE"', "`loud`: is a greeting"]
    case(project, "greets", "shout", ["it is rude"], fixtures=["`text`: hello there"], expects=expects)
    case(project, "wrong", "shout", ['`truth.loud == "A"`'], fixtures=fence("text: a", "yaml"))
    endpoint.script = lambda seen: {"answer": "greeting" in seen.text} if "truth" in seen.inputs else shout(seen)
    first = project.cli("test", code=1).out
    assert "ok greets" in first and "failed wrong" in first and "wrong.prose.md:14: " in first
    assert not project.state.exists() and not (project.folder / "reactor.lock").exists()
    endpoint.requests.clear()
    [greets] = project.cli("test", "greets.prose.md", "--offline", "--json").json["tests"]
    assert [expectation["by"] for expectation in greets["expectations"]] == ["code", "model", "model"]
    function(project, strategies="Whisper.")
    assert "no cassette holds the call" in project.cli("test", "greets", "--offline", code=1).out
    assert not endpoint.requests


def test_a_node_is_given_its_fixtures_as_it_would_see_its_inputs(project):
    scripted(project, "return [items, prior]")
    project.gateway(maintains=["#### items", "keyed by `id`", "immaterial: `at`"])
    project.node(
        "total", requires=["`feed`"], maintains=["`n` = `size(inputs.feed.items)`", "postcondition: `truth.n < 2`"]
    )
    fixtures = '- `prior`: `{"out": 1}`\n- `items`:\n\n' + fence('[{"id": "a", "at": 5}]', "json")
    case(project, "script", "job", fixtures=fixtures, expects=['`out == [{"a": {"id": "a"}}, {"out": 1}]`'])
    case(project, "computed", "total", fixtures=["`feed`: [{id: a}]"], expects=["`n == 1`", "`truth.m == 1`", "`n`"])
    case(project, "refused", "total", fixtures=["`feed`: [{id: a}, {id: b}]"])
    found = results(project)
    assert found["script"]["ok"]
    assert [expectation["ok"] for expectation in found["computed"]["expectations"]] == [True, False, False]
    assert "`truth.n < 2` is false" in found["refused"]["reason"]
    assert list(results(project, "total")) == ["computed", "refused"]


@pytest.mark.parametrize(
    ("subject", "sections", "said"),
    [
        ("shuot", {}, "Did you mean `shout`?"),
        ("", {}, "needs `subject: NAME`"),
        ("shout", {}, "`shout` needs `text`"),
        ("job", {"fixtures": ["`itmes`: []"]}, "Did you mean `items`?"),
        ("job", {"fixtures": ["`items`: many"]}, "is a list of items"),
        ("job", {"fixtures": ["some items"]}, "not a fixture"),
        ("job", {"expects": ["`ouch == 1`"]}, "nothing is called `ouch`"),
        ("feed", {}, "only stores"),
    ],
)
def test_a_wrong_test_is_an_error(project, subject, sections, said):
    scripted(project, "return 1")
    function(project)
    case(project, "bad", subject, **sections)
    refused = ask(project, "test", "--json", code=1).json
    assert refused["diagnostics"] and re.search(r"bad\.prose\.md:\d+", refused["message"])
    assert said in refused["message"]
