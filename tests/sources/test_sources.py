"""Connectors, against a loopback server and real folders."""

import pytest
from support.endpoint import Raw
from support.project import eventually
from support.site import Site


@pytest.fixture
def site(project):
    project.gateway()
    project.node("count", requires=["`items` from `feed`"], maintains=['`n` = `size(inputs["feed.items"])`'])
    server = Site()
    yield server
    server.close()


def connect(project, **connector):
    project.configure(gateways=[{"node": "feed", "connector": connector}])


def test_a_failed_fetch_is_never_a_snapshot_and_an_empty_list_is(project, site):
    connect(project, type="http", url=site.url + "/list", select="$.rows", snapshot=True)
    good = site.pages["/list"] = Raw(200, {"rows": [{"id": "a"}]})
    project.cli("run")
    partly = Raw(200, {"rows": []}, {"link": '</missing>; rel="next"'})
    for bad, words in [
        (Raw(200, ""), "it is empty"),
        (Raw(404, "gone"), "answered 404"),
        (Raw(200, {"error": "busy"}), "finds nothing"),
        (Raw(200, {"rows": None}), "must be an object"),
        (Raw(200, '{"rows": []}', {"content-length": 99}), "Cannot fetch"),
        (partly, "answered 404"),
        (Raw(302, "", {"location": "http://localhost:1/list"}), "redirects at"),
    ]:
        site.pages["/list"] = bad
        assert project.cli("run", "--json", code=1).json["receipts"] == 0
        assert words in project.cli("status").out
    site.pages["/list"] = good
    assert project.cli("run", "--json").json["receipts"] == 0
    assert project.cli("status", "--json").json["sources"][0]["ok"]
    site.pages["/list"] = Raw(200, {"rows": []})
    project.cli("run")
    assert project.show("count") == {"n": 0}


