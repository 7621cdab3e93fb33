"""What is learned from: the words of an instance's inputs, and the closed fields of an answer."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from reactor.core.jsonvalue import Json, Object, as_key, decode, fingerprint, member_at, text
from reactor.core.plan import ATOMIC, Node, Path, Plan
from reactor.core.records import COPY
from reactor.dataflow.answers import answered_fields, fields_of, is_required, nested

KEPT = 8000  # of the model's answers, and of corrections: the latest
CHECKS = 2000  # the latest guesses that were put beside the model's answer
UNKNOWN = ""  # in a label, a field that a correction leaves open
LONGEST = 2000  # characters, which is more than the embedding model reads

Label: TypeAlias = tuple[str, ...]  # each field's value, as JSON


class Taught(NamedTuple):
    """A lesson or a correction, by the number of its entry."""

    seq: int
    text: str
    label: Label
    corrected: bool = False


class Labels:
    def __init__(self, node: Node) -> None:
        self._schema, self._fields = node.schema, answered_fields(node)

    def of(self, answer: Object) -> Label:
        return tuple(text(member_at(answer, path)) for path in self._fields)

    def of_some(self, values: Object) -> Label:
        given = dict(fields_of(values, self._schema))
        return tuple(text(given[path]) if path in given else UNKNOWN for path in self._fields)

    def answer(self, label: Label) -> Object:
        fields = zip(self._fields, map(decode, label), strict=True)
        return nested((path, value) for path, value in fields if value is not None or self._is_required(path))

    def _is_required(self, path: Path) -> bool:
        return all(is_required(self._schema, path[: depth + 1]) for depth in range(len(path)))


def mark(label: Label) -> str:
    """What a receipt has of a guess. A prune leaves receipts, so they hold no values."""
    return fingerprint(list(label))[:16]


class Wording:
    """An input is an instance's `own` if it is its item or is looked up for it. All instances share the others."""

    def __init__(self, node: Node, plan: Plan) -> None:
        self._own = [need.name for need in node.needs if need.each or need.this]
        self._shared = [need.name for need in node.needs if need.name not in self._own]
        keyed = {producer.name: producer.collections for producer in plan.nodes}
        self._keys = {
            need.name: {path for facet, path in keyed.get(need.node, {}).items() if need.facet in (facet, ATOMIC)}
            for need in node.needs
        }

    def own(self, inputs: Object) -> Object:
        return {name: inputs[name] for name in self._own if name in inputs}

    def shared(self, inputs: Object) -> str:
        return fingerprint([inputs.get(name) for name in self._shared])

    def text(self, inputs: Object, key: str | None) -> str:
        """Short values stand first, so that a long one cannot crowd them out. No key has a part in it."""
        lines = {
            value if isinstance(value, str) else f"{path[-1] if path else name}: {text(value)}"
            for name, given in self.own(inputs).items()
            for path, value in _leaves(given, ())
            if not any(path[-len(end) :] == end for end in (*self._keys[name], (COPY,))) and as_key(value) != key
        }
        return "\n".join(sorted(filter(str.strip, lines), key=lambda line: (len(line), line)))[:LONGEST]


def _leaves(value: Json, path: Path) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    elif value is not None:
        yield path, value
