"""Reads a script's statements. It raises `NotScript` at the first thing that is not ProseScript."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from reactor.contract.forms import NAME
from reactor.contract.markdown import Block
from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import normal
from reactor.scripts import tree
from reactor.scripts.tree import Formula, Invoke, Items, Name, Record, Term, Text, Value

# A place in a script's text, and the ways to move on from it.

_DEEPEST = 40
_NEXT_LINE = re.compile(r"[ \t]*(?:#.*)?(?:\n[ \t]*(?:#.*)?(?=\n|\Z))*(?:\n([ \t]*)|\Z)")
_SPACE = re.compile(r"[ \t]*")


class NotScript(TextError):
    """The text is plain language or pseudocode, and so is left to the model."""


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


# Reads a value: a literal, a name or a structure of them. Anything else is kept as words, which may be CEL.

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


def value(cursor: Cursor, end: str = END) -> Term:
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
    steps = (step.value if isinstance(step, Value) else "…" for step in name.path)
    return name.name + "".join(f".{step}" if isinstance(step, str) and step != "…" else f"[{step}]" for step in steps)


def dotted(path: str, line: int) -> Name:
    name, *fields = path.split(".")
    return Name(name, [Value(field) for field in fields], line=line)


def entries(cursor: Cursor, closing: str) -> Iterator[None]:
    """Stops at each entry up to the closing bracket. A comma or a new line parts them."""
    while cursor.take(_GAP) and not cursor.take(re.escape(closing)):
        yield
        if not cursor.take(rf"{_GAP},") and not cursor.at_line_end and not cursor.peek(re.escape(closing)):
            raise cursor.expected(f"`,` or `{closing}`")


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
    while step := cursor.take(rf"\.({FIELD})|\["):
        name.path.append(Value(step[1]) if step[1] else value(cursor))
        if not step[1]:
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


# Reads a script's statements. It raises `NotScript` at the first thing that is not ProseScript.

_MOST = r"\( *max *:"
_HEADER_END = rf'{END}|:|{_MOST}|\( *(?:"(?:all|first|any)" *[,)]|on-fail *:|count *:)|(?<= )as '
_LOOP_TAIL = rf"(?:{_MOST}[^()\n]*\) *)?(?:as +{NAME} *)?"
_LINE_END = r"[ \t]*(?:#.*)?(?:\n|\Z)"
# A quote may open a string, or be an apostrophe.
_BARE = (rf"((?>{QUOTED}|[^\n#]|#\w)+?)(?<! )", r"((?:[^\n#]|#\w)+?)(?<! )")
_CONDITIONS = (
    r"\*\*\*([^*]+)\*\*\*(?= *TAIL:)",
    r"\*\*(.+?)\*\*(?= *TAIL:)",
    *(rf"{bare}(?= *TAIL:{after})" for after in (_LINE_END, " ") for bare in _BARE),
)
_BACKOFFS = ("none", "linear", "exponential")
_MOST_RETRIES = 100


class BadScript(TextError):
    """It is ProseScript, and it is wrong."""

    def __init__(self, message: str, line: int, code: str = "bad_script") -> None:
        super().__init__(message, line)
        self.code = code


def parse_script(fences: Iterable[Block]) -> tree.Script:
    """Several fences are one script."""
    script = tree.Script()
    for fence in fences:
        _Parser(Cursor(fence.text, fence.line + 1), script).read()
    return script


class _Parser:
    def __init__(self, cursor: Cursor, script: tree.Script) -> None:
        self._at, self._script = cursor, script

    def read(self) -> None:
        at, script = self._at, self._script
        for _ in at.lines_under(-1):
            if not (defined := at.take(rf"(block|agent) +({NAME})")):
                script.body.append(self._statement())
            elif defined[2] in script.blocks or defined[2] in script.agents:
                raise BadScript(f"`{defined[2]}` is defined twice. Rename one.", at.line)
            elif defined[1] == "block":
                parameters = [at.name() for _ in entries(at, ")")] if at.take(r"\(") else []
                script.blocks[defined[2]] = tree.Subroutine(parameters, self._body())
            else:
                at.need(":", "`:`")
                script.agents[defined[2]] = self._properties()

    def _body(self) -> list[Term]:
        at = self._at
        at.need(":", "`:`")
        with at.nested():
            if not at.at_line_end:
                return [self._statement(inline=True)]
            return [self._statement() for _ in at.lines_under(at.indent)]

    def _statement(self, inline: bool = False) -> Term:
        at, line = self._at, self._at.line
        term: Term
        if bound := at.take(rf"(?:(let|const) +({NAME}|\{{[^{{}}]*\}})|({NAME})) *=(?!=)"):
            how: Any = bound[1] or "set"
            target = bound[2] or bound[3]
            if target[0] == "{" and not re.fullmatch(rf"\{{\s*(?:{NAME}(?![\w-])[\s,]*)+\}}", target):
                raise NotScript(f"`{target}` is not a list of names", line)
            term = tree.Bind(how, re.findall(NAME, target), self._expression(inline), target[0] == "{")
        elif at.word("return"):
            term = tree.Return(tree.Value() if at.at_line_end else self._expression(inline))
        elif at.word("throw"):
            term = tree.Throw(None if at.at_line_end else value(at))
        else:
            term = self._expression(inline, used=False)
        term.line = line
        return term

    def _expression(self, inline: bool, used: bool = True) -> Term:
        at, indent, line = self._at, self._at.indent, self._at.line
        term = self._construct(used) or value(at)
        term.line = line
        while not inline and (at.peek(r"\|") or at.next_line(indent, starting=r"\|")):
            term = self._stage(term)
        at.indent = indent
        return term

    def _construct(self, used: bool) -> Term | None:
        at = self._at
        if at.take(r"do(?= *:)"):
            return tree.Group(self._body(), used)
        if at.take(r"try(?= *:)"):
            return self._try()
        if at.take(r"parallel(?= *[:(])"):
            join = self._join()
            return tree.Parallel(self._body(), join)
        if at.take(r"session(?= *[:\"]| +\w)"):
            return self._session()
        readers: dict[str, Callable[[], Term]] = {
            "call": lambda: self._call(label(at)),
            "gate": lambda: tree.Approval(value(at)),
            "if": self._if,
            "choice": self._choice,
            "repeat": lambda: self._rounds(value(at, _HEADER_END)),
            "parallel for": lambda: self._for(parallel=True),
            "loop for each": self._for,
            "for": self._for,
        }
        if keyword := at.take(rf"({'|'.join(readers)}) +(?=[^\s#])"):
            return readers[keyword[1]]()
        return self._loop() if at.word("loop") else None

    def _properties(self) -> dict[str, Term]:
        at, found = self._at, {}
        with at.nested():
            for _ in at.lines_under(at.indent, starting=r"(?!\|)"):
                if (name := label(at)) in found:
                    raise BadScript(f"`{name}` is given twice. Keep one.", at.line)
                at.need(":", "`:`")
                found[name] = tree.Record(self._properties()) if at.at_line_end else self._expression(inline=False)
        return found

    def _call(self, target: str) -> tree.Call:
        line, arguments = self._at.line, self._properties()
        retry, backoff = arguments.pop("retry", tree.Value(0)), arguments.pop("backoff", tree.Value("none"))
        count = retry.value if isinstance(retry, tree.Value) else None
        if type(count) is not int or not 0 <= count <= _MOST_RETRIES:
            raise BadScript(f"`retry` takes a whole number up to {_MOST_RETRIES}.", retry.line)
        if (pace := setting(backoff)) not in _BACKOFFS:
            raise BadScript("`backoff` is none, linear or exponential.", backoff.line)
        return tree.Call(target, arguments, count, pace, line=line)

    def _session(self) -> tree.Session:
        at = self._at
        prompt = value(at) if at.peek(STRING) else None
        call = self._call("" if prompt else at.need(rf"(?:{NAME})? *: *({NAME})", "a prompt in quotes")[1])
        if prompt:
            call.arguments.setdefault("prompt", prompt)
        return tree.Session(call)

    def _words(self, tail: str = "") -> tree.Condition:
        """Plain language up to the colon that ends the line, or else up to the first one."""
        line = self._at.line
        for form in _CONDITIONS:
            if (match := self._at.take(form.replace("TAIL", tail))) and match[1].strip():
                return tree.Condition(re.sub(r"\s*\n\s*", " ", match[1].strip()), line=line)
        raise self._at.expected("a condition and `:`")

    def _follows(self, indent: int, word: str) -> bool:
        return self._at.next_line(indent, indent, rf"{word}(?![\w-])") and bool(self._at.word(word))

    def _if(self) -> tree.If:
        indent, branches = self._at.indent, list[tuple[Term, list[Term]]]()
        while not branches or self._follows(indent, "(?:elif|else if)"):
            branches.append((self._words(), self._body()))
        return tree.If(branches, self._body() if self._follows(indent, "else") else [])

    def _choice(self) -> tree.Choose:
        at, choice = self._at, tree.Choose(self._words().words, [])
        at.need(":", "`:`")
        for _ in at.lines_under(at.indent):
            at.need("option ", "`option`")
            choice.options.append((label(at), self._body()))
        return choice

    def _try(self) -> tree.Try:
        indent, term = self._at.indent, tree.Try(self._body())
        if self._follows(indent, "catch"):
            term.error = self._at.name() if self._at.word("as") else ""
            term.catch = self._body()
        term.last = self._body() if self._follows(indent, "finally") else []
        return term

    def _most(self) -> Term | None:
        most = value(self._at) if self._at.take(_MOST) else None
        if most:
            self._at.need(r"\)", "`)`")
        return most

    def _loop(self) -> tree.Loop:
        word = self._at.word("until", "while")
        test = self._words(_LOOP_TAIL) if word else None
        loop = self._rounds(self._most())
        loop.test, loop.until = test, word == "until"
        return loop

    def _rounds(self, most: Term | None) -> tree.Loop:
        counter = self._at.name() if self._at.word("as") else ""
        return tree.Loop(self._body(), most, counter)

    def _for(self, parallel: bool = False) -> tree.Each:
        names = self._at.need(rf"({NAME})(?: *, *({NAME}))? +in\b", "`NAME in`").groups()
        source, most = value(self._at, _HEADER_END), self._most()
        join = self._join() if parallel else None
        return tree.Each("for", [name for name in names if name], source, self._body(), join, most)

    def _join(self) -> tree.Join:
        at, line, stated = self._at, self._at.line, {}
        for _ in entries(at, ")") if at.take(r"\(") else ():
            name = at.take(r"(count|on-fail) *:")
            stated[name[1].replace("-", "_") if name else "wait"] = setting(value(at))
        try:
            join = msgspec.convert(stated, tree.Join)
        except msgspec.ValidationError:
            raise BadScript(
                '`parallel` takes "all", "first" or "any", and `on-fail:` "fail-fast", "continue" or "ignore".', line
            ) from None
        if "count" in stated and (join.wait != "any" or join.count < 1):
            raise BadScript('`count` is 1 or more, and goes with "any".', line)
        return join

    def _stage(self, source: Term) -> tree.Each:
        at, line = self._at, self._at.line
        stage = at.need(rf"\| *(?:(filter|map|pmap)|reduce *\( *({NAME}) *, *({NAME}) *\))", "a pipeline's stage")
        how: Any = {"pmap": "map", None: "reduce"}.get(stage[1], stage[1])
        names, join = ["item"] if stage[1] else [stage[2], stage[3]], tree.Join() if stage[1] == "pmap" else None
        return tree.Each(how, names, source, self._body(), join, line=line)


def setting(term: Term | None) -> Any:
    """A property that is fixed at compile. Its text needs no quotes."""
    if isinstance(term, tree.Name):
        return ".".join([term.name, *(str(setting(step)) for step in term.path)])
    if isinstance(term, tree.Formula):
        return term.words
    if isinstance(term, tree.Items):
        return [setting(item) for item in term.items]
    if isinstance(term, tree.Record):
        return {name: setting(member) for name, member in term.members.items()}
    return term.value if isinstance(term, tree.Value) else None
