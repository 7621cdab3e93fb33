"""Reviewing answers and trying a change, in Chromium and against `serve`. Model calls go to the scripted endpoint."""

import random
import re

from playwright.sync_api import expect
from support.asking import invoke
from support.browser import body, box, button, card, click, keys, settled
from support.project import eventually

from reactor.inspector.inspector import Inspector
from reactor.inspector.question import Question
from reactor.inspector.review import sample_of
from reactor.inspector.views import answer as view
from reactor.project.archives import opened as opened_ledger

FIELDS = [
    "`kind` (one of outage, question, refund)",
    "`hours` (integer)",
    "`tags` (list of string)",
    "`because` (quote of `item.body`)",
    "`urgent` = `truth.kind == 'outage'`",
]
MEMO = [
    "`day` (date)",
    "`labels` (list of one of red, green)",
    "`owner.level` (number)",
    f"`pick` (one of {', '.join('abcdefghijk')})",
    "`more` (string, optional)",
]


def answer(seen):
    """It calls every ticket a question, until its contract speaks of refunds."""
    if "day" in seen.schema["properties"]:
        return {"day": "2026-03-01", "labels": ["red"], "owner": {"level": 1}, "pick": "c", "more": None}
    ticket = next(found for found in seen.inputs.values() if "body" in found)
    kind = "refund" if "Money back is a refund" in seen.text and "money" in ticket["body"] else "question"
    return {"kind": kind, "hours": 8, "tags": ["web"], "because": ticket["body"].split(". ")[-1]}


def desk(project, endpoint, **config):
    project.configure(endpoint, **config)
    project.gateway()
    project.gateway("crm")
    needs = ["each `items` from `feed`", "`items` from `crm` where `item.id == this.account`"]
    endpoint.script = answer
    return project.node("triage", requires=needs, maintains=FIELDS)


def tickets(service, count):
    text = "Ticket {} wants money back 🙂. Do it"
    service.post("/trigger/crm", [{"id": "bakery", "tier": "gold"}, {"id": "garage", "tier": "free"}])
    service.post("/trigger/feed", [{"id": f"t{n}", "body": text.format(n), "account": "bakery"} for n in range(count)])


def opened(page, after=None):
    """The key of the row under review, once it can be judged."""
    if after:
        expect(page.locator(".panel .key")).not_to_have_text(after)
    expect(page.locator(".verdict .primary")).to_be_enabled()
    return settled(page).locator(".panel .key").inner_text()


