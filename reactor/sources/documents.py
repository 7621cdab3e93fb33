"""Word documents and web pages as Markdown.

Only what bears on the words is kept: headings, lists, tables, links and struck text. Bold and italics are not, so that
a quote is found in the text as it reads, and a change of type moves nothing.
"""

import io
import re
import warnings
import zipfile
from typing import Any, NamedTuple

from reactor.core.jsonvalue import Object
from reactor.sources.packed import reading, too_large

_WORDS_LIMIT = 32 << 20  # of a Word document's XML, which is held whole and takes fifty times that
_HEADINGS = [f"h{level}" for level in range(1, 7)]
_HEADING_LENGTH = 80
_STYLES = "p[style-name='Title'] => h1:fresh\np[style-name='Quote'] => blockquote > p:fresh"


class Document(NamedTuple):
    """`title` is one that stands outside the text."""

    text: str
    title: str = ""


def from_html(source: str) -> Document:
    with reading("HTML"):
        page = _parsed(source)
        title = " ".join(page.title.get_text().split()) if page.title else ""
        return Document(_markdown(page), title)


def from_docx(data: bytes) -> Document:
    """With its tracked changes accepted and its footnotes, and without comments, running heads and pictures."""
    import mammoth

    with reading("a Word document"):
        if (
            sum(m.file_size for m in zipfile.ZipFile(io.BytesIO(data)).infolist() if ".xml" in m.filename)
            > _WORDS_LIMIT
        ):
            raise too_large(_WORDS_LIMIT)
        unread = mammoth.images.img_element(lambda image: {})
        page = _parsed(mammoth.convert_to_html(io.BytesIO(data), style_map=_STYLES, convert_image=unread).value)
        if not page.find(_HEADINGS[1:]) and len(page.find_all("h1")) < 2:  # its writer made headings with the bold key
            for paragraph in page.find_all("p", recursive=False):
                bold = "".join(part.get_text() for part in paragraph.find_all("strong"))
                if bold.split() == paragraph.get_text().split() and reads_as_heading(bold):
                    paragraph.name = "h2"
        for back in page.select("a[href^='#footnote-ref'], a[href^='#endnote-ref']"):
            back.decompose()
        return Document(_markdown(page))


def reads_as_heading(line: str) -> bool:
    return len(line := line.strip()) <= _HEADING_LENGTH and any(map(str.isalpha, line)) and line[-1] not in ".,;"


def as_paragraph(text: str) -> str:
    """So that words which start with `#` or a fence are not taken for Markdown's."""
    return re.sub(r"(?m)^(?=#+(?: |$)|```|~~~)", r"\\", text)


def _parsed(source: str) -> Any:
    from bs4 import BeautifulSoup, UnusualUsageWarning

    warnings.filterwarnings("ignore", category=UnusualUsageWarning)  # XHTML, or a mail that holds just an address
    return BeautifulSoup(source, "lxml")  # Python's own parser knows of no end tag that may be left out


def _markdown(page: Any) -> str:
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def convert_p(self, el: Any, text: str, parent_tags: set[str]) -> str:
            return str(super().convert_p(el, as_paragraph(text), parent_tags))  # type: ignore[misc]

        def convert_img(self, el: Any, text: str, parent_tags: set[str]) -> str:
            return f"[{' '.join(el['alt'].split())}]" if el.get("alt", "").strip() else ""

        def escape(self, text: str, parent_tags: set[str]) -> str:
            text = text.replace("\xad", "").replace("\f", " ").replace("\xa0", " ")
            return text.replace("|", r"\|") if parent_tags & {"td", "th"} else text

    for unseen in page.select("title, script, style, template, svg, [hidden]"):
        unseen.decompose()
    for link in page.select(
        "a[href^='#'], a[href^='data:'], a[href^='javascript:']"
    ):  # a bookmark changes at each save
        del link["href"]
    for table in page.select("table:has(table, h1, h2, h3), table[role=presentation]"):  # which only lays a page out
        for part in [part for part in table.select("tr, td, th") if part.find_parent("table") is table] + [table]:
            part.name = "div"
    options: Object = {
        "heading_style": "atx",
        "bullets": "-",
        "table_infer_header": True,
        "strip": ["b", "strong", "i", "em"],
    }
    text = Converter(**options, wrap=True, wrap_width=None).convert_soup(page)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)[ \t]+$", "", text)).strip()
