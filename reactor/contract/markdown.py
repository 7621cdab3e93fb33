"""Markdown as a flat list of blocks with line numbers, free of wrapping and of bullet style."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

OPEN, CLOSE = "\x01", "\x02"

# Without HTML, `email:<id>` is text. Without underlined headings, `---` below a paragraph is a rule.
_PARSER = MarkdownIt("commonmark", {"html": False}).disable("lheading").enable("strikethrough")
_CODE_OR_COMMENT = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|`[^`\n]*`|<!--.*?(?:(-->)|\Z)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Block:
    """`text` is as written. `marked` has no emphasis, nothing struck out, and code between OPEN and CLOSE.

    `depth` is a heading's level, or how many lists hold the block. `links` has the text and target of each link.
    """

    kind: Literal["heading", "bullet", "paragraph", "fence"]
    line: int
    text: str
    marked: str = ""
    depth: int = 0
    strong: tuple[str, ...] = ()
    info: str = ""
    links: tuple[tuple[str, str], ...] = ()
    pinned: bool = False

    @property
    def plain(self) -> str:
        return self.marked.replace(OPEN, "").replace(CLOSE, "")

    def __str__(self) -> str:
        if self.kind == "fence":
            return f"```{self.info}\n{self.text}```"
        if self.kind == "heading":
            return f"{'#' * self.depth} {self.text}"
        return "  " * (self.depth - 1) + "- " + self.text if self.kind == "bullet" else "  " * self.depth + self.text


def is_script(block: Block) -> bool:
    return block.kind == "fence" and block.info.partition(" ")[0] in ("prose", "prosescript")


def unmark(marked: str) -> str:
    return marked.replace(OPEN, "`").replace(CLOSE, "`")


def blocks(source: str, first_line: int = 1) -> list[Block]:
    found: list[Block] = []
    depth, bullet, level = 0, False, 0
    source = _CODE_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n") if match[2] else match[0], source)
    for token in _PARSER.parse(source.replace(OPEN, "").replace(CLOSE, "")):
        line = first_line + (token.map[0] if token.map else 0)
        if token.type in ("list_item_open", "list_item_close"):
            depth, bullet = depth + token.nesting, token.nesting > 0
        elif token.type in ("heading_open", "heading_close"):
            level = int(token.tag[1]) if token.nesting > 0 and not token.level else 0
        elif token.type in ("fence", "code_block"):
            found.append(Block("fence", line, token.content, depth=depth, info=token.info.strip().lower()))
        elif token.type == "inline":
            marked, strong, links = _inline(token.children or [])
            text = " ".join(token.content.split())
            kind: Literal["heading", "bullet", "paragraph"] = (
                "heading" if level else "bullet" if bullet else "paragraph"
            )
            found.append(Block(kind, line, text, marked, level or depth, strong, links=links))
            bullet = False
    return found


def _inline(children: list[Token]) -> tuple[str, tuple[str, ...], tuple[tuple[str, str], ...]]:
    pieces, strong, start, struck = [], [], 0, 0
    links, link = [], (0, "")
    for child in children:
        content = child.content.replace(OPEN, "").replace(CLOSE, "")
        if child.tag == "s" or struck:
            struck += child.nesting
        elif child.type == "code_inline":
            pieces.append(OPEN + content.strip() + CLOSE)
        elif child.type in ("softbreak", "hardbreak"):
            pieces.append(" ")
        elif child.type == "strong_open":
            start = len(pieces)
        elif child.type == "strong_close":
            strong.append("".join(pieces[start:]))
        elif child.type == "link_open":
            link = len(pieces), unquote(str(child.attrs["href"]))
        elif child.type == "link_close":
            links.append(("".join(pieces[link[0] :]), link[1]))
        else:
            pieces.append(re.sub(r"\s+", " ", content))
    return "".join(pieces).strip(), tuple(strong), tuple(links)
