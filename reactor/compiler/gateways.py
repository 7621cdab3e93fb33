"""How a gateway takes evidence, and the collections that it folds into."""

import re
from collections.abc import Iterable
from dataclasses import replace as copy_of

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Field, Part
from reactor.compiler.oracle import Guess, Oracle, Question, excerpt
from reactor.compiler.outlines import holder_schema
from reactor.compiler.prose import sentences, singular
from reactor.contract.forms import as_path
from reactor.core.jsonvalue import Json
from reactor.core.plan import Origin, Path
from reactor.rules.cel import expression

DEFAULT_FACET = "items"
_SAMPLE_FIELDS = 40
_FROM_SAMPLE = "the sample evidence"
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

_STATE = re.compile(
    r"\b(?:latest|current|last|most recent|newest) (?:\w+ )?(?:state|status|reading|snapshot|value|level)\b"
    r"(?! (?:of|for) (?:each|every|all)| per\b)",
    re.IGNORECASE,
)
_ONE_OR_MANY = """Records arrive one after another. Say whether the description is of "one" thing, \
which each new record replaces, or of "many" things that are all kept.

`boiler`: `{ heat, pressure }` — the current state of the boiler.
{"answer":"one"}
`bookings`: `{ guest, room }` — every booking that has been made.
{"answer":"many"}
`run`: `{ steps: [{ name }], ended_at }` — the most recent run of the job.
{"answer":"one"}
`parcel`: `{ code, weight }` — the latest state of each parcel.
{"answer":"many"}"""


async def shape_gateway(draft: Draft, id_field: str | None, oracle: Oracle) -> None:
    if not (draft.fold or draft.python or draft.pinned) and (id_field or not await _keeps_one(draft, oracle)):
        await _choose_fold(draft, oracle)
    for part in draft.parts.values() if draft.fold == "latest" else ():
        _hold_latest(draft, part)
    if not draft.upserts:
        return
    top = draft.top
    for part in draft.parts.values():
        # A field with a shape stands for the items, so its members are theirs.
        inner = [copy_of(f, path=f.path[1:]) for f in part.fields if f.outlined and f.path[1:] and not part.name]
        part.fields = [f for f in part.fields if part.name or not (f.outlined and f.path[1:])] + inner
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


def key_in_prose(words: str) -> tuple[Path, str] | None:
    match = re.search(r"\bkeyed (?:by|on) (?:[\w'-]+ ){0,2}`([^\W\d]\w*(?:[.-]\w+){0,8})`", words, re.IGNORECASE)
    # By one field of two, items that differ would take each other's place.
    several = match and re.match(r"(?:,| and| \+| plus) `[\w.-]+`(?:$|[.,;)]| and| together)", words[match.end() :])
    return (as_path(match[1]), match[0]) if match and not several else None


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


async def _keeps_one(draft: Draft, oracle: Oracle) -> bool:
    """Whether the prose describes one thing and no items. Kept as items, a state that came back would be no news."""
    words = " ".join(part.words for part in draft.parts.values())
    fields = [field for _, field in draft.fields()]
    holders = [f for f in fields if not f.path[1:] and not f.outlined]
    has_key = any(part.key for part in draft.parts.values()) or re.search(r"\bkeyed\b", words, re.IGNORECASE)
    # `id`, `order_id` in `order`, or any such name that comes first.
    own = [f for f in fields if len(f.path) <= 2 and not _in_list(f, fields) and not holder_schema(draft.top, f)]
    has_id = any(
        f.path[-1] in ("id", f"{singular(f.path[0])}_id") or (f is own[0] and f.path[-1].endswith("_id")) for f in own
    )
    if has_key or has_id or draft.facets[1:] or not words:
        return False
    opening = ". ".join(next(iter(sentences(part.words)), "") for part in draft.parts.values() if part.prose)
    shaped = not draft.facets and len(holders) == 1 and not holders[0].listed and any(f.outlined for f in fields)
    # `orders`: `{ sku, count }` is the shape of each order, unless it is said to be the latest.
    single = shaped and (
        singular(holders[0].name) == holders[0].name or re.search(r"\blatest\b(?!.*\beach\b)", opening)
    )
    if not (single or _STATE.search(opening)):
        return False
    guess = Guess("fold", "each arrival takes the place of the last", excerpt(opening, 300), "`fold`: latest")
    verdict = await oracle.confirm(draft, guess, Question(_ONE_OR_MANY, guess.words, ("one", "many"), "one"))
    if verdict.word == "denied":
        draft.decide("fold", "every arrival is kept as an item", "model", guess.words, "`fold`: upsert", open=True)
    else:
        verdict.record(draft, guess)
        draft.fold = "latest"
    draft.pin("Runtime", f"`fold`: {draft.fold or 'upsert'}")
    return True


def _in_list(field: Field, fields: list[Field]) -> bool:
    return any(other.listed and other.path == field.path[:-1] for other in fields)


def _hold_latest(draft: Draft, part: Part) -> None:
    """The one field that has a shape holds the latest item."""
    outer = [field for field in part.fields if not field.path[1:]]
    alone = not (part.name or draft.facets) and len(outer) == 1 and outer[0].loose and not outer[0].listed
    if alone and (part.fields[1:] or _STATE.search(outer[0].words)):
        outer[0].schema = {"type": "object"} if part.fields[1:] else {}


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
                break
            outcome = f"`{part.name}` holds the items as they arrive"
            draft.decide("fold", outcome, reply.origin, excerpt(part.words, 200), "`fold`: upsert", open=reply.open)
    if any(decision.topic == "fold" for decision in draft.decisions):
        draft.pin("Runtime", f"`fold`: {draft.fold or 'upsert'}")
