"""The operators that may follow a producer in a need, and the items that a chain of them selects.

An operator maps one row to the rows that come of it, so a change in one item touches only those. To add one, give
`Need` a member for its argument, and put its class in `OPERATORS`. All else asks the functions here about a need.
"""

from collections.abc import Iterable, KeysView
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, as_key, brief
from reactor.core.merkle import Collection
from reactor.core.plan import EDITION, Need, Node


class Row(NamedTuple):
    """An item on its way down a chain. Whoever reads it is woken only if its `fingerprint` moves."""

    key: str
    value: Json
    fingerprint: str
    group: str = ""


class Operator:
    """`form` is how it is written, with one placeholder in backticks for its argument.

    One that `rekeys` gives instances other keys than those of the producer's items. One that `groups` sets each row's
    `group`, and an instance then reads all the rows of one group.
    """

    form: ClassVar[str]
    rekeys: ClassVar[bool] = False
    groups: ClassVar[bool] = False

    def __init__(self, argument: str, edition: int) -> None:
        """Raises `Rejected` for an argument that cannot work, which compile reports at its line."""
        self.argument = argument

    def apply(self, row: Row) -> Iterable[Row]:
        """Raises `Rejected`, which fails whoever would have read the row."""
        return [row]


class _Evaluating(Operator):
    """An operator whose argument is CEL."""

    def __init__(self, argument: str, edition: int) -> None:
        from reactor.dataflow.cel import expression  # which `status` can do without

        self.expression = expression(argument, edition)
        if self.expression.reads - {"item", "key"}:
            remedy = "Subscribe to the rest, and test it in a field."
            raise Rejected(f"`{argument}` can read only `item` and `key`. {remedy}")


class Where(_Evaluating):
    form = "where `CEL`"

    def apply(self, row: Row) -> Iterable[Row]:
        return [row] if self.expression.holds({"item": row.value, "key": row.key}) else []


class By(_Evaluating):
    form, rekeys, groups = "by `CEL`", True, True

    def apply(self, row: Row) -> Iterable[Row]:
        return [row._replace(group=as_key(self.expression({"item": row.value, "key": row.key})))]


# By the member of `Need` that holds its argument. They are applied in the order of those members.
OPERATORS: dict[str, type[Operator]] = {"where": Where, "by": By}


def chain(need: Need, edition: int = EDITION) -> list[Operator]:
    """Raises `Rejected` if the need's operators cannot work as they are written."""
    if not need.each and (name := next((name for name in need.clauses if OPERATORS[name].groups), None)):
        raise Rejected(f"`{name}` makes one instance for each group. Start the need with `each`.")
    return [OPERATORS[name](argument, edition) for name, argument in need.clauses.items()]


def rekeys(need: Need) -> bool:
    return any(OPERATORS[name].rekeys for name in need.clauses)


def in_lane(need: Need) -> bool:
    """Whether each instance reads only the producer's item or instance that has its own key."""
    return need.each and not rekeys(need)


def only_key(need: Need, instance: str) -> str | None:
    """The one item of the producer's that an instance reads, if keys alone tell."""
    return None if rekeys(need) else need.picks(instance)


def ungrouped(need: Need) -> Need:
    """A need for all that any of its instances would read."""
    return replace(need, each=False, **{name: "" for name in need.clauses if OPERATORS[name].groups})


def key_levels(need: Need, producer: Node) -> int:
    """How many layers of keys stand above the fields of this input."""
    collected, grouped = need.facet in producer.collections, any(OPERATORS[name].groups for name in need.clauses)
    many = (producer.keyed or collected) and (grouped or not (need.each or need.key))
    return many + (producer.keyed and collected)


def expressions(need: Need) -> list[str]:
    """The CEL in a need, in which `item` is one of the producer's."""
    return [argument for name, argument in need.clauses.items() if issubclass(OPERATORS[name], _Evaluating)]


def written(need: Need) -> str:
    """Its operators in their exact forms, each after a space."""
    parts = ((OPERATORS[name].form.split("`"), argument) for name, argument in need.clauses.items())
    return "".join(f" {before}`{argument}`{after}" for (before, _, after), argument in parts)


class Selection:
    """What a chain selects from a collection or a keyed node, kept up to date one item at a time.

    Needs with the same chain share one. An item on which an operator fails is never dropped in silence: it goes into
    `faults`, which fails whoever would have read it. Its group is unknown, so it gets one of its own.
    """

    def __init__(self, need: Need, edition: int = EDITION) -> None:
        self._chain = chain(need, edition)
        self._rekeys, self._grouped = rekeys(need), any(operator.groups for operator in self._chain)
        self._placed: dict[str, list[tuple[str, str]]] = {}  # by the producer's key, each row's instance and key
        self._groups: dict[str, Collection] = {}
        self._members = Collection()
        self.faults: dict[str, str] = {}

    def update(self, key: str, value: Json, fingerprint: str | None) -> list[str]:
        """Takes a moved item, or with no fingerprint a removed one. Returns the instances that this touches."""
        if not self._chain:
            if fingerprint:
                self._members.put(key, value, fingerprint)
            return [key] if fingerprint or self._members.drop(key) else []
        rows, fault = self._rows(Row(key, value, fingerprint)) if fingerprint else ([], "")
        old = self._placed.pop(key, []) if self._rekeys else [(key, key)] * (key in self._members.values)
        new = {(row.group if self._grouped else row.key, row.key): row for row in rows}
        touched = [instance for instance, member in old if self._leave(instance, member, (instance, member) in new)]
        for (instance, member), row in new.items():
            if self._holder(instance).put(member, row.value, row.fingerprint) or fault:
                touched.append(instance)
            if fault:
                self.faults[instance] = fault
        if self._rekeys and new:
            self._placed[key] = list(new)
        return list(dict.fromkeys(touched))

    @property
    def present(self) -> KeysView[str]:
        return (self._groups if self._grouped else self._members.values).keys()

    def fingerprint(self, key: str | None) -> str | None:
        """Of one item or group, or with no key of all the items."""
        if key is None:
            return self._members.root()
        if self._grouped:
            return self._groups[key].root() if key in self._groups else None
        return self._members.fingerprints.get(key)

    def value(self, key: str | None) -> Json:
        if key is None:
            return dict(self._members.values)
        if self._grouped:
            return dict(self._groups[key].values) if key in self._groups else None
        return self._members.values.get(key)

    def fault(self, key: str | None) -> str | None:
        if key is None:
            return self.faults[min(self.faults)] if self.faults else None
        return self.faults.get(key)

    def _rows(self, given: Row) -> tuple[list[Row], str]:
        rows = [given]
        try:
            for operator in self._chain:
                rows = [made for row in rows for made in operator.apply(row)]
        except Rejected as error:
            return [given._replace(group=f"?{given.key}")], f"item {brief(given.key)}: {error}"
        return rows, ""

    def _leave(self, instance: str, member: str, stays: bool) -> bool:
        """Takes out a row that an item gave before. Says whether that touches its instance."""
        was_faulty = self.faults.pop(instance, None) is not None
        if not stays:
            self._holder(instance).drop(member)
            if self._grouped and not self._groups[instance].values:
                del self._groups[instance]
        return was_faulty or not stays

    def _holder(self, instance: str) -> Collection:
        if not self._grouped:
            return self._members
        return self._groups.get(instance) or self._groups.setdefault(instance, Collection())
