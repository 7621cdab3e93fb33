"""A line that starts as an exact form is understood to its end, or refused."""

import json


def locked(project):
    project.cli("compile", "--offline")
    return {node["name"]: node for node in json.loads((project.folder / "reactor.lock").read_text())["plan"]["nodes"]}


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
