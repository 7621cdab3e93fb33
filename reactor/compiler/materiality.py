"""Which fields the prose says do not count. Doubt means material, and no field is dropped for its name.

A small model alone drops fields that matter. So code first narrows the question to the fields that a
sentence spells out, where that sentence (or its translation) plainly sets something aside. The model
only says whether it sets aside that field.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from reactor.compiler.draft import Draft, Part, Pin
from reactor.compiler.fields import misspelt
from reactor.compiler.prose import quoted, sentences, unquoted, words_of
from reactor.compiler.questions import Guess, Question, Questions, excerpt
from reactor.compiler.shapes import field_paths, outlined_as
from reactor.contract.forms import as_path
from reactor.core.plan import Origin, Path, Rule, RuleKind

_IMMATERIAL = re.compile(r"(?<!not )(?<!never )(?<!n['’]t )\bimmaterial\b|\bnot material\b", re.IGNORECASE)
_MATERIAL = re.compile(r"(?<!not )\bmaterial\b|(?:\bnot|\bnever|n['’]t) immaterial\b", re.IGNORECASE)
_SETS_ASIDE = re.compile(
    r"\b(?:ignor|disregard|irrelevan|unimportant|noise|cosmetic|bookkeeping|insignifican"
    r"|no (?:change|news|difference|importance|role|relevance))"
    r"|(?:\bnot|n['’]t|\bnever)(?: \w+){0,2} (?:matters?|counts?|news|change|wake|trigger|care|important|relevant)\b",
    re.IGNORECASE,
)
_HEDGED = re.compile(
    r"\b(?:unless|except|but|if|when|than|under|below|within|small|minor|tiny|slight|wording|format\w*|round\w*"
    r"|other|else|besides|apart|beyond|rest|nothing|same"
    r"|repeat\w*|unchanged|duplicates?|reword\w*|drift|or less)\b"
    r"|\b(?:must|may|should) (?:not|never) change\b"
    r"|(?:\bnot|n['’]t|\bnever)(?: be)? (?:ignor|disregard|noise|cosmetic)",
    re.IGNORECASE,
)
_ASPECTS: dict[RuleKind, re.Pattern[str]] = {
    "unordered": re.compile(
        r"\b(?:order(?:ing)? (?:of|in|jitter|noise)|(?:re)?ordering|order only|in which order|\w+ order\b)", re.I
    ),
    "case-insensitive": re.compile(r"\b(?:letter case|casing|capitali[sz]ation|case of)\b", re.I),
    "spacing-insensitive": re.compile(r"\b(?:white ?space|spacing)\b", re.I),
}
_ASPECT_NAMES = {"unordered": "order", "case-insensitive": "letter case", "spacing-insensitive": "spacing"}
# The ways to call whole fields immaterial. A field named anywhere else in the sentence is not one of them.
_CALLED_IMMATERIAL = re.compile(
    r"immaterial(?: everywhere| fields?)?(?: ?:| are| is) (.*)"
    r"|(.*?) (?:is|are) (?:\w+ly |both |all |also )?(?:immaterial|not material)(?: everywhere)?"
    r"(?:[.,:].*| (?:and|because|since|as) .*)?"
    r"|((?:`[^`]+`[ ,/]*)+)[:—–-] (?:[^`]*[,:] )?(?:an? )?(?:immaterial|not material)\b[^`]*",
    re.IGNORECASE,
)
_WHOLE_FIELD = re.compile(
    r"(?:(?:any |a )?changes? (?:to|in|of) )?(?:the |any )?(?:fields? )?`[^`]+`(?: fields?| timestamps?)?\.?", re.I
)
_LIST = re.compile(r"immaterial( everywhere)?(?: fields?)?(?: \([^()`]*\))? ?: ?(`.*)", re.IGNORECASE)
_NARROWS = re.compile(
    r"\b(?:unless|except|but|if|when|order(?:ing)? only|only \w+ order|(?:under|below|within) \d)", re.I
)
_MATTERS = re.compile(r"(?<!never )\bmatters\.?$")
_FILLER = {"id", "ids", "at", "on", "of", "the", "ts"}
_TRANSLATE = "Translate the sentence into English. Add nothing, and leave nothing out."
_TASK = """Read a sentence about a record, in any language. Say what it means for one field of the record.
"ignore": the sentence says that a change in that whole field does not matter.
"keep": it says that the field matters, or only describes it, or sets aside something else or only a part of it.

