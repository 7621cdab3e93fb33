"""The needs under Requires: which lines are needs, the subscription that an exact form gives, and the way back."""

import re
from collections.abc import Iterator
from dataclasses import replace

from msgspec.structs import replace as replace_in

from reactor.compiler.draft import Draft, Link
from reactor.compiler.fields import misspelt
from reactor.compiler.mentions import refuses
from reactor.compiler.operators import MATCHES, checked
from reactor.compiler.producers import Producers
from reactor.compiler.references import (
    Reference,
    is_path,
    locate,
    member_named,
    sole_holder,
)
from reactor.contract.forms import label_of
from reactor.contract.markdown import CLOSE, OPEN, Block, unmark
from reactor.contract.needs import NeedForm, need_form, needs_on
from reactor.contract.spelling import near_miss
from reactor.core.errors import Rejected, suggest
from reactor.core.plan import ATOMIC, Need
from reactor.dataflow.operators import written

_FAN_IN = re.compile(rf"\b(?:all|every|fans?[- ]in)\b[^.;,{OPEN}]*{OPEN}[^{CLOSE}]*:[<{{]", re.IGNORECASE)
_GROUP = "ends in a nested bullet"
_LONE = re.compile(rf"{OPEN}[^{CLOSE}.]*{CLOSE}[.;]?")
_ASKS = re.compile(r"(?:this \w+ |it )?(?:subscribes? to|reads|requires|needs|depends on|from)\b", re.IGNORECASE)


def needs_of(draft: Draft) -> list[Block]:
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


def subscribe(draft: Draft, block: Block, form: NeedForm, producers: Producers) -> None:
    for node, facet in form.targets:
        reference = _exact(draft, block, form, node, facet, producers)
        if reference and (link := link_to(draft, block, reference, form)):
            draft.decide("wiring", f"subscribes to `{link.need.name}`", "stated", block.text)


def _missing(draft: Draft, block: Block, form: NeedForm, cause: str, meant: str | None, hint: str) -> None:
    """What nothing provides may come from outside the project. A slip cannot, nor can items to pick from."""
    if meant or form.each or form.clauses:
        draft.error("unsatisfied", block.line, f"{cause} " + (f"Did you mean `{meant}`?" if meant else hint))
    else:
        draft.warn("unsatisfied", block.line, f"{cause} {hint}")


def _exact(draft: Draft, block: Block, form: NeedForm, node: str, facet: str, producers: Producers) -> Reference | None:
    reference = locate(node, producers)
    if not facet and (reference is None or reference.producer is draft):
        reference = sole_holder(draft, node, producers) or reference
    if reference is None:
        stem = node if facet or is_path(node) else node.partition(".")[0]
        meant = producers.misspelt(stem, draft) or (None if facet else near_miss(node, producers.members(draft)))
        _missing(draft, block, form, f"nothing provides `{node}`.", meant, suggest(stem, producers.by_name))
        return None
    producer = reference.producer
    if producer is draft:
        draft.warn("unsatisfied", block.line, "no node subscribes to itself. It is shown its prior truth anyway.")
        return None
    facet, _, item = facet.lstrip("# ").partition(":") if facet else (reference.facet, "", reference.item)
    if facet in (ATOMIC, "atomic") and facet not in producer.members:
        return Reference(producer, ATOMIC, item)
    if member := member_named(producer, facet):
        return Reference(producer, member, item)
    if producer.upserts and any(f.loose and f.name == facet for f in producer.top.fields):
        return Reference(producer)
    if producer.by_model and not producer.facets and not producer.top.fields and facet:
        # Its contract names no member, so it is the subscription that says what the model must write.
        producer.decide("schema", f"it has `{facet}`, which `{draft.name}` reads", "default", "", f"`{facet}` (type)")
        producer.read_by_others.append(facet)
        return Reference(producer, facet, item)
    hint = suggest(facet, producer.members)
    meant = misspelt(facet, producer.members)
    if (producer.python or producer.fold == "latest") and facet and not meant:
        # What a function returns, or evidence holds, need not be declared.
        if producer.members:
            draft.warn("undeclared", block.line, f"`{producer.name}` declares no facet `{facet}`. {hint}")
        return Reference(producer, facet, item)
    if facet and not meant and producer.top.prose and not any(part.stated or part.prose for part in producer.facets):
        # The node is named outright, and its prose offers no facet to mistake this one for.
        draft.warn("undeclared", block.line, f"`{producer.name}` has no facet `{facet}`, so all of it is read. {hint}")
        return Reference(producer)
    _missing(draft, block, form, f"`{producer.name}` has no facet `{facet}`.", near_miss(facet, producer.members), hint)
    return None


def link_to(draft: Draft, block: Block, reference: Reference, form: NeedForm | None = None) -> Link | None:
    """None if the node has that input already. An exact form takes the place of what prose gave."""
    producer, facet, item = reference
    stated = form or NeedForm()
    placeholder = bool(re.fullmatch(r"[<{].*[>}]", item))
    key = "" if placeholder else item
    if key and stated.each:
        raise Rejected("`each` reads every item, so it cannot name one. Drop `each` or the key.")
    name = producer.name + ("" if facet == ATOMIC else f".{facet}") + (f":{key}" if key else "")
    each = stated.each or (placeholder and not _FAN_IN.search(block.marked))
    link = Link(Need(name, producer.name, facet, key, each, **stated.clauses), block, bool(form or item), bool(form))
    link.need = checked(link.need)
    if link.need.this and any(other.need.name == name and not other.need.this for other in draft.links):
        link.need = replace_in(link.need, name=(name := name + MATCHES))
    if earlier := next((other for other in draft.links if other.need.name == name), None):
        if form and earlier.exact and earlier.need != link.need:
            raise Rejected(
                f"`{name}` is already an input, on line {earlier.block.line}. A node reads each facet one way."
            )
        if block.pinned:  # pins give the order of the inputs
            draft.links.remove(earlier)
        elif form and not earlier.exact:
            draft.links[draft.links.index(earlier)] = link
            return link
        else:
            return None
    draft.links.append(link)
    return link


def exact_form(need: Need) -> str:
    """By the name of its input, which may leave out a collection that is all that its node has."""
    name = need.name.removesuffix(MATCHES) if need.this and f".{need.facet}" != MATCHES else need.name
    facet = name[len(need.node) :].removeprefix(".")
    source = f"`{ATOMIC * facet.startswith(':')}{facet}` from `{need.node}`" if facet else f"`{need.node}`"
    return ("each " if need.each else "") + source + written(need)


def pin_needs(draft: Draft) -> None:
    """Every need from the first that prose gave, so that their order stays. A script knows one by its label."""
    first = next((n for n, link in enumerate(draft.links) if not link.exact), len(draft.links))
    for link in draft.links[first:]:
        label = label_of(link.block.text) if draft.scripted and not link.exact else ""
        draft.pin("Requires", (f"`{label}`: " if label else "") + exact_form(link.need))
