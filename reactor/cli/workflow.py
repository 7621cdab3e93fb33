"""Running and checking workflow files on their own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import Shared, group
from reactor.cli.output import badge, count, emit, say, spent, table

if TYPE_CHECKING:
    from reactor.workflows import Registry
    from reactor.workflows.errors import Finding

Files = Annotated[list[Path], typer.Argument(help="A workflow, then those that it invokes.", metavar="FILE...")]

_STEPS_SHOWN = 30


def run(
    shared: Shared,
    files: Files,
    seeds: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Seed a key, with JSON or else text.")
    ] = None,
    model: Annotated[bool, typer.Option("--model", help="Send each `prompt` to the project's model.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a snapshot where it stops.")] = None,
    resume: Annotated[Path | None, typer.Option(metavar="FILE", help="Go on from a snapshot, and update it.")] = None,
    approved: Annotated[bool | None, typer.Option("--approve/--reject", help="Answer the node that waits.")] = None,
    choice: Annotated[str, typer.Option(metavar="EDGE", help="The edge to take, where several are open.")] = "",
    note: Annotated[str, typer.Option(help="Why.")] = "",
) -> bool:
    """Run the first workflow until it completes, suspends or fails."""
    import asyncio

    from reactor.commands.workflows import Walk, load
    from reactor.core.errors import UsageError
    from reactor.queries.approvals import verdict_of

    if (approved is not None and not resume) or (seeds and resume) or (approved is None and (choice or note)):
        raise UsageError(
            "--set starts a run. --approve and --reject go with --resume, and --choice and --note with them."
        )
    verdict = None if approved is None else verdict_of("", approved, None, note, choice if approved else "")
    with _coded_errors(shared):
        registry, warnings = load(files)
    walk = Walk(registry, shared.project() if model else None, verdict, warnings)
    done = asyncio.run(walk.run(dict(map(_seed, seeds or ())), resume, save or resume))
    if shared.json:
        emit(done)
    else:
        _warn(registry, done["warnings"])
        _show(done, save or resume)
    return bool(done["ok"])


def verify(shared: Shared, files: Files) -> bool:
    """Check workflows and the keys that their nodes declare, and run nothing."""
    from reactor.commands.workflows import load

    with _coded_errors(shared):
        registry, unknown = load(files)
    results = [registry.verify(workflow.id) for workflow in registry]
    valid = all(result.valid for result in results)
    if shared.json:
        emit({"ok": valid, "workflows": results, "warnings": unknown})
    else:
        _warn(registry, warnings := [*unknown, *(warning for result in results for warning in result.warnings)])
        say(f"{count(len(results), 'workflow')}, {count(len(warnings), 'warning')}.")
    return valid


def _seed(written: str) -> tuple[str, Any]:
    from reactor.core.errors import UsageError
    from reactor.core.files import TextError
    from reactor.core.jsontext import read_json

    key, equals, value = written.partition("=")
    if not (key and equals):
        raise UsageError(f"--set takes KEY=VALUE, not `{written}`.")
    with suppress(TextError):
        return key, read_json(value)
    return key, value


@contextmanager
def _coded_errors(shared: Shared) -> Iterator[None]:
    """With --json, a program gets the format's code and details as well as the message."""
    from reactor.workflows import WorkflowError

    try:
        yield
    except WorkflowError as error:
        if not shared.json:
            raise
        message = str(error).encode(errors="replace").decode()
        coded = {"code": error.code, "workflowId": error.workflow_id, "details": error.details, "line": error.line}
        emit({"status": "error", "ok": False, "message": message} | coded)
        raise typer.Exit(1) from None


def _warn(registry: "Registry", warnings: list["Finding"]) -> None:
    for warning in dict.fromkeys(warnings):
        if workflow := registry.get(warning.workflow_id):
            place = (f"{workflow.file}:{workflow.line(('nodes', warning.node_id))}: ", "bold")
            say(place, badge("warning"), f": {warning.message} ", (f"[{warning.code}]", "dim"), err=True)


def _show(done: dict[str, Any], snapshot: Path | None) -> None:
    from reactor.core.jsonvalue import text

    if path := [step["node"] for step in done["path"]]:
        say((" → ".join(path if len(path) <= _STEPS_SHOWN else ["…", *path[-_STEPS_SHOWN:]]), "dim"))
    table([(key, "bold"), text(value)] for key, value in done["blackboard"].items())
    if done["status"] == "error":
        say(badge("error"), f": {done['error']}", err=True)
    elif done["status"] == "suspended":
        say(badge("suspended"), f" at `{done['node']}`: {done['reason']}")
        onward = f"Answer with --resume {snapshot} and --approve or --reject."
        say((onward if snapshot else "To answer it later, run with --save FILE.", "dim"))
    else:
        say(f"Completed; {spent(done['cost'])}.")


workflow = group("Run and check guarded workflows.", run=run, verify=verify)