Sentence: Page views and the crawl time are just noise.
Field: page_views
{"answer":"ignore"}
Sentence: The title matters, and the thumbnail can be ignored.
Field: title
{"answer":"keep"}
Sentence: Der Akkustand spielt keine Rolle.
Field: akkustand
{"answer":"ignore"}
Sentence: Chaque livre a un titre et un auteur.
Field: auteur
{"answer":"keep"}
Sentence: immaterial: the courier's phone number and scan counters
Field: courier
{"answer":"keep"}
Sentence: immaterial: the courier's phone number and scan counters
Field: scan_counter
{"answer":"ignore"}
Sentence: Un cambio de sala siempre es importante.
Field: sala
{"answer":"keep"}
Sentence: Die Reihenfolge der Gäste ist egal.
Field: gäste
{"answer":"keep"}"""


class _Subject(NamedTuple):
    part: Part
    path: Path
    kind: RuleKind = "immaterial"


async def settle_materiality(draft: Draft, questions: Questions) -> None:
    for part in draft.parts.values():
        scope = [p for p in (draft.parts.values() if not part.name else [part]) if not _pinned(p)]
        # A description such as "`seen_at` (string): immaterial" is about its own field.
        remarks = [block for block in part.remarks if _IMMATERIAL.search(block.text)]
        for block in [*part.prose, *remarks] if scope and not _pinned(draft.top) else ():
            words = re.sub(r"^(`[^`]+`) ?\([^()]*\)", r"\1", block.text) if block in remarks else block.text
            for sentence in sentences(words.replace("*", "")):
                for clause in _clauses(sentence):
                    rest = _read_list(draft, scope, clause, block.line)
                    if rest and not draft.pinned:
                        decided = len(draft.decisions)
                        await _read(draft, scope, rest, block.line, questions)
                        draft.pins += [Pin("Maintains", part.name)] * (len(draft.decisions) > decided)


def _read_list(draft: Draft, scope: list[Part], clause: str, line: int) -> str:
    """The names that open a list after "Immaterial:" are an exact form. Returns what is left to read as prose."""
    match = _LIST.fullmatch(clause)
    if not match or _NARROWS.search(unquoted(clause)):
        return clause
    entries = re.split(r",? (?:and|or) | ?[,/] ?", re.sub(r"\s*\([^()]*\)", "", match[2]))
    whole = list(takewhile(_WHOLE_FIELD.fullmatch, entries))
    rest = entries[len(whole) :]
    # In "`a` and `b` order", the last word is about both.
    if rest and rest[0].startswith("`"):
        return clause
    for name in (name for entry in whole for name in quoted(entry)):
        if targets := _named(draft, scope, name, everywhere=bool(match[1])):
            _drop(draft, targets, Guess("materiality", f"`{name}` is immaterial", clause), "stated", line)
        else:
            _unknown(draft, scope, name, clause, line)
    return clause if not whole or "`" in "".join(rest) else "Immaterial: " + ", ".join(rest) if rest else ""


def _named(draft: Draft, scope: list[Part], name: str, everywhere: bool = False) -> list[_Subject]:
    """The fields that a name means: by its path from a part, from the top of the truth, or as a member of a shape."""
    path = tuple(name.split("."))
    if not all(path):
        return []
    if everywhere and not path[1:]:
        return [_Subject(draft.top, path, "immaterial everywhere")]
    fields = _fields(draft, scope)
    found = [_Subject(part, path) for part in fields.get(name, ())]
    if not found and (facet := draft.parts.get(path[0])) in fields.get(".".join(path[1:]), ()) and facet:
        found = [_Subject(facet, path[1:])]
    # Beside one that is declared, the path of a member says enough.
    found = found or [_Subject(part, path) for part in fields.get(path[0], ()) if path[1:]]
    found = found or [_Subject(p, path[1:]) for p in scope if path[1:] and p.path == path[:1] and not p.fields]
    return found or [_Subject(part, inside) for part in scope for inside in outlined_as(draft, part, path)]


def _unknown(draft: Draft, scope: list[Part], name: str, clause: str, line: int) -> None:
    known = {declared.path[-1] for _, declared in draft.fields()}
    if meant := misspelt(name.rpartition(".")[2], known):
        draft.error("unknown_field", line, f"there is no field `{name}`. Did you mean `{meant}`?")
    elif name.rpartition(".")[2] not in known:
        draft.decide(
            "materiality", f"`{name}` is no field that compile knows", "default", clause, f"immaterial: `{name}`"
        )


def _pinned(part: Part) -> bool:
    return any(rule.kind == "material" for rule, _ in part.rules)


def _clauses(sentence: str) -> list[str]:
    """After a dash comes the reason, which names material fields as often as not. `field` — … is one clause."""
    label = re.match(r"(?:`[^`]+`[ ,/]*)+[—–] ", sentence)
    head, rest = (label[0], sentence[label.end() :]) if label else ("", sentence)
    first, *others = re.split(r";|\s[—–]\s|,? so\b|,? (?:while|whereas)\b|(?<=matters)(?:,| and)\s", rest)
    return [clause.strip() for clause in [head + first, *others]]


async def _read(draft: Draft, scope: list[Part], clause: str, line: int, questions: Questions) -> None:
    fields, stated = _fields(draft, scope), bool(_IMMATERIAL.search(clause))
    named = [name for name in fields if _spelt_out(name, clause)]
    english = clause
    if named and not stated and not draft.english:
        reply = await questions.ask(
            draft, "materiality", _TRANSLATE, excerpt(clause, 300), {"english": {"type": "string"}}
        )
        english = reply.value["english"] if reply.value else ""
        if reply.open:
            _nothing_dropped(draft, "every field counts", clause, open=True)
    if "(unordered)" in clause:
        await _soften(
            draft, scope, questions, "unordered", re.findall(r"`([\w.-]+)` \(unordered\)", clause), clause, line
        )
    wording = unquoted(english, "x")
    if _MATERIAL.search(wording) or not (stated or _SETS_ASIDE.search(wording)):
        return
    if _HEDGED.search(wording):
        _nothing_dropped(draft, "every field counts in full", clause)
    elif aspects := [kind for kind, pattern in _ASPECTS.items() if pattern.search(wording)]:
        # It is the order or the spelling that does not count. The field still does.
        await _soften(
            draft, scope, questions, aspects[0], named if len(named) == 1 else [], clause, line, alone=not named
        )
    elif stated and quoted(clause):
        if not (names := _called_immaterial(clause)):
            _nothing_dropped(draft, "every field counts in full", clause)
        dropped = {rule.path[-1] for part in draft.parts.values() for rule, at in part.rules if at == line}
        for name in (name for name in names if name.rpartition(".")[2] not in dropped):
            if not (targets := _named(draft, scope, name, "everywhere" in clause)):
                _unknown(draft, scope, name, clause, line)
                continue
            guess = _is_immaterial(name, clause)
            if origin := await _confirmed(draft, guess, name, questions):
                _drop(draft, targets, guess, origin, line)
    else:
        for name in [name for name in named if not _said_to_matter(scope, name)][:8]:
            await _ask(draft, fields[name], name, clause, line, questions)
        if not named:
            _nothing_dropped(draft, "it names no field that compile knows", clause)


def _is_immaterial(name: str, clause: str) -> Guess:
    return Guess("materiality", f"`{name}` is immaterial", clause, f"immaterial: `{name}`")


def _nothing_dropped(draft: Draft, outcome: str, clause: str, *, open: bool = False) -> None:
    draft.decide("materiality", outcome, "default", clause, "immaterial: `field`", open=open)


def _called_immaterial(clause: str) -> list[str]:
    """In "`a` and the time of `b` are immaterial" that is `a` alone."""
    clause = re.sub(r"\s*\([^()]*\)", "", clause.replace(" (immaterial)", ": immaterial"))
    match = _CALLED_IMMATERIAL.fullmatch(clause)
    names = []
    for entry in re.split(r",? (?:and|or) |[,/]", "".join(filter(None, match.groups()))) if match else ():
        if "`" in entry and not _WHOLE_FIELD.fullmatch(entry.strip()):
            break
        names += quoted(entry)
    return names


async def _ask(draft: Draft, parts: list[Part], name: str, clause: str, line: int, questions: Questions) -> None:
    message = f"Sentence: {excerpt(clause, 400)}\nField: {name}"
    reply = await questions.choose(draft, "materiality", _TASK, message, ["keep", "ignore"])
    if reply.value == "ignore":
        guess = _is_immaterial(name, clause)
        _drop(draft, [_Subject(part, tuple(name.split("."))) for part in parts], guess, "model", line)
    else:
        draft.decide("materiality", f"`{name}` counts", reply.origin, clause, f"immaterial: `{name}`", open=reply.open)


async def _confirmed(draft: Draft, guess: Guess, subject: str, questions: Questions) -> Origin | None:
    """The origin of a guess that stands. If it does not, that is recorded, and `subject` counts."""
    message = f"Sentence: {excerpt(guess.words, 400)}\nField: {subject}"
    confirmation = await questions.confirm(draft, guess, Question(_TASK, message, ("keep", "ignore"), "ignore"))
    if confirmation.stands:
        return "model" if confirmation.word == "confirmed" else "guess"
    origin: Origin = "model" if confirmation.word == "denied" else "default"
    outcome = f"it is not certain that {guess.outcome}, so it counts"
    draft.decide("materiality", outcome, origin, guess.words, guess.pin, open=True)
    return None


def _counting(draft: Draft, part: Part) -> set[str]:
    """The part's known fields that no rule has dropped."""
    if draft.upserts:
        loose = [f.name for f in draft.top.fields if f.loose]
        names = [*part.field_names, *draft.sample, *quoted(f"{part.words} {draft.top.words}"), *loose]
        names = [name for name in names if name not in draft.parts] if part.name else []
    else:
        entries = (part.schema or {}).get("items")
        names = [
            *part.field_names,
            *map(".".join, field_paths(draft, part)),
            *(entries.get("properties", ()) if isinstance(entries, dict) else ()),
        ]
        # Evidence may have any field that the words name. Under a shape, its fields are that shape's members.
        seen = [*draft.sample, *quoted(part.words)] if draft.fold == "latest" and not part.name else []
        names += [] if any(f.outlined and f.path[1:] for f in part.fields) else seen
        names += [] if part.name else [facet.name for facet in draft.facets]
    rules = [rule for rule, _ in part.rules if rule.kind == "immaterial"]
    rules += [rule for rule, _ in draft.top.rules if rule.kind == "immaterial everywhere"]
    return {name for name in names if all(name.split("."))} - {".".join(rule.path) for rule in rules}


