"""The entry point. A command is loaded when it is named, and imports what it needs when it runs."""

import gc
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from reactor.cli.command import JsonFlag, OfflineFlag, ProjectOption, Shared, StateOption, command
from reactor.core.version import VERSION

# By heading, each command's module in this package. There it is a function or a group, under its own name.
_HEADINGS = {
    "Start": {"init": "setup", "doctor": "setup", "compile": "plan", "test": "setup"},
    "Run": {"serve": "run", "run": "run", "ingest": "run", "trigger": "run", "worker": "worker"},
    "Read": {"show": "read", "diff": "read", "files": "read", "status": "read", "logs": "ledger", "trace": "ledger"}
    | {"topology": "plan", "inspect": "plan", "devtools": "devtools"},
    "Judge": {"correct": "judging", "corrections": "judging", "eval": "judging"},
    "Decide and tell": {"approvals": "approvals", "approve": "approvals", "reject": "approvals"}
    | {"workflow": "workflow", "reflex": "reflex", "outbox": "outbox"},
    "Explain": {"why": "why", "what-if": "why", "waste": "ledger", "tensions": "reasoning", "blocked": "reasoning"}
    | {"alternatives": "reasoning", "memory": "memory", "mcp": "mcp"},
    "Prove and keep": {"replay": "proof", "receipts": "ledger", "prune": "run", "telemetry": "setup"},
}
_MODULES = {name: module for commands in _HEADINGS.values() for name, module in commands.items()}

_LAST_SECONDS = 3


@cache
def _find(name: str) -> Any:
    module, own = import_module(f"reactor.cli.{_MODULES[name]}"), name.replace("-", "_")
    return getattr(module, f"{own}_", None) or getattr(module, own)


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        holder = typer.Typer(rich_markup_mode=None)
        if isinstance(found := _find(name), typer.Typer):
            holder.add_typer(found, name=name)
        else:
            holder.command(name)(command(found))
        return typer.main.get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


class _Root(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _MODULES))
        for heading, names in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(_find(name))) for name in names])


def _summary(found: Any) -> str:
    words = found.info.help if isinstance(found, typer.Typer) else found.__doc__
    return str(words).partition(". ")[0].partition("\n")[0].rstrip(".") + "."


# Plain help: drawing it with rich would double the time that `--help` takes.
_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
app = typer.Typer(cls=_Root, context_settings=_SETTINGS, pretty_exceptions_enable=False, rich_markup_mode=None)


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
        typer.echo(VERSION if version else context.get_help())
        raise typer.Exit


def main() -> None:
    gc.set_threshold(20_000)  # by default, a tenth of a start goes to looking for garbage among the imports
    try:
        app(prog_name="reactor")
    except SystemExit as end:
        _end_despite_threads(end.code if isinstance(end.code, int) else int(bool(end.code)))
        raise


def _end_despite_threads(code: int) -> None:
    """Python waits for every thread before it ends, and a user's function may have left one hanging."""
    if threading.active_count() > 1:
        sys.stdout.flush()
        timer = threading.Timer(_LAST_SECONDS, os._exit, [code])
        timer.daemon = True
        timer.start()
