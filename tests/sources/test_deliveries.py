"""Every item that arrives is stored or named as refused, and no item takes another's place in silence."""

import asyncio
import json
import random
import threading
import time

import pytest
from support.endpoint import Raw
from support.evidence import command
from support.project import eventually
from support.receiver import Receiver
from support.site import Site
from support.sources import KEYED, age, connect, drop, keys, put, rows, source

from reactor import EvidenceError

RULES = {
    "a postcondition": ["postcondition: `item.v > 0`"],
    "a computed field": ["`share` = `10 / item.v`"],
    "a rule over all the items": ["postcondition: `values(truth.items).all(i, i.v > 0)`"],
}
HOOK = {"receives": ["POST /hooks/orders"]}


@pytest.fixture
def site():
    server = Site()
    yield server
    server.close()


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_poll_keeps_its_good_items_and_lists_the_bad_one_until_it_is_mended(project, site, rule):
    project.gateway(maintains=KEYED + rule)
    connect(project, {"type": "http", "url": site.url + "/list"})
    site.pages["/list"] = Raw(200, rows(("b", 1), ("bad", 0), ("c", 1)), {"etag": '"1"'})
    for _ in range(2):
        assert "item 2" in project.cli("run", code=1).err
        assert (keys(project), source(project)["ok"], source(project)["refusedCount"]) == (["b", "c"], False, 1)
    assert "`items[bad]`" in project.cli("status").out or "postcondition" in source(project)["refused"][0]["cause"]
    site.pages["/list"] = Raw(200, rows(("b", 1), ("bad", 2), ("c", 1)))
    project.cli("run")
    assert (keys(project), source(project)["refused"]) == (["b", "bad", "c"], [])
    assert project.replays()


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_caller_is_refused_whole_and_may_send_again_under_the_same_key(project, rule):
    project.gateway(maintains=KEYED + rule, **HOOK)
    with project.serving() as service:
        for path in ("/hooks/orders", "/trigger/feed?wait=false"):
            status, answer = service.request("POST", path, rows(("b", 1), ("bad", 0)), {"webhook-id": "m1"})
            assert (status, "Nothing was stored" in answer["error"]) == (400, True)
        assert service.get("/receipts")["receipts"] == []
        assert service.request("POST", "/hooks/orders", rows(("b", 1), ("bad", 1)), {"webhook-id": "m1"})[0] == 200
    assert keys(project) == ["b", "bad"]


async def test_deliveries_that_arrive_together_are_checked_against_each_other(project):
    project.gateway(maintains=[*KEYED, "postcondition: `size(truth.items) <= 2`"])
    async with project.open() as r:
        fates = await asyncio.gather(*(r.ingest("feed", {"id": n}) for n in range(4)), return_exceptions=True)
        assert [isinstance(fate, EvidenceError) for fate in fates] == [False, False, True, True]
        assert {receipt["status"] for receipt in r.ledger.all()} == {"rendered"}


def test_a_refusal_outlasts_a_feed_that_moves_on_and_an_edit_of_the_contract_mends_it(project, site):
    project.gateway(maintains=KEYED + RULES["a postcondition"])
    connect(project, {"type": "http", "url": site.url + "/list"})
    for poll in (rows(("a", 1), ("bad", 0)), rows(("b", 1)), []):
        site.pages["/list"] = Raw(200, poll)
        project.cli("run", code=1)
    assert source(project)["refusedCount"] == 1
    project.gateway(maintains=KEYED)
    project.cli("run")
    assert keys(project) == ["a", "b", "bad"]


@pytest.mark.parametrize("ending", ["taken back", "sent by hand", "dismissed"])
def test_the_other_ways_in_which_a_refusal_ends(project, site, ending):
    project.gateway(maintains=KEYED + RULES["a postcondition"])
    connect(project, {"type": "http", "url": site.url + "/list"})
    site.pages["/list"] = Raw(200, rows(("a", 1), ("bad", 0)))
    project.cli("run", code=1)
    site.pages["/list"] = Raw(200, rows(("a" if ending == "taken back" else "b", 1)))
    if ending != "taken back":
        project.cli("run", code=1)
        project.ingest("feed", rows(("bad", 5))) if ending == "sent by hand" else project.cli(
            "trigger", "feed", "--force"
        )
    project.cli("run")
    assert source(project)["ok"]


