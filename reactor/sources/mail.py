"""A mail as an item, and the mails of an mbox file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from email import message_from_bytes
from email.header import decode_header
from email.message import Message
from email.utils import collapse_rfc2231_value, getaddresses, quote
from itertools import chain, pairwise
from typing import IO

from reactor.core.files import NAME_THE_ENCODING, TextError, decode_text
from reactor.core.jsonvalue import Object, fingerprint
from reactor.dataflow.cells import kind_of
from reactor.dataflow.times import instant
from reactor.sources.blocks import text_blocks
from reactor.sources.documents import from_html
from reactor.sources.guide import Guide
from reactor.sources.items import SIZE_LIMIT, Items, Unread
from reactor.sources.json_yaml import as_declared
from reactor.sources.markup import declared_encoding
from reactor.sources.packed import FileError, reading

_SEPARATOR = re.compile(rb"From \S.*\d:\d\d|From \S+\s*$")  # a line of a body may start with "From " too
_FIELD = re.compile(rb"[!-9;-~]+:")
# People's programs leave out the quotes around a name such as `Doe, Jo` or `Mill [Sales]`.
_BARE_NAME = re.compile(r'(?<![^,;]) *([^<>"@]{0,200}[^<>"@ ]) *(?=<)')
_WIDE = (b"\xff\xfe", b"\xfe\xff")
_QUOTED = re.compile(rb">+From ")
_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bBqQ]\?[^?]*\?=(?:\s*=\?[^?\s]+\?[bBqQ]\?[^?]*\?=)*")
_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_SAY_NOTHING = ("us-ascii", "ascii", "unknown-8bit")
TOO_LARGE = f"it is larger than the limit of {SIZE_LIMIT >> 20} MiB."


def mail_items(data: bytes, place: str, guide: Guide, encoding: str | None = None) -> Items:
    """The one mail, or why it cannot be read. `encoding` is for text that declares no charset, or a wrong one."""
    item: Object = {}
    try:
        with reading("a mail"):
            _Mail(data, encoding).read_into(item, guide)
    except (TextError, FileError) as error:
        return Items([], refused=[Unread(place, str(error), item or None)])
    return as_declared([item], [place], guide.gate)


def mbox_items(file: IO[bytes], name: str, guide: Guide, encoding: str | None = None) -> Iterator[Items]:
    """One mail at a time, so that the file may be of any size."""

    def read() -> Items:
        place = f"{name}:{max(start, 1)}"
        if size > SIZE_LIMIT:
            return Items([], refused=[Unread(place, TOO_LARGE)])
        return mail_items(b"".join(held), place, guide, encoding)

    start, held, size = 0, list[bytes](), 0
    for number, (line, following) in enumerate(pairwise(chain(_lines(file), [b""])), 1):
        if _SEPARATOR.match(line.removeprefix(b"\xef\xbb\xbf")) and (not size or _FIELD.match(following)):
            if size:
                yield read()
            start, held, size = number, [], 0
        elif (size or line.strip()) and (size := size + len(line)) <= SIZE_LIMIT:
            held.append(line[1:] if _QUOTED.match(line) else line)
    if size:
        yield read()
    elif not start:
        raise FileError("it is empty, and holds no mail.")


def _lines(file: IO[bytes]) -> Iterator[bytes]:
    """As bytes, since each mail declares its own charset, unless an editor has saved them all as UTF-16."""
    file.seek(0)
    is_wide = file.read(2) in _WIDE
    file.seek(0)
    blocks = (block.encode() for block in text_blocks(file, None)) if is_wide else file
    return (line for block in blocks for line in block.splitlines(keepends=True))


class _Mail:
    def __init__(self, data: bytes, encoding: str | None) -> None:
        if data.startswith(_WIDE):
            data = decode_text(data).encode()
        self._message, self._encoding = message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip()), encoding
        self._attachments: list[str] = []
        self._charset = next(filter(None, self._message.get_charsets()), None)

    def read_into(self, item: Object, guide: Guide) -> None:
        """Its `id` comes first, so that a mail which is refused has its key."""
        if not any(name in self._message for name in ("from", "message-id", "date")):
            raise FileError("this is no mail, since it has no From, Date or Message-ID at its top. Save it as .eml.")
        if ids := self._ids("message-id"):
            item["id"] = ids[0]
        senders, written = self._people("from"), self._header(self._message, "date")
        item |= {"from": ", ".join(senders.values()), "sender": next(iter(senders), "").lower()}
        for name in ("to", "cc"):
            people = list(self._people(name).values())
            item[name] = people if kind_of(guide.fields.get(name, {})) == "array" else ", ".join(people)
        item["subject"] = self._words(self._header(self._message, "subject"))
        item |= {"date": instant(written)} if written else {}
        item |= {"text": self._text(self._message).strip(), "attachments": self._attachments}
        item.setdefault("id", f"#{fingerprint(item)[:24]}")
        item["thread"] = next(iter(self._ids("references") or self._ids("in-reply-to")), item["id"])

    def _header(self, part: Message, name: str) -> str:
        values = ", ".join(value for found, value in part.raw_items() if found.lower() == name)
        return " ".join(self._decoded(values.encode("ascii", "surrogateescape"), "utf-8", self._charset).split())

    def _ids(self, name: str) -> list[str]:
        written = self._header(self._message, name)
        return re.findall(r"<\s*([^<>\s]+)\s*>", written) or re.findall(r"[^<>\s,]+@[^<>\s,]+", written)

    def _people(self, name: str) -> dict[str, str]:
        """By address. A name is decoded after the list is split, since it may hold a comma."""
        written, people = self._header(self._message, name), {}
        for called, address in getaddresses([_BARE_NAME.sub(lambda name: f'"{quote(name[1])}" ', written)]):
            if address or called:
                called = self._words(called)
                called = f'"{called}"' if "," in called else called
                people[address] = f"{called} <{address}>" if called else self._words(address)
        return people or ({"": self._words(written)} if written else {})

    def _words(self, written: str) -> str:
        def decoded(run: re.Match[str]) -> str:
            parts = decode_header(run[0])
            return "".join(self._decoded(p, charset) if isinstance(p, bytes) else p for p, charset in parts)

        return " ".join(_ENCODED_WORDS.sub(decoded, written).split())

    def _decoded(self, data: bytes, *declared: str | None) -> str:
        """Programs write `us-ascii` for want of knowing, so that says nothing.

        Mail has charsets that the web has not, such as the UTF-7 of a bounce. One mailbox holds mail in many, so the
        user's `encoding` is only for what can be read in no other way.
        """
        named = [name.partition("*")[0] for name in declared if name and name not in _SAY_NOTHING]
        for charset in (*named, "utf-8"):
            with suppress(TextError):
                return decode_text(data, charset)
            with suppress(LookupError, ValueError, TextError):
                return decode_text(data.decode(charset.removeprefix("unicode-1-1-")).encode())
        return decode_text(data, self._encoding, NAME_THE_ENCODING)

    def _text(self, part: Message) -> str:
        """Notes each attachment as it passes it."""
        kind, name = part.get_content_type(), self._file_name(part)
        if part.get_content_maintype() == "multipart" and not part.is_multipart():  # its boundary never comes
            kind = "text/plain"
        elif part.get_content_maintype() == "multipart":
            inner = [child for child in part.get_payload() if isinstance(child, Message)]
            if kind == "multipart/alternative" and inner:  # one that is not shown may still hold attachments
                plain, *others = sorted(inner, key=lambda child: child.get_content_type() != "text/plain")
                text = self._text(plain).strip()
                texts = [self._text(child) for child in others if not text or child.get_content_type() != "text/html"]
                return text or next(filter(None, texts), "")
            return "\n\n".join(text for child in inner if (text := self._text(child).strip()))
        if kind == "message/rfc822" and isinstance(enclosed := part.get_payload(0), Message):
            return self._forwarded(enclosed, name)
        if kind not in ("text/plain", "text/html") or name or part.get_content_disposition() == "attachment":
            self._attachments += [] if kind in _SIGNATURES else [name or f"({kind})"]
            return ""
        data = payload if isinstance(payload := part.get_payload(decode=True), bytes) else b""
        if kind == "text/html":
            return from_html(self._decoded(data, part.get_content_charset(), declared_encoding(data, True))).text
        text = self._decoded(data, part.get_content_charset())
        return _unflowed(text, _says(part, "delsp", "yes")) if _says(part, "format", "flowed") else text

    def _forwarded(self, mail: Message, name: str) -> str:
        """As if it had been forwarded in line, since its words are often all that the sender has to say."""
        said = {field: self._words(self._header(mail, field.lower())) for field in ("From", "Date", "Subject")}
        self._attachments.append(name or f"{said['Subject'] or 'mail'}.eml")
        head = "".join(f"{field}: {words}\n" for field, words in said.items() if words)
        return head and f"Forwarded mail\n{head}\n{self._text(mail)}"

    def _file_name(self, part: Message) -> str:
        for header, parameter in (("content-disposition", "filename"), ("content-type", "name")):
            if header in part:
                decoded = Message()
                decoded[header] = self._header(part, header)
                if name := decoded.get_param(parameter, header=header):
                    return self._words(collapse_rfc2231_value(name))
        return ""


def _says(part: Message, parameter: str, value: str) -> bool:
    return str(part.get_param(parameter, "")).lower() == value


def _unflowed(text: str, drops_space: bool) -> str:
    """By RFC 3676, a line that ends with a space goes on in the next one that is quoted as deeply."""
    lines: list[str] = []
    open_depth = None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        flows = words.endswith(" ") and words != "-- "
        words = words[:-1] if flows and drops_space else words
        if depth == open_depth:
            lines[-1] += words
        else:
            lines.append(f"{'>' * depth} {words}" if depth else words)
        open_depth = depth if flows else None
    return "\n".join(lines)
