"""The text, dates, links and keys of feeds and pages, against a loopback server."""

import json

import pytest
from support.endpoint import Loopback, Raw
from support.evidence import command


@pytest.fixture
def poll(project):
    """Serves a body at /news/, where /news leads, and gives the gateway's items or the poll's report."""
    project.gateway()
    pages = {"/news": Raw(301, "", {"location": "/news/"})}
    server = Loopback(lambda path, headers, body: pages[path.partition("?")[0]])

    def poll(body, media="application/xml", **connector):
        pages["/news/"] = Raw(200, body, {"content-type": media})
        connector = {"type": "rss", "url": server.url + "/news?token=t", "snapshot": True} | connector
        project.configure(gateways=[{"node": "feed", "connector": connector}])
        if not (report := command(project, "run"))["ok"]:
            return json.dumps(report)
        return json.loads(json.dumps(command(project, "show", "feed")["items"]).replace(server.url, "SITE"))

    yield poll
    server.close()


def rss(*entries):
    return '<rss version="2.0"><channel>' + "".join(f"<item>{entry}</item>" for entry in entries) + "</channel></rss>"


DATES = {
    "Mon, 05 Jan 2026 10:00:00 CET": "2026-01-05T09:00:00Z",
    "Mon, 05 Jan 2026 10:00 +0530": "2026-01-05T04:30:00Z",
    "5 Jan 26 10:00:00 GMT+1": "2026-01-05T09:00:00Z",
    "Monday, January 5, 2026 10:00 PM EST": "2026-01-06T03:00:00Z",
    "Mon Jan 5 10:00:00 JST 2026": "2026-01-05T01:00:00Z",
    "2026-01-05T10:00:00.250-03:30": "2026-01-05T13:30:00Z",
    "2026-01-05T10:00:00Z": "2026-01-05T10:00:00Z",
    "2026-01-05": "2026-01-05T00:00:00Z",
    "2026-01-05 10:00:00": "2026-01-05T10:00:00",
    "Mon, 05 Jan 2026 10:00:00 IST": "Mon, 05 Jan 2026 10:00:00 IST",
    "Mon, 05 Jan 2026 10:00:00 Europe/Paris": "Mon, 05 Jan 2026 10:00:00 Europe/Paris",
    "yesterday": "yesterday",
}


def test_a_date_is_in_utc_only_if_its_zone_is_known(poll):
    items = poll(rss(*(f"<guid>{date}</guid><pubDate>{date}</pubDate>" for date in DATES)))
    assert {key: item["published"] for key, item in items.items()} == DATES


def test_links_are_resolved_and_keys_are_not(poll):
    entries = ["<guid>g1</guid><link>/notices/1</link>", "<link>a.html</link>", "<guid>/n/3</guid>", "<guid>4</guid>"]
    links = {key: item.get("link") for key, item in poll(rss(*entries)).items()}
    assert links == {"g1": "SITE/notices/1", "a.html": "SITE/news/a.html", "/n/3": "SITE/n/3", "4": None}
    entry = '<entry xml:base="2026/"><id>urn:a</id><link href="one"/></entry>'
    atom = f'<feed xmlns="http://www.w3.org/2005/Atom" xml:base="/blog/">{entry}</feed>'
    assert poll(atom) == {"urn:a": {"id": "urn:a", "link": "SITE/blog/2026/one"}}
    page = {"type": "page", "selector": "a"}
    assert poll('<a href="a.html">A</a>', **page)["1"]["link"] == "SITE/news/a.html"
    assert poll('<base href="../old/"><a href="a.html">A</a>', **page)["1"]["link"] == "SITE/old/a.html"


def test_entries_that_share_a_guid_all_arrive_and_keep_their_keys(poll):
    entries = [f"<guid>g</guid><title>{title}</title>" for title in ("One", "Two", "Two")]
    entries += [f"<link>/status</link><description>{text}</description>" for text in ("Down", "Up")]
    before = poll(rss(*entries, "<title>Bare</title>"))
    assert len(before) == 5
    after = poll(rss("<guid>g</guid><title>New</title>", "<title>Bare</title>", *reversed(entries)))
    assert len(after) == 6
    assert {key: after[key] for key in before} == before


def test_a_match_keeps_its_key_when_another_comes_before_it(poll):
    page = {"type": "page", "selector": "li"}
    rows = '<li>One</li><li>Two</li><li>Two</li><li><a href="/x">Three</a></li><li><a href="/x">Four</a></li>'
    before, after = poll(rows, **page), poll(f'<li>New</li><li><a href="/x">Five</a></li>{rows}', **page)
    assert (len(before), len(after)) == (5, 7)
    assert {key: after[key] for key in before} == before


@pytest.mark.parametrize(
    ("connector", "body", "declaration"),
    [
        ({}, rss("<guid>1</guid><title>Długa</title>"), '<?xml version="1.0" encoding="ISO-8859-2"?>'),
        ({"type": "page", "selector": "p"}, "<p>Długa</p>", '<meta charset="iso-8859-2">'),
        ({"type": "http", "format": "csv"}, "id,street\n1,Długa", None),
    ],
    ids=["feed", "page", "table"],
)
def test_a_charset_is_declared_or_set_and_never_guessed(poll, connector, body, declaration):
    saved = body.encode("iso-8859-2")
    assert "set `encoding`" in poll(saved, "text/plain", **connector)
    assert "Długa" in poll(saved, "text/plain; charset=ISO-8859-2", **connector)["1"].values()
    assert "Długa" in poll(saved, "text/plain; charset=utf-8", encoding="iso-8859-2", **connector)["1"].values()
    assert "Długa" in poll(body.encode(), "text/plain", **connector)["1"].values()
    if declaration:
        assert "Długa" in poll(declaration.encode() + saved, "text/plain", **connector)["1"].values()
