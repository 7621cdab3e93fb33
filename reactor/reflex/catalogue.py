"""The reflexes and Motifs that a project's files declare."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import yaml
from msgspec.structs import replace

from reactor.compiler.cadence import valid_cadence
from reactor.core.addresses import url_fault
from reactor.core.errors import Diagnostic, Rejected, suggest
from reactor.core.files import TextError, read_text
from reactor.core.jsonvalue import Json, decode, fingerprint, text
from reactor.core.plan import Cadence
from reactor.core.yamltext import load_yaml_documents
from reactor.reflex.goals import Lowered, lower
from reactor.reflex.program import TIMED, On, Reflex, Test
from reactor.reflex.syntax import OPENING, Compound, Expression, Fault, Place, Statement, Use, duration, parse

# People leave a statement unquoted, which is not YAML if it holds `: `. Characters that Unicode keeps for internal
# use stand in for the signs that YAML would trip on. Unlike quotes, they move no column.
_MASK, _UNMASK = str.maketrans(":#", "\ufdd0\ufdd1"), str.maketrans("\ufdd0\ufdd1", ":#")
_UNQUOTED = re.compile(rf"^( *)(- +)?cx:(?:[ \t]+|[ \t]*\n\1 +)((?:{OPENING}).*(?:\n+\1(?(2)  ) +.*)*)", re.MULTILINE)
_LISTED = re.compile(r"^( *)(cx:[ \t]*\n)(\1 *- .*(?:\n+\1(?:- | ).*)*)", re.MULTILINE)
_PIECE = re.compile(r'(\s#.*)|"(?:[^"\\\n]|\\.)*"|:')
_FILE_LIMIT = 1 << 20
_ID = r"[A-Za-z_][A-Za-z0-9_]*(?:-[A-Za-z0-9_]+)*"
_OPERATORS = {"eq": "=", "gt": ">", "lt": "<", "in": "in", "within": "within", "older_than": "older_than"}
_QUALIFIERS = ("created", "updated", "deleted")


@dataclass(frozen=True, slots=True)
class Declared:
    """`reflex` has no sources yet."""

    name: str
    description: str
    place: Place
    reflex: Reflex
    lowered: Lowered
    on_place: Place
    cadences: tuple[Cadence, ...]
    url: str
    secret_env: str


@dataclass(frozen=True, slots=True)
class YamlValue:
    """A YAML value that knows its line and column. `key` is where its name stands."""

    value: Json
    node: yaml.Node
    key: yaml.Node
    file: str
    source: str

    @property
    def place(self) -> Place:
        return _place(self.file, self.node.start_mark)

    def fault(self, code: str, message: str, *, at_key: bool = False) -> Fault:
        return Fault(code, _place(self.file, self.key.start_mark) if at_key else self.place, message)

    def members(self, what: str, known: tuple[str, ...] = (), needed: tuple[str, ...] = ()) -> dict[str, "YamlValue"]:
        """With `known`, no other key may be there."""
        if not isinstance(self.value, dict):
            raise self.fault("bad_reflex", f"{what} must be a mapping{' of ' * bool(known)}{_listed(known)}.")
        nodes = {key.value: (node, key) for key, node in self.node.value if isinstance(key, yaml.ScalarNode)}
        found = {}
        for name, value in self.value.items():
            node, key = nodes.get(name, (self.node, self.node))
            found[name] = YamlValue(value, node, key, self.file, self.source)
        for name in sorted(found.keys() - known) if known else ():
            message = f"`{name}` is not a key of {what}. {suggest(name, known)}"
            raise found[name].fault("unknown_key", message, at_key=True)
        found = {name: entry for name, entry in found.items() if entry.value is not None or not known}
        if missing := tuple(name for name in needed if name not in found):
            raise self.fault("bad_reflex", f"{what} needs {_listed(missing)}.", at_key=True)
        return found

    def elements(self) -> list["YamlValue"]:
        """Those of a list, or else itself."""
        if not isinstance(self.value, list):
            return [self]
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else [self.node] * len(self.value)
        return [
            YamlValue(value, node, node, self.file, self.source) for value, node in zip(self.value, nodes, strict=True)
        ]

    def text(self, what: str) -> str:
        if not isinstance(self.value, str) or not self.value.strip():
            raise self.fault("bad_reflex", f"{what} must be text.")
        return self.value

    def statement(self) -> Statement:
        """Each character is found in the file by reading on to the next like it, past quotes, folds and escapes."""
        written, places = self.text("`cx`"), []
        at, (_, line, column), end = self.node.start_mark.index, self.place, self.node.end_mark.index
        if getattr(self.node, "style", None) in (">", "|"):
            at, line, column = self.source.find("\n", at) + 1, line + 1, 1
        for sign in written.rstrip():
            found = -1 if sign.isspace() else self.source.find(sign, at, end)
            passed = self.source[at : found + 1] if found >= 0 else ""
            line += passed.count("\n")
            column = len(passed) - passed.rfind("\n") if "\n" in passed else column + len(passed)
            at += len(passed)
            places.append(Place(self.file, line, column - bool(passed)))
        places.append(Place(self.file, line, column))
        return Statement(written.rstrip(), places.__getitem__)


class Catalogue:
    """`files` is by the name that diagnostics give."""

    def __init__(self, files: dict[str, Path]) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.reflexes: dict[str, Declared] = {}
        self.motifs: dict[str, Expression | None] = {}  # None for one that is at fault
        entries: dict[str, list[YamlValue]] = {"motif": [], "reflex": []}
        for file, path in files.items():
            with self._reporting():
                for entry in (e for document in _documents(_read(path, file), file) for e in document.elements()):
                    for kind, member in entry.members("a reflex file", tuple(entries)).items():
                        entries[kind] += member.elements()
        for entry in entries["motif"]:
            with self._reporting():
                self._add_motif(entry)
        for id, motif in self.motifs.items():
            with self._reporting():
                if motif:
                    lower(Use(motif.place, id), self.motifs, whole=False)
        for entry in entries["reflex"]:
            with self._reporting(entry.value.get("name") if isinstance(entry.value, dict) else None):
                self._add_reflex(entry)

    @contextmanager
    def _reporting(self, reflex: object = None) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            if not any((d.file, d.line, d.message) == _worded(fault) for d in self.diagnostics) and fault.code:
                self.diagnostics.append(located(fault, "error", reflex if isinstance(reflex, str) else None))

    def _add_motif(self, entry: YamlValue) -> None:
        members = entry.members("a Motif", ("id", "cx", "description"), ("id", "cx"))
        if not re.fullmatch(_ID, id := members["id"].text("`id`")):
            raise members["id"].fault("bad_name", f"`{id}` cannot be a Motif's id. Use letters, digits, `_` and `-`.")
        if id in self.motifs:
            raise members["id"].fault("duplicate", f"there is already a Motif `{id}`. Change one.")
        self.motifs[id] = None
        self.motifs[id] = _expression(members["cx"])

    def _add_reflex(self, entry: YamlValue) -> None:
        known = ("name", "description", "trigger", "action", "cooldown")
        members = entry.members("a reflex", known, ("name", "trigger"))
        named = members["name"]
        if not re.fullmatch(r"[^\[\]/@\x00-\x1f][^\[\]/\x00-\x1f]{0,199}", name := named.text("`name`").strip()):
            remedy = "Use 1 to 200 characters, without `/`, `[`, `]` or a leading `@`."
            raise named.fault("bad_name", f"`{name}` cannot be a name. {remedy}")
        if first := self.reflexes.get(name):
            message = f"the name `{name}` is already used in {first.place.file}:{first.place.line}. Change one."
            raise named.fault("duplicate", message)
        trigger = members["trigger"].members("`trigger`", ("cx", "filter", "on"), ("cx",))
        lowered = lower(_expression(trigger["cx"]), self.motifs)
        self.diagnostics += [located(warning, "warning", name) for warning in lowered.warnings]
        filters = tuple(_filters(trigger["filter"], lowered.trigger.variables)) if "filter" in trigger else ()
        on, cadences = _on(trigger["on"]) if "on" in trigger else (On(), ())
        cooldown = duration(members["cooldown"].value, members["cooldown"].place) if "cooldown" in members else 0
        action = _action(members["action"]) if "action" in members else {}
        url, secret_env = (action[key].text(f"`{key}`") if key in action else "" for key in ("url", "secret_env"))
        payload = action["payload"].value if "payload" in action else None
        reflex = Reflex(
            replace(lowered.trigger, filters=filters), (), on, cooldown, fingerprint([url, secret_env]), payload
        )
        description = members["description"].text("`description`").strip() if "description" in members else ""
        on_place = trigger.get("on", named).place
        self.reflexes[name] = Declared(
            name, description, named.place, reflex, lowered, on_place, cadences, url, secret_env
        )


class Located(Diagnostic, frozen=True):
    column: int


def located(fault: Fault, severity: Literal["error", "warning"], reflex: str | None) -> Diagnostic:
    return Located(fault.code, severity, reflex, *_worded(fault), fault.place.column)


def _documents(source: str, file: str) -> Iterator[YamlValue]:
    """Raises `Fault` unless it is YAML."""
    masked = _LISTED.sub(_mask, _UNQUOTED.sub(_mask, source))
    try:
        roots = [root for root in yaml.compose_all(masked, yaml.SafeLoader) if not root.tag.endswith(":null")]
        values = load_yaml_documents(masked)
    except yaml.MarkedYAMLError as error:
        remedy = "Check the indentation, and write a statement under `cx: >`."
        raise Fault("bad_yaml", _place(file, error.problem_mark), f"invalid YAML: {error.problem}. {remedy}") from None
    except (TextError, yaml.YAMLError, RecursionError) as error:
        cause = "this YAML is nested too deeply." if isinstance(error, RecursionError) else str(error).splitlines()[0]
        raise Fault("bad_yaml", Place(file, getattr(error, "line", 1), 1), cause) from None
    for root, value in zip(roots, values, strict=False):
        yield YamlValue(decode(text(value).translate(_UNMASK)), root, root, file, source)


def _mask(statement: re.Match[str]) -> str:
    opening = statement[0][: statement.start(3) - statement.start()]
    return opening + _PIECE.sub(lambda piece: piece[1] or piece[0].translate(_MASK), statement[3])


def _place(file: str, mark: Json) -> Place:
    return Place(file, mark.line + 1, mark.column + 1) if mark else Place(file, 1, 1)


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _worded(fault: Fault) -> tuple[str, int, str]:
    return fault.place.file, fault.place.line, f"column {fault.place.column}: {fault}"


def _read(path: Path, file: str) -> str:
    try:
        return read_text(path, _FILE_LIMIT)
    except TextError as error:
        raise Fault("unreadable", Place(file, error.line, 1), str(error)) from None


def _expression(entry: YamlValue) -> Expression:
    """A statement, a Motif's id, or a list of either, which must all hold."""
    operands = [
        Use(e.place, e.value.strip()) if re.fullmatch(_ID, e.text("`cx`").strip()) else parse(e.statement())
        for e in entry.elements()
    ]
    if not operands:
        raise entry.fault("bad_cx", "`cx` is empty. Write a statement, or list Motifs.")
    return Compound(entry.place, "AND", operands) if operands[1:] else operands[0]


