"""FlowScript's notation, JSON, lint rules and audit logs."""

import gzip
import hashlib
import json
import random

import pytest
from support.asking import ask, invoke
from support.memory import contents, edges_of, graph_of, memory_of
from support.project import Project, shared


def ids(records):
    return [record["id"] for record in records if record["type"] != "block"]


@pytest.mark.parametrize("name", ["decision", "debug"])
async def test_notation_gives_the_published_ids_and_exports_them_again(project, tmp_path, name):
    published = json.loads(shared(f"data/flowscript/{name}.json").read_text())
    async with memory_of(project) as memory, memory_of(Project(tmp_path / "again")) as again:
        await memory.import_(shared(f"data/flowscript/{name}.fs").read_bytes())
        graph = graph_of(memory)
        assert ids(graph["nodes"]) == ids(published["nodes"])
        assert ids(graph["relationships"]) == ids(published["relationships"])
        assert [n.get("children") for n in graph["nodes"]] == [
            n.get("children") for n in published["nodes"] if n["content"]
        ]
        assert [(s["node_id"], s["fields"]) for s in graph["states"]] == [
            (s["node_id"], s["fields"]) for s in published["states"]
        ]
        await again.import_(memory.export())
        assert ids(graph_of(again)["nodes"]) == ids(graph["nodes"])
        assert set(ids(graph_of(again)["relationships"])) == set(ids(graph["relationships"]))


@pytest.mark.parametrize(("name", "format"), [("demo-memory", "json"), ("decision", "graph"), ("debug", "graph")])
async def test_json_survives_import_and_export(project, name, format):
    file = shared(f"data/flowscript/{name}.json")
    async with memory_of(project) as memory:
        await memory.import_(file.read_bytes(), file.name)
        assert json.loads(memory.export(format)) == json.loads(file.read_text())
        assert (await memory.import_(file.read_bytes(), file.name))["added"] == {
            "nodes": 0,
            "relationships": 0,
            "states": 0,
        }
        assert json.loads(memory.export(format)) == json.loads(file.read_text())


async def test_a_block_has_its_published_id(project):
    published = json.loads(shared("data/flowscript/decision.json").read_text())["nodes"]
    block = next(node for node in published if node["type"] == "block")
    async with memory_of(project) as memory:
        await memory.import_("a -> {" + "; ".join(contents(block["ext"]["children"])) + "}")
        assert block["id"] in [node["id"] for node in graph_of(memory)["nodes"]]


async def test_the_python_sdks_file_is_read_with_its_own_ids_and_spelling(project):
    used = {"created_at": "2026-01-01T00:00:00+00:00", "last_touched": "2026-01-02T00:00:00+00:00"}
    ir = {"version": "1.0.0", "nodes": [{"id": "n1", "type": "thought", "content": "é", "ext": None}]}
    file = {"flowscript_memory": "1.0.0", "ir": ir, "temporal": {"n1": used | {"frequency": 3, "tier": "proven"}}}
    async with memory_of(project) as memory:
        await memory.import_(json.dumps(file, ensure_ascii=False).encode("utf-16"))
        assert json.loads(memory.export("json"))["temporal"]["n1"]["lastTouched"] == used["last_touched"]
        assert memory.recall()["text"] == "thought: é\n"


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ("a -> b => c <-> d", [("a", "causes", "b"), ("b", "temporal", "c"), ("c", "bidirectional", "d")]),
        ("p\n   -> a -> b\n   <- c", [("p", "causes", "a"), ("p", "causes", "b"), ("p", "derives_from", "c")]),
        ("a -> b\n\xa0\xa0-> c", [("a", "causes", "b"), ("b", "causes", "c")]),
        ("? a -> b\n|| c -> d\n? e\n✓ f -> g", [("a -> b", "alternative", "c -> d")]),
        ("thought: a -> action: b", [("a", "causes", "b")]),
        ("a -> {x; y -> z}", [("y", "causes", "z"), ("a", "causes", "")]),
        (
            "thought: a {\n  -> b\n    -> c\n  -> d\n}",
            [("a", "causes", "b"), ("b", "causes", "c"), ("a", "causes", "d")],
        ),
        ("a\n\f\n\u3000-> b", [("a", "causes", "b")]),
        ("a -> b\r\nb -> a\r\na -> b", [("a", "causes", "b"), ("b", "causes", "a")]),
        ("-> a\nb ->\nc = d\ne != f", []),
    ],
)
async def test_structure(project, text, edges):
    async with memory_of(project) as memory:
        await memory.import_(text)
        assert edges_of(graph_of(memory)) == edges


