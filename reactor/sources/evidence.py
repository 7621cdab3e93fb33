"""Evidence as people save it: which format a file is in, and the items that it holds."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import PurePath
from typing import IO, NamedTuple

from msgspec.structs import replace

from reactor.core.errors import EvidenceError, suggest
from reactor.core.files import NAME_THE_ENCODING, TextError, decode_text, unfenced
from reactor.core.jsonvalue import as_key, member_at
from reactor.sources.blocks import text_blocks
from reactor.sources.guide import Guide
from reactor.sources.items import SIZE_LIMIT as SIZE_LIMIT
from reactor.sources.items import Items
from reactor.sources.json_yaml import as_declared, has_json_lines, json_items, json_line_items, yaml_items
from reactor.sources.packed import FileError, is_packed, packed_kind
from reactor.sources.tables import looks_like_table, text_table

LARGE = 8 << 20  # bytes, above which a file is read in pieces if its format allows
TOO_LARGE = (
    f"it is larger than the limit of {SIZE_LIMIT >> 20} MiB, which only CSV, JSON Lines and mbox may be. Split it."
)
_OURS = re.compile(r"#[0-9a-f]{24}(-\d+)?")  # the key of an item that has none of its own


@dataclass(frozen=True)
class _File:
    data: bytes
    name: str
    guide: Guide
    select: str | None
    encoding: str | None
    sheet: str | None

    @cached_property
    def packed(self) -> str | None:
        return packed_kind(self.data)

    @cached_property
    def text(self) -> str:
        text = decode_text(self.data, self.encoding, NAME_THE_ENCODING).rstrip("\x1a")
        if not text.strip():
            raise TextError("it is empty. Send an object or a list; `[]` says that there are no items.")
        return text


def _json(file: _File) -> Items:
    return json_items(unfenced(file.text), file.name, file.guide, file.select)


def _yaml(file: _File) -> Items:
    return yaml_items(file.text, file.name, file.guide, file.select)


def _table(file: _File) -> Items:
    return Items.joined(text_table(lambda: iter([unfenced(file.text)]), file.name, file.guide))


def _workbook(file: _File) -> Items:
    from reactor.sources.workbooks import workbook_items

    if file.packed:
        return workbook_items(file.data, file.packed, file.name, file.guide, file.sheet)
    if b"\0" not in file.data[:2000] or file.data.startswith(b"\xff\xfe"):  # many a site calls its CSV an .xls
        if file.text.lstrip().startswith("<"):
            raise FileError("this is a web page or XML, and no workbook. Open it, and save it as .xlsx or CSV.")
        return _table(file)
    raise _misnamed("a workbook")


def _text(file: _File) -> Items:
    return _document(file, file.text.strip(), is_plain=True)


def _html(file: _File) -> Items:
    from reactor.sources.documents import from_html
    from reactor.sources.markup import decode_markup

    if file.data.lstrip().startswith((b"{", b"[")):  # some programs say of all that they send that it is HTML
        return _json(file)
    return _document(file, *from_html(decode_markup(file.data, file.encoding, file.name, is_html=True)))


def _docx(file: _File) -> Items:
    from reactor.sources.word import from_docx

    if not file.packed:
        raise _misnamed("a Word document")
    return _document(file, *from_docx(file.data))


def _pdf(file: _File) -> Items:
    from reactor.sources.pdf import from_pdf

    if b"%PDF-" not in file.data[:1024]:
        raise _misnamed("a PDF")
    return _document(file, *from_pdf(file.data))


def _document(file: _File, text: str, title: str = "", is_plain: bool = False) -> Items:
    """One item, keyed by the file's name if it came from a file.

    Plain text drops its ending. A document keeps it, since `travel.pdf` is often kept beside `travel.docx`.
    """
    if not text:
        raise FileError("it holds no text.")
    path, guide, text = PurePath(file.name), file.guide, text.encode(errors="replace").decode()
    item = {guide.key: (path.with_suffix("") if is_plain else path).as_posix()} if path.suffix else {}
    if "title" in guide.fields:
        # A running head may stand above a PDF's title.
        heading = re.search(r"(?m)^\f*# (.*)", text) if file.packed == "pdf" else None
        item["title"] = title or (heading[1] if heading else text.lstrip().partition("\n")[0].strip("# "))
    return Items([item | {guide.text_field: text}], [file.name], single=True)


def _misnamed(what: str) -> FileError:
    return FileError(f"this is not {what}, whatever it is called. Save it again, or correct its ending.")


def _mail(file: _File) -> Items:
    from reactor.sources.mail import mail_items

    found = mail_items(file.data, file.name, file.guide, file.encoding)
    return replace(found, single=bool(found.items))


def _mbox(file: _File) -> Items:
    from reactor.sources.mail import mbox_items

    return Items.joined(mbox_items(io.BytesIO(file.data), file.name, file.guide, file.encoding))


class _Format(NamedTuple):
    endings: tuple[str, ...]
    media_subtypes: tuple[str, ...]
    read: Callable[[_File], Items]


_FORMATS = {
    "json": _Format(("json", "jsonl", "ndjson"), (), _json),
    "table": _Format(("csv", "tsv", "tab"), ("csv", "tab-separated-values"), _table),
    "yaml": _Format(("yaml", "yml"), ("yaml", "x-yaml"), _yaml),
    "text": _Format(("text", "txt", "md", "markdown"), ("markdown",), _text),
    "workbook": _Format(("xlsx", "xlsm", "xls", "ods"), (), _workbook),
    "pdf": _Format(("pdf",), (), _pdf),
    "docx": _Format(("docx",), (), _docx),
    "html": _Format(("html", "htm", "xhtml"), ("html", "xhtml+xml"), _html),
    "mail": _Format(("eml",), ("rfc822",), _mail),
    "mbox": _Format(("mbox",), ("mbox",), _mbox),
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
    sheet: str | None = None,
    partial: bool = False,
) -> Items:
    """`name` says where `data` came from. A workbook, a PDF or a Word document is known by its content. For other
    files `format` tells, or else the ending, or else the content.

    `encoding` is a declared charset or the user's setting. With `partial`, a bad row is listed in `refused`, and only a
    file that cannot be read at all raises `EvidenceError`.
    """
    file = _File(data, name, guide, select, encoding, sheet)
    with _naming(name):
        found = _without_key_column(_FORMATS[_kind_of(file, format)].read(file), guide)
    return found if partial else found.whole()


def read_in_pieces(
    opened: IO[bytes],
    name: str,
    guide: Guide,
    *,
    select: str | None = None,
    format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[Items]:
    """As `read_evidence` with `partial`, but a large file of rows, lines or mails is never held whole."""
    size, pieces = opened.seek(0, io.SEEK_END), None
    with _naming(name):
        if size > LARGE:
            pieces = _pieces(opened, _File(b"", name, guide, select, encoding, sheet), format)
        if pieces is not None:
            yield from (_without_key_column(piece, guide) for piece in pieces)
            return
        if size > SIZE_LIMIT:
            raise FileError(TOO_LARGE)
    opened.seek(0)
    how = {"select": select, "format": format, "encoding": encoding, "sheet": sheet}
    yield read_evidence(opened.read(), name, guide, partial=True, **how)


def may_be_large(name: str, format: str | None) -> bool:
    """By its name alone."""
    return FORMATS.get((format or name.rpartition(".")[2]).lower()) in ("json", "table", "mbox", "text")


def _pieces(opened: IO[bytes], file: _File, format: str | None) -> Iterable[Items] | None:
    """None if it must be read whole."""
    opened.seek(0)
    if is_packed(opened.read(8)):
        return None
    name, guide, blocks = file.name, file.guide, partial(text_blocks, opened, file.encoding)
    kind = _kind_named(name, format)
    if kind == "mbox":
        from reactor.sources.mail import mbox_items

        return mbox_items(opened, name, guide, file.encoding)
    if kind not in (None, "table", "json"):
        return None
    if (start := next(blocks(), "")).lstrip().startswith("```") or not start:
        return None
    kind = kind or _kind_by_content(name, start, guide)
    if kind == "table":
        return text_table(blocks, name, guide)
    if kind == "json" and "\n" in start.strip() and has_json_lines(start):
        return json_line_items(blocks, name, guide, file.select)
    return None


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise EvidenceError(f"{name}: {error} Nothing was stored.") from None
    except TextError as error:
        raise EvidenceError(f"{name}:{error.line}: {error} Nothing was stored.") from None


def read_values(values: Sequence[object], guide: Guide, name: str = "") -> Items:
    """Items that came as values and not as bytes, with the types that the contract declares."""
    places = [f"{name}, item {n}".removeprefix(", ") for n in range(1, len(values) + 1)]
    return as_declared(values, places, guide.gate)


def _without_key_column(found: Items, guide: Guide) -> Items:
    """`show` writes each item's key in a first column, which is no field of the item."""

    def only_repeats(item: object) -> bool:
        if not isinstance(item, dict) or next(iter(item), None) != "key" or not isinstance(item["key"], str):
            return False
        return item["key"] == as_key(member_at(item, tuple(guide.key.split(".")))) or bool(_OURS.fullmatch(item["key"]))

    if not (guide.collects and found.items and all(map(only_repeats, found.items))) or guide.knows("key"):
        return found
    return replace(found, items=[{name: v for name, v in item.items() if name != "key"} for item in found.items])


def _kind_of(file: _File, format: str | None) -> str:
    named = _kind_named(file.name, format)
    return FORMATS[file.packed] if file.packed else named or _kind_by_content(file.name, file.text, file.guide)


def _kind_named(name: str, format: str | None) -> str | None:
    if format and format.lower() not in FORMATS:
        raise EvidenceError(f"`{format}` is not a format. {suggest(format, FORMATS)}")
    ending = PurePath(name).suffix[1:].lower()
    return FORMATS[format.lower()] if format else None if ending == "txt" else FORMATS.get(ending)


def _kind_by_content(name: str, text: str, guide: Guide) -> str:
    if name.lower().endswith(".txt"):  # as Excel saves "Unicode Text"
        return "table" if looks_like_table(text, guide) else "text"
    text = unfenced(text).lstrip()
    return "table" if not text.startswith(("[", "{")) and looks_like_table(text, guide) else "json"
