"""Evidence as text: JSON or JSON Lines, and picking the items out of it."""

import msgspec

from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, decode_text
from reactor.core.jsonvalue import MAX_DEPTH, Json, decode

SIZE_LIMIT = 64 << 20


def read_evidence(data: bytes | str, name: str, select: str | None = None) -> list[Json]:
    """The items in `data`. `name` says where it came from, in messages."""
    try:
        documents = _documents(data if isinstance(data, str) else decode_text(data))
    except TextError as error:
        raise EvidenceError(f"{name}:{error.line}: {error} Nothing was stored.") from None
    if select:
        documents = [found for document in documents for found in _select(document, select, name)]
    return [item for document in documents for item in (document if isinstance(document, list) else [document])]


def _documents(source: str) -> list[Json]:
    if not source.strip():
        raise TextError("it is empty. Send an object or a list; `[]` says that there are no items.")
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
        raise TextError(f"this is not valid JSON ({cause}). Send JSON or JSON Lines.", line) from None


def _select(document: Json, path: str, name: str) -> list[Json]:
    import jsonpath

    try:
        found = list(jsonpath.findall(path, [] if isinstance(document, str) else document, strict=True))
    except (jsonpath.JSONPathError, RecursionError) as error:
        cause = str(error).splitlines()[0]
        raise EvidenceError(f"`{path}` is not a JSONPath: {cause}. Write it as in `$.items`.") from None
    if not found:
        members = f" Its members are: {', '.join(list(document)[:10])}." if isinstance(document, dict) else ""
        raise EvidenceError(f"`{path}` finds nothing in {name}.{members} Nothing was stored.")
    return found
