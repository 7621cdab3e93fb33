"""A person's corrections: making one, how long it stands, and where it is named."""

import asyncio
import json
import random
import threading

import openpyxl
import pytest
from support.forgery import signed_again
from support.judging import KIND, TICKETS, desk, triage
from support.project import cli, until

from reactor import ReactorError

OUTAGE = {"kind": "outage"}


def states(r):
    return [(one["key"], one["state"]) for one in r.corrections()]


def test_a_correction_commits_with_no_call_and_is_named_wherever_its_truth_is_explained(project, endpoint):
    desk(project, endpoint)
    project.ingest("feed", TICKETS)
    how = "--key", "t3", "--data", json.dumps(OUTAGE), "--by", "ops", "--note", "a blank page is an outage"
    assert project.cli("correct", "triage", *how, "--json").named("rendered") == ["triage[t3]", "alarm"]
    assert project.show("triage", "--key", "t3") == {"kind": "outage", "summary": "Nothing ", "urgent": True}
    assert len(endpoint.requests) == 4
    (listed,) = project.cli("corrections", "--json").json["corrections"]
    said = {"node": "triage", "key": "t3", "values": OUTAGE, "by": "ops", "state": "standing", "was": {"kind": "other"}}
    assert listed.items() >= said.items()
    found = project.cli("why", "alarm", "--json").json
    assert [hop["kind"] for hop in found["hops"]] == ["receipt", "receipt", "correction"]
    assert "corrected by ops: a blank page is an outage" in found["root_cause"]["content"]

    project.ingest("feed", {"id": "t3", "text": "All is well"})
    assert project.show("alarm") == {"count": 1}
    assert "triage[t3]" in next(line for line in project.cli("status").out.splitlines() if "lapsed" in line)
    project.cli("correct", "triage[t3]", "--undo")
    assert project.cli("corrections", "--json").json == {"corrections": []}
    assert project.replays()


async def test_it_stands_through_an_edit_a_new_model_a_force_and_a_prune(project, endpoint):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", TICKETS[2:])
        await r.correct("triage", OUTAGE, key="t3", by="ops")
        await r.correct("triage", {"kind": "other"}, key="t4")
        assert [one["confirmed"] for one in r.corrections("triage")] == [False, True]
    triage(project, kind=KIND + ", in a word")
    project.configure(endpoint, model={"render_model": "another"})
    endpoint.answers({"kind": "billing", "summary": "anew"})
    async with project.open() as r:
        assert r.truth("triage", "t3") == {"kind": "outage", "summary": "anew", "urgent": True}
        endpoint.answers({"kind": "billing", "summary": "forced"})
        await r.trigger("triage", force=True)
        assert r.truth("triage", "t4") == {"kind": "other", "summary": "forced", "urgent": False}
        assert [one["by"] for one in (await r.why("triage", "t3"))["corrections"]] == ["ops"]
    assert project.cli("prune", "--older-than", "1ms", "--json").json["status"] == "pruned"
    async with project.open() as r:
        await r.trigger("triage", force=True)
        assert r.truth("alarm") == {"count": 1}
        assert (await r.eval("triage"))["cases"] == 2
        await r.correct("triage", key="t3", undo=True)
        assert r.truth("triage", "t3")["kind"] == "billing"
    assert project.replays()


async def test_it_lapses_when_its_inputs_move_and_stands_again_when_they_return(project, endpoint):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", TICKETS[2])
        await r.correct("triage", OUTAGE, key="t3")
        for away in ({"id": "t3", "text": "charged again"}, {"id": "t3", "_deleted": True}):
            await r.ingest("feed", away)
            assert (states(r), r.truth("alarm")) == ([("t3", "lapsed")], {"count": 0})
            assert r.status()["corrections"]["toReviewCount"] == ("text" in away)
            assert (await r.eval("triage"))["cases"] == 1
            await r.ingest("feed", TICKETS[2])
            assert (states(r), r.truth("alarm")) == ([("t3", "standing")], {"count": 1})
        assert len(endpoint.requests) == 2
    assert project.replays()


