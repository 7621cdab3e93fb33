"""Tickets that each look up an account, on Reactor and on CocoIndex. Each function is one fresh process."""

import asyncio
import os
import random
import sqlite3
import statistics
import time
from contextlib import closing
from dataclasses import dataclass

from support.project import Project

TICKETS, ACCOUNTS = 10_000, 200
ROUNDS = {"same": 5, "item": 200, "row": 5}


def workload(tickets=TICKETS, accounts=ACCOUNTS):
    return (
        [{"id": f"t{n}", "account": f"a{n % accounts}", "body": f"ticket {n}"} for n in range(tickets)],
        [{"id": f"a{n}", "tier": "free"} for n in range(accounts)],
    )


def line(ticket, account):
    return f"{account['tier']}: {ticket['body']}"


async def timed(tickets, accounts, steps):
    """The median time of each step, which takes what was edited and returns once the result is stored."""
    rng, times = random.Random(1), {}
    for name, step in steps.items():
        for round_ in range(ROUNDS[name]):
            edited = rng.choice(accounts if name == "row" else tickets)
            edited |= {"row": {"tier": f"tier {round_}"}, "item": {"body": f"edit {round_}"}}.get(name, {})
            start = time.perf_counter()
            await step(edited)
            times.setdefault(name, []).append(time.perf_counter() - start)
    return {name: statistics.median(took) for name, took in times.items()}


def expected(tickets, accounts):
    by_id = {account["id"]: account for account in accounts}
    return {ticket["id"]: line(ticket, by_id[ticket["account"]]) for ticket in tickets}


def on_reactor(folder, count=TICKETS, steps=("same", "item", "row")):
    """The function is Python, as it is for CocoIndex. Each account has 50 tickets."""
    import jsonschema  # noqa: F401 (importing is not timed)

    from reactor import reactor

    project, (tickets, accounts) = Project(folder), workload(count, count * ACCOUNTS // TICKETS)
    project.gateway("inbox")
    project.gateway("crm")
    needs = ["each `items` from `inbox`", "`items` from `crm` where `item.id == this.account`"]
    project.node("triage", requires=needs, maintains=["`line` (string)"])

    async def triage(ctx):
        return {"line": line(ctx.item, ctx.inputs["crm.items"][ctx.item["account"]])}

    async def run():
        start = time.perf_counter()
        async with reactor(folder, offline=True, renders={"triage": triage}) as r:
            await r.ingest("crm", accounts)
            await r.ingest("inbox", tickets, snapshot=True)
            cold = time.perf_counter() - start
            all_steps = {
                "same": lambda _: r.ingest("inbox", tickets, snapshot=True),
                "item": lambda ticket: r.ingest("inbox", ticket),
                "row": lambda account: r.ingest("crm", account),
            }
            times = await timed(tickets, accounts, {name: all_steps[name] for name in steps})
            assert {key: truth["line"] for key, truth in r.truth("triage").items()} == expected(tickets, accounts)
        return times | {"cold": cold}

    return asyncio.run(run())


@dataclass
class Row:
    id: str
    line: str


def on_cocoindex(folder):
    """Live, with a SQLite target. Each ticket is a memoized component, which is given just its own account.

    It has no index from an account to its tickets, so an edited account is followed by a pass over them all.
    """
    os.environ["COCOINDEX_DISABLE_USAGE_TRACKING"] = "1"
    import cocoindex as coco
    from cocoindex.connectors import sqlite

    folder.mkdir()
    (tickets, accounts), database = workload(), coco.ContextKey[sqlite.ManagedConnection]("database")
    by_id = {account["id"]: account for account in accounts}

    def with_account(ticket):
        return ticket["id"], (dict(ticket), dict(by_id[ticket["account"]]))

    class Inbox:
        async def __aiter__(self):
            for ticket in tickets:
                yield with_account(ticket)

        async def watch(self, feed):
            async def one(ticket):
                await (await feed.update(*with_account(ticket))).ready()

            await feed.update_all()
            cold = time.perf_counter() - start
            await feed.mark_ready()
            steps = {"same": lambda _: feed.update_all(), "item": one, "row": lambda _: feed.update_all()}
            results.update(await timed(tickets, accounts, steps), cold=cold)

    @coco.lifespan
    def lifespan(builder):
        builder.settings.db_path = folder / "state"
        builder.provide(database, sqlite.connect(folder / "target.sqlite", load_vec=False))
        yield

    @coco.fn(memo=True)
    async def triage(pair, table):
        table.declare_row(row=Row(pair[0]["id"], line(*pair)))

    @coco.fn
    async def main():
        schema = await sqlite.TableSchema.from_class(Row, primary_key=["id"])
        await coco.mount_each(triage, Inbox(), await sqlite.mount_table_target(database, "triage", schema))

    results, start = {}, time.perf_counter()
    coco.App("lookups", main).update_blocking(live=True)
    with closing(sqlite3.connect(folder / "target.sqlite")) as target:
        assert dict(target.execute("SELECT id, line FROM triage")) == expected(tickets, accounts)
    return results
