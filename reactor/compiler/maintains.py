"""Reads a Maintains section: its facets and exact forms, with the prose set aside for later stages."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from reactor.compiler.draft import Claim, Draft, Field, Part
from reactor.contract import forms
from reactor.contract.markdown import CLOSE, OPEN, Block, unmark
from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.plan import Check, Path, Rule
from reactor.core.yamltext import load_yaml
from reactor.rules.cel import expression
from reactor.rules.schema import schema_fault

_NAME = rf"{OPEN}[^\W\d][\w.-]*{CLOSE}"
_LOOSE_FIELD = re.compile(rf"({_NAME}(?:\s*(?:[,/]|and)\s*{_NAME})*)\s*(?:\(([^()]*)\)\s*)?(?:[:—–-]\s.*|:|\.)?")
_OUTLINE = re.compile(rf"\b(?:is|are|shape|type):? {OPEN}\{{([^{CLOSE}]{{1,400}})\}}{CLOSE}", re.IGNORECASE)
_CLAIM = re.compile(r"(?:postconditions?|criteria|criterion)\b[^:]{0,120}:\s*(.*)", re.IGNORECASE)
_CLAIMS_FOLLOW = re.compile(r"\bpostconditions\b.*:$", re.IGNORECASE)
_BARE_RULE = re.compile(r"(?:(?:im)?material(?: everywhere)? ?:|keyed by) ?\w+(?:[_.]\w+)+\.?", re.IGNORECASE)


def read_maintains(draft: Draft) -> None:
    contract = draft.contract
    body = contract.section("Maintains", "Ensures")
    part = draft.parts[""] = Part("", body[0].line if body else contract.line)
    shown: list[Block] = []
    parents: list[Path] = []
    claims_below: int | None = None
    for block in body:
        if block.kind == "heading":
            part, claims_below = _open_facet(draft, block) if block.depth == 4 else part, None
            shown.append(block)
            continue
        del parents[max(block.depth - 1, 0) :]
        if claims_below is not None and block.kind == "bullet" and block.depth > claims_below:
            read_claim(draft, part, block)
            shown.append(block)
            continue
        claims_below = None
        try:
            if _read_block(draft, part, block, parents):
                shown.append(block)
        except Rejected as error:
            draft.error("bad_form", block.line, str(error))
        claim = _CLAIM.fullmatch(block.marked)
        if (claim and not claim[1]) or _CLAIMS_FOLLOW.search(block.marked):
            claims_below = block.depth
    for block in contract.section("Criteria", "Postconditions"):
        if block.kind in ("bullet", "paragraph"):
            read_claim(draft, draft.top, block)
    # A heading with nothing left under it is a facet that code computes.
    bare = [
        b
        for b, after in zip(shown, [*shown[1:], None], strict=False)
        if b.kind == "heading" and (not after or after.kind == "heading")
    ]
    kept = [b for b in shown if b not in bare or not draft.parts.get(_facet_name(b)[0], draft.top).fields]
    if kept:
        draft.words["Maintains"] = "\n".join(map(str, kept))


def trigger_forms(draft: Draft) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """The facet, names and line of each `entity` form, with one name, and of each `edge` form, with two."""
    facet = ""
    for block in draft.contract.section("Maintains", "Ensures"):
        if block.kind == "heading":
            facet = name if block.depth == 4 and (name := _facet_name(block)[0]) in draft.parts else facet
        elif block.kind != "fence":
            with suppress(Rejected):  # reported when it was first read
                if isinstance(form := forms.maintains_form(block.marked), forms.TriggerForm):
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
        draft.claims.append(Claim(unmark(text), block.line, part))


def _facet_name(heading: Block) -> tuple[str, str]:
    """A facet's name, and what follows a colon in it: `email:<id>` and `email:b1` are items of `email`."""
    name, _, item = re.split(r"(?<=\S) (?:\(|[—–-] )", heading.plain)[0].partition(":")
    return name.strip(), "" if item.startswith(" ") else item


def _open_facet(draft: Draft, heading: Block) -> Part:
    name, item = _facet_name(heading)
    if not name or name.startswith("@"):
        draft.error("bad_form", heading.line, "a facet needs a name, and it cannot start with `@`.")
        return draft.top
    part = draft.parts.setdefault(name, Part(name, heading.line))
    if item and not part.key:
        placeholder = re.fullmatch(r"[<{](\w+)[>}]", item)
        part.key = (placeholder[1] if placeholder else "id",)
        draft.decide("schema", f"`{name}` is a collection", "stated", str(heading), f"keyed by `{part.key[0]}`")
    return part


def _read_block(draft: Draft, part: Part, block: Block, parents: list[Path]) -> bool:
    """Says whether a model that renders needs to read the block."""
    if block.kind == "fence":
        _read_schema(draft, part, block)
        return True
    parent = parents[-1] if parents else ()
    form = forms.maintains_form(block.marked)
    parents.append(parent + form.path if isinstance(form, forms.FieldForm) else parent)
    if isinstance(form, forms.FieldForm):
        _add_field(draft, part, block, replace(form, path=parent + form.path))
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
            everywhere = form.kind == "immaterial everywhere"
            part.rules.append(
                (Rule(form.kind, part.path, path if everywhere else parent + path, form.step), block.line)
            )
        names = ", ".join(f"`{'.'.join(part.path + parent + path)}`" for path in form.paths)
        draft.decide("materiality", f"{names}: {form.kind}{f' {form.step}' if form.step else ''}", "stated", block.text)
    elif form is None:
        _read_prose(draft, part, block, parent)
    return form is None


def _read_prose(draft: Draft, part: Part, block: Block, parent: Path) -> None:
    if _CLAIM.fullmatch(block.marked):
        read_claim(draft, part, block)
        return
    loose = _LOOSE_FIELD.fullmatch(block.marked) if block.kind == "bullet" and block.depth == 1 else None
    # A bullet that points to the facets below names the whole truth, and is no member of it.
    if loose and not (not part.name and "####" in block.text):
        optional = "optional" in (loose[2] or "").lower()
        for name in forms.spans(loose[1]):
            if name not in part.field_names:
                part.fields.append(Field(parent + forms.as_path(name), block.text, block.line, optional=optional))
        if loose[2] and not optional and " " not in loose[2].strip():
            draft.warn(
                "unknown_type", block.line, f"`{loose[2]}` is not a type, so the line is read as prose. {_TYPES}"
            )
    elif outline := _OUTLINE.search(block.marked) if block.kind == "paragraph" else None:
        for name, written in re.findall(r"([^\W\d]\w*)\??\s*(:[^,]*)?(?:,|$)", re.sub(r"\{[^{}]*\}", "{}", outline[1])):
            if name not in part.field_names:
                part.fields.append(Field((name,), f"`{name}`{written}", block.line))
    elif _BARE_RULE.fullmatch(block.marked):
        draft.warn(
            "near_form", block.line, "this is read as prose. Put the field's name in backticks to make it exact."
        )
    part.prose.append(block)


_TYPES = "The types are string, number, integer, boolean, date, object, `one of a, b` and `list of T`."


def _add_field(draft: Draft, part: Part, block: Block, form: forms.FieldForm) -> None:
    if form.cel:
        expression(form.cel)
    earlier = next((declared for declared in part.fields if declared.path == form.path), None)
    if earlier is None:
        earlier = Field(form.path, block.text, block.line)
        part.fields.append(earlier)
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
