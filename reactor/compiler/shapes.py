"""Schemas for what a contract describes only in words."""

import json
import re

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Field, Part
from reactor.compiler.prose import key_in_prose, quoted, sentences, singular, words_of
from reactor.compiler.questions import Questions, Reply, excerpt
from reactor.contract import forms
from reactor.contract.forms import members, type_schema
from reactor.contract.markdown import CLOSE, OPEN, Block
from reactor.core.jsonvalue import Object, text
from reactor.core.plan import Origin, Path

# Fields that a contract names without a type: in a bullet of their own, or in a shape such as `{ a, b }`.

_NAME = rf"{OPEN}[^\W\d][\w.-]*{CLOSE}"
_LOOSE_FIELD = re.compile(rf"({_NAME}(?:\s*(?:[,/]|and)\s*{_NAME})*)\s*(?:\(([^()]*)\)\s*)?(?:[:—–=-]\s(.*)|:|\.)?")
_SHAPE = rf"{OPEN}(\[? ?\{{[^{CLOSE}]{{1,800}}\}} ?(?:\]|\[\])?){CLOSE}"
# After "the" and a few words, a shape is still the field's own. After "each" or "per", it is that of an entry.
_SHAPE_OF_FIELD = re.compile(rf"(?:(?:an?|the) )?(?:\w+ )??(list of |(?:current|latest|object|record) )?{_SHAPE}", re.I)
_SHAPE_OF_PART = re.compile(rf"(?:^|\b(?:is|are|shape|type):? |(: ))(?=.\{{){_SHAPE}", re.IGNORECASE)
_LISTS_MEMBERS = re.compile(
    rf"(?:the |(each |every )(?:\w+ (?:of|in) )?|(?:the )?(?:members|fields) of )?({_NAME})(?: \w+)?"
    r"(?: (?:has|have|holds|contains|carries|with)(?: [\w ]{1,30})?)?:",
    re.IGNORECASE,
)
_KNOWN_TYPES = (
    "The types are string, number, integer, boolean, date, object, `one of a, b` and `list of T`, "
    "each with `, optional` or without. Put any other words after a colon."
)


def holder_of(draft: Draft, part: Part, paragraph: Block) -> Path:
    """The field whose members the bullets after this paragraph describe, as they do after "`brief` has:"."""
    match = None if draft.gateway else _LISTS_MEMBERS.fullmatch(paragraph.marked)
    if not match or (path := forms.as_path(match[2][1:-1])) == part.path or path[0] in draft.parts:
        return ()
    if not (field := _find(part, path)) and not part.name and not match[1]:
        part.fields.append(field := Field(path, paragraph.text, paragraph.line))
    return path if field else ()


def outline(part: Part, path: Path) -> Path:
    """Where a field stands, given that a shape above may have named it as a member."""
    inside = [f.path for f in part.fields if f.outlined and not f.described and f.path[-len(path) :] == path]
    return path if _find(part, path) or len(inside) != 1 else inside[0]


def read_loose(draft: Draft, part: Part, block: Block, parent: Path) -> Path:
    """Declares the fields that a line of prose names. Returns the field that a bullet under it would belong to."""
    loose = _LOOSE_FIELD.fullmatch(block.marked) if block.kind == "bullet" else None
    # A bullet that points to the facets below names the whole truth, and is no member of it.
    if not loose or (not part.name and "####" in block.text):
        shape = _SHAPE_OF_PART.search(block.marked) if block.kind == "paragraph" else None
        # A model's facet is given its shape whole, since it may be that of each entry in a list.
        if shape and (draft.gateway or not part.name or re.search(r"\b(?:is|are|shape|type)\b", shape[0], re.I)):
            _declare_members(part, block, (), shape[2])
        return parent
    optional, names = "optional" in (loose[2] or "").lower(), forms.spans(loose[1])
    paths = [parent + path if parent else outline(part, path) for path in map(forms.as_path, names)]
    holder = _find(part, parent)
    for path in paths:
        if known := _find(part, path):
            known.words, known.described = known.words if known.described else block.text, True
        # Under a field of any other type, a nested bullet is as likely to list its values.
        elif block.depth == 1 or (holder and holder.schema and "object" in str(holder.schema)):
            if ".".join(path) not in part.field_names:
                part.fields.append(Field(path, block.text, block.line, optional=optional))
        else:
            return parent
    warn_of_lost_type(draft, block)
    if len(paths) == 1 and (shape := _SHAPE_OF_FIELD.match(loose[3] or "")):
        listed = (shape[1] or "").lower() == "list of " and shape[2][0] == "{"
        _declare_members(part, block, paths[0], f"[{shape[2]}]" if listed else shape[2])
    return paths[0] if len(paths) == 1 and not draft.gateway else parent


