"""The command that opens the inspector with no daemon, and its other name, `reactor-devtools`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import Shared, command
from reactor.cli.output import badge, count, emit, say, spent, table
from reactor.cli.proof import Target
from reactor.core.version import VERSION

if TYPE_CHECKING:
    from reactor.inspector.inspector import Inspector

EXAMPLE = Path(__file__).parents[1] / "inspector" / "support-desk.jsonl"
_A_PAGE = "(?s)<!doctype html>.*Content-Security-Policy.* · Reactor</title>".encode()


def devtools(
    shared: Shared,
    target: Target = None,
    describe: Annotated[bool, typer.Option("--describe", help="Print a summary, and serve nothing.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one page that needs no server.")] = None,
    example: Annotated[bool, typer.Option("--example", help="Open the recorded run `support-desk`.")] = False,
    copy_to: Annotated[Path | None, typer.Option(metavar="DIR", help="Copy the example there, and open that.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Copy into a folder that is not empty.")] = False,
    port: Annotated[int, typer.Option("--port", "-p", "--http", min=0, max=65535, help="0 takes any.")] = 4555,
    host: Annotated[str, typer.Option(help="Any but this machine's own needs REACTOR_TOKEN.")] = "127.0.0.1",
) -> bool:
    """Look at a ledger in the browser. Needs no daemon, key or network."""
    from reactor.core.errors import UsageError

    if copy_to and not example:
        raise UsageError("--copy-to copies the example, so it needs --example.")
    with _opened(shared, _example(target, copy_to, force) if example else target, not (html or describe)) as inspector:
        if html or describe:
            return _report(shared, inspector, html, describe)
        _serve(shared, inspector, host, port)
    return True


def main() -> None:
    """As OpenProse's command of this name: every usage error exits 1, and `--json` goes with `--describe`."""
    arguments = [part for a in sys.argv[1:] for part in (a.split("=", 1) if a.startswith("--example=") else [a])]
    if {"-V", "--version"}.intersection(arguments):
        typer.echo(VERSION)
        return
    if "--json" in arguments and not {"--describe", "--html", "-h", "--help"}.intersection(arguments):
        sys.exit("error: --json needs --describe.")
    app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None, add_completion=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})(command(devtools))
    try:
        app(arguments, prog_name="reactor-devtools", obj=Shared(None, None, json=False, offline=True))
    except SystemExit as ending:
        sys.exit(1 if ending.code == 2 else ending.code)


@contextmanager
def _opened(shared: Shared, target: Path | None, follow: bool) -> Iterator["Inspector"]:
    from reactor.core.errors import ReactorError
    from reactor.inspector.opening import inspecting
    from reactor.ledger.locating import require_ledger

    project = None if target else shared.project()
    if project and not project.state.exists():
        remedy = "Name a state directory or an export, or try --example."
        raise ReactorError(f"There is no ledger in {project.state}. {remedy}")
    path = project.state if project else require_ledger(target or Path())
    name = _name(project.folder if project else path)
    with inspecting(path, name, (lambda: project) if project else None, follow) as inspector:
        yield inspector


def _example(name: Path | None, folder: Path | None, force: bool) -> Path:
    from reactor.core.errors import ReactorError, UsageError
    from reactor.core.files import write_whole

    if name is not None and str(name) != EXAMPLE.stem:
        raise UsageError(f"There is no example `{name}`. Reactor has one recorded run: `{EXAMPLE.stem}`.")
    if folder is None:
        return EXAMPLE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not force and any(folder.iterdir()):
            raise ReactorError(f"{folder} is not empty. Name another folder, or add --force.")
    except OSError as error:
        raise ReactorError(f"Cannot copy the example to {folder}: {error.strerror}. Name another folder.") from None
    write_whole(folder / EXAMPLE.name, [EXAMPLE.read_bytes()])
    return folder / EXAMPLE.name


