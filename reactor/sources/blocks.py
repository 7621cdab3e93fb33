"""A large text file, as blocks of whole lines."""

from collections.abc import Iterator
from typing import IO

from reactor.core.files import NAME_THE_ENCODING, TextError, decode_text
from reactor.sources.items import SIZE_LIMIT

_BLOCK = 1 << 20


def text_blocks(file: IO[bytes], encoding: str | None) -> Iterator[str]:
    """Together they are what `decode_text` would give. Several of these may go through one file at a time."""
    import webencodings

    decode_text(b"", encoding)  # which refuses a name that is no encoding
    decoder, at, line, rest = webencodings.IncrementalDecoder(encoding or "utf-8", "strict"), 0, 1, ""
    while True:
        file.seek(at)
        at += len(data := file.read(_BLOCK))
        try:
            text = rest + decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            cause = f"this is not {encoding or error.encoding.upper()} text. {NAME_THE_ENCODING}"
            raise TextError(cause, line + error.object.count(b"\n", 0, error.start)) from None
        # A CR at the very end may be half of a CRLF.
        end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1 if data else len(text)
        block, rest = text[:end] if data else text.rstrip("\x1a"), text[end:]
        if len(rest) > SIZE_LIMIT:
            raise TextError(f"this line is longer than the limit of {SIZE_LIMIT >> 20} MiB. Split it.", line)
        if block:
            yield (block := decode_text(block.encode(), None, NAME_THE_ENCODING))
            line += block.count("\n")
        if not data:
            return
