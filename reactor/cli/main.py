"""The entry point. Commands import what they need when they run, so that `--help` stays quick."""

from collections.abc import Callable
from typing import Annotated

import typer

import reactor
from reactor.cli import ledger, plan, read, run, setup
from reactor.cli.command import JsonFlag, OfflineFlag, ProjectOption, Shared, StateOption, command

_SETTINGS = {"help_option_names": ["-h", "--help"]}

app = typer.Typer(context_settings=_SETTINGS, pretty_exceptions_enable=False, rich_markup_mode="markdown")
receipts = typer.Typer()


def _add(group: typer.Typer, panel: str | None, **commands: Callable[..., bool | None]) -> None:
    for name, function in commands.items():
        group.command(name, rich_help_panel=panel)(command(function))


_add(app, "Run", serve=run.serve, run=run.run, ingest=run.ingest, trigger=run.trigger, prune=run.prune)
_add(app, "Read", show=read.show, diff=read.diff, status=read.status, logs=ledger.logs, trace=ledger.trace)
_add(app, "Prove", replay=ledger.replay)
_add(app, "Plan", compile=plan.compile_, topology=plan.topology, inspect=plan.inspect)
_add(app, "Set up", init=setup.init, doctor=setup.doctor, telemetry=setup.telemetry)
_add(receipts, None, list=ledger.logs, verify=ledger.verify, cost=ledger.cost)
_add(receipts, None, export=ledger.export, checkpoint=ledger.checkpoint)
receipts.callback(invoke_without_command=True)(command(ledger.receipts))
app.add_typer(receipts, name="receipts", rich_help_panel="Prove")


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    project: ProjectOption = None,
    state_dir: StateOption = None,
    json: JsonFlag = False,
    offline: OfflineFlag = False,
    version: Annotated[bool, typer.Option("--version", "-v", help="Print the version.")] = False,
) -> None:
    """Keeps model-derived facts true over time, with signed receipts that replay offline."""
    context.obj = Shared(project, state_dir, json, offline)
    if version or context.invoked_subcommand is None:
        typer.echo(reactor.__version__ if version else context.get_help())
        raise typer.Exit


def main() -> None:
    app(prog_name="reactor")
