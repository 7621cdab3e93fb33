"""The routes that explain. They change nothing."""

from collections.abc import Awaitable, Callable

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.core.jsonvalue import Json, Object
from reactor.planner.trials import Trial, as_evidence
from reactor.queries.questions import Questions
from reactor.web.messages import json, number, read_body

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer", "minimum": 0}


class _Trial(msgspec.Struct, forbid_unknown_fields=True):
    node: str | None = None
    evidence: Json = None
    snapshot: bool = False
    contracts: dict[str, str] = {}


def question_routes(runtime: Runtime) -> list[tuple[str, str, Callable[[Request], Awaitable[Response]], Object]]:
    """Each with its method, path, handler and query parameters."""

    def questions() -> Questions:
        return Questions(runtime.project, runtime.engine.write, runtime.options.clock)

    async def why(request: Request) -> Response:
        """What moved a truth last, back to the evidence or edit; or what led to a reasoning node."""
        query = request.query_params
        if not (node := query.get("node")):
            raise HTTPException(400, "Give `node`: a node's name, or a reasoning node's id or text.")
        return json(await questions().why(node, query.get("key"), query.get("field"), query.get("at"), _depth(request)))

    async def what_if(request: Request) -> Response:
        """What would render if a node changed; or what follows from a reasoning node."""
        query = request.query_params
        trial = Trial(query.get("node"), query.get("key"), query.get("field"), depth=_depth(request))
        return json(await questions().what_if(trial))

    async def try_out(request: Request) -> Response:
        """What would render. The body gives a `node` with `evidence` and `snapshot`, or `contracts` by file name."""
        try:
            body = msgspec.json.decode((await read_body(request)).strip() or b"{}", type=_Trial)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HTTPException(
                400, f"The body must be JSON with `node` and `evidence`, or `contracts`: {error}."
            ) from None
        trial = Trial(body.node, None, None, as_evidence(body.evidence), body.snapshot, body.contracts, _depth(request))
        return json(await questions().what_if(trial))

    asked = {"node": _TEXT, "key": _TEXT, "field": _TEXT, "depth": _NUMBER}
    return [
        ("GET", "/why", why, asked | {"at": _TEXT}),
        ("GET", "/what-if", what_if, asked),
        ("POST", "/what-if", try_out, {"depth": _NUMBER}),
    ]


def _depth(request: Request) -> int | None:
    return number(request.query_params["depth"], "depth") if "depth" in request.query_params else None
