"""Tools, skills and variables at compile."""

import json

import pytest
from support.project import shared
from support.sessions import worker

from reactor import ContractError


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


async def entry(project):
    async with project.open(offline=True):
        lock = json.loads((project.folder / "reactor.lock").read_text())
    return next((node for node in lock["plan"]["nodes"] if node["name"] == "work"), None)


async def faults(project):
    with pytest.raises(ContractError) as raised:
        await entry(project)
    return [d for d in raised.value.diagnostics if d.severity == "error"]


async def test_the_fingerprint_covers_names_and_skills_but_no_value(project, monkeypatch):
    async def changes():
        seen.append((await entry(project))["fingerprint"])
        return seen[-1] not in seen[:-1]

    seen = []
    project.write("../home/.codex/skills/style/SKILL.md", "Be brief.\nBe kind.\n")
    worker(project, tools=["`cli:sh`: a shell"], skills=["house:style"], environment=["`TOKEN`: a key"])
    assert await changes()
    monkeypatch.setenv("TOKEN", "some-value")
    project.write("skills/house/style/SKILL.md", "").write_bytes(b"\xef\xbb\xbfBe brief.\r\nBe kind.\r\n")
    assert not await changes()
    project.write("skills/house/style/more.md", "Examples.")
    assert await changes()
    worker(project, tools=["`cli:sh`: a shell"], skills=["house:style"], environment=["`TOKEN`, `REGION`"])
    assert await changes()
    assert (await entry(project))["grant"]["environment"] == ["REGION", "TOKEN"]


async def test_a_node_with_no_session_keeps_the_entry_that_it_had_before_grants(project):
    worker(project, environment=["TOKEN"])
    assert "grant" not in await entry(project)
    worker(project, maintains=["`n` = `size(inputs)`"], tools=["cli:sh"])
    assert "grant" not in await entry(project)


@pytest.mark.parametrize(
    ("section", "tools"),
    [
        ("(none)", []),
        ("None.", []),
        ("- none needed", []),
        ("No tools are needed.", []),
        (
            "It uses these:\n\n* **cli:sh** — not `cli:rm`\n  - only to count\n1. `cli:cat` and `cli:ls`",
            ["cat", "ls", "sh"],
        ),
        ("cli:sh, cli:cat", ["cat", "sh"]),
        ("- cli:sh: a shell", ["sh"]),
    ],
)
async def test_the_ways_to_list_tools(project, section, tools):
    worker(project, tools=section)
    assert list((await entry(project)).get("grant", {}).get("tools", ())) == [f"cli:{name}" for name in tools]


async def test_each_fault_has_its_code_and_line(project):
    wrong = {
        "gh": "tool_invalid",
        "cli:": "tool_invalid",
        "`mcp:`": "tool_invalid",
        "`cli:/bin/sh`": "tool_invalid",
        "`http:example`": "tool_unsupported_kind",
        "`cli:no-such-program`": "tool_unresolved",
        "`mcp:mail`": "tool_unresolved",
    }
    worker(project, tools=list(wrong), skills=["house:none", "../../etc"])
    wrong |= dict.fromkeys(["house:none", "../../etc"], "skill_unresolved")
    lines = (project.folder / "work.prose.md").read_text().splitlines()
    assert {lines[fault.line - 1][2:]: fault.code for fault in await faults(project)} == wrong


def test_doctor_lists_what_is_declared_and_a_missing_variable_only_warns_at_compile(project):
    worker(
        project,
        tools=["cli:sh"],
        environment=["TOKEN", "KEY=pasted-by-mistake", "`PROXY`: optional, for hosts behind one"],
    )
    assert [(d["code"], d["severity"]) for d in project.diagnostics()] == [
        ("environment_unset", "warning"),
        ("environment_invalid", "warning"),
    ]
    assert "pasted" not in (project.folder / "reactor.lock").read_text()
    worker(project, tools=["cli:sh", "mcp:mail"], skills=["style"], environment=["HOME"])
    found = [(d["kind"], d["name"], d["ok"]) for d in project.cli("doctor", "--json").json["declared"]]
    assert found == [("cli", "sh", True), ("mcp", "mail", False), ("skill", "style", False), ("variable", "HOME", True)]
    assert "Put it at skills/style/SKILL.md" in project.cli("doctor").out


@pytest.mark.parametrize(
    ("name", "code", "needed"),
    [("declared-tools", "tool_unresolved", "bin/jq"), ("declared-skills", "skill_unresolved", "skills/pdf/SKILL.md")],
)
async def test_the_reference_contracts_compile_once_they_have_what_they_declare(
    project, monkeypatch, name, code, needed
):
    project.copy(shared(f"data/contracts/{name}"))
    monkeypatch.setenv("PATH", str(project.folder / "bin"))
    assert [fault.code for fault in await faults(project)] == [code]
    project.write(needed, "#!/bin/sh\n").chmod(0o755)
    assert await entry(project) is None
