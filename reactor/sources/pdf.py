"""A PDF as Markdown. A form feed stands at the start of the first line of each page after the first.

A PDF says only where each letter is drawn. Headings are told by their type, paragraphs by their gaps, and tables by
their rules. Lines come in the order in which they were drawn, which keeps a page's columns apart.
"""

import io
import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from reactor.sources.documents import Document, as_paragraph, reads_as_heading
from reactor.sources.packed import UNPACKED_LIMIT, FileError, locked, reading, too_large

_PAGE_LIMIT = 2000
_MOST_PAGES_BEFORE = 999  # of a part of a longer work. A greater number is a year or an invoice's
_LARGER = 1.12  # times the size of the body's type, from which a line is a heading
_MARGIN = 0.12  # of a page's height, where running heads and page numbers stand
_PICTURE = "[This page is a picture, and its text cannot be read.]"
_BULLET = re.compile(r"[•◦▪‣●○■\uf000-\uf0ff]\s*")
_NUMBERED = re.compile(r"(?:\d{1,2}(?:\.\d{1,2})*[.)]|\(?[a-z]\)|[-–]) ")
# It says that it is one, or stands apart. `Invoice 7` and `7 May` may go up by one on each page too.
_PAGE_NUMBER = re.compile(
    r"""(?ix) (?: \b(?:p|pg|page|p[aá]g|p[aá]gina|s|seite|str|stron?a|strana|sid[ae]|sivu|sayfa|стр|страница)[.:]?\ ?
    | (?:^|[\t|·•–—]|\ -\ )[-(\ ]* ) (\d{1,4}) (?: \ ?(?:/|of|von|van|de|di|sur|a[fv]|z|из)\ ?\d+ )?
    (?= [-).\ ]* (?:$|[\t|·•–—]) | \ -\ )"""
)
_UNSPACED = re.compile(r"\S[-/\xad]$|[\u3000-\u9fff]$")


@dataclass
class _Line:
    """`size` is that of its smallest type, and is 0 for what is Markdown already."""

    text: str
    page: int
    top: float = 0
    bottom: float = 0
    left: float = 0
    right: float = 0
    size: float = 0
    is_bold: bool = False
    in_margin: bool = False


def from_pdf(data: bytes) -> Document:
    import pdfplumber
    from pdfminer.pdfdocument import PDFEncryptionError
    from pdfplumber.utils.exceptions import PdfminerException

    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)  # it remarks on every oddity of a font
    logging.getLogger("pdfplumber").setLevel(logging.CRITICAL)
    _require_size(data)
    with reading("a PDF"):
        try:
            pages = pdfplumber.open(io.BytesIO(data)).pages
        except PdfminerException as error:
            raise locked() if isinstance(error.args[0], PDFEncryptionError) else error from None
        if len(pages) > _PAGE_LIMIT:
            raise FileError(f"it has more than the limit of {_PAGE_LIMIT:,} pages. Split it.")
        lines = [line for page in pages for line in _lines_of(page)]
    letters = "".join(line.text for line in lines if line.text != _PICTURE)
    if not letters or letters.count("(cid:") * len("(cid:00)") > len(letters) / 2:
        cause = "its fonts do not say which letters they draw" if letters else "it holds no text, and may be a scan"
        raise FileError(f"{cause}. Add a layer of text with an OCR program, such as OCRmyPDF.")
    return Document(_markdown(_without_running_heads(lines, len(pages))))


def _require_size(data: bytes) -> None:
    """Pictures are never unpacked, so they do not count."""
    room = UNPACKED_LIMIT
    for start in re.finditer(rb"(?<!end)stream\r?\n", data):
        if b"/Image" in data[max(start.start() - 1000, 0) : start.start()].rpartition(b"obj")[2]:
            continue
        packed, unpacker = data[start.end() : data.find(b"endstream", start.end())], zlib.decompressobj()
        with suppress(zlib.error):
            while room >= 0 and (size := len(unpacker.decompress(packed, 1 << 20))):
                room, packed = room - size, unpacker.unconsumed_tail
        if room < 0:
            raise too_large()


