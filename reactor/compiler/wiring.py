"""Turns each need into subscriptions: by its exact form, by the names in its prose, or by asking."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs
from networkx import DiGraph, descendants, has_path

from reactor.compiler.draft import Draft, Link
from reactor.compiler.graph import graph_of
from reactor.compiler.maintains import ONLY_FORMS
from reactor.compiler.needs import exact_form, link_to, needs_of, subscribe
from reactor.compiler.producers import Producers, summary
from reactor.compiler.questions import Guess, Question, Questions, excerpt
from reactor.compiler.references import (
    Ambiguous,
    Reading,
    Reference,
    misspelt_producer,
    read_need,
)
from reactor.contract.markdown import Block
from reactor.contract.needs import need_form
from reactor.core.errors import Rejected
from reactor.core.plan import Origin

_NONE = "none of these"
_CHOOSE = f"""A contract needs some information, and other nodes each keep some.
Answer with the name of the node that keeps what the contract needs.
If it needs a setting, a file, or something that no listed node keeps, answer "{_NONE}"."""
_CONFIRM = """Say whether a source can supply what is wanted.

Source: stock. What is on the shelves, with the count for each product.
Wanted: how many of each product we have left
{"answer":"yes"}
Source: stock. What is on the shelves, with the count for each product.
Wanted: the opening hours of each shop
{"answer":"no"}
Source: grader. Each essay has a mark and a comment for the student.
Wanted: marks: the results for every essay
{"answer":"yes"}
Source: grader. Each essay has a mark and a comment for the student.
Wanted: pass_mark: the lowest mark that passes, set by the teacher
{"answer":"no"}
Source: roster. Who is on duty in each ward.
Wanted: the path of the file to write the report to
{"answer":"no"}"""


@dataclass(slots=True)
class _Prose:
    """A need that is no exact form, with what code makes of it, and the links that it gave."""

    draft: Draft
    block: Block
    reading: Reading
    links: list[Link] = field(default_factory=list)

    def link(self, reference: Reference) -> None:
        self.links += filter(None, [link_to(self.draft, self.block, reference)])


async def wire(drafts: list[Draft], questions: Questions) -> None:
    """Exact forms and names come first, since what they wire tells which other producers would make a cycle."""
    producers = Producers(drafts)
    prose = [need for draft in drafts for need in _read_needs(draft, producers)]
    prose += [need for draft in drafts for need in _emitted(draft, producers)]
    graph = graph_of(drafts)
    for need in prose:
        draft, reading = need.draft, need.reading
        for reference in _later(need, graph):
            need.link(reference)
        if slip := misspelt_producer(draft, need.block, producers):
            draft.error("unsatisfied", need.block.line, f"there is no node `{slip[0]}`. Did you mean `{slip[1]}`?")
        elif not reading.references:
            # Subscribing to a node that reads this one would make a cycle.
            below = {producers.by_name[name] for name in descendants(graph, draft.name)}
            await _find(need, reading.refused | below | {draft}, producers, questions)
        graph.add_edges_from((link.need.node, draft.name) for link in draft.links)
    for need in prose:
        await _confirm(need, producers, questions)
    for draft in drafts:
        if draft.unwired and not draft.links and draft.contract.section("Requires"):
            _say_it_waits(draft)


def _later(need: _Prose, graph: "DiGraph[str]") -> Iterator[Reference]:
    """The producers of later sentences, but for those that only feed the first, or that this node feeds."""
    for reference, may_explain in need.reading.later:
        name = reference.producer.name
        explains = may_explain and any(has_path(graph, name, first.producer.name) for first in need.reading.references)
        if not (explains or has_path(graph, need.draft.name, name)):
            yield reference


def _say_it_waits(draft: Draft) -> None:
    found = [
        d for d in draft.diagnostics if d.node == draft.name and d.code in ("unsatisfied", "bad_need", "ambiguous")
    ]
    waits = f"With nothing to read, `{draft.name}` waits."
    if not found:
        draft.warn("unsatisfied", draft.contract.section("Requires")[0].line, f"no node provides this. {waits}")
    elif found[-1].severity == "warning":
        at = draft.diagnostics.index(found[-1])
        draft.diagnostics[at] = structs.replace(
            found[-1], message=f"{found[-1].message.rstrip('.')}. {waits}".replace("?.", "?")
        )


def _read_needs(draft: Draft, producers: Producers) -> Iterator[_Prose]:
    pins = [b for b in draft.contract.section("Requires") if b.pinned and not draft.gateway]
    for block in [*needs_of(draft), *pins]:
        try:
            form = need_form(block.marked, labelled=block.pinned)
            if form and (block.kind != "heading" or form.targets[0][1]):
                draft.unwired.append(excerpt(block.text, 120))
                subscribe(draft, block, form, producers)
            elif block.pinned:
                raise Rejected(ONLY_FORMS)
            elif (reading := _reading(draft, block, producers)).own:
                if not draft.pinned:
                    draft.decide(
                        "wiring", "it reads its own prior truth, which needs no subscription", "guess", block.text
                    )
            else:
                draft.unwired.append(excerpt(block.text, 120))
                if not draft.pinned:
                    draft.pin("Requires")
                    yield (need := _Prose(draft, block, reading))
                    for reference in reading.references:
                        need.link(reference)
        except Rejected as error:
            draft.error("bad_need", block.line, str(error))
        except Ambiguous as clash:
            first, *others = sorted(producer.name for producer in clash.producers)
            rivals = ", ".join(f"`{name}`" for name in others)
            remedy = f"Say which, as in: `{clash.name}` from `{first}`"
            draft.error("ambiguous", block.line, f"`{clash.name}` could come from `{first}` or {rivals}. {remedy}")


def _reading(draft: Draft, block: Block, producers: Producers) -> Reading:
    try:
        return read_need(draft, block, producers)
    except Ambiguous:
        if draft.pinned:  # its pins say which
            return Reading([], set())
        raise


def _emitted(draft: Draft, producers: Producers) -> Iterator[_Prose]:
    """A line of Emits that is only a node's name is an exact form."""
    for gateway, line in producers.emitters.get(draft, {}).items():
        if not any(link.need.node == gateway.name for link in draft.links):
            words, reference = f"`{gateway.name}` emits to `{draft.name}`", Reference(gateway)
            block = Block("bullet", draft.contract.line, words, words)
            need = _Prose(draft, block, Reading([reference], set(), outright=frozenset([gateway])))
            need.link(reference)
            if line.plain in (draft.name, draft.contract.id):
                draft.decide("wiring", f"subscribes to `{gateway.name}`", "stated", words)
            else:
                yield need