async def test_marks_belong_to_their_node_and_malformed_ones_are_text(project):
    async with memory_of(project) as memory:
        text = '[exploring] ! a -> ~ b\n  ++ c\n[blocked(since: "soon")] d\n'
        text += '[parking(why: "a \\"b\\" -> c")]\n\ne\n[decided]'
        done = await memory.import_(text)
        graph = graph_of(memory)
        assert contents(graph["nodes"]) == ["a", "b", "c", '[blocked(since: "soon")] d', "e"]
        assert [n.get("modifiers") for n in graph["nodes"][:3]] == [["urgent"], ["low_confidence"], ["strong_positive"]]
        assert [(s["node_id"], s["fields"]) for s in graph["states"]] == [
            (graph["nodes"][0]["id"], {}),
            (graph["nodes"][4]["id"], {"why": 'a \\"b\\" -> c'}),
        ]
        assert [warning[:31] for warning in done["warnings"]] == [
            "line 3: this state is malformed",
            "line 7: no node follows `[decid",
        ]


GRAPH = (
    '{"version": "1.0.0",\n"nodes": [\n{"id": "a", "type": "thought", "content": "a"},\n%s],\n"relationships": [\n%s]}'
)
NODE = '{"id": "b", "type": "thought", "content": "b"}'


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("m.fs", "a\n\tb", "m.fs:2: this line is indented with a tab"),
        ("m.fs", "\n  a", "m.fs:2: the first line is indented"),
        ("m.fs", "a\n    b\n  c", "m.fs:3: no open block"),
        ("m.fs", "a\nb -> {c\nd", "m.fs:2: this `{` is never closed"),
        ("m.fs", "a\nb}", "m.fs:2: this `}` closes nothing"),
        ("m.fs", "{" * 5000, "m.fs:1: braces nest"),
        ("m.fs", b"a\n\xff", "m.fs:2: this is not UTF-8"),
        ("m.json", '{\n"nodes": [,]}', "m.json:2: this is not JSON"),
        ("m.json", "[" * 100_000, "m.json:1: this JSON cannot be stored"),
        ("m.json", "[]", "m.json:1: $: this is not FlowScript's JSON"),
        ("m.json", '{\n"flowscript_memory": "2.0.0"}', 'm.json:2: $.flowscript_memory: version "2.0.0"'),
        ("m.json", GRAPH % (NODE.replace("thought", "idea"), ""), "m.json:4: $.nodes[1].type"),
        ("m.json", GRAPH % (NODE.replace('"b",', '"a",'), ""), "m.json:4: $.nodes[1].id: an earlier one"),
        ("m.json", GRAPH % (NODE, '{"id": "r", "type": "causes", "source": "a",\n"target": "z"}'), "m.json:7: $.rel"),
    ],
)
def test_a_malformed_file_gets_its_line_and_imports_nothing(project, monkeypatch, name, text, said):
    monkeypatch.chdir(project.folder)
    (project.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    assert ask(project, "memory", "import", name, "--json", code=1).json["message"].startswith(said)
    assert not project.state.exists()


async def test_notation_keeps_any_graph_of_plain_words(tmp_path):
    for seed in range(12):
        chance = random.Random(seed)
        async with memory_of(Project(tmp_path / f"{seed}")) as memory:
            async with memory.notes() as notes:
                nodes = [notes.add(f"n{n}", chance.choice(["thought", "statement", "action"])) for n in range(12)]
                for question in (notes.question("q1"), notes.question("q2")):
                    nodes += [question, *(notes.alternative(question, f"{question[:4]} {n}") for n in range(2))]
                for _ in range(20):
                    notes.relate(*chance.sample(nodes, 2), chance.choice(["causes", "temporal"]))
            async with memory_of(Project(tmp_path / f"{seed} again")) as again:
                await again.import_(memory.export())
                assert sorted(edges_of(graph_of(again))) == sorted(edges_of(graph_of(memory)))


async def test_text_that_looks_like_notation_is_exported_as_text(project, tmp_path):
    async with memory_of(project) as memory, memory_of(Project(tmp_path / "again")) as again:
        async with memory.notes() as notes:
            notes.add("[decided] ship -> now {\n? really", "statement")
            notes.block(notes.thought("x"), 'a "quote")] and\na \\')
        await again.import_(memory.export())
        graph = graph_of(again)
        assert (len(graph["nodes"]), graph["relationships"], [s["type"] for s in graph["states"]]) == (
            2,
            [],
            ["blocked"],
        )


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('a ><[x] b\naction: c\n? q\n  || d\n[decided(rationale: "r", on: "2026-01-01")] d\n  e', []),
        ("a -> b\nb >< c", [("E001", 2)]),
        ('[decided(rationale: "r")] a -> b\n[blocked] c -> b', [("E002", 1), ("E002", 2)]),
        ('[exploring]\n[parking(why: "w", until: "u")] a -> b', [("E003", 2)]),
        ("a -> b\nalone", [("E004", 2)]),
        ("a -> a\nb <-> c", [("E005", 1)]),
        ("a -> b -> c -> a", [("E005", 1)]),
        ('? q\n|| a\n[parking(why: "w")] ? p\n|| b', [("E006", 1), ("W001", 3)]),
        ("\n".join(" " * n + f"n{n}" for n in range(8)), [("W002", 7)]),
        (" -> ".join(f"n{n}" for n in range(10)), []),
        (" -> ".join(f"n{n}" for n in range(11)), [("W003", 1)]),
    ],
)
async def test_lint(project, text, found):
    async with memory_of(project) as memory:
        await memory.import_(text)
        assert [(d["code"], d["line"]) for d in memory.lint()] == found


