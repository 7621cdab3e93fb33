"""YAML that means what JSON would: `007`, `no` and `2026-01-31` stay text."""

import re

import yaml

from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, normal

_MAX_VALUES = 1_000_000
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,300})",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML's own class attribute)
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"({form})\Z")) for tag, form in _SCALARS.items()]
    }


def load_yaml(source: str) -> Json:
    first, *others = load_yaml_documents(source) or [None]
    if others:
        raise TextError("this holds more than one YAML document. Remove the `---` between them.")
    return first


def load_yaml_documents(source: str) -> list[Json]:
    """Those that are not empty."""
    try:
        loader, documents, values = _Loader(source), [], 0
        while loader.check_node() and (root := loader.get_node()):
            if (values := values + _size(root, {})) > _MAX_VALUES:
                raise TextError(f"this YAML expands to more than {_MAX_VALUES:,} values. Use fewer aliases.")
            documents.append(normal(loader.construct_document(root)))
        return [document for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        cause = ", ".join(filter(None, [error.context, error.problem]))
        remedy = "Check the indentation, and quote text that holds `:` or `#`."
        raise TextError(f"invalid YAML: {cause}. {remedy}", mark.line + 1 if mark else 1) from None
    except (yaml.YAMLError, Rejected, ValueError, KeyError, AttributeError) as error:
        raise TextError(f"invalid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise TextError("this YAML is nested too deeply, or holds itself.") from None


def _size(node: yaml.Node, seen: dict[int, int]) -> int:
    """Counts values as if aliases were written out, and refuses a key given twice."""
    if id(node) not in seen:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            names = set()
            for name, child in node.value:
                if isinstance(name, yaml.ScalarNode):
                    if name.value in names:
                        raise TextError(f"`{name.value}` is given twice. Keep one.", name.start_mark.line + 1)
                    names.add(name.value)
                children.append(child)
        seen[id(node)] = 1 + sum(_size(child, seen) for child in children)
    return seen[id(node)]


def line_of(source: str, path: tuple[str | int, ...]) -> int:
    """The line of the key or element at `path` in valid YAML, or of the nearest thing above it."""
    node, line = next(yaml.compose_all(source, _Loader), None), 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            mark, node = next(((key, value) for key, value in node.value if key.value == step), (None, None))
        else:
            mark = node = node.value[step] if isinstance(node, yaml.SequenceNode) and isinstance(step, int) else None
        line = mark.start_mark.line if mark else line
    return line + 1
