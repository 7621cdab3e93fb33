"""What a person does in the inspector, in Chromium and against `serve`. Model calls go to the scripted endpoint."""

import csv
import io
import re
import signal
import threading
from contextlib import closing

from playwright.sync_api import expect
from support.asking import ask
from support.browser import body, box, button, card, click, keys, send, settled
from support.endpoint import Raw
from support.project import ROOT
from support.receiver import Receiver

SAMPLES = ROOT / "tests/sources/samples"
CONTRAST = """(button) => {
    const pen = Object.assign(document.createElement("canvas"), { width: 1, height: 1 }).getContext("2d");
    const light = (colour) => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => (part / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const { color, backgroundColor } = getComputedStyle(button);
    const [ink, paper] = [light(color), light(backgroundColor)];
    return Math.max(ink / paper, paper / ink);
}"""


def middle(target):
    target.scroll_into_view_if_needed()
    place = target.bounding_box()
    return place["x"] + place["width"] / 2, place["y"] + place["height"] / 2


def cable(page, pattern):
    """Gives an event that cuts these requests off. Load the page after this, or the first of them may slip past."""
    cut = threading.Event()
    page.route(pattern, lambda route: route.abort() if cut.is_set() else route.continue_())
    return cut


def decided(project):
    return [
        (v["node"], v["approved"], v["by"], v["note"])
        for v in ask(project, "approvals", "--decided", "--json").json["verdicts"]
    ]


def test_a_click_decides_only_the_draft_that_was_read_and_its_outcome_stays(project, page):
    project.gateway()
    project.gateway("rates")
    project.node("share", requires=["each `rates.items`"], maintains=["`v` = `6 / item.n`"])
    needs, asks = ["each `feed.items`", "`share`"], ["`approval`: Send it?"]
    project.node("reply", requires=needs, maintains=["`text` = `item.body.substring(0, 3)`"], runtime=asks)
    long = "Long " * 1857 + "and last of all"
    tickets = [{"id": key, "body": long if key == "a" else f"Of {key}"} for key in "abcd"]
    with project.serving() as service:
        service.post("/trigger/rates", [{"id": "fine", "n": 1}, {"id": "zero", "n": 0}])
        service.post("/trigger/feed", tickets)
        page.goto(f"{service.url}/#node=reply")
        expect(box(page, "reply")).to_contain_text("4 held")
        click(page, "See what waits")
        a, b, c, d = (card(page, f"reply[{key}]").first for key in "abcd")
        expect(a.locator(".input").first).to_contain_text(long)
        expect(a).to_contain_text("Its inputs were partial when this was drafted. They lacked share[zero] (failed)")
        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            for name in ("Approve", "Reject"):
                button(a, name).hover()
                assert button(a, name).evaluate(CONTRAST) > 4.5

        # Nothing is signed with no name. A note outlasts going back, and a reload.
        a.get_by_label("Note").fill("Looks right")
        button(a, "Approve").click()
        expect(page.get_by_label("Your name")).to_be_focused()
        page.keyboard.type("on call")
        page.go_back()
        page.go_forward()
        cut = cable(page, "**/views/attention*")
        page.reload()
        expect(a.get_by_label("Note")).to_have_value("Looks right")
        expect(d).to_be_visible()

        aim = middle(button(a, "Approve"))
        service.post("/trigger/feed", {"id": "a", "body": "New words"})
        expect(a).to_contain_text("Nothing was decided. Its evidence changed")
        expect(card(page, "New words")).to_be_visible()
        page.mouse.click(*aim)
        expect(a.get_by_label("Note")).to_have_value("Looks right")

        aim = middle(button(b, "Approve"))
        page.mouse.click(*aim)
        expect(button(b, "Dismiss")).to_be_visible()
        page.mouse.click(*aim)
        expect(b).to_contain_text("You approved this.")

        # Someone else decides, and this page hears of it only from the answer to its own click.
        cut.set()
        settled(page)  # a question that was already on its way has been answered
        (late,) = (one["id"] for one in service.get("/approvals")["approvals"] if one["key"] == "c")
        service.post(f"/approvals/{late}/approve", {"by": "the lead"})
        button(c, "Reject").click()
        expect(c.locator('[data-tone="failed"].said')).to_contain_text("Your rejection was not recorded.")
        cut.clear()
        expect(c).to_contain_text("Your rejection was not recorded. the lead had already approved it")

        d.get_by_label("Note").fill("Too `curt`")
        button(d, "Reject").click()
        expect(card(page, "on call rejected its draft: Too `curt`")).to_be_visible()
        expect(button(d, "Dismiss")).to_be_visible()
        assert not re.search(r"reactor \w|[0-9a-f]{16}", page.locator("main").inner_text())
        click(page, "Dismiss what is over")
        expect(page.locator(".matter.over")).to_have_count(0)
        page.goto(f"{service.url}/#node=reply&key=b&tab=why")
        expect(page.locator(".part", has_text="From before that")).to_contain_text("share[zero] failed")
        receipts = len(service.get("/receipts?node=reply")["receipts"])
        service.post("/trigger/reply?key=d")
    assert decided(project) == [
        ("reply[b]", True, "on call", ""),
        ("reply[c]", True, "the lead", ""),
        ("reply[d]", False, "on call", "Too `curt`"),
    ]

    with project.serving() as service:
        service.post("/trigger/rates", {"id": "fine", "n": 1})
        assert len(service.get("/receipts?node=reply")["receipts"]) == receipts
        page.goto(f"{service.url}/#node=reply&key=d")
        expect(box(page, "reply")).to_contain_text("1 held · 1 rejected")
        expect(body(page)).to_contain_text("on call rejected its last draft")
        expect(button(page, "Retry")).to_have_count(0)
        page.goto(f"{service.url}/#node=reply&key=d&tab=history")
        expect(body(page)).to_contain_text("rejected by on call: Too `curt`")
        page.goto(f"{service.url}/#view=attention&kind=rejected")
        click(page, "Render again")
        expect(page.locator(".matter")).to_contain_text("It has a new draft, which waits for approval.")
    assert project.replays()


