"""The commands that correct an answer, and that score a contract against the corrections."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import KeyOption, NodeArgument, Shared
from reactor.cli.learning import say_hindsight, say_learning
from reactor.cli.output import badge, count, emit, say, table

if TYPE_CHECKING:
    from reactor.app.trials import Request

_SHOWN_ROWS, _WIDEST_MATRIX = 40, 72
_COLOURS = {"mended": "green", "broke": "red", "wrong": "red", "changed": "yellow", "unanswered": "yellow"}


def correct(
    shared: Shared,
    node: NodeArgument,
    file: Annotated[str | None, typer.Argument(help="A table of `key` and fields, or `-`.", metavar="[FILE]")] = None,
    key: KeyOption = None,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The fields to set, with their values.")] = None,
    note: Annotated[str, typer.Option(help="Why. It is kept in the ledger.")] = "",
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who corrects it. [default: your user name]")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw the correction.")] = False,
    form: Annotated[str | None, typer.Option("--format", help="The table's, if its name doesn't say.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The table's, if it is not Unicode.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's, or `*` for all.")] = None,
) -> bool:
    """Put an answer right, or confirm it. No model is called."""
    import msgspec

    from reactor.app.corrections import Request, TableFile
    from reactor.cli.calls import Caller, load
    from reactor.core.errors import UsageError
    from reactor.core.jsonvalue import decode, normal
    from reactor.core.records import Unit
    from reactor.queries.approvals import verdict_of

    if (data is None) == (file is None) and not (undo and data is None):
        raise UsageError("""Give the fields, as in --data '{"kind": "outage"}', or a table of them; one of the two.""")
    try:
        fields = None if data is None else normal(decode(data))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"""--data must be JSON, as in '{{"kind": "outage"}}': {error}.""") from None
    if data is not None and not isinstance(fields, dict):
        raise UsageError("""--data must be a JSON object of fields, as in '{"kind": "outage"}'.""")
    given = TableFile(*load(file), form, encoding, sheet) if file else fields
    unit, signed = Unit.parse(node), verdict_of("", True, by, note)
    request = Request(unit.node, given, (unit.key or None) if key is None else key, signed.by, note, undo)
    return Caller(shared, shared.project()).correct(request)


def corrections(
    shared: Shared,
    node: Annotated[str | None, typer.Argument(help="Only this node, or `node[key]`.", metavar="[NODE]")] = None,
    key: KeyOption = None,
) -> None:
    """List the corrections, standing and lapsed."""
    from reactor.core.jsonvalue import brief
    from reactor.core.records import Unit
    from reactor.queries.corrections import corrections_of

    with shared.project().reading() as ledger:
        found = corrections_of(ledger, node, key)
    if shared.json:
        emit({"corrections": found})
        return
    table(
        [
            (one["state"], "green" if one["state"] == "standing" else "yellow"),
            str(Unit(one["node"], one["key"] or "")),
            brief(one["values"], 200),
            f"{'confirmed ' * one['confirmed']}by {one['by']}",
            (one["note"], "dim"),
        ]
        for one in found
    )
    if not found:
        say("""There are no corrections. Make one with `reactor correct NODE --key KEY --data '{"field": …}'`.""")


def eval_(
    shared: Shared,
    node: NodeArgument,
    contract: Annotated[Path | None, typer.Option(metavar="FILE", help="Try this in place of the node's.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Try this model.")] = None,
    sample: Annotated[int, typer.Option(metavar="N", min=0, help="Also run so many other instances.")] = 0,
    least: Annotated[str | None, typer.Option("--min", metavar="95%", help="Exit 1 if fewer cases are right.")] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Only say what the trial would cost.")] = False,
    learn: Annotated[str | None, typer.Option(metavar="98%", help="Only say what `learn` would have saved.")] = None,
) -> bool:
    """Score a node against its corrections, or try a change to it. No truth moves."""
    import asyncio

    from reactor.app.trials import Request
    from reactor.planner.trials import read_contract

    text, file = (read_contract(contract), contract.name) if contract else (None, "")
    request = Request(node, text, model, sample, _share(least), estimate, file, _share(learn, "--learn"))
    found = asyncio.run(_evaluate(shared, request))
    if shared.json:
        emit(found)
    elif learn is not None:
        say_hindsight(found)
    elif estimate:
        say(f"{count(found['cases'], 'case')} and {count(found['sampled'], 'other instance')}: at most {_cost(found)}.")
        _print_whole(found)
    else:
        _print_trial(found)
    return bool(found.get("ok", True))


async def _evaluate(shared: Shared, request: "Request") -> dict[str, Any]:
    from reactor.app.startup import Options
    from reactor.app.trials import Trials
    from reactor.cli.diagnostics import Progress
    from reactor.core.jsonvalue import encode
    from reactor.project.handover import here_or_served, node_path
    from reactor.project.writing import writing
    from reactor.queries.truths import recorded_plan

    project, options = shared.project(), Options("reactor eval", progress=Progress(shared.json))
    with project.reading() as ledger:
        recorded_plan(ledger).node(request.node)

    async def here() -> dict[str, Any]:
        taken, models = writing(project, options.command, options.clock, progress=options.progress), project.models()
        try:
            async with taken as (ledger, _):
                return await Trials(project, models, options, ledger.read, ledger.change).run(request)
        finally:
            await models.close()

    members = {name: getattr(request, name) for name in ("contract", "model", "sample", "estimate", "file", "learn")}
    return await here_or_served(
        project, here, node_path(request.node, "eval"), encode(members | {"min": request.least})
    )


def named_models(found: dict[str, Any]) -> str:
    """The `models` behind a node's truths, with their numbers where there are several."""
    models = found.get("models", {})
    return ", ".join(f"{model} ({number:,})" if len(models) > 1 else model for model, number in models.items())


