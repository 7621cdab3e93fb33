"""A truth as a table: a `key` column, a column for each field, and a row for each instance or item."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import cached_property
from heapq import merge
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from reactor.core.errors import NotFoundError, suggest
from reactor.core.jsonvalue import Json, Object, as_key, decode, text
from reactor.core.plan import ATOMIC, Node, Plan
from reactor.core.records import Receipt, Unit
from reactor.dataflow.partial import UNFINISHED, Gaps
from reactor.ledger.history import History, items_of
from reactor.ledger.reader import Reader
from reactor.queries.truths import gaps_in, truth

KEY, STATE = "key", "_state"
EXACT = 10**15  # a spreadsheet keeps 15 digits of a number
# An `integer` is below `EXACT`, a `long` fits in 64 bits, and any other whole number is `huge`.
Kind: TypeAlias = Literal["boolean", "integer", "long", "huge", "number", "date", "text", "json"]
_DECLARED: dict[str, Kind] = {"boolean": "boolean", "integer": "integer", "number": "number", "string": "text"}
_PAGE = 1000
_ABSENT = object()


class Row(NamedTuple):
    """`state` is empty for a row that is up to date, and else `failed`, `suspended`, `partial` or the like."""

    key: str
    fields: Object
    state: str = ""


class Column(NamedTuple):
    """`name` is its field's, unless that is taken. `kinds` has each kind of value in it, with the last row's key."""

    name: str
    field: str
    declared: Kind | None
    kinds: dict[Kind, str]

    def kind_of(self, value: Json) -> Kind:
        if isinstance(value, str):
            with suppress(ValueError):
                if self.declared == "date" and date.fromisoformat(value).isoformat() == value:
                    return "date"
            return "text"
        if isinstance(value, bool):
            return "boolean"
        if isinstance(value, int):
            return "integer" if abs(value) < EXACT else "long" if abs(value) < 2**63 else "huge"
        return "number" if isinstance(value, float) else "json"


class Layout(NamedTuple):
    """What must be known of all rows before the first is written. A table has `STATE` only if a row is `marked`."""

    columns: list[Column]
    rows: int
    marked: bool
    is_ascii: bool

    @property
    def header(self) -> list[str]:
        return [KEY, *(column.name for column in self.columns), *[STATE] * self.marked]

    def holds(self, row: Row) -> bool:
        """Whether each of its values is of a kind that its column has already."""
        columns = {column.field: column for column in self.columns}
        return all(
            columns[field].kind_of(value) in columns[field].kinds
            if field in columns
            else field == KEY and as_key(value) == row.key
            for field, value in row.fields.items()
            if value is not None
        )

    def cells(self, row: Row) -> list[Json]:
        """None where it has no value."""
        return [row.key, *(row.fields.get(c.field) for c in self.columns), *[row.state or None] * self.marked]


class Table:
    """Of a node or one `facet` of it, now or `at` an entry. `key` picks one instance or item.

    Rows are read from the ledger as they are taken, so it must stay open. If `settled`, a first render that is
    under way marks no row.
    """

    def __init__(
        self,
        ledger: Reader,
        node: Node,
        facet: str = ATOMIC,
        key: str | None = None,
        at: int | None = None,
        settled: bool = False,
    ) -> None:
        self.node, self.facet, self.key = node, facet_of(node, facet), key
        self._ledger, self._then = ledger, History(ledger).as_of(at)
        plan = self._then.plan
        behind = gaps_in(ledger, plan).behind() if self._then.is_now else self._then.behind()
        self._gaps = Gaps(plan, ((unit, status) for unit, status in behind if not (settled and status == UNFINISHED)))
        self._own = {unit.key: status for unit, status in self._gaps.behind() if unit.node == node.name}

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def is_partial(self) -> bool:
        return self._gaps.lacks(self.node.name, self.key if self.node.keyed else None)

    @property
    def state(self) -> str:
        """What holds for every row."""
        return self._state("")

    @cached_property
    def split_gaps(self) -> set[Unit]:
        """The units that are behind and bear on rows with other keys than their own, as through a join or fan-out."""
        reaches = ((unit, self._gaps.below(unit.node).get(self.node.name)) for unit, _ in self._gaps.behind())
        return {unit for unit, reach in reaches if reach and any(reach.lanes)}

    def rows(self) -> Iterator[Row]:
        """In the order of their keys. What is behind and has no value yet is a row with no fields."""
        if self.key is not None:
            yield from filter(None, [self.row(self.key)])
            return
        empty = True
        if self.split_gaps and not self.state:
            yield Row("", {}, "partial")  # rows may be missing, and their keys cannot be told
        # Of two with one key, `merge` gives the stored one first.
        every = merge(self._stored(), ((key, {}) for key in sorted(self._awaited)), key=lambda pair: pair[0])
        for key, same in groupby(every, lambda pair: pair[0]):
            empty = False
            yield Row(key, next(same)[1], self._state(key))
        if empty and self.state:
            yield Row("", {}, self.state)

    def row(self, key: str) -> Row | None:
        if not key:
            return first if (first := next(self.rows(), None)) and not first.key else None
        if self.node.keyed:
            held = self._then.truths(self.node.name, key).get(Unit(self.node.name, key))
            fields = None if held is None else self._of_instance(held.value())
        elif self.facet in self.node.collections:
            item = self._then.item(self.node.name, self.facet, key, _ABSENT)
            fields = None if item is _ABSENT else self._as_fields(item)
        else:
            fields = self._listed.get(key)
        return None if fields is None and key not in self._awaited else Row(key, fields or {}, self._state(key))

    @cached_property
    def layout(self) -> Layout:
        """It takes one pass over the rows. Declared fields come first, in the contract's order."""
        declared = _declared_fields(self.node, self.facet)
        found = {field: Column(field, field, kind, {}) for field, kind in declared.items()}
        count, marked, is_ascii, is_the_key = 0, False, True, True
        for row in self.rows():
            count, marked = count + 1, marked or bool(row.state)
            is_ascii = is_ascii and text([row.key, row.fields]).isascii()
            is_the_key = is_the_key and as_key(row.fields.get(KEY, row.key)) == row.key
            for field, value in row.fields.items():
                column = found.get(field) or found.setdefault(field, Column(field, field, None, {}))
                if value is not None:
                    column.kinds[column.kind_of(value)] = row.key
        fields = [f for f in (*declared, *sorted(found.keys() - declared.keys())) if f != KEY or not is_the_key]
        columns = [found[field]._replace(name=_free_name(field, found)) for field in fields]
        return Layout(columns, count, marked, is_ascii and "".join(fields).isascii())

    def changed_since(self, seq: int, most: int) -> set[str] | None:
        """The keys of the rows that may differ from those at an entry, or None if any may.

        That takes `state` and `split_gaps` to be as they were.
        """
        if not (self.node.keyed or self.facet in self.node.collections):
            return None
        keys = {""}
        for entry, *_ in self._ledger.entries("receipt", "plan", "prune", after=seq):
            if not isinstance(entry, Receipt) or len(keys) > most:
                return None
            if self._follows(entry.node):
                keys.add(entry.key)
            elif entry.node == self.node.name and entry.status == "rendered":
                if (patch := History(self._ledger).patch(entry.seq)) is None or self.facet not in patch.put:
                    return None
                keys.update(key for facet, key in items_of(patch) if facet == self.facet)
        return keys

    def _follows(self, node: str) -> bool:
        """Whether each instance of `node` bears on the row with its own key."""
        reach = self._gaps.below(node).get(self.node.name) if node != self.node.name else None
        return self.node.keyed and (node == self.node.name or bool(reach and reach.lane))

    @cached_property
    def _awaited(self) -> set[str]:
        return {unit.key for unit, _ in self._gaps.behind() if self._follows(unit.node)}

    def _state(self, key: str) -> str:
        if not self._gaps:
            return ""
        instance = key if self.node.keyed else ""
        return self._own.get(instance) or ("partial" if self._gaps.lacks(self.node.name, instance) else "")

    def _stored(self) -> Iterator[tuple[str, Object]]:
        name = self.node.name
        if self.node.keyed:
            return ((key, self._of_instance(value)) for key, value in self._instances())
        if self.facet in self.node.collections:
            return ((key, self._as_fields(decode(item))) for key, item in self._then.items(Unit(name), self.facet))
        return iter(self._listed.items())

    def _instances(self) -> Iterator[tuple[str, Object]]:
        name, after = self.node.name, ""
        if not self._then.is_now:
            past = self._then.truths(name)
            yield from ((unit.key, past[unit].value()) for unit in sorted(past) if unit.key)
            return
        while keys := self._ledger.page(name, after, _PAGE):
            after = keys[-1]
            yield from ((key, held.value()) for key in keys for held in self._ledger.truths(name, key).values())

    @cached_property
    def _listed(self) -> dict[str, Object]:
        """The rows of what is no collection: a list's are numbered, a map of objects has keys, and the rest is one."""
        held = self._then.truths(self.node.name, "").get(Unit(self.node.name))
        value = held and (held.value() if self.facet == ATOMIC else held.value().get(self.facet))
        if isinstance(value, list):
            return {str(number): self._as_fields(element) for number, element in enumerate(value, 1)}
        if self.facet != ATOMIC and isinstance(value, dict) and all(isinstance(v, dict) for v in value.values()):
            return dict(sorted(value.items()))
        return {} if value is None else {self.node.name: self._as_fields(value)}

    def _of_instance(self, value: Object) -> Object:
        return value if self.facet == ATOMIC else {self.facet: value.get(self.facet)}

    def _as_fields(self, value: Json) -> Object:
        return value if isinstance(value, dict) else {self.facet: value}


