"""Reflexes from the outside: what fires, what is sent, and what the ledger can prove of it."""

import asyncio
import json
import lzma
import sqlite3
import subprocess
from contextlib import closing
from datetime import timedelta

import pytest
from support.asking import ask, audit, prune
from support.clock import SimulatedClock
from support.forgery import signed_again
from support.internals import set_limit
from support.project import REACTOR, eventually, shared, until
from support.receiver import Receiver
from support.reflexes import BANKRUPT, Fired, business, entities, reflex, replays

US = {"id": "us", "suppliers": ["acme", "bolt"]}
SUPPLIERS = [{"id": name, "status": "active"} for name in ("acme", "bolt", "other")]


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


def turns(supplier, status):
    return {"id": supplier, "status": status}


@pytest.mark.parametrize("composed", [False, True])
async def test_a_supplier_of_ours_turning_bankrupt_is_told_with_its_receipts(project, receiver, composed):
    business(project)
    motifs = """
        motif:
          id: ours
          cx: (us) -[:buys_from]-> (s)
        ---
        motif:
          id: went_bankrupt
          cx: (s:supplier @status: * -> "bankrupt")  # any way: at all
        ---"""
    project.write(
        "risk.reflex.yml",
        f"""{motifs * composed}
        reflex:
          name: supplier-risk
          trigger:
            cx: {"[ours, went_bankrupt]" if composed else BANKRUPT}
            on: node(supplier:updated)
          action:
            url: {receiver.url}/risk
            payload: {{team: buying}}
        """,
    )
    fired = Fired(project)
    async with project.open() as r:
        await r.ingest("companies", US | {"suppliers": ["acme", "bolt", "born"]})
        await r.ingest("suppliers", SUPPLIERS)
        await r.ingest("suppliers", [turns("other", "bankrupt"), turns("bolt", "late"), turns("born", "bankrupt")])
        assert fired() == []
        assert (await r.ingest("suppliers", turns("acme", "bankrupt"))).rendered == ["suppliers", "supplier-risk"]
        await r.ingest("suppliers", turns("acme", "bankrupt") | {"seen": 1})
        await r.ingest("suppliers", turns("acme", "bankrupt") | {"name": "Acme"})
        await r.ingest("companies", US | {"suppliers": ["acme", "other"]})
        await r.ingest("suppliers", turns("bolt", "bankrupt"))
        assert fired() == ["acme"]
        assert r.truth("supplier-risk") == {"matches": {"acme": {"s": "acme"}}}
        await until(lambda: receiver.taken)
        receipts = [receipt for receipt in r.ledger.all() if receipt["node"] != "supplier-risk"]
    (post,) = receiver.posts
    linked, flipped = receipts[0]["content_hash"], receipts[3]["content_hash"]
    chain = [(hop["kind"], hop.get("entity") or hop["edge"], hop["source"]) for hop in post.body["reasoning_chain"]]
    assert list({json.dumps(hop): hop for hop in chain}.values()) == [
        ("node", "us", linked),
        ("edge", {"from": "us", "type": "buys_from", "to": "acme"}, linked),
        ("node", "acme", flipped),
        ("transition", "acme", flipped),
    ]
    assert post.body | {"reasoning_chain": None} == {
        "id": post.id,
        "reflex": "supplier-risk",
        "fired_at": receipts[3]["as_of"],
        "commit": flipped,
        "bindings": {"s": "acme"},
        "affected_entities": [{"id": "us", "type": "company"}, {"id": "acme", "type": "supplier"}],
        "reasoning_chain": None,
        "previous_value": "active",
        "change_delta": {"entity": "acme", "property": "status", "from": "active", "to": "bankrupt", "delta": None},
        "related_decisions": [],
        "payload": {"team": "buying"},
    }
    assert replays(project)


