"""The collections that a gateway folds its evidence into: their keys, their fields and the order of versions."""

import re
from collections.abc import Iterable
from dataclasses import replace as copy_of

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Part
from reactor.compiler.folds import settle_fold
from reactor.compiler.prose import key_in_prose
from reactor.compiler.questions import Questions
from reactor.contract.forms import as_path
from reactor.core.jsonvalue import Json
from reactor.core.plan import Origin, Path
from reactor.dataflow.cel import expression

_DEFAULT_FACET = "items"
_SAMPLE_FIELDS = 40
_FROM_SAMPLE = "the sample evidence"


async def shape_gateway(draft: Draft, id_field: str | None, questions: Questions) -> None:
    await settle_fold(draft, id_field, questions)
    if not draft.upserts:
        return
    top = draft.top
    for part in draft.parts.values():
        # A field with a shape stands for the items, so its members are theirs.
        inner = [copy_of(f, path=f.path[1:]) for f in part.fields if f.outlined and f.path[1:] and not part.name]
        part.fields = [f for f in part.fields if part.name or not (f.outlined and f.path[1:])] + inner
    if not draft.facets:
        draft.parts[_DEFAULT_FACET] = Part(_DEFAULT_FACET, top.line)
        draft.checks = [replace(check, facet=_DEFAULT_FACET) for check in draft.checks]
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
            part.key, part.key_stated = (top.key, True) if top.key else _key(draft, part, id_field)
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


def _key(draft: Draft, part: Part, id_field: str | None) -> tuple[Path, bool]:
    """The key, and whether the author named it."""
    key, words = part.key or ("id",), ""
    origin: Origin = "default"
    if id_field:
        key, words, origin = as_path(id_field), f"id_field: {id_field}", "stated"
    elif not draft.pinned and (guessed := key_in_prose(f"{part.words} {draft.top.words}")):
        (key, words), origin = guessed, "guess"
    elif draft.sample and ".".join(key) not in draft.sample:
        # "Keyed by email id" says nothing of how the field is spelt. The evidence does.
        pattern = rf"(?i)_?(?:{re.escape(part.name.rstrip('s'))}[_-]?)?id"
        if len(spelt := [name for name in draft.sample if re.fullmatch(pattern, name)]) == 1:
            key, words, origin = as_path(spelt[0]), _FROM_SAMPLE, "guess"
    name = ".".join(key)
    draft.decide("schema", f"`{part.name}` is keyed by `{name}`", origin, words, f"keyed by `{name}`")
    if origin == "guess":
        draft.pin("Maintains", f"keyed by `{name}`", part.name)
    return key, words not in ("", _FROM_SAMPLE)
