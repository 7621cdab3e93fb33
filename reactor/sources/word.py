"""A Word document as Markdown.

Mammoth reads it, after its XML has been made to state what Word works out as it shows a page: a clause's number, a
field's result, an equation, a style's level. Mammoth would drop those, and count each run of a list from 1.
"""

import io
import re
import zipfile
from collections import defaultdict
from itertools import chain
from typing import Any

import mammoth
from lxml import etree

from reactor.sources.documents import Document, as_markdown, parsed, reads_as_heading
from reactor.sources.packed import reading, too_large

_WORDS_LIMIT = 32 << 20  # of its XML, which is held whole and takes fifty times that
_WITH_WORDS = re.compile(r"word/(?:document|footnotes|endnotes)\w*\.xml")
_STYLES = "p[style-name='Title'] => h1:fresh\np[style-name='Quote'] => blockquote > p:fresh"
_OFF = ("0", "false", "off")
_MATH = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})"}
_ROMAN = [
    ("", one, one * 2, one * 3, one + five, five, five + one, five + one * 2, five + one * 3, one + ten)
    for one, five, ten in ("cdm", "xlc", "ivx")
]


def from_docx(data: bytes) -> Document:
    """With its tracked changes accepted and its footnotes, and without comments, running heads and pictures."""
    with reading("a Word document"):
        unread = mammoth.images.img_element(lambda image: {})
        page = parsed(mammoth.convert_to_html(_as_shown(data), style_map=_STYLES, convert_image=unread).value)
        if not page.select_one("h2, h3, h4, h5, h6") and len(page.find_all("h1")) < 2:  # headings by the bold key
            for paragraph in page.body.find_all("p", recursive=False) if page.body else ():
                bold = "".join(part.get_text() for part in paragraph.find_all("strong"))
                words = paragraph.get_text().split()
                if bold.split() in (words, words[1:] if words[1:] and not words[0].isalpha() else words):
                    paragraph.name = "h2" if reads_as_heading(bold) else "p"
        for back in page.select("a[href^='#footnote-ref'], a[href^='#endnote-ref']"):
            back.decompose()
        return Document(as_markdown(page))


def _as_shown(data: bytes) -> io.BytesIO:
    source, shown = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    members = [member for member in source.infolist() if member.filename.endswith((".xml", ".rels"))]
    if sum(member.file_size for member in members) > _WORDS_LIMIT:
        raise too_large(_WORDS_LIMIT)
    parts = {member.filename: source.read(member) for member in members}
    lists, styled = (_tree(parts.get(f"word/{name}.xml", b"<none/>")) for name in ("numbering", "styles"))
    numbering, styles = _Numbering(lists), {_attribute(s, "styleId"): s for s in styled.iterchildren("{*}style")}
    with zipfile.ZipFile(shown, "w") as archive:
        for name, part in parts.items():
            has_words = _WITH_WORDS.fullmatch(name)
            archive.writestr(name, _spelled_out(_tree(part), numbering, styles) if has_words else part)
    return shown


def _tree(part: bytes) -> Any:
    return etree.fromstring(part, etree.XMLParser(resolve_entities=False, huge_tree=True))


def _spelled_out(root: Any, numbering: "_Numbering", styles: dict[str | None, Any]) -> bytes:
    word = f"{{{etree.QName(root).namespace}}}"

    def run(text: str) -> Any:
        etree.SubElement(made := etree.Element(f"{word}r"), f"{word}t").text = text
        return made

    etree.strip_elements(root, "{*}Choice")  # a text box is there twice, and the other copy is read
    etree.strip_tags(root, "{*}fldSimple", "{*}dir", "{*}bdo", "{*}oMathPara")
    for equation in list(root.iter("{*}oMath")):
        equation.getparent().replace(equation, run(_linear(equation)))
    for struck in root.iter(f"{word}dstrike"):
        struck.tag = f"{word}strike"
    for hidden in [r for r in root.iter(f"{word}r") if _stated(r, "rPr/vanish", "on") not in (None, *_OFF)]:
        hidden.getparent().remove(hidden)
    for properties in root.findall(f".//{word}p/{word}pPr"):
        number, level, outline = _inherited(properties.getparent(), styles, "numPr/numId", "numPr/ilvl", "outlineLvl")
        is_gone = any(_found(properties, f"rPr/{change}") is not None for change in ("del", "moveFrom"))
        if (label := numbering.label(number, level or "0", counts=not is_gone)) is not None:
            etree.strip_elements(properties, "{*}numPr")
            in_no_list = etree.SubElement(properties, f"{word}numPr")
            for name in ("ilvl", "numId"):
                etree.SubElement(in_no_list, word + name).set(f"{word}val", "0")
            properties.addnext(run(f"{label} ".lstrip()))
        if outline and int(outline) < 6:  # a firm's template has its own names for headings
            etree.strip_elements(properties, "{*}pStyle")
            etree.SubElement(properties, f"{word}pStyle").set(f"{word}val", f"Heading{int(outline) + 1}")
    return bytes(etree.tostring(root))


