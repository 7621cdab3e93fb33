"""How a gateway that names no fold takes its evidence: as items, as one latest state, or through a model."""

import re

from reactor.compiler.draft import Draft, Field, Part
from reactor.compiler.prose import first_sentence, singular
from reactor.compiler.questions import Guess, Question, Questions, excerpt
from reactor.compiler.shapes import holder_schema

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


async def settle_fold(draft: Draft, id_field: str | None, questions: Questions) -> None:
    if not (draft.fold or draft.python or draft.pinned) and (id_field or not await _keeps_one(draft, questions)):
        await _choose_fold(draft, questions)
    for part in draft.parts.values() if draft.fold == "latest" else ():
        _hold_latest(draft, part)


async def _keeps_one(draft: Draft, questions: Questions) -> bool:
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
    opening = ". ".join(first_sentence(part.words) for part in draft.parts.values() if part.prose)
    shaped = not draft.facets and len(holders) == 1 and not holders[0].listed and any(f.outlined for f in fields)
    # `orders`: `{ sku, count }` is the shape of each order, unless it is said to be the latest.
    single = shaped and (
        singular(holders[0].name) == holders[0].name or re.search(r"\blatest\b(?!.*\beach\b)", opening)
    )
    if not (single or _STATE.search(opening)):
        return False
    guess = Guess("fold", "each arrival takes the place of the last", excerpt(opening, 300), "`fold`: latest")
    confirmation = await questions.confirm(draft, guess, Question(_ONE_OR_MANY, guess.words, ("one", "many"), "one"))
    if confirmation.word == "denied":
        draft.decide("fold", "every arrival is kept as an item", "model", guess.words, "`fold`: upsert", open=True)
    else:
        confirmation.record(draft, guess)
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


async def _choose_fold(draft: Draft, questions: Questions) -> None:
    if any(part.stated or part.key or part.rules or part.latest for part in draft.parts.values()):
        return
    for part in draft.facets:
        if opening := first_sentence(part.words):
            message = f"{part.name}: {excerpt(opening, 240)}"
            reply = await questions.choose(draft, "fold", _TASK, message, [_STORED, _DERIVED])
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
