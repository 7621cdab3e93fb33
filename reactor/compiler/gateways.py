"""How a gateway takes evidence, and the collections that it folds into."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Part
from reactor.compiler.oracle import Oracle, excerpt
from reactor.compiler.prose import sentences
from reactor.contract.forms import as_path
from reactor.core.jsonvalue import Json
from reactor.core.plan import Path
from reactor.rules.cel import expression

DEFAULT_FACET = "items"
_SAMPLE_FIELDS = 40
_STORED, _DERIVED = "items", "totals"
_TASK = """A gateway receives items. Say whether a part of it holds the "items" themselves, \
or "totals" worked out over them.

orders: The set of accepted orders, folded from what arrives.
{"answer":"items"}
traffic: The number of hits so far, summed by page.
{"answer":"totals"}
room: For a single room, its bookings, price and notes.
{"answer":"items"}
log: Every entry received, without duplicates.
{"answer":"items"}"""


async def shape_gateway(draft: Draft, id_field: str | None, oracle: Oracle) -> None:
    if not draft.fold and not draft.python:
        await _choose_fold(draft, oracle)
    if not draft.upserts:
        return
    top = draft.top
    if not draft.facets:
        draft.parts[DEFAULT_FACET] = Part(DEFAULT_FACET, top.line)
        draft.checks = [replace(check, facet=DEFAULT_FACET) for check in draft.checks]
    # The truth holds only collections, so fields and rules above the facets describe their items.
    of_items = [f for f in top.fields if not f.loose and (not f.cel or expression(f.cel).reads & {"item", "key"})]
    top.fields = [f for f in top.fields if f not in of_items]
    rules, top.rules = top.rules, []
    for rule, line in rules:
        if rule.kind == "immaterial everywhere" or (rule.path[0] in draft.members and len(rule.path) == 1):
            top.rules.append((rule, line))
        elif rule.path[0] in draft.parts:
            draft.parts[rule.path[0]].rules.append((replace(rule, part=rule.path[:1], path=rule.path[1:]), line))
        else:
            for part in draft.facets:
                part.rules.append((replace(rule, part=part.path), line))
    for part in draft.facets:
        part.fields = [*(f for f in of_items if f.name not in part.field_names), *part.fields]
        part.schema = part.schema or top.schema
        if not part.key_stated:
            part.key = top.key or _key(draft, part, id_field)
            part.key_stated = bool(top.key or id_field or key_in_prose(f"{part.words} {top.words}"))
    top.schema = top.key = None


def order_versions(draft: Draft) -> None:
    """Gives each collection its `latest by`. One above the facets speaks for all that have none of their own."""
    stated = [(part, *part.latest) for part in draft.parts.values() if part.latest]
    if draft.upserts:
        draft.latest_by = {part.name: order[0] for part in draft.facets if (order := part.latest or draft.top.latest)}
    elif draft.fold == "latest" and not draft.python:
        for part, path, line in stated:
            if draft.latest_by:
                draft.error("bad_form", line, "this gateway keeps one item, so it takes one `latest by`.")
            draft.latest_by[""] = part.path + path if path else ()
    else:
        for *_, line in stated:
            cause = "`latest by` orders the evidence of a gateway whose fold is `upsert` or `latest`."
            draft.error("bad_form", line, f"{cause} Move it to such a gateway, or remove it.")


def key_in_prose(words: str) -> tuple[Path, str] | None:
    match = re.search(r"\bkeyed (?:by|on) (?:[\w'-]+ ){0,2}`([^\W\d]\w*(?:[.-]\w+){0,8})`", words, re.IGNORECASE)
    return (as_path(match[1]), match[0]) if match else None


def sample_fields(items: Iterable[Json]) -> dict[str, str]:
    """The fields seen in evidence, each with its kind. No value is kept, since the lock is for committing."""
    found: dict[str, str] = {}

    def visit(value: Json, path: Path) -> None:
        if isinstance(value, dict) and len(path) < 3:
            for name, member in sorted(value.items()):
                if name and "." not in name and name != "_deleted":
                    visit(member, (*path, name))
        elif isinstance(value, list) and any(isinstance(element, dict) for element in value):
            for element in value[:20]:
                visit(element, path)
        elif path and len(found) < _SAMPLE_FIELDS and found.get(".".join(path), "null") == "null":
            found[".".join(path)] = _kind(value)

    for item in items:
        visit(item, ())
    return found


def _kind(value: Json) -> str:
    if isinstance(value, str):
        return "timestamp" if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", value) else "text"
    kinds = {bool: "boolean", int: "number", float: "number", list: "list", dict: "object"}
    return kinds.get(type(value), "null")


def _key(draft: Draft, part: Part, id_field: str | None) -> Path:
    key, words = part.key or ("id",), ""
    if id_field:
        key, words = as_path(id_field), f"id_field: {id_field}"
    elif stated := key_in_prose(f"{part.words} {draft.top.words}"):
        key, words = stated
    elif draft.sample and ".".join(key) not in draft.sample:
        # "Keyed by email id" says nothing of how the field is spelt. The evidence does.
        spelt = [
            name
            for name in draft.sample
            if re.fullmatch(rf"(?i)_?(?:{re.escape(part.name.rstrip('s'))}[_-]?)?id", name)
        ]
        key, words = (as_path(spelt[0]), "the sample evidence") if len(spelt) == 1 else (key, words)
    name = ".".join(key)
    draft.decide(
        "schema", f"`{part.name}` is keyed by `{name}`", "stated" if words else "default", words, f"keyed by `{name}`"
    )
    return key


async def _choose_fold(draft: Draft, oracle: Oracle) -> None:
    if any(part.stated or part.key or part.rules or part.latest for part in draft.parts.values()):
        return
    for part in draft.facets:
        if sentences(part.words):
            message = f"{part.name}: {excerpt(sentences(part.words)[0], 240)}"
            reply = await oracle.choose(draft, "fold", _TASK, message, [_STORED, _DERIVED])
            if reply.value == _DERIVED:
                draft.fold = "model"
                draft.decide(
                    "fold", f"a model derives `{part.name}` from the arrivals", "model", part.words, "`fold`: model"
                )
                return
            outcome = f"`{part.name}` holds the items as they arrive"
            draft.decide("fold", outcome, reply.origin, excerpt(part.words, 200), "`fold`: upsert", open=reply.open)