def test_answers_are_reviewed_by_keyboard_and_nobody_confirms_what_they_have_not_read(
    project, endpoint, page, tmp_path
):
    desk(project, endpoint)
    project.node("memo", requires=["`crm`"], maintains=MEMO)
    press, said = page.keyboard.press, page.locator(".said")
    with project.serving() as service:

        def judged():
            return {one["key"]: one for one in service.get("/corrections")["corrections"]}

        tickets(service, 6)
        page.set_viewport_size({"width": 1000, "height": 700})
        page.goto(f"{service.url}/#view=review")
        first = opened(page)
        expect(page.locator(".input").last).to_contain_text(re.compile(r"lookup1 match.*gold"))
        expect(page.locator(".input").last).not_to_contain_text("garage")
        expect(page.locator("mark.quote")).to_have_text(["Do it"])
        page.get_by_label("Your name").fill("on call")
        for key in ("Escape", "Enter", "Enter", "j"):
            press(key)

        # What cannot be recorded says so, here and from the next row, and what was typed outlasts a reload.
        second = opened(page, first)
        press("3")
        page.get_by_label("hours").fill("1,5")
        press("Enter")
        expect(said).to_contain_text("Not recorded. hours must be a number")
        press("j")
        third = opened(page, second)
        expect(said).to_have_text(f"Not recorded: {second}")
        press("k")
        opened(page, third)
        page.reload()
        expect(page.get_by_label("hours")).to_have_value("1,5")
        page.get_by_label("hours").fill("2")
        page.get_by_label("tags").press("End")
        page.keyboard.type("\nmoney")
        press("Escape")
        press("n")
        page.keyboard.type("just money, 1st")
        press("Enter")
        expect(said).to_have_text("Your correction is recorded.")
        expect(page.locator(".share")).to_contain_text("50% right1 of 2 in the random sample")
        assert {key: (one["confirmed"], one["by"], one["note"]) for key, one in judged().items()} == {
            first: (True, "on call", ""),
            second: (False, "on call", "just money, 1st"),
        }
        wanted = {"kind": "refund", "hours": 2, "tags": ["web", "money"]}
        eventually(lambda: wanted.items() <= service.get(f"/nodes/triage/truth?key={second}").items())

        both = service.get("/inspector/views/pulse")["head"]
        press("j")
        assert opened(page, second) == third
        service.post("/trigger/feed", {"id": third, "body": "Other words.", "account": "nobody"})
        expect(said).to_contain_text("It has changed since you opened it.")
        expect(page.locator(".input").first).to_contain_text("wants money back")
        press("Enter")
        click(page, "Look again")
        expect(page.locator(".input")).to_contain_text(["Other words.", "Nothing matched."])
        assert third not in judged()

        service.post("/trigger/feed", {"id": second, "body": "Still money.", "account": "bakery"})
        page.goto(f"{service.url}/#view=table&node=triage&state=lapsed&state=confirmed")
        marked = sorted([f"{first}confirmed", f"{second}lapsed"])
        expect(page.locator(".rows tbody th")).to_have_text(marked)
        click(page, "Attention")
        card(page, "changed under 1 correction").get_by_role("link", name="Review").click()
        assert opened(page) == second
        click(page, "Fill those in")
        expect(page.get_by_label("hours")).to_have_value("2")
        press("Enter")
        expect(said).to_contain_text(re.compile("Not recorded.*is not in item.body"))
        page.get_by_label("because").fill("Still money")
        press("Enter")
        expect(page.locator(".title .badge")).to_have_text("corrected")
        click(page, "Withdraw")
        expect(page.get_by_label("hours")).to_have_value("8")

        page.get_by_label("Node").select_option("memo")
        page.get_by_label("green").check()
        page.get_by_label("pick").select_option(label="k")
        page.get_by_label("day").fill("2026-04-02")
        page.get_by_label("owner.level").fill("02.50")
        press("Enter")
        expect(page.locator(".title .badge")).to_have_text("corrected")
        memo = {"day": "2026-04-02", "labels": ["red", "green"], "owner": {"level": 2.5}, "pick": "k"}
        eventually(lambda: service.get("/nodes/memo/truth") == memo)

        page.set_viewport_size({"width": 360, "height": 700})
        assert settled(page).evaluate("document.documentElement.scrollWidth") == 360

        # The past has the marks that it had, on the served page and in the single one.
        assert invoke("devtools", project.state, "--html", tmp_path / "one.html").code == 0
        for address in (f"{service.url}/", (tmp_path / "one.html").as_uri()):
            page.goto(f"{address}#view=table&node=triage&state=corrected&state=confirmed&at={both}")
            expect(page.locator(".rows tbody th")).to_have_text(sorted([f"{first}confirmed", f"{second}corrected"]))
    assert project.replays()


IN_ONE_FRAME = """(typed) => Object.entries(typed).forEach(([name, value]) => {
    const field = Object.assign(document.querySelector(`[aria-label=${name}]`), { value });
    field.dispatchEvent(new Event("input", { bubbles: true }));
})"""


