"""The commands that read truths."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import KeyOption, NodeArgument, Shared
from reactor.cli.judging import named_models, say_earlier, say_judged
from reactor.cli.output import badge, count, emit, print_tree, say, say_sources, spent, table
from reactor.cli.proof import Target, reading, require_ours, say_unsigned, unsigned

if TYPE_CHECKING:
    from reactor.core.plan import Node
    from reactor.ledger.reader import Reader

_RECEIPT = "A receipt's number, or the start of its hash."


def show(
    shared: Shared,
    node: NodeArgument,
    key: KeyOption = None,
    at: Annotated[str | None, typer.Option(metavar="RECEIPT", help=f"As it was then. {_RECEIPT}")] = None,
    form: Annotated[
        str | None,
        typer.Option("--format", metavar="csv|tsv|jsonl|xlsx", help="As a table, of the node or of `node.facet`."),
    ] = None,
) -> None:
    """Print a node's truth."""
    from reactor.core.errors import UsageError
    from reactor.queries.origins import made_earlier
    from reactor.queries.truths import gaps_in, lacking, locate, recorded_plan, truth

    if form is not None and shared.json:
        raise UsageError("Give --format or --json, and not both.")
    with (project := shared.project()).reading() as ledger:
        _require_truths(ledger.state)
        seq, plan = None if at is None else ledger.find(at).seq, recorded_plan(ledger)
        if form is not None:
            from reactor.cli.grid import write_table
            from reactor.queries.tables import table_of

            rows = table_of(ledger, plan, node, key, seq)
            found, key = rows.node, rows.key
            write_table(rows, form)
        else:
            found, key = locate(plan, node, key)
            suits_a_grid = found.keyed and key is None and not shared.json and sys.stdout.isatty()
            if not (suits_a_grid and _print_grid(ledger, found, seq)):
                (emit if shared.json else print_tree)(truth(ledger, found, key, seq))
        behind = (r for ended in ("failed", "suspended") for r, _ in ledger.heads("receipt", ended))
        failures = [r for r in behind if r.node == found.name and key in (None, r.key)]
        missing = gaps_in(ledger, plan).missing(found.name, key if found.keyed else None) if at is None else {}
        earlier = made_earlier(ledger, found, key) if at is None else 0
        if at is None and project.config.gateways:
            from reactor.queries.status import source_states

            above = plan.above(found.name)
            say_sources((s for s in source_states(ledger, project, plan) if s["node"] in above and s["error"]), True)
    say_earlier(found.name, earlier, key if found.keyed else None, err=True)
    if missing:
        say(badge("partial"), f": `{found.name}` {lacking(missing)}. See `reactor status`.", err=True)
    for receipt in failures[:5] if at is None else ():
        say(badge("warning"), f": `{receipt.unit}` is behind ({receipt.status}): {receipt.reason}", err=True)


def _print_grid(ledger: "Reader", node: "Node", at: int | None) -> bool:
    from reactor.cli.grid import print_grid
    from reactor.queries.tables import Table

    return print_grid(Table(ledger, node, at=at))


def diff(
    shared: Shared,
    node: NodeArgument,
    key: KeyOption = None,
    before: Annotated[str | None, typer.Option("--from", metavar="RECEIPT", help=_RECEIPT)] = None,
    after: Annotated[str | None, typer.Option("--to", metavar="RECEIPT", help=_RECEIPT)] = None,
) -> None:
    """Show how a truth last changed, or between two receipts."""
    from reactor.core.jsonvalue import brief
    from reactor.queries.truths import difference, locate, recorded_plan

    with shared.project().reading() as ledger:
        _require_truths(ledger.state)
        start, end = (None if given is None else ledger.find(given).seq for given in (before, after))
        found = difference(ledger, *locate(recorded_plan(ledger), node, key), start, end)
    if shared.json:
        emit(found)
        return
    say((found["node"], "bold"), f" from #{found['from']} to #{found['to']}", "" if found["changes"] else ": no change")
    for change in found["changes"]:
        say(".".join(change["path"]), ("" if change["material"] else "  (immaterial)", "dim"))
        for side, sign, colour in (("before", "-", "red"), ("after", "+", "green")):
            if side in change:
                say((f"  {sign} {brief(change[side], 600)}", colour))


