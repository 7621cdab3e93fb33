"""Projects with scripts in them."""

import textwrap

from reactor.core.errors import ContractError
from reactor.planner.planner import Planner
from reactor.project.project import Project


def fence(text, language="prose"):
    return f"```{language}\n{textwrap.dedent(text).strip()}\n```"


def scripted(project, script, name="job", maintains=("`out` (any)",), **sections):
    """A node that reads the collection `items` of the gateway `feed`."""
    project.gateway()
    return project.node(
        name, requires=["`items` from `feed`"], maintains=maintains, execution=fence(script), **sections
    )


def function(project, name="shout", parameters=("`text` (string)",), returns=("`loud` (string)",), **sections):
    return project.node(name, "function", goal=f"Do {name}.", parameters=parameters, returns=returns, **sections)


def shout(seen):
    return {"loud": seen.inputs["text"].upper()}


def asked(endpoint, parameter="text"):
    """The arguments since the last look."""
    found = sorted(seen.inputs[parameter] for seen in endpoint.requests)
    endpoint.requests.clear()
    return found


def words(*texts):
    return [{"id": str(n), "text": text} for n, text in enumerate(texts)]


async def rendered(project, items=None, node="job"):
    """The node's truth, or the reason that it has none."""
    async with project.open() as r:
        report = await r.ingest("feed", items or words("a", "b", "c"))
        return next((d.reason for d in report.dispositions if d.node == node and d.reason), None) or r.truth(node)


async def compiled(project):
    """The plan, if there is one, and each diagnostic with the text of its line."""
    planner = Planner(Project(project.folder, offline=True))
    try:
        await planner.draft()
        plan, found = planner.plan, planner.diagnostics
    except ContractError as error:
        plan, found = None, error.diagnostics
    return plan, [(d, (project.folder / d.file).read_text().split("\n")[d.line - 1].strip()) for d in found]
