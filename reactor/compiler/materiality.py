"""Which fields the prose says do not count. Doubt means material, and no field is dropped for its name."""

import re

from reactor.compiler.draft import Draft, Part
from reactor.compiler.oracle import Oracle, excerpt
from reactor.compiler.prose import quoted, sentences, stems
from reactor.contract.forms import as_path
from reactor.core.plan import Origin, Rule

_IMMATERIAL = re.compile(r"\bimmaterial\b|\bnot material\b", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(?:not|never|no longer) immaterial\b|(?<!not )\bmaterial\b|\b(?:unless|except|but|if|when|than)\b",
    re.IGNORECASE,
)
_IGNORES, _OTHER = "says to ignore something", "does not"
_SENTENCE_TASK = f"""A sentence describes some data. Does it say that a change in some detail should be ignored?
"{_IGNORES}": it names details that do not matter, do not count, are noise, or must not cause an update.
"{_OTHER}": it only describes the data, or says what does matter."""
_FIELD_TASK = """A rule names details of a record that are to be ignored. Decide whether one field is among them.
"ignored": the rule names this very field as one to ignore, perhaps in other words.
"kept": the rule does not mention this field, or says that it matters."""
_PICK_TASK = """A rule names details of a record that are to be ignored. The record's fields are listed.
Answer with only the fields that the rule says to ignore. Most fields are not among them, and there may be none."""


async def settle_materiality(draft: Draft, oracle: Oracle) -> None:
    if any(rule.kind == "material" and not rule.part for rule, _ in draft.top.rules):
        return
    for part in draft.parts.values():
        scope = [p for p in (draft.parts.values() if not part.name else [part]) if not _pinned(p)]
        for block in part.prose if scope else ():
            for sentence in sentences(block.text.replace("*", "")):
                await _read_sentence(draft, scope, sentence, block.line, oracle)


def _pinned(part: Part) -> bool:
    return any(rule.kind == "material" for rule, _ in part.rules)


def _counting(draft: Draft, part: Part) -> set[str]:
    """The part's known fields that no rule has dropped."""
    if draft.upserts:
        loose = [f.name for f in draft.top.fields if f.loose]
        names = [*part.field_names, *draft.sample, *quoted(f"{part.words} {draft.top.words}"), *loose]
        names = [name for name in names if name not in draft.parts] if part.name else []
    else:
        entries = (part.schema or {}).get("items")
        names = [*part.field_names, *(entries.get("properties", ()) if isinstance(entries, dict) else ())]
        names += [*draft.sample] if draft.fold == "latest" and not part.name else []
        names += [] if part.name else [facet.name for facet in draft.facets]
    rules = [rule for rule, _ in part.rules if rule.kind == "immaterial"]
    rules += [rule for rule, _ in draft.top.rules if rule.kind == "immaterial everywhere"]
    return {name for name in names if all(name.split("."))} - {".".join(rule.path) for rule in rules}


def _candidates(draft: Draft, scope: list[Part]) -> dict[str, list[Part]]:
    """Each field that could be meant, with the parts that have it. A key always counts."""
    found: dict[str, list[Part]] = {}
    for part in scope:
        for name in sorted(_counting(draft, part)):
            if as_path(name) != part.key and (part.name or name not in draft.parts):
                found.setdefault(name, []).append(part)
    return found


async def _read_sentence(draft: Draft, scope: list[Part], sentence: str, line: int, oracle: Oracle) -> None:
    candidates = _candidates(draft, scope)
    # What follows a dash gives the reason, and names material fields as often as not.
    clauses = [c for c in re.split(r";|\s[—–]\s(?!an? immaterial)", sentence) if _IMMATERIAL.search(c)]
    for clause in clauses:
        if not _DOUBT.search(_IMMATERIAL.sub("", clause) if "not immaterial" not in clause else clause):
            for name in quoted(clause):
                _drop(
                    draft, candidates.pop(name, scope if "everywhere" in clause else []), name, "stated", clause, line
                )
    if not candidates or (re.match(r"material\b", sentence, re.IGNORECASE) and not clauses):
        return
    rule = excerpt("; ".join(clauses) or sentence, 400)
    if not clauses:
        reply = await oracle.choose(draft, "materiality", _SENTENCE_TASK, rule, [_IGNORES, _OTHER])
        if reply.open:
            draft.decide("materiality", "every field counts", "default", rule, "immaterial: `field`", open=True)
        if reply.value != _IGNORES:
            return
    await _ask_fields(draft, candidates, rule, line, oracle)


async def _ask_fields(draft: Draft, candidates: dict[str, list[Part]], rule: str, line: int, oracle: Oracle) -> None:
    """A field is dropped only if it is picked from among the others, and then confirmed on its own."""
    names = sorted(sorted(candidates, key=lambda name: -len(stems(name) & stems(rule)))[:40])
    picked = {"ignore": {"type": "array", "maxItems": 8, "items": {"type": "string", "enum": names}}}
    reply = await oracle.ask(draft, "materiality", _PICK_TASK, f"Fields: {', '.join(names)}\nRule: {rule}", picked)
    dropped = []
    for name in dict.fromkeys(reply.value["ignore"] if reply.value else ()):
        verdict = await oracle.choose(
            draft, "materiality", _FIELD_TASK, f"Rule: {rule}\nField: {name}", ["ignored", "kept"]
        )
        dropped += [name] if verdict.value == "ignored" else []
        reply = verdict if verdict.open else reply
    if len(dropped) == len(names) > 2:
        dropped = []  # the model has not told them apart
    for name in dropped:
        _drop(draft, candidates[name], name, "model", rule, line)
    if not dropped:
        draft.decide(
            "materiality", "no known field is dropped", reply.origin, rule, "immaterial: `field`", open=reply.open
        )


def _drop(draft: Draft, parts: list[Part], name: str, origin: Origin, words: str, line: int) -> None:
    # A part in which nothing counts is never what prose meant.
    parts = [part for part in parts if draft.gateway or _counting(draft, part) - {name}]
    if not parts or not all(name.split(".")):
        return
    if origin == "stated" and "everywhere" in words and "." not in name:
        draft.top.rules.append((Rule("immaterial everywhere", (), (name,)), line))
    else:
        for part in parts:
            part.rules.append((Rule("immaterial", part.path, as_path(name)), line))
    draft.decide("materiality", f"`{name}` is immaterial", origin, words.strip(), f"immaterial: `{name}`")
