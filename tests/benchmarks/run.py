"""Runs every benchmark that needs no model, prints the tables of docs/measurements.md, and draws its plot.

pip install -e ".[bench]" && python tests/benchmarks/run.py [--quick] [TABLE...]
"""

import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from support.project import REACTOR, ROOT

from benchmarks import cost, folders, lookups, scale, tree

QUICK = "--quick" in sys.argv
LARGE, LONG = (10_000, 30_000) if QUICK else (100_000, 1_000_000)
HEADER = "\n| Measure | Figures | Ratio | Target | |\n|---|---|---|---|---|"
WITH_STATUS = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read()))
from reactor.cli.main import main
main()
"""
MANY = 20_000 if QUICK else 200_000
SIZES = sorted({100, 1000, 10_000, LARGE})


def alone(function, *arguments):
    """In a fresh process, so that no measurement warms or crowds another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def middle(function, folder, *arguments, runs=3, fresh=True):
    results = [alone(function, Path(f"{folder}-{n}") if fresh else folder, *arguments) for n in range(runs)]
    return {name: statistics.median(result[name] for result in results) for name in results[0]}


def commands(project, runs=31):
    """In turns, so that the machine's slow moments fall on all alike."""
    (project / "reactor.yml").write_text("state: {dir: .reactor}\n")
    lines = [
        [sys.executable, "-c", "import typer, rich"],
        [*REACTOR, "--help"],
        [*REACTOR, "status"],
        [*REACTOR, "show", "root"],
    ]

    def once(command):
        start = time.perf_counter()
        subprocess.run(command, cwd=project, check=True, capture_output=True)
        return time.perf_counter() - start

    imports, *times = map(statistics.median, zip(*([once(line) for line in lines] for _ in range(runs)), strict=True))
    for name, took in zip(("--help", "status", "show"), times, strict=True):
        against(f"`reactor {name}`, against importing typer and rich", took, imports, 2)


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def ms(seconds):
    return f"{seconds * 1000:,.{0 if seconds > 0.1 else 1}f} ms"


def microseconds(seconds):
    return f"{seconds * 1e6:.0f} µs"


def row(measure, figures, ratio, target, at_least=False):
    met = ratio >= target if at_least else ratio <= target
    bound = f"{'at least' if at_least else 'at most'} {target:g}×"
    print(f"| {measure} | {figures} | {ratio:,.2f}× | {bound} | {'met' if met else '**missed**'} |", flush=True)


def against(measure, ours, base, target, show=ms):
    row(measure, f"{show(ours)} against {show(base)}", ours / base, target)


def speed(scratch):
    print(HEADER)
    ours, theirs = (
        middle(tree.on_reactor, scratch / "ours", 1000, True),
        middle(tree.on_langgraph, scratch / "lg", 1000),
    )
    for name, measure, target in (("one", "one change", 100), ("cold", "cold start", 2)):
        figures = f"{ms(ours[name])}; LangGraph {ms(theirs[name])}"
        row(f"{measure}, N = 1,000", figures, theirs[name] / ours[name], target, at_least=True)

    flat = {n: middle(tree.on_reactor, scratch / f"flat{n}", n, False, runs=3 if n <= 1000 else 1) for n in SIZES}
    large, small, versus = flat[LARGE], flat[1000], f"N = {LARGE:,} against 1,000"
    against(f"one change, {versus}", large["one"], small["one"], 2)
    against("its ledger bytes", large["bytes"], small["bytes"], 2, "{:,.0f}".format)
    against(
        f"cold start for each key, {versus}",
        large["cold"] / LARGE,
        small["cold"] / 1000,
        2,
        microseconds,
    )
    against("its peak memory", large["memory"], 1e9, 1, megabytes)

    separate(scratch, theirs["one"])

    grown = {
        count: alone(tree.grow, scratch / f"long{count}", 300, count)["receipts"] for count in (1000, 20_000, LONG)
    }
    proof(scratch / "long20000", grown[20_000], scratch / "long1000", grown[1000])
    long, short = (middle(tree.restart, scratch / f"long{count}", 300, fresh=False) for count in (LONG, 1000))
    against(f"one change, {grown[LONG]:,} receipts against {grown[1000]:,}", long["one"], short["one"], 2)
    against("restart, the same", long["restart"], short["restart"], 2)

    against(
        "64 renders of 50 ms at concurrency 32, against the ideal",
        alone(tree.parallel, scratch / "side")["time"],
        0.1,
        1.5,
    )
    commands(scratch / "ours-0")
    print()
    peers = {n: alone(tree.on_langgraph, scratch / f"lg{n}", n)["one"] for n in (100, 300)} | {1000: theirs["one"]}
    return {n: figures["one"] for n, figures in flat.items()}, peers


def separate(scratch, peer):
    """In turns, as for the commands."""
    rounds = [{n: alone(tree.separate_files, scratch / f"files{n}-{r}", n) for n in (250, 1000)} for r in range(3)]
    rounds += [{n: alone(tree.restart, scratch / f"files{n}-0") for n in (250, 1000)} for _ in range(7)]

    def median(name, n):
        return statistics.median(figures[n][name] for figures in rounds if name in figures[n])

    for name, measure in (("compile", "compile"), ("restart", "warm restart")):
        many, few = median(name, 1000) / 1000, median(name, 250) / 250
        against(f"{measure} for each file, 1,000 leaf files against 250", many, few, 1.25, microseconds)
    one = median("one", 1000)
    row("one change, 1,000 leaf files", f"{ms(one)}; LangGraph {ms(peer)}", peer / one, 100, at_least=True)


