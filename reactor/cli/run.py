"""The commands that make things happen."""

import os
from typing import Annotated

import typer

from reactor.cli.command import FolderArgument, KeyOption, NodeArgument, Shared
from reactor.cli.output import emit, say

Concurrency = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Renders at a time. [default: 8, or 256 with workers]")
]
Encoding = Annotated[str | None, typer.Option(help="Such as windows-1250, for text that is not UTF-8.")]
Snapshot = Annotated[bool, typer.Option("--snapshot", help="These are all the items: remove the others.")]


def serve(
    shared: Shared,
    folder: FolderArgument = None,
    http: Annotated[int, typer.Option("--http", "--port", min=0, max=65535, help="The port; 0 takes any.")] = 4555,
    host: Annotated[str, typer.Option(help="Any but this machine's own needs REACTOR_TOKEN.")] = "127.0.0.1",
    poll_interval: Annotated[int, typer.Option(min=1, help="Milliseconds, for a source with no `poll`.")] = 60000,
    concurrency: Concurrency = None,
) -> None:
    """Keep the truths up to date, from the sources and over HTTP."""
    from reactor.cli.serving import serve_project

    serve_project(shared, shared.project(folder), host, http, poll_interval / 1000, concurrency)


def run(shared: Shared, folder: FolderArgument = None, concurrency: Concurrency = None) -> bool:
    """Poll each source once, settle, and stop."""
    from reactor.cli.calls import Caller

    return Caller(shared, shared.project(folder)).run(concurrency)


def ingest(
    shared: Shared,
    node: NodeArgument,
    file: Annotated[
        str, typer.Argument(help="JSON, YAML, a table, a workbook, a document or mail; `-` reads standard input.")
    ],
    select: Annotated[
        str | None, typer.Option(metavar="JSONPATH", help="Where the items are, as in `$.items`.")
    ] = None,
    snapshot: Snapshot = False,
    format: Annotated[str | None, typer.Option(help="Such as csv or eml, where the name doesn't tell.")] = None,
    encoding: Encoding = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet, or `*` for all.")] = None,
) -> bool:
    """Give a gateway evidence, and settle."""
    from reactor.cli.calls import Caller, Request, opened

    project = shared.project()
    with opened(file, project.state) as (data, name):
        request = Request(node, data, name, select, format, encoding, sheet, snapshot)
        return Caller(shared, project).send(request, "ingested")


def trigger(
    shared: Shared,
    node: NodeArgument,
    data: Annotated[str | None, typer.Option(metavar="JSON|@FILE", help="Evidence for a gateway.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Render though nothing moved, reusing nothing.")] = False,
    key: KeyOption = None,
) -> bool:
    """Look at a node again, which retries one that failed."""
    from reactor.cli.calls import Caller, Request, load

    body: bytes | None = None
    name = "--data"
    if data is not None:
        body, name = load(data[1:]) if data.startswith("@") else (os.fsencode(data), name)
    return Caller(shared, shared.project()).send(Request(node, body, name, key=key, force=force), "triggered")


def prune(
    shared: Shared,
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as `90d`. What is dropped is gone for good.")],
) -> None:
    """Drop the evidence and earlier truths older than an age. Receipts and standing truths stay."""
    import asyncio

    from reactor.app.startup import Options
    from reactor.cli.diagnostics import Progress
    from reactor.commands import pruning
    from reactor.contract.forms import seconds

    options = Options("reactor prune", progress=Progress(shared.json))
    done = asyncio.run(pruning.prune(shared.project(), seconds(older_than), options))
    if shared.json:
        emit(done)
    elif done["status"] == "unchanged":
        say(f"Nothing stored is older than {older_than}.")
    else:
        sizes = f"{done['bytesBefore'] / 1e6:,.1f} MB to {done['bytesAfter'] / 1e6:,.1f} MB"
        say(f"Dropped the evidence and earlier truths of entries 1 to {done['until']:,}. The ledger went from {sizes}.")