def test_no_key_records_what_was_not_seen_or_meant_and_what_is_not_recorded_is_named(project, endpoint, page):
    project.gateway()
    project.node(
        "reply", requires=["each `feed.items`"], maintains=["`letter` (string)", FIELDS[1], "`sender` (string)"]
    )
    endpoint.script = lambda seen: {"letter": "Hello,\nwe are on it.", "hours": 8, "sender": "us"}
    press, said, held = page.keyboard.press, page.locator(".said"), []
    with project.serving() as service:

        def judged():
            return {one["key"]: one["values"] for one in service.get("/corrections")["corrections"]}

        def release():
            while not held:
                page.title()  # Playwright hears of a request only during a call
            held.pop().continue_()

        service.post("/trigger/feed", [{"id": key, "body": "Long words. " * 99} for key in "ab"])
        page.set_viewport_size({"width": 1000, "height": 700})
        # The queue of a large table comes late, and must not take the keyboard out of a field.
        for late in ("**/views/queue*", "**/reply/correct*"):
            page.route(late, lambda route: held.append(route), times=1)
        page.goto(f"{service.url}/#view=review&node=reply&key=a")
        page.get_by_label("Your name").fill("on call")
        page.get_by_label("letter").press("Control+End")
        release()
        settled(page).keyboard.type("\nThe desk")
        expect(page.get_by_label("letter")).to_have_value("Hello,\nwe are on it.\nThe desk")
        page.evaluate(IN_ONE_FRAME, {"hours": "3", "sender": "desk", "Note": "Say `sorry`. Try `reactor run`"})
        press("Escape")
        press("j")
        assert (opened(page, "a"), judged()) == ("b", {})
        expect(said).to_have_text("Not recorded: a")

        press("k")
        opened(page, "b")
        press("Enter")
        expect(said).to_have_text("Recording…")
        page.get_by_label("sender").fill("the desk")
        release()
        expect(said).to_contain_text("Your correction is recorded. What you have typed since is not recorded.")
        assert judged() == {"a": {"letter": "Hello,\nwe are on it.\nThe desk", "hours": 3, "sender": "desk"}}
        click(page, "Correct")
        expect(said).to_have_text("Your correction is recorded.")
        assert judged()["a"]["sender"] == "the desk"

        # On a phone the answer is below its evidence, and the button is always in sight.
        page.set_viewport_size({"width": 360, "height": 640})
        click(page, "Next")
        expect(page.get_by_label("letter")).not_to_be_in_viewport()
        click(page, "Confirm")
        expect(said).to_contain_text("Nothing is recorded yet.")
        expect(page.get_by_label("sender")).to_be_in_viewport()
        assert "b" not in judged()
        click(page, "Confirm")
        expect(said).to_have_text("You confirmed this.")
        page.goto(f"{service.url}/#node=reply&tab=history")
        noted = "corrected by on call: Say `sorry`. Try `reactor run`"
        expect(body(page).locator(".what")).to_contain_text(["confirmed by on call"] * 2 + [noted] * 2)


def test_a_change_is_priced_tried_and_compared_and_a_dear_edit_waits_in_attention(project, endpoint, page):
    file = desk(project, endpoint, budget={"calls_per_edit": 2})
    saved = file.read_text()
    with project.serving() as service:
        tickets(service, 9)
        for key, kind in {"t0": "refund", "t1": "question"}.items():
            service.post("/nodes/triage/correct", {"key": key, "values": {"kind": kind}})
        page.goto(f"{service.url}/#node=triage")
        expect(page.locator(".wire-label.role")).to_have_text("lookup")
        page.locator(".panel-foot").get_by_text("Try a change").click()
        editor = page.get_by_label("Contract")
        expect(editor).to_have_value(saved)
        editor.fill(saved.replace("this.account", "this.account +"))
        click(page, "See the cost")
        expect(page.locator(".outcome")).to_contain_text("triage.prose.md:9")

        edited = saved + "\n### Strategies\n\n- Money back is a refund.\n"
        editor.fill(edited)
        page.get_by_label("Sample").fill("4")
        click(page, "See the cost")
        expect(page.get_by_text("This trial:").locator("..")).to_contain_text("6 calls")
        page.get_by_label("Sample").fill("3")
        expect(button(page, "Run the trial")).to_be_disabled()
        click(page, "See the cost")
        before = len(endpoint.requests)
        click(page, "Run the trial")
        expect(page.locator(".pairs .badge")).to_have_text(["broke", "mended", *["changed"] * 3])
        assert len(endpoint.requests) == before + 5
        page.reload()
        click(page, "mended 1")
        expect(page.locator(".pair tr", has_text="kind").locator("td")).to_have_text(["question", "refund", "refund"])
        page.get_by_text("What it reads").click()
        expect(page.locator(".pairs .input").first).to_contain_text("Ticket 0 wants")
        with page.expect_download() as download:
            click(page, "Download")
        assert (download.value.path().read_text(), file.read_text()) == (edited, saved)
        page.get_by_label("Model").fill("larger")
        click(page, "See the cost")
        click(page, "Run the trial")
        expect(page.locator(".outcome")).to_contain_text("The trial has run")
        with page.expect_download() as download:
            click(page, "Download")
        assert download.value.path().read_text() == edited + "\n### Runtime\n\n- `model`: larger\n"
        assert endpoint.requests[-1].body["model"] == "larger"
        assert service.get("/nodes/triage/truth?key=t5")["kind"] == "question"

        file.write_text(edited)
        page.get_by_label("Your name").fill("on call")
        page.goto(f"{service.url}/#view=attention")
        dear = card(page, "dear edit")
        dear.get_by_label("Everything").check()
        button(dear, "Approve").click()
        expect(dear).to_contain_text("You approved this.")
        page.goto(f"{service.url}/#node=triage&is.kind=question")
        expect(keys(page)).to_have_text(["t1"])
        expect(box(page, "triage")).to_have_attribute("data-state", "ok")


