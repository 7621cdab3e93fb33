"""How the plan's CEL uses a gateway's fields: which it names, and which it needs as something other than text."""

import re
from collections.abc import Iterator
from functools import lru_cache

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math

from reactor.core.celtree import Tree
from reactor.core.plan import Node
from reactor.rules.operators import expressions

_ARITHMETIC = {"_-_", "_*_", "_/_", "_%_", "-_"}
_ON_NUMBERS = _ARITHMETIC | {"sum", "sort", "@sortByAssociatedKeys"}
_ALSO_ON_TEXT = {"_+_", "_<_", "_<=_", "_>_", "_>=_"}
_EQUALITY = {"_==_", "_!=_", "@in"}
# Field numbers in cel/expr/syntax.proto: a selection's name, a constant's text and null, a loop's range and step.
_NAME, _TEXT, _NULL, _RANGE, _STEP = 2, 6, 1, 2, 6


def expressions_over(gateway: Node, nodes: tuple[Node, ...]) -> Iterator[tuple[str, dict[str, set[str]]]]:
    """Each expression that can meet the gateway's values, with the fields that each computed name only copies."""
    carriers: dict[str, dict[str, set[str]]] = {}
    for node in nodes:
        needs = [need for need in node.needs if need.node in carriers]
        if not needs and node.name != gateway.name:
            continue
        copies = {name: fields for need in needs for name, fields in carriers[need.node].items()}
        yield from ((source, copies) for need in needs for source in expressions(need))
        for field in node.computed:
            yield field.cel, copies
            if node.derived:
                copies = copies | {field.path[-1]: traced(_passed_on(_parsed(field.cel)), copies)}
        yield from ((check.cel, copies) for check in node.checks if check.cel)
        if node.derived:
            carriers[node.name] = copies


def traced(names: set[str], copies: dict[str, set[str]]) -> set[str]:
    return {field for name in names for field in copies.get(name, {name})}


def named_in(source: str) -> set[str]:
    return {name for expression in _parsed(source).walk("expr") for name in _passed_on(expression)}


def calculated_in(source: str, typed: set[str]) -> set[str]:
    """The fields that are added, ordered, or compared with what is not text. Those in `typed` are not text."""
    found: set[str] = set()
    for call in _parsed(source).walk("call"):
        function, operands = call.function, call.arguments
        fields = {name for operand in operands for name in _passed_on(operand)}
        if (
            function in _ON_NUMBERS
            or function.startswith("math.")
            or (function in _ALSO_ON_TEXT and not any(map(_is_text_or_list, operands)))
            or (function in _EQUALITY and (fields & typed or any(map(_is_not_text, operands))))
        ):
            found |= fields
    return found


@lru_cache(maxsize=1024)
def _parsed(source: str) -> Tree:
    parser = cel.NewEnv(extensions=[ext_lists.ExtLists(), ext_math.ExtMath()])
    return list(Tree.parse(parser, source).walk("expr"))[-1]


def _passed_on(expression: Tree) -> set[str]:
    """The fields whose values `expression` may give as they are, alone or in a list."""
    form, function = expression.parts[0], expression.function
    if form.kind == "select":
        return {_text(form, _NAME) or ""}
    if function == "_[_]" and (name := _literal(form.parts[1])) is not None:
        return {name}
    if form.kind == "loop":
        parts = {number: part for number, _, part in form.fields if isinstance(part, Tree)}
        return _passed_on(parts[_STEP]) or _passed_on(parts[_RANGE])
    if function == "_?_:_":
        inner = form.parts[1:]
    elif function == "_[_]":
        inner = form.parts[:1]
    else:
        joins_lists = function == "_+_" and any(part.parts[0].kind == "list" for part in form.parts)
        inner = form.parts if form.kind == "list" or joins_lists or function in ("distinct", "flatten") else []
    return {name for part in inner for name in _passed_on(part)}


def _is_text_or_list(expression: Tree) -> bool:
    if expression.function == "_+_":
        return any(map(_is_text_or_list, expression.parts[0].parts))
    return expression.sort == "no number" and not _is_not_text(expression, within_lists=False)


def _is_not_text(expression: Tree, within_lists: bool = True) -> bool:
    """Whether it is plainly a number, a boolean or a date."""
    form = expression.parts[0]
    if form.kind == "list":
        return within_lists and any(map(_is_not_text, form.parts))
    if form.kind != "constant":
        return expression.sort == "whole" or expression.function in _ARITHMETIC | {"double", "sum"}
    text = _literal(expression)
    return _text(form, _NULL) is None if text is None else bool(re.match(r"\d{4}-\d\d-\d\d", text))


def _literal(expression: Tree) -> str | None:
    return _text(expression.parts[0], _TEXT) if expression.parts[0].kind == "constant" else None


def _text(form: Tree, wanted: int) -> str | None:
    return next((bytes(value).decode() for number, _, value in form.fields if number == wanted), None)
