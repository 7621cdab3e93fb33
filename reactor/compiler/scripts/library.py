"""Finding the contract that a name refers to."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from reactor.contract.parse import Contract
from reactor.contract.script.cursor import NAME, NotScript
from reactor.contract.script.parser import BadScript
from reactor.core.errors import suggest


class Library:
    def __init__(self, contracts: list[Contract]) -> None:
        self._named: dict[str, list[Contract]] = defaultdict(list)
        for contract in contracts:
            for name in {contract.name, contract.id} - {""}:
                self._named[name].append(contract)

    def has_pattern(self, name: str) -> bool:
        return any(contract.kind == "pattern" for contract in self._named.get(name.rpartition("/")[2], ()))

    def find(self, name: str, kinds: tuple[str, ...], user: Contract, line: int, code: str) -> Contract:
        """The nearest to `user`: in its file, then its folder, then anywhere. A `##` helper is private to its file."""
        stem = name.rpartition("/")[2]
        seen = [contract for contract in self._named.get(stem, ()) if _sees(user, contract)]
        found = sorted((c for c in seen if c.kind in kinds), key=lambda c: (_distance(c, user), kinds.index(c.kind)))
        if found[1:] and (_distance(found[0], user), found[0].kind) == (_distance(found[1], user), found[1].kind):
            places = " or ".join(f"{contract.file}:{contract.line}" for contract in found[:2])
            raise BadScript(f"`{name}` could be the one in {places}. Rename one.", line, "ambiguous")
        if found:
            return found[0]
        if stem != name:
            raise NotScript(f"`{name}` is not in this project, and nothing is fetched", line)
        if name in _delegates(user):
            raise NotScript(f"`{name}` is a delegate under Shape, and no function has that name", line)
        known = {c.name for group in self._named.values() for c in group if c.kind in kinds and _sees(user, c)}
        remedy = suggest(name, known)
        if seen and seen[0].kind in _INSTEAD:
            remedy = f"It is a {seen[0].kind}. {_INSTEAD[seen[0].kind]}"
        elif private := next((c for c in self._named.get(stem, ()) if c.kind in kinds), None):
            remedy = f"The one in {private.file} is private to that file. Give it a file of its own."
        raise BadScript(f"there is no {'contract' if kinds[1:] else kinds[0]} `{name}`. {remedy}", line, code)


_INSTEAD = {
    "responsibility": "List it under Requires.",
    "gateway": "List it under Requires.",
}


def _delegates(contract: Contract) -> list[str]:
    """The names in the `delegates` entry of its Shape."""
    names, inside = [], False
    for block in contract.section("Shape"):
        inside = inside if block.depth > 1 else block.plain.lower().startswith("delegates")
        names += re.findall(rf"(?:^|[`,:] ?)({NAME})(?= ?(?:[`,:(]|$))", block.text) if inside else []
    return names


def _sees(user: Contract, contract: Contract) -> bool:
    return contract.file == user.file or not contract.inline or contract.is_node or user.kind == "test"


def _distance(contract: Contract, user: Contract) -> int:
    return (contract.file != user.file) + (PurePosixPath(contract.file).parent != PurePosixPath(user.file).parent)
