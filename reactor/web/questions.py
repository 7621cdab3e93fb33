"""The routes that explain. They change nothing."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reactor.app.runtime import Runtime
from reactor.core.jsonvalue import Json
from reactor.planner.trials import Trial, as_evidence
from reactor.queries.questions import Questions
from reactor.web.messages import NUMBER, TEXT, Endpoint, json, number, read_json


class _Trial(msgspec.Struct, forbid_unknown_fields=True):
    node: str | None = None
    evidence: Json = None
    snapshot: bool = False
    contracts: dict[str, str] = {}


def question_routes(runtime: Runtime) -> list[Endpoint]:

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
        body = await read_json(request, _Trial, "`node` and `evidence`, or `contracts`")
        trial = Trial(body.node, None, None, as_evidence(body.evidence), body.snapshot, body.contracts, _depth(request))
        return json(await questions().what_if(trial))

    asked = {"node": TEXT, "key": TEXT, "field": TEXT, "depth": NUMBER}
    return [
        Endpoint("GET", "/why", why, asked | {"at": TEXT}),
        Endpoint("GET", "/what-if", what_if, asked),
        Endpoint("POST", "/what-if", try_out, {"depth": NUMBER}),
    ]


def _depth(request: Request) -> int | None:
    return number(request.query_params["depth"], "depth") if "depth" in request.query_params else None
