"""Evidence files, sent through the command line in this process, for speed."""

import json

from typer.testing import CliRunner

from reactor.cli.main import app


def command(project, *arguments):
    return json.loads(CliRunner().invoke(app, ["--project", str(project.folder), "--json", *arguments]).stdout)


def ingest(project, name, content, *flags, facet="items"):
    """The gateway's items afterwards, or the message that refused the file."""
    (project.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if message := command(project, "ingest", "feed", str(project.folder / name), *flags).get("message"):
        return message
    truth = command(project, "show", "feed")
    return truth[facet] if facet else truth