async def test_a_correction_that_will_not_do_is_refused_with_its_cause_and_stores_nothing(project, endpoint):
    desk(project, endpoint)
    triage(project, "postcondition: `truth.summary != ''`")
    async with project.open() as r:
        await r.ingest("feed", TICKETS)
        receipts = len(r.ledger.all())
        for node, values, key, cause in [
            ("triage", {"kind": "fire"}, "t1", "`kind` must be one of"),
            ("triage", {"knid": "other"}, "t1", "Did you mean `kind`"),
            ("triage", {"urgent": False}, "t1", "is computed"),
            ("triage", {"summary": ""}, "t1", "postcondition"),
            ("triage", {}, "t1", "no field is given"),
            ("triage", "outage", "t1", "JSON object"),
            ("triage", OUTAGE, None, "is keyed"),
            ("triage", OUTAGE, "t9", "no instance `t9`"),
            ("triage", [{"key": "t3"} | OUTAGE, {"key": "t4", "kind": "fire"}], None, "row 2.*\nNothing was"),
            ("alarm", {"count": 9}, None, "computed from its inputs"),
            ("feed", {"items": {}}, None, "is a gateway"),
        ]:
            with pytest.raises(ReactorError, match=cause):
                await r.correct(node, values, key=key)
        with pytest.raises(ReactorError, match="no correction to withdraw"):
            await r.correct("triage", key="t1", undo=True)
        assert (r.corrections(), len(r.ledger.all())) == ([], receipts)


async def test_a_person_mends_an_answer_that_the_gate_refused(project, endpoint):
    desk(project, endpoint)
    triage(project, "postcondition: `truth.kind != 'other'`")
    async with project.open() as r:
        assert (await r.ingest("feed", TICKETS[2])).failed
        assert not (await r.correct("triage", OUTAGE, key="t3")).failed
        assert (r.truth("triage", "t3")["summary"], len(endpoint.requests)) == ("Nothing ", 2)
    assert project.replays()


def test_a_table_that_was_exported_and_edited_is_taken_here_and_by_a_service(project, endpoint):
    desk(project, endpoint)
    project.ingest("feed", TICKETS)
    exported = project.cli("show", "triage", "--format", "csv").out
    edited = project.write("edited.csv", exported.replace("t3,other", "t3,outage"))
    done = project.cli("correct", "triage", edited, "--json").json
    assert (done["corrected"], done["passedOver"], project.show("alarm")) == (4, ["urgent"], {"count": 2})
    with project.serving() as service:
        edited.write_bytes("key;kind\r\nt4;outage\r\nt1;\r\n".encode("utf-16"))
        assert project.cli("correct", "triage", edited, "--by", "ops", "--json").json["corrected"] == 1
        (listed,) = service.get("/corrections?node=triage&key=t4")["corrections"]
        assert (listed["by"], listed["values"]) == ("ops", {"kind": "outage", "summary": "Nice log"})
        seen = project.cli("inspect", "triage[t2]", "--json").json["lastReceipt"]["seq"]
        service.post("/trigger/feed", {"id": "t2", "text": "down"})
        late = {"key": "t2", "values": {"kind": "other"}, "seen": seen}
        assert service.request("POST", "/nodes/triage/correct", late)[0] == 409
        assert service.request("POST", "/nodes/triage/correct", {"key": "t2", "values": {"kind": 1}})[0] == 400
        assert service.post("/nodes/triage/correct", {"key": "t4", "undo": True})["withdrawn"] == 1
        assert project.show("alarm") == {"count": 3}
    assert len(endpoint.requests) == 5
    assert project.replays()


def test_cells_that_were_left_as_exported_confirm_and_change_nothing(project, endpoint):
    desk(project, endpoint)
    triage(project, "`score` (number)")
    texts = [" spaced ", "'-guarded", "=1+1", "two\r\nlines"]
    endpoint.script = lambda seen: {"kind": "other", "summary": seen.inputs["feed.items"]["text"], "score": 0.1 + 0.2}
    project.ingest("feed", [{"id": f"-{n}", "text": text} for n, text in enumerate(texts)])
    before, exported = project.show("triage"), project.cli("show", "triage", "--format", "csv").out
    project.cli("correct", "triage", project.write("saved.csv", exported.replace("0.30000000000000004", "0.3")))
    assert project.show("triage") == before
    assert [one["confirmed"] for one in project.cli("corrections", "--json").json["corrections"]] == [True] * 4


def test_a_cell_for_a_field_with_no_declared_type_takes_that_of_its_value(project):
    project.gateway()
    project.write("sums.py", "def add(context):\n    return {'n': 1, 'x': 1.234, 'ok': True, 'tags': [1], 's': '7'}\n")
    project.node("sums", requires=["each `items` from `feed`"], maintains="Sums.", runtime=["`python`: sums:add"])
    project.ingest("feed", TICKETS[0])
    before, exported = project.show("sums[t1]"), project.cli("show", "sums", "--format", "csv").out
    project.cli("correct", "sums", project.write("sums.csv", exported.replace("t1,1,true", "t1,2,FALSE")))
    assert project.show("sums[t1]") == before | {"n": 2, "ok": False}
    refused = project.cli("correct", "sums", project.write("sums.csv", "key,n\nt1,many\n"), code=1)
    assert '`n`: "many" is not a number' in refused.err


