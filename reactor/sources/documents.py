"""HTML as Markdown, for a web page, a mail or a Word document.

Only what bears on the words is kept: headings, lists, tables, links and struck text. Bold and italics are not, so that
a quote is found in the text as it reads, and a change of type moves nothing.
"""

import re
import warnings
from copy import copy
from typing import Any, NamedTuple

from reactor.core.jsonvalue import Object
from reactor.sources.packed import reading

_HEADING_LENGTH = 80
_SPARSEST = 50  # places for each cell, past which a table is no grid
# Markdownify would run the words of one of these into those of the next.
_BLOCKS = "address aside center details fieldset figure footer form header legend main nav option summary".split()  # noqa: SIM905
_INLINE = {"a", "b", "br", "em", "font", "i", "img", "o:p", "span", "strong", "sub", "sup", "u"}


class Document(NamedTuple):
    """`title` is one that stands outside the text."""

    text: str
    title: str = ""


def from_html(source: str) -> Document:
    with reading("HTML"):
        page = parsed(source)
        title = " ".join(page.title.get_text().split()) if page.title else ""
        return Document(as_markdown(page), title)


def reads_as_heading(line: str) -> bool:
    return len(line := line.strip()) <= _HEADING_LENGTH and any(map(str.isalpha, line)) and line[-1] not in ".,;"


def as_paragraph(text: str) -> str:
    """So that words which start with `#` or a fence are not taken for Markdown's."""
    return re.sub(r"(?m)^(?=#+(?: |$)|```|~~~)", r"\\", text)


def parsed(source: str) -> Any:
    from bs4 import BeautifulSoup, UnusualUsageWarning

    warnings.filterwarnings("ignore", category=UnusualUsageWarning)  # XHTML, or a mail that holds just an address
    return BeautifulSoup(source, "lxml")  # Python's own parser knows of no end tag that may be left out


def as_markdown(page: Any) -> str:
    from markdownify import MarkdownConverter

    class Converter(MarkdownConverter):
        def convert_p(self, el: Any, text: str, parent_tags: set[str]) -> str:
            return str(super().convert_p(el, as_paragraph(text), parent_tags))  # type: ignore[misc]

        def convert_img(self, el: Any, text: str, parent_tags: set[str]) -> str:
            return f"[{' '.join(el['alt'].split())}]" if el.get("alt", "").strip() else ""

        def convert_sup(self, el: Any, text: str, parent_tags: set[str]) -> str:
            return f"^{text}" if re.match(r"[-+\u2212]?\d", text) else text  # ten to the sixth is not 106

        def escape(self, text: str, parent_tags: set[str]) -> str:
            text = text.replace("\xad", "").replace("\f", " ").replace("\xa0", " ")
            return text.replace("|", r"\|") if parent_tags & {"td", "th"} else text

    for unseen in page.select("title, script, style, template, svg, [hidden]"):
        unseen.decompose()
    for link in page.select(
        "a[href^='#'], a[href^='data:'], a[href^='javascript:']"
    ):  # a bookmark changes at each save
        del link["href"]
    for table in page.find_all("table"):
        _square(table, page)
    for block in page.find_all(["div", *_BLOCKS]):
        is_words = all(part.name in _INLINE for part in block.descendants if part.name)
        block.name = "p" if is_words else "div"
    for point in page.select("li:has(> ul, > ol)"):  # a list that starts on its second level
        if point.contents == [point.find(["ul", "ol"])] and len(point.parent.contents) == 1:
            point.parent.replace_with(point.contents[0])
    options: Object = {
        "heading_style": "atx",
        "bullets": "-",
        "table_infer_header": True,
        "strip": ["b", "strong", "i", "em"],
    }
    text = Converter(**options, wrap=True, wrap_width=None).convert_soup(page)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)[ \t]+$", "", text)).strip()


def _square(table: Any, page: Any) -> None:
    """Markdown has no merged cells, so one that spans rows stands in each. A table that only lays a page out goes."""
    rows = [row for row in table.find_all("tr") if row.find_parent("table") is table]
    cells = [row.find_all(["td", "th"], recursive=False) for row in rows]
    every = [cell for row in cells for cell in row]
    for caption in table.find_all("caption", recursive=False):
        caption.name = "p"
        table.insert_before(caption)
    if (
        table.get("role") == "presentation"
        or table.find(["table", "h1", "h2", "h3"])
        or not any(row[1:] for row in cells)
        or [*table.stripped_strings] != [words for cell in every for words in cell.stripped_strings]
        or not (grid := _placed(cells, room=_SPARSEST * len(every)))
    ):
        for part in (table, *rows, *every):
            part.name = "div"
        return
    width = 1 + max(column for places in grid for column, cell in places.items() if cell)
    table.clear()
    for places in filter(None, grid):
        table.append(row := page.new_tag("tr"))
        row.extend([places.get(column) or page.new_tag("td") for column in range(width)])


def _placed(cells: list[list[Any]], room: int) -> list[dict[int, Any]] | None:
    """Each row's cells by their columns, unless that takes more places than `room`."""

    def span(cell: Any, way: str) -> int:
        return max(int(stated), 1) if (stated := cell.attrs.pop(way, "")).isdecimal() else 1

    grid = [dict[int, Any]() for _ in cells]
    for top, row in enumerate(cells):
        column = 0
        for cell in row:
            while column in grid[top]:
                column += 1
            down, across = span(cell, "rowspan"), span(cell, "colspan")
            if (column + across) * len(cells) > room:
                return None
            for places in grid[top : top + down]:
                places.update(dict.fromkeys(range(column, column + across)))
                places[column] = cell if places is grid[top] else copy(cell)
    return grid
