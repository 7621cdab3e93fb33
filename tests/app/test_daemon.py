"""What a service that runs unattended needs: reload, webhooks, limits, draining, and surviving a kill."""

import base64
import hashlib
import hmac
import http.client
import json
import os
import random
import resource
import signal
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook
from support.project import REACTOR, Service, cli, eventually, shared

ITEMS = ["`items` from `feed`"]
COUNT = ['`n` = `size(inputs["feed.items"])`']


@pytest.fixture
def counted(project):
    project.gateway(receives=["POST /hooks/in — from the shop"])
    project.node("count", requires=ITEMS, maintains=COUNT)
    return project


@pytest.fixture
def held(project, endpoint):
    """A model node whose renders wait for this event."""
    project.node("brief", requires=ITEMS, maintains=["`line` (string)"])
    go = threading.Event()
    endpoint.script = lambda seen: go.wait(120) and {"line": ",".join(seen.inputs["feed.items"])}
    yield go
    go.set()


def rendered_since(service, seq):
    return [e["node"] for e in service.get(f"/receipts?after={seq}")["receipts"] if e["status"] == "rendered"]


def test_edits_are_taken_up_and_a_broken_one_is_not(counted):
    other = counted.node("other", requires=ITEMS, maintains=["`v` = `1`"])
    with counted.serving() as service:
        service.post("/trigger/feed", {"id": "a"})
        seq = service.get("/receipts")["receipts"][-1]["seq"]
        counted.node("other", requires=ITEMS, maintains=["`v` = `1 +`"])
        eventually(lambda: not service.get("/health")["ok"])
        assert "other.prose.md:12" in service.get("/status")["reloadError"]
        counted.node("other", requires=ITEMS, maintains=["`v` = `2`"])
        eventually(lambda: service.get("/nodes/other/truth") == {"v": 2})
        other.unlink()
        counted.node("added", requires=["`count`"], maintains=["`n` = `inputs.count.n`"])
        eventually(lambda: service.get("/topology")["nodes"] == ["feed", "count", "added"])
        eventually(lambda: rendered_since(service, seq) == ["other", "added"])
        assert service.get("/health")["ok"]
    counted.cli("compile", "--check")
    assert counted.replays()


def test_an_edit_during_a_render_loses_neither_the_render_nor_the_caller(counted, endpoint, held):
    with counted.serving() as service, ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.post, "/trigger/feed", {"id": "a"})
        eventually(lambda: endpoint.requests)
        counted.node("below", requires=["`brief`"], maintains=["`line` = `inputs.brief.line`"])
        eventually(lambda: "below" in (counted.folder / "reactor.lock").read_text())
        held.set()
        assert waiting.result()["ok"]
        eventually(lambda: service.request("GET", "/nodes/below/truth") == (200, {"line": "a"}))
    assert len(endpoint.requests) == 1
    assert counted.replays()


def test_nodes_with_ids_keep_everything_through_a_rename_or_a_swap(project):
    def write(gateway, reader, rule="keyed by `id`"):
        for path in project.folder.glob("*.prose.md"):
            path.unlink()
        project.gateway(gateway, ["#### items", rule], header="id: G\n")
        project.node(reader, header="id: R\n", requires=["each `items` from `G`"], maintains=["`v` = `item.v`"])

    write("one", "two")
    project.ingest("one", [{"id": "a", "v": 1}, {"id": "b", "v": 2}])
    write("one", "three")
    assert project.cli("run", "--json").json["receipts"] == 0
    write("three", "one")
    project.ingest("three", {"id": "a", "v": 3})
    write("feed", "one", "keyed by `v`")
    project.cli("run")
    assert project.show("one") == {"1": {"v": 1}, "2": {"v": 2}, "3": {"v": 3}}
    assert project.show("one", "--at", "6") == {"a": {"v": 1}, "b": {"v": 2}}
    assert project.cli("logs", "--node", "one", "--json").json["entries"][0]["node"] == "two[a]"
    assert project.replays()


