"""Reads a Maintains section: its facets and exact forms, with the prose set aside for later stages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from reactor.compiler.draft import Draft, Field, Part, Postcondition
from reactor.compiler.shapes import holder_of, outline, read_loose, warn_of_lost_type
from reactor.contract import forms
from reactor.contract.markdown import CLOSE, OPEN, Block, unmark
from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.plan import Check, Path, Rule
from reactor.core.yamltext import load_yaml
from reactor.dataflow.cel import expression
from reactor.dataflow.schema import schema_fault

_CLAIM = re.compile(r"(?:postconditions?|criteria|criterion)\b[^:]{0,120}:\s*(.*)", re.IGNORECASE)
_CLAIMS_FOLLOW = re.compile(r"\bpostconditions\b.*:$", re.IGNORECASE)
_BARE_RULE = forms.form(r"(?:im)?material(?: everywhere)? ?: ?(?:\w+(?:[_.]\w+)+|CODES(?:,| and) \w+)\.?")
_BARE_KEY = forms.form(r"(?:primary )?key ?: ?CODE\.?")
_SHORT_LINE = 8  # words. A longer paragraph is English, however it starts
ONLY_FORMS = "only exact forms stand among the pins. Move this above the line that starts with “Pinned”."


def read_maintains(draft: Draft) -> None:
    contract = draft.contract
    body = contract.section("Maintains", "Ensures")
    part = draft.parts[""] = Part("", body[0].line if body else contract.line)
    shown: list[Block] = []
    parents: list[Path] = []
    claims_below: int | None = None
    holder: Path = ()
    for block in body:
        if block.kind == "heading":
            part, claims_below, holder = _open_facet(draft, block) if block.depth == 4 else part, None, ()
            shown.append(block)
            continue
        del parents[max(block.depth - 1, 0) :]
        if claims_below is not None and block.kind == "bullet" and block.depth > claims_below and not block.pinned:
            read_claim(draft, part, block)
            shown.append(block)
            continue
        claims_below = None
        try:
            if block.pinned:
                shown += [block] * _read_pin(draft, part, block)
                continue
            holder = holder if block.depth else holder_of(draft, part, block)
            if _read_block(draft, part, block, parents, holder):
                shown.append(block)
        except Rejected as error:
            draft.error("bad_form", block.line, str(error))
        claim = _CLAIM.fullmatch(block.marked)
        if (claim and not claim[1]) or _CLAIMS_FOLLOW.search(block.marked):
            claims_below = block.depth
    for facet in draft.facets:
        _computed_collection(draft, facet)
        facet.optional = any(f.optional and f.schema is not None and f.path == facet.path for f in draft.top.fields)
    for block in contract.section("Criteria", "Postconditions"):
        if block.kind in ("bullet", "paragraph"):
            read_claim(draft, draft.top, block)
    # A heading with nothing left under it is a facet that code computes.
    bare = [
        b
        for b, after in zip(shown, [*shown[1:], None], strict=False)
        if b.kind == "heading" and (not after or after.kind == "heading")
    ]
    kept = [b for b in shown if b not in bare or not draft.parts.get(facet_name(b)[0], draft.top).fields]
    if kept:
        draft.words["Maintains"] = "\n".join(map(str, kept))


def _computed_collection(draft: Draft, part: Part) -> None:
    """Under `keyed by`, a computed field with its facet's name is the collection, unless it is one of each item.

    That is told by what it reads of `item`: only what the facet declares.
    """
    named = next((f for f in part.fields if f.cel and f.path == part.path), None)
    if named and part.key:
        cel, declared = expression(named.cel), {f.path[0] for f in part.fields if not f.cel}
        read = cel.members_of("item")
        of_items = draft.gateway or (declared and read is not None and read <= {*declared, part.key[0]})
        if not (of_items and cel.reads & {"item", "key"}):
            part.cel = named.cel
            part.fields.remove(named)


def trigger_forms(draft: Draft) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """The facet, names and line of each `entity` form, with one name, and of each `edge` form, with two."""
    facet = ""
    for block in draft.contract.section("Maintains", "Ensures"):
        if block.kind == "heading":
            facet = name if block.depth == 4 and (name := facet_name(block)[0]) in draft.parts else facet
        elif block.kind != "fence":
            with suppress(Rejected):  # reported when it was first read
                for form in map(forms.maintains_form, forms.forms_on(block.marked)):
                    if isinstance(form, forms.TriggerForm):
                        yield from ((facet, names, block.line) for names in form.declared)


def read_claim(draft: Draft, part: Part, block: Block) -> None:
    """A line that is a postcondition by its place: CEL if it is one code span, else prose."""
    text = claim[1] if (claim := _CLAIM.fullmatch(block.marked)) else block.marked
    if re.fullmatch(f"{OPEN}[^{CLOSE}]+{CLOSE}[.;]?", text):
        try:
            _add_check(draft, part, block, forms.spans(text)[0])
        except Rejected as error:
            draft.error("bad_form", block.line, str(error))
    elif text:
        draft.claims.append(Postcondition(unmark(text), block.line, part))


def facet_name(heading: Block) -> tuple[str, str]:
    """A facet's name, and what follows a colon in it: `email:<id>` and `email:b1` are items of `email`."""
    name, _, item = re.split(r"(?<=\S) (?:\(|[—–-] )", heading.plain)[0].partition(":")
    return name.strip(), "" if item.startswith(" ") else item


