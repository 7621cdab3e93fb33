"""What a query of the reasoning memory costs, by the size of the memory and of the answer.

Run it with `python tests/benchmarks/memory.py`. Work is counted in SQLite's instructions, and time is CPU time.
"""

import asyncio
import os
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from reactor.ledger.memory import Store
from reactor.memory import queries
from reactor.memory.memory import Memory
from reactor.memory.recall import recall
from reactor.project.project import Project

QUERIES = {
    "why": lambda store: queries.why(store, "step 0.4"),
    "what-if": lambda store: queries.what_if(store, "step 0.0"),
    "tensions": lambda store: queries.tensions(store, "axis 0"),
    "blocked": lambda store: queries.blocked(store, datetime.now(UTC)),
    "alternatives": lambda store: queries.alternatives(store, "question 0"),
    "recall": lambda store: recall(store, datetime.now(UTC), 100),
    "recall by recency": lambda store: recall(store, datetime.now(UTC), 100, "recency"),
    "recall by frequency": lambda store: recall(store, datetime.now(UTC), 100, "frequency"),
}


def cluster(n):
    """Ten nodes: a decided question, a tension and a chain of causes."""
    decided = '[decided(rationale: "it fits", on: "2026-01-01")]'
    chain = " -> ".join(f"step {n}.{step}" for step in range(5))
    return f"? question {n}\n  {decided} || yes {n}\n    ><[axis {n}] cost {n}\n  || no {n}\n{chain}\nremark {n}\n"


async def filled(folder, nodes, more=""):
    folder.mkdir()
    project = Project(folder)
    await Memory(project).import_(
        more + '[blocked(reason: "r")] step 0.0\n' + "".join(map(cluster, range(nodes // 10)))
    )
    return project


def work(project, query):
    steps = []
    with project.reading() as ledger:
        query(Store(ledger))
        ledger._connection.set_progress_handler(lambda: steps.append(1), 1)
        query(Store(ledger))
    return len(steps)


def milliseconds(project, query):
    times = []
    with project.reading() as ledger:
        for _ in range(15):
            start = time.process_time()
            query(Store(ledger))
            times.append(time.process_time() - start)
    return 1000 * min(times)


def row(name, runs):
    print(f"| {name} |", " | ".join(f"{milliseconds(*run):.2f} ms, {work(*run):,}" for run in runs), "|")


async def main(folder):
    os.environ["REACTOR_CONFIG_DIR"] = str(folder / "config")
    projects = [await filled(folder / str(size), size) for size in (100, 1000, 10_000)]
    print("| The same answer, among | 100 nodes | 1,000 | 10,000 |")
    for name, query in QUERIES.items():
        row(name, [(project, query) for project in projects])
    start = time.process_time()
    chained = await filled(folder / "chained", 9000, " -> ".join(f"link {n}" for n in range(1001)) + "\n")
    seconds = time.process_time() - start
    print("| Among 10,000 nodes, an answer of | 10 | 100 | 1,000 |")
    row("why", [(chained, lambda store, n=n: queries.why(store, f"link {n}")) for n in (10, 100, 1000)])
    row("what-if", [(chained, lambda store, n=n: queries.what_if(store, f"link {1000 - n}")) for n in (10, 100, 1000)])
    row("recall by relevance", [(chained, lambda store: recall(store, datetime.now(UTC), 100, "relevance", "cost 7"))])
    print(f"Importing 10,000 nodes: {seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
