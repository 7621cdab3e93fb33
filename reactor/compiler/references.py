"""The producers and facets that a need in prose refers to, as far as code alone can guess."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from reactor.compiler.draft import Draft
from reactor.compiler.mentions import Mention, mentions
from reactor.compiler.producers import Producers
from reactor.compiler.prose import folded, singular, words_of
from reactor.contract.forms import spans
from reactor.contract.markdown import CLOSE, OPEN, Block
from reactor.contract.parse import SUFFIX
from reactor.core.plan import ATOMIC

_FILE = re.compile(r"(?:^|\.)(?:md|ya?ml|jsonl?|csv|txt|toml|html?|pdf|py|ts|js|log)$")
_SETTING = re.compile(
    r"\b(?:parameter|argument|caller|by the user|env(?:ironment)? var\w*|file (?:at|path)|directory|path to)\b", re.I
)
# "The parameter table" and "each parameter that it uses" are about settings, and are none.
_IS_SETTING = re.compile(
    rf"(?!(?<=each )|(?<=every )|(?:parameter|argument|directory) (?!of|for|to|in|that|which|set|given|\w+ed\b)\w)"
    rf"{_SETTING.pattern}",
    re.IGNORECASE,
)
_OPENS = re.compile(r"(?:[^:—–]+ ?[:—–] )?(?:(?:the|all|every|current|latest) )*", re.IGNORECASE)
_ENDS = re.compile(r"\s*(?:[^\w\s]|$)")
_PRONOUN = re.compile(r"(?:it|they|these|those|that)\b", re.IGNORECASE)
_NOUN = re.compile(r" (?:gateway|node|responsibility)\b")
_ITS_MEMBER = re.compile(rf"['’]s? (?:\w+ ){{0,2}}{OPEN}([^{CLOSE}]+)")
_BETWEEN = r"(?:(?!(?:of|in|on|for|to|from|with|and|or|is|are) )[\w-]+ ){0,3}"
_OWN = re.compile(r"(?:\S+: )?(?:its|my|our|this \w+['’]s) (?:own )?(?:prior|previous|last)\b", re.IGNORECASE)


class Reference(NamedTuple):
    """`item` is what followed a colon: a key, or a placeholder such as `<id>`."""

    producer: Draft
    facet: str = ATOMIC
    item: str = ""


class Ambiguous(Exception):
    def __init__(self, name: str, producers: list[Draft]) -> None:
        self.name, self.producers = name, producers


class Reading(NamedTuple):
    """`refused` are the nodes that the need says it does not want. `own`: it asks for its own prior truth.

    `outright` are the producers that it names as only a name is written. `later` has those of its later sentences,
    each with whether the sentence may only be telling where an earlier one gets its own inputs.
    `implied` are those that a need with no references calls by less than their names.
    """

    references: list[Reference]
    refused: set[Draft]
    own: bool = False
    outright: frozenset[Draft] = frozenset()
    later: tuple[tuple[Reference, bool], ...] = ()
    implied: tuple[Reference, ...] = ()


def read_need(draft: Draft, block: Block, producers: Producers) -> Reading:
    """Raises `Ambiguous` where two producers fit equally."""
    found = mentions(block, producers.names)
    named = [(m, reference) for m in found if (reference := _as_node(m, producers))]
    refused = {t.producer for m, t in named if not m.wanted and t.facet == ATOMIC}
    refused -= {t.producer for m, t in named if m.wanted and m.quoted}
    wanted = [(m, t) for m, t in named if m.wanted and t.producer is not draft and t.producer not in refused]
    if setting := _SETTING.search(block.plain):
        wanted = [(m, t) for m, t in wanted if (m.quoted and not m.label) or "-" in m.name]
    if _OWN.match(block.plain):
        wanted = [(m, t) for m, t in wanted if m.as_node]
    implied = tuple(_implied(draft, block, found, producers))
    if implied or (found and found[0].quoted and not (found[0].before or found[0].label)):
        # The first sentence has said what is wanted, so a name in passing, further on, only explains.
        named_first = any(m.quoted or m.as_node or m.asked_for or not m.sentence for m, _ in wanted)
        wanted = wanted if named_first else []
    if chosen := _most_explicit(wanted):
        # "Not `x`" refuses the node `x`, and not also a facet that happens to share its name.
        rest = [m for m in found if m.wanted or m.as_facet or not refused.intersection(producers.nodes(m.name))]
        references = []
        for producer in dict.fromkeys(reference.producer for _, reference in chosen):
            own = [m for m in rest if producer in _nearest_holders(m, chosen)]
            references += _facets(producer, [reference for _, reference in chosen], own)
        outright = frozenset(reference.producer for m, reference in chosen if m.quoted or not m.name.isalpha())
        return Reading(references, refused, outright=outright, later=tuple(_later(chosen, wanted, found)))
    if re.search(r"\b(?:prior|previous|own (?:last|earlier))\b", block.marked[:60], re.IGNORECASE) and (
        any(t.producer is draft for _, t in named)
        or any(m.quoted and m.name in draft.members for m in found)
        or re.search(r"\b(?:its own|own (?:prior|previous)|prior (?:truth|world-model))\b", block.marked, re.IGNORECASE)
    ):
        return Reading([], refused, own=True)
    if not setting and (references := _by_member(draft, found, producers, refused)):
        quoted = {m.name for m in found if m.quoted}
        return Reading(references, refused, outright=frozenset(t.producer for t in references if t.facet in quoted))
    return Reading([], refused, outright=frozenset(t.producer for t in implied), implied=implied)


def _implied(draft: Draft, block: Block, found: list[Mention], producers: Producers) -> list[Reference]:
    """The producers that the first sentence calls by less than their names, unless it asks for a setting."""
    if _IS_SETTING.search(block.plain):
        return []
    opening = [m for m in found if m.wanted and not m.sentence]
    if _SETTING.search(block.plain):  # it only speaks of settings, so its label may still be a facet
        label = opening[0].name if opening and opening[0].label and opening[0].quoted else ""
        holders = [node for node, _ in producers.holders(label, draft) if label and label in node.parts]
        return [Reference(holders[0], label)] if len(holders) == 1 else []
    nodes = [node for m in opening if not m.aside for node in (_mounted if m.quoted else _in_words)(m, producers)]
    return [reference for node in dict.fromkeys(nodes) if node is not draft for reference in _facets(node, [], found)]


def _in_words(mention: Mention, producers: Producers) -> Iterator[Draft]:
    """`shop-order` as "the shop order", as "each shop's latest order", or with its field as "the order's `total`"."""
    if " " in mention.name and _OPENS.fullmatch(mention.before) and _ENDS.match(mention.after):
        yield from nodes if len(nodes := producers.nodes(mention.name)) == 1 else ()
    nodes, member = producers.ending_in(mention.name), _ITS_MEMBER.match(mention.after)
    for node in nodes:
        owner = "[ -]".join(map(singular, words_of(node.name)[:-1]))
        owned = re.search(rf"\b{owner}s?['’]s? {_BETWEEN}$", mention.before, re.IGNORECASE)
        # In "the billing order's `total`", another node is meant.
        bare = len(nodes) == 1 and re.search(r"(?i)(?:^|\b(?:the|each|every|its|own) )$", mention.before)
        if owned or (bare and member and member_named(node, member[1])):
            yield node


def _mounted(mention: Mention, producers: Producers) -> Iterator[Draft]:
    """`till-north` is an instance of `shop-till`, if that contract says that it is one for `north`."""
    if instance := re.fullmatch(r"([\w-]+)[-.:\[](\w+)\]?", mention.name):
        for node in producers.nodes(instance[1]) or producers.ending_in(instance[1]):
            if any(instance[2] in spans(block.marked) for block in node.purpose):
                yield node


def _later(
    chosen: list[tuple[Mention, Reference]], wanted: list[tuple[Mention, Reference]], found: list[Mention]
) -> Iterator[tuple[Reference, bool]]:
    earlier = {reference.producer for _, reference in chosen}
    for mention, reference in wanted:
        sentence = [m for m in found if m.sentence == mention.sentence]
        # In "`shop` gets them from `feed`", it is another node that asks.
        told = any(t.producer in earlier and m in sentence and not m.before.removeprefix("The ") for m, t in wanted)
        is_name = mention.quoted or not mention.name.isalpha() or _NOUN.match(mention.after)
        is_new = mention.sentence > chosen[0][0].sentence and reference.producer not in earlier
        if is_new and is_name and mention.asked_for and not told:
            facets = _facets(reference.producer, [reference], [replace(m, sentence=0) for m in sentence])
            yield from ((facet, bool(_PRONOUN.match(mention.before))) for facet in facets)


def misspelt_producer(draft: Draft, block: Block, producers: Producers) -> tuple[str, str] | None:
    """A name that stands where a producer's would, and the node that it is a slip for."""
    linked = {link.need.node for link in draft.links}
    for mention in mentions(block) if not _SETTING.search(block.plain) else ():
        name = mention.name.partition(".")[0].partition(":")[0]
        is_plural = singular(name) in map(singular, producers.by_name)
        is_source = mention.as_node or (mention.label and not is_plural)
        known = (
            producers.nodes(name) or producers.holders(name, draft) or name in draft.members or is_path(mention.name)
        )
        is_name = mention.quoted or (mention.as_node and " " not in name and not draft.links and not is_plural)
        unknown = is_name and mention.wanted and is_source and not known and not mention.as_facet
        if unknown and (meant := producers.misspelt(name, draft)) and meant not in linked:
            return name, meant
    return None


