"""A large collection as its changes, so that the tokens of an edit follow the edit and not the input."""

from collections.abc import Iterable, Iterator

from reactor.core.jsonvalue import Json, Object, encode, same
from reactor.core.plan import Path


def split(before: Object, now: Object, collections: Iterable[Path]) -> tuple[Object, list[Object]] | None:
    """The inputs without their largest collection, and the items that changed in it.

    None if anything else changed: a new rule or threshold may bear on every item that would be left out.
    """
    held = [path for path in collections if all(isinstance(_at(inputs, path), dict) for inputs in (before, now))]
    if not held:
        return None
    path = max(held, key=lambda path: len(encode(_at(now, path))))
    rest = _without(now, path)
    if not same(_without(before, path), rest):
        return None
    return rest, list(_changes(path, _at(before, path), _at(now, path)))


def _at(value: Json, path: Path) -> Json:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _without(value: Object, path: Path) -> Object:
    rest = {name: member for name, member in value.items() if name != path[0]}
    inner = _without(value[path[0]], path[1:]) if path[1:] else None
    return rest | {path[0]: inner} if inner else rest


def _changes(path: Path, before: Object, now: Object) -> Iterator[Object]:
    """Each item is whole, since what a change to one field means may rest on the others."""
    for key in sorted(key for key in before.keys() | now.keys() if before.get(key, ...) is not now.get(key, ...)):
        if key not in now:
            yield {"at": [*path, key], "removed": before[key]}
        elif key not in before:
            yield {"at": [*path, key], "added": now[key]}
        elif not same(before[key], now[key]):
            yield {"at": [*path, key], "was": before[key], "now": now[key]}
