"""Turns each need into subscriptions: by its exact form, by the names in its prose, or by asking."""

import re
from collections.abc import Iterator
from dataclasses import replace

from networkx import descendants

from reactor.compiler.directory import Directory, summary
from reactor.compiler.draft import Draft, Link
from reactor.compiler.graph import graph_of
from reactor.compiler.mentions import refuses
from reactor.compiler.oracle import Oracle, excerpt
from reactor.compiler.resolve import Ambiguous, Target, locate, member_named, read_need, sole_holder
from reactor.contract.forms import NeedForm, need_form
from reactor.contract.markdown import CLOSE, OPEN, Block, unmark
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
_PLAIN = NeedForm((), each=False, where="", by="")
_GROUP = "ends in a nested bullet"
_SPAN = f"{OPEN}[^{CLOSE}]*{CLOSE}"
_LONE = re.compile(rf"{OPEN}[^{CLOSE}.]*{CLOSE}[.;]?")
_ANOTHER_FORM = re.compile(rf"(?:;|\. Also) (?:and )?(?=(?:each )?{_SPAN} from {_SPAN})")
_ASKS = re.compile(r"(?:this \w+ |it )?(?:subscribes? to|reads|requires|needs|depends on|from)\b", re.IGNORECASE)
_FAN_IN = re.compile(rf"\b(?:all|every|fans?[- ]in)\b[^.;,{OPEN}]*{OPEN}[^{CLOSE}]*:[<{{]", re.IGNORECASE)


async def wire(drafts: list[Draft], oracle: Oracle) -> None:
    directory = Directory(drafts)
    unresolved = []
    for draft in drafts:
        for block in _needs(draft):
            draft.unwired.append(excerpt(block.text, 120))
            try:
                if (refused := _resolve(draft, block, directory)) is not None:
                    unresolved.append((draft, block, refused))
            except Rejected as error:
                draft.error("bad_need", block.line, str(error))
            except Ambiguous as clash:
                first, *others = sorted(producer.name for producer in clash.producers)
                rivals = ", ".join(f"`{name}`" for name in others)
                remedy = f"Say which, as in: `{clash.name}` from `{first}`"
                draft.error("ambiguous", block.line, f"`{clash.name}` could come from `{first}` or {rivals}. {remedy}")
    for draft in drafts:
        for gateway in directory.emitters.get(draft, ()):
            if not any(link.need.node == gateway.name for link in draft.links):
                words = f"`{gateway.name}` emits to `{draft.name}`"
                _link(draft, Block("bullet", draft.contract.line, words, words), Target(gateway), "stated")
    graph = graph_of(drafts)
    for draft, block, refused in unresolved:
        # Subscribing to a node that reads this one would make a cycle.
        below = {directory.by_name[name] for name in descendants(graph, draft.name)}
        await _ask(draft, block, refused | below | {draft}, directory, oracle)
        graph.add_edges_from((link.need.node, draft.name) for link in draft.links)


def _needs(draft: Draft) -> list[Block]:
    """A need is a bullet or a `####` heading, with what stands under it. Beside those, paragraphs only explain."""
    body = draft.contract.section("Requires")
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
            parts = _ANOTHER_FORM.split(block.marked)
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


def _resolve(draft: Draft, block: Block, directory: Directory) -> set[Draft] | None:
    """Returns None once the need is dealt with, or else the nodes that the model must not be offered."""
    form = need_form(block.marked)
    if form and (block.kind != "heading" or form.targets[0][1]):
        for node, facet in form.targets:
            if target := _exact(draft, block, node, facet, directory):
                _link(draft, block, target, "stated", form)
        return None
    reading = read_need(draft, block, directory)
    for target in reading.targets:
        _link(draft, block, target, "stated")
    if reading.own:
        draft.unwired.pop()
        draft.decide("wiring", "it reads its own prior truth, which needs no subscription", "stated", block.text)
    return None if reading.targets or reading.own else reading.refused


def _exact(draft: Draft, block: Block, node: str, facet: str, directory: Directory) -> Target | None:
    target = locate(node, directory)
    if not facet and (target is None or target.producer is draft):
        target = sole_holder(draft, node, directory) or target
    if target is None:
        name = node if facet else node.partition(".")[0]
        draft.warn("unsatisfied", block.line, f"nothing provides `{name}`. {suggest(name, directory.by_name)}")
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
    if (producer.python or producer.fold == "latest") and facet:
        # What a function returns, or evidence holds, need not be declared.
        if producer.members:
            draft.warn("undeclared", block.line, f"`{producer.name}` declares no facet `{facet}`. {hint}")
        return Target(producer, facet, item)
    if facet and producer.top.prose and not any(part.stated or part.prose for part in producer.facets):
        # The node is named outright, and its prose offers no facet to mistake this one for.
        draft.warn("undeclared", block.line, f"`{producer.name}` has no facet `{facet}`, so all of it is read. {hint}")
        return Target(producer)
    draft.warn("unsatisfied", block.line, f"`{producer.name}` has no facet `{facet}`. {hint}")
    return None


def _link(draft: Draft, block: Block, target: Target, origin: Origin, form: NeedForm | None = None) -> None:
    producer, facet, item = target
    stated = form or _PLAIN
    placeholder = bool(re.fullmatch(r"[<{].*[>}]", item))
    key = "" if placeholder else item
    if stated.by and not stated.each:
        raise Rejected("`by` makes one instance for each group. Start the need with `each`.")
    if key and stated.each:
        raise Rejected("`each` reads every item, so it cannot name one. Drop `each` or the key.")
    for cel in filter(None, (stated.where, stated.by)):
        if expression(cel).reads - {"item", "key"}:
            raise Rejected(f"`{cel}` can read only `item` and `key`. Subscribe to the rest, and test it in a field.")
    name = producer.name + ("" if facet == ATOMIC else f".{facet}") + (f":{key}" if key else "")
    each = stated.each or (placeholder and not _FAN_IN.search(block.marked))
    need = Need(name, producer.name, facet, key, each, stated.where, stated.by)
    earlier = next((link for link in draft.links if link.need.name == name), None)
    if earlier and form and earlier.settled and earlier.need != need:
        raise Rejected(f"`{name}` is already an input, on line {earlier.block.line}. A node reads each facet one way.")
    if earlier is None:
        draft.links.append(Link(need, block, settled=bool(form or item)))
        draft.decide("wiring", f"subscribes to `{name}`", origin, block.text, "" if form else exact_form(need))


def exact_form(need: Need) -> str:
    facet = need.facet + (f":{need.key}" if need.key else "")
    source = f"`{need.node}`" if need.facet == ATOMIC else f"`{facet}` from `{need.node}`"
    return ("each " if need.each else "") + source + (f" by `{need.by}`" if need.by else "")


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
        message = f"Source: {producer.name}. {summary(producer)}\nWanted: {excerpt(block.plain, 400)}"
        reply = await oracle.choose(draft, "wiring", _CONFIRM, message, ["yes", "no"])
        producer, is_open = producer if reply.value == "yes" else None, reply.open
        if producer:
            _link(draft, block, Target(producer), "model")
    if producer is None:
        origin: Origin = "model" if candidates and not is_open else "default"
        draft.decide("wiring", "no node provides this", origin, block.text, "`facet` from `node`", open=is_open)
        cause = "no model was at hand to find its producer" if is_open else "no node provides this"
        cause += "" if draft.links else ", so the node waits"
        example = f"`{candidates[0].name}`" if candidates else "`facet` from `node`"
        draft.warn("unsatisfied", block.line, f"{cause}. If one does, name it, as in: - {example}")