def _filters(entry: YamlValue, variables: tuple[str, ...]) -> Iterator[tuple[str, Test]]:
    for name, member in sorted(entry.members("`filter`").items()):
        variable, *path = name.split(".")
        if variable not in variables:
            message = f"the statement binds no variable `{variable}` to filter. {suggest(variable, variables)}"
            raise member.fault("unbound_filter", message, at_key=True)
        if not path or not all(path):
            raise member.fault("bad_filter", f"a filter is on a property, as in `{variable}.due`.", at_key=True)
        if not isinstance(member.value, dict) or not member.value:
            raise member.fault("bad_filter", "a filter is an operator and a value, as in `{within: 60d}`.")
        for word, operand in sorted(member.members("a filter").items()):
            if word not in _OPERATORS:
                message = f"`{word}` is not an operator. {suggest(word, _OPERATORS)}"
                raise operand.fault("unknown_operator", message, at_key=True)
            value = operand.value
            if word in TIMED:
                back = word == "within" and str(value).startswith("-")
                value = -duration(str(value)[1:], operand.place) if back else duration(value, operand.place)
            elif word != "eq" and not isinstance(value, list if word == "in" else str | int | float):
                raise operand.fault("bad_filter", f"`{word}` takes {'a list' if word == 'in' else 'a number or text'}.")
            yield variable, Test(tuple(path), _OPERATORS[word], value)


