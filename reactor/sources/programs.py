"""The tests and sums of a script, a workflow or a reflex, each written as CEL over the fields that it meets.

They are read from the plan, where a program is JSON. A script's variable `n` is written as the field `$n`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reactor.core.jsonvalue import Json, Object, text

_TIMED = ("within", "older_than")


class Stated(NamedTuple):
    """`words` are the user's own. One that `gives` a name is that variable's, parameter's or member's value."""

    words: str
    cel: str
    gives: str = ""


def stated_in(program: Json) -> Iterator[Stated]:
    if isinstance(program, dict):
        yield from _own(program)
    for inner in program.values() if isinstance(program, dict) else program if isinstance(program, list) else ():
        yield from stated_in(inner)


def _own(part: Object) -> Iterator[Stated]:
    match part:
        case {"is": "formula", "words": str(words)}:
            yield Stated(words, _as_cel(part))
        case {"is": "bind", "names": list(names), "unpacks": True}:
            yield from (Stated(name, _field(name), f"${name}") for name in names)
        case {"is": "bind" | "each", "names": [str(name), *_]}:
            yield Stated(name, _as_cel(part.get("value") or part.get("source")), f"${name}")
        case {"is": "call", "arguments": dict(given)}:
            yield from (Stated(name, _as_cel(term), f"${name}") for name, term in given.items())
        case {"is": "record", "members": dict(given)}:
            yield from (Stated(name, _as_cel(term), name) for name, term in given.items())
        case {"cel": str(cel)} if cel and "is" not in part:  # a computed field or a postcondition of a function
            yield Stated(cel, cel)
        case {"guards": dict(guards)}:
            yield from (Stated(cel, cel) for cel in guards.values() if isinstance(cel, str))
        case {"type": "equals" | "not-equals", "key": str(key), "value": value}:
            yield Stated(f"{key} {part['type']} {text(value)}", f"{_field(key)} == {text(value)}")
        case {"path": [*_, str(name)], "operator": str(operator), "value": value}:
            words = f"@{'.'.join(part['path'])}: {operator}" + f" {text(value)}" * (operator not in _TIMED)
            yield Stated(words, f"{_field(name)} {'in' if operator == 'in' else '=='} {text(value)}")


def _as_cel(term: Json) -> str:
    match term:
        case {"is": "name", "path": [*_, {"is": "value", "value": str(name)}]}:
            return _field(name)
        case {"is": "name", "name": str(name)}:
            return _field(f"${name}")
        case {"is": "formula", "cel": str(cel)}:
            return re.sub(r"\binputs\.v(\d+)\b", lambda slot: _as_cel(term["names"][int(slot[1])]), cel)
    return "null"


def _field(name: str) -> str:
    return f"inputs[{text(name)}]"
