"""Which fields the prose says do not count. Doubt means material, and no field is dropped for its name.

A small model alone drops fields that matter. So code first narrows the question to the fields that a
sentence spells out, where that sentence (or its translation) plainly sets something aside. The model
only says whether it sets aside that field.
"""

import re

from reactor.compiler.draft import Draft, Part
from reactor.compiler.oracle import Oracle, excerpt
from reactor.compiler.prose import quoted, sentences, words_of
from reactor.contract.forms import as_path
from reactor.core.plan import Origin, Rule, RuleKind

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


async def settle_materiality(draft: Draft, oracle: Oracle) -> None:
    for part in draft.parts.values():
        scope = [p for p in (draft.parts.values() if not part.name else [part]) if not _pinned(p)]
        for block in part.prose if scope and not _pinned(draft.top) else ():
            for sentence in sentences(block.text.replace("*", "")):
                for clause in _clauses(sentence):
                    await _read(draft, scope, clause, block.line, oracle)


def _pinned(part: Part) -> bool:
    return any(rule.kind == "material" for rule, _ in part.rules)


def _clauses(sentence: str) -> list[str]:
    """After a dash comes the reason, which names material fields as often as not. `field` — … is one clause."""
    label = re.match(r"(?:`[^`]+`[ ,/]*)+[—–] ", sentence)
    head, rest = (label[0], sentence[label.end() :]) if label else ("", sentence)
    first, *others = re.split(r";|\s[—–]\s|,? so\b|,? (?:while|whereas)\b|(?<=matters)(?:,| and)\s", rest)
    return [clause.strip() for clause in [head + first, *others]]


async def _read(draft: Draft, scope: list[Part], clause: str, line: int, oracle: Oracle) -> None:
    fields, stated = _fields(draft, scope), bool(_IMMATERIAL.search(clause))
    named = [name for name in fields if _spelt_out(name, clause)]
    english = clause
    if named and not stated and not draft.english:
        reply = await oracle.ask(
            draft, "materiality", _TRANSLATE, excerpt(clause, 300), {"english": {"type": "string"}}
        )
        english = reply.value["english"] if reply.value else ""
        if reply.open:
            draft.decide("materiality", "every field counts", "default", clause, "immaterial: `field`", open=True)
    if "(unordered)" in clause:
        _soften(draft, scope, "unordered", re.findall(r"`([\w.-]+)` \(unordered\)", clause), clause, line)
    wording = re.sub(r"`[^`]*`", "x", english)
    if _MATERIAL.search(wording) or not (stated or _SETS_ASIDE.search(wording)):
        return
    if _HEDGED.search(wording):
        draft.decide("materiality", "every field counts in full", "default", clause, "immaterial: `field`")
    elif aspects := [kind for kind, pattern in _ASPECTS.items() if pattern.search(wording)]:
        # It is the order or the spelling that does not count. The field still does.
        _soften(draft, scope, aspects[0], named if len(named) == 1 else [], clause, line, alone=not named)
    elif stated and quoted(clause):
        if not (names := _called_immaterial(clause)):
            draft.decide("materiality", "every field counts in full", "default", clause, "immaterial: `field`")
        for name in names:
            _drop(draft, fields.get(name, scope if "everywhere" in clause else []), name, "stated", clause, line)
    else:
        for name in [name for name in named if not _said_to_matter(scope, name)][:8]:
            await _ask(draft, fields[name], name, clause, line, oracle)
        if not named:
            outcome = "it names no field that compile knows"
            draft.decide("materiality", outcome, "default", clause, "immaterial: `field`")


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


async def _ask(draft: Draft, parts: list[Part], name: str, clause: str, line: int, oracle: Oracle) -> None:
    message = f"Sentence: {excerpt(clause, 400)}\nField: {name}"
    reply = await oracle.choose(draft, "materiality", _TASK, message, ["keep", "ignore"])
    if reply.value == "ignore":
        _drop(draft, parts, name, "model", clause, line)
    else:
        draft.decide("materiality", f"`{name}` counts", reply.origin, clause, f"immaterial: `{name}`", open=reply.open)


def _counting(draft: Draft, part: Part) -> set[str]:
    """The part's known fields that no rule has dropped."""
    if draft.upserts:
        loose = [f.name for f in draft.top.fields if f.loose]
        names = [*part.field_names, *draft.sample, *quoted(f"{part.words} {draft.top.words}"), *loose]
        names = [name for name in names if name not in draft.parts] if part.name else []
    else:
        entries = (part.schema or {}).get("items")
        names = [*part.field_names, *(entries.get("properties", ()) if isinstance(entries, dict) else ())]
        names += [*draft.sample, *quoted(part.words)] if draft.fold == "latest" and not part.name else []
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


def _soften(
    draft: Draft, scope: list[Part], kind: RuleKind, names: list[str], words: str, line: int, alone: bool = False
) -> None:
    """With `alone`, the words name no field, and can only mean the one list that there is."""
    fields = _fields(draft, scope)
    targets = [(part, as_path(name)) for name in names for part in fields.get(name, ())]
    if alone and kind == "unordered":
        lists = [(part, f.path) for part in scope for f in part.fields if (f.schema or {}).get("type") == "array"]
        lists += [(part, ()) for part in scope if (part.schema or {}).get("type") == "array" and not part.key]
        targets = lists if len(lists) == 1 else []
    for part, path in targets:
        part.rules.append((Rule(kind, part.path, path), line))
        name = ".".join(part.path + path)
        draft.decide("materiality", f"`{name}` is {kind}", "stated", words, f"{kind}: `{'.'.join(path) or name}`")


def _drop(draft: Draft, parts: list[Part], name: str, origin: Origin, words: str, line: int) -> None:
    # A part in which nothing counts is never what prose meant.
    parts = [part for part in parts if draft.gateway or _counting(draft, part) - {name}]
    if not parts or not all(name.split(".")):
        return
    if origin == "stated" and "everywhere" in words and "." not in name:
        draft.top.rules.append((Rule("immaterial everywhere", (), (name,)), line))
    else:
        for part in parts:
            part.rules.append((Rule("immaterial", part.path, tuple(name.split("."))), line))
    draft.decide("materiality", f"`{name}` is immaterial", origin, words, f"immaterial: `{name}`")
