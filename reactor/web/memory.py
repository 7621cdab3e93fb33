"""The routes of the reasoning memory."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.memory.memory import Memory, apply
from reactor.memory.recall import BUDGET
from reactor.memory.requests import ACTIONS, change_for
from reactor.web.messages import FLAG, NUMBER, TEXT, Endpoint, flag, json, number, read_body


def memory_routes(runtime: Runtime) -> list[Endpoint]:
    memory = Memory(runtime.project, runtime.engine.write, runtime.options.clock)

    async def tensions(request: Request) -> Response:
        """What pulls against what, by axis."""
        query = request.query_params
        return json(await memory.tensions(query.get("axis"), query.get("group_by", "axis")))

    async def blocked(request: Request) -> Response:
        """What is blocked, failed or waiting, with what that holds up."""
        return json(await memory.blocked(request.query_params.get("since")))

    async def alternatives(request: Request) -> Response:
        """The options of a question, and which was chosen."""
        if not (question := request.query_params.get("question")):
            raise HTTPException(400, "Give `question`: its id, its text, or the node that asked it.")
        return json(await memory.alternatives(question))

    async def status(request: Request) -> Response:
        """How many reasoning nodes there are, by tier and by age."""
        return json(memory.status())

    async def search(request: Request) -> Response:
        """The reasoning nodes that have any of these words."""
        query = request.query_params
        return json(memory.search(query.get("query", ""), query.get("type"), number(query.get("limit", "20"), "limit")))

    async def recall(request: Request) -> Response:
        """The part of the memory that fits a budget of tokens."""
        query = request.query_params
        budget = number(query.get("max_tokens", str(BUDGET)), "max_tokens")
        return json(memory.recall(budget, query.get("strategy"), query.get("query", "")))

    async def export(request: Request) -> Response:
        """The memory as FlowScript's JSON or notation."""
        format = request.query_params.get("format", "json")
        text = await asyncio.to_thread(memory.export, format, archive=flag(request, "archive"))
        media = "text/plain" if format == "fs" else "application/json"
        return Response(text, 200, {"x-content-type-options": "nosniff"}, media)

    async def write(request: Request) -> Response:
        """Changes the reasoning memory, in one signed entry."""
        action, query, clock = request.url.path.rpartition("/")[2], request.query_params, runtime.options.clock
        change = await asyncio.to_thread(change_for, action, await read_body(request), query.get("name", ""), clock)
        return json(await apply(change, runtime.engine.write, clock, query.get("by") or "http"))

    return [
        Endpoint("GET", "/tensions", tensions, {"axis": TEXT, "group_by": TEXT}),
        Endpoint("GET", "/blocked", blocked, {"since": TEXT}),
        Endpoint("GET", "/alternatives", alternatives, {"question": TEXT}),
        Endpoint("GET", "/memory", status, {}),
        Endpoint("GET", "/memory/search", search, {"query": TEXT, "type": TEXT, "limit": NUMBER}),
        Endpoint("GET", "/memory/recall", recall, {"max_tokens": NUMBER, "strategy": TEXT, "query": TEXT}),
        Endpoint("GET", "/memory/export", export, {"format": TEXT, "archive": FLAG}),
        *(
            Endpoint("POST", f"/memory/{action}", write, {"by": TEXT} | ({"name": TEXT} if action == "import" else {}))
            for action in ACTIONS
        ),
    ]
