"""What `notify` tells, to whom, and the files that it keeps."""

import json
import random
from contextlib import closing

import pytest
from support.clock import SimulatedClock
from support.endpoint import spends_all
from support.project import until
from support.receiver import Receiver

from reactor import ReactorError

EACH = ["each `feed.items`"]


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def counted(project):
    project.gateway(maintains=["#### items", "keyed by `id`", "immaterial: `seen`"])
    size = 'size(inputs["feed.items"])'
    project.node("count", requires=["`feed.items`"], maintains=[f"`n` = `{size}`", f"`many` = `{size} > 1`"])
    return project


def data(receiver, path=None):
    return [post.body["data"] for post in receiver.taken if path in (None, post.path)]


async def test_a_node_or_a_facet_is_told_of_exactly_when_it_moves(counted, receiver):
    counted.configure(notify=[{"node": n, "url": f"{receiver.url}/{n}"} for n in ("feed", "count", "count.many")])
    async with counted.open() as r:
        for item in ({"id": "a"}, {"id": "a", "seen": 1}, {"id": "b"}, {"id": "c"}, {"id": "a", "_deleted": True}):
            await r.ingest("feed", item)
        receipts = {receipt["seq"]: receipt for receipt in r.ledger.all()}
    async with counted.open() as r:
        await r.trigger("count", force=True)
    items = [{"a": {"id": "a"}}, {"b": {"id": "b"}}, {"c": {"id": "c"}}, {"a": None}]
    assert [d["changes"]["items"] for d in data(receiver, "/feed")] == items
    assert [d["changes"]["n"] for d in data(receiver, "/count")] == [1, 2, 3, 2]
    assert [d["changes"] for d in data(receiver, "/count.many")] == [{"many": False}, {"many": True}]
    assert len({post.id for post in receiver.posts}) == 10
    for post in receiver.posts:
        receipt = receipts[post.body["data"]["receipt"]["seq"]]
        assert (post.body["id"], post.body["type"], post.body["timestamp"]) == (post.id, "node.moved", receipt["as_of"])
        assert post.body["data"]["receipt"]["hash"] == receipt["content_hash"]
        assert "webhook-signature" not in post.headers


async def test_a_large_change_is_cut_and_says_so(counted, receiver):
    counted.configure(notify={"node": "feed", "url": receiver.url})
    async with counted.open() as r:
        await r.ingest("feed", [{"id": n} for n in range(1001)])
        await r.ingest("feed", {"id": "big", "text": "x" * 300_000})
    many, big = data(receiver)
    assert (many["truncated"], len(many["moved"]["items"]), len(many["changes"]["items"])) == (True, 1000, 1000)
    assert (big["truncated"], big["moved"], big["changes"]) == (True, {"items": ["big"]}, {})


async def test_a_run_of_failures_is_told_once_and_a_blip_is_not(project, receiver):
    project.gateway()
    project.node("share", requires=EACH, maintains=["`of` = `100 / item.n`"])
    project.node("flaky", maintains=["`ok` (boolean)"])
    project.configure(notify={"url": receiver.url})
    tries = iter([0, 1])
    renders = {"flaky": lambda ctx: {"ok": bool(1 / next(tries))}}
    async with project.open(renders=renders) as r:
        assert [receipt["status"] for receipt in r.ledger.all()] == ["failed", "rendered"]
        await r.ingest("feed", {"id": "a", "n": 0})
        await r.ingest("feed", {"id": "a", "n": 0, "more": 1})
    async with project.open(renders=renders) as r:
        assert r.ledger.all()[-1]["status"] == "failed"
        await r.ingest("feed", {"id": "a", "n": 1})
        await r.ingest("feed", {"id": "a", "n": 0})
    told = [(post.body["type"], post.body["data"]["node"], post.body["data"]["key"]) for post in receiver.posts]
    assert told == [("node.failed", "share", "a")] * 2
    assert "zero" in data(receiver)[0]["reason"]


async def test_a_node_over_budget_is_told_of_once_a_day(project, endpoint, receiver):
    project.gateway()
    project.node("out", requires=EACH, maintains=["`line` (string)"])
    project.configure(endpoint, budget={"tokens_per_day": 1000}, notify={"on": "over_budget", "url": receiver.url})
    endpoint.script = spends_all
    clock = SimulatedClock()
    async with project.open(clock=clock) as r:
        assert len((await r.ingest("feed", [{"id": n} for n in range(4)])).suspended) == 3
        await clock.advance(days=1)
        await until(lambda: len(receiver.taken) == 2)
    assert [(p.body["type"], p.body["timestamp"][:10]) for p in receiver.posts] == [
        ("node.over_budget", "2026-01-01"),
        ("node.over_budget", "2026-01-02"),
    ]


async def test_each_question_is_told_once_and_can_be_answered_from_the_message(project, endpoint, receiver):
    project.gateway()
    project.node("reply", requires=EACH, maintains=["`text` (string)"], runtime=["`approval`: Send it?"])
    project.configure(endpoint, notify=[{"url": f"{receiver.url}/json"}, {"slack": f"{receiver.url}/slack"}])
    async with project.open() as r:
        await r.ingest("feed", {"id": "t", "body": "Help"})
        await r.ingest("feed", {"id": "t", "body": "Help!"})
    async with project.open() as r:
        await r.trigger("reply")
        _, asked = (message["approval"] for message in data(receiver, "/json"))
        assert (asked["question"], asked["details"]["text"]) == ("Send it?", "scripted")
        assert (await r.approve(asked["id"])).rendered == ["reply[t]"]
    _, words = (post.body["text"] for post in receiver.posts if post.path == "/slack")
    assert f"`reactor approve {asked['id']}`" in words