PAGED = """
import json, pathlib
def fetch(poll):
    start = int(poll.cursor or 0)
    page = json.loads(pathlib.Path(__file__).with_name("log.json").read_text())[start : start + 2]
    return {"items": page, "cursor": start + len(page)}
"""


@pytest.mark.parametrize("bad", [{"id": "bad", "v": 0}, {"v": 1}], ids=["with its key", "without"])
def test_a_bad_item_holds_up_no_cursor_and_arrives_once_it_is_corrected_in_place(project, bad):
    project.gateway(maintains=KEYED + RULES["a postcondition"])
    project.write("plugin.py", PAGED)
    connect(project, {"type": "python", "function": "plugin:fetch"})
    later = rows(("c", 1), ("d", 1), ("b", 2))
    put(project, "log.json", [*rows(("b", 1)), bad, *later])
    for _ in range(4):
        project.cli("run", code=1)
    assert (keys(project), source(project)["refusedCount"]) == (["b", "c", "d"], 1)
    put(project, "log.json", rows(("b", 1), ("bad", 3)) + later)
    project.cli("run")
    assert {key: item["v"] for key, item in project.show("feed")["items"].items()} == {"b": 2, "bad": 3, "c": 1, "d": 1}


@pytest.mark.parametrize("cursor", [9, "9", {"page": [9.5]}])
def test_a_plugin_gets_back_the_cursor_that_it_returned(project, cursor):
    project.gateway()
    returned = f"{{'items': [{{'id': 'a', 'given': repr(poll.cursor)}}], 'cursor': {cursor!r}}}"
    project.write("plugin.py", f"def fetch(poll):\n    return {returned}\n")
    connect(project, {"type": "python", "function": "plugin:fetch"})
    assert command(project, "run")["ok"] and command(project, "run")["ok"]
    assert command(project, "show", "feed")["items"]["a"]["given"] == repr(cursor)


def test_a_file_that_cannot_be_read_keeps_its_items_and_holds_up_no_other(project):
    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    old = [put(project, f"in/{name}.md", name) for name in ("edited", "emptied", "removed")]
    put(project, "in/rows.csv", "id,v\nr1,1\nr2,2\n")
    project.cli("run")
    drop(old[2])
    for name, content in {"edited.md": "anew", "emptied.md": "", "Untitled.md": "", "new.md": "new"}.items():
        put(project, f"in/{name}", content)
    put(project, "in/rows.csv", "id,v\nr1,5\nr2,2,stray\n")
    said = project.cli("run", code=1).err
    assert all(name in said for name in ("Untitled.md", "emptied.md", "rows.csv:3"))
    found = {key: item.get("text") or item["v"] for key, item in project.show("feed")["items"].items()}
    assert found == {"edited": "anew", "emptied": "emptied", "new": "new", "r1": "5", "r2": "2"}
    drop(old[1], project.folder / "in/Untitled.md", project.folder / "in/rows.csv")
    assert project.cli("run", "--json").named("removed") == ["feed[emptied]", "feed[r1]", "feed[r2]"]


def test_no_content_is_no_news_and_a_cursor_takes_the_latest_time(project, site):
    project.gateway()
    url = site.url + "/new?since={cursor}"
    connect(project, {"type": "http", "url": url, "select": "$.rows", "cursor": "$.rows[*].at"})
    site.pages["/new"] = Raw(200, {"rows": [{"id": day, "at": f"2026-03-0{day}"} for day in (3, 2, 1)]})
    project.cli("run")
    site.pages["/new"] = Raw(204, "")
    assert project.cli("run", "--json").json["receipts"] == 0
    assert (site.asked[-1][0], source(project)["ok"]) == ("/new?since=2026-03-03", True)


def test_different_rows_with_one_key_are_both_named(project):
    project.gateway(maintains=[*KEYED, "`amount` (number)"])
    table = put(project, "in/orders.csv", "id,amount\n1,10\n2,5\n1,20\n2,5\n")
    said = project.cli("ingest", "feed", table, code=1).err
    assert ("orders.csv:2" in said, "orders.csv:4" in said, "orders.csv:3" in said) == (True, True, False)
    connect(project, {"type": "folder", "dir": "in"})
    project.cli("run", code=1)
    assert (keys(project), [found["place"] for found in source(project)["refused"]]) == (
        ["2"],
        ["orders.csv:2", "orders.csv:4"],
    )