async def test_churn_needs_the_survey_the_ticket_the_usage_and_the_renewal(project, receiver):
    entities(project, "customers", "customer")
    entities(project, "surveys", "survey", "edge `by`: `customer`")
    entities(project, "tickets", "ticket", "edge `by`: `customer`")
    project.write(
        "churn.reflex.yml",
        f"""
        reflex:
          name: churn
          trigger:
            cx: >
              (c:customer) <-[:by]- (:survey @score: < 7)
              WITHIN "14d" OF (c) <-[:by]- (:ticket @severity: "critical")
              AND (c @usage.trend: < -0.2)
            filter:
              c.renews: {{within: 60d}}
          action: {{url: "{receiver.url}"}}
        """,
    )
    clock, fired = SimulatedClock("2026-01-01T00:00:00Z"), Fired(project)
    risky = {"usage": {"trend": -0.3}, "renews": "2026-03-01"}
    odd = {"growing": {"usage": {"trend": 0.1}}, "far": {"renews": "2026-04-01"}, "lapsed": {"renews": "2025-12-01"}}
    names = ["risky", "happy", "minor", "slow", "dated", *odd]

    def survey(name, **more):
        return {"id": f"s-{name}", "customer": name, "score": 9 if name == "happy" else 4} | more

    async with project.open(clock=clock) as r:
        await r.ingest("customers", [{"id": name} | risky | odd.get(name, {}) for name in names])
        severity = {name: "low" if name == "minor" else "critical" for name in names}
        await r.ingest("tickets", [{"id": f"t-{n}", "customer": n, "severity": severity[n]} for n in names])
    await clock.advance(days=14)
    async with project.open(clock=clock) as r:
        await r.ingest("surveys", [survey(name) for name in names if name not in ("slow", "dated")])
        assert fired() == ["risky"]
        await clock.advance(seconds=1)
        await r.ingest("surveys", [survey("slow"), survey("dated", at="2025-12-20"), survey("risky", id="again")])
        assert fired() == ["dated"]
        await r.ingest("customers", {"id": "growing"} | risky)
        assert fired() == ["growing"]
        await clock.advance(days=20)
        assert fired() == []
        await r.ingest("customers", {"id": "anyone"})
        assert fired() == ["far"]
        await until(lambda: len(receiver.taken) == 4)
    assert [post.body["bindings"]["c"] for post in receiver.posts] == ["risky", "dated", "growing", "far"]
    assert replays(project)


async def test_the_fires_that_became_contained_are_those_of_an_independent_count(project, endpoint):
    project.copy(shared("acceptance/wildfires"))
    (project.folder / "statewide.prose.md").unlink()
    status = project.folder / "fire-status.prose.md"
    status.write_text(status.read_text().replace("#### standing\n", "#### standing\n\n- entity: `fire`"))
    reflex(project, '(f:fire @stage: * -> "contained")')
    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as file:
        polls = [json.loads(line)["Incidents"] for line in file]
    fired, before, total = Fired(project), {}, 0

    def render(ctx):
        return {"text": {"line": "A fire."}}

    async with project.open(renders={"fire-status": render}) as r:
        for fires in polls:
            await r.ingest("incidents", fires, snapshot=True)
            now = {fire["UniqueId"]: (fire["PercentContained"] or 0) >= 100 for fire in fires}
            expected = [id for id, contained in now.items() if contained and before.get(id) is False]
            assert sorted(fired()) == sorted(expected)
            before, total = now, total + len(expected)
    assert total == 2
    assert replays(project)


async def test_a_flip_between_coalesced_deliveries_fires(project):
    business(project)
    reflex(project, BANKRUPT, "turned")
    reflex(project, '(s:supplier @status: "bankrupt")', "was")
    reflex(project, BANKRUPT, "nightly", on="cron(0 3 * * *)")
    project.node("count", requires=["`suppliers.items`"], maintains=['`n` = `size(inputs["suppliers.items"])`'])
    clock, fired = SimulatedClock(), Fired(project)
    async with project.open(clock=clock) as r:
        await asyncio.gather(r.ingest("companies", US), r.ingest("suppliers", SUPPLIERS))
        await asyncio.gather(*(r.ingest("suppliers", turns("acme", s)) for s in ("bankrupt", "active")))
        assert [receipt["status"] for receipt in r.ledger.all() if receipt["node"] == "count"] == [
            "rendered",
            "skipped",
        ]
        assert fired() == ["acme", "acme"]
        assert r.truth("turned") == r.truth("was") == {"matches": {}}
    await clock.advance(days=3)
    async with project.open(clock=clock) as r:
        assert fired() == ["acme"]
        await clock.advance(days=2)
        assert fired() == []
        woken = [receipt["as_of"][:13] for receipt in r.ledger.all() if receipt["node"] == "nightly"]
    assert woken == ["2026-01-01T00", "2026-01-04T00", "2026-01-04T03", "2026-01-05T03"]
    assert [firing["reflex"] for firing in fired.all] == ["turned", "was", "nightly"]
    assert replays(project)