def _fields(draft: Draft, scope: list[Part]) -> dict[str, list[Part]]:
    """Each field that could be dropped, with the parts that have it. A key always counts."""
    found: dict[str, list[Part]] = {}
    for part in scope:
        for name in sorted(_counting(draft, part)):
            if tuple(name.split(".")) != part.key and (part.name or name not in draft.parts):
                found.setdefault(name, []).append(part)
    return found


def _spelt_out(name: str, text: str) -> bool:
    """Whether each telling word of the name is there: `received_at` is in "receipt time", `sent_at` is not."""
    written = words_of(text)
    telling = [word for word in words_of(name.rpartition(".")[2]) if word not in _FILLER]
    found = (
        any(other.startswith(word[:4]) for other in written) or (not word.isascii() and word in text)
        for word in telling
    )
    return f"`{name}`" in text or (bool(telling) and all(found))


def _said_to_matter(scope: list[Part], name: str) -> bool:
    clauses = (c for part in scope for block in part.prose for s in sentences(block.text) for c in _clauses(s))
    return any((_MATERIAL.search(c) or _MATTERS.search(c)) and _spelt_out(name, c) for c in clauses)


async def _soften(
    draft: Draft,
    scope: list[Part],
    questions: Questions,
    kind: RuleKind,
    names: list[str],
    words: str,
    line: int,
    alone: bool = False,
) -> None:
    """With `alone`, the words name no field, and can only mean the one list that there is."""
    fields = _fields(draft, scope)
    targets = [(part, as_path(name)) for name in names for part in fields.get(name, ())]
    if alone and kind == "unordered":
        lists = [(part, f.path) for part in scope for f in part.fields if (f.schema or {}).get("type") == "array"]
        lists += [(part, ()) for part in scope if (part.schema or {}).get("type") == "array" and not part.key]
        targets = lists if len(lists) == 1 else []
    for part, path in targets:
        name, own = ".".join(part.path + path), ".".join(path) or part.name
        guess = Guess("materiality", f"`{name}` is {kind}", words, f"{kind}: `{own}`")
        if origin := await _confirmed(draft, guess, f"{_ASPECT_NAMES[kind]} of {own}", questions):
            part.rules.append((Rule(kind, part.path, path), line))
            draft.decide("materiality", guess.outcome, origin, words, guess.pin)
            draft.pin("Maintains", guess.pin, part.name)


def _drop(draft: Draft, targets: list[_Subject], guess: Guess, origin: Origin, line: int) -> None:
    # A part in which nothing counts is never what prose meant.
    targets = [
        t for t in targets if draft.gateway or t.kind != "immaterial" or _counting(draft, t.part) - {".".join(t.path)}
    ]
    for part, path, kind in targets:
        part.rules.append((Rule(kind, part.path, path), line))
        if origin != "stated":
            draft.pin("Maintains", f"{kind}: `{'.'.join(path)}`", part.name)
    if targets:
        draft.decide("materiality", guess.outcome, origin, guess.words, guess.pin)
