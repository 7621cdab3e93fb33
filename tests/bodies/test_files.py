"""Files that a render publishes beside its truth."""

import urllib.request

import pytest

RENDER = """
def page(ctx):
    ctx.publish("reports/é.html", f"<b>{ctx.item['text']}</b>")
    ctx.publish("logo.bin", bytes(range(256)))
    return {"size": len(ctx.item["text"]) or "empty"}
"""


@pytest.fixture
def pages(project):
    project.gateway()
    project.write("renders.py", RENDER)
    project.node(
        "page", requires=["each `feed.items`"], maintains=["`size` (integer)"], runtime=["`python`: renders:page"]
    )
    return project


async def test_files_follow_the_truth_that_they_came_with(pages):
    async with pages.open() as r:
        for text in ("one", "two", "one"):
            await r.ingest("feed", {"id": "a", "text": text})
            assert r.files("page", "a") == {"reports/é.html": f"<b>{text}</b>".encode(), "logo.bin": bytes(range(256))}
        assert r.ledger.all()[-1]["reuses"]
        assert (await r.ingest("feed", {"id": "a", "text": ""})).failed == ["page[a]"]
        assert r.files("page", "a")["reports/é.html"] == b"<b>one</b>"
        second = [receipt["seq"] for receipt in r.ledger.all() if receipt["node"] == "page[a]"][1]
    assert pages.cli("files", "page[a]", "reports/é.html", "--at", second).out == "<b>two</b>"
    assert "Did you mean `logo.bin`" in pages.cli("files", "page[a]", "logo.bim", code=1).err

    pages.cli("prune", "--older-than", "1ms")
    assert b"<b>two</b>" not in (pages.state / "ledger.sqlite").read_bytes()
    assert pages.replays()
    with pages.serving() as service:
        assert sorted(service.get("/nodes/page/files?key=a")["files"]) == ["logo.bin", "reports/é.html"]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(service.url + "/nodes/page/files?key=a&name=reports/%C3%A9.html") as response:
            assert response.read() == b"<b>one</b>"
            assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''%C3%A9.html"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        *((name, "x", "cannot name") for name in ("../up", "/etc/x", "a/../b", "", "a\nb", "a/", "c:x", "a\\b")),
        ("a", 7, "text or bytes"),
        ("a", b"x" * (17 << 20), "16 MiB"),
    ],
    ids=lambda value: repr(value)[:12],
)
async def test_a_file_that_cannot_be_published_fails_the_render(project, name, content, cause):
    project.node("page", maintains=["`ok` (boolean)"])
    async with project.open(renders={"page": lambda ctx: ctx.publish(name, content) or {"ok": True}}) as r:
        assert cause in r.ledger.all()[0]["reason"]
        assert r.truth("page") is None
