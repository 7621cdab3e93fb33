"""Finding a producer by any name that people use for it, or by what it maintains."""

import math
import re
from collections import defaultdict
from functools import cached_property

from reactor.compiler.draft import Draft
from reactor.compiler.mentions import Mention, mentions
from reactor.compiler.prose import folded, singular, stems, words_of
from reactor.compiler.questions import excerpt
from reactor.contract.markdown import Block
from reactor.contract.parse import INTRO
from reactor.contract.spelling import near_miss

_SHORTLIST = 4


class Producers:
    def __init__(self, drafts: list[Draft]) -> None:
        self.by_name = {draft.name: draft for draft in drafts}
        self._by_id = {draft.contract.id: draft for draft in drafts if draft.contract.id}
        self._by_alias: dict[str, list[Draft]] = defaultdict(list)
        self._by_member: dict[str, list[tuple[Draft, str]]] = defaultdict(list)
        self._by_file: dict[str, list[Draft]] = defaultdict(list)
        self._by_last_word: dict[str, list[Draft]] = defaultdict(list)
        self.emitters: dict[Draft, dict[Draft, Block]] = defaultdict(dict)
        names = {name for draft in drafts for name in (draft.name, draft.contract.title) if len(name) > 1}
        self.names = sorted(names, key=lambda name: (-len(name), name))
        for draft in drafts:
            if not draft.contract.inline:
                self._by_file[draft.contract.file.rpartition("/")[2]].append(draft)
            for alias in {folded(name) for name in (draft.name, draft.contract.id, draft.contract.title)} - {""}:
                self._by_alias[alias].append(draft)
            if last := words_of(draft.name)[1:][-1:]:
                self._by_last_word[singular(last[0])].append(draft)
            for member in dict.fromkeys([*draft.members, *(f.path[0] for f in draft.top.fields)]):
                self._by_member[singular(folded(member))].append((draft, member))
        for draft in drafts:
            for block in draft.contract.section("Emits"):
                for subscriber in self._subscribers(draft, block):
                    self.emitters[subscriber].setdefault(draft, block)

    def _subscribers(self, gateway: Draft, block: Block) -> list[Draft]:
        """The first node that a line of Emits names, and those that it adds."""
        found: list[tuple[Mention, Draft]] = []
        for m in mentions(block, self.names):
            nodes = self.nodes(m.name) or self.nodes(m.name.partition(".")[0])
            listed = not m.sentence and re.search(r"(?:^|,|\band|\b[Ww]akes|[→>:])\s*$", m.before)
            is_name = (
                m.quoted or m.as_node or "-" in m.name or (listed and re.match(r" and |\s*(?:[^\w\s]|$)", m.after))
            )
            if not is_name or m.refused or len(nodes) != 1 or nodes[0].gateway or m.as_facet:
                continue
            if not found or m.adds_to(found[-1][0]) or (listed and m.before.endswith(", ")):
                found.append((m, nodes[0]))
        return [node for _, node in found if node is not gateway]

    def nodes(self, name: str) -> list[Draft]:
        """The nodes that go by a name. A name as it is written wins over an id, and both over a likeness."""
        exact = self.by_name.get(name) or self._by_id.get(name)
        return [exact] if exact else self._by_file.get(name.rpartition("/")[2]) or self._by_alias.get(folded(name), [])

    def ending_in(self, word: str) -> list[Draft]:
        """The nodes whose names have several words, of which this is the last."""
        return self._by_last_word.get(singular(word.casefold()), [])

    def misspelt(self, name: str, besides: Draft) -> str | None:
        """The node that `name` is a slip for."""
        return near_miss(name, self.by_name.keys() - {besides.name})

    def members(self, besides: Draft) -> set[str]:
        return {member for held in self._by_member.values() for holder, member in held if holder is not besides}

    def holders(self, member: str, besides: Draft) -> list[tuple[Draft, str]]:
        """The nodes that have such a facet or field, each with its own spelling of it."""
        found = [held for held in self._by_member.get(singular(folded(member)), ()) if held[0] is not besides]
        return [held for held in found if held[1] == member] or found

    def shortlist(self, words: str, excluded: set[Draft]) -> list[Draft]:
        """The few nodes that share the most with `words`, rare words counting most."""
        scores: dict[Draft, float] = defaultdict(float)
        for stem in sorted(stems(words)):
            holders = self._by_stem.get(stem, {})
            for draft, weight in holders.items():
                scores[draft] += weight * math.log(1 + len(self.by_name) / len(holders))
        ranked = sorted(scores, key=lambda draft: (-scores[draft], draft.name))
        ranked += [d for d in self.by_name.values() if d not in scores] if len(self.by_name) <= _SHORTLIST + 1 else []
        return [draft for draft in ranked if draft not in excluded][:_SHORTLIST]

    @cached_property
    def _by_stem(self) -> dict[str, dict[Draft, float]]:
        index: dict[str, dict[Draft, float]] = defaultdict(dict)
        for draft in self.by_name.values():
            for stem in stems(summary(draft)):
                index[stem][draft] = 1
            for stem in stems(" ".join([draft.name, *draft.members])):
                index[stem][draft] = 3
        return index


def summary(draft: Draft) -> str:
    """What a node is for, in a line."""
    contract = draft.contract
    about = " ".join(block.plain for block in contract.section("Goal") or contract.section(INTRO, "Description"))
    keeps = " ".join(block.plain for block in contract.section("Maintains", "Ensures") if block.kind != "fence")
    return f"{excerpt(about, 180)} Keeps: {excerpt(keeps, 180)}".strip()
