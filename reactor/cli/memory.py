"""`reactor memory`: the reasoning memory's files, sessions and audit trail."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from reactor.cli.command import Shared, group
from reactor.cli.output import badge, count, emit, say, spent, table
from reactor.cli.reasoning import answer, named, show_blockers, show_tensions

Budget = Annotated[int, typer.Option(min=0, help="The most tokens, at four characters each.")]
Log = Annotated[Path | None, typer.Argument(help="A FlowScript `.audit.jsonl` file. [default: the ledger]")]
Reference = Annotated[str, typer.Argument(help="A reasoning node: its id, the start of its id, or its text.")]


def status(shared: Shared) -> None:
    """Import, export, search and tend the reasoning memory."""
    if shared.subcommand is None:
        answer(shared, lambda memory: memory.status(), _show_census)


def import_(
    shared: Shared, file: Annotated[str, typer.Argument(help="`.fs` notation or FlowScript's JSON; `-` reads stdin.")]
) -> None:
    """Add a FlowScript file to the memory."""
    from reactor.memory.memory import FILE_LIMIT

    answer(shared, lambda memory: memory.import_(*_load(file, FILE_LIMIT)), _show_added)


def export(
    shared: Shared,
    file: Annotated[Path | None, typer.Argument(help="[default: standard output]")] = None,
    format: Annotated[
        str | None, typer.Option(metavar="fs|json|graph", help="[default: fs, or json for --json or a .json file]")
    ] = None,
    archive: Annotated[bool, typer.Option("--archive", help="What was archived, instead.")] = False,
) -> None:
    """Write the memory as `.fs` notation, a FlowScript memory file, or a bare graph."""
    import sys

    from reactor.core.files import write_out
    from reactor.memory.memory import Memory
    from reactor.targets.written import Written

    file = None if file == Path("-") else file
    suffix = file.suffix.lower() if file else ""
    format = format or ("json" if suffix == ".json" or (shared.json and suffix != ".fs") else "fs")
    text = Memory(project := shared.project()).export(format, archive=archive)
    if file:
        ours, content = Written(project), text.encode()
        write_out(file, [content], lambda there: (held := there.read()) == content or held in ours)
        with suppress(OSError):  # the state may be read-only
            ours.add(content)
        emit({"status": "exported", "file": str(file), "format": format}) if shared.json else say(f"Wrote {file}.")
    elif shared.json and format == "fs":
        emit({"format": format, "text": text})
    elif sys.stdout.isatty():
        say(text.rstrip("\n"))
    else:
        sys.stdout.buffer.write(text.encode())


def lint(shared: Shared, file: Annotated[str | None, typer.Argument(help="[default: the memory]")] = None) -> bool:
    """Check a file, or the memory, against FlowScript's rules."""
    from reactor.core.clock import Clock
    from reactor.memory.lint import lint
    from reactor.memory.memory import FILE_LIMIT, Memory
    from reactor.memory.requests import read_graph

    found = lint(read_graph(*_load(file, FILE_LIMIT), Clock())) if file else Memory(shared.project()).lint()
    errors = sum(d["severity"] == "error" for d in found)
    if shared.json:
        emit({"ok": not errors, "diagnostics": found})
        return not errors
    for d in found:
        say(
            (f"{d['file']}:{d['line']}: ", "bold"),
            badge(d["severity"]),
            f": {d['message']} ",
            (f"[{d['code']}]", "dim"),
        )
    say(f"{count(errors, 'error')}, {count(len(found) - errors, 'warning')}.")
    return not errors


def extract(shared: Shared, file: Annotated[str, typer.Argument(help="A transcript; `-` reads stdin.")]) -> None:
    """Have the project's model find the reasoning in a transcript, and store it."""
    from reactor.core.errors import ReactorError
    from reactor.core.files import TextError, decode_text
    from reactor.memory.memory import TRANSCRIPT_LIMIT

    data, name = _load(file, TRANSCRIPT_LIMIT)
    try:
        transcript = decode_text(data)
    except TextError as error:
        raise ReactorError(f"{name}:{error.line}: {error}") from None
    answer(shared, lambda memory: memory.extract(transcript), _show_added)


