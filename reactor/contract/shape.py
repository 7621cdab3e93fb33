"""A shape in braces, such as `{ id, lines: [{ sku, count }], note? }`, which names fields and says how they nest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reactor.core.plan import Path


@dataclass(frozen=True, slots=True)
class Member:
    """`written` is what follows its colon. The shape itself is the member with no path."""

    path: Path
    written: str
    optional: bool = False

    @property
    def is_list(self) -> bool:
        return self.written.startswith("[") or self.written.endswith("[]")


def members(written: str, path: Path = (), optional: bool = False) -> Iterator[Member]:
    """The shape and all that stands in it, each before its own members."""
    yield Member(path, written := written.strip(), optional)
    braces = re.fullmatch(r"\[?\s*\{(.*)\}\s*(?:\]|\[\])?", written)
    for entry in _entries(braces[1]) if braces and len(path) < 8 else ():
        if named := re.fullmatch(r"\s*([^\W\d]\w*)(\?)?\s*(?::(.*))?", entry):
            yield from members(named[3] or "", (*path, named[1]), bool(named[2]))


def _entries(inside: str) -> Iterator[str]:
    depth = start = 0
    for at, sign in enumerate(inside + ","):
        depth += (sign in "{[(") - (sign in "}])")
        if sign == "," and not depth:
            yield inside[start:at]
            start = at + 1
