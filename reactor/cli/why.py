"""The commands that explain."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.command import KeyOption, NodeArgument, Shared
from reactor.cli.run import Encoding

Field = Annotated[str | None, typer.Option(metavar="PATH", help="Only this part of the truth, as in `text.line`.")]
Depth = Annotated[int | None, typer.Option("--depth", "--max-depth", min=0, help="Follow no more hops than this.")]


def why(
    shared: Shared,
    node: NodeArgument,
    key: KeyOption = None,
    field: Field = None,
    at: Annotated[str | None, typer.Option(metavar="RECEIPT", help="Explain that receipt, or the truth then.")] = None,
    depth: Depth = None,
) -> None:
    """Trace a truth's last change back to the evidence or edit behind it."""
    import asyncio

    from reactor.app.questions.asking import Questions
    from reactor.cli.explanations import print_why
    from reactor.cli.output import emit

    found = asyncio.run(Questions(shared.project()).why(node, key, field, at, depth))
    (emit if shared.json else print_why)(found)


def what_if(
    shared: Shared,
    node: Annotated[
        str | None, typer.Argument(help="The node that changes. With none, the contracts as they are now.")
    ] = None,
    file: Annotated[str | None, typer.Argument(help="Evidence for it, as for `ingest`.")] = None,
    data: Annotated[
        str | None, typer.Option("--data", "--evidence", metavar="JSON|FILE", help="Evidence, inline or in a file.")
    ] = None,
    contract: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An edited copy of a contract, or a new one.")
    ] = None,
    key: KeyOption = None,
    field: Annotated[str | None, typer.Option(metavar="FACET", help="Only this facet changes.")] = None,
    select: Annotated[str | None, typer.Option(metavar="JSONPATH", help="Where the items are.")] = None,
    snapshot: Annotated[bool, typer.Option("--snapshot", help="These are all the items.")] = False,
    format: Annotated[str | None, typer.Option(help="json, csv, yaml or text, where the name doesn't tell.")] = None,
    encoding: Encoding = None,
    depth: Depth = None,
) -> None:
    """Show what a change would render, and what that would cost. Nothing is changed."""
    import asyncio
    import os
    from functools import partial

    from reactor.app.questions.asking import Questions
    from reactor.app.questions.trials import Trial, read_contract
    from reactor.cli.explanations import print_what_if
    from reactor.cli.output import emit
    from reactor.cli.session import load
    from reactor.core.errors import UsageError
    from reactor.sources.evidence import read_evidence

    if file is not None and data is not None:
        raise UsageError("Give the evidence as a file or with --data, not both.")
    if file and file.lower().endswith(".prose.md"):
        contract, file = [Path(file), *(contract or ())], None
    if node and node.lower().endswith(".prose.md") and file is None:
        contract, node = [Path(node), *(contract or ())], None
    if data and (data.startswith("@") or data == "-" or os.path.isfile(data)):  # noqa: PTH113 (JSON may be too long a name)
        file = data.removeprefix("@")
    sent = load(file) if file is not None else None if data is None else (os.fsencode(data), "--data")
    read = partial(read_evidence, select=select, format=format, encoding=encoding, partial=True)
    evidence = partial(read, *sent) if sent else None
    contracts = {str(path.absolute()): read_contract(path) for path in contract or ()}
    trial = Trial(node, key, field, evidence, snapshot, contracts, depth)
    (emit if shared.json else print_what_if)(asyncio.run(Questions(shared.project()).what_if(trial)))
