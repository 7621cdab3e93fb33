"""Small tools for reading prose: sentences, and names compared loosely."""

import re

from reactor.contract.forms import as_path
from reactor.core.plan import Path

_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?]\)?\s+|[。！？]")
_ENGLISH = re.compile(r"the|of|and|to|is|are|with|each|for|when|that|its|it|only|not|from")
_FOREIGN = re.compile(
    r"der|die|das|und|ist|nicht|mit|eine?|les?|la|des?|du|et|est|sans|une?|el|los|las|es|y|con|del|il|che|di"
    r"|het|een|van|niet|en|och|är|inte|os|não|nie|jest|się|\w*[^\x00-\x7f]\w*"
)


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def first_sentence(text: str) -> str:
    return next(iter(sentences(text)), "")


def unquoted(text: str, instead: str = "") -> str:
    """The words alone, without what stands in backticks."""
    return re.sub(r"`[^`]*`", instead, text)


def words_of(name: str) -> list[str]:
    """`CountSummary`, `count_summary` and `Count Summary` have the same words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).casefold())


def folded(name: str) -> str:
    return "-".join(words_of(name))


def singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-1] if word.endswith("s") and not word.endswith("ss") and len(word) > 3 else word


def stems(text: str) -> set[str]:
    """Rough word stems, to rank texts by what they share. Scripts without spaces give pairs of characters."""
    found = {singular(word)[:6] for word in words_of(text) if len(word) > 2}
    return found | set(re.findall(r"(?=([\u3040-\u9fff]{2}))", text))


def quoted(text: str) -> list[str]:
    """The field-like names in backticks."""
    return re.findall(r"`([^\W\d][\w.-]*)`", text)


def is_english(text: str) -> bool:
    """Code knows the English ways to say a thing. In any other language, more is left to the model."""
    words = words_of(unquoted(text, " "))
    return sum(bool(_ENGLISH.fullmatch(w)) - bool(_FOREIGN.fullmatch(w)) for w in words) >= 0


def key_in_prose(words: str) -> tuple[Path, str] | None:
    match = re.search(r"\bkeyed (?:by|on) (?:[\w'-]+ ){0,2}`([^\W\d]\w*(?:[.-]\w+){0,8})`", words, re.IGNORECASE)
    # By one field of two, items that differ would take each other's place.
    several = match and re.match(r"(?:,| and| \+| plus) `[\w.-]+`(?:$|[.,;)]| and| together)", words[match.end() :])
    return (as_path(match[1]), match[0]) if match and not several else None
