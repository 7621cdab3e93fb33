"""Prose that asks for a lookup, a join, sections or parts. Which fields it means is not guessed: the form is shown."""

import re
from collections.abc import Iterator, Mapping

from reactor.compiler.draft import Draft, Link
from reactor.compiler.needs import exact_form
from reactor.compiler.prose import singular, words_of
from reactor.compiler.questions import excerpt

_ITS = re.compile(
    r"\b(?:its|their|(?:the |each |every |any )?(?:matching|corresponding|related)|(?:the|this|each) \w+['’]s)"
    r"(?: own)? `?([\w-]+)|\bthe `?([\w-]+)`? (?:of|for) (?:this|each|the) \w+",
    re.I,
)
_PAIRS = re.compile(r"\b(?:each|every|per) (?:\w+ )?(?:pair|combination)\b", re.I)
_SECTIONS = re.compile(r"\b(?:(?:each|every|per) (?:section|paragraph|chapter)|section by section)\b", re.I)
_PARTS = re.compile(r"\b(?:in (?:batches|chunks|parts)|a few at a time)\b", re.I)


def report_unwritten(draft: Draft, producers: Mapping[str, Draft]) -> None:
    """To be called once it is known which needs have `each`."""
    needs = [link.need for link in draft.links]
    driver = next((link for link in draft.links if link.need.each), None)
    looked_up = {need.node for need in needs if need.this or need.each}
    for link in draft.links:
        words, form = link.block.plain, exact_form(link.need)
        if (said := _SECTIONS.search(words)) and not any(need.sections for need in needs):
            if _collections(producers[link.need.node]) and said[0].split()[-1].lower() not in link.need.name.lower():
                _warn(draft, link, said, "splits no text", f"each {form.removeprefix('each ')} in sections of `text`")
        elif (said := _PARTS.search(words)) and not link.need.parts and not link.need.each:
            _warn(draft, link, said, "does not split the items", f"{form} in parts")
        elif (said := _PAIRS.search(words)) and len(needs) > 1 and not any(need.this for need in needs):
            _warn(draft, link, said, "pairs nothing", "each `facet` from `node` where `item.field == this.field`")
        for said, noun, producer, facet in _others(words, producers) if driver or "each" in words.lower() else ():
            if producer is not draft and producer.name not in looked_up:
                looked_up.add(producer.name)
                key = next((".".join(part.key) for part in producer.facets if part.key and part.name == facet), "")
                source = f"`{facet}` from `{producer.name}`" if facet else f"`{producer.name}`"
                match = f"{f'item.{key}' if key else 'key'} == this.{noun.replace('-', '_')}"
                _warn(draft, link, said, "looks nothing up", f"{source} where `{match}`", "add, below the `each`,")


def _others(words: str, producers: Mapping[str, Draft]) -> Iterator[tuple[re.Match[str], str, Draft, str]]:
    """Each "its account" for which some node has accounts."""
    for said in _ITS.finditer(words):
        noun = singular((said[1] or said[2]).lower())
        for producer in producers.values():
            for facet in _collections(producer):
                if [noun] in ([singular(word) for word in words_of(name)] for name in (facet, producer.name)):
                    yield said, noun, producer, facet


def _collections(producer: Draft) -> list[str]:
    return [""] if producer.keyed else producer.collections


def _warn(draft: Draft, link: Link, said: re.Match[str], effect: str, form: str, verb: str = "write") -> None:
    message = f"“{excerpt(said[0], 60)}” {effect}. For that, {verb} `` {form} `` with your own fields."
    draft.warn("unwritten", link.block.line, message)