def files(
    shared: Shared,
    node: NodeArgument,
    name: Annotated[str | None, typer.Argument(help="Write this file to standard output.")] = None,
    key: KeyOption = None,
    at: Annotated[str | None, typer.Option(metavar="RECEIPT", help="As they were then.")] = None,
) -> None:
    """List the files published with a truth, or print one."""
    from reactor.core.published import pack
    from reactor.core.records import Unit
    from reactor.queries.truths import locate, named_file, published, recorded_plan

    with shared.project().reading() as ledger:
        found, key = locate(recorded_plan(ledger), node, key)
        seq = None if at is None else ledger.find(at).seq
        hashes = published(ledger, found, key, seq)
        content = None if name is None else named_file(ledger, found, key, name, seq)
    if shared.json:
        emit({"files": hashes} if content is None else {"name": name} | pack(content))
    elif content is None:
        table([file, (content_hash[:12], "dim")] for file, content_hash in hashes.items())
        if not hashes:
            say(f"`{Unit(found.name, key or '')}` has published no files.")
    elif sys.stdout.isatty():
        say(content.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(content)


def status(shared: Shared, target: Target = None) -> None:
    """Show where each node stands, and what has been spent."""
    from reactor.cli.outbox import undelivered_line
    from reactor.ledger.lock import holder_of
    from reactor.queries import status
    from reactor.queries.truths import lacking

    project = shared.project()
    with reading(shared, target) as ledger:
        found, state = status.status(ledger, project) | unsigned(ledger.state), ledger.state
    if target:  # its sources are not this project's
        found["sources"] = []
    holder = holder_of(state)
    found["serving"] = holder.url or None if holder else None
    found["waitingFor"] = holder.waiting or None if holder else None
    if shared.json:
        emit(found)
        return
    if not found["compiled"]:
        say(f"Nothing is compiled in {state}. Start with `reactor run`.")
        return
    run = found["run"]

    def row(node: dict[str, Any]) -> list[Any]:
        cost = run["byNode"].get(node["node"], {})
        instances = count(node["instances"], "instance") if "instances" in node else ""
        instances += f", {node['failed']:,} failed" if node.get("failed") else ""
        figures = [f"{cost.get(name, 0):,}" for name in ("calls", "fresh")]
        return [node["node"], badge(node["state"]), node["body"], *figures, instances, named_models(node)]

    table(map(row, found["nodes"]), ["node", "state", "body", "calls", "tokens", "", ""], right=(3, 4))
    say()
    for failure in found["failures"]:
        say(badge(failure["status"]), f" {failure['node']}: {failure['reason']}")
    for node in (node for node in found["nodes"] if "missing" in node):
        say(badge("waiting" if node["state"] == "waiting" else "partial"), f" {node['node']}: {lacking(node)}")
    for node in (node for node in found["nodes"] if "unwired" in node):
        remedy = "Name a producer under Requires, or add a gateway that supplies it."
        say(badge("waiting"), f" {node['node']}: no node provides {'; '.join(node['unwired'])}. {remedy}")
    say_judged(found)
    say_sources(found["sources"])
    if waiting := undelivered_line(found["outbox"]):
        say(badge("warning"), f": {waiting}. See `reactor outbox`.")
    say(
        f"{count(run['receipts'], 'receipt')}, {spent(run['total'])}. ",
        f"In {state}." if "notes" in found else f"Plan {found['compile']['plan'][:12]} in {state}.",
    )
    say_unsigned(found)
    if found["waitingFor"]:
        say(badge("waiting"), f" for {found['waitingFor']}.")
    if found["serving"]:
        say(f"Serving at {found['serving']}.")


def _require_truths(state: Path) -> None:
    if not (state / "world-models").is_dir():
        require_ours(state, "truths without its `world-models` folder")