def say_earlier(node: str, truths: int, key: str | None = None, err: bool = False) -> None:
    if truths:
        name = f"{node}[{key}]" if key else node
        remedy = f"`reactor trigger '{name}' --force` renders {'anew' if key else 'all anew'}."
        say(badge("note"), f": `{name}` has {count(truths, 'truth')} made under an earlier contract. {remedy}", err=err)


def say_judged(status: dict[str, Any]) -> None:
    """The lines of `status` about kept truths, lapsed corrections, and an edit that is not taken up."""
    from reactor.core.jsonvalue import brief
    from reactor.core.records import Unit

    for node in status["nodes"]:
        say_earlier(node["node"], node.get("earlier", 0))
        say_learning(node["node"], node.get("learning"))
    corrected = status["corrections"]
    for one in corrected["toReview"]:
        unit, values = Unit(one["node"], one["key"] or ""), brief(one["values"], 100)
        say(("lapsed", "yellow"), f" {unit}: {one['by']} set {values} before its inputs or fields changed. Look again.")
    if more := corrected["toReviewCount"] - len(corrected["toReview"]):
        say(f"… and {more:,} more, which `reactor corrections` lists.")
    if (edit := status["edit"]) and edit["rejectedBy"]:
        say(badge("note"), f": {edit['rejectedBy']} rejected an edit. Undo it, or take it up with `reactor run`.")
    elif edit:
        say(badge("waiting"), f": {edit['question']} Answer with `reactor approve {edit['id']}`, or `reject`.")


def _share(written: str | None, flag: str = "--min") -> float | None:
    """`95%` or `0.95`. A bare number above 1 is in per cent too."""
    from reactor.core.errors import UsageError

    if written is None:
        return None
    try:
        number = float(written.strip().removesuffix("%"))
    except ValueError:
        number = -1
    if not 0 <= number <= 100:
        raise UsageError(f"{flag} takes a share such as 95%, not `{written}`.")
    return number / 100 if "%" in written or number > 1 else number


def _print_trial(found: dict[str, Any]) -> None:
    baseline, name = found["baseline"], found["node"]
    if not found["rows"]:
        say(f"`{name}` has no cases yet. Each `reactor correct {name}` makes one, also where it confirms an answer.")
    elif baseline:
        say((name, "bold"), f": {_right(found)}, against {baseline['right']:,} now. ", _interval(found))
        say(f"{found['mended']:,} mended and {found['broke']:,} broke.")
    elif found["cases"]:
        say((name, "bold"), f": {_right(found)}. ", _interval(found))
    if found["cases"]:
        _print_fields(found)
    _print_rows(found)
    if found["sampled"]:
        say(f"{found['changed']:,} of {count(found['sampled'], 'other instance')} changed.")
    if found["reworded"]:
        cases = count(found["reworded"], "case")
        say(badge("note"), f": in {cases} that count as right, a sentence that was only confirmed has other words.")
    if found["unusable"]:
        say(
            badge("note"), f": {count(found['unusable'], 'case')} left out, for fields or inputs that it no longer has."
        )
    if found["unanswered"]:
        say(badge("failed"), f": {found['unanswered']:,} got no answer, and are not counted.")
    if found["cases"]:
        _print_verdict(found)
    if found["calls"] or found["compared"]:
        say(f"The trial took {_cost(found)}." if found["calls"] else "The trial called no model.")
        _print_whole(found)


