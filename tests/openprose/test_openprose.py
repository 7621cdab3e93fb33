"""Reading what the TypeScript Reactor wrote."""

import hashlib
import json
import random
import shutil
import struct

import pytest
from support.asking import audit, invoke, recording
from support.project import cli, shared


def sha(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def hashed(value):
    """Its canonical JSON, where there are only ASCII text and small integers."""
    return sha(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


class Made:
    """A state directory in its format, made up for these tests."""

    def __init__(self, folder):
        self.folder, self.receipts = folder, []

    def put(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())

    def render(self, node, value, atomic=None, inputs=(), refs=()):
        parts = [b"notes.md", b"# Notes", b"state/truth.json", json.dumps(value).encode()]
        blob = b"OPWM1" + struct.pack("<I", 2) + b"".join(struct.pack("<I", len(part)) + part for part in parts)
        home, fingerprints = f"world-models/{node.encode().hex()}", {"@atomic": atomic or sha(blob)}
        self.put(f"{home}/versions/{sha(blob).replace(':', '_')}.bin", blob)
        self.put(f"{home}/published.json", {"version": sha(blob), "fingerprints": fingerprints})
        return self.append(node, "rendered", fingerprints=fingerprints, inputs=inputs, refs=refs)

    def append(self, node, status, fingerprints=None, inputs=(), refs=(), reason=None):
        last = next((receipt for receipt in reversed(self.receipts) if receipt["node"] == node), {})
        source, tokens = "input" if refs else "external", {"fresh": 10 * (status == "rendered"), "reused": 0}
        receipt = {
            "schema": "openprose.receipt",
            "hash_algorithm": "sha256",
            "node": node,
            "contract_fingerprint": "c1",
            "wake": {"source": source, "refs": list(refs)},
            "input_fingerprints": list(inputs),
            "fingerprints": fingerprints or last["fingerprints"],
            "semantic_diff": {"failure_reason": reason} if reason else {},
            "prev": last.get("content_hash"),
            "status": status,
            "cost": {"provider": "p", "model": "m", "tokens": tokens, "surprise_cause": source},
            "sig": {"scheme": "none", "null_reason": "no-signer-adapter-configured"},
        }
        self.receipts.append(receipt | {"content_hash": hashed(receipt)})
        self.put("receipts.json", self.receipts)
        return self.receipts[-1]["content_hash"]

    def blobs(self, node):
        return sorted(self.folder.glob(f"world-models/{node.encode().hex()}/versions/*"))

    def publish(self, node, **change):
        file = self.blobs(node)[0].parents[1] / "published.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | change))


@pytest.fixture
def made(tmp_path):
    """`in` has a compiled canonicalizer and takes evidence from an ingress. `out` has none, and fails at last."""
    made = Made(tmp_path / "old state")
    nodes = [{"node": "in", "wake_source": "external"}, {"node": "out", "wake_source": "input"}]
    edges = [{"subscriber": "out", "producer": "in", "facet": "@atomic"}]
    made.put("compile/topology.json", {"topology": {"nodes": nodes, "edges": edges}, "contract_fingerprints": {}})
    rules = [
        {"path": "at", "material": False},
        {"path": "tags", "material": True, "collection": "set", "text": {"case_insensitive": True}},
        {"path": "load", "material": True, "number": {"quantum": 10}},
    ]
    made.put("compile/nodes/in/canonicalizer-spec.json", {"default_material": True, "fields": rules, "facets": []})
    for n, (load, rounded) in enumerate([(-15, -10), (25, 30)], 1):
        arrived = made.render("in::ingress", [n], f"inbox:{n}")
        value, kept = {"at": n, "tags": ["B", " a  b"], "load": load, "x": {}}, {"tags": ["a b", "b"], "load": rounded}
        moved = made.render("in", value, hashed(kept), [f"inbox:{n}"], [arrived])
        made.render("out", {"n": n}, inputs=[hashed(kept)], refs=[moved])
    made.append("out", "skipped", inputs=[hashed(kept)], refs=[moved])
    made.append("out", "failed", inputs=["other"], refs=[moved], reason="cut in half \ud83d")
    return made


def producers(ledger):
    graph = invoke("devtools", ledger, "--describe", "--json").json
    edges = graph["topology"]["edges"]
    return [(n["node"], [e["producer"] for e in edges if e["subscriber"] == n["node"]]) for n in graph["nodes"]]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_commands_read_it_say_that_it_is_unsigned_and_write_nothing(made, tmp_path):
    before, state = contents(made.folder), ("--state-dir", made.folder)
    for command in ("receipts verify", "replay", "status", "logs"):
        assert "it is unsigned" in cli(*command.split(), *state, cwd=tmp_path).out
    logs = cli("logs", made.folder, "--json", cwd=tmp_path).json
    assert [e["content_hash"] for e in logs["entries"]] == [receipt["content_hash"] for receipt in made.receipts]
    assert (logs["signed"], logs["chain"]["ok"], logs["entries"][-1]["reason"]) == (False, True, "cut in half \ufffd")
    assert cli("files", "out", "notes.md", *state, cwd=tmp_path).out == "# Notes"
    assert "unsigned" in cli("receipts", "verify", made.folder, "--trust", "0" * 64, code=1).out
    for command in ("receipts export out.jsonl", "waste", "outbox retry"):
        cli(*command.split(), *state, cwd=tmp_path, code=1)
    assert contents(made.folder) == before
    shutil.rmtree(made.folder / "world-models")
    assert "no truths without" in cli("diff", "out", *state, cwd=tmp_path, code=1).err


def test_each_receipt_finds_its_truth_through_the_compiled_canonicalizer(made):
    def truth(node, at):
        return invoke("show", node, "--state-dir", made.folder, "--json", *(["--at", at] if at else [])).json

    assert producers(made.folder) == [("in::ingress", []), ("in", ["in::ingress"]), ("out", ["in"])]
    assert [truth("in", at)["load"] for at in (2, 4, 5, None)] == [-15, -15, 25, 25]
    assert [truth("out", at) for at in (3, None)] == [{"n": 1}, {"n": 2}]
    assert truth("in::ingress", 4) == {"value": [2]}
    verdict = audit(made.folder, replay=True)
    assert (verdict["ok"], verdict["blobs"], verdict["cost"]["fresh"]) == (True, 6, 60)
    assert "For 2 of the receipts" in verdict["notes"][1]


def rewritten(change):
    return lambda made: change(made.receipts) and made.put("receipts.json", made.receipts)


def older_version(made):
    published = json.loads((made.blobs("in")[0].parents[1] / "published.json").read_text())["version"]
    made.publish("in", version=next(v for b in made.blobs("in") if (v := b.stem.replace("_", ":")) != published))


def another_facet(made):
    fingerprints = made.receipts[-1]["fingerprints"]
    made.append("out", "rendered", fingerprints | {"n": sha(b"2")})
    made.publish("out", fingerprints=fingerprints | {"n": sha(b"3")})


def lose_first_blob(made):
    next(b for b in made.blobs("out") if b.stem[7:] in made.receipts[2]["fingerprints"]["@atomic"]).unlink()


@pytest.mark.parametrize(
    ("harm", "seq", "cause"),
    [
        (rewritten(lambda r: not r[1]["cost"]["tokens"].update(fresh=1)), 2, "does not match its hash"),
        (rewritten(lambda r: r.pop(2)), 5, "previous receipt"),
        (rewritten(lambda r: not r[0].update(extra=1)), 1, "unknown field `extra`"),
        (rewritten(lambda r: not r[0].update(node="\ud800")), 1, ""),
        (rewritten(lambda r: not r.insert(0, None)), 1, "Expected `object`"),
        (rewritten(lambda r: [r.pop() for _ in range(3)]), 3, "a receipt may be lost"),
        (rewritten(lambda r: not r.clear()), None, "empty"),
        (lambda made: made.put("receipts.json", b'[{"node": NaN}]'), None, "is not JSON"),
        (lambda made: made.put("receipts.json", b"[" * 100_000), None, "is not JSON"),
        (lambda made: made.blobs("in")[0].write_bytes(b"OPWM1"), None, "does not match its hash"),
        (lambda made: made.put(f"world-models/6f/versions/sha256_{sha(b'x')[7:]}.bin", b"x"), None, "a set of files"),
        (lambda made: [blob.unlink() for blob in made.blobs("in")], None, "published blob"),
        (lambda made: shutil.rmtree(made.blobs("out")[0].parents[1]), 3, "none of its blobs"),
        (lose_first_blob, 3, "is missing"),
        (older_version, 5, "another truth is published"),
        (lambda made: made.append("out", "skipped", refs=[sha(b"gone")]), 9, "the receipt that woke it"),
        (rewritten(lambda r: not r.insert(0, r.pop(1))), 1, "the receipt that woke it"),
        (rewritten(lambda r: [r.pop(n) for n in (7, 6, 5, 2)]), None, "its receipts were removed"),
        (rewritten(lambda r: not r[0]["cost"]["tokens"].clear()), 1, "missing required field `fresh`"),
        (another_facet, 9, "another truth is published"),
    ],
)
def test_harm_is_found_and_placed(made, harm, seq, cause):
    harm(made)
    verdict = audit(made.folder, replay=False)
    assert (verdict["ok"], verdict["error"]["seq"]) == (False, seq)
    assert cause in verdict["error"]["message"]


def test_a_summary_names_the_node_of_a_damaged_blob(made):
    made.blobs("in")[0].write_bytes(b"OPWM1")
    assert "`in`: the blob" in cli("devtools", made.folder, "--describe", code=1).out


def test_replay_finds_a_skip_that_should_not_have_been(made):
    made.append("in", "skipped", inputs=["inbox:3"])
    assert audit(made.folder, replay=False)["ok"]
    assert "inputs had moved" in audit(made.folder, replay=True)["error"]["message"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_receipts_alone_verify_with_a_note(made, tmp_path, encoding):
    lone = tmp_path / "sent.json"
    lone.write_text(json.dumps(made.receipts, indent=2), encoding, newline="\r\n")
    verdict = audit(lone, replay=True)
    assert (verdict["ok"], verdict["receipts"]) == (True, 8)
    assert "blobs are absent" in verdict["notes"][1]
    assert producers(lone) == [("in::ingress", []), ("in", ["in::ingress"]), ("out", ["in"])]
    assert not any("patch" in entry for entry in recording(lone, tmp_path / "page.html")["entries"])


def test_canonical_json_is_javascripts(tmp_path):
    source = '{"\\uffff":[3.0,-0.0,1e21,1e20,1e-6,1.5e-7,9007199254740993],"\\ud83d\\ude00":"\\u001f\\u007f\\ud800"}'
    numbers = "3,0,1e+21,100000000000000000000,0.000001,1.5e-7,9007199254740992"
    canonical, made = f'{{"😀":"\\u001f\x7f\\ud800","\uffff":[{numbers}]}}', Made(tmp_path / "old state")
    made.append("in", "rendered", {"@atomic": "a"}, reason="HERE")
    receipt = {name: value for name, value in made.receipts[0].items() if name != "content_hash"}
    plain = json.dumps(receipt, sort_keys=True, separators=(",", ":"))
    for hashed_as, ok in ((canonical, True), (source, False)):
        receipt["content_hash"] = sha(plain.replace('{"failure_reason":"HERE"}', hashed_as).encode())
        made.put("receipts.json", json.dumps([receipt]).replace('{"failure_reason": "HERE"}', source).encode())
        assert audit(made.folder / "receipts.json", replay=False)["ok"] == ok


@pytest.mark.parametrize(("name", "receipts"), [("surprise-cost", 5), ("masked-relay", 77), ("inbox-triage", 95)])
def test_its_own_examples_verify_and_no_changed_digit_does(tmp_path, name, receipts):
    state = shutil.copytree(shared(f"data/ledgers/{name}"), tmp_path / name, copy_function=shutil.copyfile)
    verdict = audit(state, replay=True)
    assert (verdict["ok"], verdict["receipts"], len(verdict["notes"])) == (True, receipts, 1)
    assert [n for n in verdict["nodes"] if invoke("show", n["node"], "--state-dir", state).code] == []
    chance, blobs = random.Random(name), sorted(state.glob("world-models/*/versions/*"))
    for file in [state / "receipts.json"] * 8 + chance.choices(blobs, k=4):
        whole = file.read_bytes()
        at = chance.choice([n for n, byte in enumerate(whole) if chr(byte).isdigit()])
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert not audit(state, replay=False)["ok"]
        file.write_bytes(whole)
