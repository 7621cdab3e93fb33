"""What `learn` saves and how well it agrees, and what `examples` does. docs/measurements.md has the results.

    python tests/benchmarks/learning.py MESSAGES.csv.xz FOLDER shuffles [STREAM ...] [--target 0.98] [--count 10]
    python tests/benchmarks/learning.py MESSAGES.csv.xz FOLDER run [STREAM] [--target 0.98]
    python tests/benchmarks/learning.py MESSAGES.csv.xz FOLDER examples

The messages have the columns `text` and `category`, as BANKING77 has (Casanueva et al., PolyAI, CC BY 4.0).
`shuffles` puts them to the learner alone, with the category in place of a model's answer. `run` delivers the first
shuffle to a whole reactor, whose scripted endpoint answers with the category. `examples` asks the embedded model.
FOLDER keeps the vectors and the projects.
"""

import argparse
import asyncio
import csv
import lzma
import random
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from support.endpoint import ScriptedEndpoint
from support.project import Project

from benchmarks.judging import PLAIN, halves, score
from reactor.learning.embedding import MODEL
from reactor.learning.rehearsal import Known, rehearse
from reactor.learning.tally import agreement

DELIVERY, AT_ONCE = 50, 8


def stream(rows, kind, seed):
    """The number of each message in turn, with the answer that it gets."""
    chance, order = random.Random(seed), list(range(len(rows)))
    chance.shuffle(order)
    classes, half = sorted({row["category"] for row in rows}), len(rows) // 2
    some = chance.sample(classes, len(classes) // 4)
    if kind == "new":  # a quarter of the classes appear halfway
        early = [n for n in order if rows[n]["category"] not in some][:half]
        taken = set(early)
        late = [n for n in order if n not in taken]
        order = early + chance.sample(late, len(late))
    moved, since = (
        dict(zip(some, some[1:] + some[:1], strict=True)),
        {"drift": half, "late": len(rows) * 9 // 10}.get(kind, len(rows)),
    )
    for place, number in enumerate(order):
        label = rows[number]["category"]
        if kind == "inconsistent" and chance.random() < 0.05:
            label = chance.choice(classes)
        yield number, moved.get(label, label) if place >= since else label


def shuffles(rows, options):
    file = options.folder / f"{options.messages.name}.npy"
    if not file.exists():
        MODEL.prepare(offline=False)
        np.save(file, [MODEL.embed(row["text"]) for row in rows])
    vectors = np.load(file)
    for kind in options.streams:
        results = []
        for seed in range(options.count):
            known = (
                Known(f"{seed}/{n}", rows[n]["text"], vectors[n], (label,)) for n, label in stream(rows, kind, seed)
            )
            tally, wrong = rehearse(known, options.target, AT_ONCE)
            share, (_, low, high) = 1 - len(wrong) / len(rows), agreement(tally)
            worst = 1 - max((count / (place + 1) for count, place in enumerate(wrong, 1)), default=0)
            results.append((tally.learned / len(rows), share, worst, low <= share <= high))
        saved, shares, worst, covered = np.array(results).T
        print(
            f"{kind} at {options.target:.0%}: saved {saved.mean():.1%} ({saved.min():.1%} to {saved.max():.1%}); "
            f"agreement {shares.min():.2%} to {shares.max():.2%}, "
            f"met in {sum(shares >= options.target)} of {len(shares)}, "
            f"throughout in {sum(worst >= options.target)} (at worst {worst.min():.2%}); "
            f"inside its interval in {covered.sum():.0f}",
            flush=True,
        )


async def run(rows, options):
    answers = {f"m{number}": label for number, label in stream(rows, options.streams[0], 0)}
    items = [{"id": key, "text": rows[int(key[1:])]["text"]} for key in answers]
    shutil.rmtree(folder := options.folder / f"run-{options.target}", ignore_errors=True)
    project, endpoint = Project(folder), ScriptedEndpoint()
    project.configure(endpoint)
    project.gateway()
    field = f"`intent` (one of {', '.join(sorted(set(answers.values())))})"
    project.node(
        "intent", requires=["each `items` from `feed`"], maintains=[field], runtime=[f"learn: {options.target}"]
    )
    endpoint.script = lambda seen: {"intent": answers[seen.inputs["feed.items"]["id"]]}
    async with project.open() as r:
        for start in range(0, len(items), DELIVERY):
            await r.ingest("feed", items[start : start + DELIVERY])
        right = sum(truth["intent"] == answers[key] for key, truth in r.truth("intent").items())
    endpoint.close()
    print(f"saved {1 - len(endpoint.requests) / len(items):.1%}; agreement {right / len(items):.2%}; ", end="")
    print(f"{time.process_time():.0f} s of CPU with the endpoint's\n{project.cli('replay').out}")


async def examples(options):
    intents, (_, messages) = halves(options.messages)
    plain = PLAIN.format(intents=", ".join(intents))
    found = await score(options.folder / "second", messages, plain, plain + "\n### Runtime\n\n- `examples`: 5\n")
    print(
        f"{found['cases']} cases: plain {found['baseline']['right']}, with examples {found['right']}; "
        f"{found['mended']} mended, {found['broke']} broke; {found['verdict']}; {found['tokens']:,} tokens"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("messages", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["shuffles", "run", "examples"])
    parser.add_argument("streams", nargs="*", default=["plain"], help="plain, new, drift, late or inconsistent")
    parser.add_argument("--target", type=float, default=0.98)
    parser.add_argument("--count", type=int, default=10)
    options = parser.parse_args()
    if unknown := set(options.streams) - {"plain", "new", "drift", "late", "inconsistent"}:
        parser.error(f"there is no stream {min(unknown)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    with lzma.open(options.messages, "rt", encoding="utf-8", newline="") as opened:
        rows = list(csv.DictReader(opened))
    if options.what == "shuffles":
        shuffles(rows, options)
    else:
        asyncio.run(run(rows, options) if options.what == "run" else examples(options))


if __name__ == "__main__":
    main()
