"""The commands that make and show the plan."""

from typing import Annotated, Any

import typer

from reactor.cli.command import FolderArgument, KeyOption, NodeArgument, Shared
from reactor.cli.output import Piece, badge, count, emit, say, spent, table


def compile_(
    shared: Shared,
    folder: FolderArgument = None,
    force: Annotated[bool, typer.Option("--force", help="Ask the model every question again.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; exit 1 if reactor.lock is stale.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Show each decision and what it rests on.")] = False,
    pin: Annotated[bool, typer.Option("--pin", help="Write the decisions into the contracts as exact forms.")] = False,
    sample: Annotated[
        list[str] | None, typer.Option(metavar="[NODE=]FILE", help="Evidence that shows a gateway's fields.")
    ] = None,
) -> bool:
    """Freeze the contracts into a plan, and write reactor.lock."""
    import asyncio
    from pathlib import Path

    from reactor.cli.calls import load
    from reactor.cli.diagnostics import Progress, show_diagnostics
    from reactor.commands.compiling import compile_project
    from reactor.core.errors import UsageError
    from reactor.sources.evidence import read_evidence
    from reactor.sources.guide import Guide

    if pin and check:
        raise UsageError("--check writes nothing, and --pin writes. Give one of them.")
    samples = []
    for given in sample or ():
        node, _, file = ("", "", given) if Path(given).exists() else given.rpartition("=")
        samples.append((node or None, read_evidence(*load(file), Guide()).items))
    project = shared.project(folder)
    found = asyncio.run(
        compile_project(project, samples, force=force, check=check, pin=pin, progress=Progress(shared.json))
    )
    if shared.json:
        emit(found if explain else {name: value for name, value in found.items() if name != "decisions"})
        return bool(found["status"] != "stale")
    show_diagnostics(found["diagnostics"], project.folder)
    _print_decisions(found["decisions"] if explain else found["open"])
    if pin:
        _print_pins(found["pinned"], found["pinned_open"])
    size = f"{count(found['nodes'], 'node')} and {count(found['edges'], 'edge')}"
    if found["status"] == "stale":
        say("reactor.lock does not match the contracts. Run `reactor compile`.")
    else:
        verb = "Compiled" if found["status"] == "compiled" else "Up to date:"
        say(f"{verb} {size}, for {spent(found['cost'])}. Plan {found['plan'][:12]}.")
    if changes := found["changes"]:
        rows = [[badge(kind), name, ""] for kind in ("added", "removed") for name in changes[kind]]
        rows += [[badge("renamed"), new, f"from {old}"] for old, new in changes["renamed"].items()]
        table([*rows, *([badge("changed"), name, ", ".join(what)] for name, what in changes["changed"].items())])
        for group, lead in (("rerender", "Will render again"), ("downstream", "May follow, if those move")):
            if changes[group]:
                say(f"{lead}: {', '.join(changes[group])}.")
    if found["open"]:
        say(f"{count(len(found['open']), 'open question')} took the safe default. Compile with a model, or use --pin.")
    if found["waiting"]:
        say(f"Waiting, with nothing to read: {', '.join(found['waiting'])}.")
    return bool(found["status"] != "stale")


def topology(
    shared: Shared, mermaid: Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")] = False
) -> None:
    """Show the nodes, and what each subscribes to."""
    from reactor.queries import status
    from reactor.queries.truths import recorded_plan

    with shared.project().reading() as ledger:
        plan = recorded_plan(ledger)
    if shared.json:
        emit(status.topology(plan) | ({"mermaid": status.mermaid(plan)} if mermaid else {}))
    elif mermaid:
        say(status.mermaid(plan))
    else:
        reads = {n.name: ", ".join(map(str, n.needs)) or ("evidence" if n.gateway else "nothing") for n in plan.nodes}
        rows: list[list[Piece]] = [
            [(n.name, "bold"), n.body.kind, ", ".join(n.facets), reads[n.name]] for n in plan.nodes
        ]
        table(rows, ["node", "body", "maintains", "reads"])


def inspect(
    shared: Shared,
    node: NodeArgument,
    key: KeyOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 if the chain is broken.")] = False,
) -> bool:
    """Show what compile decided about a node, and its last receipt."""
    from reactor.cli.judging import named_models, say_earlier
    from reactor.cli.ledger import receipt_row
    from reactor.cli.proof import chain_line, chain_verdict
    from reactor.queries import status
    from reactor.queries.truths import locate, recorded_plan

    project = shared.project()
    with project.reading() as ledger:
        entry, key = locate(recorded_plan(ledger), node, key)
        found = status.inspection(ledger, entry, key)
    found["chain"] = chain_verdict(project.state)
    if shared.json:
        emit(found)
    else:
        traits = [found["kind"], f"{found['body']} body", *(name for name in ("keyed", "pure") if found[name])]
        models = f" Answered by {named_models(found)}." * ("models" in found)
        say((entry.name, "bold"), f": {', '.join(traits)}. Contract {entry.fingerprint[:12]}.{models}")
        say_earlier(entry.name, found.get("earlier", 0), key if entry.keyed else None)
        _print_decisions(found["decisions"], named=False)
        table([receipt_row(found["lastReceipt"])] if found["lastReceipt"] else [])
        say(f"{count(found['receipts'], 'receipt')}, {spent(found['cost'])}. {chain_line(found['chain'])}")
    return bool(found["chain"]["ok"]) or not strict


def _print_pins(edits: list[dict[str, str]], were_open: list[dict[str, Any]]) -> None:
    _print_decisions(were_open)
    for line in (line for edit in edits for line in edit["diff"].split("\n")):
        say((line, {"+": "green", "-": "red"}.get(line[:1], "dim")))
    say(f"Pinned {count(len(edits), 'file')}." if edits else "There is nothing to pin.")
    if were_open:
        say(f"That settles the {count(len(were_open), 'open decision')} above as shown. Edit any pin that is wrong.")


def _print_decisions(decisions: list[dict[str, Any]], named: bool = True) -> None:
    from itertools import groupby

    for node, its in groupby(decisions, key=lambda decision: decision["node"]):
        say((node if named else "", "bold"))
        for decision in its:
            origin = "open" if decision["open"] else decision["origin"]
            say("  ", badge(origin), " " * (9 - len(origin)), f"{decision['topic']}: {decision['outcome']}")
            for label, words in (("from", decision["words"]), ("pin", decision["pin"])):
                if words:
                    say((f"           {label:<5} {words if len(words) < 200 else words[:199] + '…'}", "dim"))
        say()
