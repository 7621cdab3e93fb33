"""Answering a render that waits, from the command line and over HTTP."""

import pytest
from support.forgery import signed_again
from support.project import cli


@pytest.fixture
def replies(project):
    project.gateway()
    maintains = ["`text` = `'Re: ' + item.body`"]
    project.node("reply", requires=["each `feed.items`"], maintains=maintains, runtime=["`approval`: Send it?"])
    return project


def waiting(project):
    return {approval["node"]: approval["id"] for approval in project.cli("approvals", "--json").json["approvals"]}


def test_commands_decide_with_no_service_and_record_who_did(replies):
    replies.ingest("feed", [{"id": name, "body": "\x1b[31mHelp"} for name in "abc"])
    first = waiting(replies)
    assert "\\x1b[31mHelp" in replies.cli("approvals").out
    assert replies.cli("run", "--json").json["receipts"] == 0

    assert replies.cli("approve", first["reply[a]"], "--by", "support", "--json").named("rendered") == ["reply[a]"]
    assert "already approved by support" in replies.cli("reject", first["reply[a]"], code=1).err
    assert "Too curt" in replies.cli("reject", first["reply[b]"], "--note", "Too curt").out
    assert f"Did you mean `{first['reply[c]']}`" in replies.cli("approve", first["reply[c]"][:-1], code=1).err

    contract = replies.folder / "reply.prose.md"
    contract.write_text(contract.read_text().replace("Re: ", "About: "))
    assert "is void" in replies.cli("approve", first["reply[c]"], code=1).err
    assert len(waiting(replies)) == 3
    assert not set(waiting(replies).values()) & set(first.values())
    verdicts = replies.cli("approvals", "--decided", "--json").json["verdicts"]
    assert [(v["node"], v["approved"], v["note"]) for v in verdicts] == [
        ("reply[a]", True, ""),
        ("reply[b]", False, "Too curt"),
    ]
    assert list(replies.show("reply")) == ["a"]


def test_routes_decide_and_commands_hand_over(replies):
    with replies.serving() as service:
        service.post("/trigger/feed", [{"id": name, "body": "Help"} for name in "ab"])
        a, b = (approval["id"] for approval in service.get("/approvals")["approvals"])
        for body in (b"[", b'{"who": "x"}', b'{"by": 3}', b'{"choice": "no such"}'):
            assert service.request("POST", f"/approvals/{a}/approve", body)[0] == 400
        assert service.request("POST", "/approvals/nothing/approve")[0] == 404
        assert service.post(f"/approvals/{a}/approve", {"by": "support"})["verdict"]["by"] == "support"
        assert service.request("POST", f"/approvals/{a}/reject")[0] == 409
        assert replies.cli("approve", b, "--json").named("rendered") == ["reply[b]"]
        assert service.get("/approvals")["approvals"] == []
    assert replies.show("reply") == {name: {"text": "Re: Help"} for name in "ab"}


async def test_an_approval_outlives_a_prune_and_serves_once(replies):
    async with replies.open() as r:
        await r.ingest("feed", {"id": "a", "body": "Help"})
    replies.cli("prune", "--older-than", "1ms")
    async with replies.open() as r:
        [approval] = r.approvals()
        assert approval["details"]["text"] == "Re: Help"
        await r.approve(approval["id"])
        await r.ingest("feed", {"id": "a", "body": "Other"})
        await r.approve(r.approvals()[0]["id"])
        assert (await r.ingest("feed", {"id": "a", "body": "Help"})).suspended == ["reply[a]"]
    assert replies.replays()


async def test_replay_refuses_a_commit_that_borrows_another_approval(replies, tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_SIGNING_KEY", str(key := tmp_path / "key.pem"))
    async with replies.open() as r:
        await r.ingest("feed", [{"id": name, "body": "Help"} for name in "ab"])
        a, b = (approval["id"] for approval in r.approvals())
        await r.approve(a)
        await r.approve(b)
    replies.cli("receipts", "export", export := tmp_path / "ledger.jsonl")
    signed_again(
        export, key, lambda records: [r["entry"] for r in records if "verdicts" in r["entry"]][-1].update(verdicts=[a])
    )
    assert "not given for this contract and inputs" in cli("replay", export, code=1).out
