"""The fields that a node's CEL reads, and those among them that it can never find."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple

from cel_expr_python import cel as library
from msgspec.structs import replace

from reactor.compiler.draft import Draft
from reactor.compiler.fields import known_fields, misspelt, schema_at
from reactor.compiler.quotes import quoted_sources
from reactor.contract.spelling import near_miss
from reactor.core.celtree import Tree
from reactor.core.jsonvalue import Json
from reactor.core.plan import ATOMIC, Need, Node, Path
from reactor.dataflow.canonical import Canonicalizer
from reactor.dataflow.operators import KEY, expressions, gives_many, key_levels

_INPUTS = "inputs"


class _Place(NamedTuple):
    """A value in a node's truth, under so many `levels` of keys. A subscriber sees it through a `need`."""

    node: Node
    path: Path = ()
    levels: int = 0
    need: Need | None = None


_Value = _Place | str | None  # a place, the inputs, or something that compile cannot follow


def check_reads(draft: Draft, nodes: Mapping[str, Node]) -> None:
    node = nodes[draft.name]
    inputs = {need.name: _input(need, nodes) for need in node.needs}
    driver = inputs[node.driver.name] if node.driver else None

    def check(cel: str, line: int, item: _Value, this: _Value = None) -> _Reader:
        reader, tree = _Reader(inputs), Tree.parse(_parser(), cel).top
        reader.value(tree, {"truth": _Place(node), "prior": _Place(node), "item": item, "this": this, _INPUTS: _INPUTS})
        for message in dict.fromkeys(reader.unknown_inputs):
            draft.error("unknown_field", line, message)
        for place in reader.read:
            _check(draft, line, place)
        return reader

    def check_own(cel: str, line: int, item: _Value) -> None:
        check(cel, line, item)
        if any(name == "this" for name, _ in Tree.parse(_parser(), cel).top.uses()):
            draft.error("unknown_field", line, "`this` is for the `where` of a lookup or a join. Here, write `item`.")

    for part in draft.parts.values():
        item = _Place(node, part.path) if part.name in node.collections else driver
        for cel, line in ((f.cel, f.line) for f in part.fields if f.cel):
            check_own(cel, line, item)
        if part.cel:
            check_own(part.cel, part.line, driver)
    for source, line in quoted_sources(draft, node):
        check(source, line, driver)
    for stated in (c for c in draft.checks if c.cel):
        blocks = (block for section in draft.contract.sections.values() for block in section)
        line = next((block.line for block in blocks if stated.cel in block.plain), draft.top.line)
        check_own(stated.cel, line, _Place(node, (stated.facet,)) if stated.facet in node.collections else driver)
    for need, line in ((link.need, link.block.line) for link in draft.links):
        place = _unhidden(inputs[need.name])
        member = place._replace(levels=place.levels - gives_many(need) if place.levels else 0)
        for cel in expressions(need):
            for left, right in check(cel, line, member, driver and _unhidden(driver)).compared:
                _check_types(draft, line, left, right)
                for side in (left, right) if need.this else ():
                    _check_present(draft, line, cel, side)
        for name in filter(None, (need.sections, *(name for name in need.only if name != KEY))):
            _check(draft, line, member._replace(path=(*member.path, *name.split("."))))


def _input(need: Need, nodes: Mapping[str, Node]) -> _Place:
    producer = nodes[need.node]
    return _Place(producer, () if need.facet == ATOMIC else (need.facet,), key_levels(need, producer), need)


def _unhidden(place: _Place) -> _Place:
    """As it can be matched on."""
    return place._replace(need=place.need and replace(place.need, only=()))


def _check(draft: Draft, line: int, place: _Place) -> None:
    node, path, need = place.node, place.path, place.need
    inside = ".".join(path[need.facet != ATOMIC :]) if need else ""
    if (
        need
        and need.only
        and not any(f"{a}.".startswith(f"{b}.") for n in need.only for a, b in ((n, inside), (inside, n)))
    ):
        remedy = "Add it there, or do without it."
        draft.error("unknown_field", line, f"`only` leaves `{inside}` out of `{need.name}`. {remedy}")
    elif need and need.sections and inside in ("heading", "page"):
        return
    elif meant := misspelt(path[-1], known_fields(node, path[:-1])):
        remedy = f"If there is such a field, declare it in `{node.name}`, as in `` `{path[-1]}` (any, optional) ``."
        message = f"`{node.name}` declares no field `{path[-1]}`. Did you mean `{meant}`? {remedy}"
        draft.error("unknown_field", line, message)
    elif need and is_set_aside(node, path) and not is_set_aside(node, path[:-1]):
        name = ".".join(path[path[0] in node.collections :] or path)
        remedy = f"Make it material in `{node.name}`, or do without it."
        draft.error("immaterial", line, f"`{node.name}` sets `{name}` aside, so no subscriber ever sees it. {remedy}")


