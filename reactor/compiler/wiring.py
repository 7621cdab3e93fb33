"""Turns each need into subscriptions: by its exact form, by the names in its prose, or by asking."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from msgspec import structs
from networkx import ancestors, descendants

from reactor.compiler.directory import Directory, summary
from reactor.compiler.draft import Draft, Link
from reactor.compiler.fields import misspelt
from reactor.compiler.graph import graph_of
from reactor.compiler.maintains import ONLY_FORMS
from reactor.compiler.mentions import refuses
from reactor.compiler.oracle import Guess, Oracle, Question, excerpt
from reactor.compiler.resolve import (
    Ambiguous,
    Reading,
    Target,
    is_path,
    locate,
    member_named,
    misspelt_producer,
    read_need,
    sole_holder,
)
from reactor.compiler.scripts.given import label_of
from reactor.contract.markdown import CLOSE, OPEN, Block, unmark
from reactor.contract.needs import CLAUSES, NeedForm, need_form, needs_on
from reactor.contract.spelling import near_miss
from reactor.core.errors import Rejected, suggest
from reactor.core.plan import ATOMIC, Need, Origin
from reactor.rules.cel import expression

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
_GROUP = "ends in a nested bullet"
_LONE = re.compile(rf"{OPEN}[^{CLOSE}.]*{CLOSE}[.;]?")
_ASKS = re.compile(r"(?:this \w+ |it )?(?:subscribes? to|reads|requires|needs|depends on|from)\b", re.IGNORECASE)
_FAN_IN = re.compile(rf"\b(?:all|every|fans?[- ]in)\b[^.;,{OPEN}]*{OPEN}[^{CLOSE}]*:[<{{]", re.IGNORECASE)


@dataclass(slots=True)
class _Prose:
    """A need that is no exact form, with what code makes of it, and the links that it gave."""

    draft: Draft
    block: Block
    reading: Reading
    links: list[Link] = field(default_factory=list)

    def link(self, target: Target) -> None:
        self.links += filter(None, [_link(self.draft, self.block, target)])


async def wire(drafts: list[Draft], oracle: Oracle) -> None:
    """Exact forms and names come first, since what they wire tells which other producers would make a cycle."""
    directory = Directory(drafts)
    prose = [need for draft in drafts for need in _read_needs(draft, directory)]
    prose += [need for draft in drafts for need in _emitted(draft, directory)]
    graph = graph_of(drafts)
    for need in prose:
        draft, reading = need.draft, need.reading
        below = (
            {directory.by_name[name] for name in descendants(graph, draft.name)}
            if reading.later or not reading.targets
            else set()
        )
        for target, may_explain in reading.later:
            above = set().union(*(ancestors(graph, first.producer.name) for first in reading.targets))
            if target.producer not in below and not (may_explain and target.producer.name in above):
                need.link(target)
        if slip := misspelt_producer(draft, need.block, directory):
            draft.error("unsatisfied", need.block.line, f"there is no node `{slip[0]}`. Did you mean `{slip[1]}`?")
        elif not reading.targets:
            await _ask(draft, need.block, reading.refused | below | {draft}, directory, oracle)
        graph.add_edges_from((link.need.node, draft.name) for link in draft.links)
    for need in prose:
        await _confirm(need, directory, oracle)
    for draft in drafts:
        if draft.unwired and not draft.links and draft.contract.section("Requires"):
            _say_it_waits(draft)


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


def _read_needs(draft: Draft, directory: Directory) -> Iterator[_Prose]:
    pins = [b for b in draft.contract.section("Requires") if b.pinned and not draft.gateway]
    for block in [*_needs(draft), *pins]:
        try:
            form = need_form(block.marked, labelled=block.pinned)
            if form and (block.kind != "heading" or form.targets[0][1]):
                draft.unwired.append(excerpt(block.text, 120))
                _subscribe(draft, block, form, directory)
            elif block.pinned:
                raise Rejected(ONLY_FORMS)
            elif (reading := _reading(draft, block, directory)).own:
                if not draft.pinned:
                    draft.decide(
                        "wiring", "it reads its own prior truth, which needs no subscription", "guess", block.text
                    )
            else:
                draft.unwired.append(excerpt(block.text, 120))
                if not draft.pinned:
                    draft.pin("Requires")
                    yield (need := _Prose(draft, block, reading))
                    for target in reading.targets:
                        need.link(target)
        except Rejected as error:
            draft.error("bad_need", block.line, str(error))
        except Ambiguous as clash:
            first, *others = sorted(producer.name for producer in clash.producers)
            rivals = ", ".join(f"`{name}`" for name in others)
            remedy = f"Say which, as in: `{clash.name}` from `{first}`"
            draft.error("ambiguous", block.line, f"`{clash.name}` could come from `{first}` or {rivals}. {remedy}")


def _reading(draft: Draft, block: Block, directory: Directory) -> Reading:
    try:
        return read_need(draft, block, directory)
    except Ambiguous:
        if draft.pinned:  # its pins say which
            return Reading([], set())
        raise


def _emitted(draft: Draft, directory: Directory) -> Iterator[_Prose]:
    """A line of Emits that is only a node's name is an exact form."""
    for gateway, line in directory.emitters.get(draft, {}).items():
        if not any(link.need.node == gateway.name for link in draft.links):
            words, target = f"`{gateway.name}` emits to `{draft.name}`", Target(gateway)
            block = Block("bullet", draft.contract.line, words, words)
            need = _Prose(draft, block, Reading([target], set(), outright=frozenset([gateway])))
            need.link(target)
            if line.plain in (draft.name, draft.contract.id):
                draft.decide("wiring", f"subscribes to `{gateway.name}`", "stated", words)
            else:
                yield need


