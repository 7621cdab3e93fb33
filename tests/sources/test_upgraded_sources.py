"""Sources go on from what format 2 remembered of them.

The sample was left by the release that wrote format 2: one poll of what `arrange` sets up, and then one webhook.
"""

import shutil

import pytest
from support.endpoint import Raw
from support.project import FORMATS
from support.site import Site
from support.sources import drop, keys, put, rows

SAMPLE = FORMATS / "v2-sources"
CALLS = 2  # that the sample has made
ORDER = rows(("hooked", 1)), {"webhook-id": "m1"}


@pytest.fixture
def site():
    server = Site()
    yield server
    server.close()


def arrange(project, site):
    for name in ("a", "b"):
        put(project, f"in/{name}.json", {"v": 1})
    site.pages["/log?after="] = Raw(200, rows(("c1", 1)))
    site.pages["/log?after=c1"] = Raw(200, [])
    site.pages["/all"] = Raw(200, rows(("s1", 1), ("s2", 1)))
    connectors = {
        "files": {"type": "folder", "dir": "in"},
        "all": {"type": "http", "url": site.url + "/all", "snapshot": True},
        "log": {"type": "http", "url": site.url + "/log?after={cursor}", "cursor": "$[*].id"},
    }
    chosen = [("feed", "files"), ("feed", "log"), *(("tally", name) for name in connectors)]
    project.configure(gateways=[{"node": n, "source_id": name, "connector": connectors[name]} for n, name in chosen])


def upgrade(project, site):
    shutil.copytree(SAMPLE, project.folder, dirs_exist_ok=True)
    (project.folder / "state").rename(project.state)
    arrange(project, site)


def test_an_upgrade_renders_nothing_and_knows_a_redelivery(project, site):
    upgrade(project, site)
    assert project.cli("run", "--json").named("rendered") == []
    assert "/log?after=" not in [path for path, _ in site.asked]
    project.ingest("feed", {"id": "hooked", "_deleted": True})
    with project.serving() as service:
        assert service.request("POST", "/hooks/orders", *ORDER)[0] == 200
    assert (keys(project), project.show("tally")) == (["a", "b", "c1"], {"calls": CALLS})
    assert project.replays()


def test_a_file_that_is_deleted_before_the_first_poll_takes_only_its_own_item(project, site):
    upgrade(project, site)
    drop(project.folder / "in/a.json")
    project.cli("run")
    assert (keys(project), project.show("tally")) == (["b", "c1", "hooked"], {"calls": CALLS + 1})
    assert project.replays()