def warn_of_lost_type(draft: Draft, block: Block) -> None:
    if written := forms.lost_type(block.marked):
        draft.warn("unknown_type", block.line, f"`{written}` is not a type, so it is read as prose. {_KNOWN_TYPES}")


def _declare_members(part: Part, block: Block, holder: Path, shape: str) -> None:
    for member in members(shape, holder):
        if member.path and not _find(part, member.path) and ".".join(member.path) not in part.field_names:
            words = f"`{member.path[-1]}`" + (f": {member.written}" if member.written else "")
            top = not holder and len(member.path) == 1
            part.fields.append(Field(member.path, words, block.line, None, member.optional, "", True, described=top))
        if member.is_list and (field := _find(part, member.path)):
            field.listed = True


def _find(part: Part, path: Path) -> Field | None:
    return next((field for field in part.fields if field.path == path), None)


def holder_schema(part: Part, field: Field) -> Object | None:
    """The type of a field that has members."""
    inside = (other for other in part.fields if other.path[:-1] == field.path)
    if any(other.outlined or f"`{other.name}`" not in other.words for other in inside):
        return {"type": "array", "items": {"type": "object"}} if field.listed else {"type": "object"}
    return None


def place_rules(draft: Draft) -> None:
    """A rule may call a field that a shape names by its own name, without those of the fields that hold it."""
    for part in draft.parts.values():
        placed = []
        for rule, line in part.rules:
            paths = [] if rule.kind == "immaterial everywhere" else outlined_as(draft, part, rule.path)
            placed += [(replace(rule, path=path), line) for path in paths or [rule.path]]
        part.rules = placed


def outlined_as(draft: Draft, part: Part, name: Path) -> list[Path]:
    """The members of shapes that `name` could mean, unless it is a path from the part itself."""
    paths = field_paths(draft, part)
    if not name or any(path[0] == name[0] for path in paths) or (not part.name and name[0] in draft.parts):
        return []
    outlined = {(*holder.path, *f.path) for holder, f in draft.fields() if f.outlined}
    return [path for path in paths if path[-len(name) :] == name and part.path + path in outlined]


def field_paths(draft: Draft, part: Part) -> list[Path]:
    """A facet's fields may also be named above it, in its shape."""
    above = [f.path[1:] for f in draft.top.fields if part.name and f.outlined and f.path[0] == part.name and f.path[1:]]
    return [*(f.path for f in part.fields), *above]


# Schemas for what a contract describes only in words.

_TYPES = {"string": "string", "number": "number", "boolean": "boolean", "array": "list", "object": "object"}
_TYPE_TASK = """Give the JSON type of a field: string, number, boolean, array or object.

`weather`: the outlook for today, in a word or two.
{"answer":"string"}
`guests`: the people who have booked, each with a name.
{"answer":"array"}
`budget`: how much is left to spend.
{"answer":"number"}
`minutes`: the notes of the meeting, written up.
{"answer":"string"}
`by_room`: the temperature for each room.
{"answer":"object"}
`sold_out`: set once no seat is left.
{"answer":"boolean"}
`phase`: how far the project has come.
{"answer":"string"}"""
_SHAPE_TASK = """Say what form a part of a report has.
"text" is one piece of writing. "list" is many entries of one kind. "record" is one set of named values.

forecast: A short outlook for the week, in plain words.
{"answer":"text"}
repairs: The open repair jobs, each with a room and a due date.
{"answer":"list"}
health: The current state, uptime and error rate of the service.
{"answer":"record"}
letter: The body of the letter that goes to parents.
{"answer":"text"}
visits: The logged visits.
{"answer":"list"}"""
_FIELDS_TASK = """List the fields that a description names, in its own words. Give none that it does not name.

repairs: The open repair jobs, each with a room, a cost and a due date.
{"fields":["room","cost","due date"]}
visits: The logged visits.
{"fields":[]}
health: The current state and error rate of the service.
{"fields":["state","error rate"]}"""
_FIELDS = {"fields": {"type": "array", "maxItems": 8, "items": {"type": "string"}}}
_CHOICES = re.compile(
    r"[:—–] (?:one of:? )?(`[\w -]+(?:\|[\w -]+)+`|`[\w-]+`(?:, `[\w-]+`)*(?:,? or | ?\| ?)`[\w-]+`(?: ?\| ?`[\w-]+`)*)"
)
# Where a name or its first words leave no doubt, no question is asked.
_PLAIN_TYPES = {
    "boolean": re.compile(r"`(?:is|has)_\w+`|`[^`]+`\W+whether\b", re.IGNORECASE),
    "number": re.compile(r"`(?:\w+_)?(?:count|total|amount)`|`[^`]+`\W+(?:how many|the number of)\b", re.IGNORECASE),
    "string": re.compile(r"`\w+_(?:at|until|id|date)`", re.IGNORECASE),
    "list": re.compile(r"`\w+_ids`|`[^`]+`: ?\w+\[\]|`[^`]+`\W+(?:an?|the) (?:\w+ )?(?:list|set) of\b", re.IGNORECASE),
}
_OUTLINE = re.compile(r"`\{([\w ,-]+)\}`")
_ABOUT_WAKING = re.compile(r"\b(?:subscri|wakes?\b|moves?\b|fingerprint|downstream|propagat)", re.IGNORECASE)