async def _confirm(need: _Prose, producers: Producers, questions: Questions) -> None:
    """In doubt a link stays, since a missed input leaves a truth stale. The model can refuse one that is only alike."""
    draft = need.draft
    for link in [link for link in need.links if link in draft.links]:
        producer = producers.by_name[link.need.node]
        guess = Guess("wiring", f"subscribes to `{link.need.name}`", need.block.text, exact_form(link.need))
        confirmation = await questions.confirm(draft, guess, Question(_CONFIRM, _offer(producer, need.block)))
        named = producer in need.reading.outright or producer in producers.emitters.get(draft, ())
        if confirmation.word == "denied" and not named:
            draft.links.remove(link)
            draft.decide(
                "wiring", f"does not subscribe to `{link.need.name}`", "model", guess.words, guess.pin, open=True
            )
        else:
            confirmation.record(draft, guess)


def _offer(producer: Draft, need: Block) -> str:
    return f"Source: {producer.name}. {summary(producer)}\nWanted: {excerpt(need.plain, 400)}"


async def _find(need: _Prose, refused: set[Draft], producers: Producers, questions: Questions) -> None:
    """For a need that names no producer: those that its words imply, unless the model has picked already."""
    draft, block = need.draft, need.block
    candidates = producers.shortlist(block.plain, refused)
    listing = "\n".join(f"- {candidate.name}: {summary(candidate)}" for candidate in candidates)
    message = f"Nodes:\n{listing}\n\nThe contract `{draft.name}` needs: {excerpt(block.plain, 400)}"
    options = [*(candidate.name for candidate in candidates), _NONE]
    implied = [reference for reference in need.reading.implied if reference.producer not in refused]
    if implied and not questions.has_chosen(_CHOOSE, message, options):
        for reference in implied:
            need.link(reference)
        return
    producer, is_open = None, False
    if candidates:
        reply = await questions.choose(draft, "wiring", _CHOOSE, message, options)
        producer, is_open = producers.by_name.get(reply.value), reply.open
    if producer and not any(link.need.node == producer.name for link in draft.links):
        # A wrong producer is worse than none, so a choice must hold up when it is seen alone.
        reply = await questions.choose(draft, "wiring", _CONFIRM, _offer(producer, block), ["yes", "no"])
        producer, is_open = producer if reply.value == "yes" else None, reply.open
        if producer and (link := link_to(draft, block, Reference(producer))):
            draft.decide("wiring", f"subscribes to `{producer.name}`", "model", block.text, exact_form(link.need))
    if producer is None:
        origin: Origin = "model" if candidates and not is_open else "default"
        draft.decide("wiring", "no node provides this", origin, block.text, "`facet` from `node`", open=is_open)
        cause = "no model was at hand to find its producer" if is_open else "no node provides this"
        example = f"`{candidates[0].name}`" if candidates else "`facet` from `node`"
        draft.warn("unsatisfied", block.line, f"{cause}. If one does, name it, as in: - {example}")