def test_every_long_list_has_a_way_on_and_each_matter_an_action_that_ends_it(project, page):
    def rows(count, last="1"):
        return "id,n\n" + "".join(f"r{n},1\n" for n in range(count - 1)) + f"last,{last}\n"

    project.gateway("stock", ["#### items", "keyed by `id`", "`n` (integer)"])
    project.node("total", requires=["`stock`"], maintains=["`all` = `inputs.stock.items.map(k, k + ' of the stock')`"])
    project.gateway()
    project.node(
        "reply", requires=["each `feed.items`"], maintains=["`n` = `item.n`"], runtime=["`approval`: Send it?"]
    )
    project.write("in/stock.csv", rows(750))
    with closing(Receiver()) as receiver:
        receiver.answer = lambda post: 400
        folder = {"node": "stock", "connector": {"type": "folder", "dir": "in"}}
        project.configure(gateways=[folder], notify={"node": "reply", "url": receiver.url, "on": ["approval"]})
        with project.serving() as service:
            service.post("/trigger/feed", [{"id": f"t{n}", "n": 1000 + n} for n in range(27)])
            page.goto(f"{service.url}/#view=attention&kind=approval")
            expect(page.locator(".matter")).to_have_count(25)
            click(page, "Next page")
            expect(page.locator(".matter")).to_have_count(2)
            page.get_by_label("Search what").fill("1017")
            expect(page.locator(".matter-head")).to_contain_text(["reply[t17]"])
            page.goto(f"{service.url}/#view=attention&kind=undelivered&offset=25")
            expect(page.locator(".pager")).to_have_text("26–27 of 27")

            page.goto(f"{service.url}/#node=total&tab=history")
            body(page).locator("a.entry").first.click()
            click(page, "Show all of it")
            page.get_by_label("Search these 750").fill("r748")
            expect(body(page).locator(".truth li")).to_have_text(["r748 of the stock"])

            project.write("in/stock.csv", rows(750, "many"))
            page.goto(f"{service.url}/#view=attention&kind=source")
            expect(page.locator(".matter")).to_contain_text('stock.csv:751: n: "many" is not a number')
            click(page, "Read it again")
            expect(page.locator(".matter")).to_contain_text("is not yet mended")
            project.write("in/stock.csv", rows(3))
            expect(page.locator(".matter")).to_contain_text("The source works again")

            page.goto(f"{service.url}/#node=stock")
            expect(box(page, "stock")).to_have_attribute("data-state", "suspended")
            expect(page.locator(".activity .entry", has_text="asked whether").locator("strong")).to_have_text("stock")
            page.get_by_label("Your name").fill("on call")
            page.goto(f"{service.url}/#view=attention&find=remove")
            button(card(page, "no longer has 747"), "Approve").click()
            page.goto(f"{service.url}/#node=stock")
            expect(keys(page)).to_have_text(["last", "r0", "r1"])
            expect(box(page, "stock")).to_have_attribute("data-state", "ok")


