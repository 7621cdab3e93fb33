"""The inspector's page, in a headless Chromium."""

import asyncio
import json
import random
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect
from support.asking import audit, invoke
from support.browser import body, box, card, click, devtools, keys, send, settled, table
from support.large import many_keys, tour_keys, tour_wildfires, wildfires
from support.project import Project, cli, shared
from support.receiver import Receiver
from support.reflexes import reflex

from reactor.inspector.inspector import Inspector
from reactor.inspector.question import Question
from reactor.inspector.views import answer
from reactor.ledger.sheet import Wanted
from reactor.project.archives import opened

MARKUP = "<img src=x onerror=alert(1)></script><script>alert(2)</script><b>bold</b>"
NOTES = ["#### items", "keyed by `id`", "immaterial: `seen`"]


@pytest.fixture
def desk(project):
    project.gateway(maintains=NOTES)
    project.node("echo", requires=["each `feed.items`"], maintains=["`said` = `item.text`"])
    project.node("count", requires=["`echo`"], maintains=["`n` = `size(inputs.echo)`"])
    return project


def aside(coroutine):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def fill(project, node, *deliveries, snapshot=False):
    async def deliver():
        async with project.open() as r:
            for evidence in deliveries:
                await r.ingest(node, evidence, snapshot=snapshot)

    aside(deliver())


def single_page(state, file):
    assert invoke("devtools", state, "--html", file).code == 0
    return file.as_uri()


