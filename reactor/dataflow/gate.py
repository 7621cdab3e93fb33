"""The commit gate: turns a body's output into a truth, or refuses it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy

from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, as_key, brief, fingerprint, member_at, normal
from reactor.core.plan import Check, Computed, Node, Path
from reactor.core.render import Context
from reactor.dataflow.answers import overlaid
from reactor.dataflow.blame import Hopeless, is_false_anyway, is_hopeless, reads_only
from reactor.dataflow.canonical import Canonicalizer
from reactor.dataflow.cel import expression
from reactor.dataflow.quotes import Quotes
from reactor.dataflow.schema import Schema


class Gate:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.canonical = Canonicalizer(node)
        declared = node.schema.get("properties", {})
        shared = {"$defs": node.schema["$defs"]} if "$defs" in node.schema else {}
        self._items = {f: Schema(declared[f]["additionalProperties"] | shared, node.edition) for f in node.collections}
        # Items are checked one by one, so that a delivery costs what it holds.
        outline = declared | {facet: {"type": "object"} for facet in node.collections}
        self._outline = Schema(node.schema | {"properties": outline} if outline else node.schema, node.edition)
        self._typed = {field.path: Schema(field.schema, node.edition) for field in node.computed if field.schema}
        self._item_fields = [f for f in node.computed if f.path[0] in node.collections and f.path[1:]]
        self._fields = [field for field in node.computed if field not in self._item_fields]
        checks = [check for check in node.checks if check.cel]
        self._item_checks = [check for check in checks if self._is_per_item(check)]
        self._checks = [check for check in checks if check not in self._item_checks]
        reads = _reads(self._item_fields, self._item_checks)
        self.item_by_item = not (self._fields or self._checks or reads - {"item", "key"})
        self.reads_prior = "prior" in _reads(node.computed, checks)
        self._quotes = Quotes(node)
        self._corrected: Object = {}

    def corrected(self, values: Object | None) -> "Gate":
        """This gate, for a unit in whose every output a person's `values` take the place of the body's."""
        if not values:
            return self
        gate = copy(self)
        gate._corrected = values
        return gate

    def admit(self, output: object, context: Context, *, validate: bool = True) -> Object:
        """The truth that `output` amounts to, with its computed fields. Raises `Rejected`."""
        truth = normal(output)
        if not isinstance(truth, dict):
            raise Rejected(f"the output must be a JSON object, not {brief(truth)}")
        if not self._corrected:
            return self._admit(truth, context, validate)
        with _about(f"with the correction {brief(self._corrected, 200)}"):
            return self._admit(overlaid(truth, self._corrected, self.node.schema), context, validate)

    def _admit(self, truth: Object, context: Context, validate: bool) -> Object:
        for field in self._fields:
            _remove(truth, field.path)
        for facet in self.node.collections.keys() & truth.keys():
            truth[facet] = self._by_key(facet, truth[facet])
        if validate:
            self._outline.require(truth)
            self._quotes.settle(truth, context)
        variables = _variables(truth, context)
        given = [facet for facet in self.node.collections if facet in truth]
        for facet in given:
            self._complete(facet, truth[facet], variables, validate)
        for field in self._fields:
            self._compute(field, truth, field.path, variables)
            if (facet := field.path[0]) in self.node.collections:
                truth[facet] = self._by_key(facet, truth[facet])
                self._complete(facet, truth[facet], variables, validate)
        if validate:
            self._require_material(truth)
        for check in self._checks:
            self._require(check, variables)
        for facet in self.node.collections:
            self._check_items(facet, truth.get(facet, {}), variables)
        return truth

    def require_hope(self, context: Context) -> None:
        """Raises `Rejected` if the inputs fail a computed field or a postcondition, whatever the output may be."""
        known: Object = {}
        variables = _variables(known, context)
        for field in self._fields:
            if reads_only(field.cel, known):
                is_whole_facet = len(field.path) == 1 and field.path[0] not in self.node.collections
                self._compute(field, known if is_whole_facet else {}, field.path, variables)
        for check in self._checks:
            if reads_only(check.cel, known):
                self._require(check, variables)
            elif is_false_anyway(check.cel, variables, self.node.edition):
                raise _unmet(check)

    def admit_items(self, facet: str, items: Object) -> Object:
        """As `admit` for some accepted items of one collection. Needs `item_by_item`."""
        if self._item_fields:
            items = normal(items)
            self._complete(facet, items, {}, validate=True)
        self._check_items(facet, items, {})
        return items

    def validate(self, value: Object) -> None:
        """Checks the declared fields of a whole truth that is yet to be computed and checked."""
        for facet in self.node.collections.keys() & value.keys():
            value = value | {facet: self._by_key(facet, value[facet])}
            for item in value[facet].values():
                self.validate_item(facet, item)
        self._outline.require(value)
        if not self._fields:
            self._require_material(value)

    def validate_item(self, facet: str, item: Json) -> None:
        self._items[facet].require(item)
        if not self._item_fields:
            self.canonical.require_match((facet,), item)

    def key_of(self, facet: str, item: Json) -> str | None:
        """The key that an item states, if it states one."""
        path = self.node.collections[facet]
        value = member_at(item, path)
        if value is None or value == "":
            return None
        if isinstance(value, dict | list):
            raise Rejected(f"its key `{'.'.join(path)}` must be text or a number, not {brief(value)}")
        bare: Json = value
        for name in reversed(path):
            bare = {name: bare}
        canonical = member_at(self.canonical.item(facet, bare), path)
        return as_key(value if canonical is None else canonical)

    def key_for(self, facet: str, item: Json) -> str:
        return self.key_of(facet, item) or "#" + fingerprint(self.canonical.item(facet, item))[:24]

    def _require_material(self, truth: Object) -> None:
        self.canonical.require_match((), truth)
        for facet in sorted(truth.keys() - self.node.collections.keys()):
            with _about(f"`{facet}`"):
                self.canonical.require_match((facet,), truth[facet])

    def _is_per_item(self, check: Check) -> bool:
        return check.facet in self.node.collections and bool(expression(check.cel).reads & {"item", "key"})

    def _by_key(self, facet: str, items: Json) -> Object:
        if isinstance(items, dict):
            if "" in items:
                raise Rejected(f"`{facet}` has an empty key")
            return items
        if not isinstance(items, list):
            raise Rejected(f"`{facet}` must be a list of items, not {brief(items)}")
        keyed: Object = {}
        for item in items:
            key = self.key_for(facet, item)
            if keyed.setdefault(key, item) != item:
                raise Rejected(f"`{facet}` has two different items with the key {brief(key)}")
        return keyed

    def _complete(self, facet: str, items: Object, variables: Object, validate: bool) -> None:
        fields = [field for field in self._item_fields if field.path[0] == facet]
        for key in sorted(items):
            with _about(f"`{facet}[{key}]`"):
                for field in fields:
                    _remove(items[key], field.path[1:])
                if validate:
                    self._items[facet].require(items[key])
                for field in fields:
                    self._compute(field, items[key], field.path[1:], variables | {"item": items[key], "key": key})
                if validate:
                    self.canonical.require_match((facet,), items[key])

    def _check_items(self, facet: str, items: Object, variables: Object) -> None:
        for check in self._item_checks:
            if check.facet == facet:
                for key in sorted(items):
                    with _about(f"`{facet}[{key}]`"):
                        self._require(check, variables | {"item": items[key], "key": key})

    def _compute(self, field: Computed, target: Json, path: Path, variables: Object) -> None:
        with _about(f"`{'.'.join(field.path)}`"):
            with self._blaming(field.cel, variables, field in self._item_fields):
                value = expression(field.cel, self.node.edition)(variables)
            if field.schema:
                self._typed[field.path].require(value)
            for name in path[:-1]:
                target = target.setdefault(name, {}) if isinstance(target, dict) else None
            if not isinstance(target, dict):
                raise Rejected("what holds it is not an object")
            target[path[-1]] = value

    def _require(self, check: Check, variables: Object) -> None:
        with self._blaming(check.cel, variables, check in self._item_checks):
            holds = expression(check.cel, self.node.edition).holds(variables)
        if not holds:
            raise _unmet(check)

    @contextmanager
    def _blaming(self, source: str, variables: Object, per_item: bool) -> Iterator[None]:
        try:
            yield
        except Rejected as error:
            if is_hopeless(source, error, self.node, variables, per_item=per_item):
                raise Hopeless(str(error)) from None
            raise


def _reads(fields: Iterable[Computed], checks: Iterable[Check]) -> set[str]:
    sources = [field.cel for field in fields] + [check.cel for check in checks]
    return {variable for source in sources for variable in expression(source).reads}


def _variables(truth: Object, context: Context) -> Object:
    return {"truth": truth, "prior": context.prior, "inputs": context.inputs, "item": context.item, "key": context.key}


def _unmet(check: Check) -> Rejected:
    wording = f" ({check.words})" if check.words != check.cel else ""
    return Rejected(f"the postcondition `{check.cel}`{wording} is false")


def _remove(value: Json, path: Path) -> None:
    holder = member_at(value, path[:-1])
    if isinstance(holder, dict):
        holder.pop(path[-1], None)


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise type(error)(f"{subject}: {error}") from None