def test_secrets_validators_and_a_changed_item(project, site):
    project.write(".env", "FEED_TOKEN=hunter2-secret")
    connect(
        project, type="http", url=site.url + "/list?t=${FEED_TOKEN}", headers={"authorization": "Bearer ${FEED_TOKEN}"}
    )
    site.pages["/list"] = Raw(
        200, [{"id": "a", "v": 1}], {"etag": '"1"', "last-modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
    )
    project.cli("run")
    assert project.cli("run", "--json").json["receipts"] == 0
    assert site.asked[1][1].items() >= {"if-none-match": '"1"', "authorization": "Bearer hunter2-secret"}.items()
    assert "if-modified-since" in site.asked[1][1]
    site.pages["/list"] = Raw(200, [{"id": "a", "v": 2}, 7], {"etag": '"2"'})
    assert "item 2: it must be an object" in project.cli("run", code=1).err
    assert project.show("feed", "--key", "a")["v"] == 2
    site.pages["/list"] = Raw(500, "")
    assert "hunter2" not in project.cli("run", code=1).text
    assert not any(b"hunter2" in path.read_bytes() for path in project.state.iterdir())


def test_pages_are_followed_and_the_cursor_moves_only_after_all_of_them(project, site):
    connect(project, type="http", url=site.url + "/new?since={cursor}", select="$.rows", next="$.next", cursor="$.upto")
    site.pages["/new"] = Raw(200, {"rows": [{"id": "a"}], "next": "/more", "upto": "1"})
    project.cli("run", code=1)
    site.pages["/more"] = Raw(200, {"rows": [{"id": "b"}], "next": None, "upto": "2 &"})
    project.cli("run")
    project.cli("run")
    assert [path for path, _ in site.asked if "new" in path] == ["/new?since=", "/new?since=", "/new?since=2%20%26"]
    assert project.show("count") == {"n": 2}


RSS = """<rss version="2.0"><channel><title>t</title><item><guid isPermaLink="false">g1</guid><title>Caf&#233;</title>
<pubDate>Thu, 01 Jan 2026 01:00:00 +0100</pubDate></item></channel></rss>"""
ATOM = '<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>urn:a</id><title>One</title></entry></feed>'
PAGE = '<ul><li id="x"> Open\n <b>now</b></li><li><a href="/two">Two</a></li></ul>'


@pytest.mark.parametrize(
    ("connector", "body", "items", "bad"),
    [
        ({"type": "rss"}, RSS, [{"id": "g1", "title": "Café", "published": "2026-01-01T00:00:00Z"}], RSS[:90]),
        ({"type": "atom"}, ATOM, [{"id": "urn:a", "title": "One"}], "<html>Sign in</html>"),
        (
            {"type": "page", "selector": "ul li"},
            PAGE,
            [{"id": "URL/two", "link": "URL/two", "text": "Two"}, {"id": "x", "text": "Open now"}],
            "<p>Down for now</p>",
        ),
    ],
    ids=["rss", "atom", "page"],
)
def test_feeds_and_pages(project, site, connector, body, items, bad):
    connect(project, url=site.url + "/it", snapshot=True, **connector)
    for content, code in ((body, 0), (bad, 1)):
        site.pages["/it"] = Raw(200, content, {"content-type": "application/xml"})
        project.cli("run", code=code)
        expected = [{name: value.replace("URL", site.url) for name, value in item.items()} for item in items]
        assert list(project.show("feed")["items"].values()) == expected


def test_a_python_plugin_is_given_its_cursor(project, site):
    plugin = (
        "async def fetch(poll):\n    n = int(poll.cursor or 0) + 1\n    return {'items': [{'id': n}], 'cursor': n}\n"
    )
    project.write("plugin.py", plugin)
    connect(project, type="python", function="plugin:fetch")
    project.cli("run")
    project.cli("run")
    assert list(project.show("feed")["items"]) == ["1", "2"]
    project.write("plugin.py", "def fetch(poll):\n    raise KeyError('oops')\n")
    assert "KeyError: 'oops' (at plugin.py:2)" in project.cli("run", code=1).err


def test_a_watched_folder_goes_on_beside_a_failing_source(project, site):
    project.gateway("other")
    sources = {"feed": {"type": "folder", "dir": "in"}, "other": {"type": "http", "url": site.url + "/list"}}
    project.configure(
        gateways=[{"node": n, "poll": "1d" if n == "feed" else "50ms", "connector": c} for n, c in sources.items()]
    )
    project.write("in/first.md", "# A note")
    with project.serving() as service:
        eventually(lambda: service.get("/health")["failingSources"] == ["other"])
        project.write("in/deep/rows.csv", "id,v\nr1,007\n")
        eventually(lambda: service.get("/nodes/count/truth") == {"n": 2})
        (project.folder / "in/first.md").unlink()
        eventually(lambda: service.get("/nodes/feed/truth") == {"items": {"r1": {"id": "r1", "v": "007"}}})
        site.pages["/list"] = Raw(200, [])
        eventually(lambda: service.get("/health")["ok"])


@pytest.mark.parametrize("polls", [["1", "12", "121"], ["1x", "2x", "1x"]], ids=["a log", "beside a bad item"])
def test_an_item_that_changes_back_is_a_change(project, site, polls):
    project.gateway(maintains=["#### items", "keyed by `id`", "latest by arrival"])
    connect(project, type="http", url=site.url + "/list")
    for poll in polls:
        site.pages["/list"] = Raw(200, [7 if v == "x" else {"id": "a", "v": v} for v in poll])
        project.cli("run", code=int("x" in poll))
    assert project.show("feed", "--key", "a")["v"] == "1"


def test_an_unchanged_body_is_read_again_under_an_edited_contract(project, site):
    connect(project, type="http", url=site.url + "/list.csv")
    site.pages["/list.csv"] = Raw(200, "id,v\na,5\n", {"etag": '"1"'})
    project.cli("run")
    project.gateway(maintains=["#### items", "keyed by `id`", "`v` (number)"])
    project.cli("run")
    assert project.show("feed", "--key", "a")["v"] == 5


def test_a_source_that_trips_a_parser_does_not_stop_the_others(project, site):
    project.gateway("other")
    site.pages["/page"] = Raw(200, '<li><a href="http://[your site]/">One</a></li>')
    site.pages["/list"] = Raw(200, [{"id": "a"}], {"link": '<http://[broken>; rel="next"'})
    project.write("plugin.py", "def fetch(poll):\n    raise OSError('no file caf\\udce9')\n")
    sources = [
        ("feed", {"type": "page", "url": site.url + "/page", "selector": "li"}),
        ("other", {"type": "http", "url": site.url + "/list"}),
        ("other", {"type": "python", "function": "plugin:fetch"}),
    ]
    project.configure(gateways=[{"node": n, "source_id": c["type"], "connector": c} for n, c in sources])
    assert [fault["source"] for fault in project.cli("run", "--json", code=1).json["sourceErrors"]] == [
        "http",
        "python",
    ]
    assert project.show("count") == {"n": 1}
