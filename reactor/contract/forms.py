"""The exact forms: lines that mean one thing, and so cost no model call. docs/contracts.md lists them."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from reactor.contract.markdown import CLOSE, OPEN, unmark
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, normal
from reactor.core.plan import Cadence, Path, RuleKind

_SPAN = f"{OPEN}[^{CLOSE}]*{CLOSE}"
_REMARK = r"(?:\s*[.;]|\s*[:(—–].*|\s*[.;-]\s.*)?"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT_NAMES = r"s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?"
_TYPES: dict[str, Object] = {
    **{name: {"type": name} for name in ("string", "number", "integer", "boolean", "object")},
    "date": {"type": "string", "format": "date"},
    "list": {"type": "array"},
    "any": {},
}
_TYPE_ALIASES = {"text": "string", "int": "integer", "float": "number", "bool": "boolean", "array": "list"}


@dataclass(frozen=True, slots=True)
class NeedForm:
    """`targets` pairs each node with a facet. A pair with no facet may also be `node.facet` or a bare facet."""

    targets: tuple[tuple[str, str], ...]
    each: bool
    where: str
    by: str


@dataclass(frozen=True, slots=True)
class FieldForm:
    path: Path
    schema: Object | None
    optional: bool = False
    cel: str = ""


@dataclass(frozen=True, slots=True)
class RuleForm:
    kind: RuleKind
    paths: tuple[Path, ...]
    step: int | float = 0


@dataclass(frozen=True, slots=True)
class KeyForm:
    path: Path


@dataclass(frozen=True, slots=True)
class LatestForm:
    """What orders the versions of an item. An empty path is the order in which they arrive."""

    path: Path


@dataclass(frozen=True, slots=True)
class CheckForm:
    cel: str


@dataclass(frozen=True, slots=True)
class TriggerForm:
    """`entity` and `edge`, which describe items to triggers and say nothing about the truth.

    A line may have several. Each is an entity's type, or an edge's type and field.
    """

    declared: tuple[tuple[str, ...], ...]


MaintainsForm = FieldForm | RuleForm | KeyForm | LatestForm | CheckForm | TriggerForm


def _form(pattern: str) -> re.Pattern[str]:
    """In `pattern`, CODE stands for one code span and CODES for a list of them."""
    pattern = pattern.replace("CODES", rf"({_SPAN}(?:(?:\s*,\s*(?:and )?| and ){_SPAN})*)")
    return re.compile(pattern.replace("CODE", f"{OPEN}([^{CLOSE}]+){CLOSE}"), re.IGNORECASE)


_CLAUSES = rf"((?:,? (?:where|by) {_SPAN})*)"
_NEED_FROM = _form(rf"(each )?CODES from CODES{_CLAUSES}{_REMARK}")
_NEED_IN_PROSE = _form(
    rf"(?:{_SPAN}: )?(each )?(?:the )?CODES(?: facets?)? from (?:the )?CODES(?: node| gateway)?{_CLAUSES}"
    rf"(?:,[^{OPEN}]*|{_REMARK})"
)
_NEED = _form(rf"(each )?CODE{_CLAUSES}({_REMARK})")
_COMPUTED = _form(rf"CODE(?: ?\(([^()]*)\))? ?= ?CODE{_REMARK}")
_FIELD = _form(rf"CODE ?\(([^()]*)\){_REMARK}")
_RULE = _form(
    rf"(material|immaterial everywhere|immaterial|unordered|case-insensitive|spacing-insensitive|exact)"
    rf" ?: ?CODES{_REMARK}"
)
# A remark that adds to a `material` list, or narrows an `immaterial` one, makes the line prose.
_QUALIFIED = _form(
    rf"material ?: ?CODES ?(?:\([^()]*\),? (?:and |{OPEN})|[.;(—–-] ?(?:and|also|plus|so (?:is|are)|as well)\b)"
    rf"|immaterial ?: ?CODES ?\([^()]*\b(?:unless|except|(?:under|below) \d|order(?:ing)? only|only \w+ order)"
)
_NEAREST = _form(rf"CODES to the nearest {OPEN}?(\d{{0,18}}\.?\d{{1,18}}){CLOSE}?{_REMARK}")
_KEY = _form(rf"keyed by:? CODE{_REMARK}")
_LATEST = _form(rf"latest by:? (?:CODE|arrival){_REMARK}")
_CHECK = _form(rf"postcondition ?: ?CODE{_REMARK}")
_TRIGGER = _form("(?:entity|edge CODE) ?: ?CODE")
_TRIGGERS = _form(rf"({_TRIGGER.pattern}(?:(?:[,;.] ?| )(?:and )?{_TRIGGER.pattern})*){_REMARK}")
_SETTING = _form(rf"{OPEN}?([\w-]+){CLOSE}? ?: ?(?:CODE|(\S+?))(?:[.,;]?(?:\s.*)?)")
_EVERY = _form(rf"(?:self-driven ?: ?)?every (\d{{1,9}} ?(?:{_UNIT_NAMES})){_REMARK}")
_CRON = _form(rf"(?:self-driven ?: ?)?cron:? CODE(?:,? (?:in )?{OPEN}?([\w/+-]+){CLOSE}?)?{_REMARK}")


def spans(marked: str) -> list[str]:
    return [span[1:-1] for span in re.findall(_SPAN, marked)]


def need_form(marked: str) -> NeedForm | None:
    # Words around a form must not cost it its `each`, `where` or `by`.
    worded = _NEED_IN_PROSE.fullmatch(marked)
    if match := _NEED_FROM.fullmatch(marked) or (worded if worded and (worded[1] or worded[4]) else None):
        targets = [(node, facet) for node in spans(match[3]) for facet in spans(match[2])]
        clauses = match[4]
    elif (match := _NEED.fullmatch(marked)) and (match[1] or match[3] or len(match[4].strip()) < 2):
        # Before a description, a lone code span is only the need's label.
        targets, clauses = [(match[2], "")], match[3]
    else:
        return None
    found = re.findall(f"(where|by) {OPEN}([^{CLOSE}]*){CLOSE}", clauses, re.IGNORECASE)
    where, by = ([cel for word, cel in found if word.lower() == wanted] for wanted in ("where", "by"))
    if len(where) > 1 or len(by) > 1:
        raise Rejected("a need takes one `where` and one `by`. Join conditions with `&&`.")
    return NeedForm(tuple(targets), bool(match[1]), "".join(where), "".join(by))


def maintains_form(marked: str) -> MaintainsForm | None:
    """Raises `Rejected` for a line that is plainly meant as a form, and is wrong."""
    if match := _COMPUTED.fullmatch(marked):
        schema, optional = _field_type(match[2] or "")
        return FieldForm(as_path(match[1]), schema, optional, match[3])
    if match := _FIELD.fullmatch(marked):
        schema, optional = _field_type(match[2])
        return None if schema is None else FieldForm(as_path(match[1]), schema, optional)
    if (match := _RULE.fullmatch(marked)) and not _QUALIFIED.match(marked):
        return RuleForm(match[1].lower(), tuple(map(as_path, spans(match[2]))))  # type: ignore[arg-type]
    if match := _NEAREST.fullmatch(marked):
        if not float(match[2]):
            raise Rejected("nothing can be rounded to the nearest 0. Give a step above zero.")
        return RuleForm("nearest", tuple(map(as_path, spans(match[1]))), normal(float(match[2])))
    if match := _KEY.fullmatch(marked):
        return KeyForm(as_path(match[1]))
    if match := _LATEST.fullmatch(marked):
        return LatestForm(as_path(match[1]) if match[1] else ())
    if match := _CHECK.fullmatch(marked):
        return CheckForm(match[1])
    if match := _TRIGGERS.fullmatch(marked):
        return TriggerForm(tuple(tuple(map(str.strip, spans(one[0]))) for one in _TRIGGER.finditer(match[1])))
    return None


def setting_form(marked: str) -> tuple[str, str] | None:
    match = _SETTING.fullmatch(marked)
    return (match[1].lower(), match[2] or match[3]) if match else None


def cadence_form(marked: str) -> Cadence | None:
    if match := _EVERY.fullmatch(marked):
        return Cadence(every=int(seconds(match[1])))
    match = _CRON.fullmatch(marked)
    return Cadence(cron=" ".join(match[1].split()), zone=match[2] or "UTC") if match else None


def seconds(duration: str) -> float:
    """`90s`, `10m`, `6 hours` and the like."""
    match = re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?) ?(ms|{_UNIT_NAMES})", duration.strip().lower())
    if not match or not float(match[1]):
        raise Rejected(f"`{duration}` is not a duration. Write a number above zero and s, m, h, d or w, as in `10m`.")
    return float(match[1]) * (0.001 if match[2] == "ms" else _UNITS[match[2][0]])


def as_path(name: str) -> Path:
    path = tuple(part.strip().removesuffix("[]") for part in name.split("."))
    if not all(path) or len(path) > 32:
        raise Rejected(f"`{name}` is not a field name. Write a name, or a dotted path such as `customer.id`.")
    return path


def type_schema(written: str) -> Object | None:
    """The JSON Schema of a type as it is written in a field form."""
    name = written.strip().lower()
    if choices := re.fullmatch(r"one of:? (.+)", written.strip(), re.IGNORECASE):
        listed = re.split(r"\s*,\s*(?:or )?|\s*\|\s*| or ", choices[1])
        options = list(dict.fromkeys(option.strip("`\"' ") for option in listed if option.strip("`\"' ")))
        if options and all(re.fullmatch(r"0|-?[1-9]\d{0,17}", option) for option in options):
            return {"type": "integer", "enum": [int(option) for option in options]}
        return {"type": "string", "enum": options} if options else None
    if name.startswith("list of ") and name.count("list of") < 16:
        inner = written.strip()[len("list of ") :]
        items = type_schema(inner)
        items = type_schema(inner.removesuffix("s")) if items is None else items
        return None if items is None else {"type": "array", "items": items}
    schema = _TYPES.get(_TYPE_ALIASES.get(name.strip("`"), name.strip("`")))
    return None if schema is None else dict(schema)


def _field_type(marked: str) -> tuple[Object | None, bool]:
    written, optional = re.subn(r"\s*,\s*optional\s*$", "", unmark(marked), flags=re.IGNORECASE)
    schema = type_schema(written)
    word = written.lower().removeprefix("list of ").strip()
    if schema is None and (near := get_close_matches(word, _TYPES, n=1, cutoff=0.8)):
        raise Rejected(f"`{word}` is not a type. Did you mean `{near[0]}`?")
    return schema, bool(optional)