async def shape_facets(draft: Draft, questions: Questions) -> None:
    """Only where a model renders: what code returns needs no guessing at."""
    for part in draft.facets:
        if not part.key and not draft.pinned and (guessed := key_in_prose(part.words)):
            part.key, words = guessed
            pin = f"keyed by `{'.'.join(part.key)}`"
            draft.decide("schema", f"`{part.name}` is a collection", "guess", words, pin)
            draft.pin("Maintains", pin, part.name)
    for part in list(draft.parts.values()) if draft.by_model and not (draft.scripted or draft.pinned) else ():
        blank = not (part.fields or part.schema or part.cel) and part.name not in draft.top.field_names
        if blank and (part.name or not draft.facets) and not _project(draft, part):
            await _shape(draft, part, questions)
            _pin_shape(draft, part)


async def type_fields(draft: Draft, questions: Questions) -> None:
    guessing = draft.by_model and not (draft.scripted or draft.pinned)
    for part, field in draft.fields() if draft.by_model or not draft.gateway else ():
        if field.loose and (holder := holder_schema(part, field)):
            field.schema, field.outlined = holder, True
            named = ", ".join(f"`{f.path[-1]}`" for f in part.fields if f.path[:-1] == field.path)
            kind = "list of object" if field.listed else "object"
            outcome = f"`{'.'.join(part.path + field.path)}` is {kind}, with {named}"
            draft.decide("schema", outcome, "stated", field.words, f"`{field.name}` ({kind})")
        elif field.loose and guessing and (part.name or field.name not in draft.parts):
            await _type(draft, part, field, questions)


def _pin_shape(draft: Draft, part: Part) -> None:
    if part.schema:
        draft.pin("Maintains", f"```yaml\nschema: {json.dumps(part.schema, ensure_ascii=False)}\n```", part.name)
    elif part.words or "Goal" in draft.words:
        draft.pin("Maintains", "", part.name)
    if part.optional:
        draft.pin("Maintains", f"`{part.name}` (any, optional)")


def _project(draft: Draft, part: Part) -> bool:
    """A facet that only names fields from above it is a view of them, which code can copy."""
    above = [f.name for f in draft.top.fields if len(f.path) == 1 and not f.cel and f.name not in draft.parts]
    opening = next(iter(sentences(part.words)), "")
    names = [name for name in dict.fromkeys(quoted(opening)) if name in above]
    names = above if re.search(r"\b(?:in whole|the whole \w+ is material)\b", opening, re.IGNORECASE) else names
    if not names or part.key or any(f.optional for f in draft.top.fields if f.name in names):
        return False
    cel = "{" + ", ".join(f"{text(name)}: truth[{text(name)}]" for name in names) + "}"
    draft.top.fields.append(Field(part.path, opening, part.line, cel=cel))
    listed = ", ".join(f"`{name}`" for name in names)
    draft.decide("schema", f"`{part.name}` is a view of {listed}", "guess", opening, f"`{part.name}` = `{cel}`")
    draft.pin("Maintains", f"`{part.name}` = `{cel}`")
    return True


def _plain_type(words: str) -> str | None:
    if choices := _CHOICES.search(words):
        options = re.split(r"`[^`\w]*(?:or )?`|\s*\|\s*", choices[1].strip("`"))
        return "one of " + ", ".join(option for option in options if option)
    return next((name for name, pattern in _PLAIN_TYPES.items() if pattern.match(words)), None)


