"""Exact forms, diagnostics, the lock, and contracts as people save them."""

import random
import shutil

import pytest
from support.asking import invoke
from support.project import ROOT, cli

from reactor import ContractError

ITEMS = ["`items` from `feed`"]


@pytest.mark.parametrize(
    ("sections", "code", "line", "words"),
    [
        ({"maintains": ["`v` = `1 +`"]}, "bad_form", 8, "is not valid CEL"),
        ({"maintains": ["`v` = `itme.v`"]}, "bad_form", 8, "undeclared reference to 'itme.v'"),
        ({"maintains": ["`v` (strng)"]}, "bad_form", 8, "Did you mean `string`?"),
        ({"maintains": ["`v` (string)", "`v` (number)"]}, "bad_form", 9, "already declared on line 8"),
        ({"maintains": ["`count` (integer)", "material: `cuont`"]}, "unknown_field", 9, "Did you mean `count`?"),
        ({"maintains": ["keyed by `id`"]}, "bad_form", 8, "under a `####` heading"),
        ({"maintains": "```yaml\nschema: {type: nonsense}\n```"}, "bad_schema", 8, "not a JSON Schema"),
        ({"requires": ["`items` from `feed` by `item.v`"]}, "bad_need", 8, "Start the need with `each`"),
        ({"requires": ["`items` from `feed` where `prior.v`"]}, "bad_need", 8, "only `item`, `key` and `this`"),
        ({"requires": ["each `v` from `plain`"]}, "not_a_collection", 8, "keyed by"),
        ({"requires": ["`noise` from `plain`"]}, "nothing_material", 8, "can never wake"),
        ({"runtime": ["`python`: nowhere:run"]}, "bad_runtime", 8, "cannot load the module `nowhere`"),
        ({"runtime": ["`fold`: latest"]}, "bad_runtime", 8, "only a gateway"),
        ({"continuity": ["self-driven: cron `61 * * * *`"]}, "bad_cadence", 8, "not a cron line"),
        ({"continuity": ["self-driven: cron `0 9 * * *` Mars/Olympus"]}, "bad_cadence", 8, "not a time zone"),
    ],
)
async def test_a_broken_contract_is_named_by_line_and_changes_nothing(project, sections, code, line, words):
    project.gateway()
    project.node("plain", maintains=["`v` = `1`", "`noise` = `2`", "immaterial: `noise`"])
    project.node("broken", **sections)
    with pytest.raises(ContractError) as raised:
        await project.open(offline=True).__aenter__()
    (found,) = raised.value.diagnostics
    assert (found.code, found.file, found.line) == (code, "broken.prose.md", line)
    assert words in found.message
    assert {path.suffix for path in project.folder.iterdir()} == {".md"}


def test_all_faults_come_in_one_run_with_excerpts_and_before_any_call(project, endpoint):
    project.node("a", requires=["`b`"], maintains="A summary.")
    project.node("b", requires=["`a`", "`itms` from `feed`"])
    project.gateway()
    project.write("sub/again.prose.md", "---\nname: feed\n---\n")
    project.write("open.prose.md", "---\nname: open\n")
    codes = [found["code"] for found in project.cli("compile", "--json", code=1).json["diagnostics"]]
    assert codes == ["cycle", "unsatisfied", "front_matter", "duplicate"]
    shown = project.cli("compile", code=1).err
    assert "a → b → a" in shown
    assert "Did you mean `items`?" in shown
    assert "    9 | - `itms` from `feed`" in shown
    assert endpoint.requests == []


def test_the_lock_lets_a_clone_compile_with_no_model_and_an_edit_asks_only_its_own_questions(
    project, endpoint, tmp_path
):
    project.gateway()
    for name in ("one", "two"):
        project.node(name, requires=ITEMS, maintains=[f"`{name}_note`: what to say"])
    project.node("three", requires=["`two`"], maintains=["`v` = `1`"])
    assert project.cli("compile", "--check", "--json", code=1).json["status"] == "stale"
    assert len(project.cli("compile", "--offline", "--json").json["open"]) == 2
    compiled = project.cli("compile", "--json").json
    assert (compiled["cost"]["calls"], compiled["open"]) == (2, [])
    assert project.cli("logs", "--json").json["compiles"][-1]["cost"]["fresh"] == 140

    clone = shutil.copytree(project.folder, tmp_path / "clone", ignore=shutil.ignore_patterns(".reactor"))
    assert cli("compile", clone, "--json").json | {"state_dir": ""} == compiled | {
        "status": "cache-hit",
        "cost": {"fresh": 0, "reused": 0, "calls": 0},
        "step_costs": [],
        "changes": None,
        "state_dir": "",
    }
    project.node("two", requires=ITEMS, maintains=["`two_note`: something else"])
    changes = project.cli("compile", "--json").json["changes"]
    assert (changes["changed"], changes["downstream"]) == ({"two": ["words"]}, ["three"])
    assert ["two_note" in seen.message for seen in endpoint.requests] == [False, True, True]
    assert project.cli("compile", "--force", "--json").json["cost"]["calls"] == 2


def test_a_damaged_lock_is_refused_until_forced(project):
    project.gateway()
    project.write("reactor.lock", "<<<<<<< ours")
    assert "--force" in project.cli("run", code=1).err
    project.cli("compile", "--force")
    project.cli("compile", "--check")


