"""The commands that show, retry and drop undelivered messages."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import Shared, group
from reactor.cli.output import badge, count, emit, say, table, when

if TYPE_CHECKING:
    from reactor.targets.courier import Action

_Ids = Annotated[
    list[str] | None, typer.Argument(help="From `reactor outbox`; the start of one will do.", metavar="[ID]...")
]
_SHOWN = 30


def waiting(shared: Shared) -> None:
    """Show the notifications and firings that are not delivered."""
    if shared.subcommand is None:
        from reactor.queries import outbox

        with shared.project().reading() as ledger:
            _report(shared, outbox.outbox(ledger))


def retry(shared: Shared, ids: _Ids = None) -> bool:
    """Try messages again now: these, or all that are not delivered."""
    return _resolve(shared, "retry", ids or [])


def drop(
    shared: Shared,
    ids: _Ids = None,
    every: Annotated[bool, typer.Option("--all", help="All that are not delivered.")] = False,
) -> bool:
    """Give up on messages for good."""
    from reactor.core.errors import UsageError

    if bool(ids) == every:
        raise UsageError("Name the messages to drop, or give --all.")
    return _resolve(shared, "drop", ids or [])


def undelivered_line(counts: dict[str, Any]) -> str:
    states = ", ".join(f"{counts[state]:,} {state}" for state in ("pending", "failed") if counts[state])
    return f"{count(counts['pending'] + counts['failed'], 'message')} not delivered ({states})" if states else ""


def _resolve(shared: Shared, action: "Action", ids: list[str]) -> bool:
    import asyncio
    from functools import partial

    from reactor.cli.diagnostics import Progress
    from reactor.project.handover import here_or_served
    from reactor.targets.courier import resolve_alone

    project, query = shared.project(), {"id": ",".join(ids)} if ids else {"all": "true"}
    here = partial(resolve_alone, action, ids, project, Progress(shared.json))
    done = asyncio.run(here_or_served(project, here, f"/outbox/{action}", b"", query))
    if not shared.json:
        verb = "retried" if action == "retry" else "dropped"
        say(f"{verb.capitalize()} {count(done[verb], 'message')}.")
    _report(shared, done)
    return bool(done["ok"])


def _report(shared: Shared, found: dict[str, Any]) -> None:
    if shared.json:
        emit(found)
        return

    def row(message: dict[str, Any]) -> list[Any]:
        queued, tries = (when(message["queued"]), "dim"), f"{message['attempts']:,}"
        start = [message["id"][:12], queued, badge(message["state"])]
        return [*start, message["origin"], message["to"], tries, (message["error"] or "", "dim")]

    if found["messages"]:
        table(map(row, found["messages"][:_SHOWN]), ["id", "stored (UTC)", "state", "from", "to", "tries", ""], (5,))
        say()
    more = f" These are the oldest {_SHOWN}." if found["messages"][_SHOWN:] else ""
    say(f"{undelivered_line(found) or 'Nothing is waiting'}; {found['delivered']:,} delivered.{more}")


outbox = group("Show the notifications and firings that are not delivered.", waiting, retry=retry, drop=drop)
