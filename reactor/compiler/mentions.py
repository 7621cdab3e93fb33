"""The names that a need in prose mentions, and whether it wants each of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from reactor.compiler.prose import sentences
from reactor.contract.markdown import CLOSE, OPEN, Block
from reactor.contract.parse import SUFFIX

_SPAN = f"{OPEN}([^{CLOSE}]*){CLOSE}"
_LABEL_END = re.compile(r"\s*(?:[:—–]|-\s|\.?$)")
_AND = r"(?:\b(?:and|or|nor|plus|also|as well as|(?:along|together) with|und|sowie|et|y|e|en|och|и)\b|[&+、と和及])"
_LIST_GAP = re.compile(rf"\s*(?:,|/|,? ?{_AND})\s*(?:the )?", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[;:()—–\uff08\uff09\uff0c\uff1b]|,\s|\s-\s|\bbut\b|\bonly when\b", re.IGNORECASE)
_THOUGHT_END = re.compile(r"[;—–]|\s-\s|\b(?:but|only|just|instead|rather)\b", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\b(?:not(?! only| just)|cannot|never|no|nothing|neither|nor|avoid|without|except|excluding|ignor\w+"
    r"|rather than|instead of|unlike|stays? (?:dark|quiet|asleep)|regardless|independent of"
    r"|nicht|nie|kein\w*|ohne|jamais|pas|sans|nunca|sin|não|non|niet|nooit|geen|inte|не|без)\b(?!-)"
    r"|n['’]t\b|不要|不需|不订阅|不使用",
    re.IGNORECASE,
)
# In "orders that are not paid from `shop`", it is some orders that are refused.
_OF_ITEMS = re.compile(
    r"\b(?:(?:that|which|who|with)(?: \w+)?(?: not| no| never|n['’]t)|not yet|without)"
    r"(?! from| read| subscri| the| any)(?=(?: [\w-]+){1,3} (?:from|in) (?:the )?$)",
    re.IGNORECASE,
)
_OPENS_REFUSING = re.compile(
    r"\W*(?:(?:it|this \w+|we|do|does|must|should|is|\w+ly) )*"
    r"(?:not(?! only| just| yet)|never|do(?:es)?n['’]t|ignore[sd]?|exclude[sd]|out of scope)\b(?!-)",
    re.IGNORECASE,
)
_REFUSED_AFTER = re.compile(
    r"\s*(?:facets? |nodes? |gateway )?(?:is|are|must|should|does|do|wird|werden)(?: \w+ly)?"
    r"(?: not|n['’]t| never| ignored| irrelevant| excluded| unused| left (?:alone|out)| nicht| nie)\b"
    r"|\s*[:(—–-] ?(?:\w+ly )?(?:not|never) (?:needed|required|used|read|subscribed|wanted)\b"
    r"|\s*は.{0,8}(?:ない|ません|不要)",
    re.IGNORECASE,
)
_DOWNSTREAM = re.compile(r"\b(?:feeds?|(?:consumed|used|read) by|downstream)(?: the| into)?\s*$", re.IGNORECASE)
_READS_THIS = re.compile(r"\s+(?:reads|consumes|uses|subscribes to|depends on) (?:this|us|our)\b", re.IGNORECASE)
_ASIDE = re.compile(
    r"\b(?:which|whose|so|because|since|like|same|similar|see|via|in turn|itself"
    r"|originat\w+|used|(?:pass|send|hand)(?: \w+){0,2} to"
    r"|(?:derived|folded|computed|built|fed|made) (?:from|by))\b",
    re.IGNORECASE,
)
_ADDS = re.compile(r"(?:(?:it|we|this \w+) )?(?:also|and|plus|additionally)\b", re.IGNORECASE)
_ACTS = re.compile(r"\s+(?:reads|consumes|uses|subscribes|depends|stays|follows)\b", re.IGNORECASE)
_MAINTAINED = re.compile(r"\b(?:maintained|produced|provided|published) by\b", re.IGNORECASE)
_NODE_BEFORE = re.compile(
    r"\b(?:(from|(?:maintained|produced|provided|published|kept) by"
    r"|(?:subscribes?|subscription) to|(?:facets?|truth|output) of)"
    r"|by|of|on|to|von|aus|de|du|van|из):?\s+(?:(?:the|each|every|all|any)\s+)*$",
    re.IGNORECASE,
)
_NODE_AFTER = re.compile(r"['’]s?(?!\w)|\s+(?:gateway|node|responsibility|contract|truth)s?\b", re.IGNORECASE)
_ON_DISK = re.compile(r"\s+(?:file|directory|folder|parameter|variable|flag|option)\b", re.IGNORECASE)
_FACET_BEFORE = re.compile(r"\b(?:facets?|fields?):?\s*$", re.IGNORECASE)
_FACET_AFTER = re.compile(r"\s+(?:facets?|slices?|fields?|(from))\b", re.IGNORECASE)
_ANOTHER_THOUGHT = re.compile(r" (?:from|facets? (?:of|from|on)|is|wird)\b", re.IGNORECASE)
_WORD = re.compile(r"@?\w+(?:[-.]\w+)*")
_ASKED_BEFORE = re.compile(
    r"\b(?:from|reads?|needs?|uses?|requires?|consults?|subscribes? to|depends? on|facets? of"
    r"|(?:maintained|provided|supplied|kept) by|(?:is|are|lives?) in)(?: the| all of)? $",
    re.IGNORECASE,
)
_ASKED_AFTER = re.compile(r"(?: \w+)? (?:provides|supplies|gives|is (?:also )?(?:needed|required|read))\b")
_EXAMPLES_FOLLOW = re.compile(
    r"\b(?:such as|for (?:example|instance)|e\.? ?g\b\.?|including|like|say|among (?:them|others)|z\. ?B\.|par exemple)"
    r"[,:]? (?:(?:the|its|facets?) )*$",
    re.IGNORECASE,
)
# A bracket, a colon or a dash starts another list, as in "`risk` (late fees, disputes, etc.)".
_LIST_GOES_ON = re.compile(
    r"[^()—–:;]*?(?:\b(?:and so (?:on|forth)|etc|et cetera|usw|among others|for (?:example|instance)\W*$"
    r"|(?:and|or) (?:all )?(?:the |its |any )?(?:others?|rest|like|similar|siblings?))\b|…|\.\.\.)",
    re.IGNORECASE,
)
_NOT_LATIN = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")


@dataclass(slots=True)
class Mention:
    """`quoted`: in backticks or bold. `as_node`, `as_facet`: the words around it say which it is.

    `before` and `after` are the rest of its sentence, which the names of one list share.
    """

    name: str
    sentence: int
    before: str
    after: str
    quoted: bool
    label: bool
    refused: bool
    downstream: bool
    as_node: bool
    as_facet: bool
    maintainer: bool

    @property
    def wanted(self) -> bool:
        return not self.refused and not self.downstream

    @property
    def is_example(self) -> bool:
        """Whether it stands for others too, which the sentence leaves unnamed."""
        return bool(_EXAMPLES_FOLLOW.search(self.before) or _LIST_GOES_ON.match(re.sub(_SPAN, "x", self.after)))

    def adds_to(self, earlier: "Mention") -> bool:
        """Whether this is asked for as well, and not named only to explain `earlier`."""
        if self.sentence != earlier.sentence:
            return bool(_ADDS.match(self.before)) and not self.aside
        if self.before == earlier.before:
            return True
        bracketed = re.search(r"\([^()]*\w[^()]*$", self.before[len(earlier.before) :])
        return not (self.explains(earlier) or bracketed or _ACTS.match(self.after))

    @property
    def asked_for(self) -> bool:
        """Whether its own sentence says that something is wanted from it."""
        opens = self.before.lower() in ("", "the ") and _ASKED_AFTER.match(self.after)
        sourced = _ASKED_BEFORE.search(self.before) or _NOT_LATIN.search(self.before + self.after + self.name)
        return bool(opens or sourced) and not self.aside

    @property
    def aside(self) -> bool:
        """Whether its sentence has turned to explaining by then."""
        return bool(_ASIDE.search(self.before))

    def explains(self, earlier: "Mention") -> bool:
        gap = self.before[len(earlier.before) :] if self.sentence == earlier.sentence else self.before
        return bool(_ASIDE.search(re.sub(rf"{_SPAN}|\([^()]*\)", "", gap).rpartition(";")[2]))


def refuses(block: Block) -> bool:
    """Whether a line is about what is not wanted from start to end, as is "Does not read:"."""
    return bool(_OPENS_REFUSING.match(block.plain)) and not re.search(
        r"[.;—–]\s|\b(?:but|only|just|instead|rather)\b", block.plain
    )


def mentions(block: Block, names: Sequence[str] = ()) -> list[Mention]:
    """Every quoted name, and every run of up to four plain words, in the order written.

    A link is a quoted name. So is one of `names` in another script, which may have no spaces to tell its words by.
    """
    marked = block.marked
    for text, target in block.links:
        file, _, facet = target.partition("#")
        if text and file.lower().endswith(SUFFIX):
            facets = [*([facet] if facet else []), *re.findall(_SPAN, text)]
            marked = marked.replace(
                text, "".join(f"{OPEN}{name}{CLOSE} of " for name in facets) + OPEN + file + CLOSE, 1
            )
    for name in names if _NOT_LATIN.search(marked) else ():
        marked = _with_name_quoted(marked, name)
    for phrase in (*block.strong, *(text for text, target in block.links if text and "://" not in target)):
        if OPEN not in phrase and not _REFUSAL.search(phrase):
            marked = re.sub(
                rf"(?<![\w{OPEN}-]){re.escape(phrase)}(?![\w{CLOSE}-])", lambda m: OPEN + m[0] + CLOSE, marked, count=1
            )
    found = []
    for number, sentence in enumerate(sentences(marked[:4000])):
        found += sorted(_quoted(sentence, number) + _plain(sentence, number), key=lambda m: len(m.before))
    return found


def _with_name_quoted(marked: str, name: str) -> str:
    """Where its script has spaces, a name stands apart from other words, and may take an ending."""
    letter = r"[A-Za-z0-9_\u0370-\u052f-]"
    ending = r"[\u0370-\u052f]{0,3}" if _NOT_LATIN.search(name) else ""
    pattern = re.compile(rf"{_SPAN}|(?<!{letter}){re.escape(name)}{ending}(?!{letter})", re.IGNORECASE)
    return pattern.sub(lambda match: match[0] if match[0][0] == OPEN else OPEN + name + CLOSE, marked)


def _quoted(sentence: str, number: int) -> list[Mention]:
    """Names in a list, as in "never `a`, `b` or `c`", share the words around the list."""
    lists: list[list[re.Match[str]]] = []
    for span in re.finditer(_SPAN, sentence):
        if lists and _LIST_GAP.fullmatch(sentence[lists[-1][-1].end() : span.start()]):
            lists[-1].append(span)
        else:
            lists.append([span])
    for spans in list(lists):
        # In "from `a` and `b` from `c`", only the first name belongs to the words before.
        before, after = sentence[: spans[0].start()], sentence[spans[-1].end() :]
        if spans[1:] and _NODE_BEFORE.search(before) and _ANOTHER_THOUGHT.match(after):
            lists.append(spans[1:])
            del spans[1:]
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
            if re.fullmatch(r"[@\w .-]+", name):
                found.append(_mention(name, sentence, number, start.start(), end.end(), quoted=False))
    return found


def _mention(name: str, sentence: str, number: int, start: int, end: int, *, quoted: bool) -> Mention:
    before, after = re.sub(_SPAN, "x", sentence[:start]), sentence[end:]
    clause = _CLAUSE_END.split(before)[-1]
    following, leading = _FACET_AFTER.match(after), _NODE_BEFORE.search(before[-60:])
    return Mention(
        name,
        number,
        sentence[:start],
        after,
        quoted,
        label=number == 0 and start == 0 and bool(_LABEL_END.match(after)),
        refused=bool(
            _REFUSAL.search(_OF_ITEMS.sub("", clause))
            or _OPENS_REFUSING.match(_THOUGHT_END.split(before)[-1])
            or _REFUSED_AFTER.match(after)
            or _ON_DISK.match(after)
        ),
        downstream=bool(_DOWNSTREAM.search(clause) or _READS_THIS.match(after)),
        # "Where to report" names no node, so a plain word needs more than a preposition.
        as_node=bool((leading and (quoted or leading[1])) or _NODE_AFTER.match(after)),
        as_facet=bool(_FACET_BEFORE.search(before) or (following and (quoted or not following[1]))),
        maintainer=bool(_MAINTAINED.search(before)),
    )
