"""The exact forms: lines that mean one thing, and so cost no model call. docs/reference/contracts.md lists them."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from reactor.contract.markdown import CLOSE, OPEN, unmark
from reactor.contract.spelling import near_miss
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object, normal
from reactor.core.plan import QUOTE_OF, Cadence, Path, RuleKind

NAME = r"[^\W\d]\w*(?:-\w+)*"
_LABEL = re.compile(rf"(?:\**`({NAME})`|\**({NAME})(?=\**(?::|$)))")
SPAN = f"{OPEN}[^{CLOSE}]*{CLOSE}"
_ANY_REMARK = r"(?:\s*[.;]|\s*[:(—–→].*|\s*[.;-]\s.*)?"
# What only looks like a remark, and is more of the form: "(and `b`)", "; `b`" or "- 2".
_MORE = rf"\s*(?:[.;] |[.;(—–-] ?(?:and|or|plus|minus|times) ){SPAN}(?:[,;]? (?:and |or )?{SPAN})*\)?\.?$| - [\d.]+$"
REMARK = f"(?!{_MORE}){_ANY_REMARK}"
SETTINGS = (
    *("model", "pure", "python", "fold", "debounce", "timeout", "complete"),
    *("memory", "recall", "workflow", "approval", "learn", "examples"),
)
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


def form(pattern: str) -> re.Pattern[str]:
    """In `pattern`, CODE stands for one code span and CODES for a list of them."""
    pattern = pattern.replace("CODES", rf"({SPAN}(?:(?:\s*,\s*(?:and )?| and ){SPAN})*)")
    return re.compile(pattern.replace("CODE", f"{OPEN}([^{CLOSE}]+){CLOSE}"), re.IGNORECASE)


_COMPUTED = form(rf"CODE(?: ?\(([^()]*)\))? ?= ?CODE{REMARK}")
_BRACKETED = form(r"CODES ?\(([^()]*)\)")
_FIELD = form(rf"CODE ?\(([^()]*)\)(?:{_ANY_REMARK}|,? \w.*)")
_RULE = form(
    rf"(material|immaterial everywhere|immaterial|unordered|case-insensitive|spacing-insensitive|exact)"
    rf" ?: ?CODES{REMARK}"
)
# A remark that adds to a `material` list, or narrows an `immaterial` one, makes the line prose.
_QUALIFIED = form(
    rf"material ?: ?CODES ?(?:\([^()]*\),? (?:and |{OPEN})|[.;(—–-] ?(?:and|also|plus|so (?:is|are)|as well)\b)"
    rf"|immaterial ?: ?CODES ?\([^()]*\b(?:unless|except|(?:under|below) \d|order(?:ing)? only|only \w+ order)"
)
_NEAREST = form(rf"CODES(?: rounded)? to the nearest {OPEN}?(\d{{0,18}}\.?\d{{1,18}}){CLOSE}?{REMARK}")
_KEY = form(rf"keyed by:? CODE{REMARK}")
_LATEST = form(rf"latest by:? (?:CODE|arrival){REMARK}")
_CHECK = form(rf"postcondition ?: ?CODE{REMARK}")
_TRIGGER = form("(?:entity|edge CODE) ?: ?CODE")
_TRIGGERS = form(rf"({_TRIGGER.pattern}(?:(?:[,;.] ?| )(?:and )?{_TRIGGER.pattern})*){REMARK}")
_SETTING = form(
    rf"{OPEN}?([\w-]+){CLOSE}? ?: ?(?:CODE|(\d[\d.,]* (?:(?:{_UNIT_NAMES}|tokens)\b|%)|\S+?))([.,;]?(?:\s.*)?)"
)
_EVERY = form(rf"(?:self-driven ?: ?(?:every )?|every ){OPEN}?(\d{{1,9}}(?:\.\d+)? ?(?:{_UNIT_NAMES})){CLOSE}?{REMARK}")
_CRON_FIELDS = r"[\d*][\d*,/-]*(?: +[\d*][\d*,/-]*)(?: +[\w*?][\w*,/#-]*){3}"
_CRON = form(
    rf"(?:self-driven ?: ?)?(?:{OPEN}?cron{CLOSE}?:? (?:CODE|({_CRON_FIELDS}))"
    rf"|{OPEN}(?:cron:? )?({_CRON_FIELDS}){CLOSE})(?:,? (?:in )?{OPEN}?([\w/+-]+){CLOSE}?)?{REMARK}"
)

_NEXT_CADENCE = form(
    rf"[.;,](?: (?:and|also|plus))* (?=self-driven ?:|cron:? {OPEN})"
    rf"|; (?=(?:every \d+[smhdw]|{OPEN}{_CRON_FIELDS}{CLOSE})\.?$)"
)

_CEL = r"\b(?:item|truth|inputs|prior)[.\[]\S"
_TWO_WORDS = r"\b[a-z]+ [a-z]+\b"

# How each form starts, and how it is written. A line that starts so and is no form is refused.
_STARTS = {
    r"CODE ?\([^()]*\),? (?:and )?CODE ?\(": "`field` (type): description",
    rf"(?:im)?material ?: ?CODES {OPEN}": "RULE: `a`, `b`",
    rf"CODE(?: ?\([^()]*\))? ?:?=(?: ?{OPEN}|.*{_CEL}|(?!.*{_TWO_WORDS}))": "`field` = `CEL`",
    rf"keyed by:? (?:{SPAN}(?!,? (?:so|because|for|to|with)\b)|\S+$)": "keyed by `field`",
    r"latest by\b": "latest by `field`",
    rf"postcondition ?: ?(?:{OPEN}[^{CLOSE}]*|[^\s{OPEN}]*){_CEL}": "postcondition: `CEL`",
    rf"(?:unordered|case-insensitive|spacing-insensitive|exact) ?: ?(?:{OPEN}|\S+(?:, \S+)*$)": "RULE: `a`, `b`",
    r"CODES(?: rounded)? to the nearest\b": "`field` to the nearest 0.5",
    rf"entity ?: ?(?:{OPEN}|\S+$)|edge CODE": "entity: `type`, edge `type`: `field`",
}
_KEYWORDS = (
    *("material", "immaterial", "immaterial everywhere", "unordered", "case-insensitive", "spacing-insensitive"),
    *("keyed by", "latest by", "postcondition", "postconditions"),
)
_KEYWORD = form(rf"([\w -]{{3,24}}?)(:?) ?{OPEN}")
_NEXT_FORM = form(rf"[.;,] (?=(?:{'|'.join(_KEYWORDS)}|exact) ?:? ?{OPEN})")


def spans(marked: str) -> list[str]:
    return [span[1:-1] for span in re.findall(SPAN, marked)]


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


def forms_on(marked: str) -> list[str]:
    """The forms of a line that holds several, as in "keyed by `id`; immaterial: `at`". Prose is left whole."""
    first, *others = _NEXT_FORM.split(marked)
    if first.lower().startswith("material"):  # which has set all else aside already
        others = [other for other in others if not other.lower().startswith("immaterial")]
    # What follows a field describes it.
    return [first, *others] if others and not isinstance(maintains_form(first), FieldForm | None) else [marked]


def require_prose(marked: str) -> None:
    """For a line of Maintains that is no form. Raises `Rejected` if it starts as one, or nearly does."""
    for start, written in _STARTS.items():
        if form(start).match(marked):
            written = written.replace("RULE", marked.partition(":")[0].strip().lower())
            raise Rejected(
                f"this starts as an exact form, but is not one. Write `` {written} ``, and then only a remark."
            )
    if match := _KEYWORD.match(marked):
        word = match[1].strip().lower()
        meant = near_miss(word, _KEYWORDS) or ("keyed by" if word == "key by" else None)
        if meant or (word in _KEYWORDS and not match[2] and form("CODES\\.?").fullmatch(marked, match.end() - 1)):
            meant = meant or word
            raise Rejected(f"`{word}` starts no form. Did you mean `{meant}{'' if meant.endswith(' by') else ':'}`?")


def setting_form(marked: str) -> tuple[str, str, str] | None:
    """A setting's name, its value, and any words after that which are no remark."""
    if not (match := _SETTING.fullmatch(marked)):
        return None
    remark = re.fullmatch(f"{REMARK}|,.*| (?:for|because|so|to) .*", match[4])
    return match[1].lower(), match[2] or match[3], "" if remark else unmark(match[4]).strip()


