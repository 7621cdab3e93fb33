"""What `why` and `what-if` cost, by the size of the world and the length of its ledger.

Run it with `python tests/benchmarks/why.py`. Time is CPU time.
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.tree import readings, tree
from reactor.project.project import Project
from reactor.queries.why.answer import why


def cost_of_why(project):
    times = []
    with Project(project.folder).reading() as ledger:
        for _ in range(15):
            start = time.process_time()
            assert len(why(ledger, "root")["hops"]) == 5
            times.append(time.process_time() - start)
    return min(times)


async def row(folder, size, changes):
    """The reading that is asked about was last set by the first delivery."""
    project, items = tree(folder), readings(size)
    async with project.open() as r:
        await r.ingest("source", items)
        for start in range(0, changes, 100):
            await asyncio.gather(*(r.ingest("source", items[1] | {"value": -n}) for n in range(start, start + 100)))
        start = time.process_time()
        assert len((await r.what_if("source", items[50] | {"value": 0.5}))["certain"]) == 4
        seconds = time.process_time() - start
        await r.ingest("source", items[50] | {"value": 0.5})
    print(f"| {size:,} | {changes:,} | {1000 * cost_of_why(project):,.0f} ms | {1000 * seconds:,.0f} ms |")


async def main(folder):
    os.environ["REACTOR_CONFIG_DIR"] = str(folder / "config")
    print("| Readings | Deliveries in between | `why root` | `what-if` |")
    for size, changes in ((1000, 100), (1000, 50_000), (10_000, 100)):
        await row(folder / f"{size}-{changes}", size, changes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