async def test_a_subscriber_renders_only_while_the_pattern_holds(project, receiver):
    project.configure(notify={"node": "watch", "url": receiver.url})
    business(project)
    reflex(project, BANKRUPT)
    project.node("memo", requires=["each `watch`", "each `suppliers.items`"], maintains=["`text` (string)"])
    project.node("digest", requires=["`watch`"], maintains=["`n` (integer)"])
    renders = {
        "memo": lambda ctx: {"text": f"{ctx.item['s']} is {ctx.inputs['suppliers.items']['status']}"},
        "digest": lambda ctx: {"n": len(ctx.inputs["watch"]["matches"])},
    }
    async with project.open(renders=renders) as r:
        await r.ingest("companies", US)
        await r.ingest("suppliers", SUPPLIERS)
        assert {receipt["node"] for receipt in r.ledger.all()} == {"companies", "suppliers", "watch"}
        report = await r.ingest("suppliers", turns("acme", "bankrupt"))
        assert sorted(report.rendered) == ["digest", "memo[acme]", "suppliers", "watch"]
        assert (await r.ingest("suppliers", turns("bolt", "late"))).rendered == ["suppliers"]
        assert r.truth("memo") == {"acme": {"text": "acme is bankrupt"}}
        await r.ingest("suppliers", turns("acme", "active"))
        assert (r.truth("memo"), r.truth("digest")) == ({}, {"n": 0})
    told = [post.body["data"]["changes"]["matches"] for post in receiver.posts]
    assert told == [{"acme": {"s": "acme"}}, {"acme": None}]
    assert replays(project)


async def test_a_cooldown_is_by_subject_and_outlasts_a_restart_and_a_prune(project, receiver):
    business(project)
    reflex(project, "(s:supplier @score: * -> < 5)", url=receiver.url, cooldown="1h")
    clock, fired = SimulatedClock(), Fired(project)
    async with project.open(clock=clock) as r:
        await r.ingest("suppliers", [{"id": "a", "score": 5.1}, {"id": "b"}])
        await r.ingest("suppliers", {"id": "a", "score": 4.9})
    assert fired() == ["a"]
    await clock.advance(minutes=59)
    assert prune(project, "1s", clock) == "pruned"
    async with project.open(clock=clock) as r:
        await r.ingest("suppliers", [{"id": "a", "score": 3}, {"id": "b", "score": 3}])
        assert fired() == ["b"]
        await clock.advance(minutes=1)
        await r.ingest("suppliers", [{"id": "a", "score": 2}, {"id": "b", "score": 2}])
        assert fired() == ["a"]
        await until(lambda: len(receiver.taken) == 3)
    assert [firing["suppressed"] for firing in fired.all] == [False, True, False, False, True]
    assert [post.body["change_delta"]["delta"] for post in receiver.posts] == [-0.2, None, -1]
    assert replays(project)


async def test_a_late_reflex_fires_on_what_holds_and_an_edit_fires_again_only_if_it_is_to_the_trigger(project):
    project.gateway("suppliers")
    fired = Fired(project)
    async with project.open() as r:
        await r.ingest("suppliers", SUPPLIERS)
        await r.ingest("suppliers", turns("acme", "bankrupt"))
        await r.ingest("suppliers", turns("bolt", "late"))
        receipts = r.ledger.all()
    entities(project, "suppliers", "supplier")

    async def after_start():
        async with project.open() as r:
            assert [receipt for receipt in r.ledger.all() if receipt["node"] == "suppliers"] == receipts
            return fired()

    reflex(project, '(s:supplier @status: * -> "bankrupt")', "turned")
    reflex(project, '(s:supplier @status: "bankrupt")')
    assert await after_start() == ["acme"]
    assert fired.all[0]["reasoning_chain"][0]["source"] == receipts[1]["content_hash"]
    reflex(project, '(s:supplier   @status:"bankrupt")', cooldown="1s")
    assert await after_start() == []
    reflex(project, '(s:supplier @status: != "active")')
    assert await after_start() == ["acme", "bolt"]
    assert replays(project)


async def test_a_firing_names_the_decisions_linked_to_its_entities(project):
    business(project)
    reflex(project, "(s:supplier)")
    project.write("notes.fs", '[decided(rationale: "the lowest price", on: "2026-01-01")] buy only from Acme\n')
    project.cli("memory", "import", project.folder / "notes.fs")
    project.cli("memory", "link", "buy only from Acme", "acme")
    fired = Fired(project)
    async with project.open() as r:
        await r.ingest("suppliers", SUPPLIERS[:2])
    assert fired() == ["acme", "bolt"]
    related = [[(d["content"], d["rationale"]) for d in firing["related_decisions"]] for firing in fired.all]
    assert related == [[("buy only from Acme", "the lowest price")], []]
    assert replays(project)


