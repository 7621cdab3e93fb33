"""Taking a person's corrections: each is checked against the gate before any is stored."""

import re
from typing import NamedTuple

from reactor.core.errors import ConflictError, NotFoundError, ReactorError, Rejected, suggest
from reactor.core.jsonvalue import Json, Object, member_at, normal, same, text
from reactor.core.plan import Node, Path
from reactor.core.records import Case, Corrected, Receipt, Unit
from reactor.dataflow.answers import answer_in, answered_fields, fields_of, is_computed, nested, overlaid, schema_at
from reactor.dataflow.cells import convert
from reactor.dataflow.corrections import CORRECTION, is_correctable, read_inputs, still_stand
from reactor.dataflow.world import Work, World
from reactor.engine.reuse import Answers
from reactor.ledger.corrections import with_hash
from reactor.ledger.history import History
from reactor.ledger.reader import Reader

_SHOWN_FAULTS, _LOOKED_BACK = 10, 10
_KINDS = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
GUARD = re.compile(r"'+(?=\s*[-=+@\uff0b\uff0d\uff1d\uff20])")  # what keeps an exported cell from being a formula


class Correcting(NamedTuple):
    """With no `values`, it withdraws. `seen` is the number of the receipt whose truth the person was looking at.

    `place` says where in a table it stands, and `cells` how many its row has filled, if it is a spreadsheet's.
    """

    unit: Unit
    values: Object | None
    by: str
    note: str = ""
    seen: int | None = None
    place: str = ""
    cells: int = 0


def entries_for(wanted: list[Correcting], world: World, ledger: Reader) -> list[tuple[Corrected, Case | None]]:
    """One that repeats a standing correction needs no entry. Raises `ReactorError` unless all can be taken."""
    answers, history = Answers(world, ledger), History(ledger)
    entries: list[tuple[Corrected, Case | None]] = []
    faults: list[ReactorError] = []
    for one in wanted:
        try:
            work = _work_on(one, world, ledger)
            if one.values is None:
                entries.append((_withdrawal(one, work, world), None))
            elif made := _correction(one, one.values, work, world, answers, history):
                entries.append(made)
        except ReactorError as error:
            faults.append(type(error)(f"{one.place}: {error}") if one.place else error)
    if faults and (faults[1:] or wanted[1:]):
        more = [f"… and {len(faults) - _SHOWN_FAULTS:,} more."] * (len(faults) > _SHOWN_FAULTS)
        raise ReactorError("\n".join([*map(str, faults[:_SHOWN_FAULTS]), *more, "Nothing was corrected."]))
    if faults:
        raise faults[0]
    return entries


def require_correctable(node: Node) -> None:
    if node.gateway:
        raise ReactorError(f"`{node.name}` is a gateway, so its truth is its evidence. Send it the right item instead.")
    if not is_correctable(node):
        raise ReactorError(f"`{node.name}` is computed from its inputs. Correct the node that it reads instead.")


def _work_on(one: Correcting, world: World, ledger: Reader) -> Work | None:
    """None for an instance that is gone, whose correction can only be withdrawn."""
    unit, node = one.unit, world.plan.node(one.unit.node)
    if one.values is None and not world.inputs.wanted(unit) and unit in world.corrections.by_unit:
        return None
    if one.values is not None:
        require_correctable(node)
    if node.keyed != bool(unit.key):
        remedy = "is keyed. Say which instance, with its key" if node.keyed else "is not keyed. Leave out the key"
        raise ReactorError(f"`{node.name}` {remedy}.")
    if not world.inputs.wanted(unit):
        known = ledger.page(node.name, "", 1000)
        raise NotFoundError(f"`{node.name}` has no instance `{unit.key}`. {suggest(unit.key, known)}")
    work = world.work(unit, anyway=True)
    if one.seen is not None:
        seen, standing = ledger.find(str(one.seen)), ledger.head("truth", unit)
        if not isinstance(seen, Receipt) or seen.key != unit.key:
            raise ReactorError(f"Entry {one.seen} is no receipt of `{unit}`.")
        moved = standing is not None and standing[0].fingerprints != seen.fingerprints
        if moved or not still_stand(read_inputs(seen.inputs), work.memo.inputs):
            raise ConflictError(f"`{unit}` has moved since you looked at it. Look again, and then correct it.")
    return work


def _withdrawal(one: Correcting, work: Work | None, world: World) -> Corrected:
    """Of the correction that stands, or else of the last that lapsed."""
    if not (held := world.corrections.by_unit.get(one.unit)):
        raise NotFoundError(f"`{one.unit}` has no correction to withdraw.")
    ended = (work and world.corrections.made_on(one.unit, work.memo.inputs)) or held[-1]
    return Corrected(one.by, one.note, replaces=ended.hash, withdrawn=True, node=one.unit.node, key=one.unit.key)


