"""Reading a script's text: a place in it, and the values that are written there."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from reactor.contract.forms import NAME
from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import normal
from reactor.scripts import tree
from reactor.scripts.tree import Formula, Invoke, Items, Name, Record, Term, Text, Value

_DEEPEST = 40
_NEXT_LINE = re.compile(r"[ \t]*(?:#.*)?(?:\n[ \t]*(?:#.*)?(?=\n|\Z))*(?:\n([ \t]*)|\Z)")
_SPACE = re.compile(r"[ \t]*")
# After a dot, `a.n-1` is a subtraction.
FIELD = r"[^\W\d]\w*(?:-[^\W\d]\w*)*"
STRING = r'"""(?:\\[\s\S]|[^\\])*?"""|"(?:\\.|[^\\"\n])*"'
QUOTED = rf"{STRING}|'(?:\\.|[^\\'\n])*'"
END = r"[,)\]}\n#]|\|(?!\|)|\Z"
_CONSTANTS = {"true": True, "false": False, "null": None}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\", "{": "{", "}": "}"}
_IN_TEXT = re.compile(rf"\\u((?![dD][89a-fA-F])[0-9a-fA-F]{{4}})|\\(.)|\{{({NAME}(?:\.{FIELD})*)\}}")
_PIECE = re.compile(rf"{QUOTED}|\|\||#.*|[\s\S]")
_GAP = r"(?:\s|#.*)*+"


class NotScript(TextError):
    """The text is plain language or pseudocode, and so is left to the model."""


class BadScript(TextError):
    """It is ProseScript, and it is wrong."""

    def __init__(self, message: str, line: int, code: str = "bad_script") -> None:
        super().__init__(message, line)
        self.code = code


class Cursor:
    """`indent` is that of the line on which the present statement or property began."""

    def __init__(self, text: str, first_line: int) -> None:
        # A script copied from a web page has no-break spaces for its plain ones.
        self.text, self.at, self.indent = "\n" + text.replace("\xa0", " "), 0, -1
        self._breaks = [match.start() for match in re.finditer("\n", self.text)]
        self._first, self._depth = first_line, 0

    @property
    def line(self) -> int:
        return self._first + max(bisect_left(self._breaks, self.at) - 1, 0)

    def peek(self, pattern: str) -> re.Match[str] | None:
        space = _SPACE.match(self.text, self.at)
        return re.compile(pattern).match(self.text, space.end() if space else self.at)

    def take(self, pattern: str) -> re.Match[str] | None:
        if match := self.peek(pattern):
            self.at = match.end()
        return match

    def word(self, *words: str) -> str:
        match = self.take(rf"(?:{'|'.join(words)})(?![\w-])")
        return match[0] if match else ""

    def need(self, pattern: str, what: str) -> re.Match[str]:
        if not (match := self.take(pattern)):
            raise self.expected(what)
        return match

    def name(self) -> str:
        return self.need(NAME, "a name")[0]

    def expected(self, what: str) -> NotScript:
        found = self.text[self.at : self.at + 40].partition("\n")[0].strip()
        return NotScript(f"{what} should stand {f'before `{found}`' if found else 'at the end of the line'}", self.line)

    @property
    def at_line_end(self) -> bool:
        return bool(_NEXT_LINE.match(self.text, self.at))

    def next_line(self, least: int, most: int | None = None, starting: str = "") -> bool:
        """Moves to the next line if this one is done, and that one is so indented and so starts."""
        match = _NEXT_LINE.match(self.text, self.at)
        if not match or match[1] is None or not re.compile(starting).match(self.text, match.end()):
            return False
        indent = len(match[1].expandtabs(4))
        if indent < least or (most is not None and indent > most):
            return False
        self.at, self.indent = match.end(), indent
        return True

    def lines_under(self, header: int, starting: str = "") -> Iterator[None]:
        """Stops at each line of the block below a header that is indented by `header`."""
        inner = None
        while self.next_line(header + 1, starting=starting):
            if inner not in (None, self.indent):
                raise NotScript("this line is not indented like the one above it", self.line)
            inner = self.indent
            yield
            if not self.at_line_end:
                raise self.expected("the end of the line")
        self.indent = header

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        try:
            if self._depth > _DEEPEST:
                raise NotScript(f"it is nested more than {_DEEPEST} levels deep", self.line)
            yield
        finally:
            self._depth -= 1


def value(cursor: Cursor, end: str = END) -> Term:
    """A literal, a name or a structure of them. Anything else is kept as words, which may be CEL."""
    start = cursor.at
    with cursor.nested(), suppress(NotScript):
        term = _plain(cursor)
        if cursor.peek(end):
            return term
    cursor.at = start
    return _formula(cursor, end)


def label(cursor: Cursor) -> str:
    """A name, or any text in quotes."""
    quoted = cursor.take(STRING)
    return template(_text(quoted[0], cursor.line)) if quoted else cursor.name()


def template(term: Text | Value) -> str:
    """Text as it was written, with its names in braces."""
    if isinstance(term, Value):
        return str(term.value)
    return "".join(part if isinstance(part, str) else f"{{{written(part)}}}" for part in term.parts)


def written(name: Name) -> str:
    parts = (part.value if isinstance(part, Value) else "…" for part in name.path)
    return name.name + "".join(f".{part}" if isinstance(part, str) and part != "…" else f"[{part}]" for part in parts)


def dotted(path: str, line: int) -> Name:
    name, *fields = path.split(".")
    return Name(name, [Value(field) for field in fields], line=line)


def entries(cursor: Cursor, closing: str) -> Iterator[None]:
    """Stops at each entry up to the closing bracket. A comma or a new line parts them."""
    while cursor.take(_GAP) and not cursor.take(re.escape(closing)):
        yield
        if not cursor.take(rf"{_GAP},") and not cursor.at_line_end and not cursor.peek(re.escape(closing)):
            raise cursor.expected(f"`,` or `{closing}`")


def setting(term: Term | None) -> Any:
    """A property that is fixed at compile. Its text needs no quotes."""
    if isinstance(term, tree.Name):
        return ".".join([term.name, *(str(setting(part)) for part in term.path)])
    if isinstance(term, tree.Formula):
        return term.words
    if isinstance(term, tree.Items):
        return [setting(item) for item in term.items]
    if isinstance(term, tree.Record):
        return {name: setting(member) for name, member in term.members.items()}
    return term.value if isinstance(term, tree.Value) else None


def _plain(cursor: Cursor) -> Term:
    line = cursor.line
    if quoted := cursor.take(STRING):
        return _text(quoted[0], line)
    if number := cursor.take(r"-?\d{1,300}(\.\d+)?([eE][-+]?\d+)?"):
        with suppress(Rejected):
            return Value(normal(float(number[0]) if number[1] or number[2] else int(number[0])))
        raise NotScript(f"`{number[0]}` is too large", line)
    if cursor.take(r"\["):
        return Items([value(cursor) for _ in entries(cursor, "]")])
    if cursor.take(r"\{"):
        return Record(dict(_member(cursor) for _ in entries(cursor, "}")))
    if constant := cursor.word(*_CONSTANTS):
        return Value(_CONSTANTS[constant])
    if block := cursor.take(rf"do +({NAME})"):
        return Invoke(block[1], [value(cursor) for _ in entries(cursor, ")")] if cursor.take(r"\(") else [], line=line)
    name = Name(cursor.name(), line=line)
    while part := cursor.take(rf"\.({FIELD})|\["):
        name.path.append(Value(part[1]) if part[1] else value(cursor))
        if not part[1]:
            cursor.need(r"\]", "`]`")
    return name


def _member(cursor: Cursor) -> tuple[str, Term]:
    name = label(cursor)
    return name, value(cursor) if cursor.take(":") else Name(name, line=cursor.line)


def _text(quoted: str, line: int) -> Text | Value:
    inner = quoted[3:-3] if quoted.startswith('"""') else quoted[1:-1]
    parts: list[str | Name] = []
    plain, done = "", 0
    for match in _IN_TEXT.finditer(inner):
        plain += inner[done : match.start()]
        done = match.end()
        if match[3]:
            line += plain.count("\n") * quoted.startswith('"""')
            parts += [plain, dotted(match[3], line)]
            plain = ""
        else:
            plain += chr(int(match[1], 16)) if match[1] else _ESCAPES.get(match[2], match[0])
    plain += inner[done:]
    return Text([part for part in [*parts, plain] if part != ""]) if parts else Value(plain)


def _formula(cursor: Cursor, end: str) -> Formula:
    line, depth, pieces, ending = cursor.line, 0, [], re.compile(end)
    while (depth or not ending.match(cursor.text, cursor.at)) and (piece := _PIECE.match(cursor.text, cursor.at)):
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        cursor.at = piece.end()
        pieces.append("" if piece[0][0] == "#" else piece[0])
    if depth:
        raise NotScript("a bracket that opens here never closes", line)
    if not (words := "".join(pieces).strip()):
        raise cursor.expected("a value")
    return Formula(words, line=line)