@pytest.mark.parametrize(
    ("cx", "limit"),
    [("(a:supplier) AND (b:supplier)", "matches"), ("(a:supplier) AND (:supplier) AND (:supplier)", "steps")],
)
async def test_an_exploding_pattern_fails_alone_and_recovers(project, monkeypatch, cx, limit):
    set_limit(monkeypatch, "matches of a reflex", 500)
    set_limit(monkeypatch, "steps of a reflex", 5000)
    business(project)
    reflex(project, cx, "wild")
    reflex(project, '(s:supplier @id: "s1")', "tame")
    async with project.open() as r:
        report = await r.ingest("suppliers", [{"id": f"s{n}"} for n in range(30)])
        assert (report.failed, report.rendered) == (["wild"], ["suppliers", "tame"])
        assert f" {limit}" in next(d.reason for d in report.dispositions if d.node == "wild")
        tries = [(await r.ingest("suppliers", {"id": "more", "n": n})).failed for n in range(6)]
        assert tries == [[], *[["wild"]] * 3, [], []]
        assert (await r.trigger("wild")).failed == ["wild"]
        assert (await r.ingest("suppliers", {"id": "s1"}, snapshot=True)).rendered == ["suppliers", "wild"]
        assert len(r.truth("wild")["matches"]) == 1


def test_a_kill_between_commit_and_delivery_loses_no_firing(project, receiver):
    business(project)
    reflex(project, BANKRUPT, url=receiver.url)
    receiver.answer = receiver.hang
    with project.serving() as service:
        service.post("/trigger/companies", US)
        service.post("/trigger/suppliers", SUPPLIERS)
        service.post("/trigger/suppliers", [turns("acme", "bankrupt"), turns("bolt", "bankrupt")])
        service.process.kill()
    assert receiver.taken == []
    receiver.answer = lambda post: 200
    with project.serving() as service:
        eventually(lambda: len(receiver.taken) == 2)
        first = service.get("/firings?limit=1")
        recorded = first["firings"] + service.get(f"/firings?reflex=watch&after={first['next']}")["firings"]
        assert [post.id for post in receiver.taken] == [firing["id"] for firing in recorded]

        reflex(project, '(s:supplier @status: "active")', "added", url=receiver.url)
        eventually(lambda: len(receiver.taken) == 3)
        assert receiver.taken[2].body["bindings"] == {"s": "other"}
    assert replays(project)


async def test_the_commands_show_rehearse_and_follow(project, receiver, tmp_path):
    business(project)
    clock = SimulatedClock()
    async with project.open(clock=clock) as r:
        await r.ingest("companies", US)
        await r.ingest("suppliers", SUPPLIERS)
        for status in ("bankrupt", "active", "bankrupt"):
            await clock.advance(hours=1)
            await r.ingest("suppliers", turns("acme", status))
    reflex(project, BANKRUPT, url=receiver.url)
    reflex(project, '(them) -[:buys_from]-> (x:supplier @status:*->"bankrupt")', "twin")
    outside = tmp_path / "daily.reflex.yml"
    outside.write_text(f"reflex:\n  name: daily\n  trigger:\n    cx: {BANKRUPT}\n    on: cron(0 9 1 1 *)\n")
    stored = (project.state / "ledger.sqlite").read_bytes()

    compiled = project.cli("reflex", "compile", "--json").json
    twin, watch = ({motif["kind"]: motif for motif in r["motifs"]} for r in compiled["reflexes"])
    assert watch["Graphlet"]["cx"] == '("us") -[:buys_from]-> (s:supplier)'
    assert (watch["StateWatch"], watch["Graphlet"]["id"] == twin["Graphlet"]["id"]) == (twin["StateWatch"], False)
    assert [(d["code"], d["node"]) for d in compiled["diagnostics"]] == [("unknown_entity", "twin")]
    rehearsed = project.cli("reflex", "dry-run", "watch", outside, "--json").json["firings"]
    times = [(firing["reflex"], firing["fired_at"][11:13]) for firing in rehearsed]
    assert times == [("watch", "01"), ("watch", "03"), ("daily", "09")]
    assert ((project.state / "ledger.sqlite").read_bytes(), receiver.posts) == (stored, [])

    command = [*REACTOR, "--project", project.folder, "reflex", "tail", "watch", "--json"]
    async with project.open(clock=clock) as r:
        with subprocess.Popen(command, stdout=subprocess.PIPE) as tail:
            try:
                for status in ("late", "bankrupt", "active"):
                    await r.ingest("suppliers", turns("acme", status))
                rows = [json.loads(await asyncio.to_thread(tail.stdout.readline)) for _ in range(4)]
            finally:
                tail.terminate()
    assert [row["event"] for row in rows] == ["bound", "transition", "fired", "unbound"]
    assert (rows[1]["from"], rows[1]["to"], rows[1]["motif"]) == ("late", "bankrupt", watch["StateWatch"]["id"])
    assert 'acme status: "late" → "bankrupt"' in project.cli("reflex", "tail", "--no-follow").out


