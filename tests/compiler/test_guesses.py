"""What code makes of English is a guess. The model confirms it, or it is open, until `compile --pin` writes it down."""

import json
import random
import shutil

import pytest
from support.compiling import compiled, errors, inputs, report_of, rules
from support.endpoint import example_of
from support.project import FORMATS, shared

AGREES = ("yes", "ignore", "one", "all", "list", "number", "score is 10 or less")
DENIES = ("no", "keep", "many", "each")


def answering(endpoint, wanted):
    def script(seen):
        if "fields" in seen.schema["properties"]:
            return {"fields": ["room", "owner"]}
        options = seen.schema["properties"].get("answer", {}).get("enum", ())
        return next(({"answer": option} for option in options if option in wanted), None) or example_of(seen.schema)

    endpoint.script = script


@pytest.fixture
def guessed(project):
    """One guess of each kind that could leave a truth stale or wrong."""
    project.gateway("inbox", ["`seen_at` (string)", "`body` (string)", "`seen_at` is immaterial."])
    project.gateway("shelf", ["`shelf`: `{ count, at }`"])
    needs = ["the tickets of `inbox`", "what comes from shelf"]
    project.node("digest", requires=needs, maintains=["`v` = `1`"], continuity=["Look again daily."])


def topics(report, origin):
    return sorted({d["topic"] for d in report["decisions"] if d["origin"] == origin})


def test_with_no_model_a_guess_is_open_and_takes_the_safe_side(project, guessed):
    report, nodes = compiled(project, "--offline")
    assert sorted({d["topic"] for d in report["open"]}) == ["cadence", "fold", "instances", "materiality", "wiring"]
    assert topics(report, "stated") == ["schema"]
    assert (rules(nodes["inbox"]), inputs(nodes["digest"])) == (set(), ["inbox", "shelf"])
    assert nodes["digest"]["cadences"] == [{"every": 86400}]
    assert compiled(project)[0]["open"] == report["open"]  # no key is set, and none is demanded


def test_the_model_confirms_each_guess_once(project, guessed, endpoint):
    answering(endpoint, AGREES)
    report, nodes = compiled(project)
    assert (topics(report, "model"), report["open"]) == (["cadence", "fold", "instances", "materiality", "wiring"], [])
    assert rules(nodes["inbox"]) == {("immaterial", "items.seen_at")}
    assert compiled(project)[0]["cost"]["calls"] == 0


def test_a_guess_that_the_model_denies_stays_open_and_a_name_in_backticks_stays_wired(project, guessed, endpoint):
    answering(endpoint, DENIES)
    report, nodes = compiled(project)
    assert sorted({d["topic"] for d in report["open"]}) == ["cadence", "fold", "instances", "materiality", "wiring"]
    assert (rules(nodes["inbox"]), inputs(nodes["digest"])) == (set(), ["inbox"])
    assert nodes["shelf"]["body"]["kind"] == "upsert"


def test_a_lock_of_the_second_edition_keeps_its_guesses_with_no_call(project, endpoint):
    project.copy(FORMATS / "v2-guesses")
    assert report_of(project, "--check")["status"] == "cache-hit"
    before = json.loads((project.folder / "reactor.lock").read_text())["plan"]["nodes"]
    for _ in range(2):
        report, nodes = compiled(project)
        assert [n["fingerprint"] for n in nodes.values()] == [n["fingerprint"] for n in before]
        assert (report["open"], endpoint.requests) == ([], [])
        assert topics(report, "guess") == ["cadence", "instances", "materiality", "wiring"]
    assert compiled(project, "--force")[0]["cost"]["calls"] > 0


BOARD = """\
---
name: board
---

### Requires

- the tickets of `inbox`  <!-- all of them -->
- `shelf`
- the weather outside

### Maintains

- `score`: how well it is going — “honestly”
- postcondition: the score is at most 10

#### jobs

The open jobs, each with a room and an owner. Null when the shop is shut. The order of the jobs is immaterial.

## tally

### Requires

- one tally per ticket, from `inbox`

### Maintains

- `n`: how it counts"""


def written(project):
    return {path.name: path.read_bytes() for path in project.folder.rglob("*.prose.md")}


