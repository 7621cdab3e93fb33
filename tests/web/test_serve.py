"""The service, as a process and over HTTP."""

import http.client
import signal
import threading

import pytest
from support.project import eventually

TOTAL = ['`sum` = `sum(values(inputs["feed.items"]).map(i, i.v))`']


@pytest.fixture
def summed(project):
    project.gateway(maintains=["#### items", "`v` (number)"])
    project.node("total", requires=["`items` from `feed`"], maintains=TOTAL)
    return project


def test_evidence_in_and_truths_and_receipts_out(summed):
    with summed.serving(afresh=True) as service:
        assert service.request("GET", "/nodes/total/truth")[0] == 404
        answer = service.post("/trigger/feed", [{"id": "a/b", "v": 1}, {"id": "c", "v": 2}])
        assert [d["node"] for d in answer["dispositions"]] == ["feed", "total"]
        assert (answer["receiptsAdded"], answer["dataDelivered"]) == (2, True)
        assert service.get("/nodes/feed/truth?key=a%2Fb") == {"id": "a/b", "v": 1}
        service.post("/trigger/feed?snapshot=true", {"id": "c", "v": 5})
        assert service.get("/nodes/total/truth") == {"sum": 5} == summed.show("total")
        assert service.post("/trigger/total")["dispositions"][0]["disposition"] == "skipped"
        first = service.get("/receipts?limit=3")
        rest = service.get(f"/receipts?after={first['next']}")
        assert (len(first["receipts"]), len(rest["receipts"]), rest["next"]) == (3, 2, None)
        assert service.get("/status")["queueDepth"] == 0
        assert service.get("/topology")["nodes"] == ["feed", "total"]
        assert service.get("/nodes/total")["receipts"] == 3
        assert summed.replays()
    assert service.process.returncode == 0


def test_bad_requests_are_refused_and_store_nothing(summed):
    with summed.serving() as service:
        for method, path, body, headers, status in [
            ("POST", "/trigger/feed", b"{oops", None, 400),
            ("POST", "/trigger/feed", {"id": "a", "v": "one"}, None, 400),
            ("POST", "/trigger/feed?snapshot=true", b"", None, 400),
            ("POST", "/trigger/feed?wait=perhaps", [], None, 400),
            ("POST", "/trigger/total", {"id": "a"}, None, 400),
            ("POST", "/trigger/nobody", [], None, 404),
            ("GET", "/nowhere", None, None, 404),
            ("DELETE", "/status", None, None, 405),
            ("POST", "/trigger/feed", [], {"origin": "https://example.org"}, 403),
            ("GET", "/status", None, {"host": "example.org"}, 403),
        ]:
            code, answer = service.request(method, path, body, headers)
            assert (code, list(answer)) == (status, ["error"]), path
        connection = http.client.HTTPConnection(service.url.removeprefix("http://"), timeout=60)
        connection.request("POST", "/trigger/feed", headers={"content-length": str(1 << 30)})
        assert connection.getresponse().status == 413
        connection.close()
        assert service.get("/receipts")["receipts"] == []


def test_commands_are_handed_over_with_the_token_and_a_second_serve_is_refused(summed):
    summed.write(".env", "REACTOR_TOKEN=open-sesame")
    with summed.serving() as service:
        assert service.request("GET", "/status")[0] == 401
        assert summed.ingest("feed", {"id": "a", "v": 3}).named("rendered") == ["feed", "total"]
        assert summed.cli("trigger", "total", "--force", "--json").named("rendered") == ["total"]
        assert "`v` is missing" in summed.ingest("feed", {"id": "a"}, code=1).json["message"]
        assert f"process {service.process.pid}" in summed.cli("serve", "--http", "0", code=1).err
        token = {"authorization": "Bearer open-sesame"}
        assert service.request("GET", "/nodes/total/truth", headers=token) == (200, {"sum": 3})


def test_acknowledged_evidence_survives_a_kill_in_mid_render(project, endpoint):
    project.gateway()
    project.node("brief", requires=["`items` from `feed`"], maintains=["`line` (string)"])
    go = threading.Event()
    endpoint.script = lambda seen: go.wait(120) and {"line": ",".join(seen.inputs["feed.items"])}
    with project.serving() as service:
        for key in "ab":
            assert service.request("POST", "/trigger/feed?wait=false", {"id": key})[0] == 202
            eventually(lambda: endpoint.requests)
        service.process.send_signal(signal.SIGKILL)
    go.set()
    assert project.cli("run", "--json").named("rendered") == ["brief"]
    assert project.show("brief") == {"line": "a,b"}
    assert project.replays()


def test_a_folder_is_polled_and_its_faults_show(summed):
    summed.configure(gateways=[{"node": "feed", "connector": {"type": "file", "dir": "in"}}])
    summed.write("in/a.json", '{"v": 1}')
    with summed.serving("--poll-interval", "50") as service:
        summed.write("in/b.json", '{"v": "two"}')
        eventually(lambda: "b.json" in str(service.get("/status")["sources"]))
        assert not service.get("/health")["ok"]
        summed.write("in/b.json", '{"v": 2}')
        eventually(lambda: service.get("/nodes/total/truth") == {"sum": 3})
        assert service.get("/health")["ok"]


def test_a_signed_route_is_checked_wherever_it_lies(project, monkeypatch):
    routes = ["/trigger/feed", "/outbox/retry", "/approvals/x/approve"]
    project.gateway(receives=[f"POST {route}" for route in routes])
    project.configure(gateways=[{"node": "feed", "webhook": {"signature": "github", "secret_env": "SECRET"}}])
    monkeypatch.setenv("SECRET", "a secret")
    with project.serving() as service:
        assert [service.request("POST", route, {"id": "a"})[0] for route in routes] == [401] * 3
