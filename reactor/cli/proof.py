"""The commands that export and check the ledger."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import Shared
from reactor.cli.learning import say_learning
from reactor.cli.output import badge, count, emit, say

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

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


def export(shared: Shared, file: Annotated[Path, typer.Argument(help="The JSON Lines file to write.")]) -> None:
    """Write the whole ledger as one file that replays anywhere."""
    from reactor.ledger.export import write_export

    _write(shared, file, write_export, "exported")


def checkpoint(shared: Shared, file: Annotated[Path, typer.Argument(help="The file to write.")]) -> None:
    """Write the signed checkpoint.

    Kept elsewhere, it exposes a ledger that is later cut short.
    """
    from reactor.ledger.export import write_checkpoint

    _write(shared, file, write_checkpoint, "checkpointed")


def verify(shared: Shared, target: Target = None, trust: Trust = None, kept: Kept = None) -> bool:
    """Check every hash, link, signature and stored truth."""
    return _audit(shared, target, trust, kept, replay=False)


def replay(shared: Shared, target: Target = None, trust: Trust = None, kept: Kept = None) -> bool:
    """Verify, and derive every fingerprint, check and skip again. Needs no key and no model."""
    return _audit(shared, target, trust, kept, replay=True)


def chain_verdict(state: Path) -> dict[str, Any]:
    """The ledger is one chain, so a node's receipts stand or fall with it."""
    from reactor.audit.audit import audit

    return _chain(audit(state, replay=False))


def chain_line(chain: dict[str, Any]) -> str:
    return "The chain verifies." if chain["ok"] else f"The chain is broken: {chain['errors'][0]}."


def reading(shared: Shared, target: Path | None) -> "AbstractContextManager[Reader]":
    """The ledger that is named, or else the project's."""
    if target is None:
        return shared.project().reading()
    from reactor.project.archives import read_once

    return read_once(target)


def unsigned(state: Path) -> dict[str, Any]:
    """What a report adds if the TypeScript Reactor wrote its ledger, which is checked whenever it is read."""
    from reactor.ledger.locating import is_openprose

    if not is_openprose(state):
        return {}
    from reactor.openprose.verify import audit_openprose

    verdict = audit_openprose(state, replay=False, needs_signature=False)
    return {name: verdict[name] for name in ("format", "signed", "notes")} | {"chain": _chain(verdict)}


def say_unsigned(found: dict[str, Any]) -> None:
    if "notes" in found:
        say(chain_line(found["chain"]))
        _say_notes(found["notes"])


def require_ours(state: Path, what: str) -> None:
    from reactor.core.errors import ReactorError
    from reactor.ledger.locating import is_openprose

    if is_openprose(state):
        raise ReactorError(
            f"{state} holds the TypeScript Reactor's state, which has no {what}. See docs/reference/openprose.md."
        )


def _say_notes(notes: list[str]) -> None:
    for note in notes:
        say(badge("note"), f": {note}")


def _chain(verdict: dict[str, Any]) -> dict[str, Any]:
    return {"ok": verdict["ok"], "errors": [] if verdict["ok"] else [_fault(verdict["error"])]}


def _write(shared: Shared, file: Path, write: Any, status: str) -> None:
    from reactor.core.errors import UsageError
    from reactor.ledger.database import FILE_NAME

    if file.name.startswith(FILE_NAME) or file.is_dir():
        raise UsageError(f"{file} is a folder or a ledger. Name a file to write, such as ledger.jsonl.")
    project = shared.project()
    require_ours(project.state, "signatures")
    with project.reading() as ledger:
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
    from reactor.cli.diagnostics import Progress
    from reactor.ledger.locating import require_ledger

    progress = Progress(shared.json)
    verdict = audit(
        require_ledger(target) if target else shared.project().state,
        replay=replay,
        trust=trust or (),
        checkpoint=kept,
        progress=lambda seq: progress(f"{seq:,} entries checked", every=2),
    )
    if shared.json:
        emit(verdict)
    elif not verdict["ok"]:
        say(badge("failed"), f" {verdict['ledger']}: {_fault(verdict['error'])}.")
    elif verdict.get("format") == "openprose":
        sizes = f"{count(verdict['receipts'], 'receipt')} of {count(len(verdict['nodes']), 'node')}"
        blobs = f", and so {'does' if verdict['blobs'] == 1 else 'do'} {count(verdict['blobs'], 'blob')}"
        say(badge("ok"), f" {verdict['ledger']}: {sizes}. Hashes and chains verify{blobs if verdict['blobs'] else ''}.")
        if replay:
            say("Every skip was derived again, and agrees. Renders were not: the state holds no checks to run.")
        _say_notes(verdict["notes"])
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
        for name, found in verdict.get("learning", {}).items():
            say_learning(name, found)
        if behind := verdict.get("unsettled"):
            say(f"Failed or still due where the ledger ends: {', '.join(behind[:10])}{', …' if behind[10:] else ''}.")
        note = "" if trust else " Pass it as --trust to require it."
        say(f"Signed by {' and then '.join(verdict['signers'])}.", (note, "dim"))
    return bool(verdict["ok"])


def _fault(error: dict[str, Any]) -> str:
    place = f"entry {error['seq']}" + (f" ({error['node']})" if error["node"] else "")
    if not error["seq"] and error["node"] not in error["message"]:
        return f"`{error['node']}`: {error['message']}"
    return f"{place}: {error['message']}" if error["seq"] else str(error["message"])
