"""State that does not fit the cache: its indexes, its prunes, and what a start reads of it."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from support.asking import ask, audit

from reactor import StateError

COUNT = 250


def orders(project, *rules):
    project.gateway(maintains=["#### items", "keyed by `id`", "latest by `at`", *rules])
    project.node("line", requires=["each `feed.items`"], maintains=["`v` = `item.v`"])
    project.node("total", requires=["`line`"], maintains=["`sum` = `sum(values(inputs.line).map(x, x.v))`"])


def send(project, *deliveries):
    async def run():
        async with project.open() as r:
            for delivery in deliveries:
                await r.ingest("feed", delivery)
            return r.truth("total")["sum"]

    return asyncio.run(run())


def order(n, v=1, at=1):
    return {"id": f"o{n}", "v": v, "at": at, "text": "word " * 1000}


def change(project, *statements):
    with closing(sqlite3.connect(project.state / "ledger.sqlite")) as ledger, ledger:
        return [ledger.execute(statement).fetchall() for statement in statements]


def test_a_large_prune_replays_and_an_edited_gateway_still_knows_what_was_deleted(project, small_cache, tmp_path):
    orders(project)
    assert send(project, list(map(order, range(COUNT))), {"id": "o0", "at": 5, "_deleted": True}) == COUNT - 1
    assert ask(project, "prune", "--older-than", "1ms", "--json").json["status"] == "pruned"
    assert change(project, "SELECT count(*) > 1 FROM entries WHERE kind = 'prune'") == [[(1,)]]
    pruned_at = ask(project, "receipts", "verify", "--json").json["pruned"]["until"]
    assert send(project, order(0, at=2), order(1, v=11, at=2)) == COUNT + 9
    orders(project, "`double` = `item.v * 2`")
    assert send(project) == COUNT + 9
    assert project.show("feed")["items"]["o1"]["double"] == 22
    then = ask(project, "show", "feed", "--at", pruned_at, "--json").json["items"]
    assert then == {f"o{n}": order(n) for n in range(1, COUNT)}
    ask(project, "receipts", "export", export := tmp_path / "export.jsonl")
    assert [audit(ledger, replay=True)["unsettled"] for ledger in (project.state, export)] == [[], []]

    change(project, "UPDATE entries SET data = replace(data, '\"v\":1', '\"v\":2') WHERE kind = 'prune'")
    assert "base state" in audit(project.state, replay=False)["error"]["message"]


def test_indexes_that_are_lost_are_built_again(project, small_cache):
    orders(project)
    send(project, list(map(order, range(60))))
    change(project, "DROP TABLE derived", "DROP TABLE derived_maps")
    assert ask(project, "what-if", "feed", "--data", '{"id": "o1", "v": 1, "at": 2}', "--json").json["certain"] == [
        "feed",
        "line[o1]",
    ]
    assert send(project, order(7, v=3, at=2)) == 62
    assert audit(project.state, replay=True)["unsettled"] == []


@pytest.mark.parametrize("row", ["node = 'line' AND key = 'o7'", "node = 'feed' AND item = 'o7'"])
def test_a_start_reads_no_item_and_one_that_was_edited_is_refused_when_it_is_read(project, row):
    orders(project)
    send(project, list(map(order, range(60))))
    change(project, f"UPDATE truths SET value = CAST(replace(value, '\"v\":1', '\"v\":9') AS BLOB) WHERE {row}")
    assert send(project, order(8, v=2, at=2)) == 61
    project.node("other", requires=["each `feed.items`", "each `line`"], maintains=["`v` = `item.v + inputs.line.v`"])
    with pytest.raises(StateError, match="does not match its receipt"):
        send(project)
