"""Keys that are made of two, as those of a pair, a fanned-out item and a section are: `order7/line2`.

Only the second is escaped, so a key is taken apart from its end, and no two pairs share one.
"""

import re

_TO_ESCAPE = re.compile("/|%(?=2[F5])")
_ESCAPED = re.compile("%2[F5]")


def joined(first: str, second: str) -> str:
    return f"{first}/{_TO_ESCAPE.sub(lambda found: '%2F' if found[0] == '/' else '%25', second)}"


def without_last(key: str, parts: int) -> str:
    return key.rsplit("/", parts)[0] if parts else key


def last(key: str) -> str:
    return _ESCAPED.sub(lambda found: "/" if found[0] == "%2F" else "%", key.rpartition("/")[2])
