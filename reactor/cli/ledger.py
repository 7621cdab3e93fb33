"""The commands that read the receipts."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli import proof
from reactor.cli.command import NodeOption, Shared, group
from reactor.cli.output import badge, count, emit, say, spent, table, when
from reactor.cli.proof import Target, chain_line, chain_verdict, reading, require_ours, say_unsigned, unsigned

if TYPE_CHECKING:
    from reactor.ledger.reader import Reader

Last = Annotated[int | None, typer.Option("--last", "-n", min=1, help="Only the last so many.")]


def _receipts(shared: Shared, node: NodeOption = None) -> None:
    """List, verify, price and export the receipts."""
    if shared.subcommand is None:
        logs(shared, node=node)


def logs(shared: Shared, target: Target = None, node: NodeOption = None, last: Last = None) -> None:
    """List the receipts, oldest first."""
    from reactor.ledger.history import History
    from reactor.queries.receipts import describe_compile, described

    with reading(shared, target) as ledger:
        foreign = unsigned(ledger.state)
        entries = described(History(ledger).receipts(*_only(ledger, node), limit=last or -1, last=bool(last)))
        compiles = [describe_compile(*entry) for entry in ledger.compiles()] if node is None and not foreign else []
    if shared.json:
        emit({"receipts": len(entries), "entries": entries, "compiles": compiles} | foreign)
        return
    rows = {entry["seq"]: receipt_row(entry) for entry in entries}
    for c in compiles:
        if not last or not entries or c["seq"] > entries[0]["seq"]:
            time, fresh = (when(c["as_of"]), "dim"), f"{c['cost']['fresh']:,}"
            rows[c["seq"]] = [f"#{c['seq']}", time, badge("compiled"), f"plan {c['plan'][:12]}", "", fresh, ""]
    if not rows:
        say("There are no receipts" + (f" for `{node}`." if node else " yet."))
        return
    table(
        (rows[seq] for seq in sorted(rows)),
        ["", "time (UTC)", "status", "node", "woken by", "tokens", ""],
        right=(0, 5),
    )
    say_unsigned(foreign)


def trace(shared: Shared, node: Annotated[str | None, typer.Argument(help="Only this node.")] = None) -> None:
    """Show each node's chain of receipts."""
    from reactor.ledger.history import History
    from reactor.queries.receipts import described

    project = shared.project()
    chains: dict[str, list[dict[str, Any]]] = {}
    with project.reading() as ledger:
        for entry in described(History(ledger).receipts(*_only(ledger, node))):
            steps = chains.setdefault(entry["node"], [])
            steps.append({"index": len(steps), "surprise_cause": entry["wake_source"]} | entry)
    chain = chain_verdict(project.state) if chains else {}
    if shared.json:
        emit({"traces": [{"node": name, "steps": steps, "chain": chain} for name, steps in chains.items()]})
        return
    for name, steps in chains.items():
        say((name, "bold"))
        table((["", *row[:3], *row[4:]] for row in map(receipt_row, steps)), right=(1, 5))
    say(chain_line(chain) if chains else "There are no receipts" + (f" for `{node}`." if node else " yet."))


def cost(
    shared: Shared,
    node: NodeOption = None,
    rate: Annotated[str | None, typer.Option(help="A price: `3`, `$3/Mtok` or `500000tpd`.")] = None,
) -> None:
    """Add up the tokens, by node and by cause."""
    from reactor.cli.judging import named_models
    from reactor.queries.origins import models_by_node
    from reactor.queries.receipts import priced, rollup

    with shared.project().reading() as ledger:
        found = rollup(ledger, *_only(ledger, node))
        found["models"] = models_by_node(ledger, *_only(ledger, node))
    found = found if rate is None else priced(found, rate)
    if shared.json:
        emit(found)
        return
    for heading, costs in (("node", found["byNode"]), ("cause", found["bySurpriseCause"])):
        if costs:
            rows = ([name, *(f"{c[column]:,}" for column in ("calls", "fresh", "reused"))] for name, c in costs.items())
            table(rows, [heading, "calls", "fresh", "reused"], right=(1, 2, 3))
            say()
    for name, models in found["models"].items():
        say(f"The truths of `{name}` are by {named_models({'models': models})}.")
    price = f", ${found['dollars']['total']:,.4f} at {found['rate']['label']}" if rate is not None else ""
    say(f"{count(found['receipts'], 'receipt')}: {spent(found['total'])}{price}.")
    if found["unmetered"]:
        say(f"The provider reported no usage for {count(found['unmetered'], 'call')}, so the true cost is higher.")
    if found["compile"]["calls"]:
        say(f"Compiling took {spent(found['compile'])} more.")


