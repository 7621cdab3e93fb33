"""A long text in sections: at its headings, then between paragraphs, and never inside a word.

Whether a long stretch is cut before a paragraph depends on that paragraph alone. So an edit moves no boundary but its
own, and the same text always gives the same sections.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from reactor.core.jsonvalue import digest

WHOLE = 4000  # characters under one heading that are not cut
USUAL = 2500  # in a section that is cut from a longer stretch
LONGEST = 12_000

_FRONT_MATTER = re.compile(r"\A---[ \t]*\r?\n(?=[\w-]+:)(?s:.*?)\n(?:---|\.\.\.)[ \t]*\r?$", re.MULTILINE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
# Where a paragraph that is too long is cut: after a line, else after a sentence, else after a word or a wide comma.
_ENDS = r"[\r\n]\s*", r"[.!?;]\s+|[。！？]\s*", r"\s+|[\uff0c\uff1b、]"
_FINER = [re.compile(rf"(?:{end})(?=\S)") for end in _ENDS]
_NAME_LENGTH = 60


class Section(NamedTuple):
    """`name` is its own within the text. `page` is the one on which it starts, if the text has page breaks."""

    name: str
    heading: str
    text: str
    page: int | None


def sections(text: str) -> list[Section]:
    text = text.removeprefix("\ufeff")
    spans = [
        (heading, start, end)
        for heading, blocks in _under_headings(text)
        for start, end in pairwise(_cuts(text, blocks) if blocks[-1] - blocks[0] > WHOLE else [blocks[0], blocks[-1]])
        if text[start:end].strip()
    ]
    shared = Counter(heading[:_NAME_LENGTH] for heading, *_ in spans)
    found, named, page = [], Counter[str](), 1
    for heading, start, end in spans:
        piece, name = text[start:end], heading[:_NAME_LENGTH]
        if shared[name] > 1 or not name:
            name = f"{name}~{digest(piece.strip().encode())[:8]}"
        named[name] += 1
        starts_on = page + piece[: len(piece) - len(piece.lstrip())].count("\f") if "\f" in text else None
        found.append(Section(name if named[name] == 1 else f"{name}~{named[name]}", heading, piece.strip(), starts_on))
        page += piece.count("\f")
    return found


def _under_headings(text: str) -> Iterator[tuple[str, list[int]]]:
    """Each heading, with where the blocks under it start and where the last ends.

    A heading is one block with the paragraph after it, so one with nothing under it goes with the next. So does
    front matter.
    """
    lines = _LINE.findall(text)
    starts = [0, *accumulate(map(len, lines))]
    skipped = len(_LINE.findall(front[0])) - 1 if (front := _FRONT_MATTER.match(text)) else 0
    tokens = _parser().parse("\n" * skipped + "".join(lines[skipped:]).replace("\f", ""))
    heading, blocks, is_bare = "", [0], True
    for n, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        start = starts[min(token.map[0], len(lines))]
        if token.type == "heading_open":
            if not is_bare:
                yield heading, [*blocks, start]
                blocks = [start]
            heading, is_bare = " ".join(tokens[n + 1].content.split()), True
        else:
            blocks += [] if is_bare else [start]
            is_bare = False
    yield heading, [*blocks, len(text)]


def _cuts(text: str, edges: list[int], finer: int = 0) -> list[int]:
    """Those of `edges` at which to cut, with the first and the last."""
    odds = {start: _odds(text, start, end) for start, end in pairwise(edges)}
    chosen = [edges[0], *(edge for edge in edges[1:-1] if odds[edge] < 1), edges[-1]]
    cuts, waiting = [edges[0]], list(pairwise(chosen))[::-1]
    while waiting:
        start, end = waiting.pop()
        if end - start <= LONGEST:
            cuts.append(end)
        elif inner := [edge for edge in edges if start < edge < end]:
            best = min(inner, key=lambda edge: (odds[edge], abs(start + end - 2 * edge)))
            waiting += [(best, end), (start, best)]
        elif finer < len(_FINER):
            within = [found.end() for found in _FINER[finer].finditer(text, start, end)]
            cuts += _cuts(text, [start, *within, end], finer + 1)[1:]
        else:
            cuts.append(end)
    return cuts


def _odds(text: str, start: int, end: int) -> float:
    """Under 1 for about one start in every `USUAL` characters. A short piece is told apart by what follows it."""
    seen = text[start : max(end, start + 40)]
    return int(digest(seen.encode())[:8], 16) / 16**8 * USUAL / max(end - start, 1)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable(["inline", "html_block", "reference"])
