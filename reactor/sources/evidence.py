"""Evidence as people save it: which format a file is in, and the items that it holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from reactor.core.errors import EvidenceError, suggest
from reactor.core.files import NAME_THE_ENCODING, TextError, decode_text, unfenced
from reactor.sources.documents import as_declared, json_items, yaml_items
from reactor.sources.guide import Guide
from reactor.sources.items import Items
from reactor.sources.tables import looks_like_table, read_table, split_rows

SIZE_LIMIT = 64 << 20


@dataclass(frozen=True)
class _File:
    data: bytes
    name: str
    guide: Guide
    select: str | None
    encoding: str | None

    @cached_property
    def text(self) -> str:
        if self.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"\x1f\x8b")):
            raise TextError("this is a workbook, document or archive, and not text. Save it as CSV, JSON or text.")
        text = decode_text(self.data, self.encoding, NAME_THE_ENCODING).rstrip("\x1a")
        if not text.strip():
            raise TextError("it is empty. Send an object or a list; `[]` says that there are no items.")
        return text


def _json(file: _File) -> Items:
    return json_items(unfenced(file.text), file.name, file.guide, file.select)


def _yaml(file: _File) -> Items:
    return yaml_items(file.text, file.name, file.guide, file.select)


def _table(file: _File) -> Items:
    rows, separator = split_rows(unfenced(file.text), file.guide)
    # Semicolons part the cells where commas are decimal marks.
    return read_table(rows, file.name, file.guide, point=separator != ";")


def _text(file: _File) -> Items:
    """One item, keyed by the file's name if it came from a file."""
    path, guide, text = PurePath(file.name), file.guide, file.text.strip()
    item = {guide.key: path.with_suffix("").as_posix()} if path.suffix else {}
    if "title" in guide.fields:
        item["title"] = text.partition("\n")[0].strip("# ")
    return Items([item | {guide.text_field: text}], [file.name], single=True)


class _Format(NamedTuple):
    endings: tuple[str, ...]
    media_subtypes: tuple[str, ...]
    read: Callable[[_File], Items]


_FORMATS = {
    "json": _Format(("json", "jsonl", "ndjson"), (), _json),
    "table": _Format(("csv", "tsv", "tab"), ("csv", "tab-separated-values"), _table),
    "yaml": _Format(("yaml", "yml"), ("yaml", "x-yaml"), _yaml),
    "text": _Format(("text", "txt", "md", "markdown"), ("markdown",), _text),
}
FORMATS = {ending: kind for kind, format in _FORMATS.items() for ending in format.endings}


def format_of_media(content_type: str) -> str | None:
    """JSON is sent under any type, so only a type that says otherwise counts."""
    subtype = content_type.partition(";")[0].rpartition("/")[2].strip().lower()
    return next((format.endings[0] for format in _FORMATS.values() if subtype in format.media_subtypes), None)


def read_evidence(
    data: bytes,
    name: str,
    guide: Guide,
    *,
    select: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    partial: bool = False,
) -> Items:
    """`name` says where `data` came from. With no `format`, its ending tells, or else the content.

    `encoding` is a declared charset or the user's setting. With `partial`, a bad row is listed in `refused`, and only a
    file that cannot be read at all raises `EvidenceError`.
    """
    if format is not None and format.lower() not in FORMATS:
        raise EvidenceError(f"`{format}` is not a format. {suggest(format, FORMATS)}")
    file = _File(data, name, guide, select, encoding)
    try:
        found = _FORMATS[FORMATS[format.lower()] if format else _kind_of(file)].read(file)
    except TextError as error:
        raise EvidenceError(f"{name}:{error.line}: {error} Nothing was stored.") from None
    return found if partial else found.whole()


def read_values(values: Sequence[object], guide: Guide, name: str = "") -> Items:
    """Items that came as values and not as bytes, with the types that the contract declares."""
    places = [f"{name}, item {n}".removeprefix(", ") for n in range(1, len(values) + 1)]
    return as_declared(values, places, guide.gate)


def _kind_of(file: _File) -> str:
    ending = PurePath(file.name).suffix[1:].lower()
    if ending == "txt":  # as Excel saves "Unicode Text"
        return "table" if looks_like_table(file.text, file.guide) else "text"
    if ending in FORMATS:
        return FORMATS[ending]
    text = unfenced(file.text).lstrip()
    return "table" if not text.startswith(("[", "{")) and looks_like_table(text, file.guide) else "json"