def cadences_on(marked: str) -> list[str]:
    """The cadences of a line that holds several."""
    return _NEXT_CADENCE.split(marked)


def cadence_form(marked: str) -> Cadence | None:
    """A cron that names no zone has none here. Raises `Rejected` for a line that starts as a form, and is not one."""
    if match := _EVERY.fullmatch(marked):
        return Cadence(every=max(1, int(seconds(match[1]))))
    if match := _CRON.fullmatch(marked):
        return Cadence(cron=" ".join((match[1] or match[2] or match[3]).split()), zone=match[4] or "")
    label = marked.partition(":")[0].lower()
    if label != "self driven" and near_miss(label, ["self-driven"]):
        raise Rejected(f"`{label}` starts no form. Did you mean `self-driven`?")
    # "Every 6 hours on weekdays" is English, and `6h` is not.
    english = (
        r"\d+(?:st|nd|rd|th)\b|[\d.]+[ -]?(?:[a-z]+ )?(?:sec|min|hour|hr|day|week|month|year)|\d+[smhdw] (?:to|so|for) "
    )
    starts = rf"every (?!{english})\d|{OPEN}?cron{CLOSE}?:? {OPEN}?[\d*]|{OPEN}{_CRON_FIELDS} [\w*?]"
    if form(rf"(?:self-driven ?: ?)?(?:{starts})").match(marked):
        raise Rejected(
            "this starts as a cadence, but is not one. Write `self-driven: every 6h` or "
            "`` self-driven: cron `0 9 * * 1-5` Europe/Paris ``, and then only a remark."
        )
    return None