def proof(long, receipts, short, few):
    def verify(folder):
        start = time.perf_counter()
        command = [sys.executable, "-c", WITH_STATUS, "receipts", "verify", "--project", folder]
        done = subprocess.run(command, check=True, capture_output=True, text=True)
        return time.perf_counter() - start, tree.peak_memory(done.stdout)

    def check():
        key, message = Ed25519PrivateKey.generate(), b"m" * 80
        public, signature, start = key.public_key(), key.sign(message), time.perf_counter()
        for _ in range(receipts):
            public.verify(signature, message)
        return (time.perf_counter() - start) / receipts

    took, memory, bare = map(statistics.median, zip(*((*verify(long), check()) for _ in range(5)), strict=True))
    least = verify(short)[1]
    measure = f"`receipts verify` for each of {receipts:,} receipts, against one Ed25519 check"
    against(measure, took / receipts, bare, 1.5, microseconds)
    against(f"its peak memory, against {few:,} receipts", memory, least, 1.5, megabytes)


def beside_cocoindex(scratch):
    """In turns, as for the commands."""
    print(HEADER)
    peers = lookups.on_reactor, lookups.on_cocoindex
    rounds = [[alone(peer, scratch / f"{peer.__name__}{n}") for peer in peers] for n in range(3)]
    measures = {"cold": ("cold", 2), "same": ("the same snapshot again", 10)}
    measures |= {"item": ("one item edited", 1.5), "row": ("one lookup row edited", 40)}
    for name, (measure, target) in measures.items():
        ours, theirs = (statistics.median(results[side][name] for results in rounds) for side in (0, 1))
        row(measure, f"{ms(ours)}; CocoIndex {ms(theirs)}", theirs / ours, target, at_least=True)


def growth(scratch):
    print(HEADER)
    many, few = (alone(lookups.on_reactor, scratch / f"rows{n}", n, ["row"])["row"] for n in (LARGE, 1000))
    against(f"one lookup row edited, with 50 matches among {LARGE:,} items against 1,000", many, few, 2)
    edited, idle = folders.edited_file(scratch / "edited"), folders.idle_run(scratch / "idle")
    against(
        "ledger bytes for one edited file among 10,000, against the file's",
        edited["bytes"],
        edited["file"],
        5,
        "{:,.0f}".format,
    )
    against("CPU for a `run` over 2,661 unchanged YAML files, against no source", idle["idle"], idle["no source"], 1.5)
    large, small = held(scratch, MANY, 512e6, totals=True), scale.loaded(scratch / "orders", MANY // 100)[0]
    versus = f"{MANY:,} items against {MANY // 100:,}"
    rounds = [[scale.commands(project, n) for project in (large, small)] for n in range(7)]
    for name in rounds[0][0]:
        against(
            f"CPU for {name}, {versus}",
            *(statistics.median(times[side][name] for times in rounds) for side in (0, 1)),
            2,
        )
    rounds = [[alone(scale.one_change, project.folder, n) for project in (large, small)] for n in range(3)]
    against(f"one change through the totals, {versus}", *map(statistics.median, zip(*rounds, strict=True)), 2)


def held(scratch, count, most, totals):
    project, took, memory = scale.loaded(scratch / f"orders{count}", count, totals)
    against(f"peak memory to load {count:,} items, in {took:,.0f} s of CPU", memory, most, 1, megabytes)
    took, memory = scale.command(project, "replay")
    against(f"peak memory to replay them, in {took:,.0f} s of CPU", memory, most, 1, megabytes)
    return project


def million(scratch):
    print(HEADER)
    held(scratch, 5 * MANY, 1e9, totals=False)


def tokens(scratch):
    fires = alone(cost.wildfires, scratch / "fires")
    print("| Strategy | Calls | Request bytes |\n|---|---|---|")
    for name, sent in fires.items():
        print(f"| {name} | {sent['calls']:,} | {sent['bytes']:,} |")
    print("\n| Items changed | Calls | Least possible |\n|---|---|---|")
    for percent, counted in alone(cost.sweep, scratch / "sweep").items():
        print(f"| {percent}% | {counted['calls']} | {counted['least']} |")
    return fires


def plot(ours, peers, fires):
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    for label, times, colour in (("LangGraph", peers, "#8a8a8a"), ("Reactor", ours, "#1f6fd0")):
        left.loglog(list(times), [seconds * 1000 for seconds in times.values()], "o-", color=colour, label=label)
    left.set(title="Time for one changed reading", xlabel="readings", ylabel="milliseconds")
    left.legend(frameon=False)
    colours = ["#1f6fd0" if name == "Reactor" else "#8a8a8a" for name in fires]
    right.bar_label(
        right.barh(list(fires), [sent["calls"] for sent in fires.values()], color=colours), fmt="{:,.0f}", padding=3
    )
    right.set(title="Model calls for a month of wildfire polls", xticks=[])
    right.margins(x=0.15)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/measurements.png", dpi=110)


TABLES = speed, beside_cocoindex, growth, million, tokens

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REACTOR_CONFIG_DIR"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        wanted = [table for table in TABLES if table.__name__ in sys.argv] or TABLES
        results = {table: table(Path(folder)) for table in wanted}
    if not QUICK and {speed, tokens} <= results.keys():
        plot(*results[speed], results[tokens])