SAVED = {
    "BOM and CRLF": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "heading case and stars": lambda text: "\n".join(
        line.upper() if line.startswith("### ") else "* " + line[2:] if line.startswith("- `") else line
        for line in text.split("\n")
    ).encode(),
    "wrapped otherwise": lambda text: text.replace("\n  ", " ").replace(" who ", "\n    who  ").encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_give_the_same_plan(project, save):
    for path in (ROOT / "contracts").glob("*.prose.md"):
        (project.folder / "my contracts").mkdir(exist_ok=True)
        (project.folder / "my contracts" / path.name).write_bytes(save(path.read_text()))
    for name in ("reactor.yml", "reactor.lock"):
        content = (ROOT / "contracts" / name).read_text()
        (project.folder / name).write_bytes(content.encode("utf-16") if save is SAVED["UTF-16"] else content.encode())
    project.cli("compile", "--check")


def test_inline_contracts_functions_and_other_sections_load(project):
    project.write(
        "all.prose.md",
        """
        ---
        description: not: valid: yaml
        ---
        # The Whole Thing

        ## Overview

        ### Ensures

        - `v` = `1`

        ### Criteria

        - `truth.v == 1`

        ### Whatever else

        ```markdown
        ### Requires
        ```

        ## helper

        ### Parameters

        - `x`: anything

        ## second-node

        ### requires: `The Whole Thing`

        ### Maintains

        - `w` = `inputs.all.v + 1`
        """,
    )
    assert project.diagnostics() == []
    project.cli("run")
    assert project.show("second-node") == {"w": 2}


def test_an_unknown_or_wrong_key_in_the_configuration(project):
    project.gateway()
    project.write("reactor.yml", "state: {dir: s}\nmodel:\n  render_modle: x\n")
    (found,) = project.diagnostics()
    assert (found["severity"], found["line"]) == ("warning", 3)
    assert "Did you mean `render_model`?" in found["message"]
    project.write("reactor.yml", "model:\n  provider: local\n  temperature: warm\n")
    assert "reactor.yml:3: error: `model.temperature`" in project.cli("run", code=1).err
    project.write("reactor.yml", "gateways:\n- node: fed\n")
    assert "Did you mean `feed`?" in project.cli("run", code=1).err
    for config in ("gateways:\n- node: fed\n", "budget: {nodes: {fed: {tokens_per_day: 5}}}\n"):
        project.write("reactor.yml", config)
        (found,) = project.diagnostics()
        assert (found["code"], found["severity"]) == ("config", "warning")
        assert "Did you mean `feed`?" in found["message"]


PIECES = [
    *("---\n", "name: x\n", "kind: gateway\n", "id: [\n"),
    *("\n", "\n\n", "\n- ", "\n  - ", "\n> ", "\n1. ", "# ", "\n## y\n"),
    *(f"\n### {name}\n" for name in ("Requires", "Maintains", "Runtime", "Continuity", "Emits", "Criteria", "", ":")),
    *("\n#### ", "\n#### a\n", "\n#### a:<id>\n", "\n```yaml\n"),
    *("\n```\n", "schema: ", "{type: array}", "{properties: {a: true}}"),
    *("`a`", "`a.b`", "`feed`", "`items`", "`a:b`", "`.`"),
    *("``", "` `", "`item.a`", "`{ a, b }`", "`", "**", "\\", "&#1;", "\0", "é日本"),
    *("each ", " from ", " where ", " by ", " = ", " (string)"),
    *(" (list of ", "one of ", ", optional", ")", ": ", ". ", " — ", " is "),
    *("keyed by ", "material: ", "immaterial: ", "immaterial"),
    *(" everywhere", "unordered: ", " to the nearest ", "0", "1.5", "never negative"),
    *("postcondition: ", "self-driven: every ", "6h", "cron "),
    *("`fold`: ", "latest", "model", "`pure`: ", "not ", "one per ", "its own "),
]  # fmt: skip


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_plan_or_a_diagnostic(project, seed):
    rng, outcomes = random.Random(seed), set()
    project.gateway()
    samples = [path.read_text() for path in sorted((ROOT / "contracts").glob("*.prose.md"))]
    for _ in range(120):
        text = rng.choice([*samples, "", "### Maintains\n", "---\nkind: gateway\n---\n### Maintains\n- "])
        for _ in range(rng.randint(1, 6)):
            at = rng.choice([len(text), rng.randint(0, len(text))])
            text = text[:at] + "".join(rng.choices(PIECES, k=rng.randint(1, 8))) + text[at + rng.randint(0, 5) :]
        project.write("x.prose.md", text)
        verdict = invoke("compile", project.folder, "--check", "--json").json
        assert "diagnostics" in verdict, (text, verdict)
        assert all(1 <= found["line"] <= text.count("\n") + 2 for found in verdict["diagnostics"]), text
        outcomes.add(verdict["status"])
    assert outcomes == {"stale", "error"}


def test_two_producers_of_one_facet_are_two_edges_or_ambiguous(project):
    for side in ("north", "south"):
        project.node(side, "gateway", header=f"id: 01J-{side[::-1]}\n", maintains=["#### totals"])
    project.node("both", requires=["`totals` from `north`", "`totals` from `01J-htuos`"], maintains=["`n` = `1`"])
    project.cli("compile")
    edges = project.cli("topology", "--json").json["edges"]
    assert [(edge["producer"], edge["facet"]) for edge in edges] == [("north", "totals"), ("south", "totals")]
    project.node("vague", requires=["`totals`"], maintains=["`n` = `1`"])
    (found,) = project.diagnostics(code=1)
    assert (found["code"], found["node"], found["line"]) == ("ambiguous", "vague", 8)
    assert "`north`" in found["message"]
    assert "`south`" in found["message"]
