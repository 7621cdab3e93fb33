"""Serves the example from its cassettes, and draws the pictures in docs/reference/inspector.md. Needs Chromium.

python tests/benchmarks/screenshot.py [--example]

With `--example` it goes on, and writes the run that `reactor devtools --example` opens.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from support.browser import chromium, settled
from support.project import ROOT, Project

from reactor.cli.devtools import EXAMPLE


def draw(url):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1310, "height": 760}, device_scale_factor=1.5, timezone_id="UTC")
        page.goto(f"{url}/#node=triage")
        page.get_by_role("link", name="Verified").wait_for()
        settled(page).screenshot(path=ROOT / "docs/inspector.png", animations="disabled")
        page.set_viewport_size({"width": 1200, "height": 600})
        page.goto(f"{url}/#view=review&node=triage")
        page.locator(".control").first.wait_for()
        settled(page).screenshot(path=ROOT / "docs/inspector-review.png", animations="disabled")


def go_on(service, tickets):
    """News that costs nothing: a sync that only stamps the tickets, the same again, and an edit to a closed one."""
    synced = [ticket | {"synced_at": "2026-03-02T08:05:00Z"} for ticket in tickets]
    closed = next(ticket for ticket in synced if ticket.get("status") == "closed")
    for evidence in (synced, synced, closed | {"body": closed["body"] + " The new one has arrived too."}):
        assert service.post("/trigger/inbox", evidence)["ok"]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REACTOR_CONFIG_DIR"] = f"{scratch}/config"
        shutil.copytree(ROOT / "cassettes", f"{scratch}/cassettes")
        project = Project(Path(shutil.copytree(ROOT / "contracts", f"{scratch}/{EXAMPLE.stem}")))
        project.cli("run", "--offline")
        with project.serving("--offline") as service:
            draw(service.url)
            if "--example" in sys.argv:
                go_on(service, json.loads(next(project.folder.glob("tickets/*.json")).read_text()))
                project.cli("receipts", "export", EXAMPLE)


if __name__ == "__main__":
    main()
