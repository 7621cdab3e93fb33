import os
import re

import pytest
from playwright.sync_api import expect
from support.browser import CHROMIUM, chromium

PATIENCE = int(os.environ.get("PATIENCE", 120_000))


@pytest.fixture(scope="module")
def tab():
    """One for all, as a new one costs more than a test. While Playwright is open, this thread runs no other loop."""
    if not CHROMIUM:
        pytest.skip("there is no `chromium` on PATH")
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        tab = browser.new_page(reduced_motion="reduce")
        tab.set_default_timeout(PATIENCE)
        yield tab


@pytest.fixture
def page(tab):
    """No script may fail, open a dialog, break the page's policy, or reach another origin."""
    faults, origins = [], set()

    def note(said):
        if said.type == "error" and not said.text.startswith("Failed to load resource"):  # which the page shows
            faults.append(said.text)

    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "console": note,
        "request": lambda request: origins.update(re.findall(r"^https?://([^:/]+)", request.url)),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 900, "height": 600})
    yield tab
    tab.mouse.move(0, 0)
    tab.emulate_media(color_scheme="light")
    tab.goto("about:blank")
    tab.unroute_all(behavior="ignoreErrors")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (faults, origins - {"127.0.0.1"}) == ([], set())
