"""What the inspector's views cost on a ledger with 100,000 instances. Prints a table in docs/measurements.md,
and then opens that ledger and the wildfires' in Chromium.

python tests/benchmarks/inspector.py [FOLDER]

The ledger is kept in FOLDER, and used again, if one is named.
"""

import asyncio
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from playwright.sync_api import expect
from support.browser import chromium, devtools
from support.endpoint import ScriptedEndpoint
from support.large import many_keys, tour_keys, tour_wildfires, wildfires
from support.project import Project

from reactor.core.jsonvalue import encode
from reactor.inspector.assets import single_page
from reactor.inspector.inspector import Inspector
from reactor.inspector.question import Question
from reactor.inspector.recording import recording
from reactor.inspector.views import answer
from reactor.project.archives import opened

KEYS = 100_000
PAST = KEYS // 2
QUESTIONS = {
    "whether anything is new, asked every 0.7 s": ("pulse", Question()),
    "what needs attention, asked every 3 s": ("due", Question()),
    "the graph, now": ("states", Question()),
    "the graph, halfway": ("states", Question(at=PAST)),
    "the timeline, the first time": ("series", Question()),
    "the activity": ("entries", Question()),
    "what one instance read": ("evidence", Question(ref=str(PAST))),
    "one instance's changes": ("changes", Question(node="leaf", key="r15")),
    "the changes of all instances": ("changes", Question(node="leaf")),
    "the changes of a collection": ("changes", Question(node="source")),
    "why an instance moved": ("why", Question(node="leaf", key="r15")),
}


def measure(label, work):
    started = time.process_time()
    size = len(work())
    print(f"| {label} | {(time.process_time() - started) * 1000:,.0f} | {size / 1000:,.1f} |", flush=True)


def browse(project, tour, size):
    expect.set_options(timeout=120_000)
    with devtools(project.state) as service, chromium() as browser:
        largest = tour(browser.new_page(), service.url, size)
    print(f"In Chromium, the largest answer about {project.folder.name} has {largest / 1000:,.1f} kB.")
    assert largest < 30_000


def browse_wildfires(folder):
    project = Project(folder)
    with closing(ScriptedEndpoint()) as endpoint:
        project.configure(endpoint)
        polls = asyncio.run(wildfires(project, endpoint))
    browse(project, tour_wildfires, polls)


def main(folder):
    project = Project(folder)
    if not project.state.exists():
        asyncio.run(many_keys(project, KEYS))
    print(f"The ledger has {(project.state / 'ledger.sqlite').stat().st_size / 1e6:,.0f} MB.\n")
    print("| Question | CPU, ms | Answer, kB |\n|---|--:|--:|")
    with opened(project.state) as reading:
        inspector = Inspector(project.state, "large", reading)
        for label, question in QUESTIONS.items():
            measure(label, lambda question=question: encode(answer(inspector, *question)))
        measure("`--html`, which verifies the ledger too", lambda: single_page("large", recording(inspector)).encode())
    browse(project, tour_keys, KEYS)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/keys"))
        browse_wildfires(Path(scratch, "wildfires"))