def _correction(
    one: Correcting, given: Object, work: Work | None, world: World, answers: Answers, history: History
) -> tuple[Corrected, Case] | None:
    assert work
    unit, node, head = one.unit, world.nodes[one.unit.node], world.head(one.unit)
    if head.waits_for_person:
        raise ConflictError(f"`{unit}` waits for an approval. Answer that first; `reactor approvals` shows it.")
    if work.fault or not world.inputs.fed(node):
        raise ReactorError(f"`{unit}` cannot be corrected yet: {work.fault or 'it waits for its inputs'}.")
    inputs, standing = read_inputs(work.memo.inputs), head.truth.value() if head.truth else {}
    earlier = world.corrections.made_on(unit, inputs)
    said = with_hash(history, unit, earlier.hash) if earlier else None
    try:
        fields = _own_fields(normal(given), node, standing)
        if one.cells:
            fields = [(path, _meant(cell, path, node, member_at(standing, path))) for path, cell in fields]
        if one.cells > 1 and not all(same(value, member_at(standing, path)) for path, value in fields):
            other = said.entry.by if said and said.entry.by != one.by else ""
            _require_recent(unit, node, dict(fields), inputs, other, history)
        values = nested([*fields_of(work.corrected or {}, node.schema), *fields])
        rest = answers.to_correct(work)
        is_current = head.memo and still_stand(read_inputs(head.memo.inputs), inputs)
        # A truth that an edit has left behind is about to be rendered again, and stands in for that answer.
        stand_in = rest.answer if rest else standing if is_current else {}
        truth = world.gates[node.name].admit(overlaid(stand_in, values, node.schema), work.context)
    except Rejected as error:
        cause = str(error) + "." * (not str(error).endswith((".", "?")))
        lacks = " It has no answer to these inputs, so give every field." * ("is missing" in str(error))
        raise ReactorError(f"`{unit}` cannot be corrected so: {cause}{lacks}") from None
    admitted = answer_in(truth, node)
    values = nested((path, member_at(admitted, path)) for path, _ in fields_of(values, node.schema))
    is_said = said and said.entry.by == one.by and one.note in ("", said.entry.note)
    if earlier and is_said and same(earlier.values, values):
        return None
    own, each = answers.own(work), node.driver.name if node.driver else ""
    made_by = (own.answer, work.memo.contract, work.memo.epoch, own.model) if own else (None, "", 0, "")
    entry = Corrected(one.by, one.note, inputs, earlier.hash if earlier else "", node=unit.node, key=unit.key)
    return entry, Case(values, work.context.inputs, each, *made_by)


def _meant(cell: Json, path: Path, node: Node, standing: Json) -> Json:
    """A cell that was left as exported is the value that stands. Where the contract gives no type, that value does."""
    is_untyped = not {"type", "enum"} & (schema_at(node.schema, path) or {}).keys()
    if is_untyped and isinstance(cell, str) and (kind := _KINDS.get(type(standing))):
        try:
            cell = standing if cell == text(standing) else convert(cell, {"type": kind}, None, None)
        except Rejected as error:
            raise Rejected(f"`{'.'.join(path)}`: {error}") from None
    return standing if _shows(cell, standing) else cell


def _shows(cell: Json, value: Json) -> bool:
    """Whether a cell is what a spreadsheet makes of a value: it keeps 15 digits, and no spaces at the ends of text."""
    if isinstance(value, float) and type(cell) in (int, float):
        return f"{cell:.15g}" == f"{value:.15g}"
    if isinstance(value, str) and isinstance(cell, str):
        one, other = (side[guard.end() :] if (guard := GUARD.match(side)) else side for side in (cell, value))
        return one.strip().splitlines() == other.strip().splitlines()
    return same(cell, value)


def _require_recent(
    unit: Unit, node: Node, row: dict[Path, Json], inputs: dict[str, str], other: str, history: History
) -> None:
    """A row that is as an old export had it must not undo a new answer, or the correction of some `other` person."""
    rendered = history.entries(*unit, "receipt", statuses=("rendered",), newest_first=True, limit=_LOOKED_BACK)
    for receipt in [receipt for receipt, *_ in rendered if CORRECTION not in receipt.inputs]:
        has_moved = not still_stand(read_inputs(receipt.inputs), inputs)
        if (has_moved or other) and (truth := history.truth_of(unit, receipt.seq)):
            then = dict(fields_of(answer_in(truth.value(), node), node.schema))
            if all(_shows(row.get(path, ""), then.get(path, "")) for path in row.keys() | then.keys()):
                since = "its inputs have moved" if has_moved else f"{other} has corrected it"
                raise ConflictError(
                    f"this row is an old answer of `{unit}`, and {since} since. "
                    "Delete the row, or export the table again. If the old answer is right, give it with --data."
                )


def _own_fields(given: object, node: Node, standing: Object) -> list[tuple[Path, object]]:
    """A computed field is passed over if it is given as it stands, as in a table that was exported and edited."""
    if not isinstance(given, dict):
        raise Rejected("the values must be a JSON object of fields")
    asked, own = answered_fields(node), []
    known = [".".join(path) for path in asked] or list(standing) or (["text"] if node.spends else [])
    for path, value in fields_of(given, node.schema):
        name = ".".join(path)
        if is_computed(node, path):
            if not same(value, member_at(standing, path)):
                raise Rejected(f"`{name}` is computed, and follows the other fields. Correct one of those")
        elif (
            known
            and schema_at(node.schema, path) is None
            and name not in known
            and (node.spends or path[0] not in standing)
        ):
            raise Rejected(f"it has no field `{name}`. {suggest(name, known)}".rstrip())
        else:
            own.append((path, value))
    if not own:
        raise Rejected("no field is given that its body answers")
    return own
