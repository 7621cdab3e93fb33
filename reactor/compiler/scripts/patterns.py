"""A pattern's instances, as a contract lists them, and what each takes."""

import re
from dataclasses import dataclass

from reactor.compiler.scripts.given import label_of
from reactor.compiler.scripts.library import Library
from reactor.compiler.scripts.signature import Signature
from reactor.contract.parse import Contract
from reactor.contract.script.cursor import NAME
from reactor.contract.script.parser import BadScript
from reactor.contract.script.tree import Value
from reactor.core.errors import suggest
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object
from reactor.core.yamltext import line_of, load_yaml

_DATA = ("Maintains", "Ensures", "Returns", "Payload", "Parameters")
_FORM = "An instance has `name`, `pattern`, and perhaps `with` (slot: contract) and `config`."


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
