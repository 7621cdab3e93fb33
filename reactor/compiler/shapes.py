"""Schemas for what a contract describes only in words."""

import re

from reactor.compiler.draft import Draft, Field, Part
from reactor.compiler.gateways import key_in_prose
from reactor.compiler.oracle import Oracle, excerpt
from reactor.compiler.prose import quoted, words_of
from reactor.contract.forms import type_schema
from reactor.core.jsonvalue import Object
from reactor.models.strict import closed

_TYPES = {"text": "string", "number": "number", "true or false": "boolean", "list": "list", "record": "object"}
_TYPE_TASK = """Say what kind of value a field holds, from its name and its description.
"text": words, a sentence, a document, a name, a label, a status, an id or a date.
"number": a count, total, amount, score or threshold.
"true or false": whether something is so.
"list": several things, such as entries, ids, accounts or actions.
"record": one thing with several named parts, or a figure for each of several names."""
_SHAPE_TASK = """Say what form one part of a document has, from its description.
"text": a single piece of writing, such as a summary, a brief or a message.
"list": several entries of the same kind, such as reports, events, actions or accounts.
"record": one set of named values, such as a status with its figures, or counts."""
_FIELDS_TASK = """A description says what a record holds. List the record's fields, at most six.
Name each in one or two words from the description. List only values that are stored, and never the record itself.
Types: "text", "number", "true or false", "list"."""
_FIELDS = {
    "fields": {
        "type": "array",
        "maxItems": 6,
        "items": closed({"name": {"type": "string"}, "type": {"type": "string", "enum": list(_TYPES)[:4]}}),
    }
}
_CHOICES = re.compile(r"[:—–] (?:one of:? )?(`[\w -]+(?:\|[\w -]+)+`|`[\w-]+`(?:(?:, or |, | or | ?[|/] ?)`[\w-]+`)+)")


async def shape_truth(draft: Draft, oracle: Oracle) -> None:
    """For a node that a model renders. A function's output needs no guessing at."""
    for part in draft.facets:
        if not part.key and (stated := key_in_prose(part.words)):
            part.key, words = stated
            draft.decide(
                "schema", f"`{part.name}` is a collection", "stated", words, f"keyed by `{'.'.join(part.key)}`"
            )
    if not draft.by_model:
        return
    for part in draft.parts.values():
        if (
            not part.fields
            and not part.schema
            and (part.name or not draft.facets)
            and part.name not in draft.top.field_names
        ):
            await _shape(draft, part, oracle)
    for part, field in draft.fields():
        if field.loose and not (not part.name and field.name in draft.parts):
            await _type(draft, part, field, oracle)


async def _type(draft: Draft, part: Part, field: Field, oracle: Oracle) -> None:
    name = ".".join(part.path + field.path)
    if choices := _CHOICES.search(field.words):
        written = "one of " + ", ".join(
            re.findall(r"[\w-]+(?: [\w-]+)*", choices[1].replace("` or `", ",").replace(", or ", ","))
        )
        field.schema = type_schema(written)
        draft.decide("schema", f"`{name}` is {written}", "stated", field.words, f"`{field.name}` ({written})")
        return
    message = f"Field: {field.name}\nDescription: {excerpt(field.words, 300)}"
    reply = await oracle.choose(draft, "schema", _TYPE_TASK, message, list(_TYPES))
    written = _TYPES.get(reply.value, "any")
    field.schema = type_schema(written)
    draft.decide(
        "schema", f"`{name}` is {written}", reply.origin, field.words, f"`{field.name}` ({written})", open=reply.open
    )


async def _shape(draft: Draft, part: Part, oracle: Oracle) -> None:
    words = excerpt(part.words or draft.words.get("Goal", ""), 500)
    if not words:
        return
    name = part.name or draft.name
    message = f"Name: {name}\nDescription: {words}"
    part.optional = bool(
        part.name and re.search(r"\b(?:null|absent) (?:when|if|for)\b|\bpresent only\b", words, re.IGNORECASE)
    )
    shape = "record"
    if not part.key:
        reply = await oracle.choose(draft, "schema", _SHAPE_TASK, message, ["text", "list", "record"])
        shape = reply.value
        if shape in (None, "text"):
            part.schema = {"type": "string"} if shape and part.name else None
            outcome = f"`{name}` is {'text' if shape else 'left open'}"
            draft.decide("schema", outcome, reply.origin, words, f"`{part.name or 'text'}` (string)", open=reply.open)
            return
    reply = await oracle.ask(draft, "schema", _FIELDS_TASK, message, _FIELDS)
    fields = _grounded(reply.value["fields"] if reply.value else [], part, words)
    record: Object = {"type": "object"}
    if fields:
        record |= {"properties": {n: type_schema(kind) for n, kind in fields.items()}, "required": list(fields)}
    if shape == "record":
        part.schema = record
    else:
        entries = {"type": "array", "items": record if fields else {"type": "string"}}
        part.schema = (
            entries if part.name else {"type": "object", "properties": {"entries": entries}, "required": ["entries"]}
        )
    listed = ", ".join(f"`{field}` ({kind})" for field, kind in fields.items())
    outcome = f"`{name}` is a {shape}" + (f" with {listed}" if listed else "")
    draft.decide("schema", outcome, reply.origin, words, listed or "`field` (type)", open=reply.open)


def _grounded(proposed: list[Object], part: Part, words: str) -> dict[str, str]:
    """The proposed fields whose names come from the description, and the key."""
    known, spelt = {word[:4] for word in words_of(words)}, {"_".join(words_of(name)): name for name in quoted(words)}
    fields = {part.key[0]: "string"} if part.key and len(part.key) == 1 else {}
    for field in proposed:
        name = words_of(field["name"])[:4]
        if name and name != words_of(part.name) and any(word[:4] in known for word in name):
            fields.setdefault(spelt.get("_".join(name), "_".join(name)), _TYPES[field["type"]])
    # A key alone would leave the model nowhere to write the items.
    return fields if len(fields) > bool(part.key) else {}
