"""JSON as people write it: read strictly, and with a line for every fault."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

from reactor.core.errors import Rejected
from reactor.core.files import TextError
from reactor.core.jsonvalue import Json, Object, normal

Place: TypeAlias = tuple[str | int, ...]

_BETWEEN = re.compile(r"[\s,:]*")


class Written:
    """A number that remembers how it was written, for a field that is declared as text: 1.10, or +4930123."""

    text: str

    def __init__(self, text: str) -> None:
        self.text = text


class WrittenFloat(Written, float):
    pass


class WrittenInt(Written, int):
    pass


def read_json(source: str) -> Json:
    """Raises `TextError`, also for a key given twice: that is how a copied node silently replaces another."""
    import json  # every command loads this file, for the numbers above

    def distinct(members: list[tuple[str, Json]]) -> Object:
        if len(found := dict(members)) < len(members):
            name = json.dumps(Counter(name for name, _ in members).most_common(1)[0][0], ensure_ascii=False)
            last = max((match.start() for match in re.finditer(re.escape(name) + r"\s*:", source)), default=0)
            raise TextError(f"the key {name} is given twice in one object. Keep one.", source.count("\n", 0, last) + 1)
        return found

    try:
        return normal(json.loads(source, object_pairs_hook=distinct))
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        remedy = "Look for a comment, a stray comma or a curly quote."
        raise TextError(f"invalid JSON at column {error.colno}: {cause}. {remedy}", error.lineno) from None
    except RecursionError:
        raise TextError("this JSON is nested too deeply.") from None
    except (Rejected, ValueError) as error:
        raise TextError(f"invalid JSON: {str(error).partition(':')[0]}.") from None


class Lines:
    """Where things stand in valid JSON."""

    def __init__(self, source: str, first_line: int = 1) -> None:
        self._source, self._first_line = source, first_line
        self._members: dict[int, dict[str | int, int]] = {}

    def of(self, place: Place) -> int:
        """The line of the value at `place`, or of the nearest thing above it."""
        if not self._line_ends:
            return self._first_line
        at = self._skip(0)
        for step in place:
            if at not in self._members:
                self._members[at] = dict(self._scan(at))
            if step not in self._members[at]:
                break
            at = self._members[at][step]
        return self._first_line + bisect(self._line_ends, at - 1)

    @cached_property
    def _line_ends(self) -> list[int]:
        return [end.start() for end in re.finditer("\n", self._source)]

    def _scan(self, start: int) -> Iterator[tuple[str | int, int]]:
        import json

        value_at = json.JSONDecoder().raw_decode
        opener, at, index = self._source[start : start + 1], self._skip(start + 1), 0
        while opener in ("{", "[") and self._source[at] not in "}]":
            name, at = value_at(self._source, at) if opener == "{" else (index, at)
            yield name, (at := self._skip(at))
            at, index = self._skip(value_at(self._source, at)[1]), index + 1

    def _skip(self, at: int) -> int:
        between = _BETWEEN.match(self._source, at)
        return between.end() if between else at