def _check_types(draft: Draft, line: int, left: _Place, right: _Place) -> None:
    """Text is never equal to a number, so such a match would be empty with no word said."""
    kinds = [str(schema_at(place.node, place.path).get("type")) for place in (left, right)]
    is_text, is_number = ["string" in kind for kind in kinds], ["integer" in k or "number" in k for k in kinds]
    if is_text == is_number[::-1] and is_text[0] != is_text[1]:
        text, number = (f"`{p.path[-1]}` of `{p.node.name}`" for p in ((left, right) if is_text[0] else (right, left)))
        remedy = "Declare both with one type, or put `string(…)` around the number."
        draft.error("bad_need", line, f"{text} is text and {number} is a number, so they are never equal. {remedy}")


def _check_present(draft: Draft, line: int, cel: str, place: _Place) -> None:
    """One blank cell among the producer's items would fail every instance."""
    if place.path and schema_at(place.node, place.path):
        name, holder = place.path[-1], schema_at(place.node, place.path[:-1])
        is_tested = re.search(rf"has\([^)]*\b{re.escape(name)}\b|['\"]{re.escape(name)}['\"] in\b", cel)
        if (
            place.node.gateway
            and name not in (*holder.get("required", ()), *chain(*place.node.collections.values()))
            and not is_tested
        ):
            cause = (
                f"`{name}` of `{place.node.name}` is optional, and an item that lacks it fails whoever would match it."
            )
            draft.warn("optional_match", line, f"{cause} Start the `where` with `has(….{name}) &&`.")


def is_set_aside(node: Node, path: Path) -> bool:
    probe: Json = None
    for name in reversed(path):
        probe = {name: probe}
    kept: Json = Canonicalizer(node).fields(probe) if path else None
    for name in path:
        if not isinstance(kept, dict) or name not in kept:
            return True
        kept = kept[name]
    return False


class _Reader:
    """Follows names, fields, indexes and loops through an expression. Lists are transparent."""

    def __init__(self, inputs: Mapping[str, _Place]) -> None:
        self._inputs = inputs
        self.read: list[_Place] = []
        self.compared: list[tuple[_Place, _Place]] = []
        self.unknown_inputs: list[str] = []

    def value(self, expression: Tree, scope: Mapping[str, _Value]) -> _Value:
        form = expression.parts[0]
        if form.kind == "name":
            return scope.get(_text(form, 1))
        if form.kind == "select":
            return self._member(self.value(form.parts[0], scope), _text(form, 2))
        if form.kind == "loop":
            return self._loop(form, scope)
        values = [self.value(part, scope) for part in _operands(form)]
        first = values[0] if values else None
        if form.function == "_==_" and isinstance(first, _Place) and isinstance(values[1], _Place):
            self.compared.append((first, values[1]))
        if form.function == "_[_]":
            return self._member(first, _constant(form.parts[1]))
        # Where no fields are known, the text may as well be an entry of a list.
        holder = values[1] if form.function == "@in" else None
        if isinstance(holder, _Place) and not holder.levels and not _is_list(holder) and _has_fields(holder):
            self._member(holder, _constant(form.parts[0]))
        if form.function == "values" and isinstance(first, _Place) and first.levels:
            return first._replace(levels=first.levels - 1)
        if form.kind == "list" and len(values) == 1 and isinstance(first, _Place) and not first.levels:
            return first
        # What `map` and `filter` gather, they add to their result if a test holds.
        return values[1] if form.function in ("_+_", "_?_:_") and _gathers(form) else None

    def _loop(self, loop: Tree, scope: Mapping[str, _Value]) -> _Value:
        over, *rest = loop.parts
        entries = self.value(over, scope)
        entry = entries if isinstance(entries, _Place) and not entries.levels else None  # a map gives its keys
        inside = {**scope, _text(loop, 1): entry, _text(loop, 3): None}
        *_, step, _ = (self.value(part, inside) for part in rest)
        return step

    def _member(self, holder: _Value, name: str | None) -> _Value:
        """With no `name`, it is picked by a number or by another expression."""
        if isinstance(holder, str) and name:
            akin = (known for known in self._inputs if {*name.split(".")} & {*known.split(".")})
            if name not in self._inputs and (meant := near_miss(name, self._inputs) or next(akin, None)):
                self.unknown_inputs.append(f"there is no input `{name}`. Did you mean `{meant}`?")
            return self._inputs.get(name)
        if not isinstance(holder, _Place):
            return None
        if holder.levels:
            return holder._replace(levels=holder.levels - 1)
        if name is None:
            return holder if holder.path and _is_list(holder) else None
        place = holder._replace(path=(*holder.path, name), levels=not holder.path and name in holder.node.collections)
        self.read.append(place)
        return place


def _has_fields(place: _Place) -> bool:
    return bool(known_fields(place.node, place.path))


def _is_list(place: _Place) -> bool:
    return "array" in str(schema_at(place.node, place.path).get("type"))


def _operands(form: Tree) -> Iterator[Tree]:
    for part in form.parts:
        yield from part.parts if part.kind == "entry" else [part]


def _gathers(call: Tree) -> bool:
    return any(part.parts[0].kind == "name" and _text(part.parts[0], 1) == "@result" for part in call.parts)


def _constant(expression: Tree) -> str | None:
    return (_text(expression.parts[0], 6) or None) if expression.parts[0].kind == "constant" else None


def _text(message: Tree, number: int) -> str:
    return next((bytes(value).decode() for field, _, value in message.fields if field == number), "")


@cache
def _parser() -> library.Env:
    return library.NewEnv()
