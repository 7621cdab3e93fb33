"""Loading, validating and verifying workflows, and `reactor workflow`."""

import json
import random

import networkx
import pytest
from jsonschema import Draft7Validator
from support.project import cli, shared
from support.workflows import calls, end, flow, guard, sets

from reactor.workflows import Registry, Workflow, WorkflowError

SAMPLES = ("define-physical-object", "define-part-object", "greeting")
LINE = flow("w", {"a": {}, "b": end()}, "a>b")


def refusal(*definitions):
    with pytest.raises(WorkflowError) as raised:
        Registry(*(Workflow(json.dumps(definition, indent=1), file="w.json") for definition in definitions))
    return raised.value


def saved(project, *definitions):
    return [project.write(f"{each['id']}.json", json.dumps(each, indent=1)) for each in definitions]


def test_the_reference_workflows_load_and_save_as_they_were():
    paths = [shared(f"data/reflex/{name}.json") for name in SAMPLES]
    registry = Registry(*map(Workflow.load, paths))
    for path in paths:
        original = {key: value for key, value in json.loads(path.read_text()).items() if key != "$schema"}
        assert json.loads(registry.get(path.stem).dumps()) == original
        assert registry.verify(path.stem).valid


def test_the_reference_workflows_with_rule_specs_run_to_completion():
    whole, part, greeting = (shared(f"data/reflex/{name}.json") for name in SAMPLES)
    done = cli("workflow", "run", whole, part, "--json").json
    assert done["status"] == "completed"
    assert list(done["blackboard"]) == [
        *("workflowType", "conceptName", "needsPart", "Part Concept", "specRelation", "status")
    ]
    assert done["blackboard"]["Part Concept"] == "Aluminum Housing"
    assert cli("workflow", "run", part, "--json").json["blackboard"]["partStatus"] == "complete"
    assert "`FAREWELL`: this step is a prompt. Pass --model" in cli("workflow", "run", greeting, code=1).err


def test_loading_agrees_with_the_published_schema_on_damaged_files():
    published = Draft7Validator(json.loads(shared("data/reflex/workflow-schema.json").read_text()))
    declared = {"spec": {}, "inputs": [{"key": "k", "required": True}], "outputs": [{"key": "k", "guaranteed": True}]}
    edges = ("a>b", guard("equals", key="k", value=1)), ("b>c", guard("exists", key="k"))
    text = json.dumps(flow("w", {"a": declared, "b": calls("w", k="k"), "c": {}}, *edges, metadata={}))
    chance, verdicts = random.Random(1), set()
    for _ in range(1500):
        holder = damaged = json.loads(text)
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.8):
                break
            holder = holder[key]
        if chance.random() < 0.2:
            del holder[key]
        else:
            key = "other" if isinstance(holder, dict) and chance.random() < 0.2 else key
            holder[key] = chance.choice([1, 1.5, True, None, "x", [], {}, [1]])
        try:
            loads = bool(Workflow(damaged))
        except WorkflowError as error:
            loads = error.code != "SCHEMA_VIOLATION"
        assert loads == published.is_valid(damaged), damaged
        verdicts.add(loads)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("definition", "code", "details", "quoted"),
    [
        (flow("w", {}), "EMPTY_WORKFLOW", {}, '"nodes"'),
        (LINE | {"entry": "z", "edges": []}, "INVALID_ENTRY_NODE", {"entry": "z"}, '"entry": "z"'),
        (flow("w", {"a": {"id": "x", "spec": {}}}, "a>z"), "NODE_ID_MISMATCH", {"key": "a", "nodeId": "x"}, '"x"'),
        (
            flow("w", {"a": {}}, "a>a", "a>z"),
            "INVALID_EDGE",
            {"edgeId": "a>z", "field": "to", "nodeId": "z"},
            '"to": "z"',
        ),
        (flow("w", {"a": {}, "b": {}}, "a>b", "b>a"), "NO_TERMINAL_NODES", {}, "{"),
        (
            flow("w", "abcd", "a>b", "b>c", "c>b", "c>d"),
            "CYCLE_DETECTED",
            {"nodesInCycle": [*"bcd"]},
            "{",
        ),
        (flow("w", {"a": {}, "b": {}}, "a>b", "a>b"), "DUPLICATE_EDGE_ID", {"edgeId": "a>b"}, '"id": "a>b"'),
        (flow("w", {"a": {"spec": {}, "ouputs": []}}), "SCHEMA_VIOLATION", {}, '"ouputs"'),
        (flow("w", {"a": {}}, ("a>a", guard("equals", key="k", value=[]))), "SCHEMA_VIOLATION", {}, '"value"'),
        (flow("w", {"a": {}}, ("a>a", guard("custom", name=""))), "SCHEMA_VIOLATION", {}, '"name"'),
        (
            flow("w", {"a": {}}, ("a>a", guard("custom", name="odd"))),
            "UNKNOWN_GUARD_REFERENCE",
            {"edgeId": "a>a", "guardName": "odd"},
            '"name": "odd"',
        ),
    ],
)
def test_the_first_fault_is_reported_with_its_code_and_line(definition, code, details, quoted):
    error = refusal(definition)
    assert (error.code, error.details) == (code, details)
    assert error.workflow_id == ("<unknown>" if code == "SCHEMA_VIOLATION" else "w")
    assert quoted in json.dumps(definition, indent=1).split("\n")[error.line - 1]
    assert str(error).startswith(f"w.json:{error.line}: ")


def test_a_taken_id_comes_before_any_other_fault():
    assert refusal(LINE, flow("w", {})).code == "DUPLICATE_WORKFLOW_ID"


