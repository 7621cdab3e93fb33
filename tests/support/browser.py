"""The Chromium on PATH, driven by Playwright."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.project import REACTOR, Service

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Pages and processes of the browser's own, which cost more to start than a test.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument,"
    "PaintHolding,Translate,OptimizationHints,MediaRouter,AutofillServerCommunication,BackForwardCache",
    "--disable-software-rasterizer",
    "--enable-features=NetworkServiceInProcess2",
    "--in-process-gpu",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


def settled(page):
    """Waits until the page has drawn every answer that it asked for."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.locator("body[aria-busy=false]").wait_for()
    return page


@contextmanager
def devtools(*arguments):
    command = [*REACTOR, "devtools", *map(str, arguments), "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            started = process.stdout.readline()
            assert '"serving"' in started, started + process.stdout.read() + process.stderr.read()
            yield Service(process, json.loads(started)["url"])
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 0)


def table(service, query):
    """On a busy machine, the first answers may only say how far the table has been laid out."""
    while "copying" in (found := service.get(f"/inspector/views/table?{query}")):
        pass
    return found


def box(page, node):
    return page.locator(f'.box[data-node="{node}"]')


def body(page):
    return page.locator(".panel-body")


def button(holder, name):
    return holder.get_by_role("button", name=name, exact=True)


def click(page, name):
    page.get_by_role("link", name=name, exact=True).or_(page.get_by_role("button", name=name, exact=True)).click()
    settled(page)


def send(page, evidence):
    box(page, "feed").click()
    click(page, "Send")
    page.get_by_label("Evidence").fill(evidence if isinstance(evidence, str) else json.dumps(evidence))
    click(page, "Send evidence")


def keys(page):
    """Those of the rows in the open table."""
    return page.locator(".rows a.open")


def card(page, words):
    return page.locator(".matter", has_text=words)
