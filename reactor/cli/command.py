"""What all commands share: the options that stand before or after any of them, and how they fail."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from reactor.project.project import Project

ProjectOption = Annotated[Path | None, typer.Option("--project", help="The folder of contracts.", metavar="DIR")]
StateOption = Annotated[
    Path | None,
    typer.Option("--state-dir", help="Where the ledger lies, from the project.", metavar="DIR"),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
OfflineFlag = Annotated[bool, typer.Option("--offline", help="Call and fetch no model. Cassettes still answer.")]


@dataclass(slots=True)
class Shared:
    folder: Path | None
    state: Path | None
    json: bool
    offline: bool
    subcommand: str | None = None

    def project(self, folder: Path | None = None) -> "Project":
        from reactor.project.project import Project, find_project

        self.folder = find_project(folder or self.folder)
        return Project(self.folder, self.state, self.offline)


def _node_names(context: typer.Context, incomplete: str) -> list[str]:
    from reactor.core.errors import ReactorError
    from reactor.queries.truths import recorded_plan

    given = context.find_root().params | {name: value for name, value in context.params.items() if value}
    folder, state = (Path(given[name]) if given.get(name) else None for name in ("project", "state_dir"))
    try:
        with Shared(folder, state, json=False, offline=True).project().reading() as ledger:
            return [node.name for node in recorded_plan(ledger).nodes if node.name.startswith(incomplete)]
    except ReactorError:
        return []


FolderArgument = Annotated[Path | None, typer.Argument(help="The project, as for --project.", metavar="[DIR]")]
NodeArgument = Annotated[str, typer.Argument(help="A node, or `node[key]`.", autocompletion=_node_names)]
NodeOption = Annotated[
    str | None, typer.Option("--node", help="Only this node, with its instances.", autocompletion=_node_names)
]
KeyOption = Annotated[str | None, typer.Option("--key", help="One instance of a keyed node.")]

_SHARED = (
    ("project", ProjectOption, None),
    ("state_dir", StateOption, None),
    ("json", JsonFlag, False),
    ("offline", OfflineFlag, False),
)


def command(function: Callable[..., bool | None]) -> Callable[..., None]:
    """Makes a command of a function whose first parameter is `Shared`. Returning False means exit 1."""

    @functools.wraps(function)
    def run(
        context: typer.Context, project: Path | None, state_dir: Path | None, json: bool, offline: bool, **own: Any
    ) -> None:
        from reactor.core.platforms import require_posix

        outer: Shared = context.obj
        context.obj = shared = Shared(
            project or outer.folder, state_dir or outer.state, json or outer.json, offline or outer.offline
        )
        shared.subcommand = context.invoked_subcommand
        try:
            require_posix()
            succeeded = function(shared, **own) is not False
        except (typer.Exit, BrokenPipeError):
            raise
        except Exception as error:
            from reactor.cli.diagnostics import report_error

            raise typer.Exit(report_error(error, shared.json, shared.folder or Path())) from None
        if not succeeded:
            raise typer.Exit(1)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter("context", keyword, annotation=typer.Context),
        *(own.replace(kind=keyword) for own in list(inspect.signature(function).parameters.values())[1:]),
        *(inspect.Parameter(name, keyword, annotation=kind, default=default) for name, kind, default in _SHARED),
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def group(
    summary: str, default: Callable[..., bool | None] | None = None, /, **commands: Callable[..., bool | None]
) -> typer.Typer:
    """Subcommands, named as their keywords are with `-` for `_`. `default` runs where none is named."""
    made = typer.Typer(rich_markup_mode=None, no_args_is_help=not default, help=summary)
    if default:
        made.callback(invoke_without_command=True)(command(default))
    for name, function in commands.items():
        made.command(name.rstrip("_").replace("_", "-"))(command(function))
    return made