def pins_hold(project, endpoint, *flags):
    """Pins, and then compiles with no lock and no state. Gives the report of the pinning."""
    before = compiled(project, *flags)[1]
    report = compiled(project, "--pin", *flags)[0]
    (project.folder / "reactor.lock").unlink()
    shutil.rmtree(project.state)
    files, calls = written(project), len(endpoint.requests)
    again, after = compiled(project, "--pin")
    assert (len(endpoint.requests), again["open"], again["pinned"], written(project)) == (calls, [], [], files)
    assert {n: node["fingerprint"] for n, node in after.items()} == {n: b["fingerprint"] for n, b in before.items()}
    assert {d["origin"] for d in again["decisions"]} <= {"stated", "default"}
    return report


@pytest.mark.parametrize(
    ("encoding", "mark", "end"), [("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\r")]
)
def test_pinning_only_adds_lines_and_then_no_model_is_asked(project, guessed, endpoint, encoding, mark, end):
    answering(endpoint, AGREES)
    (board := project.folder / "board.prose.md").write_bytes((mark + BOARD.replace("\n", end)).encode(encoding))
    board.chmod(0o640)
    report = pins_hold(project, endpoint)
    lines = board.read_bytes().decode(encoding).split(end)
    rest = iter(lines)
    assert all(line in rest for line in (mark + BOARD).split("\n"))
    assert {"- `inbox`", "- `score` (number)", "- postcondition: `truth.score <= 10`", "- each `inbox`"} <= set(lines)
    assert not any("\n" in line or "\r" in line for line in lines)
    assert board.stat().st_mode & 0o777 == 0o640
    assert "+- self-driven: every 1d" in next(e["diff"] for e in report["pinned"] if e["file"] == "digest.prose.md")


def test_a_pin_can_be_corrected_and_new_words_are_read(project, guessed):
    assert "+- `fold`: latest" in project.cli("compile", "--pin", "--offline").out
    digest = project.folder / "digest.prose.md"
    digest.write_text(digest.read_text().replace("- `inbox`\n", "- each `inbox`\n").replace("- `shelf`\n", ""))
    assert inputs(compiled(project, "--offline")[1]["digest"]) == ["each inbox"]
    project.gateway("news")
    digest.write_text(digest.read_text().replace("what comes from shelf", "the notices of `news`"))
    report, nodes = compiled(project, "--offline")
    assert sorted(inputs(nodes["digest"])) == ["each inbox", "news"]
    assert [found["code"] for found in report["diagnostics"]] == ["pins_stale"]
    report, pinned = compiled(project, "--pin", "--offline")
    assert (report["diagnostics"], report["open"], pinned["digest"]["needs"]) == ([], [], nodes["digest"]["needs"])
    digest.write_text(digest.read_text().replace("- `news`\n", "- `news`\n- and the weather\n"))
    assert "only exact forms" in errors(project)[0]["message"]


LINES = {
    "requires": ["the tickets of `inbox`", "`shelf`", "one per ticket, from `inbox`", "its own prior truth", "rain"],
    "maintains": [
        *(
            "`a`: a thing",
            "`b_count`: how many, never negative",
            "`c`: `{ d, at }`",
            "`at` is immaterial.",
            "`e` = `1`",
        ),
        *("#### jobs", "#### note", "The jobs, keyed by `room`.", "Only `a`.", "postcondition: `a` is not empty"),
    ],
    "continuity": ["Every weekday at noon.", "When the month turns.", "input-driven"],
}


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_prose_and_forms_is_pinned_to_the_same_plan(project, guessed, endpoint, seed):
    rng = random.Random(seed)
    answering(endpoint, rng.choice([AGREES, DENIES]))
    project.node("mixed", **{name: rng.sample(lines, rng.randint(1, len(lines))) for name, lines in LINES.items()})
    pins_hold(project, endpoint, *rng.choice([[], ["--offline"]]))


@pytest.mark.parametrize("name", ["support-inbox-router", "vendor-renewal-watch", "competitor-activity"])
def test_an_openprose_project_is_pinned_to_the_same_plan(project, endpoint, name):
    project.copy(shared(f"data/contracts/{name}"))
    answering(endpoint, AGREES)
    assert pins_hold(project, endpoint)["pinned"]