def test_what_is_sent_is_what_the_form_shows_and_removals_are_confirmed(project, endpoint, page, tmp_path):
    project.gateway(maintains=["#### items", "keyed by `id`", "`n` (integer)"])
    project.node("out", requires=["each `items` from `feed` where `item.n > 8`"], maintains=["`line` (string)"])
    project.gateway("papers")
    file = tmp_path / "rows.csv"
    with project.serving() as service:

        def held():
            return {key: item["n"] for key, item in service.get("/nodes/feed/truth")["items"].items()}

        page.goto(f"{service.url}/#node=feed&tab=send")
        outcome, choose = page.locator(".outcome"), page.get_by_label("Or a file").set_input_files
        file.write_text("id,n\na,1\nb,two\n")
        choose(file)
        click(page, "Send evidence")
        expect(outcome).to_contain_text("rows.csv:3")
        file.write_text("id,n\na,1\nb,2\nc,3\nd,4\n")
        click(page, "Send evidence")
        expect(outcome).to_contain_text("rows.csv has changed since you chose it. Nothing was sent. Choose it again.")
        choose(file)
        click(page, "Send evidence")
        expect(outcome).to_contain_text("Stored.")

        choose(file)
        send(page, "# by hand\n- id: a\n  n: 5\n- id: b\n  n: 6\n")
        expect(outcome).to_have_text(re.compile("^Stored."))
        assert held() == {"a": 5, "b": 6, "c": 3, "d": 4}

        page.get_by_label("These are all").check()
        click(page, "Send evidence")
        expect(page.get_by_text("This removes 2 of its 4 items.")).to_be_visible()
        assert len(held()) == 4
        click(page, "Remove 2 and send")
        expect(outcome).to_contain_text("2 items removed")
        expect(page.get_by_label("These are all")).not_to_be_checked()

        endpoint.script = lambda seen: Raw(402, {"error": {"message": "The account has no credit"}})
        send(page, "id: e\nn: 9")
        expect(outcome).to_contain_text(re.compile(r"Stored.*1 failed.*out\[e\].*no credit", re.S))
        assert held() == {"a": 5, "b": 6, "e": 9}

        page.goto(f"{service.url}/#node=papers&tab=send")
        expect(page.locator(".panel h2")).to_have_text("papers")
        mail = tmp_path / "one.eml"
        mail.write_text("Message-ID: <1@example.org>\nFrom: a@example.org\nSubject: Hello\n\nSome words.\n")
        choose([*(SAMPLES / name for name in ("accounts.xlsx", "policy.pdf", "policy.docx", "locked.pdf")), mail])
        click(page, "Send evidence")
        stored = [re.compile("Stored")] * 3
        expect(outcome.locator(".notice > div")).to_have_text([*stored, re.compile("locked.pdf.*password"), stored[0]])
        expect(page.locator(".chosen .name")).to_have_text(["locked.pdf"])
        assert {"policy.pdf", "policy.docx", "1@example.org"} < service.get("/nodes/papers/truth")["items"].keys()
        file.write_bytes("id,town\nx,Łódź\n".encode("windows-1250"))
        choose(file)
        click(page, "Send evidence")
        expect(outcome).to_contain_text("set encoding to what it is")
        page.get_by_label("Encoding").fill("windows-1250")
        click(page, "Send evidence")
        expect(outcome).to_contain_text("Stored.")
        assert service.get("/nodes/papers/truth")["items"]["x"]["town"] == "Łódź"


