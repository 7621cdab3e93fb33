"""Projects with scripts in them."""

import json
import textwrap
from types import SimpleNamespace

from support.asking import invoke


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


def compiled(project):
    """The lock's nodes by name, if it compiles, and each diagnostic with the text of its line."""
    report, plan = invoke("compile", project.folder, "--offline", "--json").json, None
    if report["status"] != "error":
        plan = {n["name"]: n for n in json.loads((project.folder / "reactor.lock").read_text())["plan"]["nodes"]}
    found = [SimpleNamespace(**diagnostic) for diagnostic in report["diagnostics"]]
    return plan, [(d, (project.folder / d.file).read_text().split("\n")[d.line - 1].strip()) for d in found]


def spends(node):
    return node["body"]["kind"] == "model" or node["body"].get("asks_model", False)