def _inherited(paragraph: Any, styles: dict[str | None, Any], *paths: str) -> list[str | None]:
    """Each property as the paragraph states it, or else its style, or else the style that that is based on."""
    sources, style = [paragraph], _stated(paragraph, "pPr/pStyle")
    while (found := styles.get(style)) is not None and found not in sources:
        sources.append(found)
        style = _stated(found, "basedOn")
    return [next(filter(None, (_stated(source, f"pPr/{path}") for source in sources)), None) for path in paths]


def _linear(math: Any) -> str:
    name = etree.QName(math).localname
    text = math.text or "" if name == "t" else "".join(map(_linear, math.iterchildren("{*}*")))
    return _stated(math, "chr") or "" if name == "naryPr" else text and _MATH.get(name, "{}").format(text)


class _Numbering:
    """Counts the paragraphs of each list as they come, by ECMA-376, 17.9."""

    def __init__(self, numbering: Any) -> None:
        self._lists = {_attribute(num, "numId"): num for num in numbering.iterchildren("{*}num")}
        self._kinds = {_attribute(kind, "abstractNumId"): kind for kind in numbering.iterchildren("{*}abstractNum")}
        self._linked = {_stated(kind, "styleLink"): kind for kind in self._kinds.values() if _stated(kind, "styleLink")}
        self._counts, self._restarted = defaultdict[Any, dict[int, int]](dict), set[tuple[Any, int]]()

    def label(self, number: str | None, level: str, counts: bool) -> str | None:
        """Such as `4.2` or `(a)`. None for a paragraph that has a bullet, or is in no list."""
        own, depth = self._lists.get(number), int(level)
        if own is None or (kind := self._kinds.get(_stated(own, "abstractNumId"))) is None:
            return None
        kind = self._linked.get(_stated(kind, "numStyleLink"), kind)
        levels = {int(_attribute(lvl, "ilvl") or 0): lvl for lvl in chain(kind.iter("{*}lvl"), own.iter("{*}lvl"))}
        if depth not in levels or _stated(levels[depth], "numFmt") == "bullet":
            return None
        if not counts:
            return ""
        count = self._counts[kind]
        count[depth] = count[depth] + 1 if depth in count else int(_stated(levels[depth], "start") or 0)
        for override in own.iterchildren("{*}lvlOverride"):
            start = _stated(override, "startOverride") if _attribute(override, "ilvl") == level else None
            if start and (own, depth) not in self._restarted:
                count[depth] = int(start)
                self._restarted.add((own, depth))
        for deeper in [n for n in count if n > depth and _stated(levels.get(n, own), "lvlRestart") != "0"]:
            del count[deeper]

        def numeral(place: re.Match[str]) -> str:
            above = levels.get(at := int(place[1]) - 1, levels[depth])
            form = "" if _found(levels[depth], "isLgl") is not None else _stated(above, "numFmt") or ""
            return _numeral(count.setdefault(at, int(_stated(above, "start") or 0)), form)

        return re.sub(r"%([1-9])", numeral, _stated(levels[depth], "lvlText") or "")


def _numeral(number: int, form: str) -> str:
    if form.endswith("Letter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < 1000:
        text = "".join(signs[int(digit)] for signs, digit in zip(_ROMAN, f"{number:03}", strict=True))
    else:
        text = {"none": "", "decimalZero": f"{number:02}"}.get(form, str(number))
    return text.upper() if form.startswith("upper") else text


def _found(element: Any, path: str) -> Any:
    return element.find("{*}" + path.replace("/", "/{*}"))


def _stated(element: Any, path: str, bare: str | None = None) -> str | None:
    """The value of a property. `bare` is that of one which is there and gives none."""
    return None if (found := _found(element, path)) is None else _attribute(found, "val") or bare


def _attribute(element: Any, name: str) -> str | None:
    return element.get(f"{{{etree.QName(element).namespace}}}{name}")  # type: ignore[no-any-return]
