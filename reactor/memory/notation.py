"""From a graph to `.fs` notation. Text is respelt where it would read as notation."""

import re
from collections import defaultdict
from collections.abc import Iterator

from reactor.core.clock import read_instant, stamp
from reactor.core.jsonvalue import Object
from reactor.core.notes import STATE_FIELDS
from reactor.ledger.memory_tables import ends
from reactor.memory.graph import Graph
from reactor.memory.parse import DATE, MARKERS, MODIFIERS, OPERATOR, OPERATORS, PREFIXES, PROSE_TYPES

_PREFIX = {kind: symbol for symbol, kind in PREFIXES.items()} | {"insight": "thought:"}
_MODIFIER = {name: symbol for symbol, name in MODIFIERS.items()} | {symbol: symbol for symbol in MODIFIERS}
_OPERATOR = {kind: symbol for symbol, kind in OPERATORS.items()}
_RESPELT = {"<->": "↔", "->": "→", "=>": "⇒", "<-": "←", "><": "⋈"}
_MARKUP = (*PREFIXES, *MODIFIERS, *MARKERS)
_DEEPEST = 5


def notation(graph: Graph) -> str:
    return "".join(line + "\n" for line in _Writer(graph).lines())


class _Writer:
    """A node's own members stand under its first mention. Questions, and what would nest too deep, go at the margin."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes
        self._states: dict[str, list[Object]] = defaultdict(list)
        for state in graph.states:
            self._states[state["node_id"]].append(state)
        self._links: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for node in graph.nodes.values():
            self._links[node["id"]] = {child: [] for child in node.get("children", ()) if child in graph.nodes}
        self._options: set[tuple[str, str]] = set()
        for relationship in graph.relationships:
            self._link(relationship)
        self._asked = {option for _, option in self._options}
        self._written: set[str] = set()

    def _link(self, relationship: Object) -> None:
        kind, (source, target) = relationship["type"], ends(relationship)
        if kind == "alternative":
            self._options.add((source, target))
            self._links[source].setdefault(target, [])
        elif operator := _OPERATOR.get(kind):
            source, target = (target, source) if kind == "derives_from" else (source, target)
            axis = _one_line(relationship.get("axis_label") or "").replace("]", ")") if kind == "tension" else ""
            self._links[source].setdefault(target, []).append(operator + (f"[{axis}]" if axis else ""))

    def lines(self) -> Iterator[str]:
        below = {other for links in self._links.values() for other in links}
        below |= {str(m.get("id")) for n in self._nodes.values() for m in n.get("ext", {}).get("children", ())}
        roots = [n for n in self._nodes.values() if n["id"] not in below or n["type"] == "question"]
        # Under a question, an alternative that has none would become its own.
        loose = [n for n in self._nodes.values() if n["type"] == "alternative" and n["id"] not in self._asked]
        for node in (*loose, *roots, *self._nodes.values()):
            if node["id"] not in self._written and (node["content"].strip() or self._links[node["id"]]):
                yield from self._entry(node, "", 0, expand=True)

    def _entry(self, node: Object, operator: str, depth: int, expand: bool) -> Iterator[str]:
        name = node["id"]
        expand = expand and name not in self._written
        states = self._states[name] if expand else []
        modifiers = [_MODIFIER[m] for m in node.get("modifiers", ()) if m in _MODIFIER]
        yield "  " * depth + " ".join(filter(None, [operator, *modifiers, *map(_state, states), _text(node, operator)]))
        if not expand:
            return
        self._written.add(name)
        for other, operators in self._links[name].items():
            child, own = self._nodes[other], (name, other) in self._options
            placed = child["type"] in ("question", "alternative")
            if own:
                yield from self._entry(child, "", depth + 1, expand=True)
            for written in operators or ([] if placed or own else [""]):
                yield from self._entry(child, written, depth + 1, expand=not placed and depth + 1 < _DEEPEST)


def _text(node: Object, operator: str) -> str:
    if not node["content"].strip():
        members = (m for m in node.get("ext", {}).get("children", ()) if isinstance(m.get("content"), str))
        return "{" + "; ".join(_text(m | {"ext": {}}, "->").replace(";", ",") for m in members if m["content"]) + "}"
    content, prefix = _one_line(node["content"]).replace("{", "(").replace("}", ")"), _PREFIX.get(str(node.get("type")))
    if operator or node["type"] not in PROSE_TYPES:
        content = OPERATOR.sub(lambda found: _RESPELT[found[1] or found[3]] + found[0][2:] * bool(found[1]), content)
    return f"{prefix} {content}" if prefix else f"“{content}”" if content.startswith(_MARKUP) else content


def _state(state: Object) -> str:
    written = []
    for name in STATE_FIELDS.get(state["type"], ()):
        value = _one_line(state.get("fields", {}).get(name) or "")
        if name in ("on", "since") and not DATE.fullmatch(value):
            value = stamp(instant)[:19] + "Z" if (instant := read_instant(value)) else ""
        if value:
            # Escapes are kept as they were read, so only what is still bare is escaped.
            escaped = re.sub(r'\\.|(["\\])', lambda found: "\\" + found[1] if found[1] else found[0], value)
            written.append(f'{name}: "{escaped}"')
    return f"[{state['type']}({', '.join(written)})]" if written else f"[{state['type']}]"


def _one_line(text: str) -> str:
    return re.sub(r"[\t\n\r]+", " ", text).strip()