def test_files_with_one_key_are_named_and_the_item_that_stood_stays(project):
    project.gateway()
    connect(project, {"source_id": "north", "type": "folder", "dir": "a"}, {"type": "folder", "dir": "b"})
    put(project, "a/note.md", "first")
    put(project, "b/other.md", "other")
    project.cli("run")
    for rival, named in (("a/note.txt", "note.md"), ("b/note.md", "note.md in `north`")):
        path = put(project, rival, "second")
        assert f"a different item at {named}" in project.cli("run", code=1).err
        assert project.show("feed", "--key", "note")["text"] == "first"
        drop(path)


def test_equal_rows_stay_separate_where_no_key_is_declared(project):
    project.gateway(maintains=["#### items", "`amount` (number)"])
    total = '`sum` = `sum(values(inputs["feed.items"]).map(i, i.amount))`'
    project.node("total", requires=["`items` from `feed`"], maintains=[total])
    table = put(project, "sent.csv", "amount\n2.5\n2.5\n4\n")
    for _ in range(2):
        project.cli("ingest", "feed", table)
        assert project.show("total") == {"sum": 9}
    project.cli("prune", "--older-than", "1ms")
    project.cli("trigger", "feed", "--force")
    assert project.show("total") == {"sum": 9}
    project.ingest("feed", [], "--snapshot")
    connect(project, {"type": "folder", "dir": "in"})
    for amounts, expected in (("2.5\n", 2.5), ("2.5\n4\n2.5\n2.5\n", 11.5), ("2.5\n2.5\n", 5)):
        put(project, "in/rows.csv", "amount\n" + amounts)
        project.cli("run")
        assert project.show("total") == {"sum": expected}
    assert project.replays()


@pytest.mark.parametrize("key", ["order_id", "id"])
async def test_an_item_that_lacks_its_declared_key_is_refused(project, key):
    project.gateway(maintains=["#### items", f"keyed by `{key}`"])
    async with project.open() as r:
        for item in ({"amount": 1}, {key: "", "amount": 1}, {key: None}, {"_deleted": True}, {"items": [{"v": 1}]}):
            with pytest.raises(EvidenceError, match=f"lacks its key `{key}`"):
                await r.ingest("feed", item)


def test_a_link_is_followed_and_what_is_not_read_is_named_and_removes_nothing(project, tmp_path):
    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    inner = put(project, "in/sub/a.md", "text").parent
    put(project, "in/scan.tiff", "")
    project.cli("run")
    inner.symlink_to(inner.rename(tmp_path / "elsewhere"))
    age(inner)
    assert "scan.tiff" in project.cli("run").err
    assert (keys(project), source(project)["passedOver"]) == (["sub/a"], ["scan.tiff"])
    (tmp_path / "elsewhere").rename(tmp_path / "unmounted")
    assert "sub: cannot read it" in project.cli("run", code=1).err
    assert keys(project) == ["sub/a"]


def test_a_source_removes_only_what_it_delivered(project):
    project.gateway()
    connect(project, *({"source_id": name, "type": "folder", "dir": name} for name in "ab"))
    files = {name: put(project, f"{name}.md", name[2:]) for name in ("a/one", "a/moved", "a/corrected", "b/two")}
    project.cli("run")
    project.ingest("feed", [{"id": "pushed"}, {"id": "corrected", "text": "by hand"}])
    put(project, "b/moved.md", "moved")
    project.cli("run")
    drop(files["a/one"], files["a/moved"], files["a/corrected"])
    assert "removed 1 item" in project.cli("run").out
    assert keys(project) == ["corrected", "moved", "pushed", "two"]
    assert project.ingest("feed", [{"id": "pushed"}], "--snapshot").named("removed") != []
    assert keys(project) == ["pushed"]
    assert project.replays()


