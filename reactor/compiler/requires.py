"""How a Requires section is laid out: which of its lines are needs, and which only explain them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from reactor.compiler.draft import Draft
from reactor.compiler.mentions import refuses
from reactor.contract.markdown import CLOSE, OPEN, Block, unmark
from reactor.contract.needs import need_form, needs_on
from reactor.core.errors import Rejected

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
