"""A large input as its changes, so that the tokens of an edit follow the edit and not the input."""

from collections.abc import Iterator

from reactor.core.jsonvalue import Json, Object, encode, same

_SMALL = 1000  # bytes: a value under this is shown whole


def split(before: Object, now: Object) -> tuple[Object, list[Object]]:
    """The inputs that are small enough to send whole, and what changed in the others."""
    whole = {
        name: value for name, value in now.items() if not _is_large(value) or not isinstance(before.get(name), dict)
    }
    return whole, [change for name in now if name not in whole for change in _changes([name], before[name], now[name])]


def _is_large(value: Json) -> bool:
    return isinstance(value, dict) and (len(value) > _SMALL or len(encode(value)) > _SMALL)


def _changes(path: list[str], before: Object, now: Object) -> Iterator[Object]:
    for key in sorted(key for key in before.keys() | now.keys() if before.get(key, ...) is not now.get(key, ...)):
        if key not in now:
            yield {"at": [*path, key], "removed": before[key]}
        elif key not in before:
            yield {"at": [*path, key], "added": now[key]}
        elif isinstance(before[key], dict) and _is_large(now[key]):
            yield from _changes([*path, key], before[key], now[key])
        elif not same(before[key], now[key]):
            yield {"at": [*path, key], "was": before[key], "now": now[key]}
