"""Scores compile on contracts in prose: wiring, materiality and tokens. docs/measurements.md has the results.

    python tests/benchmarks/prose.py CONTRACT_SETS [--live]

CONTRACT_SETS holds a folder for each set, and `wiring.json`: set → subscriber → producers, each `node` or `node#facet`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def reactor(project, *arguments):
    command = [sys.executable, "-m", "reactor", "--project", project, "--json", *arguments]
    answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    if answer.get("status") == "error":
        sys.exit(f"{project.name}: {answer['message']}")
    return answer


def configure(project, options):
    config = {"model": {"provider": "local"}}
    if options.cassettes and options.live:
        config["cassettes"] = {"dir": str(options.cassettes.resolve())}
    (project / "reactor.yml").write_text(json.dumps(config))
    return [] if options.live else ["--offline"]


def score_wiring(scratch, options):
    totals = dict.fromkeys(("nodes", "edges", "found", "wrong", "open", "fresh", "again"), 0)
    for name, subscribers in json.loads((options.sets / "wiring.json").read_text()).items():
        project = scratch / name
        project.mkdir()
        for contract in (options.sets / name).glob("*.prose.md"):
            shutil.copyfile(contract, project / contract.name)
        flags = configure(project, options)
        compiled, again = reactor(project, "compile", *flags), reactor(project, "compile", *flags)
        edges = reactor(project, "topology")["edges"]
        got = {
            (e["subscriber"], producer) for e in edges for producer in (e["producer"], f"{e['producer']}#{e['facet']}")
        }
        labelled = {(subscriber, producer) for subscriber, producers in subscribers.items() for producer in producers}
        allowed = {(subscriber, producer.partition("#")[0]) for subscriber, producer in labelled}
        row = {
            "nodes": compiled["nodes"],
            "edges": len(labelled),
            "found": len(labelled & got),
            "wrong": len({(e["subscriber"], e["producer"]) for e in edges} - allowed),
            "open": len(compiled["open"]),
            "fresh": compiled["cost"]["fresh"],
            "again": again["cost"]["calls"],
        }
        totals = {column: totals[column] + row[column] for column in totals}
        print(f"{name:26}", "  ".join(f"{column} {figure:<5}" for column, figure in row.items()), flush=True)
    print(
        f"wiring: {totals['found']} of {totals['edges']} edges, {totals['wrong']} wrong producers; "
        f"{totals['open']} open decisions; "
        f"{totals['fresh'] / totals['nodes']:.0f} fresh tokens a node over {totals['nodes']} nodes; "
        f"{totals['again']} calls to compile again"
    )
    return not totals["wrong"]


def score_materiality(scratch, options):
    """By behaviour: a field is dropped if a subscriber is not shown it."""
    dropped, spared, material, immaterial = [], 0, 0, 0
    for number, case in enumerate(json.loads(Path(__file__).with_name("materiality.json").read_text())["cases"]):
        project, item = scratch / f"case-{number}", case["item"]
        project.mkdir()
        (project / "feed.prose.md").write_text(f"---\nkind: gateway\n---\n### Maintains\n\n{case['prose']}\n")
        (project / "item.json").write_text(json.dumps(item))
        reader = '### Requires\n- `items` from `feed`\n### Maintains\n- `seen` = `values(inputs["feed.items"])[0]`\n'
        (project / "reader.prose.md").write_text(reader)
        reactor(project, "compile", "--sample", project / "item.json", *configure(project, options))
        reactor(project, "ingest", "feed", project / "item.json", "--offline")
        unseen = item.keys() - reactor(project, "show", "reader")["seen"].keys()
        dropped += [f"case {number}: {field}" for field in sorted(unseen - set(case["immaterial"]))]
        spared += len(unseen & set(case["immaterial"]))
        material, immaterial = material + len(item) - len(case["immaterial"]), immaterial + len(case["immaterial"])
    print(f"materiality: {len(dropped)} of {material} material fields dropped {dropped or ''}")
    print(f"             {spared} of {immaterial} immaterial fields set aside", flush=True)
    return not dropped


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--live", action="store_true", help="ask the embedded model")
    parser.add_argument("--cassettes", type=Path, help="keep the calls here; they quote the contracts")
    parser.add_argument("--wiring", action="store_true", help="leave out materiality")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scores = [score(Path(scratch), options) for score in (score_materiality, score_wiring)[options.wiring :]]
    sys.exit(not all(scores))


if __name__ == "__main__":
    main()
