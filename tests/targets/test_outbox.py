"""Delivery: signatures, retries, slow receivers, secrets, and surviving a kill."""

import asyncio
import json
import logging
import random
import socket
import subprocess
import urllib.request
from contextlib import closing

import pytest
from standardwebhooks import Webhook
from support.asking import ask
from support.clock import SimulatedClock
from support.endpoint import Raw
from support.internals import set_limit
from support.project import REACTOR, eventually, until
from support.receiver import Receiver

SECRET, OTHER = "whsec_" + "c2VjcmV0" * 4, "whsec_" + "b3RoZXIh" * 4


@pytest.fixture
def receiver(project):
    """It is told when `feed` moves."""
    with closing(Receiver()) as receiver:
        project.gateway()
        project.configure(notify={"node": "feed", "url": receiver.url})
        yield receiver


def held(project):
    return ask(project, "outbox", "--json").json


def keys(posts):
    return [post.body["data"]["moved"]["items"][0] for post in posts]


async def test_messages_are_signed_and_no_secret_is_stored_or_logged(project, receiver, caplog):
    project.write(".env", f"REACTOR_WEBHOOK_SECRET={SECRET}\nOWN='{OTHER} {SECRET}'\nHOOK={receiver.url}/hush-hush")
    rules = [{"url": "${HOOK}/a"}, {"url": "${HOOK}/b", "secret_env": "OWN"}, {"url": "${HOOK}/gone"}]
    project.configure(notify=[{"node": "feed"} | rule for rule in rules])
    receiver.answer = lambda post: Raw(status=404, body=f"No {post.path}") if "gone" in post.path else 200
    caplog.set_level(logging.DEBUG)
    async with project.open() as r:
        await r.ingest("feed", {"id": "é"})
    first, second = sorted(receiver.taken, key=lambda post: post.path)
    for post, secret in ((first, SECRET), (second, OTHER), (second, SECRET)):
        assert Webhook(secret).verify(post.raw, post.headers)["id"] == post.id == post.headers["webhook-id"]
    assert "it answered 404" in caplog.text
    kept = caplog.text.encode() + b"".join(file.read_bytes() for file in project.state.iterdir())
    assert not [secret for secret in ("hush-hush", SECRET[6:], OTHER[6:]) if secret.encode() in kept]


@pytest.mark.parametrize(
    ("setting", "variables", "cause"),
    [
        ({"secret_env": "OWN"}, "", "OWN is not set"),
        ({"secret_env": "OWN"}, "OWN=x", "OWN must be `whsec_`"),
        ({"url": "${HOOK}"}, "", "HOOK is not set"),
        ({"url": "${HOOK}"}, "HOOK=file:///tmp/x", "not an `http://`"),
    ],
)
async def test_a_message_waits_for_what_its_environment_lacks(project, receiver, setting, variables, cause):
    project.configure(notify={"node": "feed", "url": receiver.url} | setting)
    project.write(".env", variables)
    async with project.open() as r:
        await r.ingest("feed", {"id": "a"})
    assert cause in held(project)["messages"][0]["error"]
    assert not receiver.posts
    project.write(".env", f"OWN={SECRET}\nHOOK={receiver.url}")
    async with project.open():
        pass
    assert keys(receiver.taken) == ["a"]


@pytest.mark.parametrize("status", [301, 307, 400, 410])
async def test_a_refusal_or_a_redirect_is_final_and_the_next_message_goes(project, receiver, status):
    moved = Raw(status=status, body="", headers={"location": f"{receiver.url}/elsewhere"})
    receiver.answer = lambda post: 204 if receiver.posts[1:] else moved
    async with project.open() as r:
        await r.ingest("feed", {"id": "a"})
        await r.ingest("feed", {"id": "b"})
    assert ([post.path for post in receiver.posts], keys(receiver.taken)) == (["/", "/"], ["b"])
    assert [(m["state"], m["attempts"]) for m in held(project)["messages"]] == [("failed", 1)]


async def test_pauses_grow_keep_the_order_and_end_after_three_days(project, receiver):
    clock, tried = SimulatedClock(), []
    start = clock.now()
    receiver.answer = lambda post: tried.append((clock.now() - start).total_seconds()) or 503
    async with project.open(clock=clock) as r:
        await r.ingest("feed", {"id": "a"})
        await r.ingest("feed", {"id": "b"})
        for attempts, seconds in enumerate([5, 15, 30, 60, 120, 300, 300, 3 * 86400], 4):
            await until(lambda n=attempts: held(project)["messages"][0]["attempts"] == n)
            assert held(project)["pending"] == 2
            if seconds > 300:
                clock.time += clock.now().resolution * seconds * 10**6
                receiver.answer = lambda post: 503 if keys([post]) == ["a"] else 200
            await clock.advance(seconds=seconds if seconds <= 300 else 0)
        await until(lambda: receiver.taken)
    assert tried == [0, 0, 0, 0, 5, 20, 50, 110, 230, 530, 830]
    assert keys(receiver.posts) == ["a"] * 12 + ["b"]
    assert len({(post.id, post.raw) for post in receiver.posts[:12]}) == 1
    assert (held(project)["failed"], held(project)["delivered"]) == (1, 1)