def test_a_table_is_searched_filtered_sorted_and_downloaded_and_keeps_its_place(project, endpoint, page):
    project.gateway()
    computed = ["`note` = `item.note`", "`n` = `item.n`", "`urgent` = `item.n % 20 == 0`"]
    project.node("triage", requires=["each `feed.items`"], maintains=["`kind` (one of outage, question)", *computed])
    project.node("count", requires=["`triage`"], maintains=["`n` = `size(inputs.triage)`"])
    endpoint.script = lambda seen: {"kind": "outage" if seen.inputs["feed.items"]["n"] % 10 == 2 else "question"}
    notes = {2: "The Bakery is down", 3: "The bakery asks", 4: "Saved in C:\\data\\x", 12: "=1+1"}
    with project.serving() as service:
        service.post("/trigger/feed", [{"id": f"t{n}", "n": n, "note": notes.get(n, "None")} for n in range(1, 56)])
        page.goto(f"{service.url}/#node=count")
        settled(page).keyboard.press("/")
        page.keyboard.type("p,.")
        expect(page.locator(".search")).to_have_value("p,.")
        assert "at=" not in page.url
        for words, found, marked in [
            ("urgent", ["t20", "t40"], ["yes", "yes"]),
            ("c:\\data", ["t4"], ["C:\\data"]),
            ("kind", [], []),
            ("bakery outage", ["t2"], ["outage", "Bakery"]),
        ]:
            page.locator(".search").fill(words)
            expect(keys(page)).to_have_text(found)
            expect(page.locator(".rows mark")).to_have_text(marked)
        page.reload()
        expect(keys(page)).to_have_text(["t2"])
        click(page, "Clear filters")
        expect(keys(page)).to_have_text([f"t{n}" for n in range(1, 51)])
        click(page, "Next page")
        expect(keys(page)).to_have_count(5)
        expect(page.get_by_label("Next page")).to_be_focused()

        click(page, "outage 6")
        page.get_by_label("Filter n", exact=True).fill("10..45")
        for _ in range(2):
            click(page, "n")
        expect(keys(page)).to_have_text(["t42", "t32", "t22", "t12"])
        expect(button(page, "question 32")).to_be_visible()
        assert all(part in page.url for part in ("is.kind=outage", "has.n=10..45", "sort=-n"))
        with page.expect_download() as download:
            click(page, "CSV")
        rows = list(csv.DictReader(io.StringIO(download.value.path().read_text())))
        assert [(row["key"], row["note"]) for row in rows[2:]] == [("t22", "None"), ("t12", "'=1+1")]
        with page.expect_download() as download:
            click(page, "Workbook")
        assert (download.value.suggested_filename, download.value.path().read_bytes()[:2]) == ("triage.xlsx", b"PK")

        # A new row would come first, and waits for the pointer to leave.
        keys(page).first.hover()
        places = [part.bounding_box() for part in (keys(page).first, page.locator(".facets"))]
        service.post("/trigger/feed", {"id": "t42b", "n": 42, "note": "New"})
        expect(page.locator(".table-foot")).to_contain_text("Newer rows wait")
        page.mouse.down()
        page.mouse.up()
        expect(page.locator(".panel h2")).to_have_text("triaget42")
        assert [part.bounding_box() for part in (keys(page).first, page.locator(".facets"))] == places
        assert page.locator(".panel").bounding_box()["y"] >= places[1]["y"] + places[1]["height"]
        page.mouse.move(0, 0)
        expect(keys(page)).to_have_count(5)
        page.keyboard.press("j")
        expect(page.locator(".input dd")).to_have_text(["t32", "32", "None"])
        page.get_by_text("What the model was asked").click()
        expect(page.locator(".asked")).to_contain_text("one of outage, question")
        page.keyboard.press("Escape")
        expect(keys(page).nth(2)).to_be_focused()


def test_the_past_is_shown_whole_or_called_pruned_and_a_silent_server_offline(project, page, monkeypatch):
    project.gateway(maintains=["#### items", "keyed by `id`", "immaterial: `seen`"])
    project.node("echo", requires=["each `feed.items`"], maintains=["`said` = `item.text`"])
    for text in ("first", "second"):
        project.ingest("feed", {"id": "a", "text": text})
    ask(project, "prune", "--older-than", "1ms")
    monkeypatch.setenv("REACTOR_TOKEN", "sesame")
    with project.serving() as service:
        token = {"authorization": "Bearer sesame"}
        cut = cable(page, "**/views/**")
        page.goto(f"{service.url}/#node=echo&key=a&tab=changes")
        page.get_by_label("Token").fill("sesame")
        cut.set()
        page.keyboard.press("Enter")
        expect(page.locator(".notice")).to_contain_text("Offline")
        cut.clear()
        expect(body(page)).to_contain_text("were pruned. Its last change was among them")
        page.goto(f"{service.url}/#node=echo&at=4")
        expect(page.get_by_text("Entry #4 has been pruned")).to_be_visible()

        heads = []
        for item in (
            {"id": "a", "text": "third"},
            {"id": "b", "text": "-"},
            {"id": "a", "text": "third", "more": 1},
            {"id": "c", "text": "-"},
        ):
            service.request("POST", "/trigger/feed", item, token)
            heads.append(service.request("GET", "/inspector/views/pulse", headers=token)[1]["head"])
        since = page.locator(".part", has_text="Since then").locator("li")
        page.goto(f"{service.url}/#node=echo&key=a&tab=why")
        expect(since).to_contain_text(["nothing that counts moved", "items[c]", "items[b]"])
        page.goto(f"{service.url}/#node=echo&key=a&tab=why&at={heads[2]}")
        expect(since).to_have_text([re.compile("nothing that counts moved"), re.compile(r"items\[b\]")])

        page.goto(f"{service.url}/#node=echo")
        expect(keys(page)).to_have_count(3)
        service.process.send_signal(signal.SIGSTOP)
        try:
            page.get_by_label("Timeline").fill(str(heads[0]))
            expect(page.locator(".mode")).to_have_text("Offline")
            expect(page.locator(".panel")).to_have_text("The server does not answer. This cannot be shown.")
        finally:
            service.process.send_signal(signal.SIGCONT)
        expect(keys(page)).to_have_text(["a"])
        expect(page.locator(".mode")).to_have_text("Live")
