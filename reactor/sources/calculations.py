"""Which of a gateway's fields the plan's CEL treats as something other than text."""

import re
from collections.abc import Iterator

from reactor.core.plan import Node, Plan

_STRING = r"""(?:"(?:\\.|[^\\"])*"|'(?:\\.|[^\\'])*')"""
_OPERAND = r'""|[\w.]++(?!\()'
_OPERATION = re.compile(rf"(?<![\w.])({_OPERAND})\s*([-+*/%]|[<>=!]=|[<>]|\bin\s*\[)\s*-?\(*(?=({_OPERAND}|\w))")
_ON_THE_RIGHT = re.compile(rf"[)\]]\s*(?:[-*/%]|[<>]=?)\s*({_OPERAND})")
_AGGREGATE = re.compile(r"\bsum\(|\bmath\.|\.sort(?:By)?\(")
_AGGREGATED = re.compile(r"(?:\bmath\.\w+\(|[,\[])\s*([\w.]+)\s*(?=[,)\]])")
_NOT_TEXT = re.compile(r"\d[\w.]*|true|false")


def expressions_over(gateway: Node, plan: Plan | None) -> Iterator[tuple[str, set[str]]]:
    """Each expression that can meet the gateway's values, with the names that were computed anew on the way."""
    carriers: dict[str, set[str]] = {gateway.name: set()}
    for node in plan.nodes if plan else (gateway,):
        needs = [need for need in node.needs if need.node in carriers]
        if needs or node.name == gateway.name:
            anew = set.intersection(*(carriers[need.node] for need in needs)) if needs else set()
            written = [part.cel for part in node.computed] + [part.cel for part in node.checks]
            written += [cel for need in needs for cel in (need.where, need.by)]
            yield from ((cel, anew) for cel in written if cel)
            if node.derived:
                copied = re.compile(r"[\w.]+")
                carriers[node.name] = anew | {f.path[-1] for f in node.computed if not copied.fullmatch(f.cel)}


def fields_in(cel: str) -> set[str]:
    return set(re.findall(r"\.([^\W\d]\w*+)(?!\()", _bare(cel)))


def calculated_in(cel: str, numbers: set[str]) -> set[str]:
    """The fields that `cel` adds, orders, or compares with what is not text. `numbers` are declared as numbers."""
    bare = _bare(cel)
    operands = _ON_THE_RIGHT.findall(bare) + (_AGGREGATED.findall(bare) if _AGGREGATE.search(bare) else [])
    for left, operator, right in _OPERATION.findall(bare):
        if operator in ("==", "!=") or operator.startswith("in"):
            counts = any(_NOT_TEXT.fullmatch(side) or side.rpartition(".")[2] in numbers for side in (left, right))
        else:
            counts = '""' not in (left, right)
        operands += [left, right] if counts else []
    return {operand.rpartition(".")[2] for operand in operands if "." in operand}


def _bare(cel: str) -> str:
    """With `["a b"]` as `.a_b`, each text as `""`, and each date or conversion to a number as `0`."""

    def reduce(match: re.Match[str]) -> str:
        if match[1]:
            return "." + re.sub(r"\W", "_", match[1][1:-1])
        return "0" if re.match(r".\d{4}-\d\d-\d\d", match[0]) else '""'

    bare = re.sub(rf"(?<=[\w\])])\[({_STRING})\]|{_STRING}", reduce, cel)
    bare = re.sub(r"(?<=[\w\]])\[[\w.]+\]", "", bare)
    bare = re.sub(r"(?<![\w.])string\([^()]*\)", '""', bare)
    bare = re.sub(r"(?<![\w.])(?:int|uint|double|size)\([^()]*\)", "0", bare)
    return re.sub(r"(?<!\w)\(\s*([\w.]+)\s*\)", r"\1", bare)
