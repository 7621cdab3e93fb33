"""The parser and printer of `.fs` notation, on thousands of random texts."""

import random

from reactor.core.files import TextError
from reactor.memory.notation import notation
from reactor.memory.parse import parse


def test_any_text_is_read_or_refused_and_what_is_read_can_be_exported_and_read_again():
    pieces = ["a", "b", "c d", " ", "\n", "\n", "\n  ", "\n    ", "{", "}", ";", "->", "<-", "><", "><[x]", "=>", "?"]
    pieces += ["||", "✓", "!", "++", "thought:", "[decided]", '[blocked(reason: "r")]', "[", '"', "\\"]
    chance, read = random.Random(1), 0
    for _ in range(4000):
        try:
            graph = parse("".join(chance.choices(pieces, k=chance.randrange(14))), "m.fs", "")
        except TextError:
            continue
        read += 1
        assert all({r["source"], r["target"]} <= graph.nodes.keys() for r in graph.relationships)
        assert len(parse(notation(graph), "m.fs", "").states) <= len(graph.states)
    assert read > 1500
