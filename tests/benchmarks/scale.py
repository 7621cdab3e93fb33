"""What grows with the number of items, and what does not. The items have 1 kB, and every command is a fresh process."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time

from support.project import REACTOR, Project

from benchmarks.tree import peak_memory
from reactor import reactor

WORDS = "lorem ipsum " * 78
WITH_PEAK = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
from reactor.cli.main import main
main()
"""


def order(n, price=None):
    return {"id": f"o{n}", "group": f"g{n % 4}", "price": n % 9973 / 100 if price is None else price, "text": WORDS}


def command(project, *arguments, stdin=""):
    """The CPU seconds and the peak bytes of one command."""
    start, line = sum(os.times()[2:4]), [sys.executable, "-c", WITH_PEAK, *map(str, arguments)]
    done = subprocess.run(line, cwd=project.folder, input=stdin, text=True, capture_output=True)
    assert not done.returncode, done.stdout[-2000:] + done.stderr[-4000:]
    return sum(os.times()[2:4]) - start, peak_memory(done.stderr)


def shown(project, unit):
    return json.loads(subprocess.check_output([*REACTOR, "show", unit, "--json"], cwd=project.folder))


def loaded(folder, count, totals=True):
    """A gateway and a keyed node over it, with `totals` of all its instances and of each of four groups."""
    project = Project(folder)
    project.gateway()
    project.node("line", requires=["each `feed.items`"], maintains=["`group` = `item.group`", "`price` = `item.price`"])
    for name, need, items in (
        ("total", "`line`", "inputs.line"),
        ("group", "each `line` by `item.group`", "item"),
    ) * totals:
        fields = [f"`dear` = `size(values({items}).filter(x, x.price > 50))`"]
        fields += [f"`{tally}` = `{tally}(values({items}).map(x, x.price))`" for tally in ("sum", "max")]
        project.node(name, requires=[need], maintains=fields)
    with (file := folder / "orders.jsonl").open("w") as out:
        out.writelines(json.dumps(order(n)) + "\n" for n in range(count))
    took, memory = command(project, "ingest", "feed", file)
    file.unlink()
    assert shown(project, f"line[o{count - 1}]")["price"] == order(count - 1)["price"]
    assert not totals or shown(project, "total")["sum"] == sum(n % 9973 for n in range(count)) / 100
    return project, took, memory


def commands(project, round_):
    """The CPU seconds of each."""
    change = json.dumps(order(round_, price=round_ + 0.5))
    return {
        "`what-if`": command(project, "what-if", "feed", "--data", change)[0],
        "one change from the command line": command(project, "ingest", "feed", "-", stdin=change)[0],
        "a restart": command(project, "run")[0],
    }


def one_change(folder, round_):
    """The median seconds in a process that is running, through the keyed node and both totals."""

    async def run():
        times = []
        async with reactor(folder, offline=True) as r:
            for n in range(200):
                start = time.perf_counter()
                assert len((await r.ingest("feed", order(n * 7, price=n + round_ + 0.25))).rendered) == 4
                times.append(time.perf_counter() - start)
        return statistics.median(times)

    return asyncio.run(run())