def test_evidence_moves_its_nodes_and_the_timeline_goes_back_to_the_old_truth(desk, page):
    with desk.serving() as service:
        page.goto(service.url)
        expect(box(page, "feed")).to_contain_text("waiting")
        click(page, "Why")
        expect(body(page).locator("li").last).to_have_text("feed has had no evidence.")
        send(page, {"id": "a", "text": "the first words", "seen": 1})
        expect(page.locator(".outcome")).to_contain_text("3 rendered")
        expect(box(page, "count").locator(".facet")).to_have_text("n")
        first = service.get("/receipts")["receipts"][-1]["seq"]

        service.post("/trigger/feed", {"id": "a", "text": "the second words", "seen": 2})
        expect(box(page, "count")).to_contain_text("moved nothing")
        expect(box(page, "echo").locator(".facet")).to_have_text("said")
        click(page, "Changes")
        expect(page.locator(".change.material ins")).to_have_text("the second words")
        expect(page.locator(".change.immaterial .field")).to_have_text("seen")

        box(page, "echo").click()
        keys(page).click()
        said = page.locator(".part", has_text="Its answer").locator("dd")
        expect(said).to_have_text("the second words")
        click(page, "Why")
        expect(page.locator(".hops > li").last).to_contain_text("evidence from http")
        click(page, "Truth")
        page.get_by_label("Timeline").fill(str(first))
        expect(said).to_have_text("the first words")
        expect(page.locator(".input dd")).to_have_text(["a", "the first words"])
        expect(box(page, "count").locator(".facet")).to_have_text("n")
        expect(page).to_have_url(re.compile(f"at={first}"))
        page.keyboard.press("p")
        expect(said).to_have_text("the second words")
        expect(page.get_by_role("button", name="Latest")).to_be_disabled()

        send(page, {"id": "a", "text": MARKUP})
        click(page, "Truth")
        expect(page.locator(".rows td > div").last).to_have_text(MARKUP)
        assert page.locator("#app :is(img, b, script)").count() == 0

        send(page, '{"id": ')
        expect(page.locator('.outcome [data-tone="failed"]')).to_contain_text("the evidence")
    expect(page.locator(".banners")).to_contain_text("The server does not answer")


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A service with some of everything that needs attention."""
    project = Project(tmp_path_factory.mktemp("troubled") / "project")
    project.gateway()
    flag = project.folder.with_name("mended")
    project.write("renders.py", f"import os\ndef check(ctx):\n    return {{'size': os.path.getsize({str(flag)!r})}}")
    project.node("check", requires=["`feed`"], maintains=["`size` (integer)"], runtime=["`python`: renders:check"])
    project.gateway("suppliers", ["#### suppliers", "keyed by `id`", "entity: `supplier`", "edge `buys`: `from`"])
    reflex(project, '(us) -[:buys]-> (s:supplier @status: * -> "bankrupt")')
    notes = 'one supplier ><[price vs risk] two\n[blocked(reason: "no quote", since: "2026-01-05")] switch\n'
    with closing(Receiver()) as receiver, pytest.MonkeyPatch.context() as patch:
        patch.setenv("REACTOR_CONFIG_DIR", str(project.folder.with_name("config")))
        patch.delenv("REACTOR_TOKEN", raising=False)
        patch.delenv("REACTOR_SIGNING_KEY", raising=False)
        receiver.answer = lambda post: 400
        project.configure(notify={"node": "feed", "url": receiver.url})
        project.cli("memory", "import", project.write("notes.fs", notes), "--offline")
        with project.serving("--offline") as service:
            service.post("/trigger/feed", [{"id": "a", "body": "Yes"}, {"id": "b", "body": "No"}])
            service.post("/trigger/suppliers", [{"id": "us", "from": "bolt"}, {"id": "bolt"}])
            service.post("/trigger/suppliers", {"id": "bolt", "status": "bankrupt"})
            patch.undo()
            yield service, receiver, flag
    assert audit(project.state, replay=True)["ok"]


def test_attention_has_firings_tensions_and_blockers_and_retries_what_failed(troubled, page):
    service, receiver, flag = troubled
    page.goto(f"{service.url}/#view=attention")
    expect(page).to_have_title(re.compile(r"^\(2\) "))
    flag.write_text("four")
    click(page, "Retry")
    expect(card(page, "FileNotFoundError")).to_contain_text("It has rendered.")
    receiver.answer = lambda post: 200
    click(page, "Send now")
    expect(card(page, "feed →")).to_contain_text("It no longer waits.")
    click(page, "Dismiss what is over")
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()
    assert (service.get("/nodes/check/truth"), len(receiver.taken)) == ({"size": 4}, 1)

    for kind, words in {"Blockers 1": "no quote", "Tensions 1": "one supplier against two"}.items():
        click(page, kind)
        expect(page.locator(".matter")).to_contain_text(words)
    click(page, "Firings 1")
    fired = page.locator(".matter")
    expect(fired).to_contain_text('bolt · status: null → "bankrupt"')
    fired.get_by_text("Its reasoning").click()
    fired.get_by_role("link", name="receipt").last.click()
    expect(body(page)).to_contain_text("bankrupt")
    page.goto(f"{service.url}/#node=watch&tab=contract")
    expect(body(page).locator("pre")).to_contain_text('"buys"')


def test_markup_stays_text_in_every_view_of_the_single_page(desk, page, tmp_path):
    desk.write("renders.py", "def page(ctx):\n    ctx.publish('a.html', ctx.key)\n    return {'n': ctx.item['n']}")
    python = ["`python`: renders:page"]
    desk.node("page", goal=MARKUP, requires=["each `feed.items`"], maintains=["`n` (integer)"], runtime=python)
    item = {"id": MARKUP, "text": MARKUP, MARKUP: [MARKUP], "__proto__": {"tag": "b"}, "n": 2**63 - 1}
    fill(desk, "feed", item)
    page.goto(single_page(desk.state, tmp_path / "one.html") + "#node=feed")
    expect(page.locator(".rows td > div")).to_have_text([MARKUP, "tag: b", "9223372036854775807", MARKUP])
    page.get_by_label("Search items").fill("<script>")
    expect(page.locator(".rows mark")).to_have_text(["<script>"] * 3)
    keys(page).click()
    expect(body(page).locator("dd .text")).to_have_text([MARKUP, "b", MARKUP, MARKUP])
    assert page.locator("#app :is(img, b, script)").count() == 0
    box(page, "page").click()
    expect(page.get_by_label("Search keys")).to_be_visible()
    keys(page).click()
    page.get_by_text("a.html").click()
    expect(page.locator("pre")).to_have_text(MARKUP)
    with page.expect_download() as download:
        click(page, "Download")
    assert download.value.path().read_text() == MARKUP
    for tab in ("Changes", "Why", "History", "Contract"):
        click(page, tab)
        expect(page.locator(".panel")).to_contain_text(MARKUP)
        assert page.locator("#app :is(img, b, script)").count() == 0
    page.locator("a.entry", has_text="evidence").click()
    expect(body(page)).to_contain_text(MARKUP)
    assert page.locator("#app :is(img, b, script)").count() == 0


def test_a_token_opens_the_pages_of_several_reactors(project, page, monkeypatch):
    for name in ("north", "south"):
        project.write(f"{name}/{name}-feed.prose.md", project.gateway(f"{name}-feed").read_text())
    project.configure(reactors=[{"name": name, "project": name} for name in ("north", "south")])
    monkeypatch.setenv("REACTOR_TOKEN", "sésame")
    with project.serving() as service:
        assert service.request("GET", "/north/inspector/views/pulse")[0] == 401
        assert service.request("POST", "/north/", {})[0] == 401
        policy = page.goto(service.url).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That is not this service's token")).to_be_visible()
        page.get_by_label("Token").fill("sésame")
        page.keyboard.press("Enter")
        expect(box(page, "north-feed")).to_be_visible()
        page.get_by_label("Reactor").select_option("south")
        expect(box(page, "south-feed")).to_be_visible()
        click(page, "Send")
        page.get_by_label("Or a file").set_input_files(
            {"name": "rows.csv", "mimeType": "application/vnd.ms-excel", "buffer": "id;v\r\na;é\r\n".encode("utf-16")}
        )
        click(page, "Send evidence")
        expect(page.locator(".outcome")).to_contain_text("1 rendered")
        click(page, "Truth")
        expect(page.locator(".rows tbody tr")).to_have_text(["aé"])


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REACTOR_TOKEN", raising=False)
        with devtools("--example") as service:
            patch.undo()
            yield service


def test_the_routes_of_openproses_viewer_and_bad_questions(example):
    frame = next(frame for frame in example.get("/api/state")["frames"] if frame["node"] == "digest")
    assert example.get(f"/api/node/digest?version={frame['atomicVersion']}")["truth"]["briefing"]
    refused = {
        "/api/node/digest": 400,
        "/api/node/digest?version=0": 404,
        "/inspector/views/states?at=-1": 400,
        "/inspector/views/truth?node=nobody": 404,
        "/inspector/views/entry?ref=999": 404,
        "/inspector/views/nothing": 404,
        "/inspector/support-desk.jsonl": 404,
        "/trigger/inbox": 404,
    }
    assert {path: example.request("GET", path)[0] for path in refused} == refused
    assert example.request("GET", "/inspector/views/pulse", headers={"host": "example.org"})[0] == 403


def test_the_example_by_keyboard_and_on_a_phone(example, page):
    page.goto(f"{example.url}/#frame=1")
    expect(box(page, "triage")).to_contain_text("1 key")
    page.goto(f"{example.url}/#")
    expect(box(page, "triage")).to_contain_text("5 keys")
    expect(page.locator(".seal")).to_have_text("Verified")
    for key in ("Escape", "Shift+Tab", "Shift+Tab", "Enter"):
        settled(page).keyboard.press(key)
    expect(page.locator(".panel h2")).to_be_focused()
    expect(page.locator(".panel h2")).to_have_text("triage")
    page.keyboard.press("/")
    page.keyboard.type("BAKERY")
    expect(keys(page)).to_have_text(["t1"])
    page.keyboard.press("Escape")
    settled(page).keyboard.press("Escape")
    expect(box(page, "triage")).to_be_focused()
    page.keyboard.press(",")
    expect(page).to_have_url(re.compile("at="))
    assert page.locator("form, .panel-foot").count() == 0

    page.set_viewport_size({"width": 360, "height": 700})
    for place in (
        "node=inbox&tab=changes",
        "receipt=4",
        "view=table",
        "view=table&node=triage&key=t1",
        "view=attention",
        "view=spend",
        "view=proof",
    ):
        page.goto(f"{example.url}/#{place}")
        assert settled(page).evaluate("document.documentElement.scrollWidth") == 360, place
    page.keyboard.press("Escape")
    expect(box(page, "triage")).to_be_visible()


def test_a_broken_chain_is_shown(desk, page, tmp_path):
    fill(desk, "feed", {"id": "a", "text": "true"})
    with closing(sqlite3.connect(desk.state / "ledger.sqlite")) as database, database:
        database.execute("UPDATE entries SET data = CAST(replace(data, 'true', 'fake') AS BLOB) WHERE seq = 4")
    assert "entry 4" in cli("devtools", desk.state, "--describe", "--html", tmp_path / "one.html", code=1).out
    page.goto((tmp_path / "one.html").as_uri())
    click(page, "Chain broken")
    expect(page.locator("main .notice")).to_contain_text("At entry #4")


def test_an_openprose_ledger_is_called_unsigned(page, tmp_path):
    page.goto(single_page(shared("data/ledgers/inbox-triage"), tmp_path / "one.html") + "#node=responsibility.digest")
    expect(page.locator(".banners")).to_contain_text("This ledger is unsigned")
    expect(body(page)).to_contain_text("headline")
    click(page, "Why")
    expect(body(page)).to_contain_text("Woken by")
    click(page, "Unsigned")
    expect(page.locator("main .notice")).to_contain_text("nobody signed it")
    click(page, "Spend")
    expect(page.locator(".card", has_text="Waste")).to_contain_text("moved nothing")


def test_the_wildfire_ledger_opens_a_page_at_a_time(project, endpoint, page):
    """The benchmark does this with every poll."""
    polls = aside(wildfires(project, endpoint, every=90))
    with devtools(project.state) as service:
        assert tour_wildfires(page, service.url, polls) < 30_000


def test_many_keys_open_a_page_at_a_time(project, page):
    """The benchmark does this with 100,000, under the same bound."""
    aside(many_keys(project, 1100))
    with devtools(project.state) as service:
        assert tour_keys(page, service.url, 1100) < 30_000


def test_a_table_that_is_still_being_laid_out_gives_its_first_rows(desk, monkeypatch):
    fill(desk, "feed", [{"id": "a", "text": "said"}, {"id": "b", "text": "too"}])
    copied, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr("reactor.inspector.table.every_label", lambda *_: copied.set() or (may_end.wait() and []))
    monkeypatch.setattr("reactor.inspector.table._PATIENCE", 0)
    with opened(desk.state) as reading:
        inspector = Inspector(desk.state, "desk", reading)
        answer(inspector, "table", Question(node="echo"))
        copied.wait()
        early = answer(inspector, "table", Question(node="echo"))
        may_end.set()
        monkeypatch.setattr("reactor.inspector.table._PATIENCE", None)
        assert early == {"copying": 2, "first": answer(inspector, "table", Question(node="echo"))}


AMOUNTS = ["-3", "-0.5", "5", "5.5", "9.25", "9.5", "12", "100.00", "9007199254740993", "2026-03-01", "n/a"]
PASSING = {
    ">5": AMOUNTS[3:9],
    ">9.3": AMOUNTS[5:9],
    "<-1": ["-3"],
    "<=.5": ["-3", "-0.5"],
    "5..9.25": ["5", "5.5", "9.25"],
    "=100": ["100.00"],
    "=9007199254740992": [],
    "=N/A": ["n/a"],
    "2026..2027": ["2026-03-01"],
    "2026-01..2026-03": ["2026-03-01"],
    "": AMOUNTS,
}


def test_numbers_that_a_spreadsheet_gives_as_text_are_sorted_and_compared_as_numbers(desk, page, tmp_path):
    fill(desk, "feed", [{"id": f"k{len(AMOUNTS) - n}", "text": amount} for n, amount in enumerate(AMOUNTS)])
    with opened(desk.state) as reading:
        inspector = Inspector(desk.state, "desk", reading)
        page.goto(single_page(desk.state, tmp_path / "one.html") + "#view=table&node=echo&sort=said")
        for said, passing in PASSING.items():
            question = Question(node="echo", wanted=Wanted(having={"said": said}, sort="said"))
            while "copying" in (found := answer(inspector, "table", question)):
                pass
            assert [row["fields"]["said"] for row in found["rows"]] == passing, said
            page.get_by_label("Filter said").fill(said)
            expect(page.locator(".rows td > div")).to_have_text(passing)


COMPARE = """async ([recorded, questions]) => {
    const recording = new (await import("./inspector/recording.js")).Recording(JSON.parse(recorded));
    const { ask } = await import("./inspector/data.js");
    const answers = [];
    const whole = (...question) => ask(...question).then((found) => ("copying" in found ? whole(...question) : found));
    for (const [view, query] of questions) answers.push([await whole(view, query), recording.answer(view, query)]);
    return JSON.stringify(answers);
}"""


def within(served, recorded):
    """`recorded`, without the members of its entries that `served` leaves for a question of their own."""
    if isinstance(served, dict) and isinstance(recorded, dict):
        names = served if "seq" in served else recorded
        return {name: within(served.get(name), recorded.get(name)) for name in names}
    if isinstance(served, list) and isinstance(recorded, list) and len(served) == len(recorded):
        return list(map(within, served, recorded))
    return recorded


def test_every_moment_shows_what_was_true_then_when_served_and_when_recorded(project, page, tmp_path):
    """Across a prune, and then a rename of both nodes."""
    chance, then = random.Random(10), {}

    async def live(gateway, reader):
        for old in project.folder.glob("*.prose.md"):
            old.unlink()
        project.gateway(gateway, NOTES, header="id: G\n")
        project.node(reader, header="id: R\n", requires=["each `items` from `G`"], maintains=["`v` = `6 / item.v`"])
        async with project.open() as r:
            for _ in range(5):
                items = [{"id": k, "v": chance.randrange(4), "seen": chance.randrange(2)} for k in "abcde"]
                await r.ingest(gateway, chance.sample(items, chance.randint(1, 3)), snapshot=chance.random() < 0.3)
                receipts = r.ledger.all()
                ended = {e["key"]: "retired" if e["retired"] else e["status"] for e in receipts if e["key"]}
                then[receipts[-1]["seq"]] = r.truth(gateway)["items"], r.truth(reader), ended

    aside(live("feed", "share"))
    project.cli("prune", "--older-than", "1ms")
    aside(live("feed", "share"))
    aside(live("source", "part"))
    single_page(project.state, tmp_path / "one.html")
    recorded = re.search(r'id="recording">(.*)</script>', (tmp_path / "one.html").read_text())[1]
    assert {"failed", "retired", "rendered"} <= {status for *_, ended in then.values() for status in ended.values()}
    with devtools(project.state) as service:
        start = service.get("/inspector/views/pulse")["horizon"]
        for at, (items, truths, ended) in chance.sample(list(then.items()), len(then)):
            if at >= start:
                rows = table(service, f"node=source&facet=items&at={at}")["rows"]
                assert {row["key"]: row["fields"] | {"id": row["key"]} for row in rows} == items
                rows = table(service, f"node=part&at={at}")["rows"]
                assert {row["key"]: row["fields"] for row in rows if row["fields"]} == truths
                marks = {key: ["failed"] * (status == "failed") for key, status in ended.items() if status != "retired"}
                assert {row["key"]: row["marks"] for row in rows} == marks
        asked = [
            ("states", {}),
            ("table", {"node": "source", "facet": "items", "sort": "-v", "has.v": ">0"}),
            ("table", {"node": "part", "find": "3"}),
            ("table", {"node": "part", "state": ["failed"]}),
            ("truth", {"node": "part", "key": "a"}),
            ("changes", {"node": "source", "since": start + 2}),
            ("changes", {"node": "part"}),
        ]
        questions = [
            (view, query | {"at": at}) for at in range(max(start, 2), max(then) + 1, 9) for view, query in asked
        ]
        page.goto(f"{service.url}/#view=proof")
        answers = json.loads(page.evaluate(COMPARE, [recorded, questions]))
    for question, (served, from_file) in zip(questions, answers, strict=True):
        assert within(served, from_file) == served, question
