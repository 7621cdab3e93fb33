"""What a gateway's contract says of its items, for reading files that carry no types of their own."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import TypeAlias

from cel_expr_python import cel
from cel_expr_python.ext import ext_lists, ext_math

from reactor.core.celtree import Tree
from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node, Path, Plan
from reactor.dataflow.cells import kind_of
from reactor.dataflow.gate import Gate
from reactor.dataflow.operators import expressions
from reactor.sources.programs import Stated, stated_in

_Copies: TypeAlias = dict[str, set[str]]
_ARITHMETIC = {"_-_", "_*_", "_/_", "_%_", "-_"}
_ON_NUMBERS = _ARITHMETIC | {"sum", "sort", "@sortByAssociatedKeys"}
_ALSO_ON_TEXT = {"_+_", "_<_", "_<=_", "_>_", "_>=_"}
_EQUALITY = {"_==_", "_!=_", "@in"}
# Field numbers in cel/expr/syntax.proto: a selection's name, a constant's text and null, a loop's range and step.
_NAME, _TEXT, _NULL, _RANGE, _STEP = 2, 6, 1, 2, 6


class Guide:
    """`fields` has each field that the contract names, by dotted path, with its schema."""

    def __init__(self, node: Node | None = None, plan: Plan | None = None) -> None:
        self.node = node
        self._nodes = plan.nodes if plan else (node,) if node else ()
        self.fields: dict[str, Object] = {}
        self.required: set[str] = set()
        self.key = "id"
        self.collects = bool(node and node.collections)
        if node is None:
            return
        declared = node.schema.get("properties", {})
        for facet, key in node.collections.items():
            self._add(declared[facet]["additionalProperties"], ())
            self.key = ".".join(key)
            self.fields.setdefault(self.key, {})
        if node.body.kind == "latest":
            self._add(node.schema, ())
        for rule in node.canonicalizer:
            self.fields.setdefault(".".join(rule.path), {"type": "number"} if rule.kind == "nearest" else {})
        self._by_likeness = {likeness(name): name for name in self.fields}

    @cached_property
    def gate(self) -> Gate | None:
        """Of a gateway whose schema is that of its evidence, as it is not where a model or a function folds."""
        return Gate(self.node) if self.node and self.node.folds else None

    def field_for(self, header: str) -> str | None:
        """`Unit Price` is the column of `unit_price`."""
        return header if header in self.fields else self._by_likeness.get(likeness(header)) if self.fields else None

    def knows(self, header: str) -> bool:
        """Whether a contract uses this name, even if it declares no such field."""
        return self.field_for(header) is not None or likeness(header) in self._mentioned - {""}

    @cached_property
    def calculated(self) -> dict[str, str]:
        """By `likeness`, each field that the plan's CEL needs as other than text, with an expression that does."""
        typed = {
            path[-1]
            for node in self._nodes
            for schema in _item_schemas(node)
            for path, member, _ in _leaves(schema, ())
            if kind_of(member) in ("number", "integer", "boolean")
        }
        return {
            likeness(name): stated.words
            for stated, copies in self._expressions
            for name in _traced(_calculated_in(stated.cel, typed), copies)
            if not name.startswith("$")
        }

    @property
    def for_tables(self) -> Json:
        """What the reading of a table depends on beside `fields`."""
        return [self.calculated, sorted(self._mentioned)]

    @cached_property
    def _mentioned(self) -> set[str]:
        quoted = re.findall(r"`([^`]+)`", " ".join(self.node.words.values())) if self.node else []
        named = (name for stated, _ in self._expressions for name in _named_in(stated.cel) if not name.startswith("$"))
        return {likeness(name) for name in (*quoted, *named)}

    @cached_property
    def _expressions(self) -> list[tuple[Stated, _Copies]]:
        return list(_expressions_over(self.node, self._nodes)) if self.node else []

    @property
    def text_field(self) -> str:
        """Where a document's text goes: in the contract's one text field, if it has just one."""
        texts = [
            n for n, schema in self.fields.items() if schema == {"type": "string"} and n not in (self.key, "title")
        ]
        return texts[0] if len(texts) == 1 else next((n for n in ("body", "content") if n in texts), "text")

    def _add(self, schema: Json, at: Path) -> None:
        for path, member, required in _leaves(schema, at):
            self.fields[".".join(path)] = member
            self.required |= {".".join(path)} if required else set()


def likeness(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _item_schemas(node: Node) -> list[Object]:
    declared = node.schema.get("properties", {})
    return [node.schema, *(declared[facet]["additionalProperties"] for facet in node.collections)]


def _leaves(schema: Object, at: Path) -> Iterator[tuple[Path, Object, bool]]:
    for name, member in schema.get("properties", {}).items():
        if isinstance(member, dict) and member.get("properties"):
            yield from _leaves(member, (*at, name))
        elif isinstance(member, dict):
            yield (*at, name), member, name in schema.get("required", ())


def _expressions_over(gateway: Node, nodes: tuple[Node, ...]) -> Iterator[tuple[Stated, _Copies]]:
    """Each expression that can meet the gateway's values, with the fields that each other name only copies."""
    carriers: dict[str, _Copies] = {}
    for node in nodes:
        needs = [need for need in node.needs if need.node in carriers]
        if not needs and node.name != gateway.name:
            continue
        copies = {name: fields for need in needs for name, fields in carriers[need.node].items()}
        # In a lookup or a join, `this` is the item of an `each`, whichever producer the need itself reads.
        is_this = any(need.each for need in needs)
        for need in node.needs:
            sources = (s for s in expressions(need) if need in needs or (is_this and re.search(r"\bthis\b", s)))
            yield from ((Stated(source, source), copies) for source in sources)
        if program := [stated for stated in stated_in(node.body.program) if _is_cel(stated.cel)]:
            copies = _with_variables(program, copies)
            yield from ((stated, copies) for stated in program)
            # What it gives out has the name of its variable, and is no longer text if it is declared otherwise.
            copies = copies | {name[1:]: fields for name, fields in copies.items() if name[0] == "$" and fields}
            copies |= {path[-1]: set() for path, member, _ in _leaves(node.schema, ()) if member}
        for field in node.computed:
            yield Stated(field.cel, field.cel), copies
            if node.derived:
                copies = copies | {field.path[-1]: _traced(_passed_on(_parsed(field.cel)), copies)}
        yield from ((Stated(check.cel, check.cel), copies) for check in node.checks if check.cel)
        if node.derived or program:
            carriers[node.name] = {name: fields for name, fields in copies.items() if not name.startswith("$")}


def _with_variables(program: list[Stated], copies: _Copies) -> _Copies:
    """A name may be bound in several places, and from one further down, so this goes on until it rests."""
    found, given = dict(copies), [(s.gives, _passed_on(_parsed(s.cel))) for s in program if s.gives]
    while True:
        before = dict(found)
        for name, fields in given:
            found[name] = found.get(name, {name}) | _traced(fields, found)
        if found == before:
            return {name: {field for field in fields if not field.startswith("$")} for name, fields in found.items()}


def _traced(names: set[str], copies: _Copies) -> set[str]:
    return {field for name in names for field in copies.get(name, {name})}


def _is_cel(source: str) -> bool:
    """A workflow's metadata may hold anything."""
    try:
        return bool(_parsed(source))
    except RuntimeError:
        return False


def _named_in(source: str) -> set[str]:
    return {name for expression in _parsed(source).walk("expr") for name in _passed_on(expression)}


def _calculated_in(source: str, typed: set[str]) -> set[str]:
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
