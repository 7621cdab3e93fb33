"""The commands that answer a render which waits for a person."""

from typing import Annotated

import typer

from reactor.cli.command import Shared
from reactor.cli.output import emit, print_tree, say, table

_Id = Annotated[str, typer.Argument(help="From `reactor approvals`.", metavar="ID")]
_By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decided. [default: your user name]")]
_Note = Annotated[str, typer.Option("--note", "--reason", help="Why. It is kept in the ledger.")]
_DECIDED_SHOWN = 1000


def approvals(
    shared: Shared, decided: Annotated[bool, typer.Option("--decided", help="Show who decided what.")] = False
) -> None:
    """Show what waits for a person."""
    from reactor.queries.approvals import answered, pending

    with shared.project().reading() as ledger:
        found = answered(ledger, _DECIDED_SHOWN) if decided else pending(ledger)
    if shared.json:
        emit({"verdicts" if decided else "approvals": found})
    elif not found:
        say("Nothing was decided." if decided else "Nothing is waiting.")
    elif decided:
        said = {True: ("approved", "green"), False: ("rejected", "red")}
        table([v["as_of"], v["id"], v["node"], said[v["approved"]], v["by"], v["choice"] or v["note"]] for v in found)
    else:
        for approval in found:
            say((approval["id"], "bold"), f"  {approval['node']}  ", (f"since {approval['as_of']}", "dim"))
            say((approval["question"], "yellow"))
            if approval["details"]:
                print_tree(approval["details"])
            if approval["options"][1:]:
                say("--choice ", " | ".join(approval["options"]))
            say()
        say("Answer with `reactor approve ID` or `reactor reject ID`.")


def approve(
    shared: Shared,
    approval: _Id,
    by: _By = None,
    note: _Note = "",
    choice: Annotated[str, typer.Option(help="One of its options, where it has several.")] = "",
) -> bool:
    """Let a waiting render go on, and settle."""
    from reactor.cli.calls import Caller
    from reactor.queries.approvals import verdict_of

    return Caller(shared, shared.project()).decide(verdict_of(approval, True, by, note, choice))


def reject(shared: Shared, approval: _Id, by: _By = None, note: _Note = "") -> bool:
    """Say no to a waiting render, and settle."""
    from reactor.cli.calls import Caller
    from reactor.queries.approvals import verdict_of

    return Caller(shared, shared.project()).decide(verdict_of(approval, False, by, note))
