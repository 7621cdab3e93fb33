"""A node's canonicalizer: from a stored value to the part of it that counts."""

import math
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, encode, normal
from reactor.core.plan import Node, Path, Rule


@dataclass(slots=True)
class _Field:
    """The rules at one path. Lists and collections are transparent: their elements share it."""

    members: dict[str, "_Field"] = field(default_factory=dict)
    listed: bool = False  # named by a `material` rule, or on the way to such a field
    only_listed: bool = False
    dropped: bool = False
    unordered: bool = False
    styles: frozenset[str] = frozenset()
    step: int | float = 0

    def at(self, path: Path) -> "_Field":
        return self.members.setdefault(path[0], _Field()).at(path[1:]) if path else self


_PLAIN = _Field()


class Canonicalizer:
    def __init__(self, node: Node) -> None:
        self._root = _Field()
        self._everywhere = {r.path[0] for r in node.canonicalizer if r.kind == "immaterial everywhere"}
        self._material: dict[Path, list[Path]] = {}
        self._keys = node.collections
        for rule in node.canonicalizer:
            self._add(rule)
        for facet, key in node.collections.items():
            for depth in range(len(key)):
                self._root.at((facet, *key[: depth + 1])).listed = True
        if not node.canonicalizer:
            self._root = _PLAIN

    def _add(self, rule: Rule) -> None:
        if rule.kind == "immaterial everywhere":
            return
        target = self._root.at(rule.part + rule.path)
        if rule.kind == "material":
            self._material.setdefault(rule.part, []).append(rule.path)
            for depth in range(len(rule.path)):
                above = self._root.at(rule.part + rule.path[:depth])
                above.only_listed = above.at(rule.path[depth : depth + 1]).listed = True
        elif rule.kind == "immaterial":
            target.dropped = True
        elif rule.kind == "unordered":
            target.unordered = True
        elif rule.kind == "nearest":
            target.step = rule.step
        else:
            target.styles |= {rule.kind}

    def counts(self, facet: str) -> bool:
        return self._keeps(self._root, facet)

    def fields(self, fields: Object) -> Object:
        """The canonical form of a truth's plain facets."""
        canonical: Object = self._walk(fields, self._root, frozenset(), 0)
        return canonical

    def item(self, facet: str, item: Json) -> Json:
        """The canonical form of one item of a collection."""
        return self._walk(item, self._root.members.get(facet, _PLAIN), frozenset(), 0)

    def truth(self, value: Object) -> Object:
        """The canonical form of a whole truth."""
        held = {f: items for f, items in value.items() if f in self._keys and isinstance(items, dict)}
        plain = self.fields({name: member for name, member in value.items() if name not in held})
        return plain | {f: {k: self.item(f, item) for k, item in held[f].items()} for f in held if self.counts(f)}

    def require_match(self, part: Path, value: Json) -> None:
        """Refuses a value with none of its material fields: its fingerprint could never move."""
        if part not in self._material:
            return
        key = self._keys.get(part[0]) if part else None
        paths = [path for path in self._material[part] if path != key]
        if paths and value not in (None, []) and not any(_has(value, path) for path in paths):
            names = ", ".join(f"`{'.'.join(path)}`" for path in paths)
            raise Rejected(f"it has none of the material fields ({names}); correct it or the `material:` line")

    def _keeps(self, rules: _Field, name: str) -> bool:
        member = rules.members.get(name, _PLAIN)
        return not (member.dropped or name in self._everywhere or (rules.only_listed and not member.listed))

    def _walk(self, value: Json, rules: _Field, styles: frozenset[str], step: int | float) -> Json:
        if rules is _PLAIN and not (styles or step or self._everywhere):
            return _plain(value)
        styles, step = rules.styles or styles, rules.step or step
        if isinstance(value, str):
            return _text(value, styles)
        if isinstance(value, dict):
            return {
                name: self._walk(member, rules.members.get(name, _PLAIN), styles, step)
                for name, member in value.items()
                if self._keeps(rules, name)
            }
        if isinstance(value, list):
            elements = [self._walk(element, rules, styles, step) for element in value]
            return sorted(elements, key=_order) if rules.unordered else elements
        if step and value is not None and not isinstance(value, bool):
            return _nearest(value, step)
        return value


def _plain(value: Json) -> Json:
    """Where no rule applies."""
    if isinstance(value, str):
        return value.strip() if value.isascii() and "\r" not in value else _text(value, frozenset())
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items()}
    return [_plain(element) for element in value] if isinstance(value, list) else value


def _has(value: Json, path: Path) -> bool:
    if path and isinstance(value, list):
        return not value or any(_has(element, path) for element in value)
    if not path or value is None:
        return True
    return isinstance(value, dict) and path[0] in value and _has(value[path[0]], path[1:])


def _text(value: str, styles: frozenset[str]) -> str:
    if "exact" in styles:
        return value
    if "case-insensitive" in styles:
        value = value.casefold()
    value = unicodedata.normalize("NFC", value)
    if "spacing-insensitive" in styles:
        return " ".join(value.split())
    return value.replace("\r\n", "\n").replace("\r", "\n").strip()


def _nearest(number: int | float, step: int | float) -> Json:
    """Exact in decimal, halves up: in floats 0.15 to the nearest 0.1 would be 0.1."""
    size = Fraction(Decimal(repr(step)))
    rounded = math.floor(Fraction(Decimal(repr(number))) / size + Fraction(1, 2)) * size
    return int(rounded) if rounded.denominator == 1 or abs(rounded) > 2**53 else normal(float(rounded))


def _order(value: Json) -> tuple[int, Json]:
    if isinstance(value, str):
        return 1, value
    if isinstance(value, int | float) and not isinstance(value, bool):
        return 0, value
    return 2, encode(value)