def _print_fields(found: dict[str, Any]) -> None:
    before = found["baseline"]["fields"] if found["baseline"] else None

    def row(name: str, field: dict[str, Any]) -> list[str]:
        was = [] if before is None else [f"{before[name]['right']:,}" if name in before else ""]
        return [name, f"{field['cases']:,}", *was, f"{field['right']:,}"]

    say()
    header = ["field", "cases", *["before"] * (before is not None), "right"]
    table((row(*field) for field in found["fields"].items()), header, right=(1, 2, 3))
    for name, field in found["fields"].items():
        if confusion := field.get("confusion"):
            say()
            _print_confusion(name, confusion)


def _print_confusion(name: str, confusion: dict[str, dict[str, int]]) -> None:
    """A square, where that fits a terminal. Otherwise each right value has a line of the answers that it got."""
    answers = list(dict.fromkeys([*confusion, *sorted(given for row in confusion.values() for given in row)]))
    if sum(len(answer) + 2 for answer in answers) <= _WIDEST_MATRIX:
        rows = (
            [right, *(f"{given[a]:,}" if a in given else "·" for a in answers)] for right, given in confusion.items()
        )
        table(rows, [f"{name} ↓  answered →", *answers], right=range(1, len(answers) + 1))
        return
    lines = (
        [
            right,
            f"{given.get(right, 0):,} of {sum(given.values()):,}",
            ", ".join(f"{answer} ({number:,})" for answer, number in given.items() if answer != right),
        ]
        for right, given in confusion.items()
    )
    table(lines, [name, "right", "answered instead"], right=(1,))


def _print_rows(found: dict[str, Any]) -> None:
    from reactor.core.jsonvalue import as_key, member_at, same

    def cell(truth: Any, name: str) -> str:
        shown = "—" if truth is None else as_key(member_at(truth, tuple(name.split("."))))
        return shown if len(shown) <= 48 else shown[:47] + "…"

    rows = sorted((row for row in found["rows"] if row["outcome"] in _COLOURS), key=lambda row: row["outcome"])
    lines: list[list[Any]] = []
    for row in rows[:_SHOWN_ROWS]:
        asked = [name for name in found["fields"] if cell(row["expected"] or {}, name) != "null"]
        sides = [[member_at(row[s], tuple(name.split("."))) for s in ("expected", "before", "after")] for name in asked]
        telling = [name for name, (right, *given) in zip(asked, sides, strict=True) if not same(given, [right] * 2)]
        for n, name in enumerate((telling if row["expected"] else row["differs"]) or [""]):
            key = (row["key"] or found["node"]) + " (lapsed)" * (row["state"] == "lapsed")
            lead = ["", ""] if n else [(row["outcome"], _COLOURS[row["outcome"]]), key]
            before = [cell(row["before"], name) if name else ""] * found["compared"]
            after = row["reason"] or cell(row["after"], name)
            lines.append([*lead, name, cell(row["expected"], name) if name else "", *before, after])
    if lines:
        say()
        table(lines, ["", "key", "field", "right", *(["before", "after"] if found["compared"] else ["answered"])])
    if rows[_SHOWN_ROWS:]:
        say(f"… and {len(rows) - _SHOWN_ROWS:,} more, which --json lists.")
    if found["rows"]:
        say()


def _print_verdict(found: dict[str, Any]) -> None:
    least, (low, high) = found["min"], found["interval"]
    if found["verdict"] == "too few":
        say(badge("note"), ": there are too few cases to tell which is better. Correct or confirm more answers.")
    elif found["verdict"] == "alike":
        say("The two are alike: neither is better by more than 10 cases in 100.")
    elif found["verdict"]:
        say(f"The candidate is {found['verdict']}, by more than chance would explain.")
    elif found["tooFew"] and least is None:
        say(badge("note"), ": there are too few cases to tell closely. Correct or confirm more answers.")
    if least is not None:
        is_met = found["share"] >= least - 1e-9
        doubt = " There are too few cases to tell if that holds in general." * (low < least < high)
        say(
            badge("ok" if is_met else "failed"),
            f": {found['share']:.1%} is {'at least' if is_met else 'under'} ",
            f"{least * 100:g}%.{doubt}",
        )


def _print_whole(found: dict[str, Any]) -> None:
    whole = found["all"]
    if found["compared"] and whole["calls"]:
        say(f"The rest of its {count(whole['instances'], 'instance')} would take about {_cost(whole)}.")


def _right(found: dict[str, Any]) -> str:
    return f"{found['right']:,} of {count(found['cases'], 'case')} right ({found['share']:.0%})"


def _interval(found: dict[str, Any]) -> tuple[str, str]:
    low, high = found["interval"]
    return f"On more like them, expect {low:.0%} to {high:.0%}.", "dim"


def _cost(priced: dict[str, Any]) -> str:
    from reactor.queries.estimates import dollars

    price = "" if priced["usd"] is None else f", or {dollars(priced['usd'])}"
    return f"{count(priced['calls'], 'call')} and {count(priced['tokens'], 'token')}{price}"
