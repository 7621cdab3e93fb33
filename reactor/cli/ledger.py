"""The commands that read and prove the ledger."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import NodeOption, Shared

if TYPE_CHECKING:
    from reactor.ledger.reader import Reader

Target = Annotated[
    Path | None, typer.Argument(metavar="[STATE|FILE]", help="A state directory or an export. [default: the project's]")
]
Trust = Annotated[
    list[str] | None, typer.Option(metavar="KEY", help="Accept only this public key, in hex or a file. Repeatable.")
]
Kept = Annotated[
    Path | None,
    typer.Option("--checkpoint", metavar="FILE", help="An earlier checkpoint or export that it must reach."),
]
Last = Annotated[int | None, typer.Option("--last", "-n", min=1, help="Only the last so many.")]


def receipts(shared: Shared, node: NodeOption = None) -> None:
    """List, verify, price and export the receipts."""
    if shared.subcommand is None:
        logs(shared, node)


def logs(shared: Shared, node: NodeOption = None, last: Last = None) -> None:
    """List the receipts, oldest first."""
    from reactor.app.receipts import describe_compile, described
    from reactor.cli.output import badge, emit, say, table
    from reactor.ledger.history import History

    with shared.project().reading() as ledger:
        entries = described(History(ledger).receipts(*_only(ledger, node), limit=last or -1, last=bool(last)))
        compiles = [describe_compile(*entry) for entry in ledger.compiles()] if node is None else []
    if shared.json:
        emit({"receipts": len(entries), "entries": entries, "compiles": compiles})
        return
    rows = {entry["seq"]: receipt_row(entry) for entry in entries}
    for c in compiles:
        if not last or not entries or c["seq"] > entries[0]["seq"]:
            when, fresh = (_when(c), "dim"), f"{c['cost']['fresh']:,}"
            rows[c["seq"]] = [f"#{c['seq']}", when, badge("compiled"), f"plan {c['plan'][:12]}", "", fresh, ""]
    if not rows:
        say("There are no receipts" + (f" for `{node}`." if node else " yet."))
        return
    table(
        (rows[seq] for seq in sorted(rows)),
        ["", "time (UTC)", "status", "node", "woken by", "tokens", ""],
        right=(0, 5),
    )


def trace(shared: Shared, node: Annotated[str | None, typer.Argument(help="Only this node.")] = None) -> None:
    """Show each node's chain of receipts."""
    from reactor.app.receipts import described
    from reactor.cli.output import emit, say, table
    from reactor.ledger.history import History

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
    from reactor.app.receipts import priced, rollup
    from reactor.cli.output import count, emit, say, spent, table

    with shared.project().reading() as ledger:
        found = rollup(ledger, *_only(ledger, node))
    found = found if rate is None else priced(found, rate)
    if shared.json:
        emit(found)
        return
    for heading, group in (("node", found["byNode"]), ("cause", found["bySurpriseCause"])):
        if group:
            rows = ([name, *(f"{c[column]:,}" for column in ("calls", "fresh", "reused"))] for name, c in group.items())
            table(rows, [heading, "calls", "fresh", "reused"], right=(1, 2, 3))
            say()
    price = f", ${found['dollars']['total']:,.4f} at {found['rate']['label']}" if rate is not None else ""
    say(f"{count(found['receipts'], 'receipt')}: {spent(found['total'])}{price}.")
    if found["unmetered"]:
        say(f"The provider reported no usage for {count(found['unmetered'], 'call')}, so the true cost is higher.")
    if found["compile"]["calls"]:
        say(f"Compiling took {spent(found['compile'])} more.")


def export(shared: Shared, file: Annotated[Path, typer.Argument(help="The JSON Lines file to write.")]) -> None:
    """Write the whole ledger as one file that replays anywhere."""
    from reactor.ledger.export import write_export

    _write(shared, file, write_export, "exported")


