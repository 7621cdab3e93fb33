"""The commands that make things happen."""

from typing import Annotated

import typer

from reactor.cli.command import FolderArgument, KeyOption, NodeArgument, Shared

Concurrency = Annotated[int | None, typer.Option(min=1, max=1024, help="Renders at a time. [default: 8]")]
Snapshot = Annotated[bool, typer.Option("--snapshot", help="These are all the items: remove the others.")]


def serve(
    shared: Shared,
    folder: FolderArgument = None,
    http: Annotated[int, typer.Option("--http", "--port", min=0, max=65535, help="The port; 0 takes any.")] = 4555,
    host: Annotated[str, typer.Option(help="Any but this machine's own needs REACTOR_TOKEN.")] = "127.0.0.1",
    poll_interval: Annotated[int, typer.Option(min=1, help="Milliseconds, for a source with no `poll`.")] = 60000,
    concurrency: Concurrency = None,
) -> None:
    """Keep the truths up to date, polling the sources and taking evidence over HTTP."""
    from reactor.cli.session import Session

    Session(shared, shared.project(folder)).serve(host, http, poll_interval / 1000, concurrency)


def run(shared: Shared, folder: FolderArgument = None, concurrency: Concurrency = None) -> bool:
    """Poll each source once, settle, and stop."""
    from reactor.cli.session import Session

    return Session(shared, shared.project(folder)).run(concurrency)


def ingest(
    shared: Shared,
    node: NodeArgument,
    file: Annotated[str, typer.Argument(help="JSON or JSON Lines; `-` reads standard input.")],
    select: Annotated[
        str | None, typer.Option(metavar="JSONPATH", help="Where the items are, as in `$.items`.")
    ] = None,
    snapshot: Snapshot = False,
) -> bool:
    """Give a gateway evidence, and settle."""
    from reactor.cli.session import Request, Session, load_evidence

    request = Request(node, load_evidence(file, select), snapshot=snapshot)
    return Session(shared, shared.project()).send(request, {"status": "ingested"})


def trigger(
    shared: Shared,
    node: NodeArgument,
    data: Annotated[str | None, typer.Option(metavar="JSON|@FILE", help="Evidence for a gateway.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Render though nothing moved, reusing nothing.")] = False,
    key: KeyOption = None,
) -> bool:
    """Look at a node again, which retries one that failed."""
    from reactor.cli.session import Request, Session, load_evidence
    from reactor.sources.evidence import read_evidence

    items, heading = None, dict[str, object](status="triggered")
    if data is not None:
        items = load_evidence(data[1:], None) if data.startswith("@") else read_evidence(data, "--data")
        heading["data"] = items if len(items) != 1 or data.lstrip().startswith("[") else items[0]
    return Session(shared, shared.project()).send(Request(node, items, key=key, force=force), heading)