def _open_facet(draft: Draft, heading: Block) -> Part:
    name, item = facet_name(heading)
    if not name or name.startswith("@"):
        draft.error("bad_form", heading.line, "a facet needs a name, and it cannot start with `@`.")
        return draft.top
    part = draft.parts.setdefault(name, Part(name, heading.line))
    if item and not part.key:
        placeholder = re.fullmatch(r"[<{](\w+)[>}]", item)
        part.key = (placeholder[1] if placeholder else "id",)
        draft.decide("schema", f"`{name}` is a collection", "stated", str(heading), f"keyed by `{part.key[0]}`")
    return part


def _read_pin(draft: Draft, part: Part, block: Block) -> bool:
    """A pin repeats the words above it, so a model is shown only one to which the author has added a description."""
    form = forms.maintains_form(block.marked)
    if isinstance(form, forms.CheckForm):
        expression(form.cel)
        draft.pinned_checks.append(Check(form.cel, form.cel, part.name))
    elif form or block.kind == "fence":
        _read_block(draft, part, block, [], ())
    else:
        raise Rejected(ONLY_FORMS)
    if isinstance(form, forms.FieldForm) or block.kind == "fence":
        draft.decisions[-1:] = [structs.replace(made, pin=block.text.strip()) for made in draft.decisions[-1:]]
    return isinstance(form, forms.FieldForm) and not form.cel and not block.marked.endswith(")")


def _read_block(draft: Draft, part: Part, block: Block, parents: list[Path], holder: Path) -> bool:
    """Says whether a model that renders needs to read the block. `holder` is the field whose members are listed."""
    if block.kind == "fence":
        _read_schema(draft, part, block)
        return True
    parent = parents[-1] if parents else holder
    parents.append(parent)
    lines = [replace(block, marked=one, text=unmark(one)) for one in forms.forms_on(block.marked)]
    return any([_read_line(draft, part, line, parent, parents) for line in (lines if lines[1:] else [block])])  # noqa: C419