def _on(entry: YamlValue) -> tuple[On, tuple[Cadence, ...]]:
    written = entry.text("`on`").strip()
    if cron := re.fullmatch(r"cron\s*\((.*)\)", written, re.DOTALL):
        fields = cron[1].strip(" \"'").split()
        try:
            if len(fields) != 5:
                raise Rejected(f"`{cron[1]}` is not a cron line. Write five fields, as in `cron(0 9 * * 1-5)`.")
            return On("cron"), (valid_cadence(Cadence(cron=" ".join(fields), zone="UTC")),)
        except Rejected as error:
            raise entry.fault("bad_cron", str(error)) from None
    change = re.fullmatch(rf"(node|edge)\s*\(\s*({_ID}|\*)\s*(?::\s*(\w+)\s*)?\)", written)
    if not change:
        raise entry.fault("bad_on", "`on` is `node(type)`, `node(type:updated)`, `edge(type)` or `cron(0 9 * * *)`.")
    if change[3] and change[3] not in _QUALIFIERS:
        raise entry.fault("bad_on", f"`{change[3]}` is not a kind of change. {suggest(change[3], _QUALIFIERS)}")
    return On("node" if change[1] == "node" else "edge", change[2].strip("*"), change[3] or ""), ()


def _action(entry: YamlValue) -> dict[str, YamlValue]:
    action = entry.members("`action`", ("url", "payload", "secret_env"), ("url",))
    if fault := url_fault(action["url"].text("`url`")):
        raise action["url"].fault("bad_url", f"`url`: {fault}.")
    if "payload" in action:
        action["payload"].members("`payload`")
    if "secret_env" in action and not re.fullmatch(r"[A-Za-z_]\w*", action["secret_env"].text("`secret_env`")):
        raise action["secret_env"].fault("bad_reflex", "`secret_env` is the name of a variable, not its value.")
    return action