def hashed(line):
    return "sha256:" + hashlib.sha256(line.encode()).hexdigest()


def chain(count, previous="sha256:GENESIS", month=1):
    lines = []
    for seq in range(count):
        entry = {"v": 1, "seq": seq, "timestamp": f"2026-{month:02}-{seq + 1:02}T09:00:00Z", "prev_hash": previous}
        entry |= {"event": ["node_create", "prune"][seq % 2], "session_id": f"s{month}", "data": {"ids": [f"é{seq}"]}}
        entry["adapter"] = {"framework": "crew"} if seq == 2 else None
        lines.append(json.dumps(entry, sort_keys=True, separators=(",", ":")))
        previous = hashed(lines[-1])
    return lines


def test_an_audit_log_is_verified_and_searched_across_its_rotations(project):
    old, folder = chain(3), project.folder
    new = chain(4, hashed(old[-1]), 2)
    (rotated := folder / "m.audit.2026-01.jsonl.gz").write_bytes(gzip.compress("\n".join(old).encode()))
    listed = {"files": [{"filename": rotated.name, "last_hash": hashed(old[-1])}]}
    project.write("m.audit.manifest.json", json.dumps(listed))
    log = project.write("m.audit.jsonl", "\r\n".join(new) + "\n\n")
    good = {"valid": True, "totalEntries": 7, "filesVerified": 2, "legacyEntries": 0, "head": hashed(new[-1])}
    assert project.cli("memory", "verify", log, "--json").json == good
    found = project.cli("memory", "audit", log, "--event", "prune", "--after", "2026-01-02", "--before", "2026-02-02")
    assert found.out.count("prune") == 2

    def seqs(*filters):
        return [entry["seq"] for entry in ask(project, "memory", "audit", log, *filters, "--json").json["entries"]]

    assert seqs("--node", "é1") == [1, 1]
    assert seqs("--adapter", "crew", "--session", "s2") == [2]
    assert seqs("--limit", 2) == [0, 1]
    rotated.unlink()
    assert ask(project, "memory", "verify", log, "--json", code=1).json["chainBreakFile"] == rotated.name


def test_what_breaks_an_audit_log(project):
    lines, legacy = chain(4), '{"event":"old"}'

    def verdict(*lines, head=None):
        log = project.write("m.audit.jsonl", "\n".join(lines))
        found = invoke("memory", "verify", log, "--json", *(["--head", head] if head else [])).json
        return found["valid"] or found["chainBreakAt"]

    assert verdict(lines[0], lines[1].replace("prune", "other"), *lines[2:]) == 2
    assert verdict(lines[0], *lines[2:]) == 2
    assert verdict(*lines[:3], "not json", lines[3]) == 3
    assert verdict(legacy, *chain(2, "sha256:LEGACY_BRIDGE")) is True
    assert verdict(*lines, *chain(1, "sha256:LEGACY_BRIDGE")) == verdict(*chain(1, "sha256:LEGACY_BRIDGE")) == 0
    assert verdict(*lines, legacy) == 4
    assert verdict(*lines, head=hashed(lines[2])) is True
    assert verdict(*lines[:3], lines[3].replace("prune", "other"), head=hashed(lines[3])) == 3
