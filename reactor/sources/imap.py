"""The `imap` connector. It opens a mailbox read-only and peeks at each mail, so that none is marked or deleted."""

import base64
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote, urlsplit

from reactor.core.addresses import VARIABLE, is_loopback
from reactor.core.errors import EvidenceError, ReactorError
from reactor.core.jsonvalue import fingerprint
from reactor.dataflow.intake import Offered
from reactor.sources.items import SIZE_LIMIT
from reactor.sources.offers import offers
from reactor.sources.poll import CURSOR, SHOWN, Poll, Setup, Spooling
from reactor.sources.spool import Spool

if TYPE_CHECKING:
    from imaplib import IMAP4

_FORM = "`url` is written as in imaps://USER@HOST/MAILBOX."
_BATCH, _BATCH_BYTES = 500, 8 << 20


class Imap(Spooling):
    """Its cursor is the last mail's UID, after what stands for the mailbox whose UID it is."""

    is_final = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if not VARIABLE.search(setup.settings.url or ""):
            url = _parsed(setup.settings.url or "")
            if not (url.password or setup.settings.password):
                raise ReactorError('an `imap` connector needs `password`, as in `password: "${MAIL_PASSWORD}"`.')

    def read(self, spool: Spool, marks: dict[str, str]) -> Poll:
        from imaplib import IMAP4

        url = _parsed(self.setup.expanded(self.setup.settings.url or ""))
        try:
            with self._signed_in(url) as server:
                return self._read(server, url, spool, marks)
        except (IMAP4.error, OSError, EOFError) as error:
            cause = "it did not answer in time" if isinstance(error, TimeoutError) else _words(error)
            return Poll(fault=f"Cannot read the mail at {url.hostname}: {cause}.")

    @contextmanager
    def _signed_in(self, url: SplitResult) -> Iterator["IMAP4"]:
        """A password never leaves this machine in the clear."""
        import imaplib
        import ssl

        settings, host = self.setup.settings, url.hostname or ""
        user, password = unquote(url.username or ""), self.setup.expanded(settings.password or "")
        password = password or unquote(url.password or "")
        server = (
            imaplib.IMAP4_SSL(host, url.port or 993, ssl_context=ssl.create_default_context(), timeout=settings.timeout)
            if url.scheme == "imaps"
            else imaplib.IMAP4(host, url.port or 143, settings.timeout)
        )
        try:
            if url.scheme == "imap" and not is_loopback(host):
                server.starttls(ssl.create_default_context())
            try:
                if "AUTH=PLAIN" in server.capabilities or not (user + password).isascii():
                    server.authenticate("PLAIN", lambda _: f"\0{user}\0{password}".encode())
                else:
                    server.login(_quoted(user), password)
            except server.abort:
                raise
            except server.error as error:
                raise EvidenceError(
                    f"{host} refused to sign `{user}` in: {_words(error)}. Check `password`; "
                    "some providers want an app password."
                ) from None
            yield server
            with suppress(OSError, server.error):
                server.logout()
        finally:
            with suppress(OSError):
                server.shutdown()

    def _read(self, server: "IMAP4", url: SplitResult, spool: Spool, marks: dict[str, str]) -> Poll:
        setup, mailbox = self.setup, unquote(url.path).strip("/") or "INBOX"
        status, said = server.select(_quoted(_utf7(mailbox)), readonly=True)
        if status != "OK":
            raise EvidenceError(f"Cannot open the mailbox `{mailbox}`: {_words(said[0])}. Check the end of `url`.")
        count, validity, following = int(said[-1] or 0), *(_stated(server, n) for n in ("UIDVALIDITY", "UIDNEXT"))
        which = fingerprint([url.hostname, url.username, mailbox, validity, setup.settings.encoding])[:16]
        shown = fingerprint([self.rules, which, count, following]) if following else None
        if shown and marks.get(SHOWN) == shown:
            return Poll()
        was, _, number = marks.get(CURSOR, "").partition(":")
        last = int(number) if was == which and not setup.is_snapshot else 0
        uids, sizes = _listed(server, count, last)
        for batch in _batches(uids, sizes):
            self.pace(f"reading `{setup.name}`", len(spool), len(uids))
            spool.extend(self._mails(server, batch, mailbox))
            last = max(batch)
        return Poll(spool, marks={SHOWN: shown, CURSOR: None if setup.is_snapshot else f"{which}:{last}"})

    def _mails(self, server: "IMAP4", sizes: dict[int, int], mailbox: str) -> Iterator[Offered]:
        """A mail that has been deleted since it was listed does not come."""
        from reactor.sources.mail import TOO_LARGE, mail_items

        for uid in (uid for uid, size in sizes.items() if size > SIZE_LIMIT):
            yield Offered(f"{mailbox}, UID {uid}", None, cause=TOO_LARGE, unread=True)
        wanted = ",".join(str(uid) for uid, size in sizes.items() if size <= SIZE_LIMIT)
        parts = _answer(server.uid("FETCH", wanted, "(UID BODY.PEEK[])")) if wanted else []
        for part, after in zip(parts, [*parts[1:], b""], strict=False):
            if isinstance(part, tuple):  # the UID may stand before the mail, or after it
                place = f"{mailbox}, UID {_number(b'UID', part[0] + (after if isinstance(after, bytes) else b''))}"
                yield from offers(mail_items(part[1], place, self.setup.guide, self.setup.settings.encoding))


