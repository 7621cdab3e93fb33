"""Quotes: fields whose words must stand in an input, and the passages in which they do."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple, TypeAlias

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, brief
from reactor.core.plan import QUOTE_OF, Node
from reactor.core.render import Context
from reactor.dataflow.cel import expression

Place: TypeAlias = tuple[str | int, ...]

_MARKS = "\"'`´‘’‚‛“”„‟«»‹›′″「」『』＂＇"  # noqa: RUF001
_UNSPACED = re.compile("CJK|HIRAGANA|KATAKANA|HANGUL|THAI|LAO|KHMER|MYANMAR|TIBETAN")  # a word may end anywhere
_JOINED = re.compile(r"\d[.,]\d|n['\u2019]t|\w\u00ad\w", re.IGNORECASE)  # the last has a soft hyphen
_NAMED = 5  # quotes in one refusal


class Text(NamedTuple):
    """One text of a source, `within` it at this place. `holder` is the nearest object around it."""

    within: Place
    value: str
    holder: Object


class Passage(NamedTuple):
    text: Text
    start: int
    end: int

    @property
    def words(self) -> str:
        return self.text.value[self.start : self.end]

    @property
    def page(self) -> int | None:
        """A section says on which page it starts, and a form feed begins the next."""
        first = self.text.holder.get("page")
        first = first if type(first) is int else 1 if "\f" in self.text.value else None
        return first and first + self.text.value.count("\f", 0, self.start)


class Quote(NamedTuple):
    """It stands at `place` in a truth, as a member or an element of `holder`."""

    place: Place
    source: str
    holder: Json

    @property
    def words(self) -> str:
        return str(self.holder[self.place[-1]])

    @property
    def field(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place).lstrip(".")

    def passage(self, context: Context) -> Passage | None:
        """The first that has these very characters, or else the first that differs only as is forgiven."""
        texts = list(_texts(self.source, context))
        found = (Passage(t, *span) for find in (_exact, _loose) for t in texts for span in find(self.words, t.value))
        return next((p for p in found if _is_edge(p.text.value, p.start) and _is_edge(p.text.value, p.end)), None)


class Quotes:
    def __init__(self, node: Node) -> None:
        self._schema, self.sources = node.schema, sources_in(node.schema)

    def of(self, truth: Object) -> Iterator[Quote]:
        return self._below(truth, self._schema, (), None) if self.sources else iter(())

    def settle(self, truth: Object, context: Context) -> None:
        """Puts the source's own characters in each quote. Raises `Rejected`, naming those that it does not have."""
        faults = []
        for quote in list(self.of(truth)):
            if passage := quote.passage(context):
                quote.holder[quote.place[-1]] = passage.words
            else:
                faults.append(f"the quote `{quote.field}`, {brief(quote.words, 200)}, is not in `{quote.source}`")
                if len(faults) == _NAMED:
                    break
        if faults:
            raise Rejected("; ".join(faults) + ". Copy one passage word for word, and leave nothing out of it")

    def _below(self, value: Json, schema: Json, place: Place, holder: Json) -> Iterator[Quote]:
        if not isinstance(schema, dict):
            return
        if isinstance(value, str) and isinstance(schema.get(QUOTE_OF), str):
            yield Quote(place, schema[QUOTE_OF], holder)
        elif isinstance(value, list):
            for index, element in enumerate(value):
                yield from self._below(element, schema.get("items"), (*place, index), value)
        elif isinstance(value, dict):
            for name in sorted(value):
                inner = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
                yield from self._below(value[name], inner, (*place, name), value)


def sources_in(schema: Json) -> set[str]:
    """What the fields of a schema are quotes of."""
    if not isinstance(schema, dict):
        return set()
    inside = [*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")]
    return {source for source in [schema.get(QUOTE_OF)] if isinstance(source, str)}.union(*map(sources_in, inside))


def _texts(source: str, context: Context) -> Iterator[Text]:
    """Where parts are combined, their results stand in for the items, and the quotes in them have been checked."""
    texts = _texts_at({"item": context.item, "inputs": context.inputs}, expression(source).path, (), {})
    if "covers" in context.part:
        return chain(texts, _texts_at(context.inputs[context.part["input"]], (), (), {}))
    return texts


def _texts_at(value: Json, path: tuple[str, ...], within: Place, holder: Object) -> Iterator[Text]:
    """All the texts at or under `path`. Lists on the way are transparent, and so are mappings of items."""
    if isinstance(value, str) and not path:
        yield Text(within, value, holder)
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield from _texts_at(element, path, (*within, index), holder)
    elif isinstance(value, dict) and path and path[0] in value:
        yield from _texts_at(value[path[0]], path[1:], within, value)
    elif isinstance(value, dict) and (not path or (holder and all(isinstance(v, dict) for v in value.values()))):
        for name in sorted(value):
            yield from _texts_at(value[name], path, (*within, name), value)


def _exact(words: str, text: str) -> Iterator[tuple[int, int]]:
    words = words.strip()
    return ((start, start + len(words)) for start in _starts(words, text)) if words.translate(_FOLDING) else iter(())


def _loose(words: str, text: str) -> Iterator[tuple[int, int]]:
    """With the quotation marks that stand at its ends both in the quote and in the text."""
    wanted, words = words.translate(_FOLDING), words.strip()
    opening, closing = len(words) - len(words.lstrip(_MARKS)), len(words) - len(words.rstrip(_MARKS))
    for at in _starts(wanted, _folded(text)) if wanted else ():
        offsets = _offsets(text)
        start, end = bisect_right(offsets, at) - 1, bisect_left(offsets, at + len(wanted))
        if (offsets[start], offsets[end]) == (at, at + len(wanted)):  # or it begins or ends inside a character
            before, after = text[max(start - opening, 0) : start], text[end : end + closing]
            yield start - len(before) + len(before.rstrip(_MARKS)), end + len(after) - len(after.lstrip(_MARKS))


def _starts(wanted: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(wanted, at + 1)) >= 0:
        yield at


def _is_edge(text: str, at: int) -> bool:
    """Whether no word or number goes on across this place, as "illegal" does for "legal", "can't" for "can"
    and 1.5 for 1.
    """
    if not 0 < at < len(text):
        return True
    if any(_JOINED.fullmatch(text[max(start, 0) : start + 3]) for start in (at - 2, at - 1)):
        return False
    pair = text[at - 1 : at + 1]
    is_unspaced = any(_UNSPACED.match(unicodedata.name(sign, "")) for sign in pair)
    return is_unspaced or any(unicodedata.category(sign)[0] not in "LNM" for sign in pair)


class _Folding(dict[int, str]):
    """For `str.translate`: what is left of a character once case, spacing and quotation marks are set aside."""

    def __missing__(self, point: int) -> str:
        sign = chr(point)
        is_silent = sign.isspace() or sign in _MARKS or unicodedata.category(sign) == "Cf"
        return self.setdefault(point, "" if is_silent else unicodedata.normalize("NFD", sign.casefold()))


_FOLDING = _Folding()


@lru_cache(maxsize=4)
def _folded(text: str) -> str:
    return text.translate(_FOLDING)


@lru_cache(maxsize=1)
def _offsets(text: str) -> list[int]:
    """Where each character starts in the folded text, and where that ends."""
    return [0, *accumulate(len(_FOLDING[ord(sign)]) for sign in text)]
