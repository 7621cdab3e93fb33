"""Printing. What users and models wrote is shown as text: never as markup, and never as terminal codes."""

import os
import re
import sys
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec
import typer

from reactor.cli.command import Shared
from reactor.core.addresses import receiver
from reactor.core.errors import ContractError, Diagnostic, ReactorError, UsageError
from reactor.core.files import read_text
from reactor.core.jsonvalue import Json, text
from reactor.core.secrets import scrub

Piece: TypeAlias = str | tuple[str, str]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ADDRESS = re.compile(r"""\w+://[^\s"']+""")
_COLOURS = {
    **dict.fromkeys(("rendered", "ok", "stated", "added"), "green"),
    **dict.fromkeys(("failed", "error", "removed"), "red"),
    **dict.fromkeys(("warning", "waiting", "suspended", "partial", "default", "open", "changed"), "yellow"),
    **dict.fromkeys(("model", "note", "compiled", "guess", "running"), "cyan"),
}


def badge(word: str) -> Piece:
    return word, _COLOURS.get(word, "dim")


def say(*pieces: Piece, err: bool = False) -> None:
    """A piece is text, or text and its style: a colour, `bold` or `dim`."""
    line = "".join(_styled(*((piece, "") if isinstance(piece, str) else piece)) for piece in pieces)
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    typer.echo(line.encode(encoding, "replace").decode(encoding), err=err)


def table(
    rows: Iterable[Sequence[Piece]], header: Sequence[str] = (), right: Sequence[int] = (), widths: Sequence[int] = ()
) -> None:
    """Columns as wide as they need be, with no cell cut, so that the output can be searched and piped."""
    cells = [
        [(c, "") if isinstance(c, str) else c for c in row] for row in [[(h, "dim") for h in header], *rows] if row
    ]
    widths = widths or [min(48, max(len(text) for text, _ in column)) for column in zip(*cells, strict=True)]
    for row in cells:
        while row and not row[-1][0]:
            row.pop()
        pieces: list[Piece] = []
        for n, (cell, style) in enumerate(row):
            cell = cell.replace("\n", " ")
            padded = cell.rjust(widths[n]) if n in right else cell if n == len(row) - 1 else cell.ljust(widths[n])
            pieces += ["  " if n else "", (padded, style)]
        say(*pieces)


def emit(value: Json, indent: int = 2) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")
    sys.stdout.buffer.flush()


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def spent(cost: dict[str, int]) -> str:
    reused = f" and {cost['reused']:,} reused" if cost["reused"] else ""
    return count(cost["fresh"], "fresh token") + reused if cost["fresh"] or reused else "no tokens"


def say_sources(sources: Iterable[Json], err: bool = False) -> None:
    """What each source has failed to read, has refused, or has passed over."""
    for source in sources:
        name = f" source `{source['source']}`: "
        for line in (source["error"] or "").splitlines():
            say(badge("failed"), name, line, err=err)
        if passed := source["passedOverCount"]:
            names = ", ".join(source["passedOver"][:10]) + (f" and {passed - 10:,} more" if passed > 10 else "")
            say(badge("warning"), name, f"passed over {names}: it does not read that kind of file.", err=err)


def show_diagnostics(diagnostics: Iterable[Diagnostic], folder: Path) -> None:
    for diagnostic in diagnostics:
        path, number = folder / diagnostic.file, diagnostic.line
        place = (f"{path}:{number}: ", "bold")
        say(
            place,
            badge(diagnostic.severity),
            f": {scrub(diagnostic.message)} ",
            (f"[{diagnostic.code}]", "dim"),
            err=True,
        )
        with suppress(ReactorError, IndexError):
            if line := read_text(path, 16 << 20).split("\n")[number - 1].rstrip():
                line = scrub(_ADDRESS.sub(lambda address: receiver(address[0]), line))
                say((f"{number:>5} | ", "dim"), line[:200], err=True)


def report_error(shared: Shared, error: Exception) -> int:
    """Returns the exit code."""
    if os.environ.get("DEBUG"):
        say(scrub("".join(traceback.format_exception(error))), err=True)
    if isinstance(error, UnicodeEncodeError):
        error = UsageError("An argument is not valid UTF-8. Check the terminal's encoding.")
    known = isinstance(error, ReactorError)
    message = scrub(str(error) if known else f"Unexpected {type(error).__name__}: {error}. DEBUG=1 shows where.")
    diagnostics = error.diagnostics if isinstance(error, ContractError) else []
    diagnostics = [msgspec.structs.replace(found, message=scrub(found.message)) for found in diagnostics]
    if shared.json:
        found = {"status": "error", "ok": False, "message": message} | ({} if known else {"error": message})
        emit(found | ({"diagnostics": diagnostics} if diagnostics else {}))
    elif diagnostics:
        show_diagnostics(diagnostics, shared.folder or Path())
        say(f"{count(sum(d.severity == 'error' for d in diagnostics), 'error')}. Nothing was changed.", err=True)
    else:
        say(badge("error"), f": {message}", err=True)
    return 2 if isinstance(error, UsageError) else 1


def _styled(text: str, style: str) -> str:
    safe = _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)
    if style in ("bold", "dim"):
        return typer.style(safe, bold=style == "bold" or None, dim=style == "dim" or None)
    return typer.style(safe, fg=style) if style else safe


# A truth, indented for reading.


def print_tree(value: Json) -> None:
    _print(value, [], 0)


def _print(value: Json, lead: list[Piece], indent: int, inline: bool = True) -> None:
    """`lead` is what stands before the value on its line. Unless `inline`, members start on the next."""
    if not value or not isinstance(value, dict | list):
        shown = value.replace("\n", "\n" + " " * indent) if isinstance(value, str) and value.strip() else text(value)
        say(*lead, " " if lead and not inline else "", shown)
        return
    if not inline:
        say(*lead)
        lead = [" " * indent]
    for name, member in sorted(value.items()) if isinstance(value, dict) else ((None, element) for element in value):
        label: Piece = "- " if name is None else (f"{name}:", "cyan")
        _print(member, [*lead, label], indent + 2, inline=name is None)
        lead = [" " * indent]