async def _confirm(need: _Prose, directory: Directory, oracle: Oracle) -> None:
    """In doubt a link stays, since a missed input leaves a truth stale. The model can refuse one that is only alike."""
    draft = need.draft
    for link in [link for link in need.links if link in draft.links]:
        producer = directory.by_name[link.need.node]
        guess = Guess("wiring", f"subscribes to `{link.need.name}`", need.block.text, exact_form(link.need))
        verdict = await oracle.confirm(draft, guess, Question(_CONFIRM, _offer(producer, need.block)))
        if verdict.word == "denied" and producer not in need.reading.outright:
            draft.links.remove(link)
            draft.decide(
                "wiring", f"does not subscribe to `{link.need.name}`", "model", guess.words, guess.pin, open=True
            )
        else:
            verdict.record(draft, guess)


def _offer(producer: Draft, need: Block) -> str:
    return f"Source: {producer.name}. {summary(producer)}\nWanted: {excerpt(need.plain, 400)}"


def _needs(draft: Draft) -> list[Block]:
    """A need is a bullet or a `####` heading, with what stands under it. Beside those, paragraphs only explain."""
    body = [block for block in draft.contract.section("Requires") if not block.pinned]
    body = [block for block in body if block.kind != "fence"] or [need for block in body for need in _fenced(block)]
    if body and draft.gateway:
        draft.warn("gateway_needs", body[0].line, "a gateway is fed from outside, so its Requires is not wired.")
        return []
    listed = any(block.kind != "paragraph" for block in body)
    needs: list[Block] = []
    for block in _wanted(body):
        last = needs[-1] if needs else None
        under = last and (last.kind == "heading" or block.depth > (block.kind == "bullet"))
        # Below a line that names a node, a lone name is one of its facets.
        member = last and _lists_members(last, block)
        if block.kind == "heading":
            needs.append(replace(block, marked=block.marked if OPEN in block.marked else OPEN + block.plain + CLOSE))
        elif _is_form(block) and not member:
            # Under a heading, the form is the need and the heading only its title.
            bare_title = last and last.kind == "heading" and ":" not in last.text
            parts = needs_on(block.marked)
            forms = [replace(block, marked=part, text=unmark(part)) for part in parts] if parts[1:] else [block]
            needs[len(needs) - bool(bare_title) :] = forms
        elif last and (under or member):
            needs[-1] = _joined(last, block)
        elif block.kind == "bullet" or not listed or (_ASKS.match(block.marked) and OPEN in block.marked):
            needs.append(block)
    return [need for need in needs if not re.match(r"(?:none|nothing|n/a)\b[.:]?(?:$| [—–(-]|\. )", need.plain.lower())]


def _wanted(body: list[Block]) -> Iterator[Block]:
    """Leaves out a line such as "Not subscribed:", and what is listed under it."""
    opener: Block | None = None
    for block in filter(lambda block: block.marked, body):
        if opener and block.kind != "heading" and (opener.kind == "heading" or block.depth > opener.depth):
            continue
        opens = (block.kind == "heading" or block.plain.endswith(":")) and refuses(block)
        opener = block if opens else None
        if not opens:
            yield block