def waste(shared: Shared) -> None:
    """Name the fields that paid for renders that moved nothing."""
    from reactor.audit import waste
    from reactor.queries.truths import recorded_plan

    with shared.project().reading() as ledger:
        require_ours(ledger.state, "record of the fields that a render read")
        recorded_plan(ledger)
        found = waste.waste(ledger)
    if shared.json:
        emit(found)
        return
    wasted = found["wasted"]
    say(
        f"{wasted['renders']:,} of {count(found['renders'], 'render')} moved nothing, ",
        f"for {count(wasted['tokens'], 'token')}.",
    )
    if refused := found["refused"]:
        say()
        table(
            ([r["node"], *(f"{r[n]:,}" for n in ("renders", "calls", "tokens")), r["reason"]] for r in refused),
            ["answers refused at", "renders", "calls", "tokens", "the last reason"],
            right=(1, 2, 3),
        )
    if wholes := found["wholes"]:
        say()
        rows_of = ([w["node"], w["input"], *(f"{w[n]:,}" for n in ("items", "renders", "tokens"))] for w in wholes)
        table(rows_of, ["sent whole to", "input", "items", "renders", "tokens"], right=(2, 3, 4))
        say(
            "Few of those items had moved. If the answer can be put together from parts, end that need with `in parts`."
        )
    if found["fields"]:
        say()
        rows = (
            [
                ".".join(filter(None, [f["node"], f["facet"], f["field"]])),
                *(f"{f[column]:,}" for column in ("renders", "alone", "tokens")),
                _placed(f) if f["line"] else (f"keep it: {f['keep']}", "dim"),
            ]
            for f in found["fields"][:20]
        )
        table(rows, ["field", "renders", "alone", "tokens", "to stop it, add to that node"], right=(1, 2, 3))
        say()
        say("A render counts for each field that changed. Check that a field can never matter before you set it aside.")


def _placed(field: dict[str, Any]) -> str:
    return f"{field['line']}  (under {field['facet'] or 'Maintains'})"


def receipt_row(entry: dict[str, Any]) -> list[Any]:
    moved = [
        facet + (f"[{', '.join(keys[:2])}{f', +{len(keys) - 2:,}' if keys[2:] else ''}]" if keys else "")
        for facet, keys in sorted(entry["moved"].items())
        if not facet.startswith("@")
    ]
    what = ", ".join(moved) or ("its truth" if entry["moved"] else "nothing")
    change = f"moved {what}" if entry["status"] == "rendered" else ""
    note = "; ".join(filter(None, [change, entry.get("reason")]))
    tokens = "?" if entry["cost"]["unmetered"] else f"{entry['cost']['fresh']:,}"
    status = badge("removed" if entry.get("retired") else entry["status"])
    return [
        f"#{entry['seq']}",
        (when(entry["as_of"]), "dim"),
        status,
        entry["node"],
        entry["wake_source"],
        tokens,
        (note, "dim"),
    ]


def _only(ledger: "Reader", name: str | None) -> tuple[str | None, str | None]:
    """The node and key that `--node` means. A node that is gone from the plan still has its receipts."""
    from reactor.core.records import Unit

    if name is None:
        return None, None
    unit, compiled = Unit.parse(name), ledger.compiled()
    by_id = {node.id: node.name for node in compiled[1].nodes if node.id} if compiled else {}
    return by_id.get(unit.node, unit.node), unit.key or None


receipts = group(
    "List, verify, price and export the receipts.",
    _receipts,
    list=logs,
    verify=proof.verify,
    cost=cost,
    export=proof.export,
    checkpoint=proof.checkpoint,
)
