"""`reactor reflex`: the Motifs of each reflex, what it would have fired, and what it does now."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import Shared, group
from reactor.cli.output import badge, count, emit, say, table, when

if TYPE_CHECKING:
    from reactor.commands.reflexes import Chosen

_PAUSE = 0.2

Names = Annotated[list[str] | None, typer.Argument(help="Reflexes, or their files. By default, all.")]


def compile_(shared: Shared, names: Names = None) -> None:
    """Show the Motifs that each reflex is made of. It writes nothing."""
    from reactor.cli.diagnostics import show_diagnostics

    found = _chosen(shared, names).decomposition()
    if shared.json:
        emit(found)
        return
    show_diagnostics(found["diagnostics"], shared.project().folder)
    for reflex in found["reflexes"]:
        reads, sends = ", ".join(reflex["reads"]) or "nothing", reflex["receiver"] or "nobody"
        say(
            (reflex["name"], "bold"),
            (f"  {reflex['motif']}", "dim"),
            f"  on {reflex['on']}, reads {reads}, tells {sends}",
        )
        table(
            ["", (m["id"], "dim"), m["kind"], m["cx"] + (f"  from ${m['catalogue']}" if m["catalogue"] else "")]
            for m in reflex["motifs"]
        )
    if not found["reflexes"]:
        say("There are no reflexes. They are read from `*.reflex.yml` in the project.")


def dry_run(shared: Shared, names: Names = None) -> bool:
    """Show what would have fired over the stored history. It writes and sends nothing."""
    from reactor.cli.diagnostics import show_diagnostics
    from reactor.core.clock import Clock

    found = _chosen(shared, names).dry_run(Clock().now())
    if shared.json:
        emit(found)
        return bool(found["ok"])
    show_diagnostics(found["diagnostics"], shared.project().folder)
    table(
        [(when(f["fired_at"]), "dim"), f["reflex"], _said(f), ("suppressed" * f["suppressed"], "dim")]
        for f in found["firings"]
    )
    for failure in found["failures"]:
        say(badge("failed"), f": `{failure['reflex']}`: {failure['reason']}", err=True)
    firings = count(sum(not firing["suppressed"] for firing in found["firings"]), "firing")
    since = f" since the prune at entry {found['after']}" if found["after"] else ""
    say(f"{firings} over {count(found['commits'], 'commit')}{since}. Nothing was sent.")
    return bool(found["ok"])


def tail(
    shared: Shared,
    names: Annotated[list[str] | None, typer.Argument(help="Reflexes. By default, all.")] = None,
    after: Annotated[int, typer.Option("--after", min=0, max=2**62, help="Start after this entry.")] = 0,
    follow: Annotated[bool, typer.Option(help="Go on as the ledger grows.")] = True,
) -> None:
    """Follow matches, transitions and firings. With --json, one object to a line."""
    import time
    from contextlib import suppress

    from reactor.queries.truths import recorded_plan
    from reactor.reflex.history import Locus

    project = shared.project()
    with project.reading() as ledger:
        locus = Locus(after, [recorded_plan(ledger).node(name).name for name in names or ()])
    with suppress(KeyboardInterrupt):
        while True:
            with project.reading() as ledger:
                for row in locus.rows(ledger):
                    if shared.json:
                        emit(row, indent=-1)
                    else:
                        event, pad = badge(row["event"]), " " * (12 - len(row["event"]))
                        say(
                            (f"#{row['seq']:<5} {when(row['at'])}  ", "dim"),
                            event,
                            f"{pad}{row['reflex']}  {_said(row)}",
                        )
            if not follow:
                return
            time.sleep(_PAUSE)


def _chosen(shared: Shared, names: list[str] | None) -> "Chosen":
    import asyncio

    from reactor.commands.reflexes import Chosen

    chosen = Chosen(shared.project(), names or [])
    asyncio.run(chosen.compile())
    return chosen


def _said(row: dict[str, Any]) -> str:
    from reactor.core.jsonvalue import brief

    words = [f"{name}={id}" for name, id in row["bindings"].items()]
    if change := row if row.get("event") == "transition" else row.get("change_delta"):
        words.append(f"({change['entity']} {change['property']}: {brief(change['from'])} → {brief(change['to'])})")
    return " ".join([*words, row.get("reason", "")]).strip()


reflex = group("Inspect, rehearse and follow the reflexes.", compile=compile_, dry_run=dry_run, tail=tail)