def locate(name: str, producers: Producers) -> Reference | None:
    """`node`, `node.facet` or `node: facet`, where `node` is known."""
    if name.endswith(SUFFIX):
        if len(in_file := producers.nodes(name)) == 1:
            return Reference(in_file[0])
        name = name.removesuffix(SUFFIX).rpartition("/")[2]
    cuts = [
        (name, ""),
        *((name[: m.start()], name[m.end() :]) for m in reversed(list(re.finditer(r"[./#]|: ?", name)))),
    ]
    for node, rest in cuts:
        # Compared loosely, `a.b` would be the node `a-b`.
        nodes = producers.nodes(node) if rest or node in producers.by_name or not re.search("[./:#]", node) else []
        if len(nodes) > 1:
            raise Ambiguous(node, nodes)
        if nodes:
            facet, _, item = rest.removeprefix("Maintains.").strip().partition(":")
            if rest and (name[len(node)] == "/" or _FILE.search(facet)) and not member_named(nodes[0], facet):
                return None  # a path, such as `report.md`
            return Reference(nodes[0], facet or ATOMIC, item)
    return next((Reference(producer) for producer in producers.nodes(name) if producer.contract.id == name), None)


def is_path(name: str) -> bool:
    return "/" in name or bool(_FILE.search(name))