def test_cycles_are_found_as_networkx_finds_them():
    chance, seen = random.Random(2), set()
    for _ in range(300):
        pairs = sorted({(chance.choice("abcdef"), chance.choice("abcdefg")) for _ in range(chance.randrange(8))})
        definition, graph = flow("w", "abcdefg", *map(">".join, pairs)), networkx.DiGraph(pairs)
        ringed = {node for ring in networkx.simple_cycles(graph) for node in ring}
        if stuck := ringed.union(*(networkx.descendants(graph, node) for node in ringed)):
            assert refusal(definition).details == {"nodesInCycle": sorted(stuck)}
        else:
            assert Registry(Workflow(definition)).get("w")
        seen.add(bool(stuck))
    assert seen == {True, False}


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('{\n"id": "w",\n}', (2, 3), "invalid JSON"),
        ('{"nodes": {\n"a": {},\n"a": {}}}', (3,), "given twice"),
        ('{"metadata": {"n": NaN}}', (1,), "not a JSON number"),
        ("[" * 100_000, (1,), "nested"),
        ("", (1,), "invalid JSON"),
        ("\n[]", (2,), "expected `object`"),
    ],
    ids=lambda value: value if isinstance(value, str) and value[:1].isalpha() else "",
)
def test_text_that_is_no_workflow_is_refused_with_its_line(text, line, cause):
    with pytest.raises(WorkflowError, match=cause) as raised:
        Workflow(text)
    assert raised.value.code == "SCHEMA_VIOLATION"
    assert raised.value.line in line


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_loads_however_it_was_saved(tmp_path, encoding):
    definition = flow("café", {"a": end(word="naïve")})
    text = json.dumps(definition, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "w.json").write_bytes(text.encode(encoding))
    assert Workflow.load(tmp_path / "w.json").fingerprint == Workflow(definition).fingerprint


def test_verify_checks_declared_inputs_and_return_maps(project):
    def declares(inputs="", outputs=""):
        needed = [{"key": key, "required": key.islower()} for key in inputs]
        return {"spec": {}, "inputs": needed, "outputs": [{"key": key, "guaranteed": False} for key in outputs]}

    nodes = {
        "a": declares("xO", "xy"),
        "b": declares("yz"),
        "c": calls("child", p="r", q="s"),
        "d": calls("silent", p="r"),
    }
    parent = flow("parent", nodes | {"e": calls("absent", p="r")}, "a>b", "b>c", "c>d", "d>e")
    child = flow("child", {"a": declares(outputs="s"), "b": declares(outputs="r")}, "a>b")
    found = cli("workflow", "verify", *saved(project, parent, child, flow("silent", {"a": {}})), "--json", code=1).json
    assert [[(w["code"], w["nodeId"], w["key"]) for w in each["warnings"]] for each in found["workflows"]] == [
        [
            ("MISSING_REQUIRED_INPUT", "a", "x"),
            ("MISSING_REQUIRED_INPUT", "b", "z"),
            ("RETURNMAP_KEY_NOT_IN_CHILD_OUTPUTS", "c", "s"),
        ],
        [],
        [],
    ]
    assert [(w["nodeId"], w["key"]) for w in found["warnings"]] == [("e", "absent")]
    with pytest.raises(WorkflowError, match="WORKFLOW_NOT_FOUND"):
        Registry().verify("parent")


def test_the_command_saves_a_suspended_run_and_takes_the_answer(project):
    review = flow(
        "review",
        {"ask": {"suspend": "Sign?"}, "yes": end(signed=True), "no": end(signed=False)},
        "ask>yes",
        ("ask>no", {"event": "REJECT"}),
    )
    files = saved(project, flow("main", {"a": sets(n=1), "b": calls("review", end(), ok="signed")}, "a>b"), review)
    snapshot, other = project.folder / "run.json", project.folder / "other.json"
    waiting = cli(
        "workflow", "run", *files, "--set", "who=support", "--set", "sum=2.5", "--save", snapshot, "--json"
    ).json
    assert (waiting["status"], waiting["reason"], waiting["node"]) == ("suspended", "Sign?", "ask")
    assert waiting["blackboard"] == {"who": "support", "sum": 2.5, "n": 1}
    resume = "workflow", "run", *files, "--resume", snapshot, "--json"
    assert cli(*resume, "--reject", "--save", other).json["blackboard"]["ok"] is False
    assert cli(*resume, "--approve").json["blackboard"]["ok"] is True
    assert "has completed" in cli(*resume, "--approve", code=1).json["message"]


def test_the_command_gives_a_program_the_code_of_a_fault(project):
    ring = saved(project, flow("ring", "abc", "a>b", "b>a", "b>c"))
    refused = cli("workflow", "run", *ring, "--json", code=1).json
    assert (refused["status"], refused["code"], refused["workflowId"]) == ("error", "CYCLE_DETECTED", "ring")
    endless = cli("workflow", "run", *saved(project, flow("loop", {"a": calls("loop")})), "--json", code=1).json
    assert (endless["status"], "64 deep" in endless["error"]) == ("error", True)


def test_the_command_asks_the_model_when_told_to(project, endpoint):
    nodes = {
        "a": {"prompt": "Name a fruit.", "outputKey": "fruit"},
        "b": {"prompt": "Its colour?", "outputKey": "colour"},
    }
    endpoint.answers({"fruit": "plum"}, {"colour": "purple"})
    done = project.cli("workflow", "run", *saved(project, flow("w", nodes, "a>b")), "--model", "--json").json
    assert (done["blackboard"], done["cost"]["calls"]) == ({"fruit": "plum", "colour": "purple"}, 2)
    assert endpoint.requests[1].inputs == {"fruit": "plum"}
