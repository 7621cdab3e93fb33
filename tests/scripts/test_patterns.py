"""Patterns, and OpenProse's own scripts and patterns as they are written."""

import re
import shutil

import pytest
from support.endpoint import example_of
from support.project import Project, shared
from support.scripts import compiled, fence, function, rendered, scripted, shout, words

TWICE = "- name: louder\n  pattern: twice\n  with: {step: shout}"


def twice(project):
    script = 'repeat config.times:\n  text = call step\n    text: "{text}{mark}"\n    unwanted: 1\nreturn {out: text}'
    config = ["`times` (integer, default: 2)", '`mark`: "x"']
    project.node("twice", "pattern", slots=["`step`"], config=config, parameters=["`text`"], delegation=fence(script))
    function(project)


async def test_an_instance_is_called_like_a_function_and_may_fill_a_slot(project, endpoint):
    twice(project)
    nested = "- name: once\n  pattern: std/patterns/twice\n  config: {times: 1, mark: y}\n  with:\n    step:\n"
    instances = f"{TWICE}\n{nested}      pattern: twice\n      with: {{step: shout}}"
    script = 'let a = call louder\n  text: "a"\nlet b = call once\n  text: "b"\nreturn [a.out, b.out.out]'
    scripted(project, script, services=fence(instances, "yaml"))
    endpoint.script = shout
    assert await rendered(project) == {"out": ["AXX", "BYXX"]}


async def test_a_contract_with_only_an_instance_gives_it_its_needs(project, endpoint):
    twice(project)
    project.gateway(maintains=["`text` (string)"], runtime=["`fold`: latest"])
    project.node("job", requires=["`text` from `feed`"], maintains=["`out` (string)"], execution=fence(TWICE, "yaml"))
    endpoint.script = shout
    assert await rendered(project, [{"text": "a"}]) == {"out": "AXX"}


@pytest.mark.parametrize(
    ("instance", "said"),
    [
        (TWICE.replace("twice", "twise"), "no pattern `twise`. Did you mean `twice`?"),
        (TWICE.replace("shout", "shuot"), "Did you mean `shout`?"),
        (TWICE.replace("step", "stop"), "no slot `stop`"),
        (TWICE.replace("{step: shout}", "{}"), "nothing fills the slot `step`"),
        (TWICE + "\n  config: {tims: 1}", "Did you mean `times`?"),
        (TWICE + "\n  config: {times: many}", "`times` must be of type integer"),
    ],
)
def test_a_wrong_instance_is_an_error_at_its_line(project, instance, said):
    twice(project)
    scripted(project, 'call louder\n  text: "a"', services=fence(instance, "yaml"))
    plan, [(found, line)] = compiled(project)
    assert (plan, line) == (None, "- name: louder")
    assert said in found.message


@pytest.mark.parametrize(
    ("listed", "codes"),
    [("- pattern: digits\n  with: stars", []), (TWICE.replace("with", "using"), ["bad_pattern", "not_script"])],
)
def test_yaml_that_is_no_instance_stops_no_compile(project, listed, codes):
    twice(project)
    project.node("job", maintains=["`out` (string)"], strategies=fence(listed, "yaml"))
    plan, found = compiled(project)
    assert (plan["job"]["body"]["kind"], [diagnostic.code for diagnostic, _ in found]) == ("model", codes)


async def test_a_pattern_in_plain_language_goes_to_the_model_with_its_words(project, endpoint):
    twice(project)
    project.node("twice", "pattern", slots=["`step`"], delegation="Do the step, then do it again.")
    scripted(project, "call louder", services=fence(TWICE, "yaml"))
    assert {found.code for found, _ in compiled(project)[1]} == {"not_script"}
    await rendered(project)
    assert all(words in endpoint.requests[-1].text for words in ("then do it again", "Do shout."))


async def test_openproses_patterns_run_as_written(project, endpoint):
    project.copy(shared("data/contracts/patterns"))
    for name, parameters in {"up": ["`brief`"], "down": ["`brief`"], "piece": ["`chunk`", "`chunk_count`"]}.items():
        function(project, name, parameters)
    function(project, "merge", ["`mapper_results`"])
    function(project, "write", ["`task_brief`", "`critique`"])
    function(project, "review", ["`output`", "`criteria`"])
    instances = """
        - {name: spread, pattern: fan-out, with: {delegates: [up, down]}}
        - {name: folded, pattern: map-reduce, with: {mapper: piece, reducer: merge}}
        - name: polished
          pattern: worker-critic
          with: {worker: write, critic: review}
          config: {criteria: short}
    """
    script = """
        let a = call spread
          briefs: ["x", "y"]
        let b = call folded
          task_brief: "t"
          chunks: ["p", "q"]
        let c = call polished
          task_brief: "t"
        return [a.result, b.result, c]
    """
    scripted(project, script, services=fence(instances, "yaml"))

    def answer(seen):
        if "verdict" in seen.inputs:
            return {"answer": "review(short write(review" in seen.inputs["verdict"]}
        return {"loud": re.search(r"Do (\w+)", seen.text)[1] + f"({' '.join(map(str, seen.inputs.values()))})"}

    endpoint.script = answer
    polished = {"result": "write(review(short write(None t)) t)", "attempts": 2}
    assert await rendered(project) == {"out": [["up(x)", "down(y)"], "merge(['piece(p 2)', 'piece(q 2)'])", polished]}


async def test_each_of_openproses_scripts_runs_as_code_or_has_a_note(tmp_path, endpoint):
    endpoint.script = lambda seen: "Done." if seen.tools else example_of(seen.schema)
    ran, noted = set(), set()
    for source in sorted(shared("data/contracts").glob("*/")):
        fenced = {path.name for path in source.iterdir() if "```prose" in path.read_text()}
        if not fenced or source.name == "patterns":
            continue
        project = Project(tmp_path / source.name)
        project.copy(source)
        project.configure(endpoint)
        if source.name == "auto-pocock":  # only functions, with skills that lie elsewhere
            _, found = compiled(project)
            for skill in {line.strip("- `") for d, line in found if d.code == "skill_unresolved"}:
                project.write(f"skills/{skill}/SKILL.md", "Do it well.")
            scripted(project, 'let all = call auto-pocock\n  feature-brief: "a"\nreturn [all]', "driver")
        plan, found = compiled(project)
        async with project.open() as r:
            for gateway in (node for node in plan.values() if node.get("gateway")):
                keys = {key[0]: "0" for key in gateway.get("collections", {}).values()}
                assert (await r.ingest(gateway["name"], words("a")[0] | keys)).failed == []
            scripts = {name for name, node in plan.items() if node["body"]["kind"] == "script" and r.truth(name)}
        ran |= (as_code := {f"{name.replace('driver', 'auto-pocock')}.prose.md" for name in scripts})
        noted |= (notes := {d.file for d, _ in found if d.code == "not_script"} & fenced)
        assert as_code | notes == fenced and not as_code & notes
        shutil.rmtree(project.folder)
    assert (len(ran), len(noted)) == (6, 3)