def member_named(producer: Draft, name: str) -> str | None:
    members = producer.members
    return name if name in members else next((m for m in members if folded(m) == folded(name)), None)


def sole_holder(draft: Draft, name: str, producers: Producers, refused: set[Draft] | None = None) -> Reference | None:
    """The one other node with this facet or field. Of several, the one that emits to `draft`."""
    member, _, item = name.partition(":")
    holders = [held for held in producers.holders(member, draft) if held[0] not in (refused or ())]
    holders = [held for held in holders if held[0] in producers.emitters.get(draft, ())] or holders
    if len(holders) > 1:
        raise Ambiguous(member, [producer for producer, _ in holders])
    return next((Reference(p, member if member in p.members else ATOMIC, item.strip()) for p, member in holders), None)


def _as_node(mention: Mention, producers: Producers) -> Reference | None:
    if mention.quoted:
        return locate(mention.name, producers)
    # A plain word may be only a word. It counts where the grammar, or its own spelling, make it a name.
    name = mention.name
    spelt = "-" in name and name in producers.by_name
    if "." in name:
        reference = locate(name, producers)
        return reference if reference and member_named(reference.producer, reference.facet) else None
    nodes = producers.nodes(name)
    titled = " " in name and any(name == producer.contract.title for producer in nodes)
    is_name = mention.as_node or mention.label or spelt or titled
    return Reference(nodes[0]) if is_name and len(nodes) == 1 else None


def _most_explicit(named: list[tuple[Mention, Reference]]) -> list[tuple[Mention, Reference]]:
    nodes = {reference.producer for _, reference in named}
    # In "the `digest` facet of `summary`", `digest` is no node, even if one has that name.
    named = [
        (m, t)
        for m, t in named
        if not any(other is not t.producer and member_named(other, m.name) for other in nodes)
        or (m.as_node and not m.as_facet)
    ]
    if label := next((m for m, _ in named if m.label), None):
        # In "`report`: the prices, from `shop`", the label only happens to be a node's name.
        sourced = any(_is_source(m, label) for m, _ in named)
        named = [(m, t) for m, t in named if not (m.label and sourced)]
    for tier in (
        [(m, t) for m, t in named if m.maintainer and m.quoted],
        [(m, t) for m, t in named if m.quoted or m.label or (m.as_node and "-" in m.name)],
        named,
    ):
        # What follows the first name mostly explains, and names the nodes around this one as it does.
        chosen, asked = tier[:1], tier[:1]
        for mention, reference in tier[1:]:
            again = reference.producer is chosen[-1][1].producer
            if mention.adds_to(asked[-1][0]) or (again and mention.sentence == asked[-1][0].sentence):
                asked.append((mention, reference))
            if again or asked[-1][0] is mention:
                chosen.append((mention, reference))
        if chosen:
            return chosen
    return []


