"""Schemas for what a contract describes only in words."""

import json
import re

from reactor.compiler.draft import Draft, Field, Part
from reactor.compiler.prose import first_sentence, key_in_prose, quoted, sentences, singular, words_of
from reactor.compiler.questions import Questions, Reply, excerpt
from reactor.compiler.shapes import holder_schema
from reactor.contract.forms import type_schema
from reactor.core.jsonvalue import Object, text
from reactor.core.plan import Origin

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
    opening = first_sentence(part.words)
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
    words = f"`{name}`: {first_sentence(described)}"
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