def checkpoint(shared: Shared, file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Write the signed checkpoint. Kept elsewhere, it exposes a ledger that is later cut short."""
    from reactor.ledger.export import write_checkpoint

    _write(shared, file, write_checkpoint, "checkpointed")


def verify(shared: Shared, target: Target = None, trust: Trust = None, kept: Kept = None) -> bool:
    """Check every hash, link, signature and stored truth."""
    return _audit(shared, target, trust, kept, replay=False)


def replay(shared: Shared, target: Target = None, trust: Trust = None, kept: Kept = None) -> bool:
    """Verify, and derive every fingerprint, check and skip again. Needs no key and no model."""
    return _audit(shared, target, trust, kept, replay=True)


def receipt_row(entry: dict[str, Any]) -> list[Any]:
    from reactor.cli.output import badge

    moved = [
        facet + (f"[{', '.join(keys[:2])}{f', +{len(keys) - 2:,}' if keys[2:] else ''}]" if keys else "")
        for facet, keys in sorted(entry["moved"].items())
        if not facet.startswith("@")
    ]
    change = "" if entry["status"] != "rendered" else f"moved {', '.join(moved)}" if moved else "moved nothing"
    note = "; ".join(filter(None, [change, entry.get("reason")]))
    tokens = "?" if entry["cost"]["unmetered"] else f"{entry['cost']['fresh']:,}"
    status = badge(entry["status"])
    return [
        f"#{entry['seq']}",
        (_when(entry), "dim"),
        status,
        entry["node"],
        entry["wake_source"],
        tokens,
        (note, "dim"),
    ]


def chain_verdict(state: Path) -> dict[str, Any]:
    """The ledger is one chain, so a node's receipts stand or fall with it."""
    from reactor.audit.audit import audit

    verdict = audit(state, replay=False)
    return {"ok": verdict["ok"], "errors": [] if verdict["ok"] else [_fault(verdict["error"])]}


def chain_line(chain: dict[str, Any]) -> str:
    return "The chain verifies." if chain["ok"] else f"The chain is broken: {chain['errors'][0]}."


def _when(entry: dict[str, Any]) -> str:
    return str(entry["as_of"][:19].replace("T", " "))


def _only(ledger: "Reader", name: str | None) -> tuple[str | None, str | None]:
    """The node and key that `--node` means. A node that is gone from the plan still has its receipts."""
    from reactor.core.records import Unit

    if name is None:
        return None, None
    unit, compiled = Unit.parse(name), ledger.compiled()
    by_id = {node.id: node.name for node in compiled[1].nodes if node.id} if compiled else {}
    return by_id.get(unit.node, unit.node), unit.key or None


def _write(shared: Shared, file: Path, write: Any, status: str) -> None:
    from reactor.cli.output import count, emit, say
    from reactor.core.errors import UsageError
    from reactor.ledger.database import FILE_NAME

    if file.name.startswith(FILE_NAME) or file.is_dir():
        raise UsageError(f"{file} is a folder or a ledger. Name a file to write, such as ledger.jsonl.")
    with shared.project().reading() as ledger:
        closing = write(ledger, file)
    if shared.json:
        emit(
            {
                "status": status,
                "file": str(file),
                "entries": closing.seq,
                "head": closing.head,
                "signer": closing.public_key,
            }
        )
    else:
        say(f"Wrote {file}, for {count(closing.seq, 'entry', 'entries')} signed by {closing.public_key}.")


def _audit(shared: Shared, target: Path | None, trust: list[str] | None, kept: Path | None, *, replay: bool) -> bool:
    from reactor.audit.audit import audit
    from reactor.cli.output import Progress, badge, count, emit, say
    from reactor.core.errors import ReactorError

    if target and not target.exists():
        raise ReactorError(f"{target} does not exist. Name a state directory or an exported ledger.")
    progress = Progress(shared)
    verdict = audit(
        target or shared.project().state,
        replay=replay,
        trust=trust or (),
        checkpoint=kept,
        progress=lambda seq: progress(f"{seq:,} entries checked", every=2),
    )
    if shared.json:
        emit(verdict)
    elif not verdict["ok"]:
        say(badge("failed"), f" {verdict['ledger']}: {_fault(verdict['error'])}.")
    else:
        sizes = f"{count(verdict['receipts'], 'receipt')} in {count(verdict['entries'], 'entry', 'entries')}"
        say(badge("ok"), f" {verdict['ledger']}: {sizes}. Hashes, links, signatures and stored truths verify.")
        if pruned := verdict["pruned"]:
            say(
                f"Entries 1 to {pruned['until']:,} are pruned, so only their hashes, links and signatures were checked."
            )
        if replay:
            say(
                "From the signed base state on, every" if pruned else "Every",
                " fingerprint, check and skip decision was derived again, and agrees.",
            )
        if behind := verdict.get("unsettled"):
            say(f"Failed or still due where the ledger ends: {', '.join(behind[:10])}{', …' if behind[10:] else ''}.")
        note = "" if trust else " Pass it as --trust to require it."
        say(f"Signed by {' and then '.join(verdict['signers'])}.", (note, "dim"))
    return bool(verdict["ok"])


def _fault(error: dict[str, Any]) -> str:
    place = f"entry {error['seq']}" + (f" ({error['node']})" if error["node"] else "")
    return f"{place}: {error['message']}" if error["seq"] else str(error["message"])