def _is_source(mention: Mention, label: Mention) -> bool:
    """Whether "from `node`" says where the labelled thing comes from."""
    if (
        not mention.quoted
        or mention.explains(label)
        or re.search(r"\b(?:and|plus|also|with)\b|;", mention.before, re.I)
    ):
        return False
    return bool(re.search(r"\b(?:from|source:) (?:the )?$", mention.before, re.IGNORECASE))


def _nearest_holders(facet: Mention, chosen: list[tuple[Mention, Reference]]) -> list[Draft]:
    """Where several of the producers have a facet, it belongs to the one named closest to it."""

    def distance(node: Mention) -> tuple[int, int]:
        gaps = (len(node.before) - len(facet.before), len(facet.after) - len(node.after))
        return abs(node.sentence - facet.sentence), min(map(abs, gaps))

    held = [(distance(m), t.producer) for m, t in chosen if member_named(t.producer, facet.name.partition(":")[0])]
    return [p for far, p in held if far == min(far for far, _ in held)] or [t.producer for _, t in chosen]


def _facets(producer: Draft, chosen: list[Reference], found: list[Mention]) -> list[Reference]:
    declared = [part.name for part in producer.facets]
    wanted = [
        Reference(producer, facet, t.item)
        for t in chosen
        if t.producer is producer and (facet := member_named(producer, t.facet))
    ]
    hinted, unwanted, lacks = [], set(), False
    for mention in found:
        name, _, item = mention.name.partition(":")
        if facet := member_named(producer, name):
            if not mention.wanted:
                unwanted.add(facet)
            elif mention.as_facet and (mention.quoted or facet in declared or mention.before.endswith("facet: ")):
                wanted.append(Reference(producer, facet, item.strip()))
            elif mention.quoted and facet in declared and mention.sentence == 0:
                hinted.append(Reference(producer, facet, item.strip()))
        elif mention.quoted and mention.after.startswith(" facet ") and mention.wanted and not hinted:
            lacks = True  # so the facets that follow are only examples of it
    whole = lacks or any(m.wanted and m.name.lower() in ("atomic", ATOMIC) for m in found)
    references = [] if _are_examples(producer, found) else wanted or ([] if whole else hinted)
    if not references and unwanted & set(declared) and not whole:
        references = [Reference(producer, facet) for facet in producer.members if facet not in unwanted]
    by_facet = {
        reference.facet: reference for reference in sorted(references, key=lambda reference: bool(reference.item))
    }
    return list(by_facet.values()) or [Reference(producer)]


def _are_examples(producer: Draft, found: list[Mention]) -> bool:
    """Whether the facets that a need names are only some of those it reads. One that is left out would go stale."""
    facets = {folded(part.name) for part in producer.facets}
    named = (m for m in found if m.wanted and (m.quoted or m.as_facet) and m.is_example)
    return any(folded(m.name.removeprefix(f"{producer.name}.")) in facets for m in named)


def _by_member(draft: Draft, found: list[Mention], producers: Producers, refused: set[Draft]) -> list[Reference]:
    opening = [m for m in found if m.wanted and m.sentence == 0]
    quoted = [m for m in opening if m.quoted]
    # "From `crm`" names a producer that is not here. Another with such a facet would be the wrong one.
    sources = [m for m in quoted if re.search(r"\b(?:from|by) (?:the )?$", m.before, re.IGNORECASE) and not m.as_facet]
    if any(not producers.holders(m.name.partition(":")[0], draft) for m in sources):
        return []
    for tier in (
        [m for m in quoted if m.as_facet],
        [m for m in opening if m.label and (m.quoted or m.name.islower())],
        [m for m in quoted if re.fullmatch(r"(?i)(?:(?:the|all|every|current|latest|live) )*", m.before)],
    ):
        if references := [reference for m in tier if (reference := sole_holder(draft, m.name, producers, refused))]:
            widened = (_facets(t.producer, [], found) if _are_examples(t.producer, found) else [t] for t in references)
            return list(dict.fromkeys(reference for some in widened for reference in some))
    return []
