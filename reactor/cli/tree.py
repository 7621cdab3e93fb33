"""A truth, indented for reading."""

from reactor.cli.output import Piece, say
from reactor.core.jsonvalue import Json, text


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