def _listed(server: "IMAP4", count: int, last: int) -> tuple[Sequence[int], Sequence[int]]:
    """The UIDs after `last`, and their mails' sizes, newest first. Places in the mailbox stand still during a FETCH."""
    uids, sizes = array("Q"), array("Q")
    for end in range(count, 0, -_BATCH):
        lines = _answer(server.fetch(f"{max(end - _BATCH + 1, 1)}:{end}", "(UID RFC822.SIZE)"))
        listed = {_number(b"UID", line): _number(b"RFC822.SIZE", line) for line in lines if b"RFC822.SIZE" in line}
        new = sorted((uid for uid in listed if uid > last), reverse=True)
        uids.extend(new)
        sizes.extend(map(listed.__getitem__, new))
        if len(new) < len(listed):
            break
    return uids, sizes


def _batches(uids: Sequence[int], sizes: Sequence[int]) -> Iterator[dict[int, int]]:
    batch: dict[int, int] = {}
    for uid, size in zip(reversed(uids), reversed(sizes), strict=True):
        if batch and (len(batch) == _BATCH or sum(batch.values()) + size > _BATCH_BYTES):
            yield batch
            batch = {}
        batch[uid] = size
    yield from [batch] if batch else ()


def _answer(answer: tuple[str, list[Any]]) -> list[Any]:
    status, parts = answer
    if status != "OK":
        raise EvidenceError(f"The mail server would not hand over a mail: {_words(parts[0])}.")
    return [part for part in parts if part]


def _parsed(written: str) -> SplitResult:
    with suppress(ValueError):
        url = urlsplit(written)
        if url.password and "@" in url.path + url.query + url.fragment:  # a part of the password would be the host
            raise ReactorError("The password in `url` has a `/`, `?` or `#`. Give it as `password` instead.")
        if url.scheme in ("imap", "imaps") and url.hostname and url.username and url.port != 0:
            return url
    raise ReactorError(_FORM)


def _stated(server: "IMAP4", name: str) -> int:
    return int(server.response(name)[1][-1] or 0)


def _number(name: bytes, line: bytes) -> int:
    found = re.search(rb"\b%b (\d+)" % re.escape(name), line)
    return int(found[1]) if found else 0


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _utf7(mailbox: str) -> str:
    """IMAP's own form of UTF-7, in which it names mailboxes (RFC 3501, 5.1.3)."""

    def encoded(run: re.Match[str]) -> str:
        return f"&{base64.b64encode(run[0].encode('utf-16-be'), b'+,').decode().rstrip('=')}-"

    return re.sub(r"[^ -~]+", encoded, mailbox.replace("&", "&-"))


def _words(said: object) -> str:
    said = said.args[0] if isinstance(said, Exception) and len(said.args) == 1 else said
    return (said.decode(errors="replace") if isinstance(said, bytes) else str(said)).rstrip(". ")