def test_an_idempotency_key_applies_once_even_across_a_restart(counted):
    def send(service, v, key):
        return service.request("POST", "/trigger/feed", {"id": "a", "v": v}, {"idempotency-key": key})

    with counted.serving() as service:
        send(service, 1, "first")
        send(service, 2, "second")
    with counted.serving() as service:
        assert send(service, 1, "first")[1]["receiptsAdded"] == 0
        assert send(service, 3, "first")[0] == 409
        assert service.get("/nodes/feed/truth?key=a")["v"] == 2


SECRET = "whsec_" + base64.b64encode(b"a secret of some length").decode()


def standard(body, secret):
    now = datetime.now(UTC)
    headers = {"webhook-id": "m1", "webhook-timestamp": str(int(now.timestamp()))}
    return headers | {"webhook-signature": Webhook(secret).sign("m1", now, body.decode())}


def github(body, secret):
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return {"x-hub-signature-256": f"sha256={signature}", "x-github-delivery": "d1"}


@pytest.mark.parametrize("sign", [standard, github])
def test_a_signed_webhook_needs_its_signature_and_not_the_token(counted, sign):
    webhook = {"signature": sign.__name__, "secret_env": "HOOK", "select": "$.order"}
    counted.configure(gateways=[{"node": "feed", "webhook": webhook}])
    assert "HOOK is not set" in counted.cli("serve", "--http", "0", code=1).err
    counted.write(".env", f"HOOK={SECRET}\nREACTOR_TOKEN=token")
    body = b'{"order": {"id": "o1"}}'
    with counted.serving() as service:
        for sent, headers in [(body, {}), (body, sign(body, "whsec_b3RoZXI=")), (body + b" ", sign(body, SECRET))]:
            assert service.request("POST", "/hooks/in", sent, headers)[0] == 401
        assert service.request("POST", "/trigger/feed", body, sign(body, SECRET))[0] == 401
        added = [service.request("POST", "/hooks/in", body, sign(body, SECRET))[1]["receiptsAdded"] for _ in range(2)]
        assert added == [2, 0]
    assert list(counted.show("feed")["items"]) == ["o1"]


def test_events_metrics_openapi_and_logs(counted):
    with counted.serving(afresh=True) as service:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        service.post("/hooks/in", {"id": "a"})
        resumed = urllib.request.Request(service.url + "/events", headers={"last-event-id": "4"})
        with opener.open(resumed, timeout=60) as stream:
            service.request("POST", "/trigger/feed", b"id,v\nb,1\n", {"content-type": "text/csv"})
            data = (json.loads(line[5:]) for line in stream if line.startswith(b"data:"))
            assert [next(data)["node"] for _ in range(3)] == ["count", "feed", "count"]
            with opener.open(service.url + "/metrics") as page:
                samples = [s for family in text_string_to_metric_families(page.read().decode()) for s in family.samples]
            assert sum(s.value for s in samples if s.name == "reactor_receipts_total") == 4
            assert {"/hooks/in", "/trigger/{node}"} < service.get("/openapi.json")["paths"].keys()
            service.process.terminate()
            assert service.process.wait(20) == 0
    lines = [json.loads(line) for line in counted.folder.with_name("serve.log").read_text().splitlines()]
    assert [line["event"] for line in lines] == ["plan", *["receipt"] * 4]


def test_a_full_queue_answers_429_and_sigterm_drains_it(counted, endpoint, held):
    counted.configure(endpoint, queue_limit=2)
    with counted.serving(afresh=True) as service:
        codes = [service.request("POST", "/trigger/feed?wait=false", {"id": key})[0] for key in "abc"]
        assert codes == [202, 202, 429]
        service.process.terminate()
        held.set()
        service.process.wait(60)  # a second SIGTERM would cut the drain short
    assert (service.process.returncode, counted.show("brief")) == (0, {"line": "a,b"})


def test_several_reactors_each_have_a_prefix_and_a_ledger(project):
    for name in ("north", "south"):
        cli("init", project.folder / name)
    project.configure(reactors=[{"name": name, "project": name} for name in ("north", "south")])
    with project.serving() as service:
        assert service.get("/health")["reactors"] == 2
        service.post("/north/trigger/inbox", {"id": "x", "body": "y"})
        cli("--project", project.folder / "north", "--state-dir", project.state / "north", "trigger", "digest")
        assert [service.get(f"/{name}/nodes/digest/truth")["count"] for name in ("north", "south")] == [3, 2]
        assert service.request("GET", "/east/status")[0] == 404