def test_a_lookup_shows_its_matches_however_large_its_producer(project, monkeypatch):
    monkeypatch.setattr("reactor.inspector.evidence._MOST_ITEMS", 10)
    project.gateway()
    project.gateway("crm")
    wheres = {"one": "item.id == this.of", "some": "item.id in this.all && item.n > 1", "scan": "item.n == this.of"}
    for name, where in wheres.items():
        needs = ["each `items` from `feed`", f"`items` from `crm` where `{where}`"]
        project.node(name, requires=needs, maintains=["`of` = `item.of`"])
    project.ingest("crm", [{"id": n, "n": n} for n in range(30)])
    ticket = {"id": "a", "of": 7, "all": [1, 2, 99]}
    project.ingest("feed", ticket)
    project.ingest("crm", {"id": 8, "n": 8, "later": True})
    with opened_ledger(project.state) as reading:
        inspector = Inspector(project.state, "large", reading)

        def read(node, whole=False):
            seq = view(inspector, "truth", Question(node=node, key="a"))["version"]["seq"]
            inputs = view(inspector, "evidence", Question(ref=str(seq), whole=whole))["inputs"]
            return [one.get("value", "large") for one in inputs]

        assert read("one") == read("scan", whole=True) == [ticket, {"7": {"id": 7, "n": 7}}]
        assert (read("some"), read("scan")) == ([ticket, {"2": {"id": 2, "n": 2}}], [ticket, "large"])
        first = view(inspector, "truth", Question(node="one", key="a"))["version"]["seq"]
        project.ingest("crm", {"id": 7, "n": 70})
        assert read("one")[1] == {"7": {"id": 7, "n": 70}}
        assert view(inspector, "evidence", Question(ref=str(first)))["inputs"][1]["value"] == {"7": {"id": 7, "n": 7}}


def test_the_graph_names_what_the_operators_make_of_each_need(project):
    project.gateway()
    project.gateway("crm")
    own, match = "each `items` from `feed`", "`items` from `crm` where `item.id == this.of`"
    needs = {"a": [own, match], "b": [own, f"each {match}"], "c": [f"{own} in sections of `text`"]}
    for name, requires in (needs | {"d": [f"{own} by `item.of`"]}).items():
        project.node(name, requires=requires, maintains=["`n` = `1`"])
    project.node("e", requires=["`a` in parts"], maintains=["`line` (string)"])
    project.ingest("crm", {"id": "x"}, "--offline")
    with opened_ledger(project.state) as reading:
        edges = view(Inspector(project.state, "graph", reading), "shape", Question())["edges"]
    roles = {(edge["from"], edge["to"]): edge["roles"] for edge in edges if edge["roles"]}
    wanted = {("crm", "a"): "lookup", ("crm", "b"): "join", ("feed", "c"): "sections", ("feed", "d"): "groups"}
    assert roles == {edge: [role] for edge, role in (wanted | {("a", "e"): "in parts"}).items()}


def test_the_share_is_of_the_random_sample_and_not_of_rows_that_were_sought_out():
    chance = random.Random(23)
    for _ in range(50):
        drawn = [[chance.choice(["confirmed"] * 4 + ["corrected"])] for _ in range(40)]
        wanted = {"right": drawn.count(["confirmed"]), "of": 40}
        for gap in [[], ["learned"], ["failed"], ["lapsed"]] * 3:  # skipped, come since, or not to be drawn
            drawn.insert(chance.randrange(len(drawn)), gap)
        rest = [[]] * 200 + chance.sample([["corrected"]] * 30 + [[]] * 2000, 2030)
        assert wanted.items() <= sample_of(drawn + rest, 70).items()
