"""Near misses: words that are one slip of the hand from a known one."""

import re
from collections.abc import Iterable
from os.path import commonprefix


def near_miss(word: str, known: Iterable[str]) -> str | None:
    """The name that `word` misspells: by its case or joiners, or by one letter added, lost, changed or swapped.

    `line1` is no slip for `line2`, and a name of one or two letters is too short to tell.
    """
    names = sorted(known)
    if word in names:
        return None
    return next((name for name in names if _is_slip(_letters(word), _letters(name))), None)


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.casefold())


def _is_slip(a: str, b: str) -> bool:
    if a == b:
        return True
    if min(len(a), len(b)) < 3 or re.sub(r"\d", "", a) == re.sub(r"\d", "", b):
        return False
    same = len(commonprefix([a, b]))  # noqa: RUF071
    a, b = a[same:], b[same:]
    return a[1:] == b or a == b[1:] or a[1:] == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
