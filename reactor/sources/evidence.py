"""Evidence as people save it: JSON, JSON Lines, CSV, TSV, YAML, and text documents."""

from collections.abc import Sequence
from pathlib import PurePath

import msgspec

from reactor.core.errors import EvidenceError, Rejected, suggest
from reactor.core.files import TextError, decode_text
from reactor.core.jsonvalue import MAX_DEPTH, Json, Object, decode
from reactor.core.yamltext import load_yaml_documents
from reactor.sources.guide import Guide
from reactor.sources.items import Items as Items
from reactor.sources.items import Unread as Unread
from reactor.sources.tables import looks_like_table, read_table

SIZE_LIMIT = 64 << 20
FORMATS = {
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("csv", "tsv", "tab"), "table"),
    **dict.fromkeys(("yaml", "yml"), "yaml"),
    **dict.fromkeys(("text", "txt", "md", "markdown"), "text"),
}
_MEDIA_TYPES = {"csv": "csv", "tab-separated-values": "tsv", "yaml": "yaml", "x-yaml": "yaml", "markdown": "md"}


def format_of_media(content_type: str) -> str | None:
    """JSON is sent under any type, so only a type that says otherwise counts."""
    return _MEDIA_TYPES.get(content_type.partition(";")[0].rpartition("/")[2].strip().lower())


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

    `encoding` is a declared charset or the user's setting. With `partial`, a bad row is listed in `refused`.
    """
    found = _read(data, name, guide, select, format, encoding)
    return found if partial else found.whole()


def read_values(values: Sequence[object], guide: Guide, name: str = "") -> Items:
    """Items that came as values and not as bytes, with the types that the contract declares."""
    return Items(list(values), [f"{name}, item {n}".removeprefix(", ") for n in range(1, len(values) + 1)])


def _read(data: bytes, name: str, guide: Guide, select: str | None, format: str | None, encoding: str | None) -> Items:
    if format is not None and format.lower() not in FORMATS:
        raise EvidenceError(f"`{format}` is not a format. {suggest(format, FORMATS)}")
    try:
        source = _decoded(data, encoding)
        ending = (format or PurePath(name).suffix[1:]).lower()
        kind = FORMATS.get(ending) if ending != "txt" or format or not looks_like_table(source, guide) else "table"
        kind = kind or ("table" if source.lstrip()[0] not in "[{" and looks_like_table(source, guide) else "json")
        if kind == "table":
            return _table(source, name, guide)
        if kind == "text":
            return Items([_document(source, name, guide)], [name], single=True)
        documents = _documents(source) if kind == "json" else load_yaml_documents(source)
        if not documents:
            raise TextError("it holds nothing. Write `[]` to say that there are no items.")
    except TextError as error:
        raise EvidenceError(f"{name}:{error.line}: {error} Nothing was stored.") from None
    if select:
        documents = [found for document in documents for found in select_in(document, select, name, needed=True)]
    items = [item for document in documents for item in (document if isinstance(document, list) else [document])]
    return Items(
        items,
        read_values(items, guide, name).places,
        single=not select and len(documents) == 1 and isinstance(documents[0], dict),
    )


def _decoded(data: bytes, encoding: str | None) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"\x1f\x8b")):
        raise TextError("this is a workbook, document or archive, and not text. Save it as CSV, JSON or text.")
    source = decode_text(data, encoding, "Save it as UTF-8, or name its `encoding`, such as windows-1252.")
    if not (source := source.rstrip("\x1a")).strip():
        raise TextError("it is empty. Send an object or a list; `[]` says that there are no items.")
    return source


def _table(source: str, name: str, guide: Guide) -> Items:
    rows = read_table(source, guide)
    good = [(f"{name}:{line}", row) for line, row in rows if not isinstance(row, Rejected)]
    refused = [Unread(f"{name}:{line}", str(row)) for line, row in rows if isinstance(row, Rejected)]
    return Items([row for _, row in good], [place for place, _ in good], refused=refused)


def _document(source: str, name: str, guide: Guide) -> Object:
    """One item, keyed by the file's name if it came from a file."""
    item = {guide.key: PurePath(name).with_suffix("").as_posix()} if PurePath(name).suffix else {}
    if "title" in guide.fields:
        item["title"] = source.strip().partition("\n")[0].strip("# ")
    return item | {guide.text_field: source.strip()}


def _documents(source: str) -> list[Json]:
    try:
        return [_json(source, 1)]
    except TextError as whole:
        lines = [(number, line) for number, line in enumerate(source.split("\n"), 1) if line.strip()]
        try:
            first = _json(lines[0][1], 1)
        except TextError:
            raise whole from None
        return [first, *(_json(line, number) for number, line in lines[1:])]


def _json(source: str, first_line: int) -> Json:
    try:
        return decode(source)
    except RecursionError:
        raise TextError(f"it is nested more than {MAX_DEPTH} levels deep.", first_line) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        cause, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        before = source.encode(errors="replace")[: int(offset[:-1]) if offset[:-1].isdigit() else None]
        line = first_line + before.rstrip().count(b"\n") if not offset else first_line + before.count(b"\n")
        raise TextError(f"this is not valid JSON ({cause}). Correct it, or say which format it is.", line) from None


def select_in(document: Json, path: str, name: str, needed: bool = False) -> list[Json]:
    import jsonpath

    try:
        found = list(jsonpath.findall(path, [] if isinstance(document, str) else document, strict=True))
    except (jsonpath.JSONPathError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise EvidenceError(f"`{path}` is not a JSONPath: {cause}. Write it as in `$.items`.") from None
    # `$.rows[*]` on a real empty list has found that there are no rows.
    if needed and not found and not (path.endswith("[*]") and select_in(document, path[:-3], name) == [[]]):
        members = f" Its members are: {', '.join(list(document)[:10])}." if isinstance(document, dict) else ""
        raise EvidenceError(f"`{path}` finds nothing in {name}.{members} Nothing was stored.")
    return found
