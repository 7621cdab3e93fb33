"""Fields that a contract names without a type: in a bullet, or in a shape such as `{ id, lines: [{ sku }], note? }`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from reactor.compiler.draft import Draft, Field, Part
from reactor.contract import forms
from reactor.contract.markdown import CLOSE, OPEN, Block
from reactor.core.jsonvalue import Object
from reactor.core.plan import Path

_NAME = rf"{OPEN}[^\W\d][\w.-]*{CLOSE}"
_LOOSE_FIELD = re.compile(rf"({_NAME}(?:\s*(?:[,/]|and)\s*{_NAME})*)\s*(?:\(([^()]*)\)\s*)?(?:[:—–=-]\s(.*)|:|\.)?")
_SHAPE = rf"{OPEN}(\[? ?\{{[^{CLOSE}]{{1,800}}\}} ?(?:\]|\[\])?){CLOSE}"
# After "the" and a few words, a shape is still the field's own. After "each" or "per", it is that of an entry.
_SHAPE_OF_FIELD = re.compile(rf"(?:(?:an?|the) )?(?:\w+ )??(list of |(?:current|latest|object|record) )?{_SHAPE}", re.I)
_SHAPE_OF_PART = re.compile(rf"(?:^|\b(?:is|are|shape|type):? |(: ))(?=.\{{){_SHAPE}", re.IGNORECASE)
_LISTS_MEMBERS = re.compile(
    rf"(?:the |(each |every )(?:\w+ (?:of|in) )?|(?:the )?(?:members|fields) of )?({_NAME})(?: \w+)?"
    r"(?: (?:has|have|holds|contains|carries|with)(?: [\w ]{1,30})?)?:",
    re.IGNORECASE,
)
_KNOWN_TYPES = (
    "The types are string, number, integer, boolean, date, object, `one of a, b`, `quote of` and `list of T`, "
    "each with `, optional` or without. Put any other words after a colon."
)


@dataclass(frozen=True, slots=True)
class _Member:
    """`written` is what follows its colon. The shape itself is the member with no path."""

    path: Path
    written: str
    optional: bool = False

    @property
    def is_list(self) -> bool:
        return self.written.startswith("[") or self.written.endswith("[]")


def holder_of(draft: Draft, part: Part, paragraph: Block) -> Path:
    """The field whose members the bullets after this paragraph describe, as they do after "`brief` has:"."""
    match = None if draft.gateway else _LISTS_MEMBERS.fullmatch(paragraph.marked)
    if not match or (path := forms.as_path(match[2][1:-1])) == part.path or path[0] in draft.parts:
        return ()
    if not (field := _find(part, path)) and not part.name and not match[1]:
        part.fields.append(field := Field(path, paragraph.text, paragraph.line))
    return path if field else ()


def outline(part: Part, path: Path) -> Path:
    """Where a field stands, given that a shape above may have named it as a member."""
    inside = [f.path for f in part.fields if f.outlined and not f.described and f.path[-len(path) :] == path]
    return path if _find(part, path) or len(inside) != 1 else inside[0]


def read_loose(draft: Draft, part: Part, block: Block, parent: Path) -> Path:
    """Declares the fields that a line of prose names. Returns the field that a bullet under it would belong to."""
    loose = _LOOSE_FIELD.fullmatch(block.marked) if block.kind == "bullet" else None
    # A bullet that points to the facets below names the whole truth, and is no member of it.
    if not loose or (not part.name and "####" in block.text):
        shape = _SHAPE_OF_PART.search(block.marked) if block.kind == "paragraph" else None
        # A model's facet is given its shape whole, since it may be that of each entry in a list.
        if shape and (draft.gateway or not part.name or re.search(r"\b(?:is|are|shape|type)\b", shape[0], re.I)):
            _declare_members(part, block, (), shape[2])
        return parent
    optional, names = "optional" in (loose[2] or "").lower(), forms.spans(loose[1])
    paths = [parent + path if parent else outline(part, path) for path in map(forms.as_path, names)]
    holder = _find(part, parent)
    for path in paths:
        if known := _find(part, path):
            known.words, known.described = known.words if known.described else block.text, True
        # Under a field of any other type, a nested bullet is as likely to list its values.
        elif block.depth == 1 or (holder and holder.schema and "object" in str(holder.schema)):
            if ".".join(path) not in part.field_names:
                part.fields.append(Field(path, block.text, block.line, optional=optional))
        else:
            return parent
    warn_of_lost_type(draft, block)
    if len(paths) == 1 and (shape := _SHAPE_OF_FIELD.match(loose[3] or "")):
        listed = (shape[1] or "").lower() == "list of " and shape[2][0] == "{"
        _declare_members(part, block, paths[0], f"[{shape[2]}]" if listed else shape[2])
    return paths[0] if len(paths) == 1 and not draft.gateway else parent


def warn_of_lost_type(draft: Draft, block: Block) -> None:
    if written := forms.lost_type(block.marked):
        draft.warn("unknown_type", block.line, f"`{written}` is not a type, so it is read as prose. {_KNOWN_TYPES}")


def _declare_members(part: Part, block: Block, holder: Path, shape: str) -> None:
    for member in _members(shape, holder):
        if member.path and not _find(part, member.path) and ".".join(member.path) not in part.field_names:
            words = f"`{member.path[-1]}`" + (f": {member.written}" if member.written else "")
            top = not holder and len(member.path) == 1
            part.fields.append(Field(member.path, words, block.line, None, member.optional, "", True, described=top))
        if member.is_list and (field := _find(part, member.path)):
            field.listed = True


def _members(written: str, path: Path = (), optional: bool = False) -> Iterator[_Member]:
    """The shape and all that stands in it, each before its own members."""
    yield _Member(path, written := written.strip(), optional)
    braces = re.fullmatch(r"\[?\s*\{(.*)\}\s*(?:\]|\[\])?", written)
    for entry in _entries(braces[1]) if braces and len(path) < 8 else ():
        if named := re.fullmatch(r"\s*([^\W\d]\w*)(\?)?\s*(?::(.*))?", entry):
            yield from _members(named[3] or "", (*path, named[1]), bool(named[2]))


def _entries(inside: str) -> Iterator[str]:
    depth = start = 0
    for at, sign in enumerate(inside + ","):
        depth += (sign in "{[(") - (sign in "}])")
        if sign == "," and not depth:
            yield inside[start:at]
            start = at + 1


def _find(part: Part, path: Path) -> Field | None:
    return next((field for field in part.fields if field.path == path), None)


def holder_schema(part: Part, field: Field) -> Object | None:
    """The type of a field that has members."""
    inside = (other for other in part.fields if other.path[:-1] == field.path)
    if any(other.outlined or f"`{other.name}`" not in other.words for other in inside):
        return {"type": "array", "items": {"type": "object"}} if field.listed else {"type": "object"}
    return None


def place_rules(draft: Draft) -> None:
    """A rule may call a field that a shape names by its own name, without those of the fields that hold it."""
    for part in draft.parts.values():
        placed = []
        for rule, line in part.rules:
            paths = [] if rule.kind == "immaterial everywhere" else outlined_as(draft, part, rule.path)
            placed += [(replace(rule, path=path), line) for path in paths or [rule.path]]
        part.rules = placed


def outlined_as(draft: Draft, part: Part, name: Path) -> list[Path]:
    """The members of shapes that `name` could mean, unless it is a path from the part itself."""
    paths = field_paths(draft, part)
    if not name or any(path[0] == name[0] for path in paths) or (not part.name and name[0] in draft.parts):
        return []
    outlined = {(*holder.path, *f.path) for holder, f in draft.fields() if f.outlined}
    return [path for path in paths if path[-len(name) :] == name and part.path + path in outlined]


def field_paths(draft: Draft, part: Part) -> list[Path]:
    """A facet's fields may also be named above it, in its shape."""
    above = [f.path[1:] for f in draft.top.fields if part.name and f.outlined and f.path[0] == part.name and f.path[1:]]
    return [*(f.path for f in part.fields), *above]
