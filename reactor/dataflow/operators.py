"""The operators that may follow a producer in a need.

An operator maps one row to the rows that come of it, so a change in one item touches only those. To add one, give
`Need` a member for its argument, and put its class in `OPERATORS`. All else asks the functions here about a need.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, as_key, brief, fingerprint, normal, same
from reactor.core.keys import joined, without_last
from reactor.core.plan import EDITION, Need, Node, Path
from reactor.dataflow.sections import sections

KEY = "key"  # as `only` names the key itself


class Row(NamedTuple):
    """An item on its way down a chain. Whoever reads it is woken only if its `fingerprint` moves.

    One with a `fault` is never dropped in silence: it fails whoever would have read it.
    """

    key: str
    value: Json
    fingerprint: str
    group: str = ""
    fault: str = ""


class Operator:
    """`form` is how it is written, with a placeholder in backticks for its argument if it has one.

    One that `splits` adds a part to the key of each row. One that `groups` sets each row's `group`, and an instance
    then reads all the rows of one group. One that `hides` does so from the render, and not from a match.
    """

    form: ClassVar[str]
    splits: ClassVar[bool] = False
    groups: ClassVar[bool] = False
    hides: ClassVar[bool] = False

    def __init__(self, argument: Json, edition: int) -> None:
        """Raises `Rejected` for an argument that cannot work, which compile reports at its line."""
        self.argument = argument

    def apply(self, row: Row, this: Json) -> Iterable[Row]:
        """`this` is the item of the instance that a lookup or a join is for. Raises `Rejected`."""
        return [row]


class Evaluating(Operator):
    """An operator whose argument is CEL. It leaves a row's key and value as they are."""

    sees: ClassVar[tuple[str, ...]] = ("item", "key")

    def __init__(self, argument: str, edition: int) -> None:
        from reactor.dataflow.cel import expression  # which `status` can do without

        names = ", ".join(f"`{name}`" for name in self.sees[:-1]) + f" and `{self.sees[-1]}`"
        try:
            self.expression = expression(argument, edition)
        except Rejected as error:
            raise Rejected(re.sub("CEL sees .*", f"here CEL sees {names}", str(error))) from None
        if self.expression.variables.difference(self.sees):
            raise Rejected(f"`{argument}` can read only {names}. Subscribe to the rest, and test it in a field.")


class FanOut(Operator):
    """From an instance's collection to its items. Compile adds it, so it has no words."""

    form, splits = "", True

    def apply(self, row: Row, this: Json) -> Iterable[Row]:
        if not isinstance(row.value, dict):
            raise Rejected(f"{brief(row.value)} is no collection")
        return [Row(joined(row.key, key), item, fingerprint(item)) for key, item in row.value.items()]


class Where(Evaluating):
    form, sees = "where `CEL`", ("item", "key", "this")

    def __init__(self, argument: str, edition: int) -> None:
        from reactor.dataflow.cel import Expression

        super().__init__(argument, edition)
        tests = self.expression.tests if "this" in self.expression.variables else []
        self._compared = [
            (test.function, [Expression(argument, edition, side) for side in test.parts[0].parts])
            for test in tests
            if test.function in ("_==_", "@in")
        ]

    def apply(self, row: Row, this: Json) -> Iterable[Row]:
        """A table gives text where a database gives a number, and a lookup of "7" must not miss 7 in silence."""
        variables = {"item": row.value, "key": row.key, "this": this}
        if self.expression.holds(variables):
            return [row]
        for function, sides in self._compared:
            try:
                one, other = (side(variables) for side in sides)
            except Rejected:
                continue
            others = [other] if function == "_==_" else list(other) if isinstance(other, list | dict) else []
            for twin in () if one in others else others:
                if isinstance(one, str) != isinstance(twin, str) and same(as_number(one), as_number(twin)):
                    raise Rejected(
                        f"`{self.expression.source}` compares {brief(one)} with {brief(twin)}, "
                        "and text never equals a number. Declare both fields as (number), or both as (string)"
                    )
        return []


class Sections(Operator):
    form, splits = "in sections of `field`", True

    def apply(self, row: Row, this: Json) -> Iterable[Row]:
        path = path_in(row.value, self.argument)
        for section in _sections(_text_at(row.value, path)):
            value = _with(row.value, path, section.text) | {"heading": section.heading}
            value |= {"page": section.page} if section.page else {}
            yield Row(joined(row.key, section.name), value, fingerprint(value))


class By(Evaluating):
    form, groups = "by `CEL`", True

    def apply(self, row: Row, this: Json) -> Iterable[Row]:
        return [row._replace(group=as_key(self.expression({"item": row.value, "key": row.key})))]


class Only(Operator):
    form, hides = "only `fields`", True

    def apply(self, row: Row, this: Json) -> Iterable[Row]:
        value = shown_of(row.value, self.argument)
        if not (isinstance(value, dict) and (value or self.argument == (KEY,))):
            raise Rejected(f"it has none of the fields that `only` names ({', '.join(self.argument)})")
        return [Row(row.key, value, fingerprint(value), row.group)]


class Parts(Operator):
    """It selects nothing. `reactor/bodies/parts.py` renders a node that has it."""

    form = "in parts"


# By the member of `Need` that holds its argument. They are applied in the order of those members.
OPERATORS: dict[str, type[Operator]] = {
    "fan_out": FanOut,
    "where": Where,
    "sections": Sections,
    "where_section": Where,
    "by": By,
    "only": Only,
    "parts": Parts,
}
_sections = lru_cache(maxsize=8)(sections)  # each instance finds its own among those of its document