def _lines_of(page: Any) -> list[_Line]:
    tables = [t for t in page.find_tables() if len(t.rows) > 1 and max(len(row.cells) for row in t.rows) > 1]
    lines: list[_Line] = []
    written, at = set[int](), page.page_number
    for word in page.extract_words(use_text_flow=True, return_chars=True, x_tolerance_ratio=0.15):
        middle, last = (word["top"] + word["bottom"]) / 2, lines[-1] if lines else _Line("", at)
        inside = [n for n, table in enumerate(tables) if _is_in(table, (word["x0"] + word["x1"]) / 2, middle)]
        if inside:
            lines += [_Line(_table(tables[inside[0]]), at)] if inside[0] not in written else []
            written.add(inside[0])
            continue
        size = round(max(char["size"] for char in word["chars"]), 1) or 1
        is_bold = all(re.search(r"(?i)bold|black|demi|cmbx", str(char["fontname"])) for char in word["chars"])
        if last.size and last.top <= middle <= last.bottom:
            gap = "\t" if last.in_margin and abs(word["x0"] - last.right) > size else " "
            last.text, last.right = last.text + gap + _spelled(word), word["x1"]
            if any(map(str.isalpha, word["text"])):
                last.size, last.is_bold = min(last.size, size), last.is_bold and is_bold
        else:
            in_margin = not _MARGIN < (middle - page.bbox[1]) / page.height < 1 - _MARGIN
            box = word["top"], word["bottom"], word["x0"], word["x1"]
            lines.append(_Line(_spelled(word), at, *box, size, is_bold, in_margin))
    if page.images and all(line.in_margin for line in lines):  # a scanner may stamp its page with a date
        lines.append(_Line(_PICTURE, at))
    lines += [_Line(as_paragraph(answer), at) for answer in dict.fromkeys(_answers(page))]
    page.close()
    return lines


def _spelled(word: Any) -> str:
    """With `^` before a raised number, since ten to the sixth is not 106."""
    for at, (last, char) in enumerate(pairwise(word["chars"]), 1):
        is_raised = char["size"] < 0.85 * last["size"] and char["bottom"] < last["bottom"] - 0.15 * last["size"]
        if is_raised and (rest := "".join(c["text"] for c in word["chars"][at:])).lstrip("-\u2212")[:1].isdecimal():
            return f"{word['text'].removesuffix(rest)}^{rest}"
    return str(word["text"])


def _answers(page: Any) -> Iterator[str]:
    """What has been filled into a form, which is not drawn on the page itself."""
    from pdfminer.pdftypes import dict_value, list_value, resolve1
    from pdfminer.psparser import PSLiteral, literal_name
    from pdfminer.utils import decode_text

    def words(value: Any) -> str:
        if isinstance(value := resolve1(value), list):
            return ", ".join(map(words, value))
        if isinstance(value, PSLiteral):
            return "" if (name := literal_name(value)) == "Off" else name
        return " ".join(decode_text(value).split()) if isinstance(value, bytes) else ""

    for box in map(dict_value, list_value(page.page_obj.annots or [])):
        field = dict_value(box.get("Parent", {})) | box
        if words(box.get("Subtype")) == "Widget" and (answer := words(field.get("V"))):
            yield f"{words(field.get('TU') or field.get('T'))}: {answer}"


def _is_in(table: Any, x: float, y: float) -> bool:
    return any(left <= x < right and top <= y < bottom for left, top, right, bottom in table.cells)