def test_what_a_snapshot_replaced_does_not_return_under_another_key(project):
    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    for table in ("id,sku\n1,a\n2,b\n", "id,sku\n1,c\n"):
        put(project, "in/rows.csv", table)
        project.cli("run")
    project.gateway(maintains=["#### items", "keyed by `sku`"])
    project.cli("run")
    assert keys(project) == ["c"]
    assert project.replays()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (["keyed by `team`"], "different stored items have"),
        (["keyed by `code`"], "lacks the key `code`"),
        (["keyed by `id`", "postcondition: `item.v > 1`"], "is false"),
    ],
)
def test_an_edit_that_would_merge_or_drop_stored_items_fails_and_keeps_them(project, edit, cause):
    project.gateway()
    project.ingest("feed", [{"id": "a", "team": "x", "v": 1}, {"id": "b", "team": "x", "v": 2}])
    project.ingest("feed", {"id": "c", "team": "y", "code": "y", "v": 3})
    project.gateway(maintains=["#### items", *edit])
    assert cause in project.cli("run", code=1).out
    assert keys(project) == ["a", "b", "c"]
    assert project.replays()


class TestALargeRemoval:
    @pytest.fixture
    def emptied(self, project):
        """A folder of 20 files that is found with one new file and none of those."""
        project.gateway()
        self.receiver = Receiver()
        notify = [{"node": "feed", "path": "out/feed.json"}, {"url": self.receiver.url}]
        connect(project, {"type": "folder", "dir": "in"}, notify=notify)
        self.files = [put(project, f"in/{n}.md", f"text {n}") for n in range(20)]
        project.cli("run")
        drop(*self.files)
        put(project, "in/new.md", "new")
        assert "no longer has 20 of its 20 items" in project.cli("run").out
        (asked,) = project.cli("approvals", "--json").json["approvals"]
        yield asked["id"]
        self.receiver.close()
        assert project.replays()

    def test_waits_for_a_person_while_the_rest_is_applied(self, project, emptied):
        for n in range(30):  # which would make the missing fewer than half
            put(project, f"in/more{n}.md", "more")
        project.cli("run")
        assert len(keys(project)) == len(json.loads((project.folder / "out/feed.json").read_text())["items"]) == 51
        assert project.cli("status", "--json").json["nodes"][0]["state"] == "suspended"
        assert [post.body["data"]["approval"]["id"] for post in self.receiver.posts] == [emptied]
        assert len(project.cli("approve", emptied, "--json").named("removed")) == 20
        assert project.cli("run", "--json").json["receipts"] == 0
        assert (len(keys(project)), project.cli("status", "--json").json["nodes"][0]["state"]) == (31, "ok")

    def test_is_void_once_the_items_are_back(self, project, emptied):
        for n in range(1, 20):
            put(project, f"in/{n}.md", f"text {n}")
        assert project.cli("run", "--json").named("removed") == ["feed[0]"]
        assert project.cli("approvals", "--json").json["approvals"] == []
        assert "is void" in project.cli("approve", emptied, code=1).err

    def test_is_not_asked_again_after_a_no(self, project, emptied):
        with project.serving() as service:
            service.post(f"/approvals/{emptied}/reject")
            assert service.request("POST", f"/approvals/{emptied}/approve")[0] == 409
        assert project.cli("run", "--json").json["held"] == []
        assert len(keys(project)) == 21


def test_a_function_that_folds_snapshots_is_guarded_too_and_hears_of_the_last_removal(project):
    project.write("count.py", "def count(ctx):\n    return {'n': len(ctx.inputs['evidence'])}\n")
    project.gateway(maintains=["`n` (number)"], runtime=["`python`: count:count"])
    connect(project, {"type": "folder", "dir": "in"})
    files = [put(project, f"in/{n}.md", f"text {n}") for n in range(14)]
    project.cli("run")
    drop(*files[2:])
    assert "no longer has 12 of its 14 items" in project.cli("run").out
    assert (project.cli("run", "--json").named("rendered"), project.show("feed")) == ([], {"n": 14})
    (asked,) = project.cli("approvals", "--json").json["approvals"]
    project.cli("approve", asked["id"])
    assert (project.cli("run", "--json").named("rendered"), project.show("feed")) == ([], {"n": 2})
    drop(*files[:2])
    project.cli("run")
    assert project.show("feed") == {"n": 0}
    assert project.replays()