def _lists_members(need: Block, below: Block) -> bool:
    if need.kind == "heading" or OPEN not in need.marked or not _LONE.fullmatch(below.marked):
        return False
    return below.depth > need.depth and (need.kind == "bullet" or need.plain.endswith(":") or need.info == _GROUP)


def _joined(need: Block, below: Block) -> Block:
    sibling = need.info == _GROUP and below.kind == "bullet"
    marked = f"{need.marked.rstrip('.;:,')}; " if sibling else f"{need.marked.rstrip(':')}: "
    return replace(
        need,
        text=f"{need.text.rstrip(':')}: {below.text}",
        marked=marked + below.marked,
        strong=need.strong + below.strong,
        links=need.links + below.links,
        info=_GROUP if below.kind == "bullet" else "",
    )


def _fenced(block: Block) -> Iterator[Block]:
    """Needs written as a YAML list, each read as a line of prose."""
    for entry in re.split(r"(?m)^- ", block.text)[1:]:
        words = ", ".join(line.strip() for line in entry.strip().splitlines())
        yield Block("bullet", block.line, words, words, depth=1)


def _is_form(block: Block) -> bool:
    try:
        return need_form(block.marked) is not None
    except Rejected:
        return True


def _subscribe(draft: Draft, block: Block, form: NeedForm, directory: Directory) -> None:
    for node, facet in form.targets:
        target = _exact(draft, block, form, node, facet, directory)
        if target and (link := _link(draft, block, target, form)):
            draft.decide("wiring", f"subscribes to `{link.need.name}`", "stated", block.text)


def _missing(draft: Draft, block: Block, form: NeedForm, cause: str, meant: str | None, hint: str) -> None:
    """What nothing provides may come from outside the project. A slip cannot, nor can items to pick from."""
    if meant or form.each or form.clauses:
        draft.error("unsatisfied", block.line, f"{cause} " + (f"Did you mean `{meant}`?" if meant else hint))
    else:
        draft.warn("unsatisfied", block.line, f"{cause} {hint}")


def _exact(draft: Draft, block: Block, form: NeedForm, node: str, facet: str, directory: Directory) -> Target | None:
    target = locate(node, directory)
    if not facet and (target is None or target.producer is draft):
        target = sole_holder(draft, node, directory) or target
    if target is None:
        stem = node if facet or is_path(node) else node.partition(".")[0]
        meant = directory.misspelt(stem, draft) or (None if facet else near_miss(node, directory.members(draft)))
        _missing(draft, block, form, f"nothing provides `{node}`.", meant, suggest(stem, directory.by_name))
        return None
    producer = target.producer
    if producer is draft:
        draft.warn("unsatisfied", block.line, "no node subscribes to itself. It is shown its prior truth anyway.")
        return None
    facet, _, item = facet.lstrip("# ").partition(":") if facet else (target.facet, "", target.item)
    if facet in (ATOMIC, "atomic") and facet not in producer.members:
        return Target(producer, ATOMIC, item)
    if member := member_named(producer, facet):
        return Target(producer, member, item)
    if producer.upserts and any(f.loose and f.name == facet for f in producer.top.fields):
        return Target(producer)
    if producer.by_model and not producer.facets and not producer.top.fields and facet:
        # Its contract names no member, so it is the subscription that says what the model must write.
        producer.decide("schema", f"it has `{facet}`, which `{draft.name}` reads", "default", "", f"`{facet}` (type)")
        producer.read_by_others.append(facet)
        return Target(producer, facet, item)
    hint = suggest(facet, producer.members)
    meant = misspelt(facet, producer.members)
    if (producer.python or producer.fold == "latest") and facet and not meant:
        # What a function returns, or evidence holds, need not be declared.
        if producer.members:
            draft.warn("undeclared", block.line, f"`{producer.name}` declares no facet `{facet}`. {hint}")
        return Target(producer, facet, item)
    if facet and not meant and producer.top.prose and not any(part.stated or part.prose for part in producer.facets):
        # The node is named outright, and its prose offers no facet to mistake this one for.
        draft.warn("undeclared", block.line, f"`{producer.name}` has no facet `{facet}`, so all of it is read. {hint}")
        return Target(producer)
    _missing(draft, block, form, f"`{producer.name}` has no facet `{facet}`.", near_miss(facet, producer.members), hint)
    return None