def _table(table: Any) -> str:
    found = table.extract(x_tolerance_ratio=0.15)
    head, *rows = ([" ".join((cell or "").split()).replace("|", r"\|") for cell in row] for row in found)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _without_running_heads(lines: list[_Line], pages: int) -> list[_Line]:
    """A running head stands at one place in the margin of most pages, alike but for the page's number.

    It is kept once, at the top, where it cuts no sentence in two. A line that is only that number is not kept at all.
    """

    def forms(line: _Line) -> set[tuple[int, str]]:
        numbers = (n for n in _PAGE_NUMBER.finditer(line.text) if int(n[1]) < line.page + _MOST_PAGES_BEFORE)
        counted = (f"{line.text[: n.start(1)]}\0{int(n[1]) - line.page}\0{line.text[n.end(1) :]}" for n in numbers)
        return {(round(line.top / 4), form) for form in (line.text, *counted)} if line.in_margin else set()

    def is_page_number(line: _Line) -> bool:
        number = _PAGE_NUMBER.fullmatch(line.text.rstrip("-–—). ")) if line.in_margin else None
        return bool(number and (int(number[1]) == line.page or any("\0" in form for _, form in forms(line) & usual)))

    uses = Counter(form for line in lines for form in forms(line))
    usual = {form for form, count in uses.items() if count > max(pages / 2, 1)}
    lines = [line for line in lines if not is_page_number(line)]
    # Where another page has other words, the body has begun, however often a line of it is repeated.
    body = {round(line.top / 4) + n for line in lines if line.in_margin and not forms(line) & usual for n in (-1, 0, 1)}
    heads, kept, seen = list[_Line](), list[_Line](), set[tuple[int, str]]()
    for line in lines:
        running = {(place, form) for place, form in forms(line) & usual if place not in body}
        line.text = line.text.replace("\t", " ")
        if not running:
            kept.append(line)
        elif not running & seen:
            heads.append(_Line(as_paragraph(line.text), 1))
        seen |= running
    return heads + kept


def _markdown(lines: list[_Line]) -> str:
    types = Counter[tuple[float, bool]]()
    for line in (line for line in lines if line.size):
        types[line.size, line.is_bold] += len(line.text)
    body, body_is_bold = types.most_common(1)[0][0] if types else (0, False)

    def heading_size(block: list[_Line]) -> float:
        size, words = block[0].size, " ".join(line.text for line in block)
        is_large = size >= body * _LARGER and len(words) <= 200 and any(map(str.isalpha, words))
        is_bold = size >= body and not body_is_bold and all(line.is_bold for line in block) and reads_as_heading(words)
        return size if (is_large or is_bold) and not _BULLET.match(words) else 0

    blocks = _blocks(lines, body)
    levels = sorted({heading_size(block) for block in blocks} - {0}, reverse=True)
    parts, page = [], 1
    for block in blocks:
        if size := heading_size(block):
            text = f"{'#' * min(levels.index(size) + 1, 6)} {' '.join(line.text for line in block)}"
        else:
            text = as_paragraph(_paragraph(block)) if block[0].size else block[0].text
        parts.append("\f" * (block[0].page - page) + text)
        page = block[-1].page
    return re.sub(r"(?m)^(\f*- .*\n)\n(?=\f*- )", r"\1", "\n\n".join(parts))  # the points of one list


def _blocks(lines: list[_Line], body: float) -> list[list[_Line]]:
    """The lines of each paragraph, heading or table."""
    # The step from one line to the next is learnt where a sentence plainly goes on.
    wrapped = (b.top - a.top for a, b in pairwise(lines) if a.size == b.size == body and b.text[0].islower())
    steps = Counter(round(step / body, 1) for step in wrapped if 0 < step < 2.6 * body)
    leading = steps.most_common(1)[0][0] if steps else 1.3

    def goes_on(last: _Line, line: _Line) -> bool:
        if not line.size or abs(line.size - last.size) > 0.3 or _BULLET.match(line.text) or _NUMBERED.match(line.text):
            return False
        if line.page != last.page or line.top < last.top:  # on the next page, or in the next column
            return last.text[-1] not in ".!?:。" and line.text[0].islower()
        is_same_type = line.is_bold == last.is_bold or line.text[0].islower()
        return is_same_type and line.top - last.top <= (leading + 0.2) * line.size

    blocks: list[list[_Line]] = []
    for line in lines:
        if blocks and goes_on(blocks[-1][-1], line):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return blocks


def _paragraph(block: list[_Line]) -> str:
    """Lines that were wrapped are joined. One that ends though the next word would have fitted was ended on purpose."""
    edge = max(line.right for line in block)
    text = _BULLET.sub("- ", block[0].text, count=1) if _BULLET.match(block[0].text) else block[0].text
    for last, line in pairwise(block):
        next_word = (line.right - line.left) * len(line.text.split()[0]) / len(line.text)
        if line.page != last.page:
            text += "\n" + "\f" * (line.page - last.page)
        elif not line.text[0].islower() and line.top > last.top and last.right + next_word + 3 * line.size < edge:
            text += "\n"
        elif not _UNSPACED.search(last.text):
            text += " "
        text += line.text
    return text.replace("\xad", "")