def test_an_old_export_undoes_neither_a_new_answer_nor_the_correction_of_another(project, endpoint):
    desk(project, endpoint)
    project.ingest("feed", TICKETS)
    old = project.write("old.csv", project.cli("show", "triage", "--format", "csv").out)
    project.ingest("feed", {"id": "t2", "text": "Now it is down"})
    project.cli("correct", "triage[t3]", "--data", json.dumps(OUTAGE), "--by", "ops")
    project.cli("correct", "triage[t4]", "--data", json.dumps(OUTAGE), "--by", "desk")
    moved, corrected, _ = project.cli("correct", "triage", old, "--by", "desk", code=1).err.splitlines()
    assert "old.csv:3: this row is an old answer of `triage[t2]`, and its inputs have moved" in moved
    assert "old.csv:4: this row is an old answer of `triage[t3]`, and ops has corrected it" in corrected
    project.cli("correct", "triage", project.write("judged.csv", "key,kind\nt2,billing\nt3,other\n"))
    assert project.show("alarm") == {"count": 2}


def test_a_table_that_will_not_do_is_refused_once_with_its_cause_and_a_sheet_can_be_named(project, endpoint):
    desk(project, endpoint)
    project.ingest("feed", TICKETS)
    for table, cause in [
        ("id,kind\nt3,outage\nt4,outage\n", "there is no column `key`. The header has: id, kind."),
        ("key,knid\nt3,outage\nt4,outage\n", "no field for the column `knid`. Did you mean `kind`?"),
        ("key;kind\nt3;outage\nt4;fire\n", ":3: `triage[t4]` cannot be corrected so: `kind` must be one of"),
    ]:
        assert project.cli("correct", "triage", project.write("labels.csv", table), code=1).err.count(cause) == 1
    book = openpyxl.Workbook()
    for title, key in (("Mine", "t3"), ("Yours", "t4")):
        sheet = book.create_sheet(title)
        sheet.append(["Key", "Kind"])
        sheet.append([key, "Outage"])
    book.save(saved := project.folder / "labels.xlsx")
    assert "`Mine`, `Yours`" in project.cli("correct", "triage", saved, code=1).err
    assert project.cli("correct", "triage", saved, "--sheet", "mine", "--json").named("rendered")[0] == "triage[t3]"


async def test_under_only_it_stands_on_what_the_render_is_shown(project, endpoint):
    desk(project, endpoint, need="each `items` from `feed` only `text`")
    async with project.open() as r:
        await r.ingest("feed", [TICKETS[2], TICKETS[2] | {"id": "twin"}])
        await r.correct("triage", OUTAGE, key="t3")
        await r.ingest("feed", TICKETS[2] | {"seen": 2})
        assert states(r) == [("t3", "standing")]
        assert r.truth("triage", "twin")["kind"] == "other"
    assert project.replays()