@pytest.mark.parametrize(
    "form", ["2026-03-01 10:{} UTC", "2026-03-01 11:{}:00 +0100", "Sun, 01 Mar 2026 10:{}:00 GMT", "2026/03/01 10:{}"]
)
async def test_times_order_versions_however_a_sender_writes_them(project, form):
    project.gateway(maintains=[*KEYED, "latest by `at`"])
    async with project.open() as r:
        for at, state in (("2026-03-01T10:02Z", "paid"), (form.format("05"), "shipped"), (form.format("03"), "packed")):
            await r.ingest("feed", {"id": "a", "at": at, "state": state})
    assert project.show("feed")["items"]["a"]["state"] == "shipped"


@pytest.mark.parametrize("stays_open", [True, False])
def test_a_file_is_read_once_it_is_still(project, stays_open):
    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    path = put(project, "in/rows.csv", "id,v\na,1\nb,1\nc,1\n")
    project.cli("run")
    path.write_text("id,v\na,12")
    held = path.open("a" if stays_open else "r")

    def write():
        with held:
            time.sleep(2 if stays_open else 0)
            for piece in [*"345", "\nb,1", "\nc,1\n"]:
                time.sleep(0.1)
                with path.open("a") as file:
                    file.write(piece)

    (writer := threading.Thread(target=write)).start()
    project.cli("run")
    writer.join()
    assert project.show("feed")["items"]["a"]["v"] == "12345"
    assert project.cli("status", "--json").json["run"]["receipts"] == 2


@pytest.mark.parametrize("maintains", [KEYED, ["#### items"]], ids=["a key is declared", "none is"])
def test_an_error_message_is_no_snapshot(project, site, maintains):
    project.gateway(maintains=maintains)
    connect(project, {"type": "http", "url": site.url + "/list", "snapshot": True})
    site.pages["/list"] = Raw(200, rows(("a", 1)))
    project.cli("run")
    site.pages["/list"] = Raw(200, error := {"message": "API rate limit exceeded"})
    assert "rate limit" in project.cli("run", code=1).err
    assert "not a list" in project.ingest("feed", error, "--snapshot", code=1).out
    assert keys(project) == ["a"]


def order(state, at, **more):
    return {"id": "o1", "state": state, "updated_at": f"2026-03-01T{at}"} | more


def test_of_webhooks_the_newer_version_wins_and_a_redelivery_is_applied_once(project):
    project.gateway(**HOOK)
    with project.serving() as service:
        service.post("/hooks/orders", order("shipped", "10:05:00Z"))
        late = service.post("/hooks/orders", order("packed", "11:00:00+01:00"))
        assert late["dispositions"][0]["reason"] == "passed over an older version of `o1`"
        assert service.get("/nodes/feed/truth")["items"]["o1"]["state"] == "shipped"
        service.post("/hooks/orders", {"id": "o1", "_deleted": True, "updated_at": "2026-03-01T10:10:00Z"})
        for _ in range(2):
            service.request("POST", "/hooks/orders", {"id": "o2"}, {"x-github-delivery": "d1"})
            service.post("/trigger/feed", {"id": "o2", "_deleted": True})
    with project.serving() as service:
        service.post("/hooks/orders", order("delivered", "10:07:00Z"))
        assert service.get("/nodes/feed/truth") == {"items": {}}
        service.post("/hooks/orders", order("reopened", "10:20:00Z"))
        service.post("/trigger/feed", order("corrected by hand", "09:00:00Z"))
    assert project.show("feed", "--key", "o1")["state"] == "corrected by hand"
    assert project.replays()


async def test_latest_by_orders_versions_from_anywhere(project):
    project.gateway(maintains=[*KEYED, "latest by `rev`"])
    project.gateway("gauge", ["`level` (number)", "latest by `at`"], runtime=["`fold`: latest"])
    async with project.open() as r:
        await r.ingest("feed", [{"id": "a", "rev": 10}, {"id": "a", "rev": 9}])
        await r.ingest("feed", [{"id": "a", "rev": 2}, {"id": "b", "rev": 1}], snapshot=True)
        assert r.truth("feed") == {"items": {"a": {"id": "a", "rev": 10}, "b": {"id": "b", "rev": 1}}}
        with pytest.raises(EvidenceError, match="`rev` orders its versions, and is missing"):
            await r.ingest("feed", {"id": "a"})
        with pytest.raises(EvidenceError, match="a different item"):
            await r.ingest("feed", [{"id": "a", "rev": 11, "v": 1}, {"id": "a", "rev": 11, "v": 2}])
        for level, at in ((2, "2026-01-02"), (1, "2026-01-01")):
            await r.ingest("gauge", {"level": level, "at": at})
        assert r.truth("gauge")["level"] == 2
    assert project.replays()


