"""Items from RSS, Atom and web pages."""

import io
from typing import Any
from urllib.parse import urljoin

from reactor.core.errors import EvidenceError
from reactor.core.jsonvalue import Json, Object


def feed_items(body: bytes, content_type: str, name: str, url: str = "", encoding: str | None = None) -> list[Json]:
    """`url` is where the response came from, after redirects. `name` is what messages call it."""
    import feedparser

    # As a stream: given bytes or text, it might take them for a path or an address.
    feed = feedparser.parse(io.BytesIO(body), response_headers={"content-type": content_type or "application/xml"})
    # It reads on past broken XML, which is right for a stray `&` and wrong for a feed that was cut off.
    cut_off = feed.get("bozo") and not any(
        end in body[-2000:].replace(b"\0", b"") for end in (b"rss>", b"feed>", b"RDF>")
    )
    if not feed.get("version") or cut_off:
        raise EvidenceError(f"{name} is not a whole RSS or Atom feed. Check `url`.")
    return [_entry(entry) for entry in feed.entries]


def page_items(body: bytes, encoding: str | None, selector: str, name: str, url: str = "") -> list[Json]:
    """One item for each match. It is keyed by its `id`, else by its link, else by its place."""
    from bs4 import BeautifulSoup
    from soupsieve import SelectorSyntaxError

    try:
        matches = BeautifulSoup(body, "html.parser", from_encoding=encoding).select(selector)
    except (SelectorSyntaxError, RuntimeError) as error:
        raise EvidenceError(f"`{selector}` is not a CSS selector: {str(error).splitlines()[0]}.") from None
    if not matches:
        raise EvidenceError(f"`{selector}` finds nothing in {name}. Scripts are not run, so look at the page's source.")
    items: dict[str, Object] = {}
    for place, match in enumerate(matches, 1):
        anchor = match if match.has_attr("href") else match.select_one("a[href]")
        link = {"link": _absolute(str(anchor["href"]), url or name)} if anchor else {}
        key = str(match.get("id") or (link.get("link") if matches[1:] else "") or place)
        key = f"{key}#{place}" if key in items else key
        items[key] = {"id": key, "text": " ".join(match.get_text(" ").split())} | link
    return list(items.values())


def _absolute(href: str, base: str) -> str:
    try:
        return urljoin(base, href)
    except ValueError:  # such as `http://[your site]/`
        return href


def _entry(entry: Any) -> Object:
    item = {name: dict.get(entry, name) for name in ("title", "link", "summary", "author")}
    item["id"] = dict.get(entry, "id") or item["link"]
    if entry.get("guidislink") and not str(item["link"]).startswith("http"):  # an id that was taken for a link
        del item["link"]
    for name in ("published", "updated"):
        if when := dict.get(entry, f"{name}_parsed"):
            item[name] = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*when[:6])
    item["content"] = next((part.value for part in entry.get("content", ()) if part.value != item["summary"]), None)
    return {name: value for name, value in item.items() if value}