async def test_a_prune_never_parts_a_commit_from_its_firings(project):
    class Running(SimulatedClock):
        def now(self):
            self.time += timedelta(seconds=1)
            return self.time

    business(project)
    reflex(project, "(s:supplier)")
    async with project.open(clock=Running()) as r:
        for name in "abc":
            await r.ingest("suppliers", [{"id": name}, {"id": name * 2}])
    at = SimulatedClock()
    for _ in range(60):
        at.time += timedelta(seconds=1)
        prune(project, "1ms", at)
        assert replays(project)
    (fired := Fired(project))()
    assert [firing["pruned"] for firing in fired.all] == [True] * 6


def again(record):
    entry = record["entry"]
    return record | {"entry": entry | {"seq": entry["seq"] + 1}}


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda records: records.pop(), "a firing of `watch` is missing"),
        (lambda records: records.append(again(records[-1])), "no such firing"),
        (lambda records: records[-1]["entry"].update(suppressed=True), "another firing"),
        (lambda records: records[-1]["data"].update(bindings={"s": "b"}), "its `bindings` is not"),
    ],
)
async def test_replay_refuses_firings_that_the_rules_do_not_give(project, key, tmp_path, edit, complaint):
    business(project)
    reflex(project, "(s:supplier)")
    async with project.open() as r:
        await r.ingest("suppliers", {"id": "a"})
    ask(project, "receipts", "export", export := tmp_path / "ledger.jsonl")
    signed_again(export, key, edit)
    assert complaint in audit(export, replay=True)["error"]["message"]


@pytest.mark.parametrize("edit", ["UPDATE cursors SET seen = '0' WHERE source LIKE '%cooling'", "DELETE FROM cursors"])
async def test_verify_refuses_an_edit_to_what_a_reflex_remembers(project, edit):
    business(project)
    reflex(project, "(s:supplier)", cooldown="1h")
    async with project.open() as r:
        await r.ingest("suppliers", {"id": "a"})
    assert audit(project.state, replay=False)["ok"]
    with closing(sqlite3.connect(project.state / "ledger.sqlite")) as database, database:
        database.execute(edit)
    assert "what reflexes remember" in audit(project.state, replay=False)["error"]["message"]


async def test_a_reflex_asks_no_model_follows_a_rename_and_starts_afresh_when_it_returns(project, endpoint):
    maintains = ["#### items", "keyed by `id`", "entity: `supplier`"]
    project.gateway("old", maintains, header="id: feed\n")
    source = (
        "reflex:\n  name: watch\n  description: Jeden Tag muss jeder Lieferant geprüft werden.\n"
        '  trigger:\n    cx: (s:supplier @status: "late")\n'
    )
    file, fired = project.write("watch.reflex.yml", source), Fired(project)
    async with project.open() as r:
        await r.ingest("old", turns("acme", "late"))
    (project.folder / "old.prose.md").unlink()
    project.gateway("new", maintains, header="id: feed\n")
    async with project.open() as r:
        await r.ingest("new", turns("bolt", "late"))
    assert fired() == ["acme", "bolt"]
    file.unlink()
    async with project.open() as r:
        await r.ingest("new", turns("acme", "active"))
    project.write("watch.reflex.yml", source)
    async with project.open() as r:
        assert (fired(), list(r.truth("watch")["matches"])) == (["bolt"], ["bolt"])
    assert fired.all[2]["reasoning_chain"] == fired.all[1]["reasoning_chain"]
    assert endpoint.requests == []
    assert replays(project)
