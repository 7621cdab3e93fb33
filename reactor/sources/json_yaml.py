"""From JSON, JSON Lines and YAML to items, each with its line."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from reactor.core.errors import EvidenceError, Rejected
from reactor.core.files import TextError
from reactor.core.jsontext import Lines, Place, WrittenFloat
from reactor.core.jsonvalue import MAX_DEPTH, Json, Object, normal
from reactor.core.yamltext import yaml_documents
from reactor.dataflow.declared import Converter
from reactor.dataflow.fold import is_envelope
from reactor.dataflow.gate import Gate
from reactor.dataflow.intake import Where
from reactor.sources.guide import Guide
from reactor.sources.items import Items, Unread

_value_at = json.JSONDecoder(parse_float=WrittenFloat).raw_decode
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep."
_SPACE = re.compile(r"\s*")
_COMMENT = r"/\*(?:[^*]++|\*(?!/))*+"
# The first group is kept: a string, or a comment that never ends.
_LOOSE = re.compile(rf'("(?:[^"\\\n]++|\\.)*+"?|{_COMMENT}\Z)|//.*|{_COMMENT}\*/|,(?=\s*+[\]}}])')


class _Document(NamedTuple):
    value: Json
    line_of: Callable[[Place], int]


class _Place(NamedTuple):
    """Finding lines takes longer than reading the items does, so it waits until one is asked for."""

    places: Callable[[], list[str]]
    number: int

    def __str__(self) -> str:
        return self.places()[self.number]


def json_items(source: str, name: str, guide: Guide, select: str | None) -> Items:
    unread: list[Unread] = []
    try:
        documents = _loose_json(source)
    except TextError as fault:
        documents, unread = _line_by_line(source, name) if has_json_lines(source) else ([], [])
        if not documents:
            raise fault from None
    return _items(documents, unread, name, guide, select)


def json_line_items(
    blocks: Callable[[], Iterator[str]], name: str, guide: Guide, select: str | None
) -> Iterator[Items]:
    """JSON Lines, a block of whole lines at a time. They are gone through twice if a value has to be converted."""

    def parsed() -> Iterator[tuple[list[_Document], list[Unread]]]:
        line = 1
        for block in blocks():
            try:
                yield _loose_json(block, line), []
            except TextError:
                yield _line_by_line(block, name, line)
            line += block.count("\n")

    every = (value for documents, _ in parsed() for value in _values(documents, [], name, select)[0])
    converter = Converter(guide.gate, every) if guide.gate else None
    for documents, unread in parsed():
        values, places = _values(documents, unread, name, select)
        found = as_declared(values, places, guide.gate, converter)
        yield Items(found.items, found.places, refused=unread + found.refused)


def has_json_lines(source: str) -> bool:
    """Whether its first lines show a document on each line, and not one that is spread over them."""
    lines = [line[0].strip() for line in islice(re.finditer(r"\S.*", source), 100)]
    whole = [line[0] + line[-1] in ("{}", "[]") for line in lines]
    return bool(lines) and lines[0] not in ("[", "{") and (whole[0] or sum(whole) * 2 >= len(whole))


def yaml_items(source: str, name: str, guide: Guide, select: str | None) -> Items:
    return _items([_Document(*document) for document in yaml_documents(source)], [], name, guide, select)


def select_in(document: Json, path: str, name: str) -> list[Json]:
    return [match.obj for match in _matches(document, path)]


def as_declared(
    values: Sequence[object], places: Sequence[Where], gate: Gate | None, converter: Converter | None = None
) -> Items:
    """With no `gate`, nothing is converted. A `converter` is that of a whole file, of which `values` are a piece."""
    converter, found = converter or (Converter(gate, values) if gate else None), Items([])
    for value, place in zip(values, places, strict=True):
        item, fault = value, None
        try:
            if gate and converter and isinstance(value, dict):
                if is_envelope(gate, value):
                    item = _good_members(converter, value, place, found.refused)
                else:
                    item, fault = converter.item(None, value)
            if not fault:
                found.items.append(normal(item))
                found.places.append(place)
        except Rejected as error:
            fault = str(error)
        if fault:
            found.refused.append(Unread(str(place), fault, _storable(item)))
    return found


def _good_members(converter: Converter, envelope: Object, place: Where, refused: list[Unread]) -> Object:
    """The envelope with only those. The others are added to `refused`."""
    kept: Object = {facet: [] for facet in envelope}
    for facet, members in envelope.items():
        for number, member in enumerate(members, 1):
            item, fault = converter.item(facet, member) if isinstance(member, dict) else (member, None)
            if fault:
                refused.append(Unread(f"{place}, `{facet}` item {number}", fault, {facet: [_storable(item)]}))
            else:
                kept[facet].append(item)
    return kept


def _storable(item: object) -> Object | None:
    """The members of an item that are JSON."""
    members: Object = {}
    for name, member in item.items() if isinstance(item, dict) else ():
        with suppress(Rejected):
            members |= normal({name: member})
    return members or None


def _items(documents: list[_Document], unread: list[Unread], name: str, guide: Guide, select: str | None) -> Items:
    if not documents:
        raise TextError("it holds nothing. Write `[]` to say that there are no items.")
    values, places = _values(documents, unread, name, select)
    if select and unread and not values and len(documents) == 1:
        raise EvidenceError(f"{unread[-1].cause} Nothing was stored.")
    found = as_declared(values, places, guide.gate)
    single = not (select or unread) and len(documents) == len(found.items) == 1 and isinstance(documents[0].value, dict)
    return Items(found.items, found.places, single, unread + found.refused)


def _values(
    documents: list[_Document], unread: list[Unread], name: str, select: str | None
) -> tuple[list[Json], list[_Place]]:
    """A document in which `select` finds nothing is added to `unread`."""
    values: list[Json] = []
    paths: list[tuple[_Document, Place]] = []
    for document in documents:
        try:
            selected = _selected(document.value, select, name) if select else [((), document.value)]
        except TextError as error:
            unread.append(Unread(f"{name}:{document.line_of(())}", str(error)))
            continue
        for at, value in selected:
            many = isinstance(value, list)
            values += value if many else [value]
            paths += [(document, (*at, n)) for n in range(len(value))] if many else [(document, at)]
    places = cache(partial(_places, name, paths))
    return values, [_Place(places, number) for number in range(len(values))]


def _places(name: str, paths: list[tuple[_Document, Place]]) -> list[str]:
    try:
        lines = [document.line_of(at) for document, at in paths]
    except RecursionError:  # finding an item's line takes a little more stack than reading it did
        lines = [document.line_of(()) for document, _ in paths]
    sharing = Counter(lines)
    return [f"{name}:{line}" + (f", item {n}" if sharing[line] > 1 else "") for n, line in enumerate(lines, 1)]


def _json(source: str, first_line: int = 1) -> list[_Document]:
    """One value, or several in a row."""
    documents, at, line = [], 0, first_line
    try:
        while (start := _SPACE.match(source, at).end()) < len(source):  # type: ignore[union-attr]
            line += source.count("\n", at, start)
            value, at = _value_at(source, start)
            documents.append(_Document(value, Lines(source[start:at], line).of))
            line += source.count("\n", start, at)
    except RecursionError:
        raise TextError(_TOO_DEEP, line) from None
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        line = first_line + source.rstrip().count("\n", 0, error.pos)
        raise TextError(f"this is not valid JSON ({cause}). Correct it, or say which format it is.", line) from None
    except ValueError:
        raise TextError("it holds a number of more than 309 digits.", line) from None
    return documents


def _loose_json(source: str, first_line: int = 1) -> list[_Document]:
    """Comments, and a comma before a closing bracket, are not JSON, but can mean only one thing."""
    with suppress(TextError):
        return _json(source, first_line)
    for _ in range(2):  # a comment may stand between the comma and the bracket
        source = _LOOSE.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), source)
    return _json(source, first_line)


def _line_by_line(source: str, name: str, first_line: int = 1) -> tuple[list[_Document], list[Unread]]:
    documents, unread = [], []
    for number, line in enumerate(source.split("\n"), first_line):
        try:
            documents += _json(line, number)
        except TextError as error:
            unread.append(Unread(f"{name}:{number}", str(error)))
    return documents, unread


def _selected(document: Json, path: str, name: str) -> list[tuple[Place, Json]]:
    found = [(tuple(match.parts), match.obj) for match in _matches(document, path)]
    # `$.rows[*]` on a real empty list has found that there are no rows.
    if not found and not (path.endswith("[*]") and select_in(document, path[:-3], name) == [[]]):
        members = f" Its members are: {', '.join(list(document)[:10])}." if isinstance(document, dict) else ""
        raise TextError(f"`{path}` finds nothing in {name}.{members}")
    return found


def _matches(document: Json, path: str) -> list[Any]:
    import jsonpath

    try:
        return list(jsonpath.finditer(path, [] if isinstance(document, str) else document, strict=True))
    except (jsonpath.JSONPathError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise EvidenceError(f"`{path}` is not a JSONPath: {cause}. Write it as in `$.items`.") from None
