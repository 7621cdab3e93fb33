"""Printing. What users and models wrote is shown as text: never as markup, and never as terminal codes.

`--help` loads this and every command's file, so they import the rest of Reactor where it is used.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import typer

Piece: TypeAlias = str | tuple[str, str]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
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


def emit(value: Any, indent: int = 2) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")
    sys.stdout.buffer.flush()


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def when(stamp: str) -> str:
    return stamp[:19].replace("T", " ")


def spent(cost: dict[str, int]) -> str:
    reused = f" and {cost['reused']:,} reused" if cost["reused"] else ""
    return count(cost["fresh"], "fresh token") + reused if cost["fresh"] or reused else "no tokens"


def say_sources(sources: Iterable[Any], err: bool = False) -> None:
    """What each source has failed to read, has refused, or has passed over."""
    for source in sources:
        name = f" source `{source['source']}`: "
        for line in (source["error"] or "").splitlines():
            say(badge("failed"), name, line, err=err)
        if passed := source["passedOverCount"]:
            names = ", ".join(source["passedOver"][:10]) + (f" and {passed - 10:,} more" if passed > 10 else "")
            say(badge("warning"), name, f"passed over {names}: it does not read that kind of file.", err=err)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def _styled(text: str, style: str) -> str:
    safe = printable(text)
    if style in ("bold", "dim"):
        return typer.style(safe, bold=style == "bold" or None, dim=style == "dim" or None)
    return typer.style(safe, fg=style) if style else safe


def print_tree(value: Any) -> None:
    _print(value, [], 0)


def _print(value: Any, lead: list[Piece], indent: int, inline: bool = True) -> None:
    """`lead` is what stands before the value on its line. Unless `inline`, members start on the next."""
    from reactor.core.jsonvalue import text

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
