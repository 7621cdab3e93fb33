"""A ledger that has been altered is shown as that, and never as verified."""

import json
import random
import re
import sqlite3
from contextlib import closing

from support.asking import invoke
from support.browser import devtools, table
from support.project import ROOT, eventually

SOUND = (ROOT / "reactor/inspector/support-desk.jsonl").read_bytes()


def test_any_changed_byte_gives_a_page_that_says_where_the_chain_breaks(tmp_path):
    chance, export, page = random.Random(23), tmp_path / "export.jsonl", tmp_path / "page.html"
    month, plan = SOUND.index(b'"as_of":"', 4000) + 14, SOUND.index(b'"kind":"model"') + 9
    chosen = [3, SOUND.index(b"\n"), SOUND.index(b'"status"') + 2, month, plan, plan - 2, len(SOUND) - 20]
    for place in chosen + chance.sample(range(len(SOUND)), 12):
        export.write_bytes(SOUND[:place] + (b"3" if SOUND[place] != ord("3") else b'"') + SOUND[place + 1 :])
        done = invoke("devtools", export, "--html", page)
        assert (done.code, "The chain is broken" in done.out) == (1, True), (place, done.text)
        answers = json.loads(re.search(r'id="recording">(.*?)</script>', page.read_text())[1])["answers"]
        line = SOUND.count(b"\n", 0, place)
        assert (answers["proof"]["result"]["ok"], answers["pulse"]["head"]) == (False, max(line - 1, 0)), place


def test_the_verdict_on_an_export_is_about_the_bytes_that_were_opened(tmp_path):
    export = tmp_path / "export.jsonl"
    export.write_bytes(SOUND.replace(b"example-studio", b"example-forged"))
    with devtools(export) as service:
        export.write_bytes(SOUND)
        verdict = service.get("/inspector/views/proof")["result"]
        assert (verdict["ok"], verdict["error"]["seq"]) == (False, 3)
        assert table(service, "node=inbox&facet=tickets")["rows"] == []


def test_a_verdict_is_withdrawn_when_the_database_changes_under_it(project):
    project.gateway()
    project.ingest("feed", {"id": "a", "text": "true"})
    with devtools(project.state) as service:

        def verdict():
            return service.get("/inspector/views/proof").get("result", {}).get("ok")

        eventually(verdict)
        with closing(sqlite3.connect(project.state / "ledger.sqlite")) as database, database:
            database.execute("UPDATE truths SET value = CAST(replace(value, 'true', 'fake') AS BLOB)")
        assert verdict() is not True
        eventually(lambda: verdict() is False)