def _read_line(draft: Draft, part: Part, block: Block, parent: Path, parents: list[Path]) -> bool:
    form = forms.maintains_form(block.marked)
    if isinstance(form, forms.FieldForm):
        parents[-1] = parent + form.path if parent or block.pinned or form.cel else outline(part, form.path)
        _add_field(draft, part, block, replace(form, path=parents[-1]))
        part.remarks += [] if block.pinned else [block]
        return not form.cel
    if isinstance(form, forms.CheckForm):
        _add_check(draft, part, block, form.cel)
        return True
    if isinstance(form, forms.KeyForm):
        part.key, part.key_stated = form.path, True
        draft.decide("schema", f"`{part.name or 'items'}` is keyed by `{'.'.join(form.path)}`", "stated", block.text)
        return True
    if isinstance(form, forms.LatestForm):
        if part.latest:
            raise Rejected(f"line {part.latest[1]} already says what is latest. Keep one of the two.")
        part.latest = form.path, block.line
        order = f"by `{'.'.join(form.path)}`" if form.path else "as they arrive"
        draft.decide("fold", f"the versions of `{part.name or draft.name}` are ordered {order}", "stated", block.text)
    elif isinstance(form, forms.RuleForm):
        for path in form.paths:
            if form.kind == "immaterial everywhere" and len(path) > 1:
                raise Rejected("`immaterial everywhere` takes bare names. For one path, write `immaterial:`.")
            path = path if form.kind == "immaterial everywhere" else parent + path
            itself = form.kind == "unordered" and path == part.path and (part.schema or {}).get("type") == "array"
            part.rules.append((Rule(form.kind, part.path, () if itself else path, form.step), block.line))
        names = ", ".join(f"`{'.'.join(part.path + parent + path)}`" for path in form.paths)
        draft.decide("materiality", f"{names}: {form.kind}{f' {form.step}' if form.step else ''}", "stated", block.text)
    elif form is None:
        parents[-1] = _read_prose(draft, part, block, parent)
    return form is None


def _read_prose(draft: Draft, part: Part, block: Block, parent: Path) -> Path:
    """Returns the field that a bullet under this one would belong to."""
    if block.kind == "bullet" or len(block.marked.split()) <= _SHORT_LINE:
        forms.require_prose(block.marked)
    if _CLAIM.fullmatch(block.marked):
        read_claim(draft, part, block)
        return parent
    if _BARE_RULE.fullmatch(block.marked):
        draft.warn(
            "near_form", block.line, "this is read as prose. Put the field's name in backticks to make it exact."
        )
    elif _BARE_KEY.fullmatch(block.marked):
        draft.warn("near_form", block.line, "this is read as prose, and sets no key. Write `` keyed by `field` ``.")
    part.prose.append(block)
    return read_loose(draft, part, block, parent)


def _add_field(draft: Draft, part: Part, block: Block, form: forms.FieldForm) -> None:
    if form.cel:
        expression(form.cel)
        warn_of_lost_type(draft, block)
    earlier = next((declared for declared in part.fields if declared.path == form.path), None)
    if earlier is None:
        earlier = Field(form.path, block.text, block.line)
        part.fields.append(earlier)
    elif earlier.outlined and not earlier.described:
        earlier.words, earlier.described = block.text, True
    elif (earlier.cel and form.cel) or (earlier.schema is not None and form.schema is not None):
        raise Rejected(f"`{earlier.name}` is already declared on line {earlier.line}. Keep one of the two.")
    earlier.cel, earlier.optional = earlier.cel or form.cel, earlier.optional or form.optional
    earlier.schema = earlier.schema if form.schema is None else form.schema
    how = "is computed" if form.cel else "is declared"
    draft.decide("schema", f"`{'.'.join(part.path + form.path)}` {how}", "stated", block.text)


def _add_check(draft: Draft, part: Part, block: Block, cel: str) -> None:
    if not expression(cel).reads:
        raise Rejected(f"`{cel}` reads nothing, so it checks nothing. Fields are under `truth`, as in `truth.count`.")
    draft.checks.append(Check(cel, cel, part.name))
    draft.decide("check", f"`{cel}` is checked by code", "stated", block.text)


def _read_schema(draft: Draft, part: Part, block: Block) -> None:
    if block.info not in ("yaml", "yml", "json") or not re.search(r'^\W*schema"?\s*:', block.text, re.MULTILINE):
        return
    try:
        loaded = load_yaml(block.text)
    except TextError as error:
        draft.error("bad_schema", block.line + error.line, str(error))
        return
    if not isinstance(loaded, dict) or "schema" not in loaded:
        return
    schema = loaded["schema"]
    if fault := schema_fault(schema) if isinstance(schema, dict) else "it must be a mapping":
        draft.error("bad_schema", block.line, f"this is not a JSON Schema: {fault}.")
    else:
        part.schema = schema
        draft.decide("schema", f"`{part.name or draft.name}` has its own JSON Schema", "stated", "schema:")
