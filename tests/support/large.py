"""Two large ledgers, and a walk through each in the inspector that gives the size of the largest answer."""

import json
import lzma
import re

from playwright.sync_api import expect

from support.project import shared

SIZES = "performance.getEntriesByType('resource').filter(r => r.name.includes('/views/')).map(r => r.decodedBodySize)"


async def wildfires(project, endpoint, every=1):
    project.copy(shared("acceptance/wildfires"))
    with lzma.open(shared("data/calfire-2021-08.jsonl.xz"), "rt") as file:
        polls = [json.loads(line)["Incidents"] for line in file.readlines()[::every]]
    endpoint.script = lambda seen: {"brief": "b"} if "brief" in seen.schema["properties"] else {"text": {"line": "l"}}
    async with project.open() as r:
        for poll in polls:
            await r.ingest("incidents", poll, snapshot=True)
    return polls


def tour_wildfires(page, url, polls):
    page.goto(f"{url}/#node=fire-status")
    expect(page.locator('.box[data-node="fire-status"]')).to_contain_text(f"{len(polls[-1])} keys")
    page.get_by_label("Search keys").fill("dixie")
    expect(page.locator(".rows tbody tr")).to_contain_text(["Dixie"])
    page.goto(f"{url}/#node=incidents&at=4")
    expect(page.locator(".rows tbody tr")).to_have_count(len(polls[0]))
    page.goto(f"{url}/#view=spend")
    expect(page.locator(".card", has_text="Waste")).to_contain_text("PercentContained")
    return max(page.evaluate(SIZES))


async def many_keys(project, keys):
    project.gateway("source")
    project.node("leaf", requires=["each `source.items`"], maintains=["`v` = `item.value`"])
    async with project.open(offline=True) as r:
        await r.ingest("source", [{"id": f"r{n}", "value": n} for n in range(keys)])
        await r.ingest("source", {"id": "r15", "value": 1.5})


def tour_keys(page, url, keys):
    body = page.locator(".panel-body")
    page.goto(f"{url}/#node=source")
    expect(body.locator(".pager")).to_have_text(f"1–50 of {keys:,}")
    page.get_by_label("Search items").fill("1.5")
    expect(page.locator(".rows a.open")).to_have_text(["r15"])
    page.goto(f"{url}/#node=leaf")
    expect(page.get_by_label("Search keys")).to_be_visible()
    body.get_by_label("Next page").click()
    expect(body.locator(".pager")).to_have_text(f"51–100 of {keys:,}")
    for place in ("receipt=3", "receipt=4"):
        page.goto(f"{url}/#{place}")
        expect(page.locator(".panel h2")).to_contain_text(f"#{place[-1]}")
        expect(body).to_contain_text(re.compile(r"\d{3} more"))
    page.goto(f"{url}/#node=source&tab=changes&since=1")
    page.get_by_text("Show it").click()
    expect(body).to_contain_text(re.compile(r"\d{3} more"))
    return max(page.evaluate(SIZES))