async def _type(draft: Draft, part: Part, field: Field, questions: Questions) -> None:
    described = re.sub(r"^(?:`[^`]+`(?:[ ,/]|and)*)+(?:\([^()]*\))?\s*[:—–-]?\s*", "", field.words)
    name = field.name if f"`{field.name}`" in field.words else field.path[-1]
    words = f"`{name}`: {next(iter(sentences(described)), '')}"
    reply = None
    if not (written := _plain_type(words) or ("list" if field.listed and field.path[1:] else None)):
        # A name alone, in a shape, is too little to ask about.
        reply = (
            await questions.choose(draft, "schema", _TYPE_TASK, excerpt(words, 240), list(_TYPES))
            if field.described
            else Reply()
        )
        written = _TYPES.get(reply.value, "any")
    field.schema = type_schema(written)
    outcome, pin = f"`{'.'.join(part.path + field.path)}` is {written}", f"`{field.name}` ({written})"
    draft.decide(
        "schema", outcome, reply.origin if reply else "guess", field.words, pin, open=bool(reply and reply.open)
    )
    draft.pin("Maintains", pin, part.name)


async def _shape(draft: Draft, part: Part, questions: Questions) -> None:
    first, *rest = sentences((part.words or draft.words.get("Goal", "")).replace("*", "")) or [""]
    words = excerpt(". ".join([first, *(s for s in rest if not _ABOUT_WAKING.search(s))]), 400)
    if not words:
        return
    name = part.name or draft.name
    message = f"{name}: {words.removeprefix('Material: ')}"
    sometimes = re.search(r"\b(?:null|absent) (?:when|if|for)\b|\bpresent only\b", part.words, re.IGNORECASE)
    part.optional, shape = bool(part.name and sometimes), "record"
    outlined = [field for outline in _OUTLINE.findall(words) for field in outline.split(",")]
    plural = singular(part.name) != part.name and not part.name.endswith(("us", "is", "news", "notes", "minutes"))
    reply = Reply()
    if not part.key and (plural or not outlined):
        shapes = ["list", "record"] if plural else ["text", "list", "record"]
        reply = await questions.choose(draft, "schema", _SHAPE_TASK, message, shapes)
        shape = reply.value
        if shape in (None, "text"):
            part.schema = {"type": "string"} if shape and part.name else None
            outcome = f"`{name}` is {'text' if shape else 'left open'}"
            draft.decide("schema", outcome, reply.origin, words, f"`{part.name or 'text'}` (string)", open=reply.open)
            return
    if not outlined:
        reply = await questions.ask(draft, "schema", _FIELDS_TASK, message, _FIELDS)
    fields = _grounded(outlined or (reply.value["fields"] if reply.value else []), part, words)
    record: Object = {"type": "object"}
    if fields:
        record |= {"properties": {n: type_schema(kind) for n, kind in fields.items()}, "required": list(fields)}
    entries = {"type": "array", "items": record if fields else {"type": "string"}}
    if shape == "record":
        part.schema = record
    else:
        part.schema = entries if part.name else {"properties": {"entries": entries}, "required": ["entries"]}
    listed = ", ".join(f"`{field}` ({kind})" for field, kind in fields.items())
    outcome = f"`{name}` is a {shape}" + (f" with {listed}" if listed else "")
    origin: Origin = "guess" if outlined and not reply.value else reply.origin
    draft.decide("schema", outcome, origin, words, listed or "`field` (type)", open=reply.open)


def _grounded(proposed: list[str], part: Part, words: str) -> dict[str, str]:
    """The key, and the proposed fields that the description does name, each with its type."""
    known, own = {word[:4] for word in words_of(words)}, set(words_of(part.name))
    spelt = {"_".join(words_of(name)): name for name in quoted(words)}
    fields = {part.key[0]: "string"} if part.key and len(part.key) == 1 else {}
    for phrase in map(words_of, proposed):
        if 0 < len(phrase) <= 4 and all(word[:4] in known for word in phrase) and not own.issuperset(phrase):
            name = spelt.get("_".join(phrase), "_".join(phrase))
            fields.setdefault(name, _plain_type(f"`{name}`") or "string")
    # One field is the description said again, and a key alone leaves nowhere to write the item.
    return fields if len(fields) > 1 else {}
