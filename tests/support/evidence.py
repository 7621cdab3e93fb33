"""Evidence files, sent through the command line in this process, for speed."""

from support.asking import invoke


def command(project, *arguments):
    return invoke("--project", project.folder, "--json", *arguments).json


def ingest(project, name, content, *flags, facet="items"):
    """The gateway's items afterwards, or the message that refused the file."""
    (project.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if message := command(project, "ingest", "feed", str(project.folder / name), *flags).get("message"):
        return message
    truth = command(project, "show", "feed")
    return truth[facet] if facet else truth