def chain(need: Need, edition: int = EDITION) -> list[Operator]:
    """Raises `Rejected` if an argument cannot work."""
    return [OPERATORS[name](argument, edition) for name, argument in need.clauses.items()]


def run(operators: Iterable[Operator], rows: list[Row], this: Json = None) -> list[Row]:
    """A row on which an operator fails goes on with its fault. Its group is unknown, so it gets one of its own."""
    for operator in operators:
        made: list[Row] = []
        for row in rows:
            try:
                if not row.fault:
                    made += list(operator.apply(row, this))
                    continue
            except Rejected as error:
                row = row._replace(group=f"?{row.key}", fault=f"item {brief(row.key)}: {error}")
            made.append(row._replace(key=joined(row.key, "?")) if operator.splits else row)
        rows = made
    return rows


def as_number(value: Json) -> Json:
    """The number that a text spells. Anything else stays as it is."""
    is_spelt = isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,18})?", value)
    return normal(float(value) if "." in value else int(value)) if is_spelt else value


def splits(need: Need) -> int:
    """How many parts its operators add to the key of one of the producer's items."""
    return sum(OPERATORS[name].splits for name in need.clauses)


def groups(need: Need) -> bool:
    return any(OPERATORS[name].groups for name in need.clauses)


def in_lane(need: Need) -> bool:
    """Whether each instance reads only the producer's item or instance that has its own key."""
    return need.each and not (need.this or need.spare or splits(need) or groups(need))


def only_key(need: Need, instance: str) -> str | None:
    """The one item of the producer's that an instance reads, if keys alone tell."""
    picked = None if groups(need) else need.picks(instance)
    return picked and without_last(picked, splits(need))


def ungrouped(need: Need) -> Need:
    """A need for all that any of its instances would read. Whose item a match is for cannot be told."""
    dropped = [name for name in need.clauses if OPERATORS[name].groups or (need.this and OPERATORS[name] is Where)]
    return replace(need, each=False, this=False, **dict.fromkeys(dropped, ""))


def key_levels(need: Need, producer: Node) -> int:
    """How many layers of keys stand above the fields of this input."""
    collected = need.facet in producer.collections
    many = (producer.keyed or collected) and gives_many(need)
    return many + (producer.keyed and collected and not need.fan_out)


def gives_many(need: Need) -> bool:
    """Whether a reader is given a mapping of the items that it selects, and not one of them."""
    return groups(need) or not (need.each or need.key)


def hides_keys(need: Need) -> bool:
    """Whether a model is shown its items without their keys."""
    return bool(need.only) and KEY not in need.only


def shown_key(needs: Iterable[Need], instance: str, item: Json = None) -> str | None:
    """What a model is told of an instance's key.

    Sections are many and short, so they leave out what says nothing new: their name, and a key that the `item` has.
    """
    each = [need for need in needs if need.each]
    keys = [
        without_last(need.picks(instance) or "", bool(need.sections) and not groups(need))
        for need in each
        if (need.this or need is each[0]) and (groups(need) or not hides_keys(need))
    ]
    if each and each[0].sections and isinstance(item, dict) and "/".join(keys) in item.values():
        return None
    return "/".join(keys) or None if each else instance


def expressions(need: Need) -> list[str]:
    """The CEL in a need, in which `item` is one of the producer's."""
    return [str(argument) for name, argument in need.clauses.items() if issubclass(OPERATORS[name], Evaluating)]


def written(need: Need) -> str:
    """Its operators in their exact forms, each after a space."""
    said = []
    for name, argument in need.clauses.items():
        words, has_argument, _ = OPERATORS[name].form.partition("`")
        arguments = argument if isinstance(argument, tuple) else (argument,) * bool(has_argument)
        said += [words + ", ".join(f"`{one}`" for one in arguments)] * bool(words)
    return "".join(f" {words}" for words in said)


def described(need: Need) -> str:
    """As it is named in a message."""
    return ("each " if need.each else "") + need.name + written(need).replace("`", "")


def path_in(item: Json, name: str) -> Path:
    """A dot leads into an object, unless it is in a field's own name."""
    return (name,) if isinstance(item, dict) and name in item else tuple(name.split("."))


def shown_of(item: Json, only: Iterable[str]) -> Json:
    return _only(item, [path_in(item, name) for name in only])


def cut_down(value: Json, need: Need) -> Json:
    """An input that did not come through `need`, without what its `only` leaves out."""
    if not (need.only and value):
        return value
    if gives_many(need) and isinstance(value, dict):
        return {key: shown_of(item, need.only) for key, item in value.items()}
    return shown_of(value, need.only)


def _text_at(value: Json, path: Path) -> str:
    for name in path:
        if not isinstance(value, dict) or name not in value:
            raise Rejected(f"it has no field `{'.'.join(path)}` to make sections of")
        value = value[name]
    if not isinstance(value, str | None):
        raise Rejected(f"`{'.'.join(path)}` must be text to make sections of, not {brief(value)}")
    return value or ""


def _with(value: Object, path: Path, member: Json) -> Object:
    return value | {path[0]: _with(value[path[0]], path[1:], member) if path[1:] else member}


def _only(value: Json, paths: list[Path]) -> Json:
    """Lists are transparent."""
    if () in paths or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_only(element, paths) for element in value]
    names = dict.fromkeys(path[0] for path in paths if path[0] in value)
    return {name: _only(value[name], [path[1:] for path in paths if path[0] == name]) for name in names}
