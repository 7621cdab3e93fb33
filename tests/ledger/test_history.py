"""The ledger as of an entry, and the rule that only `ledger/` knows how it is stored."""

import ast
import asyncio
import re

from support.browser import devtools
from support.project import ROOT

SQL = re.compile(r"\bSELECT .*\bFROM\b|\b(WHERE|ORDER BY|GROUP BY|DELETE FROM|(INSERT|REPLACE) INTO) \w|\w = \?", re.S)


def test_a_removed_node_keeps_its_past_when_another_takes_its_name(project):
    async def send(n):
        async with project.open() as r:
            await r.ingest("feed", [{"id": "x", "n": n}])
            return r.ledger.all()[-1]["seq"]

    def node(name, value, header=""):
        project.node(name, header=header, requires=["each `feed.items`"], maintains=[f"`v` = `{value}`"])

    project.gateway(maintains=["#### items", "keyed by `id`"])
    node("a", "item.n + 100")
    node("b", "item.n", "id: B\n")
    before = asyncio.run(send(1))
    (project.folder / "a.prose.md").unlink()
    asyncio.run(send(2))
    (project.folder / "b.prose.md").unlink()
    node("a", "item.n", "id: B\n")
    asyncio.run(send(3))

    assert project.cli("show", "a", "--at", str(before), "--json").json == {"x": {"v": 1}}
    with devtools(project.state) as service:
        states = {node["node"]: node for node in service.get(f"/inspector/views/states?at={before}")["nodes"]}
        (removed,) = states.keys() - {"feed", "a"}
        assert re.fullmatch(r"a@\d+", removed)
        for name, value in [("a", 1), (removed, 101)]:
            assert (states[name]["state"], states[name]["instances"]) == ("ok", 1)
            rows = service.get(f"/inspector/views/table?node={name}&at={before}")["rows"]
            assert [row["fields"] for row in rows] == [{"v": value}]
        assert [node["node"] for node in service.get("/inspector/views/states")["nodes"]] == ["feed", "a"]


def knows_storage(file):
    for part in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        match part:
            case ast.Constant(str(words)) if SQL.search(words):
                return True
            case ast.alias("sqlite3") | ast.ImportFrom("sqlite3"):
                return True
            case ast.Attribute(ast.Name("ledger") | ast.Attribute(_, "ledger" | "_ledger" | "read"), "_rows" | "_one"):
                return True
    return False


def test_only_the_ledger_holds_sql():
    package = ROOT / "reactor"
    found = [file.relative_to(package) for file in package.rglob("*.py") if knows_storage(file)]
    assert {file.parts[0] for file in found} == {"ledger"}, found
