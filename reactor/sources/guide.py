"""What a gateway's contract says of its items, for reading files that carry no types of their own."""

import re
from collections.abc import Iterator
from functools import cached_property

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node, Path, Plan
from reactor.rules.cells import kind_of
from reactor.rules.gate import Gate
from reactor.sources.calculations import calculated_in, expressions_over, named_in, traced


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
            likeness(name): source
            for source, copies in self._expressions
            for name in traced(calculated_in(source, typed), copies)
        }

    @cached_property
    def _mentioned(self) -> set[str]:
        quoted = re.findall(r"`([^`]+)`", " ".join(self.node.words.values())) if self.node else []
        return {likeness(name) for name in [*quoted, *(n for source, _ in self._expressions for n in named_in(source))]}

    @cached_property
    def _expressions(self) -> list[tuple[str, dict[str, set[str]]]]:
        return list(expressions_over(self.node, self._nodes)) if self.node else []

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