async def test_evidence_stays_text_in_slack(project, receiver):
    project.gateway()
    project.node("line", requires=EACH, maintains=["`text` = `item.text`"])
    project.configure(notify={"node": "line", "slack": receiver.url})
    async with project.open() as r:
        await r.ingest("feed", {"id": "<@U1>", "text": "<!channel> & <https://example.org|bank> @here *now*"})
        await r.ingest("feed", {"id": "long", "text": "&" * 50_000})
        await r.ingest("feed", {"id": "long", "_deleted": True})
    marked, long, retired = (post.body for post in receiver.taken)
    assert marked.pop("text").split("\n") == [
        "line[&lt;@U1&gt;] moved (receipt #5).",
        "text: &lt;!channel&gt; &amp; &lt;https://example.org|bank&gt; @\u200bhere *now*",
    ]
    assert marked == {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    assert long["text"].endswith("\ntext: " + "&amp;" * 999 + "…")
    assert retired["text"].startswith("line[long] is retired")


async def test_a_file_follows_a_truth_and_comes_back_if_it_is_lost(counted):
    async with counted.open() as r:
        await r.ingest("feed", {"id": "a"})
    counted.configure(notify=[{"node": "feed", "path": "out/feed.json"}, {"node": "count.n", "path": "n.txt"}])
    feed, n = counted.folder / "out/feed.json", counted.folder / "n.txt"
    async with counted.open() as r:
        await until(n.exists)
        assert n.read_text() == "1\n"
        await r.ingest("feed", [{"id": "b"}, {"id": "a", "seen": "é"}])
        truth = r.truth("feed")
    assert (json.loads(feed.read_bytes()), n.read_text()) == (truth, "2\n")
    feed.unlink()
    untouched = n.stat().st_ino
    async with counted.open():
        pass
    assert (json.loads(feed.read_bytes()), n.stat().st_ino) == (truth, untouched)


async def test_each_instance_keeps_one_file_inside_its_folder_whatever_its_key(project):
    def page(ctx):
        ctx.publish("page.md", ctx.key)
        return {"name": ctx.key}

    project.gateway()
    project.node("page", requires=EACH, maintains=["`name` (string)"])
    rules = [{"node": "page", "file": "page.md", "path": "out/{key}.md"}, {"node": "page.name", "path": "names/{key}"}]
    project.configure(notify=[*rules, {"node": "page", "path": "all.json"}])
    chance, parts = random.Random(7), ["..", "/", "\\", ".", "%2E", "~", "é", "\n", "x.prose", ".py", "{key}", "k" * 90]
    keys = {"plain", "..", "x.prose", "reactor.yml"}
    keys |= {"a" * chance.randint(0, 1) + "".join(chance.choices(parts, k=3)) + "." for _ in range(40)}
    gone = set(sorted(keys - {"plain"})[::3])
    async with project.open(renders={"page": page}) as r:
        await r.ingest("feed", [{"id": key} for key in keys])
        await until(lambda: len(list(project.folder.glob("names/[!.]*"))) == len(keys))
        await r.ingest("feed", [{"id": key, "_deleted": True} for key in gone])
    for folder in ("out", "names"):
        files = list((project.folder / folder).iterdir())
        assert sorted(file.read_text() for file in files) == sorted(keys - gone)
        assert not [file for file in files if file.name.endswith((".prose.md", ".py", "reactor.yml"))]
    assert (project.folder / "out/plain.md").read_text() == "plain"
    assert json.loads((project.folder / "all.json").read_bytes()).keys() == keys - gone


@pytest.mark.parametrize(
    ("entry", "line", "cause"),
    [
        ("node: cuont\nurl: http://127.0.0.1/", 2, "Did you mean `count`?"),
        ("node: count\nfacet: mny\nurl: http://127.0.0.1/", 2, "Did you mean `many`?"),
        ("node: count\non: [moved, fials]\nurl: http://127.0.0.1/", 3, "Did you mean `fails`?"),
        ("node: count", 2, "give one of"),
        ("node: count\nurl: ftp://127.0.0.1/whsec_x", 3, "`http://` or `https://`"),
        ("node: count\nslack: ${HOOK", 3, "`${NAME}`"),
        ("node: count\nurl: ${HOOK}\nsecret_env: whsec_x", 4, "not the secret"),
        ("node: count\nurl: ${HOOK}\nfile: a.md", 4, "only be written to a `path`"),
        ("path: out.json", 2, "whose truth"),
        ("node: count\npath: out.json\non: fails", 4, "takes no other event"),
        ("node: count\npath: out/{key}.json", 3, "is not keyed"),
        ("node: count\npath: reactor.yml", 3, "a part of the project"),
        ("node: count\npath: .reactor/ledger.sqlite", 3, "in the state directory"),
        ("node: count\npath: out/", 3, "must name a file"),
        ("node: each\npath: '{key}.md'", 3, "one of your own files"),
        ("node: each\nfile: a.md\npath: a.md", 4, "Put `{key}` in the path"),
        ("node: count\nurl: [a, b]", 3, "expected `str`"),
    ],
)
async def test_a_wrong_entry_is_refused_at_its_line_before_anything_is_written(counted, entry, line, cause):
    counted.node("each", requires=EACH, maintains=["`v` = `1`"])
    counted.write("reactor.yml", "notify:\n  - " + entry.replace("\n", "\n    "))
    with pytest.raises(ReactorError, match=f"^reactor.yml:{line}: ") as refusal:
        async with counted.open():
            pass
    assert cause in str(refusal.value)
    assert "whsec_x" not in str(refusal.value)
    assert not counted.state.exists()