def is_cron(text: str) -> bool:
    return bool(re.fullmatch(_CRON_FIELDS, text.strip()))


def crons_in(marked: str) -> list[str]:
    return [" ".join(span.split()) for span in spans(marked) if is_cron(span)]


def seconds(duration: str) -> float:
    """`90s`, `10m`, `6 hours` and the like."""
    match = re.fullmatch(rf"(\d{{1,9}}(?:\.\d+)?) ?(ms|{_UNIT_NAMES})", duration.strip().lower())
    if not match or not float(match[1]):
        raise Rejected(f"`{duration}` is not a duration. Write a number above zero and s, m, h, d or w, as in `10m`.")
    return float(match[1]) * (0.001 if match[2] == "ms" else _UNITS[match[2][0]])


def label_of(words: str) -> str:
    """The name that a line begins with."""
    match = _LABEL.match(words)
    return match[1] or match[2] if match else ""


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
    if quoted := re.fullmatch(r"quotes? (?:of|from) (?:`([^`]+)`|((?:item|inputs)\b\S*))", written.strip(), re.I):
        return {"type": "string", QUOTE_OF: (quoted[1] or quoted[2]).strip()}
    if name.startswith("list of ") and name.count("list of") < 16:
        inner = written.strip()[len("list of ") :]
        items = type_schema(inner)
        items = type_schema(inner.removesuffix("s")) if items is None else items
        return None if items is None else {"type": "array", "items": items}
    schema = _TYPES.get(_TYPE_ALIASES.get(name.strip("`"), name.strip("`")))
    return None if schema is None else dict(schema)


def lost_type(marked: str) -> str | None:
    """What stands in brackets after a field's name, if it is one word or has a type in it, and yet is no type."""
    if not (match := _BRACKETED.match(marked)) or _field_type(match[2])[0] is not None:
        return None
    written = unmark(match[2]).strip()
    words = set(re.findall(r"\w+", written.lower())[:2]) - {"any"}
    is_word = " " not in written and written.lower() not in ("", "optional", "required")
    return written if is_word or words & {*_TYPES, *_TYPE_ALIASES} else None


def _field_type(marked: str) -> tuple[Object | None, bool]:
    written, optional = re.subn(r"\s*,\s*optional\s*$", "", unmark(marked), flags=re.IGNORECASE)
    schema = type_schema(written)
    first, _, last = (part.strip() for part in written.lower().rpartition(","))
    if schema is None and last == "required" and not optional:
        schema = type_schema(first)
    if schema is None and near_miss(last, ["optional"]):
        raise Rejected(f"`{last}` is not part of a type. Did you mean `optional`?")
    word = written.lower().removeprefix("list of ").strip()
    if schema is None and "`" in word and (word.startswith("quote") or near_miss(word.split()[0], ["quote"])):
        raise Rejected(f"`` {written} `` is not a type. Write `` quote of `item.text` ``, with one source.")
    if schema is None and (near := get_close_matches(word, _TYPES, n=1, cutoff=0.8)):
        raise Rejected(f"`{word}` is not a type. Did you mean `{near[0]}`?")
    return schema, bool(optional)