def _serve(shared: Shared, inspector: "Inspector", host: str, port: int) -> None:
    import asyncio

    from reactor.project.handover import TOKEN_VARIABLE
    from reactor.web.devtools import serve_ledger

    def ready(url: str) -> None:
        if shared.json:
            emit({"status": "serving", "url": url, "stateDir": str(inspector.path)}, indent=0)
        else:
            say(f"Showing {inspector.name} at ", (f"{url}/", "bold"), ". Ctrl-C stops.")

    environment = inspector.project().environment if inspector.project else os.environ
    asyncio.run(serve_ledger(inspector, host, port, environment.get(TOKEN_VARIABLE, ""), ready))


def _report(shared: Shared, inspector: "Inspector", html: Path | None, describe: bool) -> bool:
    """A page is written of a broken chain too, since that may be what an auditor has to see."""
    from reactor.inspector.summary import summary

    found = summary(inspector, with_frames=shared.json) if describe else {}
    written, verdict = _write_page(inspector, html) if html else {}, inspector.verdict or {"ok": True}
    if shared.json:
        emit(written | (found or {"chainVerify": verdict}))
    else:
        if found:
            _describe(found)
        elif not verdict["ok"]:
            _say_broken(verdict["error"])
        if written:
            say(f"Wrote {html}, with entries {written['from']:,} to {written['to']:,}. It holds their evidence.")
    return bool(verdict["ok"])


def _write_page(inspector: "Inspector", file: Path) -> dict[str, Any]:
    from reactor.core.errors import UsageError
    from reactor.core.files import starting, write_out
    from reactor.inspector.assets import single_page
    from reactor.inspector.recording import recording
    from reactor.ledger.database import FILE_NAME

    if file.is_dir() or file.name.startswith(FILE_NAME) or file.suffix.lower() in (".json", ".jsonl"):
        raise UsageError(f"{file} is a folder or names a ledger. Name a page to write, such as ledger.html.")
    if file.resolve() == inspector.path.resolve():
        raise UsageError(f"{file} is the ledger itself. Name a page to write, such as ledger.html.")
    recorded = recording(inspector)
    write_out(file, [single_page(inspector.name, recorded).encode()], starting(_A_PAGE))
    pulse = recorded["answers"]["pulse"]
    return {"status": "written", "file": str(file), "from": pulse["horizon"], "to": pulse["head"]}


def _describe(found: dict[str, Any]) -> None:
    shape, chain, nothing = found["topology"], found["chainVerify"], {"fresh": 0, "reused": 0}
    sizes = [count(len(shape["nodes"]), "node"), count(len(shape["edges"]), "edge")]
    say((found["stateDir"], "bold"), f": {', '.join(sizes)}, {count(found['receipts'], 'receipt')}.")
    if found["nodes"]:
        columns = ("rendered", "skipped", "failed")
        rows = (
            [n["node"], badge(n["state"]), *(f"{n[column]:,}" for column in columns), spent(n["cost"] or nothing)]
            for n in found["nodes"]
        )
        say()
        table(rows, ["node", "state", *columns, "spent"], right=(2, 3, 4))
        say()
        table([f"woken by {cause}", spent(cost)] for cause, cost in sorted(found["bySurpriseCause"].items()))
        say(f"In all, {spent(found['costRollup']['total'])}.")
    if not chain["ok"]:
        _say_broken(chain["error"])
    elif chain["signers"]:
        say(badge("ok"), f" The chain verifies. Signed by {' and then '.join(chain['signers'])}.")
    elif found["empty"]:
        say("The ledger is empty.")
    else:
        say(badge("ok"), " The hashes and chains verify. The ledger is unsigned, so anyone could have written it.")


def _say_broken(error: dict[str, Any]) -> None:
    place = f"entry {error['seq']}: " if error["seq"] else f"`{error['node']}`: " if error.get("node") else ""
    say(badge("failed"), f" The chain is broken: {place}{error['message'].rstrip('.')}.")


def _name(path: Path) -> str:
    """A hidden state directory goes by the folder that holds it."""
    path = path.resolve()
    name = path.parent.name if path.name.startswith(".") else path.name.removesuffix(".jsonl")
    return name.encode(errors="replace").decode()
