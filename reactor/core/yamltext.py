"""YAML that means what JSON would: `007`, `no` and `2026-01-31` stay text."""

import re
from collections.abc import Callable

import yaml

from reactor.core.errors import Rejected
from reactor.core.files import TextError, unfenced
from reactor.core.jsontext import Place, WrittenFloat, WrittenInt
from reactor.core.jsonvalue import MAX_DEPTH, Json, normal

_MAX_VALUES = 1_000_000
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,300})",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_TAG = "tag:yaml.org,2002:"
_CHARACTERS_IN_A_VALUE = 100
_TOO_MANY = f"this YAML expands to more than {_MAX_VALUES:,} values. Use fewer aliases, or split it."
_TOO_DEEP = f"this YAML is nested more than {MAX_DEPTH} levels deep, or holds itself."
_INDENT_AND_KEY = re.compile(r"^[-\xa0 ]*(?:[\w-]+:\xa0)?", re.MULTILINE)


class _Loader(yaml.CSafeLoader):
    """libyaml calls back for each value. That bounds its recursion, and lets other threads run."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML's own class attribute)
        None: [(_TAG + tag, re.compile(rf"({form})\Z")) for tag, form in _SCALARS.items()]
    }
    _depth = _values = 0

    def descend_resolver(self, parent: yaml.Node | None, index: object) -> None:
        self._depth, self._values = self._depth + 1, self._values + 1
        if parent and (self._depth > MAX_DEPTH + 1 or self._values > _MAX_VALUES):
            raise TextError(_TOO_MANY if self._values > _MAX_VALUES else _TOO_DEEP, parent.start_mark.line + 1)

    def ascend_resolver(self) -> None:
        self._depth -= 1


_Loader.add_constructor(_TAG + "int", lambda _, node: WrittenInt(node.value))
_Loader.add_constructor(_TAG + "float", lambda _, node: WrittenFloat(node.value))


def load_yaml(source: str) -> Json:
    first, *others = load_yaml_documents(source) or [None]
    if others:
        raise TextError("this holds more than one YAML document. Remove the `---` between them.")
    return first


def load_yaml_documents(source: str) -> list[Json]:
    """Those that are not empty."""
    try:
        return [normal(value) for value, _ in yaml_documents(source)]
    except Rejected as error:
        raise TextError(f"invalid YAML: {error}.") from None


def line_of(source: str, path: Place) -> int:
    """The line of the key or element at `path` in valid YAML, or of the nearest thing above it."""
    return next((lines(path) for _, lines in yaml_documents(source)), 1)


def yaml_documents(source: str) -> list[tuple[Json, Callable[[Place], int]]]:
    """Each that is not empty, before it is made `normal`, with what gives the line of a place in it."""
    source = unfenced(source)
    try:
        return _documents(source)
    except TextError:
        if "\xa0" not in source:
            raise
        # Text copied from a web page has no-break spaces where YAML needs plain ones.
        return _documents(_INDENT_AND_KEY.sub(lambda start: start[0].replace("\xa0", " "), source))


def _documents(source: str) -> list[tuple[Json, Callable[[Place], int]]]:
    try:
        loader, documents, values = _Loader(source), [], 0
        while loader.check_node() and (root := loader.get_node()):
            if (values := values + _size(root, {})) > _MAX_VALUES:
                raise TextError(_TOO_MANY)
            if (value := loader.construct_document(root)) is not None:
                documents.append((value, _lines(root)))
        return documents
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if "nesting depth" in str(error.problem):  # libyaml's own limit, met as it looks ahead
            raise TextError(_TOO_DEEP, mark.line + 1 if mark else 1) from None
        cause = ", ".join(filter(None, [error.context, error.problem]))
        remedy = "Indent with spaces and check that they line up, and quote text that holds `:` or `#`."
        raise TextError(f"invalid YAML: {cause}. {remedy}", mark.line + 1 if mark else 1) from None
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise TextError(f"invalid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise TextError(_TOO_DEEP) from None


def _size(node: yaml.Node, seen: dict[int, int]) -> int:
    """Counts values as if aliases were written out, a long text as several. Refuses a key given twice."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // _CHARACTERS_IN_A_VALUE
    if id(node) not in seen:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        size = 1
        if isinstance(node, yaml.MappingNode):
            names = set()
            for name, child in node.value:
                if isinstance(name, yaml.ScalarNode):
                    if name.value in names:
                        raise TextError(f"`{name.value}` is given twice. Keep one.", name.start_mark.line + 1)
                    names.add(name.value)
                    size += len(name.value) // _CHARACTERS_IN_A_VALUE
                    name.tag = name.tag if name.value == "<<" else _TAG + "str"  # JSON's keys are text, so 2026 is too
                children.append(child)
        seen[id(node)] = size + sum(_size(child, seen) for child in children)
    return seen[id(node)]


def _lines(root: yaml.Node) -> Callable[[Place], int]:
    members: dict[int, dict[str | int, tuple[yaml.Node, yaml.Node]]] = {}

    def line_at(path: Place) -> int:
        named = node = root
        for step in path:
            if id(node) not in members and isinstance(node, yaml.MappingNode):
                members[id(node)] = {name.value: (name, member) for name, member in node.value}
            elif id(node) not in members and isinstance(node, yaml.SequenceNode):
                members[id(node)] = {index: (element, element) for index, element in enumerate(node.value)}
            if step not in members.get(id(node), ()):
                break
            named, node = members[id(node)][step]
        return int(named.start_mark.line) + 1

    return line_at