async def test_retry_after_is_obeyed_and_one_bad_message_lets_the_others_pass(project, receiver):
    clock = SimulatedClock()
    receiver.answer = lambda post: Raw(status=429, body="", headers={"retry-after": "90"})
    async with project.open(clock=clock) as r:
        await r.ingest("feed", {"id": "bad"})
        await r.ingest("feed", {"id": "good"})
        await until(lambda: held(project)["messages"][0]["due"] == "2026-01-01T00:01:30.000Z")
        await clock.advance(seconds=89)
        assert len(receiver.posts) == 1
        receiver.answer = lambda post: 500 if keys([post]) == ["bad"] else 200
        await clock.advance(seconds=1)
        await until(lambda: receiver.taken)
    assert (keys(receiver.taken), held(project)["pending"]) == (["good"], 1)


async def test_a_receiver_that_hangs_holds_up_neither_the_engine_nor_another(project, receiver):
    project.configure(notify=[{"node": "feed", "url": f"{receiver.url}/{path}"} for path in ("slow", "quick")])
    receiver.answer = lambda post: receiver.hang(post) if post.path == "/slow" else 200
    async with project.open() as r:
        for number in range(5):
            await r.ingest("feed", {"id": number})
        await until(lambda: len(receiver.taken) == 5)
        assert held(project)["messages"][0]["attempts"] == 0
        receiver.answer = lambda post: 200
        receiver.released.set()
    assert keys(post for post in receiver.taken if post.path == "/slow") == list("01234")


@pytest.mark.parametrize(
    ("limit", "error"),
    [("seconds for a round of deliveries", None), ("seconds for a receiver", "it did not answer within 0.2 s")],
)
async def test_a_receiver_that_never_answers_does_not_keep_a_command_from_ending(
    project, receiver, monkeypatch, limit, error
):
    set_limit(monkeypatch, limit, 0.2)
    receiver.answer = receiver.hang
    async with project.open() as r:
        await r.ingest("feed", {"id": "a"})
    assert [(m["state"], m["error"]) for m in held(project)["messages"]] == [("pending", error)]


async def test_through_faults_and_restarts_all_arrives_in_order_under_one_id_each(project, receiver):
    chance, faults = random.Random(3), random.Random(4)
    receiver.answer = lambda post: faults.choice([200, 200, 200, 200, 200, 202, 408, 502])
    for start in range(0, 24, 4):
        with pytest.raises(InterruptedError):
            async with project.open() as r:
                for number in range(start, start + 4):
                    await r.ingest("feed", {"id": number})
                await asyncio.sleep(chance.random() / 20)
                raise InterruptedError
    while held(project)["pending"]:
        async with project.open():
            pass
    assert list(dict.fromkeys(keys(receiver.taken))) == [str(number) for number in range(24)]
    assert len({(post.id, post.raw) for post in receiver.posts}) == 24


def test_a_kill_between_commit_and_delivery_loses_nothing(project, receiver):
    receiver.answer = receiver.hang
    with project.serving() as service:
        for key in "abc":
            service.post("/trigger/feed", {"id": key})
        eventually(lambda: receiver.posts)
        service.process.kill()
    receiver.answer = lambda post: 200
    assert project.replays()
    assert (len(receiver.posts), receiver.taken) == (1, [])
    project.cli("run")
    assert keys(receiver.taken) == list("abc")
    assert receiver.taken[0][::2] == receiver.posts[0][::2]
    assert receiver.taken[0].id == receiver.posts[0].id

    receiver.answer = receiver.hang
    command = [*REACTOR, "trigger", "feed", "--data", '{"id": "d"}', "--project", project.folder]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        eventually(lambda: "d" in keys(receiver.posts))
        process.kill()
    receiver.answer = lambda post: 200
    assert project.cli("outbox", "retry", "--json").json["delivered"] == 4
    assert keys(receiver.taken) == list("abcd")


def test_a_command_says_what_it_could_not_deliver(project):
    project.gateway()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        project.configure(notify={"node": "feed", "url": f"http://me:hush@{host}/hush?hush"})
        sent = project.ingest("feed", {"id": "a"})
    assert f"for http://{host}/… was not delivered: it cannot be reached" in sent.err
    assert "1 message not delivered (1 pending)" in project.cli("status").out
    listed = project.cli("outbox").out
    assert "notify feed" in listed
    assert "hush" not in listed + sent.text
    project.cli("outbox", "drop", code=2)
    assert "No undelivered message" in project.cli("outbox", "drop", "nothing", code=1).err
    assert "Nothing is waiting" in project.cli("outbox", "drop", held(project)["messages"][0]["id"][:6]).out


def test_a_service_shows_retries_and_drops_and_takes_up_an_edit(project, receiver):
    receiver.answer = lambda post: 403
    with project.serving() as service:
        for key in "abc":
            service.post("/trigger/feed", {"id": key})
        eventually(lambda: service.get("/status")["outbox"] == {"pending": 0, "failed": 3})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(service.url + "/metrics") as metrics:
            assert 'reactor_outbox_messages{state="failed"} 3' in metrics.read().decode()
        a, b, _ = (message["id"] for message in service.get("/outbox")["messages"])
        assert not service.post(f"/outbox/retry?id={a}")["ok"]
        receiver.answer = lambda post: 200
        assert service.request("POST", "/outbox/drop")[0] == 400
        assert service.post(f"/outbox/drop?id={b}")["dropped"] == 1
        assert project.cli("outbox", "retry", "--json").json["retried"] == 2
        assert keys(receiver.taken) == ["a", "c"]
        project.configure(notify={"node": "feed", "path": "feed.json"})
        eventually((project.folder / "feed.json").exists)
        service.post("/trigger/feed", {"id": "d"})
        eventually(lambda: "d" in json.loads((project.folder / "feed.json").read_bytes())["items"])
    assert len(receiver.taken) == 2