def table_of(ledger: Reader, plan: Plan, name: str, key: str | None = None, at: int | None = None) -> Table:
    """For a name as people write it: `node`, `node.facet` or `node[key]`. Raises `NotFoundError`."""
    unit = Unit.parse(name)
    key = key if key is not None else unit.key or None
    node, facet = subject(plan, unit.node)
    table = Table(ledger, node, facet, key, at)
    if (key is not None or not node.keyed) and not next(table.rows(), None):
        truth(ledger, node, key, at)  # which says why there is none
    return table


def subject(plan: Plan, name: str) -> tuple[Node, str]:
    """The node and facet that `node.facet` means. A node's own name may hold a dot."""
    whole = "." not in name or any(name in (node.name, node.id) for node in plan.nodes)
    before, _, facet = (name, "", ATOMIC) if whole else name.rpartition(".")
    node = plan.node(before)
    if not whole and node.facets and facet not in node.facets:
        raise NotFoundError(f"`{node.name}` has no facet `{facet}`. {suggest(facet, node.facets)}")
    return node, facet


def facet_of(node: Node, facet: str) -> str:
    """The facet whose table is meant: a node that is not keyed stands for its one collection."""
    if facet != ATOMIC or node.keyed or not node.collections:
        return facet
    first, *others = sorted(node.collections)
    if others:
        choices = " or ".join(f"`{node.name}.{name}`" for name in (first, *others))
        raise NotFoundError(f"`{node.name}` has more than one collection, and a table holds one. Name {choices}.")
    return first