async def test_with_a_lookup_a_join_and_sections_it_lapses_only_with_its_own_inputs(project, endpoint, small_cache):
    project.gateway()
    project.gateway("crm")
    match = "`items` from `crm` where `item.id == this.account`"
    for name, needs in {
        "looked": ["each `items` from `feed`", match],
        "joined": ["each `items` from `feed`", f"each {match}"],
        "cut": ["each `items` from `feed` in sections of `text`"],
    }.items():
        project.node(name, requires=needs, maintains=["`verdict` (string)"])
    async with project.open() as r:
        await r.ingest("crm", [{"id": "a", "tier": 1}, {"id": "b", "tier": 1}])
        await r.ingest("feed", {"id": "t", "account": "a", "text": "# One\nfirst\n# Two\nsecond"})
        for name in ("cut", "joined", "looked"):
            await r.correct(name, {"verdict": "mine"}, key=min(r.truth(name)))
        await r.ingest("crm", {"id": "b", "tier": 2})
        assert [state for _, state in states(r)] == ["standing"] * 3
        await r.ingest("crm", {"id": "a", "tier": 2})
        assert [state for _, state in states(r)] == ["standing", "lapsed", "lapsed"]
        await r.ingest("crm", {"id": "a", "tier": 1})
        await r.ingest("feed", {"id": "t", "account": "a", "text": "# One\nfirst\n# Two\nedited"})
        assert [state for _, state in states(r)] == ["standing", "lapsed", "lapsed"]
        for name in ("cut", "joined", "looked"):
            found = await r.eval(name, model="another")
            assert (found["cases"], found["right"], found["calls"]) == (1, 0, 1)
    assert project.replays()


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_happens_a_truth_is_the_models_answer_under_the_correction_for_its_inputs(
    project, endpoint, seed
):
    desk(project, endpoint)
    chance, texts, made = random.Random(seed), {}, {}
    for start in range(3):
        triage(project, kind=KIND + "." * chance.randrange(2))
        async with project.open() as r:
            for _ in range(14):
                key, action = (
                    chance.choice("ab"),
                    chance.choice(["send", "send", "correct", "correct", "undo", "force"]),
                )
                if action == "send" or key not in texts:
                    texts[key] = chance.choice(TICKETS[:2])["text"]
                    await r.ingest("feed", {"id": key, "text": texts[key]})
                elif action == "correct":
                    values = chance.choice([{"kind": "other"}, OUTAGE, {"summary": f"mine {start}"}])
                    made[key, texts[key]] = made.get((key, texts[key]), {}) | values
                    assert (await r.correct("triage", values, key=key)).cost.calls == 0
                elif action == "force":
                    await r.trigger("triage", key=key, force=True)
                elif made.pop((key, texts[key]), None):
                    await r.correct("triage", key=key, undo=True)
                for key, text in texts.items():
                    answer = {"kind": "outage" if "down" in text else "billing", "summary": text[:8]}
                    answer |= made.get((key, text), {})
                    assert r.truth("triage", key) == answer | {"urgent": answer["kind"] == "outage"}
                assert len(r.corrections()) == len(made)
                assert [s for _, s in states(r)].count("standing") == len(made.keys() & texts.items())
    assert project.replays()


async def test_one_that_is_made_while_the_model_is_asked_again_holds_over_its_answer(project, endpoint):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", TICKETS[2])
        released = threading.Event()
        endpoint.script = lambda seen: released.wait(120) and {"kind": "billing", "summary": "late"}
        forced = asyncio.create_task(r.trigger("triage", force=True))
        await until(lambda: len(endpoint.requests) == 2)
        corrected = asyncio.create_task(r.correct("triage", OUTAGE, key="t3"))
        await until(lambda: r.corrections() or corrected.done())
        released.set()
        await asyncio.gather(forced, corrected)
        assert r.truth("triage", "t3") == {"kind": "outage", "summary": "late", "urgent": True}
        assert (states(r), len(endpoint.requests)) == ([("t3", "standing")], 2)
        await r.correct("triage", key="t3", undo=True)
        assert (r.truth("triage", "t3")["kind"], len(endpoint.requests)) == ("billing", 2)
    assert project.replays()


async def test_replay_exposes_a_correction_that_the_holder_of_the_key_has_rewritten(project, endpoint, key, tmp_path):
    desk(project, endpoint)
    async with project.open() as r:
        await r.ingest("feed", TICKETS[2])
        await r.correct("triage", OUTAGE, key="t3")
    project.cli("receipts", "export", export := tmp_path / "ledger.jsonl")
    honest = export.read_text()
    for forge, cause in [
        (lambda made, receipt: made["entry"].update(by=""), "who made it"),
        (lambda made, receipt: made["data"]["inputs"]["feed.items"].update(text="x"), "inputs that stood"),
        (lambda made, receipt: made["data"]["answer"].update(OUTAGE), "own answer"),
        (lambda made, receipt: receipt["data"]["fields"].update(kind="other"), "replay derives"),
        (lambda made, receipt: receipt["data"]["fields"].update(summary="x"), "does not set"),
    ]:
        export.write_text(honest)
        signed_again(export, key, lambda records, forge=forge: forge(*records[-3:-1]))
        assert cause in cli("replay", export, code=1).text


async def test_an_approval_shows_the_draft_as_it_will_commit_under_a_correction(project, endpoint):
    desk(project, endpoint, runtime=["`approval`: Is it so?"])
    async with project.open() as r:
        await r.ingest("feed", TICKETS[2])
        await r.approve(r.approvals()[0]["id"])
        await r.correct("triage", OUTAGE, key="t3")
        endpoint.answers({"kind": "billing", "summary": "anew"})
        await r.trigger("triage", force=True)
        (asked,) = r.approvals()
        await r.approve(asked["id"])
        assert asked["details"].items() >= r.truth("triage", "t3").items()
        assert r.truth("triage", "t3") == {"kind": "outage", "summary": "anew", "urgent": True}
        await r.correct("triage", key="t3", undo=True)
        assert (r.approvals()[0]["details"]["kind"], len(endpoint.requests)) == ("billing", 2)
    assert project.replays()
