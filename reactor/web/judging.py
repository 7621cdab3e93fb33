"""The routes that correct an answer, and that try a change."""

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from reactor.app import corrections, trials
from reactor.app.runtime import Runtime
from reactor.core.jsonvalue import Json
from reactor.planner.trials import contract_text
from reactor.queries.corrections import corrections_of
from reactor.sources.evidence import format_of_media
from reactor.web.messages import FLAG, TEXT, Endpoint, flag, named, read_body, read_json


class _Correction(msgspec.Struct, forbid_unknown_fields=True):
    values: Json = None
    key: str | int | None = None
    by: str | None = None
    note: str = ""
    undo: bool = False
    seen: int | None = None


class _Trial(msgspec.Struct, forbid_unknown_fields=True):
    contract: str | None = None
    model: str | None = None
    sample: int = 0
    min: float | None = None
    estimate: bool = False
    file: str = "the candidate"
    learn: float | None = None


def judging_routes(runtime: Runtime) -> list[Endpoint]:

    async def corrected(request: Request) -> Response:
        """The corrections that are in force, standing or lapsed."""
        name, key = request.query_params.get("node"), request.query_params.get("key")
        with runtime.project.reading() as ledger:
            return named(runtime, {"corrections": corrections_of(ledger, name, key)})

    async def correct(request: Request) -> Response:
        """Sets the `values` of the instance with this `key`, or of each row of a table. Answers once settled."""
        query, node, wait = request.query_params, request.path_params["node"], flag(request, "wait", True)
        form = query.get("format") or format_of_media(request.headers.get("content-type", ""))
        if "name" in query or form not in (None, "json"):
            name = query.get("name", "the body")
            table = corrections.TableFile(
                await read_body(request), name, form, query.get("encoding"), query.get("sheet")
            )
            by, note, undo = query.get("by") or "http", query.get("note", ""), flag(request, "undo")
            asked = corrections.Request(node, table, None, by, note, undo)
        else:
            body = await read_json(request, _Correction, "`values` or `undo`, and `key`, `by`, `note` or `seen`")
            key = query.get("key") if body.key is None else str(body.key)
            asked = corrections.Request(node, body.values, key, body.by or "http", body.note, body.undo, body.seen)
        call, answer = runtime.correct(asked)
        if wait:
            return named(runtime, answer(await call.settled()))
        await call.stored()
        return named(runtime, {"stored": True}, 202)

    async def evaluate(request: Request) -> Response:
        """Scores a node against its corrections. The body may give a `contract` or a `model` to try, and a `sample`."""
        body = await read_json(request, _Trial, "`contract`, `model`, `sample`, `min`, `estimate` or `learn`")
        node = request.path_params["node"]
        asked = trials.Request(
            node, body.contract, body.model, body.sample, body.min, body.estimate, body.file, body.learn
        )
        return named(runtime, await runtime.evaluate(asked))

    async def contract(request: Request) -> Response:
        """The file that holds a node's contract, as it is now on disk."""
        file, text = contract_text(runtime.project, runtime.node(request.path_params["node"]))
        return named(runtime, {"file": file, "text": text})

    table = dict.fromkeys(("key", "name", "format", "encoding", "sheet", "by", "note"), TEXT)
    return [
        Endpoint("GET", "/corrections", corrected, {"node": TEXT, "key": TEXT}),
        Endpoint("POST", "/nodes/{node}/correct", correct, table | {"undo": FLAG, "wait": FLAG}),
        Endpoint("POST", "/nodes/{node}/eval", evaluate, {}),
        Endpoint("GET", "/nodes/{node}/contract", contract, {}),
    ]