def test_a_declared_charset_or_the_encoding_setting_is_honoured(project, site):
    project.gateway(**HOOK)
    table = "id,town\n{},Łódź Długa\n"
    site.pages["/t"] = Raw(
        200, table.format("served").encode("iso-8859-2"), {"content-type": "text/csv; charset=ISO-8859-2"}
    )
    path = put(project, "in/t.csv", "")
    path.write_bytes(table.format("file").encode("cp1250"))
    age(path)
    assert "`encoding`" in project.cli("ingest", "feed", path, code=1).err
    project.cli("ingest", "feed", path, "--encoding", "windows-1250")
    path.write_bytes(table.format("folder").encode("cp1250"))
    folder = {"source_id": "in", "type": "folder", "dir": "in", "encoding": "windows-1250"}
    connect(project, folder, {"type": "http", "url": site.url + "/t"})
    with project.serving() as service:
        sent = table.format("posted").encode("cp1250"), {"content-type": "text/csv; charset=windows-1250"}
        assert service.request("POST", "/hooks/orders", *sent)[0] == 200
        eventually(lambda: len(service.get("/nodes/feed/truth")["items"]) == 4)
    assert {item["town"] for item in project.show("feed")["items"].values()} == {"Łódź Długa"}


def test_what_if_counts_what_local_sources_hold_and_names_the_others(project, site):
    project.gateway()
    project.node("each", requires=["each `items` from `feed`"], maintains=["`summary` (string)"])
    connect(project, {"type": "folder", "dir": "in"}, {"source_id": "api", "type": "http", "url": site.url})
    put(project, "in/rows.csv", "id\na\nb\n")
    found = project.cli("what-if", "--json").json
    assert (found["certain"], found["not_polled"], site.asked) == (["feed", "each[a]", "each[b]"], ["api"], [])
    assert "whatever `api` would bring" in project.cli("what-if").out


@pytest.mark.parametrize("seed", range(6))
def test_no_mix_of_bad_items_polls_and_restarts_loses_a_good_item(project, site, seed):
    """Each `run` is a restart. A snapshot and a window of another list are polled, and a caller pushes."""
    rng = random.Random(seed)
    project.gateway(maintains=KEYED + list(RULES.values())[seed % 3])
    lists = {"whole": {}, "window": {}}
    connect(
        project, *({"source_id": n, "type": "http", "url": f"{site.url}/{n}", "snapshot": n == "whole"} for n in lists)
    )
    expected, unmended = {}, set()
    for _ in range(8):
        for name, listed in lists.items():
            for key in rng.sample([f"{name}{n}" for n in range(8)], 3):
                listed.pop(key, None)
                listed |= {key: rng.choice([0, 1, 2, 3])} if name == "window" or rng.random() < 0.7 else {}
        shown = {"whole": lists["whole"], "window": dict(list(lists["window"].items())[-4:])}
        down = rng.choice([None, None, *lists])
        for name, listed in shown.items():
            site.pages[f"/{name}"] = Raw(503, "") if name == down else Raw(200, rows(*listed.items()))
            if name != down:
                if name == "whole":
                    expected = {k: v for k, v in expected.items() if k in listed or not k.startswith(name)}
                    unmended = {key for key in unmended if not key.startswith(name)}
                expected |= {key: v for key, v in listed.items() if v}
                unmended = (unmended - listed.keys()) | {key for key, v in listed.items() if not v}
        project.cli("run", code=int(bool(down or unmended)))
        pushed = {f"pushed{rng.randrange(4)}": rng.choice([0, 1, 2, 3]) for _ in range(2)}
        project.ingest("feed", rows(*pushed.items()), code=int(0 in pushed.values()))
        expected |= {} if 0 in pushed.values() else pushed
        sources = project.cli("status", "--json").json["sources"]
        assert sum(found["refusedCount"] for found in sources) == len(unmended)
        if expected:
            assert {key: item["v"] for key, item in project.show("feed")["items"].items()} == expected
    assert project.replays()
