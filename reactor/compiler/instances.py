"""Which needs make a node keyed: one instance for each item, or for each group of items."""

import re

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Link
from reactor.compiler.needs import exact_form, pin_needs
from reactor.compiler.operators import place_operators
from reactor.compiler.producers import summary
from reactor.compiler.prose import singular, stems, unquoted, words_of
from reactor.compiler.questions import Guess, Question, Questions, excerpt, one_for_all
from reactor.compiler.unwritten import report_unwritten
from reactor.contract.forms import REMARK, form
from reactor.contract.needs import SHOWN, need_form
from reactor.core.jsonvalue import text
from reactor.core.plan import ATOMIC, Origin

_ALL = re.compile(r"\b(?:every|all|each|fans?[- ]in|shared|whole|across|set of)\b", re.IGNORECASE)
_OWN = re.compile(
    r"\b(?:its|['’]s) own\b(?! prior| previous| last)|^(?:`[^`]*`: )?this (?!node|respons|contract)[\w-]+['’]s\b",
    re.IGNORECASE,
)
_ONE_PER = re.compile(
    r"\b(?:one|once|an?|separate) ((?:[\w-]+ ){0,2}?)(?:per|for each|for every) ((?:[\w-]+ ?){1,3})", re.IGNORECASE
)
_NO_ITEM = re.compile(r"(?:\w+ )?(?:minute|hour|day|night|week|month|quarter|year|run|wake|render|line|row)\b", re.I)
_SINGLE = re.compile(r"\b(?:this|single|individual|each|per|one|given)\b|\ban? (?:new|incoming)\b", re.IGNORECASE)
_JUST_EACH = form(rf"(?:for )?each (?:[\w-]+ ){{1,3}}(?:the )?(?:CODE|[\w-]+)(?: gateway| node)?{REMARK}")
_SOME = re.compile(r"\bwhere\b|\b(?:that|which) (?:is|are)\b|\bonly those\b|\bthe \w+ ones\b|\(\w+ only\)", re.I)
_IN_A_STATE = re.compile(
    r"(?:(?:the|all|only|each|every|any) )*(open|closed|(?:in)?active|urgent|pending|overdue|failed|expired|"
    r"outstanding|critical|flagged|approved|rejected|resolved|paid|unpaid|unread|un[a-z]+ed) \w",
    re.I,
)
# A remark that opens by asking for a part of a form, by the member of `Need` that would grant it.
_ASKS_FOR = {
    "where": r"(?!.*\b(?:facets?|read|context|wakes?)\b)"
    r"(?:(?:but )?(?:only|where|except|excluding|unless|skip(?:ping)?|filtered)\b|(?:\w+ ){1,2}only\W*$)",
    "by": r"(?:grouped|split) by\b",
    "each": r"one (?:instance |node )?for each\b|one at a time\b",
}
_ONE, _EACH = "all", "each"
_TASK = """A node reads many items. Say whether it makes one result from "all" of them, or one for "each" of them.

Node: shopping-list
Purpose: What is running out across the whole kitchen.
{"answer":"all"}
Node: photo-caption
Purpose: A blind reader can tell what this photo shows.
{"answer":"each"}
Node: fleet-report
Purpose: The state of the vehicles, kept current, with a line for each that needs repair.
{"answer":"all"}
Node: cv-score
Purpose: How well a single applicant fits the job.
{"answer":"each"}
Node: wochenbericht
Purpose: Eine Übersicht über die Bestellungen.
{"answer":"all"}"""


async def settle_instances(draft: Draft, producers: dict[str, Draft], questions: Questions) -> None:
    """To be called producers first, since a node that reads a keyed node may be keyed by it."""
    for link in draft.links:
        producer = producers[link.need.node]
        if not link.settled and _items(link, producer) is not None:
            await _read_prose(draft, link, producer, questions)
            _require_plain_each(draft, link, producer)
        need = link.need
        if _items(link, producer) is not None:
            _report_unheeded(draft, link, producer)
        if need.each or need.clauses or need.key:
            facet = _items(link, producer)
            if facet is None:
                place = "one of its facets" if need.facet == ATOMIC else f"`#### {need.facet}`"
                remedy = f"Subscribe to a collection, or add ``keyed by `id` `` to {place}."
                draft.error("not_a_collection", link.block.line, f"`{need.name}` has no items to pick from. {remedy}")
            else:
                link.need = replace(need, facet=facet)
    for link in draft.links:
        decided = any(made.outcome == one_for_all(link.need.name) for made in draft.decisions)
        if not (link.settled or decided or draft.keyed) and _items(link, producers[link.need.node]) is not None:
            guess = Guess("instances", one_for_all(link.need.name), link.block.text, exact_form(link.need))
            question = Question(_TASK, _question(draft), (_ONE, _EACH), _ONE)
            (await questions.confirm(draft, guess, question)).record(draft, guess)
    place_operators(draft, producers)
    report_unwritten(draft, producers)
    pin_needs(draft)


def _report_unheeded(draft: Draft, link: Link, producer: Draft) -> None:
    """Words that pick or group items do neither. After an exact form that is an error, and in prose a warning."""
    need, block = link.need, link.block
    stated = need_form(block.marked, labelled=block.pinned) if link.exact else None
    remark = stated.remark.lstrip(" .,;:(—–→-") if stated else ""
    if any(re.match(words, remark, re.IGNORECASE) and not getattr(need, part) for part, words in _ASKS_FOR.items()):
        cause = f"“{excerpt(remark.rstrip('.)'), 80)}” is a remark, and picks no items."
        draft.error("bad_need", block.line, f"{cause} {SHOWN} If it only describes them, reword it.")
    elif not (need.where or need.where_section) and _asks_for_some(link, producer):
        cause = f"all the items of `{need.name}` are read, whatever these words say."
        draft.warn("unfiltered", block.line, f"{cause} To filter them, write `` {exact_form(need)} where `CEL` ``.")


