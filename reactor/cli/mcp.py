"""The command that serves agents."""

from pathlib import Path
from typing import Annotated

import typer

from reactor.cli.command import FolderArgument, Shared
from reactor.cli.output import badge, count, emit, say


def mcp(
    shared: Shared,
    folder: FolderArgument = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="spend|approve", help="Turn on the tools that do so.")
    ] = None,
    tools: Annotated[bool, typer.Option("--tools", help="Print the tools as function definitions.")] = False,
    manifest: Annotated[bool, typer.Option("--manifest", help="Print the hash of every tool's definition.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Only check the definitions against the manifest.")] = False,
    pin: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A manifest to use in place of the built one.")
    ] = None,
) -> bool:
    """Serve the truths, their explanations and the reasoning memory to an agent, over MCP on standard input."""
    import asyncio

    from reactor.mcp.integrity import BUILT, Integrity, hashes
    from reactor.mcp.toolbox import GUARDED, toolbox

    allowed = GUARDED if manifest or check else [kind for given in allow or () for kind in given.split(",")]
    served = toolbox(shared.project(folder), allowed)
    if tools or manifest:
        emit(hashes(served) if manifest else [tool.chat_definition for tool in served])
        return True
    integrity = Integrity(served, pin or BUILT)
    found = asyncio.run(integrity.verify_integrity())
    if altered := [tool["tool"] for tool in found["tools"] if tool["build_time_status"] != "pass"]:
        say(badge("error" if check else "warning"), f": not as {pin or BUILT} has them: {', '.join(altered)}", err=True)
    if check and shared.json:
        emit(found)
    elif check and not altered:
        say(f"The definitions of all {count(len(served), 'tool')} match the manifest.")
    if check:
        return not altered
    from reactor.mcp.server import serve

    asyncio.run(serve(served, integrity))
    return True