def test_a_full_disk_is_never_acknowledged(counted):
    """A limit on file size stands in for the disk."""
    counted.ingest("feed", {"id": "first"})

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    command = [*REACTOR, "serve", counted.folder, "--http", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=limit
    ) as process:
        service = Service(process, process.stdout.readline().split()[4].rstrip("."))
        status, answer = service.request("POST", "/trigger/feed?wait=false", {"id": "large", "text": "x" * 500_000})
        assert (status, process.wait(60)) == (503, 1)
        assert "the disk has room" in answer["error"]
        assert "Traceback" not in process.stderr.read()
    assert list(counted.show("feed")["items"]) == ["first"]
    assert counted.replays()


def test_kills_at_random_moments_lose_and_double_nothing(project):
    """KILL_ROUNDS sets how many."""
    project.copy(shared("acceptance/tree"))
    rng, acknowledged = random.Random(7), {}

    def keep_sending(service, sender, seed):
        own = random.Random(seed)
        for n in range(10_000):
            item = {"id": f"{sender}-{n}", "value": own.randrange(100), "group": f"g{own.randrange(20)}"}
            try:
                status, _ = service.request("POST", f"/trigger/source?wait={n % 2}", item)
            except (OSError, http.client.HTTPException, json.JSONDecodeError):
                return
            assert status in (200, 202)
            acknowledged[item["id"]] = item

    for round_ in range(int(os.environ.get("KILL_ROUNDS", 10))):
        with project.serving() as service, ThreadPoolExecutor() as pool:
            before = len(acknowledged)
            senders = [pool.submit(keep_sending, service, f"{round_}-{n}", rng.random()) for n in range(4)]
            eventually(lambda before=before: len(acknowledged) > before)
            time.sleep(rng.uniform(0, 0.15))
            service.process.kill()
            for sender in senders:
                sender.result()

    project.cli("run")
    stored = project.show("source")["readings"]
    assert {key: stored.get(key) for key in acknowledged} == acknowledged
    assert project.cli("logs", "--node", "source", "--json").json["receipts"] == len(stored)
    assert project.show("root") == {"v": sum(item["value"] for item in stored.values())}
    assert project.cli("replay", "--json").json["unsettled"] == []
    print(f"{len(acknowledged)} acknowledged, {len(stored)} stored")


def test_an_edit_ends_a_function_that_hangs(counted):
    counted.node("out", requires=ITEMS, runtime=["`python`: work:render"])
    counted.write("work.py", "import time\ndef render(ctx):\n    time.sleep(3600)\n")
    with counted.serving(afresh=True) as service, ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.post, "/trigger/feed", {"id": "a"})
        eventually(lambda: service.get("/status")["rendering"])
        counted.write("work.py", "def render(ctx):\n    return {'v': 1}\n")
        assert waiting.result()["ok"]
        assert service.get("/nodes/out/truth") == {"v": 1}
    assert counted.replays()


def test_an_edited_helper_module_is_imported_again(project):
    project.node("out", runtime=["`python`: work:render"])
    project.write("work.py", "from rates import RATE\ndef render(ctx):\n    return {'v': RATE}\n")
    project.write("rates.py", "RATE = 1\n")
    with project.serving() as service:
        project.write("rates.py", "RATE = 2\n")
        eventually(lambda: service.post("/trigger/out?force=true") and service.get("/nodes/out/truth") == {"v": 2})


def test_a_plugin_is_polled_again_only_for_an_edit_that_changes_it(counted):
    plugin = "def fetch(poll):\n    n = int(poll.cursor or 0) + 1\n    return {'items': [{'id': n}], 'cursor': n}\n"
    counted.write("plugin.py", plugin)
    counted.configure(
        gateways=[{"node": "feed", "poll": "1d", "connector": {"type": "python", "function": "plugin:fetch"}}]
    )
    with counted.serving() as service:
        counted.write("NOTES", "Nothing that Reactor reads.")
        time.sleep(3)
        assert service.get("/nodes/count/truth") == {"n": 1}
        counted.write("plugin.py", plugin.replace("+ 1", "+ 2"))
        eventually(lambda: "3" in service.get("/nodes/feed/truth")["items"])