def _asks_for_some(link: Link, producer: Draft) -> bool:
    """“The open tickets” does, unless the producer says that those are what it has."""
    opening = link.block.plain.split(". ")[0]
    state = None if link.exact else _IN_A_STATE.match(opening)
    has = " ".join([producer.name, link.need.facet, _about(producer)])
    return bool(_SOME.search(opening) or (state and state[1].lower() not in words_of(has)))


def _require_plain_each(draft: Draft, link: Link, producer: Draft) -> None:
    """A need that starts with "each" starts as an exact form. It must not become one truth over everything."""
    marked = link.block.marked
    if re.match(r"(?:for )?each\b", marked, re.IGNORECASE) and not producer.keyed:
        alone = sum(other.block is link.block for other in draft.links) == 1
        if not (link.need.each and alone and _JUST_EACH.fullmatch(marked)):
            whole = "For one truth over all the items, leave out `each`."
            draft.error("bad_need", link.block.line, f"this starts with `each`, but is no exact form. {SHOWN} {whole}")


def _about(draft: Draft) -> str:
    return " ".join(block.plain for block in draft.purpose)


def _question(draft: Draft) -> str:
    purpose = _about(draft) or draft.words.get("Maintains", "").replace("\n", " ")
    return f"Node: {draft.name}\nPurpose: {excerpt(purpose, 240)}"


def _items(link: Link, producer: Draft) -> str | None:
    """The facet whose items the need can read. A node with one collection and nothing else stands for it."""
    facet = link.need.facet
    if producer.keyed or facet in producer.collections:
        return facet
    return (
        producer.collections[0] if facet == ATOMIC and len(producer.collections) == len(producer.members) == 1 else None
    )


async def _read_prose(draft: Draft, link: Link, producer: Draft, questions: Questions) -> None:
    about = _about(draft)
    opening = link.block.text.replace("*", "").split(". ")[0]
    per = _one_per(draft, f"{about}. {opening}")
    unit = stems(per[2]) if per else set()
    one = re.search(r"\b(?:each|every) ((?:new |incoming )?[\w-]+)", opening, re.IGNORECASE)
    if per and one and not draft.keyed and stems(one[1]) <= unit and not _grouping(per[2], producer):
        _key(draft, link, "guess", per[0].strip())
    elif _ALL.search(opening):
        # "Every finding under this sub-question", in a node that is one for each sub-question.
        if per and not draft.keyed and (field := _grouping(per[2], producer)):
            _key(draft, link, "guess", per[0], by=f"item[{text(field)}]" if "-" in field else f"item.{field}")
    elif _OWN.search(opening):
        _key(draft, link, "guess", link.block.text)
    elif per and not draft.keyed and _is_item(unit, link, producer):
        _key(draft, link, "guess", per[0].strip())
    elif not draft.keyed and len(draft.links) == 1 and (not draft.english or _SINGLE.search(f"{about} {opening}")):
        reply = await questions.choose(draft, "instances", _TASK, _question(draft), [_ONE, _EACH])
        if reply.value == _EACH:
            _key(draft, link, "model", excerpt(about, 200) or link.block.text)
        else:
            outcome, pin = one_for_all(link.need.name), exact_form(link.need)
            draft.decide("instances", outcome, reply.origin, link.block.text, pin, open=reply.open)


def _one_per(draft: Draft, about: str) -> re.Match[str] | None:
    """Where the prose says that this node is one for each of something, and that is no span of time."""
    for match in _ONE_PER.finditer(about):
        denied = re.search(r"\b(?:not|never|than|instead of) $", about[: match.start()], re.IGNORECASE)
        if not denied and not _NO_ITEM.match(match[2]) and _names_itself(draft, match[1]):
            return match
    return None


def _is_item(unit: set[str], link: Link, producer: Draft) -> bool:
    """With "the emails" as its need, "one digest per team" is not one for each email."""
    words = words_of(unquoted(link.block.text))
    plural = any(singular(word) != word for word in words if word not in ("emits", "this", "status"))
    return not plural or bool(unit & stems(f"{link.block.plain} {producer.name} {summary(producer)}"))


def _names_itself(draft: Draft, subject: str) -> bool:
    """In "one triage per email" the subject is the node. In "one line per email" it is a part of its truth."""
    own = {singular(word)[:5] for word in words_of(f"{draft.name} {draft.contract.title} instance node")}
    return not subject.strip() or any(singular(word)[:5] in own for word in words_of(subject)[-1:])


def _grouping(unit: str, producer: Draft) -> str | None:
    wanted = words_of(unit)[:1]
    fields = [m for m in producer.members if words_of(m)[:1] == wanted] if producer.keyed else []
    return fields[0] if len(fields) == 1 else None


def _key(draft: Draft, link: Link, origin: Origin, words: str, by: str = "") -> None:
    link.need = replace(link.need, each=True, by=by)
    outcome = f"one instance for each {'group in' if by else 'item of'} `{link.need.name}`"
    draft.decide("instances", outcome, origin, words, exact_form(link.need))
