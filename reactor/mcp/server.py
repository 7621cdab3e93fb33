"""The MCP server, over standard input and output."""

from collections.abc import Sequence
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from reactor.core.errors import ReactorError, suggest
from reactor.core.jsonvalue import decode, text
from reactor.core.secrets import scrub
from reactor.core.version import VERSION
from reactor.mcp.integrity import Integrity
from reactor.mcp.tool import Tool
from reactor.mcp.toolbox import GUARDED

MANIFEST = "flowscript://integrity/manifest"


def server(tools: Sequence[Tool], integrity: Integrity) -> Server[Any]:
    verifier = Tool(integrity.verify_integrity, reads=True)

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(t.definition) for t in (*tools, verifier)])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        """A refusal is a result and not a protocol error, so that the agent reads the remedy."""
        known = {tool.name: tool for tool in (*tools, verifier)}
        try:
            if params.name not in known:
                raise ReactorError(_absent(params.name, list(known)))
            answer = await known[params.name].function(**params.arguments or {})
        except ReactorError as error:
            return types.CallToolResult(content=[_text(scrub(str(error)))], is_error=True)
        if isinstance(answer, str):
            return types.CallToolResult(content=[_text(answer)])
        return types.CallToolResult(content=[_text(written := text(answer))], structured_content=decode(written))

    async def list_resources(context: Any, params: Any) -> types.ListResourcesResult:
        words = "The SHA-256 of each tool's definition, to compare with the definitions that you received."
        listed = types.Resource(
            uri=MANIFEST, name="integrity-manifest", description=words, mime_type="application/json"
        )
        return types.ListResourcesResult(resources=[listed])

    async def read_resource(context: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if str(params.uri) != MANIFEST:
            raise MCPError(types.INVALID_PARAMS, f"There is no such resource. The only one is {MANIFEST}.")
        contents = types.TextResourceContents(
            uri=MANIFEST, mime_type="application/json", text=text(integrity.manifest())
        )
        return types.ReadResourceResult(contents=[contents])

    return Server(
        "reactor",
        version=VERSION,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_read_resource=read_resource,
    )


async def serve(tools: Sequence[Tool], integrity: Integrity) -> None:
    """Until the client closes standard input. Meanwhile, what a render prints goes to standard error."""
    served = server(tools, integrity)
    async with stdio_server() as (reading, writing):
        await served.run(reading, writing, served.create_initialization_options())


def _absent(name: str, known: list[str]) -> str:
    for kind, names in GUARDED.items():
        if name in names:
            return f"`{name}` is off. The user can turn it on by starting `reactor mcp --allow {kind}`."
    return f"There is no tool `{name}`. {suggest(name, known)}"


def _text(words: str) -> types.TextContent:
    return types.TextContent(type="text", text=words)
