"""Corrections as people and programs give them: for one unit, as rows, or as a table in a file."""

from dataclasses import dataclass

from reactor.core.errors import EvidenceError, ReactorError, UsageError, suggest
from reactor.core.jsonvalue import Json, Object, as_key, brief, same
from reactor.core.plan import Body, Node, Plan
from reactor.core.records import Unit
from reactor.dataflow.answers import answered_fields, fields_of, is_computed, nested, schema_at
from reactor.engine.corrections import GUARD, Correcting, require_correctable
from reactor.queries.approvals import verdict_of
from reactor.queries.tables import KEY, STATE
from reactor.queries.truths import locate
from reactor.sources.evidence import FORMATS, read_evidence
from reactor.sources.guide import Guide


@dataclass(frozen=True, slots=True)
class TableFile:
    data: bytes
    name: str
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def has_cells(self) -> bool:
        """JSON and YAML hold each value exactly."""
        return FORMATS.get((self.format or self.name).rpartition(".")[2].lower()) not in ("json", "yaml")


@dataclass(frozen=True, slots=True)
class Request:
    """`given` has one unit's values, a list of rows that each have a `key`, or a table of such rows."""

    node: str
    given: object = None
    key: str | None = None
    by: str | None = None
    note: str = ""
    undo: bool = False
    seen: int | None = None

    def read(self, plan: Plan) -> tuple[list[Correcting], list[str]]:
        """What is to be corrected, and the computed columns of a table, which are passed over."""
        node, key = locate(plan, self.node, self.key)
        signed = verdict_of("", True, self.by, self.note)  # a name and a note have the same limits anywhere
        if not self.undo:
            require_correctable(node)
        if not isinstance(self.given, TableFile | list | tuple):
            if self.undo != (self.given is None):
                raise UsageError("Give the fields to set, or else withdraw the correction; one of the two.")
            values: Json = self.given
            return [Correcting(Unit(node.name, key or ""), values, signed.by, signed.note, self.seen)], []
        if key is not None:
            raise UsageError("Each row has its own key. Leave out the other.")
        if isinstance(self.given, TableFile):
            rows = _read_table(self.given, node)
            if not self.undo:
                _require_columns(rows, node, self.given.name)
        else:
            rows = [(f"row {number}", row) for number, row in enumerate(self.given, 1)]
        wanted: dict[Unit, Correcting] = {}
        computed: dict[str, None] = {}
        has_cells = isinstance(self.given, TableFile) and self.given.has_cells
        for place, row in rows:
            unit, fields = _split(row, node, place)
            computed |= {".".join(path): None for path in fields if is_computed(node, path)}
            values = nested((path, value) for path, value in fields.items() if not is_computed(node, path))
            if values or self.undo:  # a row that is left blank says nothing
                cells = len(fields) if has_cells else 0
                one = Correcting(unit, None if self.undo else values, signed.by, signed.note, place=place, cells=cells)
                if not same((first := wanted.setdefault(unit, one)).values, one.values):
                    raise EvidenceError(f"{place}: `{unit}` has other values at {first.place}. Nothing was corrected.")
        if not wanted:
            names = ", ".join(f"`{'.'.join(path)}`" for path in answered_fields(node)) or "its fields"
            raise ReactorError(f"No row has a value to set. Fill in a column for one of {names}.")
        return list(wanted.values()), list(computed)


def _split(row: Json, node: Node, place: str) -> tuple[Unit, dict[tuple[str, ...], Json]]:
    if not isinstance(row, dict):
        raise EvidenceError(f"{place}: a row must be an object of `{KEY}` and fields, not {brief(row)}.")
    if node.keyed and row.get(KEY) in (None, ""):
        raise EvidenceError(f"{place}: it has no `{KEY}`, which says what instance it is for. Nothing was corrected.")
    values = {name: value for name, value in row.items() if name not in (KEY, STATE)}
    if f"{KEY}_" in values and schema_at(node.schema, (KEY,)) is not None:  # as an export names such a field
        values[KEY] = values.pop(f"{KEY}_")
    return Unit(node.name, as_key(row[KEY]) if node.keyed else ""), dict(fields_of(values, node.schema))


def _read_table(file: TableFile, node: Node) -> list[tuple[str, Json]]:
    """As a gateway would read it, whose items had the node's fields, all optional."""
    members = {name: _optional(schema) for name, schema in node.schema.get("properties", {}).items()}
    members |= {field.path[0]: {"type": "string"} for field in node.computed if not field.path[1:]}
    item = {"type": "object", "properties": members | {KEY: {"type": "string"}}, "required": [KEY] * node.keyed}
    schema = {"type": "object", "properties": {"rows": {"type": "object", "additionalProperties": item}}}
    reader = Node(node.name, Body("python"), schema, {}, gateway=True, collections={"rows": (KEY,)})
    how = {"format": file.format, "encoding": file.encoding, "sheet": file.sheet}
    found = read_evidence(file.data, file.name, Guide(reader), partial=False, **how)
    rows = [_unguarded(item) if file.has_cells else item for item in found.items]
    return [(str(found.places[n]) if found.places else f"{file.name}, row {n + 1}", row) for n, row in enumerate(rows)]


def _require_columns(rows: list[tuple[str, Json]], node: Node, file: str) -> None:
    """Says once what is wrong with every row. A function may give fields that its contract does not declare."""
    fields = {path[0] for path in answered_fields(node)}
    known = {KEY, f"{KEY}_", STATE, *fields, *(field.path[0] for field in node.computed)}
    filled = dict.fromkeys(name for _, row in rows if isinstance(row, dict) for name in row)
    if not (node.spends and fields and (strays := [name for name in filled if name not in known])):
        return
    if node.collections and not node.keyed:
        facet = min(node.collections)
        raise EvidenceError(
            f"{file}: a row must stand for the whole truth of `{node.name}`, and not for an item of `{facet}`. "
            f"""A collection is set whole, as with --data '{{"{facet}": […]}}'. Nothing was corrected."""
        )
    raise EvidenceError(
        f"{file}: `{node.name}` has no field for the column {', '.join(f'`{name}`' for name in strays[:10])}. "
        f"{suggest(strays[0], fields)} Rename the column, or delete it. Nothing was corrected."
    )


def _optional(schema: Json) -> Json:
    if not isinstance(schema, dict) or not schema.get("properties"):
        return schema
    members: Object = {name: _optional(inner) for name, inner in schema["properties"].items()}
    return schema | {"properties": members, "required": []}


def _unguarded(row: Json) -> Json:
    if not isinstance(row, dict):
        return row
    return {name: v[1:] if isinstance(v, str) and GUARD.match(v) else v for name, v in row.items()}
