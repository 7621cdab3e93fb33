"""Reads a script's statements. It raises `NotScript` at the first thing that is not ProseScript."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from reactor.contract.forms import NAME
from reactor.contract.markdown import Block
from reactor.scripts import tree
from reactor.scripts.syntax import END, QUOTED, STRING, BadScript, Cursor, NotScript, entries, label, setting, value
from reactor.scripts.tree import Term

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