def as_text(value: Json) -> str:
    """A cell's value where there is only text. A list or an object is its JSON."""
    return "" if value is None else value if isinstance(value, str) else text(value)


def _free_name(field: str, fields: dict[str, Column]) -> str:
    name = field
    while name in (KEY, STATE, "") or (name != field and name in fields):
        name += "_"
    return name


def _declared_fields(node: Node, facet: str) -> dict[str, Kind | None]:
    schema, above = node.schema, () if node.keyed or facet == ATOMIC else (facet,)
    if above:
        schema = _object(_object(schema.get("properties")).get(facet))
        schema = _object(schema.get("items") or schema.get("additionalProperties")) or schema
    properties = _object(schema.get("properties"))
    # A plan sorts its properties. Only `required` keeps the contract's order.
    schemas = {name: _object(properties.get(name)) for name in (*schema.get("required", ()), *sorted(properties))}
    for field in node.computed:
        if field.path[: len(above)] == above and (path := field.path[len(above) :]):
            schemas.setdefault(path[0], {} if path[1:] else field.schema or {})
    if node.keyed and facet != ATOMIC:
        schemas = {facet: schemas.get(facet, {})}
    return {name: _declared_kind(schema) for name, schema in schemas.items()}


def _declared_kind(schema: Object) -> Kind | None:
    stated = schema.get("type", [])
    types = [name for name in ([stated] if isinstance(stated, str) else stated) if name != "null"]
    return "date" if schema.get("format") == "date" else _DECLARED.get(types[0]) if len(types) == 1 else None


def _object(schema: Json) -> Object:
    """A schema may also be `true` or `false`."""
    return schema if isinstance(schema, dict) else {}