def _link(draft: Draft, block: Block, target: Target, form: NeedForm | None = None) -> Link | None:
    """None if the node has that input already. An exact form takes the place of what prose gave."""
    producer, facet, item = target
    stated = form or NeedForm()
    placeholder = bool(re.fullmatch(r"[<{].*[>}]", item))
    key = "" if placeholder else item
    if "by" in stated.clauses and not stated.each:
        raise Rejected("`by` makes one instance for each group. Start the need with `each`.")
    if key and stated.each:
        raise Rejected("`each` reads every item, so it cannot name one. Drop `each` or the key.")
    for cel in stated.clauses.values():
        if expression(cel).reads - {"item", "key"}:
            raise Rejected(f"`{cel}` can read only `item` and `key`. Subscribe to the rest, and test it in a field.")
    name = producer.name + ("" if facet == ATOMIC else f".{facet}") + (f":{key}" if key else "")
    each = stated.each or (placeholder and not _FAN_IN.search(block.marked))
    link = Link(Need(name, producer.name, facet, key, each, **stated.clauses), block, bool(form or item), bool(form))
    if earlier := next((other for other in draft.links if other.need.name == name), None):
        if form and earlier.exact and earlier.need != link.need:
            raise Rejected(
                f"`{name}` is already an input, on line {earlier.block.line}. A node reads each facet one way."
            )
        if block.pinned:  # pins give the order of the inputs
            draft.links.remove(earlier)
        elif form and not earlier.exact and (stated.each or stated.clauses):
            draft.links[draft.links.index(earlier)] = link
            return link
        else:
            return None
    draft.links.append(link)
    return link


def exact_form(need: Need) -> str:
    """By the name of its input, which may leave out a collection that is all that its node has."""
    facet = need.name[len(need.node) :].removeprefix(".")
    source = f"`{ATOMIC * facet.startswith(':')}{facet}` from `{need.node}`" if facet else f"`{need.node}`"
    clauses = (
        " " + written.replace("CEL", getattr(need, name)) for name, written in CLAUSES.items() if getattr(need, name)
    )
    return ("each " if need.each else "") + source + "".join(clauses)


def pin_needs(draft: Draft) -> None:
    """Every need from the first that prose gave, so that their order stays. A script knows one by its label."""
    first = next((n for n, link in enumerate(draft.links) if not link.exact), len(draft.links))
    for link in draft.links[first:]:
        label = label_of(link.block.text) if draft.scripted and not link.exact else ""
        draft.pin("Requires", (f"`{label}`: " if label else "") + exact_form(link.need))


async def _ask(draft: Draft, block: Block, refused: set[Draft], directory: Directory, oracle: Oracle) -> None:
    need = f"The contract `{draft.name}` needs: {excerpt(block.plain, 400)}"
    candidates = directory.shortlist(block.plain, refused)
    producer, is_open = None, False
    if candidates:
        listing = "\n".join(f"- {candidate.name}: {summary(candidate)}" for candidate in candidates)
        options = [*(candidate.name for candidate in candidates), _NONE]
        reply = await oracle.choose(draft, "wiring", _CHOOSE, f"Nodes:\n{listing}\n\n{need}", options)
        producer, is_open = directory.by_name.get(reply.value), reply.open
    if producer and not any(link.need.node == producer.name for link in draft.links):
        # A wrong producer is worse than none, so a choice must hold up when it is seen alone.
        reply = await oracle.choose(draft, "wiring", _CONFIRM, _offer(producer, block), ["yes", "no"])
        producer, is_open = producer if reply.value == "yes" else None, reply.open
        if producer and (link := _link(draft, block, Target(producer))):
            draft.decide("wiring", f"subscribes to `{producer.name}`", "model", block.text, exact_form(link.need))
    if producer is None:
        origin: Origin = "model" if candidates and not is_open else "default"
        draft.decide("wiring", "no node provides this", origin, block.text, "`facet` from `node`", open=is_open)
        cause = "no model was at hand to find its producer" if is_open else "no node provides this"
        example = f"`{candidates[0].name}`" if candidates else "`facet` from `node`"
        draft.warn("unsatisfied", block.line, f"{cause}. If one does, name it, as in: - {example}")
