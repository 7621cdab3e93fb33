"""The connectors that fetch: `http`, `rss`, `atom` and `page`. A poll is all of its pages, or it is nothing."""

import asyncio
import re
from datetime import datetime
from functools import partial
from urllib.parse import quote

import httpx2
import msgspec

from reactor.core.addresses import VARIABLE, is_loopback
from reactor.core.clock import retry_after
from reactor.core.errors import EvidenceError
from reactor.core.files import TextError, decode_text
from reactor.core.jsonvalue import decode, fingerprint
from reactor.core.plan import EDITION
from reactor.dataflow.fold import is_older, rank
from reactor.dataflow.intake import Offered
from reactor.sources.evidence import SIZE_LIMIT, format_of_media, read_evidence
from reactor.sources.items import Items
from reactor.sources.json_yaml import select_in
from reactor.sources.markup import feed_items, page_items
from reactor.sources.offers import offers, require_list
from reactor.sources.poll import CURSOR, Poll, Setup

_PAGE_LIMIT, _REDIRECT_LIMIT = 1000, 5
_VALIDATORS = {"etag": "if-none-match", "last-modified": "if-modified-since"}
_EPOCH = "1970-01-01T00:00:00.000Z"


class _Fault(EvidenceError):
    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class Fetch:
    def __init__(self, setup: Setup) -> None:
        self._settings, self._guide = settings, guide = setup.settings, setup.guide
        self._environment, self._is_snapshot = setup.project.environment, setup.is_snapshot
        # Any part of an address but its host may hold a secret.
        self._name = re.sub(r"^(\w+://)(?:[^/?#]*@)?([^/?#]*).*", r"\1\2", settings.url or "")
        self._expand = partial(setup.expanded, user=self._name)
        # An unchanged body gives other items once the contract's fields have changed.
        self._identity = fingerprint(
            [settings, guide.fields, sorted(guide.required), guide.key, guide.calculated, EDITION]
        )

    async def poll(self, marks: dict[str, str], now: str) -> Poll:
        try:
            return await self._poll(marks, now)
        except (EvidenceError, httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, UnicodeError) as error:
            cause = "it did not answer in time" if isinstance(error, httpx2.TimeoutException | TimeoutError) else error
            message = str(error) if isinstance(error, EvidenceError) else f"Cannot fetch {self._name}: {cause}."
            return Poll(fault=message, retry_after=error.wait if isinstance(error, _Fault) else 0)

    async def _poll(self, marks: dict[str, str], now: str) -> Poll:
        settings, cursor = self._settings, marks.get(CURSOR, "" if self._settings.cursor else _EPOCH)
        url: httpx2.URL | None = httpx2.URL(
            self._expand(settings.url or "").replace("{cursor}", quote(cursor, safe=""))
        )
        assert url is not None
        home, asked = url, fingerprint([self._identity, str(url)])
        known = {
            sent: marks[f"@{got}"]
            for got, sent in _VALIDATORS.items()
            if f"@{got}" in marks and marks.get("@asked") == asked
        }
        offered: list[Offered] = []
        pages: set[httpx2.URL] = set()
        size, cursor = 0, cursor if settings.cursor else now
        async with httpx2.AsyncClient(trust_env=not is_loopback(url.host), timeout=settings.timeout) as client:
            while url:
                if url in pages or len(pages) >= _PAGE_LIMIT:
                    raise _Fault(f"The pages of {self._name} do not end. Check `next`.")
                async with asyncio.timeout(settings.timeout * 4):
                    response, body = await self._get(client, url, home, {} if pages else known, SIZE_LIMIT - size)
                if response.status_code in (204, 304):
                    if not pages:
                        return Poll()
                    break
                pages.add(url)
                size += len(body)
                name = f"{self._name}, page {len(pages)}" if len(pages) > 1 else self._name
                offered += offers(await asyncio.to_thread(self._read, response, body, name), name)
                cursor = self._advanced(cursor, self._pick(settings.cursor, response, body))
                url = self._following(response, body, home)
        single = len(pages) == 1 and response.status_code != 204
        # That a first page is unchanged says nothing of the others.
        kept = {f"@{name}": response.headers.get(name) if single else None for name in _VALIDATORS}
        moved = {CURSOR: cursor} if "{cursor}" in (settings.url or "") else {}
        return Poll(offered, marks=kept | moved | {"@asked": asked})

    async def _get(
        self, client: httpx2.AsyncClient, url: httpx2.URL, home: httpx2.URL, known: dict[str, str], limit: int
    ) -> tuple[httpx2.Response, bytes]:
        for _ in range(_REDIRECT_LIMIT + 1):
            own = {name: self._expand(value) for name, value in self._settings.headers.items()}
            async with client.stream("GET", url, headers={"user-agent": "reactor"} | own | known) as response:
                if response.has_redirect_location:
                    url = self._within(home, url.join(response.headers["location"]), "redirects")
                    continue
                if response.status_code not in (200, 203, 204) and not (response.status_code == 304 and known):
                    wait = retry_after(response.headers.get("retry-after", ""))
                    raise _Fault(f"{self._name} answered {response.status_code} {response.reason_phrase}.", wait)
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > limit:
                        raise _Fault(f"{self._name} holds more than the limit of {SIZE_LIMIT >> 20} MiB. Ask for less.")
                return response, bytes(body)
        raise _Fault(f"{self._name} redirects more than {_REDIRECT_LIMIT} times.")

    def _read(self, response: httpx2.Response, body: bytes, name: str) -> Items:
        settings, media = self._settings, response.headers.get("content-type", "")
        encoding, url = settings.encoding or response.charset_encoding, self._unexpanded(response.url)
        if settings.type == "page":
            return Items(page_items(body, encoding, settings.selector or "", name, url))
        if settings.type != "http":
            return Items(feed_items(body, name, url, encoding))
        ending = re.search(r"\.(csv|tsv|yaml|yml|eml|mbox)$", httpx2.URL(self._expand(settings.url or "")).path)
        declared = None if "html" in media.lower() else format_of_media(media)  # as a page of errors would be
        stated = settings.format or declared or (ending[1] if ending else "json")
        how = {"select": settings.select, "format": stated, "encoding": encoding, "sheet": settings.sheet}
        found = read_evidence(body, name, self._guide, partial=True, **how)
        if self._is_snapshot:
            require_list(found, self._guide, name)
        return found

    def _advanced(self, cursor: str, found: list[str]) -> str:
        """Rows come in any order, so of times, and of numbers in a list, it is the greatest. Of tokens, the last."""
        in_list = len(found) > 1 or "*" in (self._settings.cursor or "")
        for value in found:
            ordered = in_list or isinstance(rank(value), datetime)
            cursor = cursor if ordered and is_older(value, cursor) else value
        return cursor

    def _following(self, response: httpx2.Response, body: bytes, home: httpx2.URL) -> httpx2.URL | None:
        links = self._pick(self._settings.next, response, body)
        link = links[-1] if links else response.links.get("next", {}).get("url")
        return (
            self._within(home, response.url.join(link), "has its next page")
            if link and self._settings.type == "http"
            else None
        )

    def _within(self, home: httpx2.URL, url: httpx2.URL, how: str) -> httpx2.URL:
        """Only the configured host is ever called, and its secrets never go out less safely than they were set to."""
        if url.host != home.host or (url.scheme, url.port) not in ((home.scheme, home.port), ("https", None)):
            raise _Fault(
                f"{self._name} {how} at {url.scheme}://{url.netloc.decode()}. If that is right, set `url` to it."
            )
        return url

    def _pick(self, path: str | None, response: httpx2.Response, body: bytes) -> list[str]:
        encoding = self._settings.encoding or response.charset_encoding
        try:
            found = select_in(decode(decode_text(body, encoding)), path, self._name) if path else []
        except (msgspec.DecodeError, TextError):
            raise _Fault(f"{self._name} is not one JSON document, so `{path}` cannot be read from it.") from None
        return [str(value) for value in found if value not in (None, "", False)]

    def _unexpanded(self, url: httpx2.URL) -> str:
        """What links are resolved against. They are stored, so a secret in the path is put back as its name."""
        path = url.path
        for name in VARIABLE.findall(re.sub(r"^\$\{\w+\}|^\w+://[^/]*", "", self._settings.url or "")):
            path = path.replace(self._environment[name].strip() or "\0", f"${{{name}}}")
        return str(url.copy_with(path=path))
