"""What a script can call: finding a function or a pattern, and what each takes and gives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from reactor.contract.forms import NAME, label_of, type_schema
from reactor.contract.markdown import Block
from reactor.contract.parse import Contract
from reactor.core.errors import Rejected, suggest
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object
from reactor.core.yamltext import line_of, load_yaml
from reactor.dataflow.schema import Schema
from reactor.models.strict import nullable
from reactor.scripts.syntax import BadScript, NotScript
from reactor.scripts.tree import Term, Value

_INSTEAD = {
    "responsibility": "List it under Requires.",
    "gateway": "List it under Requires.",
}
_NAMES = r"`[^`]+`(?:\s*(?:[,/]|and)\s*`[^`]+`)*"
_ENTRY = re.compile(rf"\**(?:({_NAMES})|([\w-]+)\**(?=\s*(?:[:(—–]|$)))\**\s*(?:\(([^()]*)\))?\s*[:—–-]?\s*(.*)")
_DEFAULT = re.compile(r"[,;]?\s*\bdefaults?(?: to| is|:)? +(`[^`]*`|\"[^\"]*\"|\[[^\]]*\]|[^\s,;)]*[^\s,;).])", re.I)
_OPTIONAL = re.compile(r"(?:^|[,;(—–] ?)optional\b", re.IGNORECASE)
_DATA = ("Maintains", "Ensures", "Returns", "Payload", "Parameters")
_FORM = "An instance has `name`, `pattern`, and perhaps `with` (slot: contract) and `config`."


class Library:
    def __init__(self, contracts: list[Contract]) -> None:
        self._named: dict[str, list[Contract]] = defaultdict(list)
        for contract in contracts:
            for name in {contract.name, contract.id} - {""}:
                self._named[name].append(contract)

    def has_pattern(self, name: str) -> bool:
        return any(contract.kind == "pattern" for contract in self._named.get(name.rpartition("/")[2], ()))

    def find(self, name: str, kinds: tuple[str, ...], user: Contract, line: int, code: str) -> Contract:
        """The nearest to `user`: in its file, then its folder, then anywhere. A `##` helper is private to its file."""
        stem = name.rpartition("/")[2]
        seen = [contract for contract in self._named.get(stem, ()) if _sees(user, contract)]
        found = sorted((c for c in seen if c.kind in kinds), key=lambda c: (_distance(c, user), kinds.index(c.kind)))
        if found[1:] and (_distance(found[0], user), found[0].kind) == (_distance(found[1], user), found[1].kind):
            places = " or ".join(f"{contract.file}:{contract.line}" for contract in found[:2])
            raise BadScript(f"`{name}` could be the one in {places}. Rename one.", line, "ambiguous")
        if found:
            return found[0]
        if stem != name:
            raise NotScript(f"`{name}` is not in this project, and nothing is fetched", line)
        if name in _delegates(user):
            raise NotScript(f"`{name}` is a delegate under Shape, and no function has that name", line)
        known = {c.name for group in self._named.values() for c in group if c.kind in kinds and _sees(user, c)}
        remedy = suggest(name, known)
        if seen and seen[0].kind in _INSTEAD:
            remedy = f"It is a {seen[0].kind}. {_INSTEAD[seen[0].kind]}"
        elif private := next((c for c in self._named.get(stem, ()) if c.kind in kinds), None):
            remedy = f"The one in {private.file} is private to that file. Give it a file of its own."
        raise BadScript(f"there is no {'contract' if kinds[1:] else kinds[0]} `{name}`. {remedy}", line, code)


@dataclass(slots=True, eq=False)
class Signature:
    """One that is `open` takes any argument. `outputs` are declared, and `always` are sure to be given.

    `single` names its only output, which is `flat` if it is known to have no members of its own.
    """

    name: str
    types: Object = field(default_factory=dict)
    defaults: Object = field(default_factory=dict)
    open: bool = False
    outputs: list[str] | None = None
    always: set[str] | None = None
    single: str = ""
    flat: bool = False

    @property
    def required(self) -> list[str]:
        return [name for name in self.types if name not in self.defaults]

    @property
    def schema(self) -> Object:
        return {} if self.open else {"properties": self.types, "required": self.required}

    def lacks(self, member: str) -> bool:
        return bool(self.outputs and member not in self.outputs and (self.flat or not self.single))

    def faults(self, arguments: Mapping[str, Term]) -> Iterator[tuple[str, str]]:
        """What is wrong with a call, each with its code."""
        for name, value in arguments.items() if not self.open else ():
            if name not in self.types and name != "context":
                yield "unknown_argument", f"`{self.name}` has no parameter `{name}`. {suggest(name, self.types)}"
            elif isinstance(value, Value):
                try:
                    Schema(self.types.get(name, {})).require(value.value, (name,))
                except Rejected as error:
                    yield "bad_argument", f"for `{self.name}`, {error}."
        for name in self.required:
            if name not in arguments:
                yield "missing_argument", f"`{self.name}` needs `{name}`, and is not given it."

    def read(self, section: Iterable[Block], bare_defaults: bool = False) -> None:
        """With `bare_defaults`, a description that is only a value is the default."""
        for block in section:
            listed = block.kind == "bullet" and block.depth == 1
            entry = _ENTRY.fullmatch(block.text) if listed else None
            if not entry or (entry[2] or "").lower() in ("none", "nothing"):
                continue
            remark, description = entry[3] or "", entry[4]
            default = _DEFAULT.search(remark) or _DEFAULT.search("".join(re.findall(r"\(.*?\)", description)))
            bare = re.fullmatch(r"(`[^`]*`|\"[^\"]*\"|\[.*\]|[\w.+-]+)", description) if bare_defaults else None
            optional = _OPTIONAL.search(remark) or _OPTIONAL.search(description)
            kind = type_schema(_OPTIONAL.sub("", _DEFAULT.sub("", remark)).strip(" ,")) or {}
            for name in re.findall(r"`([^`]+)`", entry[1] or f"`{entry[2]}`"):
                self.types[name] = nullable(kind) if optional else kind
                if written := default or bare:
                    self.defaults[name] = literal(written[1].strip("`"))
                elif optional:
                    self.defaults[name] = None


def literal(written: str) -> Json:
    """The value that some words spell, or else the words."""
    if re.match(r'[\[{"]|[\w.+-]+$', written):
        with suppress(TextError):
            return load_yaml(written)
    return written


@dataclass(frozen=True, slots=True, eq=False)
class Instance:
    """A slot is filled with a name, or with a list of names. A pattern with no slots need not be `listed`."""

    name: str
    pattern: str
    slots: Object
    config: Object
    line: int
    listed: bool = True

    @property
    def fillers(self) -> list[str]:
        return [name for filled in self.slots.values() for name in (filled if isinstance(filled, list) else [filled])]


def instances_in(contract: Contract, library: Library) -> dict[str, Instance]:
    """Raises `BadScript`. Other YAML has `pattern` keys too, so an instance also has `with` or names a pattern."""
    found: dict[str, Instance] = {}
    for block in (block for name, section in contract.sections.items() if name not in _DATA for block in section):
        if block.kind != "fence" or block.info not in ("yaml", "yml") or "pattern" not in block.text:
            continue
        try:
            listed = load_yaml(block.text)
        except TextError as error:
            if not re.search(r"\bpattern:", block.text) or not re.search(r"\bwith:", block.text):
                continue
            raise BadScript(str(error), block.line + error.line, "bad_pattern") from None
        for n, entry in enumerate(listed if isinstance(listed, list) else ()):
            named = entry.get("pattern") if isinstance(entry, dict) else None
            if isinstance(named, str) and (isinstance(entry.get("with"), dict) or library.has_pattern(named)):
                _read(entry, "", block.line + line_of(block.text, (n,)), found)
    return found


def slots_of(pattern: Contract) -> list[str]:
    listed = (block for block in pattern.section("Slots") if block.kind == "bullet" and block.depth == 1)
    return [name for block in listed if (name := label_of(re.sub(r" \(.*", "", block.text)))]


def signature_of(instance: Instance, pattern: Contract) -> tuple[Signature, list[str]]:
    """What a call gives the instance, and which of that is config. Raises `BadScript` if the two do not fit."""
    slots, signature = slots_of(pattern), Signature(instance.name)
    for slot in sorted(instance.slots.keys() - slots):
        message = f"`{pattern.name}` has no slot `{slot}`. {suggest(slot, slots)}"
        raise BadScript(message, instance.line, "unknown_argument")
    for slot in slots:
        if slot not in instance.slots:
            message = f"nothing fills the slot `{slot}`. Add it under `with:`."
            raise BadScript(message, instance.line, "missing_argument")
    signature.read(pattern.section("Config"), bare_defaults=True)
    config, described = list(signature.types), Signature("")
    described.read(parameters := pattern.section("Parameters", "Requires"))
    # They may also be listed inside one bullet, as `name: type`.
    for name in re.findall(
        rf"({NAME}): (?:string|number|integer|boolean|any|object)\b", " ".join(map(str, parameters))
    ):
        described.types.setdefault(name, {})
    used = set(re.findall(NAME, " ".join(block.text for block in pattern.section("Delegation", "Execution"))))
    used |= set() if instance.listed else described.types.keys()
    signature.types = {n: t for n, t in described.types.items() if n in used and n not in slots} | signature.types
    signature.defaults = described.defaults | signature.defaults | instance.config
    for name in instance.config.keys() & used - signature.types.keys():
        signature.types[name] = {}
    for code, message in signature.faults({name: Value(value) for name, value in instance.config.items()}):
        if code != "missing_argument":
            raise BadScript(message, instance.line, code)
    return signature, list(dict.fromkeys([*config, *instance.config]))


def _delegates(contract: Contract) -> list[str]:
    """The names in the `delegates` entry of its Shape."""
    names, inside = [], False
    for block in contract.section("Shape"):
        inside = inside if block.depth > 1 else block.plain.lower().startswith("delegates")
        names += re.findall(rf"(?:^|[`,:] ?)({NAME})(?= ?(?:[`,:(]|$))", block.text) if inside else []
    return names


def _sees(user: Contract, contract: Contract) -> bool:
    return contract.file == user.file or not contract.inline or contract.is_node or user.kind == "test"


def _distance(contract: Contract, user: Contract) -> int:
    return (contract.file != user.file) + (PurePosixPath(contract.file).parent != PurePosixPath(user.file).parent)


def _read(entry: Object, default: str, line: int, found: dict[str, Instance]) -> str:
    def filler(value: Json, name: str) -> Json:
        if isinstance(value, list):
            return [filler(each, f"{name}.{n}") for n, each in enumerate(value)]
        return _read(value, name, line, found) if isinstance(value, dict) else value

    name, slots, config = entry.get("name", default), entry.get("with") or {}, entry.get("config") or {}
    stray = entry.keys() - {"name", "pattern", "with", "config", "description"}
    shaped = [type(part) for part in (name, entry.get("pattern"), slots, config)] == [str, str, dict, dict]
    if stray or not shaped or not name:
        raise BadScript(f"`{min(stray)}` does not belong here. {_FORM}" if stray else _FORM, line, "bad_pattern")
    instance = Instance(name, entry["pattern"], {s: filler(v, f"{name}.{s}") for s, v in slots.items()}, config, line)
    if not all(isinstance(each, str) for each in instance.fillers):
        raise BadScript("a slot takes a contract's name, a list of them, or an instance.", line, "bad_pattern")
    if found.setdefault(name, instance) is not instance:
        raise BadScript(f"two instances are called `{name}`. Rename one.", line, "bad_pattern")
    return instance.name