def search(
    shared: Shared,
    query: Annotated[str, typer.Argument(help="Words; with none, every node.")] = "",
    type: Annotated[str | None, typer.Option(help="Such as `question`.")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
) -> None:
    """Find reasoning nodes, and their ids."""

    def show(found: dict[str, Any]) -> None:
        rows = found["matches"]
        table([(m["id"][:8], "dim"), m["type"], (m["tier"], "dim"), " ".join(m["states"]), m["content"]] for m in rows)
        if not rows or len(rows) < found["total"]:
            say(f"{found['total'] - len(rows):,} more match. Raise --limit." if rows else "Nothing matches.")

    answer(shared, lambda memory: memory.search(query, type, limit), show)


def recall(
    shared: Shared,
    query: Annotated[str, typer.Argument(help="Words, for recall by relevance.")] = "",
    max_tokens: Budget = 4000,
    strategy: Annotated[str | None, typer.Option(metavar="tier-priority|recency|frequency|relevance")] = None,
) -> None:
    """Print the part of the memory that fits a budget."""
    answer(shared, lambda memory: memory.recall(max_tokens, strategy, query), lambda r: say(r["text"].rstrip("\n")))


def link(
    shared: Shared, node: Reference, subject: Annotated[str, typer.Argument(help="An item's key, or a node's name.")]
) -> None:
    """Say what a reasoning node is about, so that a firing on it finds the decision."""
    note = {"op": "about", "node": node, "subject": subject}
    answer(shared, lambda memory: memory.record([note]), lambda _: say(f"Linked to `{subject}`."))


def start(shared: Shared, max_tokens: Budget = 4000) -> None:
    """Open a session, in which queries count as use, and say where things stand."""

    def show(found: dict[str, Any]) -> None:
        say(found["summary"])
        show_blockers(found["blockers"])
        show_tensions(found["tensions"])
        _show_census(found)

    answer(shared, lambda memory: memory.start(max_tokens), show)


def wrap(shared: Shared) -> None:
    """End the session, and move what is dormant to the archive."""

    def show(found: dict[str, Any]) -> None:
        say(f"Archived {count(len(found['archived']), 'node')}.")
        _show_census(found["after"])

    answer(shared, lambda memory: memory.wrap(), show)


def restore(shared: Shared, nodes: Annotated[list[str], typer.Argument(help="Ids, or texts.")]) -> None:
    """Bring nodes back from the archive, with their states and relationships."""

    def show(found: dict[str, Any]) -> None:
        for node in found["restored"]:
            say("Restored ", *named(node))

    answer(shared, lambda memory: memory.restore(*nodes), show)


def audit(
    shared: Shared,
    log: Log = None,
    after: Annotated[str | None, typer.Option(metavar="TIME")] = None,
    before: Annotated[str | None, typer.Option(metavar="TIME")] = None,
    event: Annotated[list[str] | None, typer.Option(help="Such as `state_change`. May be repeated.")] = None,
    node: Annotated[str | None, typer.Option(metavar="ID", help="A reasoning node, or any value in the data.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID")] = None,
    adapter: Annotated[str | None, typer.Option(metavar="FRAMEWORK")] = None,
    limit: Annotated[int, typer.Option(min=1)] = 100,
) -> None:
    """Search the memory's history, or a FlowScript audit log."""
    from reactor.core.jsonvalue import brief
    from reactor.memory.trail import Filter, log_events

    def show(found: dict[str, Any]) -> None:
        table(
            [
                f"#{e.get('seq', '')}",
                (str(e.get("timestamp", ""))[:19], "dim"),
                str(e.get("event", "")),
                gist(e.get("data")),
            ]
            for e in found["entries"]
        )
        if not found["entries"]:
            say("Nothing matches.")

    def gist(data: Any) -> str:
        return brief(data.get("content") or data.get("fields") or data if isinstance(data, dict) else data)

    wanted = Filter(after, before, event or (), node, session, adapter, limit)
    answer(shared, lambda memory: wanted.search(log_events(log)) if log else memory.audit(**vars(wanted)), show)


def verify(
    shared: Shared,
    log: Log = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A head from before, which the log must hold.")
    ] = None,
) -> bool:
    """Check the hash chain of a FlowScript audit log, or the ledger."""
    from reactor.memory.trail import verify_log

    def show(found: dict[str, Any]) -> None:
        if found["valid"]:
            say(badge("ok"), f": {count(found['totalEntries'], 'entry', 'entries')}. Head: {found['head'] or 'none'}")
        else:
            line = f":{found['line']}" if found.get("line") else ""
            say(badge("error"), f": {found['chainBreakFile']}{line}: {found['reason']} (seq {found['chainBreakAt']}).")

    return bool(answer(shared, lambda memory: verify_log(log, head) if log else memory.verify(head), show)["valid"])


def _load(file: str, limit: int) -> tuple[bytes, str]:
    import sys

    from reactor.core.errors import ReactorError
    from reactor.core.files import TextError, read_bytes

    name = "standard input" if file == "-" else file.encode(errors="replace").decode()
    try:
        data = sys.stdin.buffer.read(limit + 1) if file == "-" else read_bytes(Path(file), limit)
        if len(data) > limit:
            raise TextError(f"it is larger than the limit of {limit >> 20} MiB. Split it.")
        return data, name
    except TextError as error:
        raise ReactorError(f"{name}: {error}") from None


def _show_added(done: dict[str, Any]) -> None:
    for warning in done.get("warnings", ()):
        say(badge("warning"), f": {warning}", err=True)
    nodes, relationships, states = (count(done["added"][f"{n}s"], n) for n in ("node", "relationship", "state"))
    say(f"Added {nodes}, {relationships} and {states}", f", for {spent(done['cost'])}." if "cost" in done else ".")


def _show_census(found: dict[str, Any]) -> None:
    tiers, garden = (", ".join(f"{n:,} {name}" for name, n in found[of].items() if n) for of in ("tiers", "garden"))
    say(f"{count(found['nodes'], 'node')}: {tiers}; {garden}." if found["nodes"] else "The memory is empty.")


_COMMANDS = (import_, export, lint, extract, search, recall, link, start, wrap, restore, audit, verify)
memory = group("Import, export, search and tend the reasoning memory.", status, **{f.__name__: f for f in _COMMANDS})
