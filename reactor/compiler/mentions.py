"""The names that a need in prose mentions, and whether it wants each of them."""

import re
from dataclasses import dataclass

from reactor.compiler.prose import sentences
from reactor.contract.markdown import CLOSE, OPEN, Block

_SPAN = f"{OPEN}([^{CLOSE}]*){CLOSE}"
_LABEL = re.compile(rf"{OPEN}[^{CLOSE}]*{CLOSE}\s*(?:[:—–]|-\s|$)")
_LIST_GAP = re.compile(r"\s*(?:,|/|,? ?(?:and|or|nor|und|et|y|e))\s*(?:the )?", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[;:()—–]|,\s|\s-\s|\bbut\b|\bonly when\b", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\b(?:not(?! only| just)|never|no|neither|nor|without|except|excluding|ignor\w+|rather than|instead of|unlike"
    r"|stays? (?:dark|quiet|asleep)|regardless|independent of"
    r"|nicht|nie|kein\w*|ohne|jamais|pas|sans|nunca|sin|não|non)\b"
    r"|n['’]t\b|\b(?:feeds?|(?:consumed|used|read) by|downstream)(?: the| into)?\s*$",
    re.IGNORECASE,
)
_REFUSED_AFTER = re.compile(
    r"\s*(?:facet |node |gateway )?(?:is|are|must|should|does|do)"
    r"(?: not|n['’]t| never| ignored| irrelevant| excluded)\b",
    re.IGNORECASE,
)
_MAINTAINED = re.compile(r"\b(?:maintained|produced|provided|published) by\b", re.IGNORECASE)
_NODE_BEFORE = re.compile(r"\b(?:from|by|of|on|to)\s+(?:(?:the|each|every|all|any)\s+)*$", re.IGNORECASE)
_NODE_AFTER = re.compile(r"['’]s?(?!\w)|\s+(?:gateway|node|responsibility|contract|truth)s?\b", re.IGNORECASE)
_FACET_BEFORE = re.compile(r"\b(?:facets?|fields?):?\s*$", re.IGNORECASE)
_FACET_AFTER = re.compile(r"\s+(?:facets?|slices?|fields?|(from))\b", re.IGNORECASE)
_WORD = re.compile(r"@?\w+(?:-\w+)*")


@dataclass(slots=True)
class Mention:
    """`quoted`: in backticks or bold. `as_node`, `as_facet`: the words around it say which it is."""

    name: str
    sentence: int
    quoted: bool
    label: bool
    wanted: bool
    as_node: bool
    as_facet: bool
    maintainer: bool


def mentions(block: Block) -> list[Mention]:
    """Every quoted name, and every run of up to four plain words, in the order written."""
    marked = block.marked
    for phrase in block.strong:
        if OPEN not in phrase and not _REFUSAL.search(phrase):
            marked = re.sub(
                rf"(?<![\w{OPEN}-]){re.escape(phrase)}(?![\w{CLOSE}-])", lambda m: OPEN + m[0] + CLOSE, marked, count=1
            )
    found = []
    for number, sentence in enumerate(sentences(marked[:4000])):
        found += _quoted(sentence, number) + _plain(sentence, number)
    return found


def _quoted(sentence: str, number: int) -> list[Mention]:
    """Names in a list, as in "never `a`, `b` or `c`", share the words around the list."""
    lists: list[list[re.Match[str]]] = []
    for span in re.finditer(_SPAN, sentence):
        if lists and _LIST_GAP.fullmatch(sentence[lists[-1][-1].end() : span.start()]):
            lists[-1].append(span)
        else:
            lists.append([span])
    return [
        _mention(span[1].lstrip("# "), sentence, number, spans[0].start(), spans[-1].end(), quoted=True)
        for spans in lists
        for span in spans
    ]


def _plain(sentence: str, number: int) -> list[Mention]:
    words = list(_WORD.finditer(re.sub(_SPAN, lambda span: "\0" * len(span[0]), sentence)))
    found = []
    for first, start in enumerate(words):
        for end in words[first : first + 4]:
            name = sentence[start.start() : end.end()]
            if re.fullmatch(r"[@\w -]+", name):
                found.append(_mention(name, sentence, number, start.start(), end.end(), quoted=False))
    return found


def _mention(name: str, sentence: str, number: int, start: int, end: int, *, quoted: bool) -> Mention:
    before, after = re.sub(_SPAN, "x", sentence[:start]), sentence[end:]
    clause = _CLAUSE_END.split(before)[-1]
    following = _FACET_AFTER.match(after)
    return Mention(
        name,
        number,
        quoted,
        label=quoted and number == 0 and start == 0 and bool(_LABEL.match(sentence)),
        wanted=not _REFUSAL.search(clause) and not _REFUSED_AFTER.match(after),
        as_node=bool(_NODE_BEFORE.search(clause) or _NODE_AFTER.match(after)),
        as_facet=bool(_FACET_BEFORE.search(before) or (following and (quoted or not following[1]))),
        maintainer=bool(_MAINTAINED.search(before)),
    )
