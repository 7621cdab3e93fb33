"""What the inspector's table costs at a million rows. Prints the table in docs/measurements.md.

python tests/benchmarks/table.py [ROWS]

The engine renders 1,000 instances. SQL then copies their truths and heads under new keys, each with a number and a
text of its own. A table reads only those, so the copies have no receipts, and this ledger does not verify.
"""

import asyncio
import random
import resource
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from support.project import Project

from reactor.inspector.inspector import Inspector
from reactor.inspector.question import Question
from reactor.inspector.table import Chosen
from reactor.inspector.views import answer
from reactor.ledger.sheet import Wanted
from reactor.project.archives import opened
from reactor.queries.table_files import format_named

RENDERED = 1000
KINDS = ["outage", "data leak", "payment problem", "question", "feature idea"]
WORDS = ["the", "checkout", "invoice", "export", "refund", "shop", "card", "fails", "since", "morning", "twice"]
COPIES = """
WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
INSERT INTO {} FROM copies, (SELECT * FROM {} WHERE node = 'triage' AND key GLOB 't*' AND key NOT GLOB '*-*')
"""
TRUTHS = """truths SELECT node, key || '-' || n, facet, item, CAST(json_set(CAST(value AS TEXT),
    '$.fields.amount', abs(random() % 1000000),
    '$.fields.problem', json_extract(CAST(value AS TEXT), '$.fields.problem') || ' ' || hex(randomblob(4))) AS BLOB)"""
HEADS = "heads SELECT kind, node, key || '-' || n, seq, status"


def ticket(chance, n):
    problem = " ".join(chance.choices(WORDS, k=10))
    return {"id": f"t{n}", "problem": problem, "kind": chance.choice(KINDS), "amount": chance.randrange(10**6)}


async def send(project, evidence):
    async with project.open(offline=True) as r:
        await r.ingest("feed", evidence)


def fill(project, rows):
    project.gateway()
    fields = ["`problem` = `item.problem`", f"`kind` (one of {', '.join(KINDS)}) = `item.kind`"]
    fields += ["`amount` = `item.amount`", "`urgent` = `item.kind == 'outage'`"]
    project.node("triage", requires=["each `feed.items`"], maintains=fields)
    chance = random.Random(1)
    asyncio.run(send(project, [ticket(chance, n) for n in range(RENDERED)]))
    with closing(sqlite3.connect(project.state / "ledger.sqlite")) as database, database:
        for into, table in ((TRUTHS, "truths"), (HEADS, "heads")):
            database.execute(COPIES.format(into, table), [rows // RENDERED - 1])


def measure(label, work):
    started = time.process_time()
    found = work()
    print(f"| {label} | {(time.process_time() - started) * 1000:,.0f} |", flush=True)
    return found


def main(project, rows):
    fill(project, rows)
    with opened(project.state) as reading:
        inspector = Inspector(project.state, "large", reading)

        def ask(view="table", offset=0, **wanted):
            question = Question(node="triage", offset=offset, wanted=Wanted(**wanted))
            while "copying" in (found := answer(inspector, view, question)):
                pass
            return found

        def download():
            with reading() as ledger:
                question = Question(node="triage", wanted=Wanted(among={"kind": ["outage"]}))
                return sum(map(len, format_named("csv").write(Chosen(inspector.sheets, ledger, question))))

        print("| Step | CPU, ms |\n|---|--:|")
        assert measure("laying it out, once for each server", ask)["total"] == rows
        measure("the next page", lambda: ask(offset=50))
        measure("the last page", lambda: ask(offset=rows))
        measure("a filter on a choice, with all counts", lambda: ask(among={"kind": ["outage"]}))
        measure("a filter on a state", lambda: ask(marks=["corrected"]))
        measure("the first sort by a column", lambda: ask(sort="amount"))
        measure("that column again, downwards", lambda: ask(sort="-amount"))
        measure("a comparison", lambda: ask(having={"amount": ">990000"}))
        measure("a search for two words", lambda: ask(search="refund abc"))
        measure("its next page", lambda: ask(search="refund abc", offset=50))
        measure("the first queue for review", lambda: ask("queue"))
        measure("the queue again", lambda: ask("queue"))
        measure("a fifth of the rows as CSV", download)
        print(f"\nThe process took {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB at most.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Project(Path(scratch, "large")), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
