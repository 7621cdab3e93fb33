"""What a watched folder costs when little or nothing in it has changed, and what a large load takes.

python tests/benchmarks/folders.py [ITEMS]
"""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from support.project import REACTOR, Project
from support.sources import connect

WORDS = "lorem ipsum " * 80


def command(project, *arguments):
    """The CPU seconds and the peak megabytes of one command."""
    process = subprocess.Popen(
        [*REACTOR, *map(str, arguments)], cwd=project.folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = status
    assert not status
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def watched(folder, files):
    """A project that has read a folder of YAML files of 1 kB."""
    project = Project(folder)
    project.gateway()
    connect(project, {"type": "folder", "dir": "in"})
    for n in range(files):
        project.write(f"in/{n}.yml", f"id: k{n}\ntags: [a, b]\ntext: {WORDS}\n")
    time.sleep(2.1)  # until the files' times can vouch for them
    command(project, "run")
    return project


def edited_file(folder, files=10_000):
    """`bytes` is the size of the ledger's new entries, with their evidence and patches."""

    def size():
        with closing(sqlite3.connect(project.state / "ledger.sqlite")) as ledger:
            return ledger.execute("SELECT total(length(body)) + total(length(data)) FROM entries").fetchone()[0]

    project = watched(folder, files)
    before, file = size(), project.write("in/7.yml", f"id: k7\ntags: [c]\ntext: {WORDS}\n")
    seconds, _ = command(project, "run")
    return {"bytes": size() - before, "file": file.stat().st_size, "seconds": seconds}


def idle_run(folder, files=2_661, runs=5):
    """CPU seconds of a `run` over an unchanged folder, and in turns with it of one with no source and no evidence."""
    project, bare = watched(folder / "watched", files), Project(folder / "bare")
    bare.gateway()
    command(bare, "run")
    times = [[command(one, "run")[0] for one in (project, bare)] for _ in range(runs)]
    idle, no_source = map(statistics.median, zip(*times, strict=True))
    return {"idle": idle, "no source": no_source, "ratio": idle / no_source}


def large_load(folder, kind, items=1_000_000):
    """Items of 1 kB from `csv`, `jsonl` or `sql`, and then a snapshot that lacks one in a hundred."""
    project, file, found = Project(folder), folder / f"items.{kind}", {}
    project.gateway(maintains=["#### items", "keyed by `id`", "`n` (number)"])
    if kind == "sql":
        connect(project, {"type": "sql", "url": f"sqlite:///{file.name}", "query": "select * from items"})
    for name, every in (("load", 1), ("snapshot", 100)):
        rows = ((f"k{n}", n, WORDS) for n in range(items) if every == 1 or n % every)
        file.unlink(missing_ok=True)
        if kind == "sql":
            with closing(sqlite3.connect(file)) as database, database:
                database.execute("create table items (id, n, text)")
                database.executemany("insert into items values (?, ?, ?)", rows)
        else:
            with file.open("w") as out:
                out.write("id,n,text\n" * (kind == "csv"))
                for key, n, text in rows:
                    print(
                        f"{key},{n},{text}" if kind == "csv" else json.dumps({"id": key, "n": n, "text": text}),
                        file=out,
                    )
        arguments = ["run"] if kind == "sql" else ["ingest", "feed", file, "--snapshot"]
        found[f"{name} seconds"], found[f"{name} MB"] = command(project, *arguments)
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print("one edited file among 10,000:", edited_file(Path(scratch, "edited")))
        print("a run with no change over 2,661 files:", idle_run(Path(scratch, "idle")))
    for kind in ("csv", "jsonl", "sql"):
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"a load from {kind}:", large_load(Path(scratch), kind, int(sys.argv[1]) if sys.argv[1:] else 200_000)
            )
