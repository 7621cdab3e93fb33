"""Items from RSS, Atom and web pages."""

import io
from collections import Counter
from typing import Any
from urllib.parse import urljoin, urlsplit

from reactor.core.errors import EvidenceError
from reactor.core.files import NAME_THE_ENCODING, TextError, decode_text
from reactor.core.jsonvalue import Json, Object, fingerprint
from reactor.dataflow.times import instant


def feed_items(body: bytes, name: str, url: str = "", encoding: str | None = None) -> list[Json]:
    """`url` is where the response came from, after redirects. `name` is what messages call it."""
    text = decode_markup(body, encoding, name, is_html=False)
    feed = _parsed(text, base="")
    # It reads on past broken XML, which is right for a stray `&` and wrong for a feed that was cut off.
    cut_off = feed.get("bozo") and not any(end in text[-2000:] for end in ("rss>", "feed>", "RDF>"))
    if not feed.get("version") or cut_off:
        raise EvidenceError(f"{name} is not a whole RSS or Atom feed. Check `url`.")
    items = [_entry(entry) for entry in feed.entries]
    # Given a base, it resolves ids too. They are keys, which must not move with the feed, so only links are taken.
    if any(":" not in item.get("link", ":").partition("/")[0] for item in items):
        for item, entry in zip(items, _parsed(text, _base(url or name)).entries, strict=True):
            item.update({"link": entry.link} if "link" in item and entry.get("link") else {})
    items = list({fingerprint(item): item for item in items}.values())  # an entry that is listed twice is one entry
    return _told_apart(_told_apart(items, ("link", "title", "published")), ("summary", "content", "author", "updated"))


def page_items(body: bytes, encoding: str | None, selector: str, name: str, url: str = "") -> list[Json]:
    """One item for each match. It is keyed by its `id`, else by its link, else by its text. A lone match is `1`."""
    from bs4 import BeautifulSoup
    from soupsieve import SelectorSyntaxError

    page = BeautifulSoup(decode_markup(body, encoding, name, is_html=True), "html.parser")
    try:
        matches = page.select(selector)
    except (SelectorSyntaxError, RuntimeError) as error:
        raise EvidenceError(f"`{selector}` is not a CSS selector: {str(error).splitlines()[0]}.") from None
    if not matches:
        raise EvidenceError(f"`{selector}` finds nothing in {name}. Scripts are not run, so look at the page's source.")
    stated = page.select_one("base[href]")
    base = _absolute(str(stated["href"]) if stated else "", _base(url or name))
    items = []
    for match in matches:
        anchor = match if match.has_attr("href") else match.select_one("a[href]")
        link = {"link": _absolute(str(anchor["href"]), base)} if anchor else {}
        key = str(match.get("id") or (link.get("link", "") if matches[1:] else 1))
        items.append({"id": key, "text": " ".join(match.get_text(" ").split())} | link)
    seen, items = Counter[str](), _told_apart(items, ("text", "link"))
    for item in items:  # matches that are alike in every way can only be numbered
        seen[item["id"]] += 1
        item["id"] += f"-{seen[item['id']]}" if seen[item["id"]] > 1 else ""
    return items


def _told_apart(items: list[Object], fields: tuple[str, ...]) -> list[Object]:
    """An id that is missing or shared gains a hash of `fields`. Unlike a place, that stays with its item."""
    uses = Counter(item["id"] for item in items)
    return [
        item | {"id": f"{item['id']}#{fingerprint([item.get(field) for field in fields])[:12]}"}
        if not item["id"] or uses[item["id"]] > 1
        else item
        for item in items
    ]


def declared_encoding(body: bytes, is_html: bool) -> str | None:
    from bs4.dammit import EncodingDetector

    declared = EncodingDetector.find_declared_encoding(body, is_html)
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return None if declared and declared.startswith("utf-16") else declared


def decode_markup(body: bytes, encoding: str | None, name: str, is_html: bool) -> str:
    try:
        return decode_text(body, encoding or declared_encoding(body, is_html), NAME_THE_ENCODING)
    except TextError as error:
        raise EvidenceError(f"{name}:{error.line}: {error}") from None


def _parsed(text: str, base: str) -> Any:
    import feedparser

    headers = {"content-type": "application/xml; charset=utf-8", "content-location": base}
    # As a stream: given bytes or text, it might take them for a path or an address.
    return feedparser.parse(io.BytesIO(text.encode()), response_headers=headers)


def _base(url: str) -> str:
    """Without the password and the query, which may be secret and would be copied into links."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()


def _absolute(href: str, base: str) -> str:
    try:
        return urljoin(base, href.strip())
    except ValueError:  # such as `http://[your site]/`
        return href


def _entry(entry: Any) -> Object:
    item = {name: dict.get(entry, name) for name in ("title", "link", "summary", "author")}
    key = dict.get(entry, "id") or item["link"] or ""
    has_link = any(link.get("rel") == "alternate" and link.get("href") for link in entry.get("links", ()))
    if entry.get("guidislink") and not (has_link and item["link"] != key) and not key.startswith(("http", "/")):
        del item["link"]  # an id that was taken for a link
    for name in ("published", "updated"):
        item[name] = instant(dict.get(entry, name) or "")
    item["content"] = next((part.value for part in entry.get("content", ()) if part.value != item["summary"]), None)
    return {"id": key} | {name: value for name, value in item.items() if value}
